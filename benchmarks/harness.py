"""What the benchmarks share: their inputs, and running and timing whole commands."""

import json
import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import av
import psutil

from casereel.query.formats import write_table

ROOT = Path(__file__).parent.parent
SHARED = Path(os.environ.get("CASEREEL_SHARED", ROOT.parent / "shared")).absolute()
WORK = Path(os.environ.get("CASEREEL_BENCH", ROOT / "build" / "bench")).absolute()
MODEL = SHARED / "models" / "reference-yolov8n.pt"
CLIPS = sorted((SHARED / "data" / "clips").glob("*.mp4"))
CASEREEL = [sys.executable, "-m", "casereel_cli"]
_COMPOSED = {  # the sampler and the smoother were fitted on other seeds
    "known": ["--seed", "21"],
    "unseen": ["--seed", "22", "--operations", "v07", "v08"],
    "no-b-frames": ["--seed", "23", "--b-frames", "0"],
    "minute": ["--seed", "24", "--seconds", "60"],
}

if not MODEL.exists() and Path(sys.argv[0]).name != "gpu.py":
    sys.exit(f"{SHARED}: no reference model, clips or stills here. docs/development.md says what the folder holds.")
WORK.mkdir(parents=True, exist_ok=True)


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_bytes: int  # of its largest process


def measure(*command: object, memory: bool = False) -> Measured:
    """Watching memory costs time, so it is asked for."""
    with (WORK / "last.log").open("w") as log:
        started, peak = time.perf_counter(), 0
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, cwd=WORK)
        while memory and process.poll() is None:
            with suppress(psutil.Error):
                top = psutil.Process(process.pid)
                peak = max(peak, *(one.memory_info().rss for one in (top, *top.children(recursive=True))))
            time.sleep(0.05)
        if process.wait():
            sys.exit(f"{command} failed:\n{(WORK / 'last.log').read_text()}")
    return Measured(time.perf_counter() - started, peak)


def call(store: Path, *arguments: object) -> str:
    done = subprocess.run([*CASEREEL, *map(str, arguments), "--store", store], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{arguments} failed:\n{done.stderr}")
    return done.stdout


def ask(store: Path, *arguments: object):
    return json.loads(call(store, *arguments, "--format", "json"))


def casereel(store: Path, *arguments: object, memory: bool = False) -> Measured:
    return measure(*CASEREEL, *arguments, "--store", store, memory=memory)


def sql(store: Path, query: str) -> list[dict]:
    return json.loads(subprocess.check_output([*CASEREEL, "sql", query, "--store", store, "--format", "json"]))


def fresh(name: str, like: Path | None = None) -> Path:
    shutil.rmtree(WORK / name, ignore_errors=True)
    return Path(shutil.copytree(like, WORK / name)) if like else WORK / name


def composed(name: str) -> Path:
    """1080p H.264 at 20 Mbit/s from real stills, beside its truth. Five minutes, if its options say no other."""
    path = WORK / f"{name}.mp4"
    if not path.with_suffix(".truth.csv").exists():
        measure(sys.executable, SHARED / "tools" / "compose_case.py", path, "--seconds", 300, *_COMPOSED[name])
    return path


def joined(source: Path, copies: int, seconds: float = math.inf) -> Path:
    """A long recording that repeats a short one, or its first `seconds`."""
    path = WORK / f"{source.stem}-x{copies}{f'-{seconds:g}s' * (seconds < math.inf)}.mp4"
    if not path.exists():
        draft = path.with_name("draft.mp4")
        with av.open(source) as short, av.open(draft, "w") as long:
            stream = long.add_stream_from_template(video := short.streams.video[0])
            for copy in range(copies):
                short.seek(0)
                for packet in short.demux(video):
                    if packet.is_keyframe and packet.pts * packet.time_base >= seconds:
                        break
                    if packet.size:
                        packet.pts += copy * video.duration
                        packet.dts += copy * video.duration
                        packet.stream = stream
                        long.mux(packet)
        draft.replace(path)
    return path


def primed() -> tuple[Path, float]:
    """A store that has converted the model and checked its precision on a recording that nothing is timed on."""
    store, note = WORK / "primed", WORK / "primed.json"
    if not note.exists():
        first = casereel(fresh("primed"), "run", joined(CLIPS[1], 2), "--model", MODEL)
        note.write_text(json.dumps(first.seconds))
    return store, json.loads(note.read_text())


def profile(*, grasper_works: bool, threshold: float = 0.25) -> Path:
    """In composed cases the grasper is the working instrument."""
    path = WORK / f"{'composed' if grasper_works else 'real'}-{threshold}.toml"
    path.write_text(
        f"[timeline]\nthreshold = {threshold}\n" + '[classes.grasper]\nrole = "instrument"\n' * grasper_works
    )
    return path


def table(title: str, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    print(f"\n{title}\n")
    write_table(columns, rows, sys.stdout)
    sys.stdout.flush()
