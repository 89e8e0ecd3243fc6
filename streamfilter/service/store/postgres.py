"""The store of one partition of a cluster, which only its newest owner can read or write."""

from collections.abc import Iterable
from typing import Any

from streamfilter.service.store.base import Changes, Store
from streamfilter.service.store.database import Database, Locked, Unavailable
from streamfilter.stream.inputs import Key

_CLAIM = """
    UPDATE partitions SET epoch = epoch + 1, owner = %(owner)s
    WHERE number = %(partition)s AND %(config)s = (SELECT config FROM cluster)
    AND epoch = coalesce(%(after)s::bigint, epoch) RETURNING epoch
"""
_END_STUCK_OWNER = """
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE usename = current_user AND application_name = current_setting('application_name')
    AND backend_xid = (SELECT xmax FROM partitions WHERE number = %(partition)s)
"""
_OURS = "partitions.number = %(partition)s AND partitions.epoch = %(epoch)s"

# The lock makes a claim wait for a commit that is under way, and a later commit see the claim.
_FENCE = f"WITH owned AS (SELECT number FROM partitions WHERE {_OURS} FOR SHARE)"
_ADD_BATCHES = """
    INSERT INTO batches SELECT owned.number, new.*
    FROM owned, unnest(%(numbers)b::bigint[], %(records)b::bytea[]) new
    ON CONFLICT (partition, number) DO UPDATE SET record = excluded.record
"""
_DROP_BATCHES = """
    DELETE FROM batches WHERE partition = (SELECT number FROM owned) AND number < %(before)s::bigint
"""
_ERASE = """
    DELETE FROM streams USING owned, unnest(%(old_models)b::text[], %(old_streams)b::text[]) k(m, s)
    WHERE partition = owned.number AND model = m AND stream = s
"""
_SAVE = """
    INSERT INTO streams SELECT * FROM owned, unnest(
        %(models)b::text[], %(streams)b::text[], %(batches)b::bigint[], %(dues)b::float8[],
        %(snapshots)b::bytea[]
    ) ON CONFLICT (partition, model, stream)
    DO UPDATE SET batch = excluded.batch, due = excluded.due, snapshot = excluded.snapshot
"""
_SET_METADATA = """
    INSERT INTO facts SELECT * FROM owned, unnest(%(names)b::text[], %(values)b::bytea[])
    ON CONFLICT (partition, name) DO UPDATE SET value = excluded.value
"""
_FETCH = """
    SELECT m, s, batch, snapshot FROM unnest(%(models)b::text[], %(streams)b::text[]) k(m, s),
    LATERAL (
        SELECT batch, snapshot FROM streams
        WHERE partition = %(partition)s AND model = m AND stream = s LIMIT 1
    ) found
"""
_ABSENT = (None, None)


class Fenced(Unavailable):
    """Another worker has claimed the partition since we did."""


class PostgresStore(Store):
    replay_seconds = 0.25  # a worker may take over many journals at once

    def __init__(
        self, database: Database, partition: int, owner: str, config: str, after: int | None = None
    ) -> None:
        """Claim the partition, so that every earlier owner is refused from now on.

        With `after`, claim it only if that is still its epoch.
        """
        self._database = database
        self._fetched: dict[Key, tuple[int | None, bytes | None]] = {}
        self._fence = {"partition": partition}
        claim = self._fence | {"owner": owner, "config": config, "after": after}
        try:
            claimed = database.rows(_CLAIM, claim)
        except Locked:
            # An owner that was paused between a statement and its end still holds the row.
            database.rows(_END_STUCK_OWNER, self._fence)
            claimed = database.rows(_CLAIM, claim)
        if not claimed:
            raise Fenced(f"partition {partition} has passed to another worker or another config")
        self.epoch = self._fence["epoch"] = int(claimed[0][0])

    def commit(self, changes: Changes) -> None:
        steps: list[str] = []
        values: dict[str, Any] = dict(self._fence)

        def add(step: str, columns: str, rows: Iterable[tuple[Any, ...]]) -> None:
            if lists := [list(column) for column in zip(*rows)]:
                steps.append(step)
                values.update(zip(columns.split(), lists))

        saved = {each[:2] for each in changes.saved}
        add(_ADD_BATCHES, "numbers records", changes.batches)
        # One statement cannot touch a row twice, and saving replaces it anyway.
        add(_ERASE, "old_models old_streams", set(changes.erased) - saved)
        add(_SAVE, "models streams batches dues snapshots", changes.saved)
        add(_SET_METADATA, "names values", changes.metadata.items())
        if changes.drop_batches_before:
            steps.append(_DROP_BATCHES)
            values["before"] = changes.drop_batches_before
        if saved or changes.erased:
            self._fetched.clear()
        writes = "".join(f", step{index} AS ({step})" for index, step in enumerate(steps))
        self._owned(self._database.rows(f"{_FENCE}{writes} SELECT number FROM owned", values))

    def sync(self) -> None:
        """PostgreSQL has done this before it confirms a commit."""

    def prefetch(self, keys: Iterable[Key]) -> None:
        self._fetched = dict.fromkeys(keys, _ABSENT)
        if self._fetched:
            self._fetched |= self._fetch(list(self._fetched))

    def metadata(self, name: str) -> bytes | None:
        query = "SELECT value FROM facts WHERE partition = %(partition)s AND name = %(name)s"
        return next((value for (value,) in self._read(query, name=name)), None)

    def batches(self) -> list[tuple[int, bytes]]:
        query = "SELECT number, record FROM batches WHERE partition = %(partition)s"
        return sorted(self._read(query))

    def load(self, model: str, stream: str) -> bytes | None:
        return self._row((model, stream))[1]

    def saved_at(self, model: str, stream: str) -> int | None:
        return self._row((model, stream))[0]

    def counts(self) -> dict[str, int]:
        query = "SELECT model, count(*) FROM streams WHERE partition = %(partition)s GROUP BY model"
        return dict(self._read(query))

    def timers(self) -> Iterable[tuple[str, str, float]]:
        return self._read(
            "SELECT model, stream, due FROM streams "
            "WHERE partition = %(partition)s AND due IS NOT NULL"
        )

    def names(self, model: str, after: str, most: int) -> list[str]:
        query = """
            SELECT stream FROM streams WHERE partition = %(partition)s
            AND model = %(model)s AND stream > %(after)s ORDER BY stream LIMIT %(most)s
        """
        return sorted(name for (name,) in self._read(query, model=model, after=after, most=most))

    def close(self) -> None:
        """The connection is shared with other partitions, and stays open."""

    def _row(self, key: Key) -> tuple[int | None, bytes | None]:
        return self._fetched.get(key) or self._fetch([key]).get(key, _ABSENT)

    def _fetch(self, keys: list[Key]) -> dict[Key, tuple[int | None, bytes | None]]:
        models, streams = map(list, zip(*keys))
        rows = self._read(_FETCH, models=models, streams=streams)
        return {(model, stream): (batch, snapshot) for model, stream, batch, snapshot in rows}

    def _read(self, query: str, **values: Any) -> list[Any]:
        """Reads are fenced too: a successor's snapshot may hold the batch that we are to apply."""
        fenced = f"SELECT r.* FROM partitions LEFT JOIN ({query}) r ON true WHERE {_OURS}"
        rows = self._owned(self._database.rows(fenced, values | self._fence))
        return [] if rows[0][0] is None else rows

    def _owned(self, rows: list[Any]) -> list[Any]:
        if not rows:
            raise Fenced(f"another worker has taken partition {self._fence['partition']}")
        return rows
