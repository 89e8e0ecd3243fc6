"""A data set from the shapes that data takes in Python.

One sequence is columns (a mapping or a DataFrame), or an iterable of readings as a stream would
take them. Several are a list of those, or rows that name their `stream`, as a recording's do.
"""

import time
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamfilter.common.errors import Rejected, show
from streamfilter.common.values import is_missing
from streamfilter.model.hmm import RESERVED_KEYS, Hmm
from streamfilter.offline.builder import from_rows
from streamfilter.offline.dataset import Dataset
from streamfilter.offline.tables import cells, from_tables, has_columns, is_column
from streamfilter.stream.parsing import parser_of
from streamfilter.stream.recording import MARKS, Row, is_recorded, read_recorded

_LONG = 4096  # no list in one reading is this much longer than the model has states


def read_dataset(model: Hmm, data: Any) -> Dataset:
    """Return the data set of one sequence or several. Raise Rejected, naming the first bad row."""
    return dataset_of(model, sequences_in(model, data)[0])


def sequences_in(model: Hmm, data: Any) -> tuple[list[Any], bool]:
    """Return the sequences as they were given, and whether that was as a list of them."""
    if has_columns(data):
        return [data], False
    if not is_column(data):
        if isinstance(data, str | bytes) or not isinstance(data, Iterable):
            raise Rejected("bad_reading", f"{show(data)} is neither columns nor a list of readings")
        data = list(data)
    if isinstance(data, list | tuple) and data and _is_sequence(model, data[0]):
        return list(data), True
    return [data], False


def dataset_of(model: Hmm, sequences: list[Any]) -> Dataset:
    tables = sequences
    if len(model.fields) == 1 and all(type(each) is np.ndarray for each in sequences):
        tables = [{model.fields[0]: each} for each in sequences]
    if has_columns(tables[0]):
        streams = None
        if "stream" in tables[0] and "stream" not in model.fields and all(map(has_columns, tables)):
            streams = _streams_in(model, tables[0])
            for index, table in enumerate(tables[1:], 1):
                streams += [f"{index}/{name}" for name in _streams_in(model, table)]
        if (dataset := from_tables(model, tables, streams)) is not None:
            return dataset
    rows, refused = list(rows_in(model, sequences)), []
    if rows and not any(row.model in (None, model.name) for row in rows):
        raise Rejected("unknown_model", f"no row of the recording is for the model {model.name!r}")

    def reject(row: Row, error: Rejected) -> None:
        if not row.recorded:
            raise _located(row, error)
        refused.append(_located(row, error))

    apart = any(row.stream != row.file for row in rows)
    given = [str(index) for index in range(len(sequences))] if sequences[1:] else [""]
    dataset = from_rows(model, rows, reject, () if apart else given)
    if refused:
        message = f"{len(refused):,} of the recorded inputs are left out, as they were live"
        warnings.warn(f"{message}. The first is {refused[0]}", stacklevel=4)
    return dataset if apart else replace(dataset, names=None)


def rows_in(model: Hmm, sequences: Sequence[Any]) -> Iterator[Row]:
    """A row's `file` is the number of its sequence, or empty if there is only one."""
    named = "stream" not in model.fields
    for index, sequence in enumerate(sequences):
        file = str(index) if sequences[1:] else ""
        for line, reading in enumerate(_readings(model, sequence)):
            row = Row(file, line, file, reading)
            if isinstance(reading, Mapping):
                if "stream" in reading and (named or is_recorded(reading)):
                    row.stream = f"{file}/{reading['stream']}".removeprefix("/")
                if is_recorded(reading):
                    try:
                        read_recorded(row)
                    except Rejected as error:
                        raise _located(row, error) from None
            yield row


def is_recording(sequence: Any) -> bool:
    first: Any = sequence if has_columns(sequence) else next(iter(sequence), None)
    return has_columns(first) and is_recorded(first)


def length_of(model: Hmm, sequence: Any) -> int:
    if not has_columns(sequence):
        return len(sequence)
    return len(next(iter(_columns(model, sequence).values())))


def _located(row: Row, error: Rejected) -> Rejected:
    where = f"row {row.line} of sequence {row.file}" if row.file else f"row {row.line}"
    return Rejected(error.kind, f"{where}: {error.detail}")


def _streams_in(model: Hmm, table: Any) -> list[str]:
    names = _columns(model, table).get("stream")
    return [""] * length_of(model, table) if names is None else list(map(str, cells(names)))


def _is_sequence(model: Hmm, first: Any) -> bool:
    """Tell a sequence from a reading, whose own values may be lists."""
    parts = first if isinstance(first, Mapping) else {"": first}
    lists = {key: part for key, part in parts.items() if is_column(part)}
    if not lists or (is_recorded(parts) and lists.keys().isdisjoint(MARKS)):
        return False
    if hasattr(first, "columns") or max(map(len, lists.values())) > len(model.states) + _LONG:
        return True
    values = {**parts, **{key: cells(part) for key, part in lists.items()}}
    parser = parser_of(model)
    try:
        parser.read(values if parts is first else parser.fields(values[""]), time.time())
    except Rejected:
        return True
    return False


def _columns(model: Hmm, data: Any) -> dict[str, Any]:
    """Return the columns that the model reads. A recording's commands have keys of their own."""
    found = list(getattr(data, "columns", data))
    keys = (
        found if is_recorded(data) else [*model.fields, *model.transition.controls, *RESERVED_KEYS]
    )
    columns = {key: data[key] for key in keys if key in data}
    if columns.keys() <= {"ts", "reading_id"}:
        wanted = show(list(model.fields))
        raise Rejected("empty_reading", f"the columns {show(found)} include none of {wanted}")
    if "stream" in data and is_column(data["stream"]):
        columns["stream"] = data["stream"]
    for key, column in columns.items():
        if not is_column(column):
            raise Rejected("bad_reading", f"{key}: {show(column)} is not a column. Give a list")
    lengths = {key: len(column) for key, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise Rejected("bad_reading", f"the columns differ in length: {show(lengths)}")
    return columns


def _readings(model: Hmm, sequence: Any) -> Any:
    if not has_columns(sequence):
        return cells(sequence)
    columns = _columns(model, sequence)
    rows = (dict(zip(columns, row)) for row in zip(*map(cells, columns.values())))
    return (_as_recorded(model, row) for row in rows) if is_recorded(columns) else rows


def _as_recorded(model: Hmm, row: dict[str, Any]) -> dict[str, Any]:
    """A table has a cell for every key, even in the rows that lacked it."""
    blank = {} if row.get("_kind") == "availability" else dict.fromkeys(model.fields)
    return blank | {key: cell for key, cell in row.items() if not is_missing(cell)}
