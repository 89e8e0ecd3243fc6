"""The daemon's engine for one stream, without a broker."""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any, Literal

from streamfilter.model.hmm import Hmm
from streamfilter.online.bank import FilterBank
from streamfilter.stream.inputs import Kind
from streamfilter.stream.results import Alert, Outcome, Result

_LIVE = int(Kind.READING)


class Stream:
    """In each method `now` is the time of arrival, by default the wall clock's.

    A bad input raises Rejected and changes nothing. One thread at a time may use a stream.
    """

    def __init__(
        self, model: Hmm, name: str, on_alert: Callable[[Alert], object] | None = None
    ) -> None:
        self._bank, self._name, self._on_alert = FilterBank(model), name, on_alert
        self._read = self._bank.sequencer.read
        self._latest: Result

    def update(
        self,
        reading: Any,
        now: float | None = None,
        delivery: Literal["live", "retained", "backlog"] = "live",
    ) -> Result:
        """Take a reading as the `in` topic would. One with no effect returns the last result."""
        if delivery == "live":
            outcome = Outcome([], [], [])
            self._read(_LIVE, self._name, reading, time.time() if now is None else now, outcome)
            self._finish(outcome)
        elif delivery in ("retained", "backlog"):
            self._take(Kind[delivery.upper()], [reading], now)
        else:
            raise ValueError(f"delivery is {delivery!r}. Use live, retained or backlog.")
        return self._latest

    def command(self, command: Mapping[str, Any], now: float | None = None) -> Result | None:
        """Take a command as the `cmd` topic would. Only `forget` has no result."""
        data = dict(command) if isinstance(command, Mapping) else command
        return self._take(Kind.COMMAND, data, now)

    def availability(self, online: Mapping[str, bool], now: float | None = None) -> Result | None:
        """Say which sensors, by their fields, are up. Return a result if that changes anything."""
        return self._take(Kind.AVAILABILITY, online, now)

    @property
    def due(self) -> float | None:
        """When `advance` next has something to do."""
        state = self._bank.streams.get(self._name)
        return state.due if state else None

    def advance(self, now: float | None = None) -> list[Result]:
        """Let time pass. Return the heartbeats and held-back results that fall due, in order."""
        now, results = time.time() if now is None else now, []
        if not math.isfinite(now):
            raise ValueError(f"now is {now}. Give epoch seconds.")
        while (due := self.due) is not None and due <= now:
            if result := self._take(Kind.WAKE, None, due):
                results.append(result)
        return results

    def _take(self, kind: int, data: Any, now: float | None) -> Result | None:
        now = time.time() if now is None else now
        outcome = self._bank.sequencer.take(kind, self._name, data, now)
        if outcome.errors:
            raise outcome.errors[0]
        self._finish(outcome)
        return outcome.results[0] if outcome.results else None

    def _finish(self, outcome: Outcome) -> None:
        alerts = self._bank.flush()
        if outcome.results:
            self._latest = outcome.results[0]
        if alerts and self._on_alert:
            for alert in alerts:
                self._on_alert(alert)
