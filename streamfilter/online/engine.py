"""The live engine, which the daemon, `replay`, workers and Python streams all use."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from streamfilter.common.arrays import Array
from streamfilter.common.errors import Rejected, show, suggest
from streamfilter.kernels import logprob
from streamfilter.kernels.online import IMPOSSIBLE, NONE, SMOOTHED_STEP, SURPRISE, TS
from streamfilter.model.clocks import COAST
from streamfilter.model.hmm import Hmm
from streamfilter.model.holds import Segment
from streamfilter.model.transition import Estimate, Fields
from streamfilter.online.alerts import Alerts
from streamfilter.online.buffers import Buffers
from streamfilter.online.publishing import PublishPolicy
from streamfilter.online.queue import UpdateQueue
from streamfilter.online.reporters import reporters_of
from streamfilter.online.results import ResultMaker
from streamfilter.online.snapshot import decode_snapshot, restore_stream, save_stream
from streamfilter.online.timers import Timers
from streamfilter.stream.inputs import Kind
from streamfilter.stream.results import Alert, Distribution, Outcome
from streamfilter.stream.sequencer import Sequencer
from streamfilter.stream.sink import SHOWN, Request, Sink
from streamfilter.stream.state import StreamState
from streamfilter.stream.steps import Placement

Loader = Callable[[str], bytes | None]
_Reported = tuple[list[float], list[Distribution], Fields]


class FilterBank(Sink):
    """Give inputs to its `sequencer`, and `flush` to have their results.

    It does the arithmetic of many together. No result depends on when `flush` is called.
    """

    has_alerts = True

    def __init__(self, model: Hmm, load: Loader | None = None) -> None:
        """`load` returns the snapshot of a stream that is not in memory, if there is one."""
        self.model, self.sequencer = model, Sequencer(model, self)
        self.streams = self.sequencer.epochs.streams
        self.buffers, self.timers = Buffers(model), Timers(self.streams)
        self._alerts, self._policy = Alerts(model), PublishPolicy(model.spec.publish)
        self._make_results = ResultMaker(model, self._alerts, self._policy).make
        self._queue = UpdateQueue(model, self.buffers, self._make_results)
        self._reporters = reporters_of(model)
        self._load, self._prior = load, logprob.encode(model.prior)
        self._has_timers = model.has_timers
        self._touched: dict[str, StreamState] = {}  # the streams whose timers are to be set
        # For reporters: the values of the last update, COAST, or None after a prediction.
        self._last: Any = None
        self._latest: dict[str, _Reported] = {}  # for a stream to coast from

    def flush(self) -> list[Alert]:
        """Make the results of the inputs so far. Return the alerts raised or cleared."""
        self.complete()
        events, self._alerts.events = self._alerts.events, []
        return events

    def due(self, now: float, most: int) -> list[str]:
        """Return the streams that need a WAKE input, each once. `now` is as for their `due`."""
        self.complete()
        return self.timers.take(now, most)

    def snapshot(self, name: str) -> bytes:
        self.complete()
        state = self.streams[name]
        return save_stream(self.model, self.buffers.ring(state), state)

    def evict(self, name: str, keep_timer: bool = True) -> None:
        """Drop a stream from memory."""
        if name in self.streams:
            self.complete()
            self._latest.pop(name, None)
            state = self.streams.pop(name)
            self.buffers.release(state.row)
            self.timers.set(name, state.due if keep_timer else None)

    # What the sequencer calls

    def start(self, state: StreamState, belief: Array | None, now: float) -> None:
        state.row = self.buffers.claim()
        hidden = None if belief is None else logprob.encode(self.model.state_map.expand(belief))
        self.buffers.ring(state).fill(self._prior if hidden is None else hidden, (0.0, 0.0, now))

    def load(self, name: str, now: float) -> tuple[StreamState, bool] | None:
        if (stored := self._load(name) if self._load else None) is None:
            return None
        saved = decode_snapshot(stored)
        state, fits = saved.state, saved.states_fingerprint == self.model.states_fingerprint
        state.row = self.buffers.claim()
        self._alerts.drop(state, now, "config changed", keep=True)
        if not self._policy.interval:
            state.deferred = None
        if state.memory and saved.fingerprint != self.model.fingerprint:
            state.memory.values = {}  # they were parsed by other sensors
        if fits:
            restore_stream(self.model, self.buffers.ring(state), saved)
            self._queue.reach(self.buffers.ring(state).longest_move())
        return state, fits

    def end(self, state: StreamState, now: float, clearing: str | None) -> None:
        self.evict(state.name, keep_timer=False)
        if clearing:
            self._alerts.drop(state, now, clearing)

    def update(self, state: StreamState, placement: Placement, row: int) -> None:
        if self._reporters:
            if placement[0] == COAST:
                self._last = COAST
                return
            self._last = placement[2]
            self._latest.pop(state.name, None)
        self._queue.add(state, placement)

    def predict(self, state: StreamState, placement: Placement) -> None:
        self._queue.add(state, placement, looks=True)
        self._last = None

    def report(self, request: Request) -> None:
        if self._has_timers and request.fate != SHOWN:
            self._touched[request.state.name] = request.state
        if self._reporters:
            self._report_at_once(request)
        else:
            self._queue.requests.append(request)

    def acknowledge(
        self, state: StreamState | None, alert: str | None, silent: Mapping[str, bool], now: float
    ) -> None:
        self.complete()
        self._alerts.acknowledge(state, alert, silent, now)

    def postpone(self, state: StreamState, seconds: float) -> None:
        self.complete()
        self._alerts.shift(state, seconds, raised_too=False)
        self._policy.shift(state, seconds, sent_too=False)

    def rebase(self, state: StreamState, seconds: float) -> None:
        self.complete()
        self._alerts.shift(state, seconds, raised_too=True)
        self._policy.shift(state, seconds, sent_too=True)
        self.buffers.ring(state).slots[:, TS] += seconds

    def wake(self, state: StreamState, now: float, outcome: Outcome) -> None:
        self.complete()
        if result := self._policy.release(state, now):
            outcome.results.append(result)
            outcome.readings.append(None)
        self._set_timer(state)

    def complete(self) -> None:
        self._make_results(*self._queue.run())
        if self._touched:
            for state in self._touched.values():
                self._set_timer(state)
            self._touched.clear()

    # Results

    def _report_at_once(self, request: Request) -> None:
        """Reporters read a stream's ring, so they must run before the stream moves on."""
        state, values = request.state, self._last
        if values is not COAST:
            numbers, named, fields = latest = self._ask_reporters(request, values)
            if values is not None:
                self._latest[state.name] = latest
        else:
            if state.name not in self._latest:
                self.predict(state, (None, (), [None] * len(self.model.channels)))
                self._latest[state.name] = self._ask_reporters(request, None)
            numbers, named, fields = self._latest[state.name]
            numbers, fields = numbers.copy(), fields.copy()
            numbers[SURPRISE] = numbers[IMPOSSIBLE] = 0.0
            for reporter in self._reporters:
                reporter.coast(state.cursor, fields)
        request.fields |= fields
        self._make_results([request], [numbers], named)

    def _ask_reporters(self, request: Request, values: list[Any] | None) -> _Reported:
        self._queue.requests.append(request)
        _, [numbers], named = self._queue.run()
        state, (filtered, smoothed) = request.state, self._queue.distributions[0, :2]
        estimate = Estimate(
            request.ts, state.cursor, self.buffers.ring(state), values, bool(numbers[IMPOSSIBLE]),
            filtered, None if numbers[SMOOTHED_STEP] == NONE else smoothed,
        )  # fmt: skip
        fields: Fields = {"smoothed": {}, "predicted": {}}
        for reporter in self._reporters:
            reporter.report(estimate, fields)
        return numbers, named, fields

    def _set_timer(self, state: StreamState) -> None:
        due = self.sequencer.silence.due(state.pace) if state.pace else math.inf
        if state.deferred:
            due = min(due, self._policy.due(state))
        due += state.skew - state.host.stepped if state.host else state.skew
        state.due = due if due < math.inf else None
        self.timers.bring_forward(state.name, due)


class Engine:
    """A filter bank for each model."""

    def __init__(
        self, models: Mapping[str, Hmm], load: Callable[[str, str], bytes | None] | None = None
    ) -> None:
        """`load(model, stream)` returns the snapshot of a stream that is not in memory."""
        self.banks = {
            name: FilterBank(model, partial(load, name) if load else None)
            for name, model in models.items()
        }

    def take(self, kind: int, model: str, stream: str, data: Any, now: float) -> Outcome:
        """Apply one decoded input: a reading, an array of them, a command or a timer."""
        if bank := self.banks.get(model):
            return bank.sequencer.take(kind, stream, data, now)
        detail = f"no model is named {show(model)}. {suggest(model, self.banks)}"
        return Outcome(errors=[Rejected("unknown_model", detail)])

    def flush(self) -> list[Alert]:
        """Make the results of the inputs so far. Return the alerts raised or cleared."""
        return [event for bank in self.banks.values() for event in bank.flush()]

    def schedule(self, model: str, stream: str, due: float) -> None:
        """Set the timer of a stream that is not in memory, from its stored `due`."""
        if model in self.banks:
            self.banks[model].timers.bring_forward(stream, due)

    def due(self, now: float, most: int) -> list[tuple[str, str]]:
        """Return the (model, stream) pairs that need a WAKE input now, each once."""
        pairs: list[tuple[str, str]] = []
        for model, bank in self.banks.items():
            pairs += [(model, stream) for stream in bank.due(now, most - len(pairs))]
        return pairs


def compile_kernels(model: Hmm) -> None:
    """Compile every kernel that a live stream of the model needs."""
    trial = FilterBank(model)
    trial.sequencer.take(Kind.COMMAND, "", {"op": "reset"}, 0.0)
    # Some sensors call no kernel for a missing value, so each is given one that it could report.
    middle, rng = np.array([len(model.states) // 2]), np.random.default_rng(0)
    drawn = [channel.sample(middle, rng)[0] for channel in model.channels]
    trial.sequencer.take(Kind.READING, "", {k: v for each in drawn for k, v in each.items()}, 0.0)
    trial.flush()
    if model.holds:
        gap = [Segment(1.0, 1, [None] * len(model.channels))]
        model.push(logprob.encode(model.prior), (1.0,), gap)
