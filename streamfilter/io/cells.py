"""Numbers and dates, as spreadsheets and locales write them."""

import re
import time
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import Any

from dateutil import parser

from streamfilter.common.errors import Rejected, show
from streamfilter.io.layout import DateStyle, DecimalMark

# A spreadsheet's way to say that it has no value. Its other errors are rejected.
_NOT_AVAILABLE = ("#N/A", "#NV")
_MARKS = {"point": ".", "comma": ","}
_GAPS = re.compile(r"(?<=\d)[ '\u2019](?=\d{3}(?!\d))")
_SHAPES = {
    mark: re.compile(
        rf"[+-]?(?:\d*|[1-9]\d{{0,2}}(?:[{other}]\d{{3}})+)(?:[{mark}]\d+)?(?:[eE][+-]?\d+)?"
    )
    for mark, other in (".,", ",.")
}


class Ambiguous(Exception):
    """A value that reads in two ways, where nothing else in its file tells which."""


def _readings(text: str) -> dict[str, float]:
    """Return the value of a text under each decimal mark that it makes sense with."""
    plain = unicodedata.normalize("NFKC", text).strip().replace("\u2212", "-")
    plain = _GAPS.sub("", plain)
    if not any(map(str.isdecimal, plain.lower().partition("e")[0])):
        return {}
    return {
        mark: float(plain.replace("," if mark == "." else ".", "").replace(",", "."))
        for mark, shape in _SHAPES.items()
        if shape.fullmatch(plain)
    }


class Numbers:
    """Reads one file's numbers. The first that shows its decimal mark settles it for the file."""

    def __init__(
        self, stated: DecimalMark | None, separator: str, ahead: Callable[[], Iterator[str]]
    ) -> None:
        """`ahead` gives the numeric cells to come, without using them up."""
        self._mark = _MARKS[stated] if stated else None
        self._separator, self._ahead = separator, ahead
        self._assumed: str | None = None  # a value whose point was taken for a decimal point

    def read(self, text: str) -> float | str | None:
        """Return a number, None for a blank, and other text as it is, for the sensor to judge."""
        if self._mark == "." or "." not in text:
            try:
                return float(text)
            except ValueError:
                pass
        elif self._assumed and len(text) - text.rfind(".") == 4:
            # Like the value assumed, this one cannot settle anything.
            try:
                return float(text)
            except ValueError:
                pass
        return self._spelled(text.strip())

    def _spelled(self, text: str) -> float | str | None:
        if not text or text in _NOT_AVAILABLE:
            return None
        values = _readings(text)
        if not values:
            return text
        if len(values) == 2 and values["."] == values[","]:
            return values["."]
        mark = self._mark or self._settle(text, values)
        if mark not in values and "." in text and "," in text:
            raise Rejected("bad_value", f"{show(text)} has another decimal mark than its file")
        return values.get(mark, next(iter(values.values())))

    def _settle(self, text: str, values: dict[str, float]) -> str:
        if len(values) == 1:
            [self._mark] = values
            if self._mark == "," and self._assumed:
                raise _ambiguous(self._assumed, f", since {show(text)} has a decimal comma")
            return self._mark
        usual = "." in text and self._separator != ";"
        # A file separated by commas has decimal points, short of proof to the contrary.
        if not (usual and (self._assumed or self._separator == ",")):
            for later in map(_readings, self._ahead()):
                if len(later) == 1:
                    return self._settle(text, later)
        if not usual:
            raise _ambiguous(text, "")
        self._assumed = self._assumed or text
        return "."


def _ambiguous(text: str, why: str) -> Ambiguous:
    values = _readings(text)
    return Ambiguous(
        f"{show(text)} could be {values['.']:g} or {values[',']:g}{why}. "
        "Say which with --decimal point or --decimal comma."
    )


# Dates as people write them, respelled in ISO 8601.
# A date with no zone stays without one, so that the engine applies the model's.

_ALL_DIGITS = re.compile(r"(?<![\d:./-])(\d{1,2})([/.-])(\d{1,2})\2(\d{4}|\d{1,2})(?![\d:])\.?")
_DAY_AND_TIME = re.compile(r"([^:]+?)[ ,T]+(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?)\s?([AaPp][Mm])?")
# dateutil reads GMT+1 as POSIX does, an hour west. People mean east.
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC)(?=[+-]\d)| \(.*\)$")
_WHOLE_PART = re.compile("[0-9]+")
_NO_YEAR = datetime(1, 1, 1)
_SERIAL_ZERO = datetime(1899, 12, 30)
_SERIAL_2010, _SERIAL_1970 = 40_179, 25_569


class Dates:
    """Reads one file's dates. The first that shows the order of day and month settles it."""

    def __init__(self, stated: DateStyle | None, ahead: Callable[[], Iterator[str]]) -> None:
        """`ahead` gives the stamps to come, without using them up."""
        self._order: str | None = stated if stated in ("dmy", "mdy", "ymd") else None
        self._ahead = ahead
        # Rows share their day, and dateutil takes longer than all else that a row needs.
        self._day = lru_cache(64)(lambda text: self._parse(text).date().isoformat())

    def read(self, text: str) -> str:
        try:
            datetime.fromisoformat(text)
        except ValueError:
            if parts := _DAY_AND_TIME.fullmatch(text):
                day, hour, rest, half = parts.groups()
                hours = int(hour) % 12 + 12 * (half[0] in "Pp") if half else int(hour)
                return f"{self._day(day)}T{hours:02}{rest}"
            return self._parse(text).isoformat()
        return text

    def _parse(self, text: str) -> datetime:
        try:
            spelled = _ALL_DIGITS.sub(self._year_first, _NAMED_OFFSET.sub("", text[:100]), count=1)
            moment: datetime = parser.parse(spelled, default=_NO_YEAR, tzinfos=_offset)
            moment.utcoffset()  # dateutil takes any offset, and datetime checks it only now
        except (ValueError, ArithmeticError):
            order = f" in {self._order} order" if self._order and _ALL_DIGITS.search(text) else ""
            raise Rejected("bad_stamp", f"{show(text)} is not a date{order}") from None
        except LookupError as error:
            detail = f"{show(text)} has the zone {error}. Write it as an offset, like +01:00"
            raise Rejected("bad_stamp", detail) from None
        if moment.year == _NO_YEAR.year:
            raise Rejected("bad_stamp", f"{show(text)} has no year. Set the model's clock.format")
        return moment

    def _year_first(self, digits: re.Match[str]) -> str:
        days = _possible_days(digits)
        if not self._order and len(set(days.values())) > 1:
            self._order = self._settle(digits[0], days)
        elif not self._order and len(days) == 1:
            [self._order] = days
        day = days.get(self._order or next(iter(days), ""))
        if day is None:
            raise ValueError
        return day.isoformat()

    def _settle(self, text: str, days: dict[str, date]) -> str:
        if "." in text and "dmy" in days:
            return "dmy"  # no country puts the month first and writes dots
        possible = set(days)
        for later in filter(None, map(_ALL_DIGITS.search, self._ahead())):
            possible = possible & _possible_days(later).keys() or possible
            if len(possible) == 1:
                return possible.pop()
        orders = [order for order in days if order in possible]
        raise Ambiguous(
            f"{show(text)} could be {' or '.join(f'{days[each]:%d %B %Y}' for each in orders)}. "
            f"Say which with {' or '.join(f'--dates {each}' for each in orders)}."
        )


def _possible_days(digits: re.Match[str]) -> dict[str, date]:
    """Return the day that is meant under each order that gives one."""
    first, _, second, third = digits.groups()
    days = {}
    for order in ("dmy", "mdy", "ymd"):
        part = dict(zip(order, (first, second, third)))
        try:
            year = "%Y" if len(part["y"]) == 4 else "%y"
            days[order] = datetime.strptime("{d} {m} {y}".format(**part), f"%d %m {year}").date()
        except ValueError:
            continue
    return days


def _offset(name: str | None, seconds: int | None) -> Any:
    if name and seconds is None:
        raise LookupError(name)  # CST, IST and BST each name several zones
    return seconds


def from_serial(days: float) -> str:
    """Return the moment that a spreadsheet means by a number, to the millisecond."""
    try:
        return (_SERIAL_ZERO + timedelta(milliseconds=round(days * 86_400_000))).isoformat()
    except (OverflowError, ValueError):
        raise Rejected("bad_stamp", f"{days:g} is not a spreadsheet's date") from None


def refuse_serial(number: float, later: Iterable[str], period: float | None) -> None:
    """Raise Ambiguous if a spreadsheet would show a file's stamps as recent dates.

    They are seconds, though, if that puts them about a period apart.
    """
    tomorrow = _SERIAL_1970 + time.time() / 86_400 + 1
    if not _SERIAL_2010 <= number <= tomorrow:
        return
    stamps = [number // 1, *(float(m[0]) for m in map(_WHOLE_PART.search, later) if m)]
    # Read as seconds, days are 86,400 times too close. This lies half way, as ratios go.
    spaced = period and (max(stamps) - min(stamps)) / len(stamps) > period / 300
    if min(stamps) >= _SERIAL_2010 and max(stamps) <= tomorrow and not spaced:
        raise Ambiguous(
            f"{number:.12g} could be seconds, or a spreadsheet's {from_serial(number)[:16]}. "
            "Say which with --dates epoch or --dates serial."
        )
