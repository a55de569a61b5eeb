"""Sending recordings to the service. The service remembers what has arrived, so the client keeps nothing."""

import hashlib
import http.client
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from casereel.cases.files import File, block_digests, content_id, head_id
from casereel.pipeline.listener import Listener
from casereel.schema.defaults import BLOCK_BYTES, MAX_BATCH_FILES
from casereel.schema.errors import CasereelError, NotFound, Outage, UsageError, about, naming, size_text
from casereel_cli.client import Client, OutOfStep

_TUS = {"Tus-Resumable": "1.0.0"}
_PATCH_BLOCKS = 16
_END_BYTES = 1 << 16
_PATIENCE_S, _SILENCE_S = 3600, 45
_MOST_MISMATCHES = 5


@dataclass
class Sender:
    client: Client
    listener: Listener
    _declared: list[File] = field(default_factory=list)

    def upload(self, files: Sequence[File], options: Mapping[str, object]) -> str | None:
        """Returns the batch, unless no file could be read."""
        if len(files) > MAX_BATCH_FILES:
            raise UsageError(f"{len(files):,} files are past the limit of {MAX_BATCH_FILES:,} for one upload.")
        if not (declared := self._declarations(files)):
            return None
        self._declared = list(declared)
        batch = self.client.call("POST", "/v1/batches", {"files": list(declared.values()), **options})
        # A file that is in two folders has one upload.
        todo = {
            state["upload_url"]: (file, state["received"])
            for file, state in zip(declared, batch["files"], strict=True)
            if state["received"] < file.size
        }
        left = sum(file.size - received for file, received in todo.values())
        if there := sum(state["received"] for state in batch["files"]):
            self.listener.note(
                f"The service has {size_text(there)} of this already. {size_text(left)} is left to send."
            )
        self.listener.begin("Uploading", left)
        for url, (file, received) in todo.items():
            try:
                self._send(file, url, received)
            except NotFound as error:
                self.listener.problem(f"{file.path}: {error}")
            except Outage, UsageError:
                raise
            except CasereelError as error:
                self.listener.problem(about(file.path, error))
        return str(batch["id"])

    def follow(self, batch_id: str, *, wait: bool) -> Any:
        """The batch, once nothing more will happen to it by itself, or else at once."""
        self.listener.begin("Analysing", 100) if wait else None
        told, done = set[str](), 0.0
        while True:
            batch = self._patiently(partial(self.client.call, "GET", f"/v1/batches/{batch_id}"))
            waits = [case["why"] for case in batch["cases"] if case["in_queue"]]
            notes = (  # the service knows a file's name, and not its folder
                state["note"].replace(f"{file.name}: ", f"{file.path}: ", 1)
                for file, state in zip(self._declared, batch["files"], strict=True)
                if state["note"]
            )
            for text in (batch["obstacle"], *waits, *notes):
                if text and text not in told:
                    told.add(text)
                    self.listener.note(text)
            is_stuck = any(file["received"] < file["size"] for file in batch["files"]) and self.listener.problems
            if batch["is_finished"] or not wait or (is_stuck and not waits and not batch["taking_in"]):
                return batch
            total_s = sum(case["duration_s"] or 1 for case in batch["cases"]) or 1
            shares = (
                (case["done_pct"] or 0 if case["in_queue"] else 100) * (case["duration_s"] or 1)
                for case in batch["cases"]
            )
            self.listener.advance((now := 0 if batch["taking_in"] else sum(shares) / total_s) - done)
            done = now
            time.sleep(0.25 + len(batch["files"]) / 2000)

    def _declarations(self, files: Sequence[File]) -> dict[File, dict[str, object]]:
        glimpses = {file: found for file in files if (found := self._unless_unreadable(_glimpse, file))}
        answers = self.client.call("POST", "/v1/batches/lookup", list(glimpses.values()))
        maybe = [file for file, may_have in zip(glimpses, answers, strict=True) if may_have]
        self.listener.begin("Checking files that the service may have", sum(file.size for file in maybe))
        ids = {
            file: self._unless_unreadable(lambda one: content_id(one.path, one.size, self.listener.advance), file)
            for file in maybe
        }
        return {
            file: {
                "name": file.name,
                "size": file.size,
                "folder": hashlib.sha256(socket.gethostname().encode() + file.place[0]).hexdigest(),
                "fingerprint": glimpse["fingerprint"],
                "recording_id": ids.get(file),
            }
            for file, glimpse in glimpses.items()
        }

    def _unless_unreadable[T](self, read: Callable[[File], T], file: File) -> T | None:
        try:
            return read(file)
        except CasereelError as error:
            self.listener.problem(str(error))
            return None

    def _send(self, file: File, url: str, counted: int) -> None:
        def moved_to(offset: int) -> None:
            nonlocal counted
            self.listener.advance(offset - counted)
            counted = offset

        def attempt() -> None:
            with self.client.request("HEAD", url, _TUS, silence_s=_SILENCE_S) as answer:
                offset = int(answer.headers["Upload-Offset"])
            moved_to(offset)
            with ThreadPoolExecutor(1) as reader:  # the next blocks are read and hashed while these are sent
                ahead = reader.submit(_next_blocks, file, offset, 1)
                while offset < file.size:
                    stop, digests = ahead.result()
                    ahead = reader.submit(_next_blocks, file, stop, min(2 * len(digests), _PATCH_BLOCKS))
                    headers = _TUS | {
                        "Content-Type": "application/offset+octet-stream",
                        "Content-Length": str(stop - offset),
                        "Upload-Offset": str(offset),
                        "Casereel-Block-Checksums": ",".join(digest.hex() for digest in digests),
                    }
                    body = partial(_send_bytes, file, range(offset, stop), moved_to)
                    with self.client.request("PATCH", url, headers, body, silence_s=_SILENCE_S) as answer:
                        if int(answer.headers["Upload-Offset"]) != stop:
                            raise Outage(f"{self.client.url}: the connection stalled.")
                    offset = stop

        for _ in range(_MOST_MISMATCHES):
            try:
                return self._patiently(attempt, lambda: counted // BLOCK_BYTES)
            except OutOfStep:
                file.require_unchanged()
        raise CasereelError(f"{file.path}: it keeps arriving with the wrong checksum. Its card or disk may be failing.")

    def _patiently[T](self, attempt: Callable[[], T], progress: Callable[[], int] = int) -> T:
        """Try until an hour has passed without progress."""
        best, since, told = progress(), time.monotonic(), ""
        while True:
            try:
                return attempt()
            except Outage as error:
                if progress() > best:
                    best, since = progress(), time.monotonic()
                if (waited_s := time.monotonic() - since) > _PATIENCE_S:
                    raise Outage(f"{error} What has arrived is kept, and the same command resumes.") from None
                if told != (told := str(error)):
                    self.listener.note(f"{error} Trying again.")
                time.sleep(min(0.1 + waited_s / 4, 15))


def _glimpse(file: File) -> dict[str, object]:
    """The fingerprint leaves out the path, since a card can come back under another drive letter."""
    with naming(file.path), file.path.open("rb") as content:
        digest = hashlib.sha256(repr((file.name, file.size, file.mtime_ns)).encode() + content.read(_END_BYTES))
        content.seek(max(file.size - _END_BYTES, 0))
        digest.update(content.read(_END_BYTES))
    return {"size": file.size, "head": head_id(file.path), "fingerprint": digest.hexdigest()}


def _next_blocks(file: File, offset: int, count: int) -> tuple[int, list[bytes]]:
    """Where so many blocks from the one that holds `offset` end, and their digests."""
    start = offset - offset % BLOCK_BYTES
    stop = min(start + count * BLOCK_BYTES, file.size)
    with file.reading():
        return stop, list(block_digests(file.path, start, stop)) if offset < file.size else []


def _send_bytes(
    file: File, span: range, moved_to: Callable[[int], None], connection: http.client.HTTPConnection
) -> None:
    with naming(file.path):
        content = file.path.open("rb")
    with content:
        for offset in span[:: 2 << 20]:
            count = min(2 << 20, span.stop - offset)
            if connection.sock.sendfile(content, offset, count) < count:
                file.require_unchanged()
            moved_to(offset + count)
