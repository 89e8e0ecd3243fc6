"""An accelerator for many sequences, or a long one, of plain time steps: see kernels/batched.py."""

import math
from collections.abc import Iterator
from typing import Self

import numpy as np

from streamfilter.common.arrays import Array, Indices, Mask
from streamfilter.kernels import batched, logprob, simd, viterbi
from streamfilter.kernels.batched import BEGIN, END, FIRST, LANES, STOP
from streamfilter.model.transitions.dense import Dense
from streamfilter.offline.dataset import Dataset, check_room, first_move
from streamfilter.offline.forward_backward import (
    CACHED_FLOATS,
    KEPT_FLOATS,
    Parameters,
    add_evidence,
)

_FEWEST_UPDATES = 256  # for fewer, setting up costs more than it saves
_LEAST_BUSY = 0.45  # the share of useful work below which one sequence at a time is faster


def memory_of(matrix: Array) -> float:
    """Return the steps after which no trace of a belief can reach its last bit.

    A positive matrix shrinks the spread of the log ratios between any two beliefs by
    tanh(diameter / 4) (Birkhoff), and evidence leaves that spread alone.
    """
    diameter = 2 * math.log((matrix.max(axis=0) / matrix.min(axis=0)).max()) + 1e-9
    shrinking = math.tanh(diameter / 4)
    return 2 + math.log(1e-16 / diameter) // math.log(shrinking) if shrinking < 1 else math.inf


def _stretches(starts: Indices, memory: float) -> tuple[Indices, Indices]:
    """Cut long sequences up. Return the stretches, and the sequence that each is from."""
    lengths = np.diff(starts)
    # Each sequence leaves a remainder, which must find a lane too.
    one_round = starts[-1] / max(LANES + 1 - len(lengths), LANES // 2)
    most = max(min(one_round, max(6 * memory, 512)), 2 * memory)
    parts = np.maximum(np.ceil(lengths / most), 1).astype(np.int64)
    owners = np.arange(len(lengths)).repeat(parts)
    places = np.arange(len(owners)) - (parts.cumsum() - parts)[owners]
    low, high, lead = starts[owners], starts[owners + 1], int(min(memory, starts[-1]))
    firsts = low + places * lengths[owners] // parts[owners]
    ends = np.append(firsts[1:], starts[-1])
    edges = np.maximum(firsts - lead - 1, low), firsts, ends, np.minimum(ends + lead, high)
    return np.stack(edges, axis=1), owners


class Batched:
    """Its methods report failure on impossible evidence. ForwardBackward must then do the work."""

    def __init__(self, model: Parameters, dataset: Dataset, allowed: Mask | None, memory: float):
        assert isinstance(model.transition, Dense)
        self._model, self._dataset, self._allowed = model, dataset, allowed
        self._matrices, self._size = model.transition.matrices, model.transition.size
        self._matrix = self._matrices[0]
        self._stretches, self._owners = _stretches(dataset.starts, memory)
        spans = self._stretches[:, STOP] - self._stretches[:, BEGIN]
        self._longest = int(spans.max())
        self._at_once = LANES * max(CACHED_FLOATS // (LANES * self._longest * self._size), 1)
        self._steps = int(np.maximum.reduceat(spans, np.arange(0, len(spans), LANES)).sum())
        self._first = model.prior @ self._matrix if first_move(dataset.clock)[0] else model.prior
        self._log_first = logprob.logs_of(logprob.encode(self._first))
        self._totals = np.zeros(len(spans) + LANES)
        self._pairs, self._first_counts = np.zeros_like(self._matrix), np.zeros(self._size)

    @classmethod
    def of(
        cls,
        model: Parameters,
        dataset: Dataset,
        allowed: Mask | None = None,
        decoding: bool = False,
    ) -> Self | None:
        """Return None unless this way is both exact and faster."""
        transition = model.transition
        if not (isinstance(transition, Dense) and transition.order == 1):
            return None
        if len(dataset) < _FEWEST_UPDATES or len(dataset.firsts) < len(dataset.starts) - 1:
            return None
        matrix, prior = transition.matrices[0], model.prior
        least = matrix[matrix > 0].min() if decoding else matrix.min()
        if min(least, prior[prior > 0].min()) < batched.FLOOR or not dataset.is_even:
            return None
        made = cls(model, dataset, allowed, math.inf if decoding else memory_of(matrix))
        fits = LANES * made._longest * transition.size <= KEPT_FLOATS
        return made if fits and len(dataset) >= _LEAST_BUSY * LANES * made._steps else None

    @property
    def totals(self) -> Array:
        """The log-likelihood of each sequence, or the log probability of its path."""
        return np.asarray(np.bincount(self._owners, self._totals[:-LANES]), np.float64)

    def rows(self) -> Array:
        check_room(len(self._dataset), self._size)
        return np.empty((len(self._dataset), self._size))

    def forward_backward(
        self, filtered: Array | None = None, smoothed: Array | None = None, counting: bool = False
    ) -> bool:
        """Fill in the rows given. `counting` needs `smoothed`."""
        matrices, nothing = np.array([self._matrix, self._matrix.T]), np.zeros((0, self._size))
        times = 1 if smoothed is None else self._longest
        work, before = simd.aligned(2 * times + 1, self._size, LANES), np.zeros(self._size)
        rooms = (self._room(), self._room()) if counting else ()
        for updates, stretches, log_lik, totals in self._chunks():
            beliefs = nothing if filtered is None else filtered[updates]
            posteriors, weights = nothing if smoothed is None else smoothed[updates], nothing
            if counting:
                beliefs, weights = (each[: len(log_lik)] for each in rooms)
            batched.forward_backward(
                matrices, self._log_first, stretches, log_lik, totals,
                beliefs, posteriors, weights, work,
            )  # fmt: skip
            if not np.isfinite(totals[: len(stretches)]).all():
                return False
            if counting:
                firsts = stretches[stretches[:, BEGIN] == stretches[:, FIRST], FIRST]
                weights[firsts] = 0.0
                self._first_counts += posteriors[firsts].sum(axis=0)
                low, high = stretches[0, FIRST], stretches[-1, END]
                self._pairs += beliefs[low : high - 1].T @ weights[low + 1 : high]
                self._pairs += np.outer(before, weights[low])
                before = beliefs[high - 1].copy()
        return True

    def counts(self) -> tuple[Array, Array]:
        """Return the expected counts of the prior's states, and of moves by action."""
        counts = np.zeros_like(self._matrices)
        counts[0] = self._matrix * self._pairs
        if not first_move(self._dataset.clock)[0]:
            return self._first_counts, counts
        leading = self._model.prior[:, None] * self._matrix * (self._first_counts / self._first)
        counts[0] += leading
        return leading.sum(axis=1), counts

    def decode(self, path: Indices) -> bool:
        log_into = logprob.logs_of(logprob.encode(self._matrix.T.copy()))
        log_into -= viterbi.TIE / self._size * np.arange(self._size)
        pointers = np.empty((self._longest, self._size, LANES), np.int16)
        work = simd.aligned(3, self._size, LANES)
        for updates, stretches, log_lik, totals in self._chunks():
            batched.decode(
                log_into, self._log_first, stretches, log_lik, totals,
                path[updates], pointers, work,
            )  # fmt: skip
        return bool(np.isfinite(self.totals).all())

    def _room(self) -> Array:
        """Return rows enough for any chunk. Fresh memory for each would cost more than its sums."""
        return np.empty((min(self._at_once * self._longest, len(self._dataset)), self._size))

    def _chunks(self) -> Iterator[tuple[slice, Indices, Array, Array]]:
        """Yield updates, the stretches in them, their evidence, and room for their totals."""
        room = self._room()
        for low in range(0, len(self._stretches), self._at_once):
            own = self._stretches[low : low + self._at_once]
            updates = slice(int(own[0, BEGIN]), int(own[-1, STOP]))
            log_lik = room[: updates.stop - updates.start]
            log_lik.view(np.uint8).fill(0)  # numpy clears bytes several times faster than floats
            add_evidence(self._model, self._dataset, updates, self._allowed, log_lik)
            yield updates, own - updates.start, log_lik, self._totals[low:]
