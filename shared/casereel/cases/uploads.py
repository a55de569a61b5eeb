"""A file on its way into the store.

Each whole block becomes an object. What has arrived of the next one, the tail, lies in a file beside the catalog.
Bytes are written first, and then the catalog counts them, so that no byte that was acknowledged is lost.
"""

import errno
import hashlib
import os
import shutil
import sqlite3
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from casereel.schema.defaults import BLOCK_BYTES
from casereel.schema.errors import CasereelError, NoSpace, NotFound, Outage, size_text
from casereel.schema.names import content_key
from casereel.store import audit, garbage, keys
from casereel.store.objects import sync_folder
from casereel.store.store import Store

_SPARE_SHARE, _MOST_SPARE_BYTES = 0.02, 2 << 30  # kept free for results and the catalog


class Mismatch(CasereelError):
    """What arrived is not what was sent."""


def create(store: Store, owner: str, size: int, *, fingerprint: str | None = None, expected: str | None = None) -> str:
    upload_id = uuid.uuid4().hex
    known_by = {"id": upload_id, "owner": owner, "fingerprint": fingerprint, "expected": expected}
    store.insert("uploads", known_by | {"size": size, "touched_at": time.time()})
    if not size:
        advance(store, upload_id, 0, [])
    return upload_id


def get(store: Store, upload_id: str, owner: str | None = None) -> sqlite3.Row:
    if not (row := store.row("SELECT * FROM uploads WHERE id = ? AND owner = ifnull(?, owner)", upload_id, owner)):
        raise NotFound("There is no such upload. It may have been cleared as abandoned.")
    return row


def require_space(store: Store, space: tuple[int, int], new_bytes: int) -> None:
    """What unfinished uploads still have to send counts as taken, the new ones included."""
    free, total = space
    promised = store.rows("SELECT total(size - received) FROM uploads WHERE recording IS NULL")[0][0]
    if new_bytes and promised > (usable := free - min(_SPARE_SHARE * total, _MOST_SPARE_BYTES)):
        others = f", after {size_text(promised - new_bytes)} for unfinished uploads" if promised > new_bytes else ""
        left = size_text(max(usable - promised + new_bytes, 0))
        raise NoSpace(f"The service lacks space: this needs {size_text(new_bytes)}, and it has {left}{others}.")


def put_block(store: Store, upload_id: str, offset: int, pieces: Sequence[bytes], expected: bytes | None) -> bytes:
    """`pieces` run from `offset` to the end of its block, or of the file. Returns the block's digest."""
    number, earlier = divmod(offset, BLOCK_BYTES)
    tail = b""
    if earlier:
        with _reporting(store), _tail(store, upload_id, number).open("rb") as file:
            tail = file.read(earlier)
    digest = hashlib.sha256(content := b"".join([tail, *pieces])).digest()
    if len(tail) != earlier or expected not in (None, digest):
        raise Mismatch(f"Block {number} does not match its checksum. Send it again.")
    store.objects.put(keys.block(upload_id, number), content, digest)
    return digest


def put_tail(store: Store, upload_id: str, offset: int, pieces: Sequence[bytes]) -> None:
    number, earlier = divmod(offset, BLOCK_BYTES)
    path = _tail(store, upload_id, number)
    with _reporting(store):
        path.parent.parent.mkdir(mode=0o700, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        with path.open("r+b" if earlier else "wb") as file:
            file.seek(earlier)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        for entry in () if earlier else (path, path.parent, path.parent.parent):
            sync_folder(entry.parent)


def advance(store: Store, upload_id: str, received: int, digests: Sequence[bytes]) -> None:
    """Count what has been written. `digests` are those of the blocks that it completes."""
    with store.transaction():
        upload = get(store, upload_id)
        digests_so_far = upload["digests"] + b"".join(digests)
        change = "UPDATE uploads SET received = ?, digests = ?, touched_at = ? WHERE id = ?"
        store.rows(change, received, digests_so_far, time.time(), upload_id)
        recording_id = hashlib.sha256(digests_so_far).hexdigest() if received else content_key("empty", upload_id)
        is_wrong = received == upload["size"] > 0 and upload["expected"] not in (None, recording_id)
        if is_wrong:
            store.rows(change, 0, b"", time.time(), upload_id)
        elif received == upload["size"]:
            _complete(store, upload_id, recording_id)
            audit.record(store, upload["owner"], "upload", detail=f"{upload_id}: {received} bytes")
    if digests:
        _tail(store, upload_id, upload["received"] // BLOCK_BYTES).unlink(missing_ok=True)
    if received == upload["size"]:
        drop_tails(store, upload_id)
    if is_wrong:
        raise Mismatch("The file does not match its recording_id. Send it again from the start.")


def forget_tail(store: Store, upload_id: str) -> None:
    """Go back to the last whole block, because the bytes after it are in doubt."""
    store.rows(
        "UPDATE uploads SET received = received - received % ? WHERE id = ? AND received < size", BLOCK_BYTES, upload_id
    )


def abandon(store: Store, upload_id: str) -> None:
    """Drop an unfinished upload. Chapters that waited for it go on without it, as a partial case."""
    with store.transaction():
        if store.rows("DELETE FROM uploads WHERE id = ? AND recording IS NULL RETURNING 1", upload_id):
            absent = content_key("abandoned", upload_id)
            store.rows("UPDATE batch_files SET recording = ?, is_abandoned = 1 WHERE upload = ?", absent, upload_id)
            garbage.add(store, keys.video(upload_id))
    drop_tails(store, upload_id)


def drop_video(store: Store, recording_id: str) -> None:
    for (upload_id,) in store.rows("DELETE FROM uploads WHERE recording = ? RETURNING id", recording_id):
        garbage.add(store, keys.video(upload_id))


def drop_tails(store: Store, upload_id: str) -> None:
    shutil.rmtree(_tail(store, upload_id, 0).parent, ignore_errors=True)


def _complete(store: Store, upload_id: str, recording_id: str) -> None:
    is_first = not store.row("SELECT 1 FROM uploads WHERE recording = ? AND is_kept", recording_id)
    store.rows("UPDATE uploads SET recording = ?, is_kept = ? WHERE id = ?", recording_id, is_first, upload_id)
    store.rows("UPDATE batch_files SET recording = ? WHERE upload = ?", recording_id, upload_id)
    if not is_first:
        garbage.add(store, keys.video(upload_id))


def _tail(store: Store, upload_id: str, number: int) -> Path:
    return store.folder / "incoming" / upload_id / str(number)


@contextmanager
def _reporting(store: Store) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise Mismatch("The start of this block is gone. Send it again.") from None
    except OSError as error:
        kind = NoSpace if error.errno == errno.ENOSPC else Outage
        raise kind(f"cannot write to the store {store.folder}: {error.strerror}.") from error
