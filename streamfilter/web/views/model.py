"""All that is shown of a model: its moves, and what each state makes a sensor read."""

from typing import Any

import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.common.errors import Failure
from streamfilter.kernels import logprob
from streamfilter.model.hmm import Hmm
from streamfilter.model.sensor import Channel
from streamfilter.model.transitions.dense import Continuous
from streamfilter.robot.lattice import lattice_of
from streamfilter.web.views.grid import map_view
from streamfilter.web.views.timeline import MOST_PARTS, part_names

STATES_DRAWN = 8
STATES_LISTED = 64


def model_summary(model: Hmm) -> dict[str, Any]:
    return {
        "model": model.name,
        "fingerprint": model.fingerprint,
        "description": model.transition.describe(),
        "state_count": len(model.states),
        "states": list(model.states) if len(model.states) <= STATES_LISTED else None,
        "timed": model.clock.timed,
        "grid": lattice_of(model.transition) is not None,
    }


def model_view(model: Hmm) -> dict[str, Any]:
    from streamfilter.offline.stationary import stationary_of  # its imports would slow every start

    spec = model.spec
    view = model_summary(model) | {
        "period": spec.period,
        "lag": model.lag,
        "buffer": model.buffer,
        "stale_after": spec.stale_after,
        "alerts": {name: alert.model_dump(by_alias=True) for name, alert in spec.alerts.items()},
    }
    if lattice := lattice_of(model.transition):
        sensors = [sensor_view(model, channel, []) for channel in model.channels]
        return view | {"map": map_view(model, lattice), "sensors": sensors}
    try:
        settled = stationary_of(model)
        weights = settled.probs
        listed = _likeliest(weights, STATES_LISTED)
        probs = {model.states[k]: float(weights[k]) for k in listed}
        view["stationary"] = {"probs": probs, "regular": settled.regular}
    except Failure:
        weights = model.state_map.show(logprob.encode(model.prior))
    drawn = _likeliest(weights, STATES_DRAWN)
    return view | {
        "drawn": [model.states[k] for k in drawn],
        "moves": _moves(model, drawn),
        "sensors": [sensor_view(model, channel, drawn) for channel in model.channels],
    }


def _likeliest(weights: Array, count: int) -> list[int]:
    return sorted(np.argsort(-weights, kind="stable")[:count].tolist())


def _moves(model: Hmm, drawn: list[int]) -> dict[str, Any]:
    """Return the rates or one step's probabilities among these states, as [from][to]."""
    space = model.transition
    if isinstance(space, Continuous):
        return {"unit": "rate", "matrix": space.generator[np.ix_(drawn, drawn)].tolist()}
    starts = (model.state_map.expand((np.arange(len(model.states)) == k) * 1.0) for k in drawn)
    ends = [model.push(logprob.encode(start), (1.0, 0.0)) for start in starts]
    return {
        "unit": "probability",
        "matrix": model.state_map.show(np.array(ends))[:, drawn].tolist(),
    }


DRAWS = 4000  # for each state
CURVE_POINTS, BINS = 160, 40
MOST_SYMBOLS = 24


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
