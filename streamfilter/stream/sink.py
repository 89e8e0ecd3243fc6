"""What the sequencer tells whoever does the arithmetic: the online engine, or a data set."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import Struct

from streamfilter.common.arrays import Array
from streamfilter.stream.results import Outcome
from streamfilter.stream.state import StreamState
from streamfilter.stream.steps import Placement

# What becomes of a result.
PUBLISHED = 0  # as the publish policy allows
URGENT = 1  # published whatever the policy says
MISSED = 2  # a tick that nobody was woken for: judged, but not published
SHOWN = 3  # for a dashboard or the like, which must change nothing


class Request(Struct, gc=False):
    """All that is known of a result before the arithmetic."""

    state: StreamState
    revision: int
    step: int
    ts: float
    now: float
    may: int
    fate: int
    fields: dict[str, Any]  # those of the result's optional fields that need no arithmetic
    values: list[Any] | None = None  # for each channel, what has been newly reported
    outcome: Outcome | None = None  # where the result goes
    faults: Sequence[str] = ()  # the sensors' faults, by their names as alerts
    held: list[Any] | None = None  # for alerts: the values in force, unless all were just reported


class Sink(ABC):
    """In each call, `state.cursor` stands on the entry that is meant."""

    has_alerts = False  # if not, it is spared the MISSED results

    @abstractmethod
    def start(self, state: StreamState, belief: Array | None, now: float) -> None:
        """Begin an epoch from the prior, or from a distribution over the model's states."""

    @abstractmethod
    def update(self, state: StreamState, placement: Placement, row: int) -> None:
        """Step to a new entry if there is a move, and fuse the values into the entry.

        Stepping to an entry that exists rewinds the stream: that entry and all after it are void.
        """

    def revise(self, state: StreamState, placement: Placement, row: int) -> bool:
        """Fuse values, of which the held ones replace those that the entry has counted.

        Return False if that takes the entry's updates all over again.
        """
        return False

    @abstractmethod
    def predict(self, state: StreamState, placement: Placement) -> None:
        """Find the belief after a move from the newest entry, and store nothing."""

    @abstractmethod
    def report(self, request: Request) -> None:
        """Make a result of the last `update` or `predict`."""

    # The rest concerns only a sink that keeps streams, alerts and timers.

    def load(self, name: str, now: float) -> tuple[StreamState, bool] | None:
        """Return a stream that is not in memory, and whether its belief still fits the model."""
        return None

    def end(self, state: StreamState, now: float, clearing: str | None) -> None:
        """End an epoch. `clearing` is the reason to clear its alerts, if there is one."""

    def acknowledge(
        self, state: StreamState | None, alert: str | None, silent: Mapping[str, bool], now: float
    ) -> None:
        """Acknowledge one raised alert or all of them, or raise Rejected.

        `silent` says of each sensor whether it is. It leaves out those of which nobody can tell.
        """

    def postpone(self, state: StreamState, seconds: float) -> None:
        """Let this long not count towards anything that has to last."""

    def rebase(self, state: StreamState, seconds: float) -> None:
        """Add to every time that is kept of a stream."""

    def wake(self, state: StreamState, now: float, outcome: Outcome) -> None:
        """Take a timer that brought no heartbeat."""

    def complete(self) -> None:
        """Make the results that have been requested."""
