"""Checking a decoded reading against its model, before anything is changed."""

import hashlib
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

from streamfilter.common import limits
from streamfilter.common.errors import Rejected, show
from streamfilter.common.values import is_missing, number, spelling
from streamfilter.model.clocks import Reading
from streamfilter.model.hmm import Hmm
from streamfilter.model.stamps import StampReader

DIGEST_BYTES = 8


class ReadingParser:
    def __init__(self, model: Hmm) -> None:
        self._model, self._fields = model, model.fields
        self.stamps = StampReader(model.spec.clock)
        self._stamped = model.spec.clock.use == "stamp"
        # A plain file has no arrivals, so its stamps stand in for them.
        self.dates_plain_data = self._stamped or model.clock.timed
        self._parsers = [(c.field, c.fields[1:] and c.fields, c.parse) for c in model.channels]
        self._controlled = bool(model.transition.controls)
        self.keys = frozenset([*self._fields, *model.transition.controls, "steps"])

    def fields(self, data: Any) -> Mapping[str, Any]:
        """Return a reading as a mapping, which a bare value is not."""
        if type(data) is dict or isinstance(data, Mapping):
            return data
        if len(self._fields) != 1:
            raise Rejected(
                "bad_reading",
                f"{show(data)} is not an object. A bare value needs a model with one sensor",
            )
        return {self._fields[0]: data}

    def read(self, fields: Mapping[str, Any], now: float, expected: float | None = None) -> Reading:
        """`expected` is about when the stream's next stamp should lie, if that is known."""
        if self.keys.isdisjoint(fields):
            raise Rejected(
                "empty_reading",
                f"the keys {show(list(fields))} include none of {show(sorted(self.keys))}",
            )
        get = fields.get
        values = []
        for field, several, parse in self._parsers:
            try:
                values.append(parse([*map(get, several)] if several else get(field)))
            except Rejected as error:
                raise Rejected(error.kind, f"{field}: {error.detail}") from None
        stamped = "ts" in fields and self._stamped
        ts = self.stamps.read(fields["ts"], now, expected) if stamped else None
        return Reading(
            now if ts is None else ts,
            self.steps(fields["steps"]) if "steps" in fields else 1,
            self._model.transition.read_control(fields) if self._controlled else None,
            values,
            ts is not None,
        )

    def digest(self, fields: Mapping[str, Any], reading: Reading) -> bytes | None:
        """Return what a repeat of this reading would share with it, if it has an id."""
        identifier = fields["reading_id"]
        if is_missing(identifier) or identifier == "":
            return None
        if (
            not isinstance(identifier, str | int | float)
            or len(str(identifier)) > limits.NAME_BYTES
        ):
            raise Rejected("bad_reading", f"reading_id {show(identifier)} is not a short id")
        stamp = spelling(fields.get("ts"))
        content = (
            ascii(str(identifier)),
            ascii(stamp),
            reading.steps,
            reading.control,
            reading.values,
        )
        return hashlib.blake2b(msgspec.msgpack.encode(content), digest_size=DIGEST_BYTES).digest()

    def steps(self, raw: Any) -> int:
        try:
            steps = number(raw)
        except Rejected:
            steps = -1.0
        if steps is None or is_missing(steps):
            return 1
        if self._model.clock.timed:
            raise Rejected("bad_steps", "this model is timed: it takes ts, not steps")
        most = self._model.transition.most_steps or limits.STEPS
        if not (0 <= steps <= most and steps.is_integer()):
            raise Rejected("bad_steps", f"steps {show(raw)} is not a whole number from 0 to {most}")
        return int(steps)


parser_of = lru_cache(maxsize=64)(ReadingParser)  # it has no state, and a small job is short
