"""One piece of work, a bundle of uploads or a case, on a thread of its own. It waits out any outage."""

import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from casereel.access.log import log, log_bug
from casereel.cases import erasure, queue
from casereel.cases.batches import Bundle
from casereel.pipeline import arrivals, library
from casereel.pipeline.analyser import Analyser
from casereel.pipeline.listener import Listener
from casereel.schema.errors import CasereelError, Outage
from casereel.store.store import Store
from casereel_coordinator.sharing import Dispatcher, Interrupted, Lane
from casereel_coordinator.tally import Tally

_LONGEST_PAUSE_S = 8


class Work(threading.Thread, ABC):
    def __init__(self, folder: Path, dispatcher: Dispatcher, tally: Tally, **log_facts: object) -> None:
        super().__init__(daemon=True)
        self._folder, self._dispatcher, self._tally, self._log_facts = folder, dispatcher, tally, log_facts
        self._lane = Lane(dispatcher)
        self._called_off = threading.Event()
        self.obstacle: str | None = None

    @abstractmethod
    def attempt(self, store: Store, lane: Lane) -> None: ...

    def call_off(self) -> None:
        if not self._called_off.is_set():
            self._called_off.set()
            self._lane.stop(cancel=True)

    def run(self) -> None:
        pause_s = 0.0
        while not self._called_off.wait(pause_s):
            try:
                with Store(self._folder) as store, self._lane:
                    self.attempt(store, self._lane)
                return
            except (Interrupted, Outage) as error:
                if not self._called_off.is_set():
                    self._tally.count("retries")
                    if self.obstacle != (obstacle := f"It will be tried again: {error}"):
                        log("outage", reason=str(error), **self._log_facts)
                    self.obstacle = obstacle
            except Exception as error:
                self.obstacle = f"It will be tried again after an unexpected {type(error).__name__}. See the log."
                log_bug(error, **self._log_facts)
            self._lane = Lane(self._dispatcher)
            pause_s = min(2 * pause_s + 0.5, _LONGEST_PAUSE_S)


class Intake(Work):
    def __init__(self, folder: Path, dispatcher: Dispatcher, tally: Tally, bundle: Bundle) -> None:
        super().__init__(folder, dispatcher, tally, batch=bundle.batch, bundle=bundle.number)
        self._bundle = bundle

    def attempt(self, store: Store, lane: Lane) -> None:
        arrivals.take_in(store, self._bundle, lane)
        log("files taken in", **self._log_facts)


class Analysis(Work):
    def __init__(self, folder: Path, dispatcher: Dispatcher, tally: Tally, ticket: int, key: str, model: str) -> None:
        super().__init__(folder, dispatcher, tally, case=key)
        self.ticket, self._key, self._model = ticket, key, model
        self.done_pct: float | None = None

    def attempt(self, store: Store, lane: Lane) -> None:
        started, listener = time.monotonic(), _Watcher(self, self._tally)
        with store.lock(erasure.work_lock(self._key)), lane:
            try:
                self._analyse(store, lane, listener)
            except Interrupted, Outage:
                with suppress(Outage):
                    queue.release(store, self._key)
                raise
            except CasereelError as error:
                listener.failure = str(error)
            except Exception as error:
                log_bug(error, case=self._key)
                listener.failure = f"An unexpected {type(error).__name__}. The coordinator's log says where."
            queue.close(store, self.ticket, self._key, listener.failure)
        self._tally.count("failures" if listener.failure else "finished")
        seconds = round(time.monotonic() - started, 2)
        log("case failed" if listener.failure else "case finished", case=self._key, seconds=seconds)

    def _analyse(self, store: Store, lane: Lane, listener: Listener) -> None:
        is_wanted = store.row("SELECT 1 FROM queue WHERE ticket = ?", self.ticket)
        if is_wanted and (order := queue.last_order(store, self._key)):
            request = library.request(store, self._model, order)
            Analyser(store, request, lane, listener).analyse([self._key])


class _Watcher(Listener):
    def __init__(self, work: Analysis, tally: Tally) -> None:
        super().__init__()
        self._work, self._tally, self._total, self._done = work, tally, 0.0, 0.0
        self.failure: str | None = None

    def case_failed(self, text: str, cause: CasereelError) -> None:
        if isinstance(cause, Outage):
            raise Interrupted(str(cause))
        self.failure = text

    def analysed(self, frame_count: int) -> None:
        self._tally.count("frames", frame_count)

    def begin(self, activity: str, total: float | None = None) -> None:
        self._total, self._done = total if total and activity in ("Detecting", "Computing features") else 0, 0

    def advance(self, amount: float) -> None:
        self._done, self._work.obstacle = self._done + amount, None
        if self._total:
            self._work.done_pct = round(100 * self._done / self._total, 1)
