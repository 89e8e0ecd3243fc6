"""The states of a grid: every free cell of a floor, at every heading."""

import hashlib
import math
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import overload

import numpy as np
from numpy.typing import NDArray

from streamfilter.common import limits
from streamfilter.common.arrays import Array, Indices, Mask
from streamfilter.common.errors import SpecError, at
from streamfilter.model.transition import Transition
from streamfilter.robot.kernels import diffusion
from streamfilter.robot.kernels.diffusion import EAST, NORTH, SOUTH, WEST
from streamfilter.robot.maps import Raster, Rectangle, read_map
from streamfilter.robot.spec import GridSpec


def shape_of(box: Rectangle, cell: float) -> tuple[int, int]:
    """Return the rows and columns of cells whose centres lie in the box."""
    return math.ceil((box[3] - box[1]) / cell - 0.5), math.ceil((box[2] - box[0]) / cell - 0.5)


class Floor:
    """A cell is free if its centre is, and joins a neighbour if the line between them is."""

    def __init__(self, raster: Raster, box: Rectangle, cell: float) -> None:
        self.raster, self.box, self.cell = raster, box, cell
        self.diagonal = math.hypot(box[2] - box[0], box[3] - box[1])
        rows, columns = shape_of(box, cell)
        xs = box[0] + cell * (np.arange(columns) + 0.5)
        ys = box[1] + cell * (np.arange(rows) + 0.5)
        self.free: Mask = raster.free_at(xs[None, :], ys[:, None])  # [row, column], from below
        row, column = np.nonzero(self.free)
        if not len(row):
            raise SpecError("has no free cell. Use a smaller `cell`, or check `bounds`.")
        self.centres: Array = np.array([xs[column], ys[row]])
        self.neighbours = self._neighbours(row, column)

    def __len__(self) -> int:
        return int(self.centres.shape[1])

    @cached_property
    def around(self) -> NDArray[np.uint32]:
        """(8, cells): the neighbours, then the diagonal ones."""
        sides = self.neighbours
        return np.array([*sides, *(sides[(way + 1) % 4][sides[way]] for way in range(4))])

    def within(self, corners: Array) -> Indices:
        """Return the cells whose centres lie in a polygon, by counting crossings of its sides."""
        x, y = self.centres
        inside = np.zeros(len(self), bool)
        for (x0, y0), (x1, y1) in zip(corners, np.roll(corners, 1, axis=0)):
            if y0 != y1:
                inside ^= ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0))
        return np.flatnonzero(inside)

    def _neighbours(self, row: Indices, column: Indices) -> NDArray[np.uint32]:
        own = np.arange(len(self))
        number = np.full(np.add(self.free.shape, 1), -1, np.int32)
        number[row, column] = own
        table = np.tile(own.astype(np.uint32), (4, 1))
        x, y = self.centres
        stops = np.arange(0, min(self.cell, self.raster.span), self.raster.resolution / 2)[1:]
        for way, back, up, right in ((EAST, WEST, 0, 1), (NORTH, SOUTH, 1, 0)):
            other = number[row + up, column + right]
            joined = other >= 0
            for stop in stops:
                joined &= self.raster.free_at(x + right * stop, y + up * stop)
            table[way, joined] = other[joined]
            table[back, other[joined]] = own[joined]
        return table


Pose = tuple[float, float, float]
# Where odometry says that the robot is, in cells and headings: see kernels/diffusion.py.
Frame = Sequence[float]
START: Frame = (0.0, 0.0, 0.0)
NAMES_KEPT = 4096  # the likeliest cells of one result are mostly those of the next


def wrapped(angle: float) -> float:
    """Return the same direction, from -pi to pi."""
    return math.remainder(angle, math.tau)


class Lattice(Sequence[str]):
    """The states' names, made when asked for: "x,y" in metres, then the heading in degrees."""

    def __init__(self, floor: Floor, headings: int) -> None:
        self.floor, self.headings = floor, headings
        self.turn = math.tau / headings  # between two headings
        self._cells = len(floor)
        self._decimals = max(3, 2 - math.floor(math.log10(floor.cell)))
        degrees = [f",{round(360 * layer / headings, 2):g}" for layer in range(headings)]
        self._endings = degrees if headings > 1 else [""]
        self._cell_name = lru_cache(NAMES_KEPT)(self._spelled)

    def __len__(self) -> int:
        return self._cells * self.headings

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if isinstance(index, slice):
            return [self[each] for each in range(len(self))[index]]
        layer, cell = divmod(index, self._cells)
        return self._cell_name(cell) + self._endings[layer]

    def _spelled(self, cell: int) -> str:
        x, y = (round(each, self._decimals) + 0.0 for each in self.floor.centres[:, cell].tolist())
        return f"{x:.12g},{y:.12g}"

    @property
    def identity(self) -> str:
        """A digest of the cells, the walls between them and the headings."""
        content = self.floor.centres.tobytes() + self.floor.neighbours.tobytes()
        return f"{hashlib.sha256(content).hexdigest()} {self.headings}"

    def layers(self, step: Frame = START, now: Frame = START) -> Array:
        """Return (headings, 3): each layer's offset from the cells' centres, and its heading."""
        out = np.empty((self.headings, 3))
        diffusion.place_layers(np.array(step), np.array(now), self.floor.cell, out)
        return out

    def pose(self, state: int) -> Pose:
        layer, cell = divmod(state, self._cells)
        x, y = self.floor.centres[:, cell].tolist()
        return x, y, layer * self.turn

    def nearest(self, pose: Pose) -> int:
        x, y = self.floor.centres
        layer = round(pose[2] / self.turn) % self.headings
        return layer * self._cells + int(np.hypot(x - pose[0], y - pose[1]).argmin())

    def states_in(self, cells: Indices) -> Indices:
        return (np.arange(self.headings)[:, None] * self._cells + cells).ravel()

    def heat(self, probabilities: Array) -> Array:
        """Return the probability of each cell as [row, column], from below. Walls have 0."""
        picture = np.zeros(self.floor.free.shape)
        picture[self.floor.free] = probabilities.reshape(self.headings, -1).sum(axis=0)
        return picture


STATES = 4_000_000
CELLS = 25_000_000  # walls included
SMOOTHED_STATES = 20_000  # each entry of lag costs about one more step
BUFFER_BYTES = 48e6  # a checkpoint writes the whole buffer
LARGE_BUFFER_BYTES = 160e6  # spent only to keep a few entries for late readings
ENTRY_BYTES = 16  # for each state: its belief and its evidence


def default_lag(states: int) -> int:
    return 10 if states <= SMOOTHED_STATES else 0


def default_buffer(states: int) -> int:
    entry = ENTRY_BYTES * states
    return int(max(min(BUFFER_BYTES // entry, 32), min(LARGE_BUFFER_BYTES // entry, 4), 2))


def lay_out(spec: GridSpec, lag: int | None, buffer: int | None) -> Lattice:
    """Cut the floor into cells, unless there would be too many."""
    if spec.map is not None:
        with at("map"):
            raster = read_map(spec.map)
    elif spec.bounds is not None:
        raster = Raster.open_floor(spec.bounds)
    else:
        raise SpecError("has no floor. Add `bounds: [xmin, ymin, xmax, ymax]` or `map: FILE`.")
    box: Rectangle = spec.bounds or raster.box
    cells = math.prod(shape_of(box, spec.cell))
    if spec.map is None or cells > CELLS:
        _check_size(cells * spec.headings, lag, buffer)
    lattice = Lattice(Floor(raster, box, spec.cell), spec.headings)
    _check_size(len(lattice), lag, buffer)
    return lattice


def _check_size(states: int, lag: int | None, buffer: int | None) -> None:
    entries = buffer or max((lag or 0) + 1, default_buffer(max(states, 1)))
    needed = (entries + 1) * ENTRY_BYTES * states
    if states > STATES or needed > limits.STREAM_BYTES:
        raise SpecError(
            f"has {states:,} states, and with a buffer of {entries:,} entries would need "
            f"{needed / 1e6:,.0f} MB for each stream. The limits are {STATES:,} states and "
            f"{limits.STREAM_BYTES / 1e6:,.0f} MB. Use a larger `cell`, or less of `headings`, "
            "`bounds`, `lag` or `buffer`."
        )


def lattice_of(transition: Transition) -> Lattice | None:
    """Return where the states lie, if they are a grid's."""
    return transition.states if isinstance(transition.states, Lattice) else None
