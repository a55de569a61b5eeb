"""Cases: reading them, watching their video, regrouping them, and steering their analysis."""

import mimetypes
import re
from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Header, HTTPException, Path, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from casereel.cases import catalog, erasure, queue, register, status
from casereel.cases.erasure import Erased
from casereel.cases.files import Uploaded
from casereel.pipeline import revise
from casereel.query import summary, views
from casereel.schema import defaults
from casereel.schema.errors import NotFound
from casereel.store import keys
from casereel.store.parquet import get_table
from casereel_api import shapes
from casereel_api.routes.batches import OrderBody
from casereel_api.service import Admin, Analyst, Reviewer, Shared
from casereel_api.shapes import CaseSummary, Page, Paging, Progress, State, Strict

router = APIRouter(prefix="/v1", tags=["cases"])
Names = Annotated[list[Annotated[str, Field(max_length=1000)]], Field(max_length=defaults.MAX_PAGE_ROWS)]


class CaseFilter(Paging):
    status: State | None = None
    search: str = Field("", description="Part of a case's name, in any letter case")


class CaseDetail(shapes.Case):  # type: ignore[misc]
    progress: Progress
    recordings: list[shapes.Recording]
    metrics: shapes.CaseMetrics | None
    instruments: list[shapes.InstrumentMetrics]


class Bout(BaseModel):
    label: str
    start_s: float
    end_s: float


class Swap(BaseModel):
    time_s: float
    from_label: str
    to_label: str
    gap_s: float


class Timeline(BaseModel):
    case_id: str
    bouts: list[Bout]
    swaps: list[Swap]


class Joining(Strict):
    cases: Names
    name: str | None = Field(None, max_length=1000)


class Splitting(Strict):
    at: Names = Field([], description="File names or positions that start a new case. By default, each.")


class Renaming(Strict):
    name: str = Field(max_length=1000)


class Selection(Strict):
    cases: Names | None = Field(description="null for every case that it applies to")


class Reanalysis(Selection, OrderBody):
    pass


@router.get("/cases", response_model=Page[shapes.Case])
def list_cases(who: Analyst, service: Shared, wanted: Annotated[CaseFilter, Query()]) -> dict[str, Any]:
    service.audit(who, "read cases")
    where = "WHERE status = ifnull(?1, status) AND (?2 = '' OR instr(casefold(case_id), ?2))"
    values = wanted.status, wanted.search.casefold()
    with service.store.transaction(write=False):
        ((total,),) = service.store.rows(f"SELECT count(*) FROM cases {where}", *values)
        items = views.CASES.rows(service.store, f"{where} LIMIT ?3 OFFSET ?4", *values, wanted.limit, wanted.offset)
    return {"total": total, "limit": wanted.limit, "offset": wanted.offset, "items": items}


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
        own, recordings, metrics, instruments = (
            view.rows(store, "WHERE case_id = ?", case["case_id"])
            for view in (views.CASES, views.RECORDINGS, views.CASE_METRICS, views.INSTRUMENT_METRICS)
        )
        (progress,) = status.progress(store, [case["key"]])
    service.audit(who, "read case", case_key=case["key"])
    rest = {"recordings": recordings, "metrics": next(iter(metrics), None), "instruments": instruments}
    return own[0] | rest | {"progress": progress}


@router.get("/cases/{case_id}/timeline")
def get_timeline(case_id: str, who: Analyst, service: Shared) -> Timeline:
    case = catalog.case_named(service.store, case_id)
    if not (run := service.store.row("SELECT timeline FROM runs WHERE id = ?", case["run"])):
        raise HTTPException(409, f"{case_id}: the case is {case['status']}, and has no timeline.")
    service.audit(who, "read timeline", case_key=case["key"])
    bouts = get_table(service.store.objects, keys.timeline(run["timeline"], "bouts")).to_pylist()
    swaps = [
        Swap(time_s=bout["start_s"], from_label=bout["swapped_from"], to_label=bout["label"], gap_s=bout["gap_s"])
        for bout in bouts
        if bout["swapped_from"]
    ]
    return Timeline(case_id=case["case_id"], bouts=bouts, swaps=swaps)


@router.get("/cases/{case_id}/recordings/{position}", response_class=StreamingResponse)
def get_video(
    case_id: str,
    position: Annotated[int, Path(ge=1)],
    who: Reviewer,
    service: Shared,
    wanted: Annotated[str, Header(alias="range")] = "",
) -> StreamingResponse:
    """The file as it was uploaded, or one range of its bytes."""
    case = catalog.case_named(service.store, case_id)
    members = catalog.members(service.store, case["key"])[position - 1 : position]
    if not members or not (video := register.uploaded(service.store, members[0]["id"], members[0]["name"])):
        raise NotFound(f"{case_id}: the store has no video of its recording {position}.")
    span, headers = range(video.size), {"Accept-Ranges": "bytes"}
    if match := re.fullmatch(r"bytes=(?:(\d{1,18})-(\d{1,18})?|-(\d{1,18}))", wanted):
        first, last, tail = match.groups()
        span = span[max(video.size - int(tail), 0) :] if tail else span[int(first) : int(last or video.size) + 1]
        if not span:
            raise HTTPException(416, "That range lies outside the file.", {"Content-Range": f"bytes */{video.size}"})
        headers["Content-Range"] = f"bytes {span[0]}-{span[-1]}/{video.size}"
    service.audit(who, "watch video", case_key=case["key"], detail=f"recording {position}")
    kind = mimetypes.guess_file_type(video.name)[0] or ""
    return StreamingResponse(
        _read(video, span),
        206 if match else 200,
        headers | {"Content-Length": str(len(span))},
        kind if kind.startswith("video/") else "application/octet-stream",
    )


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


def _read(video: Uploaded, span: range) -> Iterator[bytes]:
    with video.path.open() as file:
        file.seek(span.start)
        while data := file.read(span.stop - file.tell()):
            yield data
