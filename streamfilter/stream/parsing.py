"""Checking a decoded reading or command against its model, before anything is changed."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
from pydantic import TypeAdapter

from streamfilter.common import limits
from streamfilter.common.arrays import Array
from streamfilter.common.errors import Rejected, SpecError, show, suggest
from streamfilter.common.schema import PerState, Probability, as_text, distribution, validated
from streamfilter.common.values import UNAVAILABLE, is_missing, number, spelling
from streamfilter.model.clocks import Reading
from streamfilter.model.hmm import Hmm
from streamfilter.model.stamps import LATEST, UNSET, StampReader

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

    def read(
        self,
        fields: Mapping[str, Any],
        now: float,
        expected: float | None = None,
        arrived: bool = False,
    ) -> Reading:
        """`expected` and `arrived` are as for `StampReader.read`."""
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
                if not self._is_usable(field, get(field)):
                    raise Rejected(error.kind, f"{field}: {error.detail}") from None
                values.append(UNAVAILABLE)
        stamped = "ts" in fields and self._stamped
        ts = self.stamps.read(fields["ts"], now, expected, arrived) if stamped else None
        return Reading(
            now if ts is None else ts,
            self.steps(fields["steps"]) if "steps" in fields else 1,
            self._model.transition.read_control(fields) if self._controlled else None,
            values,
            ts is not None,
        )

    def newest_stamp(self, items: list[Any], now: float) -> float:
        """Return the stamp that ends an array which has just arrived, or UNSET for lack of one."""
        with suppress(Rejected, LookupError, TypeError):
            last = self.stamps.read(items[-1]["ts"], now, arrived=True)
            if last is not None and self._stamped:
                # One that is ahead may be a stray, so the one before it must agree.
                before = self.stamps.read(items[-2]["ts"], now, arrived=True) if last > now else now
                return last if before is not None and before >= now else UNSET
        return UNSET

    def _is_usable(self, field: str, raw: Any) -> bool:
        """Say whether any sensor of a field can use a value, as a censored one can `Low`."""
        for own, several, parse in self._parsers:
            with suppress(Rejected):
                if own == field and not several and not is_missing(parse(raw)):
                    return True
        return False

    def digest(self, fields: Mapping[str, Any], reading: Reading) -> bytes | None:
        """Return what a repeat of this reading would share with it, if it has an id."""
        identifier = fields["reading_id"]
        if is_missing(identifier) or identifier == "":
            return None
        plain = isinstance(identifier, str | int | float)
        if not plain or len(str(identifier)) > limits.NAME_BYTES:
            raise Rejected("bad_reading", f"reading_id {show(identifier)} is not a short id")
        written = ascii(str(identifier)), ascii(spelling(fields.get("ts")))
        content = (*written, reading.steps, reading.control, reading.values)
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


OPS = ("reset", "set", "forget", "ack")
_PROBABILITIES: TypeAdapter[Any] = TypeAdapter(PerState[Probability])


class Command(NamedTuple):
    op: str
    belief: Array | None = None  # for `set`
    alert: str | None = None  # for `ack`; None means all


def read_command(model: Hmm, data: Any) -> Command:
    """Check a decoded command against its model, or raise Rejected."""
    op = data.get("op") if isinstance(data, dict) else None
    if op not in OPS:
        raise Rejected("bad_command", f'{show(data)} has no known "op". Use one of {list(OPS)}')
    alert = None if op != "ack" or data.get("alert") is None else str(as_text(data["alert"]))
    if alert is not None and alert not in model.alert_names:
        cure = suggest(alert, model.alert_names)
        raise Rejected("bad_command", f"no alert is named {show(alert)}. {cure}")
    belief = _stated_belief(model, data) if op == "set" else None
    return Command(op, belief, alert)


def _stated_belief(model: Hmm, command: dict[str, Any]) -> Array:
    try:
        if "probs" in command:
            probs = validated(_PROBABILITIES, command["probs"], "probs")
            return distribution(probs, model.states, "the list", "probs")
    except SpecError as error:
        raise Rejected("bad_command", str(error)) from None
    if "state" not in command:
        return model.transition.stated_belief(command)
    state = str(as_text(command["state"]))
    if state not in model.state_index:
        raise Rejected(
            "bad_command", f"unknown state {show(state)}. {suggest(state, model.states)}"
        )
    belief = np.zeros(len(model.states))
    belief[model.state_index[state]] = 1.0
    return belief


def read_seconds(data: Any, key: str, least: float = 0.0) -> float:
    """Return a span from an OUTAGE or a CLOCK_STEP, or raise Rejected."""
    value = data.get(key) if isinstance(data, Mapping) else None
    if not (isinstance(value, int | float) and least <= value <= LATEST):
        raise Rejected("bad_row", f"{key} {show(value)} is not a number of seconds")
    return float(value)
