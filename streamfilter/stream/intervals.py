"""A sensor's usual interval, from the latest gaps between its reports."""

SAME_MESSAGE = 1e-3  # a shorter gap is no gap
LEAST_GAPS, MANY_GAPS, GAPS_KEPT = 3, 8, 32


def usual_interval(gaps: list[float]) -> float:
    """Return a regular feed's interval, more for an irregular one, or 0 if it is not known."""
    if (count := len(gaps)) < LEAST_GAPS:
        return 0.0
    rising = sorted(gaps)
    # One long gap is a probe that came off, and must not slow the next alarm. Two are a habit.
    long, short = (
        (rising[-2], rising[count // 2]) if count >= MANY_GAPS else (rising[-1], rising[0])
    )
    # The fewer the gaps, the further the next may lie beyond them.
    return long + (1 + 32 / count) * (long - short)
