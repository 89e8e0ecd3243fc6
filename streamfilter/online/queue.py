"""The update queue: arithmetic gathered from many readings, and done in one kernel call."""

import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import starmap
from typing import Any

import msgspec
import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.kernels import online
from streamfilter.kernels.jit import specialised
from streamfilter.model.clocks import Move
from streamfilter.model.gaps import Gaps, Segment
from streamfilter.model.hmm import LISTED_IN_FULL, Hmm
from streamfilter.online.buffers import Buffers
from streamfilter.stream.results import Distribution
from streamfilter.stream.state import StreamState

# Numbers in the reports of one kernel call: few enough to stay in the processor's cache.
BATCH_FLOATS = 1 << 13

# For each report: its numbers, whose sums are the groups and then the alerts' risks. And in one
# flat list, its distributions: filtered, smoothed, and each prediction.
Reports = tuple[list[list[float]], list[Distribution]]


class UpdateQueue:
    def __init__(self, model: Hmm, buffers: Buffers) -> None:
        self._model, self._buffers = model, buffers
        names, self._horizons = model.horizons
        self._parts, visible = 2 + len(names), len(model.states)
        self._terms, self._name_rows = _terms(model), _namer(model)
        head = online.REPORT_HEAD + len(model.groups) + len(model.risks)
        width = online.UPDATE_HEAD + model.move_width
        self.room = self._capacity = max(1, BATCH_FLOATS // (head + self._parts * visible))
        self._reports = np.zeros((self._capacity, head))
        self.distributions = np.zeros((self._capacity, self._parts, visible))
        self._rows = self.distributions.reshape(-1, visible)
        self._scratch = np.zeros((online.SCRATCH_ROWS, model.transition.size))
        self._stay = (0.0,) * model.transition.move_width
        self._longest = float(self._horizons[:, online.HORIZON_HEAD].max(initial=0.0))
        self._no_values = [None] * len(model.channels)
        # `struct` writes a row several times faster than numpy. A transfer matrix starts as zeros.
        written = online.UPDATE_HEAD + len(self._stay)
        self._write = struct.Struct(f"{written}d{8 * (width - written)}x").pack_into
        self._updates = np.zeros(self._capacity * width)
        self._numbers: Any = self._updates.data
        self._width, self._reported = width, 0
        self._values: list[list[Any]] = []
        self._gaps: list[tuple[int, Segment]] = []
        self._advance: Callable[..., None] | None = None

    def reach(self, longest: float) -> None:
        """Be ready for moves this long, such as those in a restored buffer."""
        self._longest = max(self._longest, longest)

    def add(
        self,
        kind: float,
        state: StreamState,
        move: Move | None,
        gap: Sequence[Segment],
        values: list[Any] | None,
    ) -> None:
        """Queue an update of the stream's newest entry. There must be `room`."""
        if not move:
            move = self._stay
        elif len(move) < len(self._stay):
            move += self._stay[len(move) :]
        if move[0] > self._longest:
            self._longest = move[0]
        cursor, index = state.cursor, len(self._values)
        self._write(
            self._numbers, 8 * index * self._width,
            kind, state.row, cursor.entries, online.NONE, cursor.step, cursor.ts, *move,
        )  # fmt: skip
        self._values.append(self._no_values if values is None else values)
        self.room -= 1
        if gap:
            self._gaps += [(index, segment) for segment in gap]

    def report(self) -> None:
        """Have the last update make a report."""
        self._numbers[(len(self._values) - 1) * self._width + online.REPORT] = self._reported
        self._reported += 1

    def run(self) -> Reports:
        model, values, gaps, count = self._model, self._values, self._gaps, self._reported
        if not values:
            return [], []
        self._values, self._gaps, self._reported, self.room = [], [], 0, self._capacity
        log_lik = np.zeros((len(values), len(model.states)))
        for channel, column in zip(model.channels, zip(*values)):
            channel.score(channel.prepare(column), log_lik)
        if gaps:
            rows = self._updates.reshape(-1, self._width)
            Gaps.of(model.channels, gaps).fold(model.transition, model.channels, rows)
        arguments = (
            model.chain(self._longest), self._buffers.array, self._updates, log_lik, self._horizons,
            model.lag, self._terms, self._reports, self.distributions, self._scratch,
        )  # fmt: skip
        if self._advance is None:
            self._advance = specialised(online.advance, arguments)
        self._advance(*arguments)
        return self._reports[:count].tolist(), self._name_rows(self._rows[: count * self._parts])


@lru_cache(maxsize=64)  # a Python program may open thousands of streams on one model
def _terms(model: Hmm) -> Array:
    """Return the groups and the alerts' risks as weighted sums, for the kernel."""
    sums = [(members, np.ones(len(members))) for members in model.groups.values()]
    sums += [(np.flatnonzero(risk), risk[risk != 0]) for risk in model.risks.values()]
    rows = [np.c_[np.full(len(states), k), states, by] for k, (states, by) in enumerate(sums)]
    return np.concatenate([np.zeros((0, 3)), *rows])


@lru_cache(maxsize=64)
def _namer(model: Hmm) -> Callable[[Array], list[Distribution]]:
    """Return the function that puts the states' names to rows of probabilities."""
    if len(model.states) == model.top <= LISTED_IN_FULL:
        # msgspec makes dictionaries of Structs twice as fast as Python makes them of pairs, but
        # takes no name that JSON would have to escape.
        with suppress(ValueError):
            names = {f"p{k}": str(state) for k, state in enumerate(model.states)}
            named = msgspec.defstruct("Named", list(names), rename=names, gc=False)
            return lambda rows: msgspec.to_builtins([*starmap(named, rows.tolist())])
    return lambda rows: [*map(model.named, rows)]
