"""A sensor's usual interval, learnt from the gaps between its reports."""

import math

from streamfilter.stream.state import Rhythm

SAME_MESSAGE = 1e-3  # a shorter gap is no gap
LEAST_GAPS = 3
REMEMBERED_GAPS = 64
OVERDUE_INTERVALS = 3.0


def usual_interval(rhythm: Rhythm) -> float:
    """Return a regular feed's interval, an irregular one's longer gaps, or 0 if it is not known."""
    interval = _between_reports(rhythm)
    return rhythm.pause if rhythm.pauses > 1 and rhythm.pause > interval else interval


def learn(rhythm: Rhythm, gap: float, now: float, least_overdue: float) -> None:
    """Take in a gap that ended `now`. One under `least_overdue` is never an interruption."""
    if gap < SAME_MESSAGE:
        return
    if gap > least_overdue and 0 < OVERDUE_INTERVALS * _between_reports(rhythm) < gap:
        # A probe that came off must not slow the next alarm. But some sensors report in bursts.
        rhythm.pauses = rhythm.pauses + 1 if now - gap - rhythm.resumed < gap else 0
        rhythm.pause, rhythm.resumed = gap, now
        return
    if not rhythm.count:
        rhythm.resumed = now - gap
    elif rhythm.pauses and now - rhythm.resumed > OVERDUE_INTERVALS * rhythm.pause:
        rhythm.pauses = 0
    if rhythm.count < REMEMBERED_GAPS:
        rhythm.count += 1
    # Short gaps count for less, so that a queue which drains does not pass for a faster feed.
    weight = (gap / rhythm.mean if gap < rhythm.mean else 1.0) / rhythm.count
    miss = gap - rhythm.mean
    rhythm.mean += weight * miss
    rhythm.variance = (1 - weight) * (rhythm.variance + weight * miss * miss)


def _between_reports(rhythm: Rhythm) -> float:
    if rhythm.count < LEAST_GAPS:
        return 0.0
    # The fewer the gaps, the more their spread may fall short of the real one.
    return rhythm.mean + (3.0 + 60.0 / rhythm.count) * math.sqrt(rhythm.variance)
