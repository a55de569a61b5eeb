"""A query's result as a file, with its data dictionary."""

import datetime as dt
import math
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb

from casereel.query import dictionary, formats, sql
from casereel.query.relations import literal
from casereel.query.views import VIEWS
from casereel.schema.errors import CasereelError, UsageError
from casereel.store.store import Store

type Count = Callable[[int], None]  # is told how many more rows were written, and may raise
_EXCEL_ROWS, _EXCEL_COLUMNS, _EXCEL_TEXT = 1_048_575, 16_384, 32_767
_BATCH_ROWS = 1000


def write(
    store: Store, db: duckdb.DuckDBPyConnection, text: str, form: str, out: Path, count: Count = lambda _: None
) -> None:
    """XLSX and DuckDB files hold their dictionary. For the others it is a form of its own, `dictionary`."""
    if form in formats.WRITERS or form == "dictionary":
        with out.open("w", encoding="utf-8", newline="") as file:
            if form == "dictionary":
                formats.write_csv(dictionary.HEADER, _described(store, db, text), file)
            else:
                result = sql.fetched(db, text)
                formats.WRITERS[form](result.columns, _counted(result.rows, count), file)
    elif form == "xlsx":
        described = _described(store, db, text)
        _write_xlsx(out, _table_name(text), _counted(sql.fetched(db, text).rows, count), described)
    else:
        _write_arrow(db, text, form, out, count, _described(store, db, text) if form == "duckdb" else [])


def _table_name(text: str) -> str:
    return next((name for name in VIEWS if text == f"FROM {name}"), "result")


def _described(store: Store, db: duckdb.DuckDBPyConnection, text: str) -> list[tuple[str, str, str]]:
    relation = db.sql(text)
    return dictionary.describe(store, zip(relation.columns, relation.types, strict=True))


def _counted(rows: Iterator[tuple[Any, ...]], count: Count) -> Iterator[tuple[Any, ...]]:
    number = 0
    for number, row in enumerate(rows, 1):
        if not number % _BATCH_ROWS:
            count(_BATCH_ROWS)
        yield row
    count(number % _BATCH_ROWS)


def _write_arrow(
    db: duckdb.DuckDBPyConnection,
    text: str,
    form: str,
    out: Path,
    count: Count,
    described: Sequence[tuple[str, str, str]],
) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        reader = db.sql(text).to_arrow_reader(1 << 16)
        opened: Any = {"parquet": pq.ParquetWriter, "arrow": pa.ipc.new_stream, "duckdb": _Database}[form]
        with opened(str(out), reader.schema) as writer:
            for batch in reader:
                writer.write_batch(batch)
                count(len(batch))
            if form == "duckdb":
                writer.finish(_table_name(text), described)
    except pa.ArrowNotImplementedError as error:
        raise UsageError(f"This result cannot be written as {form}: {error}") from None
    except (OSError, pa.ArrowInvalid) as error:  # Arrow passes DuckDB's errors on as its own
        raise error if getattr(error, "errno", None) else sql.explained(error) from None


class _Database:
    def __init__(self, path: str, schema: Any) -> None:
        self._db = duckdb.connect(config={"threads": 1, "temp_directory": ""})
        self._db.execute(f"ATTACH {literal(path)} AS export (TYPE duckdb); USE export; BEGIN")
        self._db.from_arrow(schema.empty_table()).create("rows")

    def __enter__(self) -> _Database:
        return self

    def __exit__(self, *_: object) -> None:
        self._db.close()

    def write_batch(self, batch: Any) -> None:
        self._db.from_arrow(batch).insert_into("rows")

    def finish(self, name: str, described: Sequence[tuple[str, str, str]]) -> None:
        self._db.execute(f"COMMIT; ALTER TABLE rows RENAME TO {name}")
        self._db.execute('CREATE TABLE data_dictionary ("column" VARCHAR, type VARCHAR, meaning VARCHAR)')
        self._db.executemany("INSERT INTO data_dictionary VALUES (?, ?, ?)", described)


def _write_xlsx(
    out: Path, name: str, rows: Iterator[tuple[Any, ...]], described: Sequence[tuple[str, str, str]]
) -> None:
    import xlsxwriter

    if len(described) > _EXCEL_COLUMNS:
        raise CasereelError(f"XLSX holds up to {_EXCEL_COLUMNS:,} columns. Export to CSV or Parquet.")
    book = xlsxwriter.Workbook(
        out, {"constant_memory": True, "tmpdir": out.parent, "remove_timezone": True, "use_zip64": False}
    )
    bold = book.add_format({"bold": True})
    shapes = {dt.date: "yyyy-mm-dd", dt.datetime: "yyyy-mm-dd hh:mm:ss"}
    dated = {kind: book.add_format({"num_format": shape}) for kind, shape in shapes.items()}

    def fill(title: str, header: Sequence[str], lines: formats.Rows) -> None:
        tab, number = book.add_worksheet(title), 0
        tab.freeze_panes(1, 0)
        for place, heading in enumerate(header):
            tab.set_column(place, place, max(len(heading) + 4, 20))
            tab.write_string(0, place, heading, bold)
        for number, line in enumerate(lines, 1):
            if number > _EXCEL_ROWS:
                raise CasereelError(f"XLSX holds up to {_EXCEL_ROWS:,} rows. Export to CSV or Parquet.")
            for place, value in enumerate(line):
                kind = type(value)
                # Excel keeps 15 digits, and has no date before 1900.
                if (kind in (float, Decimal) and math.isfinite(value)) or (kind is int and abs(value) < 10**15):
                    tab.write_number(number, place, value)
                elif kind is bool:
                    tab.write_boolean(number, place, value)
                elif kind in dated and value.year > 1900:
                    tab.write_datetime(number, place, value, dated[kind])
                elif value is not None and tab.write_string(number, place, formats.as_text(value)):
                    raise CasereelError(f"An XLSX cell holds up to {_EXCEL_TEXT:,} characters. Export to CSV.")
        tab.autofilter(0, 0, number, len(header) - 1)

    try:
        with book:
            fill(name, [column for column, *_ in described], rows)
            fill("data dictionary", dictionary.HEADER, described)
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None
