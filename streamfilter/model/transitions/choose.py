"""Which kind of transition a model's keys ask for, and those that an `action` controls."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from streamfilter.common import limits
from streamfilter.common.arrays import Array
from streamfilter.common.errors import Rejected, SpecError, at, show, suggest
from streamfilter.common.values import NO_EVIDENCE, spelling
from streamfilter.model.clocks import Cursor, Move, PeriodClock, Reading
from streamfilter.model.spec import HmmSpec
from streamfilter.model.transition import Transition
from streamfilter.model.transitions import sparse
from streamfilter.model.transitions.dense import Dense, dense_transition, discrete_clock
from streamfilter.model.transitions.sparse import Sparse, SparseStep


class Controlled(Transition):
    """Adds actions and plans to a transition that has a matrix for no action, then one for each."""

    controls = ("action",)

    def controlled_by(self, actions: Sequence[str], plans: Mapping[str, Sequence[str]]) -> Self:
        self.actions = tuple(actions)
        self._numbers = {spelling(name): float(k) for k, name in enumerate(actions, 1)}
        if len(self._numbers) < len(actions):
            raise SpecError("has two spellings of one action. Keep one.", "actions")
        self._plans = {
            name: [self._planned(action, name, k) for k, action in enumerate(plan)]
            for name, plan in plans.items()
        }
        return self

    def describe(self) -> str:
        return f"{super().describe()}, steered by {show(list(self.actions))}"  # type: ignore[safe-super]

    def read_control(self, fields: Mapping[str, Any]) -> float | None:
        action = spelling(fields.get("action"))
        if fields.get("action") is not None and action in self._numbers:
            return self._numbers[action]
        if action in NO_EVIDENCE:
            return None
        detail = f"action {show(fields['action'])} is not one of {show(list(self.actions))}"
        raise Rejected("unknown_action", detail)

    def horizons(self, written: Sequence[str] | None) -> tuple[list[str], Array]:
        names, rows = super().horizons(written)
        planned = []
        for name, plan in self._plans.items():
            if name in names:
                raise SpecError("is also a horizon in `predict`. Rename it.", "plans", name)
            for k, action in enumerate(plan):
                planned.append((k > 0, len(names) if k == len(plan) - 1 else -1, 1.0, action))
            names.append(name)
        return names, np.vstack([rows, *planned])

    def _planned(self, action: str, *place: str | int) -> float:
        if spelling(action) not in self._numbers:
            cure = suggest(action, self.actions)
            raise SpecError(f"unknown action {action!r}. {cure}", "plans", *place)
        return self._numbers[spelling(action)]


class ControlledDense(Controlled, Dense):
    pass


class ControlledSparse(Controlled, Sparse):
    pass


class HeldActionClock(PeriodClock):
    """With a period, an action holds from its stamp until the next one, as a heater's does."""

    def __init__(self, starts_at_first_step: bool, period: float, actions: int) -> None:
        super().__init__(starts_at_first_step, period)
        self._actions = actions

    def place(self, cursor: Cursor, reading: Reading) -> Move | None:
        move = super().place(cursor, reading)
        move = move and (move[0], self._held(cursor))
        if reading.control is not None:
            cursor.motion = reading.control
        return move

    def elapsed(self, cursor: Cursor, ts: float) -> Move:
        return (super().elapsed(cursor, ts)[0], self._held(cursor))

    def _held(self, cursor: Cursor) -> float:
        # A stored stream may hold an action that the config no longer has.
        action = float(cursor.motion or 0.0)
        return action if action <= self._actions else 0.0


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
            states, uncontrolled = sparse.step_from_graph(spec.graph, listed)
    else:
        spec.refuse_with("actions", "rates", "dwell", "order")
        states = named_states(spec)
        uncontrolled = sparse.staying(len(states))
        if spec.transition is not None:
            uncontrolled = sparse.step_from_rows(spec.transition, states, "transition")
    steps = [uncontrolled]
    steps += [
        sparse.step_from_rows(rows, states, "actions", name) for name, rows in spec.actions.items()
    ]
    is_sparse = _suits_sparse(spec, len(states), max(step.links.nnz for step in steps))
    clock = discrete_clock(spec)
    if not spec.actions:
        return Sparse(states, steps, clock) if is_sparse else Dense(states, _full(steps), clock)
    if spec.period is not None:
        clock = HeldActionClock(spec.start is not None, spec.period, len(spec.actions))
    if is_sparse:
        return ControlledSparse(states, steps, clock).controlled_by(list(spec.actions), spec.plans)
    return ControlledDense(states, _full(steps), clock).controlled_by(
        list(spec.actions), spec.plans
    )


def _full(steps: list[SparseStep]) -> Array:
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
