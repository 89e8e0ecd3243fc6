"""Clocks: which step a reading lands on, and the move that gets a belief there.

The rules are plain functions, so that Python can run them on one reading and compiled code on a
column of them (stream/steps.py).
"""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

from msgspec import Struct

from streamfilter.common import limits
from streamfilter.common.errors import SpecError
from streamfilter.common.schema import seconds
from streamfilter.kernels.jit import rule

Move = tuple[float, ...]
SAME_STEP = None  # from `place`: the reading adds evidence to the newest step
COAST: Move = ()  # from `place`: the reading leaves the belief alone; only the cursor changed
NO_MOVE = -1.0  # SAME_STEP, as `advance` says it


class Reading(Struct, array_like=True, omit_defaults=True, gc=False):
    ts: float
    steps: int
    control: Any  # from the transition's `read_control`; None if the reading has none
    values: list[Any]  # one for each sensor
    stamped: bool = True  # False where `ts` is the time of arrival
    revived: tuple[int, ...] = ()  # the held sensors that it says are no longer down
    row: int = 0  # of a data set, for the answer to find its way back
    outage: float = 0.0  # seconds from its stamp in which nothing could be heard


class Cursor(Struct, array_like=True, gc=False):
    """How far a stream has come: all that placing the next reading depends on. Plain data."""

    entries: int = 0
    step: int = 0
    ts: float = -math.inf  # of the newest reading
    origin: float = 0.0  # the first stamp received
    memory: dict[str, Any] = {}  # by sensor: the values that later readings depend on
    motion: Any = None  # the clock's own
    held: dict[str, list[Any]] = {}  # see holds.py
    outage: tuple[float, int] | None = None  # the time and the step at which the last one began


class Timing(NamedTuple):
    """A clock's numbers. With neither `period` nor `unit`, readings count their own steps."""

    period: float = 0.0  # seconds in a step, in discrete time
    unit: float = 0.0  # seconds in one unit of a move, in continuous time
    skipped: int = 0  # 1 if the first belief is of the first step, and not the one before it


@rule
def step_of(timing: Timing, origin: float, ts: float) -> int:
    return 1 + math.floor((ts - origin) / timing.period + 0.5)


@rule
def advance(timing: Timing, cursor: Cursor, ts: float, steps: int) -> float:
    """Bring a cursor to a reading. Return the length of the move to a new entry, or NO_MOVE."""
    period, unit, skipped = timing
    if unit:
        steps = 1 if ts > cursor.ts else 0
        units = (ts - cursor.ts) / unit if cursor.entries else 0.0
    else:
        if period:
            steps = max(step_of(timing, cursor.origin, ts) - cursor.step, 0)
        units = steps if cursor.entries else max(steps - skipped, 0)
    if ts > cursor.ts or not (period or unit):
        cursor.ts = ts
    if cursor.entries and not steps:
        return NO_MOVE
    cursor.step += steps
    cursor.entries += 1
    return units


class Clock(ABC):
    timed: ClassVar[bool] = True
    default_horizons: ClassVar[tuple[str, ...]] = ("1",)

    @abstractmethod
    def place(self, cursor: Cursor, reading: Reading) -> Move | None:
        """Bring a cursor to a reading, and return the move to a new entry, SAME_STEP or COAST.

        On a timed clock readings come in order of their `position`. The first must open an entry.
        A clock may replace `reading.values`: each Reading is placed only once.
        """

    @abstractmethod
    def horizon(self, written: str) -> Move:
        """Return the move for a prediction horizon as the config spells it."""

    def position(self, cursor: Cursor, ts: float) -> float:
        """Return a number that rises with `ts`, and is equal for stamps on the same step."""
        return ts

    def elapsed(self, cursor: Cursor, ts: float) -> Move:
        """Return the move from the newest step to the time `ts`, changing nothing."""
        return (0.0, 0.0)

    def rebase(self, cursor: Cursor, seconds: float) -> None:
        """Add to every time in a cursor."""
        cursor.ts, cursor.origin = cursor.ts + seconds, cursor.origin + seconds
        cursor.outage = cursor.outage and (cursor.outage[0] + seconds, cursor.outage[1])


class RegularClock(Clock):
    """A clock that its `timing` describes."""

    timing: Timing

    def place(self, cursor: Cursor, reading: Reading) -> Move | None:
        units = advance(self.timing, cursor, reading.ts, reading.steps)
        return SAME_STEP if units == NO_MOVE else (units, reading.control or 0.0)


class StepClock(RegularClock):
    """Each reading is one time step, or as many as it says."""

    timed = False

    def __init__(self, starts_at_first_step: bool) -> None:
        self.timing = Timing(skipped=int(starts_at_first_step))

    def horizon(self, written: str) -> Move:
        if not (written.isdecimal() and 1 <= int(written) <= limits.STEPS):
            raise SpecError(
                f"{written!r} is not a number of steps. Use a whole number from 1 to "
                f"{limits.STEPS:,}; a duration needs `period` or `rates`."
            )
        return (float(written), 0.0)

    def position(self, cursor: Cursor, ts: float) -> float:
        return cursor.step


class PeriodClock(StepClock):
    """Steps are `period` seconds long, counted from the first stamp."""

    timed = True

    def __init__(self, starts_at_first_step: bool, period: float) -> None:
        self.period, self.timing = period, Timing(float(period), 0.0, int(starts_at_first_step))

    def horizon(self, written: str) -> Move:
        if written.replace(".", "").lstrip("-").isdecimal():
            return super().horizon(written)
        steps = seconds(written) / self.period
        if round(steps) < 1 or not math.isclose(steps, round(steps)):
            raise SpecError(f"{written} is not a whole number of periods. Use a multiple of one.")
        return super().horizon(str(round(steps)))

    def position(self, cursor: Cursor, ts: float) -> int:
        return step_of(self.timing, cursor.origin, ts)

    def elapsed(self, cursor: Cursor, ts: float) -> Move:
        return (max(self.position(cursor, ts) - cursor.step, 0), 0.0)


class ContinuousClock(RegularClock):
    """Each distinct stamp is a step. Moves count in units of `unit` seconds."""

    default_horizons = ("1s",)

    def __init__(self, unit: float) -> None:
        self.unit, self.timing = unit, Timing(unit=unit)

    def horizon(self, written: str) -> Move:
        span = seconds(f"{written}s" if written.replace(".", "").isdecimal() else written)
        if not 0 < span <= 1e10:
            raise SpecError(f"{written} is out of range. Use a duration from 1ms to 300 years.")
        return (span / self.unit, 0.0)

    def elapsed(self, cursor: Cursor, ts: float) -> Move:
        return (max(ts - cursor.ts, 0.0) / self.unit, 0.0)
