"""What goes wrong in training, and labels as people write them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from streamfilter.common.errors import ConfigError, Failure
from tests.learning.samples import STICKY, bell, blank, means, model, simulated

pytestmark = pytest.mark.filterwarnings("error", "ignore:the fit has not converged")

SOURCE = model(transition=STICKY, sensors=bell([10, 0]))
DATA = simulated(SOURCE, 600)


def relabelled(spellings):
    return [each | {"state": spellings[each["state"]]} for each in DATA]


def test_a_state_with_no_data_keeps_its_parameters():
    start = model("abc", transition=[[0.4, 0.3, 0.3]] * 3, sensors=bell([9, 1, 1000]))
    with pytest.warns(UserWarning, match=r"no data fell to the states \['c'\]"):
        fitted = start.fit(DATA)
    assert (means(fitted)[2], fitted.spec.sensors["x"].sd[2]) == (1000, 1)
    assert_allclose(fitted.spec.transition[2], [0.4, 0.3, 0.3])


def test_a_sensor_with_no_data_keeps_its_parameters_or_is_named():
    other = {"y": {"type": "poisson", "rate": [1, 2]}}
    with pytest.warns(UserWarning, match="'y' has no value in the data"):
        assert model(sensors=blank() | other).fit(DATA).spec.sensors["y"].rate == [1, 2]
    with pytest.raises(Failure, match="no value for the sensor 'y'"):
        model(sensors=blank() | {"y": {"type": "poisson"}}).fit(DATA)


@pytest.mark.parametrize("family", ["gaussian", "student_t", "gaussian_mixture"])
def test_the_variance_floor_is_in_scale_with_the_data(family):
    stuck = np.concatenate([np.zeros(200), np.random.default_rng(0).normal(50, 5, 200)])
    spreads = []
    for scale in (1e-9, 1.0, 1e9):
        fitted = model(sensors=blank(family)).fit({"x": stuck * scale}, restarts=1)
        sensor = fitted.spec.sensors["x"]
        spreads.append(np.min(sensor.scale if family == "student_t" else sensor.sd) / scale)
    assert 1e-4 < spreads[1] < 0.1
    assert_allclose(spreads, spreads[1], rtol=1e-6)


@pytest.mark.filterwarnings("ignore:no data fell")
@pytest.mark.parametrize(
    "family", ["gaussian", "student_t", "gaussian_mixture", "poisson", "categorical"]
)
@pytest.mark.parametrize("values", [[7], [0, 0, 0, 0], [1, None, 2]])
def test_hardly_any_data_still_gives_a_model(family, values):
    fitted = model("abc", sensors=blank(family)).fit({"x": values}, restarts=5)
    assert np.isfinite(fitted.score({"x": values}))


def test_collinear_numbers_still_give_a_model():
    x = np.array([each["x"] for each in DATA])
    data = {"u": x, "v": 2 * x, "w": np.ones(len(x))}
    fitted = model(sensors=blank("multivariate_gaussian", fields=[*data])).fit(data, restarts=2)
    assert_allclose(means(fitted), [[0, 0, 1], [10, 20, 1]], atol=0.5)


def test_a_small_spread_far_from_zero_is_kept():
    data = [each | {"x": each["x"] + 1e9 * (each["state"] == "a")} for each in DATA]
    assert_allclose(model(sensors=blank()).fit(data).spec.sensors["x"].sd, 1, atol=0.1)


def test_unnamed_states_rise_by_the_first_sensor():
    for seed in range(4):
        assert_allclose(means(model(sensors=blank()).fit(DATA, seed=seed)), [0, 10], atol=0.3)


def test_states_that_differ_only_in_spread_rise_by_it():
    rng = np.random.default_rng(0)
    x = np.concatenate([rng.normal(0.2 * (sd == 1), sd, 200) for sd in (5, 1, 5, 1)])
    assert_allclose(model(sensors=blank()).fit({"x": x}).spec.sensors["x"].sd, [1, 5], rtol=0.15)


@pytest.mark.parametrize(
    "keys",
    [{"mean": [7, 3]}, {"mean": [7, 3], "sd": [2, 2]}, {"mean": [1, 0], "sd": [1, 5]}],
    ids=["means alone", "near", "would cross"],
)
def test_names_keep_the_meaning_that_parameters_gave_them(keys):
    assert_allclose(means(model(sensors=blank(**keys)).fit(DATA)), [10, 0], atol=0.3)


def test_zeros_give_states_their_meaning():
    x = np.concatenate([np.random.default_rng(0).normal(level, 1, 50) for level in (5, 9, 0)])
    onwards = [[0.9, 0.1, 0], [0, 0.9, 0.1], [0, 0, 1]]
    fitted = model("abc", transition=onwards, start=[1, 0, 0], sensors=blank()).fit({"x": x})
    assert_allclose(means(fitted), [5, 9, 0], atol=0.5)


def test_missing_values_leave_the_other_sensors_and_the_step():
    sensors = bell([0, 5]) | {"y": {"type": "poisson", "rate": [1, 20]}}
    data = simulated(model(transition=STICKY, sensors=sensors), 3000)
    for row, reading in enumerate(data):
        for key in ["x", "y", "xy", ""][row % 4]:
            reading[key] = None
    fitted = model(sensors=blank() | {"y": {"type": "poisson"}}).fit(data, restarts=1)
    assert_allclose(fitted.spec.transition, STICKY, atol=0.04)
    assert_allclose(fitted.spec.sensors["y"].rate, [1, 20], rtol=0.1)


def test_an_impossible_row_is_named():
    sensors = blank("categorical", values=[0, 1, 2], probs=[[0.5, 0.5, 0]] * 2)
    with pytest.raises(Failure, match="row 2 of sequence 1: is impossible"):
        model(transition=STICKY, sensors=sensors).fit([{"x": [0, 1]}, {"x": [1, 0, 2, 0]}])
    one_way = model(transition=[[0.9, 0.1], [0, 1]], sensors=blank())
    with pytest.raises(Failure, match="row 3: is impossible under the model, given its label"):
        one_way.fit({"x": [0, 1, 5, 0], "state": list("aaba")}, label="state")


def test_full_labels_give_the_counts():
    fitted = model(sensors=blank()).fit(DATA, label="state")
    x, b = np.array([[each["x"], each["state"] == "b"] for each in DATA]).T
    counts = np.histogram2d(b[:-1], b[1:], 2)[0]
    assert_allclose(fitted.spec.transition, counts / counts.sum(axis=1, keepdims=True))
    assert_allclose(means(fitted), [x[b == 0].mean(), x[b == 1].mean()])
    assert_allclose(fitted.spec.sensors["x"].sd, [x[b == 0].std(), x[b == 1].std()])


def test_what_labels_never_showed_stays_possible():
    data = {"x": [*"uuuvvv"], "n": [0, 0, 0, 4, 5, 6], "state": [*"aaabbb"]}
    sensors = blank("categorical") | {"n": {"type": "poisson"}}
    fitted = model(sensors=sensors).fit(data, label="state").parameters
    learned = fitted["sensors"]["x"]["probs"], fitted["sensors"]["n"]["rate"]
    assert min(each.min() for each in (*learned, fitted["transition"], fitted["start"])) > 0.05
    timed = model(rates={}, sensors=sensors).fit(data | {"ts": range(6)}, label="state")
    assert timed.spec.rates["b"]["a"] > 0.05


@pytest.mark.parametrize("labelled", ["ab", "a"])
def test_a_few_labels_name_the_states(labelled):
    data = [
        each | {"state": each["state"] if row % 40 == 0 and each["state"] in labelled else None}
        for row, each in enumerate(DATA)
    ]
    assert_allclose(means(model(sensors=blank()).fit(data, label="state")), [10, 0], atol=0.3)


def test_readings_on_one_step_take_its_last_label():
    data = {"ts": [0, 10, 11, 20, 30], "x": [0, 5, 6, 7, 1], "state": [*"aabba"]}
    assert_allclose(means(model(period=10, sensors=blank()).fit(data, label="state")), [0.5, 6])


@pytest.mark.parametrize(
    ("a", "b"), [(0, 1), ("1.0", "2"), (False, True), ("No", "YES"), ("a", "other")]
)
def test_conventional_labels_are_read_and_said_aloud(a, b):
    with pytest.warns(UserWarning, match=f"'{b}' as 'b'"):
        fitted = model(sensors=blank()).fit(relabelled({"a": a, "b": b}), label="state")
    assert_allclose(means(fitted), [10, 0], atol=0.3)


def test_names_win_over_conventions():
    fitted = model([1, 0], sensors=blank()).fit(relabelled({"a": 1.0, "b": 0}), label="state")
    assert_allclose(means(fitted), [10, 0], atol=0.3)
    fitted = model(sensors=blank()).fit(relabelled({"a": " A", "b": "B"}), label="state")
    assert_allclose(means(fitted), [10, 0], atol=0.3)


def test_other_labels_need_saying():
    data = relabelled({"a": "AFIB", "b": "N"})
    with pytest.raises(Failure, match=r"name none of .* --label-map"):
        model(sensors=blank()).fit(data, label="state")
    fitted = model(sensors=blank()).fit(data, label="state", labels={"afib": "b", "*": "a"})
    assert_allclose(means(fitted), [0, 10], atol=0.3)
    with pytest.raises(Failure, match=r"labels \['bb'\] name none"):
        model(sensors=blank()).fit([*DATA, {"x": 0, "state": "bb"}], label="state")


def test_substates_are_found_under_a_label_and_grouped():
    cycle = [[0.7, 0.2, 0.1], [0.2, 0.7, 0.1], [0.1, 0.1, 0.8]]
    data = simulated(model("xyz", transition=cycle, sensors=bell([10, -10, 0])), 1000)
    start = model(sensors=blank(), groups={"all": ["a", "b"]})
    fitted = start.fit(data, label="state", labels={"z": "b", "*": "a"}, substates={"a": 2})
    assert fitted.spec.groups == {"a": ["a_1", "a_2"], "all": ["a_1", "a_2", "b"]}
    assert_allclose(means(fitted), [-10, 10, 0], atol=0.3)
    with pytest.raises(ConfigError, match="cannot be split"):
        SOURCE.fit(data, substates=2)


def test_symbols_are_found_in_the_data():
    data = {"x": ["10", 9.0, " On", "on", None, "unknown", "true", True, -1]}
    fitted = model(sensors=blank("categorical", missing=[-1])).fit(data, restarts=1)
    assert fitted.spec.sensors["x"].values == [True, 9, 10, "On"]


def test_a_vectors_length_is_found_in_the_data():
    rows = np.random.default_rng(0).normal(size=(40, 3))
    start = model(sensors=blank("multivariate_gaussian"))
    forms = {"x": rows}, [{"x": rows}], [{"x": row} for row in rows.tolist()]
    fits = [means(start.fit(data, 3, restarts=1)) for data in forms]
    assert fits[0].shape == (2, 3)
    assert_allclose(fits, [fits[0]] * 3)
