"""A stream's buffer, looked at again: smoothed backwards, and decoded."""

import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.kernels import forward_backward, logprob
from streamfilter.kernels.ring import Entries
from streamfilter.model.hmm import Hmm
from streamfilter.offline.decoding import undecodable
from streamfilter.online.reporters import BestPath
from streamfilter.robot.lattice import lattice_of
from streamfilter.web.views.copy import StreamCopy

# States, times the steps taken over them, for one view. It keeps a large model's pause short.
WORK = 150_000


def affordable(model: Hmm, steps: int) -> int:
    return max(1, min(steps, WORK // model.transition.size))


def recent(copy: StreamCopy, most: int) -> Entries:
    return copy.ring.latest(affordable(copy.model, min(most, copy.model.buffer)))


def smoothed(model: Hmm, entries: Entries) -> Array:
    """Return the probabilities of the model's states at each entry, given all the entries."""
    beliefs, evidence, moves = entries.beliefs.copy(), entries.evidence.copy(), entries.moves.copy()
    chain, size = model.chain(moves[:, 0].max(initial=0.0)), model.transition.size
    forward_backward.backward(
        chain, np.ones(size), np.array([0, len(moves)]), moves,
        evidence, beliefs, beliefs, False, np.zeros((forward_backward.SCRATCH_ROWS, size)),
    )  # fmt: skip
    return model.state_map.collapse(beliefs)


def best_path(model: Hmm, entries: Entries) -> list[str | None]:
    """Return each entry's state on the most likely path, or None where there is no such path."""
    path = [] if undecodable(model) else BestPath(model).of(entries)
    return [*[None] * (len(entries.steps) - len(path)), *path]


def warm(model: Hmm) -> None:
    """Compile these kernels."""
    beliefs, zeros = np.tile(logprob.encode(model.prior), (2, 1)), np.zeros(2)
    moves = np.zeros((2, model.move_width))
    entries = Entries(zeros, zeros, zeros, beliefs, np.ones_like(beliefs), moves)
    model.push(beliefs[0], (0.0,))
    smoothed(model, entries)
    if not lattice_of(model.transition):
        best_path(model, entries)
