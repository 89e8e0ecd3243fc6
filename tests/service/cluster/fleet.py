"""A cluster of workers under load, and the check of its results against `replay`."""

import json
import random
import re
import secrets
import threading
import time
from collections import Counter
from contextlib import ExitStack

import psycopg
import pytest

from streamfilter.service.host import load_setup
from streamfilter.service.stats import Stats
from tests.brokers import Client, until
from tests.service.cluster.servers import Worker
from tests.support import cli, lines, write_config


def level_model(prefix):
    """Its log-likelihood changes if any reading is lost, repeated or out of order."""
    return {
        "states": ["low", "mid", "high"],
        "transition": [[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.3, 0.1, 0.6]],
        "sensors": {"x": {"type": "gaussian", "mean": [0, 1, 2], "sd": [1, 1, 1]}},
        "lag": 3,
        "sources": [{"topic": f"{prefix}-gateway/+", "stream_from": "id"}],
    }


class Fleet(ExitStack):
    """Its name is its prefix too, so that fleets can share the servers."""

    def __init__(self, folder, nodes, postgres, models=None, partitions=6, cluster=None, **keys):
        super().__init__()
        self.name, self.folder, self.postgres = f"t{secrets.token_hex(4)}", folder, postgres
        self.port, self.partitions = nodes[0].port, partitions
        self.keys = keys | {"prefix": self.name}
        self.models = {"level": level_model(self.name)} | (models or {})
        self.cluster = {
            "name": self.name,
            "database": postgres.url,
            "nodes": [node.url for node in nodes],
            "partitions": partitions,
        } | (cluster or {})
        self.configure()
        load_setup(self.config, Stats())  # compiles the kernels once, and not in every worker
        self.workers = []

    def configure(self):
        self.config = write_config(self.folder, self.models, cluster=self.cluster, **self.keys)

    def start(self, name, **options):
        self.workers.append(self.enter_context(Worker(self.config, name, **options)))
        return self.workers[-1]

    def settle(self, *workers):
        """Wait until these workers are online, and share all the partitions evenly."""

        def even():
            assert all(each.process.poll() is None for each in workers), self.logs()
            shares = [owned(each) for each in workers]
            whole = sorted(n for share in shares for n in share) == [*range(self.partitions)]
            return whole and max(map(len, shares)) - min(map(len, shares)) <= 1

        until(even, "an even share")

    def listen(self, *filters):
        branches = [f"{self.name}/{each}/#" for each in ("out", "error", "alert", "status")]
        return self.enter_context(Client(self.port, *(filters or branches)))

    def sql(self, query, *values):
        options = f"-c search_path={self.name}"
        with psycopg.connect(self.postgres.url, autocommit=True, options=options) as connection:
            cursor = connection.execute(query, values)
            return cursor.fetchall() if cursor.description else None

    def logs(self):
        return "\n".join(f"--- {each.name}\n{each.log[-3000:]}" for each in self.workers)


def owned(worker):
    """Return the partitions that a worker's log says it has."""
    lists = re.findall(r"owns the partitions (.*)|trying again", worker.log)
    return set(json.loads(lists[-1] or "[]")) if lists else set()


class Load:
    """Devices on their own topics, and gateways whose every message is for several streams."""

    DEVICES, GATEWAYS, BEHIND_EACH = 40, 4, 5

    def __init__(self, fleet, per_second=300, longest=240):
        self.fleet, self.sent = fleet, []
        self.listener = fleet.listen(f"{fleet.name}/out/level/#", f"{fleet.name}/error/#")
        self._sender = fleet.enter_context(
            Client(fleet.port, "nothing", prepare=lambda paho: paho.max_inflight_messages_set(1000))
        )
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._send, args=(per_second, longest))

    def __enter__(self):
        self._thread.start()
        streams = self.DEVICES + self.GATEWAYS * self.BEHIND_EACH
        until(lambda: len({each["id"] for each in self.sent[:]}) == streams, "every stream")
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def _send(self, per_second, longest):
        rng, prefix, began = random.Random(8), self.fleet.name, time.monotonic()
        while not self._stop.wait(0.02) and (elapsed := time.monotonic() - began) < longest:
            while len(self.sent) < per_second * elapsed:
                source = rng.randrange(self.DEVICES + self.GATEWAYS)
                if source < self.DEVICES:
                    names, topic = [f"d{source}"], f"{prefix}/in/level/d{source}"
                else:
                    names = [f"g{source}-{each}" for each in range(self.BEHIND_EACH)]
                    topic = f"{prefix}-gateway/{source}"
                readings = [{"id": name, "x": round(rng.gauss(1, 1), 3)} for name in names]
                self._sender.publish(topic, readings if names[1:] else readings[0], wait=False)
                self.sent += readings

    def catch_up(self):
        """Wait until every stream has a result for a reading sent after now. Return how long."""
        began, wanted = time.monotonic(), Counter(each["id"] for each in self.sent[:])
        beyond, seen = not self._stop.is_set(), 0

        def done():
            nonlocal seen
            for _, payload in self.listener.heard[seen:]:
                seen, result = seen + 1, json.loads(payload)
                assert "error" not in result, result
                if result["revision"] >= wanted[result["stream"]] + beyond:
                    wanted.pop(result["stream"], None)
            return not wanted

        try:
            until(done, "every stream's results", 90)
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.fleet.logs()}") from None
        return time.monotonic() - began

    def check(self):
        """Every result must be replay's, and none missing. Return how many came twice."""
        self.catch_up()
        data = self.fleet.folder / "sent.jsonl"
        data.write_text("".join(f"{json.dumps(each)}\n" for each in self.sent))
        options = ("--model", "level", "--stream-column", "id")
        replayed = lines(cli("replay", self.fleet.config, data, *options).stdout)
        expected = {(each["stream"], each["revision"]): each for each in replayed}
        assert len(expected) == len(self.sent)
        results = [json.loads(payload) for _, payload in self.listener.heard]
        assert {(each["stream"], each["revision"]) for each in results} == expected.keys()
        for result in results:
            twin = expected[result["stream"], result["revision"]]
            for key in ("step", "filtered", "log_likelihood"):
                assert result[key] == pytest.approx(twin[key], rel=1e-12)
        assert len({(each["stream"], each["epoch"]) for each in results}) == len(
            {each["stream"] for each in results}
        )
        assert "Traceback" not in "".join(each.log for each in self.fleet.workers)
        return len(results) - len(expected)
