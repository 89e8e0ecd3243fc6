"""The keys that say how to read messages that devices already publish."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import jmespath
from jmespath.exceptions import JMESPathError
from jmespath.functions import Functions
from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from streamfilter.common.errors import SpecError, show, suggest
from streamfilter.common.schema import Duration, Name, Section, as_text
from streamfilter.model.stamps import StampSpec

# In a topic pattern. With the dots, it may span several levels.
CAPTURE = re.compile(r"\{(stream|sensor)(\.\.\.)?\}")


def _pattern(topic: str) -> str:
    levels = CAPTURE.sub("x", topic).split("/")
    if "{" in "".join(levels) or "}" in "".join(levels):
        raise SpecError("has an unknown part in braces. Use {stream}, {stream...} or {sensor}.")
    misplaced = any(len(level) > 1 and ("+" in level or "#" in level) for level in levels)
    if misplaced or "#" in levels[:-1] or not topic.isprintable():
        raise SpecError("is not a topic filter. Use + as a whole level, and # only as the last.")
    if levels[0] == "$share":
        raise SpecError("would split a stream between subscribers. Leave out $share.")
    if topic.count("...}") > 1 or any(len(CAPTURE.findall(each)) > 1 for each in topic.split("/")):
        raise SpecError("is ambiguous. Use one part in braces to a level, and dots only once.")
    return topic


def _check_functions(node: Any) -> None:
    if isinstance(node, dict):
        known = Functions.FUNCTION_TABLE
        if node["type"] == "function_expression" and (name := node["value"]) not in known:
            raise SpecError(f"JMESPath has no function {name!r}. {suggest(name, known)}")
        for child in node["children"]:
            _check_functions(child)


def _expression(text: str) -> str:
    try:
        _check_functions(jmespath.compile(text).parsed)
    except (JMESPathError, RecursionError):
        raise SpecError(
            f"{show(text)} is not a JMESPath expression. Write it like ENERGY.Power[0], "
            'with double quotes around an unusual key: params."switch:0".apower.'
        ) from None
    return text


def _as_mapping(names: Any) -> Any:
    if isinstance(names, list) and all(isinstance(each, str | int | float) for each in names):
        return {as_text(name): name for name in names}
    return names


Expression = Annotated[str, Field(max_length=1000), AfterValidator(_expression)]
Names = Annotated[
    dict[Name, Name],
    BeforeValidator(_as_mapping, json_schema_input_type=list[Name] | dict[Name, Name]),
]


class SourceSpec(Section):
    topic: Annotated[str, Field(min_length=1, max_length=1000), AfterValidator(_pattern)]
    """An MQTT filter in which {stream}, {stream...} and {sensor} stand for those names."""
    stream: Name | None = None
    """The stream, where the topic does not name it."""
    stream_from: Expression | None = None
    """Where in the payload the stream is named."""
    streams: Names | None = None
    """The only streams to take, or a mapping from the device's names for them to yours."""
    sensor: Name | None = None
    """The sensor that `value` is for, where the topic does not name it."""
    sensor_from: Expression | None = None
    """Where in the payload the sensor is named."""
    sensors: Names | None = None
    """The only sensors to take, or a mapping from the device's names for them to yours."""
    value: Expression | None = None
    """Where in the payload the one value is. By default it is the whole payload."""
    values: dict[Name, Expression] | None = None
    """Where in the payload each sensor's value is. By default, under the sensor's own key."""
    time: Expression | None = None
    """Where in the payload the stamp is."""
    clock: StampSpec | None = None
    """How that stamp is read, if not as the model's `clock` says."""
    reading_id: Expression | None = None
    """Where in the payload an id is, by which a repeat is known."""
    records: Expression | None = None
    """Where in the payload an array of records is. A payload that is an array needs none."""
    where: Expression | None = None
    """Take only the records of which this is true."""
    format: Literal["json", "senml"] = "json"
    """With `senml`, records are resolved as RFC 8428 says."""
    availability: bool = False
    """The messages say whether the device is online, and carry no readings."""
    every: Duration | None = None
    """How often the device reports. It tells `simulate`, and when a sensor is overdue."""

    def captures(self, part: str) -> bool:
        return any(name == part for name, _ in CAPTURE.findall(self.topic))

    def feeds(self, keys: Mapping[str, tuple[str, ...]]) -> set[str]:
        """Return the keys of a reading that it may fill. `keys` is as for `check_against`."""
        named = [self.sensor] if self.sensor else self.values or (self.sensors or {}).values()
        return set() if self.availability else {key for name in named or keys for key in keys[name]}

    def names(self, part: str) -> bool:
        """Say whether each message names its "stream" or its "sensor" itself."""
        implied = part == "sensor" and self.format == "senml" and not self.sensor
        return self.captures(part) or getattr(self, f"{part}_from") is not None or implied

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        for part in ("stream", "sensor"):
            ways = [self.captures(part), getattr(self, part), getattr(self, f"{part}_from")]
            if sum(map(bool, ways)) > 1:
                raise SpecError(
                    f"names the {part} twice. Keep one of {{{part}}}, `{part}` and `{part}_from`."
                )
        if not (self.names("stream") or self.stream or self.streams):
            raise SpecError("names no stream. Put {stream} in its topic, or give `stream`.")
        one_value = self.names("sensor") or self.sensor or self.value or self.availability
        if self.values is not None and one_value:
            raise SpecError("is for messages with several sensors' values. Use `value`.", "values")
        return self

    def check_against(self, keys: Mapping[str, tuple[str, ...]]) -> None:
        """`keys` gives the keys of a reading that each name stands for."""
        named = [("values", name) for name in self.values or ()]
        named += [("sensors", name) for name in (self.sensors or {}).values()]
        for key, name in [*named, *([("sensor", self.sensor)] if self.sensor else [])]:
            if name not in keys:
                raise SpecError(f"the model has no sensor {name!r}. {suggest(name, keys)}", key)
            if len(keys[name]) > 1 and not self.availability:
                raise SpecError(f"{name!r} has several fields. Name each of {keys[name]}.", key)
        unclaimed = self.value and not (self.availability or self.sensor or self.names("sensor"))
        if unclaimed and len(set(keys.values())) != 1:
            raise SpecError("could be any sensor's. Say whose with `sensor`.", "value")
