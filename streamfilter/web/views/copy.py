"""Copies of streams, to look at and try things on without touching the live engine."""

import time
from typing import Any

from streamfilter.common.arrays import Array
from streamfilter.kernels.ring import Ring
from streamfilter.model.hmm import Hmm
from streamfilter.online.bank import FilterBank
from streamfilter.stream.inputs import Kind
from streamfilter.stream.results import Result
from streamfilter.stream.state import StreamState


class StreamCopy:
    """A filter bank that holds one stream at a time."""

    state: StreamState

    def __init__(self, model: Hmm) -> None:
        self._snapshots: dict[str, bytes] = {}
        self._bank = FilterBank(model, lambda name: self._snapshots.pop(name, None))
        self.model, self._sequencer = model, self._bank.sequencer

    def load(self, name: str, snapshot: bytes) -> None:
        for other in list(self._bank.streams):
            self._bank.evict(other, keep_timer=False)
        self._snapshots[name] = snapshot
        state = self._sequencer.find(name, time.time())
        assert state
        self.state = state

    @property
    def ring(self) -> Ring:
        return self._bank.buffers.ring(self.state)

    @property
    def ts(self) -> float:
        """The time of the stream's newest result."""
        cursor, pace = self.state.cursor, self.state.pace
        if not cursor.entries:
            return self.state.epoch / 1000
        return max(pace.ticked, cursor.ts) if pace else cursor.ts

    @property
    def heard(self) -> float:
        """The wall time of the last reading, or failing that its stamp, or 0."""
        return max(self.state.cursor.ts + (self.state.pace.delay if self.state.pace else 0.0), 0.0)

    def belief(self) -> Array:
        """Return the encoded belief of the newest result."""
        move, gap, _ = self._sequencer.steps.aged(self.state.cursor, self.ts)
        return self.model.push(self.ring.entry().beliefs, move or (0.0,), gap)

    def result(self) -> Result:
        outcome = self._sequencer.show(self.state, self.ts, time.time())
        self._bank.flush()
        return outcome.results[0]

    def refusal(self, command: Any) -> tuple[str, str] | None:
        """Obey a command. Return the kind and detail of its rejection, if it meets one."""
        outcome = self._sequencer.take(Kind.COMMAND, self.state.name, command, time.time())
        return next(((error.kind, error.detail) for error in outcome.errors), None)
