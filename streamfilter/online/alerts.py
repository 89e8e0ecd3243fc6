"""Raising, clearing and acknowledging a stream's alerts, as far as each Request's `may` allows."""

from collections.abc import Mapping, Sequence
from typing import Any

from streamfilter.common.errors import Rejected, show
from streamfilter.model.hmm import STALE, Hmm
from streamfilter.online.evidence import evidence_for
from streamfilter.online.recovery import Recovery
from streamfilter.stream.results import Alert, Distribution
from streamfilter.stream.sink import SHOWN, Request
from streamfilter.stream.state import (
    CLEAR,
    RAISE,
    TIME,
    AlertMemory,
    AlertState,
    StreamState,
    raised,
)

CAUSE_SHARE = 0.25  # of the largest share: a sensor with this much is one of those that raised it
STAY_ABOVE = 0.5  # however low an alert's `above`, a stay under this probability is none


class Alerts:
    def __init__(self, model: Hmm) -> None:
        self._model, self._specs, self._faults = model, model.spec.alerts, model.faults
        self._evidence, self._recovery = evidence_for(model), Recovery(model)
        self._limits, self._watched, self._stays = self._evidence.limits, model.risks, model.stays
        self._above = {name: spec.above for name, spec in self._specs.items()}
        self.names = model.alert_names
        self.events: list[Alert] = []

    def judge(
        self, request: Request, sums: Sequence[float], best: str, impossible: bool
    ) -> Distribution:
        """Raise and clear what a result calls for, and return its `risks`.

        `sums` has the probabilities of the model's `risks`, and then those of its `stays`.
        """
        state, risks, shown = request.state, dict(zip(self._watched, sums)), request.fate == SHOWN
        if self._specs and not shown:
            state.memory = state.memory or AlertMemory()
            self._evidence.note(state.memory, request, best, risks)
        if (memory := state.memory) and self._limits:
            self._evidence.add_limits(memory, risks)
        if shown:
            return risks
        if memory and self._stays and request.may:
            self._arm(memory, sums[len(self._watched) :])
        stale = "stale" in request.fields
        if not (state.alarms or stale or request.faults):
            for name in risks:
                if risks[name] >= self._above[name]:
                    break
            else:  # as nearly always, all is quiet
                return risks
        alarms = state.alarms or {}
        self._follow(request, alarms, [STALE] * stale + [*request.faults])
        if memory:
            silent = [
                s for s, kind in map(self._faults.__getitem__, request.faults) if kind == "silent"
            ]
            self._evidence.lose(memory, self._model.spec.sensors if stale else silent)
            for name, risk in risks.items():
                if (alarm := alarms.get(name)) and alarm.raised:
                    if self._may_clear(request, memory, name, alarm, risk) and not impossible:
                        del alarms[name]
                        self._tell(request, name, "cleared", risk)
                elif risk >= self._above[name] and not stale:
                    self._consider(request, memory, alarms, name, risk)
                elif alarm and request.may & TIME:
                    # An error code says nothing of whether a limit is still passed.
                    unknown = not stale and self._evidence.has_flipped(memory, name)
                    if not (unknown or (stale and alarm.dismissed)):
                        del alarms[name]
        state.alarms = alarms or None
        return risks

    def _follow(self, request: Request, alarms: dict[str, AlertState], present: list[str]) -> None:
        """Staleness and faults are the sequencer's to decide."""
        for name in [each for each in alarms if each not in self._specs and each not in present]:
            del alarms[name]
            self._tell(request, name, "cleared")
        for name in present:
            if name not in alarms:
                alarms[name] = AlertState(request.ts, raised=True)
                cause = {} if name == STALE else {self._faults[name][0]: 1.0}
                self._tell(request, name, "raised", cause=cause)

    def _arm(self, memory: AlertMemory, stays: Sequence[float]) -> None:
        for name, chance in zip(self._stays, stays):
            if chance >= max(self._specs[name].above, STAY_ABOVE) and name not in memory.armed:
                memory.armed.append(name)

    def _consider(
        self,
        request: Request,
        memory: AlertMemory,
        alarms: dict[str, AlertState],
        name: str,
        risk: float,
    ) -> None:
        """Start the clock on an alert whose condition holds, and raise it when that has run."""
        spec, alarm, limit = self._specs[name], alarms.get(name), self._limits.get(name)
        ts = request.ts if self._model.clock.timed else memory.newest
        if alarm and alarm.dismissed:
            gone = all(each in memory.lost for each in alarm.causes or ())
            if gone and (limit or not self._recovery.has_new_evidence(memory, name)):
                return
            alarm = alarms[name] = AlertState(ts)
        if not request.may & TIME or (spec.after and name not in memory.armed):
            return
        alarm = alarms[name] = AlertState(min(alarm.since, ts) if alarm else ts)
        lasted = ts >= alarm.since + (spec.lasting or 0.0)
        if request.may & RAISE and lasted and not (limit and limit.sensor in memory.lost):
            weights = {limit.sensor: 1.0} if limit else self._evidence.weights(memory, name)
            total, least = (
                sum(weights.values()) or 1.0,
                CAUSE_SHARE * max(weights.values(), default=0),
            )
            alarm.causes = [sensor for sensor, weight in weights.items() if weight > least]
            alarm.raised, memory.armed = True, [each for each in memory.armed if each != name]
            self._tell(request, name, "raised", risk, {k: w / total for k, w in weights.items()})

    def _may_clear(
        self, request: Request, memory: AlertMemory, name: str, alarm: AlertState, risk: float
    ) -> bool:
        spec = self._specs[name]
        if risk >= spec.clears_under:
            alarm.low_since = None
            return False
        # A new stay ends the last event, or the next could not be raised.
        over = self._recovery.is_shown(request, memory, name, alarm) or name in memory.armed
        return over and bool(request.may & CLEAR) and (alarm.acknowledged or not spec.latch)

    def shown(self, state: StreamState) -> dict[str, Any] | None:
        """Return a result's `alerts`."""
        if not state.alarms:
            return None
        return {
            name: {"since": alarm.since, "acknowledged": alarm.acknowledged}
            for name, alarm in raised(state).items()
        } or None

    def acknowledge(
        self, state: StreamState | None, name: str | None, silent: Mapping[str, bool], now: float
    ) -> None:
        """Acknowledge one raised alert, or all. Clear those that only silent sensors keep up."""
        chosen = {n: a for n, a in raised(state).items() if name in (None, n)} if state else {}
        if not (state and state.alarms and chosen):
            which = "no alert is" if name is None else f"{show(name)} is not"
            raise Rejected("bad_command", f"{which} raised, so there is nothing to acknowledge")
        for alarm in chosen.values():
            alarm.acknowledged = True
        memory, faults = state.memory or AlertMemory(), raised(state)
        ended = [
            each
            for each, alarm in chosen.items()
            if each in self._specs
            and self._recovery.may_be_dismissed(memory, each, alarm, faults, silent)
        ]
        self._end(state, ended, now, "acknowledged")
        for each in ended:
            state.alarms[each] = AlertState(now, causes=chosen[each].causes, dismissed=True)

    def shift(self, state: StreamState, seconds: float, raised_too: bool) -> None:
        for alarm in (state.alarms or {}).values():
            if raised_too or not alarm.raised:
                alarm.since += seconds
            alarm.low_since = alarm.low_since and alarm.low_since + seconds
        if state.memory:
            state.memory.newest += seconds

    def drop(self, state: StreamState, now: float, reason: str, keep: bool = False) -> None:
        """Clear a stream's alerts for a reason, or with `keep` those no longer configured."""
        self._end(state, [n for n in raised(state) if not (keep and n in self.names)], now, reason)
        kept = {n: a for n, a in (state.alarms or {}).items() if keep and n in self.names}
        state.alarms = kept or None

    def _end(self, state: StreamState, names: list[str], now: float, reason: str) -> None:
        state.revision += bool(names)
        for name in names:
            head = (self._model.name, state.name, state.epoch, state.revision)
            self.events.append(Alert(*head, now, name, "cleared", reason=reason))

    def _tell(
        self,
        request: Request,
        name: str,
        event: str,
        risk: float | None = None,
        cause: Distribution | None = None,
    ) -> None:
        head = (self._model.name, request.state.name, request.state.epoch, request.revision)
        self.events.append(Alert(*head, request.ts, name, event, risk, cause=cause))
