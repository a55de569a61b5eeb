"""The views."""

import json
import re
from typing import TYPE_CHECKING, Any

from casereel.query.relations import CURRENT, CatalogView, ObjectView, columns_of, parse_columns
from casereel.schema import defaults
from casereel.schema.metrics import CaseMetrics, InstrumentMetrics, Motion, PhaseMetrics
from casereel.store.store import Store

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_OWN = "FROM recordings WHERE case_key = key AND position NOT NULL"
_START = f"""(SELECT total(duration_s) {_OWN} AND position < (
                  SELECT position FROM recordings WHERE id = ifnull(own.copy_of, own.id)))"""

_PHASES = "FROM run_phase_metrics WHERE (run, level) = (runs.id, 'phase')"
CASES = CatalogView(
    parse_columns(
        """case_id VARCHAR; status VARCHAR; error VARCHAR; duration_s DOUBLE; missing_s DOUBLE; frame_count BIGINT;
           width BIGINT; height BIGINT; window_start_s DOUBLE; window_end_s DOUBLE"""
    ),
    f"""(SELECT case_id, cases.status, cases.error, missing_s, frame_count, sheet, window_start_s, window_end_s,
                coalesce(recorded_s, (SELECT sum(duration_s) {_OWN})) AS duration_s,
                (SELECT width {_OWN} AND width ORDER BY position) AS width,
                (SELECT height {_OWN} AND height ORDER BY position) AS height
         FROM cases LEFT JOIN runs ON runs.id = cases.run ORDER BY case_id)""",
    has_sheet=True,
)
RECORDINGS = CatalogView(
    parse_columns(
        """case_id VARCHAR; position BIGINT; name VARCHAR; recording_id VARCHAR; size_bytes BIGINT;
           start_s DOUBLE; duration_s DOUBLE; started_at TIMESTAMP; error VARCHAR; has_video BOOL"""
    ),
    """(SELECT case_id, position + 1 AS position, name, id AS recording_id, size AS size_bytes, offset_s AS start_s,
               duration_s, datetime(started_at, 'unixepoch') AS started_at, recordings.error,
               EXISTS (SELECT 1 FROM uploads WHERE recording = recordings.id AND is_kept) AS has_video
        FROM cases JOIN recordings ON case_key = key LEFT JOIN run_parts USING (run, analysis)
        WHERE position NOT NULL ORDER BY case_id, position)""",
)
CASE_METRICS = CatalogView(
    parse_columns("case_id VARCHAR; model VARCHAR; profile VARCHAR; duration_s DOUBLE")
    | columns_of(CaseMetrics)
    | parse_columns("phase_model VARCHAR; phases_reviewed BOOL; phase_review_s DOUBLE"),
    f"""(SELECT case_id, sheet, runs.*, (SELECT reviewed {_PHASES}) AS phases_reviewed,
                (SELECT json_group_object(label, duration_s) {_PHASES}) AS phase_seconds,
                (SELECT sum(review_s) FROM recordings WHERE case_key = key) AS phase_review_s
         FROM {CURRENT} WHERE cases.status = 'done' ORDER BY case_id)""",
    has_sheet=True,
    has_phases=True,
)
PHASES = CatalogView(
    parse_columns(
        "case_id VARCHAR; level VARCHAR; label VARCHAR; start_s DOUBLE; end_s DOUBLE; reviewed BOOL; confidence DOUBLE"
    ),
    f"""(SELECT * FROM cases JOIN run_phases USING (run) WHERE level != 'outside' AND label != '{defaults.UNLABELLED}'
         ORDER BY case_id, level, start_s)""",
)
PHASE_METRICS = CatalogView(
    {"case_id": "VARCHAR", "phase_model": "VARCHAR"} | columns_of(PhaseMetrics),
    f"""(SELECT case_id, phase_model, own.* FROM {CURRENT} JOIN run_phase_metrics AS own USING (run)
         WHERE cases.status = 'done' ORDER BY case_id, level, place)""",
)
SEGMENT_METRICS = CatalogView(
    parse_columns("case_id VARCHAR; segment VARCHAR; start_s DOUBLE; end_s DOUBLE; duration_s DOUBLE")
    | columns_of(CaseMetrics),
    f"""(SELECT *, round(end_s - start_s, 6) AS duration_s,
                {", ".join(f"metrics ->> '{name}' AS {name}" for name in columns_of(CaseMetrics))}
         FROM cases JOIN run_segments USING (run) WHERE status = 'done' ORDER BY case_id, start_s)""",
    has_sheet=True,
)
MOTION = CatalogView(
    {"case_id": "VARCHAR"} | columns_of(Motion),
    """(SELECT * FROM cases JOIN run_motion USING (run) WHERE status = 'done'
        ORDER BY case_id, class_name, length(point), point)""",
)
INSTRUMENT_METRICS = CatalogView(
    {"case_id": "VARCHAR"} | columns_of(InstrumentMetrics),
    "(SELECT * FROM cases JOIN run_instruments USING (run) WHERE status = 'done' ORDER BY case_id, class_name)",
)

VIEWS: dict[str, CatalogView | ObjectView] = {
    "cases": CASES,
    "recordings": RECORDINGS,
    "frames": ObjectView(
        "frames",
        """SELECT case_id, frame_index, time_s, inferred, raw_label, label, confidence,
                  camera, uncorrected_label, reviewed FROM {}""",
    ),
    "detections": ObjectView(
        "detections",
        """SELECT case_id, source AS camera, frame_index + first_frame AS frame_index,
                   round_even((time_s * rate + offset_s) * 1e6, 0) / 1e6 AS time_s, class_name, confidence,
                   confidence >= thresholds[class_name] AS counted, x1, y1, x2, y2, keypoints
            FROM {}""",
    ),
    "bouts": ObjectView("bouts", "SELECT case_id, label, start_s, end_s, camera, corrected, reviewed FROM {}"),
    "swaps": ObjectView(
        "bouts",
        """SELECT case_id, start_s AS time_s, swapped_from AS from_label, label AS to_label, gap_s
           FROM {} WHERE swapped_from NOT NULL""",
    ),
    "case_metrics": CASE_METRICS,
    "instrument_metrics": INSTRUMENT_METRICS,
    "segment_metrics": SEGMENT_METRICS,
    "motion": MOTION,
    "phases": PHASES,
    "phase_metrics": PHASE_METRICS,
    "phase_instruments": CatalogView(
        parse_columns(
            "case_id VARCHAR; level VARCHAR; label VARCHAR; reviewed BOOL; class_name VARCHAR; active_s DOUBLE"
        ),
        """(SELECT case_id, level, label, reviewed, used.key AS class_name, value AS active_s
            FROM cases JOIN run_phase_metrics USING (run), json_each(instruments) AS used
            WHERE status = 'done' ORDER BY case_id, level, place, class_name)""",
    ),
    "corrections": CatalogView(
        parse_columns(
            """case_id VARCHAR; recording_id VARCHAR; start_s DOUBLE; end_s DOUBLE; label VARCHAR; reviewed BOOL;
               level VARCHAR; author VARCHAR; made_at TIMESTAMP"""
        ),
        f"""(SELECT case_id, recording AS recording_id, level, label, is_reviewed AS reviewed, author, at AS made_at,
                    round(start_s + {_START}, 6) AS start_s, round(end_s + {_START}, 6) AS end_s
             FROM corrections JOIN recordings AS own ON own.id = recording JOIN cases ON key = case_key
             WHERE NOT is_undone ORDER BY corrections.id)""",
    ),
    "runs": CatalogView(
        parse_columns(
            """case_id VARCHAR; run_id BIGINT; is_current BOOL; finished_at TIMESTAMP; status VARCHAR; error VARCHAR;
               model VARCHAR; model_id VARCHAR; profile VARCHAR; profile_settings VARCHAR; versions VARCHAR;
               imgsz BIGINT; every_frame BOOL; device VARCHAR; precision VARCHAR; precision_check VARCHAR;
               detect_s DOUBLE; smooth_s DOUBLE; window_start_s DOUBLE; window_end_s DOUBLE;
               duration_s DOUBLE; missing_s DOUBLE; frame_count BIGINT;
               inferred_count BIGINT; phase_model VARCHAR"""
        )
        | columns_of(CaseMetrics),
        """(SELECT case_id, id AS run_id, id IS run AS is_current, runs.*
            FROM runs JOIN cases ON key = case_key ORDER BY id)""",
    ),
}


def create_views(db: DuckDBPyConnection, store: Store, query: str, *, through_arrow: bool) -> None:
    """The views that `query` names, from one state of the catalog. To be listed, the others need only be empty."""
    words = set(re.findall(r"\w+", query.lower()))
    is_listing = bool(words & {"show", "describe", "information_schema", "duckdb_tables", "duckdb_columns"})
    db.execute("CREATE SCHEMA internal")
    with store.transaction(write=False):
        for name, view in VIEWS.items():
            if name in words:
                view.create(db, store, name, through_arrow=through_arrow)
            elif is_listing:
                view.create_empty(db, store, name)


def cases_named(store: Store, names: list[str]) -> list[dict[str, Any]]:
    """Rows of `cases`, in that order."""
    rows = CASES.rows(store, "WHERE case_id IN (SELECT value FROM json_each(?))", json.dumps(names))
    found = {row["case_id"]: row for row in rows}
    return [found[name] for name in names if name in found]
