"""An example of each sensor family over two states, with its density from scipy."""

import numpy as np
from scipy import special, stats

from tests.support import hmm

COV = np.array([[[1.0, 0.6], [0.6, 2.0]], [[0.5, -0.2], [-0.2, 0.3]]])
WEIGHTS, MEANS, SDS = [[0.3, 0.7], [0.5, 0.5]], [[-3, 1], [5, 9]], [[1, 0.5], [1, 0.7]]
PROBS = np.array([[0.7, 0.2, 0.1], [0.1, 0.3, 0.6]])

# By type: the keys, and log p(value | each state).
EXAMPLES = {
    "gaussian": ({"mean": [0, 3], "sd": [1, 2]}, lambda x: stats.norm.logpdf(x, [0, 3], [1, 2])),
    "student_t": (
        {"mean": [0, 4], "scale": [1, 2], "df": [3, 5]},
        lambda x: stats.t.logpdf(x, [3, 5], [0, 4], [1, 2]),
    ),
    "gaussian_mixture": (
        {"weights": WEIGHTS, "mean": MEANS, "sd": SDS},
        lambda x: special.logsumexp(stats.norm.logpdf(x, MEANS, SDS), axis=1, b=WEIGHTS),
    ),
    "poisson": ({"rate": [2, 9]}, lambda x: stats.poisson.logpmf(x, [2, 9])),
    "categorical": (
        {"values": ["a", "b", "c"], "probs": PROBS.tolist()},
        lambda x: np.log(PROBS[:, "abc".index(x)]),
    ),
    "multivariate_gaussian": (
        {"mean": [[0, 0], [3, 1]], "cov": COV.tolist()},
        lambda x: [
            stats.multivariate_normal.logpdf(x, m, c) for m, c in zip([[0, 0], [3, 1]], COV)
        ],
    ),
    "likelihood": ({"base_rates": [0.8, 0.2]}, lambda x: np.log(x) - np.log([0.8, 0.2])),
}
LEARNABLE = [family for family in EXAMPLES if family != "likelihood"]
SCALAR = ["gaussian", "student_t", "gaussian_mixture", "poisson"]


def example(family, **keys):
    return {"type": family, **EXAMPLES[family][0], **keys}


def two_states(sensor):
    return hmm(states=["a", "b"], transition=[[0.9, 0.1], [0.2, 0.8]], sensors={"x": sensor})


def channel(family, **keys):
    return two_states(example(family, **keys)).channels[0]


def packed(channel, raw):
    values, memory = [channel.parse(each) for each in raw], {}
    return channel.prepare([channel.recall(memory, v) for v in values] if channel.depth else values)


def scored(channel, raw):
    out = np.zeros((len(raw), 2))
    channel.score(packed(channel, raw), out)
    return out


def drawn(channel, states, seed=0):
    return [each["x"] for each in channel.sample(np.array(states), np.random.default_rng(seed))]


def by_column(sensor, column):
    return sensor.transform_column(sensor.parse_column([column]), np.array([0, len(column)]))
