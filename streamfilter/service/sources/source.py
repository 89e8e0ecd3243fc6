"""One source: from a device's message to readings for streams."""

import re
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import jmespath
from jmespath.exceptions import JMESPathError, JMESPathTypeError

from streamfilter.common import limits
from streamfilter.common.errors import Rejected, show
from streamfilter.common.schema import as_text
from streamfilter.model.hmm import Hmm
from streamfilter.model.sources import SourceSpec
from streamfilter.model.stamps import PER_SECOND, UNSET, UNSET_TEXT, StampReader
from streamfilter.service.sources.topics import Pattern

Picker = Callable[[Any], Any]  # returns None where the payload has no such part
Steps = tuple[str | int, ...]


def picker(expression: str) -> Picker:
    # Interpreting an expression costs as much as all the filtering, and most are plain paths.
    steps = plain_steps(expression)
    if steps is None:
        return partial(_search, jmespath.compile(expression))
    return partial(follow, steps)


def plain_steps(expression: str) -> Steps | None:
    """Return the keys and indices of an expression that has nothing else."""
    return _steps(jmespath.compile(expression).parsed)


def follow(steps: Steps, data: Any) -> Any:
    try:
        for step in steps:
            if type(data) is str:
                return None
            data = data[step]
    except (KeyError, IndexError, TypeError):
        return None
    return data


def _steps(node: dict[str, Any]) -> Steps | None:
    if node["type"] in ("field", "index"):
        return (node["value"],)
    if node["type"] not in ("subexpression", "index_expression", "identity", "current"):
        return None
    steps: Steps = ()
    for child in node["children"]:
        if (more := _steps(child)) is None:
            return None
        steps += more
    return steps


def _search(expression: Any, data: Any) -> Any:
    try:
        return expression.search(data)
    except (JMESPathTypeError, TypeError):
        return None  # a message of another shape
    except (JMESPathError, ValueError, ArithmeticError) as error:
        raise Rejected("bad_source", f"{show(expression.expression)} failed: {error}") from None


RELATIVE_BELOW = 2**28  # in SenML, a smaller time counts from now


def _senml_records(pack: list[Any]) -> list[dict[str, Any]]:
    """Return records in order of time, each with `bn`, `name` (bn + n), `t` and `v` in full."""
    base: dict[str, Any] = {"bn": "", "bt": 0, "bv": 0}
    records, now = [], time.time()
    for record in pack:
        if type(record) is not dict:
            continue
        base |= {key: record[key] for key in base if key in record}
        try:
            name, t = base["bn"] + record.get("n", ""), base["bt"] + record.get("t", 0)
            value = (
                base["bv"] + record["v"] if "v" in record else record.get("vs", record.get("vb"))
            )
            t = t if t >= RELATIVE_BELOW else now + t
        except (TypeError, OverflowError):
            raise Rejected("bad_reading", f"{show(record)} is not a SenML record") from None
        records.append(record | {"bn": base["bn"], "name": name, "t": t, "v": value})
    return sorted(records, key=lambda record: record["t"])


_ONLINE = dict.fromkeys(("online", "available", "connected", "true", "on", "1"), True)
_ONLINE |= dict.fromkeys(("offline", "unavailable", "disconnected", "false", "off", "0"), False)

Parts = Mapping[str, str]  # what a topic's pattern captured


class Source:
    def __init__(self, spec: SourceSpec, model: Hmm) -> None:
        self.spec, self.model, self.pattern = spec, model.name, Pattern(spec.topic)
        self._keys = model.reading_keys
        self._fields = list(dict.fromkeys(key for keys in self._keys.values() for key in keys))
        self._stamps = StampReader(spec.clock) if spec.clock else None
        self._per_second = PER_SECOND[model.spec.clock.unit]
        self.paths = self._with_defaults()
        pickers = {key: picker(path) for key, path in self.paths.items()}
        self._stream, self._sensor = pickers.get("stream_from"), pickers.get("sensor_from")
        self._records, self._where = pickers.get("records"), pickers.get("where")
        self._time, self._id = pickers.get("time"), pickers.get("reading_id")
        self._value = pickers.get("value")
        self._values: list[tuple[str, Picker]] = [
            (self._keys[name][0], picker(path)) for name, path in (spec.values or {}).items()
        ] or [(field, partial(follow, (field,))) for field in self._fields]

    def readings(self, parts: Parts, data: Any) -> dict[str, list[dict[str, Any]]]:
        """Return the readings in a decoded payload, by stream. Raise Rejected if it is unfit."""
        found: dict[str, list[dict[str, Any]]] = {}
        for record in self._records_in(data):
            if self._where and not self._where(record):
                continue
            if not (reading := self._values_in(parts, record)):
                continue
            streams = self.streams(parts, record, data)
            if streams and self._time and (ts := _pick(self._time, record, data)) is not None:
                reading["ts"] = self._in_model_units(ts)
            if self._id and (identifier := _pick(self._id, record, data)) is not None:
                reading["reading_id"] = identifier
            for stream in streams:
                readings = found.setdefault(stream, [])
                if readings and self._sensor and _same_moment(readings[-1], reading):
                    readings[-1] = readings[-1] | reading
                else:
                    readings.append(reading)
        return found

    def statuses(self, parts: Parts, data: Any) -> dict[str, dict[str, bool]]:
        """Return, by stream, which fields an availability message says are up."""
        if self._where and not self._where(data):
            return {}
        word = self._value(data) if self._value else data
        online = _ONLINE.get(str(word).strip().lower())
        if online is None:
            return {}
        spec, fields = self.spec, self._fields
        if spec.names("sensor") or spec.sensor:
            fields = list(self._keys.get(self._sensor_name(parts, data), ()))
        elif spec.sensors:
            fields = [key for name in spec.sensors.values() for key in self._keys[name]]
        streams = self.streams(parts, data, data) if fields else []
        return {stream: dict.fromkeys(fields, online) for stream in streams}

    def streams(self, parts: Parts, record: Any, data: Any) -> list[str]:
        """Return the streams that a record is for. If it names none, it is for all listed."""
        only = self.spec.streams
        if self._stream:
            name = _name(_pick(self._stream, record, data))
        elif (name := parts.get("stream", self.spec.stream)) is None:
            return list(dict.fromkeys((only or {}).values()))
        if only is not None and name is not None and not self.spec.stream:
            name = only.get(name)
        return [] if name is None else [name]

    def concerns(self, parts: Parts, payload: bytes) -> bool:
        """Guess whether a payload that cannot be decoded was meant for us."""
        if "sensor" in parts and self._sensor_name(parts, None) not in self._keys:
            return False
        paths = self.spec.values.values() if self.spec.values else [self.paths.get("value")]
        if "@" in paths or self.spec.availability:
            return not self.spec.availability
        words = re.findall(r"\w+", " ".join(filter(None, paths))) or self._fields
        return any(b'"%s"' % word.encode() in payload for word in words)

    def _with_defaults(self) -> dict[str, str]:
        spec, defaults = self.spec, {}
        if spec.availability:
            defaults = {"value": "not_null(state, status, online, @)"}
        elif spec.format == "senml":
            defaults = {"value": "v", "time": "t"} | ({} if spec.sensor else {"sensor_from": "n"})
        elif spec.sensor or spec.names("sensor"):
            defaults = {"value": "@"}
        elif spec.values is None and spec.value is None:
            defaults = {"time": "ts", "reading_id": "reading_id"}
        keys = ("stream_from", "sensor_from", "records", "where", "time", "reading_id", "value")
        return defaults | {key: path for key in keys if (path := getattr(spec, key))}

    def _records_in(self, data: Any) -> list[Any]:
        records = self._records(data) if self._records else data
        if type(records) is not list:
            return [] if self._records or self.spec.format == "senml" else [data]
        if len(records) > limits.READINGS_PER_MESSAGE:
            detail = f"an array holds over {limits.READINGS_PER_MESSAGE} records"
            raise Rejected("too_large", detail)
        if self.spec.format == "senml":
            return _senml_records(records)
        # An array of numbers is one value, or a row that paths such as [0] pick from.
        return records if self._records or (records and type(records[0]) is dict) else [data]

    def _values_in(self, parts: Parts, record: Any) -> dict[str, Any]:
        if self._value:
            keys, value = self._keys.get(self._sensor_name(parts, record)), self._value(record)
            return {keys[0]: value} if keys and len(keys) == 1 and value is not None else {}
        if type(record) is not dict and not self.spec.values:
            # Under a pattern that spans levels lie a device's other topics too.
            bare = len(self._fields) == 1 and not self.pattern.spans_levels
            return {self._fields[0]: record} if bare else {}
        return {key: value for key, pick in self._values if (value := pick(record)) is not None}

    def _sensor_name(self, parts: Parts, record: Any) -> str:
        name = _name(self._sensor(record)) or "" if self._sensor else parts.get("sensor")
        if name is None:
            return self.spec.sensor or self._fields[0]
        return name if self.spec.sensors is None else self.spec.sensors.get(name, "")

    def _in_model_units(self, raw: Any) -> Any:
        if self._stamps:
            if (raw := self._stamps.read(raw, time.time(), arrived=True)) == UNSET:
                return UNSET_TEXT
        elif self.spec.format != "senml":
            return raw
        return raw and raw * self._per_second


def _pick(pick: Picker, record: Any, envelope: Any) -> Any:
    value = pick(record)
    return pick(envelope) if value is None and record is not envelope else value


def _name(value: Any) -> str | None:
    """Return a name from a payload as text. The parts of a list are joined with slashes."""
    pieces = value if type(value) is list else [value]
    if any(piece is None for piece in pieces):
        return None
    if any(type(piece) in (dict, list) for piece in pieces):
        raise Rejected("bad_name", f"{show(value)} is not a name")
    return "/".join(map(as_text, pieces))


def _same_moment(earlier: dict[str, Any], later: dict[str, Any]) -> bool:
    """Say whether records of one sensor each belong in one reading."""
    shared = earlier.keys() & later.keys()
    return earlier.get("ts") == later.get("ts") and shared <= {"ts", "reading_id"}
