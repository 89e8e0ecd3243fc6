"""Raising, clearing and acknowledging a stream's alerts, as far as each Request's `may` allows."""

from typing import Any

from streamfilter.common.errors import Rejected, show
from streamfilter.model.hmm import STALE, Hmm
from streamfilter.stream.results import Alert, Distribution
from streamfilter.stream.sink import Request
from streamfilter.stream.state import CLEAR, RAISE, TIME, AlertState, StreamState, raised


class Alerts:
    def __init__(self, model: Hmm) -> None:
        self._model, self._specs = model.name, model.spec.alerts
        self.names = model.alert_names
        self.events: list[Alert] = []

    def judge(self, request: Request, risks: Distribution, impossible: bool) -> None:
        """Raise and clear what a result calls for. `risks` has the probability of each alert."""
        state, ts, may, stale = request.state, request.ts, request.may, request.fields.get("stale")
        alarms = state.alarms if state.alarms is not None else {}
        if stale and STALE not in alarms:
            alarms[STALE] = AlertState(ts, raised=True)
            self._tell(request, STALE, "raised")
        elif not stale and STALE in alarms:
            del alarms[STALE]
            self._tell(request, STALE, "cleared")
        for name, risk in risks.items():
            spec, alarm = self._specs[name], alarms.get(name)
            if alarm and alarm.raised:
                low = risk < (spec.below or spec.above / 2)
                free = alarm.acknowledged or not spec.latch
                if low and free and may & CLEAR and not impossible:
                    del alarms[name]
                    self._tell(request, name, "cleared", risk)
            elif may & TIME and (risk < spec.above or stale):
                alarms.pop(name, None)
            elif may & TIME:
                alarm = alarms[name] = AlertState(min(alarm.since, ts) if alarm else ts)
                if may & RAISE and ts >= alarm.since + (spec.lasting or 0.0):
                    alarm.raised = True
                    self._tell(request, name, "raised", risk)
        state.alarms = alarms or None

    def shown(self, state: StreamState) -> dict[str, Any] | None:
        """Return a result's `alerts`."""
        return {
            name: {"since": alarm.since, "acknowledged": alarm.acknowledged}
            for name, alarm in raised(state).items()
        } or None

    def acknowledge(self, state: StreamState | None, name: str | None) -> None:
        """Acknowledge one raised alert, or all of them."""
        chosen = [a for each, a in raised(state).items() if name in (None, each)] if state else []
        if not chosen:
            which = "no alert is" if name is None else f"{show(name)} is not"
            raise Rejected("bad_command", f"{which} raised, so there is nothing to acknowledge")
        for alarm in chosen:
            alarm.acknowledged = True

    def drop(self, state: StreamState, now: float, reason: str, keep: bool = False) -> None:
        """Clear a stream's alerts for a reason, or with `keep` those no longer configured."""
        ended = [name for name in raised(state) if not (keep and name in self.names)]
        state.revision += bool(ended)
        for name in ended:
            head = (self._model, state.name, state.epoch, state.revision)
            self.events.append(Alert(*head, now, name, "cleared", reason=reason))
        kept = {n: a for n, a in (state.alarms or {}).items() if keep and n in self.names}
        state.alarms = kept or None

    def _tell(self, request: Request, name: str, event: str, risk: float | None = None) -> None:
        head = (self._model, request.state.name, request.state.epoch, request.revision)
        self.events.append(Alert(*head, request.ts, name, event, risk))
