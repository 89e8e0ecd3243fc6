"""Baum-Welch: expected counts under the parameters, then parameters from those counts."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.common.errors import Failure
from streamfilter.learning.labels import UNLABELLED
from streamfilter.learning.problem import Candidate, Problem
from streamfilter.model.sensors.estimates import shares
from streamfilter.offline.inference import Expectation, expect, scores


class EmRun(NamedTuple):
    candidate: Candidate
    history: list[float]  # the log-likelihood at the start and after each iteration
    converged: bool
    posteriors: Array  # under the candidate, or the one before it


def baum_welch(
    problem: Problem, candidate: Candidate, report: Callable[[int, float], None]
) -> EmRun:
    """Iterate until the gain is under the tolerance. A step that would lose is not taken."""
    options, expected = problem.options, expectation(problem, candidate)
    history = [float(expected.log_likelihoods.sum())]
    for iteration in range(1, options.iterations + 1):
        proposed = _improved(problem, candidate, expected)
        if iteration < options.iterations:
            following = expect(proposed, problem.dataset, problem.allowed)
            total = -np.inf if len(following.impossible) else following.log_likelihoods.sum()
        else:  # no counts are needed, so going forward is enough
            totals, impossible = scores(proposed, problem.dataset, problem.allowed)
            following, total = expected, -np.inf if impossible.any() else totals.sum()
        gain = total - history[-1]
        if gain >= 0:
            candidate, expected = proposed, following
            history.append(float(total))
            report(iteration, float(total))
        if not gain >= max(options.tolerance, 0.0):
            return EmRun(candidate, history, True, expected.posteriors)
    return EmRun(candidate, history, False, expected.posteriors)


def expectation(problem: Problem, candidate: Candidate) -> Expectation:
    """Take the E-step, or raise Failure for the first row that the model rules out."""
    expected = expect(candidate, problem.dataset, problem.allowed)
    if len(expected.impossible):
        reading = int(expected.impossible[0])
        labelled = ", given its label and those before" * int(problem.codes[reading] != UNLABELLED)
        raise Failure(
            f"{problem.where(int(problem.dataset.updates.rows[reading]))}: is impossible under the "
            f"model{labelled}. Correct the row, or the zero in the config that rules it out."
        )
    return expected


def _improved(problem: Problem, candidate: Candidate, expected: Expectation) -> Candidate:
    moves, initial = candidate.moves, candidate.initial
    if moves and expected.counts is not None:
        moves = moves.improved(expected.counts, problem.move_floor)
    if problem.learns_initial:
        initial = shares(expected.prior_counts, initial, problem.initial_floor)
    sensors = {
        name: candidate.sensor(name).improved(problem.space, values, expected.posteriors, floor)
        for name, (values, floor, _) in problem.learned.items()
    }
    return replace(candidate.with_sensors(sensors), moves=moves, initial=initial)
