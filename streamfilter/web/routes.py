"""The JSON API: answers gathered from every host, each once or as server-sent events."""

import asyncio
import base64
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from streamfilter.common import limits
from streamfilter.common.errors import Failure, Rejected, show, suggest
from streamfilter.common.payload import check_size, decode
from streamfilter.model.hmm import Hmm
from streamfilter.service.host import Host
from streamfilter.web import monitor
from streamfilter.web.guard import problem
from streamfilter.web.index import Page, Query, merged
from streamfilter.web.monitor import Question, StreamQuestion
from streamfilter.web.pacer import once_in_a_thread
from streamfilter.web.views.health import Health
from streamfilter.web.views.model import model_summary, model_view

Parameters = Mapping[str, Any]
T = TypeVar("T")
_encode = msgspec.json.encode


class Documents:
    """Every method raises Rejected for a bad request, and Failure if it cannot be met now."""

    def __init__(self, host: Host, health: Health) -> None:
        self._host, self._health = host, health
        self._model_view = once_in_a_thread(model_view)

    async def streams(self, parameters: Parameters) -> bytes:
        if "after" in parameters:
            parameters = {**parameters, "after": _place(parameters["after"])}
        query = _checked(parameters, Query)
        if query.model is not None:
            self._model(query.model)
        pages = [
            msgspec.json.decode(answer, type=Page) if answer else Page(complete=False)
            for answer in await self._ask(query)
        ]
        page = merged(pages, query)
        view = msgspec.structs.asdict(page)
        view["streams"], view["next"] = [summary for _, summary in page.streams], None
        if view.pop("remaining") > len(page.streams):
            view["next"] = base64.urlsafe_b64encode(_encode(page.streams[-1][0])).decode()
        return _encode(view)

    async def stream(self, parameters: Parameters) -> bytes:
        return await self._ask_owner(_checked(parameters, StreamQuestion))

    async def models(self, parameters: Parameters) -> bytes:
        setup = self._host.setup
        summaries = [
            model_summary(model) | {"topic": f"{setup.spec.prefix}/in/{name}/<stream>"}
            for name, model in setup.models.items()
        ]
        return _encode({"models": summaries})

    async def model(self, parameters: Parameters) -> bytes:
        return _encode(await self._model_view(self._model(parameters.get("model", ""))))

    async def health(self, parameters: Parameters) -> bytes:
        answers = filter(None, await self._ask(monitor.RejectionsQuestion()))
        rejections = [each for answer in answers for each in msgspec.json.decode(answer)[::-1]]
        rejections.sort(key=lambda each: -each["at"])
        return _encode(self._health.view() | {"rejections": rejections[: monitor.REJECTIONS]})

    async def command(self, parameters: Parameters, payload: bytes) -> None:
        """Send a command, unless a copy of its stream refuses it."""
        asked = _checked(parameters, StreamQuestion)
        rehearsal = monitor.CommandQuestion(asked.model, asked.stream, decode(payload))
        if refusal := msgspec.json.decode(await self._ask_owner(rehearsal)):
            raise Rejected(*refusal)
        await self._host.command(asked.model, asked.stream, payload)

    async def _ask(self, question: Question) -> list[bytes | None]:
        return await self._host.ask_all(_encode(question))

    async def _ask_owner(self, question: StreamQuestion | monitor.CommandQuestion) -> bytes:
        self._model(question.model)
        answers = await self._ask(question)
        if answer := next(filter(None, answers), None):
            return answer
        if None in answers:
            raise Failure("a worker that may hold this stream is not answering")
        raise Rejected("unknown_stream", f"{question.model} has no stream {show(question.stream)}")

    def _model(self, name: str) -> Hmm:
        models = self._host.setup.models
        if name not in models:
            detail = f"no model is named {show(name)}. {suggest(name, models)}"
            raise Rejected("unknown_model", detail)
        return models[name]


def _checked(parameters: Parameters, kind: type[T]) -> T:
    try:
        return msgspec.convert(dict(parameters), kind, strict=False)
    except msgspec.ValidationError as error:
        raise Rejected("bad_request", str(error)[:200]) from None


def _place(cursor: str) -> Any:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(cursor))
    except (ValueError, RecursionError):
        raise Rejected("bad_request", "`after` is not the `next` of an earlier page") from None


Document = Callable[[Parameters], Awaitable[bytes]]

REFRESH_SECONDS, STATUS_SECONDS = 0.2, 1.0
MOST_EVENT_STREAMS = 64
_STATUSES = {"unknown_model": 404, "unknown_stream": 404, "too_large": 413, "unavailable": 503}


class Api:
    def __init__(self, documents: Documents, health: Health, closing: asyncio.Event) -> None:
        self._documents, self._health, self._closing = documents, health, closing
        self._event_streams = 0

    def routes(self) -> list[Route]:
        routes = [Route("/api/command", self._command, methods=["POST"])]
        for name in ("streams", "stream", "models", "model", "health"):
            document = getattr(self._documents, name)
            routes.append(Route(f"/api/{name}", partial(self._once, document)))
            routes.append(Route(f"/api/events/{name}", partial(self._live, document)))
        return routes

    async def _once(self, document: Document, request: Request) -> Response:
        return Response(await document(request.query_params), media_type="application/json")

    async def _command(self, request: Request) -> Response:
        # No form can send this type, and a script on another site must ask first.
        if not request.headers.get("content-type", "").lower().startswith("application/json"):
            return problem(415, "bad_request", "send the header Content-Type: application/json")
        payload = bytearray()
        async for chunk in request.stream():
            payload += chunk
            if len(payload) > limits.PAYLOAD_BYTES:
                break
        check_size(body := bytes(payload))
        await self._documents.command(request.query_params, body)
        return JSONResponse({"accepted": True}, 202)

    async def _live(self, document: Document, request: Request) -> Response:
        if self._event_streams >= MOST_EVENT_STREAMS:
            raise Failure(f"{MOST_EVENT_STREAMS} event streams are open, which is the limit")
        events = self._events(partial(document, request.query_params))
        return StreamingResponse(events, 200, {"x-accel-buffering": "no"}, "text/event-stream")

    async def _events(self, read: Callable[[], Awaitable[bytes]]) -> AsyncIterator[bytes]:
        """Nothing is queued: a slow reader holds this up, and then gets what is current."""
        self._event_streams += 1
        last, status_due, reading = b"", 0.0, asyncio.create_task(_next_event(read, 0.0))
        try:
            while not self._closing.is_set():
                if time.monotonic() >= status_due:
                    status_due = time.monotonic() + STATUS_SECONDS
                    yield _event("status", msgspec.json.encode(self._health.status()))
                await asyncio.wait([reading], timeout=REFRESH_SECONDS * 1.5)
                if reading.done():
                    if (event := reading.result()) != last:
                        yield (last := event)
                    reading = asyncio.create_task(_next_event(read, REFRESH_SECONDS))
        finally:
            reading.cancel()
            self._event_streams -= 1


async def _next_event(read: Callable[[], Awaitable[bytes]], delay: float) -> bytes:
    await asyncio.sleep(delay)
    try:
        return _event("update", await read())
    except (Rejected, Failure) as error:
        return _event("problem", bytes(refusal(None, error).body))


def refusal(_: Request | None, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return problem(error.status_code, "bad_request", error.detail)
    kind = error.kind if isinstance(error, Rejected) else "unavailable"
    return problem(_STATUSES.get(kind, 400), kind, str(error))


def _event(name: str, data: bytes) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), data)
