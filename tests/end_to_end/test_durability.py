"""Crashes, reloads, commands and recordings, on a real mosquitto and a real disk."""

import resource
import signal
import stat

import pytest

from tests.brokers import Client, Daemon, until
from tests.end_to_end.chaos import MODEL, survive
from tests.support import cli, lines, write_config

IN, OUT, CMD, ERROR = (f"streamfilter/{each}/m" for each in ("in", "out", "cmd", "error"))


@pytest.fixture
def config(tmp_path):
    return write_config(tmp_path, {"m": MODEL})


@pytest.fixture
def client(mosquitto):
    with Client(mosquitto.port) as client:
        yield client


def step(client, stream, number):
    """Wait for the result with this step, and return it."""

    def found():
        return [each for each in client.expect(f"{OUT}/{stream}") if each["step"] == number]

    return until(found, f"step {number}", 60)[-1]


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_kills_cuts_and_broker_restarts_change_nothing(tmp_path, version):
    assert survive(tmp_path, kills=3, version=version)["readings"] >= 500


def test_a_retained_reading_only_seeds_and_a_retained_command_is_ignored(
    mosquitto, client, config, tmp_path
):
    client.publish(f"{IN}/s", 1, retain=True)
    client.publish(f"{CMD}/s", {"op": "reset"}, retain=True)
    for number in (2, 3):
        with Daemon(config, mosquitto.url, tmp_path):
            client.publish(f"{IN}/s", 1)
            assert step(client, "s", number)["revision"] == number
    assert len({each["epoch"] for each in client.expect(f"{OUT}/s")}) == 1


def test_a_command_retained_while_the_daemon_runs_is_refused(mosquitto, client, config, tmp_path):
    with Daemon(config, mosquitto.url, tmp_path):
        client.publish(f"{IN}/s", 1)
        client.publish(f"{CMD}/s", {"op": "reset"}, retain=True)
        client.publish(f"{IN}/s", 1)
        assert step(client, "s", 2)["revision"] == 2
    assert "retained" in client.expect(f"{ERROR}/s")[0]["detail"]


def test_forget_erases_a_stream_from_disk_and_from_the_broker(mosquitto, client, config, tmp_path):
    def traces(text):
        return sum(path.read_bytes().count(text) for path in daemon.state.iterdir())

    with Daemon(config, mosquitto.url, tmp_path) as daemon:
        client.publish(f"{IN}/patient-42", {"x": 1}, retain=True)
        client.publish(f"{IN}/other", 1)
        before = step(client, "patient-42", 1)
        daemon.stop()  # now it has a snapshot too
        daemon.start()
        client.publish(f"{IN}/patient-42", {"x": 1, "note": "a secret"})
        step(client, "patient-42", 2)
        assert traces(b"patient-42") and traces(b"a secret")
        client.publish(f"{CMD}/patient-42", {"op": "forget"})
        until(lambda: not traces(b"patient-42") and not traces(b"a secret"), "erasure", 20)
        daemon.kill()
        daemon.start()
        client.heard.clear()
        client.publish(f"{IN}/patient-42", 1)
        client.publish(f"{IN}/other", 1)
        assert step(client, "other", 2)
        (after,) = client.expect(f"{OUT}/patient-42")
        assert after["step"] == 1 and after["epoch"] > before["epoch"]
        with Client(mosquitto.port, f"{IN}/#") as newcomer:
            newcomer.publish(f"{IN}/other", 1)
            assert newcomer.expect(f"{IN}/other") and not newcomer.payloads(f"{IN}/patient-42")
    for path in [daemon.state, *daemon.state.iterdir()]:
        assert not stat.S_IMODE(path.stat().st_mode) & 0o077, path


def test_reload(mosquitto, client, config, tmp_path):
    def reload(models, message, times=1, **keys):
        write_config(tmp_path, models, **keys)
        daemon.process.send_signal(signal.SIGHUP)
        daemon.await_log(message, times)

    still = MODEL | {"transition": [[1, 0, 0], [0, 1, 0], [0, 0, 1]], "lag": 7}
    with Daemon(config, mosquitto.url, tmp_path) as daemon:
        client.publish(f"{IN}/s", 2)
        first = step(client, "s", 1)

        reload({"m": MODEL | {"lagg": 1}}, "the old config stays in force")
        reload({"m": MODEL}, "cannot record in", record={"folder": "config.yaml/recording"})
        client.publish(f"{IN}/s", 2)
        second = step(client, "s", 2)
        assert second["fingerprint"] == first["fingerprint"]

        reload({"m": still}, "INFO reloaded")
        client.publish(f"{IN}/s", {"steps": 1})
        third = step(client, "s", 3)
        assert third["filtered"] == pytest.approx(second["filtered"], abs=1e-15)
        assert third["epoch"] == first["epoch"] and third["fingerprint"] != first["fingerprint"]

        reload({"m": still | {"states": ["x", "y", "z"]}}, "INFO reloaded", 2)
        client.publish(f"{IN}/s", {"steps": 1})
        fresh = client.expect(f"{OUT}/s", 4)[-1]
        assert (fresh["restarted"], fresh["step"]) == ("states changed", 1)
        assert fresh["epoch"] > first["epoch"]


def test_a_journal_is_replayed_under_the_model_that_wrote_it(mosquitto, client, config, tmp_path):
    with Daemon(config, mosquitto.url, tmp_path):
        client.publish(f"{IN}/s", 2)
        before = step(client, "s", 1)
    other = {"x": {"type": "gaussian", "mean": [2, 1, 0], "sd": [1, 1, 1]}}
    write_config(tmp_path, {"m": MODEL | {"sensors": other}})
    with Daemon(config, mosquitto.url, tmp_path):
        client.publish(f"{IN}/s", {"steps": 1})
        assert step(client, "s", 2)["filtered"] == pytest.approx(before["predicted"]["1"])


def test_a_full_disk_stops_the_daemon_and_loses_nothing(mosquitto, client, config, tmp_path):
    with Daemon(config, mosquitto.url, tmp_path) as daemon:
        if not hasattr(resource, "prlimit"):
            pytest.skip("limiting another process's files needs Linux")
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (200_000, 200_000))
        for _ in range(100):
            client.publish(f"{IN}/s", {"x": 1, "padding": "." * 10_000})
        assert daemon.process.wait(60) == 1
        assert "disk is not full" in daemon.log and "Traceback" not in daemon.log
        assert len(client.payloads(f"{OUT}/s")) < 100
        daemon.start()
        client.publish(f"{IN}/s", {"x": 1, "reading_id": "last"})
        assert step(client, "s", 101)["reading_id"] == "last"


def test_a_second_daemon_on_the_same_folder_is_refused(mosquitto, config, tmp_path):
    with Daemon(config, mosquitto.url, tmp_path) as daemon:
        second = cli("run", config, "--broker", mosquitto.url, "--state-dir", daemon.state)
    assert second.returncode == 1 and "in use by another streamfilter" in second.stderr


def test_more_than_the_inbox_holds_is_sent_again_and_counted_once(
    mosquitto, client, config, tmp_path
):
    with Daemon(config, mosquitto.url, tmp_path) as daemon:
        daemon.process.send_signal(signal.SIGSTOP)
        for _ in range(150):
            client.publish(f"{IN}/s", b'{"x": 1, "padding": "%s"}' % (b"." * 1_000_000))
        daemon.process.send_signal(signal.SIGCONT)
        client.publish(f"{IN}/s", {"x": 1, "reading_id": "last"})
        assert step(client, "s", 151)["reading_id"] == "last"
        assert sum(path.stat().st_size for path in daemon.state.iterdir()) < 100e6


def test_replaying_a_recording_gives_the_live_results(mosquitto, client, tmp_path):
    config = write_config(tmp_path, {"m": MODEL}, record={"folder": "recording"})
    with Daemon(config, mosquitto.url, tmp_path) as daemon:
        for index, reading in enumerate([1, {"x": 2, "steps": 3}, {"x": 0, "stream": "own"}] * 2):
            client.publish(f"{IN}/s", reading)
            if index == 2:
                step(client, "s", 5)
                daemon.kill()
                daemon.start()
                client.publish(f"{CMD}/s", {"op": "reset"})
        until(lambda: client.expect(f"{OUT}/s")[-1]["revision"] == 7)
    live = list({each["revision"]: each for each in client.expect(f"{OUT}/s")}.values())
    assert lines(cli("replay", config, *(tmp_path / "recording").iterdir()).stdout) == live
