"""Cases one by one: along a learning curve, and against their cohort."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from casereel.cohort import estimates
from casereel.cohort.selection import Group, Grouping, Heading, groups
from casereel.cohort.snapshot import Snapshot
from casereel.schema.boxes import Floats, Ints
from casereel.schema.errors import UsageError

_FEWEST_CASES = 5
_TOO_FEW = f"A comparison takes at least {_FEWEST_CASES} cases that have the values."
STANDING = ("idle_pct", "swaps_per_hour")


class Learning(Grouping):
    variable: str = "duration_s"
    order_by: str | None = Field(
        default=None, description="A column of the sheet. By default its date, if it has just one."
    )
    target: float | None = Field(
        default=None, description="What the CUSUM sums differences from. By default, the mean."
    )


class Point(BaseModel):
    number: int
    case_id: str
    value: float
    cusum: float


class Curve(Heading):
    variable: str
    order_by: str
    n: int
    target: float | None = None
    peak: int | None = Field(default=None, description="The case at which the CUSUM is furthest from 0")
    mean_to_peak: float | None = None
    mean_after: float | None = None
    trend_r: float | None = Field(default=None, description="Spearman's, against the case's number")
    trend_p: float | None = None
    reason: str | None = None
    points: list[Point] = Field(default=[])


class Standing(Heading):
    case_id: str
    idle_pct: float
    idle_pct_median: float | None = Field(default=None, description="The cohort's")
    idle_pct_percentile: float | None = Field(default=None, description="The share of the other cases that are lower")
    swaps_per_hour: float
    swaps_per_hour_median: float | None = None
    swaps_per_hour_percentile: float | None = None
    reason: str | None = None


def learn(cases: Snapshot, wanted: Learning) -> list[Curve]:
    dates = cases.dates
    if not wanted.order_by and len(dates) != 1:
        choice = f"The sheet has {', '.join(dates)}." if dates else "The case sheet has no date."
        raise UsageError(f"A learning curve takes a column to order the cases by. {choice} Name one with --order-by.")
    order_by, values = cases.column_name(wanted.order_by or dates[0]), cases.amounts(wanted.variable)
    return [_curve(cases, group, values, order_by, wanted) for group in groups(cases, wanted)]


def _curve(cases: Snapshot, group: Group, values: Floats, order_by: str, wanted: Learning) -> Curve:
    codes = cases.sheet[order_by].codes
    rows = group.rows[(codes[group.rows] >= 0) & ~np.isnan(values[group.rows])]
    rows = rows[np.argsort(codes[rows], kind="stable")]
    own, n = values[rows], len(rows)
    curve = Curve(**group.heading(n), variable=wanted.variable, order_by=order_by, n=n)
    if n < _FEWEST_CASES:
        return curve.model_copy(update={"reason": _TOO_FEW})
    for name, column in ((wanted.variable, own), (order_by, codes[rows])):
        if column.min() == column.max():
            return curve.model_copy(update={"reason": f"{name} is the same in every case."})
    curve.target = float(own.mean()) if wanted.target is None else wanted.target
    cusum = np.cumsum(own - curve.target).round(9) + 0.0
    curve.peak = peak = int(np.abs(cusum).argmax()) + 1
    curve.mean_to_peak, curve.mean_after = float(own[:peak].mean()), float(own[peak:].mean()) if peak < n else None
    trend = estimates.association([(order_by, codes[rows].astype(float)), ("", values[rows])], "spearman")
    curve.trend_r, curve.trend_p = trend["r"], trend["p"]
    curve.points = [
        Point(number=number, case_id=name, value=value, cusum=total)
        for number, (name, value, total) in enumerate(
            zip(cases.names(rows), own.tolist(), cusum.tolist(), strict=True), 1
        )
    ]
    return curve


def standings(cases: Snapshot, wanted: Grouping) -> list[Standing]:
    """`case_id` and `search` choose the cases to show. The rest of the filter makes their cohorts."""
    shown, found = wanted.picks(cases), []
    for group in groups(cases, wanted.model_copy(update={"case_id": [], "search": None})):
        group = replace(group, rows=group.rows[~np.isnan(cases.measures["idle_pct"][group.rows])])  # has a detector
        own = group.rows[shown[group.rows]]
        columns, reason = against_cohort(cases, own, group.rows)
        common: dict[str, Any] = group.heading() | {"reason": reason}
        found += [
            Standing(**common, case_id=case_id, **dict(zip(columns, values, strict=True)))
            for case_id, *values in zip(cases.names(own), *columns.values(), strict=True)
        ]
    return found


def against_cohort(cases: Snapshot, own: Ints, cohort: Ints) -> tuple[dict[str, list[float]], str | None]:
    """Columns of `Standing` for some of a cohort's rows, and why any are missing."""
    columns, reason = {}, _TOO_FEW if len(cohort) < _FEWEST_CASES else None
    for name in STANDING:
        values, ordered = cases.measures[name][own], np.sort(cases.measures[name][cohort])
        columns[name] = values.tolist()
        if len(cohort) >= _FEWEST_CASES:
            columns[f"{name}_median"] = [float(np.median(ordered))] * len(own)
            if ordered[0] == ordered[-1]:
                reason = f"{name} is the same in every case, so it has no percentile."
            else:
                columns[f"{name}_percentile"] = (100 * ordered.searchsorted(values) / (len(cohort) - 1)).tolist()
    return columns, reason
