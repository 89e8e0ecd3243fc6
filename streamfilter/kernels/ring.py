"""One stream's ring of entries, as Python sees it. online.py has the layout."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.kernels.online import ENTRY_HEAD


class Entries(NamedTuple):
    """A row for each of some entries, or one entry alone. Beliefs and evidence are encoded."""

    log_likelihoods: Array
    steps: Array
    stamps: Array
    beliefs: Array
    evidence: Array
    moves: Array


class Ring(NamedTuple):
    slots: Array
    size: int  # hidden states
    newest: int  # the number of the newest entry

    def entry(self, back: int = 0) -> Entries:
        """Return views of the entry this far behind the newest. Before the first is the prior."""
        return self._parts(self.slots[(self.newest - back) % len(self.slots)])

    def latest(self, most: int) -> Entries:
        """Return a copy of the newest entries, oldest first."""
        numbers = np.arange(max(self.newest - most, 0), self.newest) + 1
        return self._parts(self.slots[numbers % len(self.slots)])

    def longest_move(self) -> float:
        return float(self.slots[: self.newest + 1, ENTRY_HEAD + 2 * self.size].max())

    def fill(self, belief: Array, head: Sequence[Any]) -> None:
        """Give every entry this encoded belief and head, with no evidence and no move."""
        entries = self._parts(self.slots[: self.newest + 1])
        self.slots[: self.newest + 1, :ENTRY_HEAD] = head
        entries.beliefs[:], entries.evidence[:], entries.moves[:] = belief, 1.0, 0.0

    def _parts(self, rows: Array) -> Entries:
        evidence, move = ENTRY_HEAD + self.size, ENTRY_HEAD + 2 * self.size
        return Entries(
            rows[..., 0], rows[..., 1], rows[..., 2],
            rows[..., ENTRY_HEAD:evidence], rows[..., evidence:move], rows[..., move:],
        )  # fmt: skip
