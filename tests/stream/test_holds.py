"""Held values against the same values sent again and again."""

import mpmath
import numpy as np
import pytest

from streamfilter.common.errors import SpecError
from streamfilter.model.sensor import log_likelihoods
from streamfilter.offline.python_data import read_dataset
from streamfilter.stream.inputs import Kind
from tests.online.rig import Rig, assert_same_beliefs
from tests.support import hmm, vector

POWER = {"type": "gaussian", "mean": [0, 3], "sd": [4, 4]}
DOOR = {"type": "categorical", "values": ["open", "shut"], "probs": [[0.4, 0.6], [0.3, 0.7]]}


def plug(hold=True, door=None, **more):
    sensors = {"power": POWER | {"hold": hold}, "door": DOOR | {"hold": door}}
    return {"states": ["idle", "busy"], "dwell": [600, 300], "sensors": sensors, "lag": 1} | more


def same_filter(a, b):
    assert a.filtered == pytest.approx(b.filtered, abs=1e-9)
    assert a.log_likelihood == pytest.approx(b.log_likelihood, abs=1e-9)


@pytest.mark.parametrize("door", [None, True])
def test_a_held_value_counts_once_on_every_step(door):
    rng = np.random.default_rng(0)
    held = Rig(plug({"for": 95, "then": 1}, door, period=10, heartbeat="off"))
    filled = Rig(plug(None, period=10, heartbeat="off"))
    power, reported, shut = 2, 0, None
    for step in range(400):
        speaks = step == 0 or rng.random() < 0.15
        shut = shut if door else None
        if speaks and (step == 0 or rng.random() < 0.6):
            held.send(power=9)  # replaced within the step
            power, reported = int(rng.integers(3)), step
            ours = held.send(power=power)
        elif speaks:
            shut = "shut"
            ours = held.send(door=shut)
        theirs = filled.send(power=power if step - reported < 9.5 else 1, door=shut)
        if speaks:
            same_filter(ours, theirs)
        held.now = filled.now = held.now + 10


def test_smoothing_looks_back_through_a_held_gap():
    held, filled = Rig(plug(period=10)), Rig(plug(None, period=10, lag=20))
    held.send(power=3)
    for step in range(20):
        filled.send(10 * bool(step), power=3)
    ours, theirs = held.send(200, power=0).smoothed, filled.send(10, power=0).smoothed
    assert ours["probs"] == pytest.approx(theirs["probs"], abs=1e-9)


def test_in_continuous_time_a_held_value_counts_at_its_interval():
    held, filled = Rig(plug("100s", hold_every=20)), Rig(plug(None))
    held.send(power=3)
    held.send(50, door=None)
    for after in (0, 20, 20, 20, 20):
        filled.send(after, power=3)
    same_filter(held.send(250, door="open"), filled.send(220, door="open"))


@pytest.mark.parametrize("timing", [{"period": 10}, {"hold_every": 10}])
def test_a_cached_value_sent_again_adds_no_evidence(timing):
    quiet, chatty = Rig(plug(**timing)), Rig(plug(**timing))
    quiet.send(power=2)
    for after in (0, 0, 1, 2, 7, 0, 33, 40):
        chatty.send(after, power=2, battery=90)
    same_filter(quiet.send(100, door="open"), chatty.send(17, door="open"))


def test_a_plug_that_goes_quiet_holds_its_value_and_time_goes_on():
    rig, filled = Rig(plug(period=10, heartbeat=60)), Rig(plug(None, period=10))
    first = rig.send(power=4)
    beats = rig.wait(600)
    for step in range(61):
        expected = filled.send(10 * bool(step), power=4)
    assert len(beats) == 10
    assert first.filtered["busy"] < 0.7 < 0.9 < beats[-1].filtered["busy"]
    assert beats[-1].filtered == pytest.approx(expected.filtered, abs=1e-9)


def test_a_held_year_agrees_with_mpmath():
    keys = plug(period=1, dwell=None, transition=[[0.999, 0.001], [0, 1]], prior=[1, 0])
    rig, steps = Rig(keys), 365 * 86400
    rig.take(Kind.READING, {"ts": 0, "power": 1.49})
    result = rig.take(Kind.READING, {"ts": steps, "door": None})
    with mpmath.workdps(50):
        weigh = mpmath.diag([mpmath.npdf(1.49, mean, 4) for mean in (0, 3)])
        step = mpmath.matrix([[0.999, 0.001], [0, 1]]) * weigh
        joint = mpmath.matrix([[1, 0]]) * step ** (steps + 1)
        assert vector(result.filtered) == pytest.approx([*map(float, joint / sum(joint))], abs=1e-9)
        assert result.log_likelihood == pytest.approx(float(mpmath.log(sum(joint))), rel=1e-12)


def test_an_impossible_held_value_is_left_out_of_a_gap():
    never = DOOR | {"probs": [[0, 1], [0.5, 0.5]], "hold": True}
    keys = {"states": ["a", "b"], "prior": [1, 0], "dwell": "forever", "period": 1, "lag": 1}
    rig = Rig(keys, sensors={"door": never})
    rig.send(door="open")
    result = rig.send(9, door="shut")
    assert result.filtered == result.smoothed["probs"] == {"a": 1, "b": 0}
    assert result.log_likelihood == 0


@pytest.mark.parametrize(("word", "ends"), [("unavailable", True), (None, False)])
def test_unavailable_ends_a_hold_and_null_does_not(word, ends):
    rig, other = Rig(plug(period=10)), Rig(plug(not ends, period=10))
    rig.send(power=3)
    other.send(power=3)
    rig.send(10, power=word)
    same_filter(rig.send(90, door="open"), other.send(100, door="open"))


def test_a_receiver_that_is_down_is_no_evidence_but_hearing_nothing_is():
    keys = plug({"for": 30, "then": 9}, period=10, heartbeat="off")
    down, deaf, bare = Rig(keys), Rig(keys), Rig(plug(None, period=10))
    assert down.take(Kind.AVAILABILITY, {"power": False}) is None
    for rig in (down, deaf, bare):
        rig.send(door="open")
        rig.send(300, door="open")
    same_filter(down.results[-1], bare.results[-1])
    assert deaf.results[-1].filtered["busy"] > 0.95
    down.command("reset")
    assert down.send(door="open").filtered["busy"] < 0.5
    assert down.send(300, door="open").filtered["busy"] < 0.5
    down.take(Kind.AVAILABILITY, {"power": True})
    assert down.send(300, door="open").filtered["busy"] > 0.95


def test_availability_starts_no_stream_that_it_could_not_matter_to():
    rig = Rig(plug(None))
    rig.take(Kind.AVAILABILITY, {"power": False})
    assert not rig.bank.streams


def test_a_retained_message_is_never_counted_twice_and_is_no_sign_of_life():
    rig = Rig(plug(door=True, stale_after=100))
    assert rig.take(Kind.RETAINED, {"power": 3}).step == 1
    rig.wait(50)
    assert rig.take(Kind.RETAINED, {"power": 3}) is None
    assert rig.take(Kind.RETAINED, {"power": 3, "door": "open"}).filtered["busy"] > 0.4
    assert rig.take(Kind.RETAINED, {"door": "open"}) is None
    rig.wait(50)
    assert rig.events == [("stale", "raised")]


def test_a_retained_value_of_an_offline_device_is_not_held():
    rig = Rig(plug())
    rig.take(Kind.AVAILABILITY, {"power": False})
    assert rig.take(Kind.RETAINED, {"power": 30}).filtered == {"idle": 0.5, "busy": 0.5}


def test_held_values_outlast_a_refit_but_not_a_change_of_categories():
    rig = Rig(plug(door=True, period=10))
    rig.send(power=9, door="shut")
    one_value = DOOR | {"values": ["ajar"], "probs": [[1], [1]], "hold": True}
    rig.restart(sensors={"power": POWER | {"sd": [5, 5], "hold": True}, "door": one_value})
    assert rig.wait(600)[-1].filtered["busy"] > 0.95


@pytest.mark.parametrize("timing", [{"period": 10}, {"hold_every": 10}])
def test_unrolled_rows_give_what_the_engine_gives(timing):
    keys = plug("45s", **timing)
    model, rig = hmm(**keys), Rig(keys)
    data = [{"ts": 0, "power": 1}, {"ts": 2, "power": 4}, {"ts": 83, "door": "open"}]
    data += [{"ts": 120, "power": 2}, {"ts": 151, "door": "shut"}]
    unrolled = read_dataset(model, data).unrolled()
    log_liks = log_likelihoods(model.channels, unrolled.values, len(unrolled), 2)
    belief, plain = model.prior, model.transition
    for move, log_lik in zip(unrolled.moves, log_liks):
        if "period" in timing:
            belief = belief @ np.linalg.matrix_power(plain.matrices[0], int(move[0]))
        else:
            exact = mpmath.expm(mpmath.matrix(plain.generator * move[0] * plain.clock.unit))
            belief = belief @ np.array(exact.tolist(), float)
        belief = belief * np.exp(log_lik)
    result = rig.take(Kind.READING, data)
    assert np.log(belief.sum()) == pytest.approx(result.log_likelihood, abs=1e-9)


def test_heartbeats_leave_the_belief_alone():
    woken, left = Rig(plug(heartbeat=7)), Rig(plug(heartbeat="off"))
    for after, power in [(0, 1), (200, 3), (90, 0)]:
        assert_same_beliefs(woken.send(after, power=power), left.send(after, power=power))
    assert len(woken.results) > 40


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        (plug(dwell=None, transition=[[1, 0], [0, 1]]), "needs a model that keeps time"),
        (plug(door={"for": 5, "then": "ajar"}), "door.hold.then: 'ajar' is not one of"),
    ],
)
def test_mistakes_in_holds_are_named(keys, complaint):
    with pytest.raises(SpecError, match=complaint):
        hmm(**keys)
