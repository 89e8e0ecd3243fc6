"""What one host knows of its streams: fed by its reports, and asked by every host's pages."""

import asyncio
import logging
import time
from collections import Counter, deque
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct

from streamfilter.common.errors import Failure, Rejected
from streamfilter.online.copy import StreamCopy, warm
from streamfilter.robot.lattice import lattice_of
from streamfilter.service.host import Host
from streamfilter.service.reports import Handled, Report
from streamfilter.service.stats import Fault
from streamfilter.service.throttle import Throttle
from streamfilter.stream.device_clocks import heard_at
from streamfilter.stream.inputs import REFUSED, Input, Key, Kind, publishable
from streamfilter.web.index import Page, Query, StreamIndex, merged
from streamfilter.web.pacer import Pacer, once_in_a_thread
from streamfilter.web.views.grid import place_view
from streamfilter.web.views.history import Point, RecentHistory
from streamfilter.web.views.timeline import timeline

log = logging.getLogger(__name__)

REJECTIONS = 50
PAYLOAD_SHOWN = 200
WATCH_SECONDS, MOST_WATCHED = 30.0, 64
MOST_WITH_HISTORY = 5000  # with more streams than this, only the watched ones keep their past
SURVEY_SLICE_SECONDS, RETRY_SECONDS = 0.003, 5.0


class StreamQuestion(Struct, tag=True, forbid_unknown_fields=True):
    model: str
    stream: str


class CommandQuestion(Struct, tag=True):
    """Would this command be refused?"""

    model: str
    stream: str
    command: Any


class RejectionsQuestion(Struct, tag=True):
    pass


Question = Query | StreamQuestion | CommandQuestion | RejectionsQuestion


@dataclass
class Watched:
    """A stream that someone has open."""

    until: float
    results: int = 0
    view: bytes = b""
    viewed: int = -1  # what `results` was when the view was made


class Monitor:
    def __init__(self, host: Host, pacer: Pacer) -> None:
        self._host, self._pacer = host, pacer
        self._setup, self._generation = host.setup, host.generation
        self._indexes = {name: StreamIndex(name) for name in self._setup.models}
        self._history = RecentHistory()
        self._watched: dict[Key, Watched] = {}
        self._rejections: deque[tuple[float, Input, Rejected]] = deque(maxlen=REJECTIONS)
        # Results a second that go into history. A faster feed is sampled.
        self._recording, self._recording_watched = Throttle(500, 2000), Throttle(100, 500)
        self._surveyed = False
        self._warm = once_in_a_thread(warm)
        host.observers.append(self._observe)
        host.answerer, host.stats.faults_now = self._answer, self._count_faults

    async def run(self) -> None:
        """Read the stored streams at the start, and again when the config or their home changes."""
        while True:
            self._follow_host()
            try:
                if not self._surveyed:
                    await self._survey()
            except Exception:
                log.exception("could not list the stored streams; trying again")
                await asyncio.sleep(RETRY_SECONDS)
            await asyncio.sleep(0.25)
            now = time.monotonic()
            self._watched = {key: each for key, each in self._watched.items() if each.until > now}

    def _count_faults(self) -> Counter[Fault]:
        counts: Counter[Fault] = Counter()
        for name, index in self._indexes.items():
            faults = self._setup.models[name].faults
            counts.update(dict.fromkeys(((name, *each) for each in faults.values()), 0))
            counts.update((name, *faults[alert]) for alert in index.raised() if alert in faults)
        return counts

    def _observe(self, report: Report) -> None:
        try:
            self._take(report)
        except Exception:  # a fault in the dashboard must not stop the filter
            log.exception("the dashboard missed a batch")

    def _take(self, report: Report) -> None:
        self._follow_host()
        handled = self._forget(report) if report.forgotten else report.handled
        indexes, now, last_reading_kind = self._indexes, report.now, int(Kind.BACKLOG)
        for each in handled:
            source = each.input
            if each.outcome.results and source.model in indexes:
                result, heard = each.outcome.results[-1], 0.0
                if source.kind <= last_reading_kind:
                    wrong = result.faults is not None and "clock" in result.faults.values()
                    heard = now if result.ts == now else heard_at(result.ts, now, wrong)
                indexes[source.model].note(result, heard)
            if each.outcome.errors:
                self._note_rejections(each, now)
        self._record(handled, now)

    def _record(self, handled: list[Handled], now: float) -> None:
        models, watched = self._setup.models, self._watched
        names = {stream for _, stream in watched}
        for each in [each for each in handled if each.input.stream in names] if names else ():
            if each.outcome.results and (key := (each.input.model, each.input.stream)) in watched:
                watched[key].results += 1
                self._record_within(self._recording_watched, key, each, now)
        if sum(len(index.rows) for index in self._indexes.values()) > MOST_WITH_HISTORY:
            return
        for each in handled:
            key = (each.input.model, each.input.stream)
            wanted = each.outcome.results and key not in watched and key[0] in models
            if wanted and not self._record_within(self._recording, None, each, now):
                break

    def _record_within(self, limit: Throttle, key: Key | None, each: Handled, now: float) -> bool:
        allowed = all(limit.allow(key, now) for _ in each.outcome.results[:100])
        if allowed:
            self._history.record(self._setup.models[each.input.model], each.outcome)
        return allowed

    def _note_rejections(self, handled: Handled, now: float) -> None:
        source = handled.input
        payload = b"" if source.kind == REFUSED else source.payload[:PAYLOAD_SHOWN]
        short = Input(source.kind, source.model, source.stream, payload)
        self._rejections.extend(
            (now, short, error) for error in handled.outcome.errors[-REJECTIONS:]
        )

    def _forget(self, report: Report) -> list[Handled]:
        """Erase the forgotten streams. Return the batch, less what came before each's end."""
        for key in report.forgotten:
            self._drop(key)
        gone, ended, kept = set(report.forgotten), set(), []
        others = [each for each in self._rejections if (each[1].model, each[1].stream) not in gone]
        self._rejections = deque(others, REJECTIONS)
        for each in reversed(report.handled):
            key = (each.input.model, each.input.stream)
            obeyed = each.input.kind == Kind.COMMAND and not each.outcome.errors
            if obeyed and key in gone and each.data["op"] == "forget":
                ended.add(key)
            if key not in ended:
                kept.append(each)
        return kept[::-1]

    def _drop(self, key: Key) -> None:
        if key[0] in self._indexes:
            self._indexes[key[0]].remove(key[1])
        self._history.drop(key)
        self._watched.pop(key, None)

    def _follow_host(self) -> None:
        host = self._host
        if host.setup is not self._setup or host.generation != self._generation:
            self._setup, self._generation, self._surveyed = host.setup, host.generation, False
            self._indexes = {n: self._indexes.get(n) or StreamIndex(n) for n in self._setup.models}
            self._watched.clear()

    async def _survey(self) -> None:
        """Summarise each stream that no report has yet, and drop those that have left."""
        indexes, streams = self._indexes, self._host.streams()
        copies = {name: StreamCopy(model) for name, model in self._setup.models.items()}
        unconfirmed = {name: set(index.rows) for name, index in indexes.items()}
        while indexes is self._indexes and not self._surveyed:
            async with self._pacer.turn():
                deadline = time.monotonic() + SURVEY_SLICE_SECONDS
                while time.monotonic() < deadline and indexes is self._indexes:
                    if (key := await anext(streams, None)) is None:
                        for model, names in unconfirmed.items():
                            for name in names:
                                self._drop((model, name))
                        self._surveyed = indexes is self._indexes
                        break
                    model, name = key
                    if model in indexes and (
                        name in unconfirmed[model] or name not in indexes[model].rows
                    ):
                        unconfirmed[model].discard(name)
                        await self._recall(copies[model], indexes[model], name)

    async def _recall(self, copy: StreamCopy, index: StreamIndex, name: str) -> None:
        try:
            if snapshot := await self._host.snapshot(copy.model.name, name):
                copy.load(name, snapshot)
                if copy.state.revision:  # or else only its availability has been heard of
                    index.recall(copy.result(), copy.heard)
            else:
                index.remove(name)
        except Failure as error:
            log.error("a stream is missing from the dashboard: %s", error)

    async def _answer(self, question: bytes) -> bytes:
        """Answer as JSON, or with nothing about a stream that is not here."""
        asked = msgspec.json.decode(question, type=Question)
        if isinstance(asked, StreamQuestion) and (model := self._setup.models.get(asked.model)):
            await self._warm(model)
        async with self._pacer.turn():
            self._follow_host()
            if isinstance(asked, Query):
                pages = [index.page(asked) for index in self._indexes.values()]
                return msgspec.json.encode(merged([*pages, Page(complete=self._surveyed)], asked))
            if isinstance(asked, RejectionsQuestion):
                return msgspec.json.encode([_rejection(*each) for each in self._rejections])
            if asked.model not in self._indexes:
                return b""
            if isinstance(asked, StreamQuestion):
                return await self._view((asked.model, asked.stream))
            return await self._rehearse(asked)

    async def _view(self, key: Key) -> bytes:
        watched = self._watched.pop(key, None) or Watched(0.0)
        watched.until = time.monotonic() + WATCH_SECONDS
        if len(self._watched) < MOST_WATCHED:
            self._watched[key] = watched
        if (results := watched.results) != watched.viewed:
            copy, index = StreamCopy(self._setup.models[key[0]]), self._indexes[key[0]]
            if not (snapshot := await self._host.snapshot(*key)):
                return b""
            copy.load(key[1], snapshot)
            heard = index.summary(key[1]).heard if key[1] in index.rows else copy.heard
            points = self._history.points(key, copy.state.epoch)
            watched.view = msgspec.json.encode(stream_view(copy, points, heard or None))
            watched.viewed = results
        return watched.view

    async def _rehearse(self, asked: CommandQuestion) -> bytes:
        copy = StreamCopy(self._setup.models[asked.model])
        if not (snapshot := await self._host.snapshot(asked.model, asked.stream)):
            return b""
        copy.load(asked.stream, snapshot)
        return msgspec.json.encode(copy.refusal(asked.command))


def _rejection(at: float, source: Input, error: Rejected) -> dict[str, Any]:
    return {
        "at": at,
        "model": publishable(source.model),
        "stream": publishable(source.stream),
        "error": error.kind,
        "detail": error.detail,
        "payload": source.payload.decode(errors="replace"),
    }


def stream_view(copy: StreamCopy, points: list[Point], heard: float | None) -> dict[str, Any]:
    view = {"result": copy.result(), "heard": heard}
    if lattice := lattice_of(copy.model.transition):
        return view | {"grid": place_view(copy, lattice, points)}
    return view | {"timeline": timeline(copy, points)}
