"""Reading maps, and the size of grids."""

import math

import numpy as np
import pytest
from PIL import Image

from streamfilter.common.errors import ConfigError
from tests.robot.floors import write_map
from tests.support import cli, hmm, lines, recording, write_config

PLAN = ".#? ..#"


def cells(path, **keys):
    return set(hmm(grid={"map": path, "cell": 1, **keys}).states)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, {"0.5,0.5", "1.5,0.5", "0.5,1.5"}),
        ({"origin": (-3, 10, 0)}, {"-2.5,10.5", "-1.5,10.5", "-2.5,11.5"}),
        ({"origin": (5, 0, math.pi / 2)}, {"4.5,0.5", "4.5,1.5", "3.5,0.5"}),
        ({"negate": 1}, {"2.5,0.5", "1.5,1.5"}),
        ({"mode": "raw"}, {"2.5,0.5", "1.5,1.5"}),
        ({"free_thresh": 0.25}, {"0.5,0.5", "1.5,0.5", "0.5,1.5", "2.5,1.5"}),
    ],
)
def test_a_maps_keys_are_honoured(tmp_path, keys, expected):
    assert cells(write_map(tmp_path, PLAN, **keys)) == expected


def test_bounds_crop_a_map(tmp_path):
    assert cells(write_map(tmp_path, PLAN), bounds=[1, 0, 9, 9]) == {"1.5,0.5"}


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "I;16"])
def test_any_kind_of_image_gives_the_same_floor(tmp_path, mode):
    expected = cells(write_map(tmp_path, PLAN))
    with Image.open(tmp_path / "map.pgm") as grey:
        deep = Image.fromarray(np.asarray(grey).astype(np.uint16) * 257)
        (deep if mode == "I;16" else grey.convert(mode)).save(tmp_path / "map.png")
    assert cells(write_map(tmp_path, PLAN, image="map.png")) == expected


def test_a_real_map():
    floor = hmm(grid={"map": recording("maps/map.yaml"), "cell": 0.05}).transition.lattice.floor
    with Image.open(recording("maps/map.pgm")) as image:
        assert len(floor) == (np.asarray(image) == 254).sum()
    assert np.abs(floor.centres).max() < 3


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("map.yaml", None, "map.yaml: cannot be read: No such file"),
        ("map.yaml", b"image: [", "is not valid YAML"),
        ("map.yaml", b"", "should be a mapping"),
        ("map.yaml", b"image: map.pgm\norigin: [0, 0, 0]", "resolution: is required"),
        ("map.yaml", b"image: map.pgm\norigin: [0, 0, 0]\nresolution: 0", "resolution: found 0"),
        ("map.pgm", None, "map.pgm cannot be read: No such file"),
        ("map.pgm", b"not an image", "map.pgm cannot be read"),
        ("map.pgm", b"P5 40 40 255 abc", "map.pgm cannot be read"),
        ("map.pgm", b"P5 1 1 255 \0", "has no free pixel"),
        ("map.pgm", b"P5 90000 90000 255 ", "has over 25,000,000 pixels"),
    ],
)
def test_a_missing_or_malformed_map_is_named(tmp_path, name, content, message):
    path = write_map(tmp_path, PLAN)
    (tmp_path / name).unlink()
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(ConfigError, match=f"grid.map: .*{message}"):
        cells(path)


def test_a_changed_map_means_changed_states(tmp_path):
    def fingerprint(plan):
        return hmm(grid={"map": write_map(tmp_path, plan, 0.25), "cell": 1}).states_fingerprint

    assert fingerprint("........ " * 4) == fingerprint("........ " * 4)
    assert fingerprint("........ " * 4) != fingerprint("....#... " * 4)


def test_the_largest_grids_defaults_stay_small():
    model = hmm(grid={"bounds": [0, 0, 100, 100], "cell": 0.5, "headings": 100})
    assert (len(model.states), model.lag, model.horizon_names) == (4_000_000, 0, [])
    assert model.stream_bytes < 200e6


@pytest.mark.parametrize(
    ("grid", "keys", "message"),
    [
        ({"cell": 0.001}, {}, "3,600,000,000 states.* 172,800 MB"),
        ({}, {"buffer": 5000}, "buffer of 5,000 entries would need 7,201 MB"),
        ({"bounds": [0, 0, 0, 5]}, {}, "encloses nothing"),
        ({"bounds": None}, {}, "has no floor"),
        ({"cell": 50}, {}, "has no free cell"),
        ({"headings": 1, "motion": "odometry"}, {}, "4 or more"),
        ({"motion": "random_walk", "noise": {"position": 9}}, {}, "Use less `noise`"),
        ({"zones": {"far": [20, 20, 30, 30]}}, {}, "zones.far: holds no free cell"),
        ({}, {"states": ["a"]}, "cannot go with `grid`"),
        ({}, {"period": 1}, "cannot go with `motion: odometry`"),
    ],
)
def test_a_grid_that_cannot_work_is_refused(grid, keys, message):
    with pytest.raises(ValueError, match=message):
        hmm(grid={"bounds": [0, 0, 10, 10], "cell": 0.2, "headings": 36} | grid, **keys)


def test_check_prints_the_size(tmp_path):
    grid = {"bounds": [0, 0, 10, 10], "cell": 0.2, "headings": 36}
    done = cli("check", write_config(tmp_path, {"robot": {"grid": grid}}))
    [described] = lines(done.stdout)
    assert "2,500 cells of 0.2 m x 36 headings = 90,000 states" in described["time"]
    assert 40e6 < described["stream_bytes"] < 50e6
