"""A store: a folder with a catalog and objects."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from casereel.schema.errors import Fault, UsageError, naming
from casereel.store.objects import Objects

FORMAT_VERSION = 1
_CATALOG = "catalog.sqlite"


class Store:
    def __init__(self, folder: Path, *, create: bool = False) -> None:
        self.folder = folder.absolute()
        self.objects = Objects(self.folder / "objects")
        if not create and not (self.folder / _CATALOG).is_file():
            raise UsageError(f"{folder}: there is no store here. `casereel run` makes one; --store names another.")
        if self.folder.is_file():
            raise UsageError(f"{folder}: this is a file, and a store is a folder.")
        with naming(folder, UsageError):
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # The default rollback journal, not WAL: a full or read-only disk can then still be queried.
        with self._reporting():
            self._db = sqlite3.connect(self.folder / _CATALOG, timeout=120, autocommit=True)
        self._db.row_factory = sqlite3.Row
        try:
            self._prepare()
        except BaseException:
            self._db.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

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
    def lock(self, name: str) -> Iterator[None]:
        """Keeps two runs from doing the same one-off work. The system releases it if its holder is killed."""
        from filelock import FileLock

        lock = FileLock(self.folder / "locks" / name)
        with naming(self.folder, Fault):
            lock.acquire()
        try:
            yield
        finally:
            lock.release()

    def _prepare(self) -> None:
        self.rows("PRAGMA foreign_keys = ON")
        if self._version() == 0:
            with self.transaction(), self._reporting():
                if self._version() == 0:
                    self._db.executescript(Path(__file__).with_name("catalog.sql").read_text(encoding="utf-8"))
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
            raise Fault(f"cannot use the store's catalog {self.folder / _CATALOG}: {error}.") from error
