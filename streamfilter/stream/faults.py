"""Sensor faults: values that no state expects, one value for too long, and none at all.

The fourth kind, `clock`, is found in device_clocks.py. Each becomes an alert in online/alerts.py.
"""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from streamfilter.common.values import is_missing
from streamfilter.model.hmm import Hmm
from streamfilter.model.sensor import Channel, ValueTest
from streamfilter.stream import intervals
from streamfilter.stream.state import Rhythm, SensorState, StreamState, listened

FROZEN_REPEATS = 2  # so that a slow sensor is not frozen at its second value
MISSED_REPORTS = 2.0
_ROUNDING = 1e-3  # a tick must not fall just short of its deadline


class SensorWatch:
    """One sensor's settings."""

    def __init__(self, model: Hmm, place: int) -> None:
        channel = model.channels[place]
        sensor, self.name, self.place = channel.sensor, channel.name, place
        kinds = {kind for name, kind in model.faults.values() if name == self.name}
        self.is_expected = _test_of(channel, model.value_tests[place], "unexplained" in kinds)
        self.most_misses = 0 if sensor.unexplained == "off" else sensor.unexplained
        self.frozen_after = sensor.frozen_after if isinstance(sensor.frozen_after, float) else 0.0
        self.stated = isinstance(sensor.stale_after, float)  # if so, its interval does not matter
        after = sensor.stale_after or model.spec.stale_after
        self.silent_after = after if "silent" in kinds and isinstance(after, float) else 0.0
        feeding = (
            s for s in model.spec.sources if channel.fields[0] in s.feeds(model.reading_keys)
        )
        self.every = max((source.every or 0.0 for source in feeding), default=0.0)
        self.same_field = [k for k, c in enumerate(model.channels) if c.fields == channel.fields]
        self.held, self.keeps_time = bool(sensor.hold), bool(self.frozen_after or self.silent_after)

    def expect_next(self, record: SensorState, now: float) -> None:
        """Start the count of a sensor's silence."""
        learnt = intervals.usual_interval(record.rhythm) if record.rhythm else 0.0
        interval = learnt if learnt > self.every else self.every
        if self.stated:
            record.missed, record.due = -math.inf, now + self.silent_after
        elif interval:
            overdue = intervals.OVERDUE_INTERVALS * interval
            record.missed = now + MISSED_REPORTS * interval
            record.due = now + (overdue if overdue > self.silent_after else self.silent_after)
        else:
            record.missed = record.due = math.inf


def _test_of(
    channel: Channel, test: ValueTest | None, wanted: bool
) -> Callable[[Any, dict[str, Any]], bool]:
    """Return the test of a parsed value, given the cursor's memory from before it."""
    if not (test and wanted):
        return lambda value, memory: True
    if not channel.sensor.transforms():
        return lambda value, memory: test(value)

    def is_expected(value: Any, memory: dict[str, Any]) -> bool:
        newest = channel.newest(channel.window(memory, value) if channel.depth else [value])
        return newest != newest or test(newest)

    return is_expected


def _set(record: SensorState, kind: str, present: bool) -> None:
    if present != (kind in record.faults):
        record.faults = (
            [*record.faults, kind] if present else [k for k in record.faults if k != kind]
        )


def _record(state: StreamState, name: str) -> SensorState:
    if state.sensors is None:
        state.sensors = {}
    return state.sensors.get(name) or state.sensors.setdefault(name, SensorState())


class Faults:
    def __init__(self, model: Hmm) -> None:
        self._holds, self._names = model.holds, model.faults
        self._watches = [SensorWatch(model, place) for place in range(len(model.channels))]
        self._timed = [w for w in self._watches if w.silent_after or (w.held and w.frozen_after)]

    def observe(
        self, state: StreamState, values: list[Any], memory: Any, ts: float, now: float, fresh: bool
    ) -> None:
        """Take in what sensors have reported. It is `fresh` unless it waited at the broker."""
        for watch in self._watches:
            if (value := values[watch.place]) is None:
                continue
            if value != value:
                if watch.silent_after:
                    self._lacks_value(state, watch, values, listened(state, ts, now))
                continue
            expected = watch.is_expected(value, memory)
            if watch.keeps_time:
                record = _record(state, watch.name)
                self._keep_time(watch, record, value, listened(state, ts, now), fresh)
                if record.misses or not expected:
                    self._count(watch, record, expected)
            elif not expected or (state.sensors and watch.name in state.sensors):
                self._count(watch, record := _record(state, watch.name), expected)
                if not record.misses and state.sensors:
                    del state.sensors[watch.name]

    def _count(self, watch: SensorWatch, record: SensorState, expected: bool) -> None:
        record.misses = max(record.misses - 1, 0) if expected else record.misses + 1
        if not 0 < record.misses < watch.most_misses:
            record.misses = min(record.misses, watch.most_misses)
            _set(record, "unexplained", record.misses > 0)

    def _keep_time(
        self, watch: SensorWatch, record: SensorState, value: Any, now: float, fresh: bool
    ) -> None:
        if watch.frozen_after:
            if value == record.value:
                record.repeats += 1
            else:
                record.value, record.since, record.repeats = value, now, 0
            lasted = now - record.since >= watch.frozen_after
            _set(record, "frozen", lasted and (watch.held or record.repeats >= FROZEN_REPEATS))
        if watch.silent_after:
            if fresh and record.heard is not None:
                record.rhythm = record.rhythm or Rhythm()
                intervals.learn(record.rhythm, now - record.heard, now, watch.silent_after)
            record.heard = now if fresh else None
            watch.expect_next(record, now)
            if record.faults:
                _set(record, "silent", False)

    def _lacks_value(
        self, state: StreamState, watch: SensorWatch, values: list[Any], now: float
    ) -> None:
        if (record := (state.sensors or {}).get(watch.name)) is None or record.due is None:
            return
        if not all(is_missing(values[place]) for place in watch.same_field):
            record.heard = None  # its device speaks, in words that only another sensor can use
            watch.expect_next(record, now)
        elif watch.held:  # it has said that it is down, so its interval does not matter
            record.missed = min(record.missed, now)
            record.due = min(record.due, now + watch.silent_after)

    def vouching(self, state: StreamState) -> dict[str, float]:
        """Return the held sensors that are online, with when each stops speaking by silence."""
        holds, online = self._holds, state.online or ()
        watches = (each for each in self._watches if each.held and each.name in online)
        return {each.name: holds.lapses(state.cursor, each.place) for each in watches if holds}

    def check(self, state: StreamState, ts: float, now: float, stale: bool) -> None:
        """Raise the faults that time alone brings, and set the deadline for the next of them."""
        pace, records = state.pace, state.sensors
        if not (self._timed and pace and records):
            return
        if stale:
            self.interrupt(state, restart=True)
            return
        present, deadline = listened(state, ts, now), math.inf
        ahead = listened(state, 0.0, pace.delay)  # of stream time
        # If the whole stream has fallen silent, that is one alert and not one for each sensor.
        alive = math.inf if pace.vouched > ts else pace.heard + ahead
        for watch in self._timed:
            if (record := records.get(watch.name)) is None:
                continue
            if record.due is None and watch.silent_after:
                watch.expect_next(record, present)
            if watch.held:
                deadline = min(deadline, self._check_frozen(state, watch, record, ts, present))
                if state.online and self.vouching(state).get(watch.name, ts) > ts:
                    _set(record, "silent", False)
                    continue
            if alive > record.missed and record.due is not None:
                if present >= record.due:
                    _set(record, "silent", True)
                elif record.due < deadline:
                    deadline = record.due
        pace.deadline = deadline - ahead + _ROUNDING

    def _check_frozen(
        self, state: StreamState, watch: SensorWatch, record: SensorState, ts: float, present: float
    ) -> float:
        """A held value is repeated for as long as it is in force. Return when it will be frozen."""
        if not (watch.frozen_after and self._holds and record.value is not None):
            return math.inf
        if not self._holds.is_in_force(state.cursor, watch.place, ts):
            record.value = None
        elif present >= record.since + watch.frozen_after:
            _set(record, "frozen", True)
        else:
            return record.since + watch.frozen_after
        return math.inf

    def interrupt(self, state: StreamState, restart: bool) -> None:
        """Learn nothing from the present gaps. With `restart`, count each silence afresh too."""
        for record in (state.sensors or {}).values():
            record.heard = None
            if restart:
                record.due = None
        if restart and state.pace:
            state.pace.deadline = math.inf

    def raised(self, state: StreamState) -> list[str]:
        """Return the stream's faults by their names as alerts, each sensor's gravest first."""
        found = []
        for sensor, record in (state.sensors or {}).items():
            if record.faults:
                found += [(sensor, kind) for kind in record.faults]
        if state.clocks:
            found += [(sensor, "clock") for sensor, clock in state.clocks.items() if clock.faulty]
        return [name for name, fault in self._names.items() if fault in found] if found else []

    def silent(self, state: StreamState, stale: bool) -> dict[str, bool]:
        """Say of each sensor whether it is silent, leaving out those of which nobody can tell."""
        known = {}
        for watch in self._watches:
            record = (state.sensors or {}).get(watch.name)
            if stale or (watch.silent_after and record and record.due != math.inf):
                known[watch.name] = stale or bool(record and "silent" in record.faults)
        return known


faults_of = lru_cache(maxsize=64)(Faults)  # it has no state, and a program may open many streams
