"""A process a core, PyAV and OpenVINO INT8: `tuned_loop.py MODEL.xml STRIDE OUT_FOLDER CLASSES VIDEO...`.

Each video is cut at keyframes, so that no core idles and no frame is decoded twice. With a stride, a frame that is
not wanted is not scaled. The output is the CSV that `casereel import detections` reads.
"""

import csv
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from itertools import pairwise
from multiprocessing import get_context
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import av
from inference import Detector, canvas_of

PIECE_FRAMES = 200
load = cache(Detector)


def pieces(video: str) -> list[tuple[str, int, float]]:
    with av.open(video) as container:
        packets = [(packet.pts, packet.is_keyframe) for packet in container.demux(video=0) if packet.size]
    cuts = {number // PIECE_FRAMES: pts for number, (pts, key) in reversed(list(enumerate(packets))) if key}
    return [(video, start, stop) for start, stop in pairwise([*sorted(cuts.values()), float("inf")])]


def detect(piece: tuple[str, int, float]) -> list[tuple[float, list[list[float]]]]:
    video, start, stop = piece
    detector, stride, frames = load(sys.argv[1]), int(sys.argv[2]), []
    with av.open(video) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_count = 1
        container.seek(start, stream=stream)
        for frame in container.decode(stream):
            if frame.pts >= stop:
                break
            if frame.pts >= start and round(frame.time * stream.average_rate) % stride == 0:
                frames.append((frame.time, detector(canvas_of(frame)).tolist()))
    return frames


if __name__ == "__main__":
    out, classes, videos = Path(sys.argv[3]), sys.argv[4].split(","), sys.argv[5:]
    out.mkdir(exist_ok=True)
    work = [piece for video in videos for piece in pieces(video)]
    rows = {video: [("time_s", "class_name", "confidence", "x1", "y1", "x2", "y2")] for video in videos}
    with ProcessPoolExecutor(os.process_cpu_count(), get_context("fork")) as pool:
        for (video, _, _), frames in zip(work, pool.map(detect, work), strict=True):
            for time_s, boxes in frames:
                found = [(time_s, classes[int(c)], score, x, y, x + w, y + h) for c, score, x, y, w, h in boxes]
                rows[video] += found or [(time_s, *[""] * 6)]
    for video in videos:
        with (out / f"{Path(video).stem}.csv").open("w", newline="") as file:
            csv.writer(file).writerows(rows[video])
