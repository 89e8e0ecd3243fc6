"""All that is shown of a model."""

from typing import Any

import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.common.errors import Failure
from streamfilter.kernels import logprob
from streamfilter.model.hmm import Hmm
from streamfilter.model.transitions.dense import Continuous
from streamfilter.robot.lattice import lattice_of
from streamfilter.web.views.grid import map_view
from streamfilter.web.views.sensors import sensor_view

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
