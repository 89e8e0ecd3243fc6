"""A recording of every input, as JSON Lines that `replay` and `fit` read."""

import os
from collections.abc import Iterator
from typing import Any

import msgspec

from streamfilter.config.schema import RecordSpec
from streamfilter.service.reports import Handled, Report
from streamfilter.service.store.base import StoreError
from streamfilter.stream.recording import recorded_rows

_FILES = 16
_encode_lines = msgspec.json.Encoder().encode_lines


class Recorder:
    def __init__(self, spec: RecordSpec) -> None:
        self._folder, self._file_bytes = spec.folder, spec.keep // _FILES
        try:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._names = sorted(path.name for path in self._folder.glob("readings-*.jsonl"))
            self._size = (self._folder / self._names[-1]).stat().st_size if self._names else 0
        except OSError as error:
            raise self._explained(error) from None

    def next_place(self) -> tuple[str, int]:
        """Return the file and offset for the next batch. The journal keeps them."""
        if self._names and self._size < self._file_bytes:
            return self._names[-1], self._size
        serial = "".join(filter(str.isdigit, self._names[-1])) if self._names else ""
        return f"readings-{int(serial or 0) + 1:08}.jsonl", 0

    def write(self, place: tuple[str, int], report: Report) -> None:
        """Write a batch at its place. After a crash, doing so again repeats nothing."""
        name, offset = place
        lines = _encode_lines([row for each in report.handled for row in _rows(each, report.now)])
        try:
            descriptor = os.open(self._folder / name, os.O_WRONLY | os.O_CREAT, 0o600)
            with open(descriptor, "wb") as file:
                file.seek(min(offset, file.seek(0, os.SEEK_END)))
                file.write(lines)
                self._size = file.truncate()
            if name not in self._names:
                self._names.append(name)
            while len(self._names) > _FILES:
                (self._folder / self._names.pop(0)).unlink(missing_ok=True)
        except OSError as error:
            raise self._explained(error) from None

    def _explained(self, error: OSError) -> StoreError:
        return StoreError(f"cannot record in {self._folder}: {error.strerror}. Check its disk.")


def _rows(handled: Handled, now: float) -> Iterator[dict[str, Any]]:
    source, data, outcome = handled.input, handled.data, handled.outcome
    if data is not None or not outcome.errors:
        arrival = source.arrived or now
        yield from recorded_rows(source.kind, source.model, source.stream, data, arrival, outcome)
