"""Finding a table's header and separator, and saying which columns it lacks."""

import csv
import difflib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from streamfilter.common.errors import Failure, show, suggest
from streamfilter.io.rows import DataFile, folded, matches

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
