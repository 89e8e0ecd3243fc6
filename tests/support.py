"""Helpers that many tests share."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from streamfilter.config.schema import ModelSpec
from streamfilter.model.hmm import Hmm
from streamfilter.stream.inputs import Kind

ROOT = Path(__file__).parent.parent
CONFIGS = ROOT / "configs"
COMMAND = [sys.executable, "-m", "streamfilter"]


def weather_model():
    return {
        "states": ["rain", "sun"],
        "transition": [[0.7, 0.3], [0.3, 0.7]],
        "sensors": {
            "umbrella": {
                "type": "categorical",
                "values": [True, False],
                "probs": [[0.9, 0.1], [0.2, 0.8]],
            },
            "temp": {"type": "gaussian", "mean": [12, 19], "sd": [3, 4]},
        },
        "lag": 1,
    }


def hmm(name="m", **keys):
    return Hmm(name, ModelSpec.model_validate(keys))


def write_config(folder, models, **keys):
    path = folder / "config.yaml"
    path.write_text(json.dumps({"models": models, **keys}))
    return path


def vector(distribution):
    return np.array(list(distribution.values()))


def cli(*args, stdin=None, timeout=240):
    return subprocess.run(
        [*COMMAND, *map(str, args)],
        input=stdin,
        capture_output=True,
        text=True,
        timeout=timeout,
        cwd=ROOT,
    )


def lines(text):
    return [json.loads(line) for line in text.splitlines()]


def recording(name):
    """Return the path of a public recording, which the repository does not ship."""
    path = Path(os.environ.get("STREAMFILTER_DATA", ROOT.parent / "shared" / "data"), name)
    if not path.exists():
        pytest.skip(f"the recording {name} is absent; STREAMFILTER_DATA names its folder")
    return path


def missing_program(name):
    """Skip for want of a program. CI installs them all, so there it is a failure."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def submit(bank, name, reading, now):
    """Give a filter bank one reading, and return its result."""
    outcome = bank.sequencer.take(Kind.READING, name, [reading], now)
    bank.flush()
    if outcome.errors:
        raise outcome.errors[0]
    return outcome.results[0]
