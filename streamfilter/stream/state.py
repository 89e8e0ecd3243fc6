"""What is remembered about one stream, beside its ring of entries."""

import math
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
    deadline: float = math.inf  # stream time at which a sensor's fault next falls due
    vouched: float = -math.inf  # stream time until which a held sensor that is online speaks


class JumpEvidence(Struct, array_like=True, gc=False):
    """A run of readings that rise, and yet lie behind the stream. See clock_jumps.py."""

    first_ts: float
    first_arrival: float
    ts: float
    count: int = 1


class HostTime(Struct, array_like=True, frozen=True, gc=False):
    """What has befallen the daemon's time since its store was made. See interruptions.py."""

    unheard: float = 0.0  # seconds in which it could not hear
    until: float = 0.0  # when the last of them ended
    stepped: float = 0.0  # seconds by which its clock has been moved on


class LateRun(Struct, array_like=True, frozen=True, gc=False):
    """A sensor's deliveries that have all been about as late as the first."""

    first_ts: float
    first_arrival: float
    least: float  # of the delays in it
    newest: float  # the stream's newest stamp when it began
    set_back: bool  # whether the first lay behind the sensor's own newest
    count: int = 1


class DeviceClock(Struct, omit_defaults=True, gc=False):
    """A sensor's clock, if it has given cause for doubt. See device_clocks.py."""

    stamp: float = -math.inf  # of the last message, as it was written
    arrival: float = 0.0
    offset: float = 0.0  # its stamps less the stream's time
    wrong: int = 0  # how many messages in a row have had their stamps replaced
    faulty: bool = False
    stopped: bool = False
    run: LateRun | None = None
    misled: float = -math.inf  # when a run last came to nothing


class SensorState(Struct, omit_defaults=True, gc=False):
    """See faults.py. Its times are those of `listened`."""

    misses: int = 0  # by how many the values that no state expects are in the lead
    mended: float | None = None  # since when a held value that is expected has stood against them
    value: Any = None  # the latest, for how long it had then been repeated, and when that was
    lasted: float = 0.0
    repeated: float = 0.0
    gaps: list[float] = []  # between its latest reports
    heard: float | None = None  # its last value, if the gap since is a fair sample
    since: float | None = None  # from when its silence counts. None: from the next look at it
    excused: bool = False  # whether that has been put off already, since its last value
    down: bool = False  # a held sensor has said so
    missed: float = math.inf  # until when there is no need to look


class AlertState(Struct, array_like=True, gc=False):
    """An alert whose condition holds, or that has been raised and not cleared."""

    since: float
    raised: bool = False
    acknowledged: bool = False
    causes: list[str] | None = None  # the sensors that raised it; None if that is not known
    low_since: float | None = None  # when its risk fell, if it is raised
    heard: list[str] = []  # the sensors that have shown recovery since then
    dismissed: bool = False  # it was cleared by hand, and needs new evidence to be raised again


class AlertMemory(Struct, omit_defaults=True, gc=False):
    """What alerts remember of a stream's past. See online/evidence.py."""

    values: dict[str, list[Any]] = {}  # each sensor's latest, oldest first
    lost: list[str] = []  # the sensors that have gone missing or silent since their latest
    newest: float = 0.0  # the time of the latest result, which a slower sensor does not turn back
    best: str = ""  # the likeliest state, and for how many results it has been
    lasted: int = 0
    origins: dict[str, str] = {}  # by alert: the last calm state that the stream settled in
    armed: list[str] = []  # the alerts whose `after` has been met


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
    due: float | None = None  # when the stream next needs a WAKE: wall time, less `host.stepped`
    pace: StreamTime | None = None
    lapse: JumpEvidence | None = None
    alarms: dict[str, AlertState] | None = None
    announced: Announced | None = None
    sent: Sent | None = None
    deferred: Result | None = None  # held back by the rate limit
    memory: AlertMemory | None = None
    sensors: dict[str, SensorState] | None = None  # those that need watching
    faults: list[str] | None = None  # by their names as alerts. Those of clocks are in `clocks`
    online: list[str] | None = None  # the held sensors that are reported to be online
    clocks: dict[str, DeviceClock] | None = None
    latency: float | None = None  # a live stream's least delay. None for a log played back
    arrival: float = 0.0  # of the last reading that had its clock checked
    advanced: float = 0.0  # likewise, of the last that moved the stream's time on
    shut_out: float | None = None  # an earlier stamp is from before a reset
    host: HostTime | None = None  # as far as the stream has been told
    skew: float = 0.0  # the steps of the machine's clock that the stream has not followed
    unheard: float = 0.0  # what `listened` leaves out
    lag: float = 0.0  # how far outages have left the daemon behind with this stream


def raised(state: StreamState) -> dict[str, AlertState]:
    return {name: alarm for name, alarm in (state.alarms or {}).items() if alarm.raised}


def listened(state: StreamState, ts: float, now: float) -> float:
    """Return the time by which sensors are overdue. It stands still while nothing can be heard.

    On a live stream it follows arrivals, so that a queue which drains is not time passing.
    """
    return (ts if state.latency is None else now) - state.unheard


def is_shut_out(state: StreamState, ts: float) -> bool:
    """Say whether a stamp is from before the stream was reset."""
    return state.shut_out is not None and ts < state.shut_out
