"""The live `path`, `forecast` and `shares`."""

import numpy as np
import pytest
from scipy.stats import entropy, norm

from tests.oracles import cases
from tests.oracles.reference import log
from tests.support import vector


@pytest.mark.parametrize("order", [1, 2])
def test_the_path_is_decodes_while_the_buffer_holds_everything(order):
    rng = np.random.default_rng(order)
    table = rng.dirichlet(np.ones(3), (3,) * order)
    model = cases.gaussian_model(3, transition=table, order=order, path=True, buffer=40)
    steps = rng.choice([0, 1, 1, 4 if order == 1 else 1], 30)
    rows = [{"x": rng.uniform(0, 6), "steps": int(count)} for count in steps]
    stream = model.stream()
    for count, row in enumerate(rows, 1):
        states = model.decode(rows[:count])[0][np.append(steps[1:count] > 0, True)]
        assert stream.update(row).path == [model.states[state] for state in states]


def test_the_path_sums_over_what_has_left_the_buffer():
    rng = np.random.default_rng(0)
    matrix, values = cases.transition("banded", 4, rng), rng.uniform(0, 9, 30)
    model = cases.gaussian_model(4, transition=matrix, path=True, lag=2, buffer=6)
    stream = model.stream()
    path = [model.states.index(state) for state in [*map(stream.update, values)][-1].path]
    given = model.filter(values[:-6])[-1], [log(matrix)] * 6, cases.log_liks(4, values[-6:])
    assert cases.path_log_prob(path, *given) == pytest.approx(cases.viterbi(*given))


def test_a_second_order_path_starts_after_a_gap():
    model = cases.gaussian_model(2, order=2, transition=np.full((2, 2, 2), 0.5), path=True)
    stream = model.stream()
    results = [stream.update({"x": x, "steps": n}) for x, n in [(0, 1), (3, 2), (0, 1)]]
    assert results[-1].path == ["s1", "s0"]


@pytest.mark.parametrize("order", [1, 2])
def test_the_forecast_is_of_the_next_step(order):
    table = np.random.default_rng(0).dirichlet(np.ones(2), (2,) * order)
    stream = cases.gaussian_model(2, transition=table, order=order, forecast=True).stream()
    result = [*map(stream.update, [0.0, 2.0])][-1]
    high = result.predicted["1"]["s1"]
    expected = {"mean": 3 * high, "sd": np.sqrt(1 + 9 * high * (1 - high))}
    assert result.forecast == {"x": pytest.approx(expected)}


def test_shares_follow_each_sensors_own_pull():
    sensors = {name: {"type": "gaussian", "mean": [0, 3], "sd": [2, 2]} for name in "abc"}
    keys = {"states": ["p", "q"], "transition": [[0.9, 0.1], [0.3, 0.7]], "sensors": sensors}
    stream = cases.model(**keys, shares=True, lag=0).stream()
    predicted = vector(stream.update({"a": 1.0}).predicted["1"])
    pulls = np.array([entropy(predicted * norm.pdf(x, [0, 3], 2), predicted) for x in (4, 1)])
    shares = stream.update({"a": 4.0, "b": 1.0}).shares
    assert vector(shares) == pytest.approx([*pulls / pulls.sum(), 0])
    assert stream.update({"steps": 1}).shares == {"a": 0, "b": 0, "c": 0}
    assert stream.update({"a": 1e6, "b": 1.5}).shares == {"a": 1, "b": 0, "c": 0}
