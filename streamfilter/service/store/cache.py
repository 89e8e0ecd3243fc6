"""Which streams exist and which are in memory, held within the config's limits."""

from collections import Counter, OrderedDict
from collections.abc import Iterator, Mapping

from streamfilter.common.errors import Rejected
from streamfilter.config.schema import LimitsSpec
from streamfilter.model.hmm import Hmm
from streamfilter.service.store.base import Store
from streamfilter.stream.inputs import Key, check_stream_name

# Beside the buffer: the stream's cursor and names, and on a timed model each reading kept.
_STREAM_OVERHEAD = 1000
_READING_OVERHEAD = 150


class StreamCache:
    def __init__(self, store: Store, models: Mapping[str, Hmm], limits: LimitsSpec) -> None:
        self._store, self._limits = store, limits
        self.sizes = {name: _size(model) for name, model in models.items()}
        self.counts = Counter({name: n for name, n in store.counts().items() if name in models})
        self.resident: OrderedDict[Key, float] = OrderedDict()  # last used, longest idle first
        self._resident_bytes = 0

    def admit(self, key: Key) -> bool:
        """Return whether a stream that is not in memory is new. Raise Rejected if it cannot be."""
        check_stream_name(key[1])
        new = self._store.saved_at(*key) is None
        if new:
            self._check_room(key[0])
        return new

    def enter(self, key: Key, now: float, new: bool) -> None:
        self.counts[key[0]] += new
        self.resident[key] = now
        self._resident_bytes += self.sizes[key[0]]

    def leave(self, key: Key, for_good: bool = False) -> None:
        del self.resident[key]
        self._resident_bytes -= self.sizes[key[0]]
        self.counts[key[0]] -= for_good

    def surplus(self, now: float, most_idle: int) -> Iterator[Key]:
        """Yield the streams that should leave memory: all that do not fit, and some idle ones."""
        excess = self._resident_bytes - self._limits.memory
        for index, (key, used) in enumerate(self.resident.items()):
            # The newest stays even if it does not fit, or it would be loaded for every reading.
            crowded = excess > 0 and index < len(self.resident) - 1
            if not crowded and (now - used < self._limits.idle or index >= most_idle):
                return
            excess -= self.sizes[key[0]]
            yield key

    def _check_room(self, model: str) -> None:
        stored = sum(self.sizes[name] * count for name, count in self.counts.items())
        if self.counts.total() >= self._limits.streams:
            limit = f"limits.streams is {self._limits.streams:,}"
        elif stored + self.sizes[model] > self._limits.disk:
            limit = f"limits.disk is {self._limits.disk.human_readable(decimal=True)}"
        else:
            return
        raise Rejected("too_many_streams", f"{limit}. Raise it, or forget old streams")


def _size(model: Hmm) -> int:
    history = _READING_OVERHEAD * model.buffer if model.clock.timed else 0
    return model.stream_bytes + _STREAM_OVERHEAD + history
