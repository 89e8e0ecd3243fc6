"""What every kind of transition provides, and how it or a config adds fields to results."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from streamfilter.common.arrays import Array, Indices, Mask
from streamfilter.common.errors import Rejected, SpecError, at
from streamfilter.kernels import online
from streamfilter.kernels.chain import Chain
from streamfilter.kernels.online import Ring
from streamfilter.model.clocks import Clock, Cursor
from streamfilter.model.states import StateMap

if TYPE_CHECKING:
    from streamfilter.model.hmm import Hmm

Fields = dict[str, Any]


class Estimate(NamedTuple):
    """The arrays behind one result. `cursor` and `ring` stand just as that result left them."""

    ts: float
    cursor: Cursor
    ring: Ring
    values: list[Any] | None  # the last reading's, for each channel; None if there was no reading
    impossible: bool
    filtered: Array
    smoothed: Array | None


class Reporter(ABC):
    @abstractmethod
    def report(self, estimate: Estimate, fields: Fields) -> None:
        """Add optional fields. What is put inside `smoothed` and `predicted` joins those."""

    def coast(self, cursor: Cursor, fields: Fields) -> None:
        """Amend the last result's fields for a reading that left the belief alone.

        Their values belong to that result too: replace them rather than changing them.
        """


class Sample(NamedTuple):
    """A simulated reading."""

    ts: float  # epoch seconds
    state: str  # the true one
    reading: dict[str, Any]  # as the `in` topic takes it, but for `ts`
    truth: dict[str, Any]  # what else is true, such as a robot's pose


class Transition(ABC):
    """A set of states, the clock that times their moves, and the chain that makes them."""

    states: Sequence[str]  # as users see them
    clock: Clock
    order = 1
    dense = False  # whether it is kept as a full matrix
    move_width = 2
    controls: tuple[str, ...] = ()  # the keys of a reading that steer it
    actions: tuple[str, ...] = ()  # the values of `action`. A move counts them from 1
    most_steps: int | None = None  # for one reading, where a move's cost grows with its length
    default_lag = 10
    default_buffer = 32
    natural_interval: float | None = None  # seconds between simulated readings, if it has a view

    @abstractmethod
    def chain(self, longest: float) -> Chain:
        """Return a chain ready for any move whose first number is at most `longest`."""

    @abstractmethod
    def describe(self) -> str:
        """Say in a line what kind of transition this is."""

    @cached_property
    def state_map(self) -> StateMap:
        return StateMap(len(self.states), self.order)

    @cached_property
    def size(self) -> int:
        """How many hidden states there are."""
        return self.state_map.hidden

    @property
    def identity(self) -> Any:
        """Plain data that changes when stored beliefs would no longer mean the same states."""
        return [list(self.states), self.size]

    def edges(self, action: int = 0) -> tuple[Any, Array, Array] | None:
        """Return a sparse time step as T[i, j] = links[i, j] + jumps[i] * landing[j], or None."""
        return None

    def reaching(self, target: Mask, horizon: str) -> Array:
        """Return each state's probability of reaching the target within the horizon."""
        raise SpecError("cannot go with a second order or with odometry. Remove it.")

    def read_control(self, fields: Mapping[str, Any]) -> Any:
        """Return a reading's control as plain data, or raise Rejected."""
        return None

    def stated_belief(self, command: Mapping[str, Any]) -> Array:
        """Return the belief for a `set` command that has neither `state` nor `probs`."""
        raise Rejected("bad_command", 'set needs "state" or "probs"')

    def groups(self) -> dict[str, Indices]:
        """Return the groups that come with the states, such as a map's zones."""
        return {}

    def horizons(self, written: Sequence[str] | None) -> tuple[list[str], Array]:
        """Return the predictions' names, and their rows as kernels/online.py lays them out."""
        names = list(dict.fromkeys(self.clock.default_horizons if written is None else written))
        rows = np.zeros((len(names), online.HORIZON_HEAD + self.move_width))
        for index, name in enumerate(names):
            with at("predict", index):
                row = (0.0, index, *self.clock.horizon(name))
            rows[index, : len(row)] = row
        return names, rows

    def reporters(self, model: Hmm) -> list[Reporter]:
        """Return what adds this transition's own fields to live results."""
        return []

    def entry_fields(self, probabilities: Array, move: Array) -> dict[str, Any]:
        """Return its own fields for one entry, from the entry's distribution and its move."""
        return {}

    def simulate(
        self, model: Hmm, rng: np.random.Generator, start: float, interval: float
    ) -> Iterator[Sample] | None:
        """Return endless readings, if they cannot be drawn by following the chain."""
        return None

    def truth(self, state: int) -> dict[str, Any]:
        """Return what a simulation knows of a state besides its name."""
        return {}
