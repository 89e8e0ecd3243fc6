"""How good a model's beliefs are, against labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamfilter.common.arrays import Array, Indices
from streamfilter.learning.labels import UNLABELLED

SURE = 0.99
_BINS = np.array([0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, SURE])


def measure(
    beliefs: Array, truth: Indices, sequences: Indices, stamps: Array, classes: Sequence[str]
) -> dict[str, Any]:
    """Compare (readings, classes) beliefs with the truth. Unlabelled readings are left out."""
    labelled = truth != UNLABELLED
    beliefs, truth, sequences, stamps = (a[labelled] for a in (beliefs, truth, sequences, stamps))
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
