"""A stream's past, present and future, as columns for a chart."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.model.clocks import ContinuousClock, Cursor, Move, PeriodClock
from streamfilter.model.hmm import Hmm
from streamfilter.stream.late import kept_readings
from streamfilter.stream.results import Distribution
from streamfilter.web.views import buffer
from streamfilter.web.views.copy import StreamCopy
from streamfilter.web.views.history import POINTS, Point
from streamfilter.web.views.readings import Readings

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
    entries = buffer.recent(copy, POINTS)
    filtered, hindsight = model.state_map.show(entries.beliefs), buffer.smoothed(model, entries)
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
        "path": [None] * (len(past) - len(recent)) + buffer.best_path(model, entries),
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
    clock, count = model.clock, buffer.affordable(model, FUTURE_POINTS)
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
