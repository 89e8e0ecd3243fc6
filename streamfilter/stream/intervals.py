"""A sensor's usual interval, learnt from the gaps between its reports."""

import math

from streamfilter.stream.state import Rhythm

SAME_MESSAGE = 1e-3  # a shorter gap is no gap
LEAST_GAPS = 3
REMEMBERED_GAPS = 64
OVERDUE_INTERVALS = 3.0


def learn(rhythm: Rhythm, gap: float, now: float, least_overdue: float) -> None:
    """Take in a gap that ended `now`. One under `least_overdue` is never an interruption."""
    if gap < SAME_MESSAGE:
        return
    count, mean = rhythm.count, rhythm.mean
    if gap > least_overdue and 0 < OVERDUE_INTERVALS * rhythm.interval < gap:
        # A probe that came off must not slow the next alarm. But some sensors report in bursts.
        rhythm.pauses = rhythm.pauses + 1 if now - gap - rhythm.resumed < gap else 0
        rhythm.pause, rhythm.resumed = gap, now
        return
    if rhythm.pauses and now - rhythm.resumed > OVERDUE_INTERVALS * rhythm.pause:
        rhythm.pauses = 0
    if count < REMEMBERED_GAPS:
        rhythm.resumed = rhythm.resumed if count else now - gap
        rhythm.count = count = count + 1
    # Short gaps count for less, so that a queue which drains does not pass for a faster feed.
    weight, miss = (gap / mean if gap < mean else 1.0) / count, gap - mean
    rhythm.mean = mean = mean + weight * miss
    rhythm.variance = variance = (1.0 - weight) * (rhythm.variance + weight * miss * miss)
    if count >= LEAST_GAPS:
        # The fewer the gaps, the more their spread may fall short of the real one.
        rhythm.interval = mean + (3.0 + 60.0 / count) * math.sqrt(variance)
