"""Small maps and robots that the tests share."""

import math

import numpy as np
from PIL import Image

from streamfilter.api import Stream
from tests.support import hmm

SHADES = {".": 254, "#": 0, "?": 205}
POSTS = {"a": [0.5, 0.5], "b": [5.5, 1.0], "c": [3.0, 5.5]}
EXACT = {"noise": {"position": 0, "heading": 0, "turn": 0}, "teleport": 0}
NOW = 1e9


def write_map(folder, picture, resolution=1.0, origin=(0, 0, 0), **keys):
    """Save rows of `.`, `#` and `?`, the top one first, as a ROS map."""
    pixels = np.array([[SHADES[mark] for mark in row] for row in picture.split()], np.uint8)
    Image.fromarray(pixels).save(folder / "map.pgm")
    keys = {"image": "map.pgm", "resolution": resolution, "origin": list(origin), **keys}
    (folder / "map.yaml").write_text("".join(f"{key}: {value}\n" for key, value in keys.items()))
    return folder / "map.yaml"


def room(grid=None, posts=POSTS, **keys):
    """A room of 6 m by 6 m with odometry and landmarks."""
    grid = {"bounds": [0, 0, 6, 6], "cell": 0.25, "headings": 24, **(grid or {})}
    sensors = {"sighting": {"type": "landmark", "positions": posts}}
    return hmm(**{"grid": grid, "sensors": sensors, "lag": 0, **keys})


def sightings(x, y, heading, posts=POSTS):
    return [
        {
            "id": name,
            "range": math.hypot(to_x - x, to_y - y),
            "bearing": math.atan2(to_y - y, to_x - x) - heading,
        }
        for name, (to_x, to_y) in posts.items()
    ]


def placed(model, **command):
    """Return the update function of a stream that a `set` command has started."""
    stream = Stream(model, "a")
    stream.command({"op": "set", **command}, NOW)
    return lambda reading: stream.update(reading, NOW)


def run(model, readings):
    return list(map(Stream(model, "a").update, readings))


def driving(v, w, seconds, rate=70, start=0.0):
    return [{"ts": start + k / rate, "v": v, "w": w} for k in range(round(seconds * rate) + 1)]


def distance(result, x, y):
    return math.hypot(result.pose["x"] - x, result.pose["y"] - y)
