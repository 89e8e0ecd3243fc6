"""Sensor faults: values that no state expects, one value for too long, and none at all.

The fourth kind, `clock`, is found in device_clocks.py. Each becomes an alert in online/alerts.py.
"""

import math
from functools import lru_cache
from typing import Any

from streamfilter.common.values import is_missing
from streamfilter.model.hmm import Hmm
from streamfilter.model.sensor import FAULTS
from streamfilter.stream.intervals import GAPS_KEPT, SAME_MESSAGE, usual_interval
from streamfilter.stream.state import SensorState, StreamState, listened

MISSED_REPORTS, OVERDUE_REPORTS = 2.0, 3.0
_ROUNDING = 1e-3  # a tick must not fall just short of its deadline


class SensorWatch:
    """One sensor's settings."""

    def __init__(self, model: Hmm, place: int) -> None:
        self.channel = channel = model.channels[place]
        sensor, self.name, self.place = channel.sensor, channel.name, place
        self.alerts = {kind: f"{self.name}:{kind}" for kind in FAULTS}
        self.test = channel.value_test
        self.transforms = bool(self.test and sensor.transforms())
        self.most_misses = 0 if sensor.unexplained == "off" else sensor.unexplained
        self.frozen_after = sensor.frozen_after if isinstance(sensor.frozen_after, float) else 0.0
        self.stated = isinstance(sensor.stale_after, float)  # if so, its interval does not matter
        after, wanted = sensor.stale_after or model.spec.stale_after, self.alerts["silent"]
        self.silent_after = after if wanted in model.faults and isinstance(after, float) else 0.0
        feeding = [
            s for s in model.spec.sources if channel.fields[0] in s.feeds(model.reading_keys)
        ]
        self.every = max((source.every or 0.0 for source in feeding), default=0.0)
        self.same_field = [k for k, c in enumerate(model.channels) if c.fields == channel.fields]
        self.held, self.keeps_time = bool(sensor.hold), bool(self.frozen_after or self.silent_after)

    def patience(self, record: SensorState) -> tuple[float, float]:
        """Return the silences after which a sensor has missed reports, and is at fault."""
        if self.stated or record.down:
            return -math.inf if self.stated else 0.0, self.silent_after
        if not (interval := max(self.every, usual_interval(record.gaps))):
            return math.inf, math.inf
        return MISSED_REPORTS * interval, max(OVERDUE_REPORTS * interval, self.silent_after)


def _set(state: StreamState, watch: SensorWatch, kind: str, present: bool) -> None:
    if present or state.faults:
        others = [each for each in state.faults or () if each != watch.alerts[kind]]
        state.faults = [*others, watch.alerts[kind]] if present else others or None


class Faults:
    def __init__(self, model: Hmm) -> None:
        self._holds, self._names = model.holds, model.faults
        self._grace = model.spec.stale_after or 0.0
        self._watches = [SensorWatch(model, place) for place in range(len(model.channels))]
        self._timed = [watch for watch in self._watches if watch.silent_after or watch.held]
        plain = not any(watch.keeps_time or watch.transforms for watch in self._watches)
        self._tests = [(watch.place, watch.test) for watch in self._watches if watch.test and plain]

    # What sensors report

    def observe(
        self, state: StreamState, values: list[Any], memory: Any, ts: float, now: float, fresh: bool
    ) -> None:
        """Take in a reading. `memory` is its cursor's from before it. Old news is not `fresh`."""
        if self._tests and not state.sensors:
            for place, test in self._tests:
                if (value := values[place]) is not None and value == value and not test(value):
                    break
            else:  # as nearly always, there is nothing to note
                return
        for watch in self._watches:
            if (value := values[watch.place]) is None:
                continue
            if value != value:
                if watch.silent_after:
                    self._note_missing(state, watch, values, listened(state, ts, now))
                continue
            if watch.transforms:
                expected = watch.channel.is_expected(watch.channel.window(memory or {}, value))
            else:
                expected = not watch.test or watch.test(value)
            if expected and not (state.sensors or watch.keeps_time):
                continue
            records = state.sensors = state.sensors or {}
            record = records.get(watch.name) or records.setdefault(watch.name, SensorState())
            present = listened(state, ts, now)
            if record.misses or not expected:
                self._count_miss(state, watch, record, expected, present)
            if watch.frozen_after:
                self._count_repeat(state, watch, record, value, present)
            if watch.silent_after:
                self._note_report(state, watch, record, present, fresh)
            elif not (record.misses or watch.frozen_after):
                del records[watch.name]

    def _count_miss(
        self,
        state: StreamState,
        watch: SensorWatch,
        record: SensorState,
        expected: bool,
        now: float,
    ) -> None:
        record.misses += -1 if expected else 1
        record.mended = (
            (record.mended or now) if expected and watch.held and record.misses else None
        )
        if not 0 < record.misses < watch.most_misses:
            record.misses = min(record.misses, watch.most_misses)
            _set(state, watch, "unexplained", record.misses > 0)

    def _count_repeat(
        self, state: StreamState, watch: SensorWatch, record: SensorState, value: Any, now: float
    ) -> None:
        # Unless it is held, a value was not being repeated during a long gap.
        gap = min(
            max(now - record.repeated, 0.0), math.inf if watch.held else watch.frozen_after / 2
        )
        record.lasted = record.lasted + gap if value == record.value else 0.0
        record.value, record.repeated = value, now
        _set(state, watch, "frozen", record.lasted >= watch.frozen_after)

    def _note_report(
        self, state: StreamState, watch: SensorWatch, record: SensorState, now: float, fresh: bool
    ) -> None:
        gap = now - record.heard if fresh and record.heard is not None else 0.0
        if gap > SAME_MESSAGE:
            was_silent = state.faults and watch.alerts["silent"] in state.faults
            record.gaps.append(-gap if was_silent else gap)
            if len(record.gaps) > GAPS_KEPT:
                del record.gaps[0]
        record.heard, record.since = now if fresh else None, now
        record.excused = record.down = False
        # A guess that is early is corrected at the first look.
        guess = min(record.gaps[-1] if record.gaps else 0.0, watch.silent_after / 4)
        interval = guess if guess > watch.every else watch.every
        record.missed = -math.inf if watch.stated else now + MISSED_REPORTS * interval
        if state.faults:
            _set(state, watch, "silent", False)

    def _note_missing(
        self, state: StreamState, watch: SensorWatch, values: list[Any], now: float
    ) -> None:
        if (record := (state.sensors or {}).get(watch.name)) is None:
            return
        if not all(is_missing(values[place]) for place in watch.same_field):
            # Its device speaks, in words that only another sensor can use.
            self._note_report(state, watch, record, now, fresh=False)
        elif watch.held and not record.down:
            record.down, record.since, record.missed = True, now, now

    # What time alone brings

    def check(self, state: StreamState, ts: float, now: float, stale: bool) -> None:
        """Raise and end the faults that are due, and set the deadline for the next."""
        pace, records = state.pace, state.sensors
        if not (self._timed and pace and records):
            return
        pace.deadline = math.inf
        if stale:
            self.interrupt(state, restart=True)
            return
        ahead = listened(state, 0.0, pace.delay)  # of stream time
        # If the whole stream has fallen silent, that is one alert and not one for each sensor.
        alive = math.inf if pace.vouched > ts else pace.heard + ahead
        for watch in self._timed:
            if (record := records.get(watch.name)) and (alive > record.missed or watch.held):
                present = listened(state, ts, now)
                due = self._check_silence(state, watch, record, ts, present, alive)
                if watch.held:
                    due = min(due, self._check_held(state, watch, record, ts, present))
                pace.deadline = min(pace.deadline, due - ahead + _ROUNDING)

    def _check_silence(
        self,
        state: StreamState,
        watch: SensorWatch,
        record: SensorState,
        ts: float,
        present: float,
        alive: float,
    ) -> float:
        """Return when the sensor will be silent, if the stream has been `alive` without it."""
        if watch.held and state.online and self.vouching(state).get(watch.name, ts) > ts:
            _set(state, watch, "silent", False)
        elif watch.silent_after and alive > record.missed:
            since = record.since = present if record.since is None else record.since
            missed, overdue = watch.patience(record)
            record.missed = since + missed
            if alive > record.missed:
                if present < since + overdue:
                    return since + overdue
                _set(state, watch, "silent", True)
                record.missed = math.inf
        return math.inf

    def _check_held(
        self, state: StreamState, watch: SensorWatch, record: SensorState, ts: float, present: float
    ) -> float:
        """A held value is said again for as long as it stands. Return when that next matters."""
        frozen = mended = math.inf
        if not (self._holds and (watch.frozen_after or record.mended)):
            return math.inf
        if not self._holds.is_in_force(state.cursor, watch.place, ts):
            record.value = None
        elif watch.frozen_after and record.value is not None:
            frozen = record.repeated - record.lasted + watch.frozen_after
        if record.mended is not None:
            mended = record.mended + watch.most_misses * self._holds.params.every
        if present >= frozen:
            _set(state, watch, "frozen", True)
        if present >= mended:
            record.misses, record.mended = 0, None
            _set(state, watch, "unexplained", False)
        return min((each for each in (frozen, mended) if each > present), default=math.inf)

    def interrupt(self, state: StreamState, restart: bool) -> None:
        """Learn nothing from the present gaps. With `restart`, give each sensor its time again."""
        for record in (state.sensors or {}).values():
            record.heard = None
            if restart and not record.excused:
                record.since, record.missed, record.excused = None, -math.inf, True

    def carry_over(self, old: StreamState, state: StreamState) -> None:
        """Give a new epoch the sensors' habits, but none of their faults."""
        records = (old.sensors or {}).items()
        state.sensors = {n: SensorState(gaps=each.gaps) for n, each in records if each.gaps} or None
        self.interrupt(state, restart=True)

    # What others ask

    def vouching(self, state: StreamState) -> dict[str, float]:
        """Return the held sensors that are online, with when each stops speaking by silence."""
        holds, online = self._holds, state.online or ()
        watches = (each for each in self._watches if each.held and each.name in online)
        return {
            each.name: holds.lapses(state.cursor, each.place, self._grace)
            for each in watches
            if holds
        }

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
            if stale or (watch.silent_after and record and watch.patience(record)[1] < math.inf):
                known[watch.name] = stale or watch.alerts["silent"] in (state.faults or ())
        return known


faults_of = lru_cache(maxsize=64)(Faults)  # it has no state, and a program may open many streams
