"""The benchmarks' model, and a load generator that costs less than what it measures."""

import asyncio
import json
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from streamfilter.service.mqtt.address import address_of
from streamfilter.service.mqtt.connection import Connection, connect
from streamfilter.service.mqtt.inbox import Publication
from tests.brokers import Daemon, Mosquitto
from tests.support import write_config

STREAMS = 1000
PATIENCE_SECONDS = 60


def standard_model(size: int = 8, lag: int = 16, **changes) -> dict:
    """Sticky random transitions, one Gaussian sensor, horizons 1 and 5."""
    transition = 0.8 * np.eye(size) + 0.2 * np.random.default_rng(1).dirichlet(np.ones(size), size)
    return {
        "states": [f"s{k}" for k in range(size)],
        "transition": transition.tolist(),
        "sensors": {"x": {"type": "gaussian", "mean": list(range(size)), "sd": [1.0] * size}},
        "lag": lag,
        "predict": [1, 5],
        **changes,
    }


def readings(messages: int, each: int = 0, streams: int = STREAMS) -> list[Publication]:
    """Messages for the model `m`, taking the streams in turn: arrays of `each`, or single."""
    values = np.random.default_rng(2).uniform(0, 7, (messages, each or 1)).round(3).tolist()
    bodies = ([{"x": x} for x in row] if each else {"x": row[0]} for row in values)
    return [
        (f"streamfilter/in/m/{index % streams}", json.dumps(body).encode(), False)
        for index, body in enumerate(bodies)
    ]


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="streamfilter-") as folder:
        yield Path(folder)


@contextmanager
def running(model: dict, http: str = "off", **keys) -> Iterator[tuple[Mosquitto, Daemon]]:
    """Start mosquitto and a durable daemon that has this model as `m`."""
    with scratch() as folder, Mosquitto(folder) as broker:
        config = write_config(folder, {"m": model}, **keys)
        with Daemon(config, broker.url, folder, http) as daemon:
            yield broker, daemon


class Run(NamedTuple):
    seconds: float
    latest: dict[str, bytes]  # the last answer on each topic


def saturate(url: str, messages: list[Publication], outstanding: int = 1000) -> Run:
    """Send messages as fast as they are answered, and wait for one answer to each."""

    async def run() -> Run:
        async with connect(address_of(url)) as link:
            await link.listen(["streamfilter/out/#"])
            latest, sent, answered, began = {}, 0, 0, time.perf_counter()
            while answered < len(messages):
                more = messages[sent : answered + outstanding]
                sent += len(more)
                await link.send(deque(more))
                answers = await _answers(link)
                latest.update(answers)
                answered += len(answers)
            return Run(time.perf_counter() - began, latest)

    return asyncio.run(run())


def round_trips(url: str, messages: list[Publication], per_second: float) -> np.ndarray:
    """Send on a fixed schedule whatever the answers do, and return each one's delay in seconds."""

    async def run() -> np.ndarray:
        async with connect(address_of(url)) as link:
            await link.listen(["streamfilter/out/#"])
            sent_at: dict[str, deque[float]] = defaultdict(deque)
            delays: list[float] = []

            async def listen() -> None:
                while len(delays) < len(messages):
                    for topic, _ in await _answers(link):
                        delays.append(time.perf_counter() - sent_at[topic].popleft())

            listener, sent, began = asyncio.create_task(listen()), 0, time.perf_counter()
            while sent < len(messages):
                await asyncio.sleep(0.001)
                now = time.perf_counter()
                due = messages[sent : int((now - began) * per_second)]
                for topic, _, _ in due:
                    sent_at[topic.replace("/in/", "/out/")].append(now)
                sent += len(due)
                await link.send(deque(due))
            await listener
            return np.array(delays)

    return asyncio.run(run())


async def _answers(link: Connection) -> list[tuple[str, bytes]]:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not link.inbox.messages:
        link.check()
        assert time.monotonic() < deadline, "some messages were never answered"
        await link.inbox.wait(1)
    answers = [link.inbox.pop() for _ in range(len(link.inbox.messages))]
    link.acknowledge(each.packet_id for each in answers if each.packet_id)
    return [(each.topic, each.payload) for each in answers]
