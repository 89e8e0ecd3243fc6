"""A RabbitMQ node: where it speaks each protocol, and AMQP 0-9-1 on it.

Only that protocol can declare exchanges. Workers also ask each other questions in it, through an
exchange that no MQTT client can reach.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from urllib.parse import parse_qsl, urlsplit

import aio_pika
import msgspec
from aio_pika import Message
from aio_pika.abc import AbstractChannel, AbstractIncomingMessage
from aio_pika.exceptions import CONNECTION_EXCEPTIONS

from streamfilter.common.errors import ConfigError
from streamfilter.config.schema import ClusterSpec, ConfigSpec
from streamfilter.service.mqtt.address import Address, address_of
from streamfilter.service.mqtt.connection import BrokerError

_PORTS = {"mqtt": {"amqp": 5672, "stream": 5552}, "mqtts": {"amqp": 5671, "stream": 5551}}


@dataclass(frozen=True)
class Node:
    mqtt: Address
    amqp_port: int
    stream_port: int
    vhost: str
    user: str
    password: str = field(repr=False)


def nodes_of(spec: ConfigSpec, brokers: list[str]) -> list[Node]:
    """`brokers` are URLs that take the place of the config's."""
    urls = brokers or spec.cluster.nodes or ([spec.broker] if spec.broker else [])
    if not urls:
        raise ConfigError("broker: is missing. Give RabbitMQ's MQTT URL there, or with --broker.")
    return [_node(url, spec) for url in urls]


def _node(url: str, spec: ConfigSpec) -> Node:
    # Only MQTT 5 tells us the broker's limits, and every RabbitMQ 4 speaks it.
    address = replace(address_of(url, spec.mqtt), version="5")
    given = dict(parse_qsl(urlsplit(url).query, keep_blank_values=True))
    usual = _PORTS.get(address.scheme, {})
    if not usual or not all(key in usual and _is_port(port) for key, port in given.items()):
        raise ConfigError(
            "broker: is not a RabbitMQ node's URL. Write mqtt://host or mqtts://host, and for "
            "unusual ports mqtt://host:1883?amqp=5672&stream=5552."
        )
    ports = usual | {key: int(port) for key, port in given.items()}
    # This is how RabbitMQ reads an MQTT user name, and whom it takes a nameless client for.
    vhost, _, user = (address.username or "guest").rpartition(":")
    password = (address.password or "") if address.username else "guest"
    return Node(address, ports["amqp"], ports["stream"], vhost or "/", user, password)


def _is_port(text: str) -> bool:
    return text.isdecimal() and 0 < int(text) < 1 << 16


@asynccontextmanager
async def answering(seconds: float = 60) -> AsyncIterator[None]:
    """Raise BrokerError if the AMQP calls inside fail, or take too long."""
    try:
        async with asyncio.timeout(seconds):
            yield
    except CONNECTION_EXCEPTIONS as error:
        raise BrokerError(f"AMQP: {str(error) or 'no answer'}") from None
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        # aiormq cancels the calls that are waiting when its connection ends.
        raise BrokerError("AMQP: the connection was closed") from None


@asynccontextmanager
async def opened(node: Node) -> AsyncIterator[AbstractChannel]:
    async with answering(10):
        connection = await aio_pika.connect(
            host=node.mqtt.host,
            port=node.amqp_port,
            login=node.user,
            password=node.password,
            virtualhost=node.vhost,
            ssl=node.mqtt.tls is not None,
            ssl_context=node.mqtt.tls,
        )
    try:
        async with answering(10):
            channel = await connection.channel(publisher_confirms=False)
        yield channel
    finally:
        with suppress(BrokerError):
            async with answering(1):
                await connection.close()


ANSWER_SECONDS = 2
Reply = tuple[list[int], bytes | None]  # the partitions that a worker speaks for, and its answer
_decode = msgspec.msgpack.Decoder(Reply).decode


class Peers:
    def __init__(
        self,
        channel: AbstractChannel,
        spec: ClusterSpec,
        answer: Callable[[bytes], Awaitable[Reply]],
    ) -> None:
        self._channel, self._spec, self._answer = channel, spec, answer
        self._replies: dict[str | None, asyncio.Queue[Reply]] = {}

    def check(self) -> None:
        if self._channel.is_closed:
            raise BrokerError("AMQP: the channel was closed")

    async def listen(self) -> None:
        channel, name = self._channel, f"{self._spec.name}.questions"
        async with answering():
            self._everyone = await channel.declare_exchange(name, "fanout", durable=True)
            # A paused worker has no use for old questions.
            self._inbox = await channel.declare_queue(
                f"{name}.{secrets.token_hex(8)}",
                exclusive=True,
                arguments={"x-message-ttl": 1000 * ANSWER_SECONDS},
            )
            await self._inbox.bind(self._everyone)
            await self._inbox.consume(self._heard, no_ack=True)

    async def ask_all(self, question: bytes) -> list[bytes | None]:
        """Gather answers until every partition is spoken for. None stands for what is missing."""
        token, unheard = secrets.token_hex(8), set(range(self._spec.partitions))
        replies = self._replies[token] = asyncio.Queue()
        answers: list[bytes | None] = []
        try:
            with suppress(BrokerError):
                async with answering(ANSWER_SECONDS):
                    asked = Message(question, correlation_id=token, reply_to=self._inbox.name)
                    await self._everyone.publish(asked, "", mandatory=False)
                    while unheard:
                        partitions, answer = await replies.get()
                        if partitions:
                            unheard.difference_update(partitions)
                            answers.append(answer)
        finally:
            del self._replies[token]
        return [*answers, None] if unheard else answers

    async def _heard(self, message: AbstractIncomingMessage) -> None:
        if message.reply_to:
            body = msgspec.msgpack.encode(await self._answer(message.body))
            reply = Message(body, correlation_id=message.correlation_id)
            with suppress(BrokerError):
                async with answering(ANSWER_SECONDS):
                    direct = self._channel.default_exchange
                    await direct.publish(reply, message.reply_to, mandatory=False)
        elif replies := self._replies.get(message.correlation_id):
            replies.put_nowait(_decode(message.body))
