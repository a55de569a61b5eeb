"""Reading a case sheet: a row for each case, with any columns."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, fields

from pydantic import BaseModel, Field

from casereel.cases import cells
from casereel.cases.cells import DateOrder, DecimalMark
from casereel.cases.grids import Grid, read_grids
from casereel.schema import defaults, spans
from casereel.schema.errors import CasereelError, UsageError
from casereel.schema.metrics import CaseMetrics
from casereel.schema.names import plain
from casereel.schema.requests import Strict
from casereel.schema.spans import Span

_SPECIAL = {
    **dict.fromkeys(("files", "file", "filename", "filenames"), "files"),
    **dict.fromkeys(("windowstart", "windowstarts"), "window_start"),
    **dict.fromkeys(("windowend", "windowends"), "window_end"),
    "segments": "segments",
    "caseid": "case_id",
}
_TAKEN = {  # by the views that the columns join
    *("status", "error", "duration_s", "missing_s", "frame_count", "width", "height", "model", "profile"),
    *("segment", "start_s", "end_s", "idle_pct", "idle_s", "unlabelled_s", "instruments"),
    *(one.name for one in fields(CaseMetrics)),
    *("phase_model", "phases_reviewed", "phase_review_s"),
}
_TIMED = ("window_start", "window_end", "segments")
_OTHER_ID_HEADINGS = ("case", "casename", "caseno", "casenumber")
_LONGEST_S = 24 * 3600
_LONGEST_CELL = 32_767  # Excel's


class Reading(Strict):
    omit: list[str] = Field(default=[], description="Columns to leave out, now and in later imports. Stored values go.")
    include: list[str] = Field(default=[], description="Columns that an earlier import left out")
    dates: DateOrder | None = None
    decimal: DecimalMark | None = None
    dry_run: bool = Field(default=False, description="Say what would happen, and change nothing")


class SheetRow(BaseModel):
    case_id: str
    cells: dict[str, str | None] = {}  # None empties one
    files: list[str] = []
    window: Span | None = None
    segments: dict[str, Span] = {}
    has_bare_times: bool = False  # none says its unit, so 1:10 could be hours and minutes, and 70 minutes


@dataclass(kw_only=True)
class Sheet:
    name: str
    headings: dict[str, str] = field(default_factory=dict)  # as typed, by column; those left out too
    units: dict[str, str] = field(default_factory=dict)
    rows: dict[str, SheetRow] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def column_name(heading: str) -> str:
    """`Date of surgery` is `date_of_surgery`, so that SQL needs no quotes."""
    text = unicodedata.normalize("NFKC", heading).lower().replace("%", " pct").replace("#", " no")
    name = "_".join(re.findall(r"[^\W_]+", text))[:60]
    return _SPECIAL.get(name.replace("_", "")) or (f"sheet_{name}" if name in _TAKEN or name[:1].isdigit() else name)


def read_sheet(content: bytes, name: str, reading: Reading, omitted: set[str]) -> Sheet:
    grids = read_grids(content, name, lambda header: "caseid" in map(plain, header))
    if not (grids := grids or read_grids(content, name, lambda header: _other_id(header) is not None)):
        raise CasereelError(f"{name}: no header with a case_id column. Give that heading to the cases' names.")
    sheet, conflicts = Sheet(name=name), set[str]()
    lines = [line for grid in grids for line in _lines(sheet, grid)]
    if len(sheet.headings) > defaults.MAX_SHEET_COLUMNS:
        raise CasereelError(f"{name}: past the limit of {defaults.MAX_SHEET_COLUMNS} columns.")
    spellings, shown_mark = {}, cells.decimal_mark_in(text for _, line in lines for text in line.values())
    for column in [column for column in sheet.headings if column not in omitted]:
        try:
            spellings[column], unit, note = cells.spelt_alike(
                column,
                (line.get(column, "") for _, line in lines),
                dates=reading.dates,
                decimal=reading.decimal or shown_mark,
                usual_mark=grids[0].separator != ";",
            )
        except CasereelError as error:
            raise CasereelError(f"{name}: {error}") from None
        sheet.units |= {column: unit} if unit else {}
        sheet.notes += [f"{name}: {note}"] if note else []
    in_seconds = any(plain(heading) in ("windowstarts", "windowends") for grid in grids for heading in grid.header)
    for place, line in lines:
        try:
            row = _row(line, spellings, in_seconds=in_seconds)
            sheet.rows[row.case_id] = _merged(sheet.rows[row.case_id], row) if row.case_id in sheet.rows else row
        except UsageError as error:
            conflicts.add(line["case_id"])
            sheet.problems.append(f"{name}, {place}: {error}")
    sheet.rows = {case_id: row for case_id, row in sheet.rows.items() if case_id not in conflicts}
    return sheet


def _other_id(header: Sequence[str]) -> int | None:
    return next((place for place, heading in enumerate(header) if plain(heading) in _OTHER_ID_HEADINGS), None)


def _lines(sheet: Sheet, grid: Grid) -> list[tuple[str, dict[str, str]]]:
    columns = list(map(column_name, grid.header))
    if "case_id" not in columns:
        columns[_other_id(grid.header) or 0] = "case_id"
    for column, heading in zip(columns, grid.header, strict=True):
        if column and columns.count(column) > 1:
            raise CasereelError(f"{sheet.name}: two columns would both be named {column}. Rename one.")
        if column and column not in _SPECIAL.values():
            sheet.headings.setdefault(column, heading)
    lines, nameless, has_stray = [], [], False
    for place, values in grid.rows:
        if any(values[len(columns) :]):
            hint = f" If a cell holds {grid.separator!r}, put it in quotes. Otherwise give the column a heading."
            raise CasereelError(f"{sheet.name}, {place}: it has more cells than the header.{hint}")
        line = dict(zip(columns, [*values, *[""] * len(columns)], strict=False))
        has_stray |= bool(line.pop("", ""))
        if line["case_id"]:
            lines.append((place, line))
        else:
            nameless.append(place)
    if nameless:  # such as units or totals
        listed = ", ".join(nameless[:20]) + ", and more" * (len(nameless) > 20)
        sheet.notes.append(f"{sheet.name}: passed over, for want of a case_id: {listed}.")
    sheet.notes += [f"{sheet.name}: a column without a heading was passed over."] * has_stray
    return lines


def _row(line: dict[str, str], spellings: dict[str, dict[str, str | None]], *, in_seconds: bool) -> SheetRow:
    case_id = line["case_id"]
    if len(case_id) > defaults.MAX_NAME_LENGTH or max(map(len, line.values())) > _LONGEST_CELL:
        raise UsageError(f"a name has up to {defaults.MAX_NAME_LENGTH} characters, and a cell {_LONGEST_CELL:,}.")
    try:
        edges = [spans.seconds(text) if (text := line.get(name)) else None for name in ("window_start", "window_end")]
        window = None if edges == [None, None] else Span(*edges)
    except UsageError as error:
        raise UsageError(f"the window of {case_id}: {error}") from None
    segments = [spans.named_span(text) for text in _listed(line.get("segments", ""), r"[;\n|]|, ")]
    if any(edge and edge > _LONGEST_S for span in [window, *dict(segments).values()] if span for edge in astuple(span)):
        raise UsageError(f"{case_id} has a time of over a day. A spreadsheet takes 58:00 for hours: type 0:58:00.")
    if len(dict(segments)) < len(segments):
        raise UsageError(f"two segments of {case_id} have one name.")
    return SheetRow(
        case_id=case_id,
        cells={name: own.get(line[name], line[name] or None) for name, own in spellings.items() if name in line},
        files=_listed(line.get("files", ""), r"[;\n|]|(?:(?<=\.\w\w\w)|(?<=\.\w\w))[, ]|,(?=[^.]*$)"),
        window=window,
        segments=dict(segments),
        has_bare_times=not in_seconds
        and not re.search(r":\d\d:|\d ?s\b", " ".join(line.get(name, "") for name in _TIMED)),
    )


def _listed(text: str, separators: str) -> list[str]:
    return [part.strip() for part in re.split(separators, text) if part.strip()]


def _merged(first: SheetRow, second: SheetRow) -> SheetRow:
    """Some sheets have a row for each file of a case."""
    pairs: Sequence[tuple[str, object, object]] = [
        *((name, first.cells.get(name), value) for name, value in second.cells.items()),
        *((f"the segment {name}", first.segments.get(name), span) for name, span in second.segments.items()),
        ("the window", first.window, second.window),
    ]
    if differing := next((name for name, one, other in pairs if one and other and one != other), None):
        raise UsageError(f"{first.case_id} has an earlier row that differs in {differing}. Neither was used.")
    return SheetRow(
        case_id=first.case_id,
        cells=second.cells | {name: value for name, value in first.cells.items() if value or name not in second.cells},
        files=list(dict.fromkeys([*first.files, *second.files])),
        window=first.window or second.window,
        segments=first.segments | second.segments,
        has_bare_times=first.has_bare_times and second.has_bare_times,
    )
