"""Whatever reaches a stream, in whatever order, the rules on alerts and durability hold."""

import numpy as np
import pytest

from streamfilter.online.engine import Engine
from streamfilter.stream.inputs import Kind
from tests.online.rig import NOW
from tests.support import hmm

TIMINGS = [
    {"dwell": 60, "period": 5},
    {"dwell": 60},
    {"transition": [[0.9, 0.1], [0.1, 0.9]]},
]


def random_model(rng, timing):
    holds = [None, True, 20, {"for": 20, "then": 1}] if "dwell" in timing else [None]
    sensor = {"type": "gaussian", "mean": [0, 1], "sd": [0.5, 0.5]}
    return timing | {
        "states": ["a", "b"],
        "lag": 2,
        "buffer": 4,
        "path": bool(rng.integers(2)),
        "sensors": {name: sensor | {"hold": rng.choice(holds)} for name in "xy"},
        "clock": {"jump_after": 2},
        "stale_after": rng.choice([None, 100]),
        "alerts": {"up": {"when": "b", "above": 0.7, "for": rng.choice([None, 5])}},
        "publish": {"min_interval": rng.choice([None, 3]), "steady": 0.6},
    }


def random_inputs(rng):
    now, slip = NOW, 0.0
    for _ in range(150):
        now += float(rng.choice([0, 0, 0.5, 4, 40, 400]))
        slip = float(rng.choice([0, 5000])) if rng.random() < 0.05 else slip
        kind = rng.choice(6, p=[0.5, 0.05, 0.12, 0.05, 0.2, 0.08])
        data = {name: rng.choice([0, 1, 1, None, "unavailable"]) for name in "xy"}
        if kind == Kind.COMMAND:
            data = {"op": str(rng.choice(["reset", "forget", "ack", "ack"]))}
        elif kind == Kind.AVAILABILITY:
            data = {name: bool(rng.integers(2)) for name in "xy"}
        elif rng.random() < 0.7:
            data["ts"] = now - slip - float(rng.choice([0, 0, 0, 1, 30, 200]))
        yield int(kind), data, now


def run(model, inputs, disturbed):
    stored, outcomes, alerts = {}, [], []
    engine = Engine({"m": model}, lambda _, name: stored.get(name))
    bank = engine.banks["m"]
    for kind, data, now in inputs:
        outcomes.append(engine.take(kind, "m", "s", data, now))
        if disturbed and "s" in bank.streams and "s" not in bank.sequencer.epochs.forgotten:
            stored["s"] = bank.snapshot("s")
            bank.evict("s")
            alerts += engine.flush()
        if kind == Kind.WAKE and disturbed and (state := bank.sequencer.epochs.find("s", now)):
            engine.due(now, 1)
            assert state.due is None or state.due > now
    alerts += engine.flush()
    return [result for each in outcomes for result in each.results], alerts


@pytest.mark.parametrize("timing", TIMINGS)
def test_outputs_are_orderly_and_do_not_depend_on_eviction(timing):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        model, inputs = hmm(**random_model(rng, timing)), list(random_inputs(rng))
        results, alerts = run(model, inputs, disturbed=False)
        assert run(model, inputs, disturbed=True) == (results, alerts)
        published = [(each.epoch, each.revision) for each in results if not each.withheld]
        assert published == sorted(set(published))
        assert all(sum(each.filtered.values()) == pytest.approx(1) for each in results)
        assert len({(each.epoch, each.revision, each.alert) for each in alerts}) == len(alerts)
        for name in ("up", "stale"):
            events = [each.event for each in alerts if each.alert == name]
            assert events == (["raised", "cleared"] * len(events))[: len(events)]
