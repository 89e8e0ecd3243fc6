"""A data set from rows: the sequencer takes them one by one, and its updates are kept."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from streamfilter.common.arrays import Array, Indices
from streamfilter.common.errors import Rejected
from streamfilter.kernels.online import FUSE, LOOK, OPEN
from streamfilter.model.clocks import COAST, StepClock
from streamfilter.model.hmm import Hmm
from streamfilter.model.holds import Gaps, Segment
from streamfilter.offline.dataset import NOWHERE, REVISE, Dataset, Updates
from streamfilter.offline.tables import from_tables
from streamfilter.stream.parsing import parser_of
from streamfilter.stream.recording import Row
from streamfilter.stream.sequencer import Sequencer
from streamfilter.stream.sink import Request, Sink
from streamfilter.stream.state import StreamState
from streamfilter.stream.steps import Placement

Reject = Callable[[Row, Rejected], None]
_TS, _POSITION, _HEAD = 3, 5, 6  # among the numbers of an update that come before its move


def from_rows(
    model: Hmm, rows: Sequence[Row], reject: Reject, streams: Iterable[str] = ()
) -> Dataset:
    """A recording counts as it did live. Any other stream does too, once sorted by its stamps.

    `streams` are to come first, in order, even if they have no rows.
    """
    members: dict[str, list[int]] = {name: [] for name in streams}
    for index, row in enumerate(rows):
        if row.model in (None, model.name):
            members.setdefault(row.stream, []).append(index)
    if all(members.values()) and (dataset := _as_table(model, rows)) is not None:
        return dataset
    builder = DatasetBuilder(model, rows)
    for name, own in members.items():
        builder.add_stream(name, own)
    for index, error in sorted(builder.errors, key=lambda pair: pair[0]):
        reject(rows[index], error)
    return builder.dataset()


def _as_table(model: Hmm, rows: Sequence[Row]) -> Dataset | None:
    if not rows or any(row.recorded for row in rows):
        return None
    parser = parser_of(model)
    try:
        readings = [parser.fields(row.reading) for row in rows]
    except Rejected:
        return None
    if any(map(parser.keys.isdisjoint, readings)):
        return None
    keys = {*model.fields} | (set().union(*readings) & {*parser.keys, "ts", "reading_id"})
    table = {key: [reading.get(key) for reading in readings] for key in keys}
    return from_tables(model, [table], [row.stream for row in rows])


class DatasetBuilder(Sink):
    """Keeps every update. It takes one stream after another, so each sequence's lie together."""

    def __init__(self, model: Hmm, rows: Sequence[Row]) -> None:
        self.errors: list[tuple[int, Rejected]] = []
        self._model, self._rows, self._now = model, rows, time.time()
        self._sequencer, self._position = Sequencer(model, self), model.clock.position
        self._sequencer.epochs.dated = False
        self._stay = (0.0,) * model.transition.move_width
        self._names: list[str] = []
        self._starts: list[int] = []
        self._reading_counts: list[int] = []
        self._ignored: list[int] = []
        self._stated: dict[int, Array] = {}
        self._answers, self._answer = np.full(len(rows), NOWHERE), NOWHERE
        # Flat lists: an object kept for each update would keep the garbage collector busy.
        self._numbers: list[float] = []
        self._values: list[Any] = []
        self._gaps: list[tuple[int, Segment]] = []
        self._count = 0

    def add_stream(self, name: str, members: list[int]) -> None:
        rows, sequencer, self._answer = self._rows, self._sequencer, NOWHERE
        if not members:
            self._begin(name)
        if any(rows[index].recorded for index in members):
            arrivals = [(rows[index].arrival, index) for index in members]
        else:
            arrivals = self._by_stamp(members)
        for arrival, index in arrivals:
            row, sequencer.row = rows[index], index
            now = self._now if arrival is None else arrival
            sequencer.has_arrivals = row.arrival is not None
            outcome = sequencer.take(row.kind, name, row.payload, now)
            if outcome.readings:
                self._reading_counts[-1] += len(outcome.readings) - outcome.readings.count(None)
            else:
                self._ignored.append(index)
            if outcome.readings or not outcome.errors:
                self._answers[index] = self._answer
            self.errors += [(index, error) for error in outcome.errors]
        sequencer.epochs.streams.pop(name, None)

    def dataset(self) -> Dataset:
        model, channels = self._model, len(self._model.channels)
        numbers = np.array(self._numbers, np.float64).reshape(-1, _HEAD + len(self._stay))
        kinds, entries, steps, stamps, rows, positions = numbers[:, :_HEAD].T.copy()
        entries, steps, rows = (each.astype(np.int64) for each in (entries, steps, rows))
        live = Dataset(
            [each.prepare(self._values[k::channels]) for k, each in enumerate(model.channels)],
            np.array([*self._starts, self._count], np.int64),
            model.clock,
            self._names,
            Updates(numbers[:, _HEAD:].copy(), kinds, entries, steps, stamps, rows),
            Gaps.of(model.channels, self._gaps) if self._gaps else None,
            self._stated,
            self._answers,
            np.array(self._reading_counts, np.int64),
            self._ignored,
        )
        kept = _not_undone(live)
        if len(kept) == len(live):
            return live.settled(model)
        starts = np.searchsorted(kept, live.starts)
        answers = _answers_among(live, kept, starts, positions)
        return replace(live.picked(kept, starts, answers).settled(model), as_live=live)

    # What the sequencer calls

    def start(self, state: StreamState, belief: Array | None, now: float) -> None:
        if belief is not None:
            self._stated[len(self._starts)] = belief
        self._begin(state.name)

    def update(self, state: StreamState, placement: Placement, row: int) -> None:
        if placement[0] != COAST:
            self._add(OPEN if placement[0] else FUSE, state, row, placement)

    def revise(self, state: StreamState, placement: Placement, row: int) -> bool:
        self._add(REVISE, state, row, placement)
        return True

    def predict(self, state: StreamState, placement: Placement) -> None:
        self._add(LOOK, state, self._sequencer.row, placement)

    def report(self, request: Request) -> None:
        self._answer = self._count - 1

    def rebase(self, state: StreamState, seconds: float) -> None:
        width, by_step = _HEAD + len(self._stay), isinstance(self._model.clock, StepClock)
        for start in range(self._starts[-1] * width, len(self._numbers), width):
            self._numbers[start + _TS] += seconds
            self._numbers[start + _POSITION] += 0.0 if by_step else seconds

    def end(self, state: StreamState, now: float, clearing: str | None) -> None:
        self._answer = NOWHERE

    def _begin(self, name: str) -> None:
        self._names.append(name)
        self._starts.append(self._count)
        self._reading_counts.append(0)

    def _add(self, kind: float, state: StreamState, row: int, placement: Placement) -> None:
        cursor, (move, gap, values) = state.cursor, placement
        position = self._position(cursor, cursor.ts) if cursor.entries else -math.inf
        self._numbers += (kind, cursor.entries, cursor.step, cursor.ts, row, position)
        self._numbers += move + self._stay[len(move) :] if move else self._stay
        self._values += values
        self._gaps += [(self._count, segment) for segment in gap]
        self._count += 1

    def _by_stamp(self, members: list[int]) -> list[Any]:
        """Let each row arrive at the time of its stamp. Untimed rows need none, and keep order."""
        parser, timed, last = self._sequencer.parser, self._model.clock.timed, None
        arrivals = []
        for index in members:
            try:
                raw = parser.fields(self._rows[index].reading).get("ts")
                ts = parser.stamps.read(raw if parser.dates_plain_data else None, self._now, last)
                if ts is None and timed:
                    raise Rejected("bad_stamp", "there is no ts to use, and this model is timed")
            except Rejected as error:
                self.errors.append((index, error.with_traceback(None)))
            else:
                last = ts or last
                arrivals.append((math.nan if ts is None else ts, index))
        return sorted(arrivals) if timed else arrivals


def _not_undone(live: Dataset) -> Indices:
    """Return the updates that count in the end: no later one opens their entry, or one before."""
    kinds, entries = live.updates.kinds, live.updates.entries
    numbers = entries + live.owners * (entries.max(initial=0) + 1)  # they rise across sequences too
    opened = np.append(np.where(kinds == OPEN, numbers, np.inf), np.inf)
    earliest_later = np.minimum.accumulate(opened[::-1])[-2::-1]
    return np.flatnonzero((numbers < earliest_later) & (kinds != LOOK))


def _answers_among(live: Dataset, kept: Indices, starts: Indices, positions: Array) -> Indices:
    """Give each row its own update or, if it has none, the last one on the step that it saw."""
    assert live.answers is not None
    rows, seen = live.answered()
    answers, bounds = np.full(len(live.answers), NOWHERE), np.searchsorted(seen, live.starts)
    for (first, end), (low, high) in zip(pairwise(starts), pairwise(bounds)):
        found = np.searchsorted(positions[kept[first:end]], positions[seen[low:high]], "right")
        answers[rows[low:high]] = np.where(found > 0, first + found - 1, NOWHERE)
    answers[live.updates.rows[kept]] = np.arange(len(kept))
    return answers
