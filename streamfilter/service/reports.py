"""What became of a batch of inputs."""

from typing import Any

from msgspec import Struct

from streamfilter.stream.inputs import Input, Key
from streamfilter.stream.results import Alert, Outcome


class Handled(Struct, gc=False):
    """An input, and what became of it."""

    input: Input
    data: Any  # the decoded payload; None if it could not be decoded
    outcome: Outcome


class Report(Struct):
    """All that one committed batch has to say."""

    now: float
    handled: list[Handled]
    events: list[Alert]
    forgotten: list[Key]
