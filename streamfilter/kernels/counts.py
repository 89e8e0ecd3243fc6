"""Expected counts of one-unit moves, exact over moves of any length.

A long move is a product of matrix powers. Each use of one is counted on its level, and then every
level's counts are shared out over the midpoints of the two halves that it was squared from.
"""

import math

import numpy as np

from streamfilter.common.arrays import Array, Indices
from streamfilter.kernels import logprob, simd
from streamfilter.kernels.jit import inline, kernel, subroutine
from streamfilter.kernels.powers import Powers, matrices_of, product
from streamfilter.kernels.simd import WIDTH

SPARE_ROWS = 3  # of scratch, beyond one for each level


@kernel
def count_powers(
    powers: Powers,
    priors: Array,
    prior_of: Indices,
    carried: Array,
    starts: Indices,
    moves: Array,
    beliefs: Array,
    messages: Array,
    counts: Array,
    scratch: Array,
) -> None:
    """Add to `counts`, from `blank_counts`, for a run that forward_backward.py has been over."""
    for sequence in range(len(starts) - 1):
        belief = priors[prior_of[sequence]] if starts[sequence] >= 0 else carried
        for r in range(max(starts[sequence], 0), min(starts[sequence + 1], len(moves))):
            units, action = np.floor(moves[r, 0]), int(moves[r, 1])
            _count_move(powers, action, units, belief, messages[r], counts, scratch)
            belief = beliefs[r]


@inline
def _count_move(
    powers: Powers,
    action: int,
    units: float,
    belief: Array,
    message: Array,
    counts: Array,
    scratch: Array,
) -> None:
    """Walk down the move's levels with the message, then up them with the belief."""
    ahead, joint, between, after = scratch[0], scratch[1], scratch[2], scratch[SPARE_ROWS:]
    left = units
    while left > 1.0:
        level = math.frexp(left)[1] - 1
        left -= math.ldexp(1.0, level)
        logprob.copy(message, after[level])
        product(powers, action, level, False, after[level], between)
        message = between
    level = 0
    while units:
        half = np.floor(units / 2)
        if units > 2 * half:
            later = after[level] if level else message
            product(powers, action, level, True, belief, ahead)
            total = logprob.multiply(ahead, later, joint)
            if total >= logprob.SAFE:
                _add_pairs(powers.plain[action, level], belief, later, total, counts[action, level])
            else:
                _add_in_logs(
                    powers.logs[action, level], belief, later, total, counts[action, level]
                )
            if half:
                belief = between
                logprob.copy(ahead, belief)
        level, units = level + 1, half


@inline
def _add_pairs(plain: Array, belief: Array, message: Array, total: float, counts: Array) -> None:
    """counts[i, j] += belief[i] * matrix[i, j] * message[j] / total."""
    stride = plain.shape[1]
    for j in range(0, len(message), WIDTH):
        weights = simd.larger(simd.read(message, j, 0.0), 0.0) * (1.0 / total)
        for i in range(len(belief)):
            if belief[i] > 0.0:
                pairs = simd.load(plain, i * stride + j, weights) * weights * belief[i]
                simd.store(counts, i * stride + j, simd.load(counts, i * stride + j, pairs) + pairs)


@subroutine
def _add_in_logs(logs: Array, belief: Array, message: Array, total: float, counts: Array) -> None:
    stride = logs.shape[1]
    for i in range(len(belief)):
        weight = logprob.to_log(belief[i]) - logprob.to_log(total)
        for j in range(0, len(message), WIDTH):
            pairs = logprob.lanes_to_logs(simd.read(message, j, logprob.ZERO)) + weight
            pairs = pairs + simd.load(logs, i * stride + j, pairs)
            pairs = simd.where(pairs > logprob.LOG_SMALLEST, simd.exp(pairs), 0.0)
            simd.store(counts, i * stride + j, simd.load(counts, i * stride + j, pairs) + pairs)


def blank_counts(powers: Powers) -> Array:
    """Return zeros for each level's counts, with rows padded as the powers' are."""
    actions, levels, rows, stride = powers.plain.shape
    return simd.aligned(actions, levels, rows // 2, stride)


def unit_counts(powers: Powers, counts: Array) -> Array:
    """Hand each level's counts down to the first. Return them as (actions, K, K)."""
    counts = counts[..., : counts.shape[2]]
    for plain, logs, own in zip(*map(matrices_of, powers), counts):
        for level in range(len(own) - 1, 0, -1):
            half, safe = plain[level - 1], plain[level] >= logprob.SAFE
            ratio = np.divide(own[level], plain[level], out=np.zeros_like(half), where=safe)
            own[level - 1] += half * (ratio @ half.T + half.T @ ratio)
            for i, j in np.argwhere(~safe & (own[level] > 0)):
                midpoints = np.exp(logs[level - 1, i] + logs[level - 1, :, j] - logs[level, i, j])
                own[level - 1, i] += own[level, i, j] * midpoints
                own[level - 1, :, j] += own[level, i, j] * midpoints
    return counts[:, 0].copy()
