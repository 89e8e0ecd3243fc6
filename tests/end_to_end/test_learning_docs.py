"""The tutorial and the sensors' example, run as they are written."""

import json
import os
import re
import shlex
import subprocess
import sys

import streamfilter
from tests.brokers import Client, Daemon
from tests.support import COMMAND, ROOT, lines


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_tutorial_goes_from_a_csv_to_a_running_daemon(tmp_path, mosquitto):
    *preparing, running, sending = blocks("tutorial.md", "sh")
    programs = {"streamfilter": COMMAND, "python": [sys.executable]}
    aliases = "".join(
        f'{name}() {{ {shlex.join(real)} "$@"; }}\n' for name, real in programs.items()
    )
    for block in preparing:
        done = subprocess.run(
            ["bash", "-ec", aliases + block],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": str(ROOT)},
            capture_output=True,
            text=True,
            timeout=240,
        )
        assert done.returncode == 0, done.stderr
    accuracy = {each["method"]: each["accuracy"] for each in lines(done.stdout)}
    assert accuracy["per_sample"] + 0.05 < accuracy["filtered"] < accuracy["smoothed"]

    # The test's own broker and client stand in for port 1883 and mosquitto's programs.
    config = tmp_path / running.removeprefix("streamfilter run ").strip()
    listening, topic = re.findall(r"-t '?([^\s']+)", sending)
    printing = 'mosquitto_sub() { :; }; mosquitto_pub() { echo "$4"; }\n'
    payloads = subprocess.check_output(["bash", "-ec", printing + sending], text=True).splitlines()
    with Daemon(config, mosquitto.url, tmp_path), Client(mosquitto.port, listening) as client:
        for payload in payloads:
            client.publish(topic, payload)
        results = client.expect(topic.replace("/in/", "/out/"), len(payloads))
    assert json.loads(payloads[0]) == json.loads(payloads[-1])
    assert [each["state"] for each in results] == ["idle", "wash", "wash", "wash"]


def test_the_sensors_example_takes_a_reading(tmp_path):
    (tmp_path / "machine.yaml").write_text(*blocks("sensors.md", "yaml"))
    stream = streamfilter.load(tmp_path / "machine.yaml").models["machine"].stream()
    reading = {"door": "shut", "heat": "HIGH", "noise": 68, "watts": 310, "counter": 9, "ax": 1}
    assert stream.update(reading | {"camera": {"idle": 0.4, "busy": 0.6}}).state == "busy"
