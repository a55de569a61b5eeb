"""Worker processes on this machine. Each runs one task at a time, so a crash is pinned on the task that caused it."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing.connection import Connection
from typing import Any, cast

from casereel.detect import nvidia
from casereel.pipeline.cores import usable_cores
from casereel.pipeline.executor import CRASHED, Executor, Outcome, Task, attempt
from casereel.schema.errors import Fault

_SPAWN = multiprocessing.get_context("spawn")


class LocalPool(Executor):
    """Workers start when first needed, so a run with nothing to do starts none."""

    def __init__(self, cores: int | None = None, *, setup: Task[object] = int) -> None:
        """Each worker calls `setup` before its first task."""
        self._setup = setup
        self.cores = cores or usable_cores()
        self._lanes = {False: ThreadPoolExecutor(self.cores), True: ThreadPoolExecutor(nvidia.workers_per_card())}
        self._own = threading.local()
        self._processes: list[multiprocessing.context.SpawnProcess] = []
        self._starting = threading.Lock()
        self._closed = False

    def submit[T](self, task: Task[T], *, gpu: bool = False) -> Future[Outcome[T]]:
        return self._lanes[gpu].submit(self._delegate, task)

    def gpu_decoders(self) -> int:
        return max(self.cores // nvidia.workers_per_card(), 1) if nvidia.first_card() else 0

    def cores_each(self, task_count: int) -> int:
        return max(self.cores // max(task_count, 1), 1)

    def close(self) -> None:
        with self._starting:
            self._closed = True
        for process in self._processes:
            process.kill()
        for lanes in self._lanes.values():
            lanes.shutdown(cancel_futures=True)
        for process in self._processes:
            process.join()

    def _delegate[T](self, task: Task[T]) -> Outcome[T]:
        for _ in range(2):
            try:
                pipe = self._own.pipe = getattr(self._own, "pipe", None) or self._start_worker()
                pipe.send(task)
                return cast(Outcome[T], pipe.recv())
            except EOFError, OSError:
                self._own.pipe = None
        return Fault(CRASHED)

    def _start_worker(self) -> Connection[Any, Any]:
        with self._starting:
            if self._closed:
                raise EOFError
            if sys.platform != "win32":  # the worker inherits this, so Ctrl-C cannot reach it while it starts
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            ours, theirs = _SPAWN.Pipe()
            with theirs:
                process = _SPAWN.Process(target=_serve, args=(theirs, self._setup), daemon=True)
                process.start()
            self._processes.append(process)
            return ours


def _serve(pipe: Connection[Any, Any], setup: Task[object]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(50_000)  # as in the command: imports leave no garbage
    os.dup2(2, 1)  # standard output is for results
    threading.Thread(target=_end_with_parent, daemon=True).start()
    setup()
    try:
        while True:
            pipe.send(attempt(pipe.recv()))
    except EOFError, ConnectionError:
        os._exit(0)


def _end_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
