"""Filtering, prediction and fixed-lag smoothing for a batch of streams.

Each stream is a row of `buffers`, a ring of entries. Entry n lives in slot n % slots, and entry 0
is the prior. The caller numbers the entries, so putting a late reading in its place is only a
matter of opening an earlier entry again.

    entry:   LOG_LIKELIHOOD, STEP, TS, belief (K), evidence (K), move (M)
    update:  KIND, ROW, ENTRY, REPORT, step, ts, move (M)
    horizon: CONTINUES, PREDICTION, move (M)
    term:    which sum, a range of states (first, end), their weight
    report:  the REPORT_HEAD scalars, then each weighted sum of the filtered belief

Of the updates with one REPORT number, the last makes that report, if `reports` has its row. It
comes with V probabilities each for filtered, smoothed and every prediction.
K counts hidden states and V visible ones; hidden state k shows as k % V.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streamfilter.common.arrays import Array, Indices
from streamfilter.kernels import logprob, simd
from streamfilter.kernels.chain import Chain, pull, push
from streamfilter.kernels.jit import kernel, subroutine, view
from streamfilter.kernels.simd import WIDTH, any_of, read

LOG_LIKELIHOOD, STEP, TS, ENTRY_HEAD = range(4)
KIND, ROW, ENTRY, REPORT, UPDATE_STEP, UPDATE_TS, UPDATE_HEAD = range(7)
CONTINUES, PREDICTION, HORIZON_HEAD = range(3)
TOTAL, SURPRISE, ENTROPY, BEST, IMPOSSIBLE, SMOOTHED_STEP, SMOOTHED_TS, REPORT_HEAD = range(8)

OPEN = 0.0  # start the entry: move on from the one before, then weigh the evidence
FUSE = 1.0  # weigh more evidence on the entry. Any kind but these three does the same
LOOK = 2.0  # report the entry's belief after the move, and store nothing
NONE = -1.0  # for PREDICTION and SMOOTHED_STEP
SCRATCH_ROWS = 4


@kernel
def advance(
    chain: Chain,
    buffers: Array,
    updates: Array,
    log_lik: Array,
    horizons: Array,
    lag: int,
    terms: Array,
    reports: Array,
    distributions: Array,
    scratch: Array,
) -> None:
    """Carry out `updates` (flat) in turn, update i weighing log_lik[i], at O(lag K²) each."""
    size, slots = scratch.shape[1], buffers.shape[1]
    width = UPDATE_HEAD + horizons.shape[1] - HORIZON_HEAD
    for index in range(len(log_lik)):
        update = updates[index * width : (index + 1) * width]
        ring, number = buffers[int(update[ROW])], int(update[ENTRY])
        entry, move = ring[number % slots], update[UPDATE_HEAD:]
        belief = belief_of(entry, size)
        log_evidence = 0.0
        if update[KIND] == LOOK:
            push(chain, move, belief, scratch[3], scratch[0])
            belief = scratch[3]
        else:
            if update[KIND] == OPEN:
                before = ring[(number - 1) % slots]
                logprob.copy(move, move_of(entry, size))
                entry[LOG_LIKELIHOOD] = before[LOG_LIKELIHOOD] + push(
                    chain, move_of(entry, size), belief_of(before, size), scratch[1], scratch[0]
                )
            else:
                logprob.copy(belief, scratch[1])
            entry[STEP], entry[TS] = update[UPDATE_STEP], update[UPDATE_TS]
            log_evidence = _weigh(entry, log_lik[index], update[KIND] == OPEN, scratch)
        last = index + 1 == len(log_lik)
        if update[REPORT] == (len(reports) if last else updates[(index + 1) * width + REPORT]):
            continue
        report, shown = reports[int(update[REPORT])], distributions[int(update[REPORT])]
        report[TOTAL] = entry[LOG_LIKELIHOOD]
        report[IMPOSSIBLE] = log_evidence == logprob.ZERO
        report[SURPRISE] = -log_evidence
        _show(belief, shown[0])
        _summarise(shown[0], terms, report)
        _predict(chain, belief, horizons, shown[2:], scratch)
        _smooth(chain, ring, number, lag, report, shown[1], scratch)


@view
def belief_of(entry: Array, size: int) -> Array:
    return entry[ENTRY_HEAD : ENTRY_HEAD + size]


@view
def evidence_of(entry: Array, size: int) -> Array:
    return entry[ENTRY_HEAD + size : ENTRY_HEAD + 2 * size]


@view
def move_of(entry: Array, size: int) -> Array:
    return entry[ENTRY_HEAD + 2 * size :]


@subroutine
def _weigh(entry: Array, log_lik: Array, first: bool, scratch: Array) -> float:
    """Condition the belief in scratch[1] on evidence, and write it to the entry.

    Return the log probability of the evidence, which is left out if it is impossible.
    """
    size, visible = scratch.shape[1], len(log_lik)
    belief, evidence = belief_of(entry, size), evidence_of(entry, size)
    likelihood, before = evidence if first else scratch[0], scratch[1]
    peak = logprob.from_logs(log_lik, likelihood)
    for k in range(visible, size):
        likelihood[k] = likelihood[k - visible]
    log_evidence = peak + logprob.to_log(logprob.multiply(before, likelihood, belief))
    if not entry[LOG_LIKELIHOOD] + log_evidence > logprob.ZERO:
        logprob.copy(before, belief)
        logprob.fill(likelihood, 1.0)
        return logprob.ZERO
    entry[LOG_LIKELIHOOD] += log_evidence
    if not first:
        logprob.copy(evidence, before)
        logprob.multiply(before, likelihood, evidence)
    return log_evidence


@subroutine
def _show(belief: Array, out: Array) -> None:
    """Write the plain probability of each visible state."""
    visible = len(out)
    logprob.to_plains(belief[:visible], out)
    for k in range(visible, len(belief)):
        out[k % visible] += logprob.to_plain(belief[k])
    for k in range(visible):
        out[k] = min(out[k], 1.0)


@subroutine
def _summarise(filtered: Array, terms: Array, report: Array) -> None:
    sums, visible = report[REPORT_HEAD:], len(filtered)
    logprob.fill(sums, 0.0)
    for k in range(len(terms)):
        which, part = int(terms[k, 0]), filtered[int(terms[k, 1]) : int(terms[k, 2])]
        total = simd.spread(0.0, WIDTH)
        for start in range(0, len(part), WIDTH):
            total = total + read(part, start, 0.0)
        sums[which] = min(sums[which] + simd.total(total) * terms[k, 3], 1.0)
    best, entropy = 0, simd.spread(0.0, WIDTH)
    for start in range(0, visible, WIDTH):
        lanes = read(filtered, start, 0.0)
        if any_of(lanes > logprob.FAINT):  # smaller terms cannot reach the sum's ninth decimal
            entropy = entropy - lanes * simd.log(simd.larger(lanes, logprob.TINY))
        if any_of(lanes > filtered[best]):
            for k in range(start, min(start + WIDTH, visible)):
                best = k if filtered[k] > filtered[best] else best
    report[BEST], report[ENTROPY] = best, simd.total(entropy)


@subroutine
def _predict(chain: Chain, belief: Array, horizons: Array, out: Array, scratch: Array) -> None:
    ahead, further = scratch[0], scratch[1]
    for index in range(len(horizons)):
        horizon = horizons[index]
        source = ahead if horizon[CONTINUES] else belief
        push(chain, horizon[HORIZON_HEAD:], source, further, scratch[2])
        ahead, further = further, ahead
        if horizon[PREDICTION] != NONE:
            _show(ahead, out[int(horizon[PREDICTION])])


@subroutine
def _smooth(
    chain: Chain, ring: Array, newest: int, lag: int, report: Array, out: Array, scratch: Array
) -> None:
    """smoothed = belief[n - lag] * P(evidence of the entries after it | state), normalised."""
    if newest <= lag:
        report[SMOOTHED_STEP] = NONE
        return
    size, slot = scratch.shape[1], newest % len(ring)
    message, product = scratch[0], scratch[1]
    if lag:
        logprob.fill(message, 1.0)
        for _ in range(lag):
            logprob.weigh(message, evidence_of(ring[slot], size), product)
            pull(chain, move_of(ring[slot], size), product, message, scratch[2])
            slot = slot - 1 if slot else len(ring) - 1
        logprob.multiply(message, belief_of(ring[slot], size), product)
    smoothed = product if lag else belief_of(ring[slot], size)
    _show(smoothed, out)
    report[SMOOTHED_STEP], report[SMOOTHED_TS] = ring[slot, STEP], ring[slot, TS]


@kernel
def likeliest(probabilities: Array, best: Indices) -> None:
    """Fill `best` with the indices of the largest probabilities, largest first."""
    last, bar = len(best) - 1, -1.0
    for start in range(0, len(probabilities), WIDTH):
        if not any_of(read(probabilities, start, -1.0) > bar):
            continue
        for k in range(start, min(start + WIDTH, len(probabilities))):
            if probabilities[k] > bar:
                place = min(k, last)
                while place and probabilities[best[place - 1]] < probabilities[k]:
                    best[place] = best[place - 1]
                    place -= 1
                best[place] = k
                bar = probabilities[best[last]] if k >= last else -1.0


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
