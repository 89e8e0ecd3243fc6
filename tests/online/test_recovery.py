"""What raised an alert, what may clear it, and alerts on limits and on events."""

import pytest
from pydantic import ValidationError

from streamfilter.common.errors import SpecError
from streamfilter.stream.inputs import Kind
from tests.online.rig import NOW, Rig
from tests.robot.floors import POSTS, sightings
from tests.support import hmm

HEAT = {"type": "gaussian", "mean": [40, 80], "sd": [6, 6], "outliers": 0.02, "missing": [-1]}
NOISE = {"type": "gaussian", "mean": [1, 2], "sd": [0.6, 0.6]}
PUMP = {
    "states": ["fine", "failing"],
    "dwell": ["1h", "20s"],
    "sensors": {"heat": HEAT, "noise": NOISE},
    "stale_after": 30,
    "alerts": {"failing": {"when": "failing"}},
}
RAISED, CLEARED = ("failing", "raised"), ("failing", "cleared")


def feed(rig, seconds, **values):
    for _ in range(seconds):
        rig.send(1, **values)


def overheated(**keys):
    rig = Rig(PUMP | keys)
    feed(rig, 20, heat=40, noise=1)
    feed(rig, 20, heat=80, noise=1)
    assert rig.events == [RAISED]
    return rig


def clinical(rig):
    return [each for each in rig.events if each[0] == "failing"]


def test_the_cause_is_fixed_when_an_alert_is_raised():
    assert overheated().alerts[0].cause == {"heat": 1.0, "noise": 0.0}
    rig = Rig(PUMP, sensors={"heat": NOISE, "noise": NOISE})
    feed(rig, 20, heat=1, noise=1)
    rig.take(Kind.READING, [{"ts": rig.now + k / 99, "heat": 3, "noise": 2} for k in range(1, 9)])
    # The log likelihood ratio of each value is (value - 1.5) / 0.36.
    assert rig.alerts[0].cause == pytest.approx({"heat": 0.75, "noise": 0.25})


def test_a_held_value_has_its_share_of_the_cause():
    weak = NOISE | {"sd": [2, 2], "hold": True}
    rig = Rig(PUMP, period=1, dwell="1h", stale_after=None, sensors={"heat": HEAT, "noise": weak})
    rig.send(heat=50, noise=3)
    rig.wait(300)
    assert rig.alerts[0].cause == {"heat": 0.0, "noise": 1.0}


@pytest.mark.parametrize("heat", [150, -20, -1, None])
def test_values_too_extreme_or_none_at_all_clear_nothing(heat):
    rig = overheated()
    feed(rig, 60, heat=heat, noise=1)
    rig.restart()
    feed(rig, 60, heat=heat, noise=1)
    assert rig.results[-1].risks["failing"] < 0.01
    assert clinical(rig) == [RAISED]
    feed(rig, 8, heat=40, noise=1)
    assert clinical(rig) == [RAISED, CLEARED]


def test_a_tail_that_a_wide_healthy_state_owns_clears_nothing():
    wide = {"type": "gaussian", "mean": [40, 80], "sd": [25, 3]}
    rig = Rig(PUMP, sensors={"heat": wide})
    feed(rig, 20, heat=80)
    feed(rig, 60, heat=105)
    assert (rig.results[-1].state, rig.events) == ("fine", [RAISED])


def test_a_sensor_that_did_not_raise_it_keeps_it_up_if_it_is_alarming_when_it_dies():
    rig = overheated()
    feed(rig, 5, heat=80, noise=3)
    feed(rig, 60, heat=40)
    assert clinical(rig) == [RAISED]


def test_a_silent_sensor_that_had_no_part_in_it_does_not():
    rig = overheated()
    feed(rig, 60, heat=80)
    feed(rig, 3, heat=40)
    assert rig.events == [RAISED, ("noise:silent", "raised"), CLEARED]


@pytest.mark.parametrize("dwell", ["20s", "9d"])
def test_acknowledging_clears_what_only_a_silent_sensor_keeps_up(dwell):
    rig = overheated(dwell=["1h", dwell])
    assert rig.command("ack").alerts["failing"]["acknowledged"]
    feed(rig, 10, noise=1.5)
    assert "failing" in rig.command("ack").alerts  # it is not yet known to be silent
    feed(rig, 60, noise=1.5)
    assert clinical(rig) == [RAISED]  # an earlier acknowledgement does not count
    assert list(rig.command("ack").alerts) == ["heat:silent"]
    assert (rig.alerts[-1].event, rig.alerts[-1].reason) == ("cleared", "acknowledged")
    feed(rig, 60, noise=1.5)
    assert clinical(rig) == [RAISED, CLEARED]
    feed(rig, 9, heat=80)
    assert clinical(rig) == [RAISED, CLEARED, RAISED]
    assert len({(each.revision, each.alert) for each in rig.alerts}) == len(rig.alerts)


def test_acknowledging_does_not_clear_what_extreme_values_keep_up():
    rig = overheated()
    feed(rig, 60, heat=150, noise=1)
    assert "failing" in rig.command("ack").alerts


@pytest.mark.parametrize("keys", [{}, {"stale_after": None}])
def test_acknowledging_clears_it_on_a_stream_that_has_died(keys):
    rig = overheated(**keys)
    rig.wait(3600)
    rig.command("ack", alert="failing")
    rig.wait(3600)
    assert clinical(rig) == [RAISED, CLEARED]


def limited(sensor=None, **alert):
    alert = {"when": {"sensor": "heat", "over": 60}} | alert
    return Rig(
        PUMP, sensors={"heat": HEAT | (sensor or {}), "noise": NOISE}, alerts={"failing": alert}
    )


def test_a_limit_goes_by_the_latest_value_whatever_the_belief():
    rig = limited({"unexplained": "off"}, **{"for": 3})
    for heat in (60, 900, 900, 40, 900, 900, -1, None, 900, 61, 40):
        rig.send(1, heat=heat, noise=1)
        rig.restart()
    assert [(a.event, a.ts - NOW, a.cause) for a in rig.alerts] == [
        ("raised", 9, {"heat": 1.0}),
        ("cleared", 11, None),
    ]
    assert {each.state for each in rig.results[:9]} == {"fine"}


def test_a_late_value_is_not_the_latest():
    rig = limited()
    rig.send(heat=40)
    rig.send(5, heat=70)
    rig.send(ago=1, heat=40)
    assert rig.send(1, noise=1).risks == {"failing": 1.0}


@pytest.mark.parametrize(
    ("sensor", "when", "values"),
    [
        ({"censor": {"below": 30}}, {"under": 30}, [31, "LOW"]),
        ({"transform": ["log"]}, {"under": 5, "over": 60}, [59, 61]),
        ({"transform": ["abs", "log"]}, {"over": 60}, [-59, -61]),
        ({"transform": ["diff"]}, {"under": -5}, [900, 898, 890]),
        ({"hold": {"for": 5, "then": 0}}, {"under": 5}, [40, *[None] * 6]),
    ],
)
def test_a_limit_is_in_the_sensors_own_units(sensor, when, values):
    rig = limited(sensor, when={"sensor": "heat"} | when)
    raised = [bool(rig.send(1, heat=heat, noise=1).alerts) for heat in values]
    assert (raised[0], raised[-1]) == (False, True)


def test_a_limit_outlasts_silence_until_it_is_acknowledged():
    rig = limited()
    feed(rig, 5, heat=70, noise=1)
    feed(rig, 60, noise=1)
    assert clinical(rig) == [RAISED]
    rig.command("ack")
    feed(rig, 60, noise=1)
    assert clinical(rig) == [RAISED, CLEARED]


def test_an_event_is_raised_once_for_each_stay():
    rig = Rig(PUMP, alerts={"done": {"when": "fine", "after": "failing", "for": 5}})
    feed(rig, 30, heat=40)
    assert rig.events == []
    for _ in range(2):
        feed(rig, 9, heat=80)
        feed(rig, 3, heat=40)  # only a pause
        feed(rig, 9, heat=80)
        rig.restart()
        feed(rig, 30, heat=40)
    assert [each.event for each in rig.alerts] == ["raised", "cleared", "raised"]
    feed(rig, 9, heat=80)
    rig.command("reset")
    feed(rig, 30, heat=40)
    assert len(rig.alerts) == 4


@pytest.mark.parametrize(
    ("name", "alert", "complaint"),
    [
        ("a", {"when": {"sensor": "haet", "over": 1}}, "when.sensor: .*Did you mean 'heat'"),
        ("a", {"when": {"sensor": "lid", "over": 1}}, "not a sensor of one number"),
        ("a", {"when": {"sensor": "heat"}}, "has no limit"),
        ("a", {"when": {"sensor": "heat", "under": 5, "over": 1}}, "always be on"),
        ("a", {"when": {"sensor": "heat", "over": 1}, "above": 0.5}, "not a limit"),
        ("a", {"when": "fine", "after": "faling"}, "after: .*Did you mean 'failing'"),
        ("a", {"when": "fine", "after": "fine"}, "the same as `when`"),
        ("heat:silent", {"when": "fine"}, "a sensor's fault"),
    ],
)
def test_mistakes_are_named(name, alert, complaint):
    lid = {"type": "categorical", "values": [0, 1], "probs": [[0.5, 0.5]] * 2}
    with pytest.raises((SpecError, ValidationError), match=complaint):
        hmm(**PUMP | {"sensors": {"heat": HEAT, "lid": lid}, "alerts": {name: alert}})


def test_acknowledging_does_not_clear_what_another_sensor_now_keeps_up():
    rig = overheated(dwell=["1h", "9d"])
    feed(rig, 60, noise=2.5)
    assert "failing" in rig.command("ack").alerts


def test_another_sensor_can_raise_what_was_dismissed():
    rig = overheated(dwell=["1h", "9d"])
    feed(rig, 60, noise=1.5)
    rig.command("ack")
    feed(rig, 3, noise=2.5)
    assert clinical(rig) == [RAISED, CLEARED, RAISED]


def test_a_sensor_that_had_no_part_in_it_blocks_only_by_getting_worse():
    for noise, events in [(-5, [RAISED, CLEARED]), (9, [RAISED])]:
        rig = overheated(sensors={"heat": HEAT, "noise": NOISE | {"outliers": 0.1}})
        feed(rig, 10, heat=80, noise=noise)
        feed(rig, 30, heat=40, noise=noise)
        assert clinical(rig) == events


@pytest.mark.parametrize(
    ("sensor", "alarming", "worse"),
    [
        (
            {"type": "multivariate_gaussian", "mean": [[140], [60]], "cov": [[[2500]], [[64]]]},
            [58],
            [30],
        ),
        (
            {"type": "gaussian_mixture", "weights": [[0.5, 0.5], [1]], "mean": [[0, 30], [60]]}
            | {"sd": [[1, 1], [1]]},
            60,
            15,
        ),
    ],
)
def test_values_that_only_seem_healthy_clear_nothing_in_any_family(sensor, alarming, worse):
    rig = Rig(PUMP, sensors={"heat": sensor})
    feed(rig, 20, heat=alarming)
    feed(rig, 20, heat=worse)
    assert (rig.results[-1].state, clinical(rig)) == ("fine", [RAISED])


def test_an_alert_whose_cause_was_not_stored_waits_for_every_sensor():
    rig = overheated()
    rig.bank.streams["s"].alarms["failing"].causes = rig.bank.streams["s"].memory = None
    feed(rig, 25, noise=1)
    assert clinical(rig) == [RAISED]


def test_a_robot_that_leaves_a_zone_clears_its_alert():
    grid = {"bounds": [0, 0, 6, 6], "cell": 0.25, "headings": 24, "zones": {"west": [0, 0, 3, 6]}}
    sensors = {"post": {"type": "landmark", "positions": POSTS}}
    rig = Rig({"grid": grid, "sensors": sensors, "alerts": {"failing": {"when": "west"}}})
    for step in range(16):
        rig.send(0.5, v=0.5, w=0, post=sightings(1 + step / 4, 3, 0))
    assert (rig.events, rig.alerts[0].cause) == ([RAISED, CLEARED], {"post": 1.0})


def test_a_limit_is_not_cleared_by_an_error_code_nor_over_and_over_at_its_edge():
    rig = limited(**{"for": 3})
    feed(rig, 5, heat=70)
    feed(rig, 5, heat=-999)
    for heat in [59, 61, 61, 61, 61] * 9:
        rig.send(1, heat=heat)
    assert clinical(rig) == [RAISED]
    feed(rig, 4, heat=59)
    assert clinical(rig) == [RAISED, CLEARED]


def test_a_limit_does_not_fall_due_on_the_last_value_of_a_probe_that_came_off():
    rig = limited(**{"for": 10})
    rig.send(heat=70)
    feed(rig, 60, heat=-1, noise=1)
    assert clinical(rig) == []


def test_a_limit_that_was_dismissed_stays_so_through_a_stale_spell():
    rig = limited()
    feed(rig, 5, heat=70, noise=1)
    rig.wait(60)
    rig.command("ack")
    rig.wait(600)
    feed(rig, 60, noise=1)
    assert clinical(rig) == [RAISED, CLEARED]


def test_a_new_stay_ends_the_last_event_whatever_its_values():
    sensors = {"heat": HEAT | {"outliers": 0}}
    rig = Rig(PUMP, sensors=sensors, alerts={"failing": {"when": "fine", "after": "failing"}})
    for heat in (80, 40, 150, 40):
        feed(rig, 20, heat=heat)
    assert clinical(rig) == [RAISED, CLEARED, RAISED]


def test_an_error_code_that_recurs_does_not_hide_a_limit():
    rig = limited(**{"for": 30})
    for second in range(40):
        rig.send(1, heat=-999 if second % 20 == 9 else 70)
    assert clinical(rig) == [RAISED]


def test_a_frozen_value_does_not_clear_a_limit():
    rig = limited({"frozen_after": 5}, **{"for": 10})
    for heat in range(70, 85):
        rig.send(1, heat=heat)
    feed(rig, 30, heat=59)
    assert clinical(rig) == [RAISED]


def test_a_slower_sensors_stamp_does_not_shorten_the_wait_on_an_untimed_model():
    alerts = {"failing": {"when": {"sensor": "heat", "over": 60}, "for": 10}}
    rig = Rig(PUMP, dwell=None, transition=[[0.9, 0.1], [0.1, 0.9]], alerts=alerts)
    for second in range(30):
        rig.send(0.5, noise=1)
        rig.send(0.5, ago=15, heat=70 if second == 20 else 40)
    assert rig.events == []
