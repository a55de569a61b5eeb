"""Finishing a case: its recordings' analyses, on one clock, become its current result. Nothing is decoded."""

import json
import sqlite3
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np

from casereel.cases import catalog, regroup
from casereel.pipeline.listener import Listener
from casereel.schema import defaults
from casereel.schema.boxes import Flags, Floats
from casereel.schema.errors import CasereelError, clock_text
from casereel.schema.names import content_key
from casereel.schema.profile import ClassRule, Profile
from casereel.store import keys
from casereel.store.parquet import get_table, put_table
from casereel.store.store import Store
from casereel.timeline.build import RULES_VERSION, build_timeline
from casereel.timeline.clock import Clock
from casereel.timeline.evidence import Sightings


@dataclass(frozen=True, kw_only=True)
class _Joined:
    """A case's analyses end to end."""

    clock: Clock
    inferred: Flags
    sightings: Sightings
    parts: list[dict[str, object]]
    duration_s: float
    losses: list[str]
    breaks_off: bool  # a recording is cut short, and does not say by how much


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
        if len({(row["model_id"], row["imgsz"]) for row in analyses.values()}) > 1:
            raise CasereelError(f"{case['case_id']}: its recordings were analysed with different models. Use `run`.")
        if _publish(store, case, members, analyses, regroup.missing_chapters(store, members) | errors, profile):
            return True
    return False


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
    content = content_key(
        RULES_VERSION,
        [row["key"] for row in analyses.values()],
        sorted(holes.items()),
        [asdict(rule) for rule in rules],
        profile.timeline.model_dump(),
    )
    timeline_key = keys.timeline_folder(first["recording"], content)

    def current() -> sqlite3.Row | None:
        query = "SELECT id FROM runs JOIN cases ON run = id WHERE (key, timeline, model, runs.profile) = (?, ?, ?, ?)"
        return store.row(query, case["key"], timeline_key, first["model"], profile.name)

    rows = {} if current() else _compute(store, timeline_key, members, analyses, holes, profile, rules)
    with store.transaction():
        if [row["id"] for row in catalog.members(store, case["key"])] != [row["id"] for row in members]:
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
        for analysis in analyses.values():
            store.rows("UPDATE recordings SET analysis = ? WHERE id = ?", analysis["key"], analysis["recording"])
        store.rows(
            "UPDATE cases SET (run, status, error) = (SELECT id, status, error FROM runs WHERE id = ?), profile = ? "
            "WHERE key = ?",
            *(run, profile.model_dump_json(), case["key"]),
        )
    return True


def _compute(
    store: Store,
    timeline_key: str,
    members: Sequence[sqlite3.Row],
    analyses: Mapping[int, sqlite3.Row],
    holes: Mapping[int, str],
    profile: Profile,
    rules: Sequence[ClassRule],
) -> dict[str, list[dict[str, object]]]:
    """Write the timeline's objects, and return the catalog's rows for it, by table."""
    started = time.perf_counter()
    joined = _join(store, members, analyses, holes, [rule.name for rule in rules])
    timeline = build_timeline(joined.clock, joined.inferred, joined.sightings, rules, profile.timeline)
    put_table(store.objects, keys.timeline(timeline_key, "frames"), timeline.frames)
    put_table(store.objects, keys.timeline(timeline_key, "bouts"), timeline.bouts)

    def shared(column: str) -> object:
        values = list(dict.fromkeys(row[column] for row in analyses.values() if row[column] is not None))
        return "+".join(values) if len(values) > 1 and column in ("device", "precision") else next(iter(values), None)

    missing_s = max(round(joined.duration_s - float(joined.clock.length_s.sum()), 3), 0.0) + 0.0
    is_partial = bool(holes) or joined.breaks_off or missing_s > defaults.PARTIAL_MISSING_SHARE * joined.duration_s
    run: dict[str, object] = {
        "timeline": timeline_key,
        "status": "partial" if is_partial else "done",
        "error": " ".join([*holes.values(), *joined.losses]) if is_partial else None,
        "losses": json.dumps([*holes.values(), *joined.losses]),
        "profile": profile.name,
        "profile_settings": profile.model_dump_json(exclude={"name", "file"}, exclude_none=True),
        **{name: shared(name) for name in ("model", "model_id", "versions", "imgsz")},
        **{name: shared(name) for name in ("device", "precision", "precision_check")},
        "every_frame": all(row["every_frame"] for row in analyses.values()),
        "detect_s": sum(row["detect_s"] or 0 for row in analyses.values()) or None,
        "smooth_s": round(time.perf_counter() - started, 3),
        "duration_s": joined.duration_s,
        "missing_s": missing_s,
        "frame_count": len(joined.clock),
        "inferred_count": int(joined.inferred.sum()),
    }
    return {
        "runs": [run | asdict(timeline.metrics)],
        "run_parts": joined.parts,
        "run_thresholds": [{"class_name": rule.name, "threshold": rule.threshold} for rule in rules],
        "run_instruments": [asdict(instrument) for instrument in timeline.instruments],
    }


def _join(
    store: Store,
    members: Sequence[sqlite3.Row],
    analyses: Mapping[int, sqlite3.Row],
    holes: Mapping[int, str],
    classes: list[str],
) -> _Joined:
    frame_columns, box_columns, parts, losses = [], [], [], []
    first_frame, offset_s, breaks_off = 0, 0.0, False
    for position, analysis in analyses.items():
        frames = get_table(store.objects, keys.analysed(analysis["recording"], analysis["key"], "frames"))
        start_s, end_s, inferred = (frames[name].to_numpy() for name in ("start_s", "end_s", "inferred"))
        after_hole = (np.arange(len(frames)) == 0) & (position in holes or position - 1 in holes.keys() - analyses)
        frame_columns.append([(start_s + offset_s).round(6), (end_s + offset_s).round(6), inferred, after_hole])

        key = keys.analysed(analysis["recording"], analysis["key"], "detections")
        boxes = get_table(store.objects, key, ["frame_index", "class_name", "confidence"])
        names = boxes["class_name"].combine_chunks()
        class_index = np.array([classes.index(name) for name in names.dictionary.to_pylist()], np.int64)
        frame = boxes["frame_index"].to_numpy() + first_frame
        box_columns.append([frame, class_index[names.indices.to_numpy()], boxes["confidence"].to_numpy()])

        losses += [f"{members[position]['name']}: {loss}" for loss in _losses(analysis, start_s, end_s)]
        breaks_off |= bool(analysis["damage"] and analysis["duration_s"] - end_s[-1] < 1e-5)
        parts.append({"analysis": analysis["key"], "first_frame": first_frame, "offset_s": offset_s})
        first_frame, offset_s = first_frame + len(frames), round(offset_s + analysis["duration_s"], 6)

    start_s, end_s, inferred, after_loss = map(np.concatenate, zip(*frame_columns, strict=True))
    after_loss[1:] |= start_s[1:] - end_s[:-1] > 1e-5
    frame, class_index, confidence = map(np.concatenate, zip(*box_columns, strict=True))
    return _Joined(
        clock=Clock(start_s=start_s, end_s=end_s, after_loss=after_loss),
        inferred=inferred,
        sightings=Sightings(frame=frame, class_index=class_index, confidence=confidence),
        parts=parts,
        duration_s=offset_s,
        losses=losses,
        breaks_off=breaks_off,
    )


def _losses(analysis: sqlite3.Row, start_s: Floats, end_s: Floats) -> list[str]:
    """One sentence on what a recording lacks, or none."""
    gaps_s = start_s - np.append(0, end_s[:-1])
    causes = [analysis["damage"]] if analysis["damage"] else []
    if (lost_s := gaps_s.sum() + (0 if causes else analysis["duration_s"] - end_s[-1])) > 0.001:
        first_s = np.append(0, end_s)[np.append(gaps_s > 1e-5, True).argmax()]
        fate = "cannot be read" if analysis["model_id"] else "has no rows"
        causes.insert(0, f"{clock_text(lost_s)} of it {fate}, first at {clock_text(first_s)}")
    advice = "Copy it from the camera again." if analysis["model_id"] else "An empty frame needs a row with its time."
    return [f"{', and '.join(causes)}. {advice}"] if causes else []
