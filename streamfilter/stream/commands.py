"""The commands that act on one stream."""

from typing import Any, NamedTuple

import numpy as np
from pydantic import TypeAdapter

from streamfilter.common.arrays import Array
from streamfilter.common.errors import Rejected, SpecError, show, suggest
from streamfilter.common.schema import PerState, Probability, as_text, distribution, validated
from streamfilter.model.hmm import Hmm

OPS = ("reset", "set", "forget", "ack")
_PROBABILITIES: TypeAdapter[Any] = TypeAdapter(PerState[Probability])


class Command(NamedTuple):
    op: str
    belief: Array | None = None  # for `set`
    alert: str | None = None  # for `ack`; None means all


def read_command(model: Hmm, data: Any) -> Command:
    """Check a decoded command against its model, or raise Rejected."""
    op = data.get("op") if isinstance(data, dict) else None
    if op not in OPS:
        raise Rejected("bad_command", f'{show(data)} has no known "op". Use one of {list(OPS)}')
    alert = data.get("alert")
    belief = _stated_belief(model, data) if op == "set" else None
    return Command(op, belief, None if alert is None else str(as_text(alert)))


def _stated_belief(model: Hmm, command: dict[str, Any]) -> Array:
    try:
        if "probs" in command:
            probs = validated(_PROBABILITIES, command["probs"], "probs")
            return distribution(probs, model.states, "the list", "probs")
    except SpecError as error:
        raise Rejected("bad_command", str(error)) from None
    if "state" not in command:
        return model.transition.stated_belief(command)
    state = str(as_text(command["state"]))
    if state not in model.state_index:
        raise Rejected(
            "bad_command", f"unknown state {show(state)}. {suggest(state, model.states)}"
        )
    belief = np.zeros(len(model.states))
    belief[model.state_index[state]] = 1.0
    return belief
