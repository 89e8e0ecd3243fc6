"""The live engine against the textbook, path enumeration, log space and hmmlearn."""

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from scipy import stats

import streamfilter
from streamfilter.api import Stream
from streamfilter.online.engine import FilterBank
from streamfilter.stream.inputs import Kind
from tests.oracles.reference import enumerate_paths, forward_backward, log
from tests.support import CONFIGS, hmm, vector

close = dict(rtol=0, atol=1e-9)  # noqa: C408


def random_model(rng, size, lag):
    transition = rng.dirichlet(np.ones(size), size) * (rng.random((size, size)) < 0.6)
    transition[np.arange(size), rng.integers(size, size=size)] += 0.1
    if rng.random() < 0.5:
        transition[0] = np.eye(size)[0]
    transition /= transition.sum(axis=1, keepdims=True)
    return {
        "states": [f"s{k}" for k in range(size)],
        "prior": rng.dirichlet(np.ones(size)).tolist(),
        "transition": transition.tolist(),
        "sensors": {
            "x": {
                "type": "gaussian",
                "mean": rng.normal(0, 5, size).tolist(),
                "sd": rng.uniform(0.5, 2, size).tolist(),
            },
            "n": {"type": "poisson", "rate": rng.uniform(0.1, 9, size).tolist()},
            "c": {
                "type": "categorical",
                "values": ["a", "b", "c"],
                "probs": rng.dirichlet(np.ones(3), size).tolist(),
            },
        },
        "lag": lag,
        "predict": [1, 7],
    }


def random_reading(rng, keys):
    x, n, c = keys["sensors"].values()
    reading = {"steps": int(rng.choice([1, 1, 1, 0, 2, 13]))}
    log_lik = np.zeros(len(keys["states"]))
    if rng.random() < 0.8:
        reading["x"] = rng.normal(0, rng.choice([5, 5, 60, 1000]))
        log_lik += stats.norm.logpdf(reading["x"], x["mean"], x["sd"])
    if rng.random() < 0.6:
        reading["n"] = int(rng.integers(15))
        log_lik += stats.poisson.logpmf(reading["n"], n["rate"])
    if rng.random() < 0.6:
        symbol = rng.integers(3)
        reading["c"] = "abc"[symbol]
        log_lik += log(c["probs"])[:, symbol]
    return reading, log_lik


@pytest.mark.parametrize("seed", range(40))
def test_random_models_agree_with_log_space_and_with_enumeration(seed):
    rng = np.random.default_rng(seed)
    keys = random_model(rng, int(rng.choice([2, 3, 4, 19])), lag=int(rng.integers(4)))
    transition, lag = np.array(keys["transition"]), keys["lag"]
    stream, matrices, log_liks = Stream(hmm(**keys), "s"), [], []
    for _ in range(14):
        reading, log_lik = random_reading(rng, keys)
        if reading["steps"] or not matrices:
            matrices.append(log(np.linalg.matrix_power(transition, reading["steps"])))
            log_liks.append(log_lik)
        else:
            log_liks[-1] = log_liks[-1] + log_lik
        result = stream.update(reading)
        filtered, smoothed, total = forward_backward(keys["prior"], matrices, log_liks)
        answers = [(smoothed, total)]
        if len(transition) ** (len(matrices) + 1) < 5000:
            answers.append(enumerate_paths(keys["prior"], matrices, log_liks))
        for smoothed, total in answers:
            np.testing.assert_allclose(vector(result.filtered), smoothed[-1], **close)
            assert result.log_likelihood == pytest.approx(total, rel=1e-12, abs=1e-9)
            if len(matrices) > lag:
                np.testing.assert_allclose(
                    vector(result.smoothed["probs"]), smoothed[-1 - lag], **close
                )
            else:
                assert result.smoothed is None
        ahead = filtered[-1] @ np.linalg.matrix_power(transition, 7)
        np.testing.assert_allclose(vector(result.predicted["7"]), ahead, **close)
        assert result.entropy == pytest.approx(stats.entropy(filtered[-1]), abs=1e-9)


@pytest.mark.parametrize("seed", range(8))
def test_hmmlearn_agrees(seed):
    rng = np.random.default_rng(seed)
    keys = random_model(rng, 5, lag=6)
    keys["start"] = keys.pop("prior")
    peer = GaussianHMM(5, implementation="log")
    peer.startprob_, peer.transmat_ = np.array(keys["start"]), np.array(keys["transition"])
    peer.means_ = np.array(keys["sensors"]["x"]["mean"])[:, None]
    peer.covars_ = np.array(keys["sensors"]["x"]["sd"])[:, None] ** 2
    values = rng.normal(0, rng.choice([5, 80], 60, p=[0.9, 0.1]))
    stream = Stream(hmm(**keys), "s")
    result = [stream.update({"x": value}) for value in values][-1]
    total, posterior = peer.score_samples(values[:, None])
    assert result.log_likelihood == pytest.approx(total, rel=1e-12)
    np.testing.assert_allclose(vector(result.filtered), posterior[-1], **close)
    np.testing.assert_allclose(vector(result.smoothed["probs"]), posterior[-7], **close)


def test_batching_and_other_streams_change_nothing():
    rng = np.random.default_rng(0)
    keys = random_model(rng, 4, lag=3)
    model = hmm(**keys)
    bank, alone = FilterBank(model), {name: Stream(model, name) for name in "abc"}
    inputs = [(str(rng.choice(list("abc"))), random_reading(rng, keys)[0]) for _ in range(2000)]
    together = [bank.sequencer.take(Kind.READING, name, each, 5.0) for name, each in inputs]
    bank.flush()
    results = [result for outcome in together for result in outcome.results]
    assert results == [alone[name].update(reading, 5.0) for name, reading in inputs]


def test_umbrella_textbook_values():
    stream = streamfilter.load(CONFIGS / "umbrella.yaml").models["weather"].stream()
    first, second = stream.update({"umbrella": True}), stream.update("true")
    assert first.filtered["rain"] == pytest.approx(0.818, abs=5e-4)
    assert first.predicted["1"]["rain"] == pytest.approx(0.627, abs=5e-4)
    assert first.smoothed is None
    assert second.filtered["rain"] == second.groups["wet"] == pytest.approx(0.883, abs=5e-4)
    assert second.smoothed["probs"]["rain"] == pytest.approx(0.883, abs=5e-4)
    assert second.log_likelihood == pytest.approx(-1.046, abs=5e-4)


@pytest.mark.parametrize(
    ("origin", "sunny"), [("sun", [0.9, 0.84, 0.804]), ("rain", [0.3, 0.48, 0.588])]
)
def test_a_model_without_sensors_is_a_markov_chain(origin, sunny):
    model = hmm(states=["sun", "rain"], prior={origin: 1}, transition=[[0.9, 0.1], [0.3, 0.7]])
    stream = Stream(model, "s")
    assert [stream.update({"steps": 1}).filtered["sun"] for _ in sunny] == pytest.approx(sunny)
    assert stream.update({"steps": 10**9}).filtered["sun"] == pytest.approx(0.75, abs=1e-12)


def test_a_state_far_below_the_smallest_float_can_still_win():
    sensor = {"type": "gaussian", "mean": [0, 3], "sd": [1, 1]}
    model = hmm(states=["a", "b"], transition=[[1, 0], [0, 1]], sensors={"x": sensor})
    stream = Stream(model, "s")
    result = [stream.update(value) for value in [0] * 300 + [3] * 600][-1]
    assert result.state == "b"
    assert result.log_likelihood == pytest.approx(-2177.737827, abs=1e-6)


def test_impossible_evidence_is_left_out_and_its_time_step_taken():
    sensor = {"type": "categorical", "values": ["x", "y"], "probs": [[1, 0], [1, 0]]}
    model = hmm(states=["a", "b"], prior=[1, 0], transition=[[0, 1], [1, 0]], sensors={"c": sensor})
    result = Stream(model, "s").update("y")
    assert (result.impossible, result.step, result.log_likelihood) == (True, 1, 0.0)
    assert result.filtered == {"a": 0.0, "b": 1.0}


def test_second_order_is_reported_over_the_users_states():
    table = np.random.default_rng(1).dirichlet(np.ones(2), (2, 2))
    model = hmm(states=["a", "b"], order=2, prior=[1, 0], transition=table.tolist())
    result = Stream(model, "s").update({"steps": 2})
    np.testing.assert_allclose(vector(result.filtered), table[0, 0] @ table[0], **close)
