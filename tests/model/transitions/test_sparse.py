"""Sparse, graph and steered models, against dense references and networkx."""

import networkx as nx
import numpy as np
import pytest

from streamfilter.api import Model
from streamfilter.common.errors import ConfigError, Rejected
from streamfilter.config.schema import ModelSpec
from streamfilter.model.transitions.sparse import Sparse
from tests.oracles import reference
from tests.robot.floors import run
from tests.support import hmm


def names(size):
    return [f"s{k}" for k in range(size)]


def random_matrix(size, rng):
    matrix = np.zeros((size, size))
    for row in matrix:
        row[rng.choice(size, 3, replace=False)] = rng.dirichlet(np.ones(3))
    return matrix


def as_rows(matrix):
    return {f"s{i}": {f"s{j}": row[j] for j in np.flatnonzero(row)} for i, row in enumerate(matrix)}


def gaussian(size):
    return {"x": {"type": "gaussian", "mean": list(range(size)), "sd": [1.0] * size}}


def ring(size):
    return {"edges": [[f"s{k}", f"s{(k + 1) % size}"] for k in range(size)], "directed": True}


def in_order(distribution):
    return np.array([distribution[name] for name in names(len(distribution))])


@pytest.mark.parametrize("size", [6, 80])
def test_steered_models_match_the_dense_reference(size):
    rng = np.random.default_rng(size)
    matrices = {action: random_matrix(size, rng) for action in (None, "left", "right")}
    model = hmm(
        states=names(size),
        transition=as_rows(matrices[None]),
        actions={action: as_rows(matrices[action]) for action in ("left", "right")},
        plans={"detour": ["left", "left", "right"]},
        sensors=gaussian(size),
        lag=4,
        top=size,
    )
    assert isinstance(model.transition, Sparse) == (size > 64)
    readings = [
        {"x": rng.uniform(0, size), "action": [*matrices][rng.integers(3)], "steps": int(steps)}
        for steps in rng.integers(0, 4, 30).clip(1)
    ]
    moves = [np.linalg.matrix_power(matrices[r["action"]], r["steps"]) for r in readings]
    log_liks = [-0.5 * (r["x"] - np.arange(size)) ** 2 - 0.5 * np.log(2 * np.pi) for r in readings]
    filtered, smoothed, total = reference.forward_backward(
        np.full(size, 1 / size), reference.log(moves), log_liks
    )
    results = run(model, readings)
    last = results[-1]
    np.testing.assert_allclose([in_order(r.filtered) for r in results], filtered, atol=1e-9)
    np.testing.assert_allclose(in_order(last.smoothed["probs"]), smoothed[-5], atol=1e-9)
    planned = filtered[-1] @ matrices["left"] @ matrices["left"] @ matrices["right"]
    np.testing.assert_allclose(in_order(last.predicted["detour"]), planned, atol=1e-9)
    np.testing.assert_allclose(
        in_order(last.predicted["1"]), filtered[-1] @ matrices[None], atol=1e-9
    )
    assert last.log_likelihood == pytest.approx(total, rel=1e-12)


def test_a_sparse_state_comes_back_from_far_below_the_smallest_float():
    model = hmm(
        states=names(100),
        transition=as_rows(np.eye(100)),
        prior={"s0": 0.5, "s3": 0.5},
        sensors=gaussian(100),
    )
    assert isinstance(model.transition, Sparse)
    last = run(model, [0.0] * 300 + [3.0] * 600)[-1]
    assert last.state == "s3"
    assert last.log_likelihood == pytest.approx(-2177.737827, abs=1e-6)


@pytest.mark.parametrize("size", [10, 700])
def test_stationary_is_pagerank(size):
    graph = nx.gnp_random_graph(size, 2.5 / size, seed=size, directed=True)
    graph.remove_edges_from(list(graph.out_edges(0)))
    for count, (_, _, attributes) in enumerate(graph.edges(data=True)):
        attributes["weight"] = 1 + count % 3
    keys = {"edges": [*map(list, graph.edges(data="weight"))], "directed": True, "teleport": 0.15}
    model = Model("web", ModelSpec.model_validate({"states": list(graph), "graph": keys}))
    ranks = nx.pagerank(graph, alpha=0.85, tol=1e-15, max_iter=1000)
    np.testing.assert_allclose(model.stationary(), list(ranks.values()), atol=1e-9)
    far = run(model.hmm, [{"steps": 10**9}])[0].filtered
    assert far == pytest.approx({name: ranks[int(name)] for name in far}, abs=1e-9)


def test_rooms_are_joined_both_ways_in_either_spelling():
    listed = [["hall", "lab"], ["hall", "shop", 3], ["lab", "hall"]]
    for edges in listed, {"hall": {"lab": 1, "shop": 3}, "lab": ["hall"]}:
        model = hmm(graph={"edges": edges, "stay": 0.6})
        assert model.states == ["hall", "lab", "shop"]
        expected = [[0.6, 0.1, 0.3], [0.4, 0.6, 0.0], [0.4, 0.0, 0.6]]
        np.testing.assert_allclose(model.transition.matrices[0], expected)


def test_a_billion_steps_round_a_ring_are_exact():
    model = hmm(graph=ring(97), prior={"s0": 1})
    assert run(model, [{"steps": 10**9}])[0].filtered[f"s{10**9 % 97}"] == 1.0


def test_a_move_too_long_to_compute_is_refused():
    model = hmm(graph=ring(5000), prior={"s0": 1}, lag=0)
    assert run(model, [{"steps": 20}])[0].state == "s20"
    with pytest.raises(Rejected, match="whole number from 0 to 20000"):
        run(model, [{"steps": 10**9}])
    with pytest.raises(ConfigError, match="too far ahead"):
        hmm(graph=ring(5000), predict=[10**6])


def test_a_gap_too_long_to_compute_starts_a_new_epoch():
    model = hmm(graph=ring(5000), period=1, sensors=gaussian(5000), lag=0)
    before, after = run(model, [{"ts": 0, "x": 5}, {"ts": 1e8, "x": 70}])
    assert (after.restarted, after.state) == ("gap", "s70")
    assert after.epoch > before.epoch


SWITCH = {"states": ["off", "on"], "actions": {"flip": [[0, 1], [1, 0]], "rest": [[1, 0], [0, 1]]}}


def test_without_an_action_or_a_transition_nothing_moves():
    readings = [{"action": "FLIP"}, {"steps": 1}, {"action": None}, {"action": "flip"}]
    results = run(hmm(**SWITCH, prior=[1, 0]), readings)
    assert [result.state for result in results] == ["on", "on", "on", "off"]
    with pytest.raises(Rejected, match="'jump' is not one of"):
        run(hmm(**SWITCH), [{"action": "jump"}])


def test_with_a_period_an_action_holds_from_its_stamp():
    readings = [
        {"ts": 0, "action": "flip"},
        {"ts": 30, "action": "flip"},
        {"ts": 31, "action": "rest"},
        {"ts": 60, "action": "rest"},
    ]
    results = run(hmm(**SWITCH, prior=[1, 0], period=10), readings)
    assert [result.state for result in results] == ["off", "on", "on", "on"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"graph": {"edges": []}}, "graph.edges: is empty"),
        ({"graph": {"edges": [["a"]]}}, r"graph.edges\[0\]: .*Write \[from, to\]"),
        ({"graph": {"edges": [["a", "b", -1]]}}, r"graph.edges\[0\]\[2\]"),
        ({"states": ["hall"], "graph": {"edges": [["hall", "hal"]]}}, "Did you mean 'hall'"),
        ({"graph": ring(2), "transition": [[1, 0], [0, 1]]}, "cannot go with `graph`"),
        ({**SWITCH, "plans": {"p": ["flop"]}}, r"plans.p\[0\]: unknown action"),
        ({**SWITCH, "actions": {"go": [[1, 0], [1, 1]]}}, "row 'on' sums to 2"),
        ({"graph": ring(2), "plans": {"p": ["go"]}}, "needs `actions`"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(ConfigError, match=message):
        hmm(**keys)
