"""Fanning recordings out as chunks, and publishing each recording as its last chunk comes in."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import batched

from casereel.pipeline import analysis, features, sampling
from casereel.pipeline.analysis import Chunk
from casereel.pipeline.executor import Executor, Task, remote
from casereel.pipeline.features import Extractor
from casereel.pipeline.listener import Listener
from casereel.pipeline.method import Method
from casereel.pipeline.source import Source
from casereel.schema.errors import CasereelError
from casereel.store import keys
from casereel.store.store import Store

_MAX_GPU_THREADS = 32


@dataclass(kw_only=True, eq=False)
class Job:
    """One recording to analyse."""

    source: Source
    method: Method | None = None  # if it lacks detections
    extractor: Extractor | None = None  # if it lacks features
    facts: dict[str, object] = field(default_factory=dict)  # for its row in the catalog
    chunks: list[Chunk] = field(default_factory=list)
    todo_s: dict[Chunk, float] = field(default_factory=dict)  # the chunks still to do, and their lengths
    error: CasereelError | None = None

    @property
    def uses_torch(self) -> bool:
        if self.method:
            return self.method.backend.uses_torch
        return bool(self.extractor and self.extractor.device != "cpu")


def detect(store: Store, jobs: Sequence[Job], executor: Executor, listener: Listener) -> Iterator[Job]:
    """Yields each job once it is published, or has an error. Chunks that an earlier run wrote are kept."""
    for job in jobs:
        _plan(store, job)
    kept = sum(len(job.chunks) - len(job.todo_s) for job in jobs)
    if kept:
        listener.note(f"Resuming: {kept} of {sum(len(job.chunks) for job in jobs)} chunks are done already.")
    activity = "Detecting" if any(job.method for job in jobs) else "Computing features"
    listener.begin(activity, sum(sum(job.todo_s.values()) for job in jobs))

    yield from (_conclude(store, job) for job in jobs if not job.todo_s)
    for gpu in (True, False):
        own = [job for job in jobs if job.uses_torch == gpu and job.todo_s]
        threads = threads_for(executor, gpu=gpu and bool(own))
        size, threads = (4 * threads, threads) if gpu else (1, executor.cores_each(sum(len(job.todo_s) for job in own)))
        for (job, chunks), outcome in executor.stream(_tasks(own, size, threads), gpu=gpu):
            if job.error:
                continue
            if isinstance(outcome, CasereelError):
                job.error, chunks = outcome, list(job.todo_s)
            else:
                listener.analysed(sum(chunk.stop - chunk.first for chunk in chunks))
            listener.advance(sum(job.todo_s.pop(chunk) for chunk in chunks))
            if not job.todo_s:
                yield _conclude(store, job)


def threads_for(executor: Executor, *, gpu: bool) -> int:
    """In one task. Twice as many as cores keep the cores decoding while a batch is on the card."""
    return min(2 * (executor.gpu_decoders() or executor.cores), _MAX_GPU_THREADS) if gpu else 1


def _plan(store: Store, job: Job) -> None:
    recording_id = job.source.recording_id
    try:
        index = job.source.load_index()
        parts = job.method and job.method.key(recording_id), job.extractor and job.extractor.backbone
        done = {key for part in parts if part for key in store.objects.keys(keys.chunks(recording_id, part))}
    except CasereelError as error:
        job.error = error
        return
    for first, stop in sampling.chunk_bounds(index):
        chunk = Chunk(source=job.source, method=job.method, extractor=job.extractor, first=first, stop=stop)
        job.chunks.append(chunk)
        if {chunk.key, chunk.features_key} - {""} - done:
            job.todo_s[chunk] = float(index.end_s[stop - 1] - index.start_s[first])


def _tasks(jobs: Sequence[Job], size: int, threads: int) -> Iterator[tuple[tuple[Job, Sequence[Chunk]], Task[None]]]:
    for job in jobs:
        for chunks in batched(list(job.todo_s), size, strict=False):
            if not job.error:
                yield (job, chunks), remote("casereel.pipeline.chunk", "detect_chunks", chunks, threads)


def _conclude(store: Store, job: Job) -> Job:
    if not job.error:
        try:
            if job.method:
                analysis.merge(store, job.chunks, job.method, job.source.load_index(), job.facts)
            if job.extractor:
                chunk_keys = [chunk.features_key for chunk in job.chunks]
                features.merge(store, job.source.recording_id, job.extractor.backbone, chunk_keys)
        except CasereelError as error:
            job.error = error
    return job
