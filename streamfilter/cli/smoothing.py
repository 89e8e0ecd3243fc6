"""The lines that `smooth` prints."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.model.hmm import LISTED_IN_FULL, Hmm
from streamfilter.offline import inference
from streamfilter.offline.dataset import Dataset
from streamfilter.offline.forward_backward import ForwardBackward

LINES_AT_ONCE = 4096
Lines = list[dict[str, Any]]


def smoothed_entries(model: Hmm, dataset: Dataset) -> Iterator[Lines]:
    """Yield a line for each entry, in order."""
    streams = [name for _, name, own in dataset.named() for _ in range(own.start, own.stop)]

    def lines(first: int, rows: Array) -> Lines:
        kept = np.flatnonzero(dataset.closes[first : first + len(rows)])
        updates, made = kept + first, []
        steps = dataset.updates.steps[updates].tolist()
        stamps = [None if math.isnan(ts) else ts for ts in dataset.updates.stamps[updates].tolist()]
        for update, step, ts, row in zip(updates.tolist(), steps, stamps, rows[kept]):
            state = model.states[row.argmax()]
            line: dict[str, Any] = {
                "stream": streams[update],
                "step": step,
                "ts": ts,
                "state": state,
            }
            line["probs"] = model.named(row)
            if model.groups:
                groups = model.groups.items()
                line["groups"] = {name: min(float(row[each].sum()), 1.0) for name, each in groups}
            made.append(
                line | model.transition.entry_fields(row, dataset.moves[dataset.openers[update]])
            )
        return made

    if len(model.states) <= LISTED_IN_FULL:
        rows = inference.smoothed(model, dataset)
        for first in range(0, len(dataset), LINES_AT_ONCE):
            yield lines(first, rows[first : first + LINES_AT_ONCE])
    else:
        # A large model's rows may not fit in memory, but the few states that are shown do.
        parts = ForwardBackward(model, dataset).smooth()
        yield from reversed([lines(chunk.updates.start, rows) for chunk, rows in parts])
