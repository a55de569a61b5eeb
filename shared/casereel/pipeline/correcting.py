"""Correcting a case's timeline. Each edit finishes the case again."""

from collections.abc import Sequence
from sqlite3 import Row
from typing import Any, Literal

from pydantic import Field

from casereel.cases import catalog, corrections
from casereel.pipeline import finish, phasing
from casereel.query import timelines
from casereel.schema import defaults
from casereel.schema.errors import UsageError, clock_text
from casereel.schema.names import plain
from casereel.schema.requests import Strict
from casereel.schema.spans import Correction, Span
from casereel.schema.workflow import Layer
from casereel.store import audit
from casereel.store.store import Store


class Edit(Strict):
    """Splitting a bout is relabelling a part of it, and merging is giving it its neighbour's label."""

    action: Literal["relabel", "review", "undo", "redo"]
    span: Span = Span()
    label: str | None = Field(default=None, max_length=defaults.MAX_NAME_LENGTH)
    level: Literal["instrument", "phase", "step", "outside"] = "instrument"
    spent_s: float = Field(default=0, ge=0, le=86_400, description="On the phases, since the last edit")


def edit(store: Store, case_id: str, wish: Edit, who: str) -> str:
    with store.transaction():
        case = _finished(store, case_id)
        if wish.action in ("undo", "redo"):
            corrections.step(store, case["key"], wish.level, back=wish.action == "undo")
        else:
            corrections.add(store, case["key"], _corrections(store, case, wish), who, wish.level)
        if wish.spent_s and wish.level != "instrument":
            change = "UPDATE recordings SET review_s = ifnull(review_s, 0) + ? WHERE (case_key, position) = (?, 0)"
            store.rows(change, wish.spent_s, case["key"])
        return _refinished(store, case, who)


def review(store: Store, case_id: str, truth: Sequence[Correction], who: str) -> str:
    """A timeline that was labelled elsewhere."""
    with store.transaction():
        case = _finished(store, case_id)
        corrections.add_unless_last(store, case["key"], truth, who)
        return _refinished(store, case, who)


def state(store: Store, key: str) -> dict[str, Any]:
    """What the page needs to show an edit."""
    (case,) = store.rows(
        "SELECT cases.*, corrected_pct, reviewed_pct FROM cases JOIN runs ON id = run WHERE key = ?", key
    )
    levels = {level: _level(store, case, level, labels) for level, labels in _labels(store, case).items()}
    return {name: case[name] for name in ("corrected_pct", "reviewed_pct")} | {"levels": levels}


def _level(store: Store, case: Row, level: Layer, labels: list[str]) -> dict[str, Any]:
    reviewed: list[list[float]] = []
    names = () if level == "instrument" else labels
    said = (own for own in corrections.of_case(store, case["key"], level, names) if own.is_reviewed)
    for one in sorted(said, key=lambda own: own.start_s):
        if reviewed and one.start_s <= reviewed[-1][1] + 0.001:
            reviewed[-1][1] = max(reviewed[-1][1], one.end_s)
        else:
            reviewed.append([one.start_s, one.end_s])
    bouts = [
        {name: own.get(name) for name in ("label", "start_s", "end_s", "corrected", "reviewed", "camera")}
        | {"is_swap": bool(own.get("swapped_from"))}
        for own in _bouts(store, case, level)
    ]
    doubts = store.rows("SELECT start_s, end_s FROM run_doubts WHERE (run, level) = (?, ?)", case["run"], level)
    found = {"labels": labels, "bouts": bouts, "reviewed": reviewed, "doubts": list(map(list, doubts))}
    return found | corrections.can_step(store, case["key"], level)


def _labels(store: Store, case: Row) -> dict[Layer, list[str]]:
    """For each level that it has."""
    query = "SELECT class_name FROM run_instruments WHERE run = ? AND role IN ('instrument', 'assisting')"
    found: dict[Layer, list[str]] = {}
    if store.row("SELECT 1 FROM runs WHERE id = ? AND model != ?", case["run"], defaults.NO_DETECTOR):
        found["instrument"] = [*sorted(name for (name,) in store.rows(query, case["run"])), defaults.TRANSITION]
    found |= phasing.names_of(phasing.of_case(case).workflow)
    return {level: [*names, defaults.UNLABELLED] for level, names in found.items()}


def _bouts(store: Store, case: Row, level: Layer) -> list[dict[str, Any]]:
    if level == "instrument":
        return timelines.table_of(store, case["run"], "bouts")
    return timelines.phases_of(store, case["run"], level)


def _finished(store: Store, case_id: str) -> Row:
    if (case := catalog.case_named(store, case_id))["status"] not in ("done", "partial"):
        raise UsageError(f"{case_id}: its status is {case['status']}, so it has no timeline to correct.")
    return case


def _refinished(store: Store, case: Row, who: str) -> str:
    finish.finish_case(store, case["key"])
    audit.record(store, who, "correct", case_key=case["key"])
    return case["key"]


def _corrections(store: Store, case: Row, wish: Edit) -> list[Correction]:
    """A review keeps the labels as they are now, or a later analysis would change what was vouched for."""
    if wish.level not in (levels := _labels(store, case)):
        advice = "`run --phases` or `import phases` gives it a workflow." if len(levels) < 2 else "Give --level."
        raise UsageError(f"{case['case_id']}: it has the levels {', '.join(levels)}, and not {wish.level}. {advice}")
    low, high = wish.span.low, wish.span.high
    within = [
        Correction(max(own["start_s"], low), min(own["end_s"], high), own["label"], True)
        for own in _bouts(store, case, wish.level)
        if own["start_s"] < high - 0.0005 and own["end_s"] > low + 0.0005
    ]
    if not within:
        raise UsageError(f"{case['case_id']}: it has no frame from {clock_text(low)}.")
    if wish.action == "review":
        return within
    if "span" not in wish.model_fields_set or not wish.label:
        raise UsageError("Relabelling takes a span and a label.")
    known = {plain(name): name for name in levels[wish.level]}
    if not (label := known.get(plain(wish.label))):
        raise UsageError(f"{case['case_id']}: its labels are {', '.join(known.values())}, and not {wish.label!r}.")
    return [Correction(low, within[-1].end_s, label)]
