"""Telling a clock that has jumped back for good from readings that are merely late."""

from streamfilter.model.hmm import Hmm
from streamfilter.model.stamps import FUTURE_SECONDS
from streamfilter.stream.state import JumpEvidence, StreamState

# On a live stream, a flood of readings that lies less far behind than this is backfill.
BACKFILL_SECONDS = 86400.0
# So is any flood that would close its gap by going on this many times as long again.
BACKFILL_SPANS = 30


def usual_delay_if_live(state: StreamState) -> float | None:
    """Return a stream's usual delay if its stamps follow the wall clock."""
    usual = state.pace.usual if state.pace else None
    return usual if usual is not None and abs(usual) <= FUTURE_SECONDS else None


def has_jumped(
    model: Hmm, state: StreamState, ts: float, now: float, fits: bool, further: bool
) -> bool:
    """Count a reading that lies behind the stream, and say whether it proves a lasting jump.

    It `fits` if the buffer has a place for it. It is `further` if not the first of its message.
    """
    behind, lapse, position = state.cursor.ts - ts, state.lapse, model.clock.position
    live = usual_delay_if_live(state) is not None
    if (fits and behind <= FUTURE_SECONDS) or (further and live):
        return False  # jitter, or an upload of history
    if lapse is None or ts < lapse.ts:
        state.lapse = JumpEvidence(ts, now, ts)
        return False
    if position(state.cursor, ts) > position(state.cursor, lapse.ts) or (
        ts > lapse.ts and not fits
    ):
        lapse.ts = ts
        lapse.count += 1
    if lapse.count < model.spec.clock.jump_after:
        return False
    # Backfill races through its stamps. A clock that was set back goes on at the wall's pace.
    stamped, waited = ts - lapse.first_ts, now - lapse.first_arrival
    paced = 0.5 < waited / stamped < 2.0
    # No shuffle within the buffer is this long.
    endless = lapse.count > model.buffer
    if fits:
        far = behind > max(BACKFILL_SPANS * stamped, live * BACKFILL_SECONDS)
        return paced or (endless and far)
    return paced or endless or not live or stamped - waited <= model.spec.clock.backfill_after
