"""A robot's motion on a grid of cells and headings, without a matrix and without smearing.

State h * C + c is cell c in heading layer h. Odometry has a frame of its own, in which the robot
stands at (x, y) cells and has turned by `turn` headings. A layer is one guess at how that frame
is rotated on the map, so all its states move alike: by whole cells, and by a remainder of under
half a cell that the frame implies (see `place_layers`). Nothing is rounded away or interpolated.

Noise spreads the belief to neighbouring cells and layers. Probabilities under logprob.TINY count as
0 here, which is exact so long as the move has a chance of a jump to anywhere.

    move: JUMP, POSITION_VARIANCE, HEADING_VARIANCE, the frame BEFORE (3), the frame AFTER (3)
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfilter.common.arrays import Array, Indices
from streamfilter.kernels import logprob
from streamfilter.kernels.chain import pull, push
from streamfilter.kernels.jit import implements, inline, kernel, subroutine
from streamfilter.kernels.simd import WIDTH, read, write

JUMP, POSITION_VARIANCE, HEADING_VARIANCE, BEFORE, AFTER, MOVE_WIDTH = 0, 1, 2, 3, 6, 9
EAST, NORTH, WEST, SOUTH = range(4)
VARIANCE_PER_PASS = 0.4  # in cells² or headings²; over 0.5 a cell would give more than it has

# Just off a half, so that round figures such as half a cell never fall on a tie.
_HALF = 0.5 - math.pi * 1e-8


class GridChain(NamedTuple):
    neighbours: NDArray[np.uint32]  # (4, C) by direction; a cell's own index where a wall is
    runs: Indices  # start and end of cells whose neighbours lie alike, and how far off those are
    headings: int
    span: float  # no shift is longer than this many cells


def grid_chain(neighbours: NDArray[np.uint32], headings: int, span: int) -> GridChain:
    cells = neighbours.shape[1]
    offsets = neighbours - np.arange(cells)
    starts = np.append(0, 1 + np.flatnonzero(np.diff(offsets).any(axis=0)))
    runs = np.vstack([starts, np.append(starts[1:], cells), offsets[:, starts]]).T.copy()
    return GridChain(neighbours, runs, headings, float(span))


@inline
def _nearest(value: float) -> float:
    return float(np.floor(value + _HALF))


@inline
def _rotated(frame: Array, rotation: int, headings: int) -> tuple[float, float]:
    angle = math.tau * (rotation % headings) / headings
    cos, sin = math.cos(angle), math.sin(angle)
    return cos * frame[0] - sin * frame[1], sin * frame[0] + cos * frame[1]


@kernel
def place_layers(step: Array, now: Array, cell: float, out: Array) -> None:
    """Write each layer's heading and its states' offset from their cells' centres, as (H, 3).

    `step` is the frame when the belief last moved, and `now` is the frame to place it at.
    """
    headings = len(out)
    for layer in range(headings):
        rotation = layer - int(_nearest(step[2]))
        step_x, step_y = _rotated(step, rotation, headings)
        x, y = _rotated(now, rotation, headings)
        out[layer, 0] = (x - _nearest(step_x)) * cell
        out[layer, 1] = (y - _nearest(step_y)) * cell
        out[layer, 2] = (rotation + now[2]) * math.tau / headings


@inline
def _hop(to: NDArray[np.uint32], old: Array, new: Array, ahead: bool) -> None:
    if ahead:
        logprob.fill(new, 0.0)
        for cell in range(len(new)):
            new[to[cell]] += old[cell]
    else:
        for cell in range(len(new)):
            new[cell] = old[to[cell]]


@subroutine
def _spread_cells(runs: Indices, share: float, old: Array, new: Array) -> None:
    kept = 1.0 - 4.0 * share
    for run in range(len(runs)):
        east, north, west, south = runs[run, 2], runs[run, 3], runs[run, 4], runs[run, 5]
        # What is written past the end of a run, the next run writes again.
        for k in range(runs[run, 0], runs[run, 1], WIDTH):
            across = read(old, k + east, 0.0) + read(old, k + west, 0.0)
            along = read(old, k + north, 0.0) + read(old, k + south, 0.0)
            write(new, k, kept * read(old, k, 0.0) + share * (across + along))


@subroutine
def _move_layer(
    chain: GridChain, dx: float, dy: float, variance: float, old: Array, new: Array, ahead: bool
) -> bool:
    """Shift a layer and blur it, using both arrays in turn. Return whether it ends up in `new`.

    It goes a cell at a time along a straight line, so that walls stop it.
    """
    scale = min(1.0, chain.span / max(abs(dx), abs(dy), 1.0))
    across = int(abs(dx) * scale)
    hops, blurs = across + int(abs(dy) * scale), math.ceil(variance / VARIANCE_PER_PASS)
    for count in range(hops + blurs):
        hop = count if ahead else hops + blurs - 1 - count
        if hop >= hops:
            _spread_cells(chain.runs, variance / (2 * blurs), old, new)
        else:
            sideways = (2 * hop * across + hops) % (2 * hops) + 2 * across >= 2 * hops
            way = (EAST if dx > 0 else WEST) if sideways else (NORTH if dy > 0 else SOUTH)
            _hop(chain.neighbours[way], old, new, ahead)
        old, new = new, old
    return (hops + blurs) % 2 == 1


@subroutine
def _move_layers(
    chain: GridChain, move: Array, vector: Array, out: Array, spare: Array, ahead: bool
) -> float:
    """Apply the odometry and the noise in position, and return the total probability.

    A layer is finished while it is in the processor's cache. Going back, it uses up `vector`
    instead of `spare`.
    """
    headings, cells = chain.headings, chain.neighbours.shape[1]
    before, after, total = move[BEFORE:AFTER], move[AFTER:], 0.0
    for rotation in range(headings):
        start = (rotation + int(_nearest(before[2]))) % headings * cells
        end = (rotation + int(_nearest(after[2]))) % headings * cells
        source, target = (start, end) if ahead else (end, start)
        given, layer = vector[source : source + cells], out[target : target + cells]
        work = spare[:cells] if ahead else given
        for cell in range(cells):
            work[cell] = value = logprob.plain_part(given[cell])
            total += value
        x0, y0 = _rotated(before, rotation, headings)
        x1, y1 = _rotated(after, rotation, headings)
        dx, dy = _nearest(x1) - _nearest(x0), _nearest(y1) - _nearest(y0)
        if not _move_layer(chain, dx, dy, move[POSITION_VARIANCE], work, layer, ahead):
            logprob.copy(work, layer)
    return total


@inline
def _encoded(value: float) -> float:
    return value if value >= logprob.TINY else logprob.ZERO


@subroutine
def _turn_and_jump(
    chain: GridChain, move: Array, total: float, vector: Array, out: Array, spare: Array
) -> None:
    """Apply the noise in heading, and the jump. `spare` may be `vector` itself.

    Both are symmetric, so this serves both directions.
    """
    cells, size = chain.neighbours.shape[1], len(out)
    passes = max(math.ceil(move[HEADING_VARIANCE] / VARIANCE_PER_PASS), 1)
    share, jump = move[HEADING_VARIANCE] / (2 * passes), move[JUMP]
    for count in range(passes):
        if count:
            logprob.copy(out, spare)
            vector, jump = spare, 0.0
        kept, given, landing = (1 - jump) * (1 - 2 * share), (1 - jump) * share, jump * total / size
        for start in range(0, size, cells):
            left, right = vector[(start + cells) % size :], vector[(start - cells) % size :]
            old, new = vector[start:], out[start:]
            for cell in range(cells):
                around = logprob.plain_part(left[cell]) + logprob.plain_part(right[cell])
                new[cell] = _encoded(
                    kept * logprob.plain_part(old[cell]) + given * around + landing
                )


@implements(push, GridChain)
def _push(chain: GridChain, move: Array, belief: Array, out: Array, spare: Array) -> float:
    total = _move_layers(chain, move, belief, spare, out, np.bool_(True))  # type: ignore[arg-type]
    _turn_and_jump(chain, move, total, spare, out, spare)
    return 0.0


@implements(pull, GridChain)
def _pull(chain: GridChain, move: Array, message: Array, out: Array, spare: Array) -> None:
    total = 0.0
    for k in range(len(message)):
        total += logprob.plain_part(message[k])
    _turn_and_jump(chain, move, total, message, spare, out)
    _move_layers(chain, move, spare, out, spare, np.bool_(False))  # type: ignore[arg-type]
    for k in range(len(out)):
        out[k] = _encoded(out[k])
