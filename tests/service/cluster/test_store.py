"""The PostgreSQL store and its fence, on a real server."""

import secrets

import psycopg
import pytest

from streamfilter.config.schema import ConfigSpec
from streamfilter.service.cluster.membership import Membership
from streamfilter.service.store.base import Changes, Saved, StoreError
from streamfilter.service.store.postgres import (
    Fenced,
    PostgresStore,
    Unavailable,
    connected,
    settings_of,
)
from tests.service.cluster.fleet import level_model


def spec_of(partitions=2, **keys):
    keys |= {"models": {"m": level_model("p")}, "cluster": {"partitions": partitions}}
    return ConfigSpec.model_validate(keys)


@pytest.fixture
async def membership(postgres):
    async with connected(settings_of(postgres.url), f"s{secrets.token_hex(4)}") as database:
        membership = Membership(database, spec_of())
        membership.create()
        membership.hold_config()
        yield membership


def claim(membership, partition=0):
    return PostgresStore(membership.database, partition, "test", membership.config)


def test_changes_apply_together_and_to_one_partition(membership):
    store, other = claim(membership), claim(membership, 1)
    saved = [
        Saved("m", name, 1, due, b"\0old") for name, due in (("é", None), ("b", 5.0), ("Z", None))
    ]
    store.commit(Changes([(1, b"one"), (2, b"two")], saved, metadata={"f": b""}))
    store.prefetch([("m", "b"), ("m", "absent")])
    assert (store.load("m", "b"), store.saved_at("m", "absent")) == (b"\0old", None)
    assert (store.names("m", "", 2), store.names("m", "b", 2)) == (["Z", "b"], ["é"])
    assert (store.timers(), store.metadata("f"), store.metadata("g")) == (
        [("m", "b", 5.0)],
        b"",
        None,
    )

    again = [Saved("m", "b", 3, None, b"new")]
    store.commit(Changes([(2, b"2")], again, [("m", "b"), ("m", "Z")], drop_batches_before=2))
    assert (store.batches(), store.counts(), store.timers()) == ([(2, b"2")], {"m": 2}, [])
    assert (store.load("m", "b"), store.load("m", "Z")) == (b"new", None)
    assert (other.batches(), other.counts(), other.metadata("f")) == ([], {}, None)


def test_a_replaced_owner_can_neither_write_nor_read(membership):
    old = claim(membership)
    old.commit(Changes([(1, b"kept")], [Saved("m", "s", 1, None, b"kept")]))
    new = claim(membership)
    everything = Changes(
        [(2, b"x")], [Saved("m", "t", 2, None, b"x")], [("m", "s")], 2, {"f": b"x"}
    )
    for attempt in (lambda: old.commit(everything), lambda: old.load("m", "s"), old.batches):
        with pytest.raises(Fenced):
            attempt()
    assert (new.batches(), new.names("m", "", 9), new.metadata("f")) == (
        [(1, b"kept")],
        ["s"],
        None,
    )


def test_an_owner_paused_inside_a_commit_is_ended_and_its_commit_undone(membership, postgres):
    with psycopg.connect(**settings_of(postgres.url)) as paused:
        schema = membership.database.schema
        paused.execute(f"SELECT FROM {schema}.partitions WHERE number = 0 FOR SHARE")
        paused.execute(f"INSERT INTO {schema}.batches VALUES (0, 1, 'half')")
        assert claim(membership).batches() == []
        with pytest.raises(psycopg.OperationalError):
            paused.commit()


def test_a_lost_connection_is_not_renewed(membership, postgres):
    store = claim(membership)
    [(backend,)] = membership.database.rows("SELECT pg_backend_pid()")
    with psycopg.connect(postgres.url) as other:
        other.execute("SELECT pg_terminate_backend(%s, 10000)", [backend])
    for _ in range(2):
        with pytest.raises(Unavailable):
            store.commit(Changes([(1, b"x")]))


def test_the_count_and_the_config_belong_to_the_cluster(membership):
    assert Membership(membership.database, spec_of(partitions=5)).create() == 2
    Membership(
        membership.database, spec_of(broker="mqtt://elsewhere", limits={"idle": 5})
    ).hold_config()
    newer = Membership(membership.database, spec_of(prefix="other"))
    with pytest.raises(Unavailable, match="different config"):
        newer.hold_config()
    membership.database.rows("UPDATE cluster SET seen = now() - interval '1 minute'")
    newer.hold_config()
    with pytest.raises(Fenced, match="another config"):
        claim(membership)


def test_a_newer_format_is_refused(membership):
    membership.database.rows("UPDATE cluster SET format = 99")
    with pytest.raises(StoreError, match="newer streamfilter"):
        membership.create()
