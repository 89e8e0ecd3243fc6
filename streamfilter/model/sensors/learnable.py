"""Families that `fit` can learn, and the outliers that each of them may allow for."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from pydantic import Field

from streamfilter.common.arrays import Array, Indices
from streamfilter.kernels.densities import add_mixed, sum_moments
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


# Maximum-likelihood estimates from weighted data, within floors.
# A floor is a constraint, not a prior: it leaves every estimate above it untouched, and an EM step
# within it still cannot lower the likelihood. It gives way to a parameter that starts below it.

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
