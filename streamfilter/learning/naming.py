"""Deciding which fitted state gets which name, where the likelihood cannot."""

from dataclasses import replace

import numpy as np

from streamfilter.common.arrays import Array, Indices
from streamfilter.learning.problem import Candidate, Problem


def best_order(problem: Problem, fitted: Candidate) -> Indices:
    """Return for each name the fitted state that deserves it.

    Names go to the states most like the parameters that were given for them. Where none were,
    they go in rising order of the first sensor. Labels and zeros hold names in place.
    """
    unchanged = np.arange(len(fitted.initial))
    if not problem.learned or len(problem.learned) < len(fitted.sensors):
        return unchanged
    labels = problem.labels.members.T if problem.labels else np.zeros((len(unchanged), 1))
    blocks = np.unique(labels, axis=0, return_inverse=True)[1].ravel()
    order = unchanged.copy()
    for block in np.flatnonzero(np.bincount(blocks) > 1):
        states = np.flatnonzero(blocks == block)
        order[states] = states[_order_within(problem, fitted, states)]
    return order if _interchangeable(problem, order) else unchanged


def reordered(candidate: Candidate, order: Indices) -> Candidate:
    if (order == np.arange(len(order))).all():
        return candidate
    sensors = {}
    for name in candidate.sensors:
        sensor = candidate.sensor(name)
        tables = sensor.values_of(candidate.space)
        sensors[name] = sensor.replaced({key: tables[key][order] for key in sensor.learned()})
    return replace(
        candidate.with_sensors(sensors),
        moves=candidate.moves and candidate.moves.reordered(order),
        initial=candidate.initial[order],
    )


def _order_within(problem: Problem, fitted: Candidate, states: Indices) -> Indices:
    if not problem.anchored:
        first = fitted.sensor(next(iter(problem.learned)))
        return np.argsort(first.ranking(problem.space)[states], kind="stable")
    unlike = sum(_unlike(problem, fitted, name, states) for name in problem.learned)
    unchanged = np.arange(len(states))
    if (np.argmin(unlike, axis=1) == unchanged).all():
        return unchanged
    from scipy.optimize import linear_sum_assignment

    # A tie goes to the name that a state has.
    order: Indices = linear_sum_assignment(unlike - 1e-9 * np.eye(len(states)))[1]
    return order


def _unlike(problem: Problem, fitted: Candidate, name: str, states: Indices) -> Array:
    """Return [given, fitted] squared distances between states, as this sensor sees them."""
    if not problem.locates(name):
        return np.zeros((len(states), len(states)))
    before, after = (
        each.sensor(name).profile(problem.space)[states] for each in (problem.origin, fitted)
    )
    if problem.learned[name].unknown:  # the rest of `before` is placeholders
        before, after = before[:, :1], after[:, :1]
    distances = ((before[:, None] - after) ** 2).sum(axis=2)
    return np.asarray(distances / (np.vstack([before, after]).var(axis=0).sum() or 1.0))


def _interchangeable(problem: Problem, order: Indices) -> bool:
    """Whether the states can trade names without going against what the config says."""
    origin, zeros_only = problem.origin, problem.anchored or problem.options.fresh
    if origin.moves is None:
        return False
    pairs = [
        (origin.moves.table, origin.moves.reordered(order).table, zeros_only),
        (origin.initial, origin.initial[order], zeros_only and problem.learns_initial),
    ]
    return all(
        np.array_equal(a > 0, b > 0) if loosely else np.allclose(a, b, rtol=1e-9, atol=0)
        for a, b, loosely in pairs
    )
