"""Lists of cases, and summaries of groups of them."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from pydantic import Field

from casereel.cohort import estimates
from casereel.cohort.selection import Filter, Grouping, Heading, groups
from casereel.cohort.snapshot import CLASS_MEASURES, Snapshot
from casereel.schema.boxes import Flags, Ints
from casereel.schema.errors import UsageError

USUAL = (
    "duration_s",
    "coverage_pct",
    "instrument_pct",
    "unlabelled_pct",
    "unlabelled_s",
    "swap_count",
    "swaps_per_hour",
)


class CaseFilter(Filter):
    status: Literal["queued", "running", "done", "partial", "failed", "camera"] | None = None
    search: str | None = Field(
        default=None, description="Part of a case's name or of a cell's text, in any letter case"
    )

    def picks(self, cases: Snapshot) -> Flags:
        return super().picks(cases) & (self.status is None or cases.status == self.status)

    def _searched(self, cases: Snapshot, text: str) -> Flags:
        found, folded = super()._searched(cases, text), text.casefold()
        for column in cases.sheet.values():
            found = found | np.array([*(folded in str(one).casefold() for one in column.levels), False])[column.codes]
        return found


class Summarising(Grouping):
    variable: list[str] = Field(default=[], max_length=100, description=f"By default {', '.join(USUAL)}")


class VariableSummary(estimates.Summary, Heading):
    variable: str


class Instrument(Heading):
    class_name: str
    cases_used: int = Field(description="Those in which it has the label at some time")
    active_s: float
    active_pct: float = Field(description="Of the cases' whole duration")
    visible_s: float
    bout_count: int


def ordered(cases: Snapshot, picked: Flags, sort: str) -> Ints:
    """`sort` is `case_id`, `status`, a measure or a column, after a minus for falling order. NULL comes last."""
    if (order := cases.orders.get(sort)) is None:
        order = cases.orders[sort] = _order(cases, sort)
    return order[picked[order]]


def _order(cases: Snapshot, sort: str) -> Ints:
    rows, name = np.arange(len(cases.runs)), sort.removeprefix("-")
    if name == "case_id":
        return rows if name == sort else rows[::-1]
    if name == "status":
        values = np.unique(cases.status, return_inverse=True)[1].astype(float)
    elif name in cases.sheet:
        values = np.where((codes := cases.sheet[name].codes) < 0, np.nan, codes)
    elif name in cases.measures:
        values = cases.measures[name]
    else:
        raise UsageError(f"sort: {name[:40]!r} is not one of case_id, {', '.join([*cases.measures, *cases.sheet])}.")
    return np.argsort(values if name == sort else -values, kind="stable")


def rows(cases: Snapshot, chosen: Ints, measures: Sequence[str]) -> list[dict[str, Any]]:
    methods = [cases.methods[one] if one >= 0 else None for one in cases.method_of[chosen].tolist()]
    columns = {
        "case_id": cases.names(chosen),
        "model": [one and one.model for one in methods],
        "profile": [one and one.profile for one in methods],
        **{name: [None if one != one else one for one in cases.measures[name][chosen].tolist()] for name in measures},
        **{name: column.values(chosen) for name, column in cases.sheet.items()},
    }
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def summarise(cases: Snapshot, wanted: Summarising) -> list[VariableSummary]:
    variables = {name: cases.amounts(name) for name in wanted.variable or USUAL}
    return [
        VariableSummary(**group.heading(found["n"]), variable=name, **found)
        for group in groups(cases, wanted)
        for name, values in variables.items()
        for found in [estimates.summary(values[group.rows])]
    ]


def instruments(cases: Snapshot, wanted: Grouping) -> list[Instrument]:
    """Each class, summed over the cases whose model has it."""
    found = []
    for group in groups(cases, wanted):
        own, able = cases.classes.figures.take(group.rows, axis=2), cases.classes.is_known.take(group.rows, axis=1)
        totals = dict(zip(CLASS_MEASURES, own.sum(axis=2).round(6).tolist(), strict=True))
        used, counts = np.count_nonzero(own[0], axis=1).tolist(), np.count_nonzero(able, axis=1).tolist()
        total_s = float(cases.measures["duration_s"][group.rows].sum())
        found += [
            Instrument(
                **group.heading(counts[row]),
                **{measure: values[row] for measure, values in totals.items()},
                class_name=name,
                cases_used=used[row],
                active_pct=100 * totals["active_s"][row] / total_s,
            )
            for row, name in enumerate(cases.classes.names)
            if counts[row]
        ]
    return found
