"""Coverage, swaps, instruments and correlations over the cases that a filter picks."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel, ConfigDict, Field

from casereel.query.ledger import CLASS_MEASURES, MEASURES, Cohort, Snapshot
from casereel.schema.boxes import Flags, Floats
from casereel.schema.errors import UsageError

_NORMAL_975 = 1.959963984540054
_FEWEST_CASES = 4  # for an interval


class Filter(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    case_id: list[str] = Field([], description="These cases only. Repeat it for each.")
    search: str | None = Field(None, description="Part of a case's name, in any letter case")
    model: str | None = None
    profile: str | None = None
    min_duration_s: float | None = None
    max_duration_s: float | None = None
    finished_after: datetime | None = Field(None, description="When it was analysed. UTC unless it names a zone.")
    finished_before: datetime | None = None

    def picks(self, cases: Snapshot) -> Flags:
        fits = [self.model in (None, one.model) and self.profile in (None, one.profile) for one in cases.cohorts]
        picked = np.array(fits, bool)[cases.cohort_of]
        if self.case_id:
            picked &= pc.is_in(cases.case_ids, pa.array(self.case_id)).to_numpy(zero_copy_only=False)
        if self.search:
            folded = pc.utf8_lower(self.search).as_py()
            picked &= pc.match_substring(cases.folded_ids, folded).to_numpy(zero_copy_only=False)
        after, before = (
            moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() if moment else None
            for moment in (self.finished_after, self.finished_before)
        )
        for values, low, high in (
            (cases.measures["duration_s"], self.min_duration_s, self.max_duration_s),
            (cases.finished_at, after, before),
        ):
            picked &= (low is None or values >= low) & (high is None or values <= high)
        return picked


def rows(cases: Snapshot, picked: Flags, columns: Sequence[str], *, sort: str, page: slice) -> list[dict[str, Any]]:
    """`sort` is `case_id` or a measure, after a minus for falling order. NULL comes last."""
    chosen, name = np.flatnonzero(picked), sort.removeprefix("-")
    if name not in ("case_id", *columns):
        raise UsageError(f"sort: {name[:40]!r} is not one of case_id, {', '.join(columns)}.")
    values = chosen if name == "case_id" else cases.measures[name][chosen]
    chosen = chosen[np.argsort(values if name == sort else -values, kind="stable")[page]]
    cohorts = (cases.cohorts[number] for number in cases.cohort_of[chosen].tolist())
    measures = zip(*(_nullable(cases.measures[column][chosen]) for column in columns), strict=True)
    return [
        {"case_id": case_id, "model": cohort.model, "profile": cohort.profile} | dict(zip(columns, own, strict=True))
        for case_id, cohort, own in zip(cases.case_ids.take(chosen).to_pylist(), cohorts, measures, strict=True)
    ]


def summaries(cases: Snapshot, picked: Flags, columns: Sequence[str]) -> list[dict[str, Any]]:
    return [
        heading | {name: _summary(cases.measures[name][cohort.rows[own]]) for name in columns}
        for heading, cohort, own in _cohorts(cases, picked)
    ]


def instruments(cases: Snapshot, picked: Flags) -> list[dict[str, Any]]:
    found = []
    for heading, cohort, own in _cohorts(cases, picked):
        totals = dict(zip(CLASS_MEASURES, (cohort.by_class @ own.astype(float)).round(6).tolist(), strict=True))
        used = np.count_nonzero((cohort.by_class[CLASS_MEASURES.index("active_s")] > 0) & own, axis=1).tolist()
        total_s = float(cases.measures["duration_s"][cohort.rows[own]].sum())
        found += [
            heading
            | {"class_name": name, "cases_used": used[row], "active_pct": 100 * totals["active_s"][row] / total_s}
            | {measure: values[row] for measure, values in totals.items()}
            for row, name in enumerate(cohort.classes)
        ]
    return found


def correlations(cases: Snapshot, picked: Flags, x: str | None, y: str) -> list[dict[str, Any]]:
    """Pearson's r. A variable is a measure, or a class for its `active_s`. Without `x`: duration and every class."""
    known = [*MEASURES, *dict.fromkeys(name for cohort in cases.cohorts for name in cohort.classes)]
    if unknown := [name for name in (x, y) if name is not None and name not in known]:
        raise UsageError(f"{unknown[0][:40]!r} is not one of {', '.join(known)}.")
    found = []
    for heading, cohort, own in _cohorts(cases, picked):
        y_values = _variable(cases, cohort, y)[own]
        for name in [x] if x else ["duration_s", *cohort.classes]:
            found.append(heading | {"x": name, "y": y} | _pearson(_variable(cases, cohort, name)[own], y_values))
    return found


def _cohorts(cases: Snapshot, picked: Flags) -> Iterator[tuple[dict[str, Any], Cohort, Flags]]:
    for cohort in cases.cohorts:
        if count := np.count_nonzero(own := picked[cohort.rows]):
            yield {"model": cohort.model, "profile": cohort.profile, "cases": int(count)}, cohort, own


def _variable(cases: Snapshot, cohort: Cohort, name: str) -> Floats:
    if name in cases.measures:
        return cases.measures[name][cohort.rows]
    if name in cohort.classes:
        return cohort.by_class[CLASS_MEASURES.index("active_s"), cohort.classes.index(name)]
    return np.full(len(cohort.rows), np.nan)


def _pearson(x: Floats, y: Floats) -> dict[str, Any]:
    """The interval is Fisher's. `scipy.stats.pearsonr` gives the same, in twenty times as long."""
    from scipy.special import betainc

    whole = ~np.isnan(x + y)
    x, y, n = x[whole], y[whole], int(np.count_nonzero(whole))
    if n < _FEWEST_CASES:
        return {"n": n, "reason": f"It takes at least {_FEWEST_CASES} cases that have both values."}
    if x.min() == x.max() or y.min() == y.max():
        return {"n": n, "reason": "One of the two is the same in every case."}
    x, y = x - x.mean(), y - y.mean()
    r = float(np.clip(x @ y / np.sqrt((x @ x) * (y @ y)), -1, 1))
    with np.errstate(divide="ignore"):
        low, high = np.tanh(np.arctanh(r) + np.array([-1, 1]) * _NORMAL_975 / np.sqrt(n - 3)).tolist()
    return {"n": n, "r": r, "p": float(betainc(n / 2 - 1, 0.5, 1 - r * r)), "ci_low": low, "ci_high": high}


def _summary(values: Floats) -> dict[str, float | None]:
    values = np.sort(values)
    median = (values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2
    sd = float(values.std(ddof=1)) if len(values) > 1 else None
    return {"mean": float(values.mean()), "sd": sd, "median": float(median), "min": values[0], "max": values[-1]}


def _nullable(values: Floats) -> list[float | None]:
    return [None if value != value else value for value in values.tolist()]
