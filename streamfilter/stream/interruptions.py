"""What befalls the daemon's own time: spells in which it cannot hear, and steps of its clock.

After a step a stream keeps its own time, and its `skew` says how far the machine's has moved. It
follows only once a reading does, since it may be the machine that is now wrong.
"""

from typing import Any

from streamfilter.model.clocks import Reading
from streamfilter.model.hmm import Hmm
from streamfilter.model.stamps import EARLIEST, UNSET
from streamfilter.stream.device_clocks import AHEAD_SECONDS, LOG_SECONDS, ON_TIME_SECONDS
from streamfilter.stream.faults import faults_of
from streamfilter.stream.inputs import Kind
from streamfilter.stream.late import ReorderBuffer
from streamfilter.stream.parsing import read_seconds
from streamfilter.stream.sink import Sink
from streamfilter.stream.state import DeviceClock, HostTime, StreamState, StreamTime

# Where silence means nothing, an outage matters only to a `reset` that comes this soon after it.
QUEUED_SECONDS = 3.0


def news_for(
    model: Hmm, state: StreamState, host: HostTime, next_kind: int, now: float
) -> list[tuple[Kind, dict[str, float]]]:
    """Return the inputs that bring a stream up to date with the daemon's time, and note that."""
    told, state.host, news = state.host or HostTime(), host, []
    if host.stepped != told.stepped:
        news.append((Kind.CLOCK_STEP, {"seconds": host.stepped - told.stepped}))
    seconds, ago = host.unheard - told.unheard, max(now - host.until, 0.0)
    if seconds and (model.spec.watched or model.holds or state.clocks):
        news.append((Kind.OUTAGE, {"seconds": seconds, "ago": ago}))
    elif next_kind == Kind.COMMAND and state.latency is not None and ago < QUEUED_SECONDS:
        seconds = min(host.unheard, max(now - state.skew - state.arrival, 0.0))
        news.append((Kind.OUTAGE, {"seconds": seconds, "ago": ago}))
    return news


class Interruptions:
    def __init__(self, model: Hmm, sink: Sink, reorder: ReorderBuffer) -> None:
        self._model, self._sink, self._reorder = model, sink, reorder

    def outage(self, state: StreamState, data: Any, now: float, row: int) -> None:
        """Let a spell count towards no silence, no expiry and no alert, and as no evidence."""
        seconds, ago = read_seconds(data, "seconds"), read_seconds(data, "ago")
        state.lag += seconds
        if (pace := state.pace) is None:
            state.unheard += seconds
            return
        end = now - ago - pace.delay
        if (seconds := min(seconds, end - pace.ticked)) <= 0:
            return
        self._sink.postpone(state, seconds)
        faults_of(self._model).interrupt(state, restart=False)
        _postpone(state, pace, seconds)
        if self._model.holds and state.cursor.entries:
            # A log may go on from where it was, so its time must not be moved on.
            start = (
                state.cursor.ts if state.latency is None else max(end - seconds, state.cursor.ts)
            )
            state.backlog, nothing = 0, [None] * len(self._model.channels)
            self._reorder.append(state, Reading(start, 1, None, nothing, False, (), row, seconds))

    def clock_step(self, state: StreamState, data: Any) -> None:
        seconds = read_seconds(data, "seconds", EARLIEST)
        if state.pace or state.latency is not None:
            state.skew += seconds

    def own_time(self, state: StreamState, reading: Reading, now: float) -> float:
        """Return a reading's time of arrival as its stream tells time."""
        cursor, pace, latency = state.cursor, state.pace, state.latency
        stamped = reading.stamped and reading.ts != UNSET
        went_back = now - state.skew < state.arrival - ON_TIME_SECONDS
        if went_back and pace and latency is not None and self._model.clock.timed:
            # Nobody announced this step, so only a stamp can say how much time has passed.
            goes_on = stamped and 0 <= reading.ts - cursor.ts <= LOG_SECONDS
            state.skew = now - pace.delay - (reading.ts if goes_on else pace.ticked)
        if state.skew:
            miss = now - reading.ts - (latency or 0.0)
            on_time = now - reading.ts >= -AHEAD_SECONDS and miss <= ON_TIME_SECONDS
            if not stamped or (on_time and abs(miss) < abs(miss - state.skew)):
                self._rebase(state, state.skew)
        return now - state.skew

    def _rebase(self, state: StreamState, seconds: float) -> None:
        """Move a stream onto the machine's time. Readings from before are then too late."""
        self._sink.rebase(state, seconds)
        self._model.clock.rebase(state.cursor, seconds)
        if self._model.holds:
            self._model.holds.rebase(state.cursor, seconds)
        state.history = state.history_sizes = state.lapse = None
        state.skew, state.arrival = 0.0, state.arrival + seconds
        state.advanced += seconds
        state.shut_out = state.shut_out and state.shut_out + seconds
        if state.clocks:
            state.clocks = {
                name: DeviceClock(
                    offset=each.offset - seconds, wrong=each.wrong, faulty=each.faulty
                )
                for name, each in state.clocks.items()
                if each.offset
            }
        if state.pace:
            _postpone(state, state.pace, seconds)
        else:
            state.unheard += seconds


def _postpone(state: StreamState, pace: StreamTime, seconds: float) -> None:
    state.unheard += seconds
    pace.heard += seconds
    pace.ticked += seconds
    pace.deadline += seconds
    pace.vouched += seconds
    pace.settles = pace.settles and pace.settles + seconds
