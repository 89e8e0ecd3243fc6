"""Log-likelihoods of what a robot sees, for every pose on a grid.

`centres` is (2, C): the cells' x and y. `layers` is (H, 3): each heading layer's offset from those
centres, and its heading. `out` is (H, C). Each term has a floor, for a view that is simply wrong.
"""

import math

import numpy as np
from numpy.typing import NDArray

from streamfilter.common.arrays import Array, Indices, Mask
from streamfilter.kernels.jit import inline, kernel


@kernel
def add_landmark(
    centres: Array,
    layers: Array,
    landmark: tuple[float, float],
    ranges: tuple[float, float],
    range_weight: float,
    bearing: float,
    bearing_variance: float,
    cell_variance: float,
    peak: float,
    floor: float,
    out: Array,
) -> None:
    """Score one sighting, whose distance is either of `ranges`.

    A range that is absent has weight 0, and a bearing that is absent has infinite variance.
    """
    xs, ys = centres[0], centres[1]
    for layer in range(len(layers)):
        x, y = landmark[0] - layers[layer, 0], landmark[1] - layers[layer, 1]
        cos, sin = math.cos(layers[layer, 2] + bearing), math.sin(layers[layer, 2] + bearing)
        row = out[layer]
        # Cells are in rows from below, and only a band of rows can rise above the floor.
        low, high = _band(ranges, range_weight, sin, bearing_variance, cell_variance, peak - floor)
        first, last = _first_from(ys, y - high), _first_from(ys, y - low)
        for outside in row[:first], row[last:]:
            for cell in range(len(outside)):
                outside[cell] += floor
        near_x, near_y, near = xs[first:last], ys[first:last], row[first:last]
        for cell in range(len(near)):
            dx, dy = x - near_x[cell], y - near_y[cell]
            squared = dx * dx + dy * dy + 1e-12
            distance = math.sqrt(squared)
            miss = min(abs(distance - ranges[0]), abs(distance - ranges[1]))
            # Half the squared chord between the landmark and where the bearing would put it.
            aside = (distance - cos * dx - sin * dy) * distance
            log = peak - range_weight * miss * miss
            log -= aside / (bearing_variance * squared + cell_variance)
            near[cell] += log if log > floor else floor


@inline
def _band(
    ranges: tuple[float, float],
    range_weight: float,
    sin: float,
    bearing_variance: float,
    cell_variance: float,
    depth: float,
) -> tuple[float, float]:
    """Bound the landmark's offset in y, where the log-likelihood is within `depth` of its peak."""
    slack = math.sqrt(max(depth, 0.0) / range_weight)
    least, most = max(min(ranges) - slack, 0.0), max(ranges) + slack
    if not most < math.inf:
        return -math.inf, math.inf
    chord = math.sqrt(2 * max(depth, 1e-9) * (bearing_variance * most**2 + cell_variance))
    return min(least * sin, most * sin) - chord, max(least * sin, most * sin) + chord


@inline
def _first_from(ascending: Array, value: float) -> int:
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ascending[middle] < value else (low, middle)
    return low


@kernel
def add_scan(
    sightlines: NDArray[np.uint16],
    directions: Indices,
    distances: NDArray[np.float32],
    sharpness: np.float32,
    cap: np.float32,
    scale: float,
    costs: NDArray[np.float32],
    out: Array,
) -> None:
    """Subtract `scale` times a scan's cost: how far its beams end from where a wall may be.

    `sightlines` is (directions, 3, C): the least and the most distance to a wall, and the cost of
    a beam that ends between them. `directions` and `distances` are (H, beams): where each beam
    ends, as seen from the centre of a cell in each layer. `costs` is (C,) scratch space.
    """
    zero = np.float32(0.0)
    for layer in range(len(out)):
        for cell in range(len(costs)):
            costs[cell] = zero
        for beam in range(directions.shape[1]):
            table, distance = sightlines[directions[layer, beam]], distances[layer, beam]
            least, most, base = table[0], table[1], table[2]
            for cell in range(len(costs)):
                short, long = np.float32(least[cell]) - distance, distance - np.float32(most[cell])
                miss = short if short > long else long
                miss = miss if miss > zero else zero
                cost = np.float32(base[cell]) + sharpness * miss * miss
                costs[cell] += cost if cost < cap else cap
        for cell in range(len(costs)):
            out[layer, cell] -= scale * costs[cell]


@kernel
def cast_rays(free: Mask, starts: Array, angles: Array, longest: float, out: Array) -> None:
    """Write (angles, starts) distances to the first pixel that is not free, or past `longest`.

    All lengths are in pixels. Each ray goes from one edge between pixels to the next.
    """
    rows, columns = free.shape
    for ray in range(len(angles)):
        cos, sin = math.cos(angles[ray]), math.sin(angles[ray])
        across, up = 1 / max(abs(cos), 1e-12), 1 / max(abs(sin), 1e-12)
        right, above = (1 if cos > 0 else -1), (1 if sin > 0 else -1)
        for start in range(starts.shape[1]):
            x, y = starts[0, start], starts[1, start]
            column, row = int(np.floor(x)), int(np.floor(y))
            next_column = across * (column + 1 - x if cos > 0 else x - column)
            next_row = up * (row + 1 - y if sin > 0 else y - row)
            distance = 0.0
            while (
                0 <= row < rows
                and 0 <= column < columns
                and free[row, column]
                and distance <= longest
            ):
                if next_column < next_row:
                    distance, column = next_column, column + right
                    next_column += across
                else:
                    distance, row = next_row, row + above
                    next_row += up
            out[ray, start] = distance
