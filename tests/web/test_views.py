"""The stream and model documents, for every kind of model."""

import itertools
import json

import msgspec
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from streamfilter.config.load import read_config
from streamfilter.offline.simulation import Simulator
from streamfilter.online.copy import StreamCopy
from streamfilter.online.engine import Engine
from streamfilter.stream.inputs import Kind
from streamfilter.web.monitor import stream_view
from streamfilter.web.views.history import RecentHistory
from streamfilter.web.views.model import model_view
from tests.support import CONFIGS, hmm
from tests.web.site import PATIENT, WEATHER

NOW = 1e9
EXAMPLES = ["bedside", "earthquakes", "robot-demo", "room-presence", "washing-machine"]
KINDS = {
    "many states": {
        "states": [f"s{k}" for k in range(100)],
        "transition": (0.5 * np.eye(100) + 0.005).tolist(),
        "sensors": {"x": {"type": "gaussian", "mean": [*range(100)], "sd": [1] * 100}},
    },
    "second order": PATIENT | {"order": 2, "transition": [PATIENT["transition"]] * 2},
    "differences": PATIENT
    | {"sensors": {"x": {"type": "gaussian", "mean": [0, 1], "sd": [1, 1], "transform": ["diff"]}}},
    "vectors": PATIENT
    | {
        "sensors": {
            "x": {
                "type": "multivariate_gaussian",
                "mean": [[0, 0], [2, 2]],
                "cov": [np.eye(2).tolist()] * 2,
            }
        }
    },
    "no sensor": {"states": ["a", "b"], "transition": [[0, 1], [1, 0]], "prior": [1, 0]},
}


def viewed(model, readings):
    """Return a stream's document after these readings, as a browser gets it, and its results."""
    engine, kept, results = Engine({model.name: model}), RecentHistory(), []
    for reading in readings:
        outcome = engine.take(Kind.READING, model.name, "s", reading, reading.get("ts", NOW))
        engine.flush()
        assert not outcome.errors
        kept.record(model, outcome)
        results += outcome.results
    scratch = StreamCopy(model)
    scratch.load("s", engine.banks[model.name].snapshot("s"))
    view = stream_view(scratch, kept.points((model.name, "s"), scratch.state.epoch), NOW)
    return json.loads(msgspec.json.encode(view)), results


def check_views(model):
    samples = itertools.islice(Simulator(model).stream(np.random.default_rng(0), NOW), 30)
    view, results = viewed(model, [each.reading | {"ts": each.ts} for each in samples])
    assert view["result"]["filtered"] == pytest.approx(results[-1].filtered, abs=1e-12)
    about = json.loads(msgspec.json.encode(model_view(model)))
    assert [each["name"] for each in about["sensors"]] == list(model.spec.sensors)
    if about["grid"]:
        track, pose = view["grid"]["track"], results[-1].pose
        assert (track["x"][-1], track["y"][-1]) == pytest.approx((pose["x"], pose["y"]), abs=0.3)
        return
    timeline = view["timeline"]
    assert len(timeline["step"]) == 30
    assert results[-1].state in timeline["states"]
    assert timeline["path"][-1] in model.states
    assert_allclose([row[-1] for row in timeline["smoothed"]], timeline["now"]["probs"], atol=1e-9)
    assert sum(timeline["movers"].values()) == pytest.approx(1 if timeline["movers"] else 0)
    assert all("table" in each or "curves" in each for each in about["sensors"])


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_examples(name):
    for model in read_config(CONFIGS / f"{name}.yaml").build().values():
        check_views(model)


@pytest.mark.parametrize("kind", KINDS)
def test_other_kinds_of_model(kind):
    check_views(hmm(**KINDS[kind]))


def test_a_late_reading_takes_its_place_in_the_timeline():
    keys = {"states": ["well", "ill"], "rates": [[0, 0.1], [0.1, 0]], "sensors": PATIENT["sensors"]}
    readings = [{"hr": hr, "ts": NOW + at} for at, hr in enumerate([70, 95, 104, 130])]
    in_order = viewed(hmm(**keys), readings)[0]["timeline"]
    late = viewed(hmm(**keys), [readings[k] for k in (0, 2, 3, 1)])[0]["timeline"]
    assert (late["ts"], late["path"]) == (in_order["ts"], in_order["path"])
    assert_allclose(late["smoothed"], in_order["smoothed"], atol=1e-12)
    assert late["readings"][0]["values"] == [70, 95, 104, 130]


def test_the_model_page_has_the_models_own_numbers():
    view = model_view(hmm(**WEATHER | {"transition": [[0.7, 0.3], [0.1, 0.9]]}))
    assert view["stationary"]["probs"] == pytest.approx({"rain": 0.25, "sun": 0.75})
    assert_allclose(view["moves"]["matrix"], [[0.7, 0.3], [0.1, 0.9]])
    umbrella, temp = view["sensors"]
    assert_allclose(umbrella["table"]["probs"], [[0.9, 0.1], [0.2, 0.8]])
    (curve,) = temp["curves"]
    assert_allclose(curve["y"], stats.norm.pdf(curve["x"], [[12], [19]], [[3], [4]]))
