"""Moves across a gap in which held values go on counting as evidence.

A gap is a list of segments. A segment moves some units and then weighs a likelihood, a number of
times over. `fold` multiplies them into one transfer matrix, by squaring, and the move carries it:

    move:    UNITS, ACTION, WEIGHED, LOG_SCALE, matrix (K x K, encoded, [from, to])
    segment: units, repeats

A move that is not WEIGHED is the inner chain's own.
"""

from typing import NamedTuple

from streamfilter.common.arrays import Array, Indices
from streamfilter.kernels import logprob, simd
from streamfilter.kernels.chain import Chain, pull, push
from streamfilter.kernels.jit import implements, inline, kernel, subroutine
from streamfilter.kernels.simd import WIDTH

UNITS, ACTION, WEIGHED, LOG_SCALE, MOVE_HEAD = range(5)
SCRATCH_MATRICES = 4


class TransferChain(NamedTuple):
    inner: Chain


def move_width(size: int) -> int:
    return MOVE_HEAD + size**2


@kernel
def fold(
    inner: Chain,
    owners: Indices,
    segments: Array,
    log_liks: Array,
    rows: Array,
    scratch: Array,
    spare: Array,
) -> None:
    """Fill in the moves that end some `rows`, at O(K³ log repeats) for each segment.

    `owners` has each segment's row, in order. `scratch` is (SCRATCH_MATRICES, K * K) and `spare`
    is (2, K). A move's UNITS and ACTION are given.
    """
    first, head = 0, rows.shape[1] - MOVE_HEAD - scratch.shape[1]
    for end in range(1, len(owners) + 1):
        if end == len(owners) or owners[end] != owners[first]:
            move = rows[owners[first]][head:]
            _fold_gap(inner, segments[first:end], log_liks[first:end], move, scratch, spare)
            first = end


@subroutine
def _fold_gap(
    inner: Chain, segments: Array, log_liks: Array, move: Array, scratch: Array, spare: Array
) -> None:
    size, units, total = spare.shape[1], move[UNITS], move[MOVE_HEAD:]
    power, product, weights, ones = scratch[0], scratch[1], scratch[2], scratch[3]
    logprob.fill(ones, 1.0)
    logprob.fill(total, logprob.ZERO)
    for k in range(size):
        total[k * size + k] = 1.0
    move[LOG_SCALE] = 0.0
    for segment in range(len(segments)):
        move[UNITS], repeats = segments[segment, 0], int(segments[segment, 1])
        peak = logprob.from_logs(log_liks[segment], weights)
        for k in range(log_liks.shape[1], len(weights)):
            weights[k] = weights[k - log_liks.shape[1]]
        for i in range(size):
            logprob.fill(spare[0], logprob.ZERO)
            spare[0, i] = 1.0
            push(inner, move[:WEIGHED], spare[0], product[i * size : (i + 1) * size], spare[1])
        log_scale = peak + logprob.to_log(logprob.rescale(product, weights, power))
        while repeats:
            if repeats & 1:
                move[LOG_SCALE] += log_scale + _multiply(total, power, size, product, ones)
            repeats >>= 1
            if repeats:
                log_scale = 2.0 * log_scale + _multiply(power, power, size, product, ones)
    move[UNITS], move[WEIGHED] = units, move[LOG_SCALE] > logprob.ZERO


@subroutine
def _multiply(a: Array, b: Array, size: int, product: Array, ones: Array) -> float:
    """a = a @ b scaled to sum to 1. Return the logarithm of the scale."""
    for i in range(size):
        _times_matrix(a[i * size : (i + 1) * size], b, product[i * size : (i + 1) * size])
    return logprob.to_log(logprob.rescale(product, ones, a))


@subroutine
def _dot(vector: Array, matrix: Array, first: int, stride: int) -> float:
    """Return the encoded product of a vector with one row or column of a flat matrix."""
    total = 0.0
    for k in range(len(vector)):
        total += logprob.plain_part(vector[k]) * logprob.plain_part(matrix[first + k * stride])
    if total >= logprob.SAFE:
        return total
    log = logprob.ZERO
    for k in range(len(vector)):
        term = logprob.to_log(vector[k]) + logprob.to_log(matrix[first + k * stride])
        if term > logprob.ZERO:
            log = logprob.log_add(log, term)
    return logprob.from_log(log)


@inline
def _times_matrix(vector: Array, matrix: Array, out: Array) -> None:
    size = len(vector)
    for j in range(0, size, WIDTH):
        sums = simd.spread(0.0, WIDTH)
        for k in range(size):  # lanes past a row's end read the next row, and are not written
            row = simd.larger(simd.read(matrix, k * size + j, 0.0), 0.0)
            sums = sums + logprob.plain_part(vector[k]) * row
        simd.write(out, j, sums)
    for j in range(size):
        if out[j] < logprob.SAFE:
            out[j] = _dot(vector, matrix, j, size)


@implements(push, TransferChain)
def _push(chain: TransferChain, move: Array, belief: Array, out: Array, spare: Array) -> float:
    if move[WEIGHED]:
        _times_matrix(belief, move[MOVE_HEAD:], out)
        logprob.fill(spare, 1.0)
        log_total = logprob.to_log(logprob.rescale(out, spare, out))
        if log_total > logprob.ZERO:
            return float(move[LOG_SCALE] + log_total)
        # Impossible evidence is left out, and must be on the way back too.
        move[WEIGHED] = 0.0
    return push(chain.inner, move[:WEIGHED], belief, out, spare)


@implements(pull, TransferChain)
def _pull(chain: TransferChain, move: Array, message: Array, out: Array, spare: Array) -> None:
    if move[WEIGHED]:
        for i in range(len(out)):
            out[i] = _dot(message, move[MOVE_HEAD:], i * len(out), 1)
    else:
        pull(chain.inner, move[:WEIGHED], message, out, spare)
