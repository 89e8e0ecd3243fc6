"""The long-run distribution, on every kind of chain."""

import networkx
import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamfilter.offline.stationary import stationary_of
from tests.oracles import cases
from tests.support import hmm


def found(size, **keys):
    return stationary_of(hmm(states=list(range(size)), **keys))


@pytest.mark.parametrize(
    ("keys", "probs", "regular"),
    [
        ({"transition": [[0.9, 0.1], [0.3, 0.7]]}, [0.75, 0.25], True),
        ({"transition": [[1]]}, [1], True),
        ({"transition": [[0, 1], [1, 0]], "prior": [1, 0]}, [0.5, 0.5], False),
        ({"transition": [[0, 1, 0], [0, 0, 1], [0.5, 0.5, 0]]}, [0.2, 0.4, 0.4], True),
        ({"transition": [[1, 0], [0, 1]], "prior": [0.2, 0.8]}, [0.2, 0.8], False),
        ({"transition": [[0.5, 0.5], [0, 1]]}, [0, 1], False),
        ({"transition": [[1, 1e-30], [3e-30, 1]]}, [0.75, 0.25], True),
        ({"transition": [[1, 0, 0], [1e-20, 1, 4e-20], [0, 0, 1]]}, [0.4, 0, 0.6], False),
        ({"rates": [[0, 1e-9], [3e-9, 0]]}, [0.75, 0.25], True),
        ({"rates": [[0, 1e9, 0], [1e9, 0, 1e-9], [0, 2e-9, 0]]}, [0.4, 0.4, 0.2], True),
        ({"rates": [[0, 2], [0, 0]]}, [0, 1], False),
    ],
)
def test_known_chains(keys, probs, regular):
    answer = found(len(probs), **keys)
    assert_allclose(answer.probs, probs, atol=1e-12)
    assert answer.regular is regular


def average_of_predictions(matrix, prior):
    """The lazy chain has the same average, and settles on it."""
    power = (matrix + np.eye(len(matrix))) / 2
    for _ in range(40):
        power = power @ power
        power /= power.sum(axis=1, keepdims=True)
    return prior @ power


@pytest.mark.parametrize("seed", range(40))
def test_random_chains_with_zeros(seed):
    rng = np.random.default_rng(seed)
    weights = rng.random((6, 6)) * (rng.random((6, 6)) < 0.15)
    weights[np.arange(6), rng.integers(6, size=6)] += 0.5
    matrix, prior = weights / weights.sum(axis=1, keepdims=True), rng.dirichlet(np.ones(6))
    answer = found(6, transition=matrix.tolist(), prior=prior.tolist())
    assert_allclose(answer.probs, average_of_predictions(matrix, prior), atol=1e-12)
    assert answer.regular == (np.linalg.matrix_power(matrix, 26) > 0).all()


def test_second_order_is_reported_over_the_users_states():
    table = np.random.default_rng(0).dirichlet(np.ones(3), (3, 3))
    model = cases.gaussian_model(3, order=2, transition=table)
    assert_allclose(model.stationary(), model.filter([{"steps": 10_000}])[0], atol=1e-12)
    assert stationary_of(model.hmm).regular


def test_weights_may_span_more_than_a_float():
    size = 60
    matrix = np.eye(size, k=1) + 1e-10 * np.eye(size, k=-1)
    matrix += np.diag(np.maximum(1 - matrix.sum(axis=1), 0))
    assert found(size, transition=matrix.tolist()).probs[-2:] == pytest.approx([1e-10, 1], rel=1e-6)


@pytest.mark.parametrize("size", [30, 300, 3000])
def test_teleporting_gives_pagerank(size):
    graph = networkx.gnm_random_graph(size, 3 * size, seed=1, directed=True)
    links = {"edges": [list(edge) for edge in graph.edges], "directed": True, "teleport": 0.15}
    answer = found(size, graph=links)
    ranks = networkx.pagerank(graph, tol=1e-16, max_iter=1000)
    assert_allclose(answer.probs, [ranks[node] for node in range(size)], atol=1e-11)
    assert answer.regular


def test_a_long_walk_that_mixes_slowly():
    size = 2001
    rows = {k: {k - 1: 0.5, k + 1: 0.5} for k in range(1, size - 1)}
    bouncing = found(size, transition=rows | {0: {1: 1}, size - 1: {size - 2: 1}})
    assert_allclose(bouncing.probs, np.r_[0.5, np.ones(size - 2), 0.5] / (size - 1), atol=1e-11)
    assert (bouncing.period, bouncing.regular) == (2, False)
    ruin = found(size, transition=rows | {0: {0: 1}, size - 1: {size - 1: 1}}, prior={500: 1})
    assert ruin.probs[[0, -1]] == pytest.approx([0.75, 0.25], abs=1e-9)
    assert ruin.closed_classes == 2
