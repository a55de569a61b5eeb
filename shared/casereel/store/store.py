"""A store: a folder with a catalog and objects."""

import json
import os
import secrets
import sqlite3
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from casereel.schema.errors import NoSpace, Outage, UsageError, naming
from casereel.store.objects import Folder, Objects

FORMAT_VERSION = 1
RUN_TABLES = (
    "run_parts",
    "run_cameras",
    "run_thresholds",
    "run_instruments",
    "run_segments",
    "run_motion",
    "run_flicker",
    "run_swap_pairs",
    "run_phases",
    "run_doubts",
    "run_phase_metrics",
)
_CATALOG = "catalog.sqlite"


class Store:
    """One connection, for one thread at a time. `in_folder` keeps a new store's objects out of any bucket."""

    def __init__(self, folder: Path, *, create: bool = False, in_folder: bool = False) -> None:
        self.folder = folder.absolute()
        self._bucket_url = None if in_folder else os.environ.get("CASEREEL_S3_URL")
        if not create and not (self.folder / _CATALOG).is_file():
            raise UsageError(f"{folder}: there is no store here. `casereel run` makes one; --store names another.")
        if self.folder.is_file():
            raise UsageError(f"{folder}: this is a file, and a store is a folder.")
        with naming(folder, UsageError):
            if not (self.folder / _CATALOG).exists():
                self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
                # The folder may have been there, and open to all.
                (self.folder / "objects").mkdir(mode=0o700, exist_ok=True)
                (self.folder / _CATALOG).touch(mode=0o600)
        with self._reporting():
            self._db = sqlite3.connect(self.folder / _CATALOG, timeout=120, autocommit=True, check_same_thread=False)
        self._db.row_factory = sqlite3.Row
        self._db.create_function("casefold", 1, str.casefold, deterministic=True)
        try:
            self._prepare()
        except BaseException:
            self._db.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    @cached_property
    def objects(self) -> Objects:
        if self.setting("objects") == "folder":
            return Folder(self.folder / "objects")
        if not self._bucket_url:
            raise UsageError(
                f"{self.folder}: its objects are in a bucket. Use --url, or set CASEREEL_S3_URL and its keys."
            )
        from casereel.store.bucket import Bucket

        return Bucket.at(self._bucket_url)

    def setting(self, name: str) -> Any:
        row = self.row("SELECT value FROM settings WHERE name = ?", name)
        return row and json.loads(row["value"])

    def remember(self, name: str, value: object) -> None:
        self.insert("settings", {"name": name, "value": json.dumps(value)}, on_conflict="REPLACE")

    def revision(self) -> tuple[str, int]:
        """Equal as long as the cases and their current results are."""
        return tuple(self.rows("SELECT value, number FROM settings, revision WHERE name = 'id'")[0])

    def rows(self, statement: str, *values: object) -> list[sqlite3.Row]:
        with self._reporting():
            return self._db.execute(statement, values).fetchall()

    def row(self, statement: str, *values: object) -> sqlite3.Row | None:
        return next(iter(self.rows(statement, *values)), None)

    def insert(self, table: str, values: Mapping[str, object], *, on_conflict: str = "ABORT") -> int:
        marks = ", ".join("?" * len(values))
        self.rows(f"INSERT OR {on_conflict} INTO {table} ({', '.join(values)}) VALUES ({marks})", *values.values())
        return int(self.rows("SELECT last_insert_rowid()")[0][0])

    @contextmanager
    def transaction(self, *, write: bool = True) -> Iterator[None]:
        """All or nothing, and one state for all that is read. Inside another, it is part of that one."""
        if self._db.in_transaction:
            yield
            return
        self.rows("BEGIN IMMEDIATE" if write else "BEGIN")
        try:
            yield
            self.rows("COMMIT")
        finally:
            if self._db.in_transaction:
                self._db.execute("ROLLBACK")

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Inside a transaction: an error undoes only this part."""
        self.rows("SAVEPOINT part")
        try:
            yield
        except BaseException:
            if self._db.in_transaction:
                self.rows("ROLLBACK TO part")
            raise
        finally:
            if self._db.in_transaction:
                self.rows("RELEASE part")

    @contextmanager
    def unsynced(self) -> Iterator[None]:
        """Commits that do not wait for the disk. They outlast a killed process, but perhaps not a power cut."""
        self.rows("PRAGMA synchronous = NORMAL")
        try:
            yield
        finally:
            self.rows("PRAGMA synchronous = FULL")

    @contextmanager
    def lock(self, name: str, *, timeout_s: float = -1, busy: str = "") -> Iterator[None]:
        """Keeps two processes or threads from the same work. The system releases it if its holder is killed."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.folder / "locks" / name)
        with naming(self.folder, Outage):
            try:
                lock.acquire(timeout_s)
            except Timeout:
                raise Outage(busy) from None
        try:
            yield
        finally:
            lock.release()

    def serve_many(self) -> None:
        """From now on, readers and a writer do not wait for each other.

        It is not the default, because a store without a write-ahead log can be queried on a full or read-only disk.
        """
        self.rows("PRAGMA journal_mode = WAL")

    def scrub(self) -> None:
        """Leave no trace of deleted rows in the catalog's files."""
        self.rows("VACUUM")
        self.rows("PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def snapshot(self) -> Iterator[Store]:
        """A private copy of the catalog as it is now."""
        with tempfile.TemporaryDirectory() as folder, Store(Path(folder), create=True, in_folder=True) as copy:
            copy.replace_catalog(self)
            yield copy

    def replace_catalog(self, source: Store) -> None:
        with self._reporting():
            source._db.backup(self._db)
        self.rows("PRAGMA wal_checkpoint(TRUNCATE)")

    def _prepare(self) -> None:
        self.rows("PRAGMA foreign_keys = ON")
        self.rows("PRAGMA secure_delete = ON")
        if self._version() == 0:
            with self.transaction(), self._reporting():
                if self._version() == 0:
                    self._db.executescript(Path(__file__).with_name("catalog.sql").read_text(encoding="utf-8"))
                    self.remember("id", uuid.uuid4().hex)
                    self.remember("secret", secrets.token_hex(32))
                    self.remember("objects", "bucket" if self._bucket_url else "folder")
                    self.rows(f"PRAGMA user_version = {FORMAT_VERSION}")
        if (found := self._version()) > FORMAT_VERSION:
            raise UsageError(
                f"{self.folder}: its format is {found}, and this casereel knows {FORMAT_VERSION}. Upgrade."
            )

    def _version(self) -> int:
        return int(self.rows("PRAGMA user_version")[0][0])

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.IntegrityError, sqlite3.ProgrammingError:
            raise
        except sqlite3.DatabaseError as error:
            kind = NoSpace if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL else Outage
            raise kind(f"cannot use the store's catalog {self.folder / _CATALOG}: {error}.") from error
