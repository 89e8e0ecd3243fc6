"""The measures, on cases small enough to count, and on the public recordings."""

import json

import numpy as np
import pytest

import streamfilter
from streamfilter.config.load import read_config
from streamfilter.learning.evaluate import measure
from tests.support import CONFIGS, recording, write_config


def test_measures_match_a_count():
    on = np.array([0.005, 0.2, 0.4, 0.995, 0.995, 0.7, 0.1, 0.3])
    truth = np.array([0, 1, 1, 1, 0, 1, 0, 0])
    streams, stamps = np.array([0] * 6 + [1] * 2), np.delete(np.arange(9), 4) * 10.0
    got = measure(np.column_stack([1 - on, on]), truth, streams, stamps, ["off", "on"])
    assert (got["readings"], got["accuracy"]) == (8, 5 / 8)
    assert got["recall"] == {"off": 3 / 4, "on": 2 / 4}
    assert got["precision"] == {"off": 3 / 5, "on": 2 / 3}
    assert (got["sure"], got["wrong_when_sure"]) == (3 / 8, pytest.approx(1 / 3))
    assert (got["switches"], got["true_switches"], got["missed"]) == (1, 3, 1)
    assert (got["delay_readings"], got["delay_seconds"]) == (1, 10)
    assert got["brier"] == pytest.approx(2 * ((on - truth) ** 2).mean())
    gaps = 0.6 + abs(1.4 - 2) + 0.8 + 0.1 + abs(3 * 0.995 - 2)
    assert got["calibration_error"] == pytest.approx(gaps / 8)


def test_the_three_methods_on_the_textbook_days(command, tmp_path):
    data = tmp_path / "days.csv"
    data.write_text("umbrella,truth\ntrue,wet\nfalse,dry\ntrue,wet\n")
    arguments = "evaluate", CONFIGS / "umbrella.yaml", data, "--label", "truth"
    result = command(*arguments, "--plot", tmp_path / "calibration.png")
    assert "'dry' as 'sun'" in result.errors and (tmp_path / "calibration.png").exists()
    rain = {
        "per_sample": [0.818, 0.111, 0.818],
        "filtered": [0.818, 0.174, 0.725],
        "smoothed": [0.725, 0.261, 0.725],
    }
    assert {each["method"]: each["brier"] for each in result.rows} == pytest.approx(
        {name: 2 * np.mean(np.subtract(p, [1, 0, 1]) ** 2) for name, p in rain.items()}, abs=1e-3
    )
    assert command(*arguments, "--format", "table").text.split()[:4] == ["measure", *rain]


def test_cross_validation_never_sees_the_stream_under_test(command, tmp_path):
    # The two streams contradict each other, and the given parameters suit one of them.
    rng, data = np.random.default_rng(0), tmp_path / "data.csv"
    rows = [
        f"{stream},{rng.normal(sign * (5 if state == 'b' else -5))},{state}\n"
        for stream, sign in (("one", 1), ("two", -1))
        for state in "aaaaabbbbb" * 5
    ]
    data.write_text("stream,x,state\n" + "".join(rows))
    sensors = {"x": {"type": "gaussian", "mean": [-5, 5], "sd": [1, 1]}}
    keys = {"states": ["a", "b"], "transition": [[0.8, 0.2], [0.2, 0.8]], "sensors": sensors}
    arguments = "evaluate", write_config(tmp_path, {"m": keys}), data, "--label", "state"
    assert [each["accuracy"] for each in command(*arguments).rows] == [0.5] * 3
    assert [each["accuracy"] for each in command(*arguments, "--folds", 2).rows] == [0] * 3
    assert "3 folds need as many streams" in command(*arguments, "--folds", 3).errors


@pytest.mark.parametrize(("states", "published"), [("ab", -341.8787), ("abc", -328.5275)])
def test_earthquakes_reach_the_published_likelihoods(command, tmp_path, states, published):
    keys = {"states": [*states], "sensors": {"count": {"type": "poisson"}}}
    config, data = write_config(tmp_path, {"m": keys}), recording("earthquakes/earthquakes.csv")
    command("fit", config, data, "--out", config)
    assert round(command("score", config, data).rows[0]["log_likelihood"], 4) == published


def test_the_occupancy_model_is_fits_own_output_and_accurate(command, tmp_path):
    config, out, label = CONFIGS / "occupancy.yaml", tmp_path / "out.yaml", ("--label", "Occupancy")
    training = recording("occupancy/datatraining.txt")
    command("fit", config, training, *label, "--fresh", "--digits", 6, "--out", out)
    assert out.read_text() == config.read_text()
    rows = command("evaluate", config, recording("occupancy/datatest.txt"), *label).rows
    assert rows[1]["method"] == "filtered" and rows[1]["accuracy"] >= 0.977


def test_the_rhythm_model_tells_fibrillation_from_the_rest(command):
    config = CONFIGS / "heart-rhythm.yaml"
    assert "af" in read_config(config).spec.models["rhythm"].groups
    rows = command("evaluate", config, recording("heart-rhythm/07910.csv"), "--label", "label").rows
    assert rows[1]["accuracy"] > 0.95 > rows[0]["accuracy"]


LEVELS = {
    "states": ["a", "b"],
    "sensors": {"x": {"type": "gaussian", "mean": [0, 9], "sd": [1, 1]}},
}


def evaluated(command, folder, keys, rows):
    (path := folder / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return command("evaluate", write_config(folder, {"m": keys}), path, "--label", "lab")


@pytest.mark.parametrize("timing", [{"period": 5}, {}])
def test_a_reading_alone_sees_the_held_value_in_force(command, tmp_path, timing):
    keys = LEVELS | {"dwell": 60, "sensors": {"x": LEVELS["sensors"]["x"] | {"hold": True}}}
    rows = [{"ts": ts, "x": 9 * (ts > 17), "lab": "ab"[ts > 17]} for ts in range(40)]
    assert evaluated(command, tmp_path, keys | timing, rows).rows[0]["accuracy"] == 1


def test_labels_on_rows_that_had_no_effect_do_not_count(command, tmp_path):
    rows = [{"x": x, "lab": "ab"[x > 5], "reading_id": x} for x in (0, 1, 10, 11, 0)]
    keys = LEVELS | {"transition": [[0.5, 0.5]] * 2}
    fitted = (
        streamfilter.load(write_config(tmp_path, {"m": keys})).models["m"].fit(rows, label="lab")
    )
    assert fitted.parameters["sensors"]["x"]["mean"] == pytest.approx([0.5, 10.5])
    unlabelled = [{"x": 0, "reading_id": 0}, rows[0]]
    assert "has a label" in evaluated(command, tmp_path, keys, unlabelled).errors


def test_a_label_overrules_the_set_before_it(tmp_path):
    rows = [{"op": "set", "state": "a", "_kind": "command", "_arrival": 0}]
    rows += [{"x": x, "lab": "ab"[x > 5], "_arrival": 100 + k} for k, x in enumerate((8, 10, 0, 2))]
    model = streamfilter.load(write_config(tmp_path, {"m": LEVELS | {"dwell": 60}})).models["m"]
    assert model.fit(rows, label="lab").parameters["sensors"]["x"]["mean"] == pytest.approx([1, 9])
