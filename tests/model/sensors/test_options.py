"""Transforms, censoring, outliers, vectors, and values far out."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from streamfilter import Rejected, Stream
from streamfilter.common.errors import SpecError
from tests.model.sensors.families import (
    COV,
    MEANS,
    SCALAR,
    SDS,
    WEIGHTS,
    by_column,
    channel,
    drawn,
    example,
    packed,
    scored,
    two_states,
)

NAN = float("nan")


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        (["log"], np.log([8, NAN, 2, 2, 16])),
        (["diff"], [NAN, NAN, -6, 0, 14]),
        (["diff", "diff"], [NAN, NAN, NAN, 6, 14]),
        (["log", "diff", "abs"], np.log([NAN, NAN, 4, 1, 8])),
        (["diff", "abs", "log"], np.log([NAN, NAN, 6, NAN, 14])),
    ],
)
def test_transforms_pass_over_missing_values(transform, expected):
    sensor, raw = channel("gaussian", transform=transform), [8, None, 2, 2, 16]
    assert_allclose(packed(sensor, raw), expected, atol=1e-15)
    assert_allclose(by_column(sensor, np.array(raw, float)), expected, atol=1e-15)


@pytest.mark.parametrize(("transform", "value"), [(["log", "diff"], -1), (["abs", "log"], 0)])
def test_a_value_with_no_logarithm_is_rejected(transform, value):
    sensor = channel("gaussian", transform=transform)
    with pytest.raises(Rejected, match="has no logarithm"):
        sensor.parse(value)
    with pytest.raises(Rejected, match="no logarithm"):
        by_column(sensor, np.array([1.0, value]))


def test_a_sentinel_is_not_logged_or_differenced():
    sensor = channel("gaussian", transform=["log", "diff"], missing=[0])
    assert_allclose(packed(sensor, [1, 0, np.e]), [NAN, NAN, 1])


def test_samples_undo_the_transform_across_calls():
    sensor = channel("gaussian", transform=["log", "diff"], mean=[0.5, 0.5], sd=[1e-9, 1e-9])
    rng, memory = np.random.default_rng(0), {}
    raw = [r["x"] for _ in range(2) for r in sensor.sample(np.zeros(3, int), rng, memory)]
    assert_allclose(packed(sensor, raw)[1:], 0.5, atol=1e-6)


def test_a_counter_that_resets_is_no_evidence():
    logs = scored(channel("poisson", transform=["diff"]), [100, 103, 1, 5])
    assert_allclose(logs[[1, 3]], stats.poisson.logpmf([[3], [4]], [2, 9]))
    assert not logs[[0, 2]].any()


TAILS = {
    "gaussian": (stats.norm([0, 3], [1, 2]).cdf, 0),
    "student_t": (stats.t([3, 5], [0, 4], [1, 2]).cdf, 0),
    "gaussian_mixture": (lambda x: (stats.norm.cdf(x, MEANS, SDS) * WEIGHTS).sum(axis=1), 0),
    "poisson": (stats.poisson([2, 9]).cdf, 1),
}


@pytest.mark.parametrize("family", SCALAR)
def test_a_censored_value_is_evidence_of_an_extreme(family):
    cdf, step = TAILS[family]
    sensor = channel(family, censor={"below": 1, "above": 4})
    low, high = np.log(cdf(1)), np.log(1 - cdf(4 - step))
    assert_allclose(scored(sensor, [1, 0, -5, "LOW", "< 1"]), [low] * 5, atol=1e-12)
    assert_allclose(scored(sensor, [4, 400, "High"]), [high] * 3, atol=1e-6)
    assert_allclose(scored(sensor, [2]), scored(channel(family), [2]))
    assert all(1 <= value <= 4 for value in drawn(sensor, [0, 1] * 50))


def test_limits_are_in_the_readings_own_units():
    sensor = channel("gaussian", transform=["log"], censor={"below": 2})
    assert_allclose(scored(sensor, [0, 2]), [stats.norm.logcdf(np.log(2), [0, 3], [1, 2])] * 2)


def test_tails_are_exact_far_past_underflow():
    poisson = channel("poisson", rate=[1e4, 1e-3], censor={"below": 10, "above": 500})
    logs = scored(poisson, [10, 500])
    below = mpmath.gammainc(11, 1e4, mpmath.inf, regularized=True)
    above = mpmath.gammainc(500, 0, 1e-3, regularized=True)
    assert_allclose(logs.diagonal(), [float(mpmath.log(each)) for each in (below, above)], 1e-13)
    student = channel("student_t", mean=[0, 0], scale=[1, 1], df=400, censor={"above": 1000})
    tail = mpmath.betainc(200, 0.5, 0, mpmath.mpf(400) / (400 + 10**6), regularized=True) / 2
    assert_allclose(scored(student, [1000])[0], float(mpmath.log(tail)), rtol=1e-12)


@pytest.mark.parametrize("family", SCALAR)
def test_censored_values_are_learned_from_without_bias(family):
    model = two_states(example(family, censor={"below": 1, "above": 9}))
    if family == "gaussian_mixture":
        model = two_states(example(family, censor={"below": -3, "above": 9}))
    truth, space, states = model.channels[0].sensor, model.transition, np.arange(20_000) % 2
    values = packed(model.channels[0], drawn(model.channels[0], states))
    sensor = truth
    for _ in range(30):
        sensor = sensor.improved(space, values, np.eye(2)[states], truth.floor(values, False))
    assert_allclose(sensor.profile(space), truth.profile(space), atol=0.15)


@pytest.mark.parametrize("count", [999, 1001, 10**6, 10**9 + 12_345, 10**15])
def test_large_counts_are_exact(count):
    rates = [count + 0.7 * count**0.5, count - 3 * count**0.5]
    with mpmath.workdps(50):
        exact = [count * mpmath.log(r) - r - mpmath.loggamma(count + 1) for r in rates]
    logs = scored(channel("poisson", rate=rates), [count])[0]
    assert_allclose(logs, [*map(float, exact)], rtol=0, atol=1e-11)


def test_a_zero_rate_allows_only_zero():
    logs = scored(channel("poisson", rate=[0, 1]), [0, 3, 5000])
    assert logs[:, 0].tolist() == [0, -np.inf, -np.inf]


@pytest.mark.parametrize("family", SCALAR)
def test_an_outlier_hardly_moves_the_belief(family):
    (logs,) = scored(channel(family, outliers=0.01), [10**6])
    assert abs(logs[0] - logs[1]) < 1e-6


@pytest.mark.parametrize("family", SCALAR)
def test_outliers_and_censoring_leave_a_distribution(family):
    sensor = channel(family, outliers=0.2, censor={"below": 1, "above": 6})
    if family == "poisson":
        total = np.exp(scored(sensor, range(1, 7))).sum(axis=0)
    else:
        inside = integrate.quad_vec(lambda x: np.exp(scored(sensor, [x])[0]), 1, 6)[0]
        total = inside + np.exp(scored(sensor, [1, 6])).sum(axis=0)
    assert_allclose(total, 1, atol=1e-8)


def test_a_partly_missing_vector_counts_by_its_marginal():
    logs = scored(channel("multivariate_gaussian"), [[None, 2.0], [0.5, "unknown"], [None, None]])
    assert_allclose(logs[0], stats.norm.logpdf(2.0, [0, 1], COV[:, 1, 1] ** 0.5))
    assert_allclose(logs[1], stats.norm.logpdf(0.5, [0, 3], COV[:, 0, 0] ** 0.5))
    assert not logs[2].any()


def test_a_vector_may_have_a_key_for_each_number():
    keyed = Stream(two_states(example("multivariate_gaussian", fields=["u", "v"])), "s")
    whole = Stream(two_states(example("multivariate_gaussian")), "s")
    assert keyed.update({"u": 1, "v": "2"}).filtered == whole.update({"x": [1, 2]}).filtered
    assert keyed.update({"v": 0}).filtered == whole.update({"x": [None, 0]}).filtered


def test_vectors_take_a_diff():
    sensor = channel("multivariate_gaussian", transform=["diff"])
    expected = [[NAN, NAN], [NAN, NAN], [2, NAN], [1, NAN], [0, 1]]
    raw = [[1, 1], [None, None], [3, None], [4, 4], [4, 5]]
    assert_allclose(packed(sensor, raw), expected)
    assert_allclose(by_column(sensor, np.array(raw, float)), expected)


def test_a_senders_scores_may_be_named_or_logarithms():
    plain = scored(channel("likelihood"), [[0.2, 0.0]])
    assert_allclose(scored(channel("likelihood"), [{"B": 0, "a": 0.2}]), plain)
    logs = scored(channel("likelihood", log=True, base_rates=None), [[-5000, -5001]])
    assert logs.tolist() == [[-5000, -5001]]
    for bad in ([0.2, None], [-1, 2], {"a": 1}):
        with pytest.raises(Rejected):
            channel("likelihood").parse(bad)


@pytest.mark.parametrize(
    ("family", "keys", "message"),
    [
        ("multivariate_gaussian", {"cov": [[[1, 2], [2, 1]]] * 2}, "'a' is not positive definite"),
        ("multivariate_gaussian", {"cov": [[[1, 0.5], [0, 1]]] * 2}, "not symmetric"),
        ("multivariate_gaussian", {"fields": ["u", "v", "w"]}, "has 2 numbers. Give 3"),
        ("gaussian_mixture", {"sd": [[1], [1, 1]]}, "2 weights, 2 means and 1 sds"),
        ("gaussian_mixture", {"weights": [[0.5, 0.2], [0.5, 0.5]]}, "sums to 0.7"),
        ("gaussian", {"censor": {"below": 1}, "transform": ["diff"]}, "cannot go with `diff`"),
        ("gaussian", {"censor": {"below": 2, "above": 1}}, "leaves no range"),
        ("gaussian", {"outliers": 0.1, "outlier_range": [2, 1]}, "is not a range"),
        ("poisson", {"transform": ["log"]}, "fractions of counts"),
        ("likelihood", {"fields": ["u", "v", "w"]}, "needs a key for each"),
    ],
)
def test_mistakes_are_named(family, keys, message):
    with pytest.raises(SpecError, match=message):
        channel(family, **keys)


@pytest.mark.parametrize(
    ("family", "keys", "value"),
    [
        ("gaussian", {}, 1.0),
        ("multivariate_gaussian", {"field": "y"}, [1.0, 2.0]),
        ("multivariate_gaussian", {"mean": [[0], [1]], "cov": [[[1]]] * 2}, [1.0]),
    ],
)
def test_a_diff_starts_anew_when_the_sensor_reads_something_else(family, keys, value):
    memory = {}
    channel("multivariate_gaussian", transform=["diff"]).recall(memory, [5.0, 5.0])
    changed = channel(family, transform=["diff"], **keys)
    assert np.isnan(changed.prepare([changed.recall(memory, value)])).all()
