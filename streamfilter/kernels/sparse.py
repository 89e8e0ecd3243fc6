"""Transitions whose cost follows their number of edges.

    T[i, j] = links[i, j] + jumps[i] / K

`jumps` is each state's chance of jumping anywhere, which would fill the matrix if it were stored.
A move is (units, action), and takes one pass over the edges for each unit.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfilter.common.arrays import Array
from streamfilter.kernels import logprob
from streamfilter.kernels.chain import pull, push
from streamfilter.kernels.jit import implements, subroutine
from streamfilter.kernels.powers import Powers, apply_powers


class Edges(NamedTuple):
    """One direction of travel: out[k] = sum of row k's edges + given[k] * (taken @ vector)."""

    starts: NDArray[np.uint32]  # (actions, K + 1): where each row's edges lie
    others: NDArray[np.uint32]  # the state at each edge's other end
    weights: Array
    taken: Array  # (actions, K)
    given: Array  # (actions, K)


class SparseChain(NamedTuple):
    forward: Edges
    backward: Edges
    passes: float  # the most that one move takes
    powers: Powers  # for longer moves. If there are none, they are cut short


@subroutine
def _pass(edges: Edges, action: int, vector: Array, out: Array) -> None:
    starts, taken, given = edges.starts[action], edges.taken[action], edges.given[action]
    others, weights = edges.others, edges.weights
    jumping = 0.0
    for k in range(len(out)):
        jumping += taken[k] * logprob.plain_part(vector[k])
    small = 0
    for k in range(len(out)):
        total = given[k] * jumping
        for edge in range(starts[k], starts[k + 1]):
            total += weights[edge] * logprob.plain_part(vector[others[edge]])
        out[k] = total
        small += total < logprob.SAFE
    if small:
        _redo_in_logs(edges, action, vector, out)


@subroutine
def _redo_in_logs(edges: Edges, action: int, vector: Array, out: Array) -> None:
    starts, taken, given = edges.starts[action], edges.taken[action], edges.given[action]
    jumping = logprob.ZERO
    for k in range(len(out)):
        if taken[k] > 0.0 and vector[k] > logprob.ZERO:
            jumping = logprob.log_add(jumping, math.log(taken[k]) + logprob.to_log(vector[k]))
    for k in range(len(out)):
        if out[k] < logprob.SAFE:
            log = jumping + math.log(given[k]) if given[k] > 0.0 else logprob.ZERO
            for edge in range(starts[k], starts[k + 1]):
                value = vector[edges.others[edge]]
                if value > logprob.ZERO:
                    log = logprob.log_add(
                        log, math.log(edges.weights[edge]) + logprob.to_log(value)
                    )
            out[k] = logprob.from_log(log)


@subroutine
def _travel(
    chain: SparseChain, move: Array, vector: Array, out: Array, spare: Array, forward: bool
) -> None:
    if move[0] < 1.0 or (move[0] > chain.passes and chain.powers.plain.shape[1]):
        apply_powers(chain.powers, move, vector, out, spare, forward)
        return
    edges = chain.forward if forward else chain.backward
    for left in range(int(min(move[0], chain.passes)), 0, -1):
        target = out if left % 2 else spare
        _pass(edges, int(move[1]), vector, target)
        vector = target


@implements(push, SparseChain)
def _push(chain: SparseChain, move: Array, belief: Array, out: Array, spare: Array) -> float:
    _travel(chain, move, belief, out, spare, np.bool_(True))  # type: ignore[arg-type]
    return 0.0


@implements(pull, SparseChain)
def _pull(chain: SparseChain, move: Array, message: Array, out: Array, spare: Array) -> None:
    _travel(chain, move, message, out, spare, np.bool_(False))  # type: ignore[arg-type]
