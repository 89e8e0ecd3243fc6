"""Which streams a message is for. Routing keeps no state."""

import logging
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import msgspec

from streamfilter.common.errors import Rejected, SpecError
from streamfilter.common.payload import check_size, decode
from streamfilter.config.schema import ConfigSpec
from streamfilter.model.hmm import Hmm
from streamfilter.service.discovery import config_topics_start
from streamfilter.service.sources.source import Parts, Source
from streamfilter.service.sources.topics import disjoint
from streamfilter.stream.inputs import Input, Kind, refused

log = logging.getLogger(__name__)
OUR_BRANCHES = ("in", "cmd", "out", "alert", "error", "status", "marker", "ha")
TOPICS_CACHED = 1 << 14
_encode = msgspec.json.Encoder().encode


class Router:
    def __init__(self, spec: ConfigSpec, models: Mapping[str, Hmm]) -> None:
        self._in, self._cmd = f"{spec.prefix}/in/", f"{spec.prefix}/cmd/"
        self._ours = tuple(f"{spec.prefix}/{branch}/" for branch in OUR_BRANCHES)
        self.birth_topic = None  # where Home Assistant says that it has started
        if spec.home_assistant:
            self.birth_topic = spec.home_assistant.status_topic
            self._ours += (config_topics_start(spec.home_assistant),)
        self._sources = [each for model in models.values() for each in self._sources_of(model)]
        self._matches = lru_cache(TOPICS_CACHED)(self._match)
        self.commands = f"{self._cmd}#"
        wanted = [f"{self._in}#", self.commands, self.birth_topic]
        self.filters = disjoint(filter(None, wanted + [s.pattern.filter for s in self._sources]))

    def route(self, topic: str, payload: bytes, kind: int) -> list[Input]:
        """`kind` says how the message arrived: READING, RETAINED or BACKLOG."""
        if topic.startswith(self._in):
            model, _, stream = topic[len(self._in) :].partition("/")
        elif topic.startswith(self._cmd) and payload:
            model, _, stream = topic[len(self._cmd) :].partition("/")
            if kind == Kind.RETAINED:
                error = Rejected("bad_command", "it is retained. Publish it without that flag")
                return [refused(model, stream, error)]
            kind = Kind.COMMAND
        else:
            matches = self._matches(topic) if payload else None
            return _mapped(matches, payload, kind) if matches else []
        try:
            check_size(payload)
        except Rejected as error:
            return [refused(model, stream, error)]
        return [Input(kind, model, stream, payload)]

    def _sources_of(self, model: Hmm) -> list[Source]:
        for index, spec in enumerate(model.spec.sources):
            if f"{spec.topic}/".startswith(self._ours):
                place = ("models", model.name, "sources", index, "topic")
                raise SpecError("is one of the daemon's own, which no source may read.", *place)
        return [Source(spec, model) for spec in model.spec.sources]

    def _match(self, topic: str) -> list[tuple[Source, Parts]]:
        if f"{topic}/".startswith(self._ours):
            return []
        matches = ((source, source.pattern.match(topic)) for source in self._sources)
        return [(source, parts) for source, parts in matches if parts is not None]


def _mapped(matches: list[tuple[Source, Parts]], payload: bytes, kind: int) -> list[Input]:
    try:
        check_size(payload)
        data = decode(payload)
    except Rejected as error:
        meant = [(source, parts) for source, parts in matches if source.concerns(parts, payload)]
        return [each for source, parts in meant for each in _refusals(source, parts, None, error)]
    inputs = []
    for source, parts in matches:
        try:
            if source.spec.availability:
                for stream, status in source.statuses(parts, data).items():
                    inputs.append(Input(Kind.AVAILABILITY, source.model, stream, _encode(status)))
                continue
            for stream, readings in source.readings(parts, data).items():
                body = _encode(readings if len(readings) > 1 else readings[0])
                inputs.append(Input(kind, source.model, stream, body))
        except Rejected as error:
            inputs += _refusals(source, parts, data, error)
        except Exception as error:
            # The broker would send it again after every restart.
            log.exception("could not read a message for the model %r", source.model)
            inputs.append(refused(source.model, "", Rejected("internal", type(error).__name__)))
    return inputs


def _refusals(source: Source, parts: Parts, data: Any, error: Rejected) -> list[Input]:
    try:
        streams = source.streams(parts, data, data)
    except Rejected:
        streams = []
    # Where the payload should have named the stream, the error goes out under no name.
    unnamed = [""] if source.spec.stream_from else []
    return [refused(source.model, stream, error) for stream in streams or unnamed]
