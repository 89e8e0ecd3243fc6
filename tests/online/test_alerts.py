"""Alerts, staleness and heartbeats."""

import itertools

import numpy as np
import pytest
from scipy.linalg import expm

from streamfilter.common.errors import SpecError
from streamfilter.online.engine import Engine
from streamfilter.stream.inputs import Kind
from tests.online.rig import NOW, PATIENT, Rig
from tests.support import cli, hmm, lines, vector, write_config

WATCHED = PATIENT | {"alerts": {"fast": {"when": "ill"}}}
RAISED, CLEARED = ("fast", "raised"), ("fast", "cleared")
UNTIMED = {"dwell": None, "transition": [[0.9, 0.1], [0.1, 0.9]]}


def with_alert(**keys):
    return Rig(PATIENT, alerts={"fast": {"when": "ill"} | keys})


def test_thresholds_have_hysteresis():
    rig = Rig(WATCHED | UNTIMED, transition=[[0.5, 0.5], [0.5, 0.5]])
    seen = [bool(rig.send(1, hr=hr).alerts) for hr in (106, 140, 106, 140, 104, 106)]
    assert seen == [False, True, True, True, False, False]
    assert rig.events == [RAISED, CLEARED]
    assert [alert.revision for alert in rig.alerts] == [2, 5]
    assert (
        rig.alerts[0].probability == rig.results[1].risks["fast"] == rig.results[1].filtered["ill"]
    )


def test_a_minimum_duration_ignores_a_short_episode():
    rig = with_alert(**{"for": "20s"})
    for hr in (70, 140, 140, 70, 140, 140):
        rig.send(10, hr=hr)
    assert rig.events == []
    assert rig.send(10, hr=140).alerts == {"fast": {"since": NOW + 50, "acknowledged": False}}


def test_reaching_a_group_is_not_being_there_at_the_end():
    matrix = np.array([[0.8, 0.2, 0], [0.5, 0.2, 0.3], [0.9, 0, 0.1]])
    keys = {"states": ["a", "b", "c"], "transition": matrix.tolist(), "groups": {"bad": ["c"]}}
    rig = Rig(keys, predict=[4], alerts={"soon": {"when": "bad", "within": 4}})
    result = rig.take(Kind.READING, {"steps": 1})
    now = vector(result.filtered)
    reach = sum(
        now[path[0]] * np.prod(matrix[path[:-1], path[1:]])
        for path in itertools.product(range(3), repeat=5)
        if 2 in path
    )
    assert result.risks["soon"] == pytest.approx(reach, abs=1e-12)
    assert reach > 3 * result.predicted["4"]["c"]


def test_reaching_is_the_same_on_a_sparse_ring_as_on_its_full_matrix():
    states = [f"s{k}" for k in range(80)]
    full = 0.5 * np.eye(80) + 0.5 * np.roll(np.eye(80), 1, axis=1)
    rows = {state: {state: 0.5, states[(k + 1) % 80]: 0.5} for k, state in enumerate(states)}
    keys = {"states": states, "alerts": {"soon": {"when": "s7", "within": 30}}}
    dense, sparse = hmm(**keys, transition=full.tolist()), hmm(**keys, transition=rows)
    assert sparse.transition.edges() and not dense.transition.edges()
    assert sparse.risks["soon"] == pytest.approx(dense.risks["soon"], abs=1e-12)


def test_reaching_in_continuous_time():
    result = with_alert(within="30m").send(hr=100)
    stays_well = expm(np.array([[-1 / 3600]]) * 1800)[0, 0]
    assert result.risks["fast"] == pytest.approx(1 - result.filtered["well"] * stays_well, abs=1e-9)


def test_an_alert_sees_states_that_the_result_does_not_list():
    assert Rig(WATCHED, top=1).send(hr=104).risks["fast"] > 0.01


def test_a_signal_lost_overnight_is_a_stale_alert_and_clears_nothing():
    rig = Rig(WATCHED, stale_after="10m", heartbeat="1m")
    rig.send(hr=140)
    beats = rig.wait(8 * 3600)
    assert [beat.stale for beat in beats[:11]] == [False] * 9 + [True] * 2
    assert all(beat.heartbeat and "fast" in beat.alerts for beat in beats)
    assert beats[-1].filtered["ill"] < 0.1
    assert 15 < len(beats) < 30
    assert rig.send(ago=8 * 3600 - 5, hr=None).stale
    assert rig.send(hr=None).stale
    assert rig.events == [RAISED, ("stale", "raised")]
    assert rig.send(1, hr=70).alerts is None
    assert rig.events[2:] == [("stale", "cleared"), CLEARED]


def test_a_heartbeat_is_the_aged_belief_even_for_a_log_played_back():
    rig = Rig(PATIENT, predict=["5m"])
    first = rig.take(Kind.READING, {"ts": 1000, "hr": 140})
    (beat,) = rig.wait(301)
    assert (beat.ts, beat.revision, beat.step) == (1300, 2, 1)
    assert beat.filtered == pytest.approx(first.predicted["5m"], abs=1e-12)


def test_an_untimed_stream_goes_stale_too():
    rig = Rig(PATIENT | UNTIMED, stale_after=60)
    first = rig.send(hr=100)
    (beat,) = rig.wait(86400)
    assert (beat.stale, beat.filtered, rig.due) == (True, first.filtered, None)


def test_a_device_that_goes_offline_is_stale_at_once():
    rig = Rig(PATIENT, stale_after="1d")
    rig.send(hr=70)
    assert rig.take(Kind.AVAILABILITY, {"hr": False}).stale
    assert rig.take(Kind.AVAILABILITY, {"hr": False}) is None
    assert all(beat.stale for beat in rig.wait(600)) and rig.results[-1].ts > NOW
    assert not rig.send(5, hr=70).stale


def test_a_probe_that_sends_zero_is_silent_and_a_value_out_of_range_is_not():
    probe = PATIENT["sensors"]["hr"] | {"missing": [0], "censor": {"above": 130}}
    rig = Rig(WATCHED, sensors={"hr": probe}, stale_after="10m")
    rig.send(hr=999)
    for _ in range(30):
        rig.send(60, hr=0)
    assert rig.events == [RAISED, ("stale", "raised")]


def test_held_values_raise_and_clear_between_readings():
    held = {"hr": {"type": "gaussian", "mean": [70, 140], "sd": [90, 90], "hold": True}}
    rig = Rig(WATCHED, sensors=held, period=10)
    rig.send(hr=150)
    assert rig.events == []
    rig.send(600, hr=60)
    assert rig.events == [RAISED]
    rig.wait(600)
    assert rig.events == [RAISED, CLEARED]


def backfill(rig, values):
    """Send, in a burst, a value for each of the last minutes."""
    for minutes, hr in zip(range(len(values), 0, -1), values):
        rig.send(0.01, ago=60 * minutes + 60, hr=hr)


@pytest.mark.parametrize("live_first", [True, False])
def test_backfill_of_an_episode_that_is_over_revises_history_and_raises_nothing(live_first):
    rig = Rig(WATCHED)
    rig.send(hr=70)
    rig.wait(3600)
    if live_first:
        rig.send(hr=70)
    backfill(rig, [70] * 10 + [140] * 10 + [70])
    assert rig.results[-1].smoothed["probs"]["ill"] > 0.99
    rig.wait(60)
    assert (rig.events, rig.errors) == ([], [])


def test_an_episode_still_going_when_backfill_ends_is_raised():
    rig = with_alert(**{"for": "5m"})
    rig.send(hr=70)
    rig.wait(3600)
    backfill(rig, [140] * 10)
    assert rig.results[-1].backfill
    assert rig.events == []
    rig.wait(11)
    assert rig.events == [RAISED]


@pytest.mark.parametrize(("last", "events"), [(140, [RAISED]), (70, [RAISED, CLEARED])])
def test_only_the_end_of_backfill_can_clear_an_alert(last, events):
    rig = Rig(WATCHED)
    rig.send(hr=140)
    rig.wait(3600)
    backfill(rig, [70] * 5 + [last] * 2)
    assert rig.events == [RAISED]
    rig.wait(3600)
    assert rig.events == events


@pytest.mark.parametrize("every", [1, 600])
def test_a_clock_that_slips_does_not_mute_alerts(every):
    rig = Rig(WATCHED)
    for _ in range(40):
        rig.send(every, hr=70)
    rig.wait(300)
    for _ in range(12):
        rig.send(every, ago=200, hr=70)
    rig.send(every, ago=200, hr=160)
    assert rig.events == [("hr:clock", "raised"), RAISED]


def test_a_log_played_back_twice_raises_twice():
    rig = Rig(WATCHED)
    for _ in range(2):
        for minute in range(100):
            rig.wait(0.01)
            rig.take(Kind.READING, {"ts": 60 * minute, "hr": 140 if 50 < minute < 60 else 70})
    assert rig.events == [RAISED, CLEARED] * 2


def test_a_restart_neither_loses_nor_repeats_an_alert():
    rig = with_alert(**{"for": 15})
    for hr in (140, 140, 140, 140, 70, 70):
        rig.send(10, hr=hr)
        rig.restart()
    assert rig.events == [RAISED, CLEARED]


def test_acknowledgement_shows_in_results_and_releases_a_latch():
    rig = with_alert(latch=True)
    assert rig.command("ack") is None
    rig.send(hr=140)
    assert rig.send(10, hr=70).alerts["fast"]["acknowledged"] is False
    assert rig.command("ack", alert="fats") is None
    assert rig.command("ack", alert="fast").alerts["fast"]["acknowledged"] is True
    assert rig.send(10, hr=70).alerts is None
    assert "nothing to acknowledge" in rig.errors[0].detail
    assert "Did you mean 'fast'" in rig.errors[1].detail


@pytest.mark.parametrize(
    "command", [{"op": "reset"}, {"op": "forget"}, {"op": "set", "state": "ill"}]
)
def test_a_command_that_ends_an_alert_says_so(command):
    rig = Rig(WATCHED, stale_after=60)
    rig.send(hr=140)
    rig.command(**command)
    assert rig.wait(29) == []
    assert [(a.event, a.reason) for a in rig.alerts] == [
        ("raised", None),
        ("cleared", command["op"]),
    ]
    assert rig.alerts[1].revision > rig.alerts[0].revision


def test_a_config_change_keeps_an_alert_or_says_that_it_ended():
    rig = Rig(WATCHED)
    rig.send(hr=140)
    rig.restart(states=["fine", "ill"], dwell="1h")
    result = rig.send(1, hr=140)
    assert (result.restarted, list(result.alerts)) == ("states changed", ["fast"])
    rig.restart(alerts=None)
    assert rig.send(1, hr=140).alerts is None
    assert [alert.reason for alert in rig.alerts] == [None, "config changed"]


def eventful(rng):
    gaussian = {"type": "gaussian", "mean": [70, 140], "sd": [60, 60]}
    keys = PATIENT | {
        "sensors": {"hr": gaussian | {"hold": "20m"}},
        "alerts": {"fast": {"when": "ill", "above": 0.7, "for": 40}},
        "stale_after": "15m",
        "publish": {"steady": {"above": 0.6, "for": 20}},
    }
    gaps = rng.choice([3.25, 21.5, 200.75, 1300.125], 150, p=[0.4, 0.3, 0.2, 0.1])
    return keys, gaps.tolist(), rng.choice([60, 150], 150).tolist()


@pytest.mark.parametrize("timing", [{"period": 10}, {"hold_every": 15}])
def test_live_and_replay_agree_on_holds_and_alerts(timing):
    keys, gaps, values = eventful(np.random.default_rng(1))
    live, replay = Rig(keys | timing), Rig(keys | timing)
    expected = [live.send(gap, hr=hr) for gap, hr in zip(gaps, values)]
    replay.now = live.now + 1e6
    replay.take(Kind.READING, [{"ts": each.ts, "hr": hr} for each, hr in zip(expected, values)])
    for field in ("filtered", "log_likelihood", "alerts", "risks", "announced", "stale"):
        assert [getattr(r, field) for r in replay.results] == [getattr(r, field) for r in expected]
    told = [[(a.alert, a.event, a.ts, a.probability) for a in rig.alerts] for rig in (live, replay)]
    assert told[0] == told[1]
    assert len(told[0]) > 30
    assert len({(a.revision, a.alert) for a in replay.alerts}) == len(replay.alerts)


def test_the_replay_command_prints_the_live_alerts(tmp_path):
    keys, gaps, values = eventful(np.random.default_rng(4))
    live = Rig(keys)
    live.now = 1e9
    rows = [f"s,{live.send(gap, hr=hr).ts},{hr}" for gap, hr in zip(gaps, values)]
    config = write_config(tmp_path, {"m": keys})
    (tmp_path / "data.csv").write_text("\n".join(["stream,ts,hr", *rows]))
    printed = lines(cli("replay", config, tmp_path / "data.csv", "--alerts").stdout)
    expected = [(alert.alert, alert.event, alert.ts) for alert in live.alerts]
    assert [(each["alert"], each["event"], each["ts"]) for each in printed] == expected != []


def test_batches_evictions_and_spurious_wakes_make_no_difference():
    rng = np.random.default_rng(2)
    keys, gaps, values = eventful(rng)
    keys["publish"] |= {"min_interval": 10, "on_change": 0.01}
    inputs = []
    for now, hr in zip(NOW + np.cumsum(gaps), values):
        inputs += [(Kind.WAKE, None, now - 1), (Kind.READING, {"hr": hr}, now)]
    stored, outputs = {}, []
    for disturbed in (False, True):
        engine = Engine({"m": hmm(**keys)}, lambda _, name: stored.get(name))
        bank, outcomes, alerts = engine.banks["m"], [], []
        for kind, data, now in inputs:
            outcomes.append(engine.take(kind, "m", "s", data, float(now)))
            if disturbed and "s" in bank.streams:
                assert not engine.take(Kind.WAKE, "m", "s", None, float(now)).results
                engine.take(Kind.READING, "m", "other", 100, float(now))
                stored["s"] = bank.snapshot("s")
                bank.evict("s")
        alerts += [alert for alert in engine.flush() if alert.stream == "s"]
        outputs.append(([result for each in outcomes for result in each.results], alerts))
    assert outputs[0] == outputs[1]


def test_timers_outlast_eviction_and_stay_bounded():
    engine = Engine({"m": hmm(**PATIENT, publish={"min_interval": 1})})
    bank = engine.banks["m"]
    for second in range(2000):
        for offset in (0, 0.1):
            engine.take(Kind.READING, "m", "s", 70, NOW + 2 * second + offset)
        for key in engine.due(NOW + 2 * second + 1, 9):
            engine.take(Kind.WAKE, *key, None, NOW + 2 * second + 1)
    assert len(bank.timers._heap) < 100
    bank.evict("s")
    assert engine.due(NOW + 4200, 9) == []
    assert engine.due(NOW + 4300, 9) == [("m", "s")]
    assert engine.due(NOW + 4300, 9) == []


@pytest.mark.parametrize(
    ("alerts", "complaint"),
    [
        ({"a": {"when": "il"}}, "alerts.a.when: .*Did you mean 'ill'"),
        ({"stale": {"when": "ill"}}, "alerts.stale: is the name"),
        ({"a": {"when": "ill", "within": "never"}}, "alerts.a.within: .*not a duration"),
    ],
)
def test_mistakes_in_alerts_are_named(alerts, complaint):
    with pytest.raises(SpecError, match=complaint):
        hmm(**PATIENT, alerts=alerts)
