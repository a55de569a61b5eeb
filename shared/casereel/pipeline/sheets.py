"""Importing a case sheet, and applying its rows to cases as those arrive."""

import json
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from casereel.cases import catalog, erasure, marks, regroup, sheets
from casereel.cases.marks import Marks
from casereel.cases.sheet_file import Reading, Sheet, SheetRow, column_name, read_sheet
from casereel.cases.sheets import Fit
from casereel.schema import defaults
from casereel.schema.cells import TYPE_NAMES
from casereel.schema.errors import CasereelError, Fault, Outage, UsageError, clock_text
from casereel.schema.spans import Span
from casereel.store import audit
from casereel.store.store import Store


class Column(BaseModel):
    column: str
    heading: str
    type: str
    seen_by_analysts: bool


class Waiting(BaseModel):
    case_id: str
    why: str


class Imported(BaseModel):
    columns: list[Column]
    applied: int
    waiting: list[Waiting]
    problems: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Outcome:
    state: Literal["applied", "waits", "refused"]
    why: str = ""


def read(store: Store, content: bytes, name: str, reading: Reading) -> Sheet:
    sheet = read_sheet(content, name, reading, _omitted(store, reading))
    known = sheet.headings.keys() | (store.setting("sheet_columns") or {}) | _omitted(store, Reading())
    if unknown := [one for one in (*reading.omit, *reading.include) if column_name(one) not in known]:
        raise UsageError(f"{name}: it has no column {unknown[0][:60]!r}. It has {', '.join(sheet.headings)}.")
    return sheet


def import_sheet(store: Store, sheet: Sheet, reading: Reading, who: str) -> Imported:
    with suppress(_DryRun), store.transaction():
        omitted = _omitted(store, reading)
        columns = [name for name in (store.setting("sheet_columns") or {}) | sheet.headings if name not in omitted]
        if len(columns) > defaults.MAX_SHEET_COLUMNS:
            raise CasereelError(f"{sheet.name}: with it, the store passes {defaults.MAX_SHEET_COLUMNS} columns.")
        units = {name: unit for name, unit in (store.setting("sheet_units") or {}).items() if name not in omitted}
        for name, unit in sheet.units.items():
            if units.setdefault(name, unit) != unit:
                raise CasereelError(
                    f"{sheet.name}: {name} is in {unit}, and an earlier sheet had it in {units[name]}. Convert it."
                )
        store.remember("sheet_units", units)
        for column in omitted:
            sheets.drop_column(store, column)
        for row in sheet.rows.values():
            sheets.add_waiting(store, row)
        outcomes, changed = _apply(store)
        store.remember("omitted_columns", sorted(omitted))
        sheets.settle_columns(store, columns)
        kinds = store.setting("sheet_columns")
        audit.record(store, who, "import sheet", detail=f"{len(sheet.rows)} rows: {', '.join(columns)}")
        if reading.dry_run:
            changed = []
            raise _DryRun
    problems = _finish(store, changed)
    with suppress(Outage):
        erasure.tidy(store)
    own = {case_id: outcomes[case_id] for case_id in sheet.rows}
    problems += [f"{sheet.name}: {case_id}: {one.why}" for case_id, one in own.items() if one.state == "refused"]
    return Imported(
        columns=[
            Column(
                column=name,
                heading=heading,
                type=TYPE_NAMES[kinds[name]] if name in kinds else "",
                seen_by_analysts=name in kinds,
            )
            for name, heading in sheet.headings.items()
        ],
        applied=sum(one.state == "applied" for one in own.values()),
        waiting=[Waiting(case_id=case_id, why=one.why) for case_id, one in own.items() if one.state == "waits"],
        problems=[*sheet.problems, *problems],
        notes=[*sheet.notes, *_times_read(sheet)],
    )


def apply_waiting(store: Store, tell: Callable[[str], None] = lambda text: None) -> None:
    """Call it whenever cases have come, or changed their names."""
    if store.row("SELECT 1 FROM waiting_rows"):
        with store.transaction():
            told = dict(map(tuple, store.rows("SELECT case_id, why FROM waiting_rows")))
            outcomes, changed = _apply(store)
        for case_id, one in outcomes.items():
            if one.state == "refused" and one.why != told[case_id]:
                tell(f"The case sheet's row {case_id}: {one.why}")
        for problem in _finish(store, changed):
            tell(problem)


def list_waiting(store: Store) -> list[dict[str, str]]:
    return list(map(dict, store.rows("SELECT case_id, why FROM waiting_rows ORDER BY case_id")))


def _times_read(sheet: Sheet) -> list[str]:
    def text(name: str, span: Span) -> str:
        return f"{name} from {span.low:g} s to {'the end' if span.end_s is None else f'{span.end_s:g} s'}"

    timed = [row for row in sheet.rows.values() if row.window or row.segments]
    return [
        f"Rows with a window or segments: {len(timed)}. {row.case_id} has "
        + ", ".join(text(name, span) for name, span in {"a window": row.window, **row.segments}.items() if span)
        + "."
        for row in timed[:1]
    ]


class _DryRun(Exception):
    pass


def _omitted(store: Store, reading: Reading) -> set[str]:
    earlier = set(store.setting("omitted_columns") or ())
    return (earlier - set(map(column_name, reading.include))) | set(map(column_name, reading.omit))


def _apply(store: Store) -> tuple[dict[str, Outcome], list[str]]:
    """What became of each waiting row, and the cases that have to be finished again."""
    rows = sheets.waiting(store)
    matcher = sheets.Matcher(store, rows)
    fits = [matcher.fit(row) for row in rows]
    claims = Counter(key for fit in fits for key in fit.keys)
    outcomes, changed = {}, []
    for row, fit in zip(rows, fits, strict=True):
        outcome = Outcome("refused" if fit.is_ambiguous else "waits", fit.why) if fit.why else Outcome("applied")
        if any(claims[key] > 1 for key in fit.keys):
            outcome = Outcome(
                "refused", "Another row fits the same case, so neither applies. Split it, or correct one."
            )
        if outcome.state == "applied":
            try:
                with store.savepoint():
                    changed += _give(store, row, fit)
            except UsageError as error:
                outcome = Outcome("refused", f"{str(error)[0].upper()}{str(error)[1:]} The row was not applied.")
        if outcome.state == "applied":
            store.rows("DELETE FROM waiting_rows WHERE case_id = ?", row.case_id)
        else:
            store.rows(
                "UPDATE waiting_rows SET why = ?1 WHERE case_id = ?2 AND why IS NOT ?1", outcome.why, row.case_id
            )
        outcomes[row.case_id] = outcome
    return outcomes, changed


def _give(store: Store, row: SheetRow, fit: Fit) -> list[str]:
    key, is_changed = fit.keys[0], False
    if fit.recordings:
        present = [member for one in fit.keys for member in catalog.members(store, one)]
        # A file that is not listed, such as a later chapter, stays behind the one that it follows.
        places, place = {}, -1
        for member in present:
            place = fit.recordings.index(member["id"]) if member["id"] in fit.recordings else place
            places[member["id"]] = place
        order = sorted(places, key=lambda one: places[one])
        if is_changed := len(fit.keys) > 1 or order != list(places):
            from casereel.pipeline import finish, viewing

            if not finish.have_one_model(viewing.analyses_of(store, present, {}).values()):
                raise UsageError("its files were analysed with different models.")
            regroup.join(store, fit.keys, order)
        catalog.rename(store, key, row.case_id)
    store.rows("UPDATE cases SET sheet = json_patch(sheet, ?) WHERE key = ?", json.dumps(row.cells), key)
    if row.window or row.segments:
        _require_clear_times(store, key, row)
        old = marks.of_case(store, key)
        marks.replace(store, key, Marks(window=row.window or old.window, segments={**old.segments, **row.segments}))
    if row.window or row.segments or "procedure" in row.cells:  # which decides the steps that a model may propose
        query = """SELECT 1 FROM cases WHERE key = ? AND status IN ('done', 'partial')
                   AND (? OR phasing ->> 'model' NOT NULL)"""
        is_changed |= bool(store.row(query, key, bool(row.window or row.segments)))
    return [key] * is_changed


def _require_clear_times(store: Store, key: str, row: SheetRow) -> None:
    """Times are a player's, where 1:10 is 70 seconds. A sheet that means 70 minutes must not pass for that."""
    spans = [span for span in (row.window, *row.segments.values()) if span]
    last_s = max(span.end_s or span.low for span in spans)
    whole_s = catalog.duration_s(store, key)
    if row.has_bare_times and 0 < 60 * last_s <= 1.5 * whole_s:
        raise UsageError(
            f"in a case of {clock_text(whole_s)}, its times could be hours and minutes, or minutes and seconds. "
            "Write them in full, such as 0:05:00."
        )


def _finish(store: Store, keys: list[str]) -> list[str]:
    problems = []
    for key in keys:
        from casereel.pipeline import finish  # most sheets change no result, and need no NumPy or Arrow

        try:
            finish.finish_or_queue(store, key)
        except CasereelError as error:
            name = (case := catalog.case(store, key)) and case["case_id"]
            problems.append(f"{name}: {error} `resmooth` applies its row." if isinstance(error, Fault) else str(error))
    return problems
