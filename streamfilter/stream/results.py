"""What a stream reports. A Result and an Alert each encode to their JSON message."""

from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec import Struct

from streamfilter.common.errors import Rejected

Distribution = dict[str, float]


class Result(Struct, frozen=True, omit_defaults=True, gc=False):
    """A stream's beliefs after one reading. Fields at their defaults stay off the wire."""

    model: str
    stream: str
    epoch: int
    revision: int
    step: int
    ts: float
    state: str
    filtered: Distribution
    predicted: dict[str, Distribution]
    smoothed: dict[str, Any] | None
    groups: Distribution
    log_likelihood: float
    entropy: float
    surprise: float | None  # None where the evidence was impossible
    fingerprint: str
    impossible: bool = False
    late: bool = False
    withdrawn: float | None = None  # a stray stamp, whose readings no longer count
    restarted: str | None = None  # why this result opens a new epoch
    reading_id: Any = None
    path: list[str] | None = None
    forecast: dict[str, Any] | None = None
    shares: dict[str, float] | None = None
    pose: dict[str, Any] | None = None
    lost: bool | None = None
    heartbeat: bool = False  # the belief aged to `ts`, with no new reading
    stale: bool = False
    backfill: bool = False  # the reading was long delayed, and so raised no alert
    backlog: int = 0  # how many queued readings without stamps were taken as one
    announced: str | None = None
    risks: Distribution | None = None  # the probability that each alert watches
    alerts: dict[str, Any] | None = None  # those now raised: `since` and `acknowledged`
    faults: dict[str, str] | None = None  # for each sensor that has any, the gravest
    withheld: bool = False  # the publish policy says not to publish it

    def to_dict(self) -> dict[str, Any]:
        """Return the result as the daemon would publish it."""
        return dict(msgspec.to_builtins(self))


class Alert(Struct, frozen=True, omit_defaults=True, gc=False):
    model: str
    stream: str
    epoch: int
    revision: int
    ts: float
    alert: str
    event: str
    probability: float | None = None
    reason: str | None = None  # what cleared it, if the data did not
    cause: Distribution | None = None  # each sensor's share of the evidence that raised it


class Outcome(Struct, gc=False):
    """What became of one input. Its results are there after the next flush."""

    results: list[Result] = []
    errors: list[Rejected] = []
    readings: list[Mapping[str, Any] | None] = []  # for each result, the reading that it is for
    indivisible: bool = False  # its readings would mean something else one by one
