"""Devices whose clocks are wrong, readings that are merely late, and readings sent twice."""

import numpy as np
import pytest

from streamfilter.stream.inputs import Kind
from tests.online.rig import NOW, PATIENT, Rig, assert_same_beliefs

HR = PATIENT["sensors"]["hr"]
WATCHED = PATIENT | {"alerts": {"fast": {"when": "ill"}}}
TWO = WATCHED | {"sensors": {"hr": HR, "pulse": HR | {"sd": [300, 300]}}}
CLOCK, FAST = ("hr:clock", "raised"), ("fast", "raised")
DAY = 86400.0


def in_order(rig, readings):
    control = Rig(rig.keys)
    control.now = rig.now
    return control.take(Kind.READING, sorted(readings, key=lambda each: each["ts"]))


@pytest.mark.parametrize("timing", [{}, {"period": 1}])
@pytest.mark.parametrize("ahead", [3, 280, 400 * DAY])
def test_one_stamp_that_is_ahead_changes_nothing(ahead, timing):
    rig, control = Rig(TWO | timing), Rig(TWO | timing)
    for second in range(20):
        rig.send(1, ago=-ahead * (second == 5), hr=70 + 5 * second)
        control.send(1, hr=70 + 5 * second)
        assert rig.send(pulse=70) == control.send(pulse=70)
    assert rig.alerts == control.alerts != []


def test_a_stamp_that_is_ahead_does_not_overtake_a_sensor_with_a_steady_delay():
    rig = Rig(TWO)
    for _ in range(9):
        rig.send(1, ago=6, pulse=70)
        rig.send(ago=-240, hr=70)
    assert not any(each.late for each in rig.results)


@pytest.mark.parametrize("company", [False, True])
@pytest.mark.parametrize("every", [1, 300])
@pytest.mark.parametrize("behind", [-3600, -240, 45, 240, 3600, 30 * DAY])
@pytest.mark.parametrize("since", [0, 40])
def test_a_wrong_clock_delays_an_alert_by_one_reading_at_most(since, behind, every, company):
    """The clock is wrong from the start, or from the moment of the emergency."""
    rig = Rig(TWO, stale_after=4 * every + 20)
    for count in range(50):
        rig.wait(every)
        if company:
            rig.send(pulse=70)
        rig.send(ago=behind * (count >= since), hr=150 + count / 99 if count >= 40 else 70)
        assert FAST in rig.events or count < 41
    assert ("fast", "cleared") not in rig.events
    assert {name for name, _ in rig.events} <= {"fast", "hr:clock"}
    from_a_log = behind > DAY and not (since or company)
    assert CLOCK in rig.events or (behind == 45 and not company) or from_a_log
    assert len({each.epoch for each in rig.results}) == 1


@pytest.mark.parametrize("behind", [-3600, 3600])
def test_a_clock_that_is_put_right_ends_the_fault_and_nothing_else_happens(behind):
    rig = Rig(WATCHED, stale_after=20)
    for count in range(20):
        last = rig.send(1, ago=behind * (count < 10), hr=70)
        rig.restart()
    assert (rig.events, rig.errors, last.ts) == ([CLOCK, ("hr:clock", "cleared")], [], rig.now)


def test_an_untimed_model_has_its_clocks_checked_too():
    rig = Rig(PATIENT, dwell=None, transition=[[0.9, 0.1], [0.1, 0.9]])
    results = [rig.send(1, ago=-3600, hr=70) for _ in range(3)]
    assert [each.ts - NOW for each in results] == [1, 2, 3]
    assert results[-1].faults == {"hr": "clock"}


@pytest.mark.parametrize("stamp", ["1970-01-01T00:00:2{}", "1970-01-02 00:00:0{}+01:00"])
def test_a_clock_that_was_never_set_gives_way_to_arrival(stamp):
    rig = Rig(PATIENT, clock={"zone": "Europe/Berlin"})
    for count in range(4):
        rig.wait(1)
        assert rig.take(Kind.READING, {"ts": stamp.format(count), "hr": 70}).ts == rig.now
    assert rig.events == [CLOCK]


def test_a_clock_that_has_stopped_gives_way_to_arrival():
    rig = Rig(WATCHED)
    for count in range(30):
        rig.wait(10)
        last = rig.take(Kind.READING, {"ts": NOW + 10, "hr": 70 + count / 10})
    assert (last.ts, rig.events) == (rig.now, [CLOCK])


@pytest.mark.parametrize("ahead", [30, 3600])
def test_arrays_from_a_fast_clock_keep_their_spacing(ahead):
    rig, control = Rig(PATIENT), Rig(PATIENT)
    for _ in range(4):
        for each, offset in ((rig, ahead), (control, 0)):
            each.wait(60)
            each.take(
                Kind.READING, [{"ts": each.now + offset - k, "hr": 99} for k in range(59, -1, -1)]
            )
    assert [each.ts for each in rig.results] == [each.ts for each in control.results]
    assert rig.events == [CLOCK]


@pytest.mark.parametrize(("age", "speed"), [(400 * DAY, 1), (400 * DAY, 50), (7200, 50), (250, 50)])
def test_a_log_that_is_played_back_keeps_its_stamps_and_its_silences(age, speed):
    rig, stamps = Rig(TWO, stale_after=20), [NOW - age + k for k in range(200)]
    for count, ts in enumerate(stamps):
        rig.wait(1 / speed)
        rig.take(Kind.READING, {"ts": ts, "hr": 70, "pulse": 70 if count < 100 else None})
    assert [each.ts for each in rig.results] == stamps
    assert rig.events == [("pulse:silent", "raised")]


def test_regular_uploads_of_history_are_put_in_their_place():
    rig, readings = Rig(TWO, buffer=200), []
    rig.send(pulse=70)
    for _ in range(8):
        upload = []
        for _ in range(12):
            readings.append({"ts": rig.send(10, pulse=70).ts, "pulse": 70})
            upload.append({"ts": rig.now - 1, "hr": 100})
        rig.take(Kind.READING, upload)
        readings += upload
    assert (rig.events, rig.errors) == ([], [])
    assert_same_beliefs(rig.results[-1], in_order(rig, [{"ts": NOW, "pulse": 70}, *readings]))


@pytest.mark.parametrize(("clock", "delay"), [(None, 25), ("1h", 900)])
def test_a_sensor_that_is_steadily_late_within_its_tolerance_is_believed(clock, delay):
    keys = TWO | {"sensors": TWO["sensors"] | {"hr": HR | {"clock": clock}}, "buffer": 500}
    rig, readings = Rig(keys), []
    for count in range(300):
        rig.wait(10)
        readings.append({"ts": rig.now, "pulse": 70})
        rig.take(Kind.READING, readings[-1])
        if count > 100 or delay < 30:
            readings.append({"ts": rig.now - delay, "hr": 100})
            rig.take(Kind.READING, readings[-1])
    kept = [each for each in readings if each["ts"] >= readings[0]["ts"]]
    assert_same_beliefs(rig.results[-1], in_order(rig, kept))
    assert rig.events == []


@pytest.mark.parametrize("seed", range(5))
def test_delays_that_vary_are_no_clock_fault(seed):
    rig, rng = Rig(PATIENT, period=300), np.random.default_rng(seed)
    for count, delay in enumerate(rng.uniform(5, 280, 1000).tolist()):
        rig.wait(NOW + 300 * count + delay - rig.now)
        assert rig.send(ago=delay, hr=70).step == count + 1
    assert rig.events == []


@pytest.mark.parametrize("behind", [0, 240, -3600, -22])
@pytest.mark.parametrize("timing", [{}, {"dwell": None, "transition": [[0.9, 0.1], [0.1, 0.9]]}])
def test_a_reset_shuts_out_the_earlier_patient(timing, behind):
    rig = Rig(WATCHED | timing)
    for _ in range(9):
        rig.send(1, ago=behind, hr=70)
    rig.wait(30)
    rig.command("reset")
    rig.restart()
    for _ in range(20):  # they keep the wall clock's pace, as a clock that was set back would
        assert rig.send(1, ago=behind + 25, hr=170) is None
    assert rig.send(1, ago=behind, hr=70).state == "well"
    assert FAST not in rig.events
    assert {error.detail[-27:] for error in rig.errors} == {"before the stream was reset"}


def test_a_reset_that_waited_out_an_outage_shuts_out_only_what_is_surely_older():
    rig = Rig(WATCHED)
    rig.send(hr=70)
    rig.outage(600)
    rig.command("reset")
    assert rig.take(Kind.BACKLOG, {"ts": NOW - 5, "hr": 70}) is None
    assert rig.take(Kind.BACKLOG, {"ts": NOW + 300, "hr": 70}).step == 1


@pytest.mark.parametrize("live_before", [False, True])
def test_a_log_can_be_played_back_after_a_reset(live_before):
    rig = Rig(WATCHED)
    rig.send(ago=0 if live_before else 9 * DAY, hr=70)
    rig.command("reset")
    assert [rig.send(1, ago=10 * DAY, hr=70).step for _ in range(9)] == [*range(1, 10)]
    assert rig.events == []


@pytest.mark.parametrize("command", [{"op": "reset"}, {"op": "set", "state": "ill"}])
def test_a_new_patient_who_is_never_connected_goes_stale(command):
    rig = Rig(WATCHED, stale_after=60)
    rig.send(hr=70)
    rig.wait(10)
    rig.command(**command)
    rig.wait(600)
    assert [(each.alert, each.ts - NOW) for each in rig.alerts] == [("stale", 70)]


@pytest.mark.parametrize("timing", [{}, {"period": 60}])
@pytest.mark.parametrize(("apart", "clock"), [(0, {}), (0.4, {"same_within": "1s"})])
def test_readings_that_are_sent_again_count_once(apart, clock, timing):
    rig = Rig(PATIENT | timing, clock=clock)
    once = [rig.send(60, hr=hr) for hr in (100, 104, 108, 108)]
    rig.restart()
    for result, hr in zip(once, (100, 104, 108, 108)):
        rig.wait(60)
        assert rig.take(Kind.READING, {"ts": result.ts + apart, "hr": hr}) is None
    assert (rig.errors, rig.bank.sequencer.duplicates) == ([], 4)
    assert rig.take(Kind.READING, {"ts": once[-1].ts, "hr": 107})


def test_readings_that_only_look_alike_all_count():
    for keys, reading in [
        ({"clock": {"same_within": "off"}}, {"ts": NOW, "hr": 70}),
        ({"dwell": None, "transition": [[0.9, 0.1], [0.1, 0.9]]}, {"ts": NOW, "hr": 70}),
        ({}, {"hr": 70}),
    ]:
        rig = Rig(PATIENT | keys)
        rig.take(Kind.READING, [reading] * 3)
        assert len(rig.results) == 3


def test_a_held_value_may_switch_back_within_one_stamp():
    rig = Rig(PATIENT, sensors={"hr": HR | {"hold": True}}, period=1)
    rig.take(Kind.READING, [{"ts": NOW, "hr": hr} for hr in (140, 70, 140, 140)])
    assert [each.state for each in rig.results] == ["ill", "well", "ill"]


@pytest.mark.parametrize("burst", [3, 30])
def test_a_slow_clock_behind_a_gateway_that_batches_is_found(burst):
    rig = Rig(TWO)
    for second in range(1, 10 * burst + 1):
        rig.send(NOW + second - rig.now, pulse=70)
        for ago in range(burst - 1, -1, -1) if second % burst == 0 else ():
            rig.send(0.01, ago=3600 + ago, hr=150 if second > 6 * burst else 70)
    assert rig.events == [CLOCK, FAST]
    assert (len(rig.errors), len({each.epoch for each in rig.results})) == (burst, 1)


def test_a_fast_clock_that_sends_its_queue_keeps_its_offset():
    rig = Rig(PATIENT)
    for _ in range(5):
        rig.send(1, ago=-60, hr=70)
    rig.wait(120)
    for ago in range(119, -1, -1):
        assert rig.send(0.001, ago=ago - 60, hr=70).ts == pytest.approx(rig.now - ago)
    assert rig.events == [CLOCK]


@pytest.mark.parametrize("age", [0, 400 * DAY])
def test_stamps_to_the_minute_on_a_fast_feed_raise_nothing_false(age):
    rig = Rig(PATIENT, stale_after=20, alerts={"fast": {"when": "ill", "for": 5}})
    for second in range(200):
        rig.wait(1)
        hr = (140 if second >= 140 else 70) + second % 4
        rig.take(Kind.READING, {"ts": NOW - age + second // 60 * 60, "hr": hr})
        assert rig.events == [FAST] * (second >= 145)


@pytest.mark.parametrize(("behind", "events"), [(3600, [CLOCK, FAST]), (240, [CLOCK])])
def test_a_slow_device_that_joins_after_a_reset_does_not_go_unnoticed(behind, events):
    rig = Rig(TWO)
    rig.send(pulse=70)
    rig.wait(7200)
    rig.command("reset")
    for _ in range(70):
        rig.send(1, pulse=70)
        rig.send(ago=behind, hr=150)
    assert sorted(rig.events) == sorted(events)


def test_a_short_outage_does_not_let_the_earlier_patient_in():
    rig = Rig(WATCHED)
    rig.send(hr=70)
    rig.wait(30)
    rig.outage(2.5)
    rig.command("reset")
    assert rig.send(ago=10, hr=150) is None


def test_the_daemons_own_lag_is_not_blamed_on_a_device():
    rig = Rig(WATCHED)
    for second in range(1200):
        rig.wait(1)
        lag = min(second / 10, 90)
        if 0 < second <= 900 and second % 20 == 0:
            rig.take(Kind.OUTAGE, {"seconds": 2, "ago": 0})
        rig.send(ago=lag, hr=70)
    assert rig.events == []
