"""What keeps a raised alert up once its risk has fallen, and when an operator may end it.

A low risk is not enough: values too extreme to explain, or none at all, lower it too.
"""

from collections.abc import Collection, Iterator, Mapping

from streamfilter.model.hmm import Hmm
from streamfilter.online.evidence import ALARMING, evidence_for
from streamfilter.stream.sink import Request
from streamfilter.stream.state import AlertMemory, AlertState


class Recovery:
    def __init__(self, model: Hmm) -> None:
        self._evidence, self._specs = evidence_for(model), model.spec.alerts
        self._sensors = list(model.spec.sensors)
        self._drives = bool(model.spec.grid)  # a robot leaves a place, whatever it no longer sees

    def is_shown(self, request: Request, memory: AlertMemory, name: str, alarm: AlertState) -> bool:
        """Take a result in which a raised alert's risk is low. Say whether that is recovery."""
        evidence = self._evidence
        if alarm.low_since is None:
            alarm.low_since, alarm.heard = request.ts, []
        if limit := evidence.limits.get(name):
            # A value that hovers at the limit must not raise it over and over.
            lasted = request.ts >= alarm.low_since + (self._specs[name].lasting or 0.0)
            if limit.sensor in evidence.speaking(request):
                values = memory.values[limit.sensor]
                if limit.has_flipped(values) or f"{limit.sensor}:frozen" in request.faults:
                    alarm.low_since = None
                    return False
                alarm.heard = [limit.sensor] * (lasted or limit.is_well_within(values))
            return bool(alarm.heard)
        causes = self._causes(alarm)
        for sensor in evidence.speaking(request):
            unsure = sensor in causes and sensor not in alarm.heard and not self._drives
            if sensor not in alarm.heard and not (unsure and self._denies(memory, name, sensor)):
                alarm.heard = [*alarm.heard, sensor]
        return not any(self._obstacles(memory, name, alarm, request.faults))

    def may_be_dismissed(
        self,
        memory: AlertMemory,
        name: str,
        alarm: AlertState,
        faults: Collection[str],
        silent: Mapping[str, bool],
    ) -> bool:
        """Say whether only silent sensors keep an alert up. `silent` is as for Sink.acknowledge."""
        causes, is_limit = self._causes(alarm), name in self._evidence.limits
        if alarm.low_since is None or is_limit:
            gone = [each for each in self._sensors if silent.get(each, each in memory.lost)]
            if not (causes and set(causes) <= set(gone)):
                return False
            self._evidence.lose(memory, gone)
            return is_limit or not self.has_new_evidence(memory, name)
        obstacles = dict(self._obstacles(memory, name, alarm, faults))
        return bool(obstacles) and all(
            silent.get(sensor, not by_value) or not (by_value or sensor in causes)
            for sensor, by_value in obstacles.items()
        )

    def has_new_evidence(self, memory: AlertMemory, name: str) -> bool:
        """Say whether any sensor that still reports speaks for an alert."""
        evidence = self._evidence
        return any(
            sensor not in memory.lost
            and (weight > ALARMING or evidence.is_worse(memory, name, sensor))
            for sensor, weight in evidence.weights(memory, name).items()
        )

    def _causes(self, alarm: AlertState) -> list[str]:
        return [each for each in self._sensors if alarm.causes is None or each in alarm.causes]

    def _denies(self, memory: AlertMemory, name: str, sensor: str) -> bool:
        evidence = self._evidence
        return evidence.is_extreme(memory, sensor) or evidence.is_alarming(memory, name, sensor)

    def _obstacles(
        self, memory: AlertMemory, name: str, alarm: AlertState, faults: Collection[str]
    ) -> Iterator[tuple[str, bool]]:
        """Yield each sensor that keeps up an alert of low risk, and whether by its values."""
        evidence, causes = self._evidence, self._causes(alarm)
        for sensor in self._sensors:
            unexplained, frozen, silent = (
                f"{sensor}:{kind}" in faults for kind in ("unexplained", "frozen", "silent")
            )
            doubted = sensor in causes and (
                unexplained or frozen or evidence.is_extreme(memory, sensor)
            )
            if doubted or evidence.is_worse(memory, name, sensor):
                yield sensor, True
            elif (sensor in alarm.heard and not (silent or frozen)) or self._drives:
                continue
            elif sensor in causes or self._speaks_for(memory, name, sensor):
                yield sensor, False

    def _speaks_for(self, memory: AlertMemory, name: str, sensor: str) -> bool:
        evidence = self._evidence
        return evidence.is_alarming(memory, name, sensor) and not evidence.is_extreme(
            memory, sensor
        )
