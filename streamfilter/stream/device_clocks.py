"""Devices' clocks: finding how far each is off, and moving its stamps onto the stream's time.

A stamp that is ahead of its arrival is certainly wrong. One that is behind may be merely late, so
it is believed until a second delivery is just as late: history races, and a clock keeps pace.
"""

import math
from typing import NamedTuple

from msgspec.structs import replace

from streamfilter.model.clocks import Reading
from streamfilter.model.hmm import Hmm
from streamfilter.model.stamps import FUTURE_SECONDS, UNSET
from streamfilter.stream.late import SKEW_SECONDS, ReorderBuffer
from streamfilter.stream.silence import Silence
from streamfilter.stream.state import DeviceClock, LateRun, StreamState, is_shut_out

AHEAD_SECONDS = 1.0  # stamps are rounded, and no two clocks quite agree
ON_TIME_SECONDS = 10.0
OVERTAKEN_SECONDS = 30.0  # a measurement may take this long to be sent
LOG_SECONDS = 26 * 3600.0  # no wrong time zone makes a stamp this old: it is from a log
BURST_SECONDS = 0.5  # messages that race, this close together, are one delivery
PACE = 0.25  # the share of the time waited by which stamps that keep pace may stray
PATIENCE_INTERVALS = 10  # after a run that came to nothing, the next must be longer to convince
FAULT_MESSAGES = 3

_UNKNOWN = DeviceClock()
_CONTROLS = ""  # stands in for a sensor's name on a reading that has none


def heard_at(ts: float, arrival: float, clock_fault: bool) -> float:
    """Return the wall time of a reading: its stamp, unless that is from a log or a wrong clock."""
    return ts if 0 <= arrival - ts <= LOG_SECONDS and not clock_fault else arrival


class Arrival(NamedTuple):
    """A stamped reading, as its clock is judged by it."""

    now: float
    present: float  # the stamp that would make no other reading late
    newest: float  # the last stamp of its message
    queued: bool  # whether it waited at the broker
    in_burst: bool  # whether it belongs to the same delivery as the sensor's last
    stated: float | None  # the sensor's own `clock`


class DeviceClocks:
    def __init__(self, model: Hmm, reorder: ReorderBuffer, silence: Silence) -> None:
        self._reorder, self._silence, self._timed = reorder, silence, model.clock.timed
        self._names, clock = list(model.spec.sensors), model.spec.clock
        self._patient, self._backfill = clock.jump_after, clock.backfill_after
        stated = {name: sensor.clock for name, sensor in model.spec.sensors.items()}
        self._stated = {name: each for name, each in stated.items() if isinstance(each, float)}
        self._buffer = model.buffer
        self._least = min([self._backfill, *self._stated.values()])

    def correct(
        self, state: StreamState, reading: Reading, now: float, newest: float, queued: bool
    ) -> bool:
        """Put a reading's stamp right, and say whether that took an offset.

        `newest` is the stamp that ends its array. It is `queued` if it waited at the broker.
        """
        latency, waited, state.arrival = state.latency, now - state.arrival, now
        delay, advance = now - reading.ts, reading.ts - state.cursor.ts
        racing, moved = advance > (1 + PACE) * waited, False
        from_a_log = latency is None and (racing or delay > LOG_SECONDS)
        if (
            state.clocks
            or not -AHEAD_SECONDS <= delay < math.inf
            or newest > now + AHEAD_SECONDS
            or (delay > self._least and not from_a_log)
            or (advance <= 0 and (advance < -SKEW_SECONDS or self._has_stalled(state, now)))
        ):
            moved = self._follow(state, reading, now, newest, queued)
            delay, latency = now - reading.ts, state.latency
        if reading.ts > state.cursor.ts:
            state.advanced = now
        if latency is None:
            if delay <= (FUTURE_SECONDS if advance > 0 and not racing else ON_TIME_SECONDS):
                _set_latency(state, delay)
        elif delay < latency:
            _set_latency(state, delay)
        elif delay > LOG_SECONDS and not state.cursor.entries:
            state.latency = state.shut_out = None
        if state.lag:
            state.lag = min(state.lag, max(delay - (latency or 0.0), 0.0))
        return moved

    def offset_of(self, state: StreamState, reading: Reading) -> float:
        """Return the known offset of the clock that stamped a reading."""
        return (state.clocks or {}).get(self._sensors(reading)[0], _UNKNOWN).offset

    def _sensors(self, reading: Reading) -> list[str]:
        """The sensors of one reading share a clock."""
        present = [name for name, value in zip(self._names, reading.values) if value is not None]
        return present or [_CONTROLS]

    def _has_stalled(self, state: StreamState, now: float) -> bool:
        return self._timed and now - state.advanced > ON_TIME_SECONDS

    def _follow(
        self, state: StreamState, reading: Reading, now: float, newest: float, queued: bool
    ) -> bool:
        """Bring the record of a reading's clock up to date. It is kept only while it matters."""
        names, clocks, stamp = self._sensors(reading), state.clocks or {}, reading.ts
        old = clocks.get(names[0], _UNKNOWN)
        clock = replace(old, stamp=stamp, arrival=now, stopped=old.stopped and stamp == old.stamp)
        waited = now - old.arrival
        in_burst = not waited or 0 <= 2 * waited < min(stamp - old.stamp, 2 * BURST_SECONDS)
        stated, present = self._stated.get(names[0]), _present(state, now)
        arrival = Arrival(now, present, max(stamp, newest), queued, in_burst, stated)
        if not reading.stamped:
            clock = _UNKNOWN
        elif stamp == UNSET or clock.stopped:
            self._ignore_stamp(state, reading, clock, arrival)
        elif self._is_sent_again(state, reading, stamp - old.offset):
            reading.ts, clock = stamp - old.offset, old  # it says nothing of the clock
        else:
            self._check_ahead(state, old, clock, arrival)
            if not queued:
                self._check_behind(state, reading, clock, arrival)
            self._move(state, reading, clock, arrival)
        matters = clock.wrong or clock.run or clock.faulty or now - clock.misled < LOG_SECONDS
        for name in names:
            if matters:
                clocks[name] = clock
            else:
                clocks.pop(name, None)
        state.clocks = clocks or None
        return bool(old.offset or clock.offset)

    def _is_sent_again(self, state: StreamState, reading: Reading, ts: float) -> bool:
        """Where one stamp has had many values, an equal one may be a new reading all the same."""
        reorder = self._reorder
        repeats = reorder.has_duplicate(state, reading, ts)
        return repeats and reorder.count_at(state, reading, ts) < FAULT_MESSAGES

    def _ignore_stamp(
        self, state: StreamState, reading: Reading, clock: DeviceClock, arrival: Arrival
    ) -> None:
        """Date a reading by its arrival, as its clock was never set or has stopped."""
        run, now = clock.run if clock.stopped else None, arrival.now
        clock.wrong = min(clock.wrong + 1, FAULT_MESSAGES)
        reading.ts, reading.stamped, clock.faulty = now, False, clock.wrong == FAULT_MESSAGES
        if run:  # coarse stamps stand still for a while too, and a log keeps its own time
            clock.faulty = now - run.first_arrival > (arrival.stated or self._backfill)
            log_time = run.first_ts + now - run.first_arrival
            reading.ts = log_time if state.latency is None else arrival.present

    def _check_ahead(
        self, state: StreamState, old: DeviceClock, clock: DeviceClock, arrival: Arrival
    ) -> None:
        """Drop an offset that no longer holds, and take one for a stamp that is ahead."""
        now, present, stamp = arrival[:3]

        def on_time(ts: float) -> bool:
            return present - ON_TIME_SECONDS <= ts <= now + AHEAD_SECONDS

        moved = stamp - old.offset
        if old.offset > 0:
            lapsed = old.wrong < 2 and not on_time(moved)  # it was a stray
            # On its way to the present, a fast clock's queue passes for one that was put right.
            may_be_mended = not (arrival.queued or arrival.in_burst)
        else:
            lapsed, may_be_mended = moved > now + ON_TIME_SECONDS, not arrival.queued
        # A reading from before a reset looks on time if its clock is fast by as much as it is late.
        if is_shut_out(state, moved) and not is_shut_out(state, moved + FUTURE_SECONDS):
            may_be_mended = False
        right = now - (state.latency or 0.0)
        mended = may_be_mended and on_time(stamp) and abs(stamp - right) < abs(moved - right)
        if old.offset and (lapsed or mended):
            clock.offset, clock.run, clock.faulty = 0.0, None, False
        if clock.offset >= 0 and stamp - clock.offset > now + AHEAD_SECONDS:
            clock.offset = _shared(state, stamp - present)

    def _check_behind(
        self, state: StreamState, reading: Reading, clock: DeviceClock, arrival: Arrival
    ) -> None:
        """Follow a run of late deliveries, and take an offset once it shows a slow clock."""
        now, live = arrival.now, state.latency is not None
        ts = arrival.newest - clock.offset if clock.offset else reading.ts
        delay, tolerance = now - ts, arrival.stated or self._backfill
        slow = delay - state.lag > tolerance and (live or delay <= LOG_SECONDS)
        shut_out = is_shut_out(state, ts)
        overtaken = shut_out or (self._timed and not self._reorder.is_current(state, ts))
        stalled = ts == state.cursor.ts and self._has_stalled(state, now)
        if not (slow or overtaken or stalled):
            if clock.run and not arrival.in_burst:
                clock.misled = now
            clock.run, clock.faulty = None, False
            return
        run = self._extend_run(state, reading, clock, ts, arrival)
        waited, stamped = now - run.first_arrival, ts - run.first_ts
        drift, enough = abs(waited - stamped), run.count >= self._patient
        paced = stamped > 0 and drift <= PACE * waited and not arrival.in_burst
        wary = (run.first_arrival - clock.misled) * (run.count - 1) < PATIENCE_INTERVALS * waited
        if not stamped and run.count >= FAULT_MESSAGES and not shut_out:
            clock.stopped = self._timed and (stalled or arrival.present - ts > ON_TIME_SECONDS)
        elif shut_out and arrival.present - ts <= FUTURE_SECONDS:
            # These may well be the earlier patient's, however steadily they are delayed.
            clock.faulty = waited > tolerance
        elif (
            paced
            and (enough or not (wary or shut_out))
            and (shut_out or self._is_unheeded(state, run, ts, arrival))
        ):
            clock.offset = _shared(state, clock.offset + (now - arrival.present) - run.least)
            clock.wrong, clock.run = run.count - 1, None
        elif slow and paced and enough and drift <= SKEW_SECONDS and (live or not overtaken):
            # It is monitored as it is, but its results' times are off.
            if not (clock.faulty or clock.offset):
                _set_latency(state, run.least)
            clock.faulty = True

    def _extend_run(
        self, state: StreamState, reading: Reading, clock: DeviceClock, ts: float, arrival: Arrival
    ) -> LateRun:
        now = arrival.now
        if run := clock.run:
            drift = abs((now - run.first_arrival) - (ts - run.first_ts))
            if arrival.in_burst or ts == run.first_ts or drift <= ON_TIME_SECONDS:
                count = run.count + (not arrival.in_burst)
                clock.run = replace(run, least=min(run.least, now - ts), count=count)
                return clock.run
            if run.count < self._patient:
                clock.misled = now
        set_back = self._reorder.news(state, reading.values, ts) != reading.values
        clock.run = LateRun(ts, now, now - ts, state.cursor.ts, set_back)
        return clock.run

    def _is_unheeded(self, state: StreamState, run: LateRun, ts: float, arrival: Arrival) -> bool:
        """Say whether a sensor that keeps pace would go unmonitored, were its stamps believed."""
        behind, live = arrival.present - ts, state.latency is not None
        if not self._timed or self._reorder.is_current(state, ts):
            far = behind - state.lag > (arrival.stated or self._backfill)
            return live and far and not self._silence.is_live(state.pace, ts, arrival.now)
        if not live and state.cursor.ts == run.newest:
            return False  # a log that has started again: see clock_jumps.py
        if arrival.stated:
            return behind > arrival.stated
        far = state.cursor.ts - ts > OVERTAKEN_SECONDS
        outgrown = state.cursor.entries > self._buffer and self._reorder.refusal(state, ts)
        return far or run.set_back or bool(outgrown)

    def _move(
        self, state: StreamState, reading: Reading, clock: DeviceClock, arrival: Arrival
    ) -> None:
        if clock.stopped:
            self._ignore_stamp(state, reading, clock, arrival)
        elif not clock.offset:
            clock.wrong = 0
        else:
            ts = reading.ts - clock.offset
            reading.ts = ts if ts <= arrival.now + AHEAD_SECONDS else arrival.present
            clock.wrong = min(
                clock.wrong + (not arrival.in_burst or not clock.wrong), FAULT_MESSAGES
            )
            far = abs(clock.offset) > (arrival.stated or ON_TIME_SECONDS)
            clock.faulty = far and clock.wrong == FAULT_MESSAGES


def _set_latency(state: StreamState, delay: float) -> None:
    if state.latency is None and state.pace:
        state.unheard += state.pace.delay  # `listened` goes on from where it was
    state.latency = max(delay, 0.0)


def _present(state: StreamState, now: float) -> float:
    delay = state.latency if state.latency is not None else state.pace.delay if state.pace else 0.0
    return max(now - delay, min(state.cursor.ts, now + AHEAD_SECONDS))


def _shared(state: StreamState, offset: float) -> float:
    """Return another sensor's offset if that is about the same, as the two may share a clock."""
    others = (each.offset for each in (state.clocks or {}).values() if each.offset)
    return next((each for each in others if abs(each - offset) <= AHEAD_SECONDS / 2), offset)
