"""Each sensor's latest values, and what they say for and against an alert."""

import math
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np

from streamfilter.common.arrays import Array, Mask
from streamfilter.model.hmm import Hmm
from streamfilter.model.sensor import Channel, log_likelihoods
from streamfilter.model.sensors.numeric import ABOVE, BELOW, Numeric, Scalar
from streamfilter.model.spec import Limit
from streamfilter.model.stamps import FUTURE_SECONDS
from streamfilter.stream.results import Distribution
from streamfilter.stream.sink import Request
from streamfilter.stream.state import AlertMemory

VALUES_KEPT = 16
# In nats.
WORST_VALUE = 50.0  # the most that one value can count against a state
ALARMING = 2.0  # evidence of this weight speaks for an alert
REASSURING = 0.5  # a value that no state expects must count this much against one
PAST_WIDTHS = 2.0  # a value this far past an alert's states, or within a limit, is clearly so


class LimitCheck:
    """An alert on a sensor's value. That is as reported, but for a `diff` or an `abs`."""

    def __init__(self, model: Hmm, limit: Limit) -> None:
        (self._channel,) = (each for each in model.channels if each.name == limit.sensor)
        sensor, self.sensor = self._channel.sensor, limit.sensor
        assert isinstance(sensor, Scalar)
        self._logged = sensor.transform[-1:] == ["log"]
        self.steps = sensor.transform[: len(sensor.transform) - self._logged]
        self.low = -math.inf if limit.under is None else limit.under
        self.high = math.inf if limit.over is None else limit.over
        ends = sensor.ends()  # each means "that or beyond", so it is past any limit on its side
        if BELOW in ends and limit.under is not None:
            self.low = max(self.low, math.nextafter(ends[BELOW], math.inf))
        if ABOVE in ends and limit.over is not None:
            self.high = min(self.high, math.nextafter(ends[ABOVE], -math.inf))
        self._margin = PAST_WIDTHS * float(sensor.widths(model.transition).min())
        self._edges = sensor.expected(model.transition) if self._channel.value_test else None

    def value(self, values: list[Any]) -> float:
        return float(self._channel.newest(values, self.steps))

    def is_well_within(self, values: list[Any]) -> bool:
        value = self.value(values)
        margin = abs(value) * min(self._margin, 0.5) if self._logged else self._margin
        return self.low + margin <= value <= self.high - margin

    def has_flipped(self, values: list[Any]) -> bool:
        """Say whether a value is beyond the model on a side with no limit, as error codes are."""
        if self._edges is None:
            return False
        value = self._channel.newest(values)
        too_low, too_high = value < self._edges[0], value > self._edges[-1]
        return bool((too_low and self.low == -math.inf) or (too_high and self.high == math.inf))


class Evidence:
    def __init__(self, model: Hmm) -> None:
        self._model, self._holds, specs = model, model.holds, model.spec.alerts
        self._channels = {channel.name: channel for channel in model.channels}
        self._kept = [(c.name, VALUES_KEPT + c.depth) for c in model.channels]
        self.limits = {
            n: LimitCheck(model, s.when) for n, s in specs.items() if isinstance(s.when, Limit)
        }
        # For each alert on a probability: the states that would raise it, and that would clear it.
        self._sides: dict[str, tuple[Mask, Mask]] = {}
        for name, risk in model.risks.items():
            alarming = risk >= min(specs[name].above, risk.max())
            calm = risk < specs[name].clears_under
            self._sides[name] = alarming, calm if calm.any() else risk == risk.min()
        self._bounds = lru_cache(maxsize=None)(self._find_bounds)

    # Remembering

    def note(self, memory: AlertMemory, request: Request, best: str, risks: Distribution) -> None:
        """Remember the values that a request brings, and the state that the stream is in."""
        lasted = memory.lasted = (memory.lasted + 1) % VALUES_KEPT if best == memory.best else 1
        if not lasted or not memory.best:
            specs = self._model.spec.alerts
            memory.origins |= {n: best for n, risk in risks.items() if risk < specs[n].clears_under}
        memory.best = best
        if (held := request.held) is not None:
            self._note_held(memory, held, request)
        if not memory.newest - FUTURE_SECONDS < request.ts < memory.newest:
            memory.newest = request.ts
        for (name, most), value in zip(self._kept, request.values or ()):
            if value is None:
                continue
            if value != value:
                self.lose(memory, [name])
            elif (values := memory.values.get(name)) is None:
                memory.values[name] = [value]
            else:
                values.append(value)
                if len(values) > most:
                    del values[0]
        if memory.lost:
            speaking = self.speaking(request)
            memory.lost = [name for name in memory.lost if name not in speaking]

    def _note_held(self, memory: AlertMemory, held: list[Any], request: Request) -> None:
        """A held value counts as often as the belief has counted it. So does `then`."""
        assert self._holds
        every = self._holds.params.every
        samples = min(int(request.ts // every - memory.newest // every), VALUES_KEPT)
        for place in self._holds.places:
            channel, value = self._model.channels[place], held[place]
            reported = request.values and request.values[place] is not None
            if value is None:
                self.lose(memory, [channel.name])
            elif not (reported or channel.depth):
                values = memory.values.setdefault(channel.name, [])
                values += [value] * max(samples, values[-1:] != [value])
                del values[:-VALUES_KEPT]

    def lose(self, memory: AlertMemory, sensors: Iterable[str]) -> None:
        memory.lost += [each for each in sensors if each not in memory.lost]

    def speaking(self, request: Request) -> list[str]:
        """Return the sensors that a request has a value of, newly reported or held."""
        given = [values for values in (request.values, request.held) if values]
        pairs = (pair for values in given for pair in zip(self._channels, values))
        return [name for name, value in pairs if value is not None and value == value]

    # Weighing

    def add_limits(self, memory: AlertMemory, risks: Distribution) -> None:
        """Give each alert on a limit the risk 1 or 0, if its sensor has a value."""
        for alert, limit in self.limits.items():
            if values := memory.values.get(limit.sensor):
                value = limit.value(values) if limit.steps else values[-1]
                if value == value:
                    risks[alert] = 0.0 if limit.low <= value <= limit.high else 1.0

    def has_flipped(self, memory: AlertMemory, alert: str) -> bool:
        limit = self.limits.get(alert)
        return bool(limit and limit.has_flipped(memory.values[limit.sensor]))

    def weights(self, memory: AlertMemory, alert: str) -> dict[str, float]:
        """Return each sensor's evidence for an alert, against the state that the stream came from.

        That is the largest log likelihood ratio of any run of values that ends in its latest.
        """
        origin, weights = memory.origins.get(alert), {}
        for name, channel in self._channels.items():
            runs = self._log_likelihoods(memory, channel)[::-1].cumsum(axis=0)
            weights[name] = float(self._ratios(runs, alert, origin).max(initial=0.0))
        return weights

    def is_alarming(self, memory: AlertMemory, alert: str, sensor: str) -> bool:
        """Say whether a sensor's latest value speaks for an alert, against the likeliest state."""
        if not (values := memory.values.get(sensor)):
            return False
        channel = self._channels[sensor]
        [ratio] = self._ratios(self._log_likelihoods(memory, channel)[-1:], alert, memory.best)
        return bool(ratio > (ALARMING if channel.is_expected(values) else -REASSURING))

    def is_worse(self, memory: AlertMemory, alert: str, sensor: str) -> bool:
        """Say whether a sensor's latest value lies past an alert's own states.

        A wide state can own the tail beyond a narrow one, so the belief may not show it.
        """
        values, channel = memory.values.get(sensor), self._channels[sensor]
        if not (values and isinstance(channel.sensor, Numeric)):
            return False
        value, (low, high) = np.array(channel.newest(values), float), self._bounds(alert, sensor)
        return bool(((value < low) | (value > high)).any())

    def is_extreme(self, memory: AlertMemory, sensor: str) -> bool:
        """Say whether no state expects a sensor's latest value, unless it is just between two."""
        values, channel = memory.values.get(sensor), self._channels[sensor]
        if not values or channel.is_expected(values):
            return False
        if not isinstance(channel.sensor, Scalar):
            return True
        space, value = self._model.transition, channel.newest(values)
        edges, margin = channel.sensor.expected(space), channel.sensor.widths(space).min()
        near = min(abs(value - edge) for edge in edges) <= PAST_WIDTHS * margin
        return not (near and edges[0] <= value <= edges[-1])

    def _find_bounds(self, alert: str, name: str) -> tuple[Array, Array]:
        sensor, space = self._channels[name].sensor, self._model.transition
        assert isinstance(sensor, Numeric)
        (alarming, calm), means = self._sides[alert], sensor.moments(space)[0]
        limits, bounds = sensor.limits() if isinstance(sensor, Scalar) else {}, []
        for side in (BELOW, ABOVE):
            resting, outward = (side * means[calm]).max(axis=0), side * means[alarming]
            past = (outward + PAST_WIDTHS * sensor.widths(space)[alarming]).max(axis=0)
            # A value at the end of the range may be any distance past it.
            past = np.minimum(past, side * limits.get(side, side * math.inf) - 1e-9)
            outermost = (outward.max(axis=0) > resting) & (past > resting)
            bounds.append(side * np.where(outermost, past, math.inf))
        return bounds[0], bounds[1]

    def _log_likelihoods(self, memory: AlertMemory, channel: Channel) -> Array:
        """Return (values, states), each row counted from its likeliest state."""
        values, count = memory.values.get(channel.name, []), len(self._model.states)
        if not values:
            return np.zeros((0, count))
        prepared = channel.transform_column(channel.sensor.pack(values), np.array([0, len(values)]))
        logs = np.nan_to_num(log_likelihoods([channel], [prepared], len(values), count))
        return np.asarray(np.maximum(logs - logs.max(axis=1, keepdims=True), -WORST_VALUE))

    def _ratios(self, logs: Array, alert: str, rival: str | None) -> Array:
        """Return how far each row favours an alert over a state, or else over every calm one."""
        alarming, calm = self._sides[alert]
        # A cell of a grid is too small a thing to have come from.
        index = None if self._model.spec.grid else self._model.state_index.get(rival or "")
        against = logs[:, index] if index is not None and calm[index] else logs[:, calm].max(axis=1)
        return np.asarray(logs[:, alarming].max(axis=1) - against)


evidence_for = lru_cache(maxsize=64)(Evidence)  # it has no state, and streams may be many
