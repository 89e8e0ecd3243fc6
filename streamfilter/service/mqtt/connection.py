"""One connection to a broker, on aiomqtt, with the guarantees that it leaves out."""

import asyncio
import io
import itertools
import logging
import socket
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

import aiomqtt
from paho.mqtt import _packet
from paho.mqtt import client as paho
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties, VariableByteIntegers
from paho.mqtt.subscribeoptions import SubscribeOptions

from streamfilter.common import limits
from streamfilter.service.mqtt.address import Address
from streamfilter.service.mqtt.inbox import Delivery, Inbox, Publication

# The paho client inside aiomqtt, with its costs for each message taken out.
# paho still frames, encodes and decodes every packet. Left to itself it also makes three system
# calls to read one and another to write one, and builds property tables and a thread condition
# for each. This leans on its private methods, which is why its version is pinned.

_OK = MQTTErrorCode.MQTT_ERR_SUCCESS
_CHUNK_BYTES = 1 << 16


class Wire(paho.Client):
    """Reports messages and confirmations to two callbacks, and acknowledges only when told."""

    _received: io.BytesIO
    _chunk_bytes = 0
    _outgoing: list[bytes | bytearray]
    _on_delivery: Callable[[Any, bytes], None]
    _on_confirmation: Callable[[int, str | None], None]

    @classmethod
    def take_over(
        cls,
        client: paho.Client,
        on_delivery: Callable[[Any, bytes], None],
        on_confirmation: Callable[[int, str | None], None],
    ) -> "Wire":
        """Convert the client that aiomqtt has set up, which it offers no way to replace."""
        client.__class__ = cls
        assert isinstance(client, cls)
        client._received, client._outgoing = io.BytesIO(), []
        client._on_delivery, client._on_confirmation = on_delivery, on_confirmation
        client.manual_ack_set(True)
        return client

    def stage_publish(self, topic: str, payload: bytes, retain: bool) -> int:
        """Encode a QoS 1 message for `send_staged`, and return its packet id."""
        packet_id = self._mid_generate()
        self._send_publish(packet_id, topic.encode(), payload, 1, retain)
        return packet_id

    def stage_ack(self, packet_id: int) -> None:
        self._send_command_with_mid(paho.PUBACK, packet_id, False)

    def send_staged(self) -> None:
        """Write everything staged in one system call."""
        if self._outgoing and self._sock is not None:
            packets, self._outgoing = self._outgoing, []
            # Marked as registered, paho does not wake the event loop for a write we do now.
            registered, self._registered_write = self._registered_write, True
            super()._packet_queue(paho.PUBLISH, b"".join(packets), 0, 1)
            self._registered_write = registered
            self.loop_write()

    def loop_read(self, max_packets: int = 1) -> MQTTErrorCode:
        """Handle every packet in one chunk from the socket."""
        for count in itertools.count():
            if self._sock is None:
                return MQTTErrorCode.MQTT_ERR_NO_CONN
            if count and self._received.tell() == self._chunk_bytes:
                break
            if (code := self._packet_read()) > 0:
                return self._loop_rc_handle(code)
        return _OK

    def _sock_recv(self, bufsize: int) -> bytes:
        if data := self._received.read(bufsize):
            return data
        chunk = super()._sock_recv(_CHUNK_BYTES)
        if hasattr(socket, "TCP_QUICKACK") and isinstance(self._sock, socket.socket):
            # By default mosquitto holds its next packets until we acknowledge this one in TCP.
            self._sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        self._received, self._chunk_bytes = io.BytesIO(chunk), len(chunk)
        return self._received.read(bufsize)

    def _packet_queue(
        self, command: int, packet: bytes | bytearray, mid: int, qos: int, info: Any = None
    ) -> MQTTErrorCode:
        if command == paho.PUBLISH or command == paho.PUBACK:
            self._outgoing.append(packet)
            return _OK
        return super()._packet_queue(command, packet, mid, qos, info)

    def _handle_publish(self) -> MQTTErrorCode:
        header, body = self._in_packet["command"], self._in_packet["packet"]
        message = _packet.decode_publish(header, body, paho.MQTTv311)
        payload = message.payload
        if self._protocol == paho.MQTTv5:
            # MQTT 5 puts properties before the payload. We use none, and most senders give none.
            length, prefix = (0, 1) if payload[0] == 0 else VariableByteIntegers.decode(payload)
            payload = payload[prefix + length :]
        self._on_delivery(message, payload)  # type: ignore[arg-type]
        return _OK

    def _handle_pubackcomp(self, cmd: Any) -> MQTTErrorCode:
        body = self._in_packet["packet"]
        refusal = None
        if len(body) > 2 and body[2] >= 0x80:
            refusal = str(_packet.decode_puback(paho.PUBACK, body, self._protocol).reason)
        self._on_confirmation(int.from_bytes(body[:2]), refusal)
        return _OK

    def _easy_log(self, level: Any, fmt: str, *args: Any) -> None:
        """Say nothing: paho logs every packet, and the user name."""


log = logging.getLogger(__name__)

RECEIVE_MAXIMUM = 2000
SEND_MAXIMUM = 1000
KEEPALIVE_SECONDS = 30
_SESSION_NEVER_EXPIRES = 0xFFFFFFFF
_PACKET_OVERHEAD = 16


class BrokerError(Exception):
    """The connection was refused or lost."""


class WrongVersion(BrokerError):
    """The broker may not speak this version of MQTT."""


class Connection(aiomqtt.Client):
    """Messages go to `inbox`, and are acknowledged only by `acknowledge`."""

    def __init__(
        self, address: Address, version: str, inbox: Inbox, session: str | None, will: str | None
    ) -> None:
        settings: dict[str, Any] = {"clean_session": session is None}
        if version == "5":
            properties = Properties(PacketTypes.CONNECT)
            properties.ReceiveMaximum = RECEIVE_MAXIMUM
            properties.SessionExpiryInterval = _SESSION_NEVER_EXPIRES if session else 0
            settings = {"clean_start": session is None, "properties": properties}
        if address.scheme in ("ws", "wss"):
            settings |= {"transport": "websockets", "websocket_path": address.path}
        super().__init__(
            address.host,
            address.port,
            username=address.username,
            password=address.password,
            identifier=session,
            protocol=aiomqtt.ProtocolVersion.V5 if version == "5" else aiomqtt.ProtocolVersion.V311,
            will=aiomqtt.Will(will, b"offline", qos=1, retain=True) if will else None,
            keepalive=KEEPALIVE_SECONDS,
            tls_context=address.tls,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            **settings,
        )
        self.version, self.inbox = version, inbox
        self.session_present = False
        self.on_refusal: Callable[[Publication, str], None] = _log_refusal
        self._wire = Wire.take_over(self._client, self._delivered, self._confirmed)
        self._in_flight: dict[int, Publication] = {}
        self._room = asyncio.Event()
        self._window, self._largest_packet = SEND_MAXIMUM, 1 << 28
        self._wake_at = 0
        self._disconnected.add_done_callback(self._ended)

    def check(self) -> None:
        """Raise BrokerError if the connection has ended."""
        if self._disconnected.done():
            raise BrokerError(f"connection lost: {self._disconnected.exception() or 'closed'}")

    async def listen(self, filters: list[str], flagged: str | None = None) -> None:
        """Subscribe at QoS 1. MQTT 5 marks even a new message on `flagged` if it is retained."""
        options: list[Any] = [
            SubscribeOptions(1, retainAsPublished=each == flagged) if self.version == "5" else 1
            for each in filters
        ]
        codes = await self.subscribe(list(zip(filters, options)))
        for each, code in zip(filters, codes):
            granted = getattr(code, "value", code)
            if granted not in (0, 1):
                raise BrokerError(f"the broker refused the subscription to {each}: {code}")
            if granted == 0:
                log.warning("the broker grants only QoS 0 on %s: a crash can lose readings", each)

    async def send(self, outbox: deque[Publication]) -> None:
        """Publish at QoS 1 until the broker has confirmed all. The unconfirmed stay in `outbox`."""
        in_flight, stage = self._in_flight, self._wire.stage_publish
        try:
            while outbox or in_flight:
                self.check()
                for _ in range(min(len(outbox), self._window - len(in_flight))):
                    topic, payload, retain = message = outbox.popleft()
                    if len(payload) + 4 * len(topic) + _PACKET_OVERHEAD > self._largest_packet:
                        self.on_refusal(message, f"over its limit of {self._largest_packet} bytes")
                    else:
                        in_flight[stage(topic, payload, retain)] = message
                self._wire.send_staged()
                if in_flight:
                    self._wake_at = self._window // 2 if outbox else 0
                    self._room.clear()
                    await self._room.wait()
        finally:
            outbox.extendleft(reversed(in_flight.values()))
            in_flight.clear()

    def acknowledge(self, packet_ids: Iterable[int]) -> None:
        for packet_id in packet_ids:
            self._wire.stage_ack(packet_id)
        self._wire.send_staged()

    def _delivered(self, message: Any, payload: bytes) -> None:
        # One byte over the limit is enough for it to be refused.
        payload = payload[: limits.PAYLOAD_BYTES + 1]
        topic = message.topic.decode(errors="replace")
        self.inbox.put(Delivery(topic, payload, message.mid, message.dup, message.retain))

    def _confirmed(self, packet_id: int, refusal: str | None) -> None:
        message = self._in_flight.pop(packet_id, None)
        if refusal and message:
            self.on_refusal(message, refusal)
        if len(self._in_flight) <= self._wake_at:
            self._room.set()

    def _ended(self, future: asyncio.Future[None]) -> None:
        cause = future.exception()
        self._room.set()
        self.inbox.changed.set()
        # aiomqtt would leave these to time out.
        if not self._connected.done():
            self._connected.set_exception(WrongVersion(f"closed before accepting us: {cause}"))
        for pending in self._pending_subscribes.values():
            if not pending.done():
                pending.set_exception(BrokerError(f"connection lost: {cause}"))

    def _on_socket_register_write(self, client: Any, userdata: Any, sock: Any) -> None:
        # aiomqtt would watch the descriptor even if by then it is closed, or another socket's.
        self._loop.call_soon_threadsafe(self._write_when_ready)

    def _write_when_ready(self) -> None:
        if (sock := self._wire.socket()) and self._wire.want_write():
            self._loop.add_writer(sock.fileno(), self._wire.loop_write)

    def _on_connect(
        self, client: Any, userdata: Any, flags: Any, reason_code: Any, properties: Any = None
    ) -> None:
        self.session_present = flags.session_present
        self._window = min(getattr(properties, "ReceiveMaximum", SEND_MAXIMUM), SEND_MAXIMUM)
        self._largest_packet = getattr(properties, "MaximumPacketSize", self._largest_packet)
        if reason_code.is_failure and not self._connected.done():
            kind = WrongVersion if reason_code == "Unsupported protocol version" else BrokerError
            self._connected.set_exception(kind(f"the broker refused us: {reason_code}"))
        super()._on_connect(client, userdata, flags, reason_code, properties)

    def _on_disconnect(
        self, client: Any, userdata: Any, flags: Any, reason_code: Any, properties: Any = None
    ) -> None:
        if not self._disconnected.done():
            said = flags.is_disconnect_packet_from_server
            cause = f"the broker said: {reason_code}" if said else "the socket was closed"
            if said or reason_code.is_failure:
                self._disconnected.set_exception(BrokerError(cause))
            else:
                self._disconnected.set_result(None)


def _log_refusal(message: Publication, cause: str) -> None:
    log.error("the broker refused a message on %s: %s", message[0], cause)


@asynccontextmanager
async def connect(
    address: Address,
    inbox: Inbox | None = None,
    session: str | None = None,
    will: str | None = None,
) -> AsyncIterator[Connection]:
    """Connect, or raise BrokerError. `session` is the client id of a persistent session.

    `will` is a topic on which the broker is to retain `offline` should the connection break.
    """
    versions = ["5", "3.1.1"] if address.version == "auto" else [address.version]
    inbox = inbox or Inbox()
    async with AsyncExitStack() as stack:
        stack.callback(inbox.disconnected)
        for version in versions:
            connection = Connection(address, version, inbox, session, will)
            stack.callback(connection._wire._sock_close)
            try:
                await connection.__aenter__()
                break
            except WrongVersion:
                if version == versions[-1]:
                    raise
            except aiomqtt.MqttError as error:
                raise BrokerError(str(error)) from None
        try:
            yield connection
        except aiomqtt.MqttError as error:
            raise BrokerError(str(error)) from None
        # Only a planned end says goodbye. After any other, the broker publishes the will.
        with suppress(aiomqtt.MqttError, BrokerError):
            await connection.__aexit__(None, None, None)
