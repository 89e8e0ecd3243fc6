"""Another package can add a sensor family."""

import json
import os
import re
import subprocess

import pytest

from tests.support import COMMAND, ROOT, lines, write_config

PAGE = (ROOT / "docs" / "sensors.md").read_text("utf-8")
EXAMPLE = re.search(r"## Adding a family.*?```python\n(.*?)```", PAGE, re.DOTALL)[1]
MODEL = {
    "states": ["quiet", "busy"],
    "transition": [[0.5, 0.5], [0.5, 0.5]],
    "sensors": {"wait": {"type": "exponential", "rate": [1, 3]}},
}


def replay(folder, source):
    """Install a package as pip leaves one, and use it."""
    (folder / "waits.py").write_text(source)
    (info := folder / "waits-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: waits\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[streamfilter.sensors]\nwaits = waits:Exponential\n")
    return subprocess.run(
        [*COMMAND, "replay", write_config(folder, {"m": MODEL}), "-"],
        input=json.dumps({"wait": 0}) + "\n" + json.dumps({"wait": None}),
        env=os.environ | {"PYTHONPATH": str(folder)},
        capture_output=True, text=True, cwd=ROOT,
    )  # fmt: skip


def test_the_documented_family_works(tmp_path):
    results = lines(replay(tmp_path, EXAMPLE).stdout)
    assert [each["filtered"]["busy"] for each in results] == pytest.approx([0.75, 0.5])


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import nowhere", "waits:Exponential does not load"),
        ("Exponential = 1", "is not a sensor family"),
        (EXAMPLE.replace('"exponential"', '"gaussian"'), "'gaussian', which is taken"),
    ],
    ids=["broken", "no family", "taken"],
)
def test_a_bad_package_is_named(tmp_path, source, message):
    result = replay(tmp_path, source)
    assert result.returncode == 2 and message in result.stderr and "Traceback" not in result.stderr
