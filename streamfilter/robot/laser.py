"""A laser scan, scored against a table of the ranges that the map would give from each cell.

A state stands for a whole cell and a whole span of headings, so in each direction it expects an
interval of ranges: a narrow one square on to a wall, a wide one along it or past a door frame.
A range is uniform within that, with normal noise at the ends.
"""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from streamfilter.common.arrays import Array
from streamfilter.common.errors import Rejected, SpecError, show
from streamfilter.common.values import is_missing, number
from streamfilter.robot.kernels.likelihoods import add_scan
from streamfilter.robot.lattice import Lattice, Pose
from streamfilter.robot.odometry import View
from streamfilter.robot.sensor import ALIKE_WITHIN, PoseSensor, ViewScorer
from streamfilter.robot.spec import Length

Angle = Annotated[float, Field(ge=-100, le=100)]
Offset = Annotated[float, Field(ge=-10, le=10)]

CHANGED_SHARE = 0.5  # of the beams: fewer is someone walking past, not a new scene
SIMULATED_BEAMS = 180
COVERED = 0.1  # metres


class Laser(PoseSensor):
    """A view is [0, angles, ranges] for the beams in use. A beam with no return has None."""

    type: Literal["laser"]
    sd: Length = 0.05
    """The standard deviation of a range, in metres."""
    beams: Annotated[int, Field(ge=1, le=360, strict=True)] = 36
    """How many beams of a scan to use, evenly spaced."""
    weight: Annotated[float, Field(gt=0, le=1)] = 0.3
    """How much each beam counts. Their errors are not independent."""
    max_range: Annotated[float, Field(gt=0, le=100)] = 10.0
    """Longer ranges are left out."""
    angle_min: Angle = -math.pi
    """The first beam's angle, for scans that do not say."""
    angle_increment: Angle | None = None
    """The angle between beams, for scans that do not say. By default they fill a circle."""
    mount: tuple[Offset, Offset, Angle] = (0.0, 0.0, 0.0)
    """Where the laser sits on the robot: metres ahead, metres to the left, and its yaw."""

    def view_parser(self) -> Callable[[Any], list[View]]:
        return self._views_of

    def view_scorer(self, lattice: Lattice) -> ViewScorer:
        if lattice.floor.raster.is_open or lattice.headings == 1:
            raise SpecError("needs a grid with a `map` and `headings`. Add them.")
        ahead, left, yaw = self.mount
        longest = self.max_range + math.hypot(ahead, left) + 1
        sightlines = Sightlines(lattice, self.sd, longest)

        def add_view(view: View, layers: Array, out: Array) -> None:
            angles, ranges = np.array(view[1:], np.float64)
            ends = complex(ahead, left) + ranges * np.exp(1j * (angles + yaw))
            x, y, heading = layers.T[:, :, None]
            ends = x + 1j * y + np.exp(1j * heading) * ends[~np.isnan(ranges)]
            sightlines.score(ends, self.weight, out)

        return add_view

    def view_test(self, lattice: Lattice) -> Callable[[View], bool]:
        """A covered laser has only very short beams. One in the wrong units has only long ones."""
        longest = lattice.floor.diagonal + math.hypot(*self.mount[:2])
        return lambda view: any(COVERED < each < longest for each in view[2] if each)

    def alike(self, old: View, new: View) -> bool:
        before = dict(zip(old[1], old[2]))
        changes = [
            abs(before[angle] - distance) > ALIKE_WITHIN * self.sd
            for angle, distance in zip(new[1], new[2])
            if distance is not None and before.get(angle) is not None
        ]
        return bool(changes) and sum(changes) < CHANGED_SHARE * len(changes)

    def observe(self, lattice: Lattice, pose: Pose, rng: np.random.Generator) -> Any:
        x, y, heading = pose
        ahead, left, yaw = self.mount
        place = complex(x, y) + complex(ahead, left) * np.exp(1j * heading)
        increment = self.angle_increment or math.tau / SIMULATED_BEAMS
        count = min(round(-2 * self.angle_min / increment), 1440) or SIMULATED_BEAMS
        angles = heading + yaw + self.angle_min + increment * np.arange(abs(count))
        ranges = lattice.floor.raster.cast(
            np.array([[place.real], [place.imag]]), angles, self.max_range
        )[:, 0]
        ranges = np.abs(ranges + rng.normal(0, self.sd, len(ranges))).round(3)
        return {
            "angle_min": self.angle_min,
            "angle_increment": increment,
            "ranges": [each if each < math.inf else None for each in ranges.tolist()],
        }

    def _views_of(self, raw: Any) -> list[View]:
        scan = raw if isinstance(raw, dict) else {"ranges": raw}
        ranges = scan.get("ranges")
        if not isinstance(ranges, list | tuple | np.ndarray):
            detail = f'{show(raw)} is neither a list of ranges nor an object with "ranges"'
            raise Rejected("bad_value", detail)
        count = len(ranges)
        first = _stated(scan, "angle_min", self.angle_min)
        increment = _stated(
            scan, "angle_increment", self.angle_increment or math.tau / (count or 1)
        )
        shortest = max(_stated(scan, "range_min", 0.0), 0.0)
        longest = min(_stated(scan, "range_max", math.inf), self.max_range)
        used = min(self.beams, count)
        picks = [(2 * beam + 1) * count // (2 * used) for beam in range(used)]
        kept = [_range(ranges[pick], shortest, longest) for pick in picks]
        return [[0, [first + increment * pick for pick in picks], kept]] if any(kept) else []


def _stated(scan: dict[str, Any], key: str, default: float) -> float:
    value = number(scan.get(key))
    if value is None or is_missing(value):
        return default
    if abs(value) > 1e9:
        raise Rejected("bad_value", f"{key} {show(scan[key])} is out of range")
    return value


def _range(raw: Any, shortest: float, longest: float) -> float | None:
    """Drivers send infinity, NaN, 0 or the limit itself for a beam with no return."""
    try:
        distance = math.nan if raw is None else float(raw)
    except (TypeError, ValueError, OverflowError):
        raise Rejected("bad_value", f"the range {show(raw)} is not a number") from None
    return distance if shortest < distance < longest else None


DIRECTIONS = 120
CELLS = 250_000  # the table takes 720 bytes for each
METRE, NAT = 500, 1000  # in the table's 16-bit units
WORST_BEAM = 7.0  # the most that a beam can cost: it may have hit a person, or passed an open door
SAMPLED = 0.3  # how far from a state's centre rays are cast, in cells and in headings
UNSAMPLED = 0.2  # the rest of half a cell, which is added to the noise


class Sightlines:
    def __init__(self, lattice: Lattice, sd: float, longest: float) -> None:
        floor = lattice.floor
        if len(floor) > CELLS:
            raise SpecError(f"takes a grid of {CELLS:,} cells at most. Use a larger `cell`.")
        sd = math.hypot(sd, floor.cell * UNSAMPLED)
        self._sharpness = np.float32(NAT / (2 * (sd * METRE) ** 2))
        self._table = np.empty((DIRECTIONS, 3, len(floor)), np.uint16)
        corners = SAMPLED * floor.cell * np.array([[1, 1, -1, -1], [1, -1, 1, -1]])
        points = floor.centres[:, None] + corners[:, :, None]
        points = np.where(floor.raster.free_at(*points), points, floor.centres[:, None])
        turns = SAMPLED * lattice.turn * np.array([1, -1, -1, 1])
        for direction, (least, most, cost) in enumerate(self._table):
            angles = turns + direction * math.tau / DIRECTIONS
            rays = [floor.raster.cast(points[:, k], angles[k : k + 1], longest) for k in range(4)]
            ranges = np.minimum(np.vstack(rays), longest)
            least[:], most[:] = ranges.min(axis=0) * METRE, ranges.max(axis=0) * METRE
            cost[:] = NAT * np.log1p(np.ptp(ranges, axis=0) / (sd * math.sqrt(math.tau)))

    def score(self, ends: NDArray[Any], weight: float, out: Array) -> None:
        """Add log-likelihoods. `ends` is (headings, beams): x + iy from the cells' centres."""
        directions = np.rint(np.angle(ends) * DIRECTIONS / math.tau).astype(np.int64) % DIRECTIONS
        add_scan(
            self._table,
            directions,
            (np.abs(ends) * METRE).astype(np.float32),
            self._sharpness,
            np.float32(WORST_BEAM * NAT),
            weight / NAT,
            np.empty(out.shape[1], np.float32),
            out,
        )
