"""Readings from JSON Lines, the daemon's recordings among them."""

import itertools
import json
import re
from collections.abc import Iterator
from typing import Any

from streamfilter.common.errors import Failure, Rejected, show
from streamfilter.common.payload import decode
from streamfilter.common.schema import as_text
from streamfilter.io.cells import Ambiguous, Dates
from streamfilter.io.layout import DataFile, ahead_of, folded, name_in
from streamfilter.io.table import check_columns
from streamfilter.stream.recording import DEFAULT_STREAM, Row, is_recorded, read_recorded

KEYS_REMEMBERED = 10_000
INDENTED_LINES = 2_000_000
_VALUE_START = re.compile(r"[^\s,\[\]]")


def read_json_lines(source: DataFile, lines: Iterator[str], indented: bool) -> Iterator[Row]:
    """`indented` says that a value runs over several lines."""
    [records] = itertools.tee((_indented if indented else _one_a_line)(source, lines), 1)
    reader = _Records(source, records)
    for line, record in records:
        try:
            yield reader.row(line, record)
        except Rejected as error:
            source.reject(source.name, line, error.detail)
        except Ambiguous as error:
            raise Failure(f"{source.name}:{line}: {error}") from None
    if reader.seen and not reader.is_recording:
        check_columns(source, None, list(reader.seen))


def _one_a_line(source: DataFile, lines: Iterator[str]) -> Iterator[tuple[int, Any]]:
    for line, text in enumerate(lines, 1):
        if text.isspace() or text.startswith(("#", "//", "```")):
            continue
        try:
            value = decode(text.encode())
        except Rejected as error:
            source.reject(source.name, line, error.detail)
            continue
        for record in value if type(value) is list else (value,):
            yield line, record


def _indented(source: DataFile, lines: Iterator[str]) -> Iterator[tuple[int, Any]]:
    """Read an array of readings, or readings one after another, as `jq` prints them."""
    text = "".join(itertools.islice(lines, INDENTED_LINES))
    if next(lines, None):
        raise Failure(
            f"{source.name}: is indented JSON of over {INDENTED_LINES:,} lines. "
            "Put each reading on one line, as `jq -c '.[]'` does."
        )
    parse, line, start, end = json.JSONDecoder().raw_decode, 1, 0, 0
    while found := _VALUE_START.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            _, end = parse(text, start)
            record = decode(text[start:end].encode())  # by the daemon's stricter rules
        except (ValueError, RecursionError) as error:
            why = getattr(error, "msg", error)
            place = f"{source.name}:{getattr(error, 'lineno', line)}"
            raise Failure(f"{place}: is not JSON: {why}. Check its commas and brackets.") from None
        yield line, record


class _Records:
    def __init__(self, source: DataFile, records: Iterator[tuple[int, Any]]) -> None:
        self._source = source
        self._stream, self._label = source.stream_column, source.wanted.label
        self._ts = source.columns["ts"]
        names = [*source.columns.values(), self._stream, self._label or self._stream]
        self._by_folded = {folded(name): name for name in names}
        self._respelled: dict[str, str] = {}
        self._dates = Dates(
            source.layout.dates,
            lambda: (
                str(each.get(self._ts)) for _, each in ahead_of(records) if type(each) is dict
            ),
        )
        self.seen: dict[str, None] = {}
        self.is_recording = False

    def row(self, line: int, record: Any) -> Row:
        row = Row(self._source.name, line, DEFAULT_STREAM, record)
        if type(record) is not dict:
            return row
        if not record.keys() <= self.seen.keys():
            self._learn(record)
        if is_recorded(record):
            self.is_recording = True
            self._identify(row)
            return read_recorded(row)
        for written, name in self._respelled.items():
            if written in record:
                record.setdefault(name, record[written])
        self._identify(row)
        row.stream = name_in(row.stream) or DEFAULT_STREAM
        stamp = record.get(self._ts)
        if type(stamp) is str and not self._source.wanted.clock.format and _is_date(stamp):
            record["ts"] = self._dates.read(stamp.strip())
        elif self._ts != "ts":
            record["ts"] = stamp
        return row

    def _identify(self, row: Row) -> None:
        stream = row.reading.get(self._stream)
        if isinstance(stream, dict | list):
            raise Rejected("bad_row", f"{self._stream} {show(stream)} is not a name")
        if stream is not None and stream != "":
            row.stream = as_text(stream)
        if self._label and (label := row.reading.get(self._label)) is not None:
            row.label = str(as_text(label)).strip() or None

    def _learn(self, record: dict[str, Any]) -> None:
        for key in record:
            name = self._by_folded.get(folded(key))
            if name or len(self.seen) < KEYS_REMEMBERED:
                self.seen[key] = None
            if name and key not in self._by_folded.values():
                self._respelled[key] = name


def _is_date(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return any(map(str.isdigit, text))
    return False
