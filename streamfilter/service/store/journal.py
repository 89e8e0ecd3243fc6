"""The recent batches of inputs, and which streams' snapshots lag behind them."""

from collections import OrderedDict, deque
from collections.abc import Collection, Iterator
from typing import Protocol

import msgspec
from msgspec import Struct

from streamfilter.service.store.base import Changes, Store, sealed, unsealed
from streamfilter.stream.inputs import Input, Key
from streamfilter.stream.state import HostTime

# What a journal's size costs, against its budget in seconds. It bounds the journal on disk.
_BYTES_PER_SECOND = 32e6


class Batch(Struct):
    now: float
    inputs: list[Input]
    epoch_floor: int
    receipt: bytes  # for the Position
    recording: tuple[str, int] | None  # the file and offset at which the recorder wrote it
    host: HostTime | None = None


class Position(Protocol):
    """How far the transport has been read. It is committed along with the inputs."""

    def advance(self, receipt: bytes) -> None:
        """Take in a batch's receipt, or at start what `summary` returned."""

    def summary(self) -> bytes:
        """Return one receipt that stands for all so far."""


_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Batch).decode
_decode_time = msgspec.msgpack.Decoder(tuple[HostTime | None, float]).decode


class Journal:
    def __init__(self, store: Store, position: Position) -> None:
        self._store, self._position = store, position
        self.last = self.confirmed = int(store.metadata("confirmed") or 0)
        self.unsaved: OrderedDict[Key, int] = OrderedDict()  # the first batch that each lacks
        self._costs: deque[tuple[int, float]] = deque()  # batch, and the cost of all before it
        self._spent = 0.0
        self._kept_from = 0.0
        stored = store.metadata("time")
        # And the last moment at which the daemon is known to have been listening, or 0.
        self.host, self.alive = _decode_time(stored) if stored else (None, 0.0)

    def replay(self) -> Iterator[Batch]:
        """Yield the stored batches, moving `last` and the position along."""
        summarised = int(self._store.metadata("position_batch") or 0)
        self._position.advance(self._store.metadata("position") or b"")
        for number, record in self._store.batches():
            batch = _decode(unsealed(record, f"journal batch {number}"))
            self._enter(number, record)
            if number > self.confirmed or not self.alive:
                self.host, self.alive = batch.host, batch.now
            if number > summarised:
                self._position.advance(batch.receipt)
            yield batch
        self.last = max(self.last, self.confirmed)

    def append(self, batch: Batch) -> None:
        record = sealed(_encode(batch))
        self._store.commit(Changes(batches=[(self.last + 1, record)]))
        self._enter(self.last + 1, record)
        self._position.advance(batch.receipt)

    def charge(self, seconds: float) -> None:
        self._spent += seconds

    def overdue(self) -> int:
        """Return the first batch that is within the budget. Streams that lag further are due."""
        while len(self._costs) > 1 and self._spent - self._costs[0][1] > self._store.replay_seconds:
            self._costs.popleft()
        return self._costs[0][0] if self._costs else 0

    def due_for_trimming(self) -> bool:
        return self._spent - self._kept_from > self._store.replay_seconds / 4

    def checkpoint(self, changes: Changes, trim: bool) -> None:
        """Commit snapshots. All that the journal's batches had to publish has been confirmed."""
        changes.metadata["confirmed"] = b"%d" % self.last
        changes.metadata["time"] = _encode((self.host, self.alive))
        if trim:
            changes.drop_batches_before = next(iter(self.unsaved.values()), self.last + 1)
            changes.metadata |= self.position_metadata()
            self._kept_from = self._spent
        self._store.commit(changes)
        self.confirmed = self.last

    def position_metadata(self) -> dict[str, bytes]:
        return {"position": self._position.summary(), "position_batch": b"%d" % self.last}

    def without(self, keys: Collection[Key]) -> list[tuple[int, bytes]]:
        """Return the batches that mention these streams, rewritten so that they do not."""
        rewritten = []
        for number, record in self._store.batches():
            batch = _decode(unsealed(record, f"journal batch {number}"))
            kept = [each for each in batch.inputs if (each.model, each.stream) not in keys]
            if len(kept) < len(batch.inputs):
                batch.inputs = kept
                rewritten.append((number, sealed(_encode(batch))))
        return rewritten

    def _enter(self, number: int, record: bytes) -> None:
        self.last = number
        self._costs.append((number, self._spent))
        self._spent += len(record) / _BYTES_PER_SECOND
