"""Sharing one executor fairly. Each piece of work gets a lane, and the lanes take turns."""

import threading
from collections import deque
from concurrent.futures import Future
from functools import partial
from typing import Any

from casereel.pipeline.executor import Executor, Outcome, Task
from casereel.schema.errors import Outage


class Interrupted(Exception):
    """Work cannot go on for now. It is not a `CasereelError`, so nothing takes it for a fault of the input."""


class Lane(Executor):
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self.waiting: deque[tuple[Task[Any], bool, Future[Any]]] = deque()
        self.running: set[Future[Any]] = set()
        self.is_closed = False

    @property
    def cores(self) -> int:  # type: ignore[override]
        return max(self._dispatcher.executor.cores, 1)

    def submit[T](self, task: Task[T], *, gpu: bool = False) -> Future[Outcome[T]]:
        future: Future[Outcome[T]] = Future()
        with self._dispatcher.changed:
            if self.is_closed:
                raise Interrupted
            if not self.waiting:
                self._dispatcher.turns.append(self)
            self.waiting.append((task, gpu, future))
            self._dispatcher.changed.notify_all()
        return future

    def gpu_decoders(self) -> int:
        return self._dispatcher.executor.gpu_decoders()

    def stop(self, *, cancel: bool) -> None:
        """Drop the tasks that wait, and refuse more."""
        with self._dispatcher.changed:
            self.is_closed = True
            if self.waiting:
                self._dispatcher.turns.remove(self)
            while self.waiting:
                self.waiting.pop()[2].set_exception(Interrupted())
            running = list(self.running)
        for future in running if cancel else ():
            self._dispatcher.executor.cancel(future)

    def close(self) -> None:
        """Returns once none of its tasks can write any more."""
        self.stop(cancel=False)
        with self._dispatcher.changed:
            self._dispatcher.changed.wait_for(lambda: not self.running)


class Dispatcher:
    """The executor gets only a little more than it can run, so a new case never waits behind a long one's chunks."""

    def __init__(self, executor: Executor) -> None:
        self.executor = executor
        self.changed = threading.Condition()
        self.turns: deque[Lane] = deque()
        self._in_flight = 0
        threading.Thread(target=self._dispatch, daemon=True).start()

    def _dispatch(self) -> None:
        while True:
            with self.changed:
                while not self.turns or self._in_flight >= 1.5 * self.executor.cores:
                    self.changed.wait(0.5)  # a worker may have joined
                lane = self.turns.popleft()
                task, gpu, future = lane.waiting.popleft()
                if lane.waiting:
                    self.turns.append(lane)
                try:
                    sent = self.executor.submit(task, gpu=gpu)
                except Exception as error:
                    future.set_exception(Interrupted(f"the cluster takes no work ({type(error).__name__})."))
                    continue
                lane.running.add(sent)
                self._in_flight += 1
            sent.add_done_callback(partial(self._deliver, lane, future))

    def _deliver(self, lane: Lane, future: Future[Any], sent: Future[Any]) -> None:
        with self.changed:
            lane.running.discard(sent)
            self._in_flight -= 1
            self.changed.notify_all()
        if lane.is_closed or sent.cancelled():
            future.set_exception(Interrupted())
        elif error := sent.exception():
            future.set_exception(error)
        elif isinstance(outcome := sent.result(), Outage):
            future.set_exception(Interrupted(str(outcome)))
        else:
            future.set_result(outcome)
