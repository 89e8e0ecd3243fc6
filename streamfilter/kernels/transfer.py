"""Moves across a gap in which held values go on counting as evidence.

A gap is a list of segments. A segment moves some units and then weighs a likelihood, a number of
times over. `fold` multiplies them into one transfer matrix, by squaring, and the move carries it:

    move:    UNITS, ACTION, WEIGHED, LOG_SCALE, matrix (K x K, encoded, [from, to])
    segment: units, repeats

A move that is not WEIGHED is the inner chain's own.
"""

import math
from typing import NamedTuple

from streamfilter.common.arrays import Array, Indices
from streamfilter.kernels import logprob, simd
from streamfilter.kernels.chain import Chain, pull, push
from streamfilter.kernels.jit import implements, inline, kernel, subroutine
from streamfilter.kernels.simd import WIDTH

UNITS, ACTION, WEIGHED, LOG_SCALE, MOVE_HEAD = range(5)
SCRATCH_MATRICES = 3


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
    size, units = spare.shape[1], move[UNITS]
    total, power, product = move[MOVE_HEAD:], scratch[0], scratch[1]
    _identity(total, size)
    _identity(scratch[2], size)
    move[LOG_SCALE] = 0.0
    for segment in range(len(segments)):
        move[UNITS] = segments[segment, 0]
        peak = logprob.from_logs(log_liks[segment], spare[0])
        for i in range(size):
            row = power[i * size : (i + 1) * size]
            push(inner, move[:WEIGHED], scratch[2, i * size : (i + 1) * size], row, spare[1])
            for j in range(size):
                row[j] = _times(row[j], spare[0, j % log_liks.shape[1]])
        repeats, log_scale = int(segments[segment, 1]), peak
        while repeats:
            if repeats & 1:
                move[LOG_SCALE] += log_scale + _multiply(total, power, product, size)
                logprob.copy(product, total)
            repeats >>= 1
            if repeats:
                log_scale = 2.0 * log_scale + _multiply(power, power, product, size)
                logprob.copy(product, power)
    move[UNITS], move[WEIGHED] = units, move[LOG_SCALE] > logprob.ZERO


@subroutine
def _identity(matrix: Array, size: int) -> None:
    logprob.fill(matrix, logprob.ZERO)
    for k in range(size):
        matrix[k * size + k] = 1.0


@inline
def _times(a: float, b: float) -> float:
    product = logprob.plain_part(a) * logprob.plain_part(b)
    return (
        product
        if product >= logprob.TINY
        else logprob.from_log(logprob.to_log(a) + logprob.to_log(b))
    )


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


@subroutine
def _normalise(numbers: Array) -> float:
    """Scale encoded numbers to sum to 1, and return the logarithm of their former sum."""
    total, peak = 0.0, logprob.ZERO
    for k in range(len(numbers)):
        total += logprob.plain_part(numbers[k])
    if total >= logprob.SAFE:
        log_total, scale = math.log(total), 1.0 / total
        for k in range(len(numbers)):
            w = numbers[k]
            plain = w * scale
            numbers[k] = (
                plain if plain >= logprob.TINY else logprob.from_log(logprob.to_log(w) - log_total)
            )
        return log_total
    for k in range(len(numbers)):
        peak = max(peak, logprob.to_log(numbers[k]))
    if peak == logprob.ZERO:
        return logprob.ZERO
    total = 0.0
    for k in range(len(numbers)):
        numbers[k] = logprob.to_log(numbers[k]) - peak
        total += math.exp(numbers[k])
    for k in range(len(numbers)):
        numbers[k] = logprob.from_log(numbers[k] - math.log(total))
    return peak + math.log(total)


@subroutine
def _multiply(a: Array, b: Array, out: Array, size: int) -> float:
    """out = a @ b scaled to sum to 1. Return the logarithm of the scale."""
    for i in range(size):
        _times_matrix(a[i * size : (i + 1) * size], b, out[i * size : (i + 1) * size])
    return _normalise(out)


@implements(push, TransferChain)
def _push(chain: TransferChain, move: Array, belief: Array, out: Array, spare: Array) -> float:
    if move[WEIGHED]:
        _times_matrix(belief, move[MOVE_HEAD:], out)
        log_total = _normalise(out)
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
