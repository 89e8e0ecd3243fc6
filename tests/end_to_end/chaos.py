"""Kill the daemon, restart the broker and cut the connection under load; then check every result.

python -m tests.end_to_end.chaos [KILLS] [SEED] [MQTT VERSION]
"""

import contextlib
import json
import random
import socket
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from pathlib import Path

import streamfilter
from tests.brokers import Client, Daemon, Mosquitto, until
from tests.support import write_config

STREAMS = 50
BACKLOG = 5000  # unanswered readings: enough that the daemon is never idle
MODEL = {
    "states": ["a", "b", "c"],
    "transition": [[0.9, 0.1, 0], [0, 0.8, 0.2], [0.1, 0, 0.9]],
    "sensors": {"x": {"type": "gaussian", "mean": [0, 1, 2], "sd": [1, 1, 1]}},
    "lag": 4,
}


class Cable:
    """A TCP relay that can be cut, losing whatever was on its way."""

    def __init__(self, port):
        self._port, self._ends = port, []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        while self._ends:
            _hang_up(self._ends.pop())

    def close(self):
        _hang_up(self._listener)
        self.cut()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                try:
                    far = socket.create_connection(("127.0.0.1", self._port))
                except OSError:
                    near.close()
                    continue
                self._ends += [near, far]
                for source, sink in ((near, far), (far, near)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=_relay, args=(source, sink), daemon=True).start()


def _relay(source, sink):
    with contextlib.suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    _hang_up(sink)


def _hang_up(end):
    with contextlib.suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


class Feed(threading.Thread):
    """Sends only 0, 1 and 2, with no ids: no payload tells a repeat from a new reading."""

    def __init__(self, port, seed, answers):
        super().__init__(daemon=True)
        self.port, self.rng = port, random.Random(seed)
        self.sent, self.answers = defaultdict(list), answers
        self.finished = threading.Event()
        self.pause = threading.Lock()  # a publisher's retry would be a second reading

    def run(self):
        while not self.finished.wait(0.01):
            if sum(map(len, self.sent.values())) > len(self.answers) + BACKLOG:
                continue
            with self.pause, Client(self.port, "unused") as client:
                for _ in range(500):
                    stream, value = str(self.rng.randrange(STREAMS)), self.rng.randrange(3)
                    self.sent[stream].append(value)
                    last = client.publish(f"streamfilter/in/m/{stream}", value, wait=False)
                last.wait_for_publish(60)
                assert last.is_published()


def survive(folder, kills, seed=0, version="auto"):
    """Return what happened, having checked the results against an uninterrupted run."""
    rng, done = random.Random(seed), Counter()
    config = write_config(folder, {"m": MODEL}, mqtt={"version": version})
    faults = ["kill"] * kills + ["cut", "restart"] * max(kills // 5, 1)
    rng.shuffle(faults)
    with (
        Mosquitto(folder) as broker,
        contextlib.closing(Cable(broker.port)) as cable,
        Daemon(config, cable.url, folder) as daemon,
        Client(broker.port, "streamfilter/out/#", session="consumer") as consumer,
    ):
        feed, daemon.wait = Feed(broker.port, seed, consumer.heard), False
        feed.start()
        for fault in faults:
            connections = daemon.log.count("online at")
            time.sleep(rng.uniform(0, 0.5))
            done[fault] += 1
            if fault == "kill":
                assert daemon.kill() == -9, daemon.log
                daemon.start()
            elif fault == "cut":
                cable.cut()
            else:
                with feed.pause:
                    broker.stop()
                    broker.start()
            if rng.random() < 0.8:  # otherwise the next fault may land during recovery
                daemon.await_log("online at", connections + 1)
        feed.finished.set()
        feed.join()
        done["readings"] = sum(map(len, feed.sent.values()))
        until(lambda: len(set(list(consumer.heard))) >= done["readings"], "every result")  # noqa: C414
        assert daemon.stop() == 0
        assert "SESSION LOST" not in daemon.log
    distinct = defaultdict(list)
    for topic, payload in dict.fromkeys(consumer.heard):
        distinct[topic.rpartition("/")[2]].append(json.loads(payload))
    model = streamfilter.load(config).models["m"]
    for name, values in feed.sent.items():
        stream = model.stream(name)
        results = sorted(distinct[name], key=lambda result: result["revision"])
        assert len({result["epoch"] for result in results}) == 1
        for value, result in zip(values, results, strict=True):
            expected = stream.update(value, now=result["ts"]).to_dict()
            assert result == expected | {"epoch": result["epoch"]}
    done["repeated results"] = len(consumer.heard) - done["readings"]
    return dict(done)


if __name__ == "__main__":
    kills, seed, version = [*sys.argv[1:], *["50", "0", "auto"][len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as scratch:
        print("every result is right:", survive(Path(scratch), int(kills), int(seed), version))
