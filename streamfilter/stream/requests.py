"""Asking the sink for results: after an input, and at each tick of a silence."""

import math
from typing import Any

from streamfilter.model.hmm import Hmm
from streamfilter.stream.faults import faults_of
from streamfilter.stream.results import Outcome
from streamfilter.stream.silence import Silence
from streamfilter.stream.sink import MISSED, PUBLISHED, SHOWN, URGENT, Request, Sink
from streamfilter.stream.state import CLEAR, RAISE, TIME, StreamState, StreamTime
from streamfilter.stream.steps import StepAssigner

_NEVER = -math.inf


class Requests:
    def __init__(self, model: Hmm, sink: Sink, steps: StepAssigner, silence: Silence) -> None:
        self._sink, self._steps, self._silence = sink, steps, silence
        self._faults, self._named, self._holds = faults_of(model), model.faults, model.holds
        self._watched, self._has_timers = model.spec.watched, model.has_timers
        self._judged_holds = model.holds if model.spec.alerts and sink.has_alerts else None
        self._nothing = [None] * len(model.channels)

    def present(self, state: StreamState, now: float) -> float:
        """Return the stream's own time."""
        ts = now - state.pace.delay if state.pace else now
        return max(ts, state.cursor.ts) if self._has_timers else now

    def make(
        self,
        state: StreamState,
        ts: float,
        now: float,
        may: int,
        fields: dict[str, Any],
        fate: int = PUBLISHED,
        values: list[Any] | None = None,
    ) -> Request:
        """Return the request for a result of the last update or prediction."""
        if fate <= URGENT:
            state.revision += 1
            if state.restarted:
                fields["restarted"], state.restarted = state.restarted, None
        request = Request(
            state, state.revision, state.cursor.step, ts, now, may, fate, fields, values
        )
        if self._watched or state.sensors or state.clocks:
            self._add_status(request)
        return request

    def aged(
        self, state: StreamState, ts: float, now: float, may: int, fate: int, **fields: Any
    ) -> Request:
        """Return the request for the belief at the time `ts`."""
        self._sink.predict(state, self._steps.aged(state.cursor, ts))
        return self.make(state, ts, now, may, fields, fate)

    def beat(self, state: StreamState, ts: float, now: float) -> Request:
        return self.aged(state, ts, now, self._silence_may(state, ts), PUBLISHED, heartbeat=True)

    def timer(self, state: StreamState, now: float, outcome: Outcome) -> Request | None:
        pace = state.pace
        backfilling = pace and pace.least is not None
        if not (pace and (ticks := self._silence.ticks_due(pace, now))):
            self._sink.wake(state, now, outcome)
            return None
        if backfilling and pace.least is None and pace.heard == state.cursor.ts:
            # Backfill has ended, so its last reading is the latest word, and may clear.
            self.catch_up(state, pace, [pace.heard], now, CLEAR)
        self.catch_up(state, pace, ticks[:-1], now)
        return self.beat(state, ticks[-1], now)

    def catch_up(
        self, state: StreamState, pace: StreamTime, ticks: list[float], now: float, may: int = 0
    ) -> None:
        """Have alerts judge ticks that passed without a timer, as they do in a replay."""
        if ticks and self._watched:
            for ts in ticks:
                if self._sink.has_alerts:
                    allowed = may or self._silence_may(state, ts)
                    self._sink.report(self.aged(state, ts, now, allowed, MISSED))
                else:
                    self.make(state, ts, now, 0, {}, MISSED)  # later ticks depend on its faults
            self._sink.complete()  # an alert among them takes a revision

    def is_stale(self, state: StreamState, ts: float) -> bool:
        if (pace := state.pace) is None:
            return False
        if state.online or pace.vouched > _NEVER:
            pace.vouched = max(self._faults.vouching(state).values(), default=_NEVER)
        return ts > pace.heard and self._silence.is_stale(pace, ts)

    def _add_status(self, request: Request) -> None:
        """Say what only the sequencer knows: a stream may move on before its result is made."""
        state, fate = request.state, request.fate
        if pace := state.pace:
            # A result about an earlier moment, as after a late reading, does not end a silence.
            ts = request.ts if fate == MISSED or request.ts > pace.ticked else pace.ticked
            if stale := self.is_stale(state, ts):
                request.fields["stale"] = True
            if fate != SHOWN and state.sensors:
                now = ts + pace.delay if fate == MISSED else request.now
                self._faults.check(state, ts, now, stale)
            if holds := self._judged_holds:
                for place in holds.places:
                    if request.values is None or request.values[place] is None:
                        held = holds.values_at(state.cursor, ts)
                        request.held = holds.placed(held, self._nothing)
                        break
        if (state.faults or state.clocks) and (faults := self._faults.raised(state)):
            gravest: dict[str, str] = {}
            for name in faults:
                gravest.setdefault(*self._named[name])
            request.faults, request.fields["faults"] = faults, gravest

    def _silence_may(self, state: StreamState, ts: float) -> int:
        """Silence clears nothing. But where every sensor has a value in force, none is silent."""
        if not state.cursor.entries:
            return 0
        if state.pace is None or state.pace.settles or self._silence.is_stale(state.pace, ts):
            return TIME
        spoken = bool(self._holds and self._holds.all_in_force(state.cursor, ts))
        return TIME | RAISE | spoken * CLEAR
