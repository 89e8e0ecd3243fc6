"""A message's bytes as data."""

import codecs
import math
import re
from typing import Any

import msgspec

from streamfilter.common import limits
from streamfilter.common.errors import Rejected, show

_STRING_OR_NON_FINITE = re.compile(rb'"(?:[^"\\]|\\.)*+"?|(-?\b(?:NaN|nan|Infinity|inf)\b)', re.S)
_strict = msgspec.json.Decoder().decode
_lenient = msgspec.json.Decoder(
    float_hook=lambda text: float(text) if math.isfinite(float(text)) else text
).decode


def check_size(payload: bytes) -> None:
    if len(payload) > limits.PAYLOAD_BYTES:
        raise Rejected("too_large", f"the payload is over {limits.PAYLOAD_BYTES:,} bytes")


def decode(payload: bytes) -> Any:
    """Return JSON as data and bare text as a string, or raise Rejected."""
    try:
        data = _strict(payload)
    except (ValueError, RecursionError):
        data = _decode_loosely(payload)
    if len(payload) > 2 * limits.NESTING:
        _check_nesting(payload, data)
    return data


def _decode_loosely(payload: bytes) -> Any:
    # Devices print NaN and Infinity, which JSON lacks. As strings they reach the sensor, so one
    # such number does not take a whole array with it.
    text = payload.removeprefix(codecs.BOM_UTF8).strip()
    quoted = _STRING_OR_NON_FINITE.sub(lambda m: b'"%s"' % m[1] if m[1] else m[0], text)
    try:
        return _lenient(quoted)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        bare = text.decode(errors="replace")
        if bare and bare[0] not in '{["' and bare.isprintable() and "\ufffd" not in bare:
            return bare
        raise Rejected("bad_json", f"{show(bare)} is not JSON: {error}") from None


def _check_nesting(payload: bytes, data: Any) -> None:
    containers = payload.count(b"{") + payload.count(b"[")
    if type(data) is list:
        containers -= [*map(type, data)].count(dict) - 1  # siblings do not nest
    if containers <= limits.NESTING:
        return
    level = [data]
    for _ in range(limits.NESTING):
        children = (each.values() if type(each) is dict else each for each in level)
        level = [item for items in children for item in items if type(item) in (dict, list)]
        if not level:
            return
    raise _too_deep()


def _too_deep() -> Rejected:
    return Rejected("too_deep", f"the payload nests more than {limits.NESTING} levels")
