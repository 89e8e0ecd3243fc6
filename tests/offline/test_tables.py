"""A plain table gives the same answers by columns, row by row, and live once sorted."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from streamfilter.offline import inference
from streamfilter.offline.python_data import read_dataset
from streamfilter.offline.tables import from_tables
from tests.oracles import cases
from tests.support import vector

CLOSE = {"rtol": 0, "atol": 1e-9}
SENSOR = {"type": "gaussian", "mean": [0, 1, 2], "sd": [1, 1, 1], "missing": [-9]}
DOOR = {"type": "categorical", "values": ["open", "shut"], "probs": [[1, 0], [0.5, 0.5], [0, 1]]}
HOLDS = [None, True, 7, {"for": 12, "then": 1}]
STAMPS = {
    "seconds": lambda dates: dates.astype("datetime64[ms]").astype(np.int64) / 1000,
    "dates": lambda dates: dates,
    "zoned": lambda dates: dates.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
    "iso": lambda dates: dates.dt.strftime("%Y-%m-%dT%H:%M:%S.%f"),
    "iso with a zone": lambda dates: dates.dt.strftime("%Y-%m-%d %H:%M:%S.%fZ"),
}


def draw(rng, timing):
    sensors = {
        "x": SENSOR | {"hold": rng.choice(HOLDS[1:])},
        "y": SENSOR | {"hold": rng.choice(HOLDS)},
    }
    if sensors["y"]["hold"] is None and rng.random() < 0.5:
        sensors["y"] |= {"transform": ["diff"]}
    if rng.random() < 0.5:
        sensors["door"] = DOOR | {"hold": rng.choice(HOLDS[:3])}
    model = cases.model(states=["a", "b", "c"], dwell=40, sensors=sensors, buffer=64, **timing)
    count, values = 60, [0, 1, 1, 2.5, np.nan, np.nan, -9]
    seconds = rng.choice([0, 0.5, 1, 2.5, 5, 33], count).cumsum()
    table = pd.DataFrame({
        "ts": pd.Timestamp("2024-03-01") + pd.to_timedelta(seconds, "s"),
        "stream": rng.choice(["s", "t"], count),
        "x": rng.choice(values, count),
        "y": rng.choice(values, count),
        "door": rng.choice(["open", "shut", None, None, "unavailable"], count),
    })  # fmt: skip
    return model, table.iloc[np.argsort(np.arange(count) + rng.normal(0, 2, count))]


@pytest.mark.parametrize("seed", range(15))
@pytest.mark.parametrize("timing", [{"period": 5}, {"hold_every": 5}])
def test_columns_rows_and_a_live_stream_agree(timing, seed):
    model, table = draw(np.random.default_rng(seed), timing)
    seconds = STAMPS["seconds"](table["ts"])
    table = table.assign(ts=[*STAMPS.values()][seed % len(STAMPS)](table["ts"]))
    # The sequencer has to say whether some rows on one stamp are duplicates.
    shared = table.duplicated(["ts", "stream"])
    assert from_tables(model.hmm, [table[~shared]], table["stream"][~shared].tolist()) is not None
    one_by_one = table.assign(reading_id=range(len(table)))
    assert from_tables(model.hmm, [one_by_one], table["stream"].tolist()) is None
    for method in model.filter, model.smooth, model.scores:
        assert_allclose(method(table), method(one_by_one), **CLOSE)
    assert_array_equal(model.decode(table)[0], model.decode(one_by_one)[0])

    streams, last = {name: model.stream(name) for name in "st"}, {}
    rows, filtered = table.assign(ts=seconds).to_dict("records"), model.filter(table)
    for index in np.argsort(seconds.to_numpy(), kind="stable"):
        row = rows[index]
        last[row["stream"]] = streams[row["stream"]].update(row)
        assert_allclose(filtered[index], vector(last[row["stream"]].filtered), **CLOSE)
    total = sum(each.log_likelihood for each in last.values())
    assert model.score(table) == pytest.approx(total, abs=1e-9)


@pytest.mark.parametrize("hold", [None, True])
def test_rows_that_are_written_twice_count_once_and_stay_columns(hold):
    sensors = {"x": SENSOR | {"hold": hold}, "y": SENSOR | {"transform": ["diff"]}}
    model = cases.model(states=["a", "b", "c"], dwell=40, period=5, sensors=sensors)
    rng = np.random.default_rng(0)
    once = pd.DataFrame({"ts": rng.permutation(40) * 2.0, "stream": rng.choice(["s", "t"], 40)})
    once["x"], once["y"] = rng.choice([0, 1, np.nan], (2, 40))
    twice = pd.concat([once, once[::3]])
    dataset = from_tables(model.hmm, [twice], twice["stream"].tolist())
    assert dataset.ignored == list(range(40, 54))
    one_by_one = twice.assign(reading_id=range(len(twice)))
    for method in model.filter, model.smooth:
        assert_allclose(method(twice)[:40], method(once), **CLOSE)
        assert_allclose(method(twice), method(one_by_one), **CLOSE)
    assert model.score(twice) == pytest.approx(model.score(once), abs=1e-9)


@pytest.mark.parametrize("timing", [{"period": 5}, {"hold_every": 5}])
def test_unrolling_the_gaps_changes_no_answer(timing):
    model, table = draw(np.random.default_rng(0), timing)
    dataset = read_dataset(model.hmm, table[["ts", "stream", "x", "y"]])
    unrolled = dataset.unrolled()
    assert len(unrolled) > len(dataset)
    smoothed = unrolled.by_row(inference.smoothed(model.hmm, unrolled))
    assert_allclose(smoothed, dataset.by_row(inference.smoothed(model.hmm, dataset)), **CLOSE)


def test_a_plain_table_needs_no_arrivals_where_the_model_ignores_stamps():
    keys = {"states": ["a", "b", "c"], "dwell": 40, "sensors": {"x": SENSOR}}
    table = {"ts": [0, 90, 10], "x": [0, 2, 1]}
    assert cases.model(**keys, clock="arrival").score(table) == cases.model(**keys).score(table)


@pytest.mark.parametrize("ids", [{}, {"reading_id": range(300)}])
def test_a_held_value_that_changes_often_in_a_step_costs_one_update_a_row(ids):
    sensors = {"x": SENSOR | {"hold": True}, "y": SENSOR}
    model = cases.model(states=["a", "b", "c"], dwell=900, period=100, sensors=sensors)
    x, y = np.random.default_rng(0).uniform(0, 2, (2, 300))
    table = pd.DataFrame({"ts": np.arange(300.0), "x": x, "y": y, **ids})
    assert len(read_dataset(model.hmm, table).as_live) == 300
    stream = model.stream()
    live = [vector(stream.update(row).filtered) for row in table.to_dict("records")]
    assert_allclose(model.filter(table), live, **CLOSE)


@pytest.mark.parametrize("ids", [{}, {"reading_id": range(4)}])
def test_each_table_of_a_list_may_hold_several_streams(ids):
    model = cases.model(states=["a", "b", "c"], dwell=40, sensors={"x": SENSOR})
    table = pd.DataFrame({"stream": list("stst"), "ts": range(4), "x": [0, 2, 0, 2], **ids})
    assert_allclose(model.scores([table, table]), np.tile(model.scores(table), 2))
    assert_allclose(model.smooth([table, table]), [model.smooth(table)] * 2)
