"""The vector exponential and logarithm, as compiled, against the C library's."""

import numba
import numpy as np

from streamfilter.kernels import forward_backward, logprob, simd


@numba.njit(fastmath={"contract", "reassoc", "nsz"})
def through_lanes(logs, plain, back):
    logprob.to_plains(logs, plain)
    for k in range(0, len(logs), simd.WIDTH):
        simd.write(back, k, logprob.lanes_to_logs(simd.read(plain, k, 1.0)))


def test_exp_and_log_are_accurate_over_their_range():
    logs = -np.concatenate([np.linspace(1e-9, 700, 100_001), np.geomspace(1e-300, 1, 1002)])
    plain, back = np.empty((2, len(logs)))
    through_lanes(logs, plain, back)
    # Taking off n log 2 costs the rounding of log 2 and, with no fused multiply-add, of n log 2.
    assert (abs(plain / np.exp(logs) - 1) < 1e-15 + 1.5e-16 * -logs).all()
    assert (abs(back - np.log(plain)) < 5e-16 * np.maximum(-logs, 1)).all()


def test_zero_and_the_faintest_show_as_zero():
    assert forward_backward.plain(np.array([logprob.ZERO, -1e300, -800.0, 0.25])).tolist() == [
        0,
        0,
        0,
        0.25,
    ]
