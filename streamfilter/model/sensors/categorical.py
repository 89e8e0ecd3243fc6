"""One of a list of symbols, with a probability for each in each state."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from streamfilter.common.arrays import Array, Indices
from streamfilter.common.errors import Rejected, SpecError, show
from streamfilter.common.schema import PerState, Probability, as_text, stochastic_rows
from streamfilter.common.values import NO_EVIDENCE, Parser, spelling, with_sentinels
from streamfilter.kernels.densities import add_categorical, sum_by_index
from streamfilter.model.sensor import TAIL, Forecaster, Scorer, ValueTest
from streamfilter.model.sensors.estimates import least_probability, shares
from streamfilter.model.sensors.learnable import Learnable, Parameters
from streamfilter.model.transition import Transition

MOST_FOUND = 1000  # symbols that `fit` takes from the data
_MOST_FEATURES = 32
_SAME_BIT = {"true": "1.0", "false": "0.0", "1.0": "true", "0.0": "false"}


class Categorical(Learnable):
    parameters = ("probs",)
    location = "probs"

    type: Literal["categorical"]
    values: list[bool | int | float | str] | None = None
    """The symbols that a reading may carry. Without them, `fit` lists those that it finds."""
    probs: PerState[PerState[Probability]] | None = None
    """The probability of each symbol, indexed [state][symbol]."""

    def parser(self, space: Transition) -> Parser:
        values = self.given("values")
        listed = {spelling(value): float(index) for index, value in enumerate(values)}
        if len(listed) < len(values):
            raise SpecError("has two spellings of one symbol. Keep one.", "values")
        # A listed symbol wins over a word for "missing": a sensor may well report `none`.
        indices = NO_EVIDENCE | listed
        if listed.keys() in ({"true", "false"}, {"1.0", "0.0"}):
            indices |= {_SAME_BIT[word]: index for word, index in listed.items()}
        as_written = {(type(value), value): float(index) for index, value in enumerate(values)}

        def parse(raw: Any) -> float | None:
            if raw is None:
                return None
            try:
                index = as_written.get((type(raw), raw))
                return indices[spelling(raw)] if index is None else index
            except (KeyError, TypeError):
                detail = f"{show(raw)} is not one of {show(values)}"
                raise Rejected("unknown_symbol", detail) from None

        return with_sentinels(parse, self.missing)

    def parse_columns(self, space: Transition, columns: Sequence[NDArray[Any]]) -> Array | None:
        (column,) = columns
        if column.ndim != 1 or not len(column) or column.dtype.kind not in "biufU":
            return None
        if column.dtype.kind in "biu" and 0 <= column.min() <= column.max() < 1 << 16:
            places = column.astype(np.intp, copy=False)
            slots = np.flatnonzero(np.bincount(places))
            symbols = slots.astype(column.dtype)
        else:
            symbols, places = np.unique(column, return_inverse=True)
            slots = np.arange(len(symbols))
        parsed = np.empty(slots[-1] + 1)
        try:
            parsed[slots] = self.pack([*map(self.parser(space), symbols.tolist())])
        except Rejected:
            return None
        return np.take(parsed, places)

    def columns(self) -> list[str]:
        return [as_text(value) for value in self.given("values")]

    def table(self, space: Transition) -> Array:
        return stochastic_rows(self.given("probs"), space.states, self.columns(), "probs")

    def values_of(self, space: Transition) -> dict[str, Array]:
        return {"probs": self.table(space)}

    def density(self, space: Transition) -> Scorer:
        with np.errstate(divide="ignore"):
            return partial(add_categorical, np.log(self.table(space).T.copy()))

    def background(self, space: Transition) -> Callable[[Array], Array]:
        log_share = -math.log(len(self.columns()))
        return lambda values: 0.0 * values + log_share

    def draw(self, space: Transition, states: Indices, rng: np.random.Generator) -> Array:
        return np.array(rng.multinomial(1, self.table(space)[states]).argmax(axis=1), np.float64)

    def draw_outliers(self, space: Transition, count: int, rng: np.random.Generator) -> Array:
        return rng.integers(len(self.columns()), size=count).astype(np.float64)

    def unpack(self, values: Array) -> list[Any]:
        symbols = self.given("values")
        return [symbols[int(index)] for index in values]

    def forecaster(self, space: Transition) -> Forecaster:
        symbols = self.columns()
        table = (1 - self.outliers) * self.table(space) + self.outliers / len(symbols)
        return lambda belief: {"probs": dict(zip(symbols, (belief @ table).tolist()))}

    def value_test(self, space: Transition) -> ValueTest:
        """A symbol's tail is its own chance, and that of all the symbols that are no likelier."""
        expected = np.zeros(len(self.columns()), np.bool_)
        for row in self.table(space):
            rising = np.sort(row)
            expected |= row >= rising[np.searchsorted(rising.cumsum(), TAIL)]
        return frozenset(np.flatnonzero(expected).tolist()).__contains__

    def free_parameters(self, space: Transition) -> int:
        return int(np.count_nonzero(self.table(space))) - len(space.states)

    def features(self, values: Array) -> Array:
        """Return a column for each symbol, last symbol first, or for each group of them."""
        width = min(len(self.columns()), _MOST_FEATURES)
        return np.asarray(
            (values[:, None] % width == np.arange(width)[::-1]) + 0.0 * values[:, None]
        )

    def profile(self, space: Transition) -> Array:
        return self.table(space) @ self.features(np.arange(len(self.columns()), dtype=float))

    def placeholders(self, count: int, raw: Iterable[Any]) -> Parameters:
        if self.values is None and self.probs is not None:
            raise SpecError("has `probs` but no `values`. List the symbols that they are for.")
        values = self.values or self._found(raw)
        return {"values": values, "probs": np.full((count, len(values)), 1 / len(values))}

    def floor(self, values: Array, labelled: bool) -> Array:
        return np.array(least_probability(len(values), len(self.columns()), labelled))

    def guess(self, space: Transition, values: Array, weights: Array, floor: Array) -> Parameters:
        counts = self._counts(values, weights)
        # EM is slow to leave a probability near 0, so each state starts with some of every symbol.
        counts += 0.3 * np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        allowed = self.table(space) > 0
        even = allowed / allowed.sum(axis=1, keepdims=True)
        return {"probs": shares(counts * allowed, even, float(floor))}

    def estimate(
        self, space: Transition, values: Array, weights: Array, floor: Array
    ) -> Parameters:
        return {"probs": shares(self._counts(values, weights), self.table(space), float(floor))}

    def _counts(self, values: Array, weights: Array) -> Array:
        counts = np.zeros((len(self.columns()), weights.shape[1]))
        sum_by_index(values, weights, counts)
        return counts.T

    def _found(self, raw: Iterable[Any]) -> list[Any]:
        """Return the symbols among raw values, numbers in order and then words."""
        ignored = {*NO_EVIDENCE, *map(spelling, self.missing)} - {"none"}
        found: dict[str, Any] = {}
        for value in raw:
            if isinstance(value, str | int | float) and (key := spelling(value)) not in ignored:
                found.setdefault(key, value)
                if len(found) > MOST_FOUND:
                    raise SpecError(
                        f"takes over {MOST_FOUND:,} different values in the data. "
                        "List its `values`, or use a `type` for numbers."
                    )
        if not found:
            raise SpecError("has no value in the data. List its `values`, or remove it.")
        symbols = [_plainest(key, value) for key, value in found.items()]
        return sorted(symbols, key=lambda symbol: (isinstance(symbol, str), symbol))


def _plainest(key: str, value: Any) -> Any:
    """Return a symbol as one would write it in a config."""
    if key in ("true", "false"):
        return key == "true"
    try:
        amount = float(key)
    except ValueError:
        return value.strip()
    if repr(amount) != key or not math.isfinite(amount):
        return str(value).strip()
    return int(amount) if amount.is_integer() else amount
