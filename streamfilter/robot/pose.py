"""From a belief over a grid to a result's `pose` and `lost`, and odometry's predictions."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfilter.common.arrays import Array, Indices
from streamfilter.kernels import logprob
from streamfilter.kernels.online import Ring
from streamfilter.model.clocks import Cursor
from streamfilter.model.hmm import Hmm
from streamfilter.model.transition import Estimate, Fields, Reporter
from streamfilter.robot.kernels import diffusion, modes
from streamfilter.robot.lattice import START, Frame, Lattice, wrapped
from streamfilter.robot.odometry import Odometer, motion_of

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


SURE_SHARE = 0.5  # of the belief, which the strongest mode must hold
MISFIT = 3.0  # evidence is a misfit if a random pose explains it this many times better
GAIN = 20.0  # evidence has moved the belief if it makes its new home this many times likelier
NO_EVIDENCE = 1e-6  # a step without any changes the log-likelihood by rounding alone


class _Pose(dict[str, Any]):
    """A result's pose, which remembers the fix that it was dead-reckoned from."""

    fix: Fix


def entry_pose(locator: Locator, probabilities: Array, move: Any) -> dict[str, Any]:
    """Return the pose of an entry, from its distribution and the move that led to it."""
    frame = [*map(float, move[diffusion.AFTER :])] if len(move) == diffusion.MOVE_WIDTH else START
    return locator.pose(locator.fix(probabilities, frame), frame)


class PoseReporter(Reporter):
    def __init__(self, model: Hmm, locator: Locator, teleport: float) -> None:
        self._model, self._locator, self._teleport = model, locator, teleport

    def report(self, estimate: Estimate, fields: Fields) -> None:
        model, locator, ring = self._model, self._locator, estimate.ring
        fix = locator.fix(estimate.filtered, motion_of(estimate.cursor).step_frame)
        fields["pose"] = self._reckoned(fix, estimate.cursor)
        fields["lost"] = fix.probability < SURE_SHARE or self._surprised(ring)
        if estimate.smoothed is not None:
            fields["smoothed"]["pose"] = (
                entry_pose(locator, estimate.smoothed, ring.entry(model.lag).moves)
                if model.lag
                else locator.pose(fix, fix.frame)
            )
        if isinstance(model.clock, Odometer):
            for name in model.spec.predict or ():
                move = model.clock.ahead(estimate.cursor, model.clock.horizon(name)[0])
                ahead = logprob.decode(model.push(ring.entry().beliefs, move))
                fields["predicted"][name] = model.named(ahead)
                fields["pose"].setdefault("predicted", {})[name] = entry_pose(locator, ahead, move)

    def coast(self, cursor: Cursor, fields: Fields) -> None:
        last = fields["pose"]
        fields["pose"] = self._reckoned(last.fix, cursor)
        if "predicted" in last:
            fields["pose"]["predicted"] = last["predicted"]

    def _reckoned(self, fix: Fix, cursor: Cursor) -> _Pose:
        pose = _Pose(self._locator.pose(fix, motion_of(cursor).frame))
        pose.fix = fix
        return pose

    def _surprised(self, ring: Ring) -> bool:
        """Say whether the latest evidence made the belief jump, or bears out a misfit before it.

        One misfit alone may be a wrong reading.
        """
        upsets = self._upsets(ring)
        misfit, gain = next(upsets, (0.0, 0.0))
        # This product is the probability, given the evidence, that the step was a jump.
        if self._teleport * misfit > 0.5 and misfit > MISFIT:
            return True
        return (misfit > MISFIT or gain > GAIN) and next(upsets, (0.0, 0.0))[0] > MISFIT

    def _upsets(self, ring: Ring) -> Iterator[tuple[float, float]]:
        """Yield the misfit and gain of each buffered entry that has evidence, newest first."""
        for back in range(min(ring.newest, self._model.buffer)):
            entry, before = ring.entry(back), ring.entry(back + 1)
            if abs(entry.log_likelihoods - before.log_likelihoods) > NO_EVIDENCE:
                yield modes.upset(entry.beliefs, entry.evidence)
