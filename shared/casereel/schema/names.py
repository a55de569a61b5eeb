"""Comparing and deriving names."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable

from casereel.schema import defaults
from casereel.schema.errors import UsageError

NAME_DIGITS = 10
_OTHER_SIDE = {"left": "right", "right": "left", "l": "r", "r": "l"}


def plain(name: str) -> str:
    """A name without case or separators: `Left_Hand` and `left hand` are the same."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold()) or name


def other_side(name: str) -> str | None:
    """`left hand`, `Hand_L` and `leftHand` name a side, and `cleft` does not."""
    words = [word.casefold() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W_]", name)]
    return "".join(_OTHER_SIDE.get(word, word) for word in words) if _OTHER_SIDE.keys() & words else None


def mirrored(names: Iterable[str]) -> dict[str, str]:
    """A name with no partner among the others is its own."""
    known = {plain(name): name for name in names}
    return {name: known.get(other_side(name) or "", name) for name in known.values()}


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


def digest_name(stem: str, content: bytes) -> str:
    """The name of a model that was fitted here."""
    return f"{stem}-{hashlib.sha256(content).hexdigest()[:NAME_DIGITS]}"
