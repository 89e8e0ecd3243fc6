"""A Python stream can do what a daemon's can, and threads may share a model."""

import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import streamfilter
from streamfilter.stream.inputs import Kind
from tests.online.rig import NOW, PATIENT, Rig
from tests.oracles import cases

HELD = {"hr": PATIENT["sensors"]["hr"] | {"hold": True}}
WATCHED = PATIENT | {"alerts": {"ill": {"when": "ill", "for": 20}}, "stale_after": 100}


def test_timers_commands_and_alerts_are_the_daemons():
    events = []
    rig = Rig(WATCHED, sensors=HELD)
    stream = cases.model(**WATCHED | {"sensors": HELD}).stream("s", on_alert=events.append)
    assert stream.due is None
    assert stream.update({"ts": NOW, "hr": 140}, NOW) == rig.send(hr=140)
    assert stream.due == NOW + 20
    assert stream.advance(NOW + 150) == rig.wait(150)
    assert stream.command({"op": "ack"}, rig.now) == rig.command("ack")
    assert stream.availability({"hr": np.False_}, rig.now) == rig.take(
        Kind.AVAILABILITY, {"hr": False}
    )
    assert stream.command({"op": "set", "state": "well"}, rig.now) == rig.command(
        "set", state="well"
    )
    assert events == rig.alerts
    assert rig.events == [
        ("ill", "raised"),
        ("stale", "raised"),
        ("ill", "cleared"),
        ("stale", "cleared"),
    ]


def test_retained_and_queued_readings_count_once():
    stream = cases.model(**PATIENT).stream()
    first = stream.update(140, NOW, "retained")
    assert stream.update(140, NOW + 1, "retained") is first
    assert [stream.update(70, NOW + 60, "backlog").backlog for _ in range(2)] == [1, 2]


def test_a_bad_input_is_refused_and_changes_nothing():
    stream = cases.model(**WATCHED).stream()
    first = stream.update(70, NOW)
    for bad in (
        lambda: stream.command({"op": "set", "state": "dead"}),
        lambda: stream.command({"op": "ack"}),
        lambda: stream.availability({"hr": "offline"}),
        lambda: stream.availability({"pulse": False}),
        lambda: stream.update("high"),
    ):
        with pytest.raises(streamfilter.Rejected):
            bad()
    assert stream.update(70, np.float64(NOW + 1)).revision == first.revision + 1


def test_models_and_results_cannot_be_changed():
    model = cases.model(**PATIENT)
    with pytest.raises(AttributeError):
        model.hmm.lag = 3
    with pytest.raises(ValueError, match="read-only"):
        model.hmm.prior[0] = 1
    with pytest.raises(AttributeError):
        model.stream().update(70).state = "ill"


@pytest.mark.parametrize("timing", [{"period": 1}, {"hold_every": 1}])
def test_threads_that_share_a_model_get_what_they_would_alone(timing):
    count = 24  # enough for the kernels, which release the interpreter's lock, to overlap
    sensor = {"type": "gaussian", "mean": list(range(count)), "sd": [9] * count, "hold": True}
    keys = {"states": list(map(str, range(count))), "dwell": 60, "sensors": {"x": sensor}} | timing

    def work(model, seed):
        rng, stream = np.random.default_rng(seed), model.stream()
        data = {"ts": (2.0 ** rng.integers(12, size=80)).cumsum(), "x": rng.uniform(0, count, 80)}
        live = [stream.update({"ts": ts, "x": x}).log_likelihood for ts, x in zip(*data.values())]
        return np.append(live, model.smooth(data))

    shared, usual = cases.model(**keys), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(lambda seed: work(shared, seed), range(4)))
    finally:
        sys.setswitchinterval(usual)
    assert_array_equal(together, [work(cases.model(**keys), seed) for seed in range(4)])
