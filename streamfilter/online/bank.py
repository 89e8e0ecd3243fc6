"""A filter bank: the live beliefs of all of one model's streams."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from streamfilter.common.arrays import Array
from streamfilter.kernels import logprob
from streamfilter.kernels.online import FUSE, IMPOSSIBLE, LOOK, NONE, OPEN, SMOOTHED_STEP, SURPRISE
from streamfilter.model.clocks import COAST, Move
from streamfilter.model.gaps import Segment
from streamfilter.model.hmm import Hmm
from streamfilter.model.reporter import Estimate, Fields
from streamfilter.online import snapshot
from streamfilter.online.alerts import Alerts
from streamfilter.online.buffers import Buffers
from streamfilter.online.publishing import PublishPolicy
from streamfilter.online.queue import Reports, UpdateQueue
from streamfilter.online.reporters import reporters_of
from streamfilter.online.results import ResultMaker
from streamfilter.online.timers import Timers
from streamfilter.stream.results import Alert, Outcome
from streamfilter.stream.sequencer import Sequencer
from streamfilter.stream.sink import SHOWN, Request, Sink
from streamfilter.stream.state import StreamState
from streamfilter.stream.steps import Placement

Loader = Callable[[str], bytes | None]


class FilterBank(Sink):
    """Give inputs to its `sequencer`, and `flush` to have their results.

    It does the arithmetic of many together. No result depends on when `flush` is called.
    """

    has_alerts = True

    def __init__(self, model: Hmm, load: Loader | None = None) -> None:
        """`load` returns the snapshot of a stream that is not in memory, if there is one."""
        self.model, self.sequencer = model, Sequencer(model, self)
        self.streams = self.sequencer.streams
        self.buffers, self.timers = Buffers(model), Timers(self.streams)
        self._alerts, self._policy = Alerts(model), PublishPolicy(model.spec.publish)
        self._queue, self._reporters = UpdateQueue(model, self.buffers), reporters_of(model)
        self._results = ResultMaker(model, self._alerts, self._policy)
        self._load, self._prior = load, logprob.encode(model.prior)
        self._has_timers = model.spec.watched or model.clock.timed
        self._requests: list[Request] = []
        self._touched: dict[str, StreamState] = {}  # the streams whose timers are to be set
        # For reporters: the values of the last update, COAST, or None after a prediction.
        self._last: Any = None
        self._latest: dict[str, tuple[Reports, Fields]] = {}  # for a stream to coast from

    def flush(self) -> list[Alert]:
        """Make the results of the inputs so far. Return the alerts raised or cleared."""
        self.complete()
        events, self._alerts.events = self._alerts.events, []
        return events

    def due(self, now: float, most: int) -> list[str]:
        """Return the streams that need a WAKE input now, each once."""
        self.complete()
        return self.timers.take(now, most)

    def snapshot(self, name: str) -> bytes:
        self.complete()
        state = self.streams[name]
        return snapshot.save(self.model, self.buffers.ring(state), state)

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
        saved = snapshot.decode(stored)
        state, fits = saved.state, saved.states_fingerprint == self.model.states_fingerprint
        state.row = self.buffers.claim()
        self._alerts.drop(state, now, "config changed", keep=True)
        if not self._policy.interval:
            state.deferred = None
        if fits:
            snapshot.restore(self.model, self.buffers.ring(state), saved)
            self._queue.reach(self.buffers.ring(state).longest_move())
        return state, fits

    def end(self, state: StreamState, now: float, clearing: str | None) -> None:
        self.evict(state.name, keep_timer=False)
        if clearing:
            self._alerts.drop(state, now, clearing)

    def update(self, state: StreamState, placement: Placement, row: int) -> None:
        move, gap, values = placement
        if move == COAST:
            self._last = COAST
            return
        if not self._queue.room:
            self._run()
        self._queue.add(OPEN if move else FUSE, state, move, gap, values)
        if self._reporters:
            self._last = values
            self._latest.pop(state.name, None)

    def predict(self, state: StreamState, move: Move | None, gap: Sequence[Segment]) -> None:
        if not self._queue.room:
            self._run()
        self._queue.add(LOOK, state, move, gap, None)
        self._last = None

    def report(self, request: Request) -> None:
        if self._has_timers and request.fate != SHOWN:
            self._touched[request.state.name] = request.state
        if self._reporters:
            self._report_at_once(request)
        else:
            self._queue.report()
            self._requests.append(request)

    def acknowledge(self, state: StreamState | None, alert: str | None) -> None:
        self.complete()
        self._alerts.acknowledge(state, alert)

    def wake(self, state: StreamState, now: float, outcome: Outcome) -> None:
        self.complete()
        if result := self._policy.release(state, now):
            outcome.results.append(result)
            outcome.readings.append(None)
        self._set_timer(state)

    def complete(self) -> None:
        self._run()
        if self._touched:
            for state in self._touched.values():
                self._set_timer(state)
            self._touched.clear()

    # Results

    def _run(self) -> None:
        requests, self._requests = self._requests, []
        self._results.make(requests, self._queue.run())

    def _report_at_once(self, request: Request) -> None:
        """Reporters read a stream's ring, so they must run before the stream moves on."""
        state, values = request.state, self._last
        if values is not COAST:
            reports, fields = latest = self._ask_reporters(request, values)
            if values is not None:
                self._latest[state.name] = latest
        else:
            if state.name not in self._latest:
                self.predict(state, None, ())
                self._latest[state.name] = self._ask_reporters(request, None)
            ([numbers], named), fields = self._latest[state.name]
            reports, fields = ([numbers.copy()], named), fields.copy()
            reports[0][0][SURPRISE] = reports[0][0][IMPOSSIBLE] = 0.0
            for reporter in self._reporters:
                reporter.coast(state.cursor, fields)
        request.fields |= fields
        self._results.make([request], reports)

    def _ask_reporters(self, request: Request, values: list[Any] | None) -> tuple[Reports, Fields]:
        self._queue.report()
        state, reports = request.state, self._queue.run()
        [numbers], (filtered, smoothed) = reports[0], self._queue.distributions[0, :2]
        estimate = Estimate(
            request.ts, state.cursor, self.buffers.ring(state), values, bool(numbers[IMPOSSIBLE]),
            filtered, None if numbers[SMOOTHED_STEP] == NONE else smoothed,
        )  # fmt: skip
        fields: Fields = {"smoothed": {}, "predicted": {}}
        for reporter in self._reporters:
            reporter.report(estimate, fields)
        return reports, fields

    def _set_timer(self, state: StreamState) -> None:
        due = self.sequencer.silence.due(state.pace) if state.pace else math.inf
        if state.deferred:
            due = min(due, self._policy.due(state))
        state.due = due if due < math.inf else None
        self.timers.bring_forward(state.name, due)
