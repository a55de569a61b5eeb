"""Keeping a snapshot up to date. A result never changes, so only new ones are read."""

import json
import threading
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from casereel.cohort.phases import SOURCE
from casereel.cohort.snapshot import CLASS_MEASURES, MEASURES, Column, Method, Snapshot
from casereel.schema import tables  # noqa: F401 (it keeps pandas from loading)
from casereel.schema.boxes import Floats, Ints
from casereel.schema.cells import as_meant, typed
from casereel.schema.names import natural_order
from casereel.store.store import Store

METHOD = "json_array(model, runs.profile, model_id, profile_settings)"


class Ledger:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._revision: tuple[str, int] | None = None
        self._forget()

    def _forget(self) -> None:
        self._methods: dict[str, int] = {}
        self._classes: dict[str, int] = {}
        # The first row stands for no result.
        self._facts: Floats = np.array([[0, -1, *[np.nan] * (1 + len(MEASURES))]])  # run, method, finished_at, MEASURES
        self._uses: Floats = np.empty((0, 3 + len(CLASS_MEASURES)))  # row in _facts, class, can label, CLASS_MEASURES
        self._phases: dict[str, int] = {}
        self._lengths: Floats = np.empty((0, 3))  # row in _facts, phase, seconds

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
        ((names, states, numbers, cells),) = store.rows(
            """SELECT json_group_array(case_id), json_group_array(status),
                      json_group_array(iif(status = 'done', run, 0)), '[' || ifnull(group_concat(sheet), '') || ']'
               FROM cases"""
        )
        case_ids, by_name = _in_order(names)
        runs = np.array(json.loads(numbers), np.int64)[by_name]
        if not self._revision or self._revision[0] != revision[0] or len(self._facts) > 2 * len(runs) + 100:
            self._forget()
        self._revision = None  # until all of it is done
        self._read(store, runs[~np.isin(runs, self._facts[:, 0].astype(np.int64))])

        order = np.argsort(self._facts[:, 0], kind="stable")
        places = order[self._facts[order, 0].searchsorted(runs)]
        _, method, finished_at, *values = self._facts[places].T.copy()
        measures = dict(zip(MEASURES, values, strict=True))
        measures["idle_pct"] = 100 - measures["instrument_pct"]
        for share in ("idle", "unlabelled"):
            measures[f"{share}_s"] = measures[f"{share}_pct"] * measures["duration_s"] / 100
        self._snapshot = Snapshot(
            case_ids=case_ids,
            folded_ids=pc.utf8_lower(case_ids),
            runs=runs,
            status=np.array(json.loads(states), str)[by_name],
            is_done=runs > 0,
            finished_at=finished_at,
            measures=measures,
            methods=[Method(model=model, profile=profile) for model, profile, *_ in map(json.loads, self._methods)],
            method_of=method.astype(np.int64),
            sheet=_sheet(names, cells, tuple((store.setting("sheet_columns") or {}).items())),
            phases=self._by_phase(places),
            **self._by_class(places),
        )
        self._revision = revision

    def _read(self, store: Store, runs: Ints) -> None:
        wanted, among = json.dumps(runs.tolist()), "IN (SELECT value FROM json_each(?))"
        columns = f"id, {METHOD}, unixepoch(finished_at, 'subsec'), {', '.join(MEASURES)}"
        facts = [
            (run, self._methods.setdefault(method, len(self._methods)), *rest)
            for run, method, *rest in store.rows(f"SELECT {columns} FROM runs WHERE id {among}", wanted)
        ]
        place = {row[0]: number for number, row in enumerate(facts, len(self._facts))}
        columns = f"run, class_name, role IN ('instrument', 'assisting'), {', '.join(CLASS_MEASURES)}"
        uses = [
            (place[run], self._classes.setdefault(name, len(self._classes)), *rest)
            for run, name, *rest in store.rows(f"SELECT {columns} FROM run_instruments WHERE run {among}", wanted)
        ]
        lengths = [
            (place[run], self._phases.setdefault(name, len(self._phases)), seconds)
            for run, name, seconds in store.rows(
                f"""SELECT run, {SOURCE} || '.' || label AS name, own.duration_s FROM run_phase_metrics AS own
                    JOIN runs ON id = run WHERE run {among} AND level = 'phase' AND name NOT NULL""",
                wanted,
            )
        ]
        self._lengths = np.vstack([self._lengths, np.array(lengths, float).reshape(-1, 3)])
        self._facts = np.vstack([self._facts, np.array(facts, float).reshape(-1, self._facts.shape[1])])
        self._uses = np.vstack([self._uses, np.array(uses, float).reshape(-1, self._uses.shape[1])])

    def _by_phase(self, places: Ints) -> dict[str, Floats]:
        seconds = np.full((len(self._phases), len(self._facts)), np.nan)
        seconds[*self._lengths[:, 1::-1].astype(np.int64).T] = self._lengths[:, 2]
        return {
            name: own for name, own in zip(self._phases, seconds[:, places], strict=True) if not np.isnan(own).all()
        }

    def _by_class(self, places: Ints) -> dict[str, Any]:
        row_of = np.full(len(self._facts), -1)
        row_of[places] = np.arange(len(places))
        rows = row_of[self._uses[:, 0].astype(np.int64)]
        uses, rows = self._uses[rows >= 0], rows[rows >= 0]
        codes, names = uses[:, 1].astype(np.int64), list(self._classes)
        present = sorted(np.flatnonzero(np.bincount(codes)).tolist(), key=lambda code: names[code])
        class_of = np.zeros(len(names), np.int64)
        class_of[present] = np.arange(len(present))
        by_class = np.zeros((len(CLASS_MEASURES), len(present), len(places)))
        by_class[:, class_of[codes], rows] = uses[:, 3:].T
        # Imported detections list only the classes that were seen. Their detector could see those of its other cases.
        method_of = self._facts[places, 1].astype(np.int64)
        of_method = np.zeros((len(present), len(self._methods) + 1), bool)
        of_method[class_of[codes], method_of[rows]] = True
        return {
            "classes": [names[code] for code in present],
            "by_class": by_class,
            "has_class": of_method[:, method_of],
            "can_label": np.bincount(class_of[codes], uses[:, 2], len(present)) > 0,
        }


@lru_cache(1)
def _in_order(names: str) -> tuple[pa.Array, Ints]:
    """Case 2 comes before case 10."""
    listed = json.loads(names)
    order = sorted(range(len(listed)), key=lambda row: (natural_order(listed[row]), listed[row]))
    return pa.array([listed[row] for row in order], pa.string()), np.array(order, np.int64)


@lru_cache(1)
def _sheet(names: str, cells: str, kinds: tuple[tuple[str, str], ...]) -> dict[str, Column]:
    rows: list[Mapping[str, str]] = json.loads(cells) if kinds else []
    order = _in_order(names)[1].tolist()
    return {name: _column(kind, [rows[row].get(name) for row in order]) for name, kind in kinds}


def _column(kind: str, texts: list[str | None]) -> Column:
    values = {text: typed(kind, text) for text in set(texts) if text is not None}
    if kind == "VARCHAR":  # two sheets can spell one surgeon in two ways
        usual = {as_meant(text): text for text in sorted(values, reverse=True)}
        values = {text: usual[as_meant(text)] for text in values}
    levels = sorted(set(values.values()), key=(lambda text: (natural_order(text), text)) if kind == "VARCHAR" else None)
    place = {level: number for number, level in enumerate(levels)}
    code = {None: -1} | {text: place[value] for text, value in values.items()}
    return Column(kind=kind, levels=levels, codes=np.array([code[text] for text in texts], np.int64))
