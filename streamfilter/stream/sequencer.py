"""The sequencer: the one place that decides what a stream's inputs mean.

It takes readings, retained values, backlogs, availability, commands and timers, and tells a Sink
to start, step, fuse, rewind and report. It does no arithmetic and no I/O, and never reads a
clock. What happens to a stream depends only on that stream's own inputs.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from streamfilter.common import limits
from streamfilter.common.arrays import Array
from streamfilter.common.errors import Rejected, show
from streamfilter.common.values import UNAVAILABLE, is_missing
from streamfilter.model.clocks import Cursor, Reading
from streamfilter.model.hmm import Hmm
from streamfilter.model.stamps import FUTURE_SECONDS
from streamfilter.stream.clock_jumps import has_jumped, usual_delay_if_live
from streamfilter.stream.inputs import Kind
from streamfilter.stream.late import ReorderBuffer
from streamfilter.stream.parsing import DIGEST_BYTES, parser_of, read_command
from streamfilter.stream.results import Outcome
from streamfilter.stream.silence import SETTLE_SECONDS, Silence
from streamfilter.stream.sink import MISSED, PUBLISHED, SHOWN, URGENT, Request, Sink
from streamfilter.stream.state import CLEAR, RAISE, TIME, StreamState, StreamTime, raised
from streamfilter.stream.steps import StepAssigner

RECENT_IDS = 256
# Sensors on different paths overtake each other by this much without being backfill.
SKEW_SECONDS = 2.0
# What the late readings of one array may have recomputed, since every other stream waits.
REDONE_READINGS = 500_000

_RETAINED, _BACKLOG = int(Kind.RETAINED), int(Kind.BACKLOG)  # an enum is slow to look up


class Sequencer:
    """All the streams of one model."""

    def __init__(self, model: Hmm, sink: Sink) -> None:
        self.streams: dict[str, StreamState] = {}  # those in memory
        self.forgotten: dict[str, int] = {}  # the last epoch of each stream lately forgotten
        self.epoch_floor = 0  # new epochs lie above it
        self.dated_epochs = True  # whether an epoch is its start in milliseconds, or a count
        self.row = 0  # of a data set: where the next input comes from
        self.duplicates = 0
        self.parser, self.silence = parser_of(model), Silence(model)
        self.steps = StepAssigner(model)
        self._model, self._sink, self._holds = model, sink, model.holds
        self._reorder = ReorderBuffer(model, self.steps, sink)
        self._timed, self._watched = model.clock.timed, model.spec.watched
        self.has_timers = self._timed or self._watched
        self._zoned = model.spec.clock.zone is not None
        self._longest_gap = model.longest_gap
        self._redone = 0  # readings recomputed for the array in hand

    def take(self, kind: int, name: str, data: Any, now: float) -> Outcome:
        """Apply one decoded input, which arrived at `now`. One that is bad changes nothing."""
        outcome = Outcome([], [], [])
        try:
            if kind <= _BACKLOG:
                self._readings(kind, name, data if type(data) is list else [data], now, outcome)
            elif kind == Kind.COMMAND:
                self._answer(self._command(name, data, now), outcome)
            elif kind == Kind.AVAILABILITY:
                self._answer(self._availability(name, data, now), outcome)
            elif state := self.find(name, now):
                self._answer(self._timer(state, now, outcome), outcome)
        except Rejected as error:
            outcome.errors.append(error.with_traceback(None))
        return outcome

    def show(self, state: StreamState, ts: float, now: float) -> Outcome:
        """Report a stream's belief at the time `ts`, changing nothing."""
        outcome = Outcome()
        self._answer(self._aged(state, ts, now, 0, SHOWN), outcome)
        return outcome

    def present(self, state: StreamState, now: float) -> float:
        """Return the stream's own time."""
        ts = now - state.pace.delay if state.pace else now
        return max(ts, state.cursor.ts) if self.has_timers else now

    # Epochs

    def find(self, name: str, now: float) -> StreamState | None:
        """Return a stream, bringing it back into memory if need be."""
        if name in self.streams or name in self.forgotten:
            return self.streams.get(name)
        if (loaded := self._sink.load(name, now)) is None:
            return None
        state, fits = loaded
        self.streams[name] = state
        self.steps.share_empty(state.cursor)
        if not self.has_timers:
            state.pace = None  # left by another config
        return state if fits else self.restart(name, now, "states changed")

    def restart(
        self, name: str, now: float, why: str, belief: Array | None = None, clear: bool = False
    ) -> StreamState:
        """Open a new epoch. Alerts stay raised, unless an operator's command is to `clear` them."""
        old = self._end(name, now, why if clear else None)
        state = self._start(name, now, old.epoch if old else 0, belief)
        state.restarted = why
        if old:
            state.revision, state.recent_ids = old.revision, old.recent_ids
            state.alarms = raised(old) or None
            if self._holds:
                state.cursor.held = self._holds.outages(old.cursor)
        return state

    def _start(
        self, name: str, now: float, last_epoch: int = 0, belief: Array | None = None
    ) -> StreamState:
        floor = max(self.epoch_floor, self.forgotten.get(name, 0), last_epoch)
        epoch = max(int(now * 1000) if self.dated_epochs else 0, floor + 1)
        state = self.streams[name] = StreamState(name, 0, epoch, Cursor())
        self.steps.share_empty(state.cursor)
        self._sink.start(state, belief, now)
        return state

    def _end(self, name: str, now: float, clearing: str | None) -> StreamState | None:
        if state := self.find(name, now):
            self._sink.end(state, now, clearing)
            self.streams.pop(name, None)
        return state

    def _command(self, name: str, data: Any, now: float) -> Request | None:
        op, belief, alert = read_command(self._model, data)
        if op == "forget":
            # An unknown stream too may have left rejected inputs and retained topics behind.
            state = self._end(name, now, op)
            self.forgotten[name] = state.epoch if state else self.forgotten.get(name, 0)
            return None
        if op == "ack":
            state = self.find(name, now)
            self._sink.acknowledge(state, alert)
            if not (state and state.revision):  # it has had no result, so it has no alert
                return None
        else:
            state = self.restart(name, now, op, belief, clear=True)
        return self._aged(state, self.present(state, now), now, 0, URGENT)

    # Readings

    def _readings(self, kind: int, name: str, items: list[Any], now: float, out: Outcome) -> None:
        if len(items) > limits.READINGS_PER_MESSAGE:
            raise Rejected(
                "too_large", f"an array holds over {limits.READINGS_PER_MESSAGE} readings"
            )
        self._redone = 0
        known = self.find(name, now) if kind == _RETAINED else None
        if known and not known.revision:
            known = None  # only its availability has been heard of
        for index, item in enumerate(items):
            try:
                if known:
                    self._answer(self._seed(known, item, now), out)
                else:
                    self.read(kind, name, item, now, out, index > 0)
            except Rejected as error:
                which = f"reading {index}: " if len(items) > 1 else ""
                out.errors.append(Rejected(error.kind, which + error.detail))

    def read(
        self, kind: int, name: str, data: Any, now: float, out: Outcome, further: bool = False
    ) -> None:
        """Take one reading, or raise Rejected. It is `further` if not the first of its message."""
        fields = data if type(data) is dict else self.parser.fields(data)
        state = self.streams.get(name) or self.find(name, now)
        expected = now - state.pace.delay if self._zoned and state and state.pace else None
        reading = self.parser.read(fields, now, expected)
        digest = self.parser.digest(fields, reading) if "reading_id" in fields else None
        reading.row, state = self.row, state or self._start(name, now)
        if digest and digest in state.recent_ids:
            self.duplicates += 1
            return
        if self.has_timers:
            request = self._place_in_time(kind, state, reading, now, further)
        else:
            self._sink.update(state, self.steps.place(state.cursor, reading), self.row)
            request = self._request(state, reading.ts, now, 0, {})
        if digest:
            state, given = request.state, fields["reading_id"]
            state.recent_ids = state.recent_ids[(1 - RECENT_IDS) * DIGEST_BYTES :] + digest
            # A held-back result goes into a snapshot, which has no room for a longer integer.
            long = type(given) is int and not -(2**63) <= given < 2**64
            request.fields["reading_id"] = str(given) if long else given
        request.outcome = out
        out.readings.append(fields)
        self._sink.report(request)

    def _place_in_time(
        self, kind: int, state: StreamState, reading: Reading, now: float, further: bool
    ) -> Request:
        """Take a reading on a stream that keeps time, or that is watched."""
        if self._timed and reading.ts < state.cursor.ts:
            if not reading.stamped and state.cursor.ts - now <= FUTURE_SECONDS:
                reading.ts = state.cursor.ts  # it arrived last, whatever the clocks say
            elif not self._has_jumped(state, reading.ts, now, further):
                return self._late(state, reading, now, further)
            else:
                # If this turns out to be history after all, it is muted like any other backfill.
                usual = usual_delay_if_live(state)
                fresh = StreamTime(now - reading.ts, reading.ts, reading.ts, usual)
                if self._reorder.is_lone(state, reading.ts):
                    return self._withdraw_newest(state, reading, now, fresh)
                state = self.restart(state.name, now, "clock jump")
                state.pace = fresh
        state.lapse = None
        if self._longest_gap < reading.ts - state.cursor.ts < math.inf:
            state = self.restart(state.name, now, "gap")
        if kind == _RETAINED:
            return self._retained(state, reading, now)
        if kind == _BACKLOG and self._timed and not reading.stamped and reading.control is None:
            return self._queued(state, reading, now)
        ts, pace = reading.ts, state.pace
        heard = not self._watched or _has_evidence(reading)
        live = self.silence.is_live(pace, ts, now)
        if self._watched and live and pace and pace.least is None:
            pace.settles = None
            self._catch_up(state, self.silence.ticks_until(pace, ts), now)
        self._place(state, reading)
        self.silence.arrive(state, ts, now, live, heard)
        if live:
            return self._request(state, state.cursor.ts, now, TIME | RAISE | heard * CLEAR, {})
        return self._request(state, state.cursor.ts, now, TIME, {"backfill": True})

    def _place(self, state: StreamState, reading: Reading) -> None:
        cursor = state.cursor
        if not self._timed:
            self._sink.update(state, self.steps.place(cursor, reading), self.row)
            return
        if not cursor.entries:
            cursor.origin = reading.ts
        state.backlog = 0
        self._reorder.append(state, reading)

    def _has_jumped(self, state: StreamState, ts: float, now: float, further: bool) -> bool:
        refusal = self._reorder.refusal(state, ts)
        jumped = has_jumped(self._model, state, ts, now, refusal is None, further)
        if refusal and not jumped:
            raise refusal
        return jumped

    def _withdraw_newest(
        self, state: StreamState, reading: Reading, now: float, pace: StreamTime
    ) -> Request:
        """It was the newest stamp that was wrong, so the stream goes on without it."""
        stray = state.cursor.ts
        self._reorder.withdraw(state, reading)
        state.lapse, state.pace = None, pace
        return self._request(state, state.cursor.ts, now, TIME, {"withdrawn": stray})

    def _late(self, state: StreamState, reading: Reading, now: float, further: bool) -> Request:
        if further and self._redone > REDONE_READINGS:
            raise Rejected("too_late", "the array is too far out of order. Sort it by ts")
        cursor, heard, position = state.cursor, _has_evidence(reading), self._model.clock.position
        current = cursor.ts - reading.ts <= SKEW_SECONDS or (
            position(cursor, reading.ts) == position(cursor, cursor.ts)
        )
        self._redone += self._reorder.insert(state, reading)
        pace, may = state.pace, 0
        if pace and current and not pace.settles:
            pace.heard = cursor.ts if heard else pace.heard
            may = TIME | RAISE | heard * CLEAR
        elif pace:
            self.silence.note_late(pace, reading.ts, now, heard)
        return self._request(state, state.cursor.ts, now, may, {"late": True})

    def _queued(self, state: StreamState, reading: Reading, now: float) -> Request:
        """Let readings whose times are lost count as one, with each sensor's newest value."""
        heard = _has_evidence(reading)
        if state.backlog and reading.ts - state.cursor.ts <= SETTLE_SECONDS:
            self._reorder.supersede(state, reading)
        else:
            self._place(state, reading)
        state.backlog += 1
        self._mute_alerts(state, now, heard)
        return self._request(state, state.cursor.ts, now, TIME, {"backlog": state.backlog})

    def _mute_alerts(self, state: StreamState, now: float, heard: bool) -> StreamTime:
        pace = self.silence.arrive(state, state.cursor.ts, now, False, heard)
        self.silence.mute_until_live(pace, now, again=True)
        return pace

    # Retained values and availability. They are no sign of life, and twice is the same as once.

    def _retained(self, state: StreamState, reading: Reading, now: float) -> Request:
        """Take a retained reading for a new stream."""
        if holds := self._holds:
            for place in holds.places:
                if holds.is_down(state.cursor, place):
                    reading.values[place] = None
        self._place(state, reading)
        # However old its stamp, this is no log being played back.
        self._mute_alerts(state, now, heard=False).delay = 0.0
        return self._request(state, state.cursor.ts, now, TIME, {})

    def _seed(self, state: StreamState, data: Any, now: float) -> Request | None:
        """Take from a retained reading the held values that a running stream knows nothing of."""
        if not (holds := self._holds):
            return None
        given = self.parser.read(self.parser.fields(data), now).values
        values: list[Any] = [None] * len(given)
        for place in holds.places:
            ends = given[place] is not None and is_missing(given[place])
            if not (holds.is_down if ends else holds.is_known)(state.cursor, place):
                values[place] = given[place]
        return self._place_held(state, values, (), now)

    def _availability(self, name: str, fields: Any, now: float) -> Request | None:
        """Note which sensors, by their fields, have gone down or come back."""
        if not (isinstance(fields, Mapping) and all(type(up) is bool for up in fields.values())):
            raise Rejected("bad_reading", f"{show(fields)} is not true or false for each field")
        online = [fields.get(channel.fields[0]) for channel in self._model.channels]
        state = self.find(name, now)
        if state is None:
            if not (self._holds and False in online):
                return None
            state = self._start(name, now)  # so that it will not hold what such a sensor left
        values, revived = self._changes(state.cursor, online)
        pace, gone = state.pace, self._model.spec.stale_after and all(up is False for up in online)
        if not (gone and pace) or self.silence.is_stale(pace, pace.ticked):
            return self._place_held(state, values, revived, now)
        self.silence.make_stale(pace, state.cursor.ts)
        pace.ticked = self.present(state, now)
        return self._place_held(state, values, revived, now) or self._beat(state, pace.ticked, now)

    def _changes(
        self, cursor: Cursor, online: Sequence[bool | None]
    ) -> tuple[list[Any], tuple[int, ...]]:
        """Return values that end the holds of sensors gone down, and the sensors that are back."""
        values: list[Any] = [None] * len(online)
        revived, holds = [], self._holds
        if holds is None:
            return values, ()
        for place in holds.places:
            if (up := online[place]) is None or up != holds.is_down(cursor, place):
                continue
            if not cursor.entries:
                holds.preset(cursor, place, up)
            elif up:
                revived.append(place)
            else:
                values[place] = UNAVAILABLE
        return values, tuple(revived)

    def _place_held(
        self, state: StreamState, values: list[Any], revived: tuple[int, ...], now: float
    ) -> Request | None:
        """Place news of held sensors at the stream's present time."""
        if not revived and all(value is None for value in values):
            return None
        ts = self.present(state, now)
        self._place(state, Reading(ts, 1, None, values, False, revived, self.row))
        state.pace = state.pace or StreamTime(0.0, ts, ts)
        state.pace.ticked = ts
        self.silence.mute_until_live(state.pace, now, again=False)
        return self._request(state, ts, now, TIME, {})

    # Timers

    def _timer(self, state: StreamState, now: float, outcome: Outcome) -> Request | None:
        pace = state.pace
        backfilling = pace and pace.least is not None
        if not (pace and (ticks := self.silence.ticks_due(pace, now))):
            self._sink.wake(state, now, outcome)
            return None
        if backfilling and pace.least is None and pace.heard == state.cursor.ts:
            # Backfill has ended, so its last reading is the latest word, and may clear.
            self._catch_up(state, [pace.heard], now, CLEAR)
        self._catch_up(state, ticks[:-1], now)
        return self._beat(state, ticks[-1], now)

    def _catch_up(
        self, state: StreamState, ticks: list[float], now: float, may: int | None = None
    ) -> None:
        """Have alerts judge ticks that passed without a timer, as they do in a replay."""
        if ticks and self._watched and self._sink.has_alerts:
            for ts in ticks:
                allowed = may or self._silence_may(state, ts)
                self._sink.report(self._aged(state, ts, now, allowed, MISSED))
            self._sink.complete()  # an alert among them takes a revision

    def _beat(self, state: StreamState, ts: float, now: float) -> Request:
        return self._aged(state, ts, now, self._silence_may(state, ts), PUBLISHED, heartbeat=True)

    def _silence_may(self, state: StreamState, ts: float) -> int:
        """Silence clears nothing. But where every sensor has a value in force, none is silent."""
        if state.pace is None or state.pace.settles or self.silence.is_stale(state.pace, ts):
            return TIME
        spoken = bool(self._holds and self._holds.all_in_force(state.cursor, ts))
        return TIME | RAISE | spoken * CLEAR

    # Results

    def _aged(
        self, state: StreamState, ts: float, now: float, may: int, fate: int, **fields: Any
    ) -> Request:
        self._sink.predict(state, self.steps.aged(state.cursor, ts))
        return self._request(state, ts, now, may, fields, fate)

    def _request(
        self,
        state: StreamState,
        ts: float,
        now: float,
        may: int,
        fields: dict[str, Any],
        fate: int = PUBLISHED,
    ) -> Request:
        if fate <= URGENT:
            state.revision += 1
            if state.restarted:
                fields["restarted"], state.restarted = state.restarted, None
        if self._watched and (pace := state.pace):
            # A result about an earlier moment, as after a late reading, does not end a silence.
            moment = ts if fate == MISSED else max(ts, pace.ticked)
            fields["stale"] = self.silence.is_stale(pace, moment)
        return Request(state, state.revision, state.cursor.step, ts, now, may, fate, fields)

    def _answer(self, request: Request | None, outcome: Outcome) -> None:
        """Report on an input that is not a reading, if it calls for that."""
        if request:
            request.outcome = outcome
            outcome.readings.append(None)
            self._sink.report(request)


def _has_evidence(reading: Reading) -> bool:
    for value in reading.values:
        if value is not None and value == value:
            return True
    return reading.control is not None
