"""What can happen to a stream, and the names that a stream may have."""

from enum import IntEnum

from msgspec import Struct

from streamfilter.common import limits
from streamfilter.common.errors import Rejected, show


class Kind(IntEnum):
    """What an input is. The numbers are stored in journals."""

    READING = 0
    RETAINED = 1  # a reading that the broker kept from before
    BACKLOG = 2  # a reading that waited at the broker while we were away
    COMMAND = 3
    WAKE = 4  # the stream's timer is due
    AVAILABILITY = 5  # whether each of some fields has a sensor that is up
    OUTAGE = 6  # nothing could be heard for some `seconds`, which ended `ago`
    CLOCK_STEP = 7  # the machine's clock was moved on by some `seconds`


# An Input's kind, beside those: it was refused before it reached a stream.
REFUSED = -1

Key = tuple[str, str]  # model, stream


class Input(Struct, array_like=True, omit_defaults=True, gc=False):
    """Something that happens to one stream. Journals hold these."""

    kind: int  # a Kind, or REFUSED
    model: str
    stream: str
    payload: bytes  # JSON or bare text; for REFUSED, "kind detail"
    arrived: float = 0.0  # when the broker took it, if the transport says


def refused(model: str, stream: str, error: Rejected) -> Input:
    return Input(REFUSED, model, stream, f"{error.kind} {error.detail}".encode(errors="replace"))


LEVELS = 16


def check_stream_name(name: str) -> None:
    """Refuse a name that a broker would hang up on, were it published to."""
    if len(name.encode()) > limits.NAME_BYTES or name.count("/") >= LEVELS:
        problem = f"is over {limits.NAME_BYTES} bytes or {LEVELS} topic levels"
    elif not name:
        problem = "is empty. Publish to <prefix>/in/<model>/<stream>"
    elif "+" in name or "#" in name or not name.isprintable():
        problem = "has +, # or an unprintable character, which a topic cannot carry"
    else:
        return
    raise Rejected("bad_name", f"the stream name {show(name)} {problem}")


def publishable(name: str) -> str:
    """Return a name as it is if a topic can carry it, and otherwise the nearest that one can."""
    try:
        check_stream_name(name)
    except Rejected:
        start = name[: limits.NAME_BYTES // 4]
        return "".join(c if c.isprintable() and c not in "+#/" else "_" for c in start) or "_"
    return name
