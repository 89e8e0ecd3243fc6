"""The demo: shipped examples on simulated feeds, with their beliefs in the terminal."""

import asyncio
import os
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.live import Live
from rich.table import Table
from rich.text import Text

from streamfilter.cli.feeding import Plan, publish
from streamfilter.cli.serving import assembled
from streamfilter.config.load import build_models, read_config
from streamfilter.config.schema import ConfigSpec
from streamfilter.model.transition import Sample
from streamfilter.offline.simulation import Simulator
from streamfilter.online.engine import compile_kernels
from streamfilter.service.daemon import Daemon
from streamfilter.service.mqtt.address import Address
from streamfilter.service.reports import Report
from streamfilter.stream.inputs import Key
from streamfilter.stream.results import Result
from streamfilter.web.guard import listener_of
from streamfilter.web.index import confidence
from streamfilter.web.server import serving_http


@dataclass(frozen=True)
class Part(Plan):
    names: Sequence[str]
    head_start: float  # seconds of readings sent at once, so that the charts open full

    def samples(
        self, simulator: Simulator, start: float, interval: float, named: Sequence[str] = ()
    ) -> Iterator[tuple[str, Sample]]:
        return super().samples(simulator, start - self.head_start, interval, self.names)


def _part(*names: str, rate: float, seed: int, head_start: float) -> Part:
    return Part(len(names), 0, rate, seed, names, head_start)


# By the example's file and its model. With these seeds something happens in the first minute.
CAST = {
    ("bedside.yaml", "patient"): _part("bed-1", "bed-2", "bed-3", rate=2, seed=3, head_start=100),
    ("occupancy.yaml", "occupancy"): _part("meeting-room", rate=10, seed=6, head_start=20),
    ("robot-demo.yaml", "robot"): _part("rover", rate=10, seed=0, head_start=20),
}
STAYS = {"stable": 90, "tachycardic": 40, "desaturating": 40, "critical": 30}


def demo_config() -> ConfigSpec:
    package = Path(__file__).parents[1]
    folder = package / "configs"
    if not folder.is_dir():  # in a checkout
        folder = package.parent / "configs"
    models = {name: read_config(folder / file).spec.models[name] for file, name in CAST}
    patient = models["patient"]  # who would otherwise stay stable for hours
    hurried = {name: each | {"stays": STAYS[name]} for name, each in patient.dwell.items()}
    alerts = {name: each for name, each in patient.alerts.items() if not each.within}
    models["patient"] = patient.model_copy(update={"dwell": hurried, "alerts": alerts})
    return ConfigSpec(models=models)


async def run_demo(seconds: float | None, http: str | None, browser: bool) -> None:
    listener, spec = listener_of(http), demo_config()
    # Before there is a folder, which a Ctrl-C during compilation would leave behind.
    for model in build_models(spec).values():
        compile_kernels(model)
    with tempfile.TemporaryDirectory(prefix="streamfilter-demo-") as folder:
        config = Path(folder, "demo.yaml")
        config.write_text(spec.model_dump_json(exclude_unset=True, by_alias=True), "utf-8")
        async with (
            assembled(config, None, Path(folder, "state"), "off") as (daemon, address, _),
            serving_http(daemon, listener, str(address)) as url,
        ):
            show = asyncio.create_task(_show(daemon, address, url, seconds, browser))
            show.add_done_callback(lambda _: daemon.stop())
            await daemon.run(address, persistent=False)
            show.cancel()
            await asyncio.wait([show])
            if not show.cancelled():
                show.result()


async def _show(
    daemon: Daemon, address: Address, url: str | None, seconds: float | None, browser: bool
) -> None:
    table, setup = LiveTable(), daemon.setup
    daemon.observers.append(table.observe)
    while not daemon.stats.online:
        await asyncio.sleep(0.02)
    print(
        f"\n  Dashboard  {url or 'off'}\n  Broker     {address}, with results on "
        f"{setup.spec.prefix}/out/#\n\nThe feeds are simulated. Ctrl-C stops everything.\n",
        flush=True,
    )
    if url and browser and _at_a_desktop():
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
    feeds = [
        publish(setup.spec, [setup.models[name]], part, address) for (_, name), part in CAST.items()
    ]
    tasks = [asyncio.create_task(each) for each in (table.run(), *feeds)]
    try:
        done, _ = await asyncio.wait(tasks, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


def _at_a_desktop() -> bool:
    """Without a display, `webbrowser` would start a text browser in this terminal."""
    display = sys.platform in ("darwin", "win32") or {"DISPLAY", "WAYLAND_DISPLAY"} & {*os.environ}
    return bool(display) and sys.stdout.isatty() and "SSH_CONNECTION" not in os.environ


MOST_STREAMS = 12
BAR = 10


class LiveTable:
    def __init__(self) -> None:
        self._latest: dict[Key, Result] = {}

    def observe(self, report: Report) -> None:
        for result in (each.outcome.results[-1] for each in report.handled if each.outcome.results):
            key = (result.model, result.stream)
            if key in self._latest or len(self._latest) < MOST_STREAMS:
                self._latest[key] = result

    async def run(self) -> None:
        if not sys.stdout.isatty():
            while True:
                await asyncio.sleep(1)
                for name, state, probability, alerts in self._rows():
                    print(f"{name}: {state} {probability:.3f} {alerts}".rstrip(), flush=True)
        with Live(auto_refresh=False) as live:
            while True:
                await asyncio.sleep(0.2)
                live.update(self._table(), refresh=True)

    def _rows(self) -> list[tuple[str, str, float, str]]:
        rows = []
        for (model, stream), result in sorted(self._latest.items()):
            pose = result.pose
            state = f"x {pose['x']:.1f} m, y {pose['y']:.1f} m" if pose else result.state
            alerts = " ".join(f"[{name}]" for name in result.alerts or ())
            rows.append((f"{model}/{stream}", state, confidence(result), alerts))
        return rows

    def _table(self) -> Table:
        table = Table(box=None, header_style="dim")
        table.add_column("stream", min_width=22)
        table.add_column("belief", min_width=17)
        table.add_column("confidence", no_wrap=True)
        table.add_column("alerts", style="bold red")
        for name, state, probability, alerts in self._rows():
            filled = round(BAR * probability)
            bar = Text.assemble(("━" * filled, "blue"), ("─" * (BAR - filled), "dim"))
            table.add_row(Text(name), Text(state), bar + f" {probability:4.0%}", Text(alerts))
        return table
