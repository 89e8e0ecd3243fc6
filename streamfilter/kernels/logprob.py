"""Log probabilities, but plain arithmetic wherever that is exact.

An encoded number w stands for the probability w when w > 0, and for exp(w) when w < 0. Anything
under TINY is held as its logarithm, and zero as -inf, so a state at 1e-400 today can still be
the answer tomorrow. A sum is first taken over the plain terms alone. If it comes to SAFE or
more, the terms left out cannot have reached its last bit; otherwise it is redone in logarithms.
"""

import math

import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.kernels import simd
from streamfilter.kernels.jit import inline, subroutine
from streamfilter.kernels.simd import WIDTH, Lanes, any_of, larger, read, where, write

TINY = 1e-150  # the product of two plain numbers never underflows
LOG_TINY = math.log(TINY)
SAFE = 1e-125
FAINT = 1e-20
ZERO = -math.inf
LOG_SMALLEST = -708.0  # under it a plain probability shows as 0


def encode(probabilities: Array) -> Array:
    """Return plain probabilities as encoded ones."""
    with np.errstate(divide="ignore"):
        return np.where(probabilities >= TINY, probabilities, np.log(probabilities))


def decode(encoded: Array) -> Array:
    """Return encoded probabilities as plain ones, which may underflow to 0."""
    return np.where(encoded > 0, encoded, np.exp(encoded))


def logs_of(encoded: Array) -> Array:
    """Return the logarithms of encoded probabilities."""
    return np.log(encoded, out=encoded.copy(), where=encoded > 0)


@inline
def plain_part(w: float) -> float:
    return w if w > 0.0 else 0.0


@inline
def to_log(w: float) -> float:
    return math.log(w) if w > 0.0 else w


@inline
def to_plain(w: float) -> float:
    if w > 0.0:
        return w
    return math.exp(w) if w > -746.0 else 0.0


@inline
def from_log(log: float) -> float:
    return math.exp(log) if log >= LOG_TINY else log


@inline
def log_add(a: float, b: float) -> float:
    """Return log(exp(a) + exp(b))."""
    high, low = (a, b) if a > b else (b, a)
    return high + math.log1p(math.exp(low - high)) if low - high > -40.0 else high


@inline
def copy(source: Array, target: Array) -> None:
    for k in range(len(source)):
        target[k] = source[k]


@inline
def fill(target: Array, value: float) -> None:
    for k in range(0, len(target), WIDTH):
        write(target, k, simd.spread(value, WIDTH))


@inline
def lanes_from_logs(logs: Lanes) -> Lanes:
    return where(logs > LOG_TINY, simd.exp(logs), logs)


@inline
def lanes_to_logs(w: Lanes) -> Lanes:
    return where(w > 0.0, simd.log(w), w)


@inline
def to_plains(source: Array, target: Array) -> None:
    for k in range(0, len(source), WIDTH):
        w = read(source, k, 1.0)
        if any_of(w < 0.0):
            w = where(w > 0.0, w, where(w > LOG_SMALLEST, simd.exp(w), 0.0))
        write(target, k, w)


@inline
def peak_of(logs: Array) -> float:
    peaks = read(logs, 0, ZERO)
    for k in range(WIDTH, len(logs), WIDTH):
        peaks = larger(peaks, read(logs, k, ZERO))
    return float(simd.largest(peaks))


@inline
def from_logs(logs: Array, out: Array) -> float:
    """Write exp(logs - peak) as encoded numbers and return the peak, the largest of `logs`."""
    peak = peak_of(logs)
    shift = peak if peak > ZERO else 0.0
    for k in range(0, len(logs), WIDTH):
        write(out, k, lanes_from_logs(read(logs, k, ZERO) - shift))
    return peak


@inline
def _plain_product(a: Array, b: Array, k: int) -> Lanes:
    return larger(read(a, k, 0.0), 0.0) * larger(read(b, k, 0.0), 0.0)


@inline
def multiply(a: Array, b: Array, out: Array) -> float:
    """Write a * b scaled to sum to 1, and return its former sum. All are encoded.

    If the sum is ZERO, `out` is meaningless.
    """
    sums = _plain_product(a, b, 0)
    for k in range(WIDTH, len(out), WIDTH):
        sums = sums + _plain_product(a, b, k)
    total = simd.total(sums)
    if total >= SAFE:
        _write_product(a, b, 1.0 / total, out)
        return float(total)
    return _multiply_in_logs(a, b, out)


@inline
def weigh(a: Array, b: Array, out: Array) -> float:
    """`multiply`, but scaled only once it has grown faint. Return what it was divided by.

    The next step of a recursion then need not wait for a division. `out` is neither `a` nor `b`.
    """
    if _write_product(a, b, 1.0, out):
        return 1.0
    return rescale(a, b, out)


@subroutine
def rescale(a: Array, b: Array, out: Array) -> float:
    """`multiply`, as a call: for where it is rare, and not worth compiling again."""
    return multiply(a, b, out)


@inline
def _write_product(a: Array, b: Array, scale: float, out: Array) -> bool:
    """out = a * b * scale. Return whether any of a * b is over FAINT."""
    strong = False
    for k in range(0, len(out), WIDTH):
        x, y = read(a, k, 1.0), read(b, k, FAINT)
        product = larger(x, 0.0) * larger(y, 0.0)
        scaled = product * scale
        if any_of(product < TINY):
            scaled = where(product < TINY, _small_product(x, y, scale), scaled)
        write(out, k, scaled)
        strong |= any_of(product > FAINT)
    return strong


@inline
def _log_product(x: Lanes, y: Lanes, scale: float) -> Lanes:
    plain = where(x > 0.0, x, 1.0) * where(y > 0.0, y, 1.0) * scale
    return simd.log(plain) + (where(x > 0.0, 0.0, x) + where(y > 0.0, 0.0, y))


@subroutine
def _small_product(x: Lanes, y: Lanes, scale: float) -> Lanes:
    return lanes_from_logs(_log_product(x, y, scale))


@subroutine
def _multiply_in_logs(a: Array, b: Array, out: Array) -> float:
    for k in range(0, len(out), WIDTH):
        write(out, k, _log_product(read(a, k, ZERO), read(b, k, ZERO), 1.0))
    # The peak comes off first: added to a huge logarithm, the log of the sum would be rounded.
    peak = from_logs(out, out)
    if peak == ZERO:
        return ZERO
    total = 0.0
    for k in range(len(out)):
        total += plain_part(out[k])
    log_total = math.log(total)
    for k in range(len(out)):
        plain = out[k] / total
        out[k] = plain if plain >= TINY else to_log(out[k]) - log_total
    return from_log(peak + log_total)
