"""What the service is doing, and why anything waits."""

import json
import time
from collections.abc import Sequence
from typing import Any

from casereel.cases.queue import WITH_MODELS
from casereel.store.store import Store

_SILENT_S = 10  # the coordinator reports every second
_MOST_CASES = 200
STATUSES = ("queued", "running", "done", "partial", "failed", "camera")


def status(store: Store, owner: str | None = None) -> dict[str, Any]:
    """With an `owner`, only the cases that came from its uploads are named."""
    with store.transaction(write=False):
        report = coordinator(store)
        counts = dict.fromkeys(STATUSES, 0)
        counts.update((row[0], row[1]) for row in store.rows("SELECT status, count(*) FROM cases GROUP BY 1"))
        ((uploading, left),) = store.rows(
            "SELECT count(*), total(size - received) FROM uploads WHERE recording IS NULL"
        )
        ((arrived,),) = store.rows("SELECT count(*) FROM batch_files WHERE NOT is_taken AND recording NOT NULL")
        keys = store.rows(
            """SELECT key FROM cases LEFT JOIN queue ON case_key = key
               WHERE (ticket OR failure NOT NULL OR status IN ('partial', 'failed')) AND (?1 IS NULL OR key IN (
                   SELECT case_key FROM batches JOIN batch_files ON batch = batches.id
                   JOIN recordings ON recordings.id = recording WHERE owner = ?1))
               ORDER BY ticket NULLS LAST, cases.rowid DESC LIMIT ?2""",
            *(owner, _MOST_CASES),
        )
        return {
            "obstacle": obstacle(store),
            "workers": report.get("workers", 0),
            "frames_per_s": report.get("frames_per_s", 0),
            "queue": store.rows("SELECT count(*) FROM queue")[0][0],
            "files_uploading": uploading,
            "bytes_to_come": int(left),
            "files_arrived": arrived,
            "counts": counts,
            "cases": progress(store, [key for (key,) in keys]),
        }


def coordinator(store: Store) -> dict[str, Any]:
    """Its last report. Empty if it has gone silent."""
    report = store.setting("coordinator") or {"at": 0}
    return report if time.time() - report["at"] < _SILENT_S else {}


def obstacle(store: Store) -> str | None:
    """What holds everything up."""
    if not (report := coordinator(store)):
        return "The coordinator is not running."
    if not report["workers"]:
        return "No worker is running."
    has_model = store.row("SELECT 1 FROM models")
    return report["outage"] or (
        None if has_model else "There is no model. An admin adds one with `casereel model add`."
    )


def lacking_model(store: Store) -> str | None:
    """What the first case that waits for a model is told."""
    first = store.rows(f"SELECT case_key FROM {WITH_MODELS} WHERE model_id IS NULL ORDER BY ticket LIMIT 1")
    return next((f"{own['case_id']}: {own['why']}" for own in progress(store, [key for (key,) in first])), None)


def progress(store: Store, keys: Sequence[str]) -> list[dict[str, Any]]:
    rows = store.rows(
        f"""SELECT case_id, status, ticket, done_pct, obstacle, queue.model, model_id, coalesce(failure, error) AS error
            FROM {WITH_MODELS} RIGHT JOIN cases ON case_key = cases.key
            JOIN json_each(?) AS wanted ON wanted.value = cases.key ORDER BY wanted.id""",
        json.dumps(keys),
    )
    general = obstacle(store)

    def why(row: Any) -> str | None:
        if not row["ticket"]:
            return row["error"]
        if row["model_id"] is not None:
            return row["obstacle"] or general
        missing, option = (f"the model {row['model']}", "") if row["model"] else ("a default model", " --default")
        return f"It waits for {missing}. An admin adds one with `casereel model add{option}`."

    return [
        {name: row[name] for name in ("case_id", "status", "done_pct")}
        | {"in_queue": bool(row["ticket"]), "why": why(row)}
        for row in rows
    ]
