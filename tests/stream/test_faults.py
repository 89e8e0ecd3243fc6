"""Sensor faults: each is raised when it should be, and not by an ordinary feed."""

import numpy as np
import pytest
from scipy import stats

from streamfilter.model.sensor import transformed
from streamfilter.stream.inputs import Kind
from tests.model.sensors.families import COV, MEANS, SDS, WEIGHTS, channel, example, two_states
from tests.online.rig import NOW, PATIENT, Rig
from tests.robot.floors import POSTS, write_map
from tests.support import hmm

HR = PATIENT["sensors"]["hr"]
STEPS = {"states": ["a", "b"], "transition": [[0.9, 0.1], [0.2, 0.8]]}


def pair(stale_after=20, hr=None, pulse=None, **more):
    sensors = {"hr": HR | {"missing": [0]} | (hr or {}), "pulse": HR | (pulse or {})}
    return Rig(PATIENT, sensors=sensors, stale_after=stale_after, **more)


def feed(rig, seconds, **values):
    for _ in range(seconds):
        rig.send(1, **values)


def times(rig, name):
    return [round(alert.ts - NOW, 2) for alert in rig.alerts if alert.alert == name]


TAILS = {
    "gaussian": lambda x: stats.norm.sf(abs(x - np.array([0, 3])) / [1, 2]),
    "student_t": lambda x: stats.t.sf(abs(x - np.array([0, 4])) / [1, 2], [3, 5]),
    "gaussian_mixture": lambda x: stats.norm.sf(abs(x - np.array(MEANS)) / SDS) * WEIGHTS,
    "poisson": lambda x: np.minimum(stats.poisson.cdf(x, [2, 9]), stats.poisson.sf(x - 1, [2, 9])),
}


@pytest.mark.parametrize("family", TAILS)
def test_a_number_is_expected_where_its_tail_in_some_state_is_a_thousandth(family):
    is_expected = two_states(example(family, outliers=0.2)).channels[0].value_test
    for value in range(40) if family == "poisson" else np.arange(-15, 25, 0.03):
        assert is_expected(value) == (TAILS[family](value).max() >= 1e-3), value


@pytest.mark.parametrize("rate", [0, 1e-4, 0.01, 7, 500])
def test_counts_are_expected_by_their_exact_tails(rate):
    is_expected = two_states({"type": "poisson", "rate": [rate, rate]}).channels[0].value_test
    for count in range(700):
        tail = min(stats.poisson.cdf(count, rate), stats.poisson.sf(count - 1, rate))
        assert is_expected(count) == (tail >= 1e-3), count


def test_a_vector_is_expected_by_its_distance_in_the_numbers_that_it_has():
    is_expected = two_states(example("multivariate_gaussian")).channels[0].value_test
    for value in np.random.default_rng(0).normal(1, 3, (300, 2)):
        offsets = value - np.array([[0, 0], [3, 1]])
        far = [each @ np.linalg.solve(cov, each) for each, cov in zip(offsets, COV)]
        assert is_expected(value.tolist()) == (stats.chi2.sf(min(far), 2) >= 1e-3)
        alone = (offsets[:, 1] ** 2 / COV[:, 1, 1]).min()
        assert is_expected([None, value[1]]) == (stats.chi2.sf(alone, 1) >= 1e-3)


@pytest.mark.parametrize(
    ("censor", "value", "expected"),
    [({"below": -20}, -30, False), ({"below": -2}, -30, True), ({"above": -20}, -20, True)],
)
def test_a_censored_value_stands_for_its_whole_tail(censor, value, expected):
    model = two_states(example("gaussian", censor=censor))
    assert model.channels[0].value_test(model.channels[0].parse(value)) == expected


@pytest.mark.parametrize(
    "steps", [["log"], ["diff", "abs"], ["log", "diff"], ["diff", "diff", "log"]]
)
def test_one_value_is_transformed_as_a_column_is(steps):
    sensor, values = channel("gaussian", transform=steps), [3.0, 5.0, 4.0, 9.0, 9.0, 1.0, 30.0]
    one_by_one = [sensor.newest(values[:end]) for end in range(sensor.depth + 1, len(values) + 1)]
    np.testing.assert_allclose(one_by_one, transformed(np.array(values), steps))


BROKEN = {"type": "categorical", "values": ["a", "b", "c"], "probs": [[0.9, 0.0995, 0.0005]] * 2}
GRID = {"bounds": [0, 0, 6, 6], "cell": 0.5, "headings": 4}
NEAR, FAR = ([{"id": "a", "range": metres}] for metres in (2, 200))
BEACON = {"type": "beacon", "position": [0, 0], "power": -50, "exponent": 2, "sd": 3}


@pytest.mark.parametrize(
    ("keys", "sensor", "good", "bad"),
    [
        (STEPS, example("gaussian", outliers=0.05), 1, 60),
        (STEPS, example("gaussian", transform=["log"]), 1, 1e-9),
        (STEPS | {"period": 1}, example("gaussian", hold=True), 1, 60),
        (STEPS, example("student_t"), 1, -900),
        (STEPS, example("gaussian_mixture"), 1, 60),
        (STEPS, example("poisson"), 1, 60),
        (STEPS, BROKEN, "b", "c"),
        (STEPS, example("multivariate_gaussian"), [0, 0], [-3, 4]),
        (STEPS, example("likelihood"), [1, 2], [0, 0]),
        ({"grid": GRID}, BEACON, -60, -10),
        ({"grid": GRID}, {"type": "landmark", "positions": POSTS}, NEAR, FAR),
        ({"grid": {"cell": 1, "headings": 4}}, {"type": "laser"}, [1, 2, 1, 2], [0.02] * 4),
    ],
)  # fmt: skip
def test_eight_values_that_no_state_expects_are_a_fault(keys, sensor, good, bad, tmp_path):
    if sensor["type"] == "laser":
        keys = {"grid": keys["grid"] | {"map": write_map(tmp_path, "##### #...# #...# #####")}}
    rig = Rig(keys, sensors={"x": sensor})
    for _ in range(10):  # glitches, however many, never get the lead
        rig.send(1, x=bad)
        rig.send(1, x=good)
    feed(rig, 7, x=bad)
    rig.restart()
    assert rig.events == []
    assert rig.send(1, x=bad).faults == {"x": "unexplained"}
    assert (rig.events, rig.alerts[0].cause) == ([("x:unexplained", "raised")], {"x": 1.0})
    feed(rig, 30, x=bad)
    rig.restart()
    assert rig.command("ack", alert="x:unexplained").alerts["x:unexplained"]["acknowledged"]
    feed(rig, 7, x=good)
    assert rig.results[-1].faults
    assert (rig.send(1, x=good).faults, rig.results[-1].alerts) == (None, None)
    assert rig.events[1:] == [("x:unexplained", "cleared")]


def test_differences_are_judged_and_not_levels():
    rig = Rig(STEPS, sensors={"x": example("gaussian", transform=["diff"])})
    feed(rig, 20, x=1000)
    assert rig.events == []
    for count in range(8):
        rig.send(1, x=50 * count)
    assert rig.events == [("x:unexplained", "raised")]


def test_a_held_glitch_is_one_report_however_long_it_stands():
    rig = Rig(STEPS, period=1, sensors={"x": example("gaussian", hold=True)})
    rig.send(x=60)
    rig.wait(600)
    assert rig.events == []


def test_results_made_together_each_have_their_own_faults():
    rig = Rig(STEPS, sensors={"x": example("gaussian", unexplained=2)})
    rig.take(Kind.READING, [60, 60, 0, 0])
    assert [bool(each.faults) for each in rig.results] == [False, True, True, False]
    assert [alert.revision for alert in rig.alerts] == [2, 4]


def test_every_key_takes_off_and_none_changes_the_fingerprint():
    off = dict.fromkeys(("unexplained", "stale_after", "frozen_after", "clock"), False)
    rig = pair(hr=off)
    for _ in range(20):
        rig.send(1, ago=-3600, hr=900)
    feed(rig, 100, pulse=70)
    assert rig.events == []
    assert rig.model.fingerprint == pair().model.fingerprint


def test_a_fault_that_is_turned_off_ends():
    rig = pair()
    feed(rig, 10, hr=900)
    rig.restart(sensors={"hr": HR | {"unexplained": "off"}})
    assert rig.send(1, hr=900).faults is None
    assert [alert.reason for alert in rig.alerts] == [None, "config changed"]


@pytest.mark.parametrize("nothing", [{}, {"hr": 0}, {"hr": None}, {"hr": "unavailable"}])
def test_a_sensor_that_gives_no_value_is_silent(nothing):
    rig = pair()
    feed(rig, 5, hr=70, pulse=70)
    feed(rig, 10, pulse=70, **nothing)
    rig.restart()
    feed(rig, 50, pulse=70, **nothing)
    assert rig.results[-1].faults == {"hr": "silent"}
    assert rig.send(1, hr=70).faults is None
    assert times(rig, "hr:silent") == [25, 66]


def test_a_slow_sensor_has_three_of_its_intervals_once_they_are_known():
    for reports, expected in [(2, []), (5, [480])]:
        rig = pair()
        for second in range(1, 700):
            rig.send(1, pulse=70, hr=70 if second % 60 == 0 and second <= 60 * reports else None)
        assert times(rig, "hr:silent") == expected


def test_a_source_tells_the_interval_and_a_sensors_own_key_needs_none():
    sources = [{"topic": "t/{stream}", "values": {"hr": "a"}, "every": 30}]
    for rig, expected in [(pair(sources=sources), 90), (pair(None, {"stale_after": 7}), 7)]:
        rig.send(hr=70)
        feed(rig, 100, pulse=70)
        assert (times(rig, "hr:silent"), len(rig.alerts)) == ([expected], 1)


def test_a_stream_that_dies_whole_is_one_alert_and_its_sensors_get_time_to_return():
    rig = pair()
    for second in range(1, 30):
        rig.send(1, hr=70, pulse=70 if second % 5 == 0 else None)
    rig.wait(3600)
    feed(rig, 19, hr=70)
    assert rig.events == [("stale", "raised"), ("stale", "cleared")]
    feed(rig, 2, hr=70)
    assert rig.events[2:] == [("pulse:silent", "raised")]


def test_a_probe_that_keeps_coming_off_is_found_as_quickly_each_time():
    rig = pair()
    rig.send(hr=70)
    for _ in range(4):
        feed(rig, 200, pulse=70)
        feed(rig, 100, hr=70, pulse=70)
    feed(rig, 30, pulse=70)
    assert times(rig, "hr:silent")[::2] == [320, 620, 920, 1220]


def test_reporting_in_bursts_is_learnt():
    rig = pair()
    for _ in range(8):
        feed(rig, 6, hr=70, pulse=70)
        feed(rig, 100, pulse=70)
    assert len(times(rig, "hr:silent")) == 6
    feed(rig, 2000, pulse=70)
    assert rig.events[-1] == ("hr:silent", "raised")


@pytest.mark.parametrize("seed", range(5))
def test_a_feed_at_random_times_is_not_silent(seed):
    rig, rng = pair(30), np.random.default_rng(seed)
    for _ in range(3000):
        rig.send(10, pulse=70, hr=70 if rng.random() < 0.15 else None)
    assert rig.events == []


def test_silence_is_found_between_readings_while_a_held_sensor_vouches():
    rig = pair(pulse={"hold": True}, heartbeat="off")
    rig.take(Kind.AVAILABILITY, {"pulse": True})
    feed(rig, 5, hr=70, pulse=70)
    rig.wait(3600)
    assert (rig.events, times(rig, "hr:silent")) == ([("hr:silent", "raised")], [25])


@pytest.mark.parametrize(
    ("hold", "online", "silent"),
    [
        (True, None, True),
        (True, False, True),
        (True, True, False),
        ({"for": 5, "then": 70}, None, False),
    ],
)
def test_a_held_sensor_is_silent_unless_its_silence_speaks(hold, online, silent):
    rig = pair(hr={"hold": hold})
    feed(rig, 5, hr=70, pulse=70)
    if online is not None:
        rig.take(Kind.AVAILABILITY, {"hr": online})
    feed(rig, 60, pulse=70)
    assert rig.events == [("hr:silent", "raised")] * silent


def test_landmarks_may_be_out_of_sight():
    sensors = {"post": {"type": "landmark", "positions": POSTS}, "beacon": BEACON}
    faults = hmm(grid=GRID, sensors=sensors, stale_after=5).faults
    assert "beacon:silent" in faults and "post:silent" not in faults


@pytest.mark.parametrize("keys", [PATIENT, STEPS | {"sensors": PATIENT["sensors"]}])
def test_one_value_for_too_long_is_frozen(keys):
    rig = Rig(keys, sensors={"hr": HR | {"frozen_after": 30}})
    for second in range(100):
        rig.send(1, hr=70 + second // 29 % 2)
    feed(rig, 20, hr=75)
    rig.restart()
    feed(rig, 20, hr=75)
    assert rig.results[-1].faults == {"hr": "frozen"}
    rig.send(1, hr=76)
    assert times(rig, "hr:frozen") == [131, 141]


def test_two_equal_values_far_apart_are_not_frozen_but_a_held_one_is():
    slow, held = (
        Rig(PATIENT, sensors={"hr": HR | {"frozen_after": 50, "hold": h}}) for h in (None, True)
    )
    for rig in (slow, held):
        rig.send(hr=70)
        rig.send(600, hr=70)
    assert (slow.events, times(held, "hr:frozen")) == ([], [50])


def test_a_reset_ends_faults():
    rig = pair()
    feed(rig, 10, hr=900)
    assert rig.command("reset").faults is None
    assert rig.send(1, hr=900).faults is None
    assert [alert.reason for alert in rig.alerts] == [None, "reset"]


def test_a_word_that_one_sensor_can_use_is_missing_for_another():
    level = HR | {"censor": {"above": 130}}
    trend = {"type": "gaussian", "field": "hr", "transform": ["diff"], "mean": [0, 0], "sd": [9, 9]}
    rig = Rig(PATIENT, sensors={"hr": level, "trend": trend}, stale_after=5)
    feed(rig, 9, hr=70)
    feed(rig, 30, hr="High")
    assert (rig.errors, rig.events, rig.results[-1].state) == ([], [], "ill")
    rig.send(1, hr="Tall")
    assert [error.kind for error in rig.errors] == ["bad_value"]


def test_sensors_that_die_are_named_though_the_last_one_is_too_slow_to_keep_the_stream_fresh():
    rig = pair()
    feed(rig, 9, hr=70)
    for _ in range(3):
        rig.send(60, pulse=70)
    assert times(rig, "hr:silent") == [129]


def test_a_held_value_that_is_expected_ends_the_fault_by_standing():
    rig = Rig(STEPS, period=1, sensors={"x": example("gaussian", hold=True)})
    feed(rig, 9, x=60)
    rig.send(1, x=1)
    rig.wait(600)
    assert times(rig, "x:unexplained") == [8, 18]


def test_a_gap_is_no_repetition():
    rig = Rig(PATIENT, sensors={"hr": HR | {"frozen_after": 600}})
    for after in (1, 1, 3600, 1):
        rig.send(after, hr=70)
    assert rig.events == []


def test_true_is_no_duration():
    with pytest.raises(ValueError, match="cannot be `true`"):
        pair(hr={"frozen_after": True})


@pytest.mark.parametrize("dropouts", [1, 2])
def test_a_dropout_or_two_does_not_slow_the_next_alarm(dropouts):
    rig = pair()
    for _ in range(dropouts):
        feed(rig, 5, hr=70, pulse=70)
        feed(rig, 300, pulse=70)
    feed(rig, 2, hr=70, pulse=70)
    feed(rig, 20, pulse=70)
    assert rig.results[-1].faults == {"hr": "silent"}


def test_a_sensor_that_is_still_dead_after_a_set_is_found_again():
    rig = pair()
    feed(rig, 5, hr=70, pulse=70)
    feed(rig, 30, pulse=70)
    rig.command("set", state="well")
    feed(rig, 30, pulse=70)
    assert times(rig, "hr:silent") == [25, 35, 55]
