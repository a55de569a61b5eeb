"""Any view or query, as JSON, CSV, XLSX, Arrow, Parquet or a DuckDB file."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Header, Query
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from casereel.query import dictionary, pseudonyms
from casereel.query.pseudonyms import Scope
from casereel.query.views import VIEWS
from casereel.schema import defaults
from casereel.schema.errors import NotFound
from casereel.schema.requests import Strict
from casereel_api.scratch import sending
from casereel_api.service import Analyst, Shared

type Form = Literal["json", "csv", "arrow", "parquet", "table", "xlsx", "duckdb", "dictionary"]
_MEDIA_TYPES = {
    "json": "application/json",
    "csv": "text/csv",
    "arrow": "application/vnd.apache.arrow.stream",
    "parquet": "application/vnd.apache.parquet",
    "table": "text/plain",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "duckdb": "application/vnd.duckdb.file",
    "dictionary": "text/csv",
}
_ROWS: dict[str, Any] = {
    "response_class": StreamingResponse,
    "responses": {
        200: {
            "description": "All the rows. In JSON, a list of objects.",
            "content": {kind: {} for kind in _MEDIA_TYPES.values()},
        }
    },
}
Accept = Annotated[str, Header(include_in_schema=False)]

router = APIRouter(prefix="/v1", tags=["tables"])


class Export(Strict):
    format: Form | None = Field(default=None, description="`dictionary` gives the meaning of each column, as CSV")
    case_id: list[str] = Field(default=[], description="These cases only")
    pseudonyms: bool = Field(default=False, description="In place of cases' names, and with no file names")
    columns: list[str] | None = Field(
        default=None, description="Of the case sheet. By default all; with pseudonyms, none."
    )

    def scope(self) -> Scope:
        columns = None if self.columns is None else tuple(self.columns)
        return Scope(case_ids=tuple(self.case_id), pseudonyms=self.pseudonyms, columns=columns)


class Sql(Export):
    sql: str = Field(max_length=defaults.MAX_SQL_LENGTH, examples=["SELECT case_id, swap_count FROM case_metrics"])


class Part(Export):
    limit: int | None = Field(default=None, ge=0, le=1 << 53)
    offset: int = Field(default=0, ge=0, le=1 << 53)


class Column(BaseModel):
    column: str
    type: str
    meaning: str


class View(BaseModel):
    view: str
    row: str = Field(description="What it has a row for")
    columns: list[Column]


class Pseudonym(BaseModel):
    case_id: str
    pseudonym: str


@router.post("/sql", **_ROWS)
async def run_sql(
    body: Sql,
    who: Analyst,
    service: Shared,
    form: Annotated[Form | None, Query(alias="format")] = None,
    accept: Accept = "",
) -> StreamingResponse:
    """One read-only SELECT over the views. Past a limit of time, memory or rows, the answer is a 422."""
    return await _answer(service, who, body.sql, body.scope(), body.format or form, accept)


@router.get("/views", response_model=list[View])
def list_views(_: Analyst, service: Shared) -> list[dict[str, Any]]:
    """The data dictionary."""
    return dictionary.schema(service.store)


@router.get("/views/{view}", description=f"The views are {', '.join(VIEWS)}.", **_ROWS)
async def get_view(
    view: str, part: Annotated[Part, Query()], who: Analyst, service: Shared, accept: Accept = ""
) -> StreamingResponse:
    if view not in VIEWS:
        raise NotFound(f"{view[:100]}: there is no such view. The views are {', '.join(VIEWS)}.")
    text = f"FROM {view}"
    if part.limit is not None or part.offset:
        order = "case_id, start_s" if view == "bouts" else "ALL"
        text += f" ORDER BY {order} LIMIT {'ALL' if part.limit is None else part.limit} OFFSET {part.offset}"
    return await _answer(service, who, text, part.scope(), part.format, accept)


@router.get("/pseudonyms", response_model=list[Pseudonym])
def list_pseudonyms(who: Analyst, service: Shared) -> list[dict[str, str]]:
    """The way back from an export to its cases."""
    service.audit(who, "read pseudonyms")
    return pseudonyms.listing(service.store)


async def _answer(
    service: Shared, who: Analyst, text: str, scope: Scope, form: str | None, accept: str
) -> StreamingResponse:
    form = form or next((name for name, kind in _MEDIA_TYPES.items() if kind in accept), "json")
    cases = f" -- of {', '.join(map(repr, scope.case_ids))}" * bool(scope.case_ids)
    await run_in_threadpool(service.audit, who, "query", detail=text + cases)
    return sending(await service.queries.answer(text, form, scope), _MEDIA_TYPES[form])
