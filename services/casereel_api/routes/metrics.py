"""Metrics over finished cases. Summaries are for each model and profile, since those must not be pooled."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from casereel.query import metrics, views
from casereel.query.ledger import Snapshot
from casereel.query.metrics import Filter
from casereel.schema.boxes import Flags
from casereel_api.service import Analyst, Shared
from casereel_api.shapes import Page, Paging, row_of

router = APIRouter(prefix="/v1/metrics", tags=["metrics"])

_COVERAGE = ("duration_s", "coverage_pct", "instrument_pct", "unlabelled_pct", "transition_pct", "raw_coverage_pct")
_SWAPS = ("duration_s", "swap_count", "swaps_per_hour", "raw_swap_count")
_NAMING = ("case_id", "model", "profile")
Coverage = row_of("Coverage", views.CASE_METRICS, (*_NAMING, *_COVERAGE))
Swaps = row_of("Swaps", views.CASE_METRICS, (*_NAMING, *_SWAPS))


class Listing(Paging, Filter):
    sort: str = Field("case_id", description="A column of the items. A minus before it sorts from the top.")


class Pair(Filter):
    x: str | None = Field(None, description="A case metric, or a class for its active time. By default, each class.")
    y: str = "swap_count"


class Summary(BaseModel):
    mean: float
    sd: float | None
    median: float
    min: float
    max: float


class Cohort(BaseModel):
    model: str
    profile: str
    cases: int


class CoverageSummary(Cohort):
    coverage_pct: Summary
    instrument_pct: Summary


class SwapSummary(Cohort):
    swap_count: Summary
    swaps_per_hour: Summary


class CoveragePage(Page[Coverage]):  # type: ignore[valid-type]
    summaries: list[CoverageSummary]


class SwapPage(Page[Swaps]):  # type: ignore[valid-type]
    summaries: list[SwapSummary]


class Instrument(Cohort):
    class_name: str
    cases_used: int = Field(description="Those in which it has the label at some time")
    active_s: float
    active_pct: float = Field(description="Of the cases' whole duration")
    visible_s: float
    bout_count: int


class Correlation(Cohort):
    x: str
    y: str
    n: int
    r: float | None = None
    p: float | None = None
    ci_low: float | None = Field(None, description="Of a 95% interval")
    ci_high: float | None = None
    reason: str | None = Field(None, description="Why there is no number")


class Items[T](BaseModel):
    items: list[T]


@router.get("/coverage", response_model=CoveragePage)
def get_coverage(who: Analyst, service: Shared, wanted: Annotated[Listing, Query()]) -> dict[str, Any]:
    return _page(*_picked(service, who, wanted, "coverage"), wanted, _COVERAGE)


@router.get("/swaps", response_model=SwapPage)
def get_swaps(who: Analyst, service: Shared, wanted: Annotated[Listing, Query()]) -> dict[str, Any]:
    return _page(*_picked(service, who, wanted, "swaps"), wanted, _SWAPS)


@router.get("/instruments", response_model=Items[Instrument])
def get_instruments(who: Analyst, service: Shared, wanted: Annotated[Filter, Query()]) -> dict[str, Any]:
    """Each class, summed over the cases."""
    return {"items": metrics.instruments(*_picked(service, who, wanted, "instruments"))}


@router.get("/correlations", response_model=Items[Correlation])
def get_correlations(who: Analyst, service: Shared, wanted: Annotated[Pair, Query()]) -> dict[str, Any]:
    """Pearson's r across cases."""
    return {"items": metrics.correlations(*_picked(service, who, wanted, "correlations"), wanted.x, wanted.y)}


def _picked(service: Shared, who: Analyst, wanted: Filter, route: str) -> tuple[Snapshot, Flags]:
    service.audit(who, "query", detail=f"{route} {wanted.model_dump_json(exclude_defaults=True)}")
    cases = service.ledger.current(service.store)
    return cases, wanted.picks(cases)


def _page(cases: Snapshot, picked: Flags, wanted: Listing, columns: Sequence[str]) -> dict[str, Any]:
    page = slice(wanted.offset, wanted.offset + wanted.limit)
    return {
        "total": int(picked.sum()),
        "limit": wanted.limit,
        "offset": wanted.offset,
        "items": metrics.rows(cases, picked, columns, sort=wanted.sort, page=page),
        "summaries": metrics.summaries(cases, picked, columns[1:3]),
    }
