"""Cases and their recordings, as the catalog holds them."""

import itertools
import re
import sqlite3
import unicodedata
import uuid
from collections.abc import Sequence
from pathlib import PurePath

from casereel.schema.errors import NotFound, UsageError
from casereel.schema.names import require_name
from casereel.store.store import Store

_INHERITED = ("profile", "phasing", "last_order")


def case(store: Store, key: str) -> sqlite3.Row | None:
    return store.row("SELECT * FROM cases WHERE key = ?", key)


def case_named(store: Store, case_id: str) -> sqlite3.Row:
    if not (row := store.row("SELECT * FROM cases WHERE case_id = ?", _normal(case_id))):
        raise NotFound(f"{case_id}: the store has no such case. `casereel cases list` shows them.")
    return row


def members(store: Store, key: str) -> list[sqlite3.Row]:
    return store.rows("SELECT * FROM recordings WHERE case_key = ? AND position IS NOT NULL ORDER BY position", key)


def duration_s(store: Store, key: str) -> float:
    return sum(member["duration_s"] or 0 for member in members(store, key))


def offsets_s(store: Store, key: str) -> dict[str, float]:
    """Where each recording starts on its case's clock."""
    own = members(store, key)
    starts_s = itertools.accumulate((member["duration_s"] or 0 for member in own), initial=0)
    return {member["id"]: round(start_s, 6) for member, start_s in zip(own, starts_s, strict=False)}


def case_of_recording(store: Store, recording_id: str) -> sqlite3.Row:
    query = "SELECT cases.* FROM cases JOIN recordings ON key = case_key WHERE recordings.id = ?"
    return store.rows(query, recording_id)[0]


def new_case(store: Store, name: str, *, like: sqlite3.Row | None = None) -> str:
    """If the name is taken, the case gets `name-2`, `name-3` and so on."""
    name = "".join(char if char.isprintable() else " " for char in _normal(name)).strip()
    name = name if name.strip(". ") else "case"
    free = (
        candidate
        for candidate in itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        if not store.row("SELECT 1 FROM cases WHERE case_id = ?", candidate)
    )
    key = uuid.uuid4().hex
    store.insert("cases", {"key": key, "case_id": next(free)} | {name: like[name] for name in _INHERITED if like})
    return key


def namesake_note(store: Store, recording_id: str, name: str, shown: object) -> str | None:
    """Two cards can hold one name, so say which file got `name-2`."""
    query = """SELECT case_id FROM cases JOIN recordings ON key = case_key
               WHERE (recordings.id, name, position) = (?, ?, 0)"""
    stem, row = _normal(PurePath(name).stem), store.row(query, recording_id, name)
    if row and re.fullmatch(rf"{re.escape(stem)}-\d+", row[0]):
        return f"{shown}: the name {stem} was taken, so its case is {row[0]}."
    return None


def rename(store: Store, key: str, name: str) -> None:
    name = require_name(_normal(name).strip(), "case")
    with store.transaction():
        if store.row("SELECT 1 FROM cases WHERE case_id = ? AND key != ?", name, key):
            raise UsageError(f"{name}: another case has this name.")
        remember_name(store, key)
        store.rows("UPDATE cases SET case_id = ? WHERE key = ?", name, key)


def remember_name(store: Store, key: str) -> None:
    """It is kept with the recordings, which may come to be in another case."""
    name = "(SELECT case_id FROM cases WHERE key = ?1)"
    store.rows(f"UPDATE recordings SET case_names = json_insert(case_names, '$[#]', {name}) WHERE case_key = ?1", key)


def arrange(store: Store, key: str, recording_ids: Sequence[str]) -> None:
    """Make these the case's recordings, in this order. It then waits to be finished again."""
    for position, recording_id in enumerate(recording_ids):
        store.rows("UPDATE recordings SET case_key = ?, position = ? WHERE id = ?", key, position, recording_id)
        store.rows("UPDATE recordings SET case_key = ? WHERE copy_of = ?", key, recording_id)
        store.rows(
            """UPDATE marks SET case_key = ?1, recording = ?2
               WHERE recording = ?2 OR recording IN (SELECT id FROM recordings WHERE copy_of = ?2)""",
            *(key, recording_id),
        )
    store.rows("UPDATE cases SET status = 'queued', error = NULL WHERE key = ?", key)


def _normal(name: str) -> str:
    """macOS spells an accent in a file's name as two characters, and a keyboard as one."""
    return unicodedata.normalize("NFC", name.encode(errors="replace").decode())
