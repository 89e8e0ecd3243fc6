import csv
import io
import json
import math
import select
import subprocess

import pytest

from tests.brokers import PATIENCE, Client, Daemon, Mosquitto
from tests.support import COMMAND, CONFIGS, ROOT, cli, lines, write_config

UMBRELLA = CONFIGS / "umbrella.yaml"


def saved(folder, text, name="data.csv"):
    (folder / name).write_text(text, "utf-8")
    return folder / name


def test_the_textbook_values_come_from_standard_input():
    done = cli("replay", UMBRELLA, "-", stdin="umbrella\ntrue\nmaybe\nTRUE\n")
    first, second = lines(done.stdout)
    assert first["filtered"]["rain"] == pytest.approx(0.818, abs=5e-4)
    assert first["predicted"]["1"]["rain"] == pytest.approx(0.627, abs=5e-4)
    assert second["smoothed"]["probs"]["rain"] == pytest.approx(0.883, abs=5e-4)
    assert done.returncode == 1 and "<stdin>:3: rejected: umbrella: 'maybe'" in done.stderr


def test_a_state_far_below_the_smallest_float_comes_back(command, tmp_path):
    sensor = {"type": "gaussian", "mean": [0, 3], "sd": [1, 1]}
    model = {"states": ["a", "b"], "transition": [[1, 0], [0, 1]], "sensors": {"x": sensor}}
    data = saved(tmp_path, "x\n" + "0\n" * 300 + "3\n" * 600)
    rows = command("replay", write_config(tmp_path, {"m": model}), data).rows
    assert [row["step"] for row in rows] == list(range(1, 901)) and rows[-1]["state"] == "b"
    assert rows[-1]["log_likelihood"] == pytest.approx(-2177.737827, abs=1e-6)


def test_a_pipe_is_answered_row_by_row_and_may_close():
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([*COMMAND, "replay", UMBRELLA, "-"], cwd=ROOT, bufsize=0, **pipes) as job:
        try:
            for step, row in enumerate([b"stream,umbrella\na,true\n", b"a,false\n"], 1):
                job.stdin.write(row)
                assert select.select([job.stdout], [], [], PATIENCE)[0]
                assert json.loads(job.stdout.readline())["step"] == step
            job.stdout.close()
            job.stdin.write(b"a,true\n")
            assert (job.wait(PATIENCE), job.stderr.read()) == (0, b"")
        finally:
            job.kill()


def test_csv_has_every_column_and_no_formula(command, tmp_path, weather):
    config = write_config(tmp_path, {"m": weather | {"states": ["@wet", "-1"]}})
    data = saved(tmp_path, "stream,temp\n=1+1,5\n=1+1,25\n")
    table = command("replay", config, data, "--format", "csv").text
    first, second = csv.DictReader(io.StringIO(table))
    assert (first["stream"], first["state"], second["state"]) == ("'=1+1", "'@wet", "-1")
    assert "smoothed" not in first and (first["smoothed.step"], second["smoothed.step"]) == (
        "",
        "1",
    )
    exact = command("replay", config, data).rows[1]
    assert float(second["predicted.1.@wet"]) == exact["predicted"]["1"]["@wet"]


def test_a_table_shows_names_as_text(command, tmp_path):
    data = saved(tmp_path, "stream,umbrella\n[red]\x1b[2J,true\n")
    text = command("replay", UMBRELLA, data, "--format", "table").text
    assert "[red]\\x1b[2J" in text and "0.818" in text


def test_alerts_can_be_printed_instead(command, tmp_path, weather):
    config = write_config(tmp_path, {"m": weather | {"alerts": {"wet": {"when": "rain"}}}})
    data = saved(tmp_path, "ts,temp\n1,25\n2,5\n3,25\n")
    assert len(command("replay", config, data).rows) == 3
    alerts = command("replay", config, data, "--alerts").rows
    assert [(each["ts"], each["event"]) for each in alerts] == [(2, "raised"), (3, "cleared")]


def test_stamps_are_the_arrivals_of_a_model_that_goes_by_arrival(command, tmp_path, weather):
    config = write_config(tmp_path, {"m": weather | {"period": 60, "clock": {"use": "arrival"}}})
    rows = command("replay", config, saved(tmp_path, "ts,temp\n60,5\n240,5\n")).rows
    assert [row["step"] for row in rows] == [1, 4]


def test_plain_rows_need_one_model(command, tmp_path, weather):
    config = write_config(tmp_path, {"a": weather, "b": weather})
    for data in (saved(tmp_path, "x\n1\n"), saved(tmp_path, '{"temp": 1}', "data.jsonl")):
        done = command("replay", config, data)
        assert done.status == 2 and "Pick one with --model" in done.errors
    assert command("replay", config, data, "--model", "b").rows[0]["model"] == "b"
    assert command("replay", config, data, "--model", "c").status == 2
    assert command("replay", config, tmp_path / "absent.csv", "--model", "b").status == 1


def test_a_recording_reproduces_the_live_results(command, tmp_path, weather):
    single = weather | {"sensors": {"temp": weather["sensors"]["temp"]}, "period": "10ms"}
    record = {"folder": str(tmp_path / "recorded")}
    config = write_config(tmp_path, {"a": weather, "b": single}, record=record)
    messages = [
        ("in/a/x", {"temp": 11, "stream": "its own"}),
        ("in/b/x", "14.5"),
        ("cmd/a/x", {"op": "set", "state": "sun"}),
        ("in/a/x", {"umbrella": True, "temp": math.nan}),
        ("in/b/x", {"temp": 20}),
    ]
    with (
        Mosquitto(tmp_path) as broker,
        Daemon(config, broker.url, tmp_path),
        Client(broker.port) as client,
    ):
        for topic, payload in messages:
            client.publish(f"streamfilter/{topic}", payload)
        live = {"a": client.expect("streamfilter/out/a/x", 3)}
        live["b"] = client.expect("streamfilter/out/b/x", 2)
    [file] = (tmp_path / "recorded").iterdir()
    replayed = command("replay", config, file).rows
    for model, results in live.items():
        assert [row for row in replayed if row["model"] == model] == results
        assert command("replay", config, file, "--model", model).rows == results
