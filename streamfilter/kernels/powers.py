"""Dense transitions over any span of time, from matrix powers made by repeated squaring.

Level n holds the matrix for 2**n units of time, so a span takes one product for each of its
binary digits: a year costs little more than a minute. Squaring adds only positive terms, so
nothing cancels. A move is (units, action).
"""

import math
from typing import NamedTuple

import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.kernels import logprob, simd
from streamfilter.kernels.chain import pull, push
from streamfilter.kernels.jit import implements, inline, kernel, subroutine
from streamfilter.kernels.simd import BROAD, WIDTH, Lanes, any_of, get, larger, load, where


class Powers(NamedTuple):
    """Each level is its matrix as [from, to] above its transpose, padded to whole vectors."""

    plain: Array  # (actions, levels, 2 K, K or a little more); 0 where under logprob.TINY
    logs: Array  # the same, as exact logarithms


def matrices_of(table: Array) -> Array:
    """Return a view of either table as (actions, levels, from, to)."""
    size = table.shape[2] // 2
    return table[:, :, :size, :size]


def _blank(actions: int, levels: int, size: int) -> Powers:
    shape = actions, levels, 2 * size, simd.padded(size)
    return Powers(simd.aligned(*shape), simd.aligned(*shape))


def _mirror(powers: Powers, first: int) -> Powers:
    size = powers.plain.shape[2] // 2
    for table in powers:
        table[:, first:, size:, :size] = matrices_of(table)[:, first:].swapaxes(2, 3)
    # Padding that comes to a safe sum never asks for logarithms.
    powers.plain[:, first:, :, size:] = 1.0
    powers.logs[:, first:, :, size:] = logprob.ZERO
    return powers


def first_power(matrices: Array) -> Powers:
    """Start from (actions, K, K) matrices for one unit of time."""
    powers, exact = _blank(len(matrices), 1, matrices.shape[1]), logprob.encode(matrices)
    matrices_of(powers.plain)[:, 0] = np.maximum(exact, 0.0)
    matrices_of(powers.logs)[:, 0] = logprob.logs_of(exact)
    return _mirror(powers, 0)


def covers(powers: Powers, units: float) -> bool:
    return bool(units < 2.0 ** powers.plain.shape[1])


def extended(powers: Powers, units: float) -> Powers:
    """Return powers enough for a move of `units`."""
    actions, have, rows, _ = powers.plain.shape
    size, levels = rows // 2, max(have, math.frexp(units)[1])
    longer = _blank(actions, levels, size)
    longer.plain[:, :have], longer.logs[:, :have] = powers
    for plain, logs in zip(*longer):
        for level in range(have, levels):
            below = plain[level - 1, :size, :size]
            plain[level, :size, :size] = below @ below
            _finish_square(logs[level - 1], plain[level], logs[level])
    return _mirror(longer, have)


@kernel
def _finish_square(logs_below: Array, plain: Array, logs: Array) -> None:
    size = len(plain) // 2
    for i in range(size):
        # Without this, the rounding in each row's sum would double with every level.
        total = 0.0
        for j in range(size):
            total += plain[i, j]
        for j in range(size):
            if plain[i, j] >= logprob.SAFE:
                plain[i, j] /= total
                logs[i, j] = math.log(plain[i, j])
                continue
            log = logprob.ZERO
            for k in range(size):
                if logs_below[i, k] > logprob.ZERO:
                    log = logprob.log_add(log, logs_below[i, k] + logs_below[k, j])
            logs[i, j] = log - math.log(total)
            plain[i, j] = logprob.plain_part(logprob.from_log(logs[i, j]))


@inline
def _weighted_rows(table: Array, first: int, stride: int, vector: Array, zeros: Lanes) -> Lanes:
    """Return the sum of the plain vector[i] times the lanes at first + i * stride."""
    even = odd = zeros
    for i in range(0, len(vector) - 1, 2):
        even = even + logprob.plain_part(get(vector, i)) * load(table, first, zeros)
        odd = odd + logprob.plain_part(get(vector, i + 1)) * load(table, first + stride, zeros)
        first += 2 * stride
    if len(vector) % 2:
        even = even + logprob.plain_part(get(vector, len(vector) - 1)) * load(table, first, zeros)
    return even + odd


@inline
def _first_of(powers: Powers, action: int, level: int, forward: bool) -> int:
    _, levels, rows, stride = powers.plain.shape
    return int(((action * levels + level) * rows + (0 if forward else rows // 2)) * stride)


@inline
def product(
    powers: Powers, action: int, level: int, forward: bool, vector: Array, out: Array
) -> None:
    """out = vector @ matrix going forward, or else matrix @ vector: exactly, in O(K²)."""
    size, stride = len(out), powers.plain.shape[3]
    first = _first_of(powers, action, level, forward)
    done, small = 0, False
    while done + BROAD <= size:
        sums = _weighted_rows(powers.plain, first + done, stride, vector, simd.spread(0.0, BROAD))
        simd.store(out, done, sums)
        done, small = done + BROAD, small or any_of(sums < logprob.SAFE)
    _finish_product(powers, first, done, small, vector, out)


@inline
def _finish_product(
    powers: Powers, first: int, done: int, small: bool, vector: Array, out: Array
) -> None:
    stride = powers.plain.shape[3]
    for j in range(done, len(out), WIDTH):
        sums = _weighted_rows(powers.plain, first + j, stride, vector, simd.spread(0.0, WIDTH))
        simd.write(out, j, sums)
        small = small or any_of(sums < logprob.SAFE)
    if small:
        _redo_in_logs(powers.logs, first, vector, out)


@subroutine
def _redo_in_logs(logs: Array, first: int, vector: Array, out: Array) -> None:
    """Redo the small sums. Plain weights stay plain, as factors of exp(exponent - peak)."""
    stride = logs.shape[3]
    for j in range(0, len(out), WIDTH):
        sums = simd.read(out, j, 1.0)
        if not any_of(sums < logprob.SAFE):
            continue
        peak, total = simd.spread(logprob.ZERO, WIDTH), simd.spread(0.0, WIDTH)
        for i in range(len(vector)):
            peak = larger(peak, load(logs, first + j + i * stride, total) + min(vector[i], 0.0))
        for i in range(len(vector)):
            exponent = load(logs, first + j + i * stride, total) + min(vector[i], 0.0)
            matters = exponent - peak > logprob.LOG_TINY - 50.0
            if any_of(matters):
                term = simd.exp(exponent - peak) * (vector[i] if vector[i] > 0.0 else 1.0)
                total = total + where(matters, term, 0.0)
        exact = peak + simd.log(total)
        if any_of((sums < logprob.SAFE) & (exact > logprob.LOG_TINY)):
            exact = logprob.lanes_from_logs(exact)
        simd.write(out, j, where(sums < logprob.SAFE, exact, sums))


@subroutine
def apply_powers(
    powers: Powers, move: Array, vector: Array, out: Array, spare: Array, forward: bool
) -> None:
    """Apply the level for each binary digit of the move. Powers commute, so any order will do."""
    units, action = move[0], int(move[1])
    if units < 1.0:
        logprob.copy(vector, out)
    while units >= 1.0:
        level = 0 if units < 2.0 else math.frexp(units)[1] - 1
        units -= 1.0 if level == 0 else math.ldexp(1.0, level)
        product(powers, action, level, forward, vector, out)
        if units >= 1.0:
            logprob.copy(out, spare)
            vector = spare


@inline
def _move(
    powers: Powers, move: Array, vector: Array, out: Array, spare: Array, forward: bool
) -> None:
    # For a small model, a call would cost more than its step.
    if move[0] == 1.0 and len(out) <= 2 * WIDTH:
        first = _first_of(powers, int(move[1]), 0, forward)
        _finish_product(powers, first, 0, False, vector, out)
    else:
        apply_powers(powers, move, vector, out, spare, forward)


@implements(push, Powers)
def _push(chain: Powers, move: Array, belief: Array, out: Array, spare: Array) -> float:
    _move(chain, move, belief, out, spare, np.bool_(True))  # type: ignore[arg-type]
    return 0.0


@implements(pull, Powers)
def _pull(chain: Powers, move: Array, message: Array, out: Array, spare: Array) -> None:
    _move(chain, move, message, out, spare, np.bool_(False))  # type: ignore[arg-type]
