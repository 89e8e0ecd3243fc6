"""Models and data for the tests of learning."""

import itertools

import numpy as np

from streamfilter.api import Model
from streamfilter.config.schema import ModelSpec
from streamfilter.learning.data import from_python
from streamfilter.learning.fit import fit
from streamfilter.learning.options import Options
from streamfilter.offline.simulation import Simulator

STICKY = [[0.9, 0.1], [0.2, 0.8]]


def model(states=("a", "b"), **keys):
    return Model("m", ModelSpec.model_validate({"states": list(states), **keys}))


def bell(mean, sd=1.0, **keys):
    return {"x": {"type": "gaussian", "mean": mean, "sd": [sd] * len(mean), **keys}}


def blank(family="gaussian", **keys):
    return {"x": {"type": family, **keys}}


def simulated(source, count, seed=0, interval=None):
    """Return readings that also carry their true `state`."""
    samples = Simulator(source.hmm).stream(np.random.default_rng(seed), 1e9, interval)
    stamp = source.hmm.clock.timed
    return [
        each.reading | {"state": each.state} | ({"ts": each.ts} if stamp else {})
        for each in itertools.islice(samples, count)
    ]


def history(start, data, label=None, **options):
    recording = from_python("m", start.spec, data, label, ())
    return fit(recording, Options(**options)).histories[0]


def means(fitted):
    return fitted.parameters["sensors"]["x"]["mean"]
