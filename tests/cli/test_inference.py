"""`smooth`, `decode`, `score` and `stationary`, from the command line."""

import math

import pytest
from typer.testing import CliRunner

from streamfilter.cli.main import app
from streamfilter.common.errors import Failure
from tests.support import CONFIGS, cli, lines, write_config

UMBRELLA = CONFIGS / "umbrella.yaml"
GRID = {"grid": {"bounds": [0, 0, 3, 2], "cell": 0.25, "headings": 4}}
DAYS = "stream,umbrella\n007,true\nb,true\n007,false\n007,true\n"


def run(*args, stdin=None):
    return CliRunner().invoke(app, list(map(str, args)), input=stdin, catch_exceptions=False)


def saved(folder, text, name="data.csv"):
    (folder / name).write_text(text)
    return folder / name


def test_smooth_reports_a_bad_row_and_goes_on():
    done = cli("smooth", UMBRELLA, "-", stdin=DAYS + "c,perhaps\n")
    assert done.returncode == 1
    assert "<stdin>:6: rejected: umbrella" in done.stderr
    found = lines(done.stdout)
    assert [(each["stream"], each["step"]) for each in found] == [
        *[("007", step) for step in (1, 2, 3)],
        ("b", 1),
    ]
    rain = [each["probs"]["rain"] for each in found]
    assert rain == pytest.approx([0.725, 0.261, 0.725, 0.818], abs=5e-4)


def test_readings_on_one_step_are_one_entry(tmp_path):
    data = saved(tmp_path, "umbrella,steps\ntrue,1\ntrue,0\nfalse,4\n")
    assert [each["step"] for each in lines(run("smooth", UMBRELLA, data).stdout)] == [1, 5]
    (line,) = lines(run("decode", UMBRELLA, data).stdout)
    assert (line["path"], line["steps"]) == (["rain", "sun"], [1, 5])


def test_decode(tmp_path):
    first, second = lines(run("decode", UMBRELLA, saved(tmp_path, DAYS)).stdout)
    assert (first["stream"], first["path"]) == ("007", ["rain", "sun", "rain"])
    assert math.exp(first["log_prob"]) == pytest.approx(0.0292, abs=5e-5)
    assert math.exp(second["log_prob"]) == pytest.approx(0.45)


def test_score_ranks_models_and_is_not_flattered_by_impossible_evidence(tmp_path):
    def coin(heads):
        sensor = {"type": "categorical", "values": ["h", "t"], "probs": [[heads, 1 - heads]]}
        return {"states": ["only"], "transition": [[1]], "sensors": {"side": sensor}}

    config = write_config(tmp_path, {"fair": coin(0.5), "trick": coin(1), "bent": coin(0.75)})
    found = lines(run("score", config, saved(tmp_path, "side\nh\nh\nt\nh\n")).stdout)
    ranks = [(each["rank"], each["model"], each["impossible"]) for each in found]
    assert ranks == [(1, "bent", 0), (2, "fair", 0), (3, "trick", 1)]
    total = 4 * math.log(0.5)
    expected = {"log_likelihood": total, "aic": 2 - 2 * total, "bic": math.log(4) - 2 * total}
    assert {key: found[1][key] for key in expected} == pytest.approx(expected)


def test_stationary():
    (line,) = lines(run("stationary", UMBRELLA).stdout)
    assert (line["model"], line["regular"]) == ("weather", True)
    assert line["probs"] == pytest.approx({"rain": 0.5, "sun": 0.5})


def test_an_odometry_grid_smooths_and_says_what_it_cannot_do(tmp_path):
    config = write_config(tmp_path, {"m": GRID})
    rows = [f"{t / 10},0.5,0" for t in range(40)]
    data = saved(tmp_path, "\n".join(["ts,v,w", *rows]))
    replayed, smoothed = (lines(run(name, config, data).stdout) for name in ("replay", "smooth"))
    assert [each["step"] for each in smoothed] == sorted({each["step"] for each in replayed})
    assert len(smoothed[-1]["probs"]) == 16
    assert list(smoothed[-1]["probs"].values()) == pytest.approx(
        list(replayed[-1]["filtered"].values()), abs=1e-9
    )
    assert "pose" in smoothed[-1]
    for args in ("decode", config, data), ("stationary", config):
        with pytest.raises(Failure, match="odometry"):
            run(*args)
