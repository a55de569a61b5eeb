"""Label sets: rounds out to CVAT, and back."""

import json
from pathlib import PurePath
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field

from casereel.labels import answers, desk, intake
from casereel.labels.reading import read_labels
from casereel.labels.writing import Files, dataset_files, write_archive
from casereel.pipeline import library
from casereel.pipeline.listener import Listener
from casereel.pipeline.local import LocalPool
from casereel.schema import defaults
from casereel.schema.errors import Outage, naming
from casereel.schema.requests import Strict
from casereel.store.store import Store
from casereel.training import rounds
from casereel_api.scratch import kept, sending
from casereel_api.service import Reviewer, Service, Shared
from casereel_api.shapes import FILE_BODY

router = APIRouter(prefix="/v1/labels/{name}", tags=["labels"])
_ZIP: dict[int | str, Any] = {200: {"content": {"application/zip": {}}}}
_MOST_REMARKS = 40


class SchemaFile(Strict):
    toml: str
    file: str = Field(default="the schema", max_length=4096, description="For messages")


class SchemaState(BaseModel):
    version: int
    toml: str
    waiting: int = Field(description="Frames that are not checked for all of it")


class RoundWish(rounds.Wish):
    model: str | None = Field(default=None, description="By default, the set's latest")


class ImportOptions(answers.Options):
    file: str = Field(default="the labels", max_length=4096, description="For messages")


class Imported(BaseModel):
    notes: list[str]
    rounds: list[dict[str, float | int | None]]


class ExportWish(Strict):
    to: Literal["coco", "yolo", "cvat"]
    version: int | None = Field(default=None, ge=1, le=1 << 31)


class _Noting(Listener):
    def __init__(self) -> None:
        super().__init__()
        self.notes: list[str] = []

    def note(self, text: str) -> None:
        self.notes.append(text)


@router.get("/schema", response_model=SchemaState)
def get_label_schema(name: str, _: Reviewer, service: Shared) -> dict[str, Any]:
    return desk.schema(service.store, name)


@router.put("/schema", response_model=SchemaState)
def set_label_schema(name: str, given: SchemaFile, who: Reviewer, service: Shared) -> dict[str, Any]:
    """It makes the set if need be."""
    content = given.toml.encode(errors="surrogatepass")
    return desk.change_schema(service.store, name, content, PurePath(given.file), who.name)


@router.get("/rounds")
def list_rounds(name: str, _: Reviewer, service: Shared) -> list[dict[str, float | int | None]]:
    """Each round's frames, and how much was corrected."""
    return desk.status(service.store, name)


@router.post("/rounds", response_class=StreamingResponse, responses=_ZIP)
def open_round(name: str, wish: RoundWish, who: Reviewer, service: Shared) -> StreamingResponse:
    """Frames and pre-labels for CVAT. The archive's comment is JSON, with `notes` and `problems`."""
    store, listener = service.store, _Noting()
    model = None if wish.model is None else library.detector(store, wish.model)
    with LocalPool() as pool:
        dataset = rounds.open_round(store, name, wish, model, pool, listener, who.name)
    said = {own: [text[:200] for text in getattr(listener, own)[:_MOST_REMARKS]] for own in ("notes", "problems")}
    return _zipped(service, desk.round_files(dataset), json.dumps(said, ensure_ascii=False))


@router.post("/imports", max_body_size=defaults.MAX_ARCHIVE_BYTES, openapi_extra=FILE_BODY)
async def import_labels(
    name: str, who: Reviewer, service: Shared, options: Annotated[ImportOptions, Query()], request: Request
) -> Imported:
    """The body is a ZIP, CVAT's XML or COCO's JSON."""

    def take_in(store: Store) -> Imported:
        notes: list[str] = []
        intake.take_in(store, name, read_labels(path, shown=options.file), options, who.name, notes.append)
        return Imported(notes=notes, rounds=desk.status(store, name))

    with service.scratch.place() as path:
        with naming("a temporary file", Outage), path.open("wb") as file:
            async for block in request.stream():
                await run_in_threadpool(file.write, block)
        return await service.call(take_in)


@router.get("/cases")
def list_labelled_cases(name: str, _: Reviewer, service: Shared) -> list[dict[str, str | bool | int | float | None]]:
    return desk.cases(service.store, name)


@router.get("/versions")
def list_label_versions(name: str, _: Reviewer, service: Shared) -> list[dict[str, int | str]]:
    return desk.history(service.store, name)


@router.get("/findings")
def check_labels(name: str, _: Reviewer, service: Shared) -> list[dict[str, str]]:
    """Exchanged sides, stray boxes, duplicates, rare classes and near copies."""
    return desk.check(service.store, name)


@router.post("/exports", response_class=StreamingResponse, responses=_ZIP)
def export_labels(name: str, wish: ExportWish, who: Reviewer, service: Shared) -> StreamingResponse:
    """The checked frames, with their pictures."""
    return _zipped(service, dataset_files(desk.export(service.store, name, wish.version, who.name), wish.to))


def _zipped(service: Service, files: Files, comment: str = "") -> StreamingResponse:
    with service.scratch.place() as path, naming("a result", Outage):
        write_archive(files, path, comment)
        return sending(kept(path), "application/zip")
