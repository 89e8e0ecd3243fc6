"""A stream's time between its readings: ticks, staleness, and telling backfill from live data.

Stream time is the newest stamp plus the wall time since it arrived, so a log that is played
back ages like a live feed. Ticks are laid out in stream time from the stamps alone. The daemon
is woken for each; a replay meets the same ones when the next reading comes.
"""

import math

from streamfilter.model.clocks import PeriodClock
from streamfilter.model.hmm import Hmm
from streamfilter.stream.state import StreamState, StreamTime

HEARTBEAT = 300.0
WATCHFUL_HEARTBEAT = 30.0  # where silence can change what is announced
HOUR = 3600.0
STEADY_BEATS = 60  # before the heartbeat of a stream that cannot go stale slows down
SETTLE_SECONDS = 10.0  # a pause this long ends backfill
MISSED_TICKS = 512


class Silence:
    def __init__(self, model: Hmm) -> None:
        spec = model.spec
        self._stale_after = spec.stale_after or math.inf
        self._tolerance, self._judged = spec.clock.backfill_after, bool(spec.alerts)
        waits = [alert.lasting for alert in spec.alerts.values() if alert.lasting]
        self._beat = _heartbeat(model, waits)
        expiries = model.holds.params.lasts if model.holds else ()
        longest = max(waits, default=0) + max(filter(math.isfinite, expiries), default=0)
        # Once nothing is pending, a watchful heartbeat eases off to the ordinary one.
        self._pending_for = longest
        self._eased = self._beat if spec.heartbeat else max(self._beat, HEARTBEAT)
        self._steady_for = spec.stale_after or STEADY_BEATS * self._beat + longest

    def is_live(self, pace: StreamTime | None, ts: float, now: float) -> bool:
        """Say whether a reading that is the stream's newest tells of the present."""
        if pace is None or pace.usual is None or now - ts - pace.usual <= self._tolerance:
            return True
        # Backfill catches up. A delay that stays as it is belongs to the device's clock.
        return not _gains(pace, now - ts) and now >= (pace.settles or now)

    def arrive(
        self, state: StreamState, ts: float, now: float, live: bool, heard: bool
    ) -> StreamTime:
        """Take note of a reading that is the stream's newest."""
        pace, delay = state.pace, now - ts
        if pace is None:
            pace = state.pace = StreamTime(delay, ts, ts)
        if heard:
            pace.heard = ts
        elif state.latency is not None:
            pace.heard += pace.delay - delay  # the silence is as long as the wall clock says
        elif ts < pace.heard:
            pace.heard = ts
        elif self.is_stale(pace, pace.ticked):
            self.make_stale(pace, ts)  # its stamp may lie before the moment that said so
        pace.delay, pace.ticked = delay, ts
        if live:
            pace.usual, pace.least, pace.settles = delay, None, None
        elif _gains(pace, delay):
            pace.least, pace.settles = delay, now + SETTLE_SECONDS
        return pace

    def note_late(self, pace: StreamTime, ts: float, now: float, heard: bool) -> None:
        """Take note of a reading that revised the past."""
        if heard and abs(now - ts) <= self._tolerance:
            pace.heard = now - pace.delay
        self.mute_until_live(pace, now, again=False)

    def mute_until_live(self, pace: StreamTime, now: float, again: bool) -> None:
        """Mute alerts after old news, until a live reading or a pause."""
        if again or pace.settles is None:
            pace.settles = now + SETTLE_SECONDS

    def is_stale(self, pace: StreamTime | None, ts: float) -> bool:
        return pace is not None and ts >= pace.heard + self._stale_after and ts >= pace.vouched

    def make_stale(self, pace: StreamTime, ts: float) -> None:
        """Have the stream be stale from `ts` on, until it is heard again."""
        pace.heard = min(pace.heard, ts - self._stale_after - 1.0)

    def next_tick(self, pace: StreamTime) -> float:
        ticked, beat = pace.ticked, self._beat
        if (silent := ticked - pace.heard) > 0:
            eased, slack = (silent - self._pending_for) / 2, silent - self._steady_for
            # Overdue silence doubles the interval up to an hour, and then stretches it more gently.
            beat = max(beat, min(eased, self._eased), min(slack, HOUR), slack / 4)
        tick, stale_at = ticked + beat, pace.heard + self._stale_after
        if stale_at < pace.vouched:
            stale_at = pace.vouched
        if ticked < stale_at < tick:
            tick = stale_at
        return pace.deadline if ticked < pace.deadline < tick else tick

    def due(self, pace: StreamTime) -> float:
        """Return the wall time of the stream's next tick, which may be infinite."""
        due = self.next_tick(pace) + pace.delay
        return pace.settles if self._judged and pace.settles and pace.settles < due else due

    def ticks_until(self, pace: StreamTime, ts: float) -> list[float]:
        """Pass the ticks before a stream time and return them, skipping those that tell nothing."""
        ticks: list[float] = []
        while (tick := self.next_tick(pace)) < ts:
            if ticks and (len(ticks) == MISSED_TICKS or self.is_stale(pace, ticks[-1])):
                tick = ts
            ticks.append(tick)
            pace.ticked = tick
        return ticks

    def ticks_due(self, pace: StreamTime, now: float) -> list[float]:
        """Pass the ticks whose wall time has come, and return them."""
        if self.due(pace) > now:
            return []
        if pace.settles and pace.settles <= now:
            if pace.least is not None and pace.usual is not None:
                pace.usual = pace.delay
            pace.least = pace.settles = None
            pace.ticked = now - pace.delay
            return [pace.ticked]
        # Rounding must not leave a tick that is due just short of the stream's time.
        present = max(now - pace.delay, self.next_tick(pace))
        return self.ticks_until(pace, math.nextafter(present, math.inf))


def _gains(pace: StreamTime, delay: float) -> bool:
    return pace.least is None or delay <= pace.least - SETTLE_SECONDS / 2


def _heartbeat(model: Hmm, waits: list[float]) -> float:
    chosen = model.spec.heartbeat
    if chosen == "off" or not model.clock.timed:
        return math.inf
    if chosen is not None:
        return chosen
    usual = WATCHFUL_HEARTBEAT if model.holds or model.spec.alerts else HEARTBEAT
    beat = max(min([usual, *waits]), 1.0)
    # A feed that keeps its period, give or take, should never hear one.
    return max(beat, 2 * model.clock.period) if isinstance(model.clock, PeriodClock) else beat
