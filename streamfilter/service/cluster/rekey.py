"""The routing stage: from a log hashed by topic to the partitions of the streams it names."""

import asyncio
import logging
import math
import zlib
from collections import defaultdict
from collections.abc import Mapping

import msgspec
from msgspec import Struct
from rstream._pyamqp._decode import decode_payload  # type: ignore[attr-defined]

from streamfilter.common.errors import Rejected
from streamfilter.model.hmm import Hmm
from streamfilter.service.cluster.link import START, LogReader, Place, arrival
from streamfilter.service.cluster.topology import checked
from streamfilter.service.host import Setup
from streamfilter.service.intake import BATCH_MESSAGES, BATCH_PAYLOAD_BYTES, BATCH_STREAM_BYTES
from streamfilter.service.stats import Stats
from streamfilter.stream.inputs import Input, Kind, refused

log = logging.getLogger(__name__)


class RoutedBatch(Struct, array_like=True, gc=False):
    """Some messages of one arrival log, in order, each with all its inputs for one partition."""

    source: int
    messages: list[tuple[Place, list[Input]]]


encode = msgspec.msgpack.Encoder().encode
decode_batch = msgspec.msgpack.Decoder(RoutedBatch).decode
decode_place = msgspec.msgpack.Decoder(Place).decode
_decode_marks = msgspec.msgpack.Decoder(tuple[Place, dict[int, Place]]).decode


def partition_of(model: str, stream: str, partitions: int) -> int:
    """Stored state depends on this function, so it can never change."""
    # A CRC is linear, and spreads names that count upwards unevenly unless it is mixed.
    mixed = zlib.crc32(f"{model}/{stream}".encode()) * 0x9E3779B1 & 0xFFFFFFFF
    return mixed * partitions >> 32


class Marks:
    """The journal's Position in a cluster: how far a partition has got in each log.

    A router starts from a place before which all was confirmed, and has one batch at a time on
    its way to a partition. So however many routers overlap, and however late a paused one sends,
    the first copy of a message comes after the first copies of all before it. A message is
    therefore new exactly when it lies past its source's mark.
    """

    def __init__(self) -> None:
        self.keyed: Place = START
        self.sources: dict[int, Place] = {}

    def advance(self, receipt: bytes) -> None:
        if receipt:
            self.keyed, sources = _decode_marks(receipt)
            self.sources |= sources

    def summary(self) -> bytes:
        return receipt_of(self.keyed, self.sources)


def receipt_of(keyed: Place, sources: dict[int, Place]) -> bytes:
    return encode((keyed, sources))


def unpack(
    reader: LogReader, marks: Marks, stream_sizes: dict[str, int], stats: Stats
) -> tuple[list[Input], bytes]:
    """Return the inputs, and the receipt that moves `marks` past them."""
    inputs: list[Input] = []
    moved: dict[int, Place] = {}
    done, payload_bytes, stream_bytes = marks.keyed, 0, 0
    while reader.entries and len(inputs) < BATCH_MESSAGES and payload_bytes < BATCH_PAYLOAD_BYTES:
        try:
            batch = decode_batch(reader.entries[0][1])
        except (msgspec.DecodeError, ValueError):
            log.error("skipped an entry that no worker wrote")
            stats.rejected["unreadable"] += 1
            done = reader.pop()[0]
            continue
        mark = moved.get(batch.source) or marks.sources.get(batch.source)
        for place, some in batch.messages:
            if stream_bytes > BATCH_STREAM_BYTES:
                # The batch is read again for the next batch, and the mark skips this much of it.
                return inputs, receipt_of(done, moved)
            if mark and place <= mark:
                stats.redeliveries += 1
                continue
            moved[batch.source] = place
            inputs += some
            for each in some:
                stream_bytes += stream_sizes.get(each.model, 0)
        done, data = reader.pop()
        payload_bytes += len(data)
    return inputs, receipt_of(done, moved)


_INPUT_OVERHEAD = 64


class Rekeyer:
    def __init__(self, source: int, setup: Setup, stats: Stats, largest_frame: int) -> None:
        self._source, self._router, self._stats = source, setup.router, stats
        self._cluster, self._in = setup.spec.cluster, f"{setup.spec.prefix}/in/"
        # A batch's last message must fit in one frame with all those before it.
        self._room = largest_frame - BATCH_PAYLOAD_BYTES - 1024

    def cut(self, reader: LogReader, until: float = math.inf) -> tuple[dict[int, bytes], Place]:
        """Take a batch. Return a batch for each partition that it concerns, and where it ends."""
        batches: defaultdict[int, RoutedBatch] = defaultdict(lambda: RoutedBatch(self._source, []))
        place, size, partitions = reader.done, 0, self._cluster.partitions
        for _ in range(min(len(reader.entries), BATCH_MESSAGES)):
            if (arrived := arrival(reader.entries[0][0])) > until:
                break
            place, data = reader.pop()
            self._stats.messages += 1
            inputs = self._inputs(data)
            if (weight := _weight(inputs)) > self._room:
                error = Rejected("too_large", f"it is over {self._room:,} bytes once routed")
                inputs = [refused(inputs[0].model, inputs[0].stream, error)]
            for each in inputs:
                each.arrived = arrived
                messages = batches[partition_of(each.model, each.stream, partitions)].messages
                if messages and messages[-1][0] is place:
                    messages[-1][1].append(each)
                else:
                    messages.append((place, [each]))
            if (size := size + weight) > BATCH_PAYLOAD_BYTES:
                break
        return {partition: encode(batch) for partition, batch in batches.items()}, place

    def _inputs(self, data: bytes) -> list[Input]:
        try:
            message = decode_payload(memoryview(data))
            topic = message.message_annotations[b"x-routing-key"].decode().replace(".", "/")
            payload = bytes(memoryview(message.body))
            # `forget` clears a stream's retained reading, and every worker would hear of it.
            if not payload and topic.startswith(self._in):
                return []
            inputs = self._router.route(topic, payload, Kind.READING)
            return [checked(each, self._cluster.nested_names) for each in inputs]
        except Exception as error:
            # Letting this out would stop the partition at this message, on every worker in turn.
            log.error("skipped an entry that is not an MQTT message: %s", type(error).__name__)
            self._stats.rejected["unreadable"] += 1
            return []


def _weight(inputs: list[Input]) -> int:
    weight = 0
    for each in inputs:
        weight += len(each.payload) + 4 * (len(each.model) + len(each.stream)) + _INPUT_OVERHEAD
    return weight


# Keeping the routers level with each other while they work through a backlog.
# A stream's topics lie in different logs. Were one routed minutes ahead of another, a timed model
# would find the other's readings too late for its buffer, and reject them.

# How old word of the routers' progress may be when all is well, and the age that means a backlog.
NEWS_SECONDS, CURRENT_SECONDS = 3.0, 5.0
LEAD_SECONDS = 1.0


class Watermark:
    def __init__(self, models: Mapping[str, Hmm]) -> None:
        self.time = 0.0  # every message that arrived before this has been routed
        self.wanted = asyncio.Event()  # a router is waiting for it to move
        self._matters = any(each.clock.timed and each.spec.sources for each in models.values())

    def limit(self, arrived: float, now: float) -> float:
        """Return the latest arrival that a router may pass on, given that of its next message."""
        live = now - arrived < LEAD_SECONDS and now - self.time < CURRENT_SECONDS
        return math.inf if live or not self._matters else self.time + LEAD_SECONDS
