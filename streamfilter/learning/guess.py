"""Starting points for the parameters that a config lacks."""

from dataclasses import replace

import numpy as np

from streamfilter.common.arrays import Array, Indices
from streamfilter.learning.clusters import cluster, nearest, standardised
from streamfilter.learning.em import expectation
from streamfilter.learning.labels import UNLABELLED
from streamfilter.learning.moves import typical_gap
from streamfilter.learning.problem import Candidate, Problem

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
