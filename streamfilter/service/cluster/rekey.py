"""The routing stage: from a log hashed by topic to the partitions of the streams it names."""

import logging
import math
from collections import defaultdict

from rstream._pyamqp._decode import decode_payload  # type: ignore[attr-defined]

from streamfilter.common.errors import Rejected
from streamfilter.service.cluster.batches import RoutedBatch, encode, partition_of
from streamfilter.service.cluster.names import checked
from streamfilter.service.cluster.reader import LogReader, Place, arrival
from streamfilter.service.intake import BATCH_MESSAGES, BATCH_PAYLOAD_BYTES
from streamfilter.service.setup import Setup
from streamfilter.service.stats import Stats
from streamfilter.stream.inputs import Input, Kind, refused

log = logging.getLogger(__name__)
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
