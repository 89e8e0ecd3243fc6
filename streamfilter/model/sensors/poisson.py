"""A count of events, with a mean rate for each state."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Literal

import numpy as np

from streamfilter.common.arrays import Array, Indices
from streamfilter.common.errors import SpecError
from streamfilter.common.schema import NonNegative, PerState
from streamfilter.kernels.densities import add_poisson
from streamfilter.model.sensor import TAIL, Scorer
from streamfilter.model.sensors.estimates import (
    NO_DATA,
    floored,
    least_probability,
    weighted_moments,
)
from streamfilter.model.sensors.learnable import Parameters
from streamfilter.model.sensors.numeric import ABOVE, Scalar
from streamfilter.model.transition import Transition

_TAIL_TERMS = 1 << 20


class Poisson(Scalar):
    """Outliers are counts too: P(n or more) = s / (n + s), with s the top of their range."""

    parameters = ("rate",)
    location = "rate"

    type: Literal["poisson"]
    rate: PerState[NonNegative] | None = None
    """The mean count in a reading."""

    def restricted(self) -> tuple[Callable[[Any], Any], str]:
        why = "is not a count (a whole number, 0 or more)"
        return (lambda value: (value < 0) | (value % 1 > 0)), why

    def moments(self, space: Transition) -> tuple[Array, Array]:
        rate = self.per_state("rate", space)
        return rate, np.sqrt(rate)

    def widths(self, space: Transition) -> Array:
        return np.maximum(super().widths(space), 1.0)

    def in_range(self, space: Transition) -> Scorer:
        if "log" in self.transform:
            raise SpecError("makes fractions of counts. Remove `log`.", "transform")
        rate = self.per_state("rate", space)
        with np.errstate(divide="ignore"):
            # A counter that was reset has a negative `diff`, which the kernel skips.
            return partial(add_poisson, np.array([rate, np.log(rate)]))

    def log_tail(self, space: Transition, side: int, limit: float) -> Array:
        from scipy.special import pdtr, pdtrc

        rate = self.per_state("rate", space)
        if side == ABOVE and limit == 0:
            return np.zeros(len(rate))
        tail = pdtrc(limit - 1, rate) if side == ABOVE else pdtr(limit, rate)
        logs: Array = np.log(np.maximum(tail, 1e-300))
        for k in np.flatnonzero(tail < 1e-290):
            # So far out, the terms fall fast enough to be summed one by one.
            counts = limit + side * np.arange(min(64 + 2 * math.sqrt(limit), _TAIL_TERMS))
            terms = np.zeros((np.count_nonzero(counts >= 0), 1))
            with np.errstate(divide="ignore"):
                add_poisson(np.array([[rate[k]], [np.log(rate[k])]]), counts[counts >= 0], terms)
            logs[k] = np.logaddexp.reduce(terms[:, 0])
        return logs

    def quantiles(self, space: Transition) -> tuple[Array, Array]:
        from scipy.special import pdtrik

        rate = self.per_state("rate", space)
        low, high = (np.nan_to_num(pdtrik(level, rate)) for level in (TAIL, 1 - TAIL))
        return np.ceil(low), np.where(np.exp(-rate) > 1 - TAIL, 0.0, np.floor(high) + 1)

    def tail_nodes(self, side: int, limit: float, distances: Array) -> tuple[Array, Array]:
        steps = np.unique(np.concatenate([np.arange(1000), distances.round()]))
        counts = limit + side * steps
        return counts[counts >= 0], np.gradient(steps)[counts >= 0]

    def outlier_density(self, space: Transition) -> Callable[[Array], Array]:
        top = self._outlier_top(space)

        def log_density(values: Array) -> Array:
            counts = _counts(values)
            return np.asarray(math.log(top) - np.log(counts + top) - np.log(counts + top + 1))

        return log_density

    def outlier_tail(self, space: Transition, side: int, limit: float) -> float:
        top = self._outlier_top(space)
        return top / (limit + top) if side == ABOVE else (limit + 1) / (limit + 1 + top)

    def draw(self, space: Transition, states: Indices, rng: np.random.Generator) -> Array:
        return rng.poisson(self.per_state("rate", space)[states]).astype(np.float64)

    def draw_outliers(self, space: Transition, count: int, rng: np.random.Generator) -> Array:
        return np.floor(self._outlier_top(space) * rng.pareto(1.0, count))

    def unpack(self, values: Array) -> list[Any]:
        return [int(count) for count in super().unpack(values)]

    def free_parameters(self, space: Transition) -> int:
        return len(space.states)

    def placeholders(self, count: int, raw: Iterable[Any]) -> Parameters:
        return {"rate": np.ones(count)}

    def floor(self, values: Array, labelled: bool) -> Array:
        return np.array([least_probability(len(values), 1, labelled)])

    def guess(self, space: Transition, values: Array, weights: Array, floor: Array) -> Parameters:
        mean = weighted_moments(np.zeros(weights.shape[1]), _counts(values), weights)[1]
        # EM is slow to leave a rate near 0.
        return {"rate": np.maximum(mean, np.maximum(floor, min(mean.mean(), 1.0) / 10))}

    def estimate(
        self, space: Transition, values: Array, weights: Array, floor: Array
    ) -> Parameters:
        rate = self.per_state("rate", space)
        total, mean, _ = weighted_moments(rate, _counts(values), weights)
        return {"rate": np.where(total > NO_DATA, floored(mean, rate, floor), rate)}

    def _outlier_top(self, space: Transition) -> float:
        centre, width = self.outlier_shape(space)
        return max(float(centre + width), 1.0)


def _counts(values: Array) -> Array:
    return np.where(values >= 0, values, np.nan)
