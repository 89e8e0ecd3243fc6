"""A model's streams, and how each starts, starts again and ends."""

from msgspec.structs import replace

from streamfilter.common.arrays import Array
from streamfilter.model.clocks import Cursor
from streamfilter.model.hmm import Hmm
from streamfilter.stream.clock_jumps import usual_delay_if_live
from streamfilter.stream.device_clocks import AHEAD_SECONDS, FAULT_MESSAGES
from streamfilter.stream.faults import faults_of
from streamfilter.stream.sink import Sink
from streamfilter.stream.state import AlertMemory, HostTime, StreamState, StreamTime, raised
from streamfilter.stream.steps import StepAssigner

# What belongs to the feed, and so outlasts an epoch.
_LASTING = (
    "revision", "recent_ids", "online", "clocks", "latency", "arrival", "host", "skew", "unheard",
    "lag", "advanced",
)  # fmt: skip


class Epochs:
    def __init__(self, model: Hmm, sink: Sink, steps: StepAssigner) -> None:
        self.streams: dict[str, StreamState] = {}  # those in memory
        self.forgotten: dict[str, int] = {}  # the last epoch of each stream lately forgotten
        self.floor = 0  # new epochs lie above it
        self.dated = True  # whether an epoch is its start in milliseconds, or a count
        self.host: HostTime | None = None  # a new stream need not be told of this
        self._model, self._sink, self._steps = model, sink, steps

    def find(self, name: str, now: float) -> StreamState | None:
        """Return a stream, bringing it back into memory if need be."""
        if name in self.streams or name in self.forgotten:
            return self.streams.get(name)
        if (loaded := self._sink.load(name, now)) is None:
            return None
        state, fits = loaded
        self.streams[name] = state
        self._steps.share_empty(state.cursor)
        if not state.arrival and (usual := usual_delay_if_live(state)) is not None:
            state.latency = max(usual, 0.0)  # it was stored before streams kept that
        if not self._model.has_timers:
            state.pace = None  # left by another config
        return state if fits else self.restart(name, now, "states changed")

    def start(
        self, name: str, now: float, last_epoch: int = 0, belief: Array | None = None
    ) -> StreamState:
        floor = max(self.floor, self.forgotten.get(name, 0), last_epoch)
        epoch = max(int(now * 1000) if self.dated else 0, floor + 1)
        state = self.streams[name] = StreamState(name, 0, epoch, Cursor(), host=self.host)
        self._steps.share_empty(state.cursor)
        self._sink.start(state, belief, now)
        return state

    def restart(self, name: str, now: float, why: str) -> StreamState:
        """Open a new epoch on the same subject, whose alerts and faults stay raised."""
        old = self._end(name, now, None)
        state = self._succeed(old, name, now, why, None)
        if old:
            state.sensors, state.faults = old.sensors, old.faults
            faults_of(self._model).interrupt(state, restart=True)
            state.memory = old.memory and AlertMemory(armed=old.memory.armed)
        return state

    def reset(self, name: str, now: float, op: str, belief: Array | None) -> StreamState:
        """Open a new epoch at an operator's command, which clears its alerts."""
        old = self._end(name, now, op)
        state = self._succeed(old, name, now, op, belief)
        if self._model.spec.stale_after:
            state.pace = StreamTime(0.0, now, now)
        if old and op == "set":  # the same sensors go on watching the same thing
            faults_of(self._model).carry_over(old, state)
        if state.clocks:  # the next reading raises the fault again
            clocks, wrong = state.clocks.items(), FAULT_MESSAGES - 1
            state.clocks = {
                k: replace(c, faulty=False, wrong=min(c.wrong, wrong)) for k, c in clocks
            }
        state.shut_out = old.shut_out if old else None
        if old and op == "reset" and old.latency is not None:
            # The command may have waited out an outage, as the new patient's readings then have.
            given = now - old.lag - old.latency - AHEAD_SECONDS
            state.shut_out = max(given, old.cursor.ts, old.shut_out or given)
        return state

    def forget(self, name: str, now: float) -> None:
        # An unknown stream too may have left rejected inputs and retained topics behind.
        state = self._end(name, now, "forget")
        self.forgotten[name] = state.epoch if state else self.forgotten.get(name, 0)

    def _succeed(
        self, old: StreamState | None, name: str, now: float, why: str, belief: Array | None
    ) -> StreamState:
        last, skew = (old.epoch, old.skew) if old else (0, 0.0)
        state = self.start(name, now + skew, last, belief)
        state.restarted = why
        if old:
            for field in _LASTING:
                setattr(state, field, getattr(old, field))
            state.alarms = raised(old) or None
            if self._model.holds:
                state.cursor.held = self._model.holds.downs(old.cursor)
        return state

    def _end(self, name: str, now: float, clearing: str | None) -> StreamState | None:
        if state := self.find(name, now):
            self._sink.end(state, now, clearing)
            self.streams.pop(name, None)
        return state
