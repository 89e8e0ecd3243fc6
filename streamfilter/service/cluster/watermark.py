"""Keeping the routers level with each other while they work through a backlog.

A stream's topics lie in different logs. Were one routed minutes ahead of another, a timed model
would find the other's readings too late for its buffer, and reject them.
"""

import asyncio
import math
from collections.abc import Mapping

from streamfilter.model.hmm import Hmm

# How old word of the routers' progress may be when all is well, and the age that means a backlog.
NEWS_SECONDS, CURRENT_SECONDS = 3.0, 5.0
LEAD_SECONDS = 1.0


class Watermark:
    def __init__(self, models: Mapping[str, Hmm]) -> None:
        self.time = 0.0  # every message that arrived before this has been routed
        self.wanted = asyncio.Event()  # a router is waiting for it to move
        self._matters = any(each.clock.timed and each.spec.sources for each in models.values())

    def limit(self, arrived: float, now: float) -> float:
        """Return the latest arrival that a router may pass on, given that of its next message."""
        live = now - arrived < LEAD_SECONDS and now - self.time < CURRENT_SECONDS
        return math.inf if live or not self._matters else self.time + LEAD_SECONDS
