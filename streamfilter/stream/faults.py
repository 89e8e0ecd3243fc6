"""Sensor faults: values that no state expects, one value for too long, and none at all.

The fourth kind, `clock`, is found in device_clocks.py. Each becomes an alert in online/alerts.py.
"""

import math
from functools import lru_cache
from typing import Any

from streamfilter.common.values import is_missing
from streamfilter.model.hmm import Hmm
from streamfilter.model.sensor import FAULTS, Channel, ValueTest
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
        self.alerts = {kind: f"{self.name}:{kind}" for kind in FAULTS}
        self.test = model.value_tests[place] if "unexplained" in kinds else None
        self.transforming = channel if sensor.transforms() else None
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
        interval = self.every
        if rhythm := record.rhythm:
            if rhythm.interval > interval:
                interval = rhythm.interval
            if rhythm.pauses > 1 and rhythm.pause > interval:
                interval = rhythm.pause
        if self.stated:
            record.missed, record.due = -math.inf, now + self.silent_after
        elif interval:
            overdue = intervals.OVERDUE_INTERVALS * interval
            record.missed = now + MISSED_REPORTS * interval
            record.due = now + (overdue if overdue > self.silent_after else self.silent_after)
        else:
            record.missed = record.due = math.inf


def _is_expected(channel: Channel, test: ValueTest, value: Any, memory: dict[str, Any]) -> bool:
    """Test a value that has a transform, given the cursor's memory from before it."""
    newest = channel.newest(channel.window(memory, value) if channel.depth else (value,))
    return newest != newest or test(newest)


def _set(state: StreamState, watch: SensorWatch, kind: str, present: bool) -> None:
    if present or state.faults:
        others = [each for each in state.faults or () if each != watch.alerts[kind]]
        state.faults = [*others, watch.alerts[kind]] if present else others or None


class Faults:
    def __init__(self, model: Hmm) -> None:
        self._holds, self._names = model.holds, model.faults
        self._watches = [SensorWatch(model, place) for place in range(len(model.channels))]
        self._timed = [w for w in self._watches if w.silent_after or (w.held and w.frozen_after)]
        self._times_holds = any(each.held for each in self._timed)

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
            if (test := watch.test) is None:
                expected = True
            elif channel := watch.transforming:
                expected = _is_expected(channel, test, value, memory)
            else:
                expected = test(value)
            if expected and not (state.sensors or watch.keeps_time):
                continue
            records = state.sensors = state.sensors or {}
            record = records.get(watch.name) or records.setdefault(watch.name, SensorState())
            if record.misses or not expected:
                self._count(state, watch, record, expected)
            if watch.keeps_time:
                self._keep_time(state, watch, record, value, listened(state, ts, now), fresh)
            elif not record.misses:
                del records[watch.name]

    def _count(
        self, state: StreamState, watch: SensorWatch, record: SensorState, expected: bool
    ) -> None:
        record.misses += -1 if expected else 1
        if not 0 < record.misses < watch.most_misses:
            record.misses = min(record.misses, watch.most_misses)
            _set(state, watch, "unexplained", record.misses > 0)

    def _keep_time(
        self,
        state: StreamState,
        watch: SensorWatch,
        record: SensorState,
        value: Any,
        now: float,
        fresh: bool,
    ) -> None:
        if watch.frozen_after:
            if value == record.value:
                record.repeats += 1
            else:
                record.value, record.since, record.repeats = value, now, 0
            repeated = watch.held or record.repeats >= FROZEN_REPEATS
            _set(state, watch, "frozen", repeated and now - record.since >= watch.frozen_after)
        if watch.silent_after:
            if fresh and record.heard is not None:
                record.rhythm = record.rhythm or Rhythm()
                intervals.learn(record.rhythm, now - record.heard, now, watch.silent_after)
            record.heard = now if fresh else None
            watch.expect_next(record, now)
            if state.faults:
                _set(state, watch, "silent", False)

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
        ahead = listened(state, 0.0, pace.delay)  # of stream time
        # If the whole stream has fallen silent, that is one alert and not one for each sensor.
        alive = math.inf if pace.vouched > ts else pace.heard + ahead
        if not self._times_holds:
            for each in records.values():
                if alive > each.missed:
                    break
            else:  # as nearly always, no sensor has missed a report
                pace.deadline = math.inf
                return
        present, deadline = listened(state, ts, now), math.inf
        for watch in self._timed:
            if (record := records.get(watch.name)) is None:
                continue
            if record.due is None and watch.silent_after:
                watch.expect_next(record, present)
            if watch.held:
                deadline = min(deadline, self._check_frozen(state, watch, record, ts, present))
                if state.online and self.vouching(state).get(watch.name, ts) > ts:
                    _set(state, watch, "silent", False)
                    continue
            if alive > record.missed and record.due is not None:
                if present >= record.due:
                    _set(state, watch, "silent", True)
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
            _set(state, watch, "frozen", True)
        else:
            return record.since + watch.frozen_after
        return math.inf

    def interrupt(self, state: StreamState, restart: bool) -> None:
        """Learn nothing from the present gaps. With `restart`, count each silence afresh too."""
        for record in (state.sensors or {}).values():
            record.heard = None
            if restart:
                record.missed, record.due = -math.inf, None
        if restart and state.pace:
            state.pace.deadline = math.inf

    def raised(self, state: StreamState) -> list[str]:
        """Return the stream's faults by their names as alerts, each sensor's gravest first."""
        clocks = (state.clocks or {}).items()
        found = [*(state.faults or ()), *(f"{name}:clock" for name, each in clocks if each.faulty)]
        return [name for name in self._names if name in found] if found else []

    def silent(self, state: StreamState, stale: bool) -> dict[str, bool]:
        """Say of each sensor whether it is silent, leaving out those of which nobody can tell."""
        known = {}
        for watch in self._watches:
            record = (state.sensors or {}).get(watch.name)
            if stale or (watch.silent_after and record and record.due != math.inf):
                known[watch.name] = stale or watch.alerts["silent"] in (state.faults or ())
        return known


faults_of = lru_cache(maxsize=64)(Faults)  # it has no state, and a program may open many streams
