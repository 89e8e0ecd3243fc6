"""Devices' clocks: finding how far each is off, and moving its stamps onto the stream's time.

A stamp that is ahead of its arrival is certainly wrong. One that is behind may be merely late, so
it is believed until a second message is just as late: history races, and a clock keeps pace.
"""

import math

from msgspec.structs import replace

from streamfilter.model.clocks import Reading
from streamfilter.model.hmm import Hmm
from streamfilter.model.stamps import FUTURE_SECONDS, UNSET
from streamfilter.stream.late import SKEW_SECONDS, ReorderBuffer
from streamfilter.stream.silence import Silence
from streamfilter.stream.state import DeviceClock, LateRun, StreamState

AHEAD_SECONDS = 1.0  # stamps are rounded, and no two clocks quite agree
ON_TIME_SECONDS = 10.0
LOG_SECONDS = 26 * 3600.0  # no wrong time zone makes a stamp this old: it is from a log
FAULT_MESSAGES = 3
PACE = 0.25  # the share of the time waited by which stamps that keep pace may stray
PATIENCE_INTERVALS = 10  # after a run that came to nothing, the next must be longer to convince

_RIGHT = DeviceClock()
_CONTROLS = ""  # stands in for a sensor's name on a reading that has none


def heard_at(ts: float, arrival: float, clock_fault: bool) -> float:
    """Return the wall time of a reading: its stamp, unless that is from a log or a wrong clock."""
    return ts if 0 <= arrival - ts <= LOG_SECONDS and not clock_fault else arrival


class DeviceClocks:
    def __init__(self, model: Hmm, reorder: ReorderBuffer, silence: Silence) -> None:
        self._reorder, self._silence, self._timed = reorder, silence, model.clock.timed
        self._names, clock = list(model.spec.sensors), model.spec.clock
        self._patient, self._backfill = clock.jump_after, clock.backfill_after
        stated = {name: sensor.clock for name, sensor in model.spec.sensors.items()}
        self._stated = {name: each for name, each in stated.items() if isinstance(each, float)}
        self._least = min([self._backfill, *self._stated.values()])

    def correct(
        self, state: StreamState, reading: Reading, now: float, newest: float, queued: bool
    ) -> bool:
        """Put a reading's stamp right, and say whether that took an offset.

        `newest` is the stamp that ends its array. It is `queued` if it waited at the broker.
        """
        ts, latency, waited, state.arrival = reading.ts, state.latency, now - state.arrival, now
        delay, advance = now - ts, ts - state.cursor.ts
        racing = advance > (1 + PACE) * waited
        from_a_log = latency is None and (racing or delay > LOG_SECONDS)
        plain = advance >= -SKEW_SECONDS and (delay <= self._least or from_a_log)
        moved = False
        if not plain or state.clocks or delay < -AHEAD_SECONDS or newest > now + AHEAD_SECONDS:
            moved = self._follow(state, reading, now, newest, queued)
            delay, latency = now - reading.ts, state.latency
        if latency is None:
            keeps_pace = advance > 0 and not racing
            if delay <= (FUTURE_SECONDS if keeps_pace else ON_TIME_SECONDS):
                _set_latency(state, delay)
        elif delay < latency:
            _set_latency(state, delay)
        elif delay > LOG_SECONDS and not state.cursor.entries:
            state.latency = state.shut_out = None
        return moved

    def offset_of(self, state: StreamState, reading: Reading) -> float:
        """Return the known offset of the clock that stamped a reading."""
        return (state.clocks or {}).get(self._sensors(reading)[0], _RIGHT).offset

    def _sensors(self, reading: Reading) -> list[str]:
        """The sensors of one reading share a clock."""
        present = [name for name, value in zip(self._names, reading.values) if value is not None]
        return present or [_CONTROLS]

    def _follow(
        self, state: StreamState, reading: Reading, now: float, newest: float, queued: bool
    ) -> bool:
        names, clocks = self._sensors(reading), state.clocks or {}
        old, stated = clocks.get(names[0], _RIGHT), self._stated.get(names[0])
        if not reading.stamped:
            new = _RIGHT
        elif reading.ts in (UNSET, old.stuck):
            reading.ts, reading.stamped, wrong = now, False, old.wrong + (now != old.arrival)
            new = DeviceClock(0.0, wrong, wrong >= FAULT_MESSAGES, now, stuck=old.stuck)
        else:
            new = self._next(state, reading, old, stated, now, max(reading.ts, newest), queued)
        for name in names:
            if new is _RIGHT:
                clocks.pop(name, None)
            else:
                clocks[name] = new
        state.clocks = clocks or None
        return bool(old.offset or new.offset)

    def _next(
        self,
        state: StreamState,
        reading: Reading,
        old: DeviceClock,
        stated: float | None,
        now: float,
        latest: float,
        queued: bool,
    ) -> DeviceClock:
        raw, present = reading.ts, _present(state, now)
        if self._reorder.has_duplicate(state, reading, raw - old.offset):
            reading.ts = raw - old.offset  # sent again, it says nothing of the clock
            return old
        offset = old.offset if _still_holds(old, latest, present, now, queued) else 0.0
        if offset >= 0 and latest - offset > now + AHEAD_SECONDS:
            offset = _offset(state, latest, present, now)
        ts, wrong = (latest - offset, old.wrong + (now != old.arrival)) if offset else (raw, 0)
        tolerance, run, misled, slow = stated or self._backfill, None, old.misled, False
        delay, live = now - ts, state.latency is not None
        overtaken = self._timed and not self._reorder.is_current(state, ts)
        if queued or _is_from_before_reset(state, ts):
            run, slow = old.run, old.faulty and not old.offset and delay > tolerance
        elif overtaken or (delay > tolerance and (live or delay <= LOG_SECONDS)):
            run, misled = self._extended(state, reading, old, ts, now)
            waited, stamped = now - run.first_arrival, ts - run.first_ts
            drift, enough = abs(waited - stamped), run.count >= self._patient
            if enough and not stamped and waited > tolerance:
                reading.ts, reading.stamped = now, False
                return DeviceClock(0.0, run.count, True, now, stuck=raw)
            paced = stamped > 0 and drift <= min(PACE * waited, ON_TIME_SECONDS)
            wary = (run.first_arrival - misled) * (run.count - 1) < PATIENCE_INTERVALS * waited
            if paced and (enough or not wary) and self._is_unheeded(state, run, ts, now, stated):
                offset, wrong, run = _offset(state, latest, present, now), run.count, None
            elif not offset and delay > tolerance and (live or not overtaken):
                # Nothing overtakes it, so it is monitored as it is. But its results' times are off.
                slow = old.faulty or (paced and enough and drift <= SKEW_SECONDS)
                if slow and not old.faulty:
                    _set_latency(state, delay)
        elif old.run and now != old.arrival:
            misled = now
        reading.ts = raw - offset if raw - offset <= now + AHEAD_SECONDS else present
        if not (offset or run or slow or now - misled < LOG_SECONDS):
            return _RIGHT
        faulty = slow or (wrong >= FAULT_MESSAGES and abs(offset) > (stated or ON_TIME_SECONDS))
        return DeviceClock(offset, min(wrong, FAULT_MESSAGES), faulty, now, run, misled)

    def _extended(
        self, state: StreamState, reading: Reading, old: DeviceClock, ts: float, now: float
    ) -> tuple[LateRun, float]:
        """Add a late message to its sensor's run, or start one. Return the run and `misled`."""
        run, misled = old.run, old.misled
        if run and now == old.arrival:
            return run, misled
        if run:
            waited, stamped = now - run.first_arrival, ts - run.first_ts
            allowed = min(max(PACE * waited, AHEAD_SECONDS), ON_TIME_SECONDS)
            if not stamped or abs(waited - stamped) <= allowed:
                return replace(run, count=run.count + 1), misled
            misled = now if run.count < self._patient else misled
        set_back = self._reorder.news(state, reading.values, ts) != reading.values
        return LateRun(ts, now, state.cursor.ts, set_back), misled

    def _is_unheeded(
        self, state: StreamState, run: LateRun, ts: float, now: float, stated: float | None
    ) -> bool:
        """Say whether a sensor that keeps pace would go unmonitored, were its stamps believed."""
        behind, live = _present(state, now) - ts, state.latency is not None
        if not self._timed or self._reorder.is_current(state, ts):
            far = behind > (stated or self._backfill)
            return live and far and not self._silence.is_live(state.pace, ts, now)
        if not live and state.cursor.ts == run.newest:
            return False  # a log that has started again: see clock_jumps.py
        if stated:
            return behind > stated
        return behind > ON_TIME_SECONDS or run.set_back or bool(self._reorder.refusal(state, ts))


def _set_latency(state: StreamState, delay: float) -> None:
    if state.latency is None and state.pace:
        state.unheard += state.pace.delay  # `listened` goes on from where it was
    state.latency = max(delay, 0.0)


def _present(state: StreamState, now: float) -> float:
    """Return the stamp that a reading taken now should have, so as to make no other one late."""
    delay = state.latency if state.latency is not None else state.pace.delay if state.pace else 0.0
    return max(now - delay, min(state.cursor.ts, now + AHEAD_SECONDS))


def _still_holds(
    clock: DeviceClock, stamp: float, present: float, now: float, queued: bool
) -> bool:
    def on_time(ts: float) -> bool:
        return present - ON_TIME_SECONDS <= ts <= now + AHEAD_SECONDS

    moved = stamp - clock.offset
    if clock.offset > 0 and clock.wrong < 2 and not on_time(moved):
        return False  # it was a stray
    if clock.offset < 0 and moved > now + ON_TIME_SECONDS:
        return False
    return queued or not (on_time(stamp) and abs(stamp - present) < abs(moved - present))


def _offset(state: StreamState, stamp: float, present: float, now: float) -> float:
    """Return another sensor's offset if that fits, since the two may well share a clock."""
    for other in (state.clocks or {}).values():
        if other.offset and present - AHEAD_SECONDS <= stamp - other.offset <= now + AHEAD_SECONDS:
            return other.offset
    return stamp - present


def _is_from_before_reset(state: StreamState, ts: float) -> bool:
    """However steadily the earlier patient's readings are delayed, they are not the new one's."""
    last, reset = state.shut_out or (math.inf, -math.inf)
    return last - FUTURE_SECONDS <= ts < reset
