"""Simulated streams as a file's rows, or as messages to a broker."""

import asyncio
import heapq
import itertools
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from streamfilter.common.errors import Failure
from streamfilter.config.schema import ConfigSpec
from streamfilter.model.hmm import Hmm
from streamfilter.model.stamps import PER_SECOND
from streamfilter.model.transition import Sample
from streamfilter.offline.simulation import Simulator
from streamfilter.service.mqtt.address import Address
from streamfilter.service.mqtt.connection import BrokerError, connect
from streamfilter.service.mqtt.inbox import Publication
from streamfilter.service.sources.encoder import PayloadEncoder

# A file's stamps end about here, so that a seed always gives the same file, all in the past.
FILE_END = 1_735_689_600.0
ENDLESS_ROWS = 1_000_000
LIVE_RATE = 5.0
BURST = 1000


@dataclass(frozen=True)
class Plan:
    streams: int
    count: int  # for each stream; 0 is endless
    rate: float | None  # readings a second, for each stream
    seed: int

    def samples(
        self, simulator: Simulator, start: float, interval: float, named: Sequence[str] = ()
    ) -> Iterator[tuple[str, Sample]]:
        """Yield each stream's next sample in turn. More streams do not change the first ones."""
        names = [*named, *(f"sim-{number + 1}" for number in range(self.streams))]
        streams = [
            simulator.stream(np.random.default_rng([self.seed, number]), start, interval)
            for number in range(self.streams)
        ]
        for turn in itertools.islice(zip(*streams), self.count or None):
            yield from zip(names, turn)


def rows(model: Hmm, plan: Plan) -> Iterator[dict[str, Any]]:
    """Yield readings with their stream and true state."""
    simulator = Simulator(model)
    interval = 1 / plan.rate if plan.rate else simulator.natural_interval
    start = (FILE_END - (plan.count or ENDLESS_ROWS) * interval) // 86_400 * 86_400
    label = "true_state" if "state" in model.fields else "state"
    for stream, sample in plan.samples(simulator, start, interval):
        yield {"stream": stream, **_reading(model, sample), label: sample.state, **sample.truth}


async def publish(spec: ConfigSpec, models: list[Hmm], plan: Plan, address: Address) -> int:
    """Send readings as their time comes, and return how many messages were sent."""
    sent = 0
    try:
        async with connect(address) as link:
            start = time.time()
            feeds = [_messages(spec, model, plan, start) for model in models]
            outbox: deque[Publication] = deque()
            for due, message in heapq.merge(*feeds):
                if due > time.time() or len(outbox) == BURST:
                    await link.send(outbox)
                    await asyncio.sleep(due - time.time())
                outbox.append(message)
                sent += 1
            await link.send(outbox)
    except BrokerError as error:
        raise Failure(f"cannot publish to {address}: {error}. Is a broker running there?") from None
    return sent


def _messages(
    spec: ConfigSpec, model: Hmm, plan: Plan, start: float
) -> Iterator[tuple[float, Publication]]:
    simulator = Simulator(model)
    interval = 1 / plan.rate if plan.rate else min(simulator.natural_interval, 1 / LIVE_RATE)
    encoder = PayloadEncoder(model)
    for stream, sample in plan.samples(simulator, start, interval, encoder.streams):
        messages = encoder.messages(stream, sample.reading, sample.ts, interval)
        if messages is None:
            payload = msgspec.json.encode(_reading(model, sample))
            messages = [(f"{spec.prefix}/in/{model.name}/{stream}", payload, False)]
        for message in messages:
            yield sample.ts, message


def _reading(model: Hmm, sample: Sample) -> dict[str, Any]:
    if not model.clock.timed:
        return sample.reading
    return {"ts": sample.ts * PER_SECOND[model.spec.clock.unit], **sample.reading}
