"""How a belief moves on a grid."""

import itertools
import math

import numpy as np
import pytest

from streamfilter.common.errors import Rejected
from streamfilter.kernels import logprob
from streamfilter.kernels.chain import pull_once, push_once
from streamfilter.online.engine import FilterBank
from streamfilter.robot.simulator import wander
from tests.oracles import reference
from tests.robot.floors import EXACT, NOW, distance, driving, placed, room, run, write_map
from tests.support import hmm, submit

PLAN = "...#. .#... ....."


def neighbour_matrix(model, dx, dy):
    """Where each cell of a map with cells of 1 m leads, worked out from the states' names."""
    count = len(model.transition.lattice.floor)
    cells = [tuple(map(float, name.split(",")[:2])) for name in model.states[:count]]
    targets = [(x + dx, y + dy) if (x + dx, y + dy) in cells else (x, y) for x, y in cells]
    return np.eye(count)[[cells.index(target) for target in targets]]


def blur_matrix(model, variance):
    around = sum(neighbour_matrix(model, *way) for way in [(1, 0), (0, 1), (-1, 0), (0, -1)])
    return variance / 2 * around + (1 - 2 * variance) * np.eye(len(around))


def check_against_dense(model, readings, matrices):
    size = len(model.states)
    log_liks = [-0.5 * (r["x"] - np.arange(size)) ** 2 - 0.5 * np.log(math.tau) for r in readings]
    filtered, smoothed, total = reference.forward_backward(
        np.full(size, 1 / size), reference.log(matrices), log_liks
    )
    results = run(model, readings)
    ours = [[result.filtered[name] for name in model.states] for result in results]
    np.testing.assert_allclose(ours, filtered, atol=1e-9)
    hindsight = [results[-1].smoothed["probs"][name] for name in model.states]
    np.testing.assert_allclose(hindsight, smoothed[-1 - model.lag], atol=1e-9)
    assert results[-1].log_likelihood == pytest.approx(total, rel=1e-12)


def by_index(size):
    return {"x": {"type": "gaussian", "mean": list(range(size)), "sd": [1] * size}}


def test_a_random_walk_matches_its_dense_equivalent(tmp_path):
    grid = {"map": write_map(tmp_path, PLAN), "cell": 1, "teleport": 0.01}
    model = hmm(grid=grid | {"noise": {"position": 0.8}}, sensors=by_index(13), lag=3)
    step = 0.99 * np.linalg.matrix_power(blur_matrix(model, 0.32), 2) + 0.01 / 13
    values = np.random.default_rng(0).uniform(0, 13, 12)
    check_against_dense(model, [{"x": value} for value in values], [step] * 12)


def test_odometry_matches_its_dense_equivalent(tmp_path):
    noise = {"position": 0.5, "heading": 0.6, "turn": 0.4}
    grid = {"map": write_map(tmp_path, PLAN), "cell": 1, "headings": 4, "teleport": 0.01}
    model = hmm(grid=grid | {"noise": noise}, sensors=by_index(52), lag=3)
    left, quarter = np.roll(np.eye(4), 1, axis=1), math.pi / 2

    def noisy(move, slid, veer):
        share = veer / quarter**2 / 2
        turning = (1 - 2 * share) * np.eye(4) + share * (left + left.T)
        return 0.99 * move @ np.kron(turning, blur_matrix(model, 0.25 * slid)) + 0.01 / 52

    ahead = sum(
        np.kron(np.diag(facing), neighbour_matrix(model, *way))
        for facing, way in zip(np.eye(4), [(1, 0), (0, 1), (-1, 0), (0, -1)])
    )
    matrices = {
        (1, 0): noisy(ahead, 1, 0.36),
        (0, quarter): noisy(np.kron(left, np.eye(13)), 0.1 * quarter, 0.16 * quarter),
    }
    rng = np.random.default_rng(1)
    speeds = [[*matrices][pick] for pick in rng.integers(2, size=12)]
    readings = [
        {"ts": ts, "v": v, "w": w, "x": rng.uniform(0, 52)} for ts, (v, w) in enumerate(speeds)
    ]
    first = 0.99 * np.eye(52) + 0.01 / 52
    check_against_dense(model, readings, [first, *(matrices[each] for each in speeds[:-1])])


def test_pull_is_the_transpose_of_push_for_any_move(tmp_path):
    model = hmm(grid={"map": write_map(tmp_path, PLAN), "cell": 0.5, "headings": 7})
    chain, rng = model.transition.chain(0), np.random.default_rng(2)
    for _ in range(20):
        move = np.array([0.01, *rng.uniform(0, 1.5, 2), *rng.normal(0, 3, 6)])
        belief, message, pushed, pulled, spare = rng.random((5, len(model.states)))
        push_once(chain, move, belief, pushed, spare)
        pull_once(chain, move, message, pulled, spare)
        assert logprob.decode(pushed).sum() == pytest.approx(belief.sum(), rel=1e-12)
        assert pushed @ message == pytest.approx(belief @ pulled, rel=1e-12)


@pytest.mark.parametrize("max_rate", [0.5, 10])
def test_motion_smaller_than_a_cell_is_neither_lost_nor_smeared(max_rate):
    model = room(EXACT | {"max_rate": max_rate})
    update = placed(model, pose={"x": 3.125, "y": 1.125, "heading": 0})
    for reading in driving(0.15, 0.1, 40):
        result, angle = update(reading), 0.1 * reading["ts"]
        x, y = 3.125 + 1.5 * math.sin(angle), 1.125 + 1.5 * (1 - math.cos(angle))
        assert distance(result, x, y) < 1e-9
        assert math.remainder(result.pose["heading"] - angle, math.tau) == pytest.approx(
            0, abs=1e-9
        )
        assert result.filtered[result.state] == pytest.approx(1)
    assert result.step <= 25


def test_speeds_hold_until_the_next_ones():
    update = placed(room(EXACT), pose={"x": 1, "y": 1, "heading": 0})
    update({"ts": 0, "v": 0.5, "w": 0})
    assert distance(update({"ts": 2, "w": 0}), 2, 1) < 1e-9
    assert distance(update({"ts": 3, "v": -1}), 2.5, 1) < 1e-9
    assert distance(update({"ts": 4, "sighting": []}), 1.5, 1) < 1e-9


def test_steps_come_at_a_bounded_rate():
    assert run(room(), driving(50, 0, 2))[-1].step == 21


def test_nothing_wraps_round():
    update = placed(room({"teleport": 0}), pose={"x": 5, "y": 3, "heading": 0})
    poses = [update(reading).pose for reading in driving(1, 0, 3)]
    assert all(4.9 < pose["x"] <= 6 for pose in poses)


@pytest.mark.parametrize("rate", [0.25, 70])
def test_a_wall_thinner_than_a_cell_blocks_motion(tmp_path, rate):
    path = write_map(tmp_path, " ".join(["." * 20 + "#" + "." * 19] * 10), resolution=0.1)
    grid = {"map": path, "cell": 0.5, "headings": 8, "zones": {"beyond": [2, 0, 4, 1]}}
    update = placed(hmm(grid=grid | {"teleport": 0}), pose={"x": 0.5, "y": 0.5, "heading": 0})
    for reading in driving(0.8, 0, 4, rate):
        result = update(reading)
        assert result.pose["x"] <= 2
        assert result.groups["beyond"] == 0
    assert result.pose["x"] > 1.4


def test_after_a_very_long_drive_the_robot_is_lost():
    update = placed(room(), pose={"x": 1, "y": 1, "heading": 0})
    update({"ts": 0, "v": 1000, "w": 0.3})
    result = update({"ts": 1e9, "v": 0})
    assert result.lost
    assert result.entropy == pytest.approx(math.log(24**3), rel=1e-3)


@pytest.mark.parametrize("bad", [math.nan, math.inf, "nan", "fast", True, [1], 1e9])
def test_bad_odometry_is_rejected_and_changes_nothing(bad):
    bank = FilterBank(room())
    submit(bank, "a", {"ts": 0, "v": 0.3, "w": 0.1}, NOW)
    before = bank.snapshot("a")
    with pytest.raises(Rejected, match=r"w: .* is not a number"):
        submit(bank, "a", {"ts": 1, "v": 0.5, "w": bad}, NOW)
    assert bank.snapshot("a") == before


def test_prediction_follows_the_held_speeds():
    update = placed(room(EXACT, predict=["2s"]), pose={"x": 1.125, "y": 1.125, "heading": 0})
    result = update({"ts": 0, "v": 0.5, "w": 0})
    assert result.predicted["2s"]["2.125,1.125,0"] == pytest.approx(1)
    assert update({"ts": 0.1, "v": 0.5}).pose["predicted"]["2s"]["x"] == pytest.approx(2.125)


def journey(model, count):
    """Odometry at 50 Hz, and after every ninth a reading of sightings alone."""
    readings = []
    for k, each in enumerate(
        itertools.islice(wander(model, np.random.default_rng(3), 0, 0.02), count)
    ):
        readings.append({key: each[key] for key in ("ts", "v", "w")})
        if k % 9 == 8:
            readings.append({"ts": each["ts"] + 0.005, "sighting": each["sighting"]})
    return readings


def belief_in(result):
    return result.step, result.filtered, result.smoothed, result.pose, result.lost


def test_eviction_changes_no_result():
    model, stored = room(lag=2, buffer=4, predict=["1s"]), {}
    readings, bank = journey(model, 100), FilterBank(model, stored.get)
    for reading, expected in zip(readings, run(model, readings)):
        result = submit(bank, "a", reading, NOW)
        stored["a"] = bank.snapshot("a")
        bank.evict("a")
        assert belief_in(result) == belief_in(expected)


def test_late_sightings_end_in_the_same_result():
    model = room(lag=2)
    readings = journey(model, 200)
    delayed = sorted(readings, key=lambda each: each["ts"] + 0.3 * ("sighting" in each))
    results = run(model, delayed)
    assert sum(result.late for result in results) == 22
    assert belief_in(results[-1]) == belief_in(run(model, readings)[-1])


def test_a_late_sighting_is_taken_after_a_long_stop():
    sighting = {"ts": 59.9, "sighting": [{"id": "a", "range": 2, "bearing": 0}]}
    assert run(room(), [*driving(0, 0, 60), sighting])[-1].late
