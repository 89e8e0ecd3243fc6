"""Sources in reverse: a simulated reading as the messages that its devices would send."""

from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import msgspec

from streamfilter.model.hmm import Hmm
from streamfilter.model.stamps import PER_SECOND
from streamfilter.service.mqtt.inbox import Publication
from streamfilter.service.sources.source import Source, Steps, plain_steps


class PayloadEncoder:
    def __init__(self, model: Hmm) -> None:
        self._model = model
        sources = [Source(spec, model) for spec in model.spec.sources if not spec.availability]
        # An expression that computes cannot be run backwards.
        self._sources = sources if all(map(_reversible, sources)) else []
        named = [each.spec.stream or (each.spec.streams or {}).values() for each in self._sources]
        listed = (name for each in named for name in ([each] if isinstance(each, str) else each))
        self.streams = list(dict.fromkeys(listed))  # the ones that the sources ask for by name

    def messages(
        self, stream: str, reading: dict[str, Any], ts: float, interval: float
    ) -> list[Publication] | None:
        """Return what the devices send of a reading made every `interval`. None if none can."""
        left, messages, heard = dict(reading), [], False
        for source in self._sources:
            spec = source.spec
            own_name = _devices_name(stream, spec.streams)
            if own_name is None or spec.stream not in (None, stream):
                continue
            heard = True
            due = not spec.every or ts // spec.every != (ts - interval) // spec.every
            for sensor, parts in self._take(source, left):
                parts += self._envelope(source, own_name, sensor, ts)
                if due:
                    messages.append(
                        (source.pattern.example(own_name, sensor), _build(parts), False)
                    )
        return messages if heard else None

    def _take(self, source: Source, left: dict[str, Any]) -> list[tuple[str, list[Any]]]:
        """Remove a source's values from `left`. Return each message's sensor and its parts."""
        spec, keys = source.spec, self._model.reading_keys
        if "value" not in source.paths:
            paths = {keys[name][0]: plain_steps(path) for name, path in (spec.values or {}).items()}
            paths = paths or {key: (key,) for key in left}
            parts = [(steps, left.pop(key)) for key, steps in paths.items() if key in left]
            return [("", parts)] if parts else []
        names = spec.sensors or {name: name for name in ([spec.sensor] if spec.sensor else keys)}
        steps = plain_steps(source.paths["value"])
        return [
            (own_name, [(steps, left.pop(keys[name][0]))])
            for own_name, name in names.items()
            if keys[name][0] in left
        ]

    def _envelope(self, source: Source, stream: str, sensor: str, ts: float) -> list[Any]:
        clock = source.spec.clock or self._model.spec.clock
        stamp: Any = round(ts * PER_SECOND[clock.unit], 3)
        if clock.zone or clock.format:
            moment = datetime.fromtimestamp(ts, ZoneInfo(clock.zone) if clock.zone else UTC)
            stamp = moment.strftime(clock.format or "%Y-%m-%dT%H:%M:%S")
        given = {"stream_from": stream, "sensor_from": sensor, "time": stamp}
        return [(plain_steps(source.paths[k]), v) for k, v in given.items() if k in source.paths]


def _reversible(source: Source) -> bool:
    spec = source.spec
    paths = [*source.paths.values(), *(spec.values or {}).values()]
    plain = all(plain_steps(path) is not None for path in paths)
    single = spec.topic.count("{stream") < 2 and spec.topic.count("{sensor") < 2
    return plain and single and spec.format == "json" and not (spec.where or spec.records)


def _devices_name(stream: str, streams: dict[str, str] | None) -> str | None:
    if streams is None:
        return stream
    return next((own for own, ours in streams.items() if ours == stream), None)


def _build(parts: list[tuple[Steps, Any]]) -> bytes:
    payload: Any = None
    for steps, value in parts:
        payload = _with(payload, steps, value)
    return payload.encode() if isinstance(payload, str) else msgspec.json.encode(payload)


def _with(data: Any, steps: Steps, value: Any) -> Any:
    if not steps:
        return value
    step, rest = steps[0], steps[1:]
    if isinstance(step, str):
        mapping = data if isinstance(data, dict) else {}
        return mapping | {step: _with(mapping.get(step), rest, value)}
    items = data if isinstance(data, list) else []
    items += [None] * (abs(step) + 1 - len(items))
    items[step] = _with(items[step], rest, value)
    return items
