"""Routers that overlap, stall and die, with no servers: each input must count once, in order."""

import json
import random
from collections import Counter, deque

import pytest
from rstream import AMQPMessage

from streamfilter.service.cluster import rekey
from streamfilter.service.cluster.link import START
from streamfilter.service.cluster.rekey import Marks, Rekeyer, decode_batch, partition_of
from streamfilter.service.host import load_setup
from streamfilter.service.stats import Stats
from streamfilter.stream.inputs import REFUSED
from tests.service.cluster.fleet import level_model
from tests.support import write_config

PARTITIONS = 3


class Entries:
    def __init__(self, entries, done=START):
        self.entries, self.done = deque(each for each in entries if each[0] > done), done
        self.pop = self.entries.popleft


def setup_of(folder, **cluster):
    models, cluster = {"level": level_model("p")}, {"partitions": PARTITIONS, **cluster}
    return load_setup(write_config(folder, models, cluster=cluster), Stats())


def entry(offset, routing_key, payload):
    message = AMQPMessage(body=payload, message_annotations={"x-routing-key": routing_key})
    return (1000 + offset // 7, offset), bytes(message)


def overlapping_routers(rng, log, rekeyer):
    """Return each partition's log. A router starts from any place that one has had confirmed."""
    keyed, confirmed, routers = [[] for _ in range(PARTITIONS)], [START], []
    while max(confirmed) < log[-1][0]:
        if not routers or rng.random() < 0.1:
            routers.append([rng.choice(confirmed[-6:]), {}])
        router = rng.choice(routers)
        if not router[1]:
            confirmed.append(router[0])
            some = [each for each in log if each[0] > router[0]][: rng.randint(1, 9)]
            router[1], router[0] = rekeyer.cut(Entries(some, router[0]))
        elif rng.random() < 0.05:
            routers.remove(router)
        else:
            partition = rng.choice(list(router[1]))
            keyed[partition].append(router[1].pop(partition))
    return [[((1, offset), data) for offset, data in enumerate(each)] for each in keyed]


def test_each_input_counts_once_and_in_order(tmp_path):
    rekeyer, stats = Rekeyer(0, setup_of(tmp_path), Stats(), 1 << 20), Stats()
    sizes = {"level": rekey.BATCH_STREAM_BYTES // 5}  # batches end inside batches
    for seed in range(8):
        rng = random.Random(seed)
        sent = [[{"id": s, "x": x} for s in rng.sample("abcdefgh", 4)] for x in range(60)]
        log = [entry(x, "p-gateway.1", json.dumps(each).encode()) for x, each in enumerate(sent)]
        got = {name: [] for name in "abcdefgh"}
        for keyed in overlapping_routers(rng, log, rekeyer):
            marks = Marks()
            while (reader := Entries(keyed, marks.keyed)).entries:
                inputs, receipt = rekey.unpack(reader, marks, sizes, stats)
                marks.advance(receipt)
                summary, marks = marks.summary(), Marks()  # each batch has a new owner
                marks.advance(summary)
                for each in inputs:
                    got[each.stream].append(json.loads(each.payload)["x"])
        assert got == {s: [r["x"] for each in sent for r in each if r["id"] == s] for s in got}
    assert stats.redeliveries > 300


def routed(setup, key, payload, frame=1 << 20):
    batches, _ = Rekeyer(0, setup, Stats(), frame).cut(Entries([entry(0, key, payload)]))
    [batch] = batches.values()
    assert len(batch) < frame
    return decode_batch(batch).messages[0][1][0]


def test_what_no_frame_could_carry_is_refused(tmp_path):
    each = routed(setup_of(tmp_path), "streamfilter.in.level.a", b"1".ljust(1 << 20))
    assert (each.kind, each.payload.split()[0]) == (REFUSED, b"too_large")


@pytest.mark.parametrize("nested", [False, True])
def test_nested_names_must_be_asked_for(tmp_path, nested):
    each = routed(setup_of(tmp_path, nested_names=nested), "streamfilter.in.level.site.lab", b"1")
    assert (each.stream, each.kind != REFUSED) == ("site/lab", nested)


def test_partitions_are_even_and_never_change():
    assert [partition_of("m", name, 12) for name in ("a", "b", "lab", "é")] == [4, 0, 3, 6]
    for count in (4, 12, 64):
        shares = Counter(partition_of("m", f"dev{index}", count) for index in range(64_000))
        assert len(shares) == count
        assert max(shares.values()) < 1.12 * 64_000 / count
