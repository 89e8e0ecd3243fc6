"""The forward and backward passes over a data set, exact on any chain.

Work goes a chunk of updates at a time, so memory is bounded: smoothing keeps the belief before
each chunk, and filters the chunk again on its way back.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from streamfilter.common.arrays import Array, Indices, Mask
from streamfilter.kernels import forward_backward, logprob, transfer
from streamfilter.kernels.chain import Chain
from streamfilter.model.clocks import ContinuousClock
from streamfilter.model.transition import Transition
from streamfilter.offline.dataset import Dataset, check_room

CACHED_FLOATS = 1 << 16  # in a chunk that is used once, and should stay in the processor's cache
KEPT_FLOATS = 1 << 25  # in a chunk that is kept for the way back


class Parameters(Protocol):
    """The parts of an Hmm that inference reads."""

    @property
    def transition(self) -> Transition: ...
    @property
    def prior(self) -> Array: ...
    @property
    def channels(self) -> Sequence[Any]: ...


class Chunk(NamedTuple):
    """Consecutive updates, and the sequences that they belong to."""

    updates: slice
    sequences: slice
    starts: Indices  # of those sequences and the next, counted from the chunk's first update


class ForwardBackward:
    """One model's passes over one data set. `allowed` (updates, states) rules states out."""

    def __init__(self, model: Parameters, dataset: Dataset, allowed: Mask | None = None) -> None:
        self.model, self.dataset, self._allowed = model, dataset, allowed
        self.size, self.state_map = model.transition.size, model.transition.state_map
        self.chain, self.moves = _chain_and_moves(model, dataset)
        stated = map(self.state_map.expand, dataset.stated.values())
        self.priors = logprob.encode(np.array([model.prior, *stated]))
        self.prior_of = np.zeros(len(dataset.starts) - 1, np.int64)
        self.prior_of[list(dataset.stated)] = np.arange(1, len(self.priors))
        self.totals = np.zeros(len(self.prior_of))
        self.impossible = np.zeros(len(dataset), np.bool_)
        self.scratch = np.zeros((forward_backward.SCRATCH_ROWS, self.size))

    def chunks(self, floats: int = CACHED_FLOATS) -> list[Chunk]:
        starts, length = self.dataset.starts, max(floats // self.size, 1)
        firsts = np.arange(0, len(self.dataset), length)
        ends = np.minimum(firsts + length, len(self.dataset))
        lows = np.searchsorted(starts, firsts, "right") - 1
        highs = np.searchsorted(starts, ends, "left")
        return [
            Chunk(slice(first, end), slice(low, high), starts[low : high + 1] - first)
            for first, end, low, high in np.array([firsts, ends, lows, highs]).T.tolist()
        ]

    def log_likelihoods(self, updates: slice) -> Array:
        """Return log p(values | hidden state)."""
        logs = np.zeros((updates.stop - updates.start, self.state_map.visible))
        add_evidence(self.model, self.dataset, updates, self._allowed, logs)
        return self.state_map.tile(logs)

    def forward(
        self, chunk: Chunk, carried: Array, totals: Array, normalised: bool = False
    ) -> tuple[Array, Array]:
        """Return the chunk's evidence and beliefs, given the belief before it."""
        evidence = self.log_likelihoods(chunk.updates)
        beliefs = np.empty_like(evidence)
        forward_backward.forward(
            self.chain, self.priors, self.prior_of[chunk.sequences], carried, chunk.starts,
            self.moves[chunk.updates], evidence, beliefs, totals[chunk.sequences],
            self.impossible[chunk.updates], normalised, self.scratch,
        )  # fmt: skip
        return evidence, beliefs

    def filter(self, normalised: bool = True) -> Iterator[tuple[Chunk, Array]]:
        """Yield each chunk with its encoded beliefs, from first to last."""
        carried = self.priors[0]
        for chunk in self.chunks():
            _, beliefs = self.forward(chunk, carried, self.totals, normalised)
            carried = beliefs[-1]
            yield chunk, beliefs

    def retrace(self) -> Iterator[tuple[Chunk, Array, Array, Array]]:
        """Yield each chunk, the belief before it, its evidence and its beliefs, last first."""
        chunks, carried = self.chunks(KEPT_FLOATS), [self.priors[0]]
        check_room(len(chunks), self.size)
        for chunk in chunks[:-1]:
            carried.append(self.forward(chunk, carried[-1], self.totals)[1][-1].copy())
        totals = self.totals
        for chunk, before in zip(chunks[::-1], carried[::-1]):
            yield chunk, before, *self.forward(chunk, before, totals)
            totals = np.zeros_like(totals)  # the earlier chunks are counted already

    def backward(
        self, chunk: Chunk, message: Array, evidence: Array, beliefs: Array, smoothed: Array
    ) -> None:
        """Fill in `smoothed`. Unless it is `beliefs`, leave messages in place of the evidence."""
        forward_backward.backward(
            self.chain, message, chunk.starts, self.moves[chunk.updates],
            evidence, beliefs, smoothed, smoothed is not beliefs, self.scratch,
        )  # fmt: skip

    def smooth(self) -> Iterator[tuple[Chunk, Array]]:
        """Yield each chunk with its smoothed probabilities, from last to first."""
        message = np.ones(self.size)
        for chunk, _, evidence, beliefs in self.retrace():
            self.backward(chunk, message, evidence, beliefs, beliefs)
            yield chunk, self.state_map.collapse(beliefs)

    def gather(self, parts: Iterator[tuple[Chunk, Array]]) -> Array:
        check_room(len(self.dataset), self.state_map.visible)
        whole = np.empty((len(self.dataset), self.state_map.visible))
        for chunk, part in parts:
            if len(part) == len(whole):
                whole = part
            else:
                whole[chunk.updates] = part
        return whole


def _chain_and_moves(model: Parameters, dataset: Dataset) -> tuple[Chain, Array]:
    """Return moves in this model's units, which in continuous time follow its rates.

    Those across a gap carry its transfer matrix, under this model's parameters.
    """
    transition, gaps = model.transition, dataset.gaps
    if not dataset.explicit:
        return transition.chain(1.0), dataset.moves
    scale, clocks = 1.0, (dataset.clock, transition.clock)
    if isinstance(clocks[0], ContinuousClock) and isinstance(clocks[1], ContinuousClock):
        scale = clocks[0].unit / clocks[1].unit
    width = transfer.move_width(transition.size) if gaps else transition.move_width
    check_room(len(dataset), width)
    moves = np.zeros((len(dataset), width))
    moves[:, : transition.move_width] = dataset.moves
    moves[:, 0] *= scale
    chain = transition.chain(float(moves[:, 0].max(initial=1.0)))
    if not gaps:
        return chain, moves
    gaps._replace(lengths=gaps.lengths * [scale, 1.0]).fold(transition, model.channels, moves)
    return transfer.TransferChain(chain), moves


def add_evidence(
    model: Parameters, dataset: Dataset, updates: slice, allowed: Mask | None, logs: Array
) -> None:
    """Add log p(values | state) to `logs`."""
    for channel, values in zip(model.channels, dataset.values):
        channel.score(values[updates], logs)
    if allowed is not None:
        np.copyto(logs, logprob.ZERO, where=~allowed[updates])
