"""What families of numbers share: transforms, forecasts and the spread of outliers."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from streamfilter.common.arrays import Array
from streamfilter.common.errors import Rejected, SpecError, show
from streamfilter.common.values import Parser, number, numbers, with_sentinels
from streamfilter.model.sensor import Forecaster, transformed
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
