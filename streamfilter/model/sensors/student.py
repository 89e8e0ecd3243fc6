"""A number with heavy tails: Student's t, which one wild value cannot sway."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from streamfilter.common.arrays import Array, Indices
from streamfilter.common.schema import PerState
from streamfilter.kernels.densities import add_student, sum_student
from streamfilter.model.sensor import TAIL, Scorer
from streamfilter.model.sensors.estimates import NO_DATA, floored, robust_moments
from streamfilter.model.sensors.learnable import Parameters
from streamfilter.model.sensors.numeric import Scalar, Spread
from streamfilter.model.transition import Transition

Freedom = Annotated[float, Field(ge=0.01, le=1e4)]
FIRST_DF, LEAST_DF, MOST_DF = 5.0, 1.0, 200.0


class Student(Scalar):
    parameters = ("mean", "scale", "df")

    type: Literal["student_t"]
    mean: PerState[float] | None = None
    """The centre."""
    scale: PerState[Spread] | None = None
    df: Freedom | PerState[Freedom] | None = None
    """Degrees of freedom: the fewer, the heavier the tails. `fit` keeps a single number."""

    def arrays(self, space: Transition) -> tuple[Array, Array, Array]:
        mean, scale = self.per_state("mean", space), self.per_state("scale", space)
        if isinstance(self.df, float):
            return mean, scale, np.full(len(mean), self.df)
        return mean, scale, self.per_state("df", space)

    def learned(self) -> list[str]:
        return ["mean", "scale"] if isinstance(self.df, float) else super().learned()

    def values_of(self, space: Transition) -> dict[str, Array]:
        return dict(zip(self.parameters, self.arrays(space)))

    def moments(self, space: Transition) -> tuple[Array, Array]:
        mean, scale, df = self.arrays(space)
        with np.errstate(divide="ignore"):
            return mean, scale * np.sqrt(df / np.maximum(df - 2, 0.0))

    def widths(self, space: Transition) -> Array:
        return self.per_state("scale", space)

    def in_range(self, space: Transition) -> Scorer:
        mean, scale, df = self.arrays(space)
        width = scale * np.sqrt(df)
        log_peak = -_log_beta(df) - np.log(width)
        return partial(add_student, np.array([mean, 1 / width, log_peak, (df + 1) / 2]))

    def log_tail(self, space: Transition, side: int, limit: float) -> Array:
        from scipy.special import hyp2f1, stdtr

        mean, scale, df = self.arrays(space)
        z = side * (mean - limit) / scale
        tail = stdtr(df, z)
        logs: Array = np.log(np.maximum(tail, 1e-300))
        # Where the tail underflows, the incomplete beta function's series gives its logarithm.
        z, df = z[tail < 1e-290], df[tail < 1e-290]
        x = df / (df + z * z)
        series = hyp2f1((df + 1) / 2, 1, df / 2 + 1, x)
        logs[tail < 1e-290] = (df * np.log(x) + np.log1p(-x)) / 2 + np.log(series / df)
        logs[tail < 1e-290] -= _log_beta(df)
        return logs

    def quantiles(self, space: Transition) -> tuple[Array, Array]:
        from scipy.special import stdtrit

        mean, scale, df = self.arrays(space)
        reach = scale * stdtrit(df, 1 - TAIL)
        return mean - reach, mean + reach

    def draw(self, space: Transition, states: Indices, rng: np.random.Generator) -> Array:
        mean, scale, df = self.arrays(space)
        return mean[states] + scale[states] * rng.standard_t(df[states])

    def free_parameters(self, space: Transition) -> int:
        return len(self.learned()) * len(space.states)

    def placeholders(self, count: int, raw: Iterable[Any]) -> Parameters:
        return {"mean": np.zeros(count), "scale": np.ones(count), "df": np.full(count, FIRST_DF)}

    def guess(self, space: Transition, values: Array, weights: Array, floor: Array) -> Parameters:
        mean, scale = robust_moments(values, weights)
        return {"mean": mean, "scale": np.maximum(scale, floor), "df": np.full(len(mean), FIRST_DF)}

    def estimate(
        self, space: Transition, values: Array, weights: Array, floor: Array
    ) -> Parameters:
        """EM over each value's hidden precision, which is low for a value far out."""
        mean, scale, df = self.arrays(space)
        sums = np.zeros((5, len(mean)))
        sum_student(np.array([mean, 1 / (scale * np.sqrt(df))]), values, weights, sums)
        seen = sums[3] > NO_DATA
        trust, first, second, _, falls = sums / np.maximum(sums[3], NO_DATA)
        shift, gain = first / np.maximum(trust, 1e-300), (df + 1) / df
        spread = floored(np.sqrt(gain * np.maximum(second - shift * first, 0.0)), scale, floor)
        fitted = {"mean": mean + seen * shift, "scale": np.where(seen, spread, scale)}
        if isinstance(self.df, float):
            return fitted
        excess = np.log(gain) - falls - gain * trust + 1
        return fitted | {"df": np.where(seen, _next_df(df, excess), df)}


def _log_beta(df: Array) -> Array:
    """Return log B(df / 2, 1 / 2)."""
    logs = [math.lgamma(each / 2) - math.lgamma((each + 1) / 2) for each in df]
    return np.asarray(np.array(logs) + math.lgamma(0.5))


def _next_df(df: Array, excess: Array) -> Array:
    """Solve gap(next / 2) = gap((df + 1) / 2) - excess, where gap(x) = log x - digamma(x)."""
    from scipy.special import digamma

    target = np.log((df + 1) / 2) - digamma((df + 1) / 2) - excess
    low, high = np.minimum(df, LEAST_DF), np.maximum(df, MOST_DF)
    for _ in range(40):
        middle = np.sqrt(low * high)
        too_few = np.log(middle / 2) - digamma(middle / 2) > target
        low, high = np.where(too_few, middle, low), np.where(too_few, high, middle)
    return np.asarray(low)
