"""Finding the strongest mode of a belief, so that a pose is never a mean between two."""

import math

import numpy as np
from numpy.typing import NDArray

from streamfilter.common.arrays import Array, Indices
from streamfilter.kernels import logprob
from streamfilter.kernels.jit import kernel, subroutine

FOOT = 1e-3  # a mode ends where it has fallen to this share of its peak
RIPPLE = 2.0  # or where the belief has risen again by this factor: that is the next mode
MODES_TRIED = 8


@subroutine
def _flood(
    weights: Array,
    around: NDArray[np.uint32],
    points: Array,
    radius: float,
    levels: Array,
    members: Indices,
) -> int:
    """List the unclaimed places downhill from the highest one. A level above 0 is a claim."""
    peak, top = 0, -1.0
    for place in range(len(weights)):
        if weights[place] > top and levels[place] == 0.0:
            peak, top = place, weights[place]
    if top <= 0.0:
        return 0
    members[0], levels[peak] = peak, top
    count, done = 1, 0
    while done < count:
        place = members[done]
        done += 1
        for direction in range(len(around)):
            near = around[direction, place]
            dx, dy = points[0, near] - points[0, peak], points[1, near] - points[1, peak]
            if (
                levels[near] == 0.0
                and FOOT * top < weights[near] <= RIPPLE * levels[place]
                and dx * dx + dy * dy <= radius * radius
            ):
                members[count], levels[near] = near, min(weights[near], levels[place])
                count += 1
    return count


@kernel
def strongest(
    weights: Array,
    around: NDArray[np.uint32],
    points: Array,
    radius: float,
    levels: Array,
    members: Indices,
) -> tuple[int, int]:
    """Return the slice of `members` that lists the heaviest mode, its peak first.

    `around` is (directions, places): each place's neighbours. `points` is (2, places), and a mode
    reaches at most `radius` from its peak. `levels` is scratch space.
    """
    logprob.fill(levels, 0.0)
    unclaimed = 0.0
    for place in range(len(weights)):
        unclaimed += weights[place]
    best, heaviest, start = (0, 1), 0.0, 0
    for _ in range(MODES_TRIED):
        end = start + _flood(weights, around, points, radius, levels, members[start:])
        mass = 0.0
        for index in range(start, end):
            mass += weights[members[index]]
        if mass > heaviest:
            best, heaviest = (start, end), mass
        unclaimed, start = unclaimed - mass, end
        if unclaimed <= heaviest:
            break
    return best


@kernel
def moments(
    table: Array, layers: Indices, cells: Indices, places: Array, centres: Array
) -> tuple[float, float, float, float, float, float, int]:
    """Summarise the states of `table` (H, C) that lie in these layers and cells.

    Return their mass, mean x, y and heading, the variances of position and heading, and the cell
    nearest to the mean. `places` and `centres` are as in pose.py.
    """
    # Sums are taken about the peak, so that a far origin costs no digits.
    peak_x, peak_y, peak_heading = centres[0, cells[0]], centres[1, cells[0]], places[layers[0], 2]
    mass = x = y = turn = squares = turn_squares = 0.0
    for layer in layers:
        turned = (places[layer, 2] - peak_heading + math.pi) % math.tau - math.pi
        for cell in cells:
            weight = table[layer, cell]
            dx = centres[0, cell] - peak_x + places[layer, 0]
            dy = centres[1, cell] - peak_y + places[layer, 1]
            mass, turn = mass + weight, turn + weight * turned
            x, y = x + weight * dx, y + weight * dy
            squares += weight * (dx * dx + dy * dy)
            turn_squares += weight * turned * turned
    x, y, turn = x / mass, y / mass, turn / mass
    variance, turn_variance = squares / mass - x * x - y * y, turn_squares / mass - turn * turn
    x, y = x + peak_x, y + peak_y
    nearest, least = cells[0], math.inf
    for cell in cells:
        squared = (centres[0, cell] - x) ** 2 + (centres[1, cell] - y) ** 2
        if squared < least:
            nearest, least = cell, squared
    return mass, x, y, peak_heading + turn, variance, turn_variance, nearest


@kernel
def upset(belief: Array, evidence: Array) -> tuple[float, float]:
    """Return the evidence's misfit and its gain. Both inputs are encoded.

    The misfit is how many times better a random state explains it than the belief did. The gain
    is how many times likelier it has made the states that are now believed in. `belief` has
    already weighed it, so belief / evidence is proportional to the belief before.
    """
    before = anywhere = believed = 0.0
    for k in range(len(belief)):
        likelihood = evidence[k] if evidence[k] > 0.0 else logprob.TINY
        before += logprob.plain_part(belief[k]) / likelihood
        believed += logprob.plain_part(belief[k]) * likelihood
        anywhere += likelihood
    return before * anywhere / len(belief), before * believed
