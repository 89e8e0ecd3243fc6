"""Whatever arrives is taken or rejected. It never raises, and a rejection changes nothing."""

import json

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamfilter.common.errors import Rejected
from streamfilter.common.payload import decode
from streamfilter.online.engine import Engine
from streamfilter.stream.inputs import Kind
from tests.support import hmm

KEYS = {
    "states": ["a", "b"],
    "transition": [[0.9, 0.1], [0, 1]],
    "sensors": {
        "x": {"type": "gaussian", "mean": [0, 1], "sd": [1, 2]},
        "n": {"type": "poisson", "rate": [0, 3]},
        "c": {
            "type": "categorical",
            "values": [True, "on", 3],
            "probs": [[1, 0, 0], [0, 0.5, 0.5]],
        },
    },
    "lag": 1,
}
MODELS = {"plain": hmm("plain", **KEYS), "timed": hmm("timed", period="1s", **KEYS)}
NAMES = st.sampled_from(["x", "n", "c", "ts", "steps", "reading_id", "op", "state", "probs"])
LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.integers(0, 5),
    st.floats(),
    st.text(st.characters()),
    st.sampled_from(
        ["on", "3", "nan", "set", "reset", "ack", "a", "2024-01-01T00:00:00Z", 10**400]
    ),
)
JSON = st.recursive(
    LEAVES, lambda inner: st.lists(inner) | st.dictionaries(NAMES, inner), max_leaves=8
)
PAYLOADS = st.binary() | (JSON | st.dictionaries(NAMES, LEAVES)).map(
    lambda d: json.dumps(d).encode()
)


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(MODELS)), st.sampled_from([Kind.READING, Kind.COMMAND]), PAYLOADS)
def test_arbitrary_payloads(model, kind, payload):
    def after(*inputs):
        engine = Engine(MODELS)
        outcomes = [engine.take(kind, model, "s", data, 2e9) for kind, data in inputs]
        engine.flush()
        return outcomes

    try:
        data = decode(payload)
    except Rejected as error:
        assert error.kind in ("bad_json", "too_deep")
        return
    good = (Kind.READING, {"x": 0.5})
    _, outcome, last = after(good, (kind, data), good)
    msgspec.json.encode([outcome.results, [error.detail for error in outcome.errors]])
    for result in outcome.results + last.results:
        assert sum(result.filtered.values()) == pytest.approx(1, abs=1e-12)
    if not outcome.results:
        assert last.results == after(good, good)[1].results


@pytest.mark.parametrize(
    ("payload", "data"),
    [
        (b'\xef\xbb\xbf{"x": 1}', {"x": 1}),
        (b'{"x": NaN, "text": "NaN \\" nan"}', {"x": "NaN", "text": 'NaN " nan'}),
        (b"ON\n", "ON"),
        (b"[" * 32 + b"1" + b"]" * 32, json.loads("[" * 32 + "1" + "]" * 32)),
        (b'["' + b"[" * 99 + b'"]', ["[" * 99]),
    ],
)
def test_what_devices_send(payload, data):
    assert decode(payload) == data
