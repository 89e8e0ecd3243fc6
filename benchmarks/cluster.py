"""What a reading costs each part of a cluster, at 1, 2 and 4 workers on one machine.

From a backlog, workers run in the large batches that they do when they are the limit. At a gentle
pace, nearly every reading is a batch. CPU time is measured, not throughput: the parts share cores.
"""

import asyncio
import json
import signal
import statistics
import sys
import tempfile
import time
from collections import deque
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.load import readings, scratch, standard_model
from benchmarks.report import Row, show
from streamfilter.service.mqtt.address import address_of
from streamfilter.service.mqtt.connection import connect
from tests.service.cluster.fleet import Fleet
from tests.service.cluster.servers import postgresql, rabbitmq

PARTITIONS, MESSAGES, ROUNDS = 12, 20_000, 3
MANY_STREAMS = 10_000
PACE, PACED_SECONDS = 250, 3  # for each worker


class Cost(NamedTuple):
    """Microseconds of CPU for each reading."""

    worker: float
    broker: float
    database: float

    def __str__(self) -> str:
        return ", ".join(f"{part} {value:,.0f} µs" for part, value in self._asdict().items())


def cpu_seconds(children: list) -> float:
    total = 0.0
    for parent in (psutil.Process(child.process.pid) for child in children):
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
    return total


class Bench:
    def __init__(self, fleet: Fleet, node) -> None:
        self.fleet, self.node, self.revisions = fleet, node, {}

    def cost(self, count: int, streams: int, each: int = 0, per_second: int = 0) -> Cost:
        messages = [
            (topic.replace("streamfilter", self.fleet.name), payload, retain)
            for topic, payload, retain in readings(count, each, streams)
        ]
        parts = (self.fleet.workers, [self.node], [self.fleet.postgres])
        before = [*map(cpu_seconds, parts)]
        latest = asyncio.run(asyncio.wait_for(self._feed(messages, per_second), 120))
        spent = [cpu_seconds(part) - start for part, start in zip(parts, before)]
        for topic, _, _ in messages:
            topic = topic.replace("/in/", "/out/")
            self.revisions[topic] = self.revisions.get(topic, 0) + (each or 1)
        for topic, payload in latest.items():
            result = json.loads(payload)
            assert (result[-1] if each else result)["revision"] == self.revisions[topic]
        return Cost(*(1e6 * seconds / count / (each or 1) for seconds in spent))

    async def _feed(self, messages: list, per_second: int) -> dict[str, bytes]:
        """Return each stream's last result, once every message has had one."""
        latest, answered = {}, 0
        async with connect(address_of(self.node.url)) as link:
            await link.listen([f"{self.fleet.name}/out/#"])
            sending = asyncio.create_task(
                self._pace(link, messages, per_second) if per_second else self._pile(link, messages)
            )
            while answered < len(messages):
                await link.inbox.wait(1)
                link.check()
                answers = [link.inbox.pop() for _ in range(len(link.inbox.messages))]
                link.acknowledge(each.packet_id for each in answers)
                latest.update((each.topic, each.payload) for each in answers)
                answered += len(answers)
            await sending
        return latest

    async def _pile(self, link, messages: list) -> None:
        for worker in self.fleet.workers:
            worker.process.send_signal(signal.SIGSTOP)
        await link.send(deque(messages))
        for worker in self.fleet.workers:
            worker.process.send_signal(signal.SIGCONT)

    async def _pace(self, link, messages: list, per_second: int) -> None:
        sent, began = 0, time.perf_counter()
        while sent < len(messages):
            await asyncio.sleep(0.001)
            due = messages[sent : int((time.perf_counter() - began) * per_second)]
            sent += len(due)
            await link.send(deque(due))


def scaling(new_bench) -> list[Row]:
    """The clusters take turns, so that a drift in the machine's speed falls on them all."""
    benches = {count: new_bench(count) for count in (1, 2, 4)}
    for bench in benches.values():
        # This loads every stream, and fills its buffer: until then a result has no `smoothed`.
        bench.cost(1000, 1000, each=20)
    rounds = [[bench.cost(MESSAGES, 1000) for bench in benches.values()] for _ in range(ROUNDS)]
    costs = [Cost(*map(statistics.median, zip(*each))) for each in zip(*rounds)]
    rows = []
    for (count, bench), cost in zip(benches.items(), costs):
        paced = bench.cost(count * PACE * PACED_SECONDS, 1000, per_second=count * PACE)
        rows.append(Row(f"cluster of {count}, CPU a reading, from a backlog", str(cost)))
        rows.append(Row(f"cluster of {count}, CPU a reading, at {PACE}/s each", str(paced)))
    spread = max(c.worker for c in costs) / min(c.worker for c in costs) - 1
    work = "spread of a worker's cost from a backlog, over 1, 2 and 4 workers"
    return [*rows, Row(work, f"{spread:.0%}", target="within 20%", met=spread <= 0.2)]


def sizing(new_bench) -> list[Row]:
    """With almost no memory, each reading loads and saves its stream: the worst case."""
    bench = new_bench(1, limits={"memory": "5MB"})
    idle = psutil.Process(bench.fleet.workers[0].process.pid).memory_info().rss
    arrays = bench.cost(2000, 100, each=50)
    bench.cost(MANY_STREAMS, MANY_STREAMS, each=20)  # fills their buffers
    spilled = bench.cost(2 * MANY_STREAMS, MANY_STREAMS)
    [(size,)] = bench.fleet.sql("SELECT avg(length(snapshot)) FROM streams")
    return [
        Row("cluster of 1, CPU a reading, from a backlog of arrays of 50", str(arrays)),
        Row("cluster of 1, CPU a reading, from a backlog, no stream in memory", str(spilled)),
        Row(
            "an idle worker, and a stored stream", f"{idle / 1e6:.0f} MB, and {size / 1000:.1f} kB"
        ),
    ]


def measure(parts=(scaling, sizing)) -> list[Row]:
    rows = []
    with scratch() as folder, rabbitmq(folder) as nodes, postgresql() as postgres:

        def new_bench(stack: ExitStack, count: int, **keys) -> Bench:
            # Workers are paused while the backlog builds, and must not be taken for dead.
            models, patient = {"m": standard_model()}, {"heartbeat": 60}
            own = Path(tempfile.mkdtemp(dir=folder))
            fleet = Fleet(own, nodes, postgres, models, PARTITIONS, patient, **keys)
            stack.enter_context(fleet).settle(*(fleet.start(f"w{n}") for n in range(count)))
            return Bench(fleet, nodes[0])

        for part in parts:
            with ExitStack() as stack:
                rows += part(partial(new_bench, stack))
    return rows


if __name__ == "__main__":
    names = sys.argv[1:] or ["scaling", "sizing"]
    show(measure([part for part in (scaling, sizing) if part.__name__ in names]))
