"""What time, sources and silence cost the daemon."""

import itertools
import json
import statistics
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import psutil

from benchmarks.load import STREAMS, readings, running, saturate, scratch, standard_model
from benchmarks.report import Row, show
from streamfilter.online.engine import FilterBank
from streamfilter.service.mqtt.inbox import Publication
from streamfilter.service.store.base import Changes, Saved, sealed
from streamfilter.service.store.sqlite import SqliteStore
from streamfilter.stream.inputs import Kind
from streamfilter.stream.silence import HEARTBEAT
from tests.brokers import Client, Daemon, Mosquitto
from tests.support import hmm, write_config

ROUNDS = 5
IDLE_STREAMS, IDLE_SECONDS, SILENT_SECONDS = 100_000, 20, 900
UNTIMED = "untimed"


def contenders() -> dict[str, dict]:
    rates = np.array(standard_model()["transition"]) * (1 - np.eye(8))
    source = {"topic": "tele/{stream}/SENSOR", "values": {"x": "ENERGY.Power"}}
    return {
        UNTIMED: standard_model(),
        "`period`": standard_model(period=1),
        "`rates`": standard_model(transition=None, rates=rates.tolist(), predict=["1s", "5s"]),
        "a mapped source": standard_model(sources=[source]),
    }


def load_for(model: dict, messages: int, each: int, clock: Iterator[int]) -> list[Publication]:
    """The untimed load, stamped about a second apart for each stream, or as a plug sends it."""
    load, rng = [], np.random.default_rng(3)
    for index, (topic, payload, retain) in enumerate(readings(messages, each)):
        items = json.loads(payload) if each else [json.loads(payload)]
        if index % STREAMS == 0:
            seconds = [next(clock) for _ in items]
        if "sources" in model:
            topic = f"tele/{topic.rpartition('/')[2]}/SENSOR"
            items = [{"ENERGY": {"Power": item["x"], "Voltage": 230}} for item in items]
        elif "period" in model or "rates" in model:
            for item, ts in zip(items, seconds + rng.uniform(0, 0.2, len(items))):
                item["ts"] = round(ts, 3)
        load.append((topic, json.dumps(items if each else items[0]).encode(), retain))
    return load


def compare(urls: dict[str, str], clock: Iterator[int], messages: int, each: int) -> list[Row]:
    models, seconds = contenders(), {name: [] for name in urls}
    for _ in range(ROUNDS):
        for name, url in urls.items():
            load = load_for(models[name], messages, each, clock)
            seconds[name].append(saturate(url, load, 100 if each else 1000).seconds)
    rates = {name: messages * (each or 1) / statistics.median(s) for name, s in seconds.items()}
    plain, shape = rates.pop(UNTIMED), f"arrays of {each}" if each else "a reading a message"
    return [
        Row(
            f"Daemon with {name}, {shape}",
            f"{rate:,.0f} readings/s",
            f"untimed: {plain:,.0f}",
            f"{rate / plain:.0%}",
            "80%",
            rate >= 0.8 * plain,
        )
        for name, rate in rates.items()
    ]


def throughput() -> list[Row]:
    models, clock = contenders(), itertools.count(1_700_000_000)
    with ExitStack() as stack:
        urls = {name: stack.enter_context(running(model))[0].url for name, model in models.items()}
        for name, url in urls.items():
            saturate(url, load_for(models[name], STREAMS, 33, clock), 100)  # fills every buffer
        return [*compare(urls, clock, 20_000, 0), *compare(urls, clock, STREAMS, 50)]


def store_silent_streams(folder: Path, model: dict, first_due: float) -> None:
    """Save streams whose default heartbeats fall due evenly, as those of a real fleet do."""
    bank, store = FilterBank(hmm(**model)), SqliteStore(folder)
    for ts in (0, 1, 2):
        bank.sequencer.take(Kind.READING, "s", {"x": ts}, ts)
    bank.sequencer.take(Kind.WAKE, "s", None, SILENT_SECONDS)
    bank.flush()
    state = bank.streams["s"]
    tick = state.due
    for page in range(0, IDLE_STREAMS, 1000):
        saved = []
        for number in range(page, page + 1000):
            state.name, state.due = str(number), first_due + HEARTBEAT * number / IDLE_STREAMS
            state.pace.delay = state.due - tick
            saved.append(Saved("m", state.name, 1, state.due, sealed(bank.snapshot("s"))))
        store.commit(Changes(saved=saved, metadata={"confirmed": b"1"}))
    store.close()


def idle(kind: str, model: dict) -> Row:
    """Every heartbeat here also has to load its stream from disk."""
    first_due = time.time() + 15
    with scratch() as folder, Mosquitto(folder) as broker:
        store_silent_streams(folder / "state", model, first_due)
        config = write_config(folder, {"m": model})
        with Daemon(config, broker.url, folder) as daemon:
            time.sleep(max(first_due - time.time(), 0) + 5)
            with Client(broker.port, "streamfilter/out/#") as client:
                share = psutil.Process(daemon.process.pid).cpu_percent(IDLE_SECONDS)
                beats = len(client.heard) / IDLE_SECONDS
    assert beats > 0.95 * IDLE_STREAMS / HEARTBEAT, f"only {beats:.0f} heartbeats a second"
    ours = f"{share:.1f}% of a core, for {beats:.0f} heartbeats/s"
    return Row(
        f"{IDLE_STREAMS:,} {kind} streams, silent for 15 minutes", ours, target="5%", met=share < 5
    )


def watched() -> dict:
    model = standard_model(period=1)
    alerts = {"high": {"when": model["states"][-1]}}
    return model | {"sensors": {"x": model["sensors"]["x"] | {"hold": True}}, "alerts": alerts}


def measure() -> list[Row]:
    return [*throughput(), idle("timed", standard_model(period=1)), idle("watched", watched())]


if __name__ == "__main__":
    show(measure())
