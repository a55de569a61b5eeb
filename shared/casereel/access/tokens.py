"""Tokens, and browsers' sessions. The store keeps only their digests."""

import hashlib
import json
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from casereel.schema import defaults
from casereel.schema.errors import NotFound, UsageError
from casereel.schema.names import require_name
from casereel.store import audit
from casereel.store.store import Store

_INCLUDED = {"reviewer": {"analyst"}, "admin": {"uploader", "analyst", "reviewer"}}
_LIVE = "revoked_at IS NULL AND ifnull(expires_at > unixepoch('subsec'), 1)"


@dataclass(frozen=True)
class Holder:
    name: str
    roles: frozenset[str]  # with those that its roles include

    @property
    def scope(self) -> str | None:
        """Whose uploads it may touch. None for everyone's."""
        return None if "admin" in self.roles else self.name


def create(store: Store, name: str, roles: Sequence[str], expires_in_days: float | None, who: str) -> str:
    require_name(name, "token")
    token, now = f"cr_{secrets.token_urlsafe(32)}", time.time()
    with store.transaction():
        if store.row(f"SELECT 1 FROM tokens WHERE name = ? AND {_LIVE}", name):
            raise UsageError(f"{name}: a token has this name. Revoke it first, or choose another name.")
        times = {"created_at": now, "expires_at": expires_in_days and now + expires_in_days * 24 * 3600}
        store.insert("tokens", {"digest": _digest(token), "name": name, "roles": json.dumps(sorted({*roles}))} | times)
        audit.record(store, who, "create token", detail=f"{name}: {', '.join(roles)}")
    return token


def revoke(store: Store, name: str, who: str) -> None:
    with store.transaction():
        if not store.rows(
            f"UPDATE tokens SET revoked_at = ? WHERE name = ? AND {_LIVE} RETURNING 1", time.time(), name
        ):
            raise NotFound(f"{name}: no live token has this name. `casereel token list` shows them.")
        audit.record(store, who, "revoke token", detail=name)


def listing(store: Store) -> list[dict[str, Any]]:
    times = ", ".join(f"strftime('%FT%TZ', {at}, 'unixepoch') AS {at}" for at in ("created_at", "expires_at"))
    state = f"CASE WHEN {_LIVE} THEN 'live' WHEN revoked_at THEN 'revoked' ELSE 'expired' END AS state"
    rows = store.rows(f"SELECT name, roles, {state}, {times} FROM tokens ORDER BY rowid")
    return [dict(row) | {"roles": json.loads(row["roles"])} for row in rows]


def holder_of(store: Store, token: str) -> Holder | None:
    return _holder(store, "digest = ?", token)


def holder_of_session(store: Store, session: str) -> Holder | None:
    """A session ends with its token too."""
    return _holder(
        store, "digest = (SELECT token FROM sessions WHERE sessions.digest = ? AND ends_at > unixepoch())", session
    )


def start_session(store: Store, token: str, who: str) -> str:
    session, now = secrets.token_urlsafe(32), time.time()
    with store.transaction():
        store.rows("DELETE FROM sessions WHERE ends_at < ?", now)
        ends_at = now + defaults.SESSION_HOURS * 3600
        store.insert("sessions", {"digest": _digest(session), "token": _digest(token), "ends_at": ends_at})
        audit.record(store, who, "sign in")
    return session


def end_session(store: Store, session: str) -> None:
    store.rows("DELETE FROM sessions WHERE digest = ?", _digest(session))


def _holder(store: Store, test: str, secret: str) -> Holder | None:
    if not (row := store.row(f"SELECT name, roles FROM tokens WHERE {test} AND {_LIVE}", _digest(secret))):
        return None
    roles = json.loads(row["roles"])
    return Holder(row["name"], frozenset(roles).union(*(_INCLUDED.get(role, ()) for role in roles)))


def _digest(token: str) -> str:
    """A token has 256 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(token.encode()).hexdigest()
