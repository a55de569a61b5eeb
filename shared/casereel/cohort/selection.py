"""Which cases a question is about, and the groups that they fall into."""

import operator
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, Field

from casereel.cohort.snapshot import Column, Snapshot
from casereel.schema import defaults
from casereel.schema.boxes import Flags, Ints
from casereel.schema.cells import TYPE_NAMES, as_meant
from casereel.schema.errors import UsageError
from casereel.schema.names import plain
from casereel.schema.requests import Strict

_TESTS: dict[str, Callable[[Any, Any], Any]] = {
    "!=": operator.ne,
    "<=": operator.le,
    ">=": operator.ge,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
}
_CONDITION = re.compile(rf"([^!<>=]+)({'|'.join(_TESTS)})(.*)", re.DOTALL)
_TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}


class Filter(Strict):
    case_id: list[str] = Field(default=[], description="These cases only. Repeat it for each.")
    search: str | None = Field(default=None, description="Part of a case's name, in any letter case")
    where: list[str] = Field(
        default=[],
        max_length=100,
        description="Such as `surgeon=Lee`, `date>=2026-01-01` or `swap_count<50`. All must hold, except that several "
        "`=` on one column mean any of them.",
    )
    model: str | None = None
    profile: str | None = None
    min_duration_s: float | None = None
    max_duration_s: float | None = None
    finished_after: datetime | None = Field(
        default=None, description="When it was analysed. UTC unless it names a zone."
    )
    finished_before: datetime | None = None

    def picks(self, cases: Snapshot) -> Flags:
        """Unfinished cases too, unless it asks for something that only a result has."""
        fits = [self.model in (None, one.model) and self.profile in (None, one.profile) for one in cases.methods]
        picked = np.array([*fits, self.model is self.profile is None], bool)[cases.method_of] & cases.is_shown
        if self.case_id:
            picked &= pc.is_in(cases.case_ids, pa.array(self.case_id)).to_numpy(zero_copy_only=False)
        if self.search:
            picked &= self._searched(cases, self.search)
        after, before = (
            moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None
            for moment in (self.finished_after, self.finished_before)
        )
        for values, low, high in (
            (cases.measures["duration_s"], self.min_duration_s, self.max_duration_s),
            (cases.finished_at, after, before),
        ):
            picked &= (low is None or values >= low) & (high is None or values <= high)
        either: dict[str, Flags] = {}
        for name, test, value in map(condition, self.where):
            if test == "=":
                either[plain(name)] = _holds(cases, name, test, value) | either.get(plain(name), False)
            else:
                picked &= _holds(cases, name, test, value)
        return np.logical_and.reduce([picked, *either.values()])

    def hint(self, cases: Snapshot) -> str | None:
        """For a filter that picks nothing: a name in it that no case has."""
        for kind in ("model", "profile"):
            known = sorted({getattr(cases.methods[one], kind) for one in np.unique(cases.method_of[cases.is_done])})
            if getattr(self, kind) not in (None, *known):
                return f"The {kind}s are {', '.join(known) or 'none'}."
        for name, test, value in map(condition, self.where):
            column = next((own for one, own in cases.sheet.items() if plain(one) == plain(name)), None)
            if column and column.kind == "VARCHAR" and not _holds(cases, name, test, value).any():
                return f"{name} has {', '.join(column.levels[:20])}{', and more' * (len(column.levels) > 20)}."
        return None

    def _searched(self, cases: Snapshot, text: str) -> Flags:
        return pc.match_substring(cases.folded_ids, pc.utf8_lower(text).as_py()).to_numpy(zero_copy_only=False)


class Grouping(Filter):
    group_by: list[str] = Field(default=[], max_length=4, description="Columns of the case sheet")
    pool: bool = Field(
        default=False, description="Pool cases of different models or profiles. By default they stay apart."
    )


class Heading(BaseModel):
    """Whom a result is about."""

    model: str
    profile: str
    group: dict[str, str | int | float | bool | None]
    cases: int = Field(description="Finished cases in the group")
    left_out: int = Field(description="Cases of the group that are unfinished, or lack a value that it takes")


@dataclass(frozen=True, kw_only=True)
class Group:
    model: str
    profile: str
    cells: dict[str, Any]
    rows: Ints
    unfinished: int

    def heading(self, used: int | None = None) -> dict[str, Any]:
        left_out = self.unfinished + (0 if used is None else len(self.rows) - used)
        named = {"model": self.model, "profile": self.profile, "group": self.cells}
        return named | {"cases": len(self.rows), "left_out": left_out}


def condition(text: str) -> tuple[str, str, str]:
    if not (match := _CONDITION.fullmatch(text)):
        raise UsageError(f"{text[:60]!r} is not a condition, such as surgeon=Lee or date>=2026-01-01.")
    return match[1].strip(), match[2], match[3].strip()


def groups(cases: Snapshot, wanted: Grouping, picked: Flags | None = None) -> Iterator[Group]:
    """By model and profile, and then by the sheet's columns. A case with an empty cell is in a group of its own."""
    picked = wanted.picks(cases) if picked is None else picked
    columns = {name: cases.sheet[name] for name in map(cases.column_name, wanted.group_by)}
    rows = np.flatnonzero(picked)
    cell = np.zeros(len(rows), np.int64)
    for column in columns.values():
        size = len(column.levels) + 1
        cell = np.unique(cell * size + column.codes[rows] % size, return_inverse=True)[1]
    if (cell_count := int(cell.max(initial=0)) + 1) > defaults.MAX_GROUPS:
        raise UsageError(f"That makes {cell_count:,} groups, past the limit of {defaults.MAX_GROUPS:,}.")
    is_done = cases.is_done[rows]
    unfinished = np.bincount(cell[cases.is_unfinished[rows]], minlength=cell_count).tolist()
    rows, cell = rows[is_done], cell[is_done]
    keys = cell if wanted.pool else cases.method_of[rows] * cell_count + cell
    for key in np.flatnonzero(np.bincount(keys)).tolist():
        own = rows[keys == key]
        methods = [
            cases.methods[one] for one in (np.unique(cases.method_of[own]) if wanted.pool else [key // cell_count])
        ]
        yield Group(
            model=" + ".join(dict.fromkeys(one.model for one in methods)),
            profile=" + ".join(dict.fromkeys(one.profile for one in methods)),
            cells={name: column.values(own[:1])[0] for name, column in columns.items()},
            rows=own,
            unfinished=unfinished[key % cell_count],
        )


def _holds(cases: Snapshot, name: str, test: str, value: str) -> Flags:
    """With no value, `=` finds empty cells. No other test holds for an empty cell, except `!=`."""
    column = next((own for one, own in cases.sheet.items() if plain(one) == plain(name)), None)
    if column and column.kind == "VARCHAR":
        fits = [_TESTS[test](as_meant(level), as_meant(value)) for level in column.levels]
        return np.array([*fits, test == ("!=" if value else "=")], bool)[column.codes]
    numbers = cases.variable(name)
    if not value and test in ("=", "!="):
        return np.isnan(numbers) == (test == "=")
    number, is_day = _number(column, name, value)
    return _TESTS[test](np.floor(numbers) if is_day else numbers, number)


def _number(column: Column | None, name: str, value: str) -> tuple[float, bool]:
    kind = column.kind if column else "DOUBLE"
    try:
        if kind in ("DATE", "TIMESTAMP"):
            return datetime.fromisoformat(value).replace(tzinfo=UTC).timestamp() / (24 * 3600), ":" not in value
        return _TRUTHS[value.lower()] if kind == "BOOL" else float(value), False
    except ValueError, KeyError:
        example = " Write it as 2026-01-31." * (kind in ("DATE", "TIMESTAMP"))
        raise UsageError(f"{name}: {value[:40]!r} is not a {TYPE_NAMES[kind]}.{example}") from None
