"""From a belief over a grid to one pose."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfilter.common.arrays import Array, Indices
from streamfilter.robot.kernels import modes
from streamfilter.robot.lattice import Frame, Lattice, wrapped

HEADING_REACH = 1.0  # the chord of 60 degrees: how far a mode reaches from its peak heading


class Fix(NamedTuple):
    """The strongest mode of a belief, when the odometry stood at `frame`."""

    x: float
    y: float
    heading: float
    spread: float
    heading_spread: float
    probability: float
    frame: Frame
    free_point: tuple[float, float]  # the centre of the mode's cell that is nearest to its mean


class Locator:
    def __init__(self, lattice: Lattice, radius: float | None) -> None:
        self._lattice = lattice
        self._radius = radius or max(1.0, 3 * lattice.floor.cell)
        layers = np.arange(lattice.headings)
        self._ring = np.array([np.roll(layers, 1), np.roll(layers, -1)], np.uint32)
        self._circle = np.array([np.cos(layers * lattice.turn), np.sin(layers * lattice.turn)])

    def fix(self, probabilities: Array, frame: Frame) -> Fix:
        """Find the strongest mode among the cells, then among the headings in those cells."""
        lattice, floor = self._lattice, self._lattice.floor
        table = probabilities.reshape(lattice.headings, -1)
        cells = _strongest(table.sum(axis=0), floor.around, floor.centres, self._radius)
        layers = _strongest(table[:, cells].sum(axis=1), self._ring, self._circle, HEADING_REACH)
        places = lattice.layers(frame, frame)
        probability, x, y, heading, variance, heading_variance, nearest = modes.moments(
            table, layers, cells, places, floor.centres
        )
        return Fix(
            x,
            y,
            heading,
            # A state stands for a whole cell and a whole span of headings.
            math.sqrt(variance + floor.cell**2 / 6),
            math.sqrt(heading_variance + lattice.turn**2 / 12),
            min(probability, 1.0),
            frame,
            tuple(floor.centres[:, nearest].tolist()),
        )

    def pose(self, fix: Fix, now: Frame) -> dict[str, Any]:
        """Return the fix as a result's pose, dead-reckoned to `now` as far as walls allow."""
        lattice, floor = self._lattice, self._lattice.floor
        rotation = fix.heading - fix.frame[2] * lattice.turn
        cos, sin = floor.cell * math.cos(rotation), floor.cell * math.sin(rotation)
        dx, dy = now[0] - fix.frame[0], now[1] - fix.frame[1]
        x, y = floor.raster.reach(
            *fix.free_point, fix.x + cos * dx - sin * dy, fix.y + sin * dx + cos * dy
        )
        faces = lattice.headings > 1
        return {
            "x": x,
            "y": y,
            "heading": wrapped(rotation + now[2] * lattice.turn) if faces else None,
            "spread": fix.spread,
            "heading_spread": fix.heading_spread if faces else None,
            "probability": fix.probability,
        }


def _strongest(weights: Array, around: NDArray[np.uint32], points: Array, radius: float) -> Indices:
    members = np.zeros(len(weights), np.int64)
    start, end = modes.strongest(weights, around, points, radius, np.empty(len(weights)), members)
    return members[start:end]
