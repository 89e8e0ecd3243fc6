"""A real daemon that is stopped, held up or behind, or whose clock is set."""

import json
import signal
import time
import urllib.request

import pytest

from streamfilter.service import listening
from streamfilter.service.listening import Listening
from streamfilter.service.mqtt.inbox import Delivery
from tests.brokers import Client, Daemon, until
from tests.online.rig import PATIENT
from tests.service.store.test_store import Rig
from tests.support import free_port, write_config

HR = PATIENT["sensors"]["hr"]
IN, OUT, ALERT = (f"streamfilter/{branch}/m/s" for branch in ("in", "out", "alert"))
# The daemon's `time.time` is moved by the number in a file.
STEPPING = """
import os, time
true = time.time
time.time = lambda: true() + int(os.readlink(os.environ["CLOCK_STEP"]))
"""


def events(client):
    return [(each["alert"], each["event"]) for each in map(json.loads, client.payloads(ALERT))]


def feed(client, seconds, stamped=True, **values):
    for _ in range(int(10 * seconds)):
        client.publish(IN, values | ({"ts": time.time()} if stamped else {}), qos=0, wait=False)
        time.sleep(0.1)


@pytest.mark.parametrize("how", ["held up", "stopped", "killed"])
def test_downtime_makes_nothing_stale_and_ends_no_hold(how, mosquitto, tmp_path):
    sensors = {"hr": HR | {"hold": {"for": 3, "then": 140}}}
    keys = PATIENT | {"sensors": sensors, "period": 0.2, "stale_after": 3, "heartbeat": 0.5}
    config = write_config(tmp_path, {"m": keys})
    with Client(mosquitto.port) as client, Daemon(config, mosquitto.url, tmp_path) as daemon:
        feed(client, 0.5, hr=70)
        client.expect(OUT, 5)
        if how == "held up":
            daemon.process.send_signal(signal.SIGSTOP)
            time.sleep(4)
            daemon.process.send_signal(signal.SIGCONT)
        else:
            daemon.stop(signal.SIGTERM if how == "stopped" else signal.SIGKILL)
            time.sleep(3)
            daemon.start()
        seen = len(client.payloads(OUT))
        first = json.loads(until(lambda: client.payloads(OUT)[seen + 1 :])[0])
        assert (first["state"], events(client)) == ("well", [])
        until(lambda: events(client) == [("stale", "raised")])  # the sensor did die meanwhile


def test_a_broker_that_hangs_makes_nothing_stale(mosquitto, tmp_path):
    config = write_config(tmp_path, {"m": PATIENT | {"stale_after": 3}})
    with Client(mosquitto.port) as client, Daemon(config, mosquitto.url, tmp_path):
        feed(client, 0.5, hr=70)
        client.expect(OUT, 5)
        mosquitto.process.send_signal(signal.SIGSTOP)
        time.sleep(6)
        mosquitto.process.send_signal(signal.SIGCONT)
        time.sleep(0.5)
        feed(client, 1, hr=70)
        client.expect(OUT, 15)
        assert events(client) == []


@pytest.mark.parametrize(("step", "stamped"), [(-3600, True), (3600, True), (-3600, False)])
def test_timers_run_on_through_a_step_of_the_machines_clock(step, stamped, mosquitto, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(STEPPING)
    (link := tmp_path / "step").symlink_to("0")
    keys = PATIENT | {"stale_after": 3, "alerts": {"fast": {"when": "ill", "for": 0.5}}}
    env = {"PYTHONPATH": str(tmp_path), "CLOCK_STEP": str(link)}
    config = write_config(tmp_path, {"m": keys})
    with (
        Client(mosquitto.port) as client,
        Daemon(config, mosquitto.url, tmp_path, env=env) as daemon,
    ):
        feed(client, 0.5, stamped, hr=70)
        (tmp_path / "next").symlink_to(str(step))
        (tmp_path / "next").replace(link)
        feed(client, 1.5, stamped, hr=140)
        until(lambda: len(events(client)) == 2)
        assert events(client) == [("fast", "raised"), ("stale", "raised")]
        assert client.payloads("streamfilter/error/m/s") == []
        assert daemon.log.count("the machine's clock has stepped") == 1


def test_a_fault_reaches_metrics_and_home_assistant_and_outlasts_a_kill(mosquitto, tmp_path):
    config, port = write_config(tmp_path, {"m": PATIENT}, home_assistant=True), free_port()
    labels = '{kind="unexplained",model="m",sensor="hr"} 1.0'

    def metrics():
        return urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics").read().decode()

    def shown():
        state = json.loads(client.payloads("streamfilter/ha/m/s")[-1])
        return [value for key, value in state.items() if key.startswith("fault_hr")]

    with (
        Client(mosquitto.port) as client,
        Daemon(config, mosquitto.url, tmp_path, f"127.0.0.1:{port}") as daemon,
    ):
        client.publish(IN, [{"hr": 900}] * 8)
        client.expect(ALERT)
        assert f"streamfilter_faults_raised_total{labels}" in metrics()
        client.publish(IN, {"hr": 900})
        client.expect(OUT, 2)
        daemon.kill()
        daemon.start()
        until(lambda: f"streamfilter_faults{labels}" in metrics())
        assert (shown(), events(client)) == (["unexplained"], [("hr:unexplained", "raised")])


def test_only_a_lag_that_grows_is_an_outage(tmp_path, monkeypatch):
    rig, now, queue = Rig(tmp_path), 0.0, []
    monkeypatch.setattr(listening, "steady_time", lambda: now)
    monkeypatch.setattr(listening.time, "time", lambda: 1e9 + now)
    listener = Listening(rig.processor, "marker")

    def unheard_after(seconds, lag, waited=0.0):
        nonlocal now
        for _ in range(10 * seconds):
            now += 0.1
            listener.now()
            while queue and queue[0][0] <= now - lag:
                listener.receive(Delivery("marker", queue.pop(0)[1], 1, False, False))
            queue.extend((now, payload) for _, payload, _ in listener.markers(waited))
        return rig.processor.journal.host.unheard if rig.processor.journal.host else 0

    assert (unheard_after(60, 0, waited=0.09), queue) == (0, [])
    assert unheard_after(60, 0.2) == 0
    assert 28 <= (behind := unheard_after(60, 30)) <= 31
    assert unheard_after(600, 30) == unheard_after(60, 0) == behind
    rig.close()
