"""What all the workers of a cluster agree on, in PostgreSQL. Its methods block."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress

from streamfilter.config.schema import ConfigSpec
from streamfilter.service.store.base import FORMAT, StoreError
from streamfilter.service.store.postgres import TABLES, Database, Locked, Unavailable

# How long after the last of its workers has gone a config may be replaced.
CONFIG_SECONDS = 5
# Each worker may have its own way to the servers, and its own machine to fit.
_LOCAL_KEYS = {"broker": True, "mqtt": True, "limits": True, "cluster": {"database", "nodes"}}

_CREATE = """
    DO $$ BEGIN
        PERFORM pg_advisory_xact_lock(hashtext('{schema}'), 0);
        IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '{schema}') THEN
            CREATE SCHEMA "{schema}";
        END IF;
        IF NOT EXISTS (
            SELECT FROM pg_tables WHERE schemaname = '{schema}' AND tablename = 'cluster'
        ) THEN
            {tables}
            INSERT INTO cluster VALUES ({format}, {partitions});
            INSERT INTO partitions SELECT generate_series(0, {partitions} - 1);
        END IF;
    END $$
"""
_HOLD_CONFIG = f"""
    UPDATE cluster SET config = %(config)s, seen = now()
    WHERE config = %(config)s OR seen < now() - interval '{CONFIG_SECONDS}s' RETURNING filters
"""
_REPORT_ROUTING = """
    UPDATE partitions SET routed_until = new.until
    FROM unnest(%(numbers)s::integer[], %(times)s::float8[]) new(number, until)
    WHERE partitions.number = new.number AND routed_until < new.until
"""


class Membership:
    def __init__(self, database: Database, spec: ConfigSpec) -> None:
        self.database, self._partitions = database, spec.cluster.partitions
        shared = spec.model_dump_json(exclude=_LOCAL_KEYS, exclude_defaults=True)  # type: ignore[arg-type]
        self.config = hashlib.sha256(shared.encode()).hexdigest()[:16]

    def create(self) -> int:
        """Make the tables if there are none. Return the cluster's count of partitions."""
        schema, rows = self.database.schema, self.database.rows
        rows(
            _CREATE.format(schema=schema, tables=TABLES, format=FORMAT, partitions=self._partitions)
        )
        [(version, partitions)] = rows("SELECT format, partitions FROM cluster")
        if version > FORMAT:
            raise StoreError(
                f"the schema {schema} has format {version}, from a newer streamfilter; this one "
                f"reads format {FORMAT}. Upgrade this worker."
            )
        return int(partitions)

    def hold_config(self) -> list[str]:
        """Make or keep our config the cluster's. Return the topic filters last declared.

        Were two configs in use, a stream would change models whenever its partition moved.
        """
        if not (rows := self.database.rows(_HOLD_CONFIG, {"config": self.config})):
            raise Unavailable("other workers run a different config; waiting until they stop")
        return list(rows[0][0])

    def note_filters(self, filters: list[str]) -> None:
        self.database.rows("UPDATE cluster SET filters = %(filters)s::text[]", {"filters": filters})

    def routed_until(self, ours: Mapping[int, float]) -> float:
        """Report how far our routers have got. Return the time that all routers have reached."""
        if ours:
            values = {"numbers": list(ours), "times": list(ours.values())}
            self.database.rows(_REPORT_ROUTING, values)
        return float(self.database.rows("SELECT min(routed_until) FROM partitions")[0][0])

    def begin_turn(self) -> None:
        """RabbitMQ shares partitions evenly only if workers join each one in the same order."""
        with suppress(Locked):  # by a paused worker. An uneven share is better than none
            self.database.rows(f"SELECT pg_advisory_lock(hashtext('{self.database.schema}'), 1)")

    def end_turn(self) -> None:
        self.database.rows("SELECT pg_advisory_unlock_all()")
