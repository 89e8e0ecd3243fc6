"""How optional fields, such as a forecast or a robot's pose, are added to results."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

from streamfilter.common.arrays import Array
from streamfilter.kernels.ring import Ring
from streamfilter.model.clocks import Cursor

Fields = dict[str, Any]


class Estimate(NamedTuple):
    """The arrays behind one result. `cursor` and `ring` stand just as that result left them."""

    ts: float
    cursor: Cursor
    ring: Ring
    values: list[Any] | None  # the last reading's, for each channel; None if there was no reading
    impossible: bool
    filtered: Array
    smoothed: Array | None


class Reporter(ABC):
    @abstractmethod
    def report(self, estimate: Estimate, fields: Fields) -> None:
        """Add optional fields. What is put inside `smoothed` and `predicted` joins those."""

    def coast(self, cursor: Cursor, fields: Fields) -> None:
        """Amend the last result's fields for a reading that left the belief alone.

        Their values belong to that result too: replace them rather than changing them.
        """
        return None
