"""The DATA of a command: its rows, and what became of the bad ones."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

from streamfilter.common import limits
from streamfilter.common.errors import Failure, Rejected, show
from streamfilter.io.layout import DataFile, Layout
from streamfilter.stream.recording import Row

# `--help` imports this module, and has no time for numba.
if TYPE_CHECKING:
    from streamfilter.model.hmm import Hmm
    from streamfilter.model.spec import HmmSpec
    from streamfilter.offline.dataset import Dataset


class Data:
    def __init__(self, paths: Sequence[str], layout: Layout) -> None:
        self.paths, self._layout = paths, layout
        self.rejected = 0
        # Called when a pipe may keep us waiting: the time to write what is pending.
        self.before_waiting: Callable[[], None] = lambda: None
        self._warned: set[str] = set()

    def rows(
        self,
        models: Mapping[str, Hmm | HmmSpec],
        label: str | None = None,
        unrouted: Exception | None = None,
    ) -> Iterator[Row]:
        """Yield the rows of every file in turn, but for those recorded for other models.

        `unrouted` is raised, if given, at a row that does not name its model.
        """
        from streamfilter.io.reading import STANDARD_INPUT, opened, read_rows, wanted_by

        wanted = wanted_by(models, label)
        others: set[str] = set()
        found = False
        for path in self.paths:
            name = "<stdin>" if path == STANDARD_INPUT else path
            encoding = self._layout.encoding
            with opened(path, name, encoding, lambda: self.before_waiting(), self.warn) as text:
                source = DataFile(
                    name, not text.seekable(), self._layout, wanted, self._reject, self.warn
                )
                for row in read_rows(source, text, unrouted):
                    if unrouted and row.model is None:
                        raise unrouted
                    if row.model is not None and row.model not in models:
                        others.add(row.model)
                    elif len(row.stream) > limits.NAME_BYTES:
                        self.reject(row, f"the stream's name {show(row.stream)} is too long")
                    else:
                        found = True
                        yield row
        if not found and not self.rejected:
            recorded = f" for {show(list(models))}, only for {show(sorted(others))}" * bool(others)
            raise Failure(f"{', '.join(self.paths)}: holds no readings{recorded}.")

    def datasets(self, models: Mapping[str, Hmm]) -> dict[Hmm, Dataset]:
        """Return each model's data set. Bad rows are reported and left out."""
        from streamfilter.offline.builder import from_rows

        def reject(name: str, row: Row, error: Rejected) -> None:
            self.reject(row, f"{name}: {error}" if len(models) > 1 else error)

        rows = list(self.rows(models))
        return {m: from_rows(m, rows, partial(reject, name)) for name, m in models.items()}

    def reject(self, row: Row, error: Rejected | str) -> None:
        """Report a row that had no effect. The command then ends with status 1."""
        self._reject(row.file, row.line, str(error))

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            print(f"warning: {message}", file=sys.stderr)

    def _reject(self, file: str, line: int, problem: str) -> None:
        self.rejected += 1
        print(f"{file}:{line}: rejected: {problem}", file=sys.stderr)
