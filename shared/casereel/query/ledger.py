"""The metrics of every finished case, as arrays in memory. A result never changes, so only new ones are read."""

import json
import threading
from dataclasses import dataclass, fields

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from casereel.schema import tables  # noqa: F401 (it keeps pandas from loading)
from casereel.schema.boxes import Floats, Ints
from casereel.schema.metrics import CaseMetrics
from casereel.store.store import Store

MEASURES = ("duration_s", *(field.name for field in fields(CaseMetrics)))
CLASS_MEASURES = ("active_s", "visible_s", "bout_count")
_METHOD = "json_array(model, profile, model_id, profile_settings)"


@dataclass(frozen=True, kw_only=True)
class Cohort:
    """Cases that were analysed alike. Another model would pass for another surgeon, so cohorts are never pooled."""

    model: str
    profile: str
    rows: Ints  # of the snapshot
    classes: list[str]
    by_class: Floats  # CLASS_MEASURES × classes × rows


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """A row for each `done` case, in the order of their names."""

    case_ids: pa.Array
    folded_ids: pa.Array
    finished_at: Floats
    measures: dict[str, Floats]  # NaN for NULL
    cohort_of: Ints
    cohorts: list[Cohort]


class Ledger:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._revision: tuple[str, int] | None = None
        self._forget()

    def _forget(self) -> None:
        self._methods: dict[str, int] = {}
        self._classes: dict[str, int] = {}
        self._facts: Floats = np.empty((0, 3 + len(MEASURES)))  # run, method, finished_at, MEASURES
        self._uses: Floats = np.empty((0, 2 + len(CLASS_MEASURES)))  # its run's row in _facts, class, CLASS_MEASURES

    def current(self, store: Store) -> Snapshot:
        revision = store.revision()
        with self._lock:
            if self._revision != revision:
                with store.transaction(write=False):
                    self._refresh(store)
            return self._snapshot

    def _refresh(self, store: Store) -> None:
        revision = store.revision()
        if self._revision == revision:  # another request has just done it
            return
        ((names, numbers),) = store.rows(
            """SELECT json_group_array(case_id), json_group_array(run)
               FROM (SELECT case_id, run FROM cases WHERE status = 'done' ORDER BY case_id)"""
        )
        case_ids, runs = pa.array(json.loads(names), pa.string()), np.array(json.loads(numbers), np.int64)
        if not self._revision or self._revision[0] != revision[0] or len(self._facts) > 2 * len(runs) + 100:
            self._forget()
        self._revision = None  # until all of it is done
        self._read(store, runs[~np.isin(runs, self._facts[:, 0].astype(np.int64))])

        order = np.argsort(self._facts[:, 0], kind="stable")
        places = order[self._facts[order, 0].searchsorted(runs)]
        _, method, finished_at, *measures = self._facts[places].T.copy()
        methods, cohort_of = np.unique(method.astype(np.int64), return_inverse=True)
        self._snapshot = Snapshot(
            case_ids=case_ids,
            folded_ids=pc.utf8_lower(case_ids),
            finished_at=finished_at,
            measures=dict(zip(MEASURES, measures, strict=True)),
            cohort_of=cohort_of,
            cohorts=[self._cohort(one, np.flatnonzero(method == one), places) for one in methods.tolist()],
        )
        self._revision = revision

    def _read(self, store: Store, runs: Ints) -> None:
        wanted, among = json.dumps(runs.tolist()), "IN (SELECT value FROM json_each(?))"
        columns = f"id, {_METHOD}, unixepoch(finished_at, 'subsec'), {', '.join(MEASURES)}"
        facts = [
            (run, self._methods.setdefault(method, len(self._methods)), *rest)
            for run, method, *rest in store.rows(f"SELECT {columns} FROM runs WHERE id {among}", wanted)
        ]
        place = {row[0]: number for number, row in enumerate(facts, len(self._facts))}
        columns = f"run, class_name, {', '.join(CLASS_MEASURES)}"
        uses = [
            (place[run], self._classes.setdefault(name, len(self._classes)), *rest)
            for run, name, *rest in store.rows(f"SELECT {columns} FROM run_instruments WHERE run {among}", wanted)
        ]
        self._facts = np.vstack([self._facts, np.array(facts, float).reshape(-1, self._facts.shape[1])])
        self._uses = np.vstack([self._uses, np.array(uses, float).reshape(-1, self._uses.shape[1])])

    def _cohort(self, method: int, rows: Ints, places: Ints) -> Cohort:
        column_of = np.full(len(self._facts), -1)
        column_of[places[rows]] = np.arange(len(rows))
        columns = column_of[self._uses[:, 0].astype(np.int64)]
        uses, columns = self._uses[columns >= 0], columns[columns >= 0]
        codes, names = uses[:, 1].astype(np.int64), list(self._classes)
        present = sorted(np.flatnonzero(np.bincount(codes)).tolist(), key=lambda code: names[code])
        class_of = np.zeros(len(names), np.int64)
        class_of[present] = np.arange(len(present))
        by_class = np.zeros((len(CLASS_MEASURES), len(present), len(rows)))
        by_class[:, class_of[codes], columns] = uses[:, 2:].T
        model, profile, *_ = json.loads(list(self._methods)[method])
        return Cohort(
            model=model, profile=profile, rows=rows, classes=[names[code] for code in present], by_class=by_class
        )
