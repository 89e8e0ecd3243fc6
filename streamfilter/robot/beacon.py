"""The signal strength of a fixed radio beacon, in dBm."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from streamfilter.common.arrays import Array
from streamfilter.common.errors import Rejected, show
from streamfilter.common.values import is_missing, number
from streamfilter.model.sensors.gaussian import TAIL_SDS
from streamfilter.robot.lattice import Lattice, Pose
from streamfilter.robot.odometry import View
from streamfilter.robot.sensor import ALIKE_WITHIN, PoseSensor, ViewScorer
from streamfilter.robot.spec import Length, Metres, Point

Decibels = Annotated[float, Field(ge=-1000, le=1000)]

BUMPS = 2000
HEIGHT = 1.0  # metres between beacon and receiver, which keeps the signal finite right below it
WORST_READING = 8.0  # the most that a reading can cost, as a normal one 4 deviations out does


def path_loss(points: Array, position: tuple[float, float]) -> Array:
    """Return the decibels lost at each of (2, N) points, for each unit of the exponent."""
    squared = (points[0] - position[0]) ** 2 + (points[1] - position[1]) ** 2
    return np.asarray(5 * np.log10(squared + HEIGHT**2))


def bump(points: Array, x: float | Array, y: float | Array, width: float) -> Array:
    return np.asarray(np.exp(-((points[0] - x) ** 2 + (points[1] - y) ** 2) / (2 * width**2)))


class Beacon(PoseSensor):
    """A view is [0, strength]."""

    parameters = ("position", "power", "exponent", "sd")

    type: Literal["beacon"]
    position: Point | None = None
    """Where the beacon is."""
    power: Decibels | None = None
    """The strength at 1 m."""
    exponent: Annotated[float, Field(ge=0, le=20)] | None = None
    """How fast the signal fades: 2 in free space, and more through walls."""
    sd: Annotated[float, Field(ge=1e-3, le=1000)] | None = None
    """The standard deviation of a reading."""
    fading: Annotated[float, Field(ge=0.5, le=1000)] | None = None
    """Nakagami's m. The smaller it is, the likelier a deep dip. Without it, noise is normal."""
    weight: Annotated[float, Field(gt=0, le=1)] = 1.0
    """How much a reading counts. Less than 1 where one reading's error lasts into the next."""
    bumps: Annotated[list[tuple[Metres, Metres, Decibels]], Field(max_length=BUMPS)] = []
    """What walls and furniture add: [x, y, decibels] at the top of each bell-shaped bump."""
    bump_width: Length = 1.0
    """The bumps' standard deviation, in metres."""

    def expected(self, points: Array) -> Array:
        """Return the mean strength at each of (2, N) points."""
        loss = path_loss(points, self.given("position"))
        mean: Array = self.given("power") - self.given("exponent") * loss
        bumps, at_once = np.array(self.bumps), max(1, 100_000 // len(mean))
        for first in range(0, len(bumps), at_once):
            x, y, decibels = bumps[first : first + at_once].T
            mean += decibels @ bump(points, x[:, None], y[:, None], self.bump_width)
        return mean

    def view_parser(self) -> Callable[[Any], list[View]]:
        return _views_of

    def view_scorer(self, lattice: Lattice) -> ViewScorer:
        mean, m = self.expected(lattice.floor.centres), self.fading
        shift, scale = self._standard_form()
        log_peak = m * math.log(m) - m - math.lgamma(m) if m else -0.5 * math.log(math.tau)
        log_peak -= math.log(scale)

        def add_view(view: View, layers: Array, out: Array) -> None:
            z = (view[1] - mean) / scale + shift
            cost = m * (np.expm1(np.minimum(z, 50)) - z) if m else 0.5 * z * z
            out += self.weight * (log_peak - np.minimum(cost, WORST_READING))

        return add_view

    def view_test(self, lattice: Lattice) -> Callable[[View], bool]:
        mean, reach = self.expected(lattice.floor.centres), TAIL_SDS * self.given("sd")
        # Fading makes the weak side's tail longer.
        low, high = float(mean.min()) - (2 if self.fading else 1) * reach, float(mean.max()) + reach
        return lambda view: low <= view[1] <= high

    def alike(self, old: View, new: View) -> bool:
        # Half the usual margin: the deviation is mostly the map's error, which does not change.
        return bool(abs(old[1] - new[1]) <= ALIKE_WITHIN / 2 * self.given("sd"))

    def observe(self, lattice: Lattice, pose: Pose, rng: np.random.Generator) -> Any:
        m, (shift, scale) = self.fading, self._standard_form()
        z = math.log(rng.gamma(m, 1 / m)) if m else rng.normal()
        return round(float(self.expected(np.array(pose)[:2, None])[0]) + (z - shift) * scale, 1)

    def _standard_form(self) -> tuple[float, float]:
        """Return z's mean and the decibels in a unit of it. z is normal, or the log of a gamma."""
        from scipy.special import digamma, polygamma  # slow to import, and rarely needed

        if self.fading is None:
            return 0.0, self.given("sd")
        mean = float(digamma(self.fading)) - math.log(self.fading)
        return mean, self.given("sd") / math.sqrt(polygamma(1, self.fading))


def _views_of(raw: Any) -> list[View]:
    strength = number(raw)
    if strength is None or is_missing(strength):
        return []
    if abs(strength) > 1000:
        raise Rejected("bad_value", f"{show(raw)} is not a signal strength in dBm")
    return [[0, strength]]
