"""The engine made durable: every input is journalled first, and streams are saved in turn.

The caller takes one batch at a time through `commit` and `process`, publishes the report, waits
until the broker confirms it, and calls `confirm`. Snapshots are taken only then, so whatever is
unconfirmed at a crash can be computed again from the journal.
"""

import logging
import sys
import time
from collections.abc import Iterator, Mapping
from itertools import islice, takewhile

import msgspec

from streamfilter.common.errors import Failure, Rejected
from streamfilter.common.payload import decode
from streamfilter.config.load import build_models
from streamfilter.config.schema import ConfigSpec
from streamfilter.model.hmm import Hmm
from streamfilter.online.engine import Engine
from streamfilter.service.recorder import Recorder
from streamfilter.service.reports import Handled, Report
from streamfilter.service.stats import Contained, Stats
from streamfilter.service.store.base import Changes, Saved, Store, StoreError, sealed, unsealed
from streamfilter.service.store.cache import StreamCache
from streamfilter.service.store.journal import Batch, Journal, Position
from streamfilter.stream.inputs import REFUSED, Input, Key, Kind, refused
from streamfilter.stream.interruptions import news_for
from streamfilter.stream.results import Alert, Outcome
from streamfilter.stream.state import HostTime

log = logging.getLogger(__name__)
# Streams saved or evicted at a time, unless a batch touched more. It bounds the pause.
SLICE = 32
_encode = msgspec.json.Encoder().encode


class Processor:
    def __init__(self, store: Store, position: Position, stats: Stats) -> None:
        self.store, self._stats = store, stats
        self.journal = Journal(store, position)
        self._epoch_floor = int(store.metadata("epoch_floor") or 0)
        self._unconfirmed: Report | None = None
        self._faulted = False
        self._arrivals: list[Key] = []  # new streams, until their batch shows that they exist

    def recover(self, spec: ConfigSpec, models: Mapping[str, Hmm]) -> Report | None:
        """Replay the journal under the models it was written with. Return what is unconfirmed.

        Once that is confirmed, `adopt` the config.
        """
        stored = self.store.metadata("models")
        if stored not in (None, _models_json(spec)) and self.store.batches():
            models = _stored_models(stored)
        self._start_engine(spec, models)
        saved_at: dict[Key, int] = {}
        for batch in self.journal.replay():
            self._prefetch(batch.inputs)
            for each in batch.inputs:
                key = (each.model, each.stream)
                if each.kind != REFUSED and each.model in models:
                    if key not in saved_at:
                        saved_at[key] = self.store.saved_at(*key) or 0
                    if key not in self.cache.resident and saved_at[key] < self.journal.last:
                        self._enter(key, batch.now, new=not saved_at[key])
            last = self.journal.last
            batch.inputs = [i for i in batch.inputs if saved_at.get((i.model, i.stream), 0) < last]
            self._epoch_floor = max(self._epoch_floor, batch.epoch_floor)
            report = self._run(batch)
            if last > self.journal.confirmed:
                self._unconfirmed, final = report, batch
        if self._unconfirmed and self._recorder and final.recording:
            self._recorder.write(final.recording, self._unconfirmed)
        return self._unconfirmed

    def adopt(self, spec: ConfigSpec, models: Mapping[str, Hmm]) -> None:
        """Switch to a config. Each stream meets its new model when it is next loaded."""
        models_json = _models_json(spec)
        if (
            models_json != self.store.metadata("models")
            or spec != self._spec
            or models is not self.models
        ):
            self._announce_changes(models)
            self.save_all({"models": models_json})
            self._start_engine(spec, models)

    def commit(self, inputs: list[Input], receipt: bytes, now: float) -> Batch:
        self._prefetch(inputs)
        resident, sizes = self.cache.resident, self.cache.sizes
        for index, each in enumerate(inputs):
            key = (each.model, each.stream)
            if each.kind == REFUSED:
                continue
            if key in resident:
                resident[key] = now
                resident.move_to_end(key)
            elif each.model in sizes:
                try:
                    self._enter(key, now, new=self.cache.admit(key))
                except Rejected as error:
                    inputs[index] = refused(*key, error)
        place = self._recorder.next_place() if self._recorder else None
        self.journal.alive = now
        batch = Batch(now, inputs, self._epoch_floor, receipt, place, self.journal.host)
        self.journal.append(batch)
        return batch

    def process(self, batch: Batch) -> Report:
        report = self._unconfirmed = self._run(batch)
        if self._recorder and batch.recording:
            self._recorder.write(batch.recording, report)
        self._count(report)
        return report

    def confirm(self, now: float, idle: bool = False) -> None:
        """Note that the last report has reached the broker, and do a slice of the saving."""
        report, self._unconfirmed = self._unconfirmed, None
        if report and report.forgotten:
            self._erase(report.forgotten)
        journal, most = self.journal, max(SLICE, len(report.handled) if report else 0)
        overdue = journal.overdue()
        lagging = takewhile(lambda item: item[1] < overdue, journal.unsaved.items())
        leaving = list(self.cache.surplus(now, 8 * SLICE if idle else SLICE))
        saved = self._snapshots([key for key, _ in islice(lagging, most)] + leaving)
        trim = journal.due_for_trimming()
        # An alert is marked as confirmed at once, so that a restart does not repeat it.
        mark = (idle or (report and report.events)) and journal.confirmed < journal.last
        if saved or trim or mark:
            journal.checkpoint(Changes(saved=saved), trim)
        for key in leaving:
            self.engine.banks[key[0]].evict(key[1])
            self.cache.leave(key)
        if leaving and idle:
            for bank in self.engine.banks.values():
                bank.buffers.shrink(bank.streams.values())

    def wakes(self, now: float, most: int) -> list[Input]:
        stepped = self.journal.host.stepped if self.journal.host else 0.0
        return [Input(Kind.WAKE, *key, b"") for key in self.engine.due(now - stepped, most)]

    def note_outage(self, seconds: float, until: float) -> None:
        """Each stream is told of it before its next input, as it is of a step of the clock."""
        host = self.journal.host or HostTime()
        self.journal.host = HostTime(host.unheard + seconds, until, host.stepped)

    def note_clock_step(self, seconds: float) -> None:
        way = "forward" if seconds > 0 else "back"
        log.warning(
            "the machine's clock has stepped %s by %.1f s; timers run on", way, abs(seconds)
        )
        host = self.journal.host or HostTime()
        self.journal.host = HostTime(host.unheard, host.until + seconds, host.stepped + seconds)

    def save_all(self, metadata: dict[str, bytes] | None = None) -> None:
        """Empty the journal into snapshots. Nothing may be unconfirmed."""
        while len(self.journal.unsaved) > 32 * SLICE:
            some = list(islice(self.journal.unsaved, 32 * SLICE))
            self.journal.checkpoint(Changes(saved=self._snapshots(some)), trim=False)
        saved = self._snapshots(list(self.journal.unsaved))
        self.journal.checkpoint(Changes(saved=saved, metadata=metadata or {}), trim=True)

    def snapshot(self, model: str, stream: str) -> bytes | None:
        """Return a stream as it stands, in memory or not, without disturbing it."""
        bank = self.engine.banks.get(model)
        if bank and stream in bank.streams:
            return bank.snapshot(stream)
        return (
            self._load(model, stream)
            if bank and stream not in bank.sequencer.epochs.forgotten
            else None
        )

    def streams(self) -> Iterator[Key]:
        """Yield every stream once, in memory or not. Batches may come between two of them."""
        resident = dict.fromkeys(self.cache.resident)
        yield from resident
        for model in self.models:
            after = ""
            while page := self.store.names(model, after, 8 * SLICE):
                yield from ((model, name) for name in page if (model, name) not in resident)
                after = page[-1]

    def _start_engine(self, spec: ConfigSpec, models: Mapping[str, Hmm]) -> None:
        self._spec, self.models = spec, models
        self.engine = Engine(models, self._load)
        self.cache = StreamCache(self.store, models, spec.limits)
        self._recorder = Recorder(spec.record) if spec.record else None
        for model, stream, due in self.store.timers():
            self.engine.schedule(model, stream, due)

    def _prefetch(self, inputs: list[Input]) -> None:
        keys = ((each.model, each.stream) for each in inputs if each.kind != REFUSED)
        self.store.prefetch(k for k in keys if k not in self.cache.resident and k[0] in self.models)

    def _load(self, model: str, stream: str) -> bytes | None:
        stored = self.store.load(model, stream)
        return stored and unsealed(stored, f"the stream {model}/{stream}")

    def _enter(self, key: Key, now: float, new: bool) -> None:
        self.cache.enter((sys.intern(key[0]), key[1]), now, new)  # one name for all its streams
        if new:
            self._arrivals.append(key)

    def _run(self, batch: Batch) -> Report:
        started = time.process_time()
        banks, unsaved, number = self.engine.banks, self.journal.unsaved, self.journal.last
        for bank in banks.values():
            bank.sequencer.epochs.floor, bank.sequencer.epochs.host = batch.epoch_floor, batch.host
        inputs = self._with_news(batch, batch.host) if batch.host else batch.inputs
        handled = [self._take(each, each.arrived or batch.now) for each in inputs]
        events = self._flush(handled, batch.now)
        for each in batch.inputs:
            if each.kind != REFUSED and each.model in banks:
                unsaved.setdefault((sys.intern(each.model), each.stream), number)
        for model, stream in self._arrivals:
            epochs = banks[model].sequencer.epochs
            if stream not in epochs.streams and stream not in epochs.forgotten:
                del unsaved[model, stream]
                self.cache.leave((model, stream), for_good=True)
        self._arrivals.clear()
        self.journal.charge(time.process_time() - started)
        forgotten = [
            (model, name)
            for model, bank in banks.items()
            for name in bank.sequencer.epochs.forgotten
        ]
        return Report(batch.now, handled, events, forgotten)

    def _with_news(self, batch: Batch, host: HostTime) -> Iterator[Input]:
        """Yield a batch's inputs, each after the outages and clock steps that its stream missed."""
        banks, new = self.engine.banks, set(self._arrivals)
        for each in batch.inputs:
            if each.kind != REFUSED and (bank := banks.get(each.model)):
                now, state = each.arrived or batch.now, bank.streams.get(each.stream)
                if state is None and (each.model, each.stream) not in new:
                    with Contained(self._stats, "load a stream"):
                        state = bank.sequencer.epochs.find(each.stream, now)
                if state and (state.host is not host or each.kind == Kind.COMMAND):
                    for kind, data in news_for(bank.model, state, host, each.kind, now):
                        yield Input(kind, each.model, each.stream, _encode(data), each.arrived)
            yield each

    def _take(self, source: Input, now: float) -> Handled:
        try:
            if source.kind == REFUSED:
                raise Rejected(*source.payload.decode().split(" ", 1))
            data = None if source.kind == Kind.WAKE else decode(source.payload)
            outcome = self.engine.take(source.kind, source.model, source.stream, data, now)
            return Handled(source, data, outcome)
        except Rejected as error:
            return Handled(source, None, Outcome(errors=[Rejected(error.kind, error.detail)]))
        except Failure:
            raise
        except Exception as error:
            # The input is in the journal, so letting this out would stop every restart too.
            log.exception("could not process an input for the model %r", source.model)
            self._faulted = True
            return Handled(
                source, None, Outcome(errors=[Rejected("internal", type(error).__name__)])
            )

    def _flush(self, handled: list[Handled], now: float) -> list[Alert]:
        """Make the results. After a fault of ours, the streams left undone start afresh."""
        events: list[Alert] = []
        for bank in self.engine.banks.values():
            with Contained(self._stats, "fill in results") as attempt:
                events += bank.flush()
            self._faulted |= attempt.failed
        for each in handled if self._faulted else ():
            if len(each.outcome.results) < len(each.outcome.readings):
                each.outcome = Outcome(errors=[Rejected("internal", "the stream starts afresh")])
                bank = self.engine.banks[each.input.model]
                with Contained(self._stats, "restart a stream"):
                    bank.sequencer.epochs.restart(each.input.stream, now, "internal error")
        self._faulted = False
        return events

    def _count(self, report: Report) -> None:
        stats = self._stats
        stats.batches += 1
        for each in report.handled:
            if each.outcome.results:
                stats.results[each.input.model] += len(each.outcome.results)
            for error in each.outcome.errors:
                stats.rejected[error.kind] += 1
        for event in report.events:
            fault = self.models[event.model].faults.get(event.alert)
            if fault and event.event == "raised":
                stats.faults_raised[(event.model, *fault)] += 1
        for bank in self.engine.banks.values():
            stats.duplicates += bank.sequencer.duplicates
            bank.sequencer.duplicates = 0

    def _snapshots(self, keys: list[Key]) -> list[Saved]:
        saved = []
        for model, stream in keys:
            bank = self.engine.banks[model]
            if self.journal.unsaved.pop((model, stream), None) and stream in bank.streams:
                snapshot, due = sealed(bank.snapshot(stream)), bank.streams[stream].due
                saved.append(Saved(model, stream, self.journal.last, due, snapshot))
        return saved

    def _erase(self, keys: list[Key]) -> None:
        """Remove every trace of forgotten streams. One that has started again is saved anew."""
        changes = Changes(self.journal.without(set(keys)), self._snapshots(keys), erased=keys)
        for model, stream in keys:
            bank = self.engine.banks[model]
            self._epoch_floor = max(self._epoch_floor, bank.sequencer.epochs.forgotten.pop(stream))
            if stream not in bank.streams:
                self.cache.leave((model, stream), for_good=True)
        changes.metadata["epoch_floor"] = b"%d" % self._epoch_floor
        self.journal.checkpoint(changes, trim=False)

    def _announce_changes(self, models: Mapping[str, Hmm]) -> None:
        for name, model in models.items():
            old = self.models.get(name)
            if old and old.states_fingerprint != model.states_fingerprint:
                log.warning("the states of %s have changed: its streams start new epochs", name)
            elif old and old.fingerprint != model.fingerprint:
                log.info("%s is now %s: its streams keep their beliefs", name, model.fingerprint)


def _models_json(spec: ConfigSpec) -> bytes:
    return spec.model_dump_json(include={"models"}, exclude_unset=True, by_alias=True).encode()


def _stored_models(models_json: bytes) -> dict[str, Hmm]:
    try:
        return build_models(ConfigSpec.model_validate_json(models_json))
    except ValueError as error:
        raise StoreError(
            f"the journal was written under a config that no longer loads ({error}). "
            "Put back the files that it named, start and stop once, then change them."
        ) from None
