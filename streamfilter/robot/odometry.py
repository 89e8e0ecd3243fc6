"""The clock of a robot that reports its speeds: it adds them up, and decides when to step.

A sensor's errors repeat for as long as the robot stands still, so the same view again is not new
evidence, and counting it would make the robot falsely sure. A view that changes while the wheels
stand still is another matter: the robot may have been carried, and needs enough evidence to
overturn its belief. Such a view counts a few times.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from streamfilter.common.errors import SpecError
from streamfilter.common.values import is_missing
from streamfilter.model import clocks
from streamfilter.model.clocks import Clock, Cursor, Move, Reading
from streamfilter.robot.lattice import START, Frame, Lattice
from streamfilter.robot.spec import GridSpec

# A sensor's value is a list of views. A view's first number says what it is a view of.
View = list[Any]
Alike = Callable[[View, View], bool]
# By sensor and subject: the distinct views of it, each with how many more times it may count.
Scenes = dict[str, list[Any]]

CHANGED_VIEW_COUNTS = 4
VIEWS_KEPT = 4
SUBJECTS_KEPT = 64


def unseen(scenes: Scenes, sensor: int, views: list[View], alike: Alike) -> list[View] | None:
    """Return the views that count, and note them in `scenes`, whose lists are left unchanged."""
    news = []
    for view in views:
        subject = f"{sensor} {view[0]}"
        known = list(scenes.get(subject, ()))
        index = next((i for i, (old, _) in enumerate(known) if alike(old, view)), None)
        if index is None:
            if len(known) == VIEWS_KEPT:
                del known[1]  # the first is the likeliest to come back
            known.append((view, CHANGED_VIEW_COUNTS - 1 if known else 0))
        elif known[index][1]:
            known[index] = (known[index][0], known[index][1] - 1)
        else:
            continue
        if subject in scenes or len(scenes) < SUBJECTS_KEPT:
            scenes[subject] = known
            news.append(view)
    return news or None


POSITION_NOISE = 0.1
TURNING_RADIUS = 0.1  # metres: turning on the spot blurs the position as driving this arc would
# A move costs its variance, in cells² and headings². The excess becomes a chance of being anywhere.
WIDEST_IN_CELLS, WIDEST_IN_HEADINGS = 25.0, 100.0
PARKED_WITHIN = 1 / 8  # of a cell and of a heading
COASTS_PER_ENTRY = 1024  # then an entry is opened anyway, or late readings would lose their place
LONGEST_HORIZON = 3600.0


class Motion(NamedTuple):
    """An Odometer's part of the cursor. It comes back from storage as a list."""

    speeds: Sequence[float] = (0.0, 0.0)  # v and w, which hold until the next ones
    frame: Frame = START  # at the newest reading
    driven: float = 0.0  # metres since the newest step
    turned: float = 0.0  # radians since the newest step
    coasts: int = 0
    step_ts: float = -math.inf
    step_frame: Frame = START
    step_speeds: Sequence[float] = (0.0, 0.0)
    parked_frame: Frame = START
    scenes: Scenes = {}  # what has been seen from there


class Seen(NamedTuple):
    """A sensor's views, and where to find the robot's states when it had them."""

    views: list[Any]
    step_frame: Frame
    frame: Frame


def motion_of(cursor: Cursor) -> Motion:
    return Motion(*cursor.motion or ())


class Odometer(Clock):
    default_horizons = ()

    def __init__(self, lattice: Lattice, spec: GridSpec, sensors: Sequence[Alike | None]) -> None:
        """`sensors` has each sensor's test for a repeated view, or None if it has no views."""
        self._cell, self._turn = lattice.floor.cell, lattice.turn
        self._spec, self._sensors = spec, sensors
        self._slip = POSITION_NOISE if spec.noise.position is None else spec.noise.position
        # Stamps near 1.7e9 are rounded to 2e-7, which must not hold back readings at the rate.
        self._interval = 1 / spec.max_rate - 1e-6

    def place(self, cursor: Cursor, reading: Reading) -> Move | None:
        """Also replaces the reading's values, by what is new in them."""
        motion = motion_of(cursor)
        if cursor.entries:
            motion = self._driven(motion, max(reading.ts - cursor.ts, 0.0))
        if reading.control is not None:
            held = zip(reading.control, motion.speeds)
            motion = motion._replace(speeds=[old if new is None else new for new, old in held])
        evidence = not all(map(is_missing, reading.values))
        if evidence:
            motion, reading.values = self._sifted(motion, reading.values)
        far = self._moved(motion.step_frame, motion.frame) >= 1.0
        move: Move | None = clocks.SAME_STEP if evidence else clocks.COAST
        if (
            not cursor.entries
            or motion.coasts >= COASTS_PER_ENTRY
            or ((evidence or far) and reading.ts - motion.step_ts >= self._interval)
        ):
            # Jumps with no news to undo them would only wear a parked robot's belief away.
            news = not all(map(is_missing, reading.values))
            move = self._move(motion, may_jump=news or far)
            cursor.step += 1
            cursor.entries += 1
            motion = Motion(
                motion.speeds, motion.frame, 0.0, 0.0, 0, reading.ts, motion.frame, motion.speeds,
                motion.parked_frame, motion.scenes,
            )  # fmt: skip
        if evidence:
            reading.values = [
                Seen(value, motion.step_frame, motion.frame) if alike and value else value
                for alike, value in zip(self._sensors, reading.values)
            ]
        cursor.motion, cursor.ts = tuple(motion), max(cursor.ts, reading.ts)
        return move

    def rebase(self, cursor: Cursor, seconds: float) -> None:
        super().rebase(cursor, seconds)
        motion = motion_of(cursor)
        cursor.motion = tuple(motion._replace(step_ts=motion.step_ts + seconds))

    def horizon(self, written: str) -> Move:
        """Return the horizon in seconds, for `ahead`."""
        span = clocks.ContinuousClock(unit=1.0).horizon(written)[0]
        if span > LONGEST_HORIZON:
            raise SpecError(f"{written} is too far ahead for odometry. Use 1h or less.")
        return (span,)

    def ahead(self, cursor: Cursor, span: float) -> Move:
        """Return the move over `span` seconds from the newest step, at the speeds it had."""
        motion = motion_of(cursor)
        start = Motion(motion.step_speeds, motion.step_frame, step_frame=motion.step_frame)
        return self._move(self._driven(start, span), may_jump=True)

    def _driven(self, motion: Motion, span: float) -> Motion:
        """Follow the arc that the held speeds describe."""
        speeds, (x, y, turn), driven, turned, coasts = motion[:5]
        distance, angle = speeds[0] * span, speeds[1] * span
        chord = distance / self._cell * (math.sin(angle / 2) / (angle / 2) if angle / 2 else 1.0)
        direction = turn * self._turn + angle / 2
        x, y = x + chord * math.cos(direction), y + chord * math.sin(direction)
        frame = (x, y, turn + angle / self._turn)
        return Motion(
            speeds, frame, driven + abs(distance), turned + abs(angle), coasts + 1, *motion[5:]
        )

    def _moved(self, start: Frame, end: Frame) -> float:
        return max(math.hypot(end[0] - start[0], end[1] - start[1]), abs(end[2] - start[2]))

    def _sifted(self, motion: Motion, values: list[Any]) -> tuple[Motion, list[Any]]:
        """Leave out the views that the robot has already had from where it stands."""
        if self._moved(motion.parked_frame, motion.frame) > PARKED_WITHIN:
            motion = motion._replace(parked_frame=motion.frame, scenes={})
        scenes = dict(motion.scenes)
        news = [
            unseen(scenes, sensor, value, alike) if alike and not is_missing(value) else value
            for sensor, (alike, value) in enumerate(zip(self._sensors, values))
        ]
        return motion._replace(scenes=scenes), news

    def _move(self, motion: Motion, may_jump: bool) -> Move:
        noise = self._spec.noise
        slid = motion.driven + TURNING_RADIUS * motion.turned
        in_cells = self._slip**2 * slid / self._cell**2
        in_headings = (
            noise.heading**2 * motion.driven + noise.turn**2 * motion.turned
        ) / self._turn**2
        excess = max(in_cells / WIDEST_IN_CELLS, in_headings / WIDEST_IN_HEADINGS, 1.0)
        jump = self._spec.teleport if may_jump else 0.0
        return (
            max(jump, 1 - 1 / excess) if self._spec.teleport else 0.0,
            min(in_cells, WIDEST_IN_CELLS),
            min(in_headings, WIDEST_IN_HEADINGS),
            *motion.step_frame,
            *motion.frame,
        )
