"""A grid's map, and a stream's heat map and track over it."""

import math
from typing import Any

import numpy as np
import scipy  # loads scipy.ndimage only once it is used

from streamfilter.common.arrays import Array, Indices
from streamfilter.model.hmm import Hmm
from streamfilter.online.copy import StreamCopy
from streamfilter.robot.beacon import Beacon
from streamfilter.robot.landmark import Landmark
from streamfilter.robot.lattice import Lattice
from streamfilter.web.views.history import Point
from streamfilter.web.views.timeline import Readings

MAP_PIXELS, HEAT_PIXELS = 640, 160  # along the longer side
HEAT_DECADES = 6
READINGS = 120
ENTRIES_SMOOTHED = 5  # afresh; the earlier track is as `lag` smoothed it


def map_view(model: Hmm, lattice: Lattice) -> dict[str, Any]:
    floor, grid = lattice.floor, model.spec.grid
    left, bottom, right, top = floor.box
    pixel = max(
        min(floor.raster.resolution, floor.cell), max(right - left, top - bottom) / MAP_PIXELS
    )
    xs, ys = np.arange(left + pixel / 2, right, pixel), np.arange(bottom + pixel / 2, top, pixel)
    free = floor.raster.free_at(xs[None, :], ys[:, None]) + np.uint8(ord("0"))
    marks: dict[str, tuple[float, float]] = {}
    for name, sensor in model.spec.sensors.items():
        if isinstance(sensor, Landmark):
            marks |= sensor.positions
        elif isinstance(sensor, Beacon) and sensor.position:
            marks[name] = sensor.position
    return {
        "box": floor.box,
        "cell": floor.cell,
        "headings": lattice.headings,
        "pixel": pixel,
        "free": [row.tobytes().decode() for row in free],
        "zones": [
            {"name": name, "outline": outline, **_middle(lattice, model.groups[name])}
            for name, outline in (grid.zones if grid else {}).items()
        ],
        "marks": [{"name": name, "x": x, "y": y} for name, (x, y) in marks.items()],
    }


def place_view(copy: StreamCopy, lattice: Lattice, points: list[Point]) -> dict[str, Any]:
    model = copy.model
    entries = copy.recent(ENTRIES_SMOOTHED)
    filtered = {point.step: point.pose for point in points if point.pose}
    smoothed = {late["step"]: late["pose"] for point in points if (late := point.smoothed)}
    hindsight = copy.smoothed(entries)
    for step, probabilities, move in zip(entries.steps.tolist(), hindsight, entries.moves):
        smoothed[int(step)] = model.transition.entry_fields(probabilities, move)["pose"]
    steps = sorted(filtered | smoothed)
    poses = [smoothed.get(step) or filtered[step] for step in steps]
    recent = points[-READINGS:]
    return {
        "heat": _heat(lattice, model.state_map.show(copy.belief())),
        "track": {
            "step": steps,
            "x": [round(pose["x"], 3) for pose in poses],
            "y": [round(pose["y"], 3) for pose in poses],
            "smoothed": [step in smoothed for step in steps],
        },
        "ts": [point.ts for point in recent],
        "readings": Readings(model, [point.reading for point in recent]).columns(),
    }


def _middle(lattice: Lattice, states: Indices) -> dict[str, float]:
    """Return the point of a zone that is furthest from its edges and walls, to put its name at."""
    inside = lattice.heat(np.bincount(states, minlength=len(lattice)).astype(np.float64)) > 0
    depth = scipy.ndimage.distance_transform_edt(np.pad(inside, 1))[1:-1, 1:-1]
    row, column = np.unravel_index(scipy.ndimage.uniform_filter(depth, 3).argmax(), depth.shape)
    floor = lattice.floor
    x, y = np.add(floor.box[:2], floor.cell * np.array([column + 0.5, row + 0.5])).tolist()
    return {"x": x, "y": y}


def _heat(lattice: Lattice, probabilities: Array) -> dict[str, Any]:
    picture = lattice.heat(probabilities)
    block = math.ceil(max(picture.shape) / HEAT_PIXELS)
    for axis in (0, 1):
        picture = np.add.reduceat(picture, np.arange(0, picture.shape[axis], block), axis)
    peak = float(picture.max())
    decades = np.log10(np.maximum(picture / peak, 10.0**-HEAT_DECADES))
    levels = np.rint(255 * (1 + decades / HEAT_DECADES)).astype(np.uint8)
    return {"cell": block * lattice.floor.cell, "peak": peak, "levels": levels.tolist()}
