"""Writing records as JSON Lines, as CSV, or as a table for a person."""

import csv
import io
import os
import re
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, Literal

import msgspec

from streamfilter.common.errors import Failure

Format = Literal["jsonl", "csv", "table"]
PAGE_RECORDS = 256
_FORMULA = re.compile(r"[=@\t\r]|[+-](?!\d+(\.\d+)?\Z)")


class Writer(ABC):
    """Takes dictionaries or Structs of plain values."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._pending: list[Any] = []

    def write(self, record: Any) -> None:
        self.write_all([record])

    def write_all(self, records: Sequence[Any]) -> None:
        self._pending += records
        if len(self._pending) >= PAGE_RECORDS:
            self.flush()

    def flush(self) -> None:
        records, self._pending = self._pending, []
        if records:
            with _output_errors(self._file):
                self._emit(records)
                self._file.flush()

    def close(self) -> None:
        self.flush()

    @abstractmethod
    def _emit(self, records: list[Any]) -> None: ...


class JsonLines(Writer):
    _encoder = msgspec.json.Encoder()

    def _emit(self, records: list[Any]) -> None:
        self._file.write(self._encoder.encode_lines(records))


class Csv(Writer):
    """Any record may bring a new column, so rows wait on disk until the header is known."""

    def __init__(self, file: IO[bytes], flatten: bool, whole: Collection[str]) -> None:
        super().__init__(file)
        self._flatten, self._whole = flatten, whole
        self._columns: dict[str, None] = {}
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115

    def _emit(self, records: list[Any]) -> None:
        rows = [self._cells(each, "", {}) for each in msgspec.to_builtins(records, str_keys=True)]
        for row in rows:
            if not row.keys() <= self._columns.keys():
                self._columns.update(dict.fromkeys(row))
        self._spool.write(msgspec.json.encode(rows) + b"\n")

    def close(self) -> None:
        self.flush()
        # `smoothed` is null at first, and then becomes `smoothed.step` and the rest.
        columns = [
            name
            for name in self._columns
            if "." in name or not any(other.startswith(f"{name}.") for other in self._columns)
        ]
        self._spool.seek(0)
        # Floats stay as the text that they were spooled in, which is the slow part to make.
        decode = msgspec.json.Decoder(float_hook=str).decode
        with self._spool, _output_errors(self._file):
            self._put([list(map(_cell, columns))] if columns else [])
            for page in self._spool:
                self._put([list(map(row.get, columns)) for row in decode(page)])
            self._file.flush()

    def _cells(self, record: dict[str, Any], prefix: str, row: dict[str, Any]) -> dict[str, Any]:
        for key, value in record.items():
            if type(value) is float or type(value) is int:
                row[prefix + key] = value
            elif type(value) is dict and self._flatten and key not in self._whole:
                self._cells(value, f"{prefix}{key}.", row)
            else:
                row[prefix + key] = _cell(value)
        return row

    def _put(self, rows: list[list[Any]]) -> None:
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(rows)
        self._file.write(text.getvalue().encode())


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        # Spreadsheets take a leading quote to mean "this is text".
        return f"'{value}" if _FORMULA.match(value) else value
    return (
        msgspec.json.encode(value).decode()
        if isinstance(value, bool | list | tuple | dict)
        else value
    )


class TextTable(Writer):
    def __init__(self, file: IO[bytes], hidden: Collection[str]) -> None:
        super().__init__(file)
        self._hidden = hidden

    def _emit(self, records: list[Any]) -> None:
        from streamfilter.io.terminal import tabulate

        text = tabulate(msgspec.to_builtins(records), self._hidden)
        self._file.write(text.encode(sys.stdout.encoding, "replace"))


@contextmanager
def writing(
    format: Format | None,
    path: Path | None = None,
    hidden: Collection[str] = (),
    flatten: bool = True,
    whole: Collection[str] = (),
) -> Iterator[Writer]:
    """Write to a file or standard output. A table leaves out the `hidden` fields.

    In CSV a nested object has a column for each field. Without `flatten`, or if its key is in
    `whole`, it is one cell of JSON.
    """
    if format is None and path is not None:
        format = "csv" if path.suffix.lower() == ".csv" else "jsonl"
    format = format or ("table" if sys.stdout.isatty() else "jsonl")
    try:
        file = path.open("wb") if path else sys.stdout.buffer
    except OSError as error:
        raise Failure(f"{path}: cannot be written: {error.strerror}.") from None
    writer: Writer
    if format == "csv":
        writer = Csv(file, flatten, whole)
    else:
        writer = TextTable(file, hidden) if format == "table" else JsonLines(file)
    try:
        yield writer
    finally:
        writer.close()
        if path:
            file.close()


@contextmanager
def _output_errors(file: IO[bytes]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        # What is still buffered would fail again at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), file.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(0)  # the reader, such as `head`, has all that it wants
        raise Failure(f"the output cannot be written: {error.strerror}.") from None
