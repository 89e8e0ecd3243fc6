"""Time stamps: the keys that say how they are written, and reading them."""

import math
import operator
import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from itertools import repeat
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from streamfilter.common.arrays import Array
from streamfilter.common.errors import Rejected, SpecError, show
from streamfilter.common.schema import OR_OFF, Duration, NonNegative, Section, seconds
from streamfilter.common.values import is_missing, number


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise SpecError(f"{show(name)} is not a time zone. Write it like Europe/Berlin.") from None
    return name


def _readable_format(text: str) -> str:
    try:
        datetime.strptime(datetime(2001, 2, 3, tzinfo=UTC).strftime(text), text)
    except (ValueError, re.error):
        raise SpecError(f"{show(text)} is not a format. Write it like %d/%m/%Y %H:%M.") from None
    return text


class StampSpec(Section):
    unit: Literal["s", "ms", "us", "ns"] = "s"
    """The unit of stamps that are numbers."""
    format: Annotated[str, AfterValidator(_readable_format)] | None = None
    """A strptime format, for stamps that are not ISO 8601."""
    zone: Annotated[str, AfterValidator(_known_zone)] | None = None
    """The zone of stamps that name none, such as Europe/Berlin. UTC by default."""
    unset_before: date | None = None
    """An earlier stamp comes from a clock that was never set: the time of arrival is used."""


_SPAN = {"type": ["string", "number"], "examples": ["1s"]}


class ClockSpec(StampSpec):
    use: Literal["stamp", "arrival"] = "stamp"
    """With `arrival`, stamps are ignored."""
    jump_after: Annotated[int, Field(ge=2, strict=True)] = 5
    """How many readings in a row show that a clock has jumped back for good."""
    backfill_after: Duration = 60.0
    """A reading this much more delayed than the stream's usual is backfill, and raises no alert."""
    same_within: Annotated[
        Annotated[NonNegative, BeforeValidator(seconds), WithJsonSchema(_SPAN)] | Literal["off"],
        OR_OFF,
    ] = 0.0
    """On a timed model, equal readings whose stamps are this close are duplicates."""


FUTURE_SECONDS = 300.0
EARLIEST, LATEST = -1e11, 1e11
UNSET = -math.inf  # the stamp of a clock that was never set
UNSET_TEXT = "1970-01-01T00:00:00Z"  # one that reads as that
_YEAR = 365 * 86400.0
PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


class StampReader:
    def __init__(self, spec: StampSpec) -> None:
        self._per_second, self._format = PER_SECOND[spec.unit], spec.format
        self._zone = ZoneInfo(spec.zone) if spec.zone else UTC
        self._unset_before = -math.inf
        if spec.unset_before:
            self._unset_before = datetime.combine(spec.unset_before, time(), UTC).timestamp()
        self._earliest = max(self._unset_before, EARLIEST)

    def read(
        self, raw: Any, now: float, expected: float | None = None, arrived: bool = False
    ) -> float | None:
        """Return epoch seconds, or None if the stamp is blank or its clock was never set.

        In the hour that repeats when summer time ends, the time nearer to `expected` is taken.
        If the stamp `arrived` at `now`, a wrong clock can be allowed for. Then one that is ahead
        is returned as it is, and one that was never set as UNSET.
        """
        ts = raw / self._per_second if type(raw) is float and not self._format else None
        if ts is not None and self._earliest <= ts <= now + FUTURE_SECONDS:
            return ts
        ts = self._parse(raw, expected or now)
        if ts is None:
            return None
        if ts > (LATEST if arrived else now + FUTURE_SECONDS):
            raise Rejected(
                "future_stamp",
                f"ts {show(raw)} is {ts - now:.0f} s ahead of the clock. "
                "If it is not in seconds or UTC, set the model's clock.unit or clock.zone",
            )
        if ts < self._unset_before:
            return UNSET if arrived else None
        if ts < EARLIEST:
            raise Rejected("bad_stamp", f"ts {show(raw)} is implausibly early")
        # A number that small may count from the start of a log. A date in 1970 does not.
        if arrived and abs(ts) < _YEAR < now - ts and type(raw) is str and ":" in raw:
            return UNSET
        return ts

    def column(self, raw: NDArray[Any], now: float) -> Array:
        """`read` stamps in the order that they were written, with NaN for None."""
        with suppress(TypeError, ValueError):
            stamps = self._all_at_once(raw)
            if not ((stamps < self._earliest) | (stamps > now + FUTURE_SECONDS)).any():
                return stamps
        each, expected = [], None
        for cell in (raw.astype("datetime64[us]") if raw.dtype.kind == "M" else raw).tolist():
            each.append(self.read(cell, now, expected))
            expected = each[-1] or expected
        return np.array(each, np.float64)

    def _all_at_once(self, raw: NDArray[Any]) -> Array:
        """Read numbers, dates or ISO text. Raise TypeError or ValueError for anything else."""
        if self._format or raw.ndim != 1:
            raise TypeError
        if raw.dtype.kind in "iuf":
            return raw.astype(np.float64) / self._per_second
        if raw.dtype.kind == "M" and self._zone is UTC:
            return epoch_seconds(raw)
        texts = raw.tolist()
        if not (texts and all(map(str.__contains__, texts, repeat(":")))):
            raise ValueError
        moments = list(map(datetime.fromisoformat, texts))
        # Subtraction refuses a mixture of moments with and without a zone.
        naive = self._zone is UTC and moments[0].tzinfo is None
        spans = map(
            operator.sub, moments, repeat(datetime(1970, 1, 1, tzinfo=None if naive else UTC))
        )
        return np.fromiter(map(timedelta.total_seconds, spans), np.float64, len(texts))

    def _parse(self, raw: Any, expected: float) -> float | None:
        if type(raw) is dict:
            return _ros_stamp(raw)
        if self._format and (ts := self._formatted(raw, expected)) is not None:
            return ts
        # No number has a colon, and failing to read one costs more than reading a date.
        if type(raw) is str and ":" in raw:
            return self._iso(raw, expected)
        try:
            value = number(raw)
        except Rejected:
            return self._iso(raw, expected)
        return None if value is None or is_missing(value) else value / self._per_second

    def _formatted(self, raw: Any, expected: float) -> float | None:
        try:
            return self._seconds(datetime.strptime(str(raw).strip(), str(self._format)), expected)
        except (ValueError, OverflowError):
            return None

    def _iso(self, raw: Any, expected: float) -> float:
        try:
            text = raw if isinstance(raw, datetime) else raw.strip().upper()
            moment = text if isinstance(text, datetime) else datetime.fromisoformat(text)
            return self._seconds(moment, expected)
        except (AttributeError, TypeError, ValueError, OverflowError):
            form = f"in the format {self._format!r}" if self._format else "ISO 8601"
            detail = f"ts {show(raw)} is neither an epoch time nor {form}"
            raise Rejected("bad_stamp", detail) from None

    def _seconds(self, moment: datetime, expected: float) -> float:
        if moment.tzinfo:
            return moment.timestamp()
        first = moment.replace(tzinfo=self._zone).timestamp()
        if self._zone is UTC:
            return first
        second = moment.replace(tzinfo=self._zone, fold=1).timestamp()
        return second if abs(second - expected) < abs(first - expected) else first


def epoch_seconds(dates: NDArray[Any]) -> Array:
    """Return numpy's dates as seconds, taking them to be in UTC."""
    spans = dates.astype("datetime64[us]") - np.datetime64(0, "s")
    return np.asarray(spans / np.timedelta64(1, "s"))


def _ros_stamp(raw: dict[str, Any]) -> float | None:
    """Read a stamp as ROS 2 or ROS 1 spells it. There, zero means that it was never set."""
    parts = raw.get("sec", raw.get("secs")), raw.get("nanosec", raw.get("nsecs"))
    match parts:
        case int(whole), int(nanoseconds) if abs(whole) + abs(nanoseconds) < 2**63:
            return whole + nanoseconds / 1e9 or None
    raise Rejected("bad_stamp", f'ts {show(raw)} lacks whole numbers for "sec" and "nanosec"')
