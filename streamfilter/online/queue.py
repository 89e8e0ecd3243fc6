"""The update queue: arithmetic gathered from many readings, and done in one kernel call."""

import struct
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import chain, starmap
from typing import Any

import msgspec
import numpy as np
from msgspec import to_builtins

from streamfilter.common.arrays import Array
from streamfilter.kernels import online
from streamfilter.kernels.jit import specialised
from streamfilter.kernels.online import FUSE, LOOK, OPEN
from streamfilter.model.hmm import LISTED_IN_FULL, Hmm
from streamfilter.model.holds import Gaps, Segment
from streamfilter.online.buffers import Buffers
from streamfilter.stream.results import Distribution
from streamfilter.stream.sink import Request
from streamfilter.stream.state import StreamState
from streamfilter.stream.steps import Placement

# Numbers in the reports of one kernel call: few enough to stay in the processor's cache.
BATCH_FLOATS = 1 << 13

# Requests, and for each its report, whose sums are those of `_terms`. And in
# one flat list, their distributions: filtered, smoothed, and each prediction.
Reports = tuple[list[Request], list[list[float]], list[Distribution]]


class UpdateQueue:
    def __init__(self, model: Hmm, buffers: Buffers, deliver: Callable[..., None]) -> None:
        """`deliver` is given the reports of a queue that has filled up."""
        self._model, self._buffers, self._deliver = model, buffers, deliver
        self._horizons = model.horizons
        parts, visible = 2 + len(model.horizon_names), len(model.states)
        self._terms, self._name_rows = _terms(model), _namer(model)
        head = online.REPORT_HEAD + len(model.groups) + len(model.risks) + len(model.stays)
        width = online.UPDATE_HEAD + model.move_width
        self._capacity = max(1, BATCH_FLOATS // (head + parts * visible))
        self._reports = np.zeros((self._capacity, head))
        self.distributions = np.zeros((self._capacity, parts, visible))
        self._views: dict[int, tuple[Array, Array]] = {}  # slicing costs more than a small update
        self._log_lik = np.zeros((self._capacity, visible))
        self._logs: dict[int, Array] = {}  # likewise
        self._scratch = np.zeros((online.SCRATCH_ROWS, model.transition.size))
        self._stay = (0.0,) * model.transition.move_width
        self._longest = -1.0
        self.reach(float(self._horizons[:, online.HORIZON_HEAD].max(initial=0.0)))
        self._channels, self._visible, self._lag = model.channels, visible, model.lag
        # `struct` writes a row several times faster than numpy. A transfer matrix starts as zeros.
        written = online.UPDATE_HEAD + len(self._stay)
        self._write = struct.Struct(f"{written}d{8 * (width - written)}x").pack_into
        self._updates = np.zeros(self._capacity * width)
        self._numbers: Any = self._updates.data
        self._width, self._row_bytes = width, 8 * width
        self.requests: list[Request] = []  # each is for the last update before it was added
        self._values: list[list[Any]] = []
        self._gaps: list[tuple[int, Segment]] = []
        self._advance: Callable[..., None] | None = None

    def reach(self, longest: float) -> None:
        """Be ready for moves this long, such as those in a restored buffer."""
        if longest > self._longest:
            self._longest, self._chain = longest, self._model.chain(longest)

    def add(self, state: StreamState, placement: Placement, looks: bool = False) -> None:
        """Queue an update of the stream's newest entry, or one that only `looks` ahead from it."""
        move, gap, values = placement
        if len(self._values) == self._capacity:
            self._deliver(*self.run())
        kind = LOOK if looks else OPEN if move else FUSE
        if not move:
            move = self._stay
        elif len(move) < len(self._stay):
            move += self._stay[len(move) :]
        if move[0] > self._longest:
            self.reach(move[0])
        cursor, index = state.cursor, len(self._values)
        self._write(
            self._numbers, index * self._row_bytes,
            kind, state.row, cursor.entries, len(self.requests), cursor.step, cursor.ts, *move,
        )  # fmt: skip
        self._values.append(values)
        if gap:
            self._gaps += [(index, segment) for segment in gap]

    def run(self) -> Reports:
        values, requests, gaps = self._values, self.requests, self._gaps
        if not values:
            return [], [], []
        self._values, self.requests = [], []
        if (log_lik := self._logs.get(len(values))) is None:
            log_lik = self._logs[len(values)] = self._log_lik[: len(values)]
        log_lik.fill(0.0)
        for channel, column in zip(self._channels, zip(*values)):
            channel.score(channel.prepare(column), log_lik)
        if gaps:
            self._gaps, rows = [], self._updates.reshape(-1, self._width)
            Gaps.of(self._channels, gaps).fold(self._model.transition, self._channels, rows)
        count = len(requests)
        reports, rows = self._views.get(count) or self._views.setdefault(
            count, (self._reports[:count], self.distributions[:count].reshape(-1, self._visible))
        )
        arguments = (
            self._chain, self._buffers.array, self._updates, log_lik, self._horizons,
            self._lag, self._terms, reports, self.distributions, self._scratch,
        )  # fmt: skip
        if self._advance is None:
            self._advance = specialised(online.advance, arguments)
        self._advance(*arguments)
        return requests, reports.tolist(), self._name_rows(rows)


@lru_cache(maxsize=64)  # a Python program may open thousands of streams on one model
def _terms(model: Hmm) -> Array:
    """Return the groups, and the alerts' risks and stays, as weighted sums, for the kernel."""
    groups = (
        np.bincount(members, minlength=len(model.states)) for members in model.groups.values()
    )
    rows = [np.zeros((0, 4))]
    for which, weights in enumerate(chain(groups, model.risks.values(), model.stays.values())):
        # A zone of a grid has many states, but in long runs.
        firsts = np.flatnonzero(np.diff(weights, prepend=np.nan))
        terms = np.c_[
            np.full(len(firsts), which), firsts, [*firsts[1:], len(weights)], weights[firsts]
        ]
        rows.append(terms[weights[firsts] != 0])
    return np.concatenate(rows)


@lru_cache(maxsize=64)
def _namer(model: Hmm) -> Callable[[Array], list[Distribution]]:
    """Return the fastest function to put the states' names to rows of probabilities."""
    match [*map(str, model.states)] if len(model.states) == model.top <= LISTED_IN_FULL else None:
        case [a, b]:
            return lambda rows: [{a: x, b: y} for x, y in rows.tolist()]
        case [a, b, c]:
            return lambda rows: [{a: x, b: y, c: z} for x, y, z in rows.tolist()]
        case [*states]:
            # Twice as fast as a dictionary of pairs, but not for names that JSON has to escape.
            with suppress(ValueError):
                names = {f"p{k}": state for k, state in enumerate(states)}
                named = msgspec.defstruct("Named", list(names), rename=names, gc=False)
                return lambda rows: to_builtins([*starmap(named, rows.tolist())])
    return lambda rows: [*map(model.named, rows)]
