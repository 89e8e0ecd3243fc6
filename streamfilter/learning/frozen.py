"""Learning how long a healthy sensor can repeat one value, for the fault `frozen`."""

import numpy as np

from streamfilter.common.arrays import Array, Indices
from streamfilter.model.sensor import Sensor
from streamfilter.model.sensors.numeric import Numeric
from streamfilter.model.sensors.poisson import Poisson

MARGIN = 3.0  # times the longest run
AMPLE_VALUES, AMPLE_SPANS = 1000, 10.0  # the data must last this many times the answer
RESTING_SHARE = 0.5


def frozen_after(
    sensor: Sensor, values: Array, stamps: Array, owners: Indices, posteriors: Array
) -> float | None:
    """Return seconds, or None if repeats say nothing of this sensor or the data is too little.

    The arrays have a row for each update, and `values` are transformed.
    """
    if sensor.hold or isinstance(sensor, Poisson) or not isinstance(sensor, Numeric):
        return None
    steps = sensor.transform
    if "diff" in steps and "log" in steps[steps.index("diff") :]:
        return None  # a repeat has no value then
    table = values.reshape(len(values), -1)
    rows = np.flatnonzero(~np.isnan(table).all(axis=1) & ~np.isnan(stamps))
    if len(rows) < AMPLE_VALUES:
        return None
    table, stamps, owners = np.nan_to_num(table[rows], nan=np.inf), stamps[rows], owners[rows]
    if _rests(table, posteriors[rows]):
        return None
    joined = owners[1:] == owners[:-1]
    spans = np.diff(stamps)[joined]
    repeats = (table[1:] == (0.0 if "diff" in steps else table[:-1])).all(axis=1) & joined
    runs = np.bincount(np.cumsum(~repeats), np.diff(stamps) * repeats)
    # A run lasts until the next value comes.
    limit = MARGIN * (runs.max() + np.median(spans)) if len(spans) else 0.0
    return float(limit) if 0 < AMPLE_SPANS * limit <= spans.sum() else None


def _rests(table: Array, posteriors: Array) -> bool:
    """Say whether some state mostly gives one value, as a dark room does of light."""
    flat = table[:, 0] if table.shape[1] == 1 else table
    kinds = np.unique(flat, axis=0 if flat.ndim > 1 else None, return_inverse=True)[1].ravel()
    shares = (np.bincount(kinds, each).max() / (each.sum() or 1.0) for each in posteriors.T)
    return any(share > RESTING_SHARE for share in shares)
