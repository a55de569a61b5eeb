"""Timing the real chunk task on some video. It leaves no case and no result behind."""

import tempfile
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, pairwise
from pathlib import Path

import numpy as np

from casereel.cases.files import File
from casereel.pipeline import intake, sampling
from casereel.pipeline.analysis import Chunk
from casereel.pipeline.backend import Chooser, Wish
from casereel.pipeline.detection import threads_for
from casereel.pipeline.executor import Executor, remote
from casereel.pipeline.listener import Listener
from casereel.pipeline.local import LocalPool
from casereel.pipeline.models import Model, add_model
from casereel.pipeline.source import Source
from casereel.schema.errors import CasereelError, about
from casereel.schema.profile import Profile
from casereel.store import keys
from casereel.store.store import Store

SKIPPING_COST = 0.3  # of a run on every frame, on real footage
_ROUNDS = 3  # each decoder gets so many chunks


@dataclass(frozen=True, kw_only=True)
class Timing:
    hours_a_day: float
    is_estimate: bool  # the video was made up
    video: str
    model: str
    device: str
    precision: str
    workers: int


def stand_in(store: Store, listener: Listener) -> Model:
    """A YOLOv8n with random weights, which takes as long as a trained one."""
    with tempfile.TemporaryDirectory() as folder, LocalPool(1) as pool:
        pool.call(remote("casereel.doctor.tasks", "write_model", path := Path(folder, "YOLOv8n.pt")))
        return add_model(store, File.at(path), listener)


def time_run(
    store: Store,
    video: File | None,
    model: Model,
    executor: Executor,
    wish: Wish,
    listener: Listener,
) -> Timing:
    """What the detector sees decides how many frames are skipped. So a made-up video is timed on every frame."""
    recording_id, decoders = f"doctor-{uuid.uuid4().hex}", max(executor.cores, 2 * executor.gpu_decoders())
    with tempfile.TemporaryDirectory(prefix=".doctor-", dir=store.folder) as folder:
        if not (file := video):
            listener.begin("Making a video")
            task = remote(
                "casereel.doctor.tasks",
                "write_video",
                path := Path(folder, "made-up.mp4"),
                min(decoders * _ROUNDS, 200),
            )
            executor.call(task)
            file = File.at(path)
        source = Source(objects=store.objects, recording_id=recording_id, file=file)
        try:
            store.objects.put(keys.index(recording_id), executor.call(partial(intake.probe, file)))
            index, method = source.load_index(), model.method(Profile())
            footage_s = {source: index.duration_s}
            chooser = Chooser(
                store=store, executor=executor, listener=listener, wish=wish, method=method, footage_s=footage_s
            )
            method = replace(method, backend=chooser.as_settled(), every_frame=not video)
            bounds = (
                sampling.chunk_bounds(index) if video else list(pairwise([*index.group_starts.tolist(), len(index)]))
            )
            cost = _cost([Chunk(source=source, method=method, first=a, stop=b) for a, b in bounds], executor, listener)
        except CasereelError as error:
            raise CasereelError(about(file.path, error)) from None
        finally:
            store.objects.remove_folder(keys.recording(recording_id))
    return Timing(
        hours_a_day=round(24 / (cost * (1 if video else SKIPPING_COST)), 1),
        is_estimate=not video,
        video=f"{index.display.width}×{index.display.height} at {len(index) / index.duration_s:.0f} frames a second",
        model=model.name,
        device=method.backend.device,
        precision=method.backend.precision,
        workers=executor.cores,
    )


def _cost(chunks: Sequence[Chunk], executor: Executor, listener: Listener) -> float:
    """Seconds for each second of video, with all workers busy. The chunks are spread over the recording."""
    first, index = chunks[0], chunks[0].source.load_index()
    gpu = bool(first.method and first.method.backend.uses_torch)
    threads = threads_for(executor, gpu=gpu)
    lanes = executor.cores // (executor.gpu_decoders() or executor.cores) if gpu else executor.cores
    count = min(_ROUNDS * lanes * threads, len(chunks))
    chosen = [chunks[at] for at in ((np.arange(count) + 0.5) * len(chunks) / count).astype(int)]
    listener.begin("Timing")
    spent_s = 0.0
    tasks = (
        (None, remote("casereel.doctor.tasks", "timed", own, threads))
        for own in batched(chosen, _ROUNDS * threads if gpu else 1, strict=False)
    )
    for _, outcome in executor.stream(tasks, gpu=gpu):
        if isinstance(outcome, CasereelError):
            raise outcome
        spent_s += outcome
    return spent_s / lanes / sum(float(index.end_s[own.stop - 1] - index.start_s[own.first]) for own in chosen)
