"""The sequencer: the one place that decides what a stream's inputs mean.

It takes readings, retained values, backlogs, availability, commands, timers and outages, and
tells a Sink to start, step, fuse, rewind and report. It does no arithmetic and no I/O, and never
reads a clock. What happens to a stream depends only on that stream's own inputs.
"""

import math
from collections.abc import Mapping
from typing import Any

from streamfilter.common import limits
from streamfilter.common.errors import Rejected, show
from streamfilter.model.clocks import Reading
from streamfilter.model.hmm import Hmm
from streamfilter.model.stamps import FUTURE_SECONDS, UNSET
from streamfilter.stream.clock_jumps import has_jumped, usual_delay_if_live
from streamfilter.stream.device_clocks import DeviceClocks
from streamfilter.stream.epochs import Epochs
from streamfilter.stream.faults import faults_of
from streamfilter.stream.held_news import availability_changes, retained_changes
from streamfilter.stream.inputs import Kind
from streamfilter.stream.interruptions import Interruptions
from streamfilter.stream.late import SKEW_SECONDS, ReorderBuffer
from streamfilter.stream.parsing import DIGEST_BYTES, parser_of, read_command
from streamfilter.stream.requests import Requests
from streamfilter.stream.results import Outcome
from streamfilter.stream.silence import SETTLE_SECONDS, Silence
from streamfilter.stream.sink import PUBLISHED, SHOWN, URGENT, Request, Sink
from streamfilter.stream.state import CLEAR, RAISE, TIME, StreamState, StreamTime, is_shut_out
from streamfilter.stream.steps import StepAssigner

RECENT_IDS = 256
# What the late readings of one array may have recomputed, since every other stream waits.
REDONE_READINGS = 500_000

_RETAINED, _BACKLOG = int(Kind.RETAINED), int(Kind.BACKLOG)  # an enum is slow to look up
# A reading's stream, which may be in a new epoch; and its result's `may` and optional fields.
_Placed = tuple[StreamState, int, dict[str, Any]]


class Sequencer:
    """All the streams of one model."""

    def __init__(self, model: Hmm, sink: Sink) -> None:
        self.row = 0  # of a data set: where the next input comes from
        self.has_arrivals = True  # whether `now` is truly when an input came, to check stamps by
        self.duplicates = 0
        self.parser, self.silence, self.steps = (
            parser_of(model),
            Silence(model),
            StepAssigner(model),
        )
        self.epochs = Epochs(model, sink, self.steps)
        self.requests = Requests(model, sink, self.steps, self.silence)
        self._reorder = ReorderBuffer(model, self.steps, sink)
        self._clocks = DeviceClocks(model, self._reorder, self.silence)
        self._interruptions = Interruptions(model, sink, self._reorder)
        self._model, self._sink, self._holds = model, sink, model.holds
        self._streams, self._faults = self.epochs.streams, faults_of(model)
        self._timed, self._watched = model.clock.timed, model.spec.watched
        self._has_timers, self._longest_gap = model.has_timers, model.longest_gap
        self._zoned = model.spec.clock.zone is not None
        self._recalls = any(channel.depth for channel in model.channels)
        # Of the array in hand: the readings recomputed, and its last reading with its stamp.
        self._redone = 0
        self._last: tuple[Any, float] | None = None

    def take(self, kind: int, name: str, data: Any, now: float) -> Outcome:
        """Apply one decoded input, which arrived at `now`. One that is bad changes nothing."""
        outcome = Outcome([], [], [])
        try:
            if kind <= _BACKLOG:
                self._readings(kind, name, data if type(data) is list else [data], now, outcome)
            else:
                self._answer(self._other(kind, name, data, now, outcome), outcome)
        except Rejected as error:
            outcome.errors.append(error.with_traceback(None))
        return outcome

    def show(self, state: StreamState, ts: float, now: float) -> Outcome:
        """Report a stream's belief at the time `ts`, changing nothing."""
        outcome = Outcome()
        self._answer(self.requests.aged(state, ts, now, 0, SHOWN), outcome)
        return outcome

    def _other(self, kind: int, name: str, data: Any, now: float, out: Outcome) -> Request | None:
        if state := self.epochs.find(name, now):
            now -= state.skew
        if kind == Kind.COMMAND:
            return self._command(name, state, data, now)
        if kind == Kind.AVAILABILITY:
            return self._availability(name, state, data, now)
        if state and kind == Kind.WAKE:
            return self.requests.timer(state, now, out)
        if state and kind == Kind.OUTAGE:
            self._interruptions.outage(state, data, now, self.row)
        elif state:
            self._interruptions.clock_step(state, data)
        return None

    def _command(
        self, name: str, state: StreamState | None, data: Any, now: float
    ) -> Request | None:
        op, belief, alert = read_command(self._model, data)
        if op == "forget":
            self.epochs.forget(name, now)
            return None
        if op == "ack":
            stale = bool(state and self.requests.is_stale(state, self.requests.present(state, now)))
            silent = self._faults.silent(state, stale) if state else {}
            self._sink.acknowledge(state, alert, silent, now)
            if not (state and state.revision):  # it has had no result, so it has no alert
                return None
        else:
            state = self.epochs.reset(name, now, op, belief)
        return self.requests.aged(state, self.requests.present(state, now), now, 0, URGENT)

    def _answer(self, request: Request | None, outcome: Outcome) -> None:
        """Report on an input that is not a reading, if it calls for that."""
        if request:
            request.outcome = outcome
            outcome.readings.append(None)
            self._sink.report(request)

    # Readings

    def _readings(self, kind: int, name: str, items: list[Any], now: float, out: Outcome) -> None:
        if len(items) > limits.READINGS_PER_MESSAGE:
            raise Rejected(
                "too_large", f"an array holds over {limits.READINGS_PER_MESSAGE} readings"
            )
        self._redone = 0
        self._last = (items[-1], self.parser.newest_stamp(items, now)) if items[1:] else None
        known = self.epochs.find(name, now) if kind == _RETAINED else None
        if known and not known.revision:
            known = None  # only its availability has been heard of
        for index, item in enumerate(items):
            try:
                if known:
                    self._answer(self._seed(known, item, now - known.skew), out)
                else:
                    self.read(kind, name, item, now, out, index > 0)
            except Rejected as error:
                which = f"reading {index}: " if len(items) > 1 else ""
                out.errors.append(Rejected(error.kind, which + error.detail))
        self._last = None

    def read(
        self, kind: int, name: str, data: Any, now: float, out: Outcome, further: bool = False
    ) -> None:
        """Take one reading, or raise Rejected. It is `further` if not the first of its message."""
        fields = data if type(data) is dict else self.parser.fields(data)
        state = self._streams.get(name) or self.epochs.find(name, now)
        expected = now - state.pace.delay if self._zoned and state and state.pace else None
        reading = self.parser.read(fields, now, expected, self.has_arrivals)
        digest = self.parser.digest(fields, reading) if "reading_id" in fields else None
        reading.row, state = self.row, state or self.epochs.start(name, now)
        if digest and digest in state.recent_ids:
            self.duplicates += 1
            return
        if reading.stamped or self._has_timers or state.clocks:
            if self.has_arrivals:
                now = self._check_clocks(kind, state, reading, fields, now, out)
            behind = reading.ts <= state.cursor.ts + self._reorder.same_within
            if (
                behind
                and reading.stamped
                and self._reorder.has_duplicate(state, reading, reading.ts)
            ):
                self.duplicates += 1
                return
        values, memory = reading.values, state.cursor.memory.copy() if self._recalls else None
        if self._has_timers:
            state, may, extra = self._place_in_time(kind, state, reading, now, further)
            if "late" in extra:
                values = self._reorder.news(state, values, reading.ts)
        else:
            self._sink.update(state, self.steps.place(state.cursor, reading), self.row)
            may, extra = 0, {}
        self._faults.observe(state, values, memory, reading.ts, now, kind < _RETAINED and not extra)
        request = self.requests.make(state, state.cursor.ts, now, may, extra, PUBLISHED, values)
        if digest:
            given = fields["reading_id"]
            state.recent_ids = state.recent_ids[(1 - RECENT_IDS) * DIGEST_BYTES :] + digest
            # A held-back result goes into a snapshot, which has no room for a longer integer.
            long = type(given) is int and not -(2**63) <= given < 2**64
            extra["reading_id"] = str(given) if long else given
        request.outcome = out
        out.readings.append(fields)
        self._sink.report(request)

    def _check_clocks(
        self, kind: int, state: StreamState, reading: Reading, fields: Any, now: float, out: Outcome
    ) -> float:
        """Put a reading's stamp right, or raise Rejected. Return `now` in the stream's own time."""
        if state.skew or now < state.arrival:
            now = self._interruptions.own_time(state, reading, now)
        last, newest = self._last or (fields, UNSET)
        # An array may come from several devices, and its last stamp speaks for one of them.
        if newest > reading.ts and reading.ts <= now and (state.clocks or newest > now):
            newest = newest if fields.keys() == last.keys() else UNSET
        if self._clocks.correct(state, reading, now, newest, kind >= _RETAINED):
            out.indivisible = True
        if state.shut_out and reading.stamped and is_shut_out(state, reading.ts):
            raise Rejected("too_late", f"ts {reading.ts:.3f} is from before the stream was reset")
        return now

    def _place_in_time(
        self, kind: int, state: StreamState, reading: Reading, now: float, further: bool
    ) -> _Placed:
        """Take a reading on a stream that keeps time, or that is watched."""
        if self._timed and reading.ts < state.cursor.ts:
            if not reading.stamped and state.cursor.ts - now <= FUTURE_SECONDS:
                reading.ts = state.cursor.ts  # it arrived last, whatever the clocks say
            elif not self._has_jumped(state, reading, now, further):
                return self._late(state, reading, now, further)
            else:
                # If this turns out to be history after all, it is muted like any other backfill.
                usual = usual_delay_if_live(state)
                fresh = StreamTime(now - reading.ts, reading.ts, reading.ts, usual)
                state.latency = state.clocks = state.shut_out = None
                if self._reorder.is_lone(state, reading.ts):
                    return self._withdraw_newest(state, reading, fresh)
                state = self.epochs.restart(state.name, now, "clock jump")
                state.pace = fresh
        state.lapse = None
        if self._longest_gap < reading.ts - state.cursor.ts < math.inf:
            state = self.epochs.restart(state.name, now, "gap")
        if kind == _RETAINED:
            return self._retained(state, reading, now)
        if kind == _BACKLOG and self._timed and not reading.stamped and reading.control is None:
            return self._queued(state, reading, now)
        ts, pace = reading.ts, state.pace
        heard = not self._watched or _has_evidence(reading)
        live = self.silence.is_live(pace, ts, now)
        if self._watched and live and pace and pace.least is None:
            # A live stream has been silent only for as long as the wall clock says.
            pace.settles, until = None, ts if state.latency is None else min(ts, now - pace.delay)
            if ticks := self.silence.ticks_until(pace, until):
                self.requests.catch_up(state, pace, ticks, now)
        self._place(state, reading)
        self.silence.arrive(state, ts, now, live, heard)
        return (
            (state, TIME | RAISE | heard * CLEAR, {}) if live else (state, TIME, {"backfill": True})
        )

    def _place(self, state: StreamState, reading: Reading) -> None:
        cursor = state.cursor
        if not self._timed:
            self._sink.update(state, self.steps.place(cursor, reading), self.row)
            return
        if not cursor.entries:
            cursor.origin = reading.ts
        state.backlog = 0
        self._reorder.append(state, reading)

    def _has_jumped(self, state: StreamState, reading: Reading, now: float, further: bool) -> bool:
        refusal, values = self._reorder.refusal(state, reading.ts), reading.values
        jumped = has_jumped(self._model, state, reading.ts, now, refusal is None, further)
        if jumped and state.latency is not None:  # not while other sensors keep the stream's time
            jumped = self._reorder.news(state, values, state.cursor.ts - SKEW_SECONDS) != values
        if refusal and not jumped:
            raise refusal
        return jumped

    def _withdraw_newest(self, state: StreamState, reading: Reading, pace: StreamTime) -> _Placed:
        """It was the newest stamp that was wrong, so the stream goes on without it."""
        stray = state.cursor.ts
        self._reorder.withdraw(state, reading)
        state.lapse, state.pace = None, pace
        self._faults.interrupt(state, restart=True)
        return state, TIME, {"withdrawn": stray}

    def _late(self, state: StreamState, reading: Reading, now: float, further: bool) -> _Placed:
        if further and self._redone > REDONE_READINGS:
            raise Rejected("too_late", "the array is too far out of order. Sort it by ts")
        newest, heard = state.cursor.ts, _has_evidence(reading)
        current = self._reorder.is_current(state, reading.ts)
        self._redone += self._reorder.insert(state, reading)
        pace, may = state.pace, 0
        if pace and current and not pace.settles:
            pace.heard = max(newest, pace.heard) if heard else pace.heard
            may = TIME | RAISE | heard * CLEAR
        elif pace:
            self.silence.note_late(pace, reading.ts, now, heard)
        return state, may, {"late": True}

    def _queued(self, state: StreamState, reading: Reading, now: float) -> _Placed:
        """Let readings whose times are lost count as one, with each sensor's newest value."""
        heard = _has_evidence(reading)
        if state.backlog and reading.ts - state.cursor.ts <= SETTLE_SECONDS:
            self._reorder.supersede(state, reading)
        else:
            self._place(state, reading)
        state.backlog += 1
        self._mute_alerts(state, now, heard)
        return state, TIME, {"backlog": state.backlog}

    def _mute_alerts(self, state: StreamState, now: float, heard: bool) -> StreamTime:
        pace = self.silence.arrive(state, state.cursor.ts, now, False, heard)
        self.silence.mute_until_live(pace, now, again=True)
        return pace

    # Retained values and availability

    def _retained(self, state: StreamState, reading: Reading, now: float) -> _Placed:
        """Take a retained reading for a new stream."""
        if holds := self._holds:
            for place in holds.places:
                if holds.is_down(state.cursor, place):
                    reading.values[place] = None
        self._place(state, reading)
        # However old its stamp, this is no log being played back.
        self._mute_alerts(state, now, heard=False).delay = 0.0
        return state, TIME, {}

    def _seed(self, state: StreamState, data: Any, now: float) -> Request | None:
        """Take from a retained reading the held values that a running stream has missed."""
        if not self._holds:
            return None
        reading = self.parser.read(self.parser.fields(data), now, arrived=self.has_arrivals)
        values = retained_changes(self._model, state.cursor, reading.values)
        if reading.stamped and reading.ts != UNSET:
            ts = reading.ts - self._clocks.offset_of(state, reading)
            if is_shut_out(state, ts):
                return None
            values = self._holds.news(state.cursor, self._reorder.news(state, values, ts), ts)
        return self._place_held(state, values, (), now)

    def _availability(
        self, name: str, state: StreamState | None, fields: Any, now: float
    ) -> Request | None:
        """Note which sensors, by their fields, have gone down or come back."""
        if not (isinstance(fields, Mapping) and all(type(up) is bool for up in fields.values())):
            raise Rejected("bad_reading", f"{show(fields)} is not true or false for each field")
        online = [fields.get(channel.fields[0]) for channel in self._model.channels]
        stale_after, requests = self._model.spec.stale_after, self.requests
        if state is None:
            if not (self._holds and (False in online or (stale_after and True in online))):
                return None
            state = self.epochs.start(name, now)  # it must remember that for its first reading
        pace = state.pace
        was_stale = bool(pace and requests.is_stale(state, pace.ticked))
        values, revived = availability_changes(self._model, state, online)
        if pace and stale_after and all(up is False for up in online):
            self.silence.make_stale(pace, state.cursor.ts if state.cursor.entries else pace.ticked)
        request = self._place_held(state, values, revived, now)
        if request or not pace or requests.is_stale(state, pace.ticked) == was_stale:
            return request
        pace.ticked = requests.present(state, now)
        return requests.beat(state, pace.ticked, now)

    def _place_held(
        self, state: StreamState, values: list[Any], revived: tuple[int, ...], now: float
    ) -> Request | None:
        """Place news of held sensors at the stream's present time."""
        if not revived and all(value is None for value in values):
            return None
        ts, memory = self.requests.present(state, now), state.cursor.memory.copy()
        self._place(state, Reading(ts, 1, None, values, False, revived, self.row))
        state.pace = state.pace or StreamTime(0.0, ts, ts)
        state.pace.ticked = ts
        self.silence.mute_until_live(state.pace, now, again=False)
        self._faults.observe(state, values, memory, ts, now, fresh=False)
        return self.requests.make(state, ts, now, TIME, {}, PUBLISHED, values)


def _has_evidence(reading: Reading) -> bool:
    for value in reading.values:
        if value is not None and value == value:
            return True
    return reading.control is not None
