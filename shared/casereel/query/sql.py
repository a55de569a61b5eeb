"""Running a query over a store's views."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from typing import Any

import duckdb

from casereel.query.views import VIEWS, create_views
from casereel.schema.errors import CasereelError, UsageError
from casereel.store.store import Store

_READING = ([duckdb.StatementType.SELECT], [duckdb.StatementType.EXPLAIN], [duckdb.StatementType.MULTI])  # a PIVOT
_BATCH_ROWS = 10_000


@dataclass(frozen=True, kw_only=True)
class Result:
    columns: list[str]
    rows: Iterator[tuple[Any, ...]]


@contextmanager
def query(store: Store, text: str) -> Iterator[Result]:
    """One SELECT. Its rows are fetched as they are read, inside the `with`."""
    with tempfile.TemporaryDirectory() as spill:
        offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
        try:
            with duckdb.connect(config={**offline, "temp_directory": spill}) as db:
                statements = db.extract_statements(text)
                if [statement.type for statement in statements] not in _READING:
                    raise UsageError(f"Give one SELECT over the views: {', '.join(VIEWS)}.")
                db.execute("SET enable_progress_bar = false")
                create_views(db, store, text)
                columns = [column[0] for column in db.execute(text).description]
                first = db.fetchmany(_BATCH_ROWS)  # so that most errors come before any output
                rest = chain.from_iterable(iter(lambda: db.fetchmany(_BATCH_ROWS), [])) if first else ()
                yield Result(columns=columns, rows=chain(first, rest))
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise CasereelError(_first_lines(error)) from None
        except duckdb.Error as error:
            if isinstance(error, duckdb.CatalogException) and "Table with name" in str(error):
                raise UsageError(f"{str(error).splitlines()[0]} The views are {', '.join(VIEWS)}.") from None
            raise UsageError(_first_lines(error)) from None


def _first_lines(error: duckdb.Error) -> str:
    return " ".join(str(error).partition("\n\n")[0].split())
