"""`run` on awkward recordings and other models, beside the quickest peer, and the main job beside its floor.

`recordings.py [formats] [models] [floor]`. Run nothing beside it.
"""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from casereel.doctor.tasks import write_model
from casereel.pipeline import sampling, worker
from casereel.pipeline.cores import usable_cores
from casereel.pipeline.method import Backend
from casereel.pipeline.models import stored_model
from casereel.pipeline.source import Source
from casereel.schema.profile import Profile
from casereel.store.store import Store
from casereel.video.reader import Reader
from harness import CLIPS, MODEL, WORK, casereel, composed, fresh, joined, measure, primed, sql, table
from speed import PEERS, tuned_loop

FFMPEG = imageio_ffmpeg.get_ffmpeg_exe()
FORMATS = {  # the seconds that are encoded, the copies in the large input, and how
    "4K HEVC at 60 fps": (2, 6, "-vf scale=3840:2160,fps=60 -c:v libx265 -preset ultrafast -b:v 45M -g 60"),
    "Interlaced MPEG-2": (5, 8, "-vf setfield=tff -flags +ilme+ildct -c:v mpeg2video -bf 2 -b:v 25M -g 15"),
    "A keyframe in 10 s": (10, 4, "-c:v libx264 -preset veryfast -b:v 8M -g 300 -sc_threshold 0"),
}


def encoded(name: str) -> Path:
    seconds, _, options = FORMATS[name]
    if not (path := WORK / f"{name.replace(' ', '-')}.mp4").exists():
        start = ("-ss", 20, "-i", composed("minute"), "-t", seconds, "-an")
        measure(FFMPEG, *start, *options.split(), "-y", draft := path.with_stem("draft"))
        draft.rename(path)
    return path


def short_clips() -> list[Path]:
    """500 different ones of 0.4 s."""
    if not (folder := WORK / "short-clips").exists():
        (draft := fresh("short-clips-draft")).mkdir()
        options = ("-an", "-c:v", "libx264", "-preset", "veryfast", "-g", 10, "-sc_threshold", 0, "-f", "segment")
        for at, clip in enumerate(CLIPS):
            measure(
                FFMPEG,
                "-i",
                clip,
                *options,
                "-segment_frames",
                ",".join(map(str, range(10, 800, 10))),
                "-reset_timestamps",
                1,
                draft / f"{at}-%02d.mp4",
            )
        draft.rename(folder)
    return sorted(folder.iterdir())[:500]


def formats() -> None:
    inputs = {name: ([encoded(name)], [joined(encoded(name), own[1])]) for name, own in FORMATS.items()}
    rows = []
    for name, sizes in (inputs | {"Short clips": (short_clips()[::50], short_clips())}).items():
        for videos in sizes:
            ours = casereel(store := fresh("timed", primed()[0]), "run", *videos, "--model", MODEL).seconds
            theirs = measure(sys.executable, *tuned_loop(videos, 3)).seconds
            latest = f"(FROM runs ORDER BY run_id DESC LIMIT {len(videos)})"
            (run,) = sql(
                store, f"SELECT sum(duration_s) AS s, sum(inferred_count) / sum(frame_count) AS share FROM {latest}"
            )
            rows.append(
                (
                    name,
                    round(run["s"]),
                    f"{run['share']:.0%}",
                    round(ours, 1),
                    round(theirs, 1),
                    round(theirs / ours, 2),
                )
            )
    columns = "recording", "its seconds", "inferred", "casereel", "the loop", "× as fast"
    table("The default run, beside the tuned INT8 loop on every third frame", columns, rows)


def models() -> None:
    """Random weights cost what trained ones do, as long as every frame is inferred."""
    rows, sizes = [], [joined(CLIPS[3], 1, 8), CLIPS[2]]
    for name in ("yolov8n-pose", "yolov8s", "yolo26n"):
        if not (store := WORK / f"primed-{name}").exists():
            write_model(WORK / f"{name}.pt", name)
            casereel(store, "run", short_clips()[0], "--model", WORK / f"{name}.pt", "--precision", "fp32")
        for video in sizes:
            line = "run", video, "--model", WORK / f"{name}.pt", "--every-frame", "--precision", "fp32"
            ours = casereel(timed := fresh("timed", store), *line).seconds
            theirs = measure(
                sys.executable, PEERS / "ultralytics_predict.py", WORK / f"{name}.pt", "batch=4", video
            ).seconds
            (run,) = sql(timed, "SELECT frame_count FROM runs ORDER BY run_id DESC LIMIT 1")
            rows.append((name, run["frame_count"], round(ours, 1), round(theirs, 1), round(theirs / ours, 2)))
    table("Every frame in FP32, beside Ultralytics", ("model", "frames", "casereel", "predict", "× as fast"), rows)


class _Unpainted:
    def paint(self, _: object) -> bool:
        return True


def _least(job: tuple[Source, object, list[int]]) -> float:
    """Seconds to decode these frames, known beforehand, and to run the network as often."""
    source, method, frames = job
    with worker.footage(source, method) as footage:
        detector = worker.detector(source.objects, method, footage.letterbox)
        canvases = [footage.letterbox.pad(own) for _, own in footage.reader.pictures(frames[:1])]
        detector.engine.candidates(canvases[0], -3)
        reader = Reader(source.file.path, footage.reader.index, (1, 1), painter=_Unpainted())
    started = time.perf_counter()
    reader.begin(frames)
    for number in frames:
        assert reader.picture(number)
        detector.engine.candidates(canvases[0], -3)
    return time.perf_counter() - started


def floor() -> None:
    video = composed("known")
    ours = casereel(folder := fresh("timed", primed()[0]), "run", video, "--model", MODEL).seconds
    (found,) = sql(
        folder,
        f"SELECT list(frame_index) AS frames FROM frames WHERE inferred AND case_id = '{video.stem}'",
    )
    with Store(folder) as store:
        (row,) = store.rows("SELECT * FROM recordings JOIN analyses ON key = analysis WHERE name = ?", video.name)
        source, method = Source.of(store, row), stored_model(store, row["model_id"], "").method(Profile())
    method, frames = replace(method, backend=Backend(precision=row["precision"])), np.sort(found["frames"])
    bounds = sampling.chunk_bounds(source.load_index())
    jobs = [(source, method, frames[(frames >= first) & (frames < stop)].tolist()) for first, stop in bounds]
    with ProcessPoolExecutor(cores := usable_cores(), get_context("spawn")) as pool:
        least = sum(pool.map(_least, jobs)) / cores
    row = len(frames), round(ours, 1), round(least, 1), f"{ours / least - 1:.1%}"
    table("5 minutes of 1080p", ("inferences", "casereel run", "the floor", "over it"), [row])


if __name__ == "__main__":
    jobs = {"formats": formats, "models": models, "floor": floor}
    for job in [jobs[name] for name in sys.argv[1:] or jobs]:
        job()
