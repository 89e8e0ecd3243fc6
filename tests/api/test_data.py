"""The shapes of data that Python's methods take, and what they say of bad data."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import streamfilter
from streamfilter.offline.python_data import read_dataset
from streamfilter.offline.tables import from_tables
from tests.oracles import cases
from tests.support import write_config

SENSORS = {
    "x": {"type": "gaussian", "mean": [0, 3], "sd": [1, 1]},
    "n": {"type": "poisson", "rate": [1, 4]},
    "s": {"type": "categorical", "values": ["a", "b"], "probs": [[0.8, 0.2], [0.3, 0.7]]},
}
KEYS = {"states": ["p", "q"], "transition": [[0.9, 0.1], [0.2, 0.8]]}
MODEL = cases.model(**KEYS, sensors=SENSORS)
COLUMNS = {"x": [0.5, None, 3.0], "n": [1, 5, None], "s": [None, "b", "a"]}
ROWS = [dict(zip(COLUMNS, row)) for row in zip(*COLUMNS.values())]
DATES = pd.to_datetime(["2026-01-01 00:00", "2026-01-01 00:01", "2026-01-01 00:04"])


@pytest.mark.parametrize(
    "data",
    [
        COLUMNS,
        COLUMNS | {"x": np.array([0.5, np.nan, 3.0]), "n": np.array([1, 5, np.nan], np.float32)},
        COLUMNS | {"x": np.ma.masked_equal([0.5, 9, 3.0], 9)},
        COLUMNS | {"x": ["0.5", "", "3"], "other": 7, "ts": np.array([5.0, np.nan, 1.0])},
        pd.DataFrame(COLUMNS, index=[9, 4, 7]),
        pd.DataFrame(COLUMNS | {"ts": DATES}).convert_dtypes(),
        pd.DataFrame(COLUMNS).astype({"s": "category"}),
        COLUMNS | {"x": [0.5, pd.NA, 3.0], "s": [pd.NA, "b", "a"]},
        COLUMNS | {"x": np.array([[0.5], [np.nan], [3.0]])},
        tuple(ROWS),
    ],
)
def test_every_shape_gives_the_same_answer(data):
    assert_allclose(MODEL.smooth(data), MODEL.smooth(iter(ROWS)), atol=1e-15)
    assert_allclose(MODEL.smooth([data, data]), [MODEL.smooth(ROWS)] * 2, atol=1e-15)


@pytest.mark.parametrize("values", [[True, False], [1, 0]])
def test_ones_and_zeros_stand_for_true_and_false(values):
    model = cases.model(**KEYS, sensors={"s": SENSORS["s"] | {"values": values}})
    expected = MODEL.filter({"s": ["a", "b"]})
    for column in ([1, 0], ["true", "0"], np.array([True, False]), np.array([[1.0], [0.0]])):
        assert_allclose(model.filter({"s": column}), expected)
    with pytest.raises(streamfilter.Rejected, match="2 is not one of"):
        model.filter({"s": [2]})


def test_bare_values_and_vectors():
    one = cases.model(**KEYS, sensors={"x": SENSORS["x"]})
    assert one.score([0.5, 3]) == one.score(np.array([0.5, 3])) == one.score({"x": [0.5, 3]})
    assert one.scores([[0.5, 3], [1.0]]).shape == (2,)
    pair = {
        "type": "multivariate_gaussian",
        "mean": [[0, 0], [3, 3]],
        "cov": [[[1, 0], [0, 1]]] * 2,
    }
    vectors, values = cases.model(**KEYS, sensors={"v": pair}), [[0.0, 1.0], [3.0, 2.0]]
    expected = vectors.filter([{"v": each} for each in values])
    assert expected.shape == (2, 2)
    assert_allclose(vectors.filter({"v": np.array(values)}), expected)
    assert_allclose(vectors.filter([{"v": values}]), [expected])


def test_dates_place_readings_on_steps():
    timed = cases.model(**KEYS, sensors=SENSORS, period="1m")
    expected = MODEL.smooth(COLUMNS | {"steps": [1, 1, 3]})
    for stamps in DATES, DATES.to_numpy(), DATES.tz_localize("UTC"), DATES.astype(str):
        assert_allclose(timed.smooth(COLUMNS | {"ts": stamps}), expected)
    with pytest.raises(streamfilter.Rejected, match="row 0: there is no ts"):
        timed.smooth(COLUMNS)


@pytest.mark.parametrize(
    "keys",
    [
        KEYS,
        KEYS | {"start": [1, 0]},
        KEYS | {"period": 2, "start": [1, 0], "clock": {"unit": "ms"}},
        KEYS | {"period": 2000},
        {"states": ["p", "q"], "rates": [[0, 0.1], [0.2, 0]]},
    ],
)
def test_columns_land_where_their_readings_would(keys):
    model, rng = cases.model(**keys, sensors={"x": SENSORS["x"]}).hmm, np.random.default_rng(0)
    tables = []
    for length in 1, 9, 30, 2, 2, 2:
        gaps = rng.choice([0, 1, 3], length)
        table = pd.DataFrame({"x": rng.normal(size=length), "ts": 1000 * gaps.cumsum()})
        tables.append(table if model.clock.timed else table.assign(steps=gaps))
    whole = from_tables(model, tables)
    # An id makes the rows go one by one.
    by_row = read_dataset(model, [table.assign(reading_id=range(len(table))) for table in tables])
    for ours, theirs in zip(whole.updates, by_row.updates):
        assert_array_equal(ours, theirs)
    assert_array_equal(whole.starts, by_row.starts)
    assert_array_equal(whole.values, by_row.values)


def test_a_stream_column_keeps_sequences_apart():
    table = pd.DataFrame({"stream": list("abab"), "x": [0.0, 3.0, 1.0, 2.0]})
    apart = MODEL.smooth([{"x": [0.0, 1.0]}, {"x": [3.0, 2.0]}])
    assert_allclose(MODEL.smooth(table), np.stack(apart, axis=1).reshape(4, 2))


def test_a_diff_starts_afresh_with_each_sequence():
    model = cases.model(**KEYS, sensors={"x": SENSORS["x"] | {"transform": ["diff"]}})
    data = [np.array([1.0, np.nan, 4.0]), np.array([50.0, 51.0])]
    assert model.score([{"x": x} for x in data]) == pytest.approx(model.score(data))


def test_no_readings():
    assert MODEL.smooth({"x": []}).shape == MODEL.filter([]).shape == (0, 2)
    assert MODEL.score({"x": []}) == MODEL.decode([])[1] == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": np.array([0, np.inf, 1])}, "row 1: x: inf is not finite"),
        ({"x": [0.0, 1.0, True]}, "row 2: x: True is not a number"),
        ({"x": np.array([True, False, True])}, "row 0: x: True is not a number"),
        ({"n": np.array([1, 2.5, 3])}, "row 1: n: 2.5 is not a count"),
        ({"s": ["a", "b", "z"]}, "row 2: s: 'z' is not one of"),
        ({"ts": np.array([1, 2, 1e15])}, "row 2: ts .* ahead of the clock"),
        ({"steps": [1, -1, 1]}, "row 1: steps -1"),
        ({"x": [1.0]}, "differ in length"),
        ({"x": 1.0}, "x: 1.0 is not a column"),
    ],
)
def test_bad_data_is_refused_by_name(change, message):
    with pytest.raises(streamfilter.Rejected, match=message):
        MODEL.score(COLUMNS | change)


def test_errors_name_the_sequence_and_the_columns():
    with pytest.raises(streamfilter.Rejected, match="row 1 of sequence 1: x"):
        MODEL.score([{"x": [1.0]}, {"x": [1.0, "one"]}])
    with pytest.raises(streamfilter.Rejected, match=r"\['X'\] include none of"):
        MODEL.score(pd.DataFrame({"X": [1.0]}))
    with pytest.raises(streamfilter.Rejected, match="neither columns nor"):
        MODEL.score("readings.csv")


def test_a_config_without_parameters_loads_fits_and_saves(tmp_path):
    blank = {"states": ["low", "high"], "sensors": {"x": {"type": "gaussian"}}}
    model = streamfilter.load(write_config(tmp_path, {"m": blank})).models["m"]
    data = {"x": np.random.default_rng(0).normal(np.tile([0, 5], 10).repeat(20))}
    with pytest.raises(streamfilter.ConfigError, match=r"config.yaml:1: models.m: has no `trans"):
        model.score(data)
    fitted = model.fit(data)
    assert sorted(fitted.parameters["sensors"]["x"]["mean"]) == pytest.approx([0, 5], abs=0.2)
    assert fitted.parameters["transition"].diagonal() == pytest.approx([0.95, 0.95], abs=0.01)
    fitted.save(tmp_path / "fitted.yaml")
    again = streamfilter.load(tmp_path / "fitted.yaml").models["m"]
    assert again.score(data) == pytest.approx(fitted.score(data))


def test_a_real_mistake_still_raises_at_load(tmp_path):
    wrong = {"states": ["a", "b"], "sensors": {"x": {"type": "gaussian", "mean": [1, 2, 3]}}}
    with pytest.raises(streamfilter.ConfigError, match="mean: has 3 values for 2"):
        streamfilter.load(write_config(tmp_path, {"m": wrong}))
