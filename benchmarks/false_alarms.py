"""How many sensor faults are raised on feeds that have none, and on public recordings.

It takes about ten minutes, so it runs on its own: python -m benchmarks.false_alarms
"""

import gzip
import itertools
import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

import streamfilter
from streamfilter.model.hmm import Hmm
from streamfilter.offline.simulation import Simulator
from streamfilter.stream.inputs import Kind
from streamfilter.stream.sequencer import Sequencer
from streamfilter.stream.sink import Sink
from tests.oracles import cases
from tests.robot import logs
from tests.support import CONFIGS, recording

SIMULATED = 1_000_000
Feed = Iterable[tuple[str, dict, float]]  # stream, reading, arrival


class FaultCounter(Sink):
    """Faults need no belief, so nothing is filtered."""

    def __init__(self) -> None:
        self.raised: Counter[str] = Counter()
        self._up: dict[str, set[str]] = {}

    def report(self, request) -> None:
        self.raised.update(set(request.faults) - self._up.get(request.state.name, set()))
        self._up[request.state.name] = set(request.faults)

    start = update = predict = lambda *_: None


def count(name: str, model: Hmm, feed: Feed) -> None:
    sequencer, readings = Sequencer(model, sink := FaultCounter()), 0
    for stream, reading, arrival in feed:
        readings += len(sequencer.take(Kind.READING, stream, reading, arrival).readings)
    found = ", ".join(f"{n} `{fault}`" for fault, n in sink.raised.most_common()) or "none"
    print(f"| {name} | {readings:,} | {found} |", flush=True)


def example(name: str) -> Hmm:
    (model,) = streamfilter.load(name if "/" in name else CONFIGS / f"{name}.yaml").models.values()
    return model.hmm


def simulated(model: Hmm) -> Iterator[tuple[str, dict, float]]:
    """Each sensor reports as often as its source says, and takes up to 0.3 s to arrive."""
    rng, simulator = np.random.default_rng(0), Simulator(model)
    every = {
        key: source.every
        for source in model.spec.sources
        for key in source.feeds(model.reading_keys)
    }
    interval = min(filter(None, every.values()), default=simulator.natural_interval)
    unit = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[model.spec.clock.unit]
    samples = itertools.islice(simulator.stream(rng, 1.7e9, interval), SIMULATED)
    for index, sample in enumerate(samples):
        waits = {key: round((every.get(key) or interval) / interval) for key in sample.reading}
        due = {key: value for key, value in sample.reading.items() if not index % waits[key]}
        yield "s", due | {"ts": sample.ts * unit}, sample.ts + min(0.3, interval) * rng.random()


def as_live(readings: Iterable[dict], unit: float = 1.0) -> Feed:
    return ((str(each.get("stream")), each, each["ts"] / unit) for each in readings)


def table(*names: str) -> pd.DataFrame:
    paths = [path for name in names for path in sorted(recording(".").glob(name))]
    return pd.concat(pd.read_csv(path, dtype={"stream": str}) for path in paths)


def recordings() -> None:
    heart = table("heart-rhythm/*.csv").to_dict("records")
    count("13 heart records", example("heart-rhythm"), as_live(heart))
    for name in ("datatraining.txt", "datatest.txt"):
        rows = table(f"occupancy/{name}")
        rows["ts"] = pd.to_datetime(rows["date"]).astype("datetime64[s]").astype("int64")
        count(f"Occupancy, `{name}`", example("occupancy"), as_live(rows.to_dict("records")))
    quakes = table("earthquakes/*.csv").to_dict("records")
    count("Earthquakes", example("earthquakes"), (("s", each, 0.0) for each in quakes))
    power = table("washers/power.csv").to_dict("records")
    count("6 washing machines", example("washing-machine"), as_live(power))
    sensors = {
        "glucose": {"type": "gaussian", "transform": ["log"], "censor": {"below": 40, "above": 400}}
    }
    draft = cases.model(states=["low", "normal", "high"], period=300, sensors=sensors)
    people = [each for _, each in table("glucose/*.csv").groupby("stream")]
    for fold in (0, 1):
        fitted = draft.fit(pd.concat(people[fold::2]), iterations=500, tolerance=0.01).hmm
        others = people[1 - fold :: 2]
        name = f"Glucose of {len(others)} people, on three states fitted to the others"
        count(name, fitted, as_live(pd.concat(others).to_dict("records")))
    for robot in (3, 5):
        feed = as_live(logs.landmark_readings(robot))
        count(f"Landmarks, robot {robot}", example("robot-landmarks"), feed)
    count("Beacons", example("robot-beacons"), as_live(logs.beacon_run().to_dict("records"), 1e9))
    for name in ("intel", "csail", "fr079"):
        model = example(str(recording(f"robot-laser/{name}-even.yaml")))
        with gzip.open(recording(f"robot-laser/{name}.jsonl.gz")) as lines:
            count(f"Laser, {name}", model, as_live(map(json.loads, lines)))


if __name__ == "__main__":
    print("| feed | readings | faults raised |\n|---|---|---|")
    for name in sys.argv[1:] or ["recordings", *sorted(p.stem for p in CONFIGS.glob("*.yaml"))]:
        if name == "recordings":
            recordings()
        else:
            count(f"`{name}.yaml`, simulated", model := example(name), simulated(model))
