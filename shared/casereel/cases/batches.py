"""A batch declares its files before they are sent, so that a case waits for all its chapters."""

import sqlite3
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import BaseModel, Field

from casereel.cases import uploads
from casereel.cases.chapters import chapter_of
from casereel.cases.queue import Order
from casereel.schema import defaults
from casereel.schema.errors import NotFound
from casereel.schema.names import content_key
from casereel.schema.requests import Strict
from casereel.store import audit
from casereel.store.store import Store

Digest = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Size = Annotated[int, Field(ge=0, le=defaults.MAX_UPLOAD_BYTES)]


class DeclaredFile(Strict):
    name: str = Field(pattern=r"^[^/\x00]+$", max_length=255)
    size: Size
    folder: str | None = Field(
        default=None, max_length=4096, description="Any text that is the same for one folder's files"
    )
    fingerprint: Digest | None = Field(
        default=None, description="A file with the fingerprint of an earlier one resumes it"
    )
    recording_id: Digest | None = Field(
        default=None, description="If known. Such a file is verified, or not needed at all."
    )


class Glimpse(BaseModel):
    size: Size
    head: Digest = Field(description="The recording id of the file's first 4096 bytes")
    fingerprint: Digest | None = None


@dataclass(frozen=True)
class Bundle:
    """Files of a batch that make one case."""

    batch: str
    number: int


def may_have(store: Store, owner: str, file: Glimpse) -> bool:
    """Whether reading the whole file for its id could save sending it."""
    query = """SELECT 1 FROM recordings JOIN uploads ON recording = recordings.id AND is_kept
               WHERE head = ? AND recordings.size = ?"""
    return not _resumed(store, owner, file.fingerprint, file.size) and bool(store.row(query, file.head, file.size))


def declare(
    store: Store,
    owner: str,
    files: Sequence[DeclaredFile],
    order: Order,
    *,
    case_per_folder: bool = False,
    skip_known: bool = True,
) -> str:
    """With `skip_known`, a file whose recording the store has counts as arrived."""
    order.check(store)
    batch, space = uuid.uuid4().hex, store.objects.space()
    bundles: dict[object, int] = {}
    new_bytes = 0
    with store.transaction():
        how = {"case_order": order.to_json(), "case_per_folder": case_per_folder}
        store.insert("batches", {"id": batch, "owner": owner, "declared_at": time.time()} | how)
        for position, file in enumerate(files):
            kept = skip_known and store.row("SELECT * FROM uploads WHERE recording = ? AND is_kept", file.recording_id)
            if not (upload := kept or _resumed(store, owner, file.fingerprint, file.size)):
                made = uploads.create(store, owner, file.size, fingerprint=file.fingerprint, expected=file.recording_id)
                upload, new_bytes = uploads.get(store, made), new_bytes + file.size
            store.rows("UPDATE uploads SET touched_at = ? WHERE id = ?", time.time(), upload["id"])
            folder = content_key(batch) if file.folder is None else content_key(owner, file.folder)
            # What an interrupted batch still waits for is this one's now, with this one's options.
            store.rows(
                "DELETE FROM batch_files WHERE upload = ? AND folder = ? AND batch != ? AND recording IS NULL",
                *(upload["id"], folder, batch),
            )
            chapter = chapter_of(file.name)
            together = (folder, None if case_per_folder else chapter.video if chapter else position)
            place = {"batch": batch, "position": position, "bundle": bundles.setdefault(together, len(bundles))}
            what = {"folder": folder, "name": file.name, "size": upload["size"]}
            store.insert("batch_files", place | what | {"upload": upload["id"], "recording": upload["recording"]})
        uploads.require_space(store, space, new_bytes)
        audit.record(store, owner, "declare batch", detail=f"{batch}: {len(files)} files, {new_bytes} new bytes")
    return batch


def progress(store: Store, batch: str, owner: str | None) -> list[sqlite3.Row]:
    """A row for each file."""
    if not store.row("SELECT 1 FROM batches WHERE id = ? AND owner = ifnull(?, owner)", batch, owner):
        raise NotFound("There is no such batch.")
    return store.rows(
        """SELECT file.position, file.name, file.size, upload, note, is_taken, case_key,
                  iif(file.recording IS NULL, received, iif(is_abandoned, 0, file.size)) AS received
           FROM batch_files AS file LEFT JOIN uploads ON uploads.id = upload
           LEFT JOIN recordings ON recordings.id = file.recording AND is_taken
           WHERE batch = ? ORDER BY file.position""",
        batch,
    )


def arrived(store: Store, limit: int) -> list[Bundle]:
    """The bundles whose files are all here, and in no case yet, oldest first."""
    query = """SELECT batch, bundle, min(name) FROM batch_files JOIN batches ON id = batch WHERE NOT is_taken
               GROUP BY batch, bundle HAVING min(recording NOT NULL) ORDER BY declared_at, bundle LIMIT ?"""
    firsts: dict[str, Bundle] = {}
    for batch, number, name in store.rows(query, limit):  # namesakes go one by one, so that `name-2` is the later
        firsts.setdefault(name, Bundle(batch, number))
    return list(firsts.values())


def is_taking_in(store: Store, batch: str) -> bool:
    query = "SELECT 1 FROM batch_files WHERE batch = ? AND NOT is_taken GROUP BY bundle HAVING min(recording NOT NULL)"
    return store.row(query, batch) is not None


def files_of(store: Store, bundle: Bundle) -> list[sqlite3.Row]:
    query = """SELECT batch_files.*, case_order, case_per_folder FROM batch_files JOIN batches ON id = batch
               WHERE batch = ? AND bundle = ? AND NOT is_taken"""
    return store.rows(query, bundle.batch, bundle.number)


def mark_taken(store: Store, bundle: Bundle, notes: dict[int, str | None]) -> None:
    """`notes` are for the uploader, by the file's position."""
    store.rows("UPDATE batch_files SET is_taken = 1 WHERE batch = ? AND bundle = ?", bundle.batch, bundle.number)
    for position, note in notes.items():
        store.rows("UPDATE batch_files SET note = ? WHERE batch = ? AND position = ?", note, bundle.batch, position)


def _resumed(store: Store, owner: str, fingerprint: str | None, size: int) -> sqlite3.Row | None:
    return store.row("SELECT * FROM uploads WHERE (fingerprint, owner, size) = (?, ?, ?)", fingerprint, owner, size)
