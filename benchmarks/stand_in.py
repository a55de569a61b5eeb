"""The real coordinator and store, with threads in place of Ray's workers. Each writes a chunk of made-up boxes."""

import contextlib
import io
import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np

from casereel.cases import catalog, queue
from casereel.cases.files import File
from casereel.pipeline import library
from casereel.pipeline.analysis import ChunkResult
from casereel.pipeline.executor import Executor
from casereel.schema.boxes import Boxes
from casereel.store import keys
from casereel.store.store import Store
from casereel.video.probe import probe
from casereel_coordinator.coordinator import Coordinator
from harness import MODEL, composed, joined

CHUNK_S = 2  # a real worker takes longer over 10 s of 1080p
CASES, WITHIN_REACH, WARM_UP_S, MEASURED_S = 5000, 400, 5, 30
BOX = Boxes(class_index=np.array([2]), confidence=np.array([0.9]), xyxy=np.ones((1, 4)), keypoints=np.ones((1, 0, 3)))


class StandIn(Executor):
    cores = 64

    def __init__(self, card) -> None:
        self.card, self.threads, self.ends = card, ThreadPoolExecutor(self.cores), []

    def submit(self, task, *, gpu=False) -> Future:
        return self.threads.submit(self.work, *task.args[2])

    def work(self, chunk) -> None:
        until = time.monotonic() + CHUNK_S * (chunk.stop - chunk.first) / 300
        found = dict.fromkeys(range(chunk.first, chunk.stop, 4), BOX)
        ChunkResult(found=found, described={}, grid=[chunk.first], lost=[], seconds=CHUNK_S).save(chunk, self.card)
        time.sleep(max(until - time.monotonic(), 0))
        self.ends.append((until, CHUNK_S * (chunk.stop - chunk.first) / 300))

    def gpu_decoders(self) -> int:
        return 0

    def close(self) -> None:
        self.threads.shutdown(cancel_futures=True)


def keeps_up(store: Store) -> list[tuple[str, float]]:
    """The cases are a minute long, so that they also finish at a high rate."""
    store.serve_many()
    library.add(store, File.at(MODEL), "model", None, default=True, who="benchmark")
    index = probe(joined(composed("known"), 1, seconds=60))
    content = index.to_bytes()
    with store.transaction():
        for number in range(CASES):
            key, name = catalog.new_case(store, str(number)), f"stand-in-{number}"
            facts = {"name": name, "size": 1, "duration_s": index.duration_s}
            store.insert("recordings", {"id": name, "case_key": key, "position": 0} | facts)
            kept = {"size": 1, "received": 1, "recording": name, "is_kept": True, "touched_at": time.time()}
            store.insert("uploads", {"id": name, "owner": ""} | kept)
            queue.add(store, key, queue.Order(precision="fp32"))
            if number < WITHIN_REACH:
                store.objects.put(keys.index(name), content)

    stopping = threading.Event()
    with StandIn(library.detector(store, "model").card) as workers, contextlib.redirect_stderr(io.StringIO()):
        coordinator = Coordinator(Store(store.folder), workers)
        threading.Thread(target=coordinator.run, args=(stopping,)).start()
        time.sleep(WARM_UP_S)
        since, cpu_s = time.monotonic(), time.process_time()
        time.sleep(MEASURED_S)
        cpu_s = time.process_time() - cpu_s
        time.sleep(CHUNK_S)
        stopping.set()
        coordinator.call_off()
        time.sleep(2 * CHUNK_S)
    spans = [max(min(end, since + MEASURED_S) - max(end - length, since), 0) for end, length in workers.ends]
    return [
        ("workers busy, %", round(100 * sum(spans) / MEASURED_S / workers.cores, 1)),
        ("chunks a second", round(np.count_nonzero(spans) / MEASURED_S, 1)),
        ("cases finished", store.rows("SELECT count(*) FROM runs")[0][0]),
        ("cases failed", store.rows("SELECT count(*) FROM cases WHERE failure NOT NULL")[0][0]),
        ("cores used, with the stand-ins", round(cpu_s / MEASURED_S, 2)),
    ]
