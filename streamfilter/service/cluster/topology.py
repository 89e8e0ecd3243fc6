"""The exchanges, logs and bindings in RabbitMQ, and the names that survive them.

Declaring them again changes nothing. RabbitMQ stores `/` as `.`, and gives back `.` as `/` and
`*` as `+`.
"""

import math
from collections.abc import Collection
from typing import Any

from aio_pika.abc import AbstractChannel
from aio_pika.exceptions import ChannelPreconditionFailed

from streamfilter.common.errors import ConfigError, Rejected, show
from streamfilter.config.schema import ClusterSpec
from streamfilter.service.cluster.nodes import answering
from streamfilter.service.host import Setup
from streamfilter.stream.inputs import REFUSED, Input, check_stream_name, refused

MQTT_EXCHANGE = "amq.topic"
# Retention drops whole segments, and never the newest, so they must be small beside the log.
_SEGMENTS = 32


class Topology:
    """Two super streams: `in` as devices published it, and `keyed` by model and stream."""

    def __init__(self, spec: ClusterSpec) -> None:
        self._spec = spec
        self.arrivals, self.keyed = f"{spec.name}.in", f"{spec.name}.keyed"
        self.arrival_logs = [f"{self.arrivals}-{number}" for number in range(spec.partitions)]
        self.keyed_logs = [f"{self.keyed}-{number}" for number in range(spec.partitions)]

    def check_count(self, existing: int, where: str) -> None:
        if existing and existing != self._spec.partitions:
            raise ConfigError(
                f"cluster.partitions: is {self._spec.partitions}, but {where} has {existing} for "
                f"the cluster {self._spec.name!r}. Streams would lose their state and their order. "
                f"Put back {existing}, or start a new cluster under another cluster.name."
            )

    def check_logs(self, existing: list[str]) -> None:
        """The last log is declared first, so even half a declaration shows the count."""
        count = max((int(name.rpartition("-")[2]) + 1 for name in existing), default=0)
        self.check_count(count, "RabbitMQ")

    async def declare(
        self, channel: AbstractChannel, filters: Collection[str], before: Collection[str]
    ) -> None:
        """Have messages that match `filters` kept. `before` are the filters declared last time."""
        async with answering():
            try:
                await self._declare(channel, filters, before)
            except ChannelPreconditionFailed as error:
                raise ConfigError(
                    f"cluster: RabbitMQ has these streams with other settings ({error}). Put back "
                    "`keep` and `keep_size`; a RabbitMQ policy changes them on a running cluster."
                ) from None

    async def _declare(
        self, channel: AbstractChannel, filters: Collection[str], before: Collection[str]
    ) -> None:
        spec = self._spec
        retention: dict[str, Any] = {
            "x-queue-type": "stream",
            "x-queue-leader-locator": "balanced",
            "x-max-age": f"{math.ceil(spec.keep)}s",
            "x-max-length-bytes": int(spec.keep_size),
            "x-stream-max-segment-size-bytes": math.ceil(spec.keep_size / _SEGMENTS),
        }
        arrivals = await channel.declare_exchange(self.arrivals, "x-consistent-hash", durable=True)
        keyed = await channel.declare_exchange(self.keyed, "direct", durable=True)
        for number in reversed(range(spec.partitions)):
            # To the hash exchange, a binding's key is its weight.
            for exchange, name, key in (
                (arrivals, self.arrival_logs[number], "1"),
                (keyed, self.keyed_logs[number], str(number)),
            ):
                log = await channel.declare_queue(name, durable=True, arguments=retention)
                await log.bind(exchange, key, arguments={"x-stream-partition-order": number})
        # Only now, or a topic would move from log to log as they were added.
        for each in filters:
            await arrivals.bind(MQTT_EXCHANGE, _binding_key(each))
        for each in set(before) - set(filters):
            await arrivals.unbind(MQTT_EXCHANGE, _binding_key(each))


def _binding_key(topic_filter: str) -> str:
    return topic_filter.replace("/", ".").replace("+", "*")


def check_topics(setup: Setup) -> None:
    """Refuse a config whose topics would not come back from RabbitMQ as they were written."""
    spec = setup.spec
    named = [("prefix", spec.prefix), *((f"models.{name}", name) for name in spec.models)]
    for place, text in named + [("sources", each) for each in setup.router.filters]:
        if "." in text or "*" in text:
            raise ConfigError(
                f"{setup.path}: {place}: RabbitMQ cannot tell the . or * in {show(text)} from / or "
                "+. Rename it, or in a device's topic write / for the dot."
            )


def checked(each: Input, nested: bool) -> Input:
    """Return an input as it is, or its refusal if its stream could be mistaken for another."""
    name = each.stream
    if each.kind != REFUSED:
        try:
            check_stream_name(name)
            if "." in name or "*" in name or ("/" in name and not nested):
                raise Rejected(
                    "bad_name",
                    f"the stream name {show(name)} has a dot, slash or star, and RabbitMQ cannot "
                    "tell a dot from a slash, or a star from a plus. Use - or _ in its place",
                )
            return each
        except Rejected as error:
            each = refused(each.model, name, error)
    # Subscribers would be sent a + in the error's topic, which MQTT forbids.
    return Input(REFUSED, each.model.replace("*", "_"), name.replace("*", "_"), each.payload)
