"""Independent answers: plain log-space inference, and enumeration of every path."""

import itertools

import numpy as np
from scipy.special import logsumexp


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(np.asarray(values, float))


def forward_backward(prior, log_matrices, log_liks):
    """Return filtered (T, K), smoothed (T, K) and the log-likelihood. Matrix t leads to entry t."""
    belief, total, filtered = log(prior), 0.0, []
    for matrix, log_lik in zip(log_matrices, log_liks):
        joint = logsumexp(belief[:, None] + matrix, axis=0) + log_lik
        total += logsumexp(joint)
        belief = joint - logsumexp(joint)
        filtered.append(belief)
    message, smoothed = np.zeros(len(prior)), []
    for belief, matrix, log_lik in zip(filtered[::-1], log_matrices[::-1], log_liks[::-1]):
        smoothed.append(belief + message - logsumexp(belief + message))
        message = logsumexp(matrix + log_lik + message, axis=1)
        message -= message.max()
    return np.exp(filtered), np.exp(smoothed[::-1]), total


def enumerate_paths(prior, log_matrices, log_liks):
    """Return smoothed (T, K) and the log-likelihood, by adding up every path."""
    size, length = len(prior), len(log_liks)
    paths = np.array(list(itertools.product(range(size), repeat=length + 1)))
    weights = log(prior)[paths[:, 0]]
    for t in range(length):
        weights += log_matrices[t][paths[:, t], paths[:, t + 1]] + log_liks[t][paths[:, t + 1]]
    total = logsumexp(weights)
    shares = np.exp(weights - total)
    return np.array([np.bincount(paths[:, t + 1], shares, size) for t in range(length)]), total
