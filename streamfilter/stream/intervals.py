"""A sensor's usual interval, from the latest gaps between its reports."""

SAME_MESSAGE = 1e-3  # a shorter gap is no gap
LEAST_GAPS, MANY_GAPS, GAPS_KEPT = 3, 8, 32


def usual_interval(gaps: list[float]) -> float:
    """Return a regular feed's interval, more for an irregular one, or 0 if it is not known.

    A gap in which the sensor was found silent is given as a negative number.
    """
    rising = sorted(gaps)
    pauses = sum(gap < 0 for gap in rising)
    # A probe that came off must not slow the next alarm. But some sensors report in bursts.
    habit = -rising[pauses // 2] if pauses >= LEAST_GAPS else 0.0
    if (count := len(rising := rising[pauses:])) < LEAST_GAPS:
        return habit
    long, short = (
        (rising[-2], rising[count // 2]) if count >= MANY_GAPS else (rising[-1], rising[0])
    )
    # The fewer the gaps, the further the next may lie beyond them.
    return max(habit, long + (1 + 32 / count) * (long - short))
