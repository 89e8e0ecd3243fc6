"""Grids and sparse models. The rows that need a public recording are left out without it."""

import itertools
import json
import math
import subprocess
import time

import numpy as np
import pytest

from benchmarks.load import scratch
from benchmarks.peers.numpy_grid import NumpyGrid
from benchmarks.report import Row, show
from streamfilter.api import Stream
from streamfilter.online.engine import FilterBank
from streamfilter.online.queue import UpdateQueue
from streamfilter.robot.simulator import INTERVAL, wander
from tests.robot import logs
from tests.robot.floors import driving, placed
from tests.support import COMMAND, CONFIGS, ROOT, hmm, lines, recording

FOUND_WITHIN = 0.5  # metres


def timed(step, inputs):
    """Return the median seconds of a step, and every step's output."""
    seconds, outputs = [], []
    for each in inputs:
        started = time.perf_counter()
        outputs.append(step(each))
        seconds.append(time.perf_counter() - started)
    return float(np.median(seconds)), outputs


def errors(points, readings):
    truth = [(reading["true_x"], reading["true_y"]) for reading in readings]
    return np.hypot(*np.subtract(points, truth).T)


def points_of(results):
    return [(result.pose["x"], result.pose["y"]) for result in results]


def grid_step() -> list[Row]:
    """Each step moves, and weighs two sightings."""
    noise = {"position": 0.1, "heading": 0.1, "turn": 0.1}
    grid = {"bounds": [0, 0, 10, 10], "cell": 0.2, "headings": 36, "noise": noise}
    sensor = {
        "type": "landmark",
        "positions": {"a": [1, 2], "b": [9, 1], "c": [8, 9], "d": [2, 7]},
        **{"range_sd": 0.1, "range_sd_per_metre": 0.03, "bearing_sd": 0.05},
    }
    model = hmm(grid=grid, sensors={"sighting": sensor})
    readings = list(itertools.islice(wander(model, np.random.default_rng(1), 0.0), 600))
    for count, reading in enumerate(readings):
        reading["sighting"] = reading["sighting"][count % 2 :: 2]
    ours, results = timed(Stream(model, "a").update, readings)
    peer_filter = NumpyGrid(grid, sensor)
    peer, points = timed(
        lambda pair: peer_filter.step(
            pair[0]["v"] * INTERVAL, pair[0]["w"] * INTERVAL, pair[1]["sighting"]
        ),
        itertools.pairwise(readings),
    )
    assert results[-1].step == len(readings)
    assert errors(points_of(results), readings)[20:].mean() < 0.2
    assert errors(points, readings[1:])[20:].mean() < 0.2
    bare, best = timed(bare_step(model), readings)
    assert [model.states[state] for state in best] == [result.state for result in results]
    works = {
        f"a filter step with two sightings, {len(model.states):,} states": bare,
        "the same through `update`, with top cells, entropy, pose and `lost`": ours,
    }
    against = f"numpy: {peer * 1e3:.2f} ms"
    return [
        Row(work, f"{took * 1e3:.2f} ms", against, f"{peer / took:.1f}x", "5x", peer >= 5 * took)
        for work, took in works.items()
    ]


def bare_step(model):
    """Return a function that does what the peer does: move, weigh, and find the best state."""
    bank = FilterBank(model)
    sequencer, queue = bank.sequencer, UpdateQueue(model, bank.buffers, lambda *_: None)
    state = sequencer.epochs.restart("a", 0.0, "reset")

    def step(fields):
        reading = sequencer.parser.read(fields, fields["ts"])
        queue.add(state, sequencer.steps.place(state.cursor, reading))
        queue.run()
        return int(bank.buffers.ring(state).entry().beliefs.argmax())

    return step


def edge_growth() -> list[Row]:
    def step_seconds(states: int, degree: int) -> float:
        rng = np.random.default_rng(3)
        edges = np.column_stack(
            [np.arange(states).repeat(degree), rng.integers(states, size=states * degree)]
        )
        model = hmm(graph={"edges": edges.tolist(), "directed": True, "teleport": 0.01})
        return timed(Stream(model, "a").update, [{"steps": 1}] * 100)[0]

    small, large = step_seconds(5_000, 8), step_seconds(50_000, 8)
    figures = f"{large * 1e3:.2f} ms", f"40,000 edges: {small * 1e3:.2f} ms"
    work = "a graph step with lag 10, 400,000 edges"
    return [Row(work, *figures, f"{large / small:.1f}x the time", "about 10x", large <= 11 * small)]


def willow() -> list[Row]:
    """A simulated robot starts anywhere, and is carried elsewhere every 10 s."""
    path, every = recording("maps/willow-2010-02-18-0.10.yaml"), 100
    model = hmm(
        grid={"map": path, "cell": 0.25, "headings": 36}, sensors={"scan": {"type": "laser"}}
    )
    robot = wander(model, np.random.default_rng(1), 0.0, carried_every=every)
    readings = list(itertools.islice(robot, 10 * every))
    stream = Stream(model, "a")
    stream.update(readings[0])
    started = time.perf_counter()
    results = [stream.update(reading) for reading in readings]
    rate = len(readings) / (time.perf_counter() - started)
    missed = errors(points_of(results), readings)
    slowest = max(
        max(np.flatnonzero(leg > FOUND_WITHIN), default=-1) + 1 for leg in missed.reshape(-1, every)
    )
    work = f"a laser on the Willow map, {len(model.states):,} states, carried 9 times"
    outcome = f"median error {np.median(missed):.2f} m; always found by scan {slowest + 1}"
    return [
        Row(work, f"{rate:.0f} readings/s", "", outcome, "10/s", rate >= 10 and slowest < every)
    ]


def motion_error() -> list[Row]:
    """Drive a blind arc of 4 m, and compare with particles that follow the same noise model."""
    rows, v, w, seconds, rate = [], 0.2, 0.05, 20, 70
    rng, step = np.random.default_rng(4), 1 / rate
    places, headings = np.full(20_000, 3.1 + 3.1j), np.zeros(20_000)
    for _ in range(seconds * rate):
        veer, *slide = rng.normal(size=(3, len(places)))
        places += v * step * np.exp(1j * (headings + w * step / 2))
        places += 0.1 * math.sqrt((v + 0.1 * w) * step) * (slide[0] + 1j * slide[1])
        headings += w * step + 0.1 * math.sqrt((v + w) * step) * veer
    for cell, count in (0.2, 36), (0.2, 72):
        grid = {"bounds": [0, 0, 10, 10], "cell": cell, "headings": count, "mode_radius": 10}
        update = placed(hmm(grid=grid), pose={"x": 3.1, "y": 3.1, "heading": 0})
        pose = [update(reading) for reading in driving(v, w, seconds, rate)][-1].pose
        miss = abs(complex(pose["x"], pose["y"]) - places.mean())
        figures = f"spread {pose['spread']:.2f} m", f"20,000 particles: {places.std():.2f} m"
        work = f"4 m of dead reckoning on cells of {cell} m, {count} headings"
        rows.append(Row(work, *figures, f"means {miss:.3f} m apart"))
    return rows


def replay(config: str, data) -> tuple[float, list[dict]]:
    started = time.perf_counter()
    command = [*COMMAND, "replay", CONFIGS / config, data]
    output = subprocess.run(command, stdout=subprocess.PIPE, check=True, cwd=ROOT).stdout
    return time.perf_counter() - started, lines(output)


def landmark_log() -> list[Row]:
    readings = logs.landmark_readings()
    with scratch() as folder:
        path = folder / "log.jsonl"
        path.write_text("\n".join(map(json.dumps, readings)))
        seconds, results = replay("robot-landmarks.yaml", path)
    rmse, length = logs.landmark_rmse(results), math.ceil(readings[-1]["ts"] - readings[0]["ts"])
    work = f"`replay` of a robot's {length} s log, {len(readings):,} readings"
    outcome, met = f"position RMSE {rmse:.3f} m", seconds < 30 and rmse <= 0.2
    return [Row(work, f"{seconds:.1f} s", "", outcome, "30 s, 0.20 m", met)]


def beacon_log() -> list[Row]:
    seconds, results = replay("robot-beacons.yaml", recording("robot-beacons/test_robot_df.csv"))
    filtered, smoothed = logs.beacon_errors(results)
    work = f"`replay` of {len(results)} beacon readings"
    outcome = f"mean error {filtered:.2f} m, smoothed {smoothed:.2f} m"
    met = filtered < 0.9 and smoothed < 0.8
    return [Row(work, f"{seconds:.1f} s", "", outcome, "0.9 m, 0.8 m", met)]


def measure() -> list[Row]:
    rows = []
    for benchmark in grid_step, edge_growth, motion_error, willow, landmark_log, beacon_log:
        try:
            rows += benchmark()
        except pytest.skip.Exception as absent:
            rows.append(Row(benchmark.__name__.replace("_", " "), f"not run: {absent}"))
    return rows


if __name__ == "__main__":
    show(measure())
