"""A simulated robot that wanders about a grid model's floor, for demonstrations and tests."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.model.hmm import Hmm
from streamfilter.robot.lattice import Lattice, Pose, lattice_of, wrapped
from streamfilter.robot.sensor import PoseSensor

INTERVAL = 0.1  # seconds between readings
SPEED, TURN_RATE = 0.5, 0.9
CLEARANCE = 0.7  # metres of free floor that it wants ahead
WHEEL_ERROR = 0.05  # the share by which odometry is off
TRUE_POSE = ("true_x", "true_y", "true_heading")
_FEELERS = np.linspace(-0.5, 0.5, 5)


def wander(
    model: Hmm,
    rng: np.random.Generator,
    start_ts: float,
    interval: float = INTERVAL,
    carried_every: int | None = None,
) -> Iterator[dict[str, Any]]:
    """Yield readings for ever on a grid with odometry, each with the truth under `true_` keys.

    After every `carried_every` readings the robot is put down somewhere else.
    """
    lattice = lattice_of(model.transition)
    assert lattice is not None
    pose, w = _somewhere(lattice, rng), 0.0
    bias = rng.normal(1.0, WHEEL_ERROR / 2, 2)
    for count in itertools.count(1):
        v, w = _steer(lattice, pose, w, interval, rng)
        sensed_v, sensed_w = (np.array([v, w]) * rng.normal(bias, WHEEL_ERROR)).round(4).tolist()
        reading = {"ts": start_ts + (count - 1) * interval, "v": sensed_v, "w": sensed_w}
        state = lattice.nearest(pose)
        for channel in model.channels:
            if isinstance(channel.sensor, PoseSensor):
                reading[channel.field] = channel.sensor.observe(lattice, pose, rng)
            else:
                reading |= channel.sample(np.array([state]), rng)[0]
        truth = dict(zip(TRUE_POSE, pose))
        yield reading | truth | {"true_state": lattice[state]}
        x, y, heading = pose
        direction = heading + w * interval / 2
        ahead = x + v * interval * math.cos(direction), y + v * interval * math.sin(direction)
        pose = *lattice.floor.raster.reach(x, y, *ahead), wrapped(heading + w * interval)
        if carried_every and count % carried_every == 0:
            pose = _somewhere(lattice, rng)


def _room(lattice: Lattice, x: float, y: float, angles: Array, wanted: float) -> Array:
    """Return the share of the wanted distance that is free along each angle."""
    reach = lattice.floor.raster.reach
    ends = [reach(x, y, x + wanted * math.cos(a), y + wanted * math.sin(a)) for a in angles]
    return np.array([math.dist((x, y), end) / wanted for end in ends])


def _somewhere(lattice: Lattice, rng: np.random.Generator) -> Pose:
    """Return a random pose with room to move, if a few tries find one."""
    for _ in range(100):
        x, y, _ = lattice.pose(int(rng.integers(len(lattice))))
        room = _room(lattice, x, y, np.arange(8) * math.tau / 8, CLEARANCE)
        if room.min() > 0.5:
            break
    return x, y, rng.uniform(-math.pi, math.pi)


def _steer(
    lattice: Lattice, pose: Pose, w: float, interval: float, rng: np.random.Generator
) -> tuple[float, float]:
    """Drive on with a gentle, changing curve. Before a wall, turn on the spot."""
    x, y, heading = pose
    room = _room(lattice, x, y, heading + _FEELERS, CLEARANCE + SPEED * interval)
    if room.min() > 0.999:
        curve = 0.0 if abs(w) == TURN_RATE else 0.95 * w
        return SPEED, float(np.clip(curve + rng.normal(0, 0.06), -0.5, 0.5))
    if abs(w) == TURN_RATE:
        return 0.0, w
    return 0.0, TURN_RATE if room[-1] > room[0] else -TURN_RATE
