"""Scoring a model against labels: reading by reading, filtered and smoothed."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from streamfilter.common import limits
from streamfilter.common.arrays import Array, Indices
from streamfilter.common.errors import Failure, show
from streamfilter.learning.data import TrainingData
from streamfilter.learning.fit import fit
from streamfilter.learning.labels import Labels
from streamfilter.learning.options import Options
from streamfilter.model.hmm import Hmm
from streamfilter.offline.dataset import Dataset
from streamfilter.offline.inference import filtered, smoothed
from streamfilter.offline.stationary import stationary_of

METHODS = ("per_sample", "filtered", "smoothed")

# A model, and the sequences that it is to be tested on.
Trial = tuple[Hmm, list[int]]


def as_given(training: TrainingData) -> Iterator[Trial]:
    yield training.model, list(range(len(training.dataset.starts) - 1))


def cross_validated(training: TrainingData, folds: int, options: Options) -> Iterator[Trial]:
    """Deal streams into folds by name, and fit a model afresh on all but each fold.

    Given parameters are ignored, since they may have come from the very streams under test.
    """
    names = training.dataset.names or []
    streams = sorted(set(names))
    if len(streams) < folds:
        raise Failure(
            f"{folds} folds need as many streams, and the data has {show(streams)}. "
            "Use fewer, or name the column of streams with --stream-column."
        )
    for fold in range(folds):
        held_out = set(streams[fold::folds])
        rest = training.dataset.select([k for k, n in enumerate(names) if n not in held_out])
        fitted = fit(training._replace(dataset=rest), replace(options, fresh=True))
        yield (
            Hmm(training.model.name, fitted.spec),
            [k for k, n in enumerate(names) if n in held_out],
        )


def evaluate(training: TrainingData, trials: Iterator[Trial]) -> dict[str, dict[str, Any]]:
    """Return each method's measures, over all the trials together."""
    dataset, labels = training.dataset, training.labels
    assert labels is not None
    classes, sums = _classes(training.model, labels)
    beliefs: dict[str, list[Array]] = {method: [] for method in METHODS}
    (rows, updates), columns = labels.rows_in(dataset), []
    if not len(rows):
        raise Failure("no reading that was taken has a label.")
    owners, stamps = dataset.owners[updates], dataset.updates.stamps[updates]
    for model, sequences in trials:
        tested = np.isin(owners, sequences)
        beliefs["filtered"].append((filtered(model, dataset) @ sums)[rows[tested]])
        beliefs["smoothed"].append((smoothed(model, dataset) @ sums)[updates[tested]])
        beliefs["per_sample"].append((per_sample(model, dataset) @ sums)[updates[tested]])
        columns.append((labels.codes[rows[tested]], owners[tested], stamps[tested]))
    truth, owners, stamps = map(np.concatenate, zip(*columns))
    return {
        method: measure(np.concatenate(parts), truth, owners, stamps, classes)
        for method, parts in beliefs.items()
    }


def per_sample(model: Hmm, dataset: Dataset) -> Array:
    """Return the belief from each reading alone, starting from the states' long-run shares."""
    shares = model.prior if model.spec.grid else stationary_of(model).probs
    with np.errstate(divide="ignore"):
        logs = np.tile(np.log(shares), (len(dataset), 1))
    for channel, values in zip(model.channels, dataset.values):
        if channel.sensor.hold:  # it counted once, for all the readings that it stays in force for
            counted = ~np.isnan(values).reshape(len(values), -1).all(axis=1)
            counted[dataset.opens if model.spec.period else dataset.firsts] = True
            values = values[np.flatnonzero(counted)[counted.cumsum() - 1]]
        channel.score(values, logs)
    peaks = logs.max(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        odds = np.where(np.isfinite(peaks), np.exp(logs - peaks), shares)
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def _classes(model: Hmm, labels: Labels) -> tuple[list[str], Array]:
    """Return the answers that the model can give, and (states, answers) sums that make them."""
    covered = labels.members.sum(axis=0)
    if covered.max() > 1:
        shared = [
            name for name, row in zip(labels.classes, labels.members) if row[covered.argmax()]
        ]
        raise Failure(
            f"the labels {show(shared)} share a state, so no answer is the one right one. "
            "Make them one class with --label-map."
        )
    names, rows = list(labels.classes), list(labels.members)
    # What no label mentions can still be the model's answer.
    every = np.arange(len(covered))
    singles = zip(model.states, every[:, None]) if len(every) <= limits.DENSE_STATES else ()
    for name, states in [*model.groups.items(), *singles]:
        if len(states) and not covered[states].any():
            covered[states] = 1
            names.append(name)
            rows.append(np.isin(every, states))
    if not covered.all():
        names.append("elsewhere")
        rows.append(covered == 0)
    return names, np.array(rows, np.float64).T


SURE = 0.99
_BINS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, SURE])


def measure(
    beliefs: Array, truth: Indices, sequences: Indices, stamps: Array, classes: Sequence[str]
) -> dict[str, Any]:
    """Compare (readings, classes) beliefs with the truth."""
    answers, confidence = beliefs.argmax(axis=1), beliefs.max(axis=1)
    right, sure = answers == truth, confidence >= SURE
    on_truth = beliefs[np.arange(len(truth)), truth]
    curve = _calibration(confidence, right)
    gaps = [each["readings"] * abs(each["confidence"] - each["accuracy"]) for each in curve]
    continues = sequences[1:] == sequences[:-1]
    return {
        "readings": len(truth),
        "accuracy": float(right.mean()),
        "recall": {classes[k]: float(right[truth == k].mean()) for k in np.unique(truth)},
        "precision": {classes[k]: float(right[answers == k].mean()) for k in np.unique(answers)},
        "sure": float(sure.mean()),
        "wrong_when_sure": float(1 - right[sure].mean()) if sure.any() else None,
        "calibration_error": sum(gaps) / len(truth),
        "brier": float(((beliefs**2).sum(axis=1) - 2 * on_truth + 1).mean()),
        "switches": int(((answers[1:] != answers[:-1]) & continues).sum()),
        **_detection(truth, right, continues, stamps),
        "calibration": curve,
    }


def _calibration(confidence: Array, right: Any) -> list[dict[str, Any]]:
    bins = np.searchsorted(_BINS, confidence, "right")
    counts, stated, earned = (np.bincount(bins, each) for each in (None, confidence, right))
    return [
        {"confidence": float(sure / count), "accuracy": float(hits / count), "readings": int(count)}
        for count, sure, hits in zip(counts, stated, earned)
        if count
    ]


def _detection(truth: Indices, right: Any, continues: Any, stamps: Array) -> dict[str, Any]:
    """A true switch is detected by the first right answer before the truth changes again."""
    breaks = np.flatnonzero((truth[1:] != truth[:-1]) | ~continues) + 1
    is_switch = continues[breaks - 1]
    onsets, ends = breaks[is_switch], np.append(breaks[1:], len(truth))[: len(breaks)][is_switch]
    hits = np.append(np.flatnonzero(right), len(truth))
    firsts = hits[np.searchsorted(hits, onsets)]
    found = firsts < ends
    onsets, firsts = onsets[found], firsts[found]
    return {
        "true_switches": len(found),
        "missed": int((~found).sum()),
        "delay_readings": _mean(firsts - onsets),
        "delay_seconds": _mean(stamps[firsts] - stamps[onsets]),
    }


def _mean(values: Any) -> float | None:
    known = values[~np.isnan(values)]
    return float(known.mean()) if len(known) else None
