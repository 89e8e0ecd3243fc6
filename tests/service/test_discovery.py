"""Discovery, by Home Assistant's rules, and the daemon's feeds over a real broker."""

import json
import re

import pytest

from streamfilter.config.load import build_models
from streamfilter.config.schema import ConfigSpec
from streamfilter.service.discovery import Discovery, slug
from streamfilter.service.outputs import Outputs
from streamfilter.service.reports import Handled, Report
from streamfilter.service.stats import Stats
from streamfilter.stream.inputs import Input, Kind
from tests.brokers import Client, Daemon, Mosquitto, until
from tests.online.rig import NOW, PATIENT, Rig
from tests.support import write_config

WATCHED = PATIENT | {"alerts": {"fast": {"when": "ill"}}, "publish": {"retain": True}}


def outputs_of(model, **keys):
    spec = ConfigSpec.model_validate({"models": {"m": model}} | keys)
    return Outputs(spec, build_models(spec), Stats())


def test_names_that_slug_alike_keep_their_own_ids():
    names = [("a b", "c"), ("a", "b c"), ("a_b", "c"), ("A-b", "c"), ("台所", "c"), ("居間", "c")]
    ids = {slug(*each) for each in names}
    assert len(ids) == len(names)
    assert all(re.fullmatch("[A-Za-z0-9_-]+", each) for each in ids)


def test_a_result_from_before_a_reload_may_lack_a_new_group():
    discovery = outputs_of(PATIENT | {"groups": {"bad": ["ill"]}}, home_assistant=True).discovery
    state = json.loads(discovery.state(Rig(PATIENT).send(hr=70))[1])
    assert (state["state"], state[f"group_{slug('bad')}"]) == ("well", None)


def test_entities_follow_home_assistants_rules():
    odd = "{{ 1 }}'\""
    keys = WATCHED | {"states": ["None", odd], "dwell": 60, "alerts": {odd: {"when": odd}}}
    discovery: Discovery = outputs_of(keys, home_assistant=True).discovery
    topic, payload, _ = discovery.announce("m", "hall/µ 1")
    entities = json.loads(payload)["components"]
    state = json.loads(discovery.state(Rig(keys).send(hr=70))[1])
    assert re.fullmatch(r"homeassistant/device/[\w-]+/[\w-]+/config", topic, re.ASCII)
    assert entities["state"]["device_class"] == "enum"
    assert not {"unit_of_measurement", "state_class"} & entities["state"].keys()
    assert state["state"] == entities["state"]["options"][0] != "None"
    assert state.keys() == entities.keys() - {"ack"}
    for key, entity in entities.items():
        topics = [each["topic"] for each in entity["availability"]]
        assert (topics == ["streamfilter/status"]) == (entity["platform"] != "sensor")
        assert re.findall(r"value_json\.(\w+) ", entity.get("value_template", "")) in ([key], [])
        assert odd not in entity.get("value_template", "")


def publications(outputs, *inputs):
    rig, handled = Rig(WATCHED), []
    for kind, data in inputs:
        outcome = rig.engine.take(kind, "m", "s", data, NOW)
        handled.append(Handled(Input(kind, "m", "s", b""), data, outcome))
    forgotten = [("m", name) for name in rig.bank.sequencer.epochs.forgotten]
    return outputs.publications(Report(NOW, handled, rig.engine.flush(), forgotten))


def test_discovery_and_retain_are_off_by_default():
    ((topic, _, retain),) = publications(outputs_of(PATIENT), (Kind.READING, 70))
    assert (topic, retain) == ("streamfilter/out/m/s", False)


@pytest.mark.parametrize(("again", "left"), [([], 0), ([(Kind.READING, 70)], 3)])
def test_forget_leaves_nothing_retained_from_before_it(again, left):
    inputs = [(Kind.READING, 140), (Kind.COMMAND, {"op": "forget"}), *again]
    sent = publications(outputs_of(WATCHED, home_assistant=True), *inputs)
    retained = {topic: payload for topic, payload, retain in sent if retain}
    assert len(retained) == 7
    assert len([payload for payload in retained.values() if payload]) == left
    assert not any(b'"state":"ill"' in payload for payload in retained.values())


def test_a_device_is_read_watched_and_rediscovered_over_a_broker(tmp_path):
    sources = [
        {"topic": "ward/{stream}/ecg", "values": {"hr": "beats"}},
        {"topic": "ward/+/ecg", "stream": "none", "values": {"hr": "absent"}},
        {"topic": "ward/{stream}/status", "availability": True},
    ]
    model = WATCHED | {"sources": sources, "stale_after": "1h", "heartbeat": 0.2}
    config = write_config(tmp_path, {"m": model}, home_assistant=True)
    device = f"homeassistant/device/streamfilter/{slug('streamfilter', 'm', 'bed')}/config"
    with (
        Mosquitto(tmp_path, "persistence false") as broker,
        Daemon(config, broker.url, tmp_path) as daemon,
    ):
        with Client(broker.port, "#") as client:
            client.publish("ward/bed/ecg", {"beats": 140})
            assert client.expect("streamfilter/out/m/bed", 2)[1]["heartbeat"]
            client.expect(device)
            client.publish("homeassistant/status", "online")
            client.expect(device, 2)
            daemon.kill()
            daemon.start()
            client.publish("ward/bed/status", "Offline")
            until(lambda: b"stale" in client.payloads("streamfilter/alert/m/bed")[-1])
            alerts = client.expect("streamfilter/alert/m/bed")
            assert [alert["alert"] for alert in alerts] == ["fast", "stale"]
        broker.kill()
        broker.start()
        with Client(broker.port, "#") as client:
            client.expect(device)
            state = client.expect("streamfilter/ha/m/bed")[-1]
            assert (state["stale"], state[f"alert_{slug('fast')}"]) == (True, True)
            assert client.payloads("streamfilter/status") == [b"online"]
            client.publish("ward/bed/ecg", {"beats": 70})
            assert client.expect("streamfilter/alert/m/bed", 2)[1]["event"] == "cleared"
