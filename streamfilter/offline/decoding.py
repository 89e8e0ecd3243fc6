"""The most likely path through each sequence of a data set.

A path has a state for each entry. The step before the first, and steps with no reading, are
summed over.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from streamfilter.common import limits
from streamfilter.common.arrays import Array, Indices, Mask
from streamfilter.common.errors import Failure
from streamfilter.kernels import logprob, simd, viterbi
from streamfilter.kernels.chain import Chain
from streamfilter.model.hmm import Hmm
from streamfilter.model.transition import Transition
from streamfilter.offline.batched import Batched
from streamfilter.offline.dataset import Dataset, check_room
from streamfilter.offline.forward_backward import Chunk, ForwardBackward

GAP_WORK = 2e10  # visits to an edge: tens of seconds, if no state can be skipped


class Paths(NamedTuple):
    states: Indices  # for each update
    log_probs: Array  # for each sequence: of its path and its evidence together


def undecodable(model: Hmm) -> str | None:
    """Say why the model has no most likely path to give, if it has none."""
    transition = model.transition
    if transition.move_width > 2 and transition.edges() is None:
        return "a grid moved by odometry has no matrix to maximise over. Use `smooth` instead"
    return None


def gaps_undecodable(model: Hmm, steps: float = 2.0) -> str | None:
    """Say why a path cannot cross gaps of this many steps in all, if it cannot."""
    transition, size = model.transition, model.transition.size
    if transition.order > 1:
        return "in a second-order model, summing over it ties every later step to every earlier one"
    if size > limits.DENSE_STATES:
        edges = max(links.nnz for links, _, _ in _edges(transition))
        if steps > (most := GAP_WORK // (size * (edges + size))):
            return f"this model is too large to sum over gaps of more than {most:,.0f} steps in all"
    return None


def decode(model: Hmm, dataset: Dataset) -> Paths:
    """Raise Failure, with the reason, where the answer is out of reach."""
    if reason := undecodable(model):
        raise Failure(f"{model.name} cannot be decoded: {reason}.")
    if fast := Batched.of(model, dataset, decoding=True):
        path = np.empty(len(dataset), np.int64)
        if fast.decode(path):
            return Paths(path, fast.totals)
    check_room(len(dataset.starts), model.transition.size)
    passes = ForwardBackward(model, dataset)
    gaps = np.setdiff1d(np.flatnonzero(passes.moves[:, 0] > 1), dataset.firsts, assume_unique=True)
    if len(gaps) and (reason := gaps_undecodable(model, passes.moves[gaps, 0].sum())):
        raise Failure(
            f"{dataset.where(gaps[0])} follows a step with no reading, and {reason}. "
            "Give every step a row, or use `smooth`."
        )
    if dataset.gaps:
        for _ in passes.filter(normalised=False):  # it amends moves whose evidence is impossible
            pass
    chunks = ((each, passes.log_likelihoods(each.updates)) for each in passes.chunks())
    decoder, priors = (
        Decoder(model.transition, passes.moves.shape[1]),
        passes.priors[passes.prior_of],
    )
    return decoder.decode(passes.chain, priors, dataset.starts, passes.moves, chunks)


class Decoder:
    """Max-product for one model. It keeps the matrices of moves from one call to the next."""

    def __init__(self, transition: Transition, move_width: int) -> None:
        self._size, self._state_map = transition.size, transition.state_map
        self._padded = simd.aligned(2, simd.padded(self._size))
        self._padded[:] = logprob.ZERO
        self._tie = viterbi.TIE / self._size * np.arange(self._size)
        self._scratch = np.zeros((3, self._size))
        self._maximiser: viterbi.Maximiser
        if self._size > limits.DENSE_STATES:
            self._maximiser, self._pointer = _log_edges(transition), "int32"
        else:
            self._maximiser = viterbi.blank_matrices(self._size, move_width)
            self._pointer = "int16"

    def decode(
        self,
        chain: Chain,
        priors: Array,
        starts: Indices,
        moves: Array,
        chunks: Iterable[tuple[Chunk, Array]],
    ) -> Paths:
        """Each sequence has a row of encoded `priors`, and each chunk its log-likelihoods."""
        check_room(len(moves), self._size, np.dtype(self._pointer).itemsize)
        pointers = np.empty((len(moves), self._padded.shape[1]), self._pointer)
        scores = logprob.logs_of(priors)
        totals, paired = np.zeros(len(scores)), self._state_map.order == 2
        maximised = _after_second_opener(starts, moves) if paired else starts[:-1] + 1
        for chunk, log_lik in chunks:
            updates, own, firsts = chunk
            viterbi.forward(
                chain, self._maximiser, firsts, maximised[own] - updates.start, moves[updates],
                log_lik, scores[own], totals[own], pointers[updates], self._padded, self._scratch,
            )  # fmt: skip
        if paired:
            _sum_lone_entries(scores, maximised > starts[1:], self._state_map.visible)
        path, filled = np.zeros(len(moves), np.int64), starts[1:] > starts[:-1]
        path[starts[1:][filled] - 1] = (scores - self._tie).argmax(axis=1)[filled]
        viterbi.trace(starts, maximised, pointers, path)
        if paired:
            _unpair(path, starts, maximised, self._state_map.visible)
        return Paths(path, np.where(filled, totals + scores.max(axis=1), 0.0))


# A second-order model's hidden state is a pair: the state before, and the state. The pair of a
# sequence's first entry holds X0, so maximising starts only once the second entry has opened.


def _after_second_opener(starts: Indices, moves: Array) -> Indices:
    openers = np.append(np.flatnonzero(moves[:, 0]), len(moves))
    seconds = openers[np.searchsorted(openers[:-1], starts[:-1], "right")]
    return np.asarray(np.minimum(seconds, starts[1:]) + 1)


def _sum_lone_entries(scores: Array, lone: Mask, states: int) -> None:
    """Sum X0 out of the scores of sequences that have no second entry."""
    summed = np.logaddexp.reduce(scores[lone].reshape(-1, states, states), axis=1)
    scores[lone] = logprob.ZERO
    scores[lone, :states] = summed


def _unpair(path: Indices, starts: Indices, maximised: Indices, states: int) -> None:
    """Turn pairs into states. The second entry's pair tells the first entry's state."""
    for first, end, second in zip(starts, starts[1:], maximised - 1):
        if first < end:
            path[first:second] = path[second] // states if second < end else path[end - 1]
    path %= states


def _edges(transition: Transition) -> Iterable[tuple[Any, Array, Array]]:
    return filter(None, map(transition.edges, range(len(transition.actions) + 1)))


def _log_edges(transition: Transition) -> viterbi.LogEdges:
    from scipy import sparse  # slow to import, and only large models need it

    links, jumps, landings = zip(*_edges(transition))
    into = sparse.vstack([each.T for each in links], format="csr")
    leaving, landing = np.array(jumps), np.array(landings)
    actions, targets = np.divmod(into.tocoo().row, transition.size)
    weights = into.data + leaving[actions, into.indices] * landing[actions, targets]
    with np.errstate(divide="ignore"):
        return viterbi.LogEdges(
            into.indptr.astype(np.int64), into.indices.astype(np.int64),
            np.log(weights), np.log(leaving), np.log(landing),
            simd.aligned(simd.padded(transition.size)),
        )  # fmt: skip
