"""Cutting a batch from the messages that have arrived."""

from typing import NamedTuple

from streamfilter.service.mqtt.backlog import Backlog
from streamfilter.service.mqtt.inbox import Inbox
from streamfilter.service.mqtt.receipts import Receipts, packed, receipt_of
from streamfilter.service.routing import Router
from streamfilter.service.stats import Stats
from streamfilter.stream.inputs import Input, Kind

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
                backlog.receive(delivery)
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
