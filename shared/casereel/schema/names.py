"""Comparing and deriving names."""

import hashlib
import json
import re

from casereel.schema import defaults
from casereel.schema.errors import UsageError


def plain(name: str) -> str:
    """A name without case or separators: `Left_Hand` and `left hand` are the same."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def require_name(name: str, kind: str) -> str:
    """A name that can stand in a table, and as one step of a URL's path."""
    if not name.strip(". ") or not name.isprintable() or "/" in name or len(name) > defaults.MAX_NAME_LENGTH:
        raise UsageError(
            f"{name[:40]!r}: a {kind}'s name is 1 to {defaults.MAX_NAME_LENGTH} printable characters, without a slash, "
            "and not only dots."
        )
    return name


def natural_order(name: str) -> list[str]:
    """A sort key under which `part2` comes before `part10`."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name.casefold())]


def content_key(*parts: object) -> str:
    """The key of something that is wholly decided by `parts`."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
