"""What a reviewer does about unlabelled time: correct a timeline, add a camera, and sort frames."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Path, Response
from pydantic import BaseModel, Field

from casereel.cases import cameras
from casereel.pipeline import attaching, correcting, phase_imports
from casereel.pipeline.listener import Listener
from casereel.pipeline.local import LocalPool
from casereel.query import summary
from casereel.remedies import drawing, sorting
from casereel.schema import defaults
from casereel_api.service import Analyst, Reviewer, Shared
from casereel_api.shapes import CaseSummary

router = APIRouter(prefix="/v1", tags=["review"])
FrameId = Annotated[int, Field(ge=0, le=1 << 53)]
Kind = Literal[*defaults.IDLE_KINDS]  # type: ignore[valid-type]


class CorrectedBout(BaseModel):
    label: str
    start_s: float
    end_s: float
    is_swap: bool
    corrected: bool
    reviewed: bool
    camera: str | None


class CorrectedLevel(BaseModel):
    labels: list[str]
    bouts: list[CorrectedBout]
    reviewed: list[list[float]] = Field(description="Each stretch's start and end")
    doubts: list[list[float]] = Field(description="Where a phase model is unsure, and nobody has looked")
    undo: bool
    redo: bool


class Corrected(BaseModel):
    corrected_pct: float | None = Field(description="Of the instruments' timeline")
    reviewed_pct: float | None
    levels: dict[str, CorrectedLevel]


class Camera(BaseModel):
    case_id: str
    camera: str
    source: str | None
    offset_s: float
    drift_ppm: float
    fallback_for: list[str]


class Drawn(BaseModel):
    frames: int
    problems: list[str]


@router.post("/cases/{case_id}/corrections", response_model=Corrected)
def correct_timeline(case_id: str, edit: correcting.Edit, who: Reviewer, service: Shared) -> dict[str, Any]:
    """The case is measured again."""
    return correcting.state(service.store, correcting.edit(service.store, case_id, edit, who.name))


@router.post("/phase-labels")
def import_phases(labels: phase_imports.Labels, who: Reviewer, service: Shared) -> dict[str, str | int | float]:
    """One video's phases and steps, as reviewed."""
    return phase_imports.import_labels(service.store, labels, who.name)


@router.get("/cases/{case_id}/cameras", response_model=list[Camera])
def list_cameras(case_id: str, _: Analyst, service: Shared) -> list[dict[str, Any]]:
    return cameras.listing(service.store, case_id)


@router.post("/cases/{case_id}/cameras", response_model=list[Camera])
def add_camera(case_id: str, wish: attaching.Attachment, who: Reviewer, service: Shared) -> list[dict[str, Any]]:
    attaching.attach(service.store, case_id, wish, Listener(), who.name)
    return cameras.listing(service.store, case_id)


@router.delete("/cases/{case_id}/cameras/{name}", response_model=list[CaseSummary])
def remove_camera(case_id: str, name: str, who: Reviewer, service: Shared) -> list[dict[str, Any]]:
    return summary.summarise(service.store, attaching.detach(service.store, case_id, name, who.name))


@router.post("/unlabelled/draws")
def draw_frames(wish: drawing.Draw, who: Reviewer, service: Shared) -> Drawn:
    with LocalPool() as pool:
        count = drawing.draw(service.store, wish, pool, listener := Listener(), who.name)
    return Drawn(frames=count, problems=listener.problems)


@router.get("/unlabelled/frames")
def list_drawn_frames(_: Reviewer, service: Shared) -> list[dict[str, int | float | str | None]]:
    return sorting.listing(service.store)


@router.patch("/unlabelled/frames")
def sort_frames(
    kinds: dict[FrameId, Kind | None], who: Reviewer, service: Shared
) -> list[dict[str, int | float | str]]:
    """Each frame's kind, by its id. Returns the shares."""
    sorting.sort(service.store, kinds, who.name)
    return sorting.shares(service.store)


@router.get("/unlabelled/frames/{number}", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}})
def get_drawn_frame(number: Annotated[int, Path(ge=0, le=1 << 53)], who: Reviewer, service: Shared) -> Response:
    content, key = sorting.picture(service.store, number)
    service.audit(who, "watch video", case_key=key, detail="a frame to sort")
    return Response(content, media_type="image/jpeg")


@router.get("/unlabelled/shares")
def get_unlabelled_shares(_: Analyst, service: Shared) -> list[dict[str, int | float | str]]:
    return sorting.shares(service.store)
