"""Several numbers that scatter together: a Gaussian with a covariance for each state."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from streamfilter.common.arrays import Array, Indices
from streamfilter.common.errors import SpecError
from streamfilter.common.schema import PerState, in_order
from streamfilter.common.values import Parser
from streamfilter.kernels.densities import add_multivariate
from streamfilter.model.sensor import TAIL, Scorer, ValueTest
from streamfilter.model.sensors.estimates import NO_DATA
from streamfilter.model.sensors.learnable import Parameters
from streamfilter.model.sensors.numeric import Numeric
from streamfilter.model.sensors.vector import Vector, packed_vectors, unwrapped, vector_parser
from streamfilter.model.transition import Transition

MOST_NUMBERS = 63  # which are present is one integer's bits
Numbers = Annotated[list[float], Field(min_length=1, max_length=MOST_NUMBERS)]


class Multivariate(Vector, Numeric):
    parameters = ("mean", "cov")

    type: Literal["multivariate_gaussian"]
    mean: PerState[Numbers] | None = None
    """The mean vector of each state."""
    cov: PerState[list[Numbers]] | None = None
    """The covariance matrix of each state."""

    def length(self) -> int:
        return len(self.fields) if self.fields else self.width(0)

    def arrays(self, space: Transition) -> tuple[Array, Array]:
        """Return the (K, D) means and the (K, D, D) covariances."""
        means, covs = (in_order(self.given(name), space.states, name) for name in self.parameters)
        size = self.length()
        for state, mean, cov in zip(space.states, means, covs):
            if len(mean) != size:
                raise SpecError(f"{state!r} has {len(mean)} numbers. Give {size}.", "mean")
            if [*map(len, cov)] != [size] * size:
                raise SpecError(f"{state!r} is not {size} by {size}. Make it so.", "cov")
        return np.array(means), np.array(covs)

    def parser(self, space: Transition) -> Parser:
        return vector_parser(super().parser(space), self.length())

    def parse_columns(self, space: Transition, columns: Sequence[NDArray[Any]]) -> Array | None:
        values = super().parse_columns(space, columns)
        return values if values is not None and values.shape[1:] == (self.length(),) else None

    def pack(self, values: Sequence[Any]) -> Array:
        return packed_vectors(values, self.length())

    def moments(self, space: Transition) -> tuple[Array, Array]:
        mean, cov = self.arrays(space)
        return mean, np.sqrt(np.einsum("kii->ki", cov))

    def density(self, space: Transition) -> Scorer:
        by_number, marginal = self._marginals(space)

        def score(values: Array, out: Array) -> None:
            for pattern, rows in _by_pattern(values):
                scratch = np.empty(by_number.shape[1])
                add_multivariate(by_number, *marginal(pattern), values, rows, out, scratch)

        return score

    def value_test(self, space: Transition) -> ValueTest:
        """The squared Mahalanobis distance of the numbers that are present is chi-squared."""
        from scipy.special import chdtri

        (by_number, marginal), size = self._marginals(space), self.length()
        least = (-0.5 * chdtri(np.arange(1, size + 1), TAIL)).tolist()
        no_peaks, first_row = np.zeros(by_number.shape[1]), np.zeros(1, np.int64)

        def is_expected(value: list[float | None]) -> bool:
            bits = [1 << k for k, each in enumerate(value) if each is not None and each == each]
            if not bits:
                return True
            out, row = np.zeros((1, len(no_peaks))), np.array([value], np.float64)
            whiten = marginal(sum(bits))[0]
            add_multivariate(by_number, whiten, no_peaks, row, first_row, out, no_peaks.copy())
            return bool(max(out.tolist()[0]) >= least[len(bits) - 1])

        return is_expected

    def _marginals(self, space: Transition) -> tuple[Array, Callable[[int], tuple[Array, Array]]]:
        """Return the means, and for a pattern of numbers the whitening and the peak's logarithm."""
        mean, cov = self.arrays(space)
        for state, matrix in zip(space.states, cov):
            _check_covariance(state, matrix)
        count, size = mean.shape

        @lru_cache(maxsize=64)
        def marginal(pattern: int) -> tuple[Array, Array]:
            seen = _members(pattern, size)
            factor = np.linalg.cholesky(cov[:, seen[:, None], seen])
            whiten = np.zeros((size, size, count))
            whiten[seen[:, None], seen] = np.linalg.inv(factor).transpose(1, 2, 0)
            log_volume = np.log(np.einsum("kii->ki", factor)).sum(axis=1)
            return whiten, -log_volume - 0.5 * len(seen) * math.log(math.tau)

        return mean.T.copy(), marginal

    def draw(self, space: Transition, states: Indices, rng: np.random.Generator) -> Array:
        mean, cov = self.arrays(space)
        noise = rng.standard_normal((len(states), mean.shape[1], 1))
        return np.asarray(mean[states] + (np.linalg.cholesky(cov)[states] @ noise)[..., 0])

    def free_parameters(self, space: Transition) -> int:
        size = self.length()
        return len(space.states) * size * (size + 3) // 2

    def placeholders(self, count: int, raw: Iterable[Any]) -> Parameters:
        size = self.length() or _commonest_length(raw)
        if size > MOST_NUMBERS:
            raise SpecError(f"has {size} numbers, and the limit is {MOST_NUMBERS}. Split it.")
        return {"mean": np.zeros((count, size)), "cov": np.tile(np.eye(size), (count, 1, 1))}

    def guess(self, space: Transition, values: Array, weights: Array, floor: Array) -> Parameters:
        present, count = ~np.isnan(values), weights.shape[1]
        mean = weights.T @ np.nan_to_num(values) / np.maximum(weights.T @ present, 1e-300)
        cov = np.empty((count, len(floor), len(floor)))
        for k in range(count):
            offsets = np.nan_to_num(values - mean[k])
            scatter = (offsets.T * weights[:, k]) @ offsets / weights[:, k].sum()
            cov[k] = _floored(scatter, floor, None)
        return {"mean": mean, "cov": cov}

    def estimate(
        self, space: Transition, values: Array, weights: Array, floor: Array
    ) -> Parameters:
        """A missing number is filled in from the rest, and its doubt added to the scatter."""
        mean, cov = self.arrays(space)
        size = mean.shape[1]
        groups = [(_members(pattern, size), rows) for pattern, rows in _by_pattern(values)]
        used = np.where(np.isnan(values).all(axis=1), 0.0, 1.0)
        for k in np.flatnonzero(used @ weights > NO_DATA):
            weight, offsets = weights[:, k] * used, np.nan_to_num(values - mean[k])
            doubt = np.zeros((size, size))
            for seen, rows in groups:
                if len(seen) < size:
                    gain = np.linalg.solve(cov[k][seen[:, None], seen], cov[k][seen])
                    offsets[rows] = offsets[rows[:, None], seen] @ gain
                    doubt += weight[rows].sum() * (cov[k] - cov[k][:, seen] @ gain)
            shift = weight @ offsets / weight.sum()
            offsets -= shift
            scatter = ((offsets.T * weight) @ offsets + doubt) / weight.sum()
            mean[k], cov[k] = mean[k] + shift, _floored(scatter, floor, cov[k])
        return {"mean": mean, "cov": cov}


def _check_covariance(state: str, matrix: Array) -> None:
    sd = np.sqrt(np.abs(matrix.diagonal()))
    if (np.abs(matrix - matrix.T) > 1e-9 * np.outer(sd, sd)).any():
        raise SpecError(f"{state!r} is not symmetric. Make [i][j] equal [j][i].", "cov")
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        raise SpecError(
            f"{state!r} is not positive definite. Raise its diagonal, which holds variances.", "cov"
        ) from None


def _floored(scatter: Array, floor: Array, current: Array | None) -> Array:
    """Return the likeliest covariance that is nowhere narrower than the floor, in any direction."""
    units = np.outer(floor, floor)
    least = 1.0 if current is None else min(1.0, np.linalg.eigvalsh(current / units)[0])
    spreads, axes = np.linalg.eigh(scatter / units)
    # Far below the widest direction, a variance would be lost in rounding.
    least = max(least, 1e-14 * spreads[-1])
    if spreads[0] < least:
        scatter = (axes * np.maximum(spreads, least)) @ axes.T * units
    return (scatter + scatter.T) / 2


def _members(pattern: int, size: int) -> Indices:
    return np.flatnonzero(pattern >> np.arange(size) & 1)


def _by_pattern(values: Array) -> Iterator[tuple[int, Indices]]:
    """Group the rows by which of their numbers are present, leaving out rows with none."""
    absent = np.isnan(values)
    if not absent.any():
        yield (1 << values.shape[1]) - 1, np.arange(len(values))
        return
    patterns = ~absent @ (1 << np.arange(values.shape[1]))
    order = np.argsort(patterns, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(patterns[order])) + 1):
        if patterns[rows[0]]:
            yield int(patterns[rows[0]]), rows


def _commonest_length(raw: Iterable[Any]) -> int:
    lengths = Counter(len(each) for each in map(unwrapped, raw) if type(each) is list and each)
    if not lengths:
        raise SpecError("has no arrays in the data. Name a key for each number under `fields`.")
    return lengths.most_common(1)[0][0]
