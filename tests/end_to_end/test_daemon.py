"""The daemon as its users meet it, through a real mosquitto."""

import json
import re
import signal

import pytest

from tests.brokers import Client, Daemon, Mosquitto, until
from tests.support import CONFIGS, cli, lines, recording, weather_model, write_config

UMBRELLA = CONFIGS / "umbrella.yaml"
IN, OUT, ERROR, CMD = (f"streamfilter/{each}" for each in ("in", "out", "error", "cmd"))
MODELS = {
    "weather": weather_model(),
    "chain": {"states": ["sun", "rain"], "prior": [1, 0], "transition": [[0.9, 0.1], [0.3, 0.7]]},
    "stuck": {
        "states": ["a", "b"],
        "transition": [[1, 0], [0, 1]],
        "sensors": {"x": {"type": "gaussian", "mean": [0, 3], "sd": [1, 1]}},
    },
}


@pytest.fixture(scope="module", params=["5", "3.1.1"])
def client(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("daemon")
    config = write_config(folder, MODELS, mqtt={"version": request.param})
    with (
        Mosquitto(folder) as broker,
        Daemon(config, broker.url, folder) as daemon,
        Client(broker.port) as client,
    ):
        assert f"MQTT {request.param})" in daemon.log
        yield client
        assert "Traceback" not in daemon.log


def test_textbook_values(client):
    client.publish(f"{IN}/weather/lab", {"umbrella": True})
    client.publish(f"{IN}/weather/lab", {"umbrella": "TRUE", "temp": None})
    first, second = client.expect(f"{OUT}/weather/lab", 2)
    assert first["filtered"]["rain"] == pytest.approx(0.818, abs=5e-4)
    assert first["predicted"]["1"]["rain"] == pytest.approx(0.627, abs=5e-4)
    assert first["smoothed"] is None
    assert second["filtered"]["rain"] == pytest.approx(0.883, abs=5e-4)
    assert second["smoothed"]["probs"]["rain"] == pytest.approx(0.883, abs=5e-4)
    assert (second["revision"], second["step"], second["epoch"]) == (2, 2, first["epoch"])

    client.publish(f"{IN}/chain/a/b", [{"steps": 1}] * 3)
    (results,) = client.expect(f"{OUT}/chain/a/b")
    assert [each["filtered"]["sun"] for each in results] == pytest.approx([0.9, 0.84, 0.804])


def test_the_exactness_example(client):
    for value in [0] * 300 + [3] * 600:
        client.publish(f"{IN}/stuck/s", {"x": value}, wait=False)
    last = client.expect(f"{OUT}/stuck/s", 900)[-1]
    assert last["state"] == "b"
    assert last["log_likelihood"] == pytest.approx(-2177.737827, abs=1e-6)


BAD = {
    b'{"x": ': "bad_json",
    b"\xff\xfe": "bad_json",
    b"": "bad_json",
    b'{"x": [1]}': "bad_value",
    b'{"x": Infinity}': "bad_value",
    b'{"x": 1e999}': "bad_value",
    b'{"x": 1, "steps": -1}': "bad_steps",
    b'{"x": 1, "steps": 1e30}': "bad_steps",
    b'{"y": 1}': "empty_reading",
    b'{"x": 1, "y": ' + b"[" * 40 + b"]" * 40 + b"}": "too_deep",
    b"[" * 100_000: "too_deep",
    b" " * (2 << 20) + b"1": "too_large",
}


def test_a_bad_message_gets_an_error_and_changes_nothing(client):
    client.publish(f"{IN}/stuck/bad", 1)
    for payload in BAD:
        client.publish(f"{IN}/stuck/bad", payload)
    client.publish(f"{IN}/stuck/bad", b'{"x": NaN}')
    first, second = client.expect(f"{OUT}/stuck/bad", 2)
    errors = client.expect(f"{ERROR}/stuck/bad", len(BAD))
    assert [each["error"] for each in errors] == list(BAD.values())
    assert (second["revision"], second["step"]) == (2, 2)
    assert second["filtered"] == pytest.approx(first["filtered"])


@pytest.mark.parametrize(
    ("topic", "answered_on", "kind"),
    [
        ("wether/x", "wether/x", "unknown_model"),
        ("weather/hail", "weather/hail", "unknown_symbol"),
        ("weather", "weather/_", "bad_name"),
        ("weather/" + "n" * 300, "weather/" + "n" * 64, "bad_name"),
    ],
)
def test_unknown_names(client, topic, answered_on, kind):
    client.publish(f"{IN}/{topic}", {"umbrella": "hail"})
    assert client.expect(f"{ERROR}/{answered_on}")[0]["error"] == kind


def test_the_good_readings_of_an_array_still_count(client):
    client.publish(f"{IN}/stuck/array", b'[{"x": 1}, {"x": -Infinity}, 2]')
    assert [each["step"] for each in client.expect(f"{OUT}/stuck/array")[0]] == [1, 2]
    assert client.expect(f"{ERROR}/stuck/array")[0]["detail"].startswith("reading 1: x:")


def test_a_reading_id_marks_repeats_and_equal_values_do_not(client):
    for reading in [{"x": 1, "reading_id": 7}] * 2 + [{"x": 2, "reading_id": 7}] + [{"x": 1}] * 2:
        client.publish(f"{IN}/stuck/ids", reading)
    results = client.expect(f"{OUT}/stuck/ids", 4)
    assert [each.get("reading_id") for each in results] == [7, 7, None, None]


def test_reset_and_set_open_new_epochs(client):
    client.publish(f"{IN}/weather/bed", {"umbrella": True})
    client.publish(f"{CMD}/weather/bed", {"op": "reset"})
    client.publish(f"{CMD}/weather/bed", {"op": "set", "state": "fog"})
    client.publish(f"{CMD}/weather/bed", {"op": "set", "state": "sun"})
    client.publish(f"{IN}/weather/bed", {"steps": 1})
    first, reset, known, after = client.expect(f"{OUT}/weather/bed", 4)
    assert first["epoch"] < reset["epoch"] < known["epoch"] == after["epoch"]
    assert (reset["filtered"]["rain"], reset["log_likelihood"]) == (0.5, 0)
    assert after["filtered"]["sun"] == pytest.approx(0.7)
    assert client.expect(f"{ERROR}/weather/bed")[0]["error"] == "bad_command"


def test_a_flood_of_errors_is_limited_and_hides_nothing_else(client):
    client.publish(f"{IN}/stuck/flood", ["junk"] * 5000)
    client.publish(f"{IN}/stuck/calm", b"junk")
    assert client.expect(f"{ERROR}/stuck/calm")
    assert 100 < len(client.payloads(f"{ERROR}/stuck/flood")) < 1000


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_status_follows_the_daemon(mosquitto, tmp_path, number):
    with Daemon(UMBRELLA, mosquitto.url, tmp_path) as daemon, Client(mosquitto.port) as client:
        until(lambda: client.payloads("streamfilter/status") == [b"online"])
        assert daemon.stop(number) == (-9 if number == signal.SIGKILL else 0)
        until(lambda: client.payloads("streamfilter/status") == [b"online", b"offline"])
        assert "Traceback" not in daemon.log


def test_it_waits_for_a_broker_and_reports_one_that_forgot_it(tmp_path):
    broker = Mosquitto(tmp_path, base="allow_anonymous true")
    with Daemon(UMBRELLA, broker.url, tmp_path, wait=False) as daemon:
        daemon.await_log("Connection refused")
        for step in (1, 2):
            with broker, Client(broker.port) as client:
                daemon.await_log("online at", step)
                client.publish(f"{IN}/weather/lab", True)
                until(lambda: step in [r["step"] for r in client.expect(f"{OUT}/weather/lab")])  # noqa: B023
        assert daemon.log.count("SESSION LOST") == 1


def test_the_embedded_broker_takes_the_reading_that_it_suggests(tmp_path):
    with Daemon(UMBRELLA, None, tmp_path) as daemon:
        port, topic, payload = re.search(
            r"pub .* -p (\d+) .*-t (\S+) -m '(.*)'", daemon.log
        ).groups()
        with Client(int(port)) as client:
            client.publish(topic, payload)
            assert client.expect(f"{OUT}/weather/first")[0]["step"] == 1
            assert daemon.stop() == 0
        assert "Traceback" not in daemon.log


def test_occupancy_over_mqtt_is_accurate_and_equals_replay(mosquitto, tmp_path):
    path, config = recording("occupancy/datatest.txt"), CONFIGS / "occupancy.yaml"
    header, *rows = (line.replace('"', "").split(",") for line in path.read_text().splitlines())
    readings = [dict(zip(header, row[1:])) for row in rows]
    with Daemon(config, mosquitto.url, tmp_path), Client(mosquitto.port, f"{OUT}/#") as client:
        for reading in readings:
            client.publish(f"{IN}/occupancy/default", json.dumps(reading), wait=False)
        live = client.expect(f"{OUT}/occupancy/default", len(readings))
    right = [(r["state"] == "occupied") == (x["Occupancy"] == "1") for r, x in zip(live, readings)]
    assert sum(right) / len(right) >= 0.977
    for ours, replayed in zip(live, lines(cli("replay", config, path).stdout), strict=True):
        for key in ("filtered", "predicted", "log_likelihood", "step"):
            assert ours[key] == replayed[key]
