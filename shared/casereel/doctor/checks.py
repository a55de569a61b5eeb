"""Each check tries the real thing, and returns what it found or raises."""

import io
import tempfile
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Literal

import av
import numpy as np
import psutil

from casereel.cases import status
from casereel.detect import nvidia
from casereel.pipeline.executor import Executor, remote
from casereel.query.relations import CURRENT
from casereel.schema.errors import CasereelError, naming, size_text
from casereel.store import keys
from casereel.store.store import Store
from casereel.video.encode import encode

_CODECS = {
    "H.264": ("libx264", {}),
    "HEVC": ("libx265", {"x265-params": "log-level=none"}),
    "MPEG-2": ("mpeg2video", {}),
}
_GREY = np.full((64, 64, 3), 128, np.uint8)
_LEAST_FREE_BYTES = 2 << 30


@dataclass(frozen=True, kw_only=True)
class Finding:
    check: str
    state: Literal["ok", "failed", "skipped"]
    found: str


def attempt(name: str, check: Callable[[], str]) -> Finding:
    try:
        return Finding(check=name, state="ok", found=check())
    except (CasereelError, av.FFmpegError, OSError, RuntimeError) as error:
        return Finding(check=name, state="failed", found=str(error))


def decoders() -> str:
    for name, (codec, options) in _CODECS.items():
        with av.open(content := io.BytesIO(), "w", "matroska") as container:
            stream: av.VideoStream = container.add_stream(codec, 25, options, width=64, height=64)  # type: ignore[assignment]
            container.mux([*stream.encode(av.VideoFrame.from_ndarray(_GREY)), *stream.encode()])
        with av.open(io.BytesIO(content.getvalue()), "r") as written:
            if not np.allclose(next(written.decode(video=0)).to_ndarray(format="rgb24"), _GREY, atol=4):
                raise CasereelError(f"{name} decodes to the wrong picture. Install casereel again.")
    return f"{', '.join(_CODECS)}, by FFmpeg {av.ffmpeg_version_info}"


def encoder() -> str:
    b"".join(encode((picture for picture in [_GREY]), (64, 64), Fraction(25)))
    return "H.264, for clips and the case page"


def processor(executor: Executor) -> str:
    precisions = ", ".join(executor.call(remote("casereel.detect.cpu", "precisions"))).upper()
    return (
        f"{executor.cores} workers, which can compute in {precisions}; {size_text(psutil.virtual_memory().total)} here"
    )


def card(executor: Executor, device: str) -> str:
    nvidia.nvdec_share()
    if not executor.gpu_decoders():
        if device == "cuda":
            raise CasereelError("--device cuda: no worker has an NVIDIA card that `nvidia-smi` lists.")
        return "none; the CPU does the work"
    found = executor.call(remote("casereel.pipeline.worker", "usable_gpu"), gpu=True)
    return f"{found.name}, with driver {found.driver}, and {executor.gpu_decoders()} cores for each of its workers"


def place_for(folder: Path) -> str:
    """Of a store that does not exist yet."""
    with naming(folder), tempfile.TemporaryFile(dir=next(own for own in (folder, *folder.parents) if own.exists())):
        return f"none yet in {folder}; `run` makes one"


def storage(store: Store) -> str:
    if (verdict := store.rows("PRAGMA quick_check(1)")[0][0]) != "ok":
        raise CasereelError(f"{store.folder}: its catalog is damaged ({verdict}). Restore it from a backup.")
    with store.transaction():
        ((count,),) = store.rows("SELECT count(*) FROM cases")
    latest = f"SELECT case_id, timeline FROM {CURRENT} ORDER BY runs.id DESC LIMIT 100"
    for case_id, timeline in store.rows(latest):
        if not store.objects.exists(keys.timeline(timeline, "frames")):
            raise CasereelError(f"{store.folder}: the results of {case_id} are missing. Restore it from a backup.")
    folder = keys.training(content := uuid.uuid4().hex)
    store.objects.put(f"{folder}/trial", content.encode())
    is_same = store.objects.get(f"{folder}/trial") == content.encode()
    store.objects.remove_folder(folder)
    if not is_same:
        raise CasereelError(f"{store.folder}: an object came back changed. Check its disk.")
    free, whole = store.objects.space()
    if free < _LEAST_FREE_BYTES:
        raise CasereelError(f"{store.folder}: only {size_text(free)} are free.")
    place = f"a {store.setting('objects')} that can be written"
    return f"{_cases(count)}, in {place}; {size_text(free)} of {size_text(whole)} free"


def service(store: Store) -> str:
    ((waiting,),) = store.rows("SELECT count(*) FROM queue")
    if not (report := status.coordinator(store)) and not waiting:
        return "not running, and nothing waits for it"
    if obstacle := status.obstacle(store) or status.lacking_model(store):
        raise CasereelError(obstacle)
    return f"{report['workers']} workers, and {_cases(waiting)} in the queue"


def cluster(store: Store, executor: Executor) -> str:
    executor.unreachable(store.objects, [])
    return "every node has this casereel, and can use the store"


def _cases(count: int) -> str:
    return f"{count:,} case{'s' * (count != 1)}"
