"""The readings under a timeline, and how much each sensor's have moved the belief."""

from typing import Any

import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.common.errors import Rejected
from streamfilter.common.values import is_missing
from streamfilter.kernels.ring import Ring
from streamfilter.model.clocks import Reading
from streamfilter.model.hmm import Hmm
from streamfilter.model.sensor import Channel
from streamfilter.model.sensors.categorical import Categorical
from streamfilter.online.reporters import Shares
from streamfilter.robot.lattice import lattice_of
from streamfilter.web.views.sensors import MOST_PARTS, part_names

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
        columns = [each for pair in self._values.items() for each in _columns(*pair)]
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
        totals, shares = (
            dict.fromkeys((each.name for each in self._values), 0.0),
            Shares(self._model),
        )
        for back in np.argsort(-moved)[: min(MOVES_EXPLAINED, np.count_nonzero(moved))].tolist():
            then = ring._replace(newest=ring.newest - back)
            values = [_recalled(*pair, len(self._rows) - back) for pair in self._values.items()]
            for name, share in shares.of(then, values).items():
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


def _columns(channel: Channel, values: list[Any]) -> list[dict[str, Any]]:
    sample = next((value for value in values if value is not None), None)
    if isinstance(sample, list):
        return [
            {"name": name, "values": [value and value[k] for value in values], "symbols": None}
            for k, name in enumerate(part_names(channel, len(sample))[:MOST_PARTS])
        ]
    symbols = channel.sensor.columns() if isinstance(channel.sensor, Categorical) else None
    return [{"name": channel.name, "values": values, "symbols": symbols}]
