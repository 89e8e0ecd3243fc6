"""The daemon's own time: noticing when it could not hear, and when the machine's clock steps."""

import secrets
import time
from collections import deque

from streamfilter.service.mqtt.connection import Connection
from streamfilter.service.mqtt.inbox import Delivery, Publication
from streamfilter.service.processor import Processor

OUTAGE_SECONDS = 2.0  # falling behind by less is ordinary
STEP_SECONDS = 1.0
WINDOW_SECONDS = 0.5
IDLE_SHARE = 0.2  # a loop that waits for messages this much of the time has none queued
_MARKERS_KEPT = 4096


def steady_time() -> float:
    """Return a time that nobody sets. On Linux it runs on while the machine sleeps."""
    if hasattr(time, "CLOCK_BOOTTIME"):
        return time.clock_gettime(time.CLOCK_BOOTTIME)
    return time.monotonic()


class Listening:
    """Knows up to when everything that was sent has been heard.

    A busy daemon cannot see the broker's queue, so it sends itself markers through it. Only
    growth of the lag is an outage: at a steady lag, each stream is heard as often as ever.
    """

    def __init__(self, processor: Processor, marker_topic: str) -> None:
        self._processor, self._topic = processor, marker_topic
        wall, self._read_at = time.time(), steady_time()
        self._origin = wall - self._read_at
        stopped = wall - (processor.journal.alive or wall)
        if stopped < -STEP_SECONDS:
            processor.note_clock_step(stopped)
            processor.journal.alive = wall
        self._heard_until = self._read_at - max(stopped, 0.0)
        self._excused = 0.0  # how much of the present lag has been declared an outage
        self._window, self._waited = self._read_at, 0.0
        self._markers: dict[bytes, float] = {}
        self.answered = self._read_at  # when the broker last gave a sign of life

    def now(self) -> float:
        """Return the wall time, having told the processor what has befallen it."""
        wall, self._read_at = time.time(), steady_time()
        step, self._origin = wall - self._read_at - self._origin, wall - self._read_at
        if abs(step) > STEP_SECONDS:
            self._processor.note_clock_step(step)
        lag = self._read_at - self._heard_until
        if lag - self._excused >= OUTAGE_SECONDS:
            self._processor.note_outage(lag - self._excused, wall)
            self._excused = lag
        self._excused = min(self._excused, lag)
        self._processor.journal.alive = wall
        return wall

    def markers(self, waited: float) -> list[Publication]:
        """Take note of a turn of the loop, and of its wait for messages. Return what to send."""
        self._waited += waited
        if (span := self._read_at - self._window) < WINDOW_SECONDS:
            return []
        idle, self._window, self._waited = self._waited > IDLE_SHARE * span, self._read_at, 0.0
        if idle:
            self._heard_until = self._read_at
        if idle or len(self._markers) == _MARKERS_KEPT:
            self._markers.clear()
        if idle:
            return []
        marker = b'"%s"' % secrets.token_hex(8).encode()
        self._markers[marker] = self._read_at
        return [(self._topic, marker, False)]

    async def check(self, link: Connection) -> None:
        """Make sure that a silence is the devices'. Until it is tried, a cut cable looks alike."""
        if (began := steady_time()) - self.answered < OUTAGE_SECONDS:
            return
        heard_until, self._heard_until = self._heard_until, min(self._heard_until, self.answered)
        await link.send(deque([(self._topic, b'""', False)]))
        self.answered = steady_time()
        if self.answered - began < OUTAGE_SECONDS:
            self._heard_until = heard_until

    def receive(self, marker: Delivery) -> None:
        if (sent := self._markers.pop(marker.payload, None)) is not None:
            self._heard_until = max(self._heard_until, sent)
