"""Finishing a case: its recordings' analyses, on one clock, become its current result. Nothing is decoded."""

import json
import sqlite3
from collections.abc import Iterable, Mapping
from dataclasses import asdict, astuple

from casereel.cases import cameras, catalog, corrections, marks, queue
from casereel.cases.cameras import Camera
from casereel.cases.marks import Marks
from casereel.pipeline import phasing
from casereel.pipeline.listener import Listener
from casereel.pipeline.result import compute
from casereel.pipeline.viewing import Makings, analyses_of, makings_of, profile_of, require_fitted
from casereel.schema.defaults import NO_DETECTOR
from casereel.schema.errors import CasereelError
from casereel.schema.names import content_key
from casereel.schema.profile import Profile
from casereel.schema.spans import Correction
from casereel.store import keys
from casereel.store.store import Store
from casereel.timeline.build import RULES_VERSION


def finish_case(store: Store, key: str, profile: Profile | None = None, chosen: Mapping[str, str] = {}) -> bool:
    """`chosen` gives new analyses by recording. False, with no change, if a recording is still to be analysed."""
    while case := catalog.case(store, key):
        members = catalog.members(store, key)
        analyses = analyses_of(store, members, chosen)
        if any(position not in analyses and not member["error"] for position, member in enumerate(members)):
            return False
        errors = {position: member["error"] for position, member in enumerate(members) if position not in analyses}
        if not analyses:
            fail_case(store, key, " ".join(errors.values()))
            return True
        if not have_one_model(analyses.values()):
            raise CasereelError(f"{case['case_id']}: its recordings were analysed with different models. Use `run`.")
        makings = makings_of(store, case, profile_of(case, profile), analyses)
        if main := cameras.main_of(store, key):
            require_fitted(store, makings.profile)
            with store.transaction():
                _keep(store, key, makings)
                store.rows("UPDATE cases SET run = NULL, status = 'camera', error = NULL WHERE key = ?", key)
            finish_case(store, main["key"])
            return True
        if _publish(store, case, makings):
            return True
    return False


def finish_or_queue(store: Store, key: str) -> None:
    """After regrouping. A case that still needs its video goes back into the service's queue, if it came from there."""
    is_whole = finish_case(store, key) and not (
        (case := catalog.case(store, key)) and phasing.lacks_features(store, case)
    )
    if not is_whole and (order := queue.last_order(store, key)):
        queue.add(store, key, order)


def have_one_model(analyses: Iterable[sqlite3.Row]) -> bool:
    return (
        len({(row["model_id"], row["imgsz"], row["preprocess"], row["model"] == NO_DETECTOR) for row in analyses}) <= 1
    )


def tell_losses(store: Store, key: str, listener: Listener) -> None:
    """A line for each file that a finished case lacks part of. Unreadable files were reported as they were read."""
    run = store.row("SELECT runs.* FROM runs JOIN cases ON run = id WHERE key = ? AND cases.status = runs.status", key)
    for line in json.loads(run["losses"]) if run else []:
        if not any(problem.endswith(line) for problem in listener.problems):
            (listener.problem if run and run["status"] == "partial" else listener.note)(line)


def fail_case(store: Store, key: str, error: str) -> None:
    """A case that has a current result keeps it."""
    store.rows(
        "UPDATE cases SET status = 'failed', error = ? WHERE key = ? AND status IN ('queued', 'running', 'failed')",
        error,
        key,
    )


def _keep(store: Store, key: str, makings: Makings) -> None:
    for analysis in makings.analyses.values():
        store.rows("UPDATE recordings SET analysis = ? WHERE id = ?", analysis["key"], analysis["recording"])
    store.rows("UPDATE cases SET profile = ? WHERE key = ?", makings.profile.model_dump_json(), key)


def _publish(store: Store, case: sqlite3.Row, makings: Makings) -> bool:
    """False if another process changed the case meanwhile."""

    def state() -> tuple[Marks, list[Correction], list[Camera], phasing.Plan]:
        return (
            marks.of_case(store, case["key"]),
            corrections.with_cameras(store, case["key"]),
            cameras.of_case(store, case["key"]),
            phasing.Plan.of(store, case["key"], makings.analyses),
        )

    profile, members, first = makings.profile, makings.members, next(iter(makings.analyses.values()))
    marked, corrected, _, phases = before = state()
    content = content_key(RULES_VERSION, makings.facts, asdict(marked), list(map(astuple, corrected)), phases.facts)
    timeline_key = keys.timeline_folder(first["recording"], content)

    def current() -> sqlite3.Row | None:
        query = "SELECT id FROM runs JOIN cases ON run = id WHERE (key, timeline, model, runs.profile) = (?, ?, ?, ?)"
        return store.row(query, case["key"], timeline_key, first["model"], profile.name)

    rows = {}
    if not current():
        rows = compute(store, timeline_key, makings, marked, corrected, phases.tracks(store, case, makings.analyses))
    with store.transaction():
        if [row["id"] for row in catalog.members(store, case["key"])] != [row["id"] for row in members]:
            return False
        if not catalog.case(store, case["key"]) or state() != before or cameras.main_of(store, case["key"]):
            return False
        if same := current():
            run = same["id"]
        elif not rows:
            return False
        else:
            whose = {"case_key": case["key"], "phase_model": phases.model, "proposal": phases.proposal}
            run = store.insert("runs", rows.pop("runs")[0] | whose)
            for table, values in rows.items():
                for row in values:
                    store.insert(table, row | {"run": run})
            for row in rows["run_instruments"]:
                if row["role"] != "transition":
                    store.insert("labels", {"name": row["class_name"]}, on_conflict="IGNORE")
            if listed := [row["label"] for row in rows["run_phase_metrics"] if row["level"] == "phase"]:
                store.remember("phases", list(dict.fromkeys([*(store.setting("phases") or ()), *listed])))
        _keep(store, case["key"], makings)
        store.rows(
            "UPDATE cases SET (run, status, error) = (SELECT id, status, error FROM runs WHERE id = ?) WHERE key = ?",
            *(run, case["key"]),
        )
        marks.anchor(store, case["key"])
    return True
