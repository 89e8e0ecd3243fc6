"""The commands that keep running: `run`, `worker` and `demo`."""

import os
import re
import socket
import threading
from pathlib import Path
from typing import Annotated, Any

import typer

from streamfilter.cli import signals
from streamfilter.cli.signals import handle_while_starting


def _setting(name: str, metavar: str | None, help: str) -> Any:
    return typer.Option(metavar=metavar, envvar=f"STREAMFILTER_{name}", help=help)


_HTTP = "Where to serve the dashboard, health checks and metrics. [default: 127.0.0.1:8700]"
_BROKER = "The broker, instead of the config's. With neither, one starts on loopback."
_STATE_DIR = "Where beliefs are kept. [default: a folder for this config in your state folder]"
_NODES = "A RabbitMQ node's MQTT URL, instead of the config's. Repeat it for each node."
_DATABASE = "PostgreSQL's URL, instead of the config's."
_NAME = "This worker's name in its status topic. [default: host name and process id]"
Http = Annotated[str | None, _setting("HTTP", "HOST:PORT|off", _HTTP)]


def run(
    config: Annotated[Path, typer.Argument(help="The config file.")],
    broker: Annotated[str | None, _setting("BROKER", "URL", _BROKER)] = None,
    state_dir: Annotated[Path | None, _setting("STATE_DIR", "DIR", _STATE_DIR)] = None,
    http: Http = None,
) -> None:
    """Filter readings from MQTT, and publish the beliefs."""

    handle_while_starting()

    import asyncio

    from streamfilter.cli import serving

    async def serve() -> None:
        folder = state_dir or serving.default_state_dir(config)
        async with serving.assembled(config, broker, folder, http) as (daemon, address, embedded):
            if embedded:
                typer.echo(serving.first_reading(daemon.setup, address), err=True)
            await daemon.run(address, persistent=not embedded)

    serving.start_logging()
    asyncio.run(serve())


STOP_SECONDS = 20


def worker(
    config: Annotated[Path, typer.Argument(help="The config file, the same for every worker.")],
    broker: Annotated[list[str] | None, _setting("BROKER", "URL", _NODES)] = None,
    database: Annotated[str | None, _setting("DATABASE", "URL", _DATABASE)] = None,
    name: Annotated[str | None, _setting("NAME", None, _NAME)] = None,
    http: Http = None,
) -> None:
    """Share the filtering with other workers, on RabbitMQ and PostgreSQL."""

    handle_while_starting()

    import asyncio

    from streamfilter.cli.serving import start_logging
    from streamfilter.common.errors import Failure
    from streamfilter.service.host import load_setup
    from streamfilter.service.stats import Stats
    from streamfilter.web.guard import listener_of
    from streamfilter.web.server import serving_http

    try:
        from streamfilter.service.cluster.nodes import nodes_of
        from streamfilter.service.cluster.worker import Worker
        from streamfilter.service.store.postgres import settings_of
    except ModuleNotFoundError as error:
        raise Failure(
            f"workers need {error.name}. Install it with: pip install 'streamfilter[cluster]'"
        ) from None

    async def serve() -> None:
        called, listener, stats = _checked_name(name), listener_of(http), Stats()
        setup = load_setup(config, stats)
        nodes = nodes_of(setup.spec, broker or [])
        settings = settings_of(database or setup.spec.cluster.database)
        running = Worker(called, setup, stats, nodes, settings)

        def stop() -> None:
            running.stop()
            _exit_after(STOP_SECONDS)

        brokers = ", ".join(str(node.mqtt) for node in nodes)
        async with serving_http(running, listener, brokers):
            signals.handle_while_running(stop, running.reload)
            signals.spare_the_collector()
            await running.run()

    start_logging()
    asyncio.run(serve())


def _checked_name(name: str | None) -> str:
    if name is None:
        return f"{re.sub(r'[^0-9A-Za-z]+', '-', socket.gethostname())}-{os.getpid()}"
    if not re.fullmatch(r"[0-9A-Za-z_-]{1,100}", name):
        raise typer.BadParameter("use up to 100 letters, digits, - and _.", param_hint="--name")
    return name


def _exit_after(seconds: float) -> None:
    """A call to a frozen server cannot be interrupted, and dying loses nothing."""
    timer = threading.Timer(seconds, os._exit, [1])
    timer.daemon = True
    timer.start()


def demo(
    seconds: Annotated[
        float | None,
        typer.Option(min=0, metavar="N", help="Stop after this long. [default: at Ctrl-C]"),
    ] = None,
    http: Http = None,
    browser: Annotated[
        bool, typer.Option(help="Open the dashboard, when run at a desktop's terminal.")
    ] = True,
) -> None:
    """Watch patients, rooms and a robot: a broker, feeds, the daemon and the dashboard."""

    handle_while_starting()
    typer.echo("Starting. The first run compiles the kernels, which takes a while.", err=True)

    import asyncio
    import logging

    from streamfilter.cli.demo import run_demo
    from streamfilter.cli.serving import start_logging

    start_logging(logging.WARNING)
    asyncio.run(run_demo(seconds, http, browser))
