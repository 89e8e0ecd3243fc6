"""Filtering, smoothing, scores and expected counts over whole data sets.

Evidence that is impossible is left out, as it is live.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from streamfilter.common.arrays import Array, Indices, Mask
from streamfilter.kernels import forward_backward, online
from streamfilter.kernels.counts import SPARE_ROWS, blank_counts, count_powers, unit_counts
from streamfilter.kernels.online import Ring
from streamfilter.kernels.powers import Powers
from streamfilter.model.hmm import Hmm
from streamfilter.offline.batched import Batched
from streamfilter.offline.dataset import REVISE, Dataset, check_room, ranges, starts_of
from streamfilter.offline.forward_backward import CACHED_FLOATS, Chunk, ForwardBackward, Parameters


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
    if (live := dataset.as_live) is not None:
        return np.asarray(live.by_row(_replayed(model, live)))
    if (fast := Batched.of(model, dataset)) and fast.forward_backward(rows := fast.rows()):
        return np.asarray(dataset.by_row(rows))
    passes, collapse = ForwardBackward(model, dataset), model.state_map.collapse
    parts = ((chunk, collapse(forward_backward.plain(each))) for chunk, each in passes.filter())
    return np.asarray(dataset.by_row(passes.gather(parts)))


def _replayed(model: Hmm, live: Dataset) -> Array:
    """Return the belief after each update, by the online kernel, which can rewind.

    An update that revises its entry goes through the entry's updates again, as it does live.
    """
    passes, updates, every = ForwardBackward(model, live), live.updates, np.arange(len(live))
    visible, size, width = len(model.states), passes.size, passes.moves.shape[1]
    held = model.holds.places if model.holds else ()
    sources = np.where(updates.kinds == REVISE, live.openers, every)
    counts = every - sources + 1 if len(held) < len(model.channels) else np.ones_like(every)
    edges = np.flatnonzero(np.diff(counts.cumsum() * (size + width) // CACHED_FLOATS)) + 1
    ring = Ring(np.zeros((model.slots, online.ENTRY_HEAD + 2 * size + width)), size, 0)
    horizons, terms = np.zeros((0, online.HORIZON_HEAD + width)), np.zeros((0, 3))
    check_room(len(live), visible)
    beliefs, scratch = np.empty((len(live), visible)), np.zeros((online.SCRATCH_ROWS, size))
    for first, end in pairwise(np.union1d(edges, live.starts).tolist()):
        if first == live.starts[sequence := live.owners[first]]:
            ring.fill(passes.priors[passes.prior_of[sequence]], (0.0, 0.0, 0.0))
        part, low = slice(first, end), sources[first:end].min()
        done, logs = ranges(sources[part], counts[part]), np.zeros((2, end - low, visible))
        for place, channel in enumerate(model.channels):
            channel.score(live.values[place][low:end], logs[int(place in held)])
        log_lik, rows = logs[0, done - low], np.zeros((len(done), online.UPDATE_HEAD + width))
        log_lik[starts_of(counts[part])[:-1]] += logs[1, first - low :]
        rows[:, online.KIND], rows[:, online.ENTRY] = updates.kinds[done], updates.entries[done]
        rows[:, online.REPORT] = np.arange(end - first).repeat(counts[part])
        rows[:, online.UPDATE_HEAD :] = passes.moves[done]
        shown = np.empty((end - first, 2, visible))
        online.advance(
            passes.chain, ring.slots[None], rows.ravel(), log_lik,
            horizons, 0, terms, np.empty((end - first, online.REPORT_HEAD)), shown, scratch,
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
