"""What the sensors of numbers share, and then those of a single number."""

import itertools
import math
from abc import abstractmethod
from bisect import bisect
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from streamfilter.common.arrays import Array, Mask
from streamfilter.common.errors import Rejected, SpecError, show
from streamfilter.common.schema import Section
from streamfilter.common.values import Parser, number, numbers, spelling, with_sentinels
from streamfilter.model.sensor import Forecaster, Scorer, ValueTest, transformed
from streamfilter.model.sensors.estimates import least_spread
from streamfilter.model.sensors.learnable import Learnable
from streamfilter.model.transition import Transition

Range = Annotated[list[float], Field(min_length=2, max_length=2)]


class Numeric(Learnable):
    transform: list[Literal["log", "diff", "abs"]] = []
    """Steps applied to the value first, in order, for each stream."""
    outlier_range: Range | list[Range] | None = None
    """[low, high]: half of all outliers fall within it. By default it spans the states."""

    @abstractmethod
    def moments(self, space: Transition) -> tuple[Array, Array]:
        """Return each state's mean and standard deviation, which may be infinite."""

    def transforms(self) -> Sequence[str]:
        return self.transform

    def restricted(self) -> tuple[Callable[[Any], Any], str] | None:
        """Return a test that is true of a finite number, or an array's, to refuse; and why."""
        early = list(itertools.takewhile(lambda step: step != "diff", self.transform))
        if "log" not in early:
            return None
        why = "has no logarithm. If it stands for no reading, list it under `missing`"
        if early == ["log"]:
            return (lambda value: value <= 0), why
        return (lambda value: np.isnan(transformed(np.array(value), early)) & (value == value)), why

    def number_parser(self) -> Parser:
        """Return the parser of one number, before sentinels."""
        if (restriction := self.restricted()) is None:
            return number
        refused, why = restriction

        def parse(raw: Any) -> float | None:
            value = number(raw)
            if value is not None and refused(value):
                raise Rejected("bad_value", f"{show(raw)} {why}")
            return value

        return parse

    def parser(self, space: Transition) -> Parser:
        return with_sentinels(self.number_parser(), self.missing)

    def parse_columns(self, space: Transition, columns: Sequence[NDArray[Any]]) -> Array | None:
        values, restriction = numbers(columns, self.missing), self.restricted()
        if values is None or (restriction and restriction[0](values).any()):
            return None
        return values

    def forecaster(self, space: Transition) -> Forecaster:
        means, sds = self.moments(space)

        def forecast(belief: Array) -> dict[str, Any]:
            possible = belief > 0
            weights, centres = belief[possible], means[possible]
            mean = weights @ centres
            sd = np.sqrt(weights @ (sds[possible] ** 2 + (centres - mean) ** 2))
            return {"mean": mean.tolist(), "sd": sd.tolist() if np.isfinite(sd).all() else None}

        return forecast

    def profile(self, space: Transition) -> Array:
        return np.column_stack([self.moments(space)[0], self.widths(space)])

    def ranking(self, space: Transition) -> Array:
        """By the mean; or by the spread, for states that differ in little else."""
        profile = self.profile(space)
        means, widths = profile[:, 0], profile[:, profile.shape[1] // 2]
        return means if np.ptp(means) >= np.ptp(widths) / 4 else widths

    def widths(self, space: Transition) -> Array:
        return self.moments(space)[1]

    def floor(self, values: Array, labelled: bool) -> Array:
        return np.array([least_spread(column) for column in self.features(values).T])

    def settled(self, space: Transition | None, values: Array) -> Self:
        """The outliers' range cannot follow the states about, or EM would no longer climb."""
        if not self.outliers or self.outlier_range is not None:
            return self
        if space is not None:
            centre, width = self.outlier_shape(space)
        else:
            low, high = np.nanquantile(values, [0.05, 0.95], axis=0)
            centre = (low + high) / 2
            width = high - low + self.floor(values, False).reshape(low.shape)
        pairs = np.stack([centre - width, centre + width], axis=-1).tolist()
        return self.replaced({"outlier_range": pairs})

    def outlier_shape(self, space: Transition) -> tuple[Array, Array]:
        """Return the centre and half-width of the outliers' Cauchy distribution."""
        means, reach = self.moments(space)[0], 3 * self.widths(space)
        low, high = (means - reach).min(axis=0), (means + reach).max(axis=0)
        if self.outlier_range is not None:
            given = np.array(self.outlier_range)
            if given.shape != (*low.shape, 2) or (given[..., 0] >= given[..., 1]).any():
                each = " for each number of the vector" if low.shape else ""
                raise SpecError(f"is not a range. Write [low, high]{each}.", "outlier_range")
            low, high = given.T
        return (low + high) / 2, (high - low) / 2

    def background(self, space: Transition) -> Callable[[Array], Array]:
        centre, width = self.outlier_shape(space)

        def log_density(values: Array) -> Array:
            logs = np.log(width / math.pi) - 2 * np.log(np.hypot(values - centre, width))
            if logs.ndim == 2:
                logs = np.where(np.isnan(logs).all(axis=1), np.nan, np.nansum(logs, axis=1))
            return np.asarray(logs)

        return log_density

    def draw_outliers(self, space: Transition, count: int, rng: np.random.Generator) -> Array:
        centre, width = self.outlier_shape(space)
        return centre + width * rng.standard_cauchy((count, *centre.shape))


Spread = Annotated[float, Field(ge=1e-300)]  # so that 1 / spread is finite
BELOW, ABOVE = -1, 1
_ROUNDING = 1e-9
# Distances past a limit, in widths of the widest state, at which `fit` sums a tail.
_TAIL = np.geomspace(1e-8, 1e4, 1200)


class Censor(Section):
    below: float | None = None
    """A value at or below this means only "this or less"."""
    above: float | None = None
    """A value at or above this means only "this or more"."""


class Scalar(Numeric):
    scalar = True

    censor: Censor | None = None
    """The ends of the sensor's range, in the units of the reading."""

    @abstractmethod
    def in_range(self, space: Transition) -> Scorer:
        """Check the parameters, and compile the scorer of values that are not censored."""

    @abstractmethod
    def log_tail(self, space: Transition, side: int, limit: float) -> Array:
        """Return each state's log probability of a value at the limit or on this side of it."""

    @abstractmethod
    def quantiles(self, space: Transition) -> tuple[Array, Array]:
        """Return each state's lowest and highest value whose tail has a chance of TAIL or more."""

    def expected(self, space: Transition) -> list[float]:
        """Return the ranges of values that some state expects, as rising edges: low, high, ..."""
        low, high = self.quantiles(space)
        limits = self.limits()
        # A value at a limit stands for the whole tail, which a state may reach or lie within.
        floor, ceiling = limits.get(BELOW, -math.inf), limits.get(ABOVE, math.inf)
        low = np.where(low <= floor, -math.inf, np.minimum(low, ceiling - _ROUNDING))
        high = np.where(high >= ceiling, math.inf, np.maximum(high, floor + _ROUNDING))
        edges: list[float] = []
        for start, end in sorted(zip(low.tolist(), high.tolist())):
            if edges and start <= edges[-1]:
                edges[-1] = max(edges[-1], end)
            else:
                edges += [start, end]
        return edges

    def value_test(self, space: Transition) -> ValueTest:
        edges = self.expected(space)
        if len(edges) == 2:
            low, high = edges
            return lambda value: low <= value <= high
        return lambda value: bool(bisect(edges, value) & 1 or value in edges)

    def outlier_tail(self, space: Transition, side: int, limit: float) -> float:
        centre, width = self.outlier_shape(space)
        return math.atan2(width, side * (limit - centre)) / math.pi

    def tail_nodes(self, side: int, limit: float, distances: Array) -> tuple[Array, Array]:
        """Return values past a limit, and the stretch of the tail that each stands for."""
        return limit + side * distances, distances

    def ends(self) -> dict[int, float]:
        """Return the limits by side, as the config gives them."""
        ends = {BELOW: self.censor.below, ABOVE: self.censor.above} if self.censor else {}
        return {side: end for side, end in ends.items() if end is not None}

    def limits(self) -> dict[int, float]:
        """Return the limits by side, after `transform`."""
        ends, restriction = self.ends(), self.restricted()
        if ends and set(self.transform) - {"log"}:
            raise SpecError("cannot go with `diff` or `abs`, which lose a bound.", "censor")
        if ends.get(BELOW, -math.inf) >= ends.get(ABOVE, math.inf):
            raise SpecError("leaves no range. Make `below` less than `above`.", "censor")
        for end in ends.values():
            if restriction and restriction[0](end):
                raise SpecError(f"{end:g} is not a value that this sensor can take.", "censor")
        return {side: float(transformed(np.array(e), self.transform)) for side, e in ends.items()}

    def number_parser(self) -> Parser:
        parse, ends = super().number_parser(), self.ends()
        if not ends:
            return parse
        low, high = ends.get(BELOW, -math.inf), ends.get(ABOVE, math.inf)
        words = {BELOW: ("low", "lo", f"<{low:g}"), ABOVE: ("high", "hi", f">{high:g}")}
        spelled = {word: end for side, end in ends.items() for word in words[side]}

        def parse_within(raw: Any) -> Any:
            if type(raw) is str and (word := spelling(raw).replace(" ", "")) in spelled:
                return spelled[word]
            value = number(raw)
            return parse(low if value is not None and value < low else value)

        return parse_within

    def density(self, space: Transition) -> Scorer:
        in_range = self.in_range(space)
        tails = [(side, at, self.log_tail(space, side, at)) for side, at in self.limits().items()]
        if not tails:
            return in_range

        def score(values: Array, out: Array) -> None:
            for side, limit, tail in tails:
                past = _past(values, side, limit)
                if past.any():
                    out[past] += tail
                    values = np.where(past, np.nan, values)
            in_range(values, out)

        return score

    def outlier_density(self, space: Transition) -> Callable[[Array], Array]:
        return super().background(space)

    def background(self, space: Transition) -> Callable[[Array], Array]:
        in_range = self.outlier_density(space)
        tails = [(s, at, self.outlier_tail(space, s, at)) for s, at in self.limits().items()]

        def log_density(values: Array) -> Array:
            logs = in_range(values)
            for side, limit, tail in tails:
                logs[_past(values, side, limit)] = math.log(tail)
            return logs

        return log_density

    def parse_columns(self, space: Transition, columns: Sequence[NDArray[Any]]) -> Array | None:
        values = super().parse_columns(space, columns)
        return None if values is None or values.ndim != 1 else values

    def unpack(self, values: Array) -> list[Any]:
        limits = self.limits()
        return super().unpack(values.clip(limits.get(BELOW, -math.inf), limits.get(ABOVE)))

    def features(self, values: Array) -> Array:
        limits = self.limits()
        return values.clip(limits.get(BELOW, -math.inf), limits.get(ABOVE))[:, None]

    def completed(self, space: Transition, values: Array, weights: Array) -> tuple[Array, Array]:
        """Spread each state's censored values over its own tail."""
        for side, limit in self.limits().items():
            past = _past(values, side, limit)
            nodes, stretch = self.tail_nodes(side, limit, _TAIL * self.widths(space).max())
            logs = np.repeat(np.log(stretch)[:, None], weights.shape[1], axis=1)
            self.in_range(space)(nodes, logs)
            with np.errstate(invalid="ignore"):
                tail = np.exp(logs - logs.max(axis=0))
            tail = np.nan_to_num(tail * (weights[past].sum(axis=0) / tail.sum(axis=0)))
            values = np.concatenate([values[~past], nodes])
            weights = np.concatenate([weights[~past], tail])
        return values, weights


def _past(values: Array, side: int, limit: float) -> Mask:
    # The logarithms of one number may differ in the last bit, alone and in an array.
    return side * (values - limit) >= -2 * math.ulp(limit)
