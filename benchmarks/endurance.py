"""A 4-hour case among 200 short ones, through `make up-local`: its memory, and what it leaves in temporary folders.

The long case repeats the demo's drawn minute, as 720p at 2 Mbit/s, and the demo's model analyses it.
"""

import os
import sys
import threading
import time
from contextlib import suppress

import numpy as np
import psutil

from casereel.demo import operation
from harness import ROOT, WORK, fresh, joined, measure, table
from recordings import FFMPEG

sys.path.append(str(ROOT / "tests"))
from films import padded
from servers import Stack


def recordings():
    if not (minute := WORK / "drawn-720p.mp4").exists():
        operation.write_video(drawn := WORK / "drawn.mp4")
        options = (
            "-s 1280x720 -c:v libx264 -preset veryfast -b:v 2M -minrate 2M -maxrate 2M -bufsize 2M -nal-hrd cbr -g 25"
        )
        measure(FFMPEG, "-i", drawn, *options.split(), minute)
    (folder := fresh("endurance")).mkdir()
    for number in range(200):
        padded(joined(minute, 1, 8), folder / f"short-{number:03}.mp4", 64)
    joined(minute, 240).rename(folder / "short-100-long.mp4")
    return folder


def main() -> None:
    folder, samples, done = recordings(), [], threading.Event()
    (temporary := fresh("tmp")).mkdir()
    os.environ["TMPDIR"] = str(temporary)
    with Stack(fresh("stack"), WORKERS=os.process_cpu_count()) as stack:
        tops = {name: stack.process(name) for name in ("api", "coordinator", "minio")}
        everyone = tops["api"].parent()

        def watch() -> None:
            while not done.wait(1):
                with suppress(psutil.Error):
                    tasks = [own for own in everyone.children(recursive=True) if own.name().startswith("ray::")]
                    workers = max(own.memory_info().rss for own in tasks) if tasks else 0
                    samples.append([*(own.memory_info().rss for own in tops.values()), workers])

        stack.call("model", "add", operation.MODEL)
        stack.upload(folder / "short-000.mp4")
        before, started = set(temporary.rglob("*")), time.perf_counter()
        threading.Thread(target=watch, daemon=True).start()
        sender = stack.start("upload", folder, "--precision", "fp32", "--wait")
        said = sender.communicate()[1]
        assert not sender.returncode, said
        done.set()
        print(
            f"{time.perf_counter() - started:.0f} s:",
            stack.rows("SELECT status, count(*), max(duration_s), max(swap_count) FROM runs GROUP BY 1"),
        )
        left = [path for path in set(temporary.rglob("*")) - before if "/logs/" not in str(path)]
        left += [path for name in ("incoming", "answers") for path in (stack.store / name).rglob("*")]
        left += list((stack.folder / "objects").rglob("chunks"))
    quarters = [own.max(axis=0) >> 20 for own in np.array_split(np.array(samples), 4)]
    rows = [
        (name, *map(int, own)) for name, own in zip((*tops, "the largest worker"), np.transpose(quarters), strict=True)
    ]
    table("Peak MiB in each quarter of the time", ("process", "1", "2", "3", "4"), rows)
    print(f"\nLeft behind, beside Ray's logs: {left}. Once it is down: {list(temporary.iterdir())}.")
    fresh("stack"), fresh("endurance")


if __name__ == "__main__":
    main()
