"""Finishing a case: its recordings' analyses, on one clock, become its current result. Nothing is decoded."""

import json
import sqlite3
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict

from casereel.cases import catalog, marks, queue, regroup
from casereel.pipeline.listener import Listener
from casereel.pipeline.result import Makings, compute
from casereel.schema.errors import CasereelError
from casereel.schema.names import content_key
from casereel.schema.profile import Profile
from casereel.store import keys
from casereel.store.store import Store
from casereel.timeline.build import RULES_VERSION


def profile_of(case: sqlite3.Row, given: Profile | None) -> Profile:
    """Without a new one, a case keeps its last profile."""
    return given or (Profile.model_validate_json(case["profile"]) if case["profile"] else Profile())


def analyses_of(store: Store, members: Sequence[sqlite3.Row], chosen: Mapping[str, str]) -> dict[int, sqlite3.Row]:
    """By position in the case. A recording that has not been analysed has none."""
    query = "SELECT * FROM analyses WHERE key = ?"
    rows = (store.row(query, chosen.get(member["id"], member["analysis"])) for member in members)
    return {position: row for position, row in enumerate(rows) if row}


def classes_of(analyses: Iterable[sqlite3.Row]) -> list[str]:
    return list(dict.fromkeys(name for row in analyses for name in json.loads(row["classes"])))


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
        if _publish(store, case, members, analyses, regroup.missing_chapters(store, members) | errors, profile):
            return True
    return False


def finish_or_queue(store: Store, key: str) -> None:
    """After regrouping. A case that still needs detection goes back into the service's queue, if it came from there."""
    if not finish_case(store, key) and (order := queue.last_order(store, key)):
        queue.add(store, key, order)


def have_one_model(analyses: Iterable[sqlite3.Row]) -> bool:
    return len({(row["model_id"], row["imgsz"]) for row in analyses}) <= 1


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


def _publish(
    store: Store,
    case: sqlite3.Row,
    members: Sequence[sqlite3.Row],
    analyses: Mapping[int, sqlite3.Row],
    holes: Mapping[int, str],
    given: Profile | None,
) -> bool:
    """False if another process changed the case meanwhile. `holes` are absent recordings, of unknown length."""
    profile = profile_of(case, given)
    rules = profile.rules(classes_of(analyses.values()))
    first = next(iter(analyses.values()))
    marked = marks.of_case(store, case["key"])
    content = content_key(
        RULES_VERSION,
        [row["key"] for row in analyses.values()],
        sorted(holes.items()),
        [asdict(rule) for rule in rules],
        profile.timeline.model_dump(),
        asdict(marked),
    )
    timeline_key = keys.timeline_folder(first["recording"], content)

    def current() -> sqlite3.Row | None:
        query = "SELECT id FROM runs JOIN cases ON run = id WHERE (key, timeline, model, runs.profile) = (?, ?, ?, ?)"
        return store.row(query, case["key"], timeline_key, first["model"], profile.name)

    makings = Makings(members=members, analyses=analyses, holes=holes, profile=profile, rules=rules, marks=marked)
    rows = {} if current() else compute(store, timeline_key, makings)
    with store.transaction():
        if [row["id"] for row in catalog.members(store, case["key"])] != [row["id"] for row in members]:
            return False
        if marks.of_case(store, case["key"]) != marked:
            return False
        if same := current():
            run = same["id"]
        elif not rows:
            return False
        else:
            run = store.insert("runs", rows.pop("runs")[0] | {"case_key": case["key"]})
            for table, values in rows.items():
                for row in values:
                    store.insert(table, row | {"run": run})
            for rule in rules:
                if rule.role != "transition":
                    store.insert("labels", {"name": rule.label}, on_conflict="IGNORE")
        for analysis in analyses.values():
            store.rows("UPDATE recordings SET analysis = ? WHERE id = ?", analysis["key"], analysis["recording"])
        store.rows(
            "UPDATE cases SET (run, status, error) = (SELECT id, status, error FROM runs WHERE id = ?), profile = ? "
            "WHERE key = ?",
            *(run, profile.model_dump_json(), case["key"]),
        )
        marks.anchor(store, case["key"])
    return True
