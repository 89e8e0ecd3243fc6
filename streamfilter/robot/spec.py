"""The keys of a grid."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from streamfilter.common.errors import SpecError
from streamfilter.common.schema import FilePath, Name, Probability, Section

Metres = Annotated[float, Field(ge=-1e8, le=1e8)]
Length = Annotated[float, Field(ge=1e-4, le=1e6)]
Deviation = Annotated[float, Field(ge=0, le=1e3)]
Point = tuple[Metres, Metres]


def _in_order(box: tuple[float, float, float, float]) -> tuple[float, float, float, float]:
    if box[0] >= box[2] or box[1] >= box[3]:
        raise SpecError("encloses nothing. Write it as [xmin, ymin, xmax, ymax].")
    return box


Box = Annotated[tuple[Metres, Metres, Metres, Metres], AfterValidator(_in_order)]


class NoiseSpec(Section):
    """Standard deviations. They grow with the square root of the motion."""

    position: Deviation | None = None
    """Metres after a metre of odometry (0.1 by default), or a step of a walk (half a cell)."""
    heading: Deviation = 0.1
    """Radians after a metre of odometry, or a step of a walk."""
    turn: Deviation = 0.1
    """Radians after a radian of turning."""


class GridSpec(Section):
    bounds: Box | None = None
    """[xmin, ymin, xmax, ymax] in metres: an open floor, or the part of `map` to use."""
    map: FilePath | None = None
    """A ROS map_server YAML file."""
    cell: Length
    """The side of a cell, in metres."""
    headings: Annotated[int, Field(ge=1, le=720, strict=True)] = 1
    """How many directions the robot may face."""
    motion: Literal["odometry", "random_walk"] | None = None
    """By default odometry if there are headings, and otherwise a random walk."""
    noise: NoiseSpec = NoiseSpec()
    """How uncertain the motion is."""
    teleport: Probability = 1e-4
    """The chance in a step of being carried to anywhere."""
    max_rate: Annotated[float, Field(gt=0, le=1000)] = 10.0
    """The most steps that odometry takes in a second."""
    mode_radius: Length | None = None
    """How far from its peak the pose's mode may reach. 1 m by default, or 3 cells if more."""
    zones: dict[Name, Box | Annotated[list[Point], Field(min_length=3)]] = {}
    """Named boxes or polygons, reported as groups."""

    @property
    def by_odometry(self) -> bool:
        return self.motion == "odometry" if self.motion else self.headings > 1
