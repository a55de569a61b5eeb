"""Ray Data's batch inference, on the tuned loop's model: `ray_data.py MODEL.xml VIDEO...`.

`read_videos` decodes a file in one task and passes full frames through the object store. This is tuned past that:
pieces cut at keyframes are decoded and scaled in the same task that infers them, so no picture crosses the store.
"""

import logging
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
import ray
from inference import canvas_of
from tuned_loop import pieces

from casereel.pipeline.cluster import private_cluster

MODEL = sys.argv[1]


def decode(rows: dict[str, np.ndarray]) -> Iterator[dict[str, np.ndarray]]:
    for video, start, stop in zip(rows["video"], rows["start"], rows["stop"], strict=True):
        with av.open(str(video)) as container:
            stream = container.streams.video[0]
            stream.codec_context.thread_count = 1
            container.seek(int(start), stream=stream)
            for frame in container.decode(stream):
                if frame.pts >= stop:
                    break
                if frame.pts >= start:
                    yield {"canvas": canvas_of(frame)}


def infer(batch: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    from tuned_loop import load  # one model for each worker

    return {"boxes": np.array([len(load(MODEL)(np.array(canvas[None]))) for canvas in batch["canvas"]])}


os.environ["PYTHONPATH"] = str(Path(__file__).parent)
with private_cluster(None) as options:
    ray.init("local", logging_level=logging.ERROR, log_to_driver=False, **options | {"object_store_memory": 2 << 30})
    ray.data.DataContext.get_current().enable_progress_bars = False
    work = [{"video": v, "start": a, "stop": float(b)} for video in sys.argv[2:] for v, a, b in pieces(video)]
    frames = ray.data.from_items(work, override_num_blocks=len(work)).map_batches(decode, batch_size=1)
    print(sum(row["boxes"] for row in frames.map_batches(infer, batch_size=1).iter_rows()))
    ray.shutdown()
