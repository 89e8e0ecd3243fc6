import sys
from xml.etree import ElementTree

import pytest

from streamfilter.io.plots import BINS, BeliefPlot, Series, draw_calibration, draw_convergence
from tests.support import hmm, write_config


def texts(path):
    return {"".join(each.itertext()) for each in ElementTree.parse(path).iterfind(".//{*}text")}


def test_replay_draws_names_as_text(command, tmp_path, weather):
    names = ["$\\nosuch$", "_<b>"]
    config = write_config(tmp_path, {"m": weather | {"states": names, "period": 60}})
    command("simulate", config, "--streams", 7, "--count", 20, "--out", tmp_path / "d.csv")
    done = command("replay", config, tmp_path / "d.csv", "--plot", tmp_path / "p.svg")
    assert done.status == 0 and len(done.rows) == 140
    shown = texts(tmp_path / "p.svg")
    assert {*names, "m / sim-6", "time (UTC)", "Filtered beliefs: the first 6 streams"} <= shown


def test_a_long_stream_is_binned_and_keeps_a_brief_episode(weather):
    series, count = Series(hmm(**weather)), 5 * BINS + 3
    for index in range(count):
        series.add(index, {"rain": float(index == 777), "sun": float(index != 777)}, None)
    means = series.means()
    assert len(means) <= BINS and all(sum(each.values()) == 1 for each in means)
    assert sum(each.get("rain", 0) for each in means) * series.width == 1


def test_tracks_convergence_and_calibration(tmp_path, weather):
    path, timeline = tmp_path / "p.svg", BeliefPlot("Track")
    timeline.add(hmm(**weather), "robot", 0.0, {}, {"x": 1.0, "y": 2.0})
    timeline.save(path)
    assert {"x (m)", "start"} <= texts(path)
    draw_convergence(path, "m", [[-9, -3.5], [-8, -5, -4]])
    assert {"kept: -3.5000", "other starts"} <= texts(path)
    draw_calibration(path, "m", {"filtered": [(0.6, 0.5, 10), (0.7, 0, 0), (0.99, 1, 2000)]})
    assert {"filtered", "1,000"} <= texts(path)


@pytest.mark.parametrize(
    ("name", "cause"), [("p.txt", ".png"), ("no/p.png", "folder"), ("p.png", "streamfilter[plot]")]
)
def test_an_impossible_plot_is_refused_first(command, tmp_path, monkeypatch, name, cause):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    done = command("replay", "c.yaml", "d.csv", "--plot", tmp_path / name)
    assert done.status == 2 and cause in done.errors
