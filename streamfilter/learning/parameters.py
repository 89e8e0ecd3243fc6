"""A compiled model's numbers, to read and to count."""

from typing import Any

import numpy as np

from streamfilter.model.hmm import Hmm
from streamfilter.model.sensors.learnable import Learnable
from streamfilter.model.transitions.dense import Continuous, Dense, SecondOrder


def parameters_of(model: Hmm) -> dict[str, Any]:
    """Return copies of the arrays, keyed as in a config. A sparse transition is left out."""
    space = model.transition
    found: dict[str, Any] = {"prior" if model.spec.start is None else "start": model.initial.copy()}
    if isinstance(space, Continuous):
        found["rates"] = space.generator.clip(0)
    elif isinstance(space, SecondOrder):
        found["transition"] = space.table.copy()
    elif isinstance(space, Dense):
        found["transition"], *controlled = space.matrices.copy()
        if controlled:
            found["actions"] = dict(zip(space.actions, controlled))
    found["sensors"] = {
        name: sensor.values_of(space)
        for name, sensor in model.spec.sensors.items()
        if isinstance(sensor, Learnable)
    }
    return found


def free_parameters(model: Hmm) -> int:
    """Count the numbers that fitting would choose. A zero is structure, and is not counted."""
    spec, found = model.spec, parameters_of(model)
    distributions = [found[key] for key in ("prior", "start") if getattr(spec, key) is not None]
    if not (spec.graph or spec.grid):  # a map fixes the moves
        distributions += [found.get("transition", np.ones(1)), *found.get("actions", {}).values()]
        if edges := model.transition.edges():
            distributions.append(edges[0])
    count = sum((each > 0).sum() - np.prod(each.shape[:-1], dtype=int) for each in distributions)
    sensors = sum(each.free_parameters(model.transition) for each in spec.sensors.values())
    return int(count + np.count_nonzero(found.get("rates", 0)) + sensors)
