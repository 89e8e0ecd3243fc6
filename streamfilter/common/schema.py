"""The building blocks of the config's schema, and pydantic's findings as a place and a cure."""

import hashlib
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, TypeAlias, TypeVar

import msgspec
import numpy as np
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Discriminator,
    Field,
    Tag,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)

from streamfilter.common import limits
from streamfilter.common.arrays import Array
from streamfilter.common.errors import Place, SpecError, show, suggest

ROUNDING_TOLERANCE = 0.01
T = TypeVar("T")


class Section(BaseModel):
    """A mapping in the config. Unknown keys are mistakes."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, data: Any) -> Any:
        if isinstance(data, dict):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in data:
                if key not in known:
                    raise SpecError(f"unknown key. {suggest(str(key), known)}", str(key))
        return data


class Spelled:
    """A number that remembers how it was written, in case it is a name: 007, or 1.10."""

    text: str

    @staticmethod
    def of(value: float, text: str) -> Any:
        spelled = _SpelledInt(value) if isinstance(value, int) else _SpelledFloat(value)
        spelled.text = text
        return spelled


class _SpelledInt(Spelled, int): ...


class _SpelledFloat(Spelled, float): ...


def as_text(value: Any) -> Any:
    """Let a name be written bare, even where YAML reads it as a number or a boolean."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Spelled):
        return value.text
    return str(value) if isinstance(value, int | float) else value


_UNIT_SECONDS = {
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "second", "seconds"), 1.0),
    **dict.fromkeys(("m", "min", "minute", "minutes"), 60.0),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600.0),
    **dict.fromkeys(("d", "day", "days"), 86400.0),
    **dict.fromkeys(("w", "week", "weeks"), 604800.0),
}
_DURATION_PART = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*([a-z]+)\s*")


def seconds(value: Any) -> Any:
    """Read a duration such as `90s`, `20 min` or `1h30m`. A bare number is seconds."""
    if not isinstance(value, str):
        return value
    parts = _DURATION_PART.findall(value)
    if not parts or _DURATION_PART.sub("", value) or any(u not in _UNIT_SECONDS for _, u in parts):
        raise SpecError(f"{show(value)} is not a duration. Write it like 500ms, 30s, 5m, 2h or 1d.")
    return sum(float(amount) * _UNIT_SECONDS[unit] for amount, unit in parts)


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    folder: Path = (info.context or {}).get("folder", Path.cwd())
    return (folder / path.expanduser()).absolute()


def _or_off(value: Any) -> Any:
    if value is True:
        raise SpecError("cannot be `true`. Give an amount, or `off`.")
    return "off" if value is False else value


Name = Annotated[
    str,
    Field(min_length=1, max_length=limits.NAME_BYTES),
    BeforeValidator(as_text),
    WithJsonSchema({"type": ["string", "number", "boolean"]}),
]
Duration = Annotated[
    float,
    Field(gt=0, le=1e10),
    BeforeValidator(seconds),
    WithJsonSchema({"type": ["string", "number"], "examples": ["30s", "5m"]}),
]
OR_OFF = BeforeValidator(_or_off)
Probability = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
FilePath = Annotated[Path, AfterValidator(_beside_config)]  # relative to the config file


def form(value: Any) -> str:
    """Tell apart the members of a union, so that a mistake is reported for one of them only."""
    return "<mapping>" if isinstance(value, dict | Section) else "<list>"


PerState: TypeAlias = Annotated[
    Annotated[list[T], Tag("<list>")] | Annotated[dict[Name, T], Tag("<mapping>")],
    Discriminator(form),
]


def in_order(
    given: list[T] | dict[str, T], names: Sequence[str], *place: str | int, default: T | None = None
) -> list[T]:
    """Return one value for each name, from a list in that order or a mapping by name."""
    if isinstance(given, list):
        if len(given) != len(names):
            raise SpecError(
                f"has {len(given)} values for {len(names)} names. "
                f"Give one for each of {show(list(names))}.",
                *place,
            )
        return given
    known = set(names)
    for name in given:
        if name not in known:
            raise SpecError(f"unknown name {name!r}. {suggest(name, names)}", *place, name)
    if default is not None:
        return [given.get(name, default) for name in names]
    if absent := [name for name in names if name not in given]:
        raise SpecError(f"has no value for {show(absent)}. Add one for each.", *place)
    return [given[name] for name in names]


def total_of(probabilities: Sequence[float], what: str, *place: str | int) -> float:
    """Return the sum of a distribution, which must be 1 but for rounding."""
    total = math.fsum(probabilities)
    if abs(total - 1.0) > ROUNDING_TOLERANCE + 1e-12:
        raise SpecError(
            f"{what} sums to {total:.12g}, not 1. Adjust {show(list(probabilities))}.", *place
        )
    return total


def distribution(
    given: list[float] | dict[str, float], names: Sequence[str], what: str, *place: str | int
) -> Array:
    """Return probabilities in the order of `names`, normalised. A mapping may leave out zeros."""
    row = in_order(given, names, *place, default=0.0)
    return np.divide(np.array(row, np.float64), total_of(row, what, *place))


def stochastic_rows(
    given: list[Any] | dict[str, Any],
    states: Sequence[str],
    columns: Sequence[str],
    *place: str | int,
) -> Array:
    """Return a (states, columns) matrix that has a distribution in each row."""
    keys: Sequence[str | int] = states if isinstance(given, dict) else range(len(states))
    return np.array(
        [
            distribution(row, columns, f"row {state!r}", *place, key)
            for key, state, row in zip(keys, states, in_order(given, states, *place))
        ]
    )


FINDINGS_READ = 100

_WANTED = {
    **dict.fromkeys(
        ("model_type", "model_attributes_type", "dict_type"),
        "It should be a mapping of `key: value`, with a space after each colon",
    ),
    **dict.fromkeys(("list_type", "tuple_type"), "It should be a list, as in [a, b]"),
    **dict.fromkeys(("float_type", "float_parsing"), "It should be a number, as in 0.25 or 1e-3"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "It should be a whole number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "It should be true or false"),
    "string_type": "It should be text: put it in quotes",
}


def explain(error: ValidationError, data: Any) -> list[SpecError]:
    problems = []
    for finding in error.errors(include_url=False)[:FINDINGS_READ]:
        place, context = _place_in(data, finding["loc"]), finding.get("ctx", {})
        if isinstance(cause := context.get("error"), SpecError):
            problems.append(SpecError(cause.problem, *place, *cause.place))
        elif finding["type"] == "missing":
            problems.append(SpecError("is required. Add it.", *place, finding["loc"][-1]))
        elif finding["type"] == "union_tag_not_found":
            problems.append(SpecError("has no `type`. Add one, such as `type: gaussian`.", *place))
        elif finding["type"] == "union_tag_invalid":
            known = [tag.strip(" '") for tag in context["expected_tags"].split(",")]
            cure = suggest(context["tag"], known)
            problems.append(SpecError(f"unknown type {context['tag']!r}. {cure}", *place, "type"))
        else:
            found = "nothing" if finding["input"] is None else show(finding["input"])
            wanted = _WANTED.get(finding["type"]) or _reworded(finding["msg"])
            problems.append(SpecError(f"found {found}. {wanted}.", *place))
    # Pydantic reports each member of a union, and one of them is enough.
    return list({each.place: each for each in reversed(problems)}.values())[::-1]


def _reworded(message: str) -> str:
    message = re.sub(r"^(Input|Value|List|String|Dictionary|Tuple) should", "It should", message)
    return message.partition(" after validation")[0].removeprefix("Value error, ")


def validated(adapter: TypeAdapter[T], data: Any, *place: str | int) -> T:
    """Validate a part of the config whose shape depends on other keys."""
    try:
        value = adapter.validate_python(data)
    except ValidationError as error:
        first = explain(error, data)[0]
        raise SpecError(first.problem, *place, *first.place) from None
    refuse_booleans(data, value, *place)
    return value


def refuse_booleans(given: Any, parsed: Any, *place: str | int) -> None:
    """Raise SpecError where pydantic has quietly taken `true` for the number 1."""
    if isinstance(parsed, BaseModel):
        fields = type(parsed).model_fields.items()
        parsed = {field.alias or name: getattr(parsed, name) for name, field in fields}
    if isinstance(given, bool) and type(parsed) in (int, float):
        raise SpecError(f"found {as_text(given)}. It should be a number.", *place)
    if isinstance(given, dict) and isinstance(parsed, dict):
        for key, value in given.items():
            refuse_booleans(value, parsed.get(key), *place, key)
    elif isinstance(given, list) and isinstance(parsed, list | tuple):
        if {bool, list, dict}.isdisjoint(map(type, given)):
            return  # a row of a large matrix
        for index, (value, result) in enumerate(zip(given, parsed)):
            if isinstance(value, bool | list | dict):
                refuse_booleans(value, result, *place, index)


def _place_in(data: Any, location: Place) -> Place:
    """Keep the keys that the user wrote, and drop the names of union members between them."""
    place: list[str | int] = []
    for key in location:
        if isinstance(data, dict):
            by_text = {as_text(name): value for name, value in data.items()}
            if as_text(key) in by_text:
                place.append(as_text(key))
                data = by_text[as_text(key)]
        elif isinstance(data, list) and isinstance(key, int):
            place.append(key)
            data = data[key]
    return tuple(place)


def digest(data: Any) -> str:
    return hashlib.sha256(msgspec.json.encode(data)).hexdigest()[:8]


def shorthand(key: str) -> BeforeValidator:
    """Let a section be written as `true` for its defaults, or as the value of its main key."""

    def expand(value: Any) -> Any:
        if isinstance(value, bool):
            return {} if value else None
        return value if value is None or isinstance(value, dict | Section) else {key: value}

    return BeforeValidator(expand, json_schema_input_type=Any)
