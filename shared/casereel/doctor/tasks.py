"""Workers' tasks for timing a machine. Only workers import this."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from casereel.pipeline import chunk, worker
from casereel.pipeline.analysis import Chunk

_RATE, _SIZE, _BITS_PER_S = 30, (1920, 1080), 20_000_000


def timed(chunks: Sequence[Chunk], threads: int) -> float:
    """Seconds, without loading the model, which a worker does once."""
    source, method = chunks[0].source, chunks[0].method
    assert method
    with worker.footage(source, method) as footage:
        for _, picture in footage.reader.pictures([chunks[0].first]):
            worker.detector(source.objects, method, footage.letterbox).detect(picture)
    started = time.perf_counter()
    chunk.detect_chunks(chunks, threads)
    return time.perf_counter() - started


def write_model(path: Path, architecture: str = "yolov8n") -> None:
    os.environ.update(YOLO_CONFIG_DIR=str(path.parent), YOLO_VERBOSE="false")
    import torch
    from ultralytics import YOLO

    torch.manual_seed(0)
    torch.save({"model": YOLO(f"{architecture}.yaml").model, "train_args": {"imgsz": 640}}, path)


def write_video(path: Path, seconds: int) -> None:
    """A second of a drifting texture, repeated, as a camera would encode it."""
    random = np.random.default_rng(0)
    texture = cv2.resize(random.integers(0, 255, (140, 250, 3), np.uint8), None, fx=8, fy=8)
    options = {"preset": "veryfast", "g": str(_RATE), "b": str(_BITS_PER_S)}
    with av.open(path, "w") as container:
        stream: Any = container.add_stream("libx264", _RATE, options, width=_SIZE[0], height=_SIZE[1])
        grain, packets = random.integers(0, 12, (_SIZE[1] + _RATE, _SIZE[0], 3), np.uint8), []
        for number in range(_RATE):
            picture = cv2.add(texture[: _SIZE[1], number : number + _SIZE[0]], grain[number : number + _SIZE[1]])
            packets += stream.encode(av.VideoFrame.from_ndarray(picture.astype(np.uint8), format="rgb24"))
        packets += stream.encode()
        for second in range(seconds):
            for packet in packets:
                copy: Any = av.Packet(bytes(packet))
                copy.stream, copy.time_base, copy.is_keyframe = stream, packet.time_base, packet.is_keyframe
                copy.pts, copy.dts = packet.pts + second * _RATE, packet.dts + second * _RATE
                container.mux(copy)
