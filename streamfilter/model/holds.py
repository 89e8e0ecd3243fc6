"""Held values: what report-on-change sensors go on saying between their reports.

The value in force is sampled at origin + n * every, and each sample counts as evidence once,
however often anything reports. With a period, step s is sample s - 1, with the newest value that it
has. In continuous time a change also counts at once, and a sample is counted by the move that
leaves it, so that the order of readings with one stamp does not matter.

The rules only compare and copy values, so they run on parsed values in lists, and compiled on
numbers in arrays (stream/steps.py). Between two entries, `split_gap` cuts the samples into
segments, and `Gaps.fold` makes those one transfer matrix (kernels/transfer.py).
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from streamfilter.common.arrays import Array, Indices
from streamfilter.common.errors import Rejected, SpecError, at
from streamfilter.common.schema import digest
from streamfilter.common.values import is_missing
from streamfilter.kernels import transfer
from streamfilter.kernels.jit import rule
from streamfilter.model import clocks
from streamfilter.model.clocks import Cursor, Reading, Timing, step_of
from streamfilter.model.sensor import Channel, log_likelihoods
from streamfilter.model.spec import HmmSpec
from streamfilter.model.transition import Transition

HELD_STATES = 128
DEFAULT_EVERY = 60.0
# A sensor's record: its value or nothing, when that was last reported, and when it changed.
# After an outage, CHANGED is its end: no value counts before CHANGED.
VALUE, REPORTED, CHANGED = range(3)
DOWN = math.inf  # as REPORTED: the sensor is unavailable, so its silence means nothing
# A row from `split_gap`: move UNITS and then count each held sensor's value, REPEATS times over.
UNITS, REPEATS, VALUES = range(3)
SPARE_SEGMENTS = 3  # in one gap, beyond those that each sensor's expiry or outage makes


class Segment(NamedTuple):
    """A move of `units` and then the evidence of `values`, `repeats` times over."""

    units: float
    repeats: int
    values: list[Any]  # for each channel


class HoldParams(NamedTuple):
    """The settings of a model's held sensors."""

    timing: Timing
    every: float  # seconds between samples
    lasts: Any  # for each sensor: seconds from a report to its expiry
    then: Any  # for each sensor: the value after that
    nothing: Any  # stands for no value


@rule
def set_silent(record: Any, nothing: Any, since: float) -> Any:
    """Make a record say that its sensor has been silent from then on, or that it is DOWN."""
    record[VALUE], record[REPORTED], record[CHANGED] = nothing, since, -math.inf
    return record


@rule
def in_force(params: HoldParams, records: Any, sensor: int, ts: float) -> Any:
    record = records[sensor]
    return record[VALUE] if ts < record[REPORTED] + params.lasts[sensor] else params.then[sensor]


@rule
def _expiry(params: HoldParams, origin: float, records: Any, sensor: int) -> float:
    """Return the first sample on which a recorded value no longer counts."""
    reported = records[sensor][REPORTED]
    end = reported + params.lasts[sensor]
    if end == math.inf:
        return math.inf
    sample = math.ceil((end - origin) / params.every)
    # However soon it expires, a value counts on the step that it was reported on.
    return max(sample, step_of(params.timing, origin, reported)) if params.timing.period else sample


@rule
def _at_sample(params: HoldParams, origin: float, records: Any, sensor: int, sample: int) -> Any:
    expired = sample >= _expiry(params, origin, records, sensor)
    return params.then[sensor] if expired else records[sensor][VALUE]


@rule
def take_reports(params: HoldParams, cursor: Cursor, records: Any, ts: float, values: Any) -> None:
    """Record what a placed reading says of each sensor: a value, nothing, or NaN if it is down.

    Leave in `values` what counts: with a period, on the whole step; otherwise, at once.
    """
    for sensor in range(len(records)):
        record, value, changed = records[sensor], values[sensor], False
        if value != value:
            set_silent(record, params.nothing, DOWN)
        elif value != params.nothing:
            changed = value != in_force(params, records, sensor, ts)
            record[VALUE], record[REPORTED] = value, ts
            if changed or ts < record[CHANGED]:
                record[CHANGED] = ts
        if params.timing.period:
            values[sensor] = _at_sample(params, cursor.origin, records, sensor, cursor.step - 1)
        elif not changed:
            values[sensor] = params.nothing


@rule
def samples_before(
    params: HoldParams, cursor: Cursor, ts: float, to_reading: bool
) -> tuple[int, int]:
    """Return the range of samples from the newest entry to `ts`.

    On the way `to_reading`, the last step is left out: the reading brings its evidence.
    """
    if not cursor.entries:
        return 0, 0
    if params.timing.period:
        return cursor.step, step_of(params.timing, cursor.origin, ts) - int(to_reading)
    origin, every = cursor.origin, params.every
    return math.ceil((cursor.ts - origin) / every), math.ceil((ts - origin) / every)


@rule
def split_gap(
    params: HoldParams, cursor: Cursor, records: Any, ts: float, to_reading: bool, out: Any
) -> int:
    """Write a row for each run of samples that are alike, and one for the rest of the way to `ts`.

    Return how many rows there are, or 0 if no held value counts on the way.
    """
    first, end = samples_before(params, cursor, ts, to_reading)
    origin, every, unit = cursor.origin, params.every, params.timing.unit
    sample, count, counts = first, 0, False
    while sample < end:
        row, stop, empty = out[count], end, True
        units, partial = every / unit if unit else 1.0, unit > 0 and sample == first
        if partial:
            units, stop = max(first * every - (cursor.ts - origin), 0.0) / unit, first + 1
        for sensor in range(len(records)):
            value = _at_sample(params, origin, records, sensor, sample)
            if partial and records[sensor][CHANGED] - origin == first * every:
                value = params.nothing  # it counted as it came
            change = _expiry(params, origin, records, sensor)
            resumes = (records[sensor][CHANGED] - origin) / every
            if sample < resumes:
                value, change = params.nothing, float(math.ceil(resumes))
            if sample < change < stop:
                stop = int(change)
            row[VALUES + sensor] = value
            empty = empty and value == params.nothing
        row[UNITS], row[REPEATS] = (units * (stop - sample), 1) if empty else (units, stop - sample)
        sample, count, counts = stop, count + 1, counts or not empty
    if not counts:
        return 0
    row = out[count]
    row[UNITS] = max(ts - origin - (end - 1) * every, 0.0) / unit if unit else 1.0 * to_reading
    row[REPEATS] = 1
    for sensor in range(len(records)):
        row[VALUES + sensor] = params.nothing
    return count + 1


class Holds:
    """The rules at work on a cursor, whose `held` has a record for each sensor heard of."""

    def __init__(self, channels: Sequence[Channel], timing: Timing, every: float) -> None:
        held = {place: each for place, each in enumerate(channels) if each.sensor.hold}
        self.places = tuple(held)  # among the model's channels
        self.covers_all = len(held) == len(channels)
        self._channel_count = len(channels)
        self._keys = {place: _key(channel) for place, channel in held.items()}
        lasts, then = zip(*map(_expiry_of, held.values()))
        self.params = HoldParams(timing, every, lasts, then, None)

    def gap(self, cursor: Cursor, ts: float, to_reading: bool) -> list[Segment]:
        """Split the way from the newest entry to `ts`. Empty if no held value counts on it."""
        first, end = samples_before(self.params, cursor, ts, to_reading)
        if end <= first:
            return []
        count = len(self.places)
        rows: Any = [[None] * (VALUES + count) for _ in range(SPARE_SEGMENTS + 2 * count)]
        del rows[split_gap(self.params, cursor, self._records(cursor), ts, to_reading, rows) :]
        blank = [None] * self._channel_count
        return [Segment(units, repeats, self.placed(held, blank)) for units, repeats, *held in rows]

    def take(self, cursor: Cursor, reading: Reading, values: list[Any]) -> list[Any]:
        """Record a placed reading, whose `values` have been recalled. See `take_reports`."""
        reports = []
        for place, key in self._keys.items():
            reported = reading.values[place]
            if place in reading.revived:
                cursor.held[key] = _silent(reading.ts)
            elif reported is not None and key not in cursor.held:
                cursor.held[key] = _silent(cursor.origin)
            reports.append(reported if values[place] is None else values[place])
        take_reports(self.params, cursor, self._records(cursor), reading.ts, reports)
        counted = self._outside_outage(cursor, reports) if cursor.outage else reports
        if reading.outage:
            self._suspend(cursor, reading.outage)
        return counted

    def on_step(self, cursor: Cursor) -> list[Any]:
        """With a period, return each held sensor's value on the newest step."""
        values = [None] * len(self.places)
        take_reports(self.params, cursor, self._records(cursor), cursor.ts, values)
        return self._outside_outage(cursor, values) if cursor.outage else values

    def _suspend(self, cursor: Cursor, seconds: float) -> None:
        """Let no value count or expire for this long, unless it is reported meanwhile."""
        cursor.outage = (cursor.ts, cursor.step)
        for key, lasts in zip(self._keys.values(), self.params.lasts):
            record = cursor.held.setdefault(key, _silent(cursor.origin))
            if record[REPORTED] + lasts > cursor.ts:
                record[REPORTED] += seconds
            record[CHANGED] = cursor.ts + seconds

    def _outside_outage(self, cursor: Cursor, values: list[Any]) -> list[Any]:
        """Another sensor's backlog may open steps within an outage. Its first step is heard."""
        if cursor.outage is None or cursor.step == cursor.outage[1]:
            return values
        pairs = zip(values, self._records(cursor))
        return [None if cursor.ts < record[CHANGED] else value for value, record in pairs]

    def news(self, cursor: Cursor, values: list[Any], ts: float) -> list[Any]:
        """Return some values stamped `ts`, less those that are surely older than what is held."""
        values, heard_until = values.copy(), cursor.outage[0] if cursor.outage else math.inf
        for place, record in zip(self.places, self._records(cursor)):
            if record[VALUE] is not None and ts < min(record[REPORTED], heard_until):
                values[place] = None
        return values

    def placed(self, held: Sequence[Any], values: list[Any]) -> list[Any]:
        """Return a value for each channel, with those of the held sensors replaced."""
        values = values.copy()
        for place, value in zip(self.places, held):
            values[place] = value
        return values

    def values_at(self, cursor: Cursor, ts: float) -> list[Any]:
        """Return each held sensor's value in force."""
        records = self._records(cursor)
        return [in_force(self.params, records, sensor, ts) for sensor in range(len(records))]

    def all_in_force(self, cursor: Cursor, ts: float) -> bool:
        """Say whether every sensor of the model has a value at `ts`, so that none is silent."""
        return self.covers_all and None not in self.values_at(cursor, ts)

    def is_in_force(self, cursor: Cursor, place: int, ts: float) -> bool:
        """Say whether what a sensor last reported still stands."""
        record, lasts = (
            cursor.held.get(self._keys[place]),
            self.params.lasts[self.places.index(place)],
        )
        return bool(record and record[VALUE] is not None and ts < record[REPORTED] + lasts)

    def last_value(self, cursor: Cursor, place: int) -> Any:
        """Return what a sensor last reported, expired or not, as `take` was given it."""
        record = cursor.held.get(self._keys[place])
        return record and record[VALUE]

    def lapses(self, cursor: Cursor, place: int, grace: float) -> float:
        """Return when a sensor's silence stops standing for a value.

        One that has come back has `grace` seconds in which to give a value.
        """
        sensor, record = self.places.index(place), cursor.held.get(self._keys[place])
        if self.is_down(cursor, place):
            return -math.inf
        if self.params.then[sensor] is not None:
            return math.inf
        if record is None:
            return -math.inf
        return float(
            record[REPORTED] + (grace if record[VALUE] is None else self.params.lasts[sensor])
        )

    def is_down(self, cursor: Cursor, place: int) -> bool:
        record = cursor.held.get(self._keys[place])
        return record is not None and record[REPORTED] == DOWN

    def rebase(self, cursor: Cursor, seconds: float) -> None:
        for record in cursor.held.values():
            record[REPORTED] += seconds
            record[CHANGED] += seconds

    def downs(self, cursor: Cursor) -> dict[str, list[Any]]:
        """Return the records of the sensors that are down, which outlast an epoch."""
        return {key: [*record] for key, record in cursor.held.items() if record[REPORTED] == DOWN}

    def preset(self, cursor: Cursor, place: int, available: bool) -> None:
        """Note a sensor's availability on a stream that has no reading yet."""
        if available:
            cursor.held.pop(self._keys[place], None)
        else:
            cursor.held[self._keys[place]] = _silent(DOWN)

    def _records(self, cursor: Cursor) -> list[list[Any]]:
        return [cursor.held.get(key) or _silent(cursor.origin) for key in self._keys.values()]


def _silent(since: float) -> Any:
    return set_silent([None] * 3, None, since)


def holds_of(spec: HmmSpec, channels: Sequence[Channel], space: Transition) -> Holds | None:
    first = next((each.name for each in channels if each.sensor.hold), None)
    clock = space.clock
    if spec.hold_every and not (first and isinstance(clock, clocks.ContinuousClock)):
        raise SpecError("is for held sensors in continuous time. Remove it.", "hold_every")
    if first is None:
        return None
    with at("sensors", first, "hold"):
        if space.size > HELD_STATES or not space.dense:
            raise SpecError(f"needs a full matrix of {HELD_STATES} states at most. Remove it.")
        if not (clock.timed and isinstance(clock, clocks.RegularClock)):
            raise SpecError("needs a model that keeps time. Give it `period`, `rates` or `dwell`.")
    return Holds(channels, clock.timing, clock.timing.period or spec.hold_every or DEFAULT_EVERY)


def _key(channel: Channel) -> str:
    """A config that parses the sensor differently must not find the old record."""
    keys = {"type", "values", "transform", "censor"}
    parsing = channel.sensor.model_dump(mode="json", include=keys)
    return f"{channel.name}:{digest([parsing, channel.fields])}"


def _expiry_of(channel: Channel) -> tuple[float, Any]:
    """Return how long a sensor's value lasts, and the value after that."""
    hold = channel.sensor.hold
    assert hold is not None
    with at("sensors", channel.name, "hold", "then"):
        if hold.then is not None and (channel.depth or len(channel.fields) > 1):
            raise SpecError("needs a sensor with one field and no `diff`. Remove it.")
        try:
            then = None if hold.then is None else channel.parse(hold.then)
        except Rejected as error:
            raise SpecError(f"{error.detail}. Use a value that the sensor could report.") from None
    return hold.lasts or math.inf, None if is_missing(then) else then


class Gaps(NamedTuple):
    """Many gaps' segments, in order. The last of each gap has no values."""

    owners: Indices  # the update that each leads to
    lengths: Array  # (segments, 2): units and repeats
    values: list[Any]  # for each channel, as its `prepare` returns them

    @classmethod
    def of(cls, channels: Sequence[Channel], owned: Sequence[tuple[int, Segment]]) -> Self:
        owners, segments = zip(*owned)
        units, repeats, values = zip(*segments)
        return cls(
            np.array(owners, np.int64),
            np.array([units, repeats], np.float64).T.copy(),
            [channel.prepare(column) for channel, column in zip(channels, zip(*values))],
        )

    def fold(self, transition: Transition, channels: Sequence[Channel], rows: Array) -> None:
        """Put each gap's transfer matrix into its owner's row, which ends in a move."""
        size, count = transition.size, len(self.owners)
        transfer.fold(
            transition.chain(float(self.lengths[:, 0].max())), self.owners, self.lengths,
            log_likelihoods(channels, self.values, count, len(transition.states)), rows,
            np.empty((transfer.SCRATCH_MATRICES, size**2)), np.empty((2, size)),
        )  # fmt: skip
