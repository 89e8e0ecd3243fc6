"""Learning each beacon's radio map from a survey: readings taken at known positions.

The mean strength is a path-loss curve about the beacon, plus bell-shaped bumps for what walls and
furniture add. The bumps are shrunk towards 0, so the curve takes over where the survey is thin.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy.optimize import brentq, least_squares
from scipy.special import polygamma

from streamfilter.common.arrays import Array
from streamfilter.common.errors import Failure, Place, Rejected
from streamfilter.common.values import number, with_sentinels
from streamfilter.model.spec import HmmSpec
from streamfilter.robot.beacon import BUMPS, Beacon, bump, path_loss

FEWEST_READINGS = 10
# A bump's prior is worth this many readings of 0. It is high as neighbouring readings err alike.
SHRINKAGE = 15.0
LONGEST_ECHO = 100  # readings
SMALLEST_SD = 0.5
BLOCK_ROWS = 4096


def fit_survey(name: str, spec: HmmSpec, rows: Iterable[Mapping[str, Any]]) -> dict[Place, Any]:
    """Return the fitted values by their place under the model. A stated `position` is kept."""
    beacons = {key: each for key, each in spec.sensors.items() if isinstance(each, Beacon)}
    if not beacons:
        raise Failure(f"{name}: on a grid, `fit` learns sensors of `type: beacon`. It has none.")
    table = _table(beacons, rows)
    fitted: dict[Place, Any] = {}
    for column, (key, beacon) in enumerate(beacons.items(), 2):
        heard = table[:, [0, 1, column]]
        heard = heard[~np.isnan(heard).any(axis=1)].T
        if heard.shape[1] < FEWEST_READINGS:
            raise Failure(
                f"{name}: {heard.shape[1]} rows have `x`, `y` and `{beacon.field or key}`. "
                f"A survey needs {FEWEST_READINGS} or more."
            )
        for parameter, value in _fit_beacon(beacon, heard[:2], heard[2]).items():
            fitted["sensors", key, parameter] = value
    return fitted


def _table(beacons: Mapping[str, Beacon], rows: Iterable[Mapping[str, Any]]) -> Array:
    """Return a column each for x, y and the beacons, with NaN for what is missing."""
    columns: list[tuple[str, Any]] = [("x", number), ("y", number)]
    for key, beacon in beacons.items():
        columns.append((beacon.field or key, with_sentinels(number, beacon.missing)))
    table = []
    for count, row in enumerate(rows, 1):
        try:
            table.append([parse(row.get(key)) for key, parse in columns])
        except Rejected as error:
            raise Failure(f"row {count} of the survey: {error.detail}. Correct it.") from None
    return np.array(table, np.float64).reshape(-1, len(columns))


def _fit_beacon(beacon: Beacon, points: Array, strengths: Array) -> dict[str, Any]:
    x, y = beacon.position or _likeliest_position(points, strengths)
    power, exponent, residuals = _fit_curve(points, strengths, (x, y))
    values: dict[str, Any] = {} if beacon.position else {"position": [round(x, 2), round(y, 2)]}
    values |= {"power": round(power, 2), "exponent": round(exponent, 3)}
    bumps = _fit_bumps(points, residuals, beacon.bump_width).round(2).tolist()
    errors = strengths - beacon.model_copy(update=values | {"bumps": bumps}).expected(points)
    sd = max(float(errors.std()), SMALLEST_SD)
    standard = (errors - errors.mean()) / sd
    noise = {"sd": round(sd, 2), "fading": _fading(standard), "weight": _weight(standard)}
    return values | noise | {"bumps": bumps}


def _fading(errors: Array) -> float:
    """Return the m whose noise is as lopsided as these standard errors. At 1000 it is normal."""

    def skew(m: float) -> float:
        return float(polygamma(2, m) / polygamma(1, m) ** 1.5)

    wanted = np.clip((errors**3).mean(), skew(1.0), skew(1000.0))
    return round(float(brentq(lambda m: skew(m) - wanted, 1.0, 1000.0)), 1)


def _weight(errors: Array) -> float:
    """Return one over the number of readings that a standard error lasts for."""
    lasts = 1.0
    for lag in range(1, min(LONGEST_ECHO, len(errors) // 4)):
        correlation = float((errors[lag:] * errors[:-lag]).mean())
        if correlation <= 0:
            break
        lasts += correlation
    return max(round(1 / lasts, 2), 0.01)


def _fit_curve(
    points: Array, strengths: Array, position: tuple[float, float]
) -> tuple[float, float, Array]:
    """Return the power, the exponent, and what the curve leaves unexplained."""
    loss = path_loss(points, position)
    centred = loss - loss.mean()
    exponent = float(np.clip(-(centred @ strengths) / (centred @ centred + 1e-9), 0, 20))
    power = float((strengths + exponent * loss).mean())
    return power, exponent, strengths - power + exponent * loss


def _likeliest_position(points: Array, strengths: Array) -> tuple[float, float]:
    loudest = points[:, strengths >= np.quantile(strengths, 0.95)].mean(axis=1)
    # The curve is flat in the distance, so a beacon heard faintly is kept near the survey.
    margin = np.ptp(points, axis=1).max() / 2 + 1
    bounds = points.min(axis=1) - margin, points.max(axis=1) + margin
    found = least_squares(lambda at: _fit_curve(points, strengths, at)[2], loudest, bounds=bounds)
    return float(found.x[0]), float(found.x[1])


def _fit_bumps(points: Array, residuals: Array, width: float) -> Array:
    """Return [x, y, height] for each node of a square mesh that the survey comes near."""
    centres = np.unique(np.round(points.T / width), axis=0) * width + 0.0
    if len(centres) > BUMPS:
        raise Failure(
            f"the survey needs {len(centres):,} bumps, and the limit is {BUMPS:,}. "
            "Raise `bump_width`, or check that `x` and `y` are in metres."
        )
    normal, pulled = SHRINKAGE * np.eye(len(centres)), np.zeros(len(centres))
    for start in range(0, len(residuals), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        shapes = np.array([bump(points[:, block], x, y, width) for x, y in centres])
        normal += shapes @ shapes.T
        pulled += shapes @ residuals[block]
    return np.column_stack([centres, np.linalg.solve(normal, pulled)])
