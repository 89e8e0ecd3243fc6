"""Asking every worker a question, through an exchange that no MQTT client can reach."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec
from aio_pika import Message
from aio_pika.abc import AbstractChannel, AbstractIncomingMessage

from streamfilter.config.schema import ClusterSpec
from streamfilter.service.cluster.amqp import answering
from streamfilter.service.mqtt.connection import BrokerError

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
