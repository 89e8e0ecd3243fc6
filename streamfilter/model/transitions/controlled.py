"""Transitions that a reading's `action` chooses between."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.common.errors import Rejected, SpecError, show, suggest
from streamfilter.common.values import NO_EVIDENCE, spelling
from streamfilter.model.clocks import Cursor, Move, PeriodClock, Reading
from streamfilter.model.transition import Transition
from streamfilter.model.transitions.dense import Dense
from streamfilter.model.transitions.sparse import Sparse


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
