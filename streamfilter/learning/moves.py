"""Learning how states move: a class for each way that a config can say it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from streamfilter.common import limits
from streamfilter.common.arrays import Array, Indices
from streamfilter.common.errors import Place
from streamfilter.model.clocks import Clock, ContinuousClock
from streamfilter.model.hmm import Hmm
from streamfilter.model.sensors.estimates import floored, least_probability, shares
from streamfilter.model.spec import HmmSpec
from streamfilter.model.transition import Transition
from streamfilter.model.transitions.dense import Continuous, Dense, SecondOrder
from streamfilter.offline.dataset import Dataset


@dataclass(frozen=True)
class Moves(ABC):
    """`table` has [from, to] as its last two axes. Its zeros stay zero."""

    space: Transition
    table: Array

    @abstractmethod
    def transition(self) -> Transition: ...

    @abstractmethod
    def improved(self, counts: Array, floor: float) -> Self:
        """Take the M-step, from the expected moves of one unit of the clock."""

    @abstractmethod
    def written(self, spec: HmmSpec) -> dict[Place, Array]:
        """Return the tables by their place in the config."""

    def guessed(self, leaving: float) -> Self:
        """Forget all but the zeros: states are left at this rate, for any other alike."""
        stay = np.eye(self.table.shape[-1])
        table = (self.table > 0) * ((1 - leaving) * stay + leaving * self._elsewhere())
        return replace(self, table=table / table.sum(axis=-1, keepdims=True))

    def reordered(self, order: Indices) -> Self:
        return replace(self, table=self.table[..., order, :][..., order])

    def _elsewhere(self) -> Array:
        edges = (self.table > 0) * (1 - np.eye(self.table.shape[-1]))
        return np.asarray(edges / np.maximum(edges.sum(axis=-1, keepdims=True), 1))


class Matrices(Moves):
    """A matrix for no action, and then one for each action."""

    def transition(self) -> Transition:
        return Dense(self.space.states, self.table, self.space.clock)

    def improved(self, counts: Array, floor: float) -> Self:
        return replace(self, table=shares(counts, self.table, floor))

    def written(self, spec: HmmSpec) -> dict[Place, Array]:
        places = [("transition",), *(("actions", name) for name in spec.actions)]
        tables: dict[Place, Array] = dict(zip(places, self.table))
        if spec.actions and spec.transition is None:
            del tables["transition",]  # with no action, nothing moves
        return tables


class Pairs(Moves):
    """[before, from, to], for a second-order model."""

    def transition(self) -> Transition:
        return SecondOrder(self.space.states, self.table, self.space.clock)

    def improved(self, counts: Array, floor: float) -> Self:
        triples = np.einsum("bcct->bct", counts.reshape((len(self.table),) * 4))
        return replace(self, table=shares(triples, self.table, floor))

    def written(self, spec: HmmSpec) -> dict[Place, Array]:
        return {("transition",): self.table}

    def reordered(self, order: Indices) -> Self:
        return replace(self, table=self.table[np.ix_(order, order, order)])


class Rates(Moves):
    """Moves per second, with zeros on the diagonal."""

    def transition(self) -> Transition:
        return Continuous(self.space.states, self.table - np.diag(self.table.sum(axis=1)))

    def improved(self, counts: Array, floor: float) -> Self:
        seconds = counts[0].sum(axis=1, keepdims=True) * _seconds(self.transition().clock)
        rates = floored(counts[0] / np.maximum(seconds, 1e-300), self.table, np.array(floor))
        seen = (seconds > 1e-12 * seconds.sum()) & (self.table > 0)
        return replace(self, table=np.where(seen, np.minimum(rates, 1e12), self.table))

    def written(self, spec: HmmSpec) -> dict[Place, Array]:
        return {("rates",): self.table}

    def guessed(self, leaving: float) -> Self:
        return replace(self, table=leaving * self._elsewhere())


def moves_of(model: Hmm) -> Moves | None:
    """Return the model's moves, unless a map fixes them or they are too many to count."""
    space: Any = model.transition
    if model.spec.graph or model.spec.grid or space.size > limits.DENSE_STATES:
        return None
    if isinstance(space, Continuous):
        return Rates(space, np.maximum(space.generator, 0.0))
    if isinstance(space, SecondOrder):
        return Pairs(space, space.table)
    return Matrices(space, space.matrices)


def typical_gap(dataset: Dataset) -> float:
    """Return the usual steps, or seconds, between readings."""
    return float(np.median(_gaps(dataset)))


def least_move(dataset: Dataset, states: int, labelled: bool) -> float:
    """Return the floor for a move's probability in a step, or its rate in a second."""
    return least_probability(len(dataset), states, labelled) / float(_gaps(dataset).mean())


def _gaps(dataset: Dataset) -> Array:
    if dataset.is_even or not dataset.moves[:, 0].any():
        return np.ones(1)
    return np.asarray(dataset.moves[dataset.moves[:, 0] > 0, 0] * _seconds(dataset.clock))


def _seconds(clock: Clock) -> float:
    return clock.unit if isinstance(clock, ContinuousClock) else 1.0
