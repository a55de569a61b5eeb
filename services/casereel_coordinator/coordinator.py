"""The coordinator keeps a thread on each piece of work that the catalog lists. It has no state of its own to lose."""

import threading
import time
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from pathlib import Path

from casereel.access.log import log, log_bug
from casereel.cases import batches, erasure, queue
from casereel.pipeline.executor import Executor
from casereel.schema.errors import Outage
from casereel.store.store import Store
from casereel_coordinator.sharing import Dispatcher
from casereel_coordinator.tally import Tally
from casereel_coordinator.work import Analysis, Intake, Work

# These share the workers, and later ones wait their turn. With no bound, a week's cases would all finish at the end.
_CASES_AT_ONCE, _BUNDLES_AT_ONCE, _EARLY_STARTS_A_POLL = 32, 8, 4
_POLL_S, _REPORT_S, _TIDY_S, _AGE_RULES_S = 0.1, 1, 2, 60


class Coordinator:
    def __init__(self, store: Store, executor: Executor) -> None:
        self._store, self._executor = store, executor
        self._dispatcher, self._tally = Dispatcher(executor), Tally()
        self._work: dict[Hashable, Work] = {}

    def run(self, stopping: threading.Event) -> None:
        """A second coordinator on one store waits here until the first is gone."""
        with self._store.lock("coordinator"):
            log("coordinator started")
            threading.Thread(target=_keep_house, args=(self._store.folder, stopping), daemon=True).start()
            with suppress(Outage):
                for (key,) in self._store.rows(
                    "SELECT key FROM cases WHERE status = 'running' AND last_order NOT NULL"
                ):
                    queue.release(self._store, key)
            reported = 0.0
            while not stopping.wait(_POLL_S):
                with suppress(Outage):  # the catalog's disk is full
                    if time.monotonic() - reported > _REPORT_S:
                        reported = time.monotonic()
                        self._executor.refresh()
                        self._report()
                with suppress(Outage):
                    self._reconcile()

    def call_off(self) -> None:
        for work in list(self._work.values()):
            work.call_off()

    def _reconcile(self) -> None:
        # Those that have ended go first. Otherwise one that ends while the catalog is read would start again.
        self._work = {name: work for name, work in self._work.items() if work.is_alive()}
        shared = self._store.folder, self._dispatcher, self._tally
        wanted: dict[Hashable, Callable[[], Work]] = {}
        for bundle in batches.arrived(self._store, _BUNDLES_AT_ONCE):
            wanted[bundle] = partial(Intake, *shared, bundle)
        room = max(_CASES_AT_ONCE, self._executor.cores)
        # Cases that share equally end together. So the next begin while those run their last chunks.
        extra = 0 if self._dispatcher.turns else _EARLY_STARTS_A_POLL
        for place, (ticket, key, model) in enumerate(queue.runnable(self._store, 2 * room)):
            if place < room or ticket in self._work or (extra := extra - 1) >= 0:
                wanted[ticket] = partial(Analysis, *shared, ticket, key, model)
        for name in self._work.keys() - wanted.keys():
            self._work[name].call_off()
        for name, make in wanted.items() if self._executor.cores else ():
            if name not in self._work:
                self._work[name] = make()
                self._work[name].start()

    def _report(self) -> None:
        intakes = (work.obstacle for work in self._work.values() if isinstance(work, Intake))
        facts = {"at": time.time(), "workers": self._executor.cores, "outage": next(filter(None, intakes), None)}
        with self._store.unsynced(), self._store.transaction():
            self._store.remember("coordinator", facts | self._tally.report())
            for work in self._work.values():
                if isinstance(work, Analysis):
                    change = "UPDATE queue SET done_pct = ?, obstacle = ? WHERE ticket = ?"
                    self._store.rows(change, work.done_pct, work.obstacle, work.ticket)


def _keep_house(folder: Path, stopping: threading.Event) -> None:
    applied = -float("inf")
    while not stopping.wait(_TIDY_S):
        try:
            with suppress(Outage), Store(folder) as store:
                if time.monotonic() - applied > _AGE_RULES_S:
                    erasure.apply_age_rules(store)
                    applied = time.monotonic()
                erasure.tidy(store)
        except Exception as error:
            log_bug(error)
