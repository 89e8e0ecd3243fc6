"""Random models and data, and independent answers about them."""

import itertools

import numpy as np
from scipy.special import logsumexp
from scipy.stats import norm

from streamfilter import Model
from streamfilter.config.schema import ModelSpec
from tests.oracles.reference import log

SHAPES = ("dense", "banded", "left-right", "absorbing", "identity", "faint")


def model(**keys):
    return Model("m", ModelSpec.model_validate(keys))


def transition(shape, size, rng):
    weights = rng.uniform(0.1, 1, (size, size)) + 3 * np.eye(size)
    rows, columns = np.indices(weights.shape)
    weights *= {
        "dense": 1,
        "banded": abs(rows - columns) <= 1,
        "left-right": (columns == rows) | (columns == rows + 1),
        "absorbing": (rows > 0) | (columns == 0),
        "identity": rows == columns,
        "faint": np.where(rows == columns, 1, 1e-200),
    }[shape]
    return weights / weights.sum(axis=1, keepdims=True)


def gaussian_model(size, **keys):
    """Unit Gaussians three apart, in a sensor `x`."""
    sensor = {"type": "gaussian", "mean": [3.0 * k for k in range(size)], "sd": [1.0] * size}
    keys = {key: np.asarray(value).tolist() for key, value in keys.items()}
    return model(states=[f"s{k}" for k in range(size)], sensors={"x": sensor}, **keys)


def readings(size, length, rng):
    """Values that wander over the states, with gaps and one outlier of 1,000 deviations."""
    values = 3.0 * rng.integers(size, size=length).repeat(4)[:length] + rng.normal(size=length)
    values[rng.random(length) < 0.1] = np.nan
    values[rng.integers(length)] = 1000.0 * rng.choice([-1, 1])
    return values


def log_liks(size, values):
    return np.nan_to_num(norm.logpdf(np.asarray(values)[:, None], 3.0 * np.arange(size)))


def viterbi(prior, log_matrices, log_lik):
    """Return the best path's log probability, summed over X0."""
    scores = logsumexp(log(prior)[:, None] + log_matrices[0], axis=0) + log_lik[0]
    for matrix, row in zip(log_matrices[1:], log_lik[1:]):
        scores = (scores[:, None] + matrix).max(axis=0) + row
    return scores.max()


def path_log_prob(path, prior, log_matrices, log_lik):
    total = logsumexp(log(prior) + log_matrices[0][:, path[0]])
    moves = sum(matrix[i, j] for matrix, i, j in zip(log_matrices[1:], path, path[1:]))
    return total + moves + log_lik[np.arange(len(path)), path].sum()


def every_path(size, length):
    return np.array(list(itertools.product(range(size), repeat=length)))
