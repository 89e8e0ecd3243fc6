"""The most likely path, by max-product in logarithms. `starts` is as in forward_backward.py."""

from streamfilter.common.arrays import Array, Indices
from streamfilter.kernels import logprob, simd
from streamfilter.kernels.chain import Chain
from streamfilter.kernels.jit import inline, kernel
from streamfilter.kernels.max_product import Maximiser, Pointers, max_step, sum_step
from streamfilter.kernels.simd import WIDTH, load, read, store

_DEEP = -64.0  # scores are lifted to 0 from here, before they can lose digits


@kernel
def forward(
    chain: Chain,
    maximiser: Maximiser,
    starts: Indices,
    maximised: Indices,
    moves: Array,
    log_lik: Array,
    scores: Array,
    totals: Array,
    pointers: Pointers,
    padded: Array,
    scratch: Array,
) -> None:
    """scores[j] = max_i (scores[i] + log T[i, j]) + log_lik[j], with the best i in `pointers`.

    Each sequence has a row of `scores`, first its log prior, and a total of what was taken off
    them. Before its reading `maximised`, the max is a sum. Impossible evidence is left out.
    `padded` is (2, padded K) and `scratch` is (3, K).
    """
    size, reached, current = scores.shape[1], padded[0], padded[1]
    for sequence in range(len(starts) - 1):
        logprob.copy(scores[sequence], current)
        total = totals[sequence]
        for r in range(max(starts[sequence], 0), min(starts[sequence + 1], len(moves))):
            if r < maximised[sequence]:
                total += sum_step(chain, moves[r], current[:size], reached, scratch)
            else:
                max_step(maximiser, chain, moves[r], current, reached, pointers[r], scratch)
            total += _weigh(reached, log_lik[r], current)
        logprob.copy(current[:size], scores[sequence])
        totals[sequence] = total


@inline
def _weigh(reached: Array, log_lik: Array, out: Array) -> float:
    """out = reached + log_lik, less an offset that is returned."""
    peak, shallow = logprob.peak_of(log_lik), False
    for j in range(0, len(out), WIDTH):
        weights = read(log_lik, j, logprob.ZERO) - peak
        scores = load(reached, j, weights) + weights
        store(out, j, scores)
        shallow |= simd.any_of(scores > _DEEP)
    if shallow:
        return peak
    best = logprob.peak_of(out) if peak > logprob.ZERO else logprob.ZERO
    if best == logprob.ZERO:
        logprob.copy(reached, out)
        return 0.0
    for j in range(len(out)):
        out[j] -= best
    return peak + best


@kernel
def trace(starts: Indices, maximised: Indices, pointers: Pointers, path: Indices) -> None:
    """Follow the pointers back from each sequence's last state, which `path` already holds."""
    for sequence in range(len(starts) - 1):
        last = starts[sequence + 1] - 1
        state = path[last] if last >= 0 else 0
        for r in range(last, max(maximised[sequence], starts[sequence] + 1) - 1, -1):
            state = simd.get(pointers, r * pointers.shape[1] + state)
            path[r - 1] = state
