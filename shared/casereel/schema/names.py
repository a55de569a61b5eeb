"""Comparing and deriving names."""

import hashlib
import json
import re


def plain(name: str) -> str:
    """A name without case or separators: `Left_Hand` and `left hand` are the same."""
    return re.sub(r"[\W_]+", "", name.casefold()) or name


def natural_order(name: str) -> list[str]:
    """A sort key under which `part2` comes before `part10`."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name.casefold())]


def content_key(*parts: object) -> str:
    """The key of something that is wholly decided by `parts`."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]
