"""Cutting a batch from the messages that have arrived, telling redeliveries and backlog apart."""

import secrets
import zlib
from typing import NamedTuple

import numpy as np

from streamfilter.service.mqtt.inbox import Delivery, Inbox, Publication
from streamfilter.service.routing import Router
from streamfilter.service.stats import Stats
from streamfilter.stream.inputs import Input, Kind

# Half the range of packet ids: longer than anything in flight, and gone before an id comes round.
WINDOW = 32_768
_RECEIPT = np.dtype("<u8")


def receipt_of(delivery: Delivery) -> int:
    return delivery.packet_id << 32 | zlib.crc32(
        delivery.payload, zlib.crc32(delivery.topic.encode())
    )


def packed(receipts: list[int]) -> bytes:
    return np.array(receipts, _RECEIPT).tobytes()


class Receipts:
    """The latest committed deliveries: the journal's Position for MQTT.

    A message is a redelivery only if the broker flags it as DUP and it is found here. The flag
    alone also marks messages that we never committed, and a match alone may be a new reading.
    """

    def __init__(self) -> None:
        self._recent = bytearray()

    def __contains__(self, receipt: int) -> bool:
        return bool((np.frombuffer(self._recent, _RECEIPT) == receipt).any())

    def advance(self, receipt: bytes) -> None:
        self._recent += receipt
        del self._recent[: -WINDOW * _RECEIPT.itemsize]

    def summary(self) -> bytes:
        return bytes(self._recent)

    def clear(self) -> None:
        self._recent.clear()


_RESEND_SECONDS = 1.0
_QUIET_SECONDS = 1.0
_LONGEST_SECONDS = 120.0


class Backlog:
    """A marker that we publish to ourselves joins the end of the queue."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        self.draining = False

    def begin(self, now: float) -> None:
        self.draining = True
        self._marker = b'"%s"' % secrets.token_hex(8).encode()
        self._began = self._heard = now
        self._sent = -_RESEND_SECONDS

    def markers(self, now: float, busy: bool) -> list[Publication]:
        """Return a marker from time to time: a full queue drops one, and an ACL may drop all."""
        self._heard = now if busy else self._heard
        if now - self._heard > _QUIET_SECONDS or now - self._began > _LONGEST_SECONDS:
            self.draining = False
        if not self.draining or now - self._sent < _RESEND_SECONDS:
            return []
        self._sent = now
        return [(self.topic, self._marker, False)]

    def receive(self, marker: Delivery) -> None:
        if self.draining and marker.payload == self._marker:
            self.draining = False


# A batch ends at any of these, which bounds its memory and how long it holds up the next.
BATCH_MESSAGES = 1000
BATCH_PAYLOAD_BYTES = 48 << 10
BATCH_STREAM_BYTES = 256 << 20


class Cut(NamedTuple):
    inputs: list[Input]
    receipt: bytes
    packet_ids: list[int]  # to acknowledge


class Intake:
    def __init__(self, marker_topic: str, stats: Stats) -> None:
        self.inbox, self.receipts, self.backlog = Inbox(), Receipts(), Backlog(marker_topic)
        self.cleared: set[str] = set()  # retained topics that we emptied, and will hear of
        self.rediscovery_wanted = False  # Home Assistant may not know of our streams
        self.marker_receivers = [self.backlog.receive]
        self._stats = stats

    def cut(self, router: Router, stream_sizes: dict[str, int]) -> Cut:
        """Take what has arrived, never waiting for more."""
        inbox, backlog, stats = self.inbox, self.backlog, self._stats
        inputs: list[Input] = []
        receipts, packet_ids = [], []
        payload_bytes = stream_bytes = 0
        live, waited, retained = int(Kind.READING), int(Kind.BACKLOG), int(Kind.RETAINED)
        for _ in range(min(len(inbox.messages), BATCH_MESSAGES)):
            delivery = inbox.pop()
            stats.messages += 1
            if delivery.packet_id:
                packet_ids.append(delivery.packet_id)
                receipt = receipt_of(delivery)
                if delivery.dup and receipt in self.receipts:
                    stats.redeliveries += 1
                    continue
                receipts.append(receipt)
            if delivery.topic == backlog.topic:
                for receive in self.marker_receivers:
                    receive(delivery)
                continue
            # After a crash `cleared` is gone, but the echo of our own clearing comes as a DUP.
            if not delivery.payload and (delivery.dup or delivery.topic in self.cleared):
                self.cleared.discard(delivery.topic)
                continue
            if delivery.topic == router.birth_topic and delivery.payload == b"online":
                self.rediscovery_wanted = True
            kind = retained if delivery.retained else waited if backlog.draining else live
            for each in router.route(delivery.topic, delivery.payload, kind):
                inputs.append(each)
                stream_bytes += stream_sizes.get(each.model, 0)
            payload_bytes += len(delivery.payload)
            if payload_bytes > BATCH_PAYLOAD_BYTES or stream_bytes > BATCH_STREAM_BYTES:
                break
        if inbox.dropped:
            stats.dropped["qos0_overload"] += inbox.dropped
            inbox.dropped = 0
        return Cut(inputs, packed(receipts), packet_ids)
