"""Telling a redelivery from a new message that happens to look the same."""

import zlib

import numpy as np

from streamfilter.service.mqtt.inbox import Delivery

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
