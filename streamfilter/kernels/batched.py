"""Many stretches of readings at once, one in each lane, when every move is one time step.

A stretch is a row BEGIN <= FIRST < END <= STOP of readings. Those from FIRST to END are its own,
and the rest only lead in and out, for a stretch that is cut from a longer sequence.

`forward_backward` is plain rescaled arithmetic, exact only if every transition is FLOOR or more:
each state is then predicted with at least FLOOR, so whatever underflows is far below the last
bit of the sum that it would join. Impossible evidence leaves a total that is not finite.

Work arrays are (time, state, lane). A lane whose stretch has ended sees no more evidence.
"""

from streamfilter.common.arrays import Array, Indices
from streamfilter.kernels import logprob, simd
from streamfilter.kernels.jit import inline, kernel, subroutine
from streamfilter.kernels.simd import Lanes, get, larger, load, put, store, where
from streamfilter.kernels.viterbi import TIE, Pointers

LANES = 16
FLOOR = 1e-100
BEGIN, FIRST, END, STOP = range(4)


@inline
def _lanes(rows: Array, k: int) -> Lanes:
    return load(rows, k * LANES, simd.spread(0.0, LANES))


@inline
def _offsets(stretches: Indices, column: int, spare: Array) -> Lanes:
    """Return how far each lane's stretch is from its BEGIN to this column."""
    for lane in range(LANES):
        spare[0, lane] = 0.0
    for lane in range(len(stretches)):
        spare[0, lane] = stretches[lane, column] - stretches[lane, BEGIN]
    return _lanes(spare, 0)


@inline
def _take(log_lik: Array, stretches: Indices, t: int, log_first: Array, out: Array) -> Lanes:
    """Gather each stretch's reading t, less its peak, and return the peaks.

    The first reading includes its prediction.
    """
    size = len(out)
    for lane in range(LANES):
        if lane < len(stretches) and stretches[lane, BEGIN] + t < stretches[lane, STOP]:
            first = (stretches[lane, BEGIN] + t) * size
            for k in range(size):
                put(out, k * LANES + lane, get(log_lik, first + k))
        else:
            for k in range(size):
                put(out, k * LANES + lane, 0.0)
    shift = simd.spread(0.0, LANES)
    if t == 0:
        # Added to the huge logarithm of an outlier, the prediction would be rounded away.
        shift = _peaks(out)
        for k in range(size):
            store(out, k * LANES, _lanes(out, k) - shift + log_first[k])
    peaks = _peaks(out)
    for k in range(size):
        store(out, k * LANES, _lanes(out, k) - peaks)
    return peaks + shift


@inline
def _peaks(rows: Array) -> Lanes:
    peaks = _lanes(rows, 0)
    for k in range(1, len(rows)):
        peaks = larger(_lanes(rows, k), peaks)
    return peaks


@inline
def _give(rows: Array, stretches: Indices, t: int, out: Array) -> None:
    """Scatter lanes to their stretches' own rows of `out`, if `out` has any rows."""
    size = len(rows)
    for lane in range(len(stretches) if len(out) else 0):
        if stretches[lane, FIRST] <= stretches[lane, BEGIN] + t < stretches[lane, END]:
            first = (stretches[lane, BEGIN] + t) * size
            for k in range(size):
                put(out, first + k, get(rows, k * LANES + lane))


@subroutine
def _apply(matrix: Array, vectors: Array, out: Array) -> None:
    """out = matrix @ vectors, four rows at a time. Past the end, the last row is done again."""
    size = len(out)
    for j in range(0, size, 4):
        j1, j2, j3 = min(j + 1, size - 1), min(j + 2, size - 1), min(j + 3, size - 1)
        a = b = c = d = simd.spread(0.0, LANES)
        for i in range(size):
            lanes = _lanes(vectors, i)
            a, b = a + lanes * get(matrix, j * size + i), b + lanes * get(matrix, j1 * size + i)
            c, d = c + lanes * get(matrix, j2 * size + i), d + lanes * get(matrix, j3 * size + i)
        store(out, j * LANES, a)
        store(out, j1 * LANES, b)
        store(out, j2 * LANES, c)
        store(out, j3 * LANES, d)


@kernel
def forward_backward(
    matrices: Array,
    log_first: Array,
    stretches: Indices,
    log_lik: Array,
    totals: Array,
    filtered: Array,
    smoothed: Array,
    weights: Array,
    work: Array,
) -> None:
    """Fill those of the (R, K) answers that have rows. `totals` has room for whole vectors.

    `matrices` is the transition and its transpose; `log_first` predicts a first reading.
    P(i at r - 1, j at r) = filtered[r - 1, i] * T[i, j] * weights[r, j]. `work` is
    (2 times + 1, K, LANES), where one time will do unless smoothing.
    """
    size, times = len(log_first), len(work) // 2
    evidence, beliefs, spare = work[:times], work[times:], work[-1]
    for first in range(0, len(stretches), LANES):
        own = stretches[first : first + LANES]
        leads, ends = _offsets(own, FIRST, spare), _offsets(own, END, spare)
        longest = int(simd.largest(_offsets(own, STOP, spare) if len(smoothed) else ends))
        log_total = simd.spread(0.0, LANES)
        _fill_ones(spare)
        for t in range(longest):
            slot = t if len(smoothed) else 0
            likelihood, belief = evidence[slot], beliefs[slot]
            peaks = _take(log_lik, own, t, log_first, likelihood)
            total = simd.spread(0.0, LANES)
            for k in range(size):
                logs = _lanes(likelihood, k)
                plain = where(logs > logprob.LOG_SMALLEST, simd.exp(logs), 0.0)
                store(likelihood, k * LANES, plain)
                total = total + plain * _lanes(spare, k)
            counted, scale = (leads < t + 1) & (ends > t), 1.0 / total
            # Evidence that is impossible must spoil the total wherever it lies.
            spoiled = where(total > 0.0, 0.0, logprob.ZERO)
            log_total = log_total + where(counted, peaks + simd.log(total), 0.0) + spoiled
            for k in range(size):
                scaled = _lanes(likelihood, k) * scale
                store(likelihood, k * LANES, scaled)
                store(belief, k * LANES, _capped(scaled * _lanes(spare, k)))
            _give(belief, own, t, filtered)
            _apply(matrices[1], belief, spare)
        store(totals, first, log_total)
        _fill_ones(spare)
        for t in range(longest - 1 if len(smoothed) else -1, -1, -1):
            likelihood, belief = evidence[t], beliefs[t]
            for k in range(size):
                store(belief, k * LANES, _capped(_lanes(belief, k) * _lanes(spare, k)))
                store(likelihood, k * LANES, _lanes(likelihood, k) * _lanes(spare, k))
            _give(belief, own, t, smoothed)
            _give(likelihood, own, t, weights)
            _apply(matrices[0], likelihood, spare)


@inline
def _fill_ones(rows: Array) -> None:
    for k in range(len(rows)):
        store(rows, k * LANES, simd.spread(1.0, LANES))


@inline
def _capped(probabilities: Lanes) -> Lanes:
    return where(probabilities < 1.0, probabilities, 1.0)


@kernel
def decode(
    log_into: Array,
    log_first: Array,
    stretches: Indices,
    log_lik: Array,
    totals: Array,
    path: Indices,
    pointers: Pointers,
    work: Array,
) -> None:
    """Find the best path of whole sequences and its log probability, on any transition.

    `log_into` is indexed [to, from], with the tie rule of viterbi.py taken off. `pointers` is
    (times, K, LANES) and `work` (3, K, LANES).
    """
    size, weights, scores, reached = len(log_first), work[0], work[1], work[2]
    for first in range(0, len(stretches), LANES):
        own, zeros = stretches[first : first + LANES], simd.spread(0.0, LANES)
        lengths = _offsets(own, END, weights)
        longest = int(simd.largest(lengths))
        log_total = _take(log_lik, own, 0, log_first, scores)
        for t in range(1, longest):
            peaks, going = _take(log_lik, own, t, log_first, weights), lengths > t
            for j in range(size):
                best, choice = _lanes(scores, 0) + get(log_into, j * size), zeros
                for i in range(1, size):
                    each = _lanes(scores, i) + get(log_into, j * size + i)
                    choice, best = where(each > best, i, choice), larger(each, best)
                best = best + choice * (TIE / size) + _lanes(weights, j)
                store(reached, j * LANES, where(going, best, _lanes(scores, j)))
                store(pointers[t], j * LANES, where(going, choice, j))
            top = _peaks(reached)
            for j in range(size):
                store(scores, j * LANES, _lanes(reached, j) - top)
            log_total = log_total + peaks + top
        store(totals, first, log_total)
        top, last = _lanes(scores, 0), zeros
        for k in range(1, size):
            each = _lanes(scores, k) - TIE / size * k
            last, top = where(each > top, k, last), larger(each, top)
        _trace(pointers, own, last, longest, path)


@inline
def _trace(
    pointers: Pointers, stretches: Indices, last: Lanes, longest: int, path: Indices
) -> None:
    """Follow the lanes back together, since each step of one must wait for the step before."""
    size = pointers.shape[1]
    store(pointers, 0, last)  # time 0 has no pointers, so its room holds the states
    for t in range(longest - 1, -1, -1):
        for lane in range(len(stretches)):
            state, reading = get(pointers, lane), get(stretches, 4 * lane + BEGIN) + t
            if reading < get(stretches, 4 * lane + END):
                put(path, reading, state)
            put(pointers, lane, get(pointers, (t * size + state) * LANES + lane))
