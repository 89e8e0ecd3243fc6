"""A cluster's tables in PostgreSQL. Only a partition's newest owner can read or write its store."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from streamfilter.common.errors import ConfigError
from streamfilter.service.store.base import Changes, Store, StoreError
from streamfilter.stream.inputs import Key

T = TypeVar("T")

# A server that has vanished is noticed in about ten seconds. The URL may say otherwise.
_DEFAULTS = {
    "application_name": "streamfilter",
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
_SETTINGS = """
    SET search_path = "{schema}"; SET client_encoding = UTF8; SET lock_timeout = '2s';
    SET default_transaction_isolation = 'read committed'; SET client_min_messages = error;
    SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off;
"""
TABLES = """
    CREATE TABLE cluster (
        format integer NOT NULL, partitions integer NOT NULL, filters text[] NOT NULL DEFAULT '{}',
        config text NOT NULL DEFAULT '', seen timestamptz NOT NULL DEFAULT '-infinity'
    );
    CREATE TABLE partitions (
        number integer PRIMARY KEY, epoch bigint NOT NULL DEFAULT 0, owner text,
        routed_until double precision NOT NULL DEFAULT 0
    );
    CREATE TABLE facts (
        partition integer, name text, value bytea NOT NULL, PRIMARY KEY (partition, name)
    );
    CREATE TABLE batches (
        partition integer, number bigint, record bytea NOT NULL, PRIMARY KEY (partition, number)
    );
    CREATE TABLE streams (
        partition integer, model text COLLATE "C", stream text COLLATE "C", batch bigint NOT NULL,
        due double precision, snapshot bytea NOT NULL, PRIMARY KEY (partition, model, stream)
    ) WITH (fillfactor = 70);
    -- These values live for seconds, so compressing them would be wasted.
    ALTER TABLE batches ALTER record SET STORAGE EXTERNAL;
    ALTER TABLE streams ALTER snapshot SET STORAGE EXTERNAL;
"""


class Unavailable(StoreError):
    """Trying again may help. A commit may or may not have happened: only the store knows."""


class Locked(Unavailable):
    """Another session has held a lock for too long."""


def settings_of(url: str | None) -> dict[str, Any]:
    """Return connection settings, or raise ConfigError without quoting what may be a password."""
    if not url:
        raise ConfigError(
            "cluster.database: is missing. Give PostgreSQL's URL there, with --database, or in "
            "STREAMFILTER_DATABASE."
        )
    try:
        settings = conninfo_to_dict(url)
    except (psycopg.Error, ValueError):
        settings = {}
    # An unescaped @ or / in a password spills it into these, which error messages quote.
    if not settings or any("@" in str(settings.get(key)) for key in ("host", "port", "dbname")):
        raise ConfigError(
            "cluster.database: is not PostgreSQL's URL. Write postgresql://user:password@host/name,"
            " with %40 for @, %2F for / and %25 for % in the password."
        )
    return _DEFAULTS | settings


class Database:
    """Each statement is its own transaction, so a paused worker is never left holding a row.

    Calls block, so they belong in the connection's own thread, through `run`.
    """

    _connection: psycopg.Connection[Any]

    def __init__(self, schema: str) -> None:
        self.schema = schema
        self._thread = ThreadPoolExecutor(1, "database")

    async def run(self, work: Callable[..., T], *arguments: Any) -> T:
        try:
            running = asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)
        except RuntimeError:
            raise Unavailable("PostgreSQL: the connection is closed") from None
        return await running

    def rows(self, query: str, parameters: Mapping[str, Any] | None = None) -> list[Any]:
        """Without parameters, `query` may be several statements."""
        try:
            cursor = self._connection.execute(query, parameters, binary=parameters is not None)
            return cursor.fetchall() if cursor.description else []
        except psycopg.Error as error:
            raise _explained(error) from None

    def _connect(self, settings: dict[str, Any]) -> None:
        try:
            self._connection = psycopg.connect(autocommit=True, **settings)
        except psycopg.Error as error:
            raise _explained(error) from None
        self.rows(_SETTINGS.format(schema=self.schema))
        if self._connection.info.parameter_status("server_encoding") != "UTF8":
            raise StoreError("the database cannot hold every name. Create it with ENCODING UTF8.")

    def _close(self) -> None:
        if hasattr(self, "_connection"):
            self._connection.close()


@asynccontextmanager
async def connected(settings: dict[str, Any], schema: str) -> AsyncIterator[Database]:
    """A lost connection is never renewed: what was read through it may no longer be true."""
    database = Database(schema)
    try:
        await database.run(database._connect, settings)
        yield database
    finally:
        database._thread.submit(database._close)
        database._thread.shutdown(wait=False)


def _explained(error: psycopg.Error) -> StoreError:
    # Only the first line: the others may quote a row.
    text = "PostgreSQL: " + str(error).partition("\n")[0]
    if isinstance(error, psycopg.errors.LockNotAvailable):
        return Locked(text)
    passing = psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction
    return Unavailable(text) if isinstance(error, passing) else StoreError(text)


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
