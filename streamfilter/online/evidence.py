"""Each sensor's latest values, and what they say for and against an alert."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.model.hmm import Hmm
from streamfilter.model.sensor import Channel, log_likelihoods
from streamfilter.model.sensors.numeric import ABOVE, BELOW, Scalar
from streamfilter.model.spec import Limit
from streamfilter.stream.results import Distribution
from streamfilter.stream.sink import Request
from streamfilter.stream.state import AlertMemory

VALUES_KEPT = 16
WORST_VALUE = 50.0  # the most, in nats, that one value can count against a state
STILL_ALARMING = 2.0  # a value that favours an alert by this many nats shows no recovery
PAST_WIDTHS = 2.0  # a value this far past the alert's states is worse than they are


def _allowed(channel: Channel, limit: Limit) -> tuple[Any, float, float]:
    """Return how to get the value that a limit is on, unless that is as reported; and its range."""
    low = -math.inf if limit.under is None else limit.under
    high = math.inf if limit.over is None else limit.over
    sensor = channel.sensor
    assert isinstance(sensor, Scalar)
    if sensor.transform not in ([], ["log"]):
        return channel.newest, low, high
    ends = sensor.ends()  # each means "that or beyond", so it is past any limit on its side
    if BELOW in ends and limit.under is not None:
        low = max(low, math.nextafter(ends[BELOW], math.inf))
    if ABOVE in ends and limit.over is not None:
        high = min(high, math.nextafter(ends[ABOVE], -math.inf))
    return None, low, high


class Evidence:
    def __init__(self, model: Hmm) -> None:
        self._model, self._holds = model, model.holds
        self._channels = {channel.name: channel for channel in model.channels}
        self._kept = [(c.name, VALUES_KEPT + c.depth) for c in model.channels]
        # For each alert on a probability: the states that would raise it, and that would clear it.
        self._sides: dict[str, tuple[Any, Any]] = {}
        for name, risk in model.risks.items():
            spec = model.spec.alerts[name]
            alarming, calm = risk >= min(spec.above, risk.max()), risk < spec.clears_under
            self._sides[name] = alarming, calm if calm.any() else risk == risk.min()
        self._limits = [
            (name, spec.when.sensor, *_allowed(self._channels[spec.when.sensor], spec.when))
            for name, spec in model.spec.alerts.items()
            if isinstance(spec.when, Limit)
        ]
        self._ranges = lru_cache(maxsize=None)(self._range)

    def note(self, memory: AlertMemory, request: Request, best: str, risks: Distribution) -> None:
        """Remember the values that a request brings, and the state that the stream is in."""
        lasted = memory.lasted = (memory.lasted + 1) % VALUES_KEPT if best == memory.best else 1
        if not lasted or not memory.best:
            specs = self._model.spec.alerts
            memory.origins |= {n: best for n, risk in risks.items() if risk < specs[n].clears_under}
        memory.best = best
        if (held := request.held) is not None:
            self._note_held(memory, held, request)
        memory.sampled = request.ts
        for (name, most), value in zip(self._kept, request.values or ()):
            if value is not None and value == value:
                if (values := memory.values.get(name)) is None:
                    memory.values[name] = [value]
                    continue
                values.append(value)
                if len(values) > most:
                    del values[0]

    def _note_held(self, memory: AlertMemory, held: list[Any], request: Request) -> None:
        """A held value counts as often as the belief has counted it. So does `then`."""
        assert self._holds
        every = self._holds.params.every
        samples = min(int(request.ts // every - memory.sampled // every), VALUES_KEPT)
        for place in self._holds.places:
            channel, value = self._model.channels[place], held[place]
            reported = request.values and request.values[place] is not None
            if value is not None and not (reported or channel.depth):
                values = memory.values.setdefault(channel.name, [])
                values += [value] * max(samples, values[-1:] != [value])
                del values[:-VALUES_KEPT]

    def speaking(self, request: Request) -> list[str]:
        """Return the sensors that a request has a value of, newly reported or held."""
        given = [values for values in (request.values, request.held) if values]
        pairs = (pair for values in given for pair in zip(self._channels, values))
        return [name for name, value in pairs if value is not None and value == value]

    def add_limits(self, memory: AlertMemory, risks: Distribution) -> None:
        """Give each alert on a limit the risk 1 or 0, if its sensor has a value."""
        for alert, sensor, newest, low, high in self._limits:
            if values := memory.values.get(sensor):
                value = newest(values) if newest else values[-1]
                if value == value:
                    risks[alert] = 0.0 if low <= value <= high else 1.0

    def cause(self, memory: AlertMemory, alert: str) -> Distribution:
        """Share out the evidence for an alert, against the state that the stream came from.

        A sensor's is the largest log likelihood ratio of any run of values that ends in its latest.
        """
        weights = {}
        for name, channel in self._channels.items():
            runs = self._log_likelihoods(memory, channel)[::-1].cumsum(axis=0)
            weights[name] = float(
                self._ratios(runs, alert, memory.origins.get(alert)).max(initial=0)
            )
        total = sum(weights.values()) or 1.0
        return {name: weight / total for name, weight in weights.items()}

    def is_alarming(self, memory: AlertMemory, alert: str, sensor: str) -> bool:
        """Say whether a sensor's latest value speaks for an alert, against the likeliest state."""
        latest = self._log_likelihoods(memory, self._channels[sensor])[-1:]
        return bool(self._ratios(latest, alert, memory.best).max(initial=0.0) > STILL_ALARMING)

    def is_extreme(self, memory: AlertMemory, alert: str, sensor: str) -> bool:
        """Say whether a sensor's latest value is beyond the model, or worse than an alert's."""
        if not (values := memory.values.get(sensor)):
            return False
        channel = self._channels[sensor]
        if (value := channel.newest(values)) != value:
            return False
        if isinstance(channel.sensor, Scalar):
            low, high = self._ranges(alert, sensor)
            return not low <= value <= high
        is_expected = self._model.value_tests[self._model.channels.index(channel)]
        return bool(is_expected and not is_expected(value))

    def _range(self, alert: str, name: str) -> tuple[float, float]:
        """A wide state can own the tail beyond a narrow one, so being expected is not enough."""
        sensor, space = self._channels[name].sensor, self._model.transition
        assert isinstance(sensor, Scalar)
        edges, limits = sensor.expected(space), sensor.limits()
        ends = {BELOW: edges[0], ABOVE: edges[-1]}
        (alarming, calm), means = self._sides[alert], sensor.moments(space)[0]
        for side in (BELOW, ABOVE) if alarming.any() else ():
            if (side * means[alarming]).max() > (side * means[calm]).max():
                past = (side * means + PAST_WIDTHS * sensor.widths(space))[alarming].max()
                # A value at the end of the range may be any distance past it.
                past = min(past, side * limits[side] - 1e-9 if side in limits else math.inf)
                resting = (side * means[calm]).max()
                ends[side] = side * min(side * ends[side], past if past > resting else math.inf)
        return float(ends[BELOW]), float(ends[ABOVE])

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


evidence_for = lru_cache(maxsize=64)(
    Evidence
)  # it has no state, and a program may open many streams
