"""The store of a single daemon: one SQLite file in its state folder."""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

import filelock

from streamfilter.service.store.base import FORMAT, Changes, Store, StoreError

FILE_NAME = "state.sqlite"
_APPLICATION_ID = int.from_bytes(b"strf")
_SCHEMA = f"""
    PRAGMA application_id = {_APPLICATION_ID};
    PRAGMA user_version = {FORMAT};
    CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB NOT NULL);
    CREATE TABLE batches (number INTEGER PRIMARY KEY, record BLOB NOT NULL);
    CREATE TABLE streams (
        model TEXT NOT NULL, stream TEXT NOT NULL, batch INTEGER NOT NULL, due REAL,
        snapshot BLOB NOT NULL, UNIQUE (model, stream)
    );
"""
_SETTINGS = """
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON;
    PRAGMA journal_size_limit = 16777216;
"""
_SAVE = """
    INSERT INTO streams VALUES (?, ?, ?, ?, ?) ON CONFLICT (model, stream)
    DO UPDATE SET batch = excluded.batch, due = excluded.due, snapshot = excluded.snapshot
"""


class SqliteStore(Store):
    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self._lock = filelock.FileLock(folder / "lock", mode=0o600, thread_local=False)
        try:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock.acquire(blocking=False)
            if not self.path.exists():
                self._create()
            self._inspect()
            self._db = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
            self._db.executescript(_SETTINGS)
            self.counts()  # the first read creates the write-ahead log
            self._log = os.open(f"{self.path}-wal", os.O_RDWR)
        except filelock.Timeout:
            raise StoreError(
                f"{folder} is in use by another streamfilter. Stop it, or use another --state-dir."
            ) from None
        except (OSError, sqlite3.Error, StoreError) as error:
            self._lock.release()
            raise self._explained(error) from None

    def commit(self, changes: Changes) -> None:
        db = self._db
        try:
            db.execute("BEGIN IMMEDIATE")
            with db:
                db.executemany("REPLACE INTO batches VALUES (?, ?)", changes.batches)
                if changes.erased:
                    db.executemany(
                        "DELETE FROM streams WHERE model = ? AND stream = ?", changes.erased
                    )
                if changes.saved:
                    db.executemany(_SAVE, changes.saved)
                if changes.drop_batches_before:
                    db.execute(
                        "DELETE FROM batches WHERE number < ?", [changes.drop_batches_before]
                    )
                if changes.metadata:
                    db.executemany("REPLACE INTO facts VALUES (?, ?)", changes.metadata.items())
            if changes.erased:
                # The log still holds the old pages.
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except sqlite3.Error as error:
            raise self._explained(error) from None

    def sync(self) -> None:
        # This is the one step that `synchronous = FULL` adds to a commit. Done here, it can
        # overlap with filtering and publishing.
        try:
            getattr(os, "fdatasync", os.fsync)(self._log)
        except OSError as error:
            raise self._explained(error) from None

    def metadata(self, name: str) -> bytes | None:
        return self._value("SELECT value FROM facts WHERE name = ?", name)  # type: ignore[no-any-return]

    def batches(self) -> list[tuple[int, bytes]]:
        return self._rows("SELECT number, record FROM batches ORDER BY number")

    def load(self, model: str, stream: str) -> bytes | None:
        query = "SELECT snapshot FROM streams WHERE model = ? AND stream = ?"
        return self._value(query, model, stream)  # type: ignore[no-any-return]

    def saved_at(self, model: str, stream: str) -> int | None:
        query = "SELECT batch FROM streams WHERE model = ? AND stream = ?"
        return self._value(query, model, stream)  # type: ignore[no-any-return]

    def counts(self) -> dict[str, int]:
        return dict(self._rows("SELECT model, count(*) FROM streams GROUP BY model"))

    def timers(self) -> Iterable[tuple[str, str, float]]:
        return self._rows("SELECT model, stream, due FROM streams WHERE due IS NOT NULL")

    def names(self, model: str, after: str, most: int) -> list[str]:
        query = "SELECT stream FROM streams WHERE model = ? AND stream > ? ORDER BY stream LIMIT ?"
        return [name for (name,) in self._rows(query, model, after, most)]

    def close(self) -> None:
        os.close(self._log)
        self._db.close()
        self._lock.release()

    def _create(self) -> None:
        """Make the file appear whole, so that an empty one can only mean damage."""
        if Path(f"{self.path}-wal").exists():
            raise sqlite3.DatabaseError("its log is there, but the file itself is gone")
        draft = self.path.with_suffix(".new")
        draft.unlink(missing_ok=True)
        draft.touch(mode=0o600)
        with closing(sqlite3.connect(draft)) as db:
            db.executescript(f"PRAGMA journal_mode = MEMORY; BEGIN; {_SCHEMA} COMMIT;")
        draft.rename(self.path)

    def _inspect(self) -> None:
        """Look before writing: a store that we refuse must be left as it was."""
        if not self.path.stat().st_size:
            raise sqlite3.DatabaseError("the file is empty")
        with closing(sqlite3.connect(f"{self.path.absolute().as_uri()}?mode=ro", uri=True)) as db:
            application, version = (
                db.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version")
            )
            if application != _APPLICATION_ID:
                raise sqlite3.DatabaseError("it is not a streamfilter store")
            if version > FORMAT:
                raise StoreError(
                    f"{self.path} has format {version}, from a newer streamfilter; this one reads "
                    f"format {FORMAT}. Upgrade, or use another --state-dir."
                )
            if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise sqlite3.DatabaseError(verdict.splitlines()[-1])

    def _rows(self, query: str, *parameters: Any) -> list[Any]:
        try:
            return self._db.execute(query, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._explained(error) from None

    def _value(self, query: str, *parameters: Any) -> Any:
        rows = self._rows(query, *parameters)
        return rows[0][0] if rows else None

    def _explained(self, error: Exception) -> StoreError:
        if isinstance(error, StoreError):
            return error
        if isinstance(error, OSError | sqlite3.OperationalError):
            return StoreError(
                f"cannot use {self.path}: {error}. Check that its disk is not full and that it "
                "is writable, then start again. The broker keeps what was not stored."
            )
        return StoreError(
            f"{self.path} is damaged ({error}) and was left as it is. Restore a backup, or move "
            "its folder away to start afresh."
        )
