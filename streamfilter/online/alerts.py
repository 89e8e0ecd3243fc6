"""Raising, clearing and acknowledging a stream's alerts, as far as each Request's `may` allows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from streamfilter.common.errors import Rejected, show
from streamfilter.model.hmm import STALE, Hmm
from streamfilter.model.spec import Limit
from streamfilter.online.evidence import evidence_for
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
_UNTRUSTED = ("unexplained", "frozen")  # while a sensor has such a fault, it shows no recovery


class Alerts:
    def __init__(self, model: Hmm) -> None:
        self._model, self._specs, self._faults = model, model.spec.alerts, model.faults
        self._limits = {n: s.when for n, s in self._specs.items() if isinstance(s.when, Limit)}
        self._above = {name: spec.above for name, spec in self._specs.items()}
        self._evidence, self._watched, self._stays = evidence_for(model), model.risks, model.stays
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
        for name, risk in risks.items():
            if (alarm := alarms.get(name)) and alarm.raised:
                if risk >= self._specs[name].clears_under:
                    alarm.waiting = None
                elif (
                    memory and self._has_recovered(request, memory, name, alarm) and not impossible
                ):
                    del alarms[name]
                    self._tell(request, name, "cleared", risk)
            elif risk >= self._above[name] and not stale:
                self._consider(request, alarms, name, risk)
            elif alarm and request.may & TIME:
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
        self, request: Request, alarms: dict[str, AlertState], name: str, risk: float
    ) -> None:
        """Start the clock on an alert whose condition holds, and raise it when that has run."""
        spec, alarm, ts = self._specs[name], alarms.get(name), request.ts
        memory = request.state.memory
        assert memory
        if alarm and alarm.waiting:
            if set(alarm.waiting).isdisjoint(self._evidence.speaking(request)):
                return
            alarm = alarms[name] = AlertState(ts)
        if not request.may & TIME or (spec.after and name not in memory.armed):
            return
        alarm = alarms[name] = AlertState(min(alarm.since, ts) if alarm else ts)
        if request.may & RAISE and ts >= alarm.since + (spec.lasting or 0.0):
            limit = self._limits.get(name)
            cause = {limit.sensor: 1.0} if limit else self._evidence.cause(memory, name)
            least = CAUSE_SHARE * max(cause.values(), default=0.0)
            alarm.causes = [sensor for sensor, share in cause.items() if share > least]
            alarm.raised, memory.armed = True, [each for each in memory.armed if each != name]
            self._tell(request, name, "raised", risk, cause)

    def _has_recovered(
        self, request: Request, memory: AlertMemory, name: str, alarm: AlertState
    ) -> bool:
        """A low risk is not enough: values too extreme to explain, or none at all, lower it too."""
        if name not in self._limits:
            evidence = self._evidence
            unheard = self._model.spec.sensors if alarm.waiting is None else alarm.waiting
            heard = [
                sensor
                for sensor in evidence.speaking(request)
                if sensor in unheard
                and not (sensor in alarm.causes and evidence.is_alarming(memory, name, sensor))
                and not evidence.is_extreme(memory, name, sensor)
            ]
            alarm.waiting = [sensor for sensor in unheard if sensor not in heard]
            if any(self._obstacles(memory, name, alarm, request.faults)):
                return False
        return bool(request.may & CLEAR) and (alarm.acknowledged or not self._specs[name].latch)

    def _obstacles(
        self, memory: AlertMemory, name: str, alarm: AlertState, faults: Collection[str]
    ) -> Iterator[tuple[str, bool]]:
        """Yield each sensor that keeps up an alert of low risk, and whether by its values."""
        for sensor in self._model.spec.sensors:
            untrusted = any(f"{sensor}:{kind}" in faults for kind in _UNTRUSTED)
            unheard = sensor in (alarm.waiting or ()) or f"{sensor}:silent" in faults
            if untrusted or self._evidence.is_extreme(memory, name, sensor):
                yield sensor, True
            # A robot leaves a place by driving, whatever it then no longer sees.
            elif not unheard or self._model.spec.grid:
                continue
            elif sensor in alarm.causes or self._evidence.is_alarming(memory, name, sensor):
                yield sensor, False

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
        ended = [n for n, alarm in chosen.items() if self._is_dismissed(state, n, alarm, silent)]
        self._end(state, ended, now, "acknowledged")
        for each in ended:
            # The belief may still stand high, and must not raise it again on the same evidence.
            state.alarms[each] = AlertState(now, waiting=chosen[each].causes)

    def _is_dismissed(
        self, state: StreamState, name: str, alarm: AlertState, silent: Mapping[str, bool]
    ) -> bool:
        if name not in self._specs:
            return False
        if alarm.causes and all(silent.get(sensor) for sensor in alarm.causes):
            return True
        if alarm.waiting is None or state.memory is None:  # the risk is still high
            return False
        obstacles = dict(self._obstacles(state.memory, name, alarm, raised(state)))
        causes = (sensor for sensor in obstacles if sensor in alarm.causes)
        return bool(obstacles) and all(silent.get(each, not obstacles[each]) for each in causes)

    def shift(self, state: StreamState, seconds: float, raised_too: bool) -> None:
        for alarm in (state.alarms or {}).values():
            if raised_too or not alarm.raised:
                alarm.since += seconds
        if state.memory:
            state.memory.sampled += seconds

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
