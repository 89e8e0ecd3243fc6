"""A ROS bridge's messages through the daemon, as docs/robots.md maps them, across a crash."""

import csv
import io
import itertools
import json
import re
import time

import numpy as np
import pytest

from streamfilter.common.document import Document
from streamfilter.common.errors import Rejected
from streamfilter.robot.simulator import wander
from tests.brokers import Client, Daemon
from tests.robot.floors import room, run
from tests.support import CONFIGS, ROOT, cli, hmm, write_config


def documented_model():
    section = (ROOT / "docs/robots.md").read_text().partition("## ROS")[2]
    keys = Document(re.search(r"```yaml\n(.*?)```", section, re.S)[1]).data["models"]["robot"]
    keys["grid"]["map"] = str(CONFIGS / keys["grid"]["map"])
    return keys


def as_ros(reading):
    seconds, fraction = divmod(reading["ts"], 1)
    header = {"stamp": {"sec": int(seconds), "nanosec": round(fraction * 1e9)}, "frame_id": "base"}
    if "scan" in reading:
        return "ros/r1/scan", {"header": header, "range_max": 12.0, **reading["scan"]}
    twist = {"linear": {"x": reading["v"], "y": 0}, "angular": {"x": 0, "z": reading["w"]}}
    return "ros/r1/odom", {"header": header, "twist": {"twist": twist}}


def test_bridged_topics_give_the_same_pose_across_a_kill(mosquitto, tmp_path):
    keys, start = documented_model(), int(time.time()) - 10
    readings = []
    for each in itertools.islice(wander(hmm(**keys), np.random.default_rng(0), start, 0.125), 30):
        readings += [{key: each[key] for key in ("ts", *part)} for part in (("v", "w"), ("scan",))]
    config, topic = write_config(tmp_path, {"robot": keys}), "streamfilter/out/robot/r1"
    with Client(mosquitto.port, topic) as client, Daemon(config, mosquitto.url, tmp_path) as daemon:
        for count, reading in enumerate(readings):
            if count == 31:
                client.expect(topic, count)
                daemon.kill()
                daemon.start()
            client.publish(*as_ros(reading))
        while (last := client.expect(topic, len(readings))[-1])["revision"] < len(readings):
            client.expect(topic, len(client.payloads(topic)) + 1)
    assert last["pose"] == pytest.approx(run(hmm(**keys), readings)[-1].pose, abs=1e-9)
    assert not last["lost"]


def test_ros_stamps_in_either_spelling():
    for stamp in {"sec": 7, "nanosec": 50_000_000}, {"secs": 7, "nsecs": 50_000_000}:
        assert run(room(), [{"ts": stamp, "v": 0}])[0].ts == 7.05
    with pytest.raises(Rejected, match="nanosec"):
        run(room(), [{"ts": {"sec": 7}, "v": 0}])


def test_a_grids_csv_has_no_column_for_each_state():
    config = CONFIGS / "robot-demo.yaml"
    simulated = cli("simulate", config, "--count", 20, "--format", "csv").stdout
    output = cli("replay", config, "-", "--format", "csv", stdin=simulated).stdout
    truth, result = (list(csv.DictReader(io.StringIO(text)))[-1] for text in (simulated, output))
    assert len(result) < 50 and len(json.loads(result["filtered"])) == 16
    assert float(result["pose.x"]) == pytest.approx(float(truth["true_x"]), abs=0.3)
