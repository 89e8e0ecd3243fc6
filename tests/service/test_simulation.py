"""The real daemon and store on a simulated broker, crashed between every two stages."""

import asyncio
import json
import random
from collections import deque
from contextlib import asynccontextmanager, closing

import pytest

from streamfilter.service import daemon as daemon_module
from streamfilter.service.daemon import Daemon
from streamfilter.service.host import load_setup
from streamfilter.service.mqtt.connection import BrokerError
from streamfilter.service.mqtt.inbox import Delivery
from streamfilter.service.stats import Stats
from streamfilter.service.store.sqlite import SqliteStore
from tests.support import write_config

PLAIN = {
    "states": ["a", "b"],
    "transition": [[0.9, 0.1], [0.2, 0.8]],
    "sensors": {"x": {"type": "gaussian", "mean": [0, 1], "sd": [1, 1], "transform": ["diff"]}},
    "lag": 2,
}
MODELS = {"plain": PLAIN, "timed": PLAIN | {"period": "2s"}}


class Crash(BaseException):
    pass


class World:
    """A broker with one persistent session, and the moments at which things can go wrong."""

    version = "simulated"

    def __init__(self, messages, fault, seed):
        self.waiting, self.unacknowledged, self.published = deque(messages), {}, []
        self.fault, self.rng = fault, random.Random(seed)
        self.moments, self.packet_id, self.has_session = 0, 0, False

    def moment(self, connected=True):
        self.moments += 1
        trouble = self.fault(self.moments)
        if trouble is Crash or (trouble and connected):
            raise trouble()

    @asynccontextmanager
    async def connect(self, address, inbox, session, will):
        self.inbox, self.session_present, self.has_session = inbox, self.has_session, True
        for packet_id, (topic, payload) in self.unacknowledged.items():
            inbox.put(Delivery(topic, payload, packet_id, True, False))
        self.deliver()
        try:
            yield self
        finally:
            inbox.disconnected()

    def deliver(self):
        for _ in range(min(self.rng.randint(1, 5), len(self.waiting))):
            self.packet_id += 1
            message = self.unacknowledged[self.packet_id] = self.waiting.popleft()
            self.inbox.put(Delivery(*message, self.packet_id, False, False))
        if not self.unacknowledged:
            self.daemon.stop()

    async def send(self, outbox):
        while outbox:
            self.moment()
            self.published.append(outbox[0])
            self.moment()  # published, but its confirmation has not come back
            outbox.popleft()

    def acknowledge(self, packet_ids):
        for packet_id in packet_ids:
            self.moment()
            del self.unacknowledged[packet_id]
        self.moment()
        self.deliver()

    async def listen(self, filters, flagged):
        self.moment()

    def check(self):
        pass


class FragileStore(SqliteStore):
    def commit(self, changes):
        self.world.moment(connected=False)
        super().commit(changes)
        self.world.moment(connected=False)

    def sync(self):
        """Nothing here cuts the power."""


def scenario(seed, count):
    """Equal values, repeated ids, late stamps, arrays, junk and commands, on a few streams."""
    rng, messages = random.Random(seed), []
    for index in range(count):
        where = f"{rng.choice(list(MODELS))}/{rng.choice('pq')}"
        reading = {"x": rng.randint(0, 1), "ts": index - rng.choice([0, 0, 0, 5])}
        if where.startswith("plain"):
            reading["ts"] = 0
        branch, body = rng.choices(
            [
                ("in", reading),
                ("in", [reading, reading]),
                ("in", reading | {"reading_id": 1}),
                ("in", {"x": "junk"}),
                ("cmd", {"op": "reset"}),
                ("cmd", {"op": "forget"}),
            ],
            [20, 3, 3, 1, 1, 1],
        )[0]
        messages.append((f"streamfilter/{branch}/{where}", json.dumps(body).encode()))
    return messages


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    # Room for two streams and a short journal, so that saving and eviction happen throughout.
    setup = load_setup(write_config(tmp_path, MODELS, limits={"memory": 12_000}), Stats())
    monkeypatch.setattr(SqliteStore, "replay_seconds", 0.001)
    monkeypatch.setattr(daemon_module, "RETRY_SECONDS", (0, 0))
    runs = iter(range(10**6))

    def run(messages, fault=lambda moment: None, seed=0):
        world, folder = World(messages, fault, seed), tmp_path / str(next(runs))
        monkeypatch.setattr(daemon_module, "connect", world.connect)
        while True:
            with closing(FragileStore(folder)) as store:
                store.world = world
                try:
                    world.daemon = Daemon(setup, store, Stats())
                    asyncio.run(world.daemon.run(None))
                except Crash:
                    continue
                if not world.daemon.stats.problem:
                    return world

    return run


def seen_by_a_consumer(world):
    """Each stream's results, with repeats dropped by epoch and revision."""
    streams = {}
    for topic, payload, _ in world.published:
        if "/out/" in topic and payload:
            decoded = json.loads(payload)
            for result in decoded if isinstance(decoded, list) else [decoded]:
                key = (result.pop("epoch"), result["revision"])
                first = streams.setdefault(topic, {}).setdefault(key, result)
                assert first == result, "a repeat differs from the original"
    for results in streams.values():
        assert list(results) == sorted(results)
    return {
        topic: [r | {"ts": r["step"] and r["ts"]} for r in results.values()]
        for topic, results in streams.items()
    }


@pytest.mark.parametrize("trouble", [Crash, BrokerError])
def test_a_fault_at_any_one_moment_changes_nothing(simulate, trouble):
    forget = ("streamfilter/cmd/plain/p", b'{"op": "forget"}')
    reading = ("streamfilter/in/plain/p", b'{"x": 1, "ts": 0}')
    messages = [reading, *scenario(1, 6), reading, forget, reading, reading]
    calm = simulate(messages)
    expected = seen_by_a_consumer(calm)
    assert calm.moments > 60
    for moment in range(1, calm.moments + 1):
        world = simulate(messages, {moment: trouble}.get)
        assert seen_by_a_consumer(world) == expected, f"after a fault at moment {moment}"


@pytest.mark.parametrize("seed", range(10))
def test_many_faults_change_nothing(simulate, seed):
    messages, rng = scenario(seed, 150), random.Random(seed)
    world = simulate(messages, lambda _: rng.choice([Crash, BrokerError, *[None] * 60]), seed)
    assert seen_by_a_consumer(world) == seen_by_a_consumer(simulate(messages))
