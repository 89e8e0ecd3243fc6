"""Readings from CSV and its relatives: finding the header, and then the rows."""

import csv
import difflib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from streamfilter.common import limits
from streamfilter.common.errors import Failure, Rejected, show, suggest
from streamfilter.io.cells import Ambiguous, Dates, Numbers, from_serial, refuse_serial
from streamfilter.io.layout import DataFile, ahead_of, folded, matches, name_in
from streamfilter.stream.recording import DEFAULT_STREAM, Row

SEPARATORS = ",;\t| "
LINES_SEARCHED = 100
ROWS_COMPARED = 20
_ROW_NAME = re.compile(r'"[^"]*"([,;\t ])\S')
_QUOTED_NUMBER = re.compile(r'"-?[\d.,]*\d"')


def split(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def find_header(source: DataFile, lines: Iterator[str]) -> tuple[list[str], int, str]:
    """Return the lines that were read, the index of the header among them, and the separator."""
    evidence = {folded(key) for key in (*source.wanted.sensors, *source.wanted.controls, "steps")}
    others = (*source.columns.values(), source.stream_column, source.wanted.label or "stream")
    known = evidence | set(map(folded, others))
    head: list[str] = []
    best, best_rank, found = (0, ","), (False, 0, False), set[str]()
    for index, line in zip(range(LINES_SEARCHED), lines):
        head.append(line)
        for separator in SEPARATORS:
            names = set(map(folded, _cells(line, separator)))
            # A title is words with spaces between, so spaces must explain more than one name.
            if separator == " " and len(names & known) < 2:
                continue
            rank = (bool(names & evidence), len(names & known), not line.startswith("#"))
            if rank > best_rank and names & known:
                best, best_rank, found = (index, separator), rank, names
        if best_rank[0] and best[0] < index and _is_settled(source, found, line, best[1]):
            break
    if not best_rank[0]:
        raise Failure(_no_header(source, head, best[0]))
    index, separator = best
    if len(_cells(head[index], separator)) == 1:
        # With one column a comma is a decimal comma, unless R put row names before it.
        row_name = _ROW_NAME.match("".join(head[index + 1 : index + 2]))
        separator = row_name[1] if row_name else "\t"
    return head, index, separator


def has_row_names(
    header: list[str], records: Iterator[tuple[int, list[str]]], separator: str, line: str
) -> bool:
    """R starts each row with its number, and gives that column no heading. `line` is a row."""
    filled = (cells for _, cells in records if _width(cells))
    first = next(filled, header)
    if len(first) == len(header):
        return False
    rows = [first, *itertools.islice(filled, ROWS_COMPARED)]
    wider = [
        cells for cells in rows if len(cells) == len(header) + 1 and cells[0].strip().isdecimal()
    ]
    numbers = [cells[0].strip() for cells in wider]
    if not len(set(numbers)) == len(numbers) > len(rows) / 2:
        return False
    if not any(_width(cells) > _width(header) for cells in wider):
        # Each row may just end in a separator. But only R quotes that number and no other.
        return [quoted.start() for quoted in _QUOTED_NUMBER.finditer(line)] == [0]
    # A decimal comma with no quotes around it adds a cell too.
    has_points = any("." in cell for cells in wider for cell in cells)
    counts = numbers == [str(index + 1) for index in range(len(numbers))]
    return separator != "," or len(header) == 1 or has_points or counts


def _width(cells: list[str]) -> int:
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(split([line], separator), [])
    except csv.Error:
        return []


def _is_settled(source: DataFile, names: set[str], line: str, separator: str) -> bool:
    """A pipe may be slow, so there the first plausible header will do."""
    return source.live and bool(line.strip()) and len(_cells(line, separator)) >= len(names)


def _no_header(source: DataFile, head: Sequence[str], likeliest: int) -> str:
    lines = [line for line in head[likeliest:] if line.strip()]
    names = max((_cells(lines[0], separator) for separator in SEPARATORS[:-1]), key=len)
    keys = [*source.wanted.sensors, *source.wanted.controls] or ["steps"]
    return (
        f"{source.name}:{head.index(lines[0]) + 1}: the header {show(names)} has none of "
        f"{show(keys)}. Name the columns so, or give each sensor its column's name as `field`."
    )


_TIME = re.compile(r"(^|_)(date|time|datetime|timestamp|stamp)($|_)")


def check_columns(source: DataFile, line: int | None, names: Sequence[str]) -> None:
    """Raise Failure without a column that the job needs. Warn without one that it could use."""
    place = source.name if line is None else f"{source.name}:{line}"
    layout, wanted = source.layout, source.wanted
    for column in (layout.stream_column, layout.ts_column, wanted.label):
        if column and not matches(column, names):
            raise Failure(f"{place}: has no column {column!r}. {suggest(column, names)}")
    spare = [name for name in names if name.strip() not in wanted.sensors]
    times = [name for name in spare if _TIME.search(folded(name))]
    if times and wanted.timed and not matches(source.columns["ts"], names):
        problem = (
            f"{place}: has no column 'ts', and the model is timed. "
            f"Name one of {show(times)} with --ts-column."
        )
        if not source.live:
            raise Failure(problem)
        source.warn(problem)
    for key in wanted.sensors:
        if not matches(key, names):
            near = difflib.get_close_matches(key, spare, n=1, cutoff=0.5)
            cure = f" If it is {near[0]!r}, give the sensor that `field`." if near else ""
            source.warn(f"{place}: has no column {key!r}, so that sensor gives no evidence.{cure}")


_TOTALS = {
    spell(word)
    for word in ("total", "totals", "grand total", "sum", "average")
    for spell in (str.lower, str.upper, str.title, str.capitalize)
}

Cells = list[str]


def read_table(source: DataFile, lines: Iterator[str]) -> Iterator[Row]:
    csv.field_size_limit(limits.PAYLOAD_BYTES)
    head, index, separator = find_header(source, lines)
    records = _records(source, itertools.chain(head[index:], lines), separator, index)
    return _Table(source, records, separator, "".join(head[index + 1 : index + 2])).rows()


def _records(
    source: DataFile, lines: Iterable[str], separator: str, skipped: int
) -> Iterator[tuple[int, Cells]]:
    """Yield each record that is not a blank line, with the line that it starts on."""
    reader: Any = split(lines, separator)
    line, width = skipped + 1, 0
    try:
        for cells in reader:
            following = skipped + reader.line_num + 1
            if following > line + 1 and width and _swallows_rows(cells, separator, width):
                raise Failure(f"{source.name}:{line}: a quote is left open. Close or remove it.")
            width = width or len(cells)
            if cells:
                yield line, cells
            line = following
    except csv.Error as error:
        raise Failure(f"{source.name}:{line}: {error}. Is a quote left open there?") from None


def _swallows_rows(cells: Cells, separator: str, width: int) -> bool:
    """An open quote takes in the rows up to the next quote, and the csv module says nothing."""
    for cell in cells:
        later = cell.splitlines()[1:]
        if later and all(line.count(separator) >= width - 1 for line in later[:-1] or later):
            return True
    return False


class _Table:
    def __init__(
        self, source: DataFile, records: Iterator[tuple[int, Cells]], separator: str, first_row: str
    ):
        self._source = source
        self._header_line, self._header = next(records)
        [self._records] = itertools.tee(records, 1)
        self._names = [""] * has_row_names(
            self._header, self._ahead(), separator, first_row
        ) + self._header
        found = {key: self._find(column) for key, column in source.columns.items()}
        self._at = {key: index for key, index in found.items() if index is not None}
        self._stream_at = self._find(source.stream_column)
        self._label_at = self._find(source.wanted.label) if source.wanted.label else None
        check_columns(source, self._header_line, self._names)
        text_keys = source.wanted.symbols | {"reading_id"}
        numeric = [index for key, index in self._at.items() if key not in text_keys]
        self._numbers = Numbers(source.layout.decimal, separator, lambda: self._cells(numeric))
        self._dates = Dates(source.layout.dates, lambda: self._cells([self._at["ts"]]))
        self._serial_doubt = source.wanted.timed and not source.layout.dates
        self._plan: list[tuple[str, int, Callable[[str], Any]]] = [
            (key, index, name_in if key in text_keys else self._numbers.read)
            for key, index in self._at.items()
            if key != "ts"
        ]
        if "ts" in self._at:
            stamp = str.strip if source.wanted.clock.format else self._stamp
            self._plan.append(("ts", self._at["ts"], stamp))
        # A row of bare separators is a time step only where a reading could look no other way.
        self._all_evidence = len(self._names) == len(self._at) and "ts" not in self._at
        self._first_is_spare = "ts" in self._at and 0 not in (*self._at.values(), self._stream_at)
        self._kept_until = 0
        self._streams_like_totals: set[str] = set()

    def rows(self) -> Iterator[Row]:
        file, plan, width = self._source.name, self._plan, len(self._names)
        stream_at, label_at = self._stream_at, self._label_at
        doubtful = {"", self._header[0], f"\ufeff{self._header[0]}", *_TOTALS}
        for line, cells in self._records:
            try:
                unusual = len(cells) != width or cells[0] in doubtful or not cells[-1]
                if unusual and not self._mend(line, cells):
                    continue
                reading = {}
                for key, index, read in plan:
                    reading[key] = read(cells[index])
            except Rejected as error:
                self._source.reject(file, line, error.detail)
            except Ambiguous as error:
                raise Failure(f"{file}:{line}: {error}") from None
            else:
                stream = DEFAULT_STREAM if stream_at is None else name_in(cells[stream_at])
                label = None if label_at is None else name_in(cells[label_at]) or None
                yield Row(file, line, stream or DEFAULT_STREAM, reading, label)

    def _mend(self, line: int, cells: Cells) -> bool:
        """Fit an unusual row to the header. Return False if it holds no reading."""
        width, first = len(self._names), cells[0].strip("\ufeff ")
        if not "".join(cells).strip():
            return self._all_evidence and len(cells) == width and self._precedes_data(line)
        if len(cells) != width and first.startswith(("#", "```")):
            return False
        if width > 1 and [first, *cells[1:]] == self._header:
            return False
        if first in _TOTALS and first not in self._streams_like_totals:
            if not self._precedes_data(line):
                self._source.warn(f"{self._source.name}:{line}: left out a row of totals.")
                return False
            self._streams_like_totals.add(first)
        if self._first_is_spare and not "".join(cells[1:]).strip():
            raise Rejected("bad_row", f"{show(first)} is a remark, with no time and no values")
        if "".join(cells[width:]).strip() or len(cells) < min(width, 2):
            raise Rejected(
                "bad_row",
                f"{show(cells)} does not fit the header's {width} columns. "
                "A value that holds the separator needs quotes",
            )
        if len(cells) < width:
            if any(self._names[len(cells) :]):
                self._source.warn(
                    f"{self._source.name}: some rows are shorter than the header. "
                    "Their last cells count as blank."
                )
            cells += [""] * (width - len(cells))
        return True

    def _precedes_data(self, line: int) -> bool:
        if line >= self._kept_until:
            filled = (at for at, cells in self._ahead() if "".join(cells).strip())
            self._kept_until = next(filled, 0)
        return line < self._kept_until

    def _stamp(self, text: str) -> float | str | None:
        value = text.strip() if ":" in text else self._numbers.read(text)
        if isinstance(value, str):
            return self._dates.read(value) if any(map(str.isdigit, value)) else value
        if value is not None and value == value:
            if self._source.layout.dates == "serial":
                return from_serial(value)
            if self._serial_doubt and self._source.wanted.clock.unit == "s":
                refuse_serial(value, self._cells([self._at["ts"]]), self._source.wanted.period)
            self._serial_doubt = False
        return value

    def _find(self, column: str) -> int | None:
        places = matches(column, self._names)
        if len(places) > 1:
            raise Failure(
                f"{self._source.name}:{self._header_line}: {len(places)} columns are named "
                f"{column!r}. Rename all but one."
            )
        return places[0] if places else None

    def _ahead(self) -> Iterator[tuple[int, Cells]]:
        return ahead_of(self._records)

    def _cells(self, columns: list[int]) -> Iterator[str]:
        return (cells[at] for _, cells in self._ahead() for at in columns if at < len(cells))
