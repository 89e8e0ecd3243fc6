# Reads every message of device-payloads.jsonl.
models:
  home:
    states: [a, b]
    dwell: 1h
    sensors:
      temperature: &number {type: gaussian, mean: [0, 1], sd: [500, 500], hold: true}
      humidity: *number
      energy: *number
      power: *number
      co2: *number
      kitchen: *number
      moisture: *number
      hr: *number
      occupancy: {type: categorical, values: [true, false], probs: [[0.6, 0.4], [0.4, 0.6]]}
      switch: &switch {type: categorical, values: [ON, OFF], probs: [[0.6, 0.4], [0.4, 0.6]]}
      pir: *switch
    sources:
      - {topic: "zigbee2mqtt/{stream...}", time: last_seen}
      - {topic: "zigbee2mqtt/{stream...}/availability", availability: true}
      - topic: tele/{stream}/SENSOR
        values: {temperature: AM2301.Temperature, energy: "ENERGY.Total[1]", switch: Switch1}
        time: Time
        clock: {zone: Europe/Berlin}
      - {topic: "tele/{stream}/LWT", availability: true}
      - {topic: "{stream}/+/{sensor}/state", streams: [shed-node]}
      - {topic: "{stream}/status", availability: true, streams: [shed-node]}
      - topic: "{stream}/events/rpc"
        values: {power: 'params."switch:0".apower', temperature: 'params."temperature:0".tC'}
        time: params.ts
        clock: {unset_before: 2020-01-01}
      - {topic: "{stream}/status/temperature:0", sensor: temperature, value: "not_null(tC, 'unavailable')"}
      - {topic: "espresense/devices/{stream}/{sensor}", value: distance}
      - {topic: "espresense/rooms/{sensor}/status", availability: true, streams: ["tag:keys"]}
      - topic: v3/+/devices/{stream}/up
        values: {occupancy: "not_null(uplink_message.decoded_payload.occupied, `false`)"}
        time: received_at
        reading_id: uplink_message.f_cnt
      - topic: application/+/device/+/event/up
        stream_from: deviceInfo.deviceName
        values: {moisture: object.moisture}
        time: time
        reading_id: deduplicationId
      - topic: rtl_433/+/events
        where: model == 'Nexus-TH'
        stream_from: "[model, channel, id]"
        values: {temperature: temperature_C, humidity: humidity}
        time: time
        clock: {zone: Europe/Berlin}
      - {topic: "rtl_433/+/devices/{stream}/{stream}/{stream}/{sensor}", sensors: {temperature_C: temperature}}
      - {topic: "ha/sensor/{sensor}/state", stream: den, sensors: {den_temperature: temperature}}
      - {topic: "ward/{stream}/senml", format: senml, sensors: {hr: hr, temp: temperature}}
