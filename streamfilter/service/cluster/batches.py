"""What travels from the routing stage to a partition, and how a repeat of it is recognised."""

import logging
import zlib

import msgspec
from msgspec import Struct

from streamfilter.service.cluster.reader import START, LogReader, Place
from streamfilter.service.intake import BATCH_MESSAGES, BATCH_PAYLOAD_BYTES, BATCH_STREAM_BYTES
from streamfilter.service.stats import Stats
from streamfilter.stream.inputs import Input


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


log = logging.getLogger(__name__)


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
