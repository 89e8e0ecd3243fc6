"""Copies of streams, to smooth, decode and try commands on without touching the live engine."""

import time
from typing import Any

import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.kernels import forward_backward, logprob
from streamfilter.kernels.online import Entries, Ring
from streamfilter.model.hmm import Hmm
from streamfilter.offline.decoding import undecodable
from streamfilter.online.engine import FilterBank
from streamfilter.online.reporters import BestPath
from streamfilter.stream.device_clocks import heard_at
from streamfilter.stream.inputs import Kind
from streamfilter.stream.results import Result
from streamfilter.stream.state import StreamState

# States, times the steps taken over them, for one view. It keeps a large model's pause short.
WORK = 150_000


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
        state = self._sequencer.epochs.find(name, time.time())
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
        """The wall time of the last reading, or 0."""
        state, ts = self.state, self.state.cursor.ts
        arrival = ts + state.pace.delay if state.pace else max(ts, state.arrival)
        wrong = any(clock.faulty for clock in (state.clocks or {}).values())
        return heard_at(ts, arrival, wrong) + state.skew if state.cursor.entries else 0.0

    def belief(self) -> Array:
        """Return the encoded belief of the newest result."""
        move, gap, _ = self._sequencer.steps.aged(self.state.cursor, self.ts)
        return self.model.push(self.ring.entry().beliefs, move or (0.0,), gap)

    def result(self, aged: bool = False) -> Result:
        """Return the newest result again, or the belief `aged` to the present."""
        state, now = self.state, time.time() - self.state.skew
        ts = self._sequencer.requests.present(state, now) if aged else self.ts
        outcome = self._sequencer.show(state, ts, now)
        self._bank.flush()
        return outcome.results[0]

    def recent(self, most: int) -> Entries:
        return self.ring.latest(affordable(self.model, min(most, self.model.buffer)))

    def smoothed(self, entries: Entries) -> Array:
        """Return the probabilities of the model's states at each entry, given all the entries."""
        size, (beliefs, evidence, moves) = self.model.transition.size, map(np.copy, entries[3:])
        chain, starts = self.model.chain(moves[:, 0].max(initial=0.0)), np.array([0, len(moves)])
        forward_backward.backward(
            chain, np.ones(size), starts, moves, evidence, beliefs, beliefs,
            False, np.zeros((forward_backward.SCRATCH_ROWS, size)),
        )  # fmt: skip
        return self.model.state_map.collapse(beliefs)

    def path(self, entries: Entries) -> list[str | None]:
        """Return each entry's state on the most likely path, or None where there is no path."""
        path = [] if undecodable(self.model) else BestPath(self.model).of(entries)
        return [*[None] * (len(entries.steps) - len(path)), *path]

    def refusal(self, command: Any) -> tuple[str, str] | None:
        """Obey a command. Return the kind and detail of its rejection, if it meets one."""
        outcome = self._sequencer.take(Kind.COMMAND, self.state.name, command, time.time())
        return next(((error.kind, error.detail) for error in outcome.errors), None)


def affordable(model: Hmm, steps: int) -> int:
    return max(1, min(steps, WORK // model.transition.size))


def warm(model: Hmm) -> None:
    """Compile these kernels."""
    beliefs, zeros = np.tile(logprob.encode(model.prior), (2, 1)), np.zeros(2)
    moves = np.zeros((2, model.move_width))
    entries = Entries(zeros, zeros, zeros, beliefs, np.ones_like(beliefs), moves)
    model.push(beliefs[0], (0.0,))
    (copy := StreamCopy(model)).smoothed(entries)
    if not model.spec.grid:
        copy.path(entries)
