"""The publish policy: which results go out, and the steady state that they announce."""

import math

import msgspec

from streamfilter.model.spec import PublishSpec
from streamfilter.stream.results import Distribution, Result
from streamfilter.stream.sink import Request
from streamfilter.stream.state import Announced, Sent, StreamState


class PublishPolicy:
    def __init__(self, spec: PublishSpec) -> None:
        self._steady, self._on_change = spec.steady, bool(spec.on_change)
        self._least_move = None if isinstance(spec.on_change, bool) else spec.on_change
        self.interval = spec.min_interval or 0.0

    def steady(self, request: Request, best: str, filtered: Distribution) -> None:
        """Move the announced state, if a result calls for it."""
        if not self._steady:
            return
        state, ts = request.state, request.ts
        current = state.announced
        if current is None or best == current.state:
            state.announced = Announced(best)
        elif filtered[best] < self._steady.above:
            current.rival = None
        else:
            if current.rival != best or ts < current.rival_since:
                current.rival, current.rival_since = best, ts
            if ts >= current.rival_since + (self._steady.lasting or 0.0):
                state.announced = Announced(best)

    def announced(self, state: StreamState, best: str) -> str | None:
        """Return a result's `announced`."""
        if not self._steady:
            return None
        return state.announced.state if state.announced else best

    def admit(self, state: StreamState, result: Result, now: float, urgent: bool) -> Result:
        """Return a result if it goes out now, as a change of alerts does; else a withheld copy."""
        if not (self._on_change or self.interval):
            return result
        sent, state.deferred = state.sent, None
        if sent and not urgent and result.alerts == sent.alerts:
            if self._on_change and not self._differs(result, sent):
                return msgspec.structs.replace(result, withheld=True)
            if sent.at <= now < sent.at + self.interval:
                state.deferred = result
                return msgspec.structs.replace(result, withheld=True)
        self._record(state, result, now)
        return result

    def shift(self, state: StreamState, seconds: float, sent_too: bool) -> None:
        if state.announced:
            state.announced.rival_since += seconds
        if state.sent and sent_too:
            state.sent.at += seconds

    def due(self, state: StreamState) -> float:
        return state.sent.at + self.interval if state.sent and state.deferred else math.inf

    def release(self, state: StreamState, now: float) -> Result | None:
        """Return the result that the rate limit held back, if its time has come."""
        result = state.deferred
        if result is None or self.due(state) > now:
            return None
        state.deferred = None
        self._record(state, result, now)
        return result

    def _record(self, state: StreamState, result: Result, now: float) -> None:
        filtered = result.filtered if self._least_move else None
        state.sent = Sent(now, result.announced or result.state, result.alerts, filtered)

    def _differs(self, result: Result, sent: Sent) -> bool:
        if (result.announced or result.state) != sent.state:
            return True
        if not self._least_move:
            return False
        return _largest_move(sent.filtered or {}, result.filtered) >= self._least_move


def _largest_move(before: Distribution, after: Distribution) -> float:
    return max(abs(before.get(name, 0.0) - after.get(name, 0.0)) for name in before | after)
