"""The store and the limits, without a broker."""

import json
import sqlite3
from contextlib import closing

import pytest

from streamfilter.service.host import load_setup
from streamfilter.service.intake import WINDOW, Receipts, packed
from streamfilter.service.processor import Processor
from streamfilter.service.stats import Stats
from streamfilter.service.store.base import StoreError
from streamfilter.service.store.sqlite import FILE_NAME, SqliteStore
from streamfilter.stream.inputs import Input, Kind
from tests.end_to_end.chaos import MODEL
from tests.support import cli, lines, write_config


class Rig:
    def __init__(self, folder, model=MODEL, **keys):
        setup = load_setup(write_config(folder, {"m": model}, **keys), Stats())
        self.store = SqliteStore(folder / "state")
        self.processor = Processor(self.store, Receipts(), Stats())
        self.processor.recover(setup.spec, setup.models)
        self.processor.confirm(0.0)
        self.processor.adopt(setup.spec, setup.models)

    def send(self, stream, payload=b"1", kind=Kind.READING, now=100.0):
        batch = self.processor.commit([Input(kind, "m", stream, payload)], b"", now)
        (handled,) = self.processor.process(batch).handled
        self.processor.confirm(now)
        return handled.outcome

    def close(self):
        self.store.close()


@pytest.fixture
def stored(tmp_path):
    with closing(Rig(tmp_path)) as rig:
        for stream in range(100):
            rig.send(str(stream))
        rig.processor.save_all()
    return tmp_path / "state" / FILE_NAME


def edit(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.execute(statement)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_bytes(b"not a database" * 1000), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:30_000]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-8192] + b"\xff" * 8192), "damaged"),
        (lambda path: edit(path, "PRAGMA application_id = 7"), "not a streamfilter store"),
        (lambda path: edit(path, "PRAGMA user_version = 99"), "from a newer streamfilter"),
    ],
)
def test_a_store_that_cannot_be_trusted_is_refused_and_left_alone(stored, harm, message):
    harm(stored)
    before = stored.read_bytes()
    with pytest.raises(StoreError, match=message):
        SqliteStore(stored.parent)
    assert stored.read_bytes() == before


def test_a_changed_byte_in_a_snapshot_is_noticed(stored, tmp_path):
    stored.write_bytes(stored.read_bytes().replace(b"revision\x01", b"revision\x02"))
    with closing(Rig(tmp_path)) as rig, pytest.raises(StoreError, match="m/7 fails its checksum"):
        rig.send("7")


def test_an_idle_stream_leaves_memory_and_comes_back_whole(tmp_path):
    with closing(Rig(tmp_path, limits={"idle": "1m"})) as rig:
        for value in b"0122101":
            for stream in ("idle", "busy"):
                rig.send(stream, bytes([value]))
        rig.send("busy", b"junk", now=200.0)
        assert list(rig.processor.engine.banks["m"].streams) == ["busy"]
        idle, busy = (rig.send(stream, now=201.0).results[0] for stream in ("idle", "busy"))
        assert idle.smoothed and idle.to_dict() == busy.to_dict() | {"stream": "idle"}


def test_memory_is_given_back_when_most_streams_have_left(tmp_path):
    with closing(Rig(tmp_path, limits={"idle": "1m"})) as rig:
        for stream in range(50):
            rig.send(str(stream), b"[0, 2, 1, 1, 2, %d]" % (stream % 7))
        rig.send("49", b"junk", now=150.0)
        rig.processor.confirm(200.0, idle=True)
        assert len(rig.processor.engine.banks["m"].buffers.array) == 1
        stayed, left = (rig.send(stream, now=201.0).results[0] for stream in ("49", "7"))
        assert stayed.to_dict() == left.to_dict() | {"stream": "49"}


def test_the_limit_on_streams_counts_only_streams_that_exist(tmp_path):
    with closing(Rig(tmp_path, limits={"streams": 2})) as rig:
        assert rig.send("never-started", b"junk").errors[0].kind == "bad_value"
        assert rig.send("a").results and rig.send("b").results
    with closing(Rig(tmp_path, limits={"streams": 2})) as rig:
        assert rig.send("c").errors[0].kind == "too_many_streams"
        assert rig.send("a").results[0].step == 2
        rig.send("a", b'{"op": "forget"}', Kind.COMMAND)
        assert rig.send("c").results[0].step == 1


def test_the_journal_stays_short(tmp_path, monkeypatch):
    monkeypatch.setattr(SqliteStore, "replay_seconds", 0.01)
    with closing(Rig(tmp_path)) as rig:
        for index in range(400):
            rig.send(str(index % 90), b"1" + b" " * 10_000)
        assert len(rig.store.batches()) < 50
    with closing(Rig(tmp_path)) as rig:
        assert [rig.send(str(index)).results[0].step for index in (0, 89)] == [6, 5]


def test_receipts_expire_before_their_packet_id_comes_round_again():
    receipts = Receipts()
    receipts.advance(packed(list(range(WINDOW + 1))))
    assert 0 not in receipts and 1 in receipts and WINDOW in receipts


def test_a_fault_of_ours_is_reported_and_the_stream_starts_afresh(tmp_path, monkeypatch):
    with closing(Rig(tmp_path)) as rig:
        (first,) = rig.send("s").results
        with monkeypatch.context() as patch:
            patch.setattr("streamfilter.model.sensor.Channel.prepare", lambda *_: 1 / 0)
            failed = rig.send("s")
        assert (failed.results, [error.kind for error in failed.errors]) == ([], ["internal"])
        (fresh,) = rig.send("s").results
    assert (fresh.restarted, fresh.filtered) == ("internal error", first.filtered)
    assert fresh.epoch > first.epoch


def test_a_recorded_upload_of_history_is_replayed_as_one_message(tmp_path):
    history = [{"x": 1, "ts": 1000 + n} for n in range(9)]
    with closing(Rig(tmp_path, MODEL | {"period": 1}, record={"folder": "recording"})) as rig:
        live = [rig.send("s", json.dumps(each).encode(), now=9000.0) for each in (1, history, 2)]
    paths = [tmp_path / "config.yaml", *(tmp_path / "recording").iterdir()]
    assert lines(cli("replay", *paths).stdout) == [r.to_dict() for h in live for r in h.results]
    assert cli("score", *paths).stderr == cli("replay", *paths).stderr
