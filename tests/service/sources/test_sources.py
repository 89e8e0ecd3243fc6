"""Devices' own topics and payloads, read by config alone."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
from paho.mqtt.client import topic_matches_sub
from pydantic import ValidationError

from streamfilter.cli.demo import demo_config
from streamfilter.common.errors import SpecError
from streamfilter.config.load import build_models, read_config
from streamfilter.config.schema import ConfigSpec
from streamfilter.model.hmm import Hmm
from streamfilter.model.stamps import UNSET_TEXT
from streamfilter.offline.simulation import Simulator
from streamfilter.online.engine import Engine
from streamfilter.service.routing import Router
from streamfilter.service.sources.encoder import PayloadEncoder
from streamfilter.service.sources.topics import disjoint
from streamfilter.stream.inputs import REFUSED, Kind
from tests.online.rig import NOW, PATIENT
from tests.support import CONFIGS, lines

HERE = Path(__file__).parent
T = 1741076100  # 2025-03-04 08:15 UTC
DOWN = "down"
# For each line of device-payloads.jsonl: its stream and its reading. None has nothing for us.
EXPECTED = [
    ("den_climate", {"temperature": 20.83, "humidity": 47.2}),
    ("upstairs/hall/motion", {"occupancy": True, "ts": "2025-03-04T08:15:02.417Z"}),
    ("den_climate", DOWN),
    ("den_climate", DOWN),
    ("tasmota_A1B2C3", {"temperature": 19.4, "ts": T}),
    None,
    ("tasmota_D4E5F6", {"energy": 7.551, "switch": "ON", "ts": T + 7}),
    ("tasmota_A1B2C3", DOWN),
    ("shed-node", {"co2": 612}),
    ("shed-node", {"co2": "nan"}),
    ("shed-node", {"co2": "None"}),
    ("shed-node", {"pir": "ON"}),
    ("shed-node", DOWN),
    ("shellyplus1pm-0a0b0c0d0e0f", {"power": 1834.6, "ts": T + 0.27}),
    ("shellyplusht-0a0b0c0d0e10", {"temperature": 18.6, "ts": UNSET_TEXT}),
    ("shellyplusht-0a0b0c0d0e10", {"temperature": "unavailable"}),
    ("tag:keys", {"kitchen": 2.14}),
    ("tag:keys", {"kitchen": False}),
    ("bay-07", {"occupancy": True, "ts": "2025-03-04T08:15:00.123456789Z", "reading_id": 418}),
    (
        "soil-3",
        {
            "moisture": 28.6,
            "ts": "2025-03-04T08:15:00.546951465+00:00",
            "reading_id": "00000000-0000-4000-8000-000000000002",
        },
    ),
    ("Nexus-TH/1/117", {"temperature": 4.7, "humidity": 78, "ts": T + 11}),
    ("Nexus-TH/1/117", {"temperature": 4.7}),
    ("den", {"temperature": 20.8}),
    ("den", {"temperature": "unavailable"}),
    None,
    (
        "bed-4",
        [
            {"hr": 71, "ts": T - 1.5},
            {"hr": 74, "ts": T - 0.5},
            {"hr": 73, "temperature": 36.9, "ts": T + 0.5},
        ],
    ),
]


def started(path):
    file = read_config(path)
    models = file.build()
    return Router(file.spec, models), Engine(models), models


def test_every_device_payload_is_read_by_config_alone():
    router, engine, models = started(HERE / "devices.yaml")
    messages = lines((HERE / "device-payloads.jsonl").read_text())
    for message, expected in zip(messages, EXPECTED, strict=True):
        topic = message["topic"]
        inputs = router.route(topic, message["payload"].encode(), Kind.READING)
        if expected is None:
            assert inputs == [], topic
            continue
        assert sum(topic_matches_sub(each, topic) for each in router.filters) == 1
        (only,), (stream, reading) = inputs, expected
        if reading == DOWN:
            reading = dict.fromkeys(models["home"].reading_keys, False)
        assert (only.stream, json.loads(only.payload)) == (stream, reading)
        outcome = engine.take(only.kind, only.model, stream, reading, T + 20.0)
        engine.flush()
        assert not outcome.errors
        assert outcome.results or only.kind == Kind.AVAILABILITY


def router_of(*sources, **keys):
    spec = ConfigSpec.model_validate({"models": {"m": PATIENT | {"sources": list(sources)}}} | keys)
    return Router(spec, build_models(spec))


def routed(source, payload, topic="t/s"):
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    inputs = router_of({"topic": "t/{stream}"} | source).route(topic, body, Kind.READING)
    return [
        (each.stream, each.payload.split()[0] if each.kind == REFUSED else json.loads(each.payload))
        for each in inputs
    ]


def test_a_source_with_only_a_topic_reads_as_the_in_topic_does():
    assert routed({}, 70) == [("s", {"hr": 70})]
    assert routed({}, {"hr": 0, "ts": 5, "id": 1}) == [("s", {"hr": 0, "ts": 5})]
    assert routed({}, [{"hr": 1}, {"other": 2}, {"hr": 3}]) == [("s", [{"hr": 1}, {"hr": 3}])]


def test_records_go_to_their_own_streams_and_share_the_envelope():
    source = {"topic": "t/+", "records": "tags", "stream_from": "id", "value": "v", "time": "at"}
    payload = {"at": 9, "tags": [{"id": 1, "v": 70}, {"id": "b", "v": 71, "at": 8}, {"v": 72}, 5]}
    assert routed(source, payload) == [("1", {"hr": 70, "ts": 9}), ("b", {"hr": 71, "ts": 8})]


@pytest.mark.parametrize(
    "payload", [{"other": 1}, {"a": "text"}, {"a": [1]}, [], "up", None, b"", b"\xff\xd8", b'{"x":']
)
def test_a_message_with_nothing_for_us_is_no_error(payload):
    assert routed({"values": {"hr": "a.b"}}, payload) == []
    assert routed({"values": {"hr": "abs(a.b)"}}, payload) == []


def test_a_broken_message_that_was_for_us_is_an_error():
    assert routed({"values": {"hr": "a.b"}}, b'{"a": {"b": 7') == [("s", b"bad_json")]
    assert routed({"sensor": "hr"}, b"7" * 2_000_000) == [("s", b"too_large")]
    assert routed({"time": "t", "clock": {}}, {"hr": 1, "t": "noon"}) == [("s", b"bad_stamp")]
    assert routed({"format": "senml"}, [{"n": 5, "v": 1}]) == [("s", b"bad_reading")]
    unnamed = {"topic": "t/+", "stream_from": "id"}
    assert routed(unnamed, {"id": {}, "hr": 1}) == [("", b"bad_name")]


def test_the_daemon_never_consumes_its_own_output():
    router = router_of({"topic": "{stream...}", "sensor": "hr"}, home_assistant=True)
    assert router.filters == ["#"]
    ours = ["out/m/s", "alert/m/s", "error/m/s", "error", "status", "ha/m/s", "marker/x"]
    topics = [f"streamfilter/{each}" for each in ours]
    for topic in [*topics, "homeassistant/device/streamfilter/x/config"]:
        assert router.route(topic, b"70", Kind.READING) == []
    assert len(router.route("streamfilter/in/m/s", b"70", Kind.READING)) == 1
    assert len(router.route("streamfilter/outside", b"70", Kind.READING)) == 1


def test_subscriptions_cover_every_source_and_never_overlap():
    rng = np.random.default_rng(0)
    topics = ["/".join(t) for n in range(1, 5) for t in itertools.product("abc", repeat=n)]
    for _ in range(60):
        wanted = [
            "/".join([*rng.choice([*"ab+"], rng.integers(1, 4)), *["#"] * (rng.random() < 0.2)])
            for _ in range(4)
        ]
        filters = disjoint(wanted)
        for topic in topics:
            needed = any(topic_matches_sub(each, topic) for each in wanted)
            assert needed <= sum(topic_matches_sub(each, topic) for each in filters) <= 1
    assert disjoint(["a/+", "a/+/b", "c/#"]) == ["a/+", "a/+/b", "c/#"]


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ({"topic": "a/b"}, "names no stream"),
        ({"topic": "a/{room}"}, "unknown part in braces"),
        ({"topic": "a/#/{stream}"}, "not a topic filter"),
        ({"topic": "{stream}", "stream": "s"}, "names the stream twice"),
        ({"topic": "{stream}", "value": "a:0"}, "not a JMESPath expression"),
        ({"topic": "{stream}", "value": "a[1:2] || abz(a)"}, "Did you mean 'abs'"),
        ({"topic": "{stream}", "clock": {"format": "%d %d"}}, "is not a format"),
        ({"topic": "{stream}", "values": {"hrr": "a"}}, "Did you mean 'hr'"),
        ({"topic": "streamfilter/out/m/{stream}"}, "the daemon's own"),
    ],
)
def test_mistakes_in_sources_are_named(source, complaint):
    with pytest.raises((SpecError, ValidationError), match=complaint):
        router_of(source)


@pytest.mark.parametrize(
    ("name", "interval", "count"),
    [("washing-machine", 10, 30_000), ("room-presence", 5, 3000), ("bedside", 1, 3000)],
)
def test_each_example_follows_its_simulated_devices(name, interval, count):
    router, engine, models = started(CONFIGS / f"{name}.yaml")
    (model,) = models.values()
    # A patient can stay stable for days, so this one follows the demo's quicker course.
    source = Hmm("patient", demo_config().models["patient"]) if name == "bedside" else model
    encoder, right, seen = PayloadEncoder(model), [], set()
    stream = (encoder.streams or ["bed-4"])[0]
    for sample in itertools.islice(
        Simulator(source).stream(np.random.default_rng(3), NOW, interval), count
    ):
        for topic, payload, _ in encoder.messages(stream, sample.reading, sample.ts, interval):
            assert not topic.startswith("streamfilter")
            (each,) = router.route(topic, payload, Kind.READING)
            outcome = engine.take(
                each.kind, each.model, stream, json.loads(each.payload), sample.ts
            )
            assert (each.stream, outcome.errors) == (stream, [])
        seen.add(sample.state)
        right.append((outcome, sample.state))
    raised = {alert.alert for alert in engine.flush()}
    assert np.mean([each.results[0].state == state for each, state in right]) > 0.9
    assert len(seen) >= 3
    assert set(model.risks) <= raised <= set(model.spec.alerts)
