"""`streamfilter demo`, as a process."""

import os
import re
import signal

import httpx

from tests.brokers import Process, until
from tests.support import COMMAND, ROOT, cli


def test_everything_moves_and_ctrl_c_leaves_nothing_behind(tmp_path):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    command, env = (
        [*COMMAND, "demo", "--http", "127.0.0.1:0"],
        os.environ | {"TMPDIR": str(temporary)},
    )
    with Process(command, tmp_path / "log", cwd=ROOT, env=env) as demo:
        url = until(lambda: re.search(r"Dashboard +(\S+)", demo.log), "the address")[1]

        def heard():
            page = httpx.get(f"{url}api/streams", timeout=60, trust_env=False).json()
            return {each["model"]: each["heard"] for each in page["streams"]}

        first = until(lambda: len(times := heard()) == 3 and times, "three models")
        assert set(first) == {"patient", "occupancy", "robot"}
        until(lambda: all(time > first[model] for model, time in heard().items()), "new readings")
        until(lambda: re.search(r"robot/rover: x [\d.]+ m", demo.log), "beliefs in the terminal")
        assert demo.stop(signal.SIGINT) == 0
    assert not re.search("Traceback|ERROR|WARNING|\x1b", demo.log), demo.log
    assert not [*temporary.iterdir()]


def test_it_ends_by_itself():
    done = cli("demo", "--seconds", 0.1, "--http", "off")
    assert (done.returncode, "Traceback" in done.stderr) == (0, False)
