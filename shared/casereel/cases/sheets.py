"""The case sheet in the catalog: its columns, the rows that wait, and which cases a row fits."""

import json
import os
import re
import sqlite3
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath

from casereel.cases import cells
from casereel.cases.files import RECORDING_SUFFIXES
from casereel.cases.sheet_file import SheetRow
from casereel.store.store import Store

_SUFFIXES = (*RECORDING_SUFFIXES, ".csv", ".tsv")


@dataclass(frozen=True, kw_only=True)
class Fit:
    """The cases to join, and the row's recordings in order; or else why it waits."""

    keys: list[str] = field(default_factory=list)
    recordings: list[str] = field(default_factory=list)
    why: str | None = None
    is_ambiguous: bool = False


def waiting(store: Store) -> list[SheetRow]:
    return [
        SheetRow.model_validate_json(row[0]) for row in store.rows("SELECT content FROM waiting_rows ORDER BY rowid")
    ]


def add_waiting(store: Store, row: SheetRow) -> None:
    """A row that comes again keeps the columns that only the earlier sheet had."""
    if earlier := store.row("SELECT content FROM waiting_rows WHERE case_id = ?", row.case_id):
        old = SheetRow.model_validate_json(earlier[0])
        times = row if row.window or row.segments else old
        row = times.model_copy(update={"cells": old.cells | row.cells, "files": row.files or old.files})
    store.insert("waiting_rows", {"case_id": row.case_id, "content": row.model_dump_json()}, on_conflict="REPLACE")


def drop_column(store: Store, column: str) -> None:
    had = store.rows(
        "UPDATE cases SET sheet = json_remove(sheet, ?1) WHERE sheet -> ?1 NOT NULL RETURNING 1", f'$."{column}"'
    )
    path = f'$.cells."{column}"'
    if (
        store.rows(
            "UPDATE waiting_rows SET content = json_remove(content, ?1) WHERE content -> ?1 NOT NULL RETURNING 1", path
        )
        or had
    ):
        store.remember("erasures", (store.setting("erasures") or 0) + 1)  # so that the catalog's files are scrubbed


def settle_columns(store: Store, names: Iterable[str]) -> None:
    """Each column takes the type that fits all its values, those of waiting rows included."""
    values = dict(
        map(
            tuple,
            store.rows(
                """SELECT key, json_group_array(DISTINCT value) FROM (
                       SELECT cell.key, cell.value FROM cases, json_each(sheet) AS cell UNION ALL
                       SELECT cell.key, cell.value FROM waiting_rows, json_each(content, '$.cells') AS cell
                   ) WHERE value NOT NULL GROUP BY key"""
            ),
        )
    )
    store.remember("sheet_columns", {name: cells.kind_of(name, json.loads(values.get(name, "[]"))) for name in names})
    store.rows("UPDATE revision SET number = number + 1")


def forget(store: Store, names: Collection[str]) -> None:
    """The waiting rows that name an erased case, or one of its files."""
    gone = set(map(_loose, names))
    for row in waiting(store):
        if gone & set(map(_loose, [row.case_id, *row.files])):
            store.rows("DELETE FROM waiting_rows WHERE case_id = ?", row.case_id)


class Matcher:
    """The store's names as they are now."""

    def __init__(self, store: Store, rows: Iterable[SheetRow]) -> None:
        self._names: Mapping[str, str] = dict(map(tuple, store.rows("SELECT key, case_id FROM cases")))
        self._keys = {name: key for key, name in self._names.items()}
        self._claimed = {self._keys.get(_exact(row.case_id)) for row in rows}
        self._alike: dict[str, list[str]] = defaultdict(list)
        self._files: dict[str, list[sqlite3.Row]] = defaultdict(list)
        for key, name in self._names.items():
            self._alike[_loose(name)].append(key)
        for member in store.rows("SELECT id, case_key, name, path, position FROM recordings WHERE position NOT NULL"):
            self._files[_loose(member["name"])].append(member)
        on_their_way = "SELECT name FROM batch_files WHERE NOT is_taken AND NOT is_abandoned"
        self._coming = {_loose(name) for (name,) in store.rows(on_their_way)}

    def fit(self, row: SheetRow) -> Fit:
        for name in row.files or [row.case_id]:
            if _loose(name) in self._coming:  # it may be a namesake from another card
                return Fit(why=f"A file named {name} is on its way, and not yet in a case.")
        return self._by_files(row) if row.files else self._by_name(row.case_id)

    def _by_name(self, case_id: str) -> Fit:
        by_file = [member["case_key"] for member in self._files[_loose(case_id)] if member["position"] == 0]
        if exact := self._keys.get(_exact(case_id)):
            # Which of two cards got the plain name, and which `name-2`, is chance.
            pattern = rf"{re.escape(_exact(case_id))}-\d+"
            keys = [exact, *(key for key in by_file if re.fullmatch(pattern, self._names[key]))]
        else:
            keys = [*self._alike[_loose(case_id)], *by_file]
        keys = [key for key in dict.fromkeys(keys) if key == exact or key not in self._claimed]
        if len(keys) > 1:
            return self._several("It", keys, "Rename the case that is meant, or give each a row.")
        return Fit(keys=keys) if keys else Fit(why=f"No case has this name yet.{self._near(case_id)}")

    def _by_files(self, row: SheetRow) -> Fit:
        own, found = self._keys.get(_exact(row.case_id)), []
        for name in row.files:
            members = self._files[_loose(name)]
            if len(members) > 1:
                tail = "/" + _exact(name).replace("\\", "/").casefold().lstrip("./")
                placed = [
                    one
                    for one in members
                    if _path_of(one).endswith(tail) or _path_of(one).rpartition(".")[0].endswith(tail)
                ]
                members = placed or members
                is_renamed = _loose(row.case_id) not in map(_loose, row.files)
                members = [one for one in members if is_renamed and one["case_key"] == own] or members
            if not members:
                return Fit(why=f"No recording is named {name} yet.")
            if len(members) > 1:
                advice = f"Rename the case that is meant to {row.case_id}."
                advice += " Or give the file's folder." * all(one["path"] for one in members)
                return self._several(name, [one["case_key"] for one in members], advice)
            found += members
        keys = list(dict.fromkeys(member["case_key"] for member in found))
        if own and own not in keys:
            return self._several("By its name and its files, it", [own, *keys], "Correct the row.")
        return Fit(keys=sorted(keys, key=lambda key: key != own), recordings=[member["id"] for member in found])

    def _near(self, case_id: str) -> str:
        padded = (name for width in range(2, 13) if (name := case_id.zfill(width)) in self._keys)
        return next((f" There is a case {name}: a spreadsheet may have dropped its zeros." for name in padded), "")

    def _several(self, what: str, keys: list[str], advice: str) -> Fit:
        names = " and ".join(sorted(self._names[key] for key in keys)[:5])
        return Fit(why=f"{what} fits {names}, so the row applies to neither. {advice}", is_ambiguous=True)


def _path_of(member: sqlite3.Row) -> str:
    return _exact(os.fsdecode(member["path"] or b"")).replace("\\", "/").casefold()


def _exact(name: str) -> str:
    return unicodedata.normalize("NFC", name)


def _loose(name: str) -> str:
    """Without a folder, an extension, letter case or doubled spaces. `7` is still not `007`."""
    text = " ".join(_exact(name).casefold().split())
    return PurePath(text.replace("\\", "/")).stem if text.endswith(_SUFFIXES) else text
