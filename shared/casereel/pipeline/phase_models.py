"""A store's backbones and phase models. A name ends in a digest, and without it means the latest of that name."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from casereel.schema import defaults
from casereel.schema.errors import UsageError
from casereel.schema.names import NAME_DIGITS, digest_name
from casereel.schema.workflow import LEVELS, Phasing, Workflow, read_workflow, shipped_names
from casereel.store import audit
from casereel.store.store import Store

type Kind = Literal["backbone", "phases"]
COLUMNS = ("name", "backbone", "mode", "uses_instruments", "cases", "tested", "phase_f1", "step_f1")


def require_stem(stem: str) -> str:
    """It is part of objects' keys."""
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,79}", stem := stem.lower()) or stem == "off":
        raise UsageError(f"{stem[:80]!r}: a name has up to 80 letters, digits and hyphens, and is not `off`.")
    return stem


def name_for(stem: str, content: bytes) -> str:
    return digest_name(require_stem(stem), content)


def register(store: Store, name: str, kind: Kind, facts: Mapping[str, Any], who: str) -> None:
    """Once its objects are written."""
    with store.transaction():
        store.insert("fitted_models", {"name": name, "kind": kind, "scores": json.dumps(facts)}, on_conflict="REPLACE")
        audit.record(store, who, "add model", detail=name)


def listing(store: Store, kind: Kind) -> list[dict[str, Any]]:
    rows = store.rows("SELECT name, scores FROM fitted_models WHERE kind = ? ORDER BY rowid", kind)
    return [{"name": name} | json.loads(facts) for name, facts in rows]


def summaries(store: Store) -> list[dict[str, Any]]:
    """The phase models, with their scores on the cases that were held out."""
    rows = []
    for own in listing(store, "phases"):
        scores = {row["level"]: row for row in own["scores"] if row["by"] == "model"}
        f1 = (scores[level]["macro_f1"] if level in scores else None for level in LEVELS)
        mode, tested = "causal" if own["recipe"]["is_causal"] else "offline", scores.get("phase", {}).get("cases", 0)
        values = own["name"], own["backbone"], mode, bool(own["instruments"]), own["cases"], tested, *f1
        rows.append(dict(zip(COLUMNS, values, strict=True)))
    return rows


def find(store: Store, kind: Kind, name: str) -> dict[str, Any] | None:
    query = """SELECT name, scores FROM fitted_models
               WHERE kind = ? AND lower(?) IN (name, substr(name, 1, length(name) - ?)) ORDER BY rowid DESC"""
    row = store.row(query, kind, name, NAME_DIGITS + 1)
    return {"name": row["name"]} | json.loads(row["scores"]) if row else None


def require(store: Store, kind: Kind, name: str) -> dict[str, Any]:
    if found := find(store, kind, name):
        return found
    noun, advice = "phase model", "`casereel phases train` makes one"
    if kind == "backbone":
        noun, advice = kind, f"`casereel backbone fetch` downloads {defaults.BACKBONE}"
    names = ", ".join(own["name"] for own in listing(store, kind))
    raise UsageError(f"{name[:100]}: the store has no such {noun}. It has {names or 'none'}. {advice}.")


def backbone(store: Store, name: str | None) -> dict[str, Any]:
    """By default, the one that was added last."""
    known = listing(store, "backbone")
    return known[-1] if known and not name else require(store, "backbone", name or defaults.BACKBONE)


def phasing(store: Store, given: str) -> Phasing:
    """A model, a shipped workflow for people to label by, or `off`."""
    if given.lower() == "off":
        return Phasing()
    if given.lower() in shipped_names() and not find(store, "phases", given):
        return Phasing(workflow=read_workflow(Path(given)))
    found = require(store, "phases", given)
    return Phasing(workflow=Workflow.model_validate(found["workflow"]), model=found["name"])
