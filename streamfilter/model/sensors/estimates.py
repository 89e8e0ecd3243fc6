"""Maximum-likelihood estimates from weighted data, within floors.

A floor is a constraint, not a prior: it leaves every estimate above it untouched, and an EM step
within it still cannot lower the likelihood. It gives way to a parameter that starts below it.
"""

import math

import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.kernels.densities import sum_moments

NO_DATA = 1e-8  # an expected count under this teaches nothing
# Keeps a probability from underflowing to a zero that nobody asked for.
LEAST_PROBABILITY = 1e-12


def least_probability(count: float, outcomes: int, labelled: bool) -> float:
    """Return the floor for a distribution. What labels never showed counts as half seen."""
    return 0.5 / (count + outcomes) if labelled else LEAST_PROBABILITY


def shares(counts: Array, current: Array, floor: float) -> Array:
    """Normalise the last axis. Zeros in `current` stay, as does a row that has no counts."""
    seen = counts.sum(axis=-1, keepdims=True) > NO_DATA
    counts, least = np.where(seen, counts, current), np.minimum(current, floor)
    held = np.zeros(counts.shape, bool)
    while True:
        free = np.where(held, 0.0, counts)
        room = 1.0 - (least * held).sum(axis=-1, keepdims=True)
        result = np.where(held, least, free * (room / free.sum(axis=-1, keepdims=True)))
        under = result < least * (1 - 1e-9)
        if not under.any():
            return result
        held |= under


def weighted_moments(centres: Array, values: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Return each column's total weight, mean and variance. `centres` lie near the means."""
    sums = np.zeros((3, len(centres)))
    sum_moments(centres, values, weights, sums)
    shift, square = sums[1:] / np.maximum(sums[0], 1e-300)
    if (shift * shift > 1e4 * (square - shift * shift)).any():
        # The variance drowned in a long move of the mean, so sum again from where it landed.
        centres, sums[:] = centres + shift, 0.0
        sum_moments(centres, values, weights, sums)
        shift, square = sums[1:] / np.maximum(sums[0], 1e-300)
    return sums[0], centres + shift, np.maximum(square - shift * shift, 0.0)


def weighted_quantiles(values: Array, weights: Array, levels: Array) -> Array:
    """Return (K, levels): the quantiles of `values` under each column of `weights`."""
    order = np.argsort(values)
    totals = (np.cumsum(column[order]) for column in weights.T)
    return values[order[[np.searchsorted(total, levels * total[-1]) for total in totals]]]


def robust_moments(values: Array, weights: Array) -> tuple[Array, Array]:
    """Return what a normal's mean and standard deviation would be, going by its quantiles."""
    low, middle, high = weighted_quantiles(values, weights, np.array([0.16, 0.5, 0.84])).T
    return middle, (high - low) / 2


def least_spread(values: Array) -> float:
    """Return the floor for a standard deviation, in scale with a sensor's values.

    The scale is the typical change between readings, which neither a glitch nor the distance
    between states inflates. Rounded values are no more exact than their rounding.
    """
    values = values[~np.isnan(values)]
    changes = np.abs(np.diff(values))
    if not changes.any():
        return 1e-3 * (float(np.abs(values).max(initial=0.0)) or 1.0)
    typical = float(np.median(changes[changes > 0]))
    rounding = float(changes[changes > 0].min()) / math.sqrt(12)
    return max(1e-3 * typical, min(rounding, 0.1 * typical))


def floored(spread: Array, current: Array, floor: Array) -> Array:
    return np.maximum(spread, np.minimum(floor, current))
