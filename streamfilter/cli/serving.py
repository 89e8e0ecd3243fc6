"""Putting the daemon together: store, broker, HTTP, signals and logs."""

import hashlib
import json
import logging
import os
import shlex
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing
from pathlib import Path

import numpy as np
import platformdirs

from streamfilter.cli.signals import handle_while_running, spare_the_collector
from streamfilter.service.daemon import Daemon
from streamfilter.service.host import Setup, load_setup
from streamfilter.service.mqtt.address import Address, address_of
from streamfilter.service.stats import Stats
from streamfilter.service.store.sqlite import SqliteStore
from streamfilter.service.throttle import ThrottledLogs
from streamfilter.web.guard import listener_of
from streamfilter.web.server import serving_http

log = logging.getLogger(__name__)


def default_state_dir(config: Path) -> Path:
    # Links are not followed: a deployment may point one name at each new version of the file.
    digest = hashlib.sha256(os.fsencode(os.path.abspath(config))).hexdigest()[:8]
    return platformdirs.user_state_path("streamfilter") / f"{config.stem}-{digest}"


def start_logging(level: int = logging.INFO) -> None:
    handler = logging.StreamHandler()
    handler.addFilter(ThrottledLogs())
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", handlers=[handler])
    logging.getLogger("streamfilter").setLevel(level)


@asynccontextmanager
async def assembled(
    config: Path, broker: str | None, state_dir: Path, http: str | None
) -> AsyncIterator[tuple[Daemon, Address, bool]]:
    """Yield a daemon that is ready to run, its broker, and whether that is the embedded one."""
    listener, stats = listener_of(http), Stats()
    setup = load_setup(config, stats)
    url = broker or setup.spec.broker
    address = address_of(url, setup.spec.mqtt) if url else None
    async with AsyncExitStack() as stack:
        daemon = Daemon(setup, stack.enter_context(closing(SqliteStore(state_dir))), stats)
        log.info("state is kept in %s", state_dir)
        if address is None:
            from streamfilter.service.mqtt.embedded import embedded_broker

            address = await stack.enter_async_context(embedded_broker())
        await stack.enter_async_context(serving_http(daemon, listener, str(address)))
        handle_while_running(daemon.stop, daemon.reload)
        spare_the_collector()
        yield daemon, address, not url


def first_reading(setup: Setup, address: Address) -> str:
    model = next(iter(setup.models.values()))
    rng, first_state = np.random.default_rng(0), np.zeros(1, np.int64)
    reading = {
        channel.field: channel.sensor.sample(model.transition, first_state, rng)[0]
        for channel in model.channels
        if len(channel.fields) == 1 and not channel.sensor.transforms()
    }
    reading = json.loads(json.dumps(reading), parse_float=lambda text: round(float(text), 2))
    reading = reading or {channel.field: 1 for channel in model.channels} or {"steps": 1}
    where, prefix = f"-h {address.host} -p {address.port}", setup.spec.prefix
    topic, payload = f"{prefix}/in/{model.name}/first", json.dumps(reading)
    return (
        f"No broker was named, so one is running at {address}. In other terminals, try:\n\n"
        f"  mosquitto_sub {where} -v -t {shlex.quote(prefix + '/#')}\n"
        f"  mosquitto_pub {where} -q 1 -t {shlex.quote(topic)} -m {shlex.quote(payload)}\n\n"
        "or, without those programs:\n\n"
        f"  streamfilter simulate {shlex.quote(str(setup.path))} --broker {address}\n"
    )
