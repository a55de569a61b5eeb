"""Who uploaded, asked, watched and erased what. A case is entered by its opaque key."""

import re
import time
from collections.abc import Iterable
from typing import Any

from casereel.store.store import Store

_SHORT_NAME = 4  # a name such as `1` is taken out only where it is quoted


def record(store: Store, who: str, action: str, *, case_key: str | None = None, detail: str | None = None) -> None:
    store.insert("audit", {"at": time.time(), "who": who, "action": action, "case_key": case_key, "detail": detail})


def entries(store: Store, *, who: str | None, action: str | None, limit: int, offset: int = 0) -> list[dict[str, Any]]:
    """Newest first."""
    query = """SELECT strftime('%FT%TZ', at, 'unixepoch') AS at, who, action, case_id, case_key, detail
               FROM audit LEFT JOIN cases ON key = case_key
               WHERE who = ifnull(?, who) AND action = ifnull(?, action) ORDER BY id DESC LIMIT ? OFFSET ?"""
    return list(map(dict, store.rows(query, who, action, limit, offset)))


def redact(store: Store, names: Iterable[str]) -> None:
    """Queries can name a case, and its name can be a patient's."""
    spellings = {spelling for name in names for spelling in (name, name.replace("'", "''")) if name}
    patterns = [
        rf"(?<=['\"%]){text}(?=['\"%])" if len(name) < _SHORT_NAME else rf"(?<![^\W_]){text}(?![^\W_])"
        for name in sorted(spellings, key=len, reverse=True)
        for text in [re.escape(name)]
    ]
    found = re.compile("|".join(patterns), re.IGNORECASE)
    # `Smith-2` stays while its case does, although `Smith` goes.
    living = [name for (name,) in store.rows("SELECT case_id FROM cases") if found.search(name)]
    kept = [rf"{re.escape(name)}(?![^\W_])" for name in living if not found.fullmatch(name)]
    either = re.compile(f"({'|'.join(kept) or '(?!)'})|(?i:{found.pattern})")
    for number, detail in store.rows("SELECT id, detail FROM audit WHERE action = 'query' AND detail NOT NULL"):
        if found.search(detail):
            redacted = either.sub(lambda match: match[1] or "[erased]", detail)
            store.rows("UPDATE audit SET detail = ? WHERE id = ?", redacted, number)
