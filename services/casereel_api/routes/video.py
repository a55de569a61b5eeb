"""A case's video: its files, a stream that any browser plays, the boxes to draw over it, and clips."""

import asyncio
import mimetypes
import re
import threading
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Annotated, Any, BinaryIO

import anyio
from fastapi import APIRouter, Header, HTTPException, Path, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, Field
from starlette.types import Receive, Scope, Send

from casereel.cases import catalog, register
from casereel.cases.files import AnyFile
from casereel.review.boxes import Look, Looks
from casereel.review.cut import Cut
from casereel.schema.errors import CasereelError, NotFound, UsageError
from casereel.schema.requests import Strict
from casereel.store.store import Store
from casereel_api.scratch import kept, sending
from casereel_api.service import Analyst, Reviewer, Shared

router = APIRouter(prefix="/v1/cases/{case_id}", tags=["video"])
_MP4: dict[int | str, dict[str, Any]] = {200: {"content": {"video/mp4": {}}}}
_STREAM_LINES, _LONGEST_S = 540, 120


class Stretch(Strict):
    start_s: float = Field(default=0, ge=0, le=1e7)
    length_s: float = Field(default=10, gt=0, le=_LONGEST_S)


class Part(BaseModel):
    position: int
    offset_s: float
    width: int
    height: int
    plays_as_it_is: bool = Field(description="In a browser. Otherwise use the case's stream.")


class Playlist(BaseModel):
    duration_s: float
    frames_per_s: float
    parts: list[Part]


@router.get("/playlist")
def get_playlist(case_id: str, _: Reviewer, service: Shared) -> Playlist:
    return playlist(service.store, catalog.case_named(service.store, case_id)["key"])


def playlist(store: Store, key: str) -> Playlist:
    from casereel.review.reel import Reel

    reel = Reel.of(store, key)
    parts = [
        Part(
            position=part.position,
            offset_s=part.offset_s,
            width=part.index.display.width,
            height=part.index.display.height,
            plays_as_it_is=part.plays_in_browsers(),
        )
        for part in reel.parts
    ]
    return Playlist(duration_s=reel.duration_s, frames_per_s=float(reel.rate), parts=parts)


@router.get("/boxes")
def get_boxes(case_id: str, _: Analyst, service: Shared, wanted: Annotated[Stretch, Query()]) -> list[Look]:
    run = catalog.case_named(service.store, case_id)["run"]
    return Looks(service.store, run).between(wanted.start_s, wanted.start_s + wanted.length_s) if run else []


@router.get("/recordings/{position}", response_class=StreamingResponse)
def get_video(
    case_id: str,
    position: Annotated[int, Path(ge=1)],
    who: Reviewer,
    service: Shared,
    wanted: Annotated[str, Header(alias="range")] = "",
) -> StreamingResponse:
    """The file as it was recorded, or one range of its bytes."""
    case = catalog.case_named(service.store, case_id)
    members = catalog.members(service.store, case["key"])[position - 1 : position]
    if not members:
        raise NotFound(f"{case_id}: it has no recording {position}.")
    try:
        video = register.last_seen(service.store, members[0])
    except CasereelError as error:
        raise NotFound(error) from None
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


@router.get("/stream", response_class=StreamingResponse, responses=_MP4)
def get_stream(case_id: str, who: Reviewer, service: Shared, wanted: Annotated[Stretch, Query()]) -> StreamingResponse:
    """A stretch of the case as fragmented H.264, sent as it is made. Its first frame is the one shown at `start_s`."""
    from casereel.review.reel import Reel

    key = catalog.case_named(service.store, case_id)["key"]
    reel = Reel.of(service.store, key)
    size, times_s = reel.size(_STREAM_LINES), reel.times_s(wanted.start_s, wanted.start_s + wanted.length_s)
    service.audit(who, "watch video", case_key=key, detail=f"from {wanted.start_s:.0f} s")

    def chunks() -> Generator[bytes]:
        with _turn(service):
            yield from reel.encoded(times_s, size)

    return _Live(chunks())


@router.post("/clip", response_class=StreamingResponse, responses=_MP4)
async def make_clip(case_id: str, cut: Cut, who: Reviewer, service: Shared, request: Request) -> StreamingResponse:
    """Re-encoded, with its metadata removed. Faces and burnt-in text stay, unless they are masked."""
    is_unwanted = threading.Event()

    def advance(_: float) -> None:
        if is_unwanted.is_set():
            raise UsageError("The caller has gone.")

    making = asyncio.ensure_future(run_in_threadpool(_clip, service, who, case_id, cut, advance))
    try:
        while not (await asyncio.wait([making], timeout=0.5))[0]:
            if await request.is_disconnected():
                is_unwanted.set()
    finally:
        is_unwanted.set()
    return sending(making.result(), "video/mp4")


def _clip(service: Shared, who: Reviewer, case_id: str, cut: Cut, advance: Callable[[float], None]) -> BinaryIO:
    from casereel.review.clips import write_clip

    with _turn(service), service.scratch.place() as out:
        write_clip(service.store, case_id, cut, out, advance, who=who.name)
        return kept(out)


@contextmanager
def _turn(service: Shared) -> Iterator[None]:
    if not service.encoders.acquire(timeout=2):
        raise HTTPException(429, "Too many videos are being made. Try again soon.", {"Retry-After": "5"})
    try:
        yield
    finally:
        service.encoders.release()


class _Live(StreamingResponse):
    """It waits for the first bytes, so that a failure to start is an ordinary error; and it stops with its viewer."""

    def __init__(self, chunks: Generator[bytes]) -> None:
        self._chunks, first = chunks, next(chunks, b"")

        async def body() -> AsyncIterator[bytes]:
            data = first
            while data:
                yield data
                data = await run_in_threadpool(next, chunks, b"")

        super().__init__(body(), media_type="video/mp4")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async with anyio.create_task_group() as tasks:

                async def until_gone() -> None:
                    await self.listen_for_disconnect(receive)
                    tasks.cancel_scope.cancel()

                tasks.start_soon(until_gone)
                await self.stream_response(send)
                tasks.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True):
                await run_in_threadpool(self._chunks.close)


def _read(video: AnyFile, span: range) -> Iterator[bytes]:
    with video.path.open("rb") as file:
        file.seek(span.start)
        while data := file.read(min(span.stop - file.tell(), 1 << 20)):
            yield data
