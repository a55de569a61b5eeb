"""Any view or query, as JSON, CSV, Arrow or Parquet."""

from collections.abc import Iterator
from typing import Annotated, Any, BinaryIO, Literal

from fastapi import APIRouter, Header, Query
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import Field

from casereel.query.views import VIEWS, literal
from casereel.schema import defaults
from casereel.schema.errors import NotFound
from casereel_api.service import Analyst, Shared
from casereel_api.shapes import Strict

type Form = Literal["json", "csv", "arrow", "parquet", "table"]
_MEDIA_TYPES = {
    "json": "application/json",
    "csv": "text/csv",
    "arrow": "application/vnd.apache.arrow.stream",
    "parquet": "application/vnd.apache.parquet",
    "table": "text/plain",
}
_ROWS: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "All the rows. In JSON, a list of objects.",
        "content": {kind: {} for kind in _MEDIA_TYPES.values()},
    }
}
Accept = Annotated[str, Header(include_in_schema=False)]

router = APIRouter(prefix="/v1", tags=["tables"], default_response_class=StreamingResponse, responses=_ROWS)


class Sql(Strict):
    sql: str = Field(max_length=defaults.MAX_SQL_LENGTH, examples=["SELECT case_id, swap_count FROM case_metrics"])
    format: Form | None = None


class Part(Strict):
    format: Form | None = None
    case_id: list[str] = Field([], description="These cases only. Repeat it for each.")
    limit: int | None = Field(None, ge=0, le=1 << 53)
    offset: int = Field(0, ge=0, le=1 << 53)


@router.post("/sql")
async def run_sql(
    body: Sql,
    who: Analyst,
    service: Shared,
    form: Annotated[Form | None, Query(alias="format")] = None,
    accept: Accept = "",
) -> StreamingResponse:
    """One read-only SELECT over the views. Past a limit of time, memory or rows, the answer is a 422."""
    return await _answer(service, who, body.sql, body.format or form, accept)


@router.get("/views/{view}", description=f"The views are {', '.join(VIEWS)}.")
async def get_view(
    view: str, part: Annotated[Part, Query()], who: Analyst, service: Shared, accept: Accept = ""
) -> StreamingResponse:
    if view not in VIEWS:
        raise NotFound(f"{view[:100]}: there is no such view. The views are {', '.join(VIEWS)}.")
    text = f"FROM {view}"
    if part.case_id:
        text += f" WHERE case_id IN ({', '.join(map(literal, part.case_id))})"
    if part.limit is not None or part.offset:
        order = "case_id, start_s" if view == "bouts" else "ALL"
        text += f" ORDER BY {order} LIMIT {'ALL' if part.limit is None else part.limit} OFFSET {part.offset}"
    return await _answer(service, who, text, part.format, accept)


async def _answer(service: Shared, who: Analyst, text: str, form: str | None, accept: str) -> StreamingResponse:
    form = form or next((name for name, kind in _MEDIA_TYPES.items() if kind in accept), "json")
    await run_in_threadpool(service.audit, who, "query", detail=text)
    result = await service.queries.answer(text, form)
    return StreamingResponse(
        _contents(result), media_type=_MEDIA_TYPES[form], headers={"Content-Length": str(result.seek(0, 2))}
    )


def _contents(file: BinaryIO) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while data := file.read(1 << 20):
            yield data
