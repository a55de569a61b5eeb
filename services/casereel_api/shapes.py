"""The bodies of responses. Rows of a view take their fields from that view."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from casereel.query import views
from casereel.query.relations import CatalogView
from casereel.schema import defaults
from casereel.schema.requests import Strict

type State = Literal["queued", "running", "done", "partial", "failed", "camera"]
_TYPES = {"VARCHAR": str, "DOUBLE": float, "BIGINT": int, "BOOL": bool, "TIMESTAMP": str}


def row_of(name: str, view: CatalogView, only: tuple[str, ...] = ()) -> Any:
    fields: dict[str, Any] = {
        column: str if column == "case_id" else _TYPES[kind] | None
        for column, kind in view.columns.items()
        if not only or column in only
    }
    # The case sheet's columns come as they are.
    return create_model(name, __config__=ConfigDict(extra="allow" if view.has_sheet else "ignore"), **fields)


Case = row_of("Case", views.CASES)
Recording = row_of("Recording", views.RECORDINGS)
CaseMetrics = row_of("CaseMetrics", views.CASE_METRICS)
SegmentMetrics = row_of("SegmentMetrics", views.SEGMENT_METRICS)
Phase = row_of("Phase", views.PHASES)
PhaseMetrics = row_of("PhaseMetrics", views.PHASE_METRICS)
InstrumentMetrics = row_of("InstrumentMetrics", views.INSTRUMENT_METRICS)


class Paging(Strict):
    limit: int = Field(default=100, ge=0, le=defaults.MAX_PAGE_ROWS)
    offset: int = Field(default=0, ge=0, le=1 << 53)


class Sorting(Paging):
    sort: str = Field(default="case_id", description="A metric or a column. A minus before it sorts from the top.")


class Page[T](BaseModel):
    total: int
    limit: int
    offset: int
    items: list[T]


class Problem(BaseModel):
    detail: str


class Progress(BaseModel):
    case_id: str
    status: State
    in_queue: bool = Field(description="A finished case that is being analysed again keeps its status meanwhile")
    done_pct: float | None
    why: str | None = Field(description="Why it waits, or what went wrong")


class CaseSummary(BaseModel):
    case_id: str
    status: State
    recordings: int
    duration_s: float | None
    coverage_pct: float | None
    instrument_pct: float | None
    swap_count: int | None
    error: str | None


FILE_BODY = {
    "requestBody": {"content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}}
}
