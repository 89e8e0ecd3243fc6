"""What families of several numbers share: one key that holds an array, or a key for each."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated, Any

import msgspec
import numpy as np
from pydantic import Field

from streamfilter.common.arrays import Array
from streamfilter.common.errors import Rejected, SpecError, show
from streamfilter.common.schema import Name
from streamfilter.common.values import ABSENT, UNAVAILABLE, Parser, is_missing
from streamfilter.model.sensor import Sensor


class Vector(Sensor):
    fields: Annotated[list[Name], Field(min_length=2)] | None = None
    """The keys of the reading that hold the numbers, in order, where no one key has them all."""

    def keys(self, name: str) -> tuple[str, ...]:
        if self.fields is None:
            return super().keys(name)
        if self.field is not None:
            raise SpecError("cannot go with `field`. Keep one of the two.", "fields")
        if len(set(self.fields)) < len(self.fields):
            raise SpecError("lists a key twice. Keep one.", "fields")
        return tuple(self.fields)


def unwrapped(raw: Any) -> Any:
    """Return an array or object as a list or dict, even from the text of a CSV cell."""
    if isinstance(raw, str) and raw.lstrip().startswith(("[", "{")):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(raw)
    if isinstance(raw, np.ndarray):
        return raw.tolist()
    return list(raw) if isinstance(raw, tuple) else raw


def vector_parser(parse: Parser, length: int) -> Parser:
    """Return a parser of lists, from that of one number. A missing number becomes None."""

    def parse_vector(raw: Any) -> Any:
        items = raw if type(raw) is list else unwrapped(raw)
        if type(items) is list and len(items) == length:
            parsed = [*map(parse, items)]
            if not any(map(is_missing, parsed)):
                return parsed
            if not all(map(is_missing, parsed)):
                return [None if is_missing(each) else each for each in parsed]
            return ABSENT if all(each is ABSENT for each in parsed) else UNAVAILABLE
        with suppress(Rejected):
            if is_missing(nothing := parse(raw)):
                return nothing
        raise Rejected("bad_value", f"{show(raw)} is not a list of {length} numbers")

    return parse_vector


def packed_vectors(values: Sequence[Any], length: int) -> Array:
    """A value of another length was remembered under an earlier config, and counts as missing."""
    blank = [None] * length
    rows = [value if type(value) is list and len(value) == length else blank for value in values]
    return np.array(rows, np.float64).reshape(len(values), length)
