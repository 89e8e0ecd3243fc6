"""How the hidden states, which the arithmetic works on, relate to the states that users name."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamfilter.common.arrays import Array, Indices
from streamfilter.kernels import logprob


class StateMap(NamedTuple):
    """Hidden state k shows as state k % visible, here and in the kernels.

    With order 2 it is a pair, and k // visible is the state one step earlier. Arrays have
    states on their last axis.
    """

    visible: int
    order: int = 1

    @property
    def hidden(self) -> int:
        return int(self.visible**self.order)

    def expand(self, belief: Array) -> Array:
        """Spread one distribution onto the hidden states."""
        # With no history to go on, a state is taken to have been the same one step earlier.
        return belief if self.order == 1 else np.diag(belief).ravel()

    def tile(self, values: Array) -> Array:
        """Give each hidden state the value, such as a likelihood, of the state that it shows as."""
        return values if self.order == 1 else np.tile(values, self.visible)

    def state_of(self, hidden: Indices) -> Indices:
        return hidden % self.visible

    def split(self, hidden: NDArray[Any]) -> NDArray[Any]:
        """Return a view with an axis for the state, after one for the rest of the hidden state."""
        return hidden.reshape(*hidden.shape[:-1], self.hidden // self.visible, self.visible)

    def collapse(self, probabilities: Array) -> Array:
        """Add up the probabilities of hidden states into those of the states."""
        if self.order == 1:
            return probabilities
        return np.asarray(np.minimum(self.split(probabilities).sum(axis=-2), 1.0))

    def show(self, beliefs: Array) -> Array:
        """`collapse` encoded beliefs."""
        return np.minimum(self.collapse(logprob.decode(beliefs)), 1.0)
