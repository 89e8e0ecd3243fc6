"""Baum-Welch against hmmlearn, counting and the truth."""

import numpy as np
import pytest
from hmmlearn import hmm as peer
from numpy.testing import assert_allclose

from tests.learning.samples import STICKY, bell, blank, history, means, model, simulated
from tests.model.sensors.families import LEARNABLE, example

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:the fit has not converged")

START, MATRIX = [0.5, 0.3, 0.2], [[0.6, 0.3, 0.1], [0.2, 0.7, 0.1], [0.3, 0.3, 0.4]]
COVS = [np.eye(2), [[2, 0.5], [0.5, 1]], [[1, -0.3], [-0.3, 1]]]
# By type: our keys, hmmlearn's model with no priors, and its attribute for each of ours.
PEERS = {
    "gaussian": (
        {"mean": [0, 2, 5], "sd": [1, 2, 1]},
        lambda **keys: peer.GaussianHMM(covars_prior=0, **keys),
        {"mean": "means_", "sd": "covars_"},
    ),
    "multivariate_gaussian": (
        {"mean": [[0, 0], [2, 1], [4, -1]], "cov": np.array(COVS).tolist()},
        lambda **keys: peer.GaussianHMM(covariance_type="full", covars_prior=0, **keys),
        {"mean": "means_", "cov": "covars_"},
    ),
    "poisson": ({"rate": [1, 4, 9]}, peer.PoissonHMM, {"rate": "lambdas_"}),
    "categorical": (
        {"values": [0, 1], "probs": [[0.9, 0.1], [0.5, 0.5], [0.2, 0.8]]},
        peer.CategoricalHMM,
        {"probs": "emissionprob_"},
    ),
}


@pytest.mark.parametrize("family", PEERS)
@pytest.mark.parametrize("iterations", [1, 5])
def test_em_steps_agree_with_hmmlearn(family, iterations):
    keys, make, attributes = PEERS[family]
    ours = model("abc", start=START, transition=MATRIX, sensors=blank(family, **keys))
    data = [np.array([r["x"] for r in simulated(ours, n, seed=n)]) for n in (200, 1, 57, 80)]
    theirs = make(n_components=3, n_iter=iterations, tol=0, init_params="")
    theirs.startprob_, theirs.transmat_ = np.array(START), np.array(MATRIX)
    for key, attribute in attributes.items():
        value = np.array(keys[key], float) ** (2 if key == "sd" else 1)
        setattr(theirs, attribute, value[:, None] if value.ndim == 1 else value)
    joined = np.concatenate(data)
    theirs.fit(joined.reshape(len(joined), -1), [len(each) for each in data])

    fitted = ours.fit([{"x": each} for each in data], iterations=iterations, tolerance=0).parameters
    assert_allclose(fitted["start"], theirs.startprob_, atol=1e-9)
    assert_allclose(fitted["transition"], theirs.transmat_, atol=1e-9)
    for key, attribute in attributes.items():
        value = fitted["sensors"]["x"][key] ** (2 if key == "sd" else 1)
        assert_allclose(value.ravel(), getattr(theirs, attribute).ravel(), atol=1e-9)


ORDER_2 = [[[0.9, 0.1], [0.1, 0.9]], [[0.4, 0.6], [0.7, 0.3]]]
KINDS = {
    "untimed": {"transition": STICKY},
    "prior": {"transition": STICKY, "prior": [0.9, 0.1]},
    "period": {"transition": STICKY, "period": 0.4},
    "rates": {"rates": [[0, 0.1], [0.3, 0]]},
    "dwell": {"dwell": {"a": "10s", "b": "5s"}},
    "order 2": {"transition": ORDER_2, "order": 2, "start": [0.5, 0.5]},
}


def patchy(source, count, seed=0):
    """Return readings with rows and values left out at random."""
    rng, readings = np.random.default_rng(seed), simulated(source, count, seed, interval=1.0)
    kept = [each for each in readings if "ts" not in each or rng.random() < 0.7]
    for each in kept:
        if rng.random() < 0.15:
            each["x"] = [each["x"][0], None] if isinstance(each["x"], list) else None
    return kept


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("family", LEARNABLE)
def test_every_iteration_gains_and_the_result_scores_as_reported(kind, family):
    source = model(**KINDS[kind], sensors={"x": example(family, outliers=0.02)})
    data = [patchy(source, count, seed=count) for count in (120, 60)]
    climb = history(source, data, iterations=6, tolerance=0)
    assert len(climb) == 7 and np.diff(climb).min() > 0
    assert climb[0] == pytest.approx(source.score(data), abs=1e-9)
    assert climb[-1] == pytest.approx(source.fit(data, 6, 0).score(data), abs=1e-9)


@pytest.mark.parametrize("family", LEARNABLE)
def test_a_config_with_no_parameters_does_as_well_as_the_truth(family):
    source = model(transition=[[0.95, 0.05], [0.1, 0.9]], sensors={"x": example(family)})
    data = patchy(source, 800)
    assert model(sensors=blank(family)).fit(data).score(data) > source.score(data)


@pytest.mark.parametrize(
    ("kind", "asked", "key"),
    [
        ("period", {"period": 0.4}, "transition"),
        ("rates", {"rates": {}}, "rates"),
        ("order 2", {"order": 2}, "transition"),
    ],
)
def test_moves_are_recovered_without_labels(kind, asked, key):
    data = patchy(model(**KINDS[kind], sensors=bell([0, 5])), 8000)
    fitted = model(**asked, sensors=blank()).fit(data, restarts=1)
    assert_allclose(fitted.parameters[key].clip(0), KINDS[kind][key], atol=0.05)


def test_each_action_gets_its_own_matrix():
    rng, state, data = np.random.default_rng(0), 0, []
    truth = {"push": [[0.2, 0.8], [0.0, 1.0]], "pull": [[1.0, 0.0], [0.6, 0.4]]}
    for action in rng.choice(list(truth), 4000).tolist():
        state = int(rng.random() < truth[action][state][1])
        data.append({"action": action, "x": rng.normal(5 * state)})
    fitted = model(actions={"push": {}, "pull": []}, sensors=bell([0, 5])).fit(data)
    assert_allclose(fitted.hmm.transition.matrices[1:], list(truth.values()), atol=0.04)


def test_held_values_count_in_the_gaps():
    plug = {"type": "categorical", "values": [0, 1], "probs": STICKY, "hold": True}
    source = model(transition=STICKY, period=1, sensors={"x": plug})
    data = [{"ts": 1e9 + ts, "x": k % 2} for k, ts in enumerate([0, 9, 12, 30, 34, 50, 52])]
    climb = history(source, data, iterations=4, tolerance=0)
    assert climb[0] == pytest.approx(source.score(data))
    assert climb[-1] == pytest.approx(source.fit(data, 4, 0).score(data))
    assert climb[-1] > climb[0]


@pytest.mark.parametrize("count", [4, 80])
def test_sparse_rows_stay_sparse(count):
    names = [f"s{k}" for k in range(count)]
    ring = {name: {name: 0.5, names[(k + 1) % count]: 0.5} for k, name in enumerate(names)}
    source = model(names, transition=ring, sensors=bell([3.0 * k for k in range(count)]))
    fitted = source.fit(simulated(source, 1000), label="state").spec.transition
    assert {name: set(row) for name, row in fitted.items()} == {k: set(v) for k, v in ring.items()}
    assert fitted != ring


def test_a_graph_keeps_its_moves():
    keys = {"graph": {"edges": [["a", "b"]], "stay": 0.8}}
    data = simulated(model(**keys, sensors=bell([5, 0])), 500)
    fitted = model(**keys, sensors=blank()).fit(data, label="state")
    assert fitted.spec.transition is None
    assert_allclose(means(fitted), [5, 0], atol=0.2)


def test_the_seed_decides_the_result():
    data = simulated(model(transition=STICKY, sensors=bell([0, 2])), 200)
    runs = [model("abcd", sensors=blank()).fit(data, 5, seed=seed).spec for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]


def test_kept_parameters_stay():
    source = model(transition=STICKY, sensors=bell([0, 3]))
    data = simulated(source, 200)
    fitted = source.fit(data, keep=["transition", "start"]).spec
    assert (fitted.transition, fitted.start) == (STICKY, None)
    assert fitted.sensors != source.spec.sensors
    assert source.fit(data, keep=["x"]).spec.sensors == source.spec.sensors
