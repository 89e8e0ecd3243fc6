"""The forward and backward passes over recorded readings, for any chain.

Each takes a run of R readings, which may hold the ends and starts of several sequences:
`starts` lists where they start, counted from the run's first reading, and covers the run.
Vectors are encoded, with K hidden states. Hidden state k shows as k % V.
"""

import math

import numpy as np

from streamfilter.common.arrays import Array, Indices, Mask
from streamfilter.kernels import logprob
from streamfilter.kernels.chain import Chain, pull, push
from streamfilter.kernels.jit import kernel

SCRATCH_ROWS = 3


@kernel
def forward(
    chain: Chain,
    priors: Array,
    prior_of: Indices,
    carried: Array,
    starts: Indices,
    moves: Array,
    evidence: Array,
    beliefs: Array,
    totals: Array,
    impossible: Mask,
    normalised: bool,
    scratch: Array,
) -> None:
    """beliefs[r] = push(beliefs[r - 1]) * evidence[r] / Z, adding log Z to the sequence's total.

    `evidence` comes as log-likelihoods and is left as encoded likelihoods, all 1 where impossible.
    `carried` is the belief before the run, and `prior_of` has each sequence's row of `priors`.
    Unless `normalised`, only the last belief of a sequence or run sums to 1.
    """
    predicted, spare = scratch[0], scratch[1]
    for sequence in range(len(starts) - 1):
        belief = priors[prior_of[sequence]] if starts[sequence] >= 0 else carried
        log_total, product = totals[sequence], 1.0
        end = min(starts[sequence + 1], len(moves))
        for r in range(max(starts[sequence], 0), end):
            log_total += push(chain, moves[r], belief, predicted, spare)
            belief, likelihood = beliefs[r], evidence[r]
            peak = logprob.from_logs(likelihood, likelihood)
            if normalised or r == end - 1:
                total = logprob.rescale(predicted, likelihood, belief)
            else:
                total = logprob.weigh(predicted, likelihood, belief)
            if total < 0.0:
                peak, total = peak + total, 1.0
            if not log_total + peak > logprob.ZERO:
                impossible[r] = True
                logprob.fill(likelihood, 1.0)
                peak, total = 0.0, logprob.rescale(predicted, likelihood, belief)
            log_total += peak
            product *= total  # one logarithm serves many readings
            if product < logprob.TINY:
                log_total, product = log_total + math.log(product), 1.0
        totals[sequence] = log_total + math.log(product)


@kernel
def backward(
    chain: Chain,
    carried: Array,
    starts: Indices,
    moves: Array,
    evidence: Array,
    beliefs: Array,
    smoothed: Array,
    keep: bool,
    scratch: Array,
) -> None:
    """smoothed[r] = beliefs[r] * P(later evidence | state), normalised and plain.

    With `keep`, evidence[r] is left as P(this and later evidence | state), up to a factor.
    `carried` comes as the message for the run's last reading, and is left as that for the one
    before the run. `smoothed` may be `beliefs`.
    """
    message, product, spare = carried, scratch[0], scratch[1]
    for sequence in range(len(starts) - 2, -1, -1):
        first, end = starts[sequence], starts[sequence + 1]
        if end <= len(moves):
            logprob.fill(message, 1.0)
        for r in range(min(end, len(moves)) - 1, max(first, 0) - 1, -1):
            logprob.multiply(message, beliefs[r], product)
            logprob.to_plains(product, smoothed[r])
            logprob.weigh(message, evidence[r], product)
            if keep:
                logprob.copy(product, evidence[r])
            if r > first:
                pull(chain, moves[r], product, message, spare)


@kernel
def count_priors(
    chain: Chain, prior: Array, moves: Array, messages: Array, counts: Array, scratch: Array
) -> None:
    """Add P(X0 | its sequence) to `counts`, given each sequence's first move and message."""
    pulled, product = scratch[0], scratch[1]
    for sequence in range(len(moves)):
        pull(chain, moves[sequence], messages[sequence], pulled, scratch[2])
        logprob.multiply(prior, pulled, product)
        for k in range(len(counts)):
            counts[k] += logprob.to_plain(product[k])


def plain(beliefs: Array) -> Array:
    """Return encoded beliefs as plain ones, faster than `logprob.decode` can."""
    out = np.empty_like(beliefs)
    _decode(beliefs.ravel(), out.ravel())
    return out


@kernel
def _decode(source: Array, target: Array) -> None:
    logprob.to_plains(source, target)
