"""What a store keeps: a journal of recent batches, a snapshot of each stream, and some metadata."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from streamfilter.common.errors import Failure
from streamfilter.stream.inputs import Key

FORMAT = 1


class StoreError(Failure):
    """The store cannot be used. Nothing has been acknowledged that it does not hold."""


class Saved(NamedTuple):
    model: str
    stream: str
    batch: int  # the snapshot includes this batch and all before it
    due: float | None
    snapshot: bytes


@dataclass
class Changes:
    """One transaction."""

    batches: list[tuple[int, bytes]] = field(default_factory=list)  # added or rewritten
    saved: list[Saved] = field(default_factory=list)
    erased: list[Key] = field(default_factory=list)  # deleted before `saved` is written
    drop_batches_before: int = 0
    metadata: dict[str, bytes] = field(default_factory=dict)


class Store(ABC):
    """Every method raises StoreError when it cannot do its work."""

    # A restart replays the journal, so its length is measured in the time that it took to process.
    replay_seconds = 0.5

    def prefetch(self, keys: Iterable[Key]) -> None:
        """Say that these streams are about to be read. A remote store fetches them together."""

    @abstractmethod
    def commit(self, changes: Changes) -> None:
        """Apply all of the changes or none. They then survive a crash of this process."""

    @abstractmethod
    def sync(self) -> None:
        """Make what is committed survive a power cut too. Any thread may call this."""

    @abstractmethod
    def metadata(self, name: str) -> bytes | None: ...

    @abstractmethod
    def batches(self) -> list[tuple[int, bytes]]:
        """Return the journal, oldest first."""

    @abstractmethod
    def load(self, model: str, stream: str) -> bytes | None:
        """Return a stream's snapshot."""

    @abstractmethod
    def saved_at(self, model: str, stream: str) -> int | None:
        """Return the last batch that a stream's snapshot includes, if it has one."""

    @abstractmethod
    def counts(self) -> dict[str, int]:
        """Return how many streams of each model have a snapshot."""

    @abstractmethod
    def timers(self) -> Iterable[tuple[str, str, float]]:
        """Return (model, stream, due) for each snapshot that has a timer."""

    @abstractmethod
    def names(self, model: str, after: str, most: int) -> list[str]:
        """Return a page of the streams that have a snapshot, in order of name."""

    @abstractmethod
    def close(self) -> None: ...


def sealed(data: bytes) -> bytes:
    """Add a checksum. A database notices damage to its structure, but not inside a value."""
    return data + zlib.crc32(data).to_bytes(4)


def unsealed(data: bytes, what: str) -> bytes:
    if zlib.crc32(body := data[:-4]).to_bytes(4) != data[-4:]:
        raise StoreError(f"the store is damaged: {what} fails its checksum. Restore a backup.")
    return body
