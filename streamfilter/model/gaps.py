"""Gaps between entries in which held values count, and how their evidence joins a move."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from streamfilter.common.arrays import Array, Indices
from streamfilter.kernels import transfer
from streamfilter.model.sensor import Channel, log_likelihoods
from streamfilter.model.transition import Transition


class Segment(NamedTuple):
    """A move of `units` and then the evidence of `values`, `repeats` times over."""

    units: float
    repeats: int
    values: list[Any]  # for each channel


class Gaps(NamedTuple):
    """Many gaps' segments, in order. The last of each gap has no values."""

    owners: Indices  # the update that each leads to
    lengths: Array  # (segments, 2): units and repeats
    values: list[Any]  # for each channel, as its `prepare` returns them

    @classmethod
    def of(cls, channels: Sequence[Channel], owned: Sequence[tuple[int, Segment]]) -> Self:
        owners, segments = zip(*owned)
        units, repeats, values = zip(*segments)
        return cls(
            np.array(owners, np.int64),
            np.array([units, repeats], np.float64).T.copy(),
            [channel.prepare(column) for channel, column in zip(channels, zip(*values))],
        )

    def fold(self, transition: Transition, channels: Sequence[Channel], rows: Array) -> None:
        """Put each gap's transfer matrix into its owner's row, which ends in a move."""
        size, count = transition.size, len(self.owners)
        transfer.fold(
            transition.chain(float(self.lengths[:, 0].max())), self.owners, self.lengths,
            log_likelihoods(channels, self.values, count, len(transition.states)), rows,
            np.empty((transfer.SCRATCH_MATRICES, size**2)), np.empty((2, size)),
        )  # fmt: skip
