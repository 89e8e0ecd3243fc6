"""Starting points for the parameters that a config lacks, from a clustering of the readings."""

import math
from dataclasses import replace

import numpy as np

from streamfilter.common.arrays import Array, Indices
from streamfilter.learning.em import Candidate, Problem, expectation
from streamfilter.learning.labels import UNLABELLED
from streamfilter.learning.moves import typical_gap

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


MOST_RESTARTS = 10
RESTART_BUDGET = 2_000_000  # readings x hidden states x starts, by default
# Starts take turns: cluster single readings, or averages over this many, which shows states
# that differ only in how often, or how widely, their values come.
_WINDOWS = (1, 1, 5, 1, 25)
_TRIM = 0.005
_TRACE = 1e-6  # every state's weight on every reading, so that none starts with no data


def restarts(problem: Problem) -> int:
    """Return how many starts to try: one, unless chance decides what the states are."""
    count = len(problem.space.states)
    members = problem.labels.members if problem.labels else np.ones((1, count), np.bool_)
    named = members[members.sum(axis=1) == 1].any(axis=0).all()
    if problem.anchored or named or not problem.learned:
        return 1
    affordable = RESTART_BUDGET // (len(problem.dataset) * problem.space.size)
    return problem.options.restarts or min(max(affordable, 1), MOST_RESTARTS)


def guess(problem: Problem, attempt: int) -> Candidate:
    """Keep what is given, and take the rest from a first sorting of readings into states."""
    rng = np.random.default_rng([problem.options.seed, attempt])
    candidate, window = problem.origin, _WINDOWS[attempt % len(_WINDOWS)]
    if candidate.moves and problem.guesses_moves:
        # A floor gives way to what starts below it, so the guess must not.
        least = problem.move_floor * (len(candidate.initial) - 1)
        leaving = max(0.3 / window / typical_gap(problem.dataset), least)
        candidate = replace(candidate, moves=candidate.moves.guessed(leaving))
    if not any(each.unknown for each in problem.learned.values()):
        return candidate
    if problem.anchored:
        even = np.ones((len(problem.dataset), len(candidate.initial)))
        weights = expectation(problem, _filled(problem, candidate, even)).posteriors
    else:
        weights = _clustered(problem, _features(problem, window, attempt), rng)
    return _filled(problem, candidate, weights + _TRACE / len(weights))


def _filled(problem: Problem, candidate: Candidate, weights: Array) -> Candidate:
    sensors = {}
    for name, (values, floor, unknown) in problem.learned.items():
        if unknown:
            sensor = candidate.sensor(name)
            present = ~np.isnan(values).reshape(len(values), -1).all(axis=1)
            made = sensor.guess(problem.space, values[present], weights[present], floor)
            sensors[name] = sensor.replaced({key: made[key] for key in unknown})
    return candidate.with_sensors(sensors)


def _features(problem: Problem, window: int, attempt: int) -> Array:
    columns = []
    for name, learned in problem.learned.items():
        sensor = problem.origin.sensor(name)
        # Untrimmed, a glitch may get a state of its own; trimmed, a rare state may get none.
        trim = min(max(sensor.outliers, _TRIM * (attempt % 2 == 0)), 0.25)
        columns.append(standardised(sensor.features(learned.values), trim))
    features = np.hstack(columns)
    if window == 1:
        return features
    from scipy.ndimage import uniform_filter1d

    level = uniform_filter1d(features, window, axis=0)
    return np.hstack([level, uniform_filter1d(np.abs(features - level), window, axis=0)])


def _clustered(problem: Problem, features: Array, rng: np.random.Generator) -> Array:
    """Split each label's readings among its states, and give the other states what is left."""
    count = len(problem.space.states)
    weights, centres = np.zeros((len(features), count)), np.full((count, features.shape[1]), np.nan)

    def assign(rows: Indices, states: Indices) -> None:
        known = ~np.isnan(centres[states, 0])
        held, free = states[known], states[~known]
        if len(rows) and len(free):
            centres[free] = rng.permutation(cluster(features[rows], len(free), centres[held], rng))
        if len(rows):
            weights[rows, states[nearest(features[rows], centres[states])]] = 1.0

    if problem.labels:
        for code in np.argsort(problem.labels.members.sum(axis=1), kind="stable"):
            states = np.flatnonzero(problem.labels.members[code])
            assign(np.flatnonzero(problem.codes == code), states)
    assign(np.flatnonzero(problem.codes == UNLABELLED), np.arange(count))
    return weights
