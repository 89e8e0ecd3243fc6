"""A stream's past, present and future, and the readings under them, as columns for a chart."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.common.errors import Rejected
from streamfilter.common.values import is_missing
from streamfilter.kernels.online import Ring
from streamfilter.model.clocks import ContinuousClock, Cursor, Move, PeriodClock, Reading
from streamfilter.model.hmm import Hmm
from streamfilter.model.sensor import Channel
from streamfilter.model.sensors.categorical import Categorical
from streamfilter.online.copy import StreamCopy, affordable
from streamfilter.online.reporters import Shares
from streamfilter.robot.lattice import lattice_of
from streamfilter.stream.late import kept_readings
from streamfilter.stream.results import Distribution
from streamfilter.web.views.history import POINTS, Point

MOST_PARTS = 6  # of a vector
MOVES_EXPLAINED = 8
LEAST_MOVE = 0.001  # in all; less is not worth explaining


class Readings:
    """A stream's recent readings, one for each step, oldest first."""

    def __init__(self, model: Hmm, rows: list[dict[str, Any]]) -> None:
        self._model, self._rows = model, rows
        # A laser's scan or a camera's sightings are neither drawn nor explained.
        on_grid = lattice_of(model.transition) is not None
        self._values = {
            channel: [_parsed(channel, row) if row else None for row in rows]
            for channel in ([] if on_grid else model.channels)
        }

    def correct(self, kept: list[list[Reading]]) -> None:
        """Take the last steps' values from the stream itself, which has put late ones in place."""
        for place, values in enumerate(self._values.values()):
            for back, readings in enumerate(reversed(kept), 1):
                given = (each.values[place] for each in reversed(readings))
                values[-back] = next((value for value in given if not is_missing(value)), None)

    def columns(self) -> list[dict[str, Any]]:
        """Return a column for each number or category that the readings carry."""
        columns = [each for pair in self._values.items() for each in _value_columns(*pair)]
        plain = [f for c in self._model.channels if c not in self._values for f in c.fields]
        for key in (*self._model.transition.controls, *plain):
            values = [row.get(key) for row in self._rows]
            if all(type(value) in (int, float, type(None)) for value in values):
                columns.append({"name": key, "values": values, "symbols": None})
        return [each for each in columns if any(value is not None for value in each["values"])]

    def movers(self, ring: Ring, filtered: Array) -> dict[str, float]:
        """Share the belief's largest moves among the sensors, each by its size.

        `filtered` is the belief before the last rows, and then after each of them.
        """
        moved = np.abs(np.diff(filtered, axis=0)).sum(axis=1)[::-1] / 2  # newest first
        moved *= [
            any(values[-1 - back] is not None for values in self._values.values())
            for back in range(len(moved))
        ]
        totals = dict.fromkeys((each.name for each in self._values), 0.0)
        for back in np.argsort(-moved)[: min(MOVES_EXPLAINED, np.count_nonzero(moved))].tolist():
            then = ring._replace(newest=ring.newest - back)
            values = [_recalled(*pair, len(self._rows) - back) for pair in self._values.items()]
            for name, share in Shares(self._model).of(then, values).items():
                totals[name] += share * float(moved[back])
        whole = sum(totals.values())
        return {name: total / whole for name, total in totals.items()} if whole > LEAST_MOVE else {}


def _parsed(channel: Channel, reading: dict[str, Any]) -> Any:
    raw = [reading.get(key) for key in channel.fields]
    try:
        value = channel.parse(raw[0] if len(raw) == 1 else raw)
    except Rejected:  # it was taken under an earlier config
        return None
    return None if is_missing(value) else value


def _recalled(channel: Channel, values: list[Any], count: int) -> Any:
    """Return the last of the first `count` values as the channel's `prepare` takes it."""
    if not channel.depth:
        return values[count - 1]
    memory: dict[str, Any] = {}
    return [channel.recall(memory, value) for value in values[:count]][-1]


def part_names(channel: Channel, count: int) -> list[str]:
    if len(channel.fields) > 1:
        return list(channel.fields)
    return [f"{channel.name}[{index}]" for index in range(count)]


def _value_columns(channel: Channel, values: list[Any]) -> list[dict[str, Any]]:
    sample = next((value for value in values if value is not None), None)
    if isinstance(sample, list):
        return [
            {"name": name, "values": [value and value[k] for value in values], "symbols": None}
            for k, name in enumerate(part_names(channel, len(sample))[:MOST_PARTS])
        ]
    symbols = channel.sensor.columns() if isinstance(channel.sensor, Categorical) else None
    return [{"name": channel.name, "values": values, "symbols": symbols}]


MOST_STATES = 8  # as many as colours can tell apart
FUTURE_POINTS = 16
FUTURE_SHARE = 0.3  # of the past's length


@dataclass
class _Moment:
    step: int
    ts: float
    filtered: Distribution = field(default_factory=dict)
    impossible: bool = False
    reading: dict[str, Any] = field(default_factory=dict)
    smoothed: Distribution | None = None


def timeline(copy: StreamCopy, points: list[Point]) -> dict[str, Any]:
    model, state, ts, belief = copy.model, copy.state, copy.ts, copy.belief()
    entries = copy.recent(POINTS)
    filtered, hindsight = model.state_map.show(entries.beliefs), copy.smoothed(entries)
    now = model.state_map.show(belief)
    chosen = _chosen(model, now, points, hindsight)
    names = [model.states[k] for k in chosen]

    # The buffer is the truth as far back as it goes. Before it, there is what was reported.
    reported = _reported(model, points)
    recent = []
    for step, stamp, seen, since in zip(
        entries.steps.astype(int).tolist(),
        entries.stamps.tolist(),
        filtered[:, chosen].tolist(),
        hindsight[:, chosen].tolist(),
    ):
        each = reported.pop(_place(model, step, stamp), None) or _Moment(step, stamp)
        each.step, each.ts = step, stamp
        each.filtered, each.smoothed = dict(zip(names, seen)), dict(zip(names, since))
        recent.append(each)
    start = _place(model, recent[0].step, recent[0].ts) if recent else -math.inf
    past = [*(each for place, each in reported.items() if place < start), *recent][-POINTS:]

    readings = Readings(model, [each.reading for each in past])
    readings.correct(kept_readings(state)[-len(recent) :])
    if len(filtered) == state.cursor.entries < model.slots:  # the prior is still there
        filtered = np.vstack(
            [model.state_map.show(copy.ring.entry(len(filtered)).beliefs), filtered]
        )
    span = (ts - past[0].ts, past[-1].step - past[0].step) if past else (0.0, 0)
    return {
        "timed": model.clock.timed,
        "states": names,
        "step": [each.step for each in past],
        "ts": [each.ts for each in past],
        "filtered": _columns([each.filtered for each in past], names),
        "smoothed": _columns([each.smoothed for each in past], names),
        "path": [None] * (len(past) - len(recent)) + copy.path(entries),
        "impossible": [each.impossible for each in past],
        "readings": readings.columns(),
        "movers": readings.movers(copy.ring, filtered),
        "now": {"step": state.cursor.step, "ts": ts, "probs": now[chosen].tolist()},
        "future": _future(model, belief, chosen, *span),
    }


def _place(model: Hmm, step: int, ts: float) -> float:
    # In continuous time a late reading renumbers the steps after it.
    return ts if isinstance(model.clock, ContinuousClock) else step


def _reported(model: Hmm, points: list[Point]) -> dict[float, _Moment]:
    steps: dict[float, _Moment] = {}
    for point in points:
        step = _Moment(point.step, point.ts, point.filtered, point.impossible, point.reading)
        steps.setdefault(_place(model, point.step, point.ts), step)
        late = point.smoothed
        if late and (earlier := steps.get(_place(model, late["step"], late["ts"]))):
            earlier.smoothed = late["probs"]
    return steps


def _columns(rows: list[Any], names: list[str]) -> list[list[float | None]]:
    return [[None if row is None else row.get(name, 0.0) for row in rows] for name in names]


def _chosen(model: Hmm, now: Array, points: list[Point], hindsight: Array) -> list[int]:
    """Return every state, or of many the present one and those that have been likeliest."""
    if len(now) <= MOST_STATES:
        return list(range(len(now)))
    weight = (1 + len(points) / 4) * now + hindsight.sum(axis=0)
    for point in points:
        for name, probability in point.filtered.items():
            if probability > 0.01 and name in model.state_index:
                weight[model.state_index[name]] += probability
    weight[now.argmax()] = math.inf
    return sorted(np.argpartition(-weight, MOST_STATES)[:MOST_STATES].tolist())


def _future(
    model: Hmm, belief: Array, chosen: list[int], seconds: float, steps: int
) -> dict[str, Any]:
    """Predict, with no more evidence and no action, over a span in keeping with the past's."""
    clock, count = model.clock, affordable(model, FUTURE_POINTS)
    move: Move
    if isinstance(clock, ContinuousClock):
        stride = (seconds * FUTURE_SHARE or 1.0) / count
        move = clock.elapsed(Cursor(ts=0.0), stride)
    else:
        unit = clock.period if isinstance(clock, PeriodClock) else 1
        reach = max(math.ceil(FUTURE_SHARE * (seconds / unit if clock.timed else steps)), 3)
        # Where a move costs as much as its length, the future is cut short instead.
        length = 1 if model.transition.most_steps else math.ceil(reach / count)
        count, move, stride = min(count, math.ceil(reach / length)), (length, 0.0), length * unit
    rows = [belief := model.push(belief, move) for _ in range(count)]
    return {
        "ahead": [stride * (index + 1) for index in range(count)],
        "probs": model.state_map.show(np.array(rows))[:, chosen].T.tolist(),
    }
