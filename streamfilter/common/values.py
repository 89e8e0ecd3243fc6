"""Reading one value as devices and files spell it."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamfilter.common.arrays import Array
from streamfilter.common.errors import Rejected, show

# A raw value to plain data, ABSENT or UNAVAILABLE. Raises Rejected.
Parser = Callable[[Any], Any]

# Both are no evidence. They differ for a held sensor, whose value only UNAVAILABLE ends.
ABSENT = None
UNAVAILABLE = math.nan

NO_EVIDENCE: dict[str, float | None] = {
    **dict.fromkeys(("", "null", "none", "nan", "-nan", "na", "n/a", "<na>"), ABSENT),
    **dict.fromkeys(("unavailable", "unknown"), UNAVAILABLE),
}


def number(raw: Any) -> float | None:
    """Return a finite float, ABSENT or UNAVAILABLE."""
    if type(raw) is float and raw - raw == 0.0:
        return raw
    if raw is None:
        return ABSENT
    try:
        if isinstance(raw, bool) or (isinstance(raw, str) and "_" in raw):
            raise TypeError
        value = float(raw)
    except OverflowError:
        value = math.inf
    except (TypeError, ValueError):
        if (word := str(raw).strip().lower()) in NO_EVIDENCE:
            return NO_EVIDENCE[word]
        raise Rejected("bad_value", f"{show(raw)} is not a number") from None
    if math.isinf(value):
        raise Rejected("bad_value", f"{show(raw)} is not finite")
    return ABSENT if math.isnan(value) else value


def numbers(columns: Sequence[NDArray[Any]], sentinels: Sequence[Any]) -> Array | None:
    """`number` for whole columns, side by side. Return None unless all are finite or missing."""
    if any(column.dtype.kind not in "iuf" for column in columns):
        return None
    joined = columns[0] if len(columns) == 1 else np.stack(columns, axis=-1)
    values = np.require(joined, np.float64, ["C", "W"])  # the one layout that kernels expect
    if sentinels:
        values = np.where(np.isin(values, list(_amounts(sentinels))), np.nan, values)
    return None if np.isinf(values).any() else values


def with_sentinels(parse: Parser, sentinels: Sequence[Any]) -> Parser:
    """Return `parse`, but for the values that a device sends when it has none."""
    if not sentinels:
        return parse
    amounts, words = _amounts(sentinels), set(map(spelling, sentinels))

    def parse_or_skip(raw: Any) -> Any:
        if type(raw) is float or type(raw) is int:
            return UNAVAILABLE if raw in amounts else parse(raw)
        return UNAVAILABLE if raw is not None and spelling(raw) in words else parse(raw)

    return parse_or_skip


def _amounts(sentinels: Sequence[Any]) -> set[float]:
    amounts = set()
    for sentinel in sentinels:
        with suppress(ValueError):
            amounts.add(float(str(sentinel)))
    return amounts


def spelling(raw: Any) -> str:
    """Return one spelling for all the ways to write a category: True, "true" and " TRUE"."""
    text = str(raw).strip().lower()
    try:
        value = float(text)
    except ValueError:
        return text
    # Past 2**53 distinct integers share a float.
    return repr(value + 0.0) if abs(value) < 2**53 and "_" not in text else text


def is_missing(parsed: Any) -> bool:
    return parsed is None or parsed != parsed
