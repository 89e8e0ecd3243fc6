"""A number that scatters normally around a mean for each state."""

import math
from collections.abc import Iterable
from functools import partial
from statistics import NormalDist
from typing import Any, Literal

import numpy as np

from streamfilter.common.arrays import Array, Indices
from streamfilter.common.schema import PerState
from streamfilter.kernels.densities import add_gaussian
from streamfilter.model.sensor import TAIL, Scorer
from streamfilter.model.sensors.estimates import NO_DATA, floored, robust_moments, weighted_moments
from streamfilter.model.sensors.learnable import Parameters
from streamfilter.model.sensors.numeric import Scalar, Spread
from streamfilter.model.transition import Transition

TAIL_SDS = NormalDist().inv_cdf(1 - TAIL)


class Gaussian(Scalar):
    parameters = ("mean", "sd")

    type: Literal["gaussian"]
    mean: PerState[float] | None = None
    sd: PerState[Spread] | None = None
    """The standard deviation."""

    def moments(self, space: Transition) -> tuple[Array, Array]:
        return self.per_state("mean", space), self.per_state("sd", space)

    def in_range(self, space: Transition) -> Scorer:
        return normal_scorer(*self.moments(space))

    def log_tail(self, space: Transition, side: int, limit: float) -> Array:
        return normal_log_tail(*self.moments(space), side, limit)

    def quantiles(self, space: Transition) -> tuple[Array, Array]:
        mean, sd = self.moments(space)
        return mean - TAIL_SDS * sd, mean + TAIL_SDS * sd

    def draw(self, space: Transition, states: Indices, rng: np.random.Generator) -> Array:
        mean, sd = self.moments(space)
        return rng.normal(mean[states], sd[states])

    def free_parameters(self, space: Transition) -> int:
        return 2 * len(space.states)

    def placeholders(self, count: int, raw: Iterable[Any]) -> Parameters:
        return {"mean": np.zeros(count), "sd": np.ones(count)}

    def guess(self, space: Transition, values: Array, weights: Array, floor: Array) -> Parameters:
        _, mean, variance = weighted_moments(np.zeros(weights.shape[1]), values, weights)
        mean, sd = robust_moments(values, weights) if self.outliers else (mean, np.sqrt(variance))
        return {"mean": mean, "sd": np.maximum(sd, floor)}

    def estimate(
        self, space: Transition, values: Array, weights: Array, floor: Array
    ) -> Parameters:
        _, mean, sd = normal_estimate(*self.moments(space), values, weights, floor)
        return {"mean": mean, "sd": sd}


def normal_scorer(mean: Array, sd: Array, log_weight: Array | float = 0.0) -> Scorer:
    log_peak = log_weight - np.log(sd) - 0.5 * math.log(math.tau)
    return partial(add_gaussian, np.array([mean, 1 / sd, log_peak]))


def normal_log_tail(mean: Array, sd: Array, side: int, limit: float) -> Array:
    from scipy.special import log_ndtr

    return np.asarray(log_ndtr(side * (mean - limit) / sd))


def normal_estimate(
    mean: Array, sd: Array, values: Array, weights: Array, floor: Array
) -> tuple[Array, Array, Array]:
    """Return each column's total weight, and its next mean and standard deviation."""
    total, next_mean, variance = weighted_moments(mean, values, weights)
    seen, next_sd = total > NO_DATA, floored(np.sqrt(variance), sd, floor)
    return total, np.where(seen, next_mean, mean), np.where(seen, next_sd, sd)
