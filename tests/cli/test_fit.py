"""`fit` on files, and the config that it writes."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import streamfilter
from streamfilter.config.load import read_config
from tests.learning.samples import STICKY, bell, blank, means, model, simulated
from tests.support import write_config

DATA = simulated(model(transition=STICKY, sensors=bell([0, 10])), 300)
COMMENTED = """\
# The heading.
prefix: "plant"   # quoted

models:
  m:
    states: [a, b]   # beside the states

    # About the sensors.
    sensors:
      x:             # about x
        type: gaussian
        sd:
          b: 2       # wide
          a: 1.5

    # About the lag.
    lag: 3
# The end.
"""


@pytest.fixture
def data(tmp_path):
    path = tmp_path / "data.csv"
    rows = (f"{1e9 + row},{each['x']},{each['state']}\n" for row, each in enumerate(DATA))
    path.write_text("ts,x,state\n" + "".join(rows))
    return path


@pytest.fixture
def fitted(command, data, tmp_path):
    def run(text, *options, out=tmp_path / "out.yaml"):
        (tmp_path / "in.yaml").write_text(text)
        result = command("fit", tmp_path / "in.yaml", data, "--out", out, *options)
        assert result.status == 0, result.errors
        return out

    return run


def test_comments_and_settings_stay_where_they_were(fitted):
    out = fitted(COMMENTED, "--label", "state")
    written = out.read_text().splitlines()
    same = [line for line in COMMENTED.splitlines() if not line.strip().startswith(("a:", "b:"))]
    assert [line for line in written if line in same] == same
    assert written[written.index("    sensors:") - 1] == "    # About the sensors."
    assert written[written.index("    lag: 3") - 1] == "    # About the lag."
    assert any(line.strip().startswith("b: ") and line.endswith("# wide") for line in written)
    assert_allclose(means(streamfilter.load(out).models["m"]), [0, 10], atol=0.3)


def test_the_summary_is_the_written_models_score(command, data, tmp_path):
    config = write_config(tmp_path, {"m": {"states": ["a", "b"], "sensors": blank()}})
    (summary,) = command("fit", config, data, "--out", config, "--plot", tmp_path / "p.png").rows
    assert summary["converged"] and summary["history"] == sorted(summary["history"])
    (score,) = command("score", config, data).rows
    assert score["log_likelihood"] == pytest.approx(summary["log_likelihood"], abs=1e-8)
    assert {path.name for path in tmp_path.iterdir()} == {"config.yaml", "data.csv", "p.png"}


def test_names_that_yaml_reads_as_other_things_survive(fitted):
    states = "[007, 'null', true, 1.10, on]"
    given = "{007: 0, 'null': 1, true: 8, 1.10: 10, on: 11}"
    text = f"models:\n  1:\n    states: {states}\n    rates: {{}}\n    sensors:\n"
    out = fitted(text + f"      x: {{type: gaussian, mean: {given}}}\n", "--iterations", 2)
    loaded = streamfilter.load(out).models["1"]
    assert loaded.states == list(loaded.spec.rates) == ["007", "null", "true", "1.10", "on"]


@pytest.mark.parametrize("name", ["m", "alias", "merged"])
def test_models_that_share_an_anchor_are_left_alone(fitted, tmp_path, name):
    whole = json.dumps({"states": ["a", "b"], "transition": STICKY, "sensors": bell([1, 8])})
    text = f"models:\n  m: &m {whole}\n  alias: *m\n  merged:\n    <<: *m\n    lag: 2\n"
    after = read_config(fitted(text, "--model", name)).spec.models
    before = read_config(tmp_path / "in.yaml").spec.models
    assert [each for each in before if before[each] != after[each]] == [name]


def test_dwell_gives_way_to_rates(fitted):
    text = "models:\n  m:\n    states: [a, b]\n    dwell: 1m\n    sensors: {x: {type: gaussian}}\n"
    spec = streamfilter.load(fitted(text, "--label", "state")).models["m"].spec
    assert spec.dwell is None
    assert spec.rates["a"]["b"] == pytest.approx(0.12, abs=0.05)


def test_paths_still_work_from_another_folder_and_stay_private(fitted, tmp_path):
    (tmp_path / "deep").mkdir()
    (tmp_path / "in.yaml").touch(0o600)
    out = fitted(COMMENTED + "record: {folder: logs}\n", out=tmp_path / "deep" / "out.yaml")
    assert read_config(out).spec.record.folder.resolve() == tmp_path / "logs"
    assert out.stat().st_mode & 0o777 == 0o600


def test_substates_and_the_label_map_are_written(fitted):
    options = ["--substates", "a=2", "--label-map", "b=a", "--label-map", "a=b", "--restarts", 1]
    loaded = streamfilter.load(
        fitted(COMMENTED.split("        sd:")[0], "--label", "state", *options)
    )
    spec = loaded.models["m"].spec
    assert (spec.groups, spec.labels) == ({"a": ["a_1", "a_2"]}, {"b": "a", "a": "b"})
    assert spec.sensors["x"].mean[2] == pytest.approx(0, abs=0.3)


def test_a_bad_row_is_named_and_the_rest_are_fitted(command, data, tmp_path):
    data.write_text(data.read_text() + "2e9,wet,a\n".replace("2e9", "1000000400"))
    config = write_config(tmp_path, {"m": {"states": ["a", "b"], "sensors": blank()}})
    result = command("fit", config, data, "--out", tmp_path / "out.yaml")
    assert result.status == 1 and f"{data}:302: rejected" in result.errors
    assert result.rows[0]["readings"] == 300


def test_a_failure_names_the_line_and_leaves_the_old_file(command, data, tmp_path):
    stuck = {"states": ["a", "b"], "transition": [[1, 0], [0, 1]], "sensors": blank()}
    out = tmp_path / "out.yaml"
    out.write_text("precious")
    result = command(
        "fit", write_config(tmp_path, {"m": stuck}), data, "--out", out, "--label", "state"
    )
    line = 2 + next(row for row, each in enumerate(DATA) if each["state"] != DATA[0]["state"])
    assert result.status == 1 and f"{data}:{line}: is impossible" in result.errors
    assert out.read_text() == "precious"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", Path("data.csv")], "one of the data files"),
        (["--out", Path("no/out.yaml")], "does not exist"),
        (["--keep", "y"], "no 'y' to keep"),
        (["--keep", "x"], "lacks parameters"),
        (["--substates", "c=2"], "no state 'c'"),
        (["--substates", "many"], "not N or STATE=N"),
        (["--label", "state", "--label-map", "a=c"], "no state or group"),
    ],
)
def test_bad_usage_is_explained(command, data, tmp_path, options, message):
    config = write_config(tmp_path, {"m": {"states": ["a", "b"], "sensors": blank()}})
    options = [tmp_path / each if isinstance(each, Path) else each for each in options]
    result = command("fit", config, data, "--out", tmp_path / "out.yaml", *options)
    assert result.status == 2 and message in result.errors


def test_keys_that_other_parsers_take_for_one_are_kept_apart(fitted):
    text = "models:\n  m:\n    states: [a, b]\n    labels: {0: a, false: a}\n"
    out = fitted(text + "    sensors: {x: {type: gaussian}}\n", "--restarts", 1)
    assert "    labels: {0: a, false: a}\n" in out.read_text()
