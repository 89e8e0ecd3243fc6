"""What retained values and availability messages say of a stream's held sensors.

They are no sign of life, and twice is the same as once.
"""

from collections.abc import Sequence
from typing import Any

from streamfilter.common.values import UNAVAILABLE, is_missing
from streamfilter.model.clocks import Cursor
from streamfilter.model.hmm import Hmm
from streamfilter.stream.state import StreamState


def retained_changes(model: Hmm, cursor: Cursor, given: list[Any]) -> list[Any]:
    """Return those of a retained reading's values that differ from what is held."""
    values: list[Any] = [None] * len(given)
    if (holds := model.holds) is None:
        return values
    for place in holds.places:
        if given[place] is not None and not holds.is_down(cursor, place):
            last = holds.last_value(cursor, place)
            last = last[-1] if last and model.channels[place].depth else last
            if is_missing(given[place]) or given[place] != last:
                values[place] = given[place]
    return values


def availability_changes(
    model: Hmm, state: StreamState, online: Sequence[bool | None]
) -> tuple[list[Any], tuple[int, ...]]:
    """Return values that end the holds of sensors gone down, and the sensors that are back."""
    values: list[Any] = [None] * len(online)
    revived, holds, cursor = [], model.holds, state.cursor
    if holds is None:
        return values, ()
    for place in holds.places:
        if (up := online[place]) is None:
            continue
        name = model.channels[place].name
        others = [each for each in state.online or () if each != name]
        state.online = sorted(others + [name] * up) or None
        if up != holds.is_down(cursor, place):
            continue
        if not cursor.entries:
            holds.preset(cursor, place, up)
        elif up:
            revived.append(place)
        else:
            values[place] = UNAVAILABLE
    return values, tuple(revived)
