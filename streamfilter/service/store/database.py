"""One connection to PostgreSQL, and the tables of a cluster."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import psycopg
from psycopg.conninfo import conninfo_to_dict

from streamfilter.common.errors import ConfigError
from streamfilter.service.store.base import StoreError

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
