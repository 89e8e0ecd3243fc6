"""What every sensor family provides, and a sensor at work in a model."""

import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import repeat
from operator import sub
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from streamfilter.common.arrays import Array, Indices
from streamfilter.common.errors import SpecError
from streamfilter.common.schema import OR_OFF, Duration, Name, Section, in_order, shorthand
from streamfilter.common.values import Parser, is_missing, number, with_sentinels
from streamfilter.model.transition import Transition

# Given T packed values, adds log p(value | state) to a (T, states) array. Missing adds nothing.
Scorer = Callable[[Any, Array], None]
# A belief over the states to a description of the value, as plain data.
Forecaster = Callable[[Array], dict[str, Any]]
# Whether some state expects a parsed value that is present, after `transform`.
ValueTest = Callable[[Any], bool]

TAIL = 1e-3  # a state does not expect a value with less than this chance of it or beyond
FAULTS = ("silent", "unexplained", "frozen", "clock")  # a result names the first that applies
FAULT_KEYS = {"stale_after", "unexplained", "frozen_after", "clock"}


class HoldSpec(Section):
    lasts: Duration | None = Field(None, alias="for")
    """How long after its last report a value expires. By default never."""
    then: bool | int | float | str | None = None
    """The value that silence stands for after that, while the sensor is not known to be down."""

    @model_validator(mode="after")
    def _expires(self) -> Self:
        if self.then is not None and self.lasts is None:
            raise SpecError("follows an expiry. Say when with `for`.", "then")
        return self


class Sensor(Section):
    """A family's keys in the config, and its arithmetic. Parameters are None until fitted."""

    parameters: ClassVar[tuple[str, ...]] = ()
    scalar: ClassVar[bool] = False  # whether its value is one number, which may have a limit
    intermittent: ClassVar[bool] = False  # whether long silences are normal

    hold: Annotated[HoldSpec | None, shorthand("for")] = None
    """Keep a value in force until it is replaced: `true`, or how long it lasts."""
    type: str
    field: Name | None = None
    """The key of the reading to take the value from. The sensor's own name by default."""
    missing: list[bool | int | float | str] = []
    """Values that the device sends for "no reading", such as 0 or -999."""
    unexplained: Annotated[Annotated[int, Field(ge=1, strict=True)] | Literal["off"], OR_OFF] = 8
    """The fault `unexplained` is raised once values that no state expects lead by this many."""
    stale_after: Annotated[Duration | Literal["off"] | None, OR_OFF] = None
    """The fault `silent` is raised after this long. By default, as the model and the feed say."""
    frozen_after: Annotated[Duration | Literal["off"] | None, OR_OFF] = None
    """The fault `frozen` is raised once one value has been repeated for this long."""
    clock: Annotated[Duration | Literal["off"] | None, OR_OFF] = None
    """How far from their arrival its stamps may lie before the fault `clock` is raised."""

    def keys(self, name: str) -> tuple[str, ...]:
        """Return the keys of a reading that it takes. With several, the parser gets a list."""
        return (self.field or name,)

    def transforms(self) -> Sequence[str]:
        return ()

    def parser(self, space: Transition) -> Parser:
        return with_sentinels(number, self.missing)

    def parse_columns(self, space: Transition, columns: Sequence[NDArray[Any]]) -> Array | None:
        """Parse and pack a column for each key at once, or return None to go value by value."""
        return None

    def pack(self, values: Sequence[Any]) -> Any:
        """Gather parsed values, missing ones too, into what the scorer takes."""
        return np.array(values, np.float64)

    @abstractmethod
    def scorer(self, space: Transition) -> Scorer:
        """Check the parameters against `space.states`, and compile them."""

    @abstractmethod
    def sample(self, space: Transition, states: Indices, rng: np.random.Generator) -> list[Any]:
        """Draw a value for each of these states, as a reading would carry it after `transform`."""

    def forecaster(self, space: Transition) -> Forecaster | None:
        return None

    def value_test(self, space: Transition) -> ValueTest | None:
        """Compile the test behind the fault `unexplained`. It leaves `outliers` out of account."""
        return None

    def free_parameters(self, space: Transition) -> int:
        """Return how many numbers `fit` chooses, for AIC and BIC."""
        return 0

    def given(self, parameter: str) -> Any:
        value = getattr(self, parameter)
        if value is None:
            raise SpecError(f"has no `{parameter}`. Write it, or learn it with `streamfilter fit`.")
        return value

    def per_state(self, parameter: str, space: Transition) -> Array:
        return np.array(in_order(self.given(parameter), space.states, parameter), np.float64)


class Channel:
    """The stages are `parse`, `recall` (only where `depth` > 0), `prepare` and `score`."""

    def __init__(self, name: str, sensor: Sensor, space: Transition) -> None:
        self.name, self.sensor, self._space = name, sensor, space
        self.fields = sensor.keys(name)  # with several, `parse` gets a list
        self.field = self.fields[0] if len(self.fields) == 1 else name
        self._transform = sensor.transforms()
        self.depth = self._transform.count("diff")  # how many earlier values it needs
        # A stream's memory outlives its config, in which this name may come to mean another thing.
        self._memory_key = f"{name}:{sensor.type}:{','.join(self.fields)}"
        self.score = sensor.scorer(space)
        self.parse, self._pack = sensor.parser(space), sensor.pack

    def recall(self, memory: dict[str, Any], value: Any) -> list[Any] | None:
        """Return the value after the `depth` before it, and remember it in a stream's memory."""
        if is_missing(value):
            return None
        window = self.window(memory, value)
        memory[self._memory_key] = window[1:]
        return window

    def window(self, memory: dict[str, Any], value: Any) -> list[Any]:
        """Return a value after the `depth` before it, with None for those that are lacking."""
        window = [*memory.get(self._memory_key, ()), value]
        if len(window) == self.depth + 1:
            return window
        return [*[None] * self.depth, *window][-self.depth - 1 :]

    def newest(self, window: Sequence[Any], steps: Sequence[str] | None = None) -> Any:
        """Return the last of some parsed values after `transform`, or NaN. Quick, for one value."""
        if not (steps := self._transform if steps is None else steps):
            return window[-1]
        window = window[-self.depth - 1 :]
        if type(window[-1]) is not list:
            return _last_transformed(window, steps)
        rows = (row if type(row) is list else repeat(None) for row in window)
        return [_last_transformed(column, steps) for column in zip(*rows)]

    @cached_property
    def value_test(self) -> ValueTest | None:
        """The sensor's own, unless its fault `unexplained` is off."""
        return None if self.sensor.unexplained == "off" else self.sensor.value_test(self._space)

    def is_expected(self, window: Sequence[Any]) -> bool:
        """Say whether some state expects the last of some parsed values."""
        newest = self.newest(window)
        return newest != newest or not self.value_test or self.value_test(newest)

    def prepare(self, values: Sequence[Any]) -> Any:
        """Pack and transform parsed values, or what `recall` returns, for `score`."""
        if not self._transform:
            return self._pack(values)
        if self.depth:
            lags = range(self.depth + 1)
            lagged = [self._pack([each and each[lag] for each in values]) for lag in lags]
            return transformed(np.array(lagged), self._transform)[0]
        return transformed(self._pack(values), self._transform)

    def parse_column(self, columns: Sequence[NDArray[Any]]) -> Any:
        """`parse` and pack a column for each field, or raise Rejected."""
        values = self.sensor.parse_columns(self._space, columns)
        if values is not None:
            return values
        cells = [column.tolist() for column in columns]
        raw = map(list, zip(*cells)) if cells[1:] else cells[0]
        return self._pack(list(map(self.parse, raw)))

    def transform_column(self, values: Any, starts: Indices) -> Any:
        """Do for the packed values of whole sequences what `recall` and `prepare` do."""
        if not self._transform:
            return values
        present = np.flatnonzero(~np.isnan(values).all(axis=tuple(range(1, values.ndim))))
        result = np.full(values.shape, np.nan)
        result[present[self.depth :]] = transformed(values[present], self._transform)
        # A `diff` starts afresh with each sequence.
        early = np.searchsorted(present, starts[:-1])[:, None] + np.arange(self.depth)
        result[present[early[early < len(present)]]] = np.nan
        return result

    def sample(
        self, states: Indices, rng: np.random.Generator, memory: dict[Any, Any] | None = None
    ) -> list[dict[str, Any]]:
        """Draw a stream's values as keys of readings. `memory` carries a `diff` between calls."""
        values = self.sensor.sample(self._space, states, rng)
        if self._transform and values:
            values = self._untransformed(np.array(values), rng, {} if memory is None else memory)
        if len(self.fields) == 1:
            return [{self.field: value} for value in values]
        return [dict(zip(self.fields, value)) for value in values]

    def _untransformed(
        self, values: NDArray[Any], rng: np.random.Generator, memory: dict[Any, Any]
    ) -> list[Any]:
        for place, step in reversed(list(enumerate(self._transform))):
            if step == "log":
                # A long walk wraps round at the cost of one glitch. Clipped, it would freeze.
                values = np.exp(np.where(abs(values) < 700, values, (values + 700) % 1400 - 700))
            elif step == "diff":
                values = memory.get((self.name, place), 0) + values.cumsum(axis=0)
                memory[self.name, place] = values[-1]
            elif "diff" in self._transform[:place]:
                values = values * rng.choice([-1, 1], values.shape)
        return list(values.tolist())


def log_likelihoods(
    channels: Sequence[Channel], values: Sequence[Any], count: int, states: int
) -> Array:
    """Return log p(reading | state) for `count` readings, from each channel's prepared values."""
    logs = np.zeros((count, states))
    for channel, column in zip(channels, values):
        channel.score(column, logs)
    return logs


def transformed(values: Array, steps: Sequence[str]) -> Array:
    """Apply a transform, with `diff` along the first axis. What has no finite result is NaN."""
    with np.errstate(all="ignore"):
        for step in steps:
            values = np.diff(values, axis=0) if step == "diff" else getattr(np, step)(values)
    return np.where(np.isfinite(values), values, np.nan)


def _last_transformed(values: Sequence[Any], steps: Sequence[str]) -> float:
    """`transformed` for a few numbers, on which numpy would cost a third of a whole reading."""
    try:
        for step in steps:
            if step == "diff":
                values = [*map(sub, values[1:], values)]
            else:
                values = [*map(math.log if step == "log" else abs, values)]
        return float(values[-1])
    except (TypeError, ValueError, IndexError):
        return math.nan
