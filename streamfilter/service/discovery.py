"""Home Assistant's MQTT discovery: each stream is a device, with a small retained state.

Entities read that state, not results, whose shape varies and whose keys are users' text.
"""

import hashlib
import re
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from streamfilter.common.errors import SpecError, suggest
from streamfilter.config.schema import HomeAssistantSpec
from streamfilter.model.hmm import Hmm
from streamfilter.online.copy import StreamCopy
from streamfilter.service.mqtt.inbox import Publication
from streamfilter.service.processor import Processor
from streamfilter.stream.results import Result

# Beyond these, a model's states get no entity each, and are not listed as an enum's options.
PROBABILITY_ENTITIES, ENUM_OPTIONS = 32, 1024
# Home Assistant takes each of these states to mean that there is none.
_RESERVED_STATES = ("None", "unknown", "unavailable")
_LONGEST_STATE = 255
PAGE = 64  # streams to send between two batches
_encode = msgspec.json.Encoder().encode


def config_topics_start(spec: HomeAssistantSpec) -> str:
    return f"{spec.prefix}/device/streamfilter/"


def slug(*names: str) -> str:
    """Return an id of [a-z0-9_] that recalls the names, and that no other names share."""
    plain = unicodedata.normalize("NFKD", " ".join(names)).encode("ascii", "ignore").decode()
    words = re.findall("[a-z0-9]+", plain.lower()[-60:])
    return "_".join([*words, hashlib.blake2b(_encode(names), digest_size=8).hexdigest()])


class Discovery:
    def __init__(self, spec: HomeAssistantSpec, prefix: str, models: Mapping[str, Hmm]) -> None:
        for name in spec.models or ():
            if name not in models:
                cure = suggest(name, models)
                raise SpecError(f"no model is named {name!r}. {cure}", "home_assistant", "models")
        self._start, self._prefix = config_topics_start(spec), prefix
        chosen = models if spec.models is None else spec.models
        self.models = {name: _Entities(models[name]) for name in chosen}

    def announce(self, model: str, stream: str) -> Publication:
        """Return the message that makes a stream a device."""
        config, state = self.topics(model, stream)
        device = slug(self._prefix, model, stream)
        running = {"topic": f"{self._prefix}/status"}
        fresh = {"topic": state, "value_template": _either("stale", "offline", "online")}
        command = f"{self._prefix}/cmd/{model}/{stream}"
        components = self.models[model].components(running, fresh, command)
        payload = {
            "device": {
                "identifiers": [device],
                "name": f"{model} {stream}",
                "manufacturer": "streamfilter",
                "model": model,
            },
            "origin": {"name": "streamfilter"},
            "state_topic": state,
            "qos": 1,
            "components": {
                key: entity | {"unique_id": f"{device}_{key}"} for key, entity in components.items()
            },
        }
        return config, _encode(payload), True

    def state(self, result: Result) -> Publication:
        topic = f"{self._prefix}/ha/{result.model}/{result.stream}"
        return topic, _encode(self.models[result.model].state(result)), True

    def topics(self, model: str, stream: str) -> tuple[str, str]:
        """Return a stream's retained topics: its config and its state."""
        config = f"{self._start}{slug(self._prefix, model, stream)}/config"
        return config, f"{self._prefix}/ha/{model}/{stream}"


class _Entities:
    """One model's entities. Each has a key, under which the state has its value."""

    def __init__(self, model: Hmm) -> None:
        count = len(model.states)
        self._options = [*map(_label, model.states)] if count <= ENUM_OPTIONS else None
        listed = model.states if count == model.top and count <= PROBABILITY_ENTITIES else ()
        self._states = {f"state_{slug(name)}": name for name in listed}
        self._groups = {f"group_{slug(name)}": name for name in model.groups}
        self._alerts = {f"alert_{slug(name)}": name for name in model.spec.alerts}
        self._faults = {f"fault_{slug(name)}": name for name, _ in model.faults.values()}

    def state(self, result: Result) -> dict[str, Any]:
        raised = result.alerts or {}
        return {
            "state": _label(result.announced or result.state),
            "stale": result.stale,
            **_percentages(self._states, result.filtered),
            **_percentages(self._groups, result.groups),
            **{key: name in raised for key, name in self._alerts.items()},
            **{key: (result.faults or {}).get(name) for key, name in self._faults.items()},
        }

    def components(
        self, running: dict[str, str], fresh: dict[str, str], command_topic: str
    ) -> dict[str, dict[str, Any]]:
        def sensor(key: str, name: str, **more: Any) -> dict[str, Any]:
            shown = {"name": name, "value_template": f"{{{{ value_json.{key} }}}}"}
            available = {"availability": [running, fresh], "availability_mode": "all"}
            return {"platform": "sensor"} | shown | available | more

        # These must show while the stream is stale, so they depend on the daemon alone.
        def problem(key: str, name: str) -> dict[str, Any]:
            shown = {"name": name, "device_class": "problem", "value_template": _either(key)}
            return {"platform": "binary_sensor", "availability": [running]} | shown

        enum = {"device_class": "enum", "options": self._options} if self._options else {}
        percent = {"unit_of_measurement": "%", "state_class": "measurement"}
        entities = {"state": sensor("state", "State", **enum), "stale": problem("stale", "Stale")}
        for key, name in self._states.items():
            entities[key] = sensor(key, f"{name} probability", **percent)
        for key, name in self._groups.items():
            entities[key] = sensor(key, f"{name} group probability", **percent)
        for key, name in self._alerts.items():
            entities[key] = problem(key, f"{name} alert")
        for key, name in self._faults.items():
            entities[key] = problem(key, f"{name} fault") | {
                "json_attributes_topic": fresh["topic"],
                "json_attributes_template": f"{{{{ {{'kind': value_json.{key}}} | tojson }}}}",
            }
        if self._alerts or self._faults:
            entities["ack"] = {
                "platform": "button",
                "name": "Acknowledge alerts",
                "command_topic": command_topic,
                "payload_press": '{"op": "ack"}',
                "availability": [running],
            }
        return entities


def _percentages(names: dict[str, str], probs: dict[str, float]) -> dict[str, float | None]:
    """Rounded, because Home Assistant records every change. A result may predate a new name."""
    return {key: round(100 * probs[n], 1) if n in probs else None for key, n in names.items()}


def _either(key: str, true: str = "ON", false: str = "OFF") -> str:
    return f"{{{{ '{true}' if value_json.{key} else '{false}' }}}}"


def _label(state: str) -> str:
    label = state.strip()[:_LONGEST_STATE]
    return f"({label})" if label in _RESERVED_STATES or not label else label


def rediscover(discovery: Discovery, processor: Processor) -> Iterator[list[Publication]]:
    """Yield each stream's config and state. Batches may come between one stream and the next."""
    copies = {name: StreamCopy(processor.models[name]) for name in discovery.models}
    for model, stream in processor.streams():
        if model in copies and (snapshot := processor.snapshot(model, stream)):
            copies[model].load(stream, snapshot)
            if copies[model].state.revision:
                result = copies[model].result(aged=True)
                yield [discovery.announce(model, stream), discovery.state(result)]
