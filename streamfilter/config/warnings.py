"""What is allowed in a model, but is usually a mistake."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamfilter.common.errors import SpecError, show
from streamfilter.common.schema import as_text
from streamfilter.model.hmm import Hmm
from streamfilter.model.sensors.categorical import Categorical
from streamfilter.model.sensors.numeric import ABOVE, BELOW, Scalar
from streamfilter.model.sensors.poisson import Poisson
from streamfilter.model.transitions.dense import Dense

TAIL_WIDTHS = 4.0  # a value further than this from every state is too rare to warn of
CLEAR_LEAD, LOST_LEAD = math.log(10), math.log(2)  # a state's log likelihood less a rival's


def warnings_about(model: Hmm) -> Iterator[SpecError]:
    yield from _zeros_in_sensors(model)
    yield from _captured_tails(model)
    if isinstance(model.transition, Dense):
        yield from _dead_ends(model, model.transition)


def _zeros_in_sensors(model: Hmm) -> Iterator[SpecError]:
    space, states = model.transition, model.states
    for name, sensor in model.spec.sensors.items():
        if getattr(sensor, "outliers", None):
            continue
        if isinstance(sensor, Categorical) and len(zeros := np.argwhere(sensor.table(space) == 0)):
            state, index = zeros[0].tolist()
            symbol = as_text(sensor.given("values")[index])
            more = f" It has {len(zeros) - 1} more." * (len(zeros) > 1)
            yield SpecError(
                f"has a probability of zero, so one reading of {show(symbol)} "
                f"rules out {states[state]!r} and pins the belief, whatever the other sensors "
                f"say.{more} If this sensor can ever be wrong, use a small number such as 0.001.",
                "sensors", name, "probs",
            )  # fmt: skip
        if isinstance(sensor, Poisson) and 0 in (rates := sensor.per_state("rate", space)):
            yield SpecError(
                f"has a rate of zero, so one count rules out {states[int(rates.argmin())]!r} and "
                "pins the belief, whatever the other sensors say. Use a small rate such as 0.001.",
                "sensors", name, "rate",
            )  # fmt: skip


def _captured_tails(model: Hmm) -> Iterator[SpecError]:
    """A wide state outlasts a narrow one, so that a value further past the narrow one denies it."""
    space, states = model.transition, model.states
    for name, sensor in model.spec.sensors.items():
        if not isinstance(sensor, Scalar) or isinstance(sensor, Poisson):  # its states keep order
            continue
        means, widths = sensor.moments(space)[0], sensor.widths(space)
        for side, word in ((BELOW, "low"), (ABOVE, "high")):
            nearest = int(np.argmax(side * means))
            end = side * sensor.limits().get(side, side * math.inf)
            end = min(end, (side * means + TAIL_WIDTHS * widths).max())
            if end <= side * means[nearest]:
                continue
            values = np.linspace(means[nearest], side * end, 200)
            sensor.density(space)(values, logs := np.zeros((len(values), len(states))))
            lead = logs[:, [nearest]] - logs
            apart = (lead[0] > CLEAR_LEAD) & (abs(means - means[nearest]) > widths[nearest])
            if len(lost := np.argwhere(apart & (lead < LOST_LEAD))):
                value, rival = values[lost[0, 0]], states[lost[0, 1]]
                scale = " after `transform`" * bool(sensor.transform)
                yield SpecError(
                    f"has a {word} tail that belongs to {rival!r}, though {states[nearest]!r} is "
                    f"nearest to it: from about {value:.3g}{scale} on, a value no longer counts "
                    f"for {states[nearest]!r}. Widen that state, or catch such values with an "
                    "alert on a limit.",
                    "sensors", name,
                )  # fmt: skip


def _dead_ends(model: Hmm, transition: Dense) -> Iterator[SpecError]:
    links: Any = transition.matrices.any(axis=0)
    count = len(model.states)
    reached = frontier = model.prior > 0
    while frontier.any():
        frontier = links[frontier].any(axis=0) & ~reached
        reached = reached | frontier
    split = model.state_map.split
    seen: Any = split(reached).any(axis=0)
    if names := [state for state, is_seen in zip(model.states, seen) if not is_seen]:
        yield SpecError(
            f"can never be in {show(names)}: no move leads there from where it starts. "
            "Add one, or a share of the prior."
        )
    into: Any = split(links).any(axis=1)
    moves: Any = split(into.T).any(axis=1).T
    stuck = seen & ~(moves & ~np.eye(count, dtype=bool)).any(axis=1)
    if count > 1 and (names := [state for state, is_stuck in zip(model.states, stuck) if is_stuck]):
        yield SpecError(
            f"never leaves {show(names)}, so a long stay there takes as long to unlearn. "
            "If the real thing can leave, give it a way out."
        )
