"""A data set: the updates that the sequencer made of some data, laid out as arrays."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from streamfilter.common.arrays import Array, Indices, Mask
from streamfilter.common.errors import Failure
from streamfilter.kernels.online import OPEN
from streamfilter.model.clocks import Clock, Cursor, Move, Reading, StepClock
from streamfilter.model.hmm import Hmm
from streamfilter.model.holds import Gaps

NOWHERE = -1  # in `answers`
MOST_BYTES = 4 << 30  # in any one table that grows with the data
REVISE = 3.0  # a kind of update: FUSE, with held values that replace those of its entry
UNROLLED_UPDATES = 1_000_000  # for one gap


class Updates(NamedTuple):
    """Every array has a value for each update."""

    moves: Array  # the transition's; zeros for an update that shares its entry with the one before
    kinds: Array  # OPEN, FUSE or LOOK, as in kernels/online.py, or REVISE
    entries: Indices
    steps: Indices
    stamps: Array  # NaN if it had none
    rows: Indices  # its row in the data as given, counting on through all the sequences


@dataclass(frozen=True)
class Dataset:
    """S sequences, end to end and each in order of time. A sequence is one epoch of a stream.

    Nothing here depends on a model's parameters, so one data set serves every round of fitting.
    """

    values: list[Any]  # for each channel, a value for each update as its `prepare` returns them
    starts: Indices  # (S + 1,): sequence s is updates starts[s] to starts[s + 1]
    clock: Clock  # the one that the moves were made by
    names: Sequence[str] | None = None
    explicit: Updates | None = None  # None if each row, in order, is one time step
    gaps: Gaps | None = None
    stated: Mapping[int, Array] = field(default_factory=dict)  # first beliefs from `set`
    answers: Indices | None = None  # each row's update, or NOWHERE; None if they are the same
    reading_counts: Indices | None = None  # each sequence's readings; None if they are its updates
    ignored: Sequence[int] = ()  # the rows that had no effect, such as duplicates
    # Every update as a live stream meets it, with those later undone or revised, if there are any.
    as_live: "Dataset | None" = None

    def __len__(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def firsts(self) -> Indices:
        """The first update of each sequence that has any."""
        return self.starts[:-1][np.diff(self.starts) > 0]

    @cached_property
    def owners(self) -> Indices:
        """Each update's sequence."""
        return np.arange(len(self.starts) - 1).repeat(np.diff(self.starts))

    @cached_property
    def moves(self) -> Array:
        return self.explicit.moves if self.explicit else self._single_steps()

    @cached_property
    def updates(self) -> Updates:
        if self.explicit:
            return self.explicit
        count = len(self)
        steps = np.arange(1, count + 1) - self.starts[self.owners]
        stamps = np.full(count, np.nan)
        return Updates(self.moves, np.full(count, OPEN), steps, steps, stamps, np.arange(count))

    @cached_property
    def opens(self) -> Mask:
        """Whether each update is the first of its entry."""
        return np.asarray(self.updates.kinds == OPEN)

    @cached_property
    def openers(self) -> Indices:
        """For each update, the last one up to it that opened an entry."""
        return np.maximum.accumulate(np.where(self.opens, np.arange(len(self)), 0))

    @cached_property
    def closes(self) -> Mask:
        """Whether each update is the last of its entry."""
        return np.roll(self.opens, -1)

    @property
    def readings(self) -> Indices:
        return np.diff(self.starts) if self.reading_counts is None else self.reading_counts

    @cached_property
    def is_even(self) -> bool:
        """Whether every update is one plain time step, from the model's own prior."""
        if not isinstance(self.clock, StepClock) or self.gaps or self.stated:
            return False
        return not self.explicit or np.array_equal(self.moves, self._single_steps())

    def answered(self) -> tuple[Indices, Indices]:
        """Return the rows that have an answer, in order of time, and their updates."""
        answers = np.arange(len(self)) if self.answers is None else self.answers
        rows = np.argsort(answers, kind="stable")[np.count_nonzero(answers == NOWHERE) :]
        return rows, answers[rows]

    def by_row(self, answers: Any) -> Any:
        """Turn an answer for each update into one for each row: NaN, or -1, if it has none."""
        if self.answers is None:
            return answers
        check_room(len(self.answers), answers[:1].size)
        if self.answers.min(initial=0) == NOWHERE:
            blank = NOWHERE if answers.dtype.kind == "i" else np.nan
            answers = np.concatenate([answers, np.full((1, *answers.shape[1:]), blank)])
        return answers.take(self.answers, axis=0)

    def named(self) -> Iterator[tuple[int, str, slice]]:
        """Yield the index, name and updates of each sequence that has any."""
        for index, (first, end) in enumerate(pairwise(self.starts.tolist())):
            if first < end:
                yield index, self.names[index] if self.names else str(index), slice(first, end)

    def where(self, update: int) -> str:
        """Name an update's row, counting from 0 within its sequence."""
        sequence, rows = int(self.owners[update]), self.updates.rows
        own_rows = np.unique(rows[self.starts[sequence] : self.starts[sequence + 1]])
        row = int(np.searchsorted(own_rows, rows[update]))
        if self.names is not None:
            return f"row {row} of stream {self.names[sequence]!r}"
        return f"row {row} of sequence {sequence}" if len(self.starts) > 2 else f"row {row}"

    def picked(self, updates: Indices, starts: Indices, answers: Indices | None) -> "Dataset":
        """Return a data set of these updates, each with the gap that leads to it."""
        gaps = self.gaps
        if gaps:
            counts = np.bincount(gaps.owners, minlength=len(self))
            kept = ranges((counts.cumsum() - counts)[updates], counts[updates])
            owners = np.arange(len(updates)).repeat(counts[updates])
            gaps = Gaps(owners, gaps.lengths[kept], [each[kept] for each in gaps.values])
        return replace(
            self,
            values=[each[updates] for each in self.values],
            starts=starts,
            explicit=Updates(*(each[updates] for each in self.updates)),  # type: ignore[arg-type]
            gaps=gaps if gaps and len(gaps.owners) else None,
            answers=answers,
            reading_counts=self.readings,
            as_live=None,
        )

    def settled(self, model: Hmm) -> "Dataset":
        """Return the data set with each entry's last held values on the update that opens it."""
        revising, values = np.flatnonzero(self.updates.kinds == REVISE), self.values.copy()
        if not (model.holds and len(revising)):
            return self
        for place in model.holds.places:
            held = values[place] = values[place].copy()
            held[self.openers[revising]] = held[revising]
            held[revising] = model.channels[place].prepare([None])
        return replace(self, values=values, as_live=self)

    def select(self, sequences: Sequence[int]) -> "Dataset":
        """Return a data set of these sequences alone. Rows keep their numbers."""
        lengths = np.diff(self.starts)[sequences]
        kept, places = ranges(self.starts[sequences], lengths), np.full(len(self) + 1, NOWHERE)
        places[kept] = np.arange(len(kept))
        answers = places[:-1] if self.answers is None else places[self.answers]
        return replace(
            self.picked(kept, starts_of(lengths), answers),
            names=self.names and [self.names[each] for each in sequences],
            stated={
                k: self.stated[each] for k, each in enumerate(sequences) if each in self.stated
            },
            reading_counts=self.readings[sequences],
        )

    def unrolled(self) -> "Dataset":
        """Return the same evidence with no gaps: each time that a held value counts is an update.

        Those take the row, step and stamp of the update after them.
        """
        if not (gaps := self.gaps):
            return self
        repeats = gaps.lengths[:, 1].astype(np.int64)
        counts = np.maximum(np.bincount(gaps.owners, repeats, len(self)), 1).astype(np.int64)
        if counts.max() > UNROLLED_UPDATES:
            raise Failure(
                f"a held value counts over {UNROLLED_UPDATES:,} times in the gap before ts "
                f"{self.updates.stamps[counts.argmax()]:.3f}. "
                "Split the data there, or let it expire with `hold: 1d`."
            )
        ends = starts_of(counts)
        own = np.append(ends[1:] - 1, NOWHERE)
        answers = own[:-1] if self.answers is None else own[self.answers]
        sources = np.arange(len(self)).repeat(counts)
        made = replace(self, gaps=None).picked(sources, ends[self.starts], answers)
        owners = np.unique(gaps.owners)
        places = ranges(ends[owners], counts[owners])
        segments = np.arange(len(repeats)).repeat(repeats)
        made.updates.moves[places, 0] = gaps.lengths[segments, 0]
        between = places != own[gaps.owners[segments]]
        for values, held in zip(made.values, gaps.values):
            values[places[between]] = held[segments[between]]
        return made

    def _single_steps(self) -> Array:
        moves = np.zeros((len(self), 2))
        moves[:, 0] = 1.0
        moves[self.firsts] = first_move(self.clock)
        return moves


def first_move(clock: Clock) -> Move:
    """Return the move to a first reading of one time step: none, if the model has `start`."""
    return clock.place(Cursor(), Reading(0.0, 1, None, [])) or ()


def starts_of(lengths: Any) -> Indices:
    starts = np.zeros(len(lengths) + 1, np.int64)
    starts[1:] = lengths
    return starts.cumsum()


def ranges(firsts: Indices, lengths: Indices) -> Indices:
    """Return the numbers of several ranges, one range after another."""
    starts = starts_of(lengths)
    return np.asarray(np.arange(starts[-1]) + (firsts - starts[:-1]).repeat(lengths))


def check_room(rows: int, states: int, bytes_each: int = 8) -> None:
    if (needed := rows * states * bytes_each) > MOST_BYTES:
        raise Failure(
            f"this needs a table of {needed / 2**30:,.1f} GiB for {states:,} states, and the "
            f"limit is {MOST_BYTES >> 30} GiB. Give fewer readings at a time."
        )
