"""Tables with several lines for each result, as arrays. A result never changes, so it is read at most once."""

import json
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from casereel.schema.boxes import Floats, Ints
from casereel.store.store import Store


@dataclass(frozen=True, kw_only=True)
class Table:
    """Each part is SQLite's. The source has a column `run`."""

    source: str
    keys: tuple[str, ...]
    figures: tuple[str, ...]
    where: str = "true"


@dataclass(frozen=True, kw_only=True)
class Lines:
    keys: list[tuple[Any, ...]]
    code: Ints  # for each line, a place in `keys`
    row: Ints  # and its case
    figures: Floats  # figures × lines. NaN for NULL.

    def by_key(self, rows: Ints) -> Iterator[tuple[tuple[Any, ...], Floats]]:
        """The figures of these cases."""
        own = np.flatnonzero(np.isin(self.row, rows, kind="table"))
        codes = self.code[own]
        for code in np.flatnonzero(np.bincount(codes)).tolist():
            yield self.keys[code], self.figures[:, own[codes == code]]


@dataclass(kw_only=True)
class _Read:
    lines: Floats  # run, code, figures
    runs: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    codes: dict[tuple[Any, ...], int] = field(default_factory=dict)


class Details:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tables: dict[Table, _Read] = {}

    def lines(self, store: Store, table: Table, runs: Ints) -> Lines:
        """A line's row is its run's place in `runs`."""
        with self._lock:
            read = self._tables.setdefault(table, _Read(lines=np.empty((0, 2 + len(table.figures)))))
            if len(new := runs[~np.isin(runs, read.runs)]):
                _add(store, table, read, new)
            lines, keys = read.lines, list(read.codes)
        run, order = lines[:, 0].astype(np.int64), np.argsort(runs)
        is_current = np.isin(run, runs)
        row, own = order[runs[order].searchsorted(run[is_current])], lines[is_current].T
        return Lines(keys=keys, code=own[1].astype(np.int64), row=row, figures=own[2:])


def _add(store: Store, table: Table, read: _Read, runs: Ints) -> None:
    query = f"""SELECT run, {", ".join(table.keys + table.figures)} FROM {table.source}
                WHERE run IN (SELECT value FROM json_each(?)) AND {table.where}"""
    stop, codes = 1 + len(table.keys), read.codes
    lines = [
        (row[0], codes.setdefault(row[1:stop], len(codes)), *row[stop:])
        for row in store.rows(query, json.dumps(runs.tolist()))
    ]
    read.lines = np.vstack([read.lines, np.array(lines, float).reshape(-1, read.lines.shape[1])])
    read.runs = np.append(read.runs, runs)
