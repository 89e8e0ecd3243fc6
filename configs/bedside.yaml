# yaml-language-server: $schema=schema.json
#
# A bedside monitor whose channels report at different rates, each on its own topic.
# The numbers are made up to show the features. This is not a medical device.
#
#   streamfilter run configs/bedside.yaml
#   streamfilter simulate configs/bedside.yaml --broker mqtt://127.0.0.1:1883 --count 0

models:
  patient:
    states: [stable, tachycardic, desaturating, critical]
    prior: {stable: 0.91, tachycardic: 0.04, desaturating: 0.04, critical: 0.01}

    dwell:                      # with no `period` time is continuous: readings may come whenever
      stable: {stays: 12h, then: [tachycardic, desaturating]}
      tachycardic: {stays: 20m, then: {stable: 0.9, critical: 0.1}}
      desaturating: {stays: 10m, then: {stable: 0.8, critical: 0.2}}
      critical: {stays: 15m, then: [tachycardic, desaturating]}

    sensors:                    # a probe that has come off sends 0, and some values are artefacts
      hr: {type: gaussian, mean: [76, 118, 92, 132], sd: [12, 14, 13, 16], missing: [0], outliers: 0.02}
      spo2:
        type: gaussian
        mean: [97, 96, 89, 85]
        sd: [1.8, 2, 3, 4]
        missing: [0]
        outliers: 0.02
        censor: {below: 70, above: 100}     # the ends of its range mean "that or beyond"
      resp: {type: gaussian, mean: [15, 19, 24, 29], sd: [3, 4, 4, 5], missing: [0], outliers: 0.02}
      systolic: {type: gaussian, mean: [120, 114, 116, 88], sd: [14, 15, 15, 14], missing: [0]}

    sources:                    # ward/bed-4/ecg  {"hr": 71, "ts": 1767340000.5}
      - {topic: "ward/{stream}/ecg", values: {hr: hr}, time: ts, every: 1s}
      - {topic: "ward/{stream}/oximeter", values: {spo2: saturation}, time: ts, every: 2s}
      - {topic: "ward/{stream}/breathing", values: {resp: rate}, time: ts, every: 5s}
      - {topic: "ward/{stream}/cuff", values: {systolic: pressure.sys}, time: ts, every: 1m}
      - {topic: "ward/{stream}/status", availability: true}

    groups: {unwell: [tachycardic, desaturating, critical]}
    predict: [30s, 5m]
    lag: 10
    buffer: 128                 # about a minute, in which a delayed reading still finds its place

    heartbeat: 5s
    stale_after: 20s
    alerts:
      critical: {when: critical, above: 0.9, below: 0.3, for: 5s}
      heading_there: {when: critical, within: 15m, above: 0.1, for: 30s}
      # No model foresees every emergency, so these go by the value alone.
      low_oxygen: {when: {sensor: spo2, under: 85}, for: 10s}
      pulse: {when: {sensor: hr, under: 45, over: 160}, for: 10s}
      breathing: {when: {sensor: resp, under: 7, over: 40}, for: 20s}
      low_pressure: {when: {sensor: systolic, under: 70}}
