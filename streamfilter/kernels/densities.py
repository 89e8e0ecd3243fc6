"""Log densities of the sensor families, and the weighted sums that fit them.

Each `add_` kernel adds log p(values[t] | state k) to out[t, k]. All skip a value that is NaN.
"""

import math

from streamfilter.common.arrays import Array, Indices
from streamfilter.kernels import logprob, simd
from streamfilter.kernels.jit import inline, kernel
from streamfilter.kernels.simd import WIDTH

# Up to this count the textbook Poisson formula loses under 1e-11 to cancellation.
SMALL_COUNT = 1000.0


@kernel
def add_gaussian(parameters: Array, values: Array, out: Array) -> None:
    """`parameters` has three rows: the mean, 1 / sd, and the log density at the mean."""
    for t in range(len(values)):
        value = values[t]
        if not math.isnan(value):
            for k in range(out.shape[1]):
                z = (value - parameters[0, k]) * parameters[1, k]
                out[t, k] += parameters[2, k] - 0.5 * z * z


@kernel
def add_student(parameters: Array, values: Array, out: Array) -> None:
    """Four rows: the centre, 1 / (scale √df), the log density at the centre, and (df + 1) / 2."""
    for t in range(len(values)):
        value = values[t]
        if not math.isnan(value):
            for k in range(0, out.shape[1], WIDTH):
                z = (value - simd.read(parameters[0], k, 0.0)) * simd.read(parameters[1], k, 0.0)
                size = simd.larger(z, 0.0 - z)
                vast = size > 1e150  # too large to square
                fall = simd.log(simd.where(vast, size, 1.0 + z * z)) * simd.where(vast, 2.0, 1.0)
                log = simd.read(parameters[2], k, 0.0) - simd.read(parameters[3], k, 0.0) * fall
                simd.write(out[t], k, simd.read(out[t], k, 0.0) + log)


@kernel
def add_poisson(parameters: Array, values: Array, out: Array) -> None:
    """`parameters` has two rows: the rate and its logarithm."""
    for t in range(len(values)):
        count = values[t]
        if count > SMALL_COUNT:
            # Stirling's series, with the huge terms cancelled on paper (Loader 2000).
            at_own_rate = (1.0 / (360.0 * count * count) - 1.0 / 12.0) / count
            at_own_rate -= 0.5 * (math.log(math.tau) + math.log(count))
            for k in range(out.shape[1]):
                out[t, k] += at_own_rate - _deviance(count, parameters[0, k], parameters[1, k])
        elif count > 0.0:
            log_factorial = math.lgamma(count + 1.0)
            for k in range(out.shape[1]):
                out[t, k] += count * parameters[1, k] - parameters[0, k] - log_factorial
        elif count == 0.0:
            for k in range(out.shape[1]):
                out[t, k] -= parameters[0, k]


@inline
def _deviance(count: float, rate: float, log_rate: float) -> float:
    """Return count log(count / rate) + rate - count, without cancellation."""
    ratio = (count - rate) / (count + rate)
    if abs(ratio) > 0.1:
        log_ratio = math.log(count / rate) if rate > 1.0 else math.log(count) - log_rate
        return count * log_ratio + rate - count
    series = 0.0
    for power in range(19, 1, -2):
        series = (series + 1.0 / power) * ratio * ratio
    return ratio * (count - rate + 2.0 * count * series)


@kernel
def add_categorical(log_probs: Array, values: Array, out: Array) -> None:
    """`log_probs` is indexed [category, state]; a value is a category's index."""
    for t in range(len(values)):
        if not math.isnan(values[t]):
            category = int(values[t])
            for k in range(out.shape[1]):
                out[t, k] += log_probs[category, k]


@kernel
def add_multivariate(
    mean: Array, whiten: Array, peak: Array, values: Array, rows: Indices, out: Array, z: Array
) -> None:
    """Score `rows`. `mean` is (D, K); `whiten` (D, D, K) is lower triangular; `z` is scratch."""
    for t in rows:
        for k in range(len(z)):
            out[t, k] += peak[k]
        for i in range(len(mean)):
            logprob.fill(z, 0.0)
            for j in range(i + 1):
                value = values[t, j]
                if not math.isnan(value):
                    for k in range(len(z)):
                        z[k] += whiten[i, j, k] * (value - mean[j, k])
            for k in range(len(z)):
                out[t, k] -= math.inf if math.isnan(z[k]) else 0.5 * z[k] * z[k]


@kernel
def add_mixed(parts: Array, values: Array, out: Array) -> None:
    """Add the log of the sum over m of exp(parts[t, m, k])."""
    for t in range(len(values)):
        if not math.isnan(values[t]):
            for k in range(0, out.shape[1], WIDTH):
                peak = simd.read(parts[t, 0], k, 0.0)
                for m in range(1, parts.shape[1]):
                    peak = simd.larger(peak, simd.read(parts[t, m], k, 0.0))
                total = simd.spread(0.0, WIDTH)
                for m in range(parts.shape[1]):
                    below = simd.read(parts[t, m], k, 0.0) - peak  # NaN if all are -inf
                    total = total + simd.exp(simd.where(below > -700.0, below, -700.0))
                simd.write(out[t], k, simd.read(out[t], k, 0.0) + peak + simd.log(total))


@kernel
def sum_moments(centres: Array, values: Array, weights: Array, sums: Array) -> None:
    """Add weights[t, k] (values[t] - centres[k])**p to sums[p, k], for p = 0, 1 and 2."""
    for t in range(len(values)):
        value = values[t]
        if not math.isnan(value):
            for k in range(len(centres)):
                weight, offset = weights[t, k], value - centres[k]
                sums[0, k] += weight
                sums[1, k] += weight * offset
                sums[2, k] += weight * offset * offset


@kernel
def sum_student(parameters: Array, values: Array, weights: Array, sums: Array) -> None:
    """`sum_moments` with weights / s, then the sums of weights and of weights log s.

    s = 1 + z², where `parameters` give z as in `add_student`.
    """
    for t in range(len(values)):
        value = values[t]
        if not math.isnan(value):
            for k in range(0, weights.shape[1], WIDTH):
                weight = simd.read(weights[t], k, 0.0)
                offset = value - simd.read(parameters[0], k, 0.0)
                z = offset * simd.read(parameters[1], k, 0.0)
                trust = weight / (1.0 + z * z)
                pull = trust * offset
                terms = trust, pull, pull * offset, weight, weight * simd.log(1.0 + z * z)
                for row in range(len(terms)):
                    simd.write(sums[row], k, simd.read(sums[row], k, 0.0) + terms[row])


@kernel
def sum_by_index(indices: Array, weights: Array, sums: Array) -> None:
    """Add weights[t] to sums[indices[t]]."""
    for t in range(len(indices)):
        if not math.isnan(indices[t]):
            index = int(indices[t])
            for k in range(weights.shape[1]):
                sums[index, k] += weights[t, k]
