"""What every kind of transition can do, in compiled code.

A chain is a NamedTuple of arrays that implements `push` and `pull`. A move is a short vector
that says how far to go; what its numbers mean is the chain's own business, except that a move
of all zeros stays put. Vectors are encoded (see logprob.py), and `out` is never the input.
"""

from typing import Any, TypeAlias

from streamfilter.common.arrays import Array
from streamfilter.kernels.jit import ability, kernel

Chain: TypeAlias = Any


@ability
def push(chain: Chain, move: Array, belief: Array, out: Array, spare: Array) -> float:
    """Carry a belief forward: out[j] = sum_i belief[i] * T[i, j] / Z. Return log Z.

    Z is 1 unless the move itself carries evidence. `spare` is (K,) scratch space.
    """
    raise NotImplementedError


@ability
def pull(chain: Chain, move: Array, message: Array, out: Array, spare: Array) -> None:
    """Carry a message backward: out[i] = sum_j T[i, j] * message[j], up to a common factor."""
    raise NotImplementedError


@kernel
def push_once(chain: Chain, move: Array, belief: Array, out: Array, spare: Array) -> float:
    """`push`, for Python to call."""
    return push(chain, move, belief, out, spare)


@kernel
def pull_once(chain: Chain, move: Array, message: Array, out: Array, spare: Array) -> None:
    """`pull`, for Python to call."""
    pull(chain, move, message, out, spare)
