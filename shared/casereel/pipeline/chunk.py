"""The chunk task: decode once, and write an object for each missing part. A local pool and Ray both run this."""

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import pairwise

import numpy as np

from casereel.detect.decode import Detector
from casereel.pipeline import features, sampling, worker
from casereel.pipeline.analysis import Chunk, ChunkResult
from casereel.pipeline.observer import Observer
from casereel.schema.boxes import Singles
from casereel.video.reader import Reader


class _FrameLost(Exception):
    pass


def detect_chunks(chunks: Sequence[Chunk], threads: int) -> None:
    """On a CPU a task is one chunk. A GPU takes many, whose decoding threads fill its batches.

    A chunk that is alone shares its frames among the threads, if every frame is inferred.
    """
    if len(chunks) == 1:
        _compute(chunks[0], threads)
    else:
        _each(_compute, chunks, threads)


def _each[T](work: Callable[[T], object], items: Iterable[T], threads: int) -> None:
    for _ in _pool(threads).map(work, items, buffersize=4 * threads) if threads > 1 else map(work, items):
        pass


@cache
def _pool(threads: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(threads)


def _compute(chunk: Chunk, threads: int = 1) -> None:
    objects, frames = chunk.source.objects, range(chunk.first, chunk.stop)
    method = chunk.method if chunk.method and not objects.exists(chunk.key) else None
    extractor = chunk.extractor if chunk.extractor and not objects.exists(chunk.features_key) else None
    if not (method or extractor):
        return
    with worker.footage(chunk.source, method) as footage:
        index = footage.reader.index
        plan = sampling.plan(index, chunk.first, chunk.stop)
        wanted = features.frames_of(index, [number for number in plan.grid if number in frames]) if extractor else []
        if method:
            detector = worker.detector(objects, method, footage.letterbox)
            with footage.reader.also(wanted, worker.BACKBONE_SIZE) as pictures:
                result = _detect(footage.reader, detector, plan, frames, threads, every_frame=method.every_frame)
        else:
            pictures = dict(footage.reader.pictures(wanted))
    if method:
        result.save(chunk, detector.card)
    if extractor:
        numbers = sorted(pictures)
        values = worker.encoder(objects, extractor)([pictures[at] for at in numbers]) if numbers else np.zeros((0, 0))
        features.save(objects, chunk.features_key, index.start_s[numbers], values.astype(np.float32))


def _detect(
    reader: Reader, detector: Detector, plan: sampling.Plan, frames: range, threads: int, *, every_frame: bool
) -> ChunkResult:
    started, observer = time.perf_counter(), Observer(detector, plan)
    try:
        lost = _all(reader, observer, frames, threads) if every_frame else _some(reader, observer, plan)
    except _FrameLost:  # only decoding them all tells which of its neighbours are lost too
        lost = _all(reader, observer := Observer(detector, plan), frames, threads)
    return ChunkResult(
        found={number: observer.found[number] for number in frames if number in observer.found},
        described=observer.described(frames),
        grid=[number for number in plan.grid if number in frames],
        lost=lost,
        seconds=time.perf_counter() - started,
    )


def _all(reader: Reader, observer: Observer, frames: range, threads: int) -> list[int]:
    """Returns the frames that are lost."""
    _each(lambda own: observer.look(*own), reader.pictures(frames), threads)
    return [number for number in frames if number not in observer.found]


def _some(reader: Reader, observer: Observer, plan: sampling.Plan) -> list[int]:
    def infer(number: int) -> Singles:
        if (picture := reader.picture(number)) is None:
            raise _FrameLost
        return observer.look(number, picture)

    sampler = sampling.Sampler(index=reader.index, plan=plan, instruments=observer.instruments, infer=infer)
    reader.begin(plan.fine)
    if len(plan.grid) == 1:
        infer(plan.grid[0])
    for left, right in pairwise(plan.grid):
        reader.release(left)
        candidates = sampler.candidates(left, right)
        reader.narrow(candidates)
        sampler.refine(candidates)
    return []
