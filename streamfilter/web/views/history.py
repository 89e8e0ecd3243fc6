"""The recent results and readings of streams, for their timelines, within a fixed memory."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from streamfilter.model.hmm import Hmm
from streamfilter.robot.lattice import lattice_of
from streamfilter.stream.inputs import Key
from streamfilter.stream.results import Distribution, Outcome, Result

POINTS, GRID_POINTS = 200, 600
FEWEST_POINTS = 12
MOST_BYTES = 12 << 20
READING_BYTES = 2048
_STREAM_OVERHEAD, _POINT_OVERHEAD = 400, 50


class Point(Struct, array_like=True, gc=False):
    """One step, as it was last reported."""

    step: int
    ts: float
    filtered: Distribution
    smoothed: dict[str, Any] | None
    pose: dict[str, Any] | None
    impossible: bool
    reading: dict[str, Any]  # the sensors' keys, from all the readings of the step


class StreamHistory(Struct, gc=False):
    epoch: int
    step: int = -1
    points: list[bytes] = []  # as JSON, which is a fifth of the size
    size: int = _STREAM_OVERHEAD


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Point).decode


class RecentHistory:
    """When memory is short every history is cut alike, and then the longest silent ones go."""

    def __init__(self) -> None:
        self._histories: OrderedDict[Key, StreamHistory] = OrderedDict()
        self._size = 0

    def record(self, model: Hmm, outcome: Outcome) -> None:
        for result, reading in zip(outcome.results[-POINTS:], outcome.readings[-POINTS:]):
            if not result.heartbeat:
                self._add(model, result, _sensed(model, {} if result.late else reading or {}))

    def points(self, key: Key, epoch: int) -> list[Point]:
        history = self._histories.get(key)
        return [*map(_decode, history.points)] if history and history.epoch == epoch else []

    def drop(self, key: Key) -> None:
        if history := self._histories.pop(key, None):
            self._size -= history.size

    def _add(self, model: Hmm, result: Result, reading: dict[str, Any]) -> None:
        key = (result.model, result.stream)
        history = self._histories.get(key)
        self.drop(key)
        if history is None or history.epoch != result.epoch:
            history = StreamHistory(result.epoch)
        if history.step == result.step:
            if not reading:
                return self._keep(key, history)
            reading = _decode(_take(history, -1)).reading | reading
        on_grid = lattice_of(model.transition) is not None
        filtered, smoothed = {} if on_grid else result.filtered, result.smoothed
        if on_grid and smoothed:
            smoothed = smoothed | {"probs": {}}
        head = (result.step, result.ts)
        point = _encode(Point(*head, filtered, smoothed, result.pose, result.impossible, reading))
        history.points.append(point)
        history.step, history.size = result.step, history.size + len(point) + _POINT_OVERHEAD
        fair_share = MOST_BYTES // (len(self._histories) + 1)
        while len(history.points) > (GRID_POINTS if on_grid else POINTS) or (
            history.size > fair_share and len(history.points) > FEWEST_POINTS
        ):
            _take(history, 0)
        self._keep(key, history)

    def _keep(self, key: Key, history: StreamHistory) -> None:
        self._histories[key] = history
        self._size += history.size
        while self._size > MOST_BYTES:
            self.drop(next(iter(self._histories)))


def _take(history: StreamHistory, index: int) -> bytes:
    point = history.points.pop(index)
    history.size -= len(point) + _POINT_OVERHEAD
    return point


def _sensed(model: Hmm, reading: Mapping[str, Any]) -> dict[str, Any]:
    """Return what the model reads from a reading. Whatever else a device sends is not kept."""
    sensed = {
        key: reading[key] for key in model.fields + model.transition.controls if key in reading
    }
    if len(_encode(sensed)) <= READING_BYTES:
        return sensed
    return {key: value for key, value in sensed.items() if isinstance(value, bool | float)}
