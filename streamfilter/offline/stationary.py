"""Where a chain spends its time in the long run, with no evidence.

The answer is the average of the first n predictions as n grows, which every chain has. Each
closed class of states gets the chance of ending in it, shared by its own balance. Both come from
taking states out one at a time (Grassmann, Taksar and Heyman), which never subtracts, so the
rarest move counts in full.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph, linalg

from streamfilter.common import limits
from streamfilter.common.arrays import Array, Indices
from streamfilter.common.errors import Failure
from streamfilter.model.hmm import Hmm
from streamfilter.model.transitions.dense import Continuous, Dense

_EDGE_VISITS = 1e9  # spent on iterating a large chain before it is solved for instead
_SETTLED = 1e-15


class Stationary(NamedTuple):
    probs: Array
    regular: bool  # from any start, predictions settle on `probs`, and no state's share is 0
    closed_classes: int  # with more than one, `probs` depends on the prior
    period: int  # over 1, predictions may cycle for ever around their average


def stationary_of(model: Hmm) -> Stationary:
    """Raise Failure if the model has no fixed transition. A controlled one gets no command."""
    size, state_map = model.transition.size, model.state_map
    moves = _moves(model)
    count, labels = csgraph.connected_components(moves, connection="strong")
    sources, targets = moves.nonzero()
    leaving = labels[sources] != labels[targets]
    closed = np.bincount(labels[sources[leaving]], minlength=count) == 0
    recurrent = closed[labels]

    prior = np.pad(model.prior, (0, len(labels) - size))
    shares = np.bincount(labels, _absorbed(moves, prior, recurrent), count)
    probs = np.where(recurrent, 1.0, 0.0)
    order, ends = np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))
    period = 1
    for label in np.flatnonzero(closed & (np.diff(ends, prepend=0) > 1)):
        members = order[ends[label - 1] if label else 0 : ends[label]]
        within = moves[members][:, members]
        probs[members] = _balance(within)
        if not isinstance(model.transition, Continuous):
            period = int(np.lcm(period, _period(within, members >= size)))
    probs[size:] = 0.0
    probs *= (shares / np.where(closed, np.bincount(labels, probs, count), 1.0))[labels]
    classes = int(closed.sum())
    everywhere = state_map.split(recurrent[:size]).any(axis=0).all()
    shown = state_map.collapse(probs[:size])
    return Stationary(
        shown / shown.sum(), bool(classes == period == 1 and everywhere), classes, period
    )


def _moves(model: Hmm) -> Any:
    """Return probabilities or rates as a sparse matrix. Jumps pass through an extra state."""
    transition = model.transition
    if isinstance(transition, Continuous):
        return sparse.csr_array(transition.generator.clip(0))
    if isinstance(transition, Dense):
        return sparse.csr_array(transition.matrices[0])
    if (edges := transition.edges()) is None:
        raise Failure(f"{model.name} moves only as its odometry says, so it has no long run.")
    links, jumps, landing = edges
    if jumps.any():
        links = sparse.block_array([[links, jumps[:, None]], [landing[None], None]], format="csr")
    return links.multiply(links > 0).tocsr()


def _period(within: Any, passing: Any) -> int:
    """Return the greatest common divisor of a class's cycles. `passing` states take no time."""
    sources, targets = within.nonzero()
    halves = np.where(passing[sources] | passing[targets], 1, 2)
    graph = sparse.csr_array((halves, (sources, targets)), within.shape)
    depth = csgraph.dijkstra(graph, indices=0).astype(np.int64)
    return int(np.gcd.reduce(depth[sources] + halves - depth[targets])) // 2


def _reduced(moves: Array, kept: int) -> tuple[Array, Array]:
    """Take out all but the first `kept` states. Return each one's ways out then, and their sum."""
    exits = np.ones(len(moves))
    for k in range(len(moves) - 1, kept - 1, -1):
        exits[k] = max(moves[k, :k].sum(), 1e-320)
        moves[k, :k] /= exits[k]
        entering = np.flatnonzero(moves[:k, k])
        moves[entering, :k] += np.outer(moves[entering, k], moves[k, :k])
    return moves, exits


def _absorbed(moves: Any, prior: Array, recurrent: Any) -> Array:
    """Return the chance that each recurrent state is the first to be reached."""
    kept, passing = np.flatnonzero(recurrent), np.flatnonzero(~recurrent)
    reached = np.where(recurrent, prior, 0.0)
    if not prior[passing].any():
        return reached
    if len(prior) > limits.DENSE_STATES:
        visits = linalg.spsolve(_outflows(moves)[passing][:, passing].T.tocsc(), prior[passing])
        reached[kept] += (visits @ moves[passing])[kept]
        return reached
    order: Indices = np.concatenate([kept, passing])
    ways, mass = _reduced(moves[order][:, order].toarray(), len(kept))[0], prior[order]
    for k in range(len(order) - 1, len(kept) - 1, -1):
        mass[:k] += mass[k] * ways[k, :k]
    reached[kept] = mass[: len(kept)]
    return reached


def _balance(within: Any) -> Array:
    """Return weights in proportion to a closed class's stationary distribution."""
    if within.shape[0] > limits.DENSE_STATES + 1:
        return _large_balance(within)
    ways, exits = _reduced(within.toarray(), 1)
    weights = np.ones(len(ways))
    for k in range(1, len(ways)):
        # Scaled at every state: along a chain, weights can grow past any float.
        inflow = weights[:k] @ ways[:k, k]
        larger = max(inflow, exits[k])
        weights[:k] *= exits[k] / larger
        weights[k] = inflow / larger
    return weights


def _large_balance(within: Any) -> Array:
    """Iterate, which suits a chain that mixes fast. One that does not has a sparse solution."""
    size, into = within.shape[0], within.T.tocsr()
    weights = np.full(size, 1 / size)
    for _ in range(min(int(_EDGE_VISITS / (within.nnz + 4 * size)), 10_000)):
        change = into @ weights - weights
        if np.abs(change).sum() < _SETTLED * np.log2(size):
            return weights
        weights += 0.9 * change  # short of a whole step, so that a periodic chain settles too
    # Fixing the likeliest state's weight at 1 keeps the others within a float's range.
    fixed = int(weights.argmax())
    others, flows = np.delete(np.arange(size), fixed), _outflows(within)
    inflows = within[[fixed]][:, others].toarray()[0]
    solved = linalg.spsolve(flows[others][:, others].T.tocsc(), inflows)
    return np.insert(np.maximum(solved, 0.0), fixed, 1.0)


def _outflows(moves: Any) -> Any:
    """Return I - T, with a diagonal that is summed from the moves and so loses no digits."""
    away = moves - sparse.diags_array(moves.diagonal())
    return (sparse.diags_array(away.sum(axis=1)) - away).tocsr()
