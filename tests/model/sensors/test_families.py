"""What every sensor family must do. A new family needs an example in families.py."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamfilter import Rejected, Stream
from streamfilter.common.errors import SpecError
from streamfilter.config.schema import FAMILIES
from streamfilter.model.sensors.learnable import Learnable
from tests.model.sensors.families import (
    EXAMPLES,
    LEARNABLE,
    by_column,
    channel,
    drawn,
    example,
    packed,
    scored,
    two_states,
)

every_family = pytest.mark.parametrize("family", EXAMPLES)
learnable = pytest.mark.parametrize("family", LEARNABLE)
STATES = [0, 1] * 20


def test_every_learnable_family_has_an_example():
    assert {name for name, kind in FAMILIES.items() if issubclass(kind, Learnable)} == {*LEARNABLE}


@every_family
def test_density_is_scipys(family):
    values = drawn(channel(family), STATES)
    expected = [EXAMPLES[family][1](value) for value in values]
    assert_allclose(scored(channel(family), values), expected, rtol=0, atol=1e-11)


@every_family
@pytest.mark.parametrize("outliers", [0, 0.1])
def test_missing_values_and_sentinels_are_no_evidence(family, outliers):
    sensor = channel(family, missing=[-999, "err"], outliers=outliers)
    nothing = [None, "", float("nan"), "unavailable", "Unknown", -999, "-999.0", " ERR"]
    assert not scored(sensor, nothing).any()
    assert not scored(sensor, [*drawn(sensor, [0]), *nothing])[1:].any()


@every_family
@pytest.mark.parametrize("bad", ["wet", float("inf"), {"q": 1}, [[1]], [1, 2, 3], [1, "wet"]])
def test_a_bad_value_is_rejected(family, bad):
    with pytest.raises(Rejected):
        channel(family).parse(bad)


@every_family
def test_text_reads_as_the_value_it_spells(family):
    values = drawn(channel(family), STATES)
    texts = [value if isinstance(value, str) else json.dumps(value) for value in values]
    assert_allclose(scored(channel(family), texts), scored(channel(family), values), rtol=0)


@learnable
def test_a_whole_column_reads_as_its_values_do(family):
    values = drawn(channel(family), STATES)
    sensor = channel(family, missing=np.ravel(values[3])[:1].tolist())
    assert_allclose(by_column(sensor, np.array(values)), packed(sensor, values), rtol=0)


@every_family
def test_a_stream_weighs_it(family):
    model, (value,) = two_states(example(family)), drawn(channel(family), [1])
    joint = np.array([0.55, 0.45]) * np.exp(EXAMPLES[family][1](value))
    result = Stream(model, "s").update({"x": value})
    assert_allclose(list(result.filtered.values()), joint / joint.sum(), atol=1e-12)


@every_family
@pytest.mark.parametrize("outliers", [0, 0.2])
def test_samples_follow_the_density(family, outliers):
    # Where the truth is drawn evenly, a calibrated belief p is right a share p of the time.
    sensor, states = channel(family, outliers=outliers), np.arange(6000) % 2
    logs = scored(sensor, drawn(sensor, states))
    belief = np.exp(logs[:, 1] - np.logaddexp(*logs.T))
    assert abs(np.mean(belief - states)) < 0.02
    assert abs(np.mean(belief * (belief - states))) < 0.015
    assert np.mean((belief > 0.5) == states) > 0.6


@learnable
def test_the_forecast_is_of_the_whole_belief(family):
    model = two_states(example(family))
    forecast = model.channels[0].sensor.forecaster(model.transition)(np.array([0.25, 0.75]))
    values = drawn(model.channels[0], [0, 1, 1, 1] * 5000)
    if family == "categorical":
        shares = {symbol: values.count(symbol) / len(values) for symbol in "abc"}
        assert forecast["probs"] == pytest.approx(shares, abs=0.02)
    else:
        assert_allclose(forecast["mean"], np.mean(values, axis=0), atol=0.1)
        assert_allclose(forecast["sd"], np.std(values, axis=0), rtol=0.05)


@learnable
def test_a_lacking_parameter_is_named(family):
    for parameter in FAMILIES[family].parameters:
        with pytest.raises(SpecError, match=f"has no `{parameter}`"):
            channel(family, **{parameter: None})


@learnable
@pytest.mark.parametrize("outliers", [0, 0.05])
def test_estimates_climb_from_a_guess_to_the_truth(family, outliers):
    model, states = two_states(example(family, outliers=outliers)), np.arange(6000) % 2
    space, truth = model.transition, model.channels[0].sensor
    raw = drawn(model.channels[0], states)
    values, weights = packed(model.channels[0], raw), np.eye(2)[states]
    truth, floor = truth.settled(space, values), truth.floor(values, False)

    def total(sensor):
        out = np.zeros(weights.shape)
        sensor.scorer(space)(values, out)
        return (out * weights).sum()

    sensors = [truth.replaced(truth.guess(space, values, weights + 1e-12, floor))]
    for _ in range(60):
        sensors.append(sensors[-1].improved(space, values, weights, floor))
    assert np.diff([*map(total, sensors)]).min() > -1e-8
    # The best fit beats the truth, by about half the number of free parameters.
    assert 0 < total(sensors[-1]) - total(truth) < 3 * truth.free_parameters(space)


@learnable
def test_a_state_with_no_weight_keeps_its_parameters(family):
    model = two_states(example(family))
    sensor, space = model.channels[0].sensor, model.transition
    values = packed(model.channels[0], [*drawn(model.channels[0], [0] * 50), None])
    weights = np.tile([1.0, 0.0], (51, 1))
    weights[-1] = 0.5
    after = sensor.improved(space, values, weights, sensor.floor(values, False)).values_of(space)
    for name, before in sensor.values_of(space).items():
        assert_allclose(after[name][1], before[1], rtol=1e-15)
        assert not np.array_equal(after[name][0], before[0])
