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
from casereel.schema.workflow import LEVELS, Phasing, Workflow
from casereel.store import audit
from casereel.store.store import Store

_SLACK_S = 2  # a file with a row for each second can end a little after its video
_UNLABELLED_END = 0.05  # of a case. A file that leaves out more is unfinished, and does not vouch for the rest.


class Stretch(Strict):
    level: Literal["phase", "step", "outside"]
    label: str = Field(max_length=defaults.MAX_NAME_LENGTH)
    start_s: float = Field(ge=0)
    end_s: float = Field(gt=0)
    place: str = Field(default="a stretch", max_length=200, description="For messages")


class Labels(Strict):
    """One video's."""

    video: str = Field(max_length=1000, description="A case's name, or that of its only file")
    workflow: Workflow
    is_workflow_guessed: bool = Field(default=False, description="It is used only for a case that has none")
    is_partial: bool = Field(default=False, description="It may cover under half of the case")
    stretches: list[Stretch] = Field(min_length=1, max_length=100_000)


def import_labels(store: Store, labels: Labels, who: str) -> dict[str, Any]:
    with store.transaction():
        case = _case(store, labels.video)
        whole_s, stretches = catalog.duration_s(store, case["key"]), _spelt(labels, _workflow(store, case, labels))
        covered = _covered(stretches, whole_s, labels, case["case_id"])
        for level in dict.fromkeys(one.level for one in stretches):
            # The first says that what lies between the others has no label. Whoever marks the outside marks all of it.
            said = [(*((0.0, whole_s) if level == "outside" else covered), str(defaults.UNLABELLED))]
            said += [(one.start_s, one.end_s, one.label) for one in stretches if one.level == level]
            reviews = [
                Correction(round(a, 6), round(min(b, whole_s), 6), name, True) for a, b, name in said if a < whole_s
            ]
            corrections.add_unless_last(store, case["key"], reviews, who, level)
        audit.record(store, who, "correct", case_key=case["key"])
        if case["status"] in ("done", "partial"):
            finish.finish_case(store, case["key"])
    counts = {f"{level}s": sum(one.level == level for one in stretches) for level in LEVELS}
    share = {"reviewed_pct": round(100 * (min(covered[1], whole_s) - covered[0]) / whole_s, 1)}
    return {"case_id": case["case_id"], "status": case["status"]} | counts | share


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


def _workflow(store: Store, case: sqlite3.Row, labels: Labels) -> Workflow:
    """The case's own, unless it has none or another was asked for. A model's stays, if it has the same phases."""
    known = phasing.of_case(case)
    if known.workflow and (labels.is_workflow_guessed or known.model):
        if not labels.is_workflow_guessed and known.workflow.kind != labels.workflow.kind:
            raise UsageError(f"{case['case_id']} has the model {known.model}, whose phases are other ones.")
        return known.workflow
    phasing.keep(store, case["key"], Phasing(workflow=labels.workflow))
    return labels.workflow


def _spelt(labels: Labels, workflow: Workflow) -> list[Stretch]:
    spellings: dict[str, Mapping[str, str | None]] = {level: workflow.spellings(level) for level in LEVELS}
    spellings["outside"] = {plain(defaults.OUTSIDE): defaults.OUTSIDE}
    found = []
    for one in labels.stretches:
        if not (name := spellings[one.level].get(plain(one.label))):
            names = ", ".join(dict.fromkeys(filter(None, spellings[one.level].values())))[:300] or "it has none"
            raise UsageError(f"{one.place}: {one.label!r} is none of the case's {one.level}s: {names}.")
        if one.end_s <= one.start_s:
            raise UsageError(f"{one.place}: it must end after it starts.")
        found.append(one.model_copy(update={"label": name}))
    return found


def _covered(stretches: Sequence[Stretch], whole_s: float, labels: Labels, case_id: str) -> tuple[float, float]:
    """What the file vouches for."""
    low, high = min(one.start_s for one in stretches), max(one.end_s for one in stretches)
    lengths = f"its labels run from {clock_text(low)} to {clock_text(high)}, and {case_id} lasts {clock_text(whole_s)}."
    if high > whole_s + _SLACK_S or low >= whole_s:
        raise UsageError(f"{lengths} Check --fps, and that the case has all its recordings.")
    if high - low < whole_s / 2 and not labels.is_partial:
        raise UsageError(f"{lengths} Check its times and --fps. If it labels only a part, add --partial.")
    slack_s = max(_UNLABELLED_END * whole_s, _SLACK_S)
    return 0 if low <= slack_s else low, whole_s if high >= whole_s - slack_s else high
