"""The expected counts that fitting rests on."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp

from streamfilter.offline import forward_backward
from streamfilter.offline.inference import expect
from streamfilter.offline.python_data import read_dataset
from tests.oracles import cases
from tests.oracles.reference import log


def expectation(model, data, allowed=None):
    return expect(model.hmm, read_dataset(model.hmm, data), allowed)


@pytest.mark.parametrize("shape", cases.SHAPES)
@pytest.mark.parametrize("run_floats", [6, 1000])
def test_counts_over_gaps_and_labels_by_enumeration(shape, run_floats, monkeypatch):
    monkeypatch.setattr(forward_backward, "KEPT_FLOATS", run_floats)
    rng = np.random.default_rng(0)
    matrix, prior = cases.transition(shape, 3, rng), rng.dirichlet(np.ones(3))
    steps, values = [1, 3, 0, 5, 1], [-300.0, 2.0, 4.0, 400.0, np.nan]
    allowed = np.ones((5, 3), bool)
    allowed[1, 1] = False
    paths = cases.every_path(3, 11)
    log_lik = cases.log_liks(3, values) + log(allowed)
    weights = log(prior)[paths[:, 0]] + log(matrix)[paths[:, :-1], paths[:, 1:]].sum(axis=1)
    weights += log_lik[np.arange(5), paths[:, np.cumsum(steps)]].sum(axis=1)
    shares = np.exp(weights - logsumexp(weights))
    pairs = np.bincount((3 * paths[:, :-1] + paths[:, 1:]).ravel(), shares.repeat(10), 9)

    model = cases.gaussian_model(3, transition=matrix, prior=prior)
    found = expectation(model, {"x": values, "steps": steps}, allowed)
    assert_allclose(found.log_likelihoods, [logsumexp(weights)], rtol=1e-12)
    assert_allclose(found.counts[0].ravel(), pairs, atol=1e-9)
    assert_allclose(found.prior_counts, np.bincount(paths[:, 0], shares), atol=1e-9)


@pytest.mark.parametrize("first", ["prior", "start"])
def test_many_sequences_add_up(first):
    rng = np.random.default_rng(1)
    keys = {"transition": cases.transition("dense", 5, rng), first: [0.5, 0.5, 0, 0, 0]}
    model = cases.gaussian_model(5, **keys)
    data = [{"x": cases.readings(5, length, rng)} for length in rng.integers(10, 20, 40)]
    together, alone = expectation(model, data), [expectation(model, each) for each in data]
    assert_allclose(together.counts, sum(each.counts for each in alone), atol=1e-9)
    assert_allclose(together.prior_counts, sum(each.prior_counts for each in alone), atol=1e-9)


def test_jumps_and_holding_times_give_the_likelihoods_gradient():
    rng = np.random.default_rng(2)
    rates = np.array([[0, 0.2, 0.01], [0.05, 0, 3.0], [0, 0.1, 0]])
    data = {"ts": np.cumsum(rng.exponential(4, 40)), "x": rng.uniform(0, 6, 40)}
    # The data set comes from a model with another unit of time, as it does while fitting.
    dataset = read_dataset(cases.gaussian_model(3, rates=100 * rates).hmm, data)
    model = cases.gaussian_model(3, rates=rates).hmm
    jumps = expect(model, dataset).counts[0]
    seconds = jumps.sum(axis=1) * model.clock.unit
    assert seconds.sum() == pytest.approx(np.ptp(data["ts"]), rel=1e-10)
    for i, j in np.argwhere(rates):
        nudge = np.zeros((3, 3))
        nudge[i, j] = 1e-6
        up, down = (cases.gaussian_model(3, rates=rates + s * nudge).score(data) for s in (1, -1))
        assert jumps[i, j] / rates[i, j] - seconds[i] == pytest.approx((up - down) / 2e-6, abs=1e-5)


def test_each_action_has_its_own_counts():
    sensor = {"type": "gaussian", "mean": [0, 9], "sd": [0.1, 0.1]}
    half = [[0.5, 0.5]] * 2
    model = cases.model(
        states=["a", "b"],
        start=[1, 0],
        transition=half,
        actions={"go": half},
        sensors={"x": sensor},
    )
    found = expectation(model, {"x": [0, 0, 9, 9], "action": [None, None, "go", None]})
    assert_allclose(found.counts, [[[1, 0], [0, 1]], [[0, 1], [0, 0]]], atol=1e-9)


def test_an_impossible_row_is_named():
    model = cases.gaussian_model(2, transition=np.eye(2), period=1)
    dataset = read_dataset(model.hmm, [{"x": [0], "ts": [0]}, {"x": [0, 0, 0], "ts": [0, 2, 1]}])
    labels = np.array([0, 0, 1, 0])
    found = expect(model.hmm, dataset, np.eye(2, dtype=bool)[labels[dataset.updates.rows]])
    assert [dataset.where(each) for each in found.impossible] == ["row 1 of sequence 1"]
