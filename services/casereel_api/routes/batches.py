"""Declaring a batch of files, and following it."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body
from pydantic import BaseModel, Field

from casereel.cases import batches, status
from casereel.cases.batches import DeclaredFile, Glimpse
from casereel.cases.queue import Order
from casereel.query import summary
from casereel.schema import defaults
from casereel.schema.requests import Strict
from casereel.store.store import Store
from casereel_api.service import Shared, Uploader
from casereel_api.shapes import CaseSummary, Progress

router = APIRouter(prefix="/v1/batches", tags=["upload"], max_body_size=32 << 20)


class OrderBody(Strict):
    model: str | None = Field(
        default=None, max_length=defaults.MAX_NAME_LENGTH, description="By default, the default model"
    )
    every_frame: bool = False
    precision: Literal["auto", "fp32", "bf16", "fp16", "int8"] = "auto"

    def order(self) -> Order:
        return Order(model=self.model, every_frame=self.every_frame, precision=self.precision)


class Declaration(OrderBody):
    files: list[DeclaredFile] = Field(min_length=1, max_length=defaults.MAX_BATCH_FILES)
    case_per_folder: bool = False


class BatchFile(BaseModel):
    name: str
    size: int
    received: int
    upload_url: str = Field(description="Where any tus client can send the rest")
    note: str | None


class BatchCase(CaseSummary, Progress):
    pass


class Batch(BaseModel):
    id: str
    is_finished: bool = Field(description="Every file is in a case, and no case waits")
    taking_in: bool = Field(description="Files that have arrived are being made into cases")
    obstacle: str | None
    files: list[BatchFile] = Field(description="In the order declared")
    cases: list[BatchCase]


@router.post("/lookup")
def look_up_files(
    who: Uploader, service: Shared, files: Annotated[list[Glimpse], Body(max_length=defaults.MAX_BATCH_FILES)]
) -> list[bool]:
    """For each file, whether the service may have it. If so, declare it with its `recording_id`."""
    return [batches.may_have(service.store, who.name, file) for file in files]


@router.post("", status_code=201)
def declare_batch(who: Uploader, service: Shared, declaration: Declaration) -> Batch:
    """A case is queued once all its files have arrived. If space is short, nothing is declared (507)."""
    files, order = declaration.files, declaration.order()
    batch = batches.declare(service.store, who.name, files, order, case_per_folder=declaration.case_per_folder)
    return _batch(service.store, batch, None)


@router.get("/{batch_id}")
def get_batch(batch_id: str, who: Uploader, service: Shared) -> Batch:
    return _batch(service.store, batch_id, who.scope)


def _batch(store: Store, batch: str, owner: str | None) -> Batch:
    with store.transaction(write=False):
        rows = batches.progress(store, batch, owner)
        keys = list({row["case_key"] for row in rows if row["case_key"]})
        progress = {case["case_id"]: case for case in status.progress(store, keys)}
        cases = [BatchCase(**case | progress[case["case_id"]]) for case in summary.summarise(store, keys)]
        return Batch(
            id=batch,
            is_finished=all(row["is_taken"] for row in rows) and not any(case.in_queue for case in cases),
            taking_in=batches.is_taking_in(store, batch),
            obstacle=status.obstacle(store),
            files=[BatchFile(**row, upload_url=f"/v1/uploads/{row['upload']}") for row in rows],
            cases=cases,
        )
