"""Pseudonyms for cases, and a view of the catalog in which nothing else names them."""

import hmac
import json
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import PurePath

from casereel.query.relations import sheet_columns
from casereel.schema.errors import NotFound, UsageError
from casereel.schema.names import plain
from casereel.store.store import Store

_SHORT_NAME = 4  # a name such as `Ng` is replaced only where it is a whole word
_WORD = re.compile(r"[^\W_]+")
# Messages quote file names, a file's digest finds the file, and a camera's clock finds the patient in a theatre list.
_NUMBERED = "(SELECT 'recording-' || rowid FROM main.recordings AS real WHERE real.id = {})"
_HIDDEN = {
    "cases": "error = NULL, failure = NULL",
    "recordings": f"""name = NULL, size = NULL, path = NULL, started_at = NULL, error = NULL,
                      id = {_NUMBERED.format("recordings.id")}, copy_of = {_NUMBERED.format("recordings.copy_of")}""",
    "corrections": f"recording = {_NUMBERED.format('corrections.recording')}, author = NULL, at = NULL",
    "runs": "error = NULL",
}
_INDEXED = ("cases", "key"), ("cases", "case_id"), ("recordings", "case_key"), ("recordings", "id"), ("runs", "id")


@dataclass(frozen=True, kw_only=True)
class Scope:
    """What a query may see. The default is everything."""

    case_ids: tuple[str, ...] = ()
    pseudonyms: bool = False
    columns: tuple[str, ...] | None = None  # of the sheet. By default all, but none with pseudonyms.


def pseudonyms(store: Store) -> dict[str, str]:
    """By name. A pseudonym comes from the case's permanent key, so renaming the case leaves it as it is."""
    secret = bytes.fromhex(store.setting("secret"))
    return {
        case_id: f"case-{hmac.digest(secret, key.encode(), 'sha256').hex()[:12]}"
        for key, case_id in store.rows("SELECT key, case_id FROM cases ORDER BY case_id")
    }


def listing(store: Store) -> list[dict[str, str]]:
    return [{"case_id": case_id, "pseudonym": pseudonym} for case_id, pseudonym in pseudonyms(store).items()]


def names_of(store: Store) -> dict[str, set[str]]:
    """For each case, all that it and its files have been called."""
    found: dict[str, set[str]] = {}
    for case_id, file, earlier in store.rows(
        "SELECT case_id, name, case_names FROM cases LEFT JOIN recordings ON case_key = key"
    ):
        found.setdefault(case_id, {case_id}).update([file, PurePath(file).stem, *json.loads(earlier)] if file else ())
    return found


def without_names(text: str, names: Iterable[str], pseudonym: str) -> str:
    """A sheet's cell can repeat the name of its case, in other letter case or with other separators."""
    patterns, composed = [], unicodedata.normalize("NFC", text)
    for name in sorted(names, key=len, reverse=True):
        words = _WORD.findall(unicodedata.normalize("NFC", name)) or [name]
        if all(word.casefold() in composed.casefold() for word in words):
            own = r"[\W_]*".join(map(re.escape, words))
            patterns.append(own if len(name) >= _SHORT_NAME else rf"(?<![^\W_]){own}(?![^\W_])")
    return re.sub("|".join(patterns), pseudonym, composed, flags=re.IGNORECASE) if patterns else text


def chosen_columns(store: Store, names: Collection[str]) -> dict[str, str]:
    kinds = sheet_columns(store)
    if unknown := [name for name in names if plain(name) not in map(plain, kinds)]:
        raise UsageError(
            f"{unknown[0][:60]!r}: the case sheet has no such column. It has {', '.join(kinds) or 'none'}."
        )
    return {name: kind for name, kind in kinds.items() if plain(name) in map(plain, names)}


@contextmanager
def scoped(store: Store, scope: Scope) -> Iterator[None]:
    """Temporary tables stand in front of the catalog's, so that no expression in a query can reach a name."""
    if scope == Scope():
        yield
        return
    store.rows("PRAGMA temp_store = MEMORY")
    with store.transaction(write=False):
        aliases, names = (pseudonyms(store), names_of(store)) if scope.pseudonyms else ({}, {})
        kinds = sheet_columns(store)
        if absent := [name for name in scope.case_ids if not store.row("SELECT 1 FROM cases WHERE case_id = ?", name)]:
            raise NotFound(f"{absent[0][:200]}: the store has no such case. `casereel cases list` shows them.")
        if scope.columns is not None or scope.pseudonyms:
            kinds = chosen_columns(store, scope.columns or ())
        tables = ["settings", *(_HIDDEN if scope.pseudonyms else ["cases"] * bool(scope.case_ids))]
        for table in tables:
            store.rows(f"CREATE TEMP TABLE {table} AS SELECT * FROM main.{table}")
        try:
            for table, column in (own for own in _INDEXED if own[0] in tables):
                store.rows(f"CREATE INDEX temp.shadow_{table}_{column} ON {table} ({column})")
            store.rows("UPDATE temp.settings SET value = ? WHERE name = 'sheet_columns'", json.dumps(kinds))
            if scope.case_ids:
                among = "(SELECT value FROM json_each(?))"
                store.rows(f"DELETE FROM temp.cases WHERE case_id NOT IN {among}", json.dumps(scope.case_ids))
            for key, case_id, sheet in store.rows("SELECT key, case_id, sheet FROM cases") if scope.pseudonyms else ():
                cells = {
                    name: without_names(text, names[case_id], aliases[case_id]) if kinds[name] == "VARCHAR" else text
                    for name, text in json.loads(sheet).items()
                    if name in kinds
                }
                change = "UPDATE temp.cases SET case_id = ?, sheet = ? WHERE key = ?"
                store.rows(change, aliases[case_id], json.dumps(cells), key)
            for table, hidden in _HIDDEN.items() if scope.pseudonyms else ():
                store.rows(f"UPDATE temp.{table} SET {hidden}")
            yield
        finally:
            for table in tables:
                store.rows(f"DROP TABLE temp.{table}")
