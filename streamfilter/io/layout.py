"""What the readers of each format are asked for, and what they give back."""

import copy
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeVar

if TYPE_CHECKING:
    from streamfilter.model.stamps import ClockSpec

T = TypeVar("T")

# How far to look for a value that settles an ambiguous one. It bounds memory.
ROWS_AHEAD = 100_000
DecimalMark = Literal["point", "comma"]
DateStyle = Literal["dmy", "mdy", "ymd", "serial", "epoch"]
# The ways to tell a spreadsheet that a cell is text: '=name and ="007".
_KEPT_AS_TEXT = re.compile(r'\'([=+\-@].*)|="(.*)"', re.DOTALL)


@dataclass(frozen=True)
class Layout:
    """What the user said about the files."""

    stream_column: str | None = None
    ts_column: str | None = None
    decimal: DecimalMark | None = None
    dates: DateStyle | None = None
    encoding: str | None = None


@dataclass(frozen=True)
class Wanted:
    """What the models read."""

    sensors: tuple[str, ...]
    controls: tuple[str, ...]
    extras: tuple[str, ...]  # keys that are kept where a file has them
    symbols: frozenset[str]  # the keys whose values are names, however much they look like numbers
    timed: bool
    period: float | None
    clock: "ClockSpec"
    label: str | None


@dataclass(frozen=True)
class DataFile:
    """One file, and where to report on it."""

    name: str
    live: bool  # a pipe, whose rows may be arriving as they happen
    layout: Layout
    wanted: Wanted
    reject: Callable[[str, int, str], None]  # file, line, problem
    warn: Callable[[str], None]

    @property
    def columns(self) -> dict[str, str]:
        """Return the file's name for each key of a reading."""
        keys = (*self.wanted.sensors, *self.wanted.controls, *self.wanted.extras)
        return {**{key: key for key in keys}, "ts": self.layout.ts_column or "ts"}

    @property
    def stream_column(self) -> str:
        return self.layout.stream_column or "stream"


def folded(name: str) -> str:
    """Return one spelling for the ways to head a column: `rr_ms`, ` RR ms` and `rr-ms`."""
    return re.sub(
        r"[\s_-]+", "_", unicodedata.normalize("NFKC", name).strip("\ufeff# \t").casefold()
    )


def matches(name: str, headings: Iterable[str]) -> list[int]:
    """Return where a name stands among headings: as spelled, or failing that, folded."""
    names = [heading.strip() for heading in headings]
    return [index for index, each in enumerate(names) if each == name] or [
        index for index, each in enumerate(names) if folded(each) == folded(name)
    ]


def name_in(cell: str) -> str:
    """Return the name that a cell holds, however it is padded or its accents are stored."""
    text = cell.strip()
    if text[:1] in "'=" and (inner := _KEPT_AS_TEXT.fullmatch(text)):
        text = inner[1] or inner[2]
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def ahead_of(records: Iterator[T]) -> Iterator[T]:
    """Return what an `itertools.tee` has still to give, without using it up."""
    return itertools.islice(copy.copy(records), ROWS_AHEAD)
