"""Cases: reading them, marking them, regrouping them, and steering their analysis."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, Field

from casereel.cases import catalog, erasure, marks, queue, status
from casereel.cases.erasure import Erased
from casereel.cases.marks import Marks, MarksChange
from casereel.cohort import metrics
from casereel.cohort.metrics import CaseFilter
from casereel.pipeline import revise
from casereel.query import summary, timelines, views
from casereel.schema import defaults
from casereel.schema.requests import Strict
from casereel_api import shapes
from casereel_api.routes.batches import OrderBody
from casereel_api.service import Admin, Analyst, Reviewer, Shared
from casereel_api.shapes import CaseSummary, Page, Progress, Sorting

router = APIRouter(prefix="/v1", tags=["cases"])
Names = Annotated[list[Annotated[str, Field(max_length=1000)]], Field(max_length=defaults.MAX_PAGE_ROWS)]


class CaseListing(Sorting, CaseFilter):
    pass


class CaseDetail(shapes.Case):  # type: ignore[misc]
    progress: Progress
    recordings: list[shapes.Recording]
    metrics: shapes.CaseMetrics | None
    instruments: list[shapes.InstrumentMetrics]
    segments: list[shapes.SegmentMetrics]
    phases: list[shapes.PhaseMetrics]


class Bout(BaseModel):
    label: str
    start_s: float
    end_s: float
    camera: str | None = Field(description="The one that decided most of it")
    corrected: bool
    reviewed: bool


class Swap(BaseModel):
    time_s: float
    from_label: str
    to_label: str
    gap_s: float


class Timeline(BaseModel):
    case_id: str
    bouts: list[Bout]
    swaps: list[Swap]
    phases: list[shapes.Phase]


class Joining(Strict):
    cases: Names
    name: str | None = Field(default=None, max_length=1000)


class Splitting(Strict):
    at: Names = Field(default=[], description="File names or positions that start a new case. By default, each.")


class Renaming(Strict):
    name: str = Field(max_length=1000)


class Selection(Strict):
    cases: Names | None = Field(description="null for every case that it applies to")


class Reanalysis(Selection, OrderBody):
    pass


@router.get("/cases", response_model=Page[shapes.Case])
def list_cases(who: Analyst, service: Shared, wanted: Annotated[CaseListing, Query()]) -> dict[str, Any]:
    service.audit(who, "read cases")
    cases = service.cases()
    rows = metrics.ordered(cases, wanted.picks(cases), wanted.sort)
    names = cases.names(rows[wanted.offset :][: wanted.limit])
    return {
        "total": len(rows),
        "limit": wanted.limit,
        "offset": wanted.offset,
        "items": views.cases_named(service.store, names),
    }


@router.get("/summary", response_model=list[CaseSummary])
def summarise_cases(who: Analyst, service: Shared) -> list[dict[str, Any]]:
    """A line for every case, as `casereel cases list` prints."""
    service.audit(who, "read cases")
    return summary.summarise(service.store)


@router.get("/cases/{case_id}", response_model=CaseDetail)
def get_case(case_id: str, who: Analyst, service: Shared) -> dict[str, Any]:
    store = service.store
    with store.transaction(write=False):
        case = catalog.case_named(store, case_id)
        own, recordings, figures, instruments, segments, phases = (
            view.rows(store, "WHERE case_id = ?", case["case_id"])
            for view in (
                views.CASES,
                views.RECORDINGS,
                views.CASE_METRICS,
                views.INSTRUMENT_METRICS,
                views.SEGMENT_METRICS,
                views.PHASE_METRICS,
            )
        )
        (progress,) = status.progress(store, [case["key"]])
    service.audit(who, "read case", case_key=case["key"])
    rest = {"recordings": recordings, "metrics": next(iter(figures), None), "instruments": instruments}
    return own[0] | rest | {"segments": segments, "phases": phases, "progress": progress}


@router.get("/cases/{case_id}/timeline")
def get_timeline(case_id: str, who: Analyst, service: Shared) -> Timeline:
    case = catalog.case_named(service.store, case_id)
    if not case["run"]:
        raise HTTPException(409, f"{case_id}: the case is {case['status']}, and has no timeline.")
    service.audit(who, "read timeline", case_key=case["key"])
    bouts = timelines.table_of(service.store, case["run"], "bouts")
    swaps = [
        Swap(time_s=bout["start_s"], from_label=bout["swapped_from"], to_label=bout["label"], gap_s=bout["gap_s"])
        for bout in bouts
        if bout["swapped_from"]
    ]
    phases = views.PHASES.rows(service.store, "WHERE case_id = ?", case["case_id"])
    return Timeline(case_id=case["case_id"], bouts=[Bout(**bout) for bout in bouts], swaps=swaps, phases=phases)


@router.get("/cases/{case_id}/marks")
def get_marks(case_id: str, _: Analyst, service: Shared) -> Marks:
    """Its window and segments."""
    return marks.of_case(service.store, catalog.case_named(service.store, case_id)["key"])


@router.patch("/cases/{case_id}/marks")
def change_marks(case_id: str, change: MarksChange, who: Reviewer, service: Shared) -> Marks:
    """What is not named stays, and null removes. The case is measured again."""
    key = revise.mark(service.store, case_id, change)
    service.audit(who, "mark", case_key=key)
    return marks.of_case(service.store, key)


@router.patch("/cases/{case_id}", response_model=list[CaseSummary])
def rename_case(case_id: str, body: Renaming, who: Reviewer, service: Shared) -> list[dict[str, Any]]:
    return _changed(service, who, "rename", revise.rename(service.store, case_id, body.name))


@router.post("/cases/{case_id}/split", response_model=list[CaseSummary])
def split_case(case_id: str, body: Splitting, who: Reviewer, service: Shared) -> list[dict[str, Any]]:
    return _changed(service, who, "split", revise.split(service.store, case_id, body.at))


@router.post("/joins", response_model=list[CaseSummary])
def join_cases(body: Joining, who: Reviewer, service: Shared) -> list[dict[str, Any]]:
    return _changed(service, who, "join", revise.join(service.store, body.cases, body.name))


@router.delete("/cases/{case_id}")
def erase_case(case_id: str, who: Admin, service: Shared) -> Erased:
    """Cancels its tasks, and removes its video and all that came from it. This cannot be undone."""
    return erasure.erase(service.store, case_id, who.name)


@router.post("/queue/cancel", response_model=list[Progress])
def cancel_cases(body: Selection, who: Admin, service: Shared) -> list[dict[str, Any]]:
    return status.progress(service.store, queue.cancel_cases(service.store, body.cases, who.name))


@router.post("/queue/retry", response_model=list[Progress])
def retry_cases(body: Selection, who: Admin, service: Shared) -> list[dict[str, Any]]:
    """Queue failed or cancelled cases as they were last ordered. Chunks that were finished are kept."""
    return status.progress(service.store, queue.retry(service.store, body.cases, who.name))


@router.post("/queue/reanalyse", response_model=list[Progress])
def reanalyse_cases(body: Reanalysis, who: Admin, service: Shared) -> list[dict[str, Any]]:
    """Queries show each case's last result until its new one is finished."""
    return status.progress(service.store, queue.reanalyse(service.store, body.cases, body.order(), who.name))


def _changed(service: Shared, who: Reviewer, action: str, case_keys: list[str]) -> list[dict[str, Any]]:
    for key in case_keys:
        service.audit(who, action, case_key=key)
    return summary.summarise(service.store, case_keys)
