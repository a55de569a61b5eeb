"""Models, tokens, retention and the audit log."""

import shutil
import tempfile
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Form, Query, UploadFile
from pydantic import BaseModel, Field

from casereel.access import tokens
from casereel.cases import erasure
from casereel.cases.files import File
from casereel.pipeline import library, phase_models
from casereel.schema import defaults
from casereel.schema.errors import Outage, UsageError, naming
from casereel.schema.profile import parse_profile
from casereel.schema.requests import Strict
from casereel.schema.settings import parse_toml
from casereel.schema.workflow import Phasing, Workflow
from casereel.store import audit
from casereel_api.service import Admin, Anyone, Shared
from casereel_api.shapes import Paging

router = APIRouter(prefix="/v1", tags=["admin"])
Role = Literal["uploader", "analyst", "reviewer", "admin"]


class Model(BaseModel):
    name: str
    is_default: bool
    profile: str
    phases: str | None
    model_id: str
    classes: list[str]
    label_set: str | None = Field(description="This and the rest are null unless it was trained here")
    labels_version: int | None
    settings: dict[str, Any] | None
    scores: dict[str, Any] | None
    ap50: float | None


class TokenWish(Strict):
    name: str = Field(max_length=1000)
    roles: list[Role] = Field(min_length=1, max_length=10)
    expires_in_days: float | None = Field(default=None, gt=0, le=defaults.MAX_DAYS)


class NewToken(BaseModel):
    token: str = Field(description="It is shown this once")


class Token(BaseModel):
    name: str
    roles: list[Role]
    state: Literal["live", "expired", "revoked"]
    created_at: str
    expires_at: str | None


class Retention(Strict):
    days: int | None = Field(ge=1, le=defaults.MAX_DAYS, description="How long video is kept. null is for ever.")


class AuditFilter(Paging):
    who: str | None = None
    action: str | None = None


class Entry(BaseModel):
    at: str
    who: str
    action: str
    case_id: str | None
    case_key: str | None
    detail: str | None


@router.get("/models", response_model=list[Model])
def list_models(_: Anyone, service: Shared) -> list[dict[str, Any]]:
    return library.listing(service.store)


@router.put("/models/{name}", response_model=list[Model], max_body_size=defaults.MAX_MODEL_BYTES)
def add_model(
    name: str,
    who: Admin,
    service: Shared,
    weights: UploadFile | None = None,
    profile: UploadFile | None = None,
    phases: Annotated[str, Form(max_length=200, description="A phase model, a shipped workflow, or `off`")] = "",
    workflow: UploadFile | None = None,
    default: Annotated[bool, Form()] = False,
) -> list[dict[str, Any]]:
    """Converts a YOLO `.pt` file, and gives it this name. The first model is the default."""
    rules = None
    if profile:
        rules = parse_profile(
            profile.file.read(defaults.MAX_PROFILE_BYTES + 1), PurePath(profile.filename or "profile")
        )
    phasing = phase_models.phasing(service.store, phases) if phases else None
    if workflow:
        content = workflow.file.read(defaults.MAX_PROFILE_BYTES + 1)
        phasing = Phasing(workflow=parse_toml(Workflow, content, PurePath(workflow.filename or "workflow"), "workflow"))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "weights.pt").resolve()
        if weights:
            with naming("a temporary file", Outage), path.open("wb") as copy:
                shutil.copyfileobj(weights.file, copy)
        try:
            file = File.at(path) if weights else None
            library.add(service.store, file, name, rules, phases=phasing, default=default, who=who.name)
        except UsageError as error:
            raise UsageError(str(error).replace(str(path), (weights and weights.filename) or name)) from None
    return library.listing(service.store)


@router.put("/models/{name}/default", response_model=list[Model])
def make_default_model(name: str, who: Admin, service: Shared) -> list[dict[str, Any]]:
    library.make_default(service.store, name, who.name)
    return library.listing(service.store)


@router.delete("/models/{name}", response_model=list[Model])
def remove_model(name: str, who: Admin, service: Shared) -> list[dict[str, Any]]:
    """Its results stay."""
    library.remove(service.store, name, who.name)
    return library.listing(service.store)


@router.get("/phase-models")
def list_phase_models(_: Anyone, service: Shared) -> list[dict[str, str | bool | int | float | None]]:
    return phase_models.summaries(service.store)


@router.get("/tokens", response_model=list[Token])
def list_tokens(_: Admin, service: Shared) -> list[dict[str, Any]]:
    return tokens.listing(service.store)


@router.post("/tokens", status_code=201)
def create_token(wish: TokenWish, who: Admin, service: Shared) -> NewToken:
    return NewToken(token=tokens.create(service.store, wish.name, wish.roles, wish.expires_in_days, who.name))


@router.delete("/tokens/{name}", status_code=204)
def revoke_token(name: str, who: Admin, service: Shared) -> None:
    tokens.revoke(service.store, name, who.name)


@router.get("/retention")
def get_retention(_: Admin, service: Shared) -> Retention:
    return Retention(days=service.store.setting("retention_days"))


@router.put("/retention")
def set_retention(rule: Retention, who: Admin, service: Shared) -> Retention:
    """Video of finished cases is dropped so many days after its upload. Results stay."""
    erasure.set_retention(service.store, rule.days, who.name)
    return rule


@router.get("/audit", response_model=list[Entry])
def read_audit(_: Admin, service: Shared, wanted: Annotated[AuditFilter, Query()]) -> list[dict[str, Any]]:
    """Newest first."""
    return audit.entries(service.store, **wanted.model_dump())
