"""A spreadsheet's cells as text, from CSV or XLSX, with the header found below any title."""

import csv
import datetime as dt
import io
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from casereel.schema import defaults
from casereel.schema.errors import CasereelError

type IsHeader = Callable[[Sequence[str]], bool]
SEPARATORS = ",;\t|"
TITLE_LINES = 50


class Exact(str):
    """A workbook's number or date. It is spelt in one way, so it is never ambiguous."""


@dataclass(frozen=True, kw_only=True)
class Grid:
    header: list[str]
    rows: list[tuple[str, list[str]]]  # where it is, and its cells
    separator: str = ","


def read_grids(content: bytes, name: str, is_header: IsHeader) -> list[Grid]:
    """One for each tab that has such a header."""
    if len(content) > defaults.MAX_SHEET_BYTES:
        raise CasereelError(f"{name}: past the limit of {defaults.MAX_SHEET_BYTES >> 20} MiB for a sheet.")
    if not content.strip():
        raise CasereelError(f"{name}: the file is empty.")
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise CasereelError(f"{name}: an old or password-protected workbook. Save it as XLSX or CSV, without one.")
    read = _workbook if content.startswith(b"PK\x03\x04") else _text
    return list(read(content, name, is_header))


def _grid(
    lines: Iterator[list[str]], name: str, is_header: IsHeader, tab: str = "", separator: str = ","
) -> Grid | None:
    numbered = enumerate(lines, 1)
    if not (header := next((cells for _, cells in islice(numbered, TITLE_LINES) if is_header(cells)), None)):
        return None
    rows = []
    for number, cells in numbered:
        if any(cells) and cells != header:  # sheets that were pasted together repeat their header
            rows.append((f"{tab}row {number}", cells))
        if len(rows) > defaults.MAX_SHEET_ROWS:
            raise CasereelError(f"{name}: past the limit of {defaults.MAX_SHEET_ROWS:,} rows.")
    return Grid(header=header, rows=rows, separator=separator)


def _text(content: bytes, name: str, is_header: IsHeader) -> Iterator[Grid]:
    try:
        text = content.decode("utf-8-sig")
        if "\0" in text:
            raise UnicodeError
    except UnicodeError:
        raise CasereelError(f"{name}: not UTF-8 text. Save it as XLSX, or as CSV in UTF-8.") from None

    def lines(separator: str) -> Iterator[list[str]]:
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
        return ([cell.strip() for cell in cells] for cells in reader)

    def header_width(separator: str) -> int:
        return len(next(filter(is_header, islice(lines(separator), TITLE_LINES)), ()))

    try:
        separator = max(SEPARATORS, key=header_width)
        if text.count('"') % 2 and any("\n" in cell and separator in cell for row in lines(separator) for cell in row):
            raise csv.Error("a quotation mark is opened and never closed")
        if grid := _grid(lines(separator), name, is_header, separator=separator):
            yield grid
    except csv.Error as error:
        raise CasereelError(f"{name}: not a sound CSV file: {error}.") from None


def _workbook(content: bytes, name: str, is_header: IsHeader) -> Iterator[Grid]:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, warnings.catch_warnings(action="ignore"):
            if sum(part.file_size for part in archive.infolist()) > defaults.MAX_SHEET_BYTES:
                raise CasereelError(f"{name}: unpacked, past the limit of {defaults.MAX_SHEET_BYTES >> 20} MiB.")
            book = openpyxl.load_workbook(io.BytesIO(content), data_only=True, keep_links=False)
            has_formulas = any(re.search(rb"<(\w+:)?f[ >]", archive.read(part)) for part in archive.namelist())
            formulas = openpyxl.load_workbook(io.BytesIO(content), keep_links=False) if has_formulas else book
    except CasereelError:
        raise
    except Exception:  # openpyxl lets through whatever its XML and ZIP readers raise
        raise CasereelError(f"{name}: not an XLSX workbook, or a damaged one. Save it again as XLSX or CSV.") from None
    for tab in book.worksheets:
        if tab.sheet_state == "visible":
            where = f"tab {tab.title}, " * (len(book.worksheets) > 1)
            if grid := _grid(_lines(tab, formulas[tab.title]), name, is_header, where):
                yield grid


def _lines(tab: Any, formulas: Any) -> Iterator[list[str]]:
    """Only cells that exist are visited: one stray format can stretch a tab to a million rows."""
    texts: dict[int, dict[int, str]] = {}
    for (row, column), cell in tab._cells.items():
        formula = formulas.cell(row, column).value if cell.value is None and cell.data_type == "n" else None
        if text := formula if isinstance(formula, str) else _shown(cell):  # a formula that was never computed is text
            texts.setdefault(row, {})[column] = text
    for merged in tab.merged_cells.ranges:  # a value that spans several rows belongs to each
        if text := texts.get(merged.min_row, {}).get(merged.min_col, ""):
            for row in texts.keys() & range(merged.min_row, merged.max_row + 1):
                texts[row][merged.min_col] = text
    for row in range(1, max(texts, default=0) + 1):
        own = texts.get(row, {})
        yield [own.get(column, "") for column in range(1, max(own, default=0) + 1)]


def _shown(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return Exact(str(value).lower())
        case int() | float() if value == int(value) and re.fullmatch("00+", cell.number_format):
            return str(int(value)).zfill(len(cell.number_format))  # 7, shown as 007
        case int() | float():
            return Exact(int(value) if value == int(value) else f"{value:.15g}")
        case dt.datetime():
            return Exact(value.isoformat(" ", "seconds").removesuffix(" 00:00:00"))
        case dt.date():
            return Exact(value)
        case dt.time() | dt.timedelta():
            since = (
                value if isinstance(value, dt.timedelta) else dt.datetime.combine(dt.date.min, value) - dt.datetime.min
            )
            minutes, rest = divmod(round(since.total_seconds(), 3), 60)
            hours_and_minutes = "{:.0f}:{:02.0f}".format(*divmod(minutes, 60))
            has_seconds = rest or "s" in cell.number_format.lower()
            return f"{hours_and_minutes}:{rest:06.3f}".removesuffix(".000") if has_seconds else hours_and_minutes
    return str(value).strip()
