"""The tus 1.0 protocol, with its creation, checksum, expiration and termination extensions."""

import base64
import sqlite3
from email.utils import formatdate
from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from casereel.cases import batches, uploads
from casereel.cases.batches import DeclaredFile
from casereel.schema import defaults
from casereel.schema.errors import UsageError
from casereel_api.receiving import Checks
from casereel_api.routes.batches import OrderBody
from casereel_api.service import Shared, Uploader

PREFIX, VERSION = "/v1/uploads", "1.0.0"
_ALGORITHMS = ("sha256", "sha1", "md5")

router = APIRouter(prefix=PREFIX, tags=["upload"], max_body_size=defaults.MAX_UPLOAD_BYTES)


async def _speaks_tus(_: Uploader, tus_resumable: Annotated[str, Header(examples=[VERSION])] = "") -> None:
    if tus_resumable != VERSION:
        raise HTTPException(412, f"Send the header `Tus-Resumable: {VERSION}`.", {"Tus-Version": VERSION})


_TUS = [Depends(_speaks_tus)]


@router.options("", status_code=204)
@router.options("/", status_code=204, include_in_schema=False)
async def describe_uploads(_: Uploader) -> Response:
    headers = {
        "Tus-Version": VERSION,
        "Tus-Extension": "creation,checksum,expiration,termination",
        "Tus-Checksum-Algorithm": ",".join(_ALGORITHMS),
        "Tus-Max-Size": str(defaults.MAX_UPLOAD_BYTES),
    }
    return Response(status_code=204, headers=headers)


@router.post("", status_code=201, dependencies=_TUS, response_class=Response)
@router.post("/", status_code=201, dependencies=_TUS, include_in_schema=False)
def create_upload(
    who: Uploader,
    service: Shared,
    upload_length: Annotated[int, Header(ge=0)],
    upload_metadata: Annotated[str, Header(max_length=16384)] = "",
) -> Response:
    """A batch of one file. Its metadata may give `filename`, `folder`, `model`, `precision` and `recording_id`."""
    if upload_length > defaults.MAX_UPLOAD_BYTES:
        raise HTTPException(413, f"A file may have up to {defaults.MAX_UPLOAD_BYTES} bytes.")
    metadata = _metadata(upload_metadata)
    name = (metadata.get("filename") or metadata.get("name") or "recording").replace("\\", "/").rpartition("/")[2]
    try:
        file = DeclaredFile(
            name=name, size=upload_length, folder=metadata.get("folder"), recording_id=metadata.get("recording_id")
        )
        order = OrderBody.model_validate({key: metadata[key] for key in OrderBody.model_fields if metadata.get(key)})
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None
    batch = batches.declare(service.store, who.name, [file], order.order(), skip_known=False)
    (row,) = batches.progress(service.store, batch, None)
    upload = uploads.get(service.store, row["upload"])
    location = {"Location": f"{PREFIX}/{upload['id']}", "Casereel-Batch": batch}
    return Response(status_code=201, headers=_headers(upload) | location)


@router.head("/{upload_id}", dependencies=_TUS, response_class=Response)
async def get_upload_offset(upload_id: str, who: Uploader, service: Shared) -> Response:
    await service.call(uploads.get, upload_id, who.scope)
    async with service.receiver.turn(upload_id):
        upload = await service.call(uploads.get, upload_id)
    return Response(headers=_headers(upload) | {"Upload-Length": str(upload["size"])})


@router.patch("/{upload_id}", status_code=204, dependencies=_TUS)
async def append_to_upload(
    upload_id: str,
    request: Request,
    who: Uploader,
    service: Shared,
    upload_offset: Annotated[int, Header(ge=0)],
    upload_checksum: Annotated[str, Header()] = "",
    casereel_block_checksums: Annotated[str, Header(pattern="^([0-9a-f]{64},?)*$")] = "",
) -> Response:
    """`Casereel-Block-Checksums` lists the SHA-256 of each 16 MiB block of the file that the body touches."""
    await service.call(uploads.get, upload_id, who.scope)
    if request.headers.get("content-type") != "application/offset+octet-stream":
        raise HTTPException(415, "Send `Content-Type: application/offset+octet-stream`.")
    blocks = [bytes.fromhex(digest) for digest in casereel_block_checksums.split(",") if digest]
    checks = Checks(whole=_checksum(upload_checksum) if upload_checksum else None, blocks=blocks)
    upload = await service.receiver.receive(upload_id, upload_offset, request.stream(), checks)
    return Response(status_code=204, headers=_headers(upload))


@router.delete("/{upload_id}", status_code=204, dependencies=_TUS)
async def abandon_upload(upload_id: str, who: Uploader, service: Shared) -> None:
    await service.call(uploads.get, upload_id, who.scope)
    async with service.receiver.turn(upload_id):
        if (await service.call(uploads.get, upload_id))["recording"]:
            raise HTTPException(409, "The file has arrived whole. An admin can erase its case.")
        await service.call(uploads.abandon, upload_id)


def _headers(upload: sqlite3.Row) -> dict[str, str]:
    expires = formatdate(upload["touched_at"] + defaults.ABANDONED_DAYS * 24 * 3600, usegmt=True)
    state = {"Casereel-Recording-Id": upload["recording"]} if upload["recording"] else {"Upload-Expires": expires}
    return {"Upload-Offset": str(upload["received"])} | state


def _metadata(header: str) -> dict[str, str]:
    try:
        pairs = (pair.strip().partition(" ") for pair in header.split(","))
        return {key: base64.b64decode(value, validate=True).decode() for key, _, value in pairs}
    except ValueError:
        raise UsageError("Upload-Metadata: each value must be UTF-8 text in Base64.") from None


def _checksum(header: str) -> tuple[str, bytes]:
    algorithm, _, digest = header.partition(" ")
    try:
        if algorithm in _ALGORITHMS:
            return algorithm, base64.b64decode(digest, validate=True)
    except ValueError:
        pass
    raise UsageError(f"Upload-Checksum: give one of {', '.join(_ALGORITHMS)}, and the digest in Base64.")
