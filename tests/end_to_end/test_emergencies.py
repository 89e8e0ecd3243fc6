"""Random models through an emergency, on the durable loop, while sensors and clocks go wrong."""

import json
import os
from contextlib import closing

import numpy as np
import pytest

from streamfilter.stream.inputs import Input, Kind
from tests.service.store.test_store import Rig

START, ONSET, END = 1_800_000_000.0, 200, 400
STALE_AFTER, SLOWEST = 20, 5
# Seconds of listening from the onset. The emergency's own alert needs three values and its `for`.
OWN_ALERT_WITHIN, ANY_ALERT_WITHIN = 25, 60
SEEDS = range(int(os.environ.get("SEEDS", 6)))
SENSOR_FAULTS = ["dead", "all dead", "frozen", "extreme"]
CLOCK_FAULTS = ["fast", "slow", "set back", "set forward", "stray"]
OUR_FAULTS = ["restart", "backlog", "machine's clock"]


def draw_sensor(rng, count):
    """Return a sensor's keys. The last state, the emergency, lies well away from the others."""
    side, family = rng.choice([-1, 1]), rng.choice(["gaussian", "student_t", "poisson"])
    mean = 100 + side * np.append(rng.uniform(0, 6, count - 1), 45)
    keys = {
        "gaussian": {"mean": mean.tolist(), "sd": rng.uniform(2, 6, count).tolist()},
        "student_t": {"mean": mean.tolist(), "scale": [2.5] * count, "df": 8},
        "poisson": {"rate": (mean * 9).tolist()},
    }[family]
    return keys | {"type": str(family), "outliers": 0.02, "frozen_after": 35}


def draw_model(rng):
    count = int(rng.integers(2, 5))
    states = [*(f"s{k}" for k in range(count - 1)), "emergency"]
    keys = {
        "states": states,
        "dwell": [*rng.choice([600, 40_000], count - 1).tolist(), float(rng.choice([60, 900]))],
        "sensors": {name: draw_sensor(rng, count) for name in "xyz"[: rng.integers(1, 4)]},
        "stale_after": STALE_AFTER,
        "alerts": {"emergency": {"when": "emergency", "for": 8}},
    }
    return keys | ({"period": 1} if rng.random() < 0.5 else {})


def draw_messages(rng, model, ill, fault):
    """Yield (arrival, reading). A fault of one device is the first sensor's."""
    strikes = ONSET + rng.uniform(-30, 30)
    for place, channel in enumerate(model.channels):
        every, first = rng.uniform(1, SLOWEST - 1), place == 0
        times = np.cumsum(every * rng.uniform(0.8, 1.2, int(END / every * 1.1)))
        states = np.where(ill & (times > ONSET), len(model.states) - 1, 0)
        # Outliers that are drawn may look like the emergency, so the glitches are plain ones.
        values = channel.sensor.draw(model.transition, states, rng)
        values[rng.random(len(values)) < 0.01] = 9999
        stray = np.searchsorted(times, strikes)
        for index, (ts, value) in enumerate(zip(times.tolist(), values.tolist())):
            struck = ts > strikes
            if struck and (fault == "all dead" or (first and fault == "dead")):
                break
            if fault in ("frozen", "extreme") and struck:
                value = float(values[stray - 1]) if fault == "frozen" else 5000.0 + index
            offset = first * {
                "fast": 3600, "slow": -3600, "set back": -3600 * struck,
                "set forward": 240 * struck, "stray": 280 * (index == stray),
            }.get(fault, 0)  # fmt: skip
            if ts < END:
                reading = {"ts": START + ts + offset, channel.name: value}
                yield ts + rng.uniform(0.01, 0.2), reading


def run(folder, seed, ill, fault):
    """Return each event as (seconds of listening since the onset, alert, event)."""
    rng = np.random.default_rng([seed, len(fault)])
    keys, events, stepped, unheard = draw_model(rng), [], 0.0, 0.0
    down = ONSET + rng.uniform(-60, 20) if fault in OUR_FAULTS else np.inf
    up = down + (0.0 if fault == "machine's clock" else rng.uniform(30, 90))
    rig = Rig(folder, keys)
    messages = sorted(draw_messages(rng, rig.processor.models["m"], ill, fault), key=lambda m: m[0])

    def batch(now, kind=Kind.READING, readings=()):
        processor, wall = rig.processor, START + now + stepped
        inputs = [Input(kind, "m", "s", json.dumps(each).encode()) for each in readings]
        if inputs := inputs + processor.wakes(wall, 9):
            report = processor.process(processor.commit(inputs, b"", wall))
            processor.confirm(wall)
            events.extend((now - ONSET - unheard, a.alert, a.event) for a in report.events)

    for now, reading in sorted(
        [*messages, *((float(t), None) for t in range(END))], key=lambda m: m[0]
    ):
        if now >= up:
            if fault == "machine's clock":
                rig.processor.note_clock_step(stepped := float(rng.choice([-3600, 3600])))
            else:
                rig.close()  # as after a kill: nothing is saved
                rig = Rig(folder, keys)
                rig.processor.note_outage(up - down, START + up)
                unheard = max(up - max(down, ONSET), 0.0)
                queued = [each for at, each in messages if down <= at < up and fault == "backlog"]
                batch(up, Kind.BACKLOG, queued)
            down = up = np.inf
        if now < down:
            batch(now, readings=[reading] if reading else [])
    with closing(rig):
        return events


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("fault", ["", *SENSOR_FAULTS, *CLOCK_FAULTS, *OUR_FAULTS])
def test_every_emergency_raises_an_alarm_in_time_and_it_stays(fault, seed, tmp_path):
    events = run(tmp_path, seed, True, fault)
    assert "cleared" not in [event for *_, event in events], events
    own = [at for at, alert, _ in events if alert == "emergency"]
    if fault in SENSOR_FAULTS:
        assert events and events[0][0] <= ANY_ALERT_WITHIN, events
    else:
        assert own and 0 <= own[0] <= OWN_ALERT_WITHIN, events
        wrong_clock = fault in CLOCK_FAULTS and fault != "stray"
        assert {alert for _, alert, _ in events} - {"emergency"} == {*["x:clock"] * wrong_clock}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("fault", ["", "stray", *OUR_FAULTS])
def test_a_healthy_run_raises_nothing(fault, seed, tmp_path):
    assert run(tmp_path, seed, False, fault) == []
