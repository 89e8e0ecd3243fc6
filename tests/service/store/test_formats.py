"""Stores written by earlier releases open whole.

Each file in released/ holds snapshots and an unsaved journal. When the format changes, keep them
all, and add one with `python -m tests.service.store.test_formats`.
"""

import gzip
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from streamfilter.service.store.base import FORMAT
from streamfilter.service.store.sqlite import FILE_NAME
from tests.service.store.test_store import Rig
from tests.support import vector

STORES = Path(__file__).parent / "released"
MODEL = {
    "states": ["off", "on"],
    "period": "1s",
    "transition": [[0.9, 0.1], [0.2, 0.8]],
    "sensors": {
        "x": {"type": "gaussian", "mean": [0, 1], "sd": [1, 1], "transform": ["diff"]},
        "power": {"type": "gaussian", "mean": [0, 3], "sd": [1, 1], "hold": True},
    },
    "alerts": {"running": {"when": "on"}},
    "lag": 2,
}


def live_a_little(rig):
    for second in range(8):
        reading = b'{"ts": %d, "x": %d, "power": 3, "reading_id": %d}' % (
            2 * second,
            second % 3,
            second,
        )
        for stream in ("saved", "journalled") if second < 6 else ("journalled",):
            rig.send(stream, reading)
        if second == 5:
            rig.processor.save_all()


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
@pytest.mark.parametrize("stream", ["saved", "journalled"])
def test_a_released_store_carries_on(tmp_path, version, stream):
    (tmp_path / "old" / "state").mkdir(parents=True)
    (tmp_path / "new").mkdir()
    stored = gzip.decompress((STORES / f"format-{version}.sqlite.gz").read_bytes())
    (tmp_path / "old" / "state" / FILE_NAME).write_bytes(stored)
    with closing(Rig(tmp_path / "old", MODEL)) as old, closing(Rig(tmp_path / "new", MODEL)) as new:
        live_a_little(new)
        assert not old.send(stream, b'{"ts": 10, "x": 2, "power": 3, "reading_id": 5}').results
        kept, fresh = (rig.send(stream, b'{"ts": 7, "x": 5}').results[0] for rig in (old, new))
    assert kept.late and kept.alerts and kept.alerts == fresh.alerts
    assert (kept.epoch, kept.revision, kept.step) == (fresh.epoch, fresh.revision, fresh.step)
    assert kept.log_likelihood == pytest.approx(fresh.log_likelihood, abs=1e-9)
    assert vector(kept.smoothed["probs"]) == pytest.approx(
        vector(fresh.smoothed["probs"]), abs=1e-9
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        with closing(Rig(Path(folder), MODEL)) as rig:
            live_a_little(rig)
        STORES.mkdir(exist_ok=True)
        with (STORES / f"format-{FORMAT}.sqlite.gz").open("xb") as file:
            file.write(gzip.compress(Path(folder, "state", FILE_NAME).read_bytes()))
