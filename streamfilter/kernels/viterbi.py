"""The most likely path, by max-product in logarithms: over a move's whole matrix, or its edges.

A tie goes to the first state. So that rounding cannot decide one, state i of K is compared with
TIE * i / K taken off its score. `starts` is as in forward_backward.py.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streamfilter.common.arrays import Array, Indices
from streamfilter.kernels import logprob, simd
from streamfilter.kernels.chain import Chain, push
from streamfilter.kernels.jit import ability, implements, inline, kernel, subroutine
from streamfilter.kernels.simd import BROAD, WIDTH, Lanes, load, read, store, where

Pointers: TypeAlias = NDArray[np.signedinteger[Any]]
TIE = 1e-9
_KEPT_FLOATS = 1 << 22
_MOST_SLOTS = 64


class MoveMatrices(NamedTuple):
    """The matrices of recent moves, in slots: most recordings have few different ones.

    Each is found by pushing every state through the chain, so it sums over the move's steps.
    """

    moves: Array  # (slots + 1, move width): each slot's, and a spare
    logs: Array  # (slots, K, padded K)


class LogEdges(NamedTuple):
    """One time step for each action. All weights are logs."""

    starts: Indices  # (actions * K + 1,): where the edges into each state lie
    sources: Indices
    weights: Array  # with the jump's share added in
    jumps: Array  # (actions, K): the chance of jumping from each state
    landings: Array  # (actions, K): where a jump lands
    row: Array  # (padded K,): room for one row of a longer move's matrix


Maximiser: TypeAlias = MoveMatrices | LogEdges


def blank_matrices(size: int, move_width: int) -> MoveMatrices:
    slots = min(max(_KEPT_FLOATS // size**2, 2), _MOST_SLOTS)
    moves = np.full((slots + 1, move_width), np.nan)
    return MoveMatrices(moves, simd.aligned(slots, size, simd.padded(size)))


@ability
def max_step(
    maximiser: Maximiser,
    chain: Chain,
    move: Array,
    scores: Array,
    out: Array,
    pointers: Pointers,
    scratch: Array,
) -> None:
    """out[j] = max_i scores[i] + log T[i, j], and pointers[j] is that i. All three are padded."""
    raise NotImplementedError


@subroutine
def sum_step(chain: Chain, move: Array, logs: Array, out: Array, scratch: Array) -> float:
    """`push` in logarithms, to a padded `out`. Return what has been taken off them."""
    peak = logprob.from_logs(logs, scratch[0])
    log_scale = push(chain, move, scratch[0], scratch[1], scratch[2])
    for j in range(0, len(out), WIDTH):
        store(out, j, logprob.lanes_to_logs(read(scratch[1], j, logprob.ZERO)))
    return peak + log_scale


@inline
def _same(a: Array, b: Array) -> bool:
    same = a[0] == b[0] and a[1] == b[1]
    for k in range(2, len(a)):
        same &= a[k] == b[k]
    return bool(same)


@inline
def _matrix_row(chain: Chain, move: Array, state: int, row: Array, scratch: Array) -> float:
    """Fill a padded row with the logs of a move from one state. Return what is taken off them."""
    logprob.fill(row, logprob.ZERO)
    row[state] = 0.0
    return sum_step(chain, move, row[: scratch.shape[1]], row, scratch)


@subroutine
def _fill_slot(chain: Chain, move: Array, slot: int, kept: MoveMatrices, scratch: Array) -> None:
    trial, size = kept.moves[-1], scratch.shape[1]
    for i in range(size):
        row = kept.logs[slot, i]
        logprob.copy(move, trial)
        log_scale = _matrix_row(chain, trial, i, row, scratch)
        # A chain amends a move whose own evidence is impossible from this state.
        if not _same(trial, move):
            log_scale = logprob.ZERO
        for j in range(size):
            row[j] += log_scale - TIE / size * i
    logprob.copy(move, kept.moves[slot])


@inline
def _best_rows(matrix: Array, column: int, scores: Array, zeros: Lanes) -> tuple[Lanes, Lanes]:
    best, choice = load(matrix, column, zeros) + scores[0], zeros
    for i in range(1, len(matrix)):
        each = load(matrix, i * matrix.shape[1] + column, zeros) + simd.get(scores, i)
        choice = where(each > best, i, choice)
        best = simd.larger(each, best)
    return best + choice * (TIE / len(matrix)), choice


@implements(max_step, MoveMatrices)
def _over_matrix(
    kept: MoveMatrices,
    chain: Chain,
    move: Array,
    scores: Array,
    out: Array,
    pointers: Pointers,
    scratch: Array,
) -> None:
    slot = int(min(move[0] + 7.0 * move[1], len(kept.logs) - 1.0))
    if not _same(move, kept.moves[slot]):
        _fill_slot(chain, move, slot, kept, scratch)
    matrix = kept.logs[slot]
    broad = len(out) - len(out) % BROAD
    for j in range(0, broad, BROAD):
        best, choice = _best_rows(matrix, j, scores, simd.spread(0.0, BROAD))
        store(out, j, best)
        store(pointers, j, choice)
    for j in range(broad, len(out), WIDTH):
        few_best, few_choices = _best_rows(matrix, j, scores, simd.spread(0.0, WIDTH))
        store(out, j, few_best)
        store(pointers, j, few_choices)


@subroutine
def _over_gap(
    row: Array,
    chain: Chain,
    move: Array,
    scores: Array,
    out: Array,
    pointers: Pointers,
    scratch: Array,
) -> None:
    """Find the matrix a row at a time, but for states too unlikely to win anywhere."""
    size, leader, weakest = scratch.shape[1], 0, logprob.ZERO
    for i in range(size):
        out[i] = logprob.ZERO
        if scores[i] > scores[leader]:
            leader = i
    for turn in range(size):
        i = (leader + turn) % size
        if scores[i] > weakest:
            offset = scores[i] - TIE / size * i + _matrix_row(chain, move, i, row, scratch)
            weakest = np.inf
            for j in range(size):
                if offset + row[j] > out[j]:
                    out[j], pointers[j] = offset + row[j], i
                weakest = min(weakest, out[j])
    for j in range(size):
        out[j] += TIE / size * pointers[j] if out[j] > logprob.ZERO else 0.0


@implements(max_step, LogEdges)
def _over_edges(
    edges: LogEdges,
    chain: Chain,
    move: Array,
    scores: Array,
    out: Array,
    pointers: Pointers,
    scratch: Array,
) -> None:
    if move[0] > 1.0:
        _over_gap(edges.row, chain, move, scores, out, pointers, scratch)
        return
    action, size = int(move[1]), scratch.shape[1]
    jumps, jumper, tie = edges.jumps[action], 0, TIE / size
    for i in range(size):
        if scores[i] + jumps[i] > scores[jumper] + jumps[jumper] + tie * (i - jumper):
            jumper = i
    for j in range(size):
        best, choice = scores[j], j
        if move[0]:
            best, choice = scores[jumper] + jumps[jumper] + edges.landings[action, j], jumper
            for edge in range(edges.starts[action * size + j], edges.starts[action * size + j + 1]):
                each = scores[edges.sources[edge]] + edges.weights[edge]
                if each > best + tie * (edges.sources[edge] - choice):
                    best, choice = each, edges.sources[edge]
        out[j], pointers[j] = best, choice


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
