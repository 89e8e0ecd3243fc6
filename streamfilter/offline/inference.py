"""Filtering, smoothing, scores and expected counts over whole data sets.

Evidence that is impossible is left out, as it is live.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamfilter.common.arrays import Array, Indices, Mask
from streamfilter.kernels import forward_backward, online
from streamfilter.kernels.counts import SPARE_ROWS, blank_counts, count_powers, unit_counts
from streamfilter.kernels.online import Ring
from streamfilter.kernels.powers import Powers
from streamfilter.model.hmm import Hmm
from streamfilter.offline.batched import Batched
from streamfilter.offline.dataset import Dataset, check_room
from streamfilter.offline.forward_backward import (
    CACHED_FLOATS,
    Chunk,
    ForwardBackward,
    Parameters,
    add_evidence,
)


class Expectation(NamedTuple):
    log_likelihoods: Array  # (sequences,)
    posteriors: Array  # (updates, states)
    prior_counts: Array  # (states,): of the step that `prior` or `start` describes
    counts: Array | None  # (actions, hidden, hidden): one-unit moves, if the chain is a Powers
    impossible: Indices  # the updates whose evidence was left out


def scores(
    model: Parameters, dataset: Dataset, allowed: Mask | None = None
) -> tuple[Array, Indices]:
    """Return each sequence's log-likelihood, and how many of its updates were impossible."""
    if (fast := Batched.of(model, dataset, allowed)) and fast.forward_backward():
        return fast.totals, np.zeros(len(fast.totals), np.int64)
    passes = ForwardBackward(model, dataset, allowed)
    for _ in passes.filter(normalised=False):
        pass
    return passes.totals, np.diff(
        np.searchsorted(np.flatnonzero(passes.impossible), dataset.starts)
    )


def filtered(model: Hmm, dataset: Dataset) -> Array:
    """Return, for each row of the data, the belief that a live stream would then report."""
    if dataset.log:
        log = dataset.log()
        return np.asarray(log.by_row(_replayed(model, log)))
    if (fast := Batched.of(model, dataset)) and fast.forward_backward(rows := fast.rows()):
        return np.asarray(dataset.by_row(rows))
    passes, collapse = ForwardBackward(model, dataset), model.state_map.collapse
    parts = ((chunk, collapse(forward_backward.plain(each))) for chunk, each in passes.filter())
    return np.asarray(dataset.by_row(passes.gather(parts)))


def _replayed(model: Hmm, log: Dataset) -> Array:
    """Return the belief after each update, by the online kernel, which can rewind."""
    passes, updates = ForwardBackward(model, log), log.updates
    visible, size, width = len(model.states), passes.size, passes.moves.shape[1]
    ring = Ring(np.zeros((model.slots, online.ENTRY_HEAD + 2 * size + width)), size, 0)
    horizons, terms = np.zeros((0, online.HORIZON_HEAD + width)), np.zeros((0, 3))
    scratch, most = np.zeros((online.SCRATCH_ROWS, size)), max(CACHED_FLOATS // size, 1)
    check_room(len(log), visible)
    beliefs = np.empty((len(log), visible))
    for index, _, own in log.named():
        ring.fill(passes.priors[passes.prior_of[index]], (0.0, 0.0, 0.0))
        for first in range(own.start, own.stop, most):
            part = slice(first, min(first + most, own.stop))
            count = part.stop - first
            rows, logs = np.zeros((count, online.UPDATE_HEAD + width)), np.zeros((count, visible))
            rows[:, online.KIND], rows[:, online.ENTRY] = updates.kinds[part], updates.entries[part]
            rows[:, online.REPORT] = np.arange(count)
            rows[:, online.UPDATE_HEAD :] = passes.moves[part]
            add_evidence(model, log, part, None, logs)
            reports, shown = np.empty((count, online.REPORT_HEAD)), np.empty((count, 2, visible))
            online.advance(
                passes.chain, ring.slots[None], rows.ravel(), logs,
                horizons, 0, terms, reports, shown, scratch,
            )  # fmt: skip
            beliefs[part] = shown[:, 0]
    return beliefs


def smoothed(model: Parameters, dataset: Dataset) -> Array:
    """Return P(state | the whole sequence), for each update."""
    fast = Batched.of(model, dataset)
    if fast and fast.forward_backward(smoothed=(rows := fast.rows())):
        return rows
    passes = ForwardBackward(model, dataset)
    return passes.gather(passes.smooth())


def expect(model: Parameters, dataset: Dataset, allowed: Mask | None = None) -> Expectation:
    """Return what a round of fitting needs. `allowed` (updates, states) holds any labels."""
    assert not dataset.gaps, "moves are counted on the unrolled data set"
    if fast := Batched.of(model, dataset, allowed):
        rows = fast.rows()
        if fast.forward_backward(smoothed=rows, counting=True):
            return Expectation(fast.totals, rows, *fast.counts(), np.zeros(0, np.int64))
    passes = ForwardBackward(model, dataset, allowed)
    chain, prior_counts = passes.chain, np.zeros(passes.size)
    counts = blank_counts(chain) if isinstance(chain, Powers) else None

    def parts() -> Iterator[tuple[Chunk, Array]]:
        message = np.ones(passes.size)
        for chunk, before, messages, beliefs in passes.retrace():
            moves, posteriors = passes.moves[chunk.updates], np.empty_like(beliefs)
            passes.backward(chunk, message, messages, beliefs, posteriors)
            own = passes.prior_of[chunk.sequences]
            begins = (chunk.starts[:-1] >= 0) & (np.diff(chunk.starts) > 0) & (own == 0)
            firsts, prior = chunk.starts[:-1][begins], passes.priors[0]
            forward_backward.count_priors(
                chain, prior, moves[firsts], messages[firsts], prior_counts, passes.scratch
            )
            if counts is not None:
                scratch = np.zeros((SPARE_ROWS + counts.shape[1], passes.size))
                count_powers(
                    chain, passes.priors, own, before, chunk.starts, moves,
                    beliefs, messages, counts, scratch,
                )  # fmt: skip
            yield chunk, passes.state_map.collapse(posteriors)

    posteriors = passes.gather(parts())
    return Expectation(
        passes.totals,
        posteriors,
        passes.state_map.split(prior_counts).sum(axis=0),
        None if counts is None else unit_counts(chain, counts),
        np.flatnonzero(passes.impossible),
    )
