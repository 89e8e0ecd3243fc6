"""Whole-sequence answers against log space, enumeration, hmmlearn and the live engine."""

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import expm
from scipy.special import logsumexp

import streamfilter
from streamfilter.offline.batched import Batched
from streamfilter.offline.forward_backward import ForwardBackward
from streamfilter.offline.inference import expect
from streamfilter.offline.python_data import read_dataset
from tests.oracles import cases
from tests.oracles.reference import forward_backward, log
from tests.support import CONFIGS, vector


def close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-12, atol=1e-9)


def check(model, data, prior, log_matrices, log_lik):
    filtered, smoothed, total = forward_backward(prior, log_matrices, log_lik)
    close(model.filter(data), filtered)
    close(model.smooth(data), smoothed)
    close(model.score(data), total)
    path, log_prob = model.decode(data)
    close(log_prob, cases.viterbi(prior, log_matrices, log_lik))
    close(cases.path_log_prob(path, prior, log_matrices, log_lik), log_prob)


def test_textbook_paths():
    model = streamfilter.load(CONFIGS / "umbrella.yaml").models["weather"]
    path, log_prob = model.decode({"umbrella": [True, True, False, True, True]})
    assert path.tolist() == [0, 0, 1, 0, 0]
    assert np.exp(log_prob) == pytest.approx(0.0116, abs=5e-5)
    data = {"umbrella": [True, False, True]}
    path, log_prob = model.decode(data)
    assert path.tolist() == [0, 1, 0]
    assert np.exp(log_prob) == pytest.approx(0.0292, abs=5e-5)
    assert model.smooth(data)[:, 0] == pytest.approx([0.725, 0.261, 0.725], abs=5e-4)


def test_a_state_below_the_smallest_float_can_still_win():
    model = cases.gaussian_model(2, transition=np.eye(2))
    data = {"x": np.repeat([0.0, 3.0], [300, 600])}
    assert model.score(data) == pytest.approx(-2177.737827, abs=1e-6)
    close(model.smooth(data), np.tile([0, 1], (900, 1)))
    assert model.decode(data)[0].all()


@pytest.mark.parametrize("shape", cases.SHAPES)
@pytest.mark.parametrize("size", [1, 2, 5, 8, 19, 43])
def test_agrees_with_log_space(shape, size):
    rng = np.random.default_rng(size)
    matrix, prior = cases.transition(shape, size, rng), rng.dirichlet(np.ones(size))
    values = cases.readings(size, 60, rng)
    model = cases.gaussian_model(size, transition=matrix, prior=prior)
    check(model, {"x": values}, prior, [log(matrix)] * 60, cases.log_liks(size, values))


@pytest.mark.parametrize("first", ["prior", "start"])
@pytest.mark.parametrize("shape", ["dense", "left-right", "faint"])
@pytest.mark.parametrize("size", [1, 3, 9])
def test_many_sequences_each_get_their_own_answer(first, shape, size):
    rng = np.random.default_rng(size)
    keys = {first: np.eye(size)[0], "transition": cases.transition(shape, size, rng)}
    model = cases.gaussian_model(size, **keys)
    data = [{"x": cases.readings(size, length, rng)} for length in [1, *rng.integers(9, 20, 36)]]
    for method in model.filter, model.smooth:
        close(np.concatenate(method(data)), np.concatenate([method(each) for each in data]))
    close(model.scores(data), [model.score(each) for each in data])
    paths, log_prob = model.decode(data)
    alone = [model.decode(each) for each in data]
    close(log_prob, sum(each for _, each in alone))
    assert_array_equal(np.concatenate(paths), np.concatenate([path for path, _ in alone]))


@pytest.mark.parametrize("first", ["prior", "start"])
@pytest.mark.parametrize("lengths", [[30_001], [9000, 3, 17_000, 800]])
def test_cutting_a_long_sequence_into_lanes_changes_nothing(first, lengths, monkeypatch):
    rng = np.random.default_rng(5)
    keys = {first: [0, 1, 0], "transition": cases.transition("dense", 3, rng)}
    model = cases.gaussian_model(3, **keys)
    data = [{"x": cases.readings(3, length, rng)} for length in lengths]
    data[0]["x"][2000:7000] = np.nan  # with no evidence, a belief is forgotten most slowly
    dataset = read_dataset(model.hmm, data)

    def answers():
        found = expect(model.hmm, dataset)
        parts = *model.filter(data), *model.smooth(data), model.scores(data), *found[:4]
        return np.concatenate([part.ravel() for part in parts])

    assert Batched.of(model.hmm, dataset)
    cut = answers()
    monkeypatch.setattr(Batched, "of", lambda *_: None)
    assert_allclose(cut, answers(), rtol=1e-11, atol=1e-13)


def test_agrees_with_hmmlearn():
    rng = np.random.default_rng(0)
    peer = GaussianHMM(4, init_params="", random_state=0)
    peer.startprob_, peer.transmat_ = rng.dirichlet(np.ones(4)), cases.transition("dense", 4, rng)
    peer.means_, peer.covars_ = 3.0 * np.arange(4)[:, None], np.ones((4, 1))
    values, lengths = peer.sample(2000)[0], [100] * 20
    model = cases.gaussian_model(4, transition=peer.transmat_, start=peer.startprob_)
    data = [{"x": row} for row in values.reshape(20, 100)]
    close(model.score(data), peer.score(values, lengths))
    close(np.concatenate(model.smooth(data)), peer.predict_proba(values, lengths))
    log_prob, path = peer.decode(values)
    ours = model.decode({"x": values[:, 0]})
    assert_array_equal(ours[0], path)
    close(ours[1], log_prob)


@pytest.mark.parametrize("shape", ["dense", "left-right"])
def test_steps_with_no_reading_are_summed_over(shape):
    rng = np.random.default_rng(1)
    matrix, values = cases.transition(shape, 4, rng), cases.readings(4, 80, rng)
    steps = rng.choice([1, 1, 1, 2, 3, 7, 70, 200], 80)
    powers = [log(np.linalg.matrix_power(matrix, count)) for count in steps]
    answers = np.full(4, 0.25), powers, cases.log_liks(4, values)
    check(cases.gaussian_model(4, transition=matrix), {"x": values, "steps": steps}, *answers)
    powers[0] = log(matrix)
    stamps = 60 * np.cumsum(steps) + np.append(0, rng.uniform(-25, 25, 79))
    periodic = cases.gaussian_model(4, transition=matrix, period=60)
    check(periodic, {"x": values, "ts": stamps}, *answers)


def test_continuous_time():
    rng = np.random.default_rng(2)
    rates = rng.uniform(0, 0.1, (3, 3)) * (1 - np.eye(3))
    stamps, values = np.cumsum(rng.exponential(5, 50)), cases.readings(3, 50, rng)
    generator = rates - np.diag(rates.sum(axis=1))
    matrices = [log(expm(generator * gap)) for gap in np.diff(stamps, prepend=stamps[0])]
    model, data = cases.gaussian_model(3, rates=rates), {"x": values, "ts": stamps}
    check(model, data, np.ones(3) / 3, matrices, cases.log_liks(3, values))
    order = rng.permutation(50)
    shuffled = {key: column[order] for key, column in data.items()}
    close(model.smooth(shuffled), model.smooth(data)[order])


@pytest.mark.parametrize("steps", [[1], [1, 0], [1, 1], [1, 1, 1, 1, 1], [3, 0, 1, 0, 1, 1]])
@pytest.mark.parametrize("seed", range(4))
def test_second_order_by_enumeration(steps, seed):
    rng = np.random.default_rng(seed)
    table, prior = rng.dirichlet(np.ones(3), (3, 3)), rng.dirichlet(np.ones(3))
    values, landed = rng.uniform(0, 6, len(steps)), np.cumsum(steps)
    paths = cases.every_path(3, landed[-1] + 1)
    before = np.c_[paths[:, 0], paths[:, :-2]]
    weights = log(prior)[paths[:, 0]] + log(table)[before, paths[:, :-1], paths[:, 1:]].sum(axis=1)
    seen = paths[:, landed]
    weights += cases.log_liks(3, values)[np.arange(len(steps)), seen].sum(axis=1)
    shares = np.exp(weights - logsumexp(weights))

    model = cases.gaussian_model(3, order=2, transition=table, prior=prior)
    data = {"x": values, "steps": steps}
    close(model.score(data), logsumexp(weights))
    close(model.smooth(data), [np.bincount(column, shares) for column in seen.T])
    distinct, which = np.unique(seen, axis=0, return_inverse=True)
    summed = np.bincount(which.ravel(), np.exp(weights))
    paths, log_prob = model.decode([data, data])
    assert_array_equal(paths, [distinct[summed.argmax()]] * 2)
    close(log_prob, 2 * np.log(summed.max()))


def test_second_order_says_why_it_cannot_decode_a_gap():
    model = cases.gaussian_model(2, order=2, transition=np.full((2, 2, 2), 0.5))
    with pytest.raises(streamfilter.Failure, match=r"row 2 follows a step with no .*second-order"):
        model.decode({"x": [0, 1, 2], "steps": [1, 1, 2]})


def ring(size, **keys):
    edges = {f"s{k}": {f"s{k}": 0.5, f"s{(k + 1) % size}": 0.5} for k in range(size)}
    return cases.gaussian_model(size, transition=edges, **keys)


@pytest.mark.parametrize("size", [70, 1100])
def test_sparse_chains(size):
    values = 3.0 * np.arange(40, 52).repeat(2)[:12] + np.random.default_rng(0).normal(0, 2, 12)
    matrix = log(np.eye(size) + np.roll(np.eye(size), 1, axis=1)) - np.log(2)
    check(
        ring(size), {"x": values}, np.ones(size) / size, [matrix] * 12, cases.log_liks(size, values)
    )


def test_a_large_chains_path_may_jump():
    size = 1100
    graph = {"edges": [[f"s{k}", f"s{(k + 1) % size}"] for k in range(size)], "directed": True}
    model = cases.gaussian_model(size, graph=graph | {"teleport": 0.1})
    matrix = log(0.9 * np.roll(np.eye(size), 1, axis=1) + 0.1 / size)
    values = np.array([30, 33, 37, 900, 902, 907.0])
    check(model, values, np.ones(size) / size, [matrix] * 6, cases.log_liks(size, values))


@pytest.mark.parametrize("teleport", [0, 0.1])
def test_a_large_chains_path_sums_over_gaps(teleport):
    size, steps = 1030, [2, 1, 4, 2, 1, 3]
    edges = [[f"s{k}", f"s{(k + 1) % size}"] for k in range(size)]
    model = cases.gaussian_model(size, graph={"edges": edges, "teleport": teleport})
    onward = np.roll(np.eye(size), 1, axis=1)
    matrix = (1 - teleport) * (onward + onward.T) / 2 + teleport / size
    powers = {n: log(np.linalg.matrix_power(matrix, n)) for n in set(steps)}
    values = np.array([30, 33, 37, np.nan, 902, 907])
    data, log_lik = {"x": values, "steps": steps}, cases.log_liks(size, values)
    check(model, data, np.ones(size) / size, [powers[n] for n in steps], log_lik)
    with pytest.raises(streamfilter.Failure, match=r"row 1 follows .* too large to sum over gaps"):
        model.decode({"x": np.zeros(100), "steps": np.full(100, 100)})


def test_checkpoints_change_nothing(monkeypatch):
    rng = np.random.default_rng(3)
    model = cases.gaussian_model(3, transition=cases.transition("banded", 3, rng))
    data = [{"x": cases.readings(3, length, rng)} for length in (30, 1, 7, 14, 4)] + [{"x": []}]

    def answers():
        parts = *model.filter(data), *model.smooth(data), *model.decode(data)[0], model.scores(data)
        return np.concatenate([part.ravel() for part in parts])

    whole = answers()
    chunks = ForwardBackward.chunks
    monkeypatch.setattr(ForwardBackward, "chunks", lambda self, *_: chunks(self, 3 * 7))
    close(answers(), whole)


def test_an_answer_too_large_for_memory_is_refused(monkeypatch):
    monkeypatch.setattr("streamfilter.offline.dataset.MOST_BYTES", 1000)
    with pytest.raises(streamfilter.Failure, match="Give fewer readings"):
        ring(70).smooth({"x": np.zeros(10)})


SYMBOL = {"type": "categorical", "values": ["a", "b", "c"], "probs": [[1, 0, 0], [0.5, 0.5, 0]]}
CHANGE = {"type": "gaussian", "mean": [0, 1], "sd": [1, 2], "transform": ["diff"]}
ONE_WAY = [[1, 0], [0.1, 0.9]]
LIVE = {
    "steps": {"transition": ONE_WAY},
    "start": {"transition": ONE_WAY, "start": [1, 0]},
    "period": {"transition": ONE_WAY, "period": 4},
    "rates": {"rates": [[0, 0.01], [0.02, 0]]},
    "actions": {"transition": ONE_WAY, "actions": {"flip": [[0, 1], [1, 0]]}},
    "hold": {"rates": [[0, 0], [0.02, 0]], "hold_every": 3},
}


@pytest.mark.parametrize("kind", LIVE)
def test_agrees_with_the_live_engine(kind):
    rng = np.random.default_rng(4)
    sensors = {"s": SYMBOL | ({"hold": True} if kind == "hold" else {}), "x": CHANGE}
    model = cases.model(states=["p", "q"], sensors=sensors, lag=5, **LIVE[kind])
    rows = []
    for ts in np.cumsum(rng.choice([0, 1, 3, 20], 60)).tolist():
        row = {"ts": ts, "s": rng.choice(["a", "a", "b", "c", None]), "x": rng.normal()}
        row |= {} if model.hmm.clock.timed else {"steps": int(rng.choice([0, 1, 1, 3]))}
        row |= {"action": "flip"} if kind == "actions" and row["steps"] == 3 else {}
        rows += [row | {"reading_id": len(rows)}] * rng.choice([1, 1, 1, 2])
    stream = model.stream()
    results = [stream.update(row, now=row["ts"]) for row in rows]
    assert any(result.impossible for result in results)
    close(model.filter(rows), [vector(result.filtered) for result in results])
    close(model.score(rows), results[-1].log_likelihood)
    lagged = results[-1].smoothed
    row = max(index for index, each in enumerate(results) if each.step == lagged["step"])
    close(model.smooth(rows)[row], vector(lagged["probs"]))
    assert -np.inf < model.decode(rows)[1] <= model.score(rows) + 1e-9


def test_impossible_evidence_is_left_out_of_many_sequences():
    model = cases.model(states=["p", "q"], transition=[[0.8, 0.2]] * 2, sensors={"s": SYMBOL})
    given, blank = ([{"s": ["a", middle, "b"]}] * 100 for middle in ("c", None))
    close(model.smooth(given), model.smooth(blank))
    close(model.score(given), model.score(blank))
    close(model.decode(given)[1], model.decode(blank)[1])


def test_a_held_value_counts_on_every_step_of_the_path():
    keys = {"states": ["p", "q"], "transition": [[0.9, 0.1], [0.2, 0.8]]}
    held = cases.model(**keys, period=1, sensors={"s": SYMBOL | {"hold": True}})
    spelled_out = cases.model(**keys, sensors={"s": SYMBOL})
    data, every_step = {"s": ["a", "b"], "ts": [0, 4]}, {"s": list("aaaab")}
    close(held.score(data), spelled_out.score(every_step))
    path, log_prob = held.decode(data)
    # The last state is certain, so the joint probability follows from the first's posterior.
    first = spelled_out.smooth(every_step)[0]
    assert path.tolist() == [first.argmax(), 1]
    close(log_prob, held.score(data) + np.log(first.max()))


@pytest.mark.parametrize("count", [2, 3, 5])
def test_a_tie_is_decided_the_same_alone_and_among_many(count):
    rng, same = np.random.default_rng(count), np.eye(count)
    sensor = {"type": "categorical", "values": list(range(count))}
    model = cases.model(
        states=[f"s{k}" for k in range(count)],
        transition=(0.4 * same + 0.6 / count).tolist(),
        sensors={"x": sensor | {"probs": (0.4 * same + 0.6 / count).tolist()}},
    )
    data = [rng.integers(count, size=300) for _ in range(16)]
    assert Batched.of(model.hmm, read_dataset(model.hmm, data), decoding=True)
    together, log_prob = model.decode(data)
    alone = [model.decode(each) for each in data]
    assert np.array_equal(together, [path for path, _ in alone])
    assert log_prob == pytest.approx(sum(each for _, each in alone), abs=1e-9)
    assert model.decode([None, None, None])[0].tolist() == [0, 0, 0]
