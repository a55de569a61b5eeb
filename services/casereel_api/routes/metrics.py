"""Metrics and statistics over finished cases, and reports."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Annotated, Any

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse
from pydantic import BaseModel, Field

from casereel.cohort import estimates, metrics
from casereel.cohort.estimates import Summary
from casereel.cohort.questions import QUESTIONS, Question
from casereel.cohort.selection import Grouping, Heading, groups
from casereel.query import views
from casereel.report import document
from casereel_api.service import Analyst, Shared
from casereel_api.shapes import Page, Sorting, row_of

router = APIRouter(prefix="/v1", tags=["metrics"])

_COVERAGE = ("duration_s", "coverage_pct", "instrument_pct", "unlabelled_pct", "transition_pct", "raw_coverage_pct")
_SWAPS = ("duration_s", "swap_count", "swaps_per_hour", "raw_swap_count")
_SHORT = ("summary", "instruments", "correlations")
_NAMING = ("case_id", "model", "profile")
Coverage = row_of("Coverage", views.CASE_METRICS, (*_NAMING, *_COVERAGE))
Swaps = row_of("Swaps", views.CASE_METRICS, (*_NAMING, *_SWAPS))


class Listing(Sorting, Grouping):
    pass


class CoverageSummary(Heading):
    coverage_pct: Summary
    instrument_pct: Summary


class SwapSummary(Heading):
    swap_count: Summary
    swaps_per_hour: Summary


class CoveragePage(Page[Coverage]):  # type: ignore[valid-type]
    summaries: list[CoverageSummary]


class SwapPage(Page[Swaps]):  # type: ignore[valid-type]
    summaries: list[SwapSummary]


class Items[T](BaseModel):
    items: list[T]
    unfinished: int = Field(description="Cases that fit the filter, but are partial, failed or not yet analysed")
    hint: str | None = Field(description="With no items, a name in the filter that no case has")


@router.get("/metrics/coverage", response_model=CoveragePage)
def get_coverage(who: Analyst, service: Shared, wanted: Annotated[Listing, Query()]) -> dict[str, Any]:
    with service.summing:
        service.audit_query(who, "coverage", wanted)
        return _page(service, wanted, _COVERAGE)


@router.get("/metrics/swaps", response_model=SwapPage)
def get_swaps(who: Analyst, service: Shared, wanted: Annotated[Listing, Query()]) -> dict[str, Any]:
    with service.summing:
        service.audit_query(who, "swaps", wanted)
        return _page(service, wanted, _SWAPS)


def _add_route(name: str, question: Question) -> None:
    def answer(who: Analyst, service: Shared, wanted: Any) -> dict[str, Any]:
        with service.summing if name in _SHORT else nullcontext():
            service.audit_query(who, name, wanted)
            return question.ask(service.cases(), wanted)

    answer.__annotations__ = answer.__annotations__ | {"wanted": Annotated[question.options, Query()]}
    shape = Items[question.item]  # type: ignore[name-defined]
    router.get(f"/metrics/{name}", name=f"get_{name}", summary=question.summary, response_model=shape)(answer)


for _name, _question in QUESTIONS.items():
    _add_route(_name, _question)


@router.post("/report", response_class=HTMLResponse)
def make_report(wanted: document.Request, who: Analyst, service: Shared) -> str:
    """One HTML file on a case or a cohort, as `casereel report` writes."""
    service.audit_query(who, "report", wanted)
    return document.render(service.store, service.cases(), wanted)


def _page(service: Shared, wanted: Listing, columns: Sequence[str]) -> dict[str, Any]:
    cases = service.cases()
    picked = wanted.picks(cases)
    rows = metrics.ordered(cases, picked & cases.is_done, wanted.sort)
    return {
        "total": len(rows),
        "limit": wanted.limit,
        "offset": wanted.offset,
        "items": metrics.rows(cases, rows[wanted.offset :][: wanted.limit], columns),
        "summaries": [
            group.heading() | {name: estimates.summary(cases.measures[name][group.rows]) for name in columns[1:3]}
            for group in groups(cases, wanted, picked)
        ],
    }
