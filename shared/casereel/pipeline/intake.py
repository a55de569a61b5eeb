"""From files to recordings in cases. A file that has not changed since it was last read is not opened."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from casereel.cases import register
from casereel.cases.chapters import recording_order
from casereel.cases.files import AnyFile, File, content_id, head_id
from casereel.cases.register import Arrival
from casereel.pipeline.executor import Executor, Outcome
from casereel.pipeline.listener import Listener
from casereel.schema.errors import CasereelError, about
from casereel.schema.names import content_key
from casereel.store import keys
from casereel.store.store import Store
from casereel.video.index import VideoIndex


def take_in(store: Store, files: Sequence[File], executor: Executor, listener: Listener) -> dict[File, str]:
    """Register the files, and return each one's recording. One that cannot be read gets a failed recording."""
    known = {file: row for file in files if (row := register.remembered(store, file))}
    recordings = {file: row["id"] for file, row in known.items() if not row["error"]}
    new = [file for file in files if file not in recordings]
    if not new:
        return recordings

    listener.begin("Reading", sum(file.size for file in new if file not in known))
    stopping = threading.Event()

    def advance(count: int) -> None:
        if stopping.is_set():
            raise InterruptedError
        listener.advance(count)

    def identify(file: File) -> str:
        return str(known[file]["id"]) if file in known else content_id(file.path, file.size, advance)

    # A file is hashed here while a worker probes it, so the disk reads it once. They are registered in order, as
    # they finish, so that an interrupted run keeps what it has read.
    new.sort(key=lambda file: (file.path.parent, recording_order(file.name)))
    with ThreadPoolExecutor(min(executor.cores, 4)) as hashers:
        try:
            started: dict[File, tuple[Future[str], Future[Outcome[bytes]]]] = {}
            for position, file in enumerate(new):
                for ahead in new[position : position + executor.cores + 1]:
                    if ahead not in started:
                        started[ahead] = hashers.submit(identify, ahead), executor.submit(partial(probe, ahead))
                try:
                    arrived = _arrival(store, file, *started.pop(file), listener)
                    if note := register.register(store, arrived):
                        listener.note(note)
                    recordings[file] = arrived.id
                except CasereelError as error:
                    listener.problem(about(file.path, error))
        finally:
            stopping.set()
    return {file: recordings[file] for file in files if file in recordings}


def _arrival(
    store: Store, file: File, identity: Future[str], probed: Future[Outcome[bytes]], listener: Listener
) -> Arrival:
    outcome = probed.result()
    recording_id, head = content_key(*map(repr, file.place)), None  # with no content to go by, it is known by its place
    if file.size and identity.exception() is None:
        recording_id, head = identity.result(), head_id(file.path)
    elif not isinstance(outcome, CasereelError):
        identity.result()
    file.require_unchanged()
    if isinstance(outcome, CasereelError):
        listener.problem(about(file.path, outcome))
    return arrival(store, file, recording_id, head, outcome)


def arrival(store: Store, file: AnyFile, recording_id: str, head: str | None, outcome: Outcome[bytes]) -> Arrival:
    """`outcome` is that of `probe`."""
    if isinstance(outcome, CasereelError):
        message = about(file.path, outcome)
        return Arrival(file=file, id=recording_id, head=head, error=message.replace(str(file.path), file.name))
    store.objects.put(keys.index(recording_id), outcome)
    index = VideoIndex.from_bytes(outcome)
    return Arrival(
        file=file,
        id=recording_id,
        head=head,
        duration_s=index.duration_s,
        width=index.display.width,
        height=index.display.height,
        started_at=index.started_at,
    )


def probe(file: AnyFile) -> bytes:
    """A worker's task."""
    from casereel.video.probe import probe as index_of

    with file.reading():
        return index_of(file.path).to_bytes()
