"""Making a config that lacks parameters into one that compiles, so that its data can be read."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from streamfilter.common import limits
from streamfilter.common.errors import SpecError, at, suggest
from streamfilter.model.sensors.learnable import Learnable
from streamfilter.model.spec import HmmSpec
from streamfilter.model.transitions.choose import named_states

# A key of the readings to its raw values.
Column = Callable[[str], Iterable[Any]]
ANY_VALUES = ("any", [0.0, 0.0])  # a symbol and a vector, for when there is no data to see


def with_placeholders(spec: HmmSpec, column: Column | None = None) -> HmmSpec:
    """Fill in every parameter that is absent. The data shows symbols and vectors' lengths."""
    spec = spec.model_copy(update=_placeholder_moves(spec))
    lacking = {
        name: sensor
        for name, sensor in spec.sensors.items()
        if isinstance(sensor, Learnable) and absent(sensor)
    }
    if not lacking:
        return spec
    count, sensors = len(spec.build_transition().states), dict(spec.sensors)
    for name, sensor in lacking.items():
        with at("sensors", name):
            raw = column(sensor.keys(name)[0]) if column else ANY_VALUES
            made = sensor.placeholders(count, raw)
        sensors[name] = sensor.replaced({k: made[k] for k in made if getattr(sensor, k) is None})
    return spec.model_copy(update={"sensors": sensors})


def absent(sensor: Learnable) -> list[str]:
    return [name for name in sensor.parameters if getattr(sensor, name) is None]


def lacks_moves(spec: HmmSpec) -> bool:
    """Whether nothing says how the states move. `rates: {}` asks for rates to be learned."""
    given = (spec.transition, spec.rates, spec.dwell, spec.graph, spec.grid, *spec.actions.values())
    return not any(given)


def _placeholder_moves(spec: HmmSpec) -> dict[str, Any]:
    blank_actions = [name for name, rows in spec.actions.items() if not rows]
    if not lacks_moves(spec) and not blank_actions:
        return {}
    count = len(named_states(spec))
    if count**spec.order > limits.DENSE_STATES:
        raise SpecError(
            f"comes to over {limits.DENSE_STATES:,} hidden states, too many to learn every move "
            "between. Use fewer, or give a `graph`.",
            "states",
        )
    even = np.full((count,) * (spec.order + 1), 1 / count).tolist()
    if spec.rates is not None:
        return {"rates": (1 - np.eye(count)).tolist()}
    actions = spec.actions | dict.fromkeys(blank_actions, even)
    return {"actions": actions} | ({"transition": even} if lacks_moves(spec) else {})


def with_substates(spec: HmmSpec, counts: int | Mapping[str, int]) -> HmmSpec:
    """Split states into `name_1`, `name_2`, ..., and make each old name a group."""
    states = named_states(spec)
    wanted = dict(counts) if isinstance(counts, Mapping) else dict.fromkeys(states, counts)
    for name, count in wanted.items():
        if name not in states:
            raise SpecError(f"has no state {name!r} to split. {suggest(name, states)}", "states")
        if not 1 <= count <= limits.DENSE_STATES:
            raise SpecError(f"cannot be split in {count}. Use 1 to {limits.DENSE_STATES:,}.")
    per_state = [not lacks_moves(spec), spec.prior, spec.start]
    for sensor in spec.sensors.values():
        given = [getattr(sensor, name) for name in sensor.parameters]
        per_state += [not isinstance(sensor, Learnable), *(_is_table(each) for each in given)]
    if any(per_state):
        raise SpecError(
            "has parameters for its states, so they cannot be split. Remove the parameters, or "
            "list the sub-states under `states` and gather them under `groups`."
        )
    split = {
        name: [f"{name}_{number}" for number in range(1, count + 1)]
        for name, count in wanted.items()
        if count > 1
    }

    def parts(names: Iterable[str]) -> list[str]:
        return [part for name in names for part in split.get(name, [name])]

    groups = split | {name: parts(members) for name, members in spec.groups.items()}
    return spec.model_copy(update={"states": parts(states), "groups": groups})


def _is_table(parameter: Any) -> bool:
    return isinstance(parameter, list | dict)
