"""An input means the same to the daemon, to `replay`, and to every whole-sequence command."""

import itertools
import json
import math
import os
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import streamfilter
from streamfilter.online.engine import FilterBank
from streamfilter.stream.inputs import Input, Kind
from streamfilter.stream.recording import Row, read_recorded
from tests.brokers import Client, Daemon, until
from tests.service.store.test_store import Rig
from tests.support import cli, lines, vector, write_config

START = 1_700_000_000.0
STEP = 700.0  # of the machine's clock, which moves a stream's earlier stamps too
CLOSE = {"rtol": 0, "atol": 1e-9}
MOVES = [[0.8, 0.15, 0.05], [0.1, 0.7, 0.2], [0.3, 0.0, 0.7]]
NAMED = {"states": ["a", "b", "c"], "prior": [0.5, 0.3, 0.2]}
CLOCKS = {
    "steps": NAMED | {"transition": MOVES},
    "period": {"states": NAMED["states"], "transition": MOVES, "period": 5},
    "start": NAMED | {"prior": None, "start": [1, 0, 0], "dwell": 60, "period": 5},
    "rates": NAMED | {"dwell": 60},
    "arrival": NAMED | {"dwell": 60, "clock": {"use": "arrival"}},
    "actions": NAMED | {"transition": MOVES, "actions": {"go": MOVES[::-1]}, "period": 5},
    "second order": NAMED | {"order": 2, "transition": [MOVES, MOVES[::-1], MOVES], "period": 5},
    "odometry": {
        "grid": {"bounds": [0, 0, 1.5, 1], "cell": 0.5, "headings": 4, "motion": "odometry"}
    },
}


def draw_model(rng, clock):
    keys = {key: value for key, value in CLOCKS[clock].items() if value is not None}
    count = 24 if "grid" in keys else 3
    sensor = {"type": "gaussian", "mean": np.linspace(0, 2, count).tolist(), "sd": [0.8] * count}
    holds = [None, True, 20, {"for": 20, "then": 1}] if "states" in keys else [None]
    holds = [None] if clock == "steps" else holds
    sensors = {name: sensor | {"hold": rng.choice(holds)} for name in "xy"}
    if rng.random() < 0.3 and not isinstance(sensors["y"]["hold"], dict):
        sensors["y"] |= {"transform": ["diff"]}
    watched = {"stale_after": 100} if rng.random() < 0.5 else {}
    if rng.random() < 0.5:
        watched["alerts"] = {"high": {"when": {"sensor": "x", "over": 2}, "for": 3}}
        sensors["x"] |= {"frozen_after": 30, "unexplained": 2}
    timing = {"clock": keys.get("clock", {}) | {"jump_after": 2}}
    return keys | watched | timing | {"sensors": sensors, "lag": 2, "buffer": 6}


def draw_reading(rng, keys, ts):
    data = {name: rng.choice([0, 1, 2.5, None, "unavailable"]) for name in "xy"}
    if rng.random() < 0.75:
        data["ts"] = ts - float(rng.choice([0, 0, 0, 1, 7, 30, 200]))
    if rng.random() < 0.3:
        data["reading_id"] = int(rng.integers(3))
    if "actions" in keys and rng.random() < 0.3:
        data["action"] = "go"
    if "grid" in keys and rng.random() < 0.5:
        data |= {"x": None, "y": None, "v": float(rng.choice([0, 0.1])), "w": 0.05}
    if keys.keys().isdisjoint(["period", "dwell", "grid"]) and rng.random() < 0.3:
        data["steps"] = int(rng.integers(4))
    return data


def draw_inputs(rng, keys, states, count=120):
    """Yield (kind, stream, data, now), with late, repeated and bad ones among them."""
    now, slip, sent = START, 0.0, []
    # Days of held evidence would make a likelihood too large to compare to 1e-9.
    far = 90 if any(sensor["hold"] for sensor in keys["sensors"].values()) else 10**6
    for _ in range(count):
        now += float(rng.choice([0, 0, 0.5, 2, 4, 15, 40, 400]))
        slip = float(rng.choice([0, 0, 1000, -200, far])) if rng.random() < 0.04 else slip
        kind = int(rng.choice([0, 1, 2, 3, 5], p=[0.62, 0.07, 0.15, 0.06, 0.1]))
        if kind == Kind.COMMAND:
            op = str(rng.choice(["reset", "set", "set", "forget", "ack"]))
            data = {"op": op, "state": states[rng.integers(len(states))]}
        elif kind == Kind.AVAILABILITY:
            data = {name: bool(rng.integers(2)) for name in "xy"}
        elif sent and rng.random() < 0.15:
            data = sent[-int(rng.integers(1, min(len(sent), 3) + 1))]
        elif rng.random() < 0.15:
            data = [draw_reading(rng, keys, now - slip - ago) for ago in (3, 1, 0)]
        else:
            sent.append(data := draw_reading(rng, keys, now - slip))
        yield kind, str(rng.choice(["s", "s", "t"])), data, now


def live(folder, keys, rng):
    """Run the daemon's durable loop on a simulated clock. Return its results."""
    results, stepped, steps_back = [], 0.0, rng.random() < 0.5
    with closing(Rig(folder, keys, record={"folder": "recording"})) as rig:
        processor = rig.processor
        for kind, stream, data, now in draw_inputs(rng, keys, processor.models["m"].states):
            # Only a store can keep epochs rising after both a `forget` and a step back.
            if steps_back and kind == Kind.COMMAND and data["op"] == "forget":
                continue
            if rng.random() < 0.04:
                processor.note_clock_step(
                    step := float(rng.choice([STEP, -STEP if steps_back else STEP]))
                )
                stepped += step
            now += stepped
            after_outage = []
            if rng.random() < 0.08:
                processor.note_outage(float(rng.choice([3, 300])), now)
                # An outage has no result of its own to compare by.
                after_outage = [Input(Kind.BACKLOG, "m", name, b'{"x": null}') for name in "st"]
            # Timers fire late or not at all, as they do on a busy machine.
            wakes = processor.wakes(now, 10) if rng.random() < 0.7 else []
            inputs = [*after_outage, *wakes, Input(kind, "m", stream, json.dumps(data).encode())]
            report = processor.process(processor.commit(inputs, b"", now))
            processor.confirm(now)
            results += [r.to_dict() for each in report.handled for r in each.outcome.results]
    return results


def epochs_of(results):
    """Return the last result of each epoch that has an entry."""
    last = {(each["stream"], each["epoch"]): each for each in results}
    return [each for each in last.values() if each["step"] or each["log_likelihood"]]


def is_among(belief, beliefs):
    return abs(beliefs - belief).max(axis=1).min() < 1e-9


def check_agreement(folder, results, command):
    config, (path,) = folder / "config.yaml", (folder / "recording").iterdir()
    model, rows = streamfilter.load(config).models["m"], lines(path.read_text())
    assert command("replay", config, path).rows == results

    # `filter` gives each row the belief that was then published.
    filtered, smoothed, checked = model.filter(rows), model.smooth(rows), 0
    published = iter(results)
    for count, belief in zip(results_of_each(model, rows), filtered):
        if own := list(itertools.islice(published, count)):
            assert_allclose(belief, vector(own[-1]["filtered"]), **CLOSE)
            checked += 1
    assert checked > len(rows) / 3
    assert_allclose(model.smooth(pd.DataFrame(rows, dtype=object)), smoothed, **CLOSE)

    # Each epoch ends with the same likelihood, and with the same belief at the lag.
    finals = epochs_of(results)
    total = math.fsum(each["log_likelihood"] for each in finals)
    assert model.score(rows) == pytest.approx(total, abs=1e-9)
    scored = [(row["stream"], row["log_likelihood"]) for row in command("score", config, path).rows]
    entries = command("smooth", config, path).rows
    probs = np.array([vector(entry["probs"]) for entry in entries])
    places = [(entry["stream"], entry["step"], entry["ts"] % STEP) for entry in entries]
    for final in finals:
        assert (final["stream"], pytest.approx(final["log_likelihood"], abs=1e-9)) in scored
        if lagged := final["smoothed"]:
            same = [
                place == (final["stream"], lagged["step"], lagged["ts"] % STEP) for place in places
            ]
            assert is_among(vector(lagged["probs"]), probs[same])
    for row, belief in zip(rows, smoothed):
        same = [stream == row["stream"] for stream, _, _ in places]
        assert np.isnan(belief).all() or is_among(belief, probs[same])

    if not model.spec.grid:  # a grid is fitted from a survey
        fitted = command("fit", config, path, "--iterations", 0, "--out", folder / "fitted.yaml")
        assert fitted.rows[0]["log_likelihood"] == pytest.approx(total, abs=1e-9)


def results_of_each(model, rows):
    """Yield how many results each row of a recording gives."""
    sequencer = FilterBank(model.hmm).sequencer
    for record in rows:
        row = read_recorded(Row("", 0, record["stream"], record))
        yield len(sequencer.take(row.kind, row.stream, row.reading, row.arrival).readings)


@pytest.mark.filterwarnings("ignore:.*recorded inputs are left out")
@pytest.mark.parametrize("seed", range(int(os.environ.get("SEEDS", 4))))
@pytest.mark.parametrize("clock", CLOCKS)
def test_every_kind_of_input_on_every_clock(clock, seed, tmp_path, command):
    rng = np.random.default_rng([seed, len(clock)])
    keys = draw_model(rng, clock)
    keys |= {"top": 24} if "grid" in keys else {}
    check_agreement(tmp_path, live(tmp_path, keys, rng), command)


@pytest.mark.filterwarnings("ignore:.*recorded inputs are left out")
def test_a_real_daemon_with_retained_values_a_backlog_and_timers(mosquitto, tmp_path, command):
    rng = np.random.default_rng(0)
    keys = CLOCKS["rates"] | {"hold_every": 0.05, "heartbeat": 0.05, "lag": 2}
    sensor = {"type": "gaussian", "mean": [0, 1, 2], "sd": [2, 2, 2]}
    keys["sensors"] = {"x": sensor | {"hold": True}, "y": sensor}
    keys["sources"] = [{"topic": "lwt/{stream}", "availability": True}]
    config = write_config(tmp_path, {"m": keys}, record={"folder": "recording"})
    topic, out = "streamfilter/in/m/s", "streamfilter/out/m/s"

    def results():
        return list(
            {
                (each["epoch"], each["revision"]): each
                for each in map(json.loads, client.payloads(out))
            }.values()
        )

    def burst(name):
        for _ in range(10):
            client.publish(topic, {"x": int(rng.integers(3)), "y": rng.normal(1)})
        client.publish(topic, {"y": 0, "ts": time.time() - 0.001})
        client.publish(topic, {"y": 1, "reading_id": name})

    def settle(name):
        """Wait for a reading's result, and a heartbeat after it."""
        until(lambda: name in [each.get("reading_id") for each in results()[:-1]])

    with Client(mosquitto.port) as client:
        client.publish(topic, {"x": 2}, retain=True)
        with Daemon(config, mosquitto.url, tmp_path) as daemon:
            burst("first")
            client.publish("lwt/s", "offline")
            client.publish("streamfilter/cmd/m/s", {"op": "set", "state": "b"})
            client.publish("lwt/s", "online")
            burst("second")
            settle("second")
            daemon.stop()
            burst("queued")
            time.sleep(2)  # long enough to count as an outage
            daemon.start()
            settle("queued")
            daemon.stop()
        client.publish("streamfilter/out/end", {})
        client.expect("streamfilter/out/end")
    kinds = {
        row.get("_kind") for row in lines(next((tmp_path / "recording").iterdir()).read_text())
    }
    assert kinds == {None, *(kind.name.lower() for kind in Kind if kind)} - {"clock_step"}
    check_agreement(tmp_path, results(), command)


def test_an_outage_ends_a_held_value_everywhere(tmp_path, command):
    sensor = {"type": "gaussian", "mean": [0, 1], "sd": [1, 1]}
    keys = {"states": ["off", "on"], "period": "10s", "dwell": "10m"}
    config = write_config(
        tmp_path, {"m": keys | {"sensors": {"p": sensor | {"hold": True}, "x": sensor}}}
    )
    rows = [
        {"p": 1, "_arrival": START},
        {"p": False, "_kind": "availability", "_arrival": START + 10},
    ]
    rows += [{"x": 0.3, "_arrival": START + 100 * k} for k in range(1, 13)]
    (path := tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, rows)))
    model, last = streamfilter.load(config).models["m"], command("replay", config, path).rows[-1]
    assert last["filtered"]["on"] == pytest.approx(0.34, abs=0.005)
    assert command("smooth", config, path).rows[-1]["probs"] == pytest.approx(last["filtered"])
    assert model.filter(rows)[-1] == pytest.approx(vector(last["filtered"]))
    fitted = command("fit", config, path, "--iterations", 0, "--out", tmp_path / "fitted.yaml")
    assert fitted.rows[0]["log_likelihood"] == pytest.approx(last["log_likelihood"])


def test_a_stamped_file_replays_to_the_same_bytes(tmp_path):
    keys = draw_model(np.random.default_rng(0), "rates") | {"alerts": {"up": {"when": "c"}}}
    rows = [f"{START + ts},{'st'[ts % 2]},{ts % 3},1" for ts in (0, 1, 9, 4, 30, 500, 501)]
    (path := tmp_path / "in.csv").write_text("\n".join(["ts,stream,x,y", *rows]))
    first, second = (cli("replay", write_config(tmp_path, {"m": keys}), path) for _ in range(2))
    assert len(lines(first.stdout)) == len(rows)
    assert first.stdout == second.stdout


def test_a_rejected_ack_changes_what_follows_nowhere(tmp_path, command):
    sensor = {"type": "gaussian", "mean": [0, 1, 2], "sd": [1, 1, 1]}
    keys = CLOCKS["period"] | {"sensors": {"x": sensor | {"hold": True}, "y": sensor}}
    rows = [{"x": False, "_kind": "availability"}, {"op": "ack", "_kind": "command"}]
    rows += [{"y": 2, "_kind": "retained"}, {"y": 1}]
    text = "\n".join(json.dumps(row | {"_arrival": START + 9 * k}) for k, row in enumerate(rows))
    (path := tmp_path / "in.jsonl").write_text(text)
    live, whole = (
        command(each, write_config(tmp_path, {"m": keys}), path) for each in ("replay", "score")
    )
    assert whole.rows[0]["log_likelihood"] == pytest.approx(live.rows[-1]["log_likelihood"])
