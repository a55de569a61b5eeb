"""Phases that were labelled elsewhere, as reviews of the cases whose names their files bear."""

import sqlite3
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any, Literal

from pydantic import Field

from casereel.cases import catalog, corrections
from casereel.cases.phase_pairs import video_name
from casereel.pipeline import finish, phasing
from casereel.schema import defaults
from casereel.schema.errors import NotFound, UsageError, clock_text
from casereel.schema.names import plain
from casereel.schema.requests import Strict
from casereel.schema.spans import Correction
from casereel.schema.workflow import Layer, Phasing, Workflow
from casereel.store import audit
from casereel.store.store import Store

_SLACK_S = 2  # a file with a row for each second can end a little after its video
_UNLABELLED_END = 0.05  # of a case. A file that leaves out more is unfinished, and does not vouch for the rest.


class Stretch(Strict):
    level: Literal["phase", "step", "outside"]
    label: str = Field(max_length=defaults.MAX_NAME_LENGTH)
    start_s: float = Field(ge=0)
    end_s: float = Field(gt=0)


class Labels(Strict):
    """One video's."""

    video: str = Field(max_length=1000, description="A case's name, or that of its only file")
    workflow: Workflow
    stretches: list[Stretch] = Field(min_length=1, max_length=100_000)


def import_labels(store: Store, labels: Labels, who: str) -> dict[str, Any]:
    with store.transaction():
        case, names = _case(store, labels.video), phasing.names_of(labels.workflow)
        whole_s = catalog.duration_s(store, case["key"])
        if (end_s := max(one.end_s for one in labels.stretches)) > whole_s + _SLACK_S:
            raise UsageError(
                f"its labels end at {clock_text(end_s)}, and the case {case['case_id']} at {clock_text(whole_s)}. "
                "Check --fps, and that the case has all its recordings."
            )
        known = phasing.of_case(case)
        if not known.workflow or set(map(plain, known.workflow.phases)) != set(map(plain, labels.workflow.phases)):
            if known.model:
                raise UsageError(f"{case['case_id']} has the model {known.model}, whose phases are other ones.")
            phasing.keep(store, case["key"], Phasing(workflow=labels.workflow))
        elif known.workflow.steps != labels.workflow.steps and labels.workflow.steps and not known.model:
            phasing.keep(store, case["key"], Phasing(workflow=labels.workflow))
        shares = []
        for level in dict.fromkeys(one.level for one in labels.stretches):
            said = _reviews([one for one in labels.stretches if one.level == level], level, names, whole_s)
            corrections.add_unless_last(store, case["key"], said, who, level)
            shares += [100 * (said[0].end_s - said[0].start_s) / whole_s] * (level != "outside")
        audit.record(store, who, "correct", case_key=case["key"])
        if case["status"] in ("done", "partial"):
            finish.finish_case(store, case["key"])
    counts = {f"{level}s": sum(one.level == level for one in labels.stretches) for level in ("phase", "step")}
    return {
        "case_id": case["case_id"],
        "status": case["status"],
        **counts,
        "reviewed_pct": round(min(shares, default=0), 1),
    }


def _case(store: Store, video: str) -> sqlite3.Row:
    if case := store.row("SELECT * FROM cases WHERE case_id = ?", video):
        return case
    rows = store.rows(
        """SELECT key, case_id, iif(count(*) = 1, name, '') FROM cases JOIN recordings ON key = case_key
           WHERE position NOT NULL GROUP BY key"""
    )
    for column in (1, 2):
        stems = ((row, row[1] if column == 1 else PurePath(row[2]).stem) for row in rows)
        if fitting := [row for row, stem in stems if stem and plain(video_name(stem)) == plain(video_name(video))]:
            if len(fitting) > 1:
                raise UsageError(f"it could be of {fitting[0][1]} or of {fitting[1][1]}. Rename one of those.")
            return catalog.case_named(store, fitting[0][1])
    raise NotFound(f"no case is named {video}. Add its recording first, or rename the file.")


def _reviews(
    stretches: Sequence[Stretch], level: Layer, names: Mapping[Layer, list[str]], whole_s: float
) -> list[Correction]:
    """The first says that what lies between the others has no label."""
    spelt = {plain(name): name for name in names.get(level, ())}
    for one in stretches:
        if plain(one.label) not in spelt or one.end_s <= one.start_s:
            raise UsageError(f"{one.label!r}, from {clock_text(one.start_s)}, is no {level} of the workflow.")
    low, high = min(one.start_s for one in stretches), max(one.end_s for one in stretches)
    slack_s = max(_UNLABELLED_END * whole_s, _SLACK_S)
    slack_s = whole_s if level == "outside" else slack_s  # whoever marks these marks them all
    low, high = 0 if low <= slack_s else low, whole_s if high >= whole_s - slack_s else high
    return [
        Correction(round(start_s, 6), round(min(end_s, whole_s), 6), label, True)
        for start_s, end_s, label in [
            (low, high, defaults.UNLABELLED),
            *((one.start_s, one.end_s, spelt[plain(one.label)]) for one in stretches if one.start_s < whole_s),
        ]
    ]
