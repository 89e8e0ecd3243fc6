"""Baum-Welch: what stays the same in a fit, the parameters that change, and their iteration."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from streamfilter.common.arrays import Array, Mask
from streamfilter.common.errors import ConfigError, Failure, suggest
from streamfilter.learning.data import TrainingData, absent, lacks_moves
from streamfilter.learning.labels import UNLABELLED
from streamfilter.learning.moves import Moves, least_move, moves_of
from streamfilter.learning.options import Options
from streamfilter.model.sensor import Channel, Sensor
from streamfilter.model.sensors.estimates import least_probability, shares
from streamfilter.model.sensors.learnable import Learnable
from streamfilter.model.transition import Transition
from streamfilter.offline.dataset import Dataset
from streamfilter.offline.inference import Expectation, expect, scores


@dataclass(frozen=True)
class Candidate:
    """One set of parameters. Inference takes it in place of an Hmm."""

    space: Transition
    moves: Moves | None  # None if they are not learned
    initial: Array  # `prior` or `start`
    sensors: dict[str, Sensor]

    @cached_property
    def transition(self) -> Transition:
        return self.moves.transition() if self.moves else self.space

    @cached_property
    def prior(self) -> Array:
        return self.space.state_map.expand(self.initial)

    @cached_property
    def channels(self) -> list[Channel]:
        return [Channel(name, sensor, self.space) for name, sensor in self.sensors.items()]

    def sensor(self, name: str) -> Learnable:
        sensor = self.sensors[name]
        assert isinstance(sensor, Learnable)
        return sensor

    def with_sensors(self, sensors: dict[str, Learnable]) -> "Candidate":
        return replace(self, sensors=self.sensors | sensors)


class Learned(NamedTuple):
    """A sensor that is being fitted."""

    values: Array
    floor: Array
    unknown: list[str]  # the parameters that have to be guessed


def _trusting_labels(dataset: Dataset, allowed: Mask) -> Dataset:
    """Leave out a `set` that the label of the very next reading contradicts."""
    stated = dict(dataset.stated)
    for first, sequence in zip(dataset.firsts, dataset.owners[dataset.firsts]) if stated else ():
        if not (dataset.moves[first, 0] or (stated.get(sequence, 1) * allowed[first]).any()):
            del stated[sequence]
    return replace(dataset, stated=stated)


class Problem:
    def __init__(self, training: TrainingData, options: Options) -> None:
        self.given, self.model, dataset, self.labels, self.where = training
        self.dataset = dataset.unrolled()
        self.options, self.space = options, self.model.transition
        if not len(self.dataset):
            raise Failure("there are no readings to learn from.")
        self._check_keep()
        spec, count, labelled = self.model.spec, len(self.space.states), self.labels is not None
        self.codes, self.allowed = np.full(len(self.dataset), UNLABELLED), None
        if self.labels is not None:
            self.codes = self.labels.by_entry(self.dataset)
            self.allowed = np.vstack([self.labels.members, np.ones(count, np.bool_)])[self.codes]
            self.dataset = _trusting_labels(self.dataset, self.allowed)
        self.learned: dict[str, Learned] = {}
        sensors = dict(spec.sensors)
        for (name, sensor), values in zip(spec.sensors.items(), self.dataset.values):
            if isinstance(sensor, Learnable) and name not in options.keep:
                sensors[name] = self._enrol(name, sensor, values)
        moves = None if "transition" in options.keep else moves_of(self.model)
        self.guesses_moves = moves is not None and (options.fresh or lacks_moves(self.given))
        self.learns_initial = "start" not in options.keep and bool(spec.prior or spec.start)
        self.move_floor = least_move(self.dataset, count, labelled)
        self.initial_floor = least_probability(len(self.dataset.firsts), count, labelled)
        self.origin = Candidate(self.space, moves, self._initial(), sensors)

    @property
    def anchored(self) -> bool:
        """Whether some sensor already tells the states apart, and so says what they mean."""
        return any(self.locates(name) for name in self.origin.sensors)

    def locates(self, name: str) -> bool:
        if name not in self.learned:
            return name in self.options.keep or not isinstance(self.origin.sensors[name], Learnable)
        return self.origin.sensor(name).location not in self.learned[name].unknown

    def _check_keep(self) -> None:
        known = ["transition", "start", *self.given.sensors]
        for name in self.options.keep:
            if name not in known:
                raise ConfigError(f"there is no {name!r} to keep. {suggest(name, known)}")
            sensor = self.given.sensors.get(name)
            lacking = isinstance(sensor, Learnable) and absent(sensor)
            if lacking or (name == "transition" and lacks_moves(self.given)):
                raise ConfigError(f"{name!r} cannot be kept, as it lacks parameters. Write them.")

    def _enrol(self, name: str, sensor: Learnable, values: Array) -> Learnable:
        given: Any = self.given.sensors[name]
        unknown = sensor.learned() if self.options.fresh else absent(given)
        if np.isnan(values).all(axis=0).any():
            if unknown:
                raise Failure(f"the data has no value for the sensor {name!r}. Remove it.")
            return sensor
        if np.nanmax(np.abs(values)) > 1e150:
            reading = np.nanargmax(np.abs(values)) // values[0].size
            row = self.where(int(self.dataset.updates.rows[reading]))
            raise Failure(f"{row}: {name} is too large to learn from. List it under `missing`.")
        self.learned[name] = Learned(values, sensor.floor(values, self.labels is not None), unknown)
        return sensor.settled(None if absent(given) else self.space, values)

    def _initial(self) -> Array:
        count, initial = len(self.space.states), self.model.initial
        if not self.learns_initial:
            return initial
        if self.options.fresh:
            return np.asarray((initial > 0) / np.count_nonzero(initial))
        if self.model.spec.prior or self.given.start or self.guesses_moves:
            return initial
        # The config means a uniform prior one step earlier, so that is where to begin.
        matrices = getattr(self.space, "matrices", None)
        if matrices is None or self.space.order > 1:
            return initial
        return np.asarray(np.maximum(initial @ matrices[0], self.initial_floor / count))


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
