"""Time in which the daemon could not hear, and steps of its own clock."""

import pytest

from streamfilter.stream.inputs import Kind
from tests.online.rig import NOW, PATIENT, Rig
from tests.oracles import cases

HR = PATIENT["sensors"]["hr"]
WEAK = HR | {"sd": [150, 150]}
TWO = PATIENT | {"sensors": {"hr": HR, "pulse": HR}, "stale_after": 20}


def feed(rig, seconds, **values):
    for _ in range(seconds):
        rig.send(1, **values)


def told(rig):
    return [(each.alert, each.event, round(each.ts - NOW, 2)) for each in rig.alerts]


@pytest.mark.parametrize("queue", ["lost", "stamped", "unstamped"])
@pytest.mark.parametrize("seconds", [45, 600])
def test_an_outage_makes_nothing_stale_but_a_sensor_that_died_is_found_after_it(seconds, queue):
    rig = Rig(TWO)
    feed(rig, 10, hr=70, pulse=70)
    rig.restart()
    rig.outage(seconds)
    for ago in range(seconds - 1, -1, -1) if queue != "lost" else ():
        stamp = {"ts": rig.now - ago} if queue == "stamped" else {}
        rig.take(Kind.BACKLOG, stamp | {"hr": 70, "pulse": 70 if ago > seconds - 9 else None})
    feed(rig, 60, hr=70)
    assert told(rig) == [("pulse:silent", "raised", 10 + seconds + 20)]


def test_a_stream_that_died_goes_stale_after_as_much_listening_as_ever():
    rig = Rig(TWO)
    rig.send(hr=70)
    rig.wait(5)
    rig.outage(600)
    rig.wait(100)
    assert told(rig) == [("stale", "raised", 620)]


def test_a_reading_that_was_queued_starts_the_count_when_it_comes():
    rig = Rig(TWO)
    rig.take(Kind.BACKLOG, {"ts": NOW - 75, "hr": 70})
    rig.wait(19)
    assert rig.events == []
    rig.wait(2)
    assert rig.events == [("stale", "raised")]


def test_an_outage_does_not_count_towards_an_alerts_duration():
    rig = Rig(PATIENT, dwell="9d", alerts={"fast": {"when": "ill", "for": 10}})
    rig.send(hr=140)
    rig.outage(600)
    feed(rig, 20, hr=140)
    assert told(rig) == [("fast", "raised", 610)]


@pytest.mark.parametrize("timing", [{"period": 5}, {"hold_every": 5}])
@pytest.mark.parametrize("hold", [True, 30, {"for": 30, "then": 140}])
def test_a_held_value_is_no_evidence_in_an_outage_and_does_not_expire_in_it(hold, timing):
    keys = PATIENT | timing | {"heartbeat": "off"}
    rig, spelt_out = (
        Rig(keys, sensors={"hr": WEAK | {"hold": hold}}),
        Rig(keys, sensors={"hr": WEAK}, hold_every=None),
    )
    rig.send(hr=70)
    rig.wait(11)
    rig.outage(600)
    rig.restart()
    for second in (0, 5, 10, 615, 620, 625):
        spelt_out.send(NOW + second - spelt_out.now, hr=70)
    ours, theirs = (each.send(NOW + 627 - each.now, hr=None) for each in (rig, spelt_out))
    assert ours.filtered == pytest.approx(theirs.filtered, abs=1e-9)
    assert ours.log_likelihood == pytest.approx(theirs.log_likelihood, abs=1e-9)


def test_a_held_value_that_was_queued_counts_from_its_own_time():
    keys = PATIENT | {"period": 5, "sensors": {"hr": WEAK | {"hold": True}}, "heartbeat": "off"}
    rig, spared = Rig(keys), Rig(keys)
    for each in (rig, spared):
        each.send(hr=70)
    rig.outage(600)
    rig.take(Kind.BACKLOG, {"ts": NOW + 5, "hr": 140})
    spared.send(5, hr=140)
    assert rig.send(hr=None).filtered == pytest.approx(spared.send(595, hr=None).filtered)


def test_a_python_stream_can_be_told_of_an_outage():
    stream = cases.model(**TWO).stream()
    stream.update({"hr": 70}, now=NOW)
    stream.outage(600, now=NOW + 600)
    assert next(each.ts - NOW for each in stream.advance(NOW + 700) if each.stale) == 620


@pytest.mark.parametrize("stamps", ["good", "stepped", "none"])
@pytest.mark.parametrize("timing", [{}, {"period": 1}])
@pytest.mark.parametrize(("step", "announced"), [(-3600, True), (3600, True), (-3600, False)])
def test_a_step_of_the_machines_clock_changes_no_belief_and_no_timer(
    step, timing, stamps, announced
):
    keys = TWO | timing | {"alerts": {"fast": {"when": "ill", "for": 10}}}
    keys["sensors"] = {"hr": HR, "pulse": WEAK | {"hold": 30}}
    runs = []
    for size in (0, step):
        runs.append(rig := Rig(keys))
        for second in range(1, 26):
            rig.wait(1)
            if second == 15 and announced:
                rig.step_clock(size)
            elif second == 15:
                rig.now += size
            stamp = {"good": {"ts": NOW + second}, "stepped": {"ts": rig.now}, "none": {}}[stamps]
            last = rig.take(Kind.READING, stamp | {"hr": 140 if second > 9 else 70, "pulse": 70})
            assert last.ts == stamp.get("ts", rig.now)
            rig.restart()
        rig.wait(19)
        assert rig.events == [("fast", "raised")]
        rig.wait(1)
        assert (rig.events[1:], rig.errors) == ([("stale", "raised")], [])
    assert runs[0].results[-1].filtered == pytest.approx(runs[1].results[-1].filtered, abs=1e-3)
    assert abs(runs[0].alerts[0].revision - runs[1].alerts[0].revision) <= (not announced)


PLUG = PATIENT | {"period": 1, "sensors": {"hr": HR | {"hold": True}}, "stale_after": 10}


def test_a_retained_value_that_differs_replaces_the_held_one():
    rig = Rig(PLUG, stale_after=None, alerts={"high": {"when": {"sensor": "hr", "over": 100}}})
    rig.send(hr=70)
    rig.outage(600)
    assert rig.take(Kind.RETAINED, {"hr": 140}).state == "ill"
    assert rig.take(Kind.RETAINED, {"hr": 140}) is None
    rig.wait(11)
    assert rig.events == [("high", "raised")]


def test_a_retained_value_that_is_known_to_be_older_does_not():
    rig = Rig(PLUG)
    rig.send(hr=70)
    assert rig.take(Kind.RETAINED, {"ts": NOW - 60, "hr": 140}) is None
    rig.wait(5)
    rig.command("reset")
    assert rig.take(Kind.RETAINED, {"ts": NOW, "hr": 70}) is None


@pytest.mark.parametrize("first", [True, False])
def test_a_held_sensor_that_is_online_is_not_stale(first):
    rig = Rig(PLUG)
    if first:
        assert rig.take(Kind.AVAILABILITY, {"hr": True}) is None
    rig.send(hr=70)
    assert rig.take(Kind.AVAILABILITY, {"hr": True}) is None
    rig.restart()
    rig.wait(86400)
    assert rig.events == []
    assert rig.take(Kind.AVAILABILITY, {"hr": False}).stale


def test_coming_online_ends_staleness_and_a_value_that_expires_brings_it_back():
    rig = Rig(PLUG, sensors={"hr": HR | {"hold": 100}})
    rig.send(hr=70)
    rig.wait(50)
    rig.take(Kind.AVAILABILITY, {"hr": True})
    rig.wait(500)
    assert [ts for *_, ts in told(rig)] == [10, 50, 100]


def test_an_outage_does_not_revive_a_held_value_for_another_sensors_backlog():
    sensors = {"hr": HR | {"hold": {"for": 120, "then": 70}}, "pulse": WEAK | {"mean": [0, 0]}}
    rig = Rig(PATIENT, period=60, sensors=sensors)
    rig.send(hr=140)
    rig.wait(1200)
    rig.outage(3600)
    for ago in range(3540, 0, -60):
        assert rig.take(Kind.BACKLOG, {"ts": rig.now - ago, "pulse": 0}).filtered["ill"] < 0.1


@pytest.mark.parametrize("kind", [Kind.READING, Kind.RETAINED])
def test_a_hold_outlasts_an_outage_on_a_stream_whose_one_stamp_was_old(kind):
    rig = Rig(PLUG, stale_after=None, sensors={"hr": HR | {"hold": {"for": 60, "then": 140}}})
    rig.take(kind, {"ts": NOW - 15, "hr": 70})
    rig.outage(3600)
    assert rig.wait(31)[0].state == "well"


def test_an_older_retained_value_is_known_after_the_newer_has_left_the_buffer():
    rig = Rig(PLUG, sensors=PLUG["sensors"] | {"pulse": HR})
    rig.send(hr=70)
    feed(rig, 99, pulse=70)
    rig.outage(60)
    assert rig.take(Kind.RETAINED, {"ts": NOW - 60, "hr": 140}) is None
    assert rig.take(Kind.RETAINED, {"ts": rig.now - 30, "hr": 140})


def test_being_online_with_no_value_vouches_only_for_a_while():
    rig = Rig(PLUG)
    rig.send(hr=70)
    for up in (False, True):
        rig.wait(3)
        rig.take(Kind.AVAILABILITY, {"hr": up})
    rig.wait(94)
    rig.send(hr=70)
    rig.command("reset")
    rig.wait(100)
    assert [ts for *_, ts in told(rig)] == [3, 6, 16, 100, 110]
