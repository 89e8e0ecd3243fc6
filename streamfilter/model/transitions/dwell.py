"""`dwell`: how long each state lasts, as an easier way to write `transition` or `rates`."""

import math
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, TypeAdapter

from streamfilter.common import limits
from streamfilter.common.arrays import Array
from streamfilter.common.errors import SpecError, at
from streamfilter.common.schema import (
    Duration,
    Name,
    Probability,
    Section,
    distribution,
    in_order,
    validated,
)
from streamfilter.model.spec import HmmSpec


def _equal_chances(value: Any) -> Any:
    names = value if isinstance(value, list) else [value]
    if not all(isinstance(name, str | int | float) for name in names):
        return value
    return {name: 1 / len(set(names)) for name in names}


class _Stay(Section):
    stays: Annotated[Duration | None, BeforeValidator(lambda v: None if v == "forever" else v)]
    then: Annotated[dict[Name, Probability] | None, BeforeValidator(_equal_chances)] = None


_STAY: TypeAdapter[_Stay] = TypeAdapter(_Stay)
_BY_STATE: TypeAdapter[dict[str, Any]] = TypeAdapter(dict[Name, Any])


def spelled_out(spec: HmmSpec) -> HmmSpec:
    """Return the spec with `dwell` replaced by `transition` if it has a period, else by `rates`."""
    if spec.dwell is None or spec.states is None:
        return spec
    spec.refuse_with("dwell", "transition", "rates")
    if spec.order == 2:
        raise SpecError("needs a `transition` written in full, not `dwell`.", "order")
    if len(spec.states) > limits.DENSE_STATES:
        raise SpecError(f"takes {limits.DENSE_STATES:,} states at most. Use fewer.", "dwell")
    with at("dwell"):
        rates = _rates(spec.dwell, spec.states, spec.period)
    if spec.period is None:
        return spec.model_copy(update={"dwell": None, "rates": rates.tolist()})
    matrix = np.minimum(rates * spec.period, 1.0)
    np.fill_diagonal(matrix, np.maximum(1.0 - matrix.sum(axis=1), 0.0))
    return spec.model_copy(update={"dwell": None, "transition": matrix.tolist()})


def _rates(dwell: Any, states: list[str], period: float | None) -> Array:
    if isinstance(dwell, dict):
        dwell = validated(_BY_STATE, dwell)
    each = in_order(dwell, states) if isinstance(dwell, dict | list) else [dwell] * len(states)
    rates = np.zeros((len(states), len(states)))
    for index, (state, given) in enumerate(zip(states, each)):
        with at(state):
            stay = validated(_STAY, given if isinstance(given, dict) else {"stays": given})
            if stay.stays is None or len(states) == 1:
                continue
            if period and stay.stays < period and not math.isclose(stay.stays, period):
                raise SpecError(f"is shorter than the period of {period:g} s. Shorten `period`.")
            rates[index] = _followers(stay, state, states) / stay.stays
    return rates


def _followers(stay: _Stay, state: str, states: list[str]) -> Array:
    if stay.then is None:
        return np.array([(other != state) / (len(states) - 1) for other in states])
    if state in stay.then:
        raise SpecError(f"lists {state!r} itself. Name only the states that follow it.", "then")
    return distribution(stay.then, states, "the list", "then")
