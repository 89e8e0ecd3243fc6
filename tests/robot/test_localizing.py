"""Finding a robot with each sensor, and what results say about it."""

import itertools
import json
import math

import numpy as np
import pytest
from scipy.stats import norm

import streamfilter
from streamfilter.common.errors import ConfigError, Rejected
from streamfilter.robot.simulator import wander
from tests.oracles import reference
from tests.robot import logs
from tests.robot.floors import POSTS, distance, driving, placed, room, run, sightings
from tests.support import CONFIGS, cli, hmm, recording, write_config


def example(name):
    return streamfilter.load(CONFIGS / f"{name}.yaml").models["robot"].hmm


def noisy(seen, rng):
    return [
        each
        | {"range": rng.normal(each["range"], 0.05), "bearing": rng.normal(each["bearing"], 0.02)}
        for each in seen
    ]


def test_landmarks_give_a_pose_and_its_zone():
    zones = {"dock": [0, 0, 3, 3], "ramp": [[3, 3], [6, 3], [6, 6]]}
    result = run(room({"zones": zones}), [{"ts": 0, "sighting": sightings(5, 3.9, 2)}])[0]
    assert distance(result, 5, 3.9) < 0.15
    assert result.pose["heading"] == pytest.approx(2, abs=0.1)
    assert result.groups == pytest.approx({"dock": 0, "ramp": 1}, abs=0.1)
    assert len(result.filtered) == 16
    assert not result.lost


def test_ranges_alone_locate_a_walker():
    seen = [{"id": each["id"], "range": each["range"]} for each in sightings(2, 3, 0)]
    result = run(room({"headings": 1}), [{"sighting": seen}] * 3)[-1]
    assert distance(result, 2, 3) < 0.1
    assert result.pose["heading"] is None


@pytest.mark.parametrize("outliers", [0, 0.05, 0.99])
@pytest.mark.parametrize(("distance", "bearing"), [(2.5, 1.0), (0.1, -2.0), (4, None), (None, 0.3)])
def test_a_sighting_is_scored_alike_on_every_row_of_cells(outliers, distance, bearing):
    sensor = {"type": "landmark", "positions": {"a": [2.6, 3.3]}, "outliers": outliers}
    model = room(sensors={"sighting": sensor | {"max_range": 9}})
    scores = np.zeros((1, len(model.states)))
    model.channels[0].score([[[0, distance, bearing]]], scores)
    x, y, heading = np.array([model.states.pose(k) for k in range(len(model.states))]).T
    apart, cell = np.hypot(2.6 - x, 3.3 - y), 0.25**2 / 12
    hit, wrong = math.log(1 - outliers), outliers
    if distance is not None:
        variance = (0.1 + 0.03 * distance) ** 2 + cell
        hit, wrong = hit + norm.logpdf(apart, distance, math.sqrt(variance)), wrong / 9
    if bearing is not None:
        variance = 0.05**2 + (math.tau / 24) ** 2 / 12
        chord = 2 * np.sin((np.arctan2(3.3 - y, 2.6 - x) - heading - bearing) / 2)
        hit -= (chord**2 / (variance + cell / apart**2) + math.log(math.tau * variance)) / 2
        wrong /= math.tau
    np.testing.assert_allclose(scores[0], np.maximum(hit, reference.log(wrong)), atol=1e-7)


def test_depth_is_not_distance():
    seen = [{"id": "a", "range": 2.0, "bearing": math.pi / 3}]
    for ranges, expected in ("distance", 2), ("depth", 4):
        sensor = {"type": "landmark", "positions": POSTS, "ranges": ranges}
        result = run(room(sensors={"sighting": sensor}), [{"ts": 0, "sighting": seen}])[0]
        x, y, _ = map(float, result.state.split(","))
        assert math.dist((x, y), POSTS["a"]) == pytest.approx(expected, abs=0.15)


def test_unknown_ids_are_skipped_and_known_ones_match_across_text():
    posts = {7: POSTS["a"], "8": POSTS["b"]}
    seen = sightings(2, 3, 1, posts)
    respelled = [seen[0] | {"id": "7.0"}, seen[1] | {"id": 8}, {"id": 9, "range": 1, "bearing": 0}]
    model = room(posts=posts)
    plain, other, text = (
        run(model, [{"ts": 0, "sighting": each}])[0] for each in (seen, respelled, json.dumps(seen))
    )
    assert plain.filtered == other.filtered == text.filtered


@pytest.mark.parametrize(
    "value",
    [3, "north", "[{", [[1, 2]], [{"range": 1}], [{"id": "a", "rnage": 1}],
     [{"id": "a", "range": -1}], [{"id": "a", "range": 1, "bearing": math.inf}],
     [{"id": "a", "range": 1}] * 300],
)  # fmt: skip
def test_malformed_sightings_are_rejected(value):
    with pytest.raises(Rejected, match="sighting: "):
        run(room(), [{"ts": 0, "sighting": value}])


@pytest.mark.parametrize(
    ("other", "weight"),
    [("4.875,4.875,0", 0.4), ("1.625,1.125,0", 0.4), ("1.125,1.125,180", 0.4)],
)
def test_the_pose_is_never_a_mean_between_two_modes(other, weight):
    update = placed(room(), probs={"1.125,1.125,0": 1 - weight, other: weight})
    pose = update({"ts": 0, "v": 0}).pose
    assert [pose[key] for key in ("x", "y", "heading")] == pytest.approx([1.125, 1.125, 0])
    assert pose["probability"] == pytest.approx(1 - weight)


def test_the_strongest_mode_is_the_heaviest_and_not_the_tallest():
    probs = {"1.125,1.125,0": 0.4, "4.125,4.125,345": 0.3, "4.375,4.125,0": 0.3}
    pose = placed(room(), probs=probs)({"ts": 0, "v": 0}).pose
    assert (pose["x"], math.degrees(pose["heading"])) == pytest.approx((4.25, -7.5))


def test_a_parked_robot_grows_neither_surer_nor_less_sure():
    rng, seen = np.random.default_rng(0), sightings(3, 3, 0)[:1]
    readings = [
        {"ts": k / 5, "v": rng.normal(0, 0.001), "w": 0, "sighting": noisy(seen, rng)}
        for k in range(200)
    ]
    first, *_, last = run(room(), readings)
    assert first.lost and last.lost
    assert last.entropy == pytest.approx(first.entropy, abs=0.05)


def test_a_parked_robot_counts_each_landmark_once():
    apart = [{"ts": ts, "sighting": [each]} for ts, each in enumerate(sightings(2, 3, 1))]
    assert distance(run(room(), apart)[-1], 2, 3) < 0.15


@pytest.mark.parametrize("v", [0, 0.2])
def test_a_carried_robot_says_so_and_finds_itself(v):
    rng = np.random.default_rng(1)
    poses = [(1.5 + v * k / 5, 2, 0) for k in range(20)]
    poses += [(4.5, 4.5 - v * k / 5, -math.pi / 2) for k in range(20)]
    readings = [
        {"ts": k / 5, "v": v, "w": 0, "sighting": noisy(sightings(*pose), rng)}
        for k, pose in enumerate(poses)
    ]
    results = run(room(), readings)
    lost = [result.lost for result in results]
    assert not any(lost[:20]) and any(lost[20:23]) and not any(lost[26:])
    assert distance(results[-1], *poses[-1][:2]) < 0.2


def test_one_wrong_sighting_does_not_lose_the_robot():
    readings = [
        each | {"sighting": sightings(1 + 0.3 * each["ts"], 2, 0)} for each in driving(0.3, 0, 4, 5)
    ]
    readings[12]["sighting"] = [{"id": "c", "range": 0.8, "bearing": -2}]
    for reading, result in zip(readings, run(room(), readings)):
        assert distance(result, 1 + 0.3 * reading["ts"], 2) < 0.2
        assert not result.lost


def test_set_refuses_a_pose_off_the_floor():
    for pose, message in ({"x": 9, "y": 1}, "not on free floor"), ({"x": 1}, "pose.y: is required"):
        with pytest.raises(Rejected, match=message):
            placed(room(), pose=pose)


def check_laser(model, every):
    robot = wander(model, np.random.default_rng(1), 0.0, carried_every=every)
    readings = list(itertools.islice(robot, 2 * every))
    results = run(model, readings)
    errors = [distance(a, b["true_x"], b["true_y"]) for a, b in zip(results, readings)]
    assert max(errors[10:every] + errors[every + 10 :]) < 0.35
    assert any(result.lost for result in results[every : every + 3])
    assert not results[every - 1].lost and not results[-1].lost


def test_a_laser_finds_the_robot_and_finds_it_again():
    check_laser(example("robot-demo"), 100)


def test_a_laser_on_the_willow_map():
    grid = {"map": recording("maps/willow-2010-02-18-0.10.yaml"), "cell": 0.3, "headings": 36}
    check_laser(hmm(grid=grid, sensors={"scan": {"type": "laser"}}), 25)


def test_a_mounted_laser_with_bare_ranges_and_beams_that_never_return():
    laser = {"type": "laser", "mount": [0.4, 0.1, 1.0], "angle_min": -2, "angle_increment": 0.05}
    grid = {"map": CONFIGS / "maps/office.yaml", "cell": 0.25, "headings": 36}
    model = hmm(grid=grid, sensors={"scan": laser})
    rng, lattice = np.random.default_rng(0), model.transition.lattice
    ranges = model.channels[0].sensor.observe(lattice, (3.1, 5.7, 2.0), rng)["ranges"]
    ranges[:12] = [math.inf, math.nan, 0, None] * 3
    assert distance(run(model, [{"ts": 0, "scan": ranges}])[0], 3.1, 5.7) < 0.2
    with pytest.raises(Rejected, match="is not a number"):
        run(model, [{"ts": 0, "scan": ["far"]}])


def test_a_robots_sensors_need_the_right_grid():
    with pytest.raises(ConfigError, match="needs a `grid`"):
        hmm(states=["a"], transition=[[1]], sensors={"scan": {"type": "laser"}})
    with pytest.raises(ConfigError, match="needs a grid with a `map`"):
        room(sensors={"scan": {"type": "laser"}})


def test_fit_learns_a_beacon_from_a_survey(tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 8, (2, 2000))
    rssi = rng.normal(-50 - 12.5 * np.log10((x - 2) ** 2 + (y - 5) ** 2 + 1), 3)
    np.savetxt(
        tmp_path / "survey.csv", np.c_[x, y, rssi], "%.3f", ",", header="x,y,rssi", comments=""
    )
    model = {"grid": {"bounds": [0, 0, 8, 8], "cell": 0.5}, "sensors": {"rssi": {"type": "beacon"}}}
    config, out = write_config(tmp_path, {"tag": model}), tmp_path / "fitted.yaml"
    done = cli("fit", config, tmp_path / "survey.csv", "--out", out)
    assert done.returncode == 0, done.stderr
    beacon = streamfilter.load(out).models["tag"].hmm.channels[0].sensor
    assert beacon.position == pytest.approx((2, 5), abs=0.2)
    assert (beacon.power, beacon.exponent, beacon.sd) == pytest.approx((-50, 2.5, 3), rel=0.06)
    assert beacon.fading > 20 and beacon.weight > 0.9


def test_the_beacon_recording():
    readings = logs.beacon_run().to_dict("records")
    results = [result.to_dict() for result in run(example("robot-beacons"), readings)]
    filtered, smoothed = logs.beacon_errors(results)
    assert filtered < 0.9 and smoothed < 0.8


def test_the_start_of_the_landmark_recording():
    results = run(example("robot-landmarks"), logs.landmark_readings()[:14_000])
    assert logs.landmark_rmse([{"ts": each.ts, "pose": each.pose} for each in results]) < 0.2
