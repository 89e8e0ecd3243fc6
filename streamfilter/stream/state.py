"""What is remembered about one stream, beside its ring of entries."""

from typing import Any

from msgspec import Struct

from streamfilter.model.clocks import Cursor
from streamfilter.stream.results import Distribution, Result

# What a result may do to alerts, given where it came from. Bits, to be combined.
TIME = 1  # start or stop the clock on a minimum duration
RAISE = 2
CLEAR = 4


class StreamTime(Struct, array_like=True, gc=False):
    """How a stream's time stands to the wall clock. See silence.py."""

    delay: float  # arrival less stamp, for the newest reading
    heard: float  # stream time of the last sign of life
    ticked: float  # stream time of the last reading or tick
    usual: float | None = None  # the delay of readings that were live
    least: float | None = None  # during backfill: the delay when it last gained ground
    settles: float | None = None  # wall time at which old news has ended, if no more comes


class JumpEvidence(Struct, array_like=True, gc=False):
    """A run of readings that rise, and yet lie behind the stream. See clock_jumps.py."""

    first_ts: float
    first_arrival: float
    ts: float
    count: int = 1


class AlertState(Struct, array_like=True, gc=False):
    """An alert whose condition holds, or that has been raised and not cleared."""

    since: float
    raised: bool = False
    acknowledged: bool = False


class Announced(Struct, array_like=True, gc=False):
    state: str
    rival: str | None = None
    rival_since: float = 0.0


class Sent(Struct, array_like=True, gc=False):
    """What the publish policy needs to know of the last result that it let through."""

    at: float
    state: str
    alerts: dict[str, Any] | None
    filtered: Distribution | None


class StreamState(Struct, omit_defaults=True, gc=False):
    """Plain data that goes into snapshots by name, so a new field needs only a default."""

    name: str
    row: int  # of the online engine's buffers
    epoch: int
    cursor: Cursor
    revision: int = 0
    restarted: str | None = None  # to be announced in the next result
    recent_ids: bytes = b""  # digests of the latest readings that had a reading_id
    history: list[bytes] | None = None  # timed models: see late.py
    history_sizes: list[int] | None = None
    backlog: int = 0  # how many queued readings the newest one stands for
    due: float | None = None  # when the stream next needs a WAKE input, by the wall clock
    pace: StreamTime | None = None
    lapse: JumpEvidence | None = None
    alarms: dict[str, AlertState] | None = None
    announced: Announced | None = None
    sent: Sent | None = None
    deferred: Result | None = None  # held back by the rate limit


def raised(state: StreamState) -> dict[str, AlertState]:
    return {name: alarm for name, alarm in (state.alarms or {}).items() if alarm.raised}
