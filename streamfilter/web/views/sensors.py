"""What each state makes a sensor read, found through what every family can do."""

from typing import Any

import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.model.hmm import Hmm
from streamfilter.model.sensor import Channel

DRAWS = 4000  # for each state
CURVE_POINTS, BINS = 160, 40
MOST_SYMBOLS, MOST_PARTS = 24, 6


def sensor_view(model: Hmm, channel: Channel, chosen: list[int]) -> dict[str, Any]:
    """Describe a sensor in the chosen states, by a table or by curves where either can be had."""
    sensor = channel.sensor
    view = {"name": channel.name, "type": sensor.type, "transform": sensor.transforms()}
    forecast = sensor.forecaster(model.transition) if chosen else None
    if forecast is None:
        return view
    certain = np.arange(len(model.states)) == np.array(chosen)[:, None]
    expected = [forecast(belief * 1.0) for belief in certain]
    if "probs" in expected[0]:
        symbols = list(expected[0]["probs"])[:MOST_SYMBOLS]
        table = [[each["probs"][symbol] for symbol in symbols] for each in expected]
        return view | {"table": {"symbols": symbols, "probs": table}}
    states = np.repeat(chosen, DRAWS)
    drawn = np.array(sensor.sample(model.transition, states, np.random.default_rng(0)))
    if drawn.ndim == 1:
        return view | {"curves": [_density(model, channel, chosen, drawn.reshape(-1, DRAWS))]}
    names = part_names(channel, drawn.shape[1])
    parts = drawn.T.reshape(len(names), -1, DRAWS)[:MOST_PARTS]
    return view | {"curves": [_histogram(name, part) for name, part in zip(names, parts)]}


def part_names(channel: Channel, count: int) -> list[str]:
    if len(channel.fields) > 1:
        return list(channel.fields)
    return [f"{channel.name}[{index}]" for index in range(count)]


def _span(drawn: Array) -> tuple[float, float]:
    """Return a range that holds the bulk of every state's draws, but not their outliers."""
    low, lower, upper, high = np.quantile(drawn, [0.001, 0.16, 0.84, 0.999], axis=1)
    reach = 1.3 * (upper - lower) + (drawn.dtype.kind == "i")
    return float(np.maximum(low, lower - reach).min()), float(np.minimum(high, upper + reach).max())


def _density(model: Hmm, channel: Channel, chosen: list[int], drawn: Array) -> dict[str, Any]:
    low, high = _span(drawn)
    if whole := drawn.dtype.kind == "i":
        x = np.unique(np.linspace(low, high, CURVE_POINTS).round())
    else:
        # Each state gets points of its own, or a narrow one would fall between them. The ends
        # are left out: at a censoring limit the score is a whole tail's.
        own = np.quantile(drawn, np.linspace(0.02, 0.98, 25), axis=1).ravel()
        x = np.unique(np.concatenate([np.linspace(low, high, CURVE_POINTS), own.clip(low, high)]))
        x = x[1:-1]
    logs = np.zeros((len(x), len(model.states)))
    channel.score(x, logs)
    y = np.exp(logs[:, chosen].T)
    return {"name": channel.name, "x": x.tolist(), "y": y.tolist(), "whole": whole}


def _histogram(name: str, drawn: Array) -> dict[str, Any]:
    edges = np.histogram_bin_edges(drawn, BINS, _span(drawn))
    y = [(np.histogram(row, edges)[0] / (DRAWS * np.diff(edges))).tolist() for row in drawn]
    return {"name": name, "x": ((edges[1:] + edges[:-1]) / 2).tolist(), "y": y, "whole": False}
