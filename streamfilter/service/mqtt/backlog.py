"""Telling what waited at the broker while we were away from what is new."""

import secrets

from streamfilter.service.mqtt.inbox import Delivery, Publication

_RESEND_SECONDS = 1.0
_QUIET_SECONDS = 1.0
_LONGEST_SECONDS = 120.0


class Backlog:
    """A marker that we publish to ourselves joins the end of the queue."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        self.draining = False

    def begin(self, now: float) -> None:
        self.draining = True
        self._marker = b'"%s"' % secrets.token_hex(8).encode()
        self._began = self._heard = now
        self._sent = -_RESEND_SECONDS

    def markers(self, now: float, busy: bool) -> list[Publication]:
        """Return a marker from time to time: a full queue drops one, and an ACL may drop all."""
        self._heard = now if busy else self._heard
        if now - self._heard > _QUIET_SECONDS or now - self._began > _LONGEST_SECONDS:
            self.draining = False
        if not self.draining or now - self._sent < _RESEND_SECONDS:
            return []
        self._sent = now
        return [(self.topic, self._marker, False)]

    def receive(self, marker: Delivery) -> None:
        if self.draining and marker.payload == self._marker:
            self.draining = False
