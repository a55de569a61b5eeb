"""Running a query over a store's views."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import duckdb

from casereel.query import guard
from casereel.query.pseudonyms import Scope, scoped
from casereel.query.views import VIEWS, create_views
from casereel.schema.errors import CasereelError, Outage, UsageError
from casereel.store.store import Store

_READING = ([duckdb.StatementType.SELECT], [duckdb.StatementType.EXPLAIN], [duckdb.StatementType.MULTI])  # a PIVOT
_OFFLINE = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_BATCH_ROWS = 10_000
_EVERYTHING = Scope()


@dataclass(frozen=True, kw_only=True)
class Result:
    columns: list[str]
    rows: Iterator[tuple[Any, ...]]


@contextmanager
def query(store: Store, text: str) -> Iterator[Result]:
    """One SELECT, for someone who owns the store. Its rows are fetched as they are read, inside the `with`."""
    with owned(store, text) as db:
        yield fetched(db, text)


@contextmanager
def owned(store: Store, text: str, scope: Scope = _EVERYTHING) -> Iterator[duckdb.DuckDBPyConnection]:
    try:
        with prepared(store, text, scope=scope) as db:
            yield db
    except MemoryError:
        raise CasereelError("The query needs more memory than this machine has.") from None


@contextmanager
def prepared(
    store: Store, text: str, *, scope: Scope = _EVERYTHING, confined: Mapping[str, Any] | None = None
) -> Iterator[duckdb.DuckDBPyConnection]:
    """A connection to run `text` on. `confined` gives DuckDB's limits, and shuts out everything but the views."""
    with tempfile.TemporaryDirectory() as spill:
        try:
            with duckdb.connect(config={**_OFFLINE, "temp_directory": spill, **(confined or {})}) as db:
                if "\0" in text or [statement.type for statement in db.extract_statements(text)] not in _READING:
                    raise UsageError(f"Give one SELECT over the views: {', '.join(VIEWS)}.")
                if confined:
                    guard.check(db, text)
                db.execute("SET enable_progress_bar = false; SET python_enable_replacements = false")
                with scoped(store, scope):
                    create_views(db, store, text, through_arrow=bool(confined))
                if confined:
                    db.execute("SET enable_external_access = false; SET lock_configuration = true")
                yield db
        except (duckdb.Error, OverflowError) as error:
            if scope.pseudonyms and isinstance(error, duckdb.BinderException):
                raise UsageError(
                    f"{explained(error)} With pseudonyms, the sheet's columns must be asked for."
                ) from None
            raise explained(error) from None


def fetched(db: duckdb.DuckDBPyConnection, text: str) -> Result:
    columns = [column[0] for column in db.execute(text).description]
    first = db.fetchmany(_BATCH_ROWS)  # so that most errors come before any output
    rest = chain.from_iterable(iter(lambda: db.fetchmany(_BATCH_ROWS), [])) if first else ()
    return Result(columns=columns, rows=chain(first, rest))


def explained(error: Exception) -> Exception:
    text = " ".join(str(error).partition("\n\n")[0].split())[:1000]
    if any(sign in text for sign in ("Out of Memory", "Out of memory", "bad_alloc")):
        return MemoryError()
    if "arrow_scan" in text or "AWS Error" in text:
        return Outage("cannot read the store's objects just now. Try again.")
    if "No files found" in text and "/objects/recordings/" in text:
        return CasereelError(f"One of the store's objects is missing. Restore it from a backup. ({text})")
    if isinstance(error, duckdb.CatalogException) and "Table with name" in text:
        return UsageError(f"{str(error).splitlines()[0]} The views are {', '.join(VIEWS)}.")
    return (CasereelError if isinstance(error, duckdb.IOException) else UsageError)(text)
