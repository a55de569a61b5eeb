"""Keeping a snapshot up to date. A result never changes, so only new ones are read."""

import json
import threading
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from casereel.cohort.details import Details
from casereel.cohort.snapshot import MEASURES, Column, Method, Snapshot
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
        # The first row stands for no result.
        self._facts: Floats = np.array([[0, -1, *[np.nan] * (1 + len(MEASURES))]])  # run, method, finished_at, MEASURES
        self._details = Details()

    def current(self, store: Store) -> Snapshot:
        revision = store.revision()
        with self._lock:
            if self._revision != revision:
                with store.transaction(write=False):
                    self._refresh(store)
            return replace(self._snapshot, store=store)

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
            store=store,
            details=self._details,
        )
        self._revision = revision

    def _read(self, store: Store, runs: Ints) -> None:
        query = f"""SELECT id, {METHOD}, unixepoch(finished_at, 'subsec'), {", ".join(MEASURES)}
                    FROM runs WHERE id IN (SELECT value FROM json_each(?))"""
        facts = [
            (run, self._methods.setdefault(method, len(self._methods)), *rest)
            for run, method, *rest in store.rows(query, json.dumps(runs.tolist()))
        ]
        self._facts = np.vstack([self._facts, np.array(facts, float).reshape(-1, self._facts.shape[1])])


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
