"""However a file is damaged, the command ends with a status and never with a traceback."""

import json
import random

import pytest

from tests.support import write_config

PIECES = [
    *'\n\r\t ,;|"\'#:./-+eE[]{}&*!\\\x00\x1b\ufeff\u2028\u00b2\u0663',
    *("1e999", "nan", "null", "true", "9" * 400, "\\ud800", "<<", "Total", "PM", "Z", "+99:99"),
]  # fmt: skip
RECORD = {"stream": "a", "ts": "13/02/2024 10:00", "temp": 1.5, "umbrella": True}
RECORDED = {**RECORD, "ts": 5, "_model": "m", "_arrival": 7, "_kind": "backlog"}
DATA = {
    "commas": "stream,ts,temp,umbrella\na,2024-02-01 10:00,1.234,true\nb,1 Feb 2024 3 PM,2,false\n",
    "semicolons": "ts;temp\n01/02/2024 10:00;1.234,5\n13/02/2024 1:00 PM;2,5\n17.5;3\n",
    "lines": f"{json.dumps(RECORD)}\n[{json.dumps(RECORD)}]\n",
    "indented": json.dumps([RECORD, RECORD], indent=1),
    "recording": "\n".join(
        json.dumps(RECORDED | {"_kind": kind}) for kind in ("backlog", "availability", "command")
    ),
}
ROUNDS = 30


def damaged(text, rng):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(text))
        text = text[:at] + rng.choice(PIECES) + text[at + rng.choice([0, 0, 1, 4]) :]
    return text.encode()


@pytest.mark.parametrize("form", DATA)
def test_damaged_data(command, tmp_path, weather, form):
    config, rng = write_config(tmp_path, {"m": weather | {"period": "1h"}}), random.Random(1)
    statuses = set()
    for _ in range(ROUNDS):
        (tmp_path / "data").write_bytes(damaged(DATA[form], rng))
        done = command(rng.choice(["replay", "smooth"]), config, tmp_path / "data")
        assert done.status == 0 or "data" in done.errors
        statuses.add(done.status)
    assert 1 in statuses and statuses <= {0, 1}


def test_damaged_configs(command, tmp_path, weather):
    rng = random.Random(1)
    clean = json.dumps({"models": {"m": weather}}, indent=1).replace('"', "")
    for _ in range(2 * ROUNDS):
        (tmp_path / "c.yaml").write_bytes(damaged(clean, rng))
        done = command("check", tmp_path / "c.yaml")
        assert done.status == 0 or (done.status == 2 and "c.yaml:" in done.errors)
