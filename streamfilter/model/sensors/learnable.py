"""Families that `fit` can learn, and the outliers that each of them may allow for."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from streamfilter.common.arrays import Array, Indices
from streamfilter.kernels.densities import add_mixed
from streamfilter.model.sensor import Scorer, Sensor
from streamfilter.model.transition import Transition

# By name. Each of a family's `parameters` is an array with a row for each state.
Parameters = dict[str, Any]


class Learnable(Sensor):
    """p(value | state) = (1 - outliers) density(value | state) + outliers background(value).

    `values` are packed, with NaN for what is missing; `weights` is (T, states).
    """

    location: ClassVar[str] = "mean"  # the parameter that most says what a state is

    outliers: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """The share of values that are glitches, and say nothing about the state."""

    @abstractmethod
    def density(self, space: Transition) -> Scorer:
        """Check the parameters, and compile the scorer of values that are not outliers."""

    @abstractmethod
    def background(self, space: Transition) -> Callable[[Array], Array]:
        """Compile the log density of outliers: (T,), and NaN for a missing value."""

    @abstractmethod
    def draw(self, space: Transition, states: Indices, rng: np.random.Generator) -> Array:
        """Draw a packed value from the density of each of these states."""

    @abstractmethod
    def draw_outliers(self, space: Transition, count: int, rng: np.random.Generator) -> Array:
        """Draw packed values from the background."""

    @abstractmethod
    def profile(self, space: Transition) -> Array:
        """Return a row of numbers for each state, which are close for states that are alike."""

    @abstractmethod
    def placeholders(self, count: int, raw: Iterable[Any]) -> Parameters:
        """Return any parameters for `count` states under which these raw values can be parsed."""

    @abstractmethod
    def floor(self, values: Array, labelled: bool) -> Array:
        """Return the least that a spread or a probability may become, given all the values."""

    @abstractmethod
    def guess(self, space: Transition, values: Array, weights: Array, floor: Array) -> Parameters:
        """Return a starting point, from no parameters. Every weight is above 0."""

    @abstractmethod
    def estimate(
        self, space: Transition, values: Array, weights: Array, floor: Array
    ) -> Parameters:
        """Return parameters of no lower weighted likelihood. A state with no weight stays."""

    def learned(self) -> list[str]:
        """Return the parameters that `fit` changes."""
        return list(self.parameters)

    def values_of(self, space: Transition) -> dict[str, Array]:
        """Return the parameters as arrays, with a row for each state."""
        return {name: self.per_state(name, space) for name in self.parameters}

    def columns(self) -> list[str]:
        """Return the names by which a state's row may be written as a mapping."""
        return []

    def ranking(self, space: Transition) -> Array:
        """Return a number for each state, by which `fit` orders states that nothing names."""
        return self.profile(space)[:, 0]

    def settled(self, space: Transition | None, values: Array) -> Self:
        """Fix what must hold still during a fit. `space` is None if parameters are lacking."""
        return self

    def features(self, values: Array) -> Array:
        """Return (T, D) numbers in which similar values lie close together."""
        return values.reshape(len(values), -1)

    def unpack(self, values: Array) -> list[Any]:
        return list(values.tolist())

    def width(self, default: int) -> int:
        """Return the length of a state's row, in the first of the parameters that is given."""
        for name in self.parameters:
            if rows := getattr(self, name):
                return len(next(iter(rows.values() if isinstance(rows, dict) else rows)))
        return default

    def replaced(self, parameters: Mapping[str, Any]) -> Self:
        """Return a copy with these parameters, unchecked: it is made in every iteration."""
        plain = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in parameters.items()}
        return self.model_copy(update=plain)

    def scorer(self, space: Transition) -> Scorer:
        if not self.outliers:
            return self.density(space)
        split = self._splitter(space)

        def score(values: Array, out: Array) -> None:
            parts, background = split(values)
            add_mixed(parts, background, out)

        return score

    def sample(self, space: Transition, states: Indices, rng: np.random.Generator) -> list[Any]:
        values = self.draw(space, states, rng)
        if self.outliers:
            stray = rng.random(len(states)) < self.outliers
            values[stray] = self.draw_outliers(space, int(stray.sum()), rng)
        return self.unpack(values)

    def improved(self, space: Transition, values: Array, weights: Array, floor: Array) -> Self:
        """Take the M-step of EM, in which a likely outlier counts for little."""
        if self.outliers:
            parts, _ = self._splitter(space)(values)
            with np.errstate(over="ignore", invalid="ignore"):
                weights = np.nan_to_num(weights / (1 + np.exp(parts[:, 1] - parts[:, 0])))
        return self.replaced(self.estimate(space, *self.completed(space, values, weights), floor))

    def completed(self, space: Transition, values: Array, weights: Array) -> tuple[Array, Array]:
        """Put weighted stand-ins in place of values that are known only in part."""
        return values, weights

    def _splitter(self, space: Transition) -> Callable[[Array], tuple[Array, Array]]:
        """Compile (T, 2, states) log probabilities of each value as genuine and as an outlier."""
        density, background = self.density(space), self.background(space)
        count = len(space.states)

        def split(values: Array) -> tuple[Array, Array]:
            genuine = np.full((len(values), count), math.log1p(-self.outliers))
            density(values, genuine)
            stray = background(values) + math.log(self.outliers)
            parts = np.empty((len(values), 2, count))
            parts[:, 0], parts[:, 1] = genuine, stray[:, None]
            return parts, stray

        return split
