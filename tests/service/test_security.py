"""TLS, credentials, refusals and the shipped ACL, on a real mosquitto."""

import shutil
import subprocess

import pytest

from tests.brokers import Client, Daemon, Mosquitto
from tests.end_to_end.chaos import MODEL
from tests.support import ROOT, free_port, missing_program, write_config

PASSWORD = "correct-horse"


def call(program, *args, folder):
    path = shutil.which(program) or missing_program(program)
    subprocess.run([path, *args], cwd=folder, check=True, capture_output=True)


def answers(client):
    client.publish("streamfilter/in/m/s", 1)
    return client.expect("streamfilter/out/m/s")[0]["step"] == 1


def test_tls_verifies_the_broker_and_shows_our_certificate(tmp_path):
    key = ["req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "subjectAltName=IP:127.0.0.1"]
    signed += ["-addext", "basicConstraints=CA:FALSE"]  # Python 3.13 verifies strictly
    authority = ["-addext", "keyUsage=keyCertSign"]
    for name, more in (("ca", authority), ("broker", signed), ("us", signed)):
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        call("openssl", *key, *files, *more, folder=tmp_path)
    port = free_port()
    listener = (
        f"listener {port} 127.0.0.1\ncafile {tmp_path}/ca.pem\ncertfile {tmp_path}/broker.pem\n"
        f"keyfile {tmp_path}/broker.key\nrequire_certificate true"
    )
    ours = {"cert_file": "us.pem", "key_file": "us.key"}
    with Mosquitto(tmp_path, listener) as broker, Client(broker.port) as client:
        for host, files, complaint in (
            ("127.0.0.1", ours, "certificate verify failed"),
            ("localhost", ours | {"ca_file": "ca.pem"}, "Hostname mismatch"),
        ):
            config = write_config(tmp_path, {"m": MODEL}, mqtt=files)
            with Daemon(config, f"mqtts://{host}:{port}", tmp_path, wait=False) as daemon:
                daemon.await_log(complaint)
        with Daemon(config, f"mqtts://127.0.0.1:{port}", tmp_path):
            assert answers(client)
            client.publish("streamfilter/in/m/big", [{"x": 1}] * 5000)
            assert len(client.expect("streamfilter/out/m/big")[0]) == 5000


def test_websockets(tmp_path):
    port = free_port()
    broker = Mosquitto(
        tmp_path, f"listener {port} 127.0.0.1\nprotocol websockets\nsocket_domain ipv4"
    )
    try:
        broker.start()
    except AssertionError:
        if "Websockets support not available" not in broker.log:
            raise
        missing_program("a mosquitto with websockets")
    config = write_config(tmp_path, {"m": MODEL})
    try:
        with Daemon(config, f"ws://127.0.0.1:{port}", tmp_path), Client(broker.port) as client:
            assert answers(client)
    finally:
        broker.kill()


@pytest.fixture
def guarded(tmp_path):
    (tmp_path / "passwords").touch(mode=0o600)
    for user in ("streamfilter", "s", "viewer"):
        call("mosquitto_passwd", "-b", "passwords", user, PASSWORD, folder=tmp_path)
    rules = f"password_file {tmp_path}/passwords\nacl_file {ROOT}/deploy/mosquitto/acl"
    with Mosquitto(tmp_path, base=rules) as broker:
        yield broker


def test_the_example_acl_lets_each_user_do_its_part(guarded, tmp_path):
    def user(name):
        return Client(guarded.port, prepare=lambda paho: paho.username_pw_set(name, PASSWORD))

    (tmp_path / "secret").write_text(f"{PASSWORD}\n")
    login = {"username": "streamfilter", "password_file": "secret"}
    config = write_config(tmp_path, {"m": MODEL}, mqtt=login)
    with Daemon(config, guarded.url, tmp_path), user("s") as device, user("viewer") as viewer:
        device.publish("streamfilter/in/m/someone-else", 1)
        device.publish("streamfilter/in/m/s", 1)
        assert viewer.expect("streamfilter/out/m/s")
        assert {topic for topic, _ in viewer.heard} == {
            "streamfilter/status",
            "streamfilter/out/m/s",
        }


@pytest.mark.parametrize(
    ("user", "password", "complaint"),
    [
        ("streamfilter", "wrong-guess", "the broker refused us: Not authorized"),
        ("viewer", PASSWORD, "refused a message on streamfilter/status: Not authorized"),
    ],
)
def test_a_refusal_is_reported_with_its_cause_and_no_secret(
    guarded, tmp_path, user, password, complaint
):
    url = guarded.url.replace("//", "//nobody:in-the-url@")
    config = write_config(tmp_path, {"m": MODEL}, broker=url)
    login = {"STREAMFILTER_USERNAME": user, "STREAMFILTER_PASSWORD": password}
    with Daemon(config, url, tmp_path, env=login, wait=False) as daemon:
        daemon.await_log(complaint)
    everything = daemon.log.encode() + b"".join(p.read_bytes() for p in daemon.state.iterdir())
    assert password.encode() not in everything and b"in-the-url" not in everything


@pytest.mark.parametrize("version", ["5", "3.1.1"])
def test_a_result_too_large_for_the_broker_does_not_block_the_rest(tmp_path, version):
    config = write_config(tmp_path, {"m": MODEL}, mqtt={"version": version})
    with (
        Mosquitto(tmp_path, "max_packet_size 20000") as broker,
        Daemon(config, broker.url, tmp_path) as daemon,
        Client(broker.port) as client,
    ):
        client.publish("streamfilter/in/m/big", [1] * 500)
        assert answers(client)
        daemon.await_log("refused a message on streamfilter/out/m/big")
