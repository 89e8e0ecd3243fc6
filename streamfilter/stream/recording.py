"""Rows of data, and how a recording writes a stream's inputs as rows."""

from collections.abc import Iterator, Mapping
from typing import Any

from msgspec import Struct

from streamfilter.common.errors import Rejected, show, suggest
from streamfilter.stream.inputs import Kind
from streamfilter.stream.results import Outcome

DEFAULT_STREAM = "default"
MARKS = ("_arrival", "_model", "_kind")  # any of these keys makes a row a recording's
_KINDS = {kind.name.lower(): int(kind) for kind in Kind}


class Row(Struct, gc=False):
    file: str
    line: int
    stream: str
    reading: Any  # as a topic would carry it, and not yet checked
    label: str | None = None
    arrival: float | None = None
    # The rest comes only from a recording, whose rows count in the order that they were written.
    recorded: bool = False
    model: str | None = None
    kind: int = 0  # a Kind

    @property
    def payload(self) -> Any:
        """The input. A list is an array of readings only in a recording, and else one value."""
        return [self.reading] if type(self.reading) is list and not self.recorded else self.reading

    @property
    def readings(self) -> list[Any]:
        payload = self.payload if self.kind <= Kind.BACKLOG else []
        return payload if type(payload) is list else [payload]


def recorded_rows(
    kind: int, model: str, stream: str, data: Any, arrival: float, outcome: Outcome
) -> Iterator[dict[str, Any]]:
    """Yield the rows for one decoded input."""
    marks = {"stream": stream, "_model": model, "_arrival": arrival}
    if kind != Kind.READING:
        marks["_kind"] = Kind(kind).name.lower()
    if kind == Kind.WAKE:
        yield marks
        return
    # An array must stay one input if it is retained, or has readings that are late, refused
    # or given other stamps.
    whole = type(data) is not list or kind == Kind.RETAINED or outcome.indivisible
    whole = whole or bool(outcome.errors) or any(result.late for result in outcome.results)
    for item in [data] if whole else data:
        plain = type(item) is dict and not any(key.startswith("_") for key in item)
        yield (item if plain and "stream" not in item else {"_value": item}) | marks


def is_recorded(record: Mapping[str, Any]) -> bool:
    return "_arrival" in record or "_model" in record or "_kind" in record


def read_recorded(row: Row) -> Row:
    """Take the marks out of a row's reading, leaving it as the daemon saw it. Raise Rejected."""
    record = dict(row.reading)
    arrival, model, kind = (record.pop(key, None) for key in MARKS)
    record.pop("stream", None)
    if kind is not None and not (isinstance(kind, str) and kind in _KINDS):
        raise Rejected("bad_row", f"unknown _kind {show(kind)}. {suggest(str(kind), _KINDS)}")
    if arrival is not None and not (type(arrival) in (int, float) and 0 <= arrival < 1e11):
        raise Rejected("bad_row", f"_arrival {show(arrival)} is not epoch seconds")
    if isinstance(model, dict | list):
        raise Rejected("bad_row", f"_model {show(model)} is not a name")
    row.reading, row.arrival, row.recorded = record.get("_value", record), arrival, True
    row.model, row.kind = None if model is None else str(model), _KINDS[kind or "reading"]
    return row
