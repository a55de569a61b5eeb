"""What a report, or a page, shows of a cohort or a case."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field

from casereel.cases import cameras, catalog
from casereel.cohort import correlation, estimates, flicker, metrics, motion, phases, progress
from casereel.cohort.correlation import Correlating
from casereel.cohort.selection import Group, Grouping, groups
from casereel.cohort.snapshot import Snapshot
from casereel.query import timelines, views
from casereel.query.relations import sheet_columns
from casereel.schema import defaults
from casereel.store.store import Store

_MOST_TIMELINES, _MOST_CURVES = 24, 12
_PAIRS: Sequence[tuple[str, str, list[str]]] = (
    ("unlabelled_pct", "swap_count", []),
    ("unlabelled_pct", "swap_count", ["duration_s"]),
    ("unlabelled_pct", "duration_s", []),
    ("duration_s", "swap_count", []),
)
_LISTED = ("duration_s", "coverage_pct", "instrument_pct", "swap_count", "swaps_per_hour", "idle_pct")


class Survey(Grouping):
    order_by: str | None = Field(default=None, description="A column such as the date, which adds learning curves")
    curve_of: str = "duration_s"


@dataclass(frozen=True)
class Cohorts:
    """A section for each model and profile, since those are not pooled unasked."""

    store: Store
    cases: Snapshot
    wanted: Survey
    most_cases: int | None = None  # of more, only those highest in idle time or in swaps are listed

    def contents(self) -> dict[str, Any]:
        picked = self.wanted.picks(self.cases)
        sections = [self._section(group) for group in groups(self.cases, Grouping(pool=self.wanted.pool), picked)]
        return {
            "sections": sorted(sections, key=lambda section: -len(section["group"].rows)),
            "unfinished": int((picked & self.cases.is_unfinished).sum()),
            "columns": list(self.cases.sheet),
            "colours": timelines.colours(self.store),
        }

    def _section(self, group: Group) -> dict[str, Any]:
        store, cases, rows = self.store, self.cases.only(group.rows), group.rows
        whole = Grouping(pool=True)
        parts: dict[str, Any] = {"pool": True, "group_by": self.wanted.group_by}
        figures = {name: values[rows] for name, values in cases.measures.items()}
        phased = {"phases": phases.summarise_phases(cases, phases.ByPhase(**parts))}
        if np.isnan(figures["coverage_pct"]).any():  # without a detector
            return phased | {"group": group, "figures": figures, "overall": None}
        variables = [*metrics.USUAL, *["raw_swap_count"] * bool(np.isfinite(figures["raw_swap_count"]).any())]
        listed = rows
        if self.most_cases and len(rows) > self.most_cases:
            highest = np.maximum(*(estimates.ranks(figures[name]) for name in progress.STANDING))
            listed = rows[np.argsort(-highest, kind="stable")[: self.most_cases]]
        standing, reason = progress.against_cohort(cases, listed, rows)
        percentiles = (standing.get(f"{name}_percentile", [None] * len(listed)) for name in progress.STANDING)
        used = [one for one in metrics.instruments(cases, whole) if one.active_s]
        others = {
            name: float(figures[f"{name}_pct"] @ figures["duration_s"]) / 100
            for name in (defaults.TRANSITION, defaults.UNLABELLED)
        }
        shown = rows[:_MOST_TIMELINES]
        curves = []
        if self.wanted.order_by:
            curves = progress.learn(
                cases, progress.Learning(**parts, order_by=self.wanted.order_by, variable=self.wanted.curve_of)
            )
        return phased | {
            "group": group,
            "figures": figures,
            "corrected": int((figures["corrected_pct"] > 0).sum()),
            "overall": {
                one.variable: one
                for one in metrics.summarise(cases, metrics.Summarising(pool=True, variable=variables))
            },
            "by_group": metrics.summarise(
                cases, metrics.Summarising(**parts, variable=["duration_s", "instrument_pct", "swaps_per_hour"])
            )
            if self.wanted.group_by
            else [],
            "instruments": sorted(used, key=lambda one: -one.active_s),
            "others": others,
            "timelines": [
                (name, store.row("SELECT * FROM runs WHERE id = ?", run), timelines.table_of(store, run, "bouts"))
                for name, run in zip(cases.names(shown), cases.runs[shown].tolist(), strict=True)
            ],
            "correlations": [
                one
                for x, y, control in _PAIRS
                for one in correlation.correlate(cases, Correlating(pool=True, x=x, y=y, control=control))
            ],
            "against_swaps": correlation.correlate(cases, Correlating(pool=True)),
            "curves": sorted(curves, key=lambda curve: -curve.n)[:_MOST_CURVES],
            "curve_count": len(curves),
            "flicker": flicker.evidence(cases, cases.runs[rows]),
            "motion": [one for one in motion.summarise_motion(cases, whole) if one.path_px.max],
            "listed": list(zip(metrics.rows(cases, listed, _LISTED), *percentiles, strict=True)),
            "unranked": reason,
        }


def case_contents(store: Store, cases: Snapshot, case_id: str) -> dict[str, Any]:
    """A `partial` case has a timeline, but no figures to compare."""
    with store.transaction(write=False):
        case = catalog.case_named(store, case_id)
        (facts,), recordings, segments = (
            view.rows(store, "WHERE case_id = ?", case["case_id"])
            for view in (views.CASES, views.RECORDINGS, views.SEGMENT_METRICS)
        )
        found: dict[str, Any] = {
            "case": facts,
            "recordings": recordings,
            "segments": segments,
            "cameras": [own.name for own in cameras.of_case(store, case["key"])],
            "columns": list(sheet_columns(store)),
            "units": store.setting("sheet_units") or {},
        }
        found |= {"colours": timelines.colours(store), "run": None, "bouts": []}
        if case["status"] not in ("done", "partial"):
            return found
        run = store.rows("SELECT * FROM runs WHERE id = ?", case["run"])[0]
        standing = progress.standings(cases, Grouping(case_id=[case["case_id"]]))
        return found | {
            "run": run,
            "bouts": timelines.table_of(store, run["id"], "bouts"),
            "instruments": store.rows(
                """SELECT * FROM run_instruments WHERE run = ? AND visible_s > 0 AND role != 'transition'
                   ORDER BY active_s DESC""",
                run["id"],
            ),
            "others": {
                name: (run[f"{name}_pct"] or 0) * run["duration_s"] / 100
                for name in (defaults.TRANSITION, defaults.UNLABELLED)
            },
            "phases": store.rows(
                "SELECT * FROM run_phase_metrics WHERE run = ? AND duration_s ORDER BY level, place", run["id"]
            ),
            "phase_stretches": timelines.phases_of(store, run["id"], "phase"),
            "review_s": store.rows("SELECT sum(review_s) FROM recordings WHERE case_key = ?", case["key"])[0][0],
            "standing": next(iter(standing), None),
            "flicker": flicker.evidence(cases, np.array([run["id"]])),
            "motion": store.rows(
                "SELECT * FROM run_motion WHERE run = ? AND path_px > 0 ORDER BY class_name, length(point), point",
                run["id"],
            ),
            "heat": timelines.table_of(store, run["id"], "heat"),
        }
