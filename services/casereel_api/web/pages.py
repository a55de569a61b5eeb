"""Each page's route. The filters in its address are those of the API."""

from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import numpy as np
from fastapi import APIRouter, Request
from fastapi.responses import FileResponse, HTMLResponse, RedirectResponse, Response
from pydantic import BaseModel, Field, ValidationError

from casereel.cases import catalog, marks, status
from casereel.cases.files import RECORDING_SUFFIXES
from casereel.cohort import correlation, metrics, paired
from casereel.cohort.metrics import CaseFilter
from casereel.cohort.snapshot import Snapshot
from casereel.pipeline import correcting, library, sheets
from casereel.query import dictionary
from casereel.query.relations import sheet_columns
from casereel.remedies import sorting
from casereel.report import html
from casereel.report.contents import Cohorts, Survey, case_contents
from casereel.review.boxes import HOLD_S
from casereel.schema import defaults
from casereel.schema.errors import CasereelError, UsageError
from casereel_api.routes.video import playlist
from casereel_api.service import Anyone, Shared

FOLDER = Path(__file__).parent
_PAGE_CASES, _MOST_CHOICES = 50, 60
_LISTED = ("duration_s", "coverage_pct", "instrument_pct", "swap_count", "swaps_per_hour")

router = APIRouter(include_in_schema=False, default_response_class=HTMLResponse)


class _List(CaseFilter):
    sort: str = "case_id"
    page: int = Field(default=1, ge=1, le=1 << 40)


@router.get("/sign-in")
def sign_in_page(request: Request) -> Response:
    return _render(request, "sign_in.html")


@router.get("/report.css")
def report_style() -> Response:
    return FileResponse(html.STYLE)


@router.get("/")
def cases_page(request: Request, who: Anyone, service: Shared) -> Response:
    if "analyst" not in who.roles:
        return RedirectResponse("/upload", 303)
    service.audit(who, "read cases")
    cases, rows, problem = service.cases(), np.arange(0), None
    try:
        wanted = _asked(request, _List)
        rows = metrics.ordered(cases, wanted.picks(cases), wanted.sort)
    except UsageError as error:
        wanted, problem = _List(), str(error)
    shown = rows[(wanted.page - 1) * _PAGE_CASES :][:_PAGE_CASES]
    listed = list(zip(metrics.rows(cases, shown, _LISTED), cases.status[shown].tolist(), strict=True))
    paging = {"total": len(rows), "page_count": -(-len(rows) // _PAGE_CASES), "listed": listed, "measures": _LISTED}
    return _render(
        request, "cases.html", wanted=wanted, problem=problem, statuses=status.STATUSES, **paging, **_choices(cases)
    )


@router.get("/cases/{case_id}")
def case_page(case_id: str, request: Request, who: Anyone, service: Shared) -> Response:
    if refused := _lacking(request, "analyst"):
        return refused
    store = service.store
    key = catalog.case_named(store, case_id)["key"]
    service.audit(who, "read case", case_key=key)
    contents, video, no_video = (
        case_contents(store, service.cases(), case_id),
        None,
        "Watching video takes the role reviewer.",
    )
    if "reviewer" in who.roles:
        try:
            video = playlist(store, key).model_dump()
        except CasereelError as error:
            no_video = str(error)
    run = contents["run"]
    data = {"caseId": contents["case"]["case_id"], "durationS": contents["case"]["duration_s"], "holdS": HOLD_S}
    data |= {"state": run and correcting.state(store, key), "colours": contents["colours"], "video": video}
    (progress,) = status.progress(store, [key])
    return _render(
        request,
        "case.html",
        **contents,
        data=data,
        no_video=no_video,
        marks=marks.of_case(store, key),
        progress=progress,
    )


@router.get("/cohort")
def cohort_page(request: Request, who: Anyone, service: Shared) -> Response:
    if refused := _lacking(request, "analyst"):
        return refused
    store, cases, asked = service.store, service.cases(), request.query_params
    found: dict[str, Any] = {
        "wanted": Survey(),
        "problem": None,
        "sections": [],
        "own": [],
        "comparisons": [],
        "x": None,
    }
    try:
        found["wanted"] = wanted = _asked(request, Survey)
        service.audit_query(who, "cohort", wanted)
        found |= Cohorts(store, cases, wanted, most_cases=50).contents()
        if asked.get("x"):
            question = _asked(request, correlation.Correlating)
            rows = wanted.picks(cases) & cases.is_done
            found["own"] = correlation.correlate(cases, question)
            if len(found["sections"]) == 1:
                found |= {"x": cases.variable(question.x)[rows], "y": cases.variable(question.y)[rows]}
        if asked.get("a") and asked.get("b"):
            found["comparisons"] = paired.compare(cases, _asked(request, paired.Pairing))
    except UsageError as error:
        found["problem"] = str(error)
    numbers = [name for name, column in cases.sheet.items() if column.kind != "VARCHAR"]
    variables = [*cases.measures, *(f"{name}.active_s" for name in cases.classes.names), *cases.phases, *numbers]
    request_body = found["wanted"].model_dump(mode="json", exclude_defaults=True)
    return _render(
        request,
        "cohort.html",
        **found | _choices(cases),
        variables=variables,
        sides=paired.choices(store),
        data=request_body,
    )


@router.get("/sql")
def sql_page(request: Request, _: Anyone, service: Shared) -> Response:
    if refused := _lacking(request, "analyst"):
        return refused
    return _render(request, "sql.html", views=dictionary.schema(service.store), columns=sheet_columns(service.store))


@router.get("/sort")
def sort_page(request: Request, _: Anyone, service: Shared) -> Response:
    if refused := _lacking(request, "reviewer"):
        return refused
    frames = [own for own in sorting.listing(service.store) if own["why"] != "clean"]
    data = {"frames": frames, "kinds": defaults.IDLE_KINDS, "shares": sorting.shares(service.store)}
    return _render(request, "sort.html", data=data)


@router.get("/upload")
def upload_page(request: Request, who: Anyone, service: Shared) -> Response:
    waiting = sheets.list_waiting(service.store) if "reviewer" in who.roles else []
    data = {"suffixes": sorted(RECORDING_SUFFIXES), "mayRead": "analyst" in who.roles}
    return _render(request, "upload.html", models=library.listing(service.store), waiting=waiting, data=data)


def refusal(request: Request, detail: str, status_code: int) -> Response:
    return _render(request, "refusal.html", status_code, detail=detail)


def _lacking(request: Request, role: str) -> Response | None:
    if role in request.state.holder.roles:
        return None
    return refusal(
        request, f"This page takes the role {role}, which your token lacks. An admin can give you another.", 403
    )


def _asked[T: BaseModel](request: Request, kind: type[T]) -> T:
    """A form sends its empty fields too, and one form holds several questions."""
    values: dict[str, Any] = {}
    for name, field in kind.model_fields.items():
        if given := list(filter(None, request.query_params.getlist(name))):
            values[name] = given if isinstance(field.default, list) else given[-1]
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise UsageError(f"{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}.") from None


def _choices(cases: Snapshot) -> dict[str, Any]:
    """What the filters offer."""
    few = {
        name: column.levels
        for name, column in cases.sheet.items()
        if column.kind in ("VARCHAR", "BOOL") and 0 < len(column.levels) <= _MOST_CHOICES
    }
    models = sorted({cases.methods[one].model for one in np.unique(cases.method_of[cases.is_done])})
    return {"columns": list(cases.sheet), "choices": few, "models": models, "store_is_empty": not len(cases.runs)}


def _render(request: Request, template: str, status_code: int = 200, /, **contents: Any) -> Response:
    def address(**changes: object) -> str:
        kept = [(name, value) for name, value in request.query_params.multi_items() if value and name not in changes]
        return f"?{urlencode([*kept, *changes.items()])}"

    common = {
        "who": getattr(request.state, "holder", None),
        "path": request.scope["path"],
        "asked": request.query_params,
    }
    common |= {"address": address, "link": lambda case_id: f"/cases/{quote(case_id, safe='')}", "data": None}
    text = html.environment(FOLDER / "templates").get_template(template).render(common | contents)
    return HTMLResponse(text.encode(errors="replace"), status_code)
