"""Simulated streams have the statistics of their model."""

import csv
import itertools

import numpy as np
import pytest
from scipy.linalg import expm

from streamfilter.offline.simulation import Simulator
from tests.brokers import Client, Mosquitto
from tests.support import CONFIGS, free_port, hmm, write_config

MATRIX = np.array([[0.9, 0.1, 0.0], [0.2, 0.5, 0.3], [0.4, 0.0, 0.6]])
RATES = np.array([[-0.3, 0.1, 0.2], [0.5, -0.5, 0.0], [0.0, 0.1, -0.1]])


def drawn(count, interval=None, seed=0, **keys):
    stream = Simulator(hmm(**keys)).stream(np.random.default_rng(seed), 1.7e9, interval)
    return list(itertools.islice(stream, count))


@pytest.mark.parametrize(
    ("keys", "interval", "expected"),
    [
        ({"transition": MATRIX.tolist()}, None, MATRIX),
        ({"transition": MATRIX.tolist(), "period": 60}, None, MATRIX),
        ({"transition": MATRIX.tolist(), "period": 60}, 180, MATRIX @ MATRIX @ MATRIX),
        ({"rates": RATES.tolist()}, 2.5, expm(RATES * 2.5)),
    ],
)
def test_moves_are_as_frequent_as_the_model_says(keys, interval, expected):
    path = [int(each.state) for each in drawn(30_000, interval, states=[0, 1, 2], **keys)]
    counts = np.zeros((3, 3))
    np.add.at(counts, (path[:-1], path[1:]), 1)
    np.testing.assert_allclose(counts / counts.sum(axis=1, keepdims=True), expected, atol=0.02)
    assert not counts[expected == 0].any()


def test_second_order_and_the_first_step():
    # The next state is the opposite of the one before last.
    table = [[[0, 1], [0, 1]], [[1, 0], [1, 0]]]
    for key, expected in (("start", "abbaab"), ("prior", "bbaabb")):
        samples = drawn(6, states=["a", "b"], order=2, transition=table, **{key: [1, 0]})
        assert "".join(each.state for each in samples) == expected


def test_actions_steer_and_sparse_rows_are_followed():
    states = [str(k) for k in range(200)]
    ring = {step: {s: {states[(int(s) + step) % 200]: 1} for s in states} for step in (1, -1)}
    samples = drawn(300, states=states, actions={"on": ring[1], "back": ring[-1]})
    moves = {
        (after.reading["action"], (int(after.state) - int(before.state)) % 200)
        for before, after in itertools.pairwise(samples)
    }
    assert moves == {("on", 1), ("back", 199)}


def test_a_simulated_robot_is_found(command, tmp_path):
    config, out = CONFIGS / "robot-demo.yaml", tmp_path / "robot.csv"
    command("simulate", config, "--count", 150, "--out", out)
    *_, truth = csv.DictReader(out.read_text().splitlines())
    pose = command("replay", config, out).rows[-1]["pose"]
    assert np.hypot(pose["x"] - float(truth["true_x"]), pose["y"] - float(truth["true_y"])) < 0.5


def test_transforms_are_undone_across_blocks():
    sensor = {"type": "gaussian", "mean": [0.01], "sd": [1e-4], "transform": ["log", "diff"]}
    samples = drawn(1000, states=["a"], transition=[[1]], sensors={"x": sensor})
    np.testing.assert_allclose(np.diff(np.log([s.reading["x"] for s in samples])), 0.01, atol=6e-4)


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
@pytest.mark.parametrize("keys", [{}, {"period": "1d", "clock": {"unit": "ms"}}])
def test_a_file_replays_and_carries_the_truth(command, tmp_path, weather, suffix, keys):
    config, out = write_config(tmp_path, {"m": weather | keys}), tmp_path / f"data.{suffix}"
    options = ["--streams", 2, "--count", 300, "--seed", 4]
    assert command("simulate", config, *options, "--out", out).status == 0
    truth, done = command("simulate", config, *options).rows, command("replay", config, out)
    assert (done.status, done.errors, done.rows[-1]["step"]) == (0, "", 300)
    assert np.mean([a["state"] == b["state"] for a, b in zip(truth, done.rows, strict=True)]) > 0.85
    assert truth != command("simulate", config, *options[:-1], 5).rows


@pytest.mark.parametrize("keys", [{}, {"period": 1}])
def test_a_chain_without_sensors_still_steps(command, tmp_path, weather, keys):
    config, out = (
        write_config(tmp_path, {"m": weather | keys | {"sensors": {}}}),
        tmp_path / "d.csv",
    )
    command("simulate", config, "--count", 3, "--out", out)
    assert [row["step"] for row in command("replay", config, out).rows] == [1, 2, 3]


def test_a_broker_gets_every_models_readings(command, tmp_path, weather):
    config = write_config(tmp_path, {"a": weather, "b": weather | {"period": "10ms"}}, prefix="p")
    with Mosquitto(tmp_path) as broker, Client(broker.port, "p/#") as client:
        done = command("simulate", config, "--broker", broker.url, "--count", 20, "--rate", 100)
        plain, timed = (client.expect(f"p/in/{model}/sim-1", 20) for model in "ab")
    assert done.status == 0 and "Published 40" in done.errors
    assert set(plain[0]) == {"umbrella", "temp"}
    np.testing.assert_allclose(np.diff([each["ts"] for each in timed]), 0.01, atol=1e-5)


def test_a_model_with_sources_is_fed_on_its_devices_topics(command, tmp_path, weather):
    source = {"topic": "tele/{stream}", "values": {"temp": "air.t"}, "streams": ["roof"]}
    config = write_config(tmp_path, {"m": weather | {"sources": [source]}})
    with Mosquitto(tmp_path) as broker, Client(broker.port, "tele/#") as client:
        command("simulate", config, "--broker", broker.url, "--count", 2, "--rate", 100)
        assert list(client.expect("tele/roof", 2)[0]["air"]) == ["t"]


def test_an_absent_broker_is_a_failure(command, tmp_path, weather):
    url = f"mqtt://127.0.0.1:{free_port()}"
    done = command("simulate", write_config(tmp_path, {"m": weather}), "--broker", url)
    assert done.status == 1 and f"cannot publish to {url}" in done.errors
