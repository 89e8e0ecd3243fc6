"""Range and bearing to landmarks whose positions are known."""

import math
from collections.abc import Callable
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from streamfilter.common.arrays import Array
from streamfilter.common.errors import Rejected, SpecError, show
from streamfilter.common.schema import Name
from streamfilter.common.values import is_missing, number, spelling
from streamfilter.model.sensors.gaussian import TAIL_SDS
from streamfilter.robot.kernels.likelihoods import add_landmark
from streamfilter.robot.lattice import Lattice, Pose, wrapped
from streamfilter.robot.odometry import View
from streamfilter.robot.sensor import ALIKE_WITHIN, PoseSensor, ViewScorer
from streamfilter.robot.spec import Deviation, Length, Point

SIGHTINGS = 256  # in one reading
FARTHEST = 1e9


class Landmark(PoseSensor):
    """A view is [landmark's number, range, bearing]. One of the last two may be None."""

    intermittent = True

    type: Literal["landmark"]
    positions: Annotated[dict[Name, Point], Field(min_length=1)]
    """Each landmark's [x, y], by its id."""
    range_sd: Length = 0.1
    """The standard deviation of a short range, in metres."""
    range_sd_per_metre: Deviation = 0.03
    """What each metre of range adds to it."""
    bearing_sd: Annotated[float, Field(ge=1e-4, le=10)] = 0.05
    """The standard deviation of a bearing, in radians."""
    outliers: Annotated[float, Field(ge=0, lt=1)] = 0.05
    """The chance that a sighting is simply wrong."""
    ranges: Literal["distance", "depth", "either"] = "distance"
    """What a range measures. A camera that goes by apparent size gives depth along its axis."""
    depth_scale: Annotated[float, Field(ge=0.1, le=10)] = 1.0
    """What a depth of one metre reads as."""
    max_range: Length | None = None
    """How far the robot sees: outliers are spread over it. By default, across the grid."""

    def view_parser(self) -> Callable[[Any], list[View]]:
        numbers = {spelling(name): k for k, name in enumerate(self.positions)}
        if len(numbers) < len(self.positions):
            raise SpecError("has two spellings of one id. Keep one.", "positions")

        def views_of(raw: Any) -> list[View]:
            sightings = raw if isinstance(raw, list | tuple) else [raw]
            if len(sightings) > SIGHTINGS:
                raise Rejected("too_large", f"a reading holds over {SIGHTINGS} sightings")
            views = []
            for each in sightings:
                if not (
                    isinstance(each, dict) and "id" in each and each.keys() & {"range", "bearing"}
                ):
                    detail = f'{show(each)} is not an object with "id", "range" and "bearing"'
                    raise Rejected("bad_value", detail)
                if (landmark := numbers.get(spelling(each["id"]))) is not None:
                    views.append([landmark, _part(each, "range", 0), _part(each, "bearing")])
            return [view for view in views if view[1:] != [None, None]]

        return views_of

    def view_scorer(self, lattice: Lattice) -> ViewScorer:
        positions, floor = list(self.positions.values()), lattice.floor
        # A state stands for a whole cell and a whole span of headings.
        cell_variance = floor.cell**2 / 12
        bearing_variance = self.bearing_sd**2 + lattice.turn**2 / 12
        reach = self.max_range or floor.diagonal
        if self.ranges != "distance" and lattice.headings == 1:
            raise SpecError("needs bearings, and so a grid with `headings`. Add them.", "ranges")

        def add_view(view: View, layers: Array, out: Array) -> None:
            landmark, distance, bearing = view
            if lattice.headings == 1:
                bearing = None
            peak, wrong, range_weight = 1 - self.outliers, self.outliers, 0.0
            if distance is not None:
                variance = self._range_sd(distance) ** 2 + cell_variance
                range_weight = 0.5 / variance
                peak, wrong = peak / math.sqrt(math.tau * variance), wrong / reach
            if bearing is not None:
                peak, wrong = peak / math.sqrt(math.tau * bearing_variance), wrong / math.tau
            add_landmark(
                floor.centres,
                layers,
                positions[landmark],
                self._distances(distance or 0.0, bearing or 0.0),
                range_weight,
                bearing or 0.0,
                math.inf if bearing is None else bearing_variance,
                cell_variance,
                math.log(peak),
                math.log(wrong) if wrong else -math.inf,
                out,
            )

        return add_view

    def view_test(self, lattice: Lattice) -> Callable[[View], bool]:
        floor, scale = lattice.floor, max(self.depth_scale, 1.0)
        away = [np.hypot(*(floor.centres.T - each).T).max() for each in self.positions.values()]
        most = [float(scale * (d + floor.cell) + TAIL_SDS * self._range_sd(d)) for d in away]
        return lambda view: view[1] is None or view[1] <= most[view[0]]

    def alike(self, old: View, new: View) -> bool:
        ranges, bearings = (old[1], new[1]), (old[2], new[2])
        near = None in ranges or abs(old[1] - new[1]) <= ALIKE_WITHIN * self._range_sd(old[1])
        aligned = (
            None in bearings or abs(wrapped(old[2] - new[2])) <= ALIKE_WITHIN * self.bearing_sd
        )
        return near and aligned

    def observe(self, lattice: Lattice, pose: Pose, rng: np.random.Generator) -> Any:
        x, y, heading = pose
        sightings = []
        for name, (to_x, to_y) in self.positions.items():
            distance = math.hypot(to_x - x, to_y - y)
            bearing = wrapped(math.atan2(to_y - y, to_x - x) - heading)
            if distance > (self.max_range or math.inf):
                continue
            if self.ranges == "depth":
                distance *= self.depth_scale * math.cos(bearing)
            if distance > 0:
                distance = abs(rng.normal(distance, self._range_sd(distance)))
                bearing = wrapped(rng.normal(bearing, self.bearing_sd))
                sightings.append({"id": name, "range": distance, "bearing": bearing})
        return sightings[:SIGHTINGS]

    def _range_sd(self, distance: float) -> float:
        return self.range_sd + self.range_sd_per_metre * distance

    def _distances(self, measured: float, bearing: float) -> tuple[float, float]:
        """Return the two distances that a range may stand for."""
        if self.ranges == "distance" or math.cos(bearing) <= 0:
            return measured, measured
        from_depth = measured / (self.depth_scale * math.cos(bearing))
        return from_depth, measured if self.ranges == "either" else from_depth


def _part(sighting: dict[str, Any], key: str, least: float = -FARTHEST) -> float | None:
    value = number(sighting.get(key))
    if value is None or is_missing(value):
        return None
    if not least <= value <= FARTHEST:
        raise Rejected("bad_value", f"{key} {show(sighting[key])} is out of range")
    return value
