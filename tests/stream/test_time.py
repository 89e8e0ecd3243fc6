"""Timed models against mpmath and against themselves in order, and what stamps can do."""

from datetime import UTC, datetime

import mpmath
import numpy as np
import pytest

from streamfilter.common.errors import SpecError
from streamfilter.stream.inputs import Kind
from tests.online.rig import NOW, PATIENT, Rig, assert_same_beliefs
from tests.support import hmm, vector

YEAR = 365 * 86400.0


def mixed_model(rng, timing, holds):
    def gaussian(**more):
        return {"type": "gaussian", "mean": rng.normal(0, 2, 3).tolist(), "sd": [1, 2, 3]} | more

    switch = {
        "type": "categorical",
        "values": [0, 1],
        "probs": [[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]],
    }
    sensors = {"x": gaussian(), "d": gaussian(transform=["diff"]), "on": switch}
    if not holds and rng.random() < 0.5:
        sensors["d"] = gaussian()
    if holds:
        sensors["on"] |= {"hold": {"for": 45, "then": 0}}
        sensors["x"] |= {"hold": True}
    if holds == "all":
        sensors["d"] |= {"hold": 25}
    keys = {"states": ["a", "b", "c"], "dwell": [30, 100, 400], "lag": 3, "sensors": sensors}
    if timing == "period":
        return keys | {"period": 10}
    return keys | ({"hold_every": 7} if holds else {})


def mixed_readings(rng, count):
    gaps = rng.choice(
        [0.5, 3, 7, 10, 70, 4000, YEAR], count, p=[0.2, 0.2, 0.2, 0.2, 0.1, 0.06, 0.04]
    )
    readings = []
    for ts in (1e8 + gaps.cumsum()).tolist():
        values = {"x": round(rng.normal()), "d": rng.normal(), "on": int(rng.integers(2))}
        kept = {k: v if rng.random() < 0.9 else "unavailable" for k, v in values.items()}
        readings.append(
            {"ts": ts, "x": None} | {k: v for k, v in kept.items() if rng.random() < 0.6}
        )
    return readings


@pytest.mark.parametrize("holds", [None, "some", "all"])
@pytest.mark.parametrize("timing", ["period", "rates"])
def test_any_shuffle_within_the_buffer_ends_with_the_in_order_result(timing, holds):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        keys, readings = mixed_model(rng, timing, holds), mixed_readings(rng, 70)
        settled = 1 if seed % 2 else 39
        readings = readings[: settled + 31]
        rest = readings[settled:]
        order = [len(rest) - 1, *range(len(rest) - 1)] if seed < 4 else rng.permutation(len(rest))
        straight, shuffled = Rig(keys), Rig(keys)
        straight.take(Kind.READING, readings)
        for index, reading in enumerate(readings[:settled] + [rest[i] for i in order]):
            shuffled.take(Kind.READING, reading)
            if index % 17 == 0:
                shuffled.restart()
        assert not shuffled.errors
        assert len(shuffled.results) == len(readings)
        assert_same_beliefs(shuffled.results[-1], straight.results[-1])


STIFF = [[0, 1e4, 1e-7], [3e3, 0, 0], [2e-8, 1e-9, 0]]
NO_WAY_BACK = [[0, 1 / 1200, 0], [0, 0, 1e-9], [0, 0, 0]]


@pytest.mark.parametrize("rates", [STIFF, NO_WAY_BACK])
def test_continuous_time_agrees_with_mpmath(rates):
    means = [0, 3, 6]
    sensors = {"x": {"type": "gaussian", "mean": means, "sd": [1, 1, 1]}}
    rig = Rig({"states": ["a", "b", "c"], "rates": rates, "sensors": sensors, "predict": ["5m"]})
    with mpmath.workdps(60):
        generator = mpmath.matrix(rates) - mpmath.diag([mpmath.fsum(row) for row in rates])
        belief, ts, total = mpmath.ones(1, 3) / 3, 1e8, 0
        # The last reading brings back a state that thirty days had taken below 1e-900.
        steps = [(0, 0), (2**-13, 2), (0.25, 1), (3600, 0), (30 * 86400, -800), (YEAR, 5), (60, 1)]
        for gap, x in steps:
            ts += gap
            belief *= mpmath.expm(generator * gap)
            for k, mean in enumerate(means):
                belief[k] *= mpmath.npdf(x, mean, 1)
            total += mpmath.log(sum(belief))
            belief /= sum(belief)
            result = rig.take(Kind.READING, {"ts": ts, "x": x})
            ahead = belief * mpmath.expm(generator * 300)
            assert vector(result.filtered) == pytest.approx([float(p) for p in belief], abs=1e-9)
            assert vector(result.predicted["5m"]) == pytest.approx([*map(float, ahead)], abs=1e-9)
            assert result.log_likelihood == pytest.approx(float(total), rel=1e-12, abs=1e-9)


def test_a_period_lands_readings_on_steps_and_gaps_are_time_steps():
    keys = {k: v for k, v in PATIENT.items() if k != "dwell"} | {
        "transition": [[0.9, 0.1], [0.3, 0.7]]
    }
    timed, counted = Rig(keys, period="60s"), Rig(keys)
    for offset, steps, hr in [(0, 1, 100), (29, 0, 104), (30, 1, 110), (600, 9, 103)]:
        ours = timed.take(Kind.READING, {"ts": 1000 + offset, "hr": hr})
        plain = counted.take(Kind.READING, {"ts": 1000 + offset, "steps": steps, "hr": hr})
        assert_same_beliefs(ours, plain)


def test_dwell_writes_either_kind_of_model():
    dwell = {"a": "20 min", "b": {"stays": 60, "then": "c"}, "c": "forever"}
    rates = hmm(states=["a", "b", "c"], dwell=dwell).transition.generator
    assert rates == pytest.approx(np.array([[-2, 1, 1], [0, -40, 40], [0, 0, 0]]) / 2400)
    steps = hmm(states=["a", "b", "c"], dwell=dwell, period=60).transition.matrices[0]
    assert steps == pytest.approx(np.array([[0.95, 0.025, 0.025], [0, 0, 1], [0, 0, 1]]))


@pytest.mark.parametrize(
    ("keys", "complaint"),
    [
        ({"dwell": "soon"}, "dwell.well.stays: .*not a duration"),
        ({"dwell": {"well": "1h"}}, "no value for .'ill'"),
        ({"dwell": [5, {"stays": 5, "then": ["ill"]}]}, "lists 'ill' itself"),
        ({"dwell": 5, "period": 10}, "shorter than the period"),
        ({"transition": [[1, 0], [0, 1]]}, "cannot go with `dwell`"),
        ({"dwell": None, "transition": [[1, 0], [0, 1]], "heartbeat": 5}, "keeps time"),
        ({"hold_every": 5}, "is for held sensors"),
    ],
)
def test_mistakes_in_timing_are_named(keys, complaint):
    with pytest.raises(SpecError, match=complaint):
        hmm(**PATIENT | keys)


MOMENT = datetime(2025, 3, 4, 8, 15, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("clock", "raw", "ts"),
    [
        ({}, str(MOMENT), MOMENT),
        ({"unit": "ms"}, int(MOMENT) * 1000, MOMENT),
        ({"unit": "ns"}, int(MOMENT) * 10**9, MOMENT),
        ({}, "2025-03-04T08:15:00.500000000Z", MOMENT + 0.5),
        ({}, "2025-03-04 08:15", MOMENT),
        ({"zone": "Europe/Berlin"}, "2025-03-04T09:15:00", MOMENT),
        ({"zone": "Europe/Berlin"}, "2025-03-04T03:15:00-05:00", MOMENT),
        ({"format": "%d/%m/%Y %H:%M"}, "04/03/2025 08:15", MOMENT),
        ({"format": "%Y%m%d%H%M"}, 202503040815, MOMENT),
        ("arrival", "nonsense", NOW),
        ({"unset_before": "2020-01-01"}, 1.42, NOW),
    ],
)
def test_stamps_are_read_as_configured(clock, raw, ts):
    assert Rig(PATIENT, clock=clock).take(Kind.READING, {"ts": raw, "hr": 70}).ts == ts


def test_local_stamps_run_on_through_the_end_of_summer_time():
    rig = Rig(PATIENT, clock={"zone": "Europe/Berlin"})
    for clock in ["01:50", "02:10", "02:30", "02:50", "02:10", "02:30", "02:50", "03:10"]:
        rig.take(Kind.READING, {"ts": f"2025-10-26 {clock}", "hr": 70})
    assert set(np.diff([result.ts for result in rig.results])) == {1200}


@pytest.mark.parametrize(
    ("raw", "kind"),
    [
        ("tuesday", "bad_stamp"),
        ([1], "bad_stamp"),
        (NOW - 1, "too_late"),
        (NOW * 1000, "future_stamp"),
    ],
)
def test_a_bad_stamp_is_rejected_with_its_cause_and_changes_nothing(raw, kind):
    spared, rig = Rig(PATIENT), Rig(PATIENT)
    for each in (spared, rig):
        each.send(hr=100)
    assert rig.take(Kind.READING, {"ts": raw, "hr": 140}) is None
    assert [error.kind for error in rig.errors] == [kind]
    assert rig.send(10, hr=104) == spared.send(10, hr=104)


@pytest.mark.parametrize(("every", "back"), [(1, 3600), (300, 3600), (10, NOW - YEAR - 1)])
def test_a_log_that_jumps_back_and_stays_starts_an_announced_epoch(every, back):
    rig = Rig(PATIENT, heartbeat="off")
    before = [rig.send(every, ago=YEAR, hr=70) for _ in range(40)][-1]
    after = [rig.send(every, ago=YEAR + back, hr=71) for _ in range(6)]
    assert all(result is None or result.epoch == before.epoch for result in after[:4])
    assert (after[4].restarted, after[4].step, after[5].step) == ("clock jump", 1, 2)
    assert after[5].epoch == after[4].epoch > before.epoch
    assert after[4].revision > before.revision


def test_old_stamps_among_good_ones_or_in_one_upload_are_no_jump():
    rig = Rig(PATIENT)
    for _ in range(20):
        rig.send(1, hr=70)
        rig.send(ago=3600, hr=70)
    rig.send(1, hr=70)
    rig.take(Kind.READING, [{"ts": NOW - 1000 + n, "hr": 70} for n in range(50)])
    assert len({result.epoch for result in rig.results}) == 1
    assert len(rig.errors) == 70


def test_a_burst_of_history_from_before_the_buffer_is_no_jump():
    rig = Rig(PATIENT)
    rig.send(hr=70)
    assert [rig.send(0.01, ago=ago, hr=70) for ago in range(7200, 0, -300)] == [None] * 24


def test_long_backfill_after_an_outage_is_no_jump():
    rig = Rig(PATIENT)
    rig.send(hr=70)
    rig.send(7200, hr=70)
    filled = [rig.send(0.01, ago=ago, hr=70) for ago in range(7140, 0, -60)]
    assert all(result.late and result.epoch == rig.results[0].epoch for result in filled)


@pytest.mark.parametrize("stray", [30_000, 9 * YEAR])
@pytest.mark.parametrize("holds", [None, "some"])
@pytest.mark.parametrize("timing", ["period", "rates"])
def test_a_played_back_log_goes_on_as_if_a_stray_stamp_had_not_come(timing, holds, stray):
    rng = np.random.default_rng(0)
    keys = mixed_model(rng, timing, holds)
    log = [each | {"ts": 10 * n} for n, each in enumerate(mixed_readings(rng, 45))]
    rig, spared = Rig(keys), Rig(keys)
    rig.take(Kind.READING, [*log[:9], {"ts": stray, "x": 9, "d": 9}, *log[9:]])
    assert_same_beliefs(rig.results[-1], spared.take(Kind.READING, log))
    assert [result.withdrawn for result in rig.results if result.withdrawn] == [stray]
    assert len({result.epoch for result in rig.results}) == 1


def test_long_backfill_in_a_played_back_log_is_put_in_its_place():
    log = [{"ts": ts, "hr": 100 + ts % 7} for ts in range(0, 7260, 60)]
    shuffled = Rig(PATIENT).take(Kind.READING, [log[0], log[-1], *log[1:-1]])
    assert_same_beliefs(shuffled, Rig(PATIENT).take(Kind.READING, log))


def test_the_work_for_an_array_in_reverse_order_is_bounded(monkeypatch):
    monkeypatch.setattr("streamfilter.stream.sequencer.REDONE_READINGS", 1000)
    rig = Rig(PATIENT, period=60)
    rig.take(Kind.READING, [{"ts": ts, "hr": 70} for ts in [0, *np.arange(100, 0, -0.5).tolist()]])
    assert 40 < len(rig.results) < 70
    assert all("Sort it" in error.detail for error in rig.errors)
    assert rig.take(Kind.READING, [{"ts": 1, "hr": 70}, {"ts": 2, "hr": 70}]).late


def test_a_watchful_heartbeat_eases_off_once_nothing_is_pending():
    rig = Rig(PATIENT, alerts={"fast": {"when": "ill", "for": "1m"}})
    rig.send(hr=70)
    gaps = np.diff([NOW, *(beat.ts for beat in rig.wait(1800))]).tolist()
    assert gaps[:5] == [30] * 5 and gaps[-2:] == [300] * 2


def test_a_held_back_result_with_a_very_long_id_can_be_stored():
    rig = Rig(PATIENT, publish={"min_interval": 5})
    for number in (1, 2**70):
        rig.send(1, hr=70, reading_id=number)
    rig.restart()
    assert [result.reading_id for result in rig.wait(5)] == [str(2**70)]


def test_a_wall_clock_that_steps_back_loses_no_reading():
    rig = Rig(PATIENT)
    rig.take(Kind.READING, 70)
    rig.now -= 5
    assert rig.take(Kind.READING, 140).ts == NOW


@pytest.mark.parametrize("timing", [{}, {"period": 1}])
def test_a_backlog_on_arrival_time_contributes_each_sensors_newest_value(timing):
    two = {"sensors": dict.fromkeys(("hr", "pulse"), PATIENT["sensors"]["hr"])}
    flooded, spared = Rig(PATIENT | two | timing), Rig(PATIENT | two | timing)
    for rig in (flooded, spared):
        rig.take(Kind.READING, {"hr": 100})
        rig.now += 100
    flooded.take(Kind.BACKLOG, {"pulse": 104})
    for _ in range(200):
        flooded.now += 1 / 64
        last = flooded.take(Kind.BACKLOG, {"hr": 107})
    spared.now = flooded.now
    assert last.backlog == 201
    assert_same_beliefs(last, spared.take(Kind.READING, {"hr": 107, "pulse": 104}))


def test_a_backlog_with_stamps_counts_in_full():
    queued, live = Rig(PATIENT), Rig(PATIENT)
    readings = [{"ts": NOW - 50 + n, "hr": 106} for n in range(9)]
    assert_same_beliefs(queued.take(Kind.BACKLOG, readings), live.take(Kind.READING, readings))
