"""Step assignment: where a reading lands, and what counts as evidence there and on the way."""

from collections.abc import Sequence
from typing import Any

from streamfilter.model.clocks import Cursor, Move, Reading
from streamfilter.model.gaps import Segment
from streamfilter.model.hmm import Hmm

# The clock's move, the held values that count on the way, and a value for each channel.
Placement = tuple[Move | None, Sequence[Segment], list[Any]]

_UNUSED: dict[str, Any] = {}


class StepAssigner:
    def __init__(self, model: Hmm) -> None:
        self._clock, self._holds = model.clock, model.holds
        self._recalling = [(i, each) for i, each in enumerate(model.channels) if each.depth]
        self._no_values = [None] * len(model.channels)
        # Whether a held value counts once for a whole step, on the reading that opens it.
        self.holds_by_step = bool(model.holds and model.spec.period)

    def place(self, cursor: Cursor, reading: Reading) -> Placement:
        """Advance a cursor by one reading."""
        holds = self._holds
        gap = holds.gap(cursor, reading.ts, to_reading=True) if holds else ()
        move = self._clock.place(cursor, reading)
        values = reading.values
        if self._recalling:
            values = values.copy()
            for index, channel in self._recalling:
                values[index] = channel.recall(cursor.memory, values[index])
        if holds:
            held = holds.take(cursor, reading, values)
            counts = move or not self.holds_by_step
            values = holds.placed(held if counts else [None] * len(held), values)
        return move, gap, values

    def revised(self, cursor: Cursor, opener: Placement) -> Placement:
        """Bring up to date the held values of the reading that opened the newest entry."""
        move, gap, values = opener
        assert self._holds
        return move, gap, self._holds.placed(self._holds.on_step(cursor), values)

    def aged(self, cursor: Cursor, ts: float) -> Placement:
        """Return the way from the newest entry to the time `ts`, changing nothing."""
        if not cursor.entries:
            return None, (), self._no_values
        gap = self._holds.gap(cursor, ts, to_reading=False) if self._holds else ()
        return self._clock.elapsed(cursor, ts), gap, self._no_values

    def slim(self, cursor: Cursor) -> None:
        """Share, among all cursors, the parts that this model never writes to."""
        if not self._recalling:
            cursor.memory = _UNUSED
        if not self._holds:
            cursor.held = _UNUSED
