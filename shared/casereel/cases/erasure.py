"""Erasing a case, and the rules that remove things by age."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from casereel.cases import cameras, catalog, queue, sheets, uploads
from casereel.schema import defaults
from casereel.schema.errors import Outage
from casereel.store import audit, garbage, keys
from casereel.store.store import RUN_TABLES, Store

_DAY_S = 24 * 3600
_OF_CASE = "(SELECT id FROM recordings WHERE case_key = ?1)"
_ELSEWHERE = (
    "the original files, on cards and computers",
    "exports, reports, clips and saved query results",
    "the department's case sheet",
    "backups, until each is made again or deleted",
    "frames that were exported for labelling, and their copies in CVAT",
    "models that were trained on it",
)


@dataclass(frozen=True, kw_only=True)
class Erased:
    case_id: str
    recordings: list[str]
    pending: str | None  # why its objects are not gone yet. The coordinator removes them as soon as it can.
    out_of_reach: list[str]


def work_lock(key: str) -> str:
    """Held for as long as any task of the case may write."""
    return f"case-{key}"


def erase(store: Store, case_id: str, who: str) -> Erased:
    is_outside = store.row("SELECT 1 FROM outside_cases WHERE name = ?", case_id)
    if is_outside and not store.row("SELECT 1 FROM cases WHERE case_id = ?", case_id):
        with store.transaction():
            _ = store.objects
            audit.redact(store, [case_id])
            _delete_labels(store, [case_id])
            audit.record(store, who, "erase")
        return Erased(case_id=case_id, recordings=["its stills"], pending=_tidied(store), out_of_reach=[*_ELSEWHERE])
    key = catalog.case_named(store, case_id)["key"]
    _ = store.objects  # fails before any change if they cannot be reached from here
    cameras.require_free(store, key)
    others = [own.case_key for own in cameras.of_case(store, key) if own.case_key]
    names = [row["case_id"] for other in others if (row := catalog.case(store, other))]
    # Its cameras go first, with the results that they are part of. If that is broken off, the case is still there.
    store.rows("UPDATE cases SET run = NULL, status = 'queued' WHERE key = ? AND ?", key, bool(others))
    parts = [_erase(store, other, name, who) for other, name in zip(others, names, strict=True)]
    parts.append(whole := _erase(store, key, case_id, who))
    recordings = [name for part in parts for name in part.recordings]
    out_of_reach = [text for part in parts for text in part.out_of_reach]
    return replace(whole, recordings=recordings, out_of_reach=[*out_of_reach, *_ELSEWHERE])


def _erase(store: Store, key: str, case_id: str, who: str) -> Erased:
    queue.cancel(store, key)
    busy = f"{case_id}: its analysis is cancelled, but has not stopped yet. Nothing was erased. Try again."
    with store.lock(work_lock(key), timeout_s=90, busy=busy), store.transaction():
        case = catalog.case_named(store, case_id)
        recordings = store.rows("SELECT * FROM recordings WHERE case_key = ? ORDER BY position", key)
        files = [row[0] for row in store.rows(f"SELECT name FROM batch_files WHERE recording IN {_OF_CASE}", key)]
        files += [row["name"] for row in recordings]
        names = [case["case_id"], *(name for row in recordings for name in (row["id"], *json.loads(row["case_names"])))]
        audit.redact(store, [*names, *files, *(PurePath(name).stem for name in files)])
        sheets.forget(store, [*names, *files])
        _delete(store, key, [row["id"] for row in recordings])
        _delete_labels(store, names)
        audit.record(store, who, "erase", case_key=key)
    (store.folder / "locks" / work_lock(key)).unlink(missing_ok=True)
    originals = [f"the original {row['path'].decode(errors='replace')}" for row in recordings if row["path"]]
    return Erased(
        case_id=case["case_id"],
        recordings=[row["name"] for row in recordings],
        pending=_tidied(store),
        out_of_reach=originals,
    )


def tidy(store: Store, *, timeout_s: float = 0) -> None:
    """Remove the objects that were given up, and then any trace of an erased case from the catalog's files."""
    erasures = store.setting("erasures")
    garbage.sweep(store, timeout_s=timeout_s)
    if erasures != store.setting("erasures_scrubbed"):
        store.scrub()
        store.remember("erasures_scrubbed", erasures)


def apply_age_rules(store: Store, now: float | None = None) -> None:
    """Clear abandoned uploads, and drop the video of finished cases that is older than the retention rule allows."""
    now = now or time.time()
    stale = now - defaults.ABANDONED_DAYS * _DAY_S
    for (upload_id,) in store.rows("SELECT id FROM uploads WHERE recording IS NULL AND touched_at < ?", stale):
        uploads.abandon(store, upload_id)
    store.rows(
        "DELETE FROM batches WHERE declared_at < ? AND id NOT IN (SELECT batch FROM batch_files WHERE NOT is_taken)",
        stale,
    )
    if (days := store.setting("retention_days")) is None:
        return
    with store.transaction():
        for recording_id, key in store.rows(
            """SELECT recording, key FROM uploads
               JOIN recordings ON recordings.id = recording JOIN cases ON key = case_key
               WHERE is_kept AND touched_at < ? AND status IN ('done', 'partial')
               AND key NOT IN (SELECT case_key FROM queue)
               AND recording NOT IN (SELECT recording FROM batch_files WHERE NOT is_taken AND recording NOT NULL)""",
            now - days * _DAY_S,
        ):
            uploads.drop_video(store, recording_id)
            audit.record(store, "retention", "drop video", case_key=key)


def set_retention(store: Store, days: int | None, who: str) -> None:
    with store.transaction():
        store.remember("retention_days", days)
        audit.record(store, who, "set retention", detail="off" if days is None else f"{days} days")


def _delete(store: Store, key: str, recording_ids: Sequence[str]) -> None:
    store.rows("PRAGMA defer_foreign_keys = ON")
    # After a split, another case's earlier results can hold these recordings too.
    runs = store.rows(
        f"""SELECT id, timeline, proposal FROM runs WHERE case_key = ?1 OR id IN (
                SELECT run FROM (SELECT run, analysis FROM run_parts UNION SELECT run, analysis FROM run_cameras)
                JOIN analyses ON key = analysis WHERE recording IN {_OF_CASE})""",
        key,
    )
    for run, *_ in runs:
        for table in RUN_TABLES:
            store.rows(f"DELETE FROM {table} WHERE run = ?", run)
        store.rows("DELETE FROM runs WHERE id = ?", run)
    for folder in {folder for _, *own in runs for folder in own if folder}:
        if not store.row("SELECT 1 FROM runs WHERE ? IN (timeline, proposal)", folder):
            garbage.add(store, folder)
    for recording_id in recording_ids:
        uploads.drop_video(store, recording_id)
        garbage.add(store, keys.recording(recording_id))
    for table in ("batch_files", "files", "analyses"):
        store.rows(f"DELETE FROM {table} WHERE recording IN {_OF_CASE}", key)
    store.rows("DELETE FROM recordings WHERE case_key = ?", key)
    store.rows("DELETE FROM cameras WHERE case_key = ?", key)
    store.rows("DELETE FROM cases WHERE key = ?", key)


def _delete_labels(store: Store, names: Sequence[str]) -> None:
    """A recording's labelled frames go with its row. Stills that were brought in are known by their case's name."""
    query = "DELETE FROM outside_cases WHERE name IN (SELECT value FROM json_each(?)) RETURNING folder"
    for (folder,) in store.rows(query, json.dumps(names)):
        garbage.add(store, folder)
    garbage.add(store, keys.UNFINISHED_TRAININGS)
    store.remember("erasures", (store.setting("erasures") or 0) + 1)


def _tidied(store: Store) -> str | None:
    """Why the objects are not gone yet."""
    try:
        tidy(store, timeout_s=10)
    except Outage as error:
        return str(error)
    return None
