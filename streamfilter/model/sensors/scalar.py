"""What families of single numbers share: a range past which a value is only a bound."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from streamfilter.common.arrays import Array, Mask
from streamfilter.common.errors import SpecError
from streamfilter.common.schema import Section
from streamfilter.common.values import Parser, number, spelling
from streamfilter.model.sensor import Scorer, transformed
from streamfilter.model.sensors.numeric import Numeric
from streamfilter.model.transition import Transition

Spread = Annotated[float, Field(ge=1e-300)]  # so that 1 / spread is finite
BELOW, ABOVE = -1, 1
# Distances past a limit, in widths of the widest state, at which `fit` sums a tail.
_TAIL = np.geomspace(1e-8, 1e4, 1200)


class Censor(Section):
    below: float | None = None
    """A value at or below this means only "this or less"."""
    above: float | None = None
    """A value at or above this means only "this or more"."""


class Scalar(Numeric):
    censor: Censor | None = None
    """The ends of the sensor's range, in the units of the reading."""

    @abstractmethod
    def in_range(self, space: Transition) -> Scorer:
        """Check the parameters, and compile the scorer of values that are not censored."""

    @abstractmethod
    def log_tail(self, space: Transition, side: int, limit: float) -> Array:
        """Return each state's log probability of a value at the limit or on this side of it."""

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
