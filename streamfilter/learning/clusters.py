"""k-means, beside centres that are already taken, to give states their first meaning."""

import math

import numpy as np

from streamfilter.common.arrays import Array, Indices

MOST_POINTS = 10_000
_ROUNDS = 20
_BLOCK = 1 << 14


def standardised(features: Array, trim: float) -> Array:
    """Clip a share off both ends of each column and scale it. A gap repeats the last value."""
    columns = []
    for column in features.T:
        present = ~np.isnan(column)
        values = column[present]
        low, high = np.quantile(values, [trim, 1 - trim])
        values = values.clip(low, high) if low < high else values
        scaled = (values - values.mean()) / (values.std() or 1.0)
        columns.append(scaled[np.maximum(np.cumsum(present) - 1, 0)])
    return np.stack(columns, axis=1)


def cluster(points: Array, count: int, held: Array, rng: np.random.Generator) -> Array:
    """Return `count` new centres, seeded by greedy k-means++."""
    if len(points) > MOST_POINTS:
        points = rng.choice(points, MOST_POINTS, replace=False)
    # A little noise lets there be more clusters than distinct points.
    points = points + rng.normal(0.0, 1e-3, points.shape)
    centres = list(held)
    reach = _distances(points, held).min(axis=1, initial=1e12)
    for _ in range(count):
        tried = rng.choice(points, 2 + int(math.log(count)), p=reach / reach.sum())
        reaches = np.minimum(_distances(points, tried), reach[:, None])
        best = reaches.sum(axis=0).argmin()
        centres.append(tried[best])
        reach = reaches[:, best]
    result = np.array(centres)
    for _ in range(_ROUNDS):
        owners = nearest(points, result)
        sizes = np.bincount(owners, minlength=len(result))
        sums = np.stack([np.bincount(owners, each, len(result)) for each in points.T], axis=1)
        moving = (sizes > 0) & (np.arange(len(result)) >= len(held))
        result[moving] = sums[moving] / sizes[moving, None]
    return result[len(held) :]


def nearest(points: Array, centres: Array) -> Indices:
    blocks = (points[first : first + _BLOCK] for first in range(0, len(points), _BLOCK))
    return np.concatenate([_distances(block, centres).argmin(axis=1) for block in blocks])


def _distances(points: Array, centres: Array) -> Array:
    squares = (points**2).sum(axis=1)[:, None] + (centres**2).sum(axis=1)
    return np.asarray(np.maximum(squares - 2 * points @ centres.T, 1e-300))
