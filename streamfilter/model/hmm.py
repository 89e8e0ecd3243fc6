"""One model, compiled from its part of the config."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from streamfilter.common import limits
from streamfilter.common.arrays import Array, Indices
from streamfilter.common.errors import SpecError, at, suggest
from streamfilter.common.schema import digest, distribution
from streamfilter.kernels import online, transfer
from streamfilter.kernels.chain import Chain, push_once
from streamfilter.model.clocks import Move
from streamfilter.model.holds import Gaps, Segment, holds_of
from streamfilter.model.sensor import FAULT_KEYS, FAULTS, Channel, Sensor
from streamfilter.model.spec import AlertSpec, FeedKeys, HmmSpec, Limit

RESERVED_KEYS = ("ts", "steps", "reading_id")
STALE = "stale"  # the alert that silence raises
LISTED_IN_FULL = 64
DEFAULT_TOP = 16
_REPORTING_KEYS = {
    *("predict", "lag", "buffer", "groups", "labels", "top", "path", "forecast", "shares"),
    *FeedKeys.model_fields,
}


class Hmm:
    """Raises SpecError if the keys do not fit together or a parameter is lacking.

    It never changes and has no scratch space, so any number of threads may use it at once.
    """

    def __init__(self, name: str, spec: HmmSpec) -> None:
        self.name, self.spec = name, spec
        self.transition = transition = spec.build_transition()
        self.states, self.state_map = transition.states, transition.state_map
        self.clock = transition.clock
        if spec.heartbeat not in (None, "off") and not self.clock.timed:
            raise SpecError("needs a model that keeps time. Give it a `period`.", "heartbeat")
        self.has_timers = self.clock.timed or spec.watched
        self.lag = transition.default_lag if spec.lag is None else spec.lag
        self.buffer = self._buffer()
        self.initial = self._initial()  # `prior` or `start`
        self.prior = self.state_map.expand(self.initial)
        self.channels = tuple(map(self._channel, spec.sensors))
        self.fields = tuple(dict.fromkeys(key for each in self.channels for key in each.fields))
        self.holds = holds_of(spec, self.channels, transition)
        # With held sensors, a move has room for a gap's transfer matrix.
        size, plain_width = transition.size, transition.move_width
        self.move_width = transfer.move_width(size) if self.holds else plain_width
        self.entry_width = online.ENTRY_HEAD + 2 * size + self.move_width
        # Late readings need the entry before the oldest, from which that one can be redone.
        self.slots = max(self.buffer + self.clock.timed, 2)
        self.stream_bytes = 8 * (self.buffer + 1) * self.entry_width
        if self.stream_bytes > limits.STREAM_BYTES:
            raise SpecError(
                f"would need {self.stream_bytes / 1e6:,.0f} MB for each stream, and the limit is "
                f"{limits.STREAM_BYTES / 1e6:,.0f} MB. Use fewer states, `lag` or `buffer`."
            )
        # Where a move costs its length, a longer gap cannot be crossed exactly in bounded time.
        self.longest_gap = (transition.most_steps or math.inf) * (spec.period or math.inf)
        self.horizon_names, horizons = transition.horizons(spec.predict)
        self.horizons = np.pad(horizons, ((0, 0), (0, self.move_width - plain_width)))
        self.groups = transition.groups() | {name: self._group(name) for name in spec.groups}
        # For each alert: each state's probability of being in its target, or of reaching it.
        alerts = spec.alerts.items()
        self.risks = {n: self._risk(n) for n, each in alerts if not isinstance(each.when, Limit)}
        self.stays = {n: self.members(n, "after") for n, each in alerts if each.after}
        # The sensor and the kind of each fault that can be raised, by its name as an alert.
        self.faults = {
            f"{each.name}:{kind}": (each.name, kind)
            for each in self.channels
            for kind in FAULTS
            if self._can_raise(each.sensor, kind)
        }
        self.alert_names = (*spec.alerts, *[STALE] * bool(spec.stale_after), *self.faults)
        for name, alert in alerts:
            with at("alerts", name):
                self._check_alert(name, alert)
        # The keys of a reading that each sensor, field or control stands for, by its name.
        self.reading_keys = {each.name: each.fields for each in self.channels}
        self.reading_keys |= {key: (key,) for key in self.fields + transition.controls}
        for index, source in enumerate(spec.sources):
            with at("sources", index):
                source.check_against(self.reading_keys)
        count = len(self.states)
        self.top = min(spec.top or (count if count <= LISTED_IN_FULL else DEFAULT_TOP), count)
        self.initial.flags.writeable = self.prior.flags.writeable = False
        self._frozen = True

    def __setattr__(self, name: str, value: object) -> None:
        if hasattr(self, "_frozen"):
            raise AttributeError("a model cannot be changed")
        super().__setattr__(name, value)

    @cached_property
    def state_index(self) -> dict[str, int]:
        return {state: index for index, state in enumerate(self.states)}

    @cached_property
    def fingerprint(self) -> str:
        """A short digest of everything that shapes a belief."""
        left_out: Any = dict.fromkeys(_REPORTING_KEYS, True) | {"sensors": {"__all__": FAULT_KEYS}}
        return digest(self.spec.model_dump(mode="json", exclude=left_out, exclude_defaults=True))

    @cached_property
    def states_fingerprint(self) -> str:
        return digest(self.transition.identity)

    def chain(self, longest: float) -> Chain:
        """Return the transition's chain, for moves of `move_width`."""
        chain = self.transition.chain(longest)
        return transfer.TransferChain(chain) if self.holds else chain

    def push(self, belief: Array, move: Move | Array, gap: Sequence[Segment] = ()) -> Array:
        """Return an encoded belief after a move, with the evidence of any held values on it."""
        padded, (out, spare) = np.zeros((1, self.move_width)), np.empty((2, len(belief)))
        padded[0, : len(move)] = move
        if gap:
            gaps = Gaps.of(self.channels, [(0, segment) for segment in gap])
            gaps.fold(self.transition, self.channels, padded)
        push_once(self.chain(move[0]), padded[0], np.ascontiguousarray(belief), out, spare)
        return np.asarray(out)

    def named(self, probabilities: Array) -> dict[str, float]:
        """Return every state in order or, if only the `top` are listed, those from the best."""
        if self.top == len(probabilities):
            return dict(zip(self.states, probabilities.tolist()))
        best = np.empty(self.top, np.int64)
        online.likeliest(probabilities, best)
        return {self.states[k]: p for k, p in zip(best.tolist(), probabilities[best].tolist())}

    def _initial(self) -> Array:
        if self.spec.prior is not None:
            self.spec.refuse_with("prior", "start")
        if key := self.spec.first_given("prior", "start"):
            return distribution(getattr(self.spec, key), self.states, "the list", key)
        return np.full(len(self.states), 1 / len(self.states))

    def _buffer(self) -> int:
        if self.spec.buffer is None:
            # Beyond the lag, entries serve only late readings and the path.
            roomy = self.clock.timed or self.spec.path
            return max(self.lag + 1, self.transition.default_buffer if roomy else 0)
        if self.spec.buffer <= self.lag:
            raise SpecError(f"is too short for a lag of {self.lag}. Use lag + 1 or more.", "buffer")
        return self.spec.buffer

    def _channel(self, name: str) -> Channel:
        with at("sensors", name):
            channel = Channel(name, self.spec.sensors[name], self.transition)
            for field in channel.fields:
                if field in RESERVED_KEYS + self.transition.controls:
                    raise SpecError(f"{field!r} has its own meaning in a reading. Use another key.")
        return channel

    def _group(self, name: str) -> Indices:
        members = self.spec.groups[name]
        for state in members:
            if state not in self.state_index:
                cure = suggest(state, self.states)
                raise SpecError(f"unknown state {state!r}. {cure}", "groups", name)
        return np.array(sorted({self.state_index[state] for state in members}), np.int64)

    def members(self, alert: str, key: str) -> Array:
        """Return 1 for each state that a key of an alert names, and 0 for the rest."""
        name, members = getattr(self.spec.alerts[alert], key), np.zeros(len(self.states))
        if name in self.groups:
            members[self.groups[name]] = 1.0
        elif name in self.states:
            members[self.states.index(name)] = 1.0
        else:
            cure = suggest(name, [*self.groups, *self.states])
            raise SpecError(
                f"{name!r} is neither a state nor a group. {cure}", "alerts", alert, key
            )
        return members

    def _risk(self, name: str) -> Array:
        target, within = self.members(name, "when"), self.spec.alerts[name].within
        if within is None or not target.any():
            return target
        with at("alerts", name, "within"):
            return self.transition.reaching(target > 0, within)

    def _check_alert(self, name: str, alert: AlertSpec) -> None:
        if name == STALE:
            raise SpecError("is the name of the alert that `stale_after` raises. Use another.")
        if name in self.faults:
            raise SpecError("is the name of a sensor's fault. Use another.")
        if name in self.risks and name in self.stays and alert.after == alert.when:
            raise SpecError("is the same as `when`. Name what comes before that.", "after")
        if isinstance(alert.when, Limit):
            sensors, sensor = self.spec.sensors, alert.when.sensor
            if sensor not in sensors:
                problem = f"the model has no sensor {sensor!r}. {suggest(sensor, sensors)}"
                raise SpecError(problem, "when", "sensor")
            if not sensors[sensor].scalar:
                problem = f"{sensor!r} is not a sensor of one number. Watch a state instead."
                raise SpecError(problem, "when", "sensor")

    def _can_raise(self, sensor: Sensor, kind: str) -> bool:
        if kind == "silent" and sensor.stale_after is None:
            speaks_by_silence = sensor.hold and sensor.hold.then is not None
            # A lone sensor's silence is the stream's, unless controls keep that alive.
            alone = len(self.channels) == 1 and not self.transition.controls
            return bool(self.spec.stale_after) and not (
                sensor.intermittent or speaks_by_silence or alone
            )
        if kind == "clock":
            return sensor.clock != "off" and self.spec.clock.use == "stamp"
        keys = {"silent": sensor.stale_after, "frozen": sensor.frozen_after}
        return keys.get(kind, sensor.unexplained) not in (None, "off")
