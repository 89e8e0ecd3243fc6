"""The JSON API, and each of its documents again as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from streamfilter.common import limits
from streamfilter.common.errors import Failure, Rejected
from streamfilter.common.payload import check_size
from streamfilter.web.documents import Documents, Parameters
from streamfilter.web.guard import problem
from streamfilter.web.views.health import Health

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
