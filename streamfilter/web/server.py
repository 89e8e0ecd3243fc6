"""Serving HTTP from the host's own event loop."""

import asyncio
import itertools
import logging
import mimetypes
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import uvicorn
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from streamfilter.common.errors import Failure, Rejected
from streamfilter.service.host import Host
from streamfilter.service.stats import Stats
from streamfilter.web.guard import Guard, Listener
from streamfilter.web.monitor import Monitor
from streamfilter.web.pacer import Pacer
from streamfilter.web.routes import Api, Documents, refusal
from streamfilter.web.views.health import Health

log = logging.getLogger(__name__)

MOST_CONNECTIONS = 256


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave the signals to the host."""
        yield


@asynccontextmanager
async def serving_http(
    host: Host, listener: Listener | None, broker: str = ""
) -> AsyncIterator[str | None]:
    """Serve until the block ends. Yield the dashboard's address, or None if HTTP is off."""
    if listener is None:
        yield None
        return
    with listener.open() as listening:
        pacer, health, closing = Pacer(), Health(host.stats, broker), asyncio.Event()
        monitor, app = Monitor(host, pacer), _app(host, health, closing)
        server = _Server(_config(Guard(app, listener.token)))
        serving = asyncio.create_task(server.serve([listening]))
        chores = [asyncio.create_task(each) for each in (monitor.run(), _keep_time(pacer, health))]
        log.info("the dashboard is at %s", url := _url(listening))
        try:
            yield url
        finally:
            closing.set()
            server.should_exit = True
            for chore in chores:
                chore.cancel()
            await serving


def _app(host: Host, health: Health, closing: asyncio.Event) -> Starlette:
    # The system's table of types is wrong about scripts on some machines, and modules need it.
    mimetypes.add_type("text/javascript", ".js")
    routes = [
        *probe_routes(host.stats),
        *Api(Documents(host, health), health, closing).routes(),
        Mount("/", StaticFiles(directory=Path(__file__).with_name("static"), html=True)),
    ]
    handlers = dict.fromkeys([Rejected, Failure, HTTPException, ClientDisconnect], refusal)
    return Starlette(routes=routes, exception_handlers=handlers)


async def _keep_time(pacer: Pacer, health: Health) -> None:
    for count in itertools.count(1):
        await asyncio.sleep(0.25)
        pacer.weigh_load()
        if count % 4 == 0:
            health.sample()


def _config(app: Guard) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,  # paths name streams
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MOST_CONNECTIONS,
        timeout_graceful_shutdown=1,
    )


def _url(listening: socket.socket) -> str:
    host, port = listening.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def probe_routes(stats: Stats) -> list[Route]:
    async def healthz(request: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def readyz(request: Request) -> Response:
        if stats.online:
            return PlainTextResponse("ready\n")
        # The cause names the broker.
        cause = f": {stats.problem}" if request.scope["trusted"] else ""
        return PlainTextResponse(f"not ready{cause}\n", 503)

    async def metrics(request: Request) -> Response:
        encode, media_type = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(stats.registry()), media_type=media_type)

    return [Route(f"/{each.__name__}", each) for each in (healthz, readyz, metrics)]
