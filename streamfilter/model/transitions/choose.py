"""Which kind of transition a model's keys ask for."""

from collections import Counter

import numpy as np

from streamfilter.common import limits
from streamfilter.common.arrays import Array
from streamfilter.common.errors import SpecError, at
from streamfilter.model.spec import HmmSpec
from streamfilter.model.transition import Transition
from streamfilter.model.transitions import links
from streamfilter.model.transitions.controlled import (
    ControlledDense,
    ControlledSparse,
    HeldActionClock,
)
from streamfilter.model.transitions.dense import Dense, dense_transition, discrete_clock
from streamfilter.model.transitions.sparse import Sparse, Step

ALWAYS_DENSE = 64  # states
SPARSE_SHARE = 1 / 8  # an edge costs about as much as eight cells of a matrix


def choose_transition(spec: HmmSpec) -> Transition:
    if spec.graph is not None or spec.actions or _has_sparse_rows(spec):
        return _from_edges(spec)
    return dense_transition(spec, named_states(spec))


def named_states(spec: HmmSpec) -> list[str]:
    if spec.states is None:
        raise SpecError("has no `states`. List them, as in `states: [rain, sun]`.")
    name, count = Counter(spec.states).most_common(1)[0]
    if count > 1:
        raise SpecError(f"lists {name!r} twice. Give each state its own name.", "states")
    return spec.states


def _from_edges(spec: HmmSpec) -> Transition:
    if spec.graph is not None:
        spec.refuse_with("graph", "transition", "rates", "dwell", "order")
        listed = named_states(spec) if spec.states else None
        with at("graph"):
            states, uncontrolled = links.from_graph(spec.graph, listed)
    else:
        spec.refuse_with("actions", "rates", "dwell", "order")
        states = named_states(spec)
        uncontrolled = links.staying(len(states))
        if spec.transition is not None:
            uncontrolled = links.from_rows(spec.transition, states, "transition")
    steps = [uncontrolled]
    steps += [links.from_rows(rows, states, "actions", name) for name, rows in spec.actions.items()]
    is_sparse = _suits_sparse(spec, len(states), max(step.links.nnz for step in steps))
    clock = discrete_clock(spec)
    if not spec.actions:
        return Sparse(states, steps, clock) if is_sparse else Dense(states, _full(steps), clock)
    if spec.period is not None:
        clock = HeldActionClock(spec.start is not None, spec.period, len(spec.actions))
    controlled = (
        ControlledSparse(states, steps, clock)
        if is_sparse
        else ControlledDense(states, _full(steps), clock)
    )
    return controlled.controlled_by(list(spec.actions), spec.plans)


def _full(steps: list[Step]) -> Array:
    return np.array([step.matrix() for step in steps])


def _has_sparse_rows(spec: HmmSpec) -> bool:
    rows = list(spec.transition.values()) if isinstance(spec.transition, dict) else spec.transition
    if not rows or spec.first_given("rates", "dwell", "order"):
        return False
    by_name = all(isinstance(row, dict) for row in rows)
    return by_name and _suits_sparse(spec, len(rows), sum(map(len, rows)))


def _suits_sparse(spec: HmmSpec, states: int, edges: int) -> bool:
    if states > limits.DENSE_STATES:
        return True
    needs_matrix = any(sensor.hold for sensor in spec.sensors.values())
    return states > ALWAYS_DENSE and edges <= SPARSE_SHARE * states**2 and not needs_matrix
