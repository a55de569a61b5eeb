"""The views. Small ones are read from the catalog; frames, boxes and bouts from the Parquet objects that it names."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import get_args

import duckdb

from casereel.schema import defaults
from casereel.schema.metrics import CaseMetrics, InstrumentMetrics
from casereel.store import keys
from casereel.store.store import Store

_SQL_TYPES = {float: "DOUBLE", int: "BIGINT", str: "VARCHAR"}
_CURRENT = "cases JOIN runs ON runs.id = cases.run"


def _columns(text: str) -> dict[str, str]:
    return dict(column.strip().split(" ", 1) for column in text.split(";"))


def _columns_of(metrics: type) -> dict[str, str]:
    return {field.name: _SQL_TYPES[(get_args(field.type) or (field.type,))[0]] for field in fields(metrics)}


@dataclass(frozen=True)
class _CatalogView:
    columns: Mapping[str, str]
    source: str  # what follows FROM, in SQLite

    def create(self, db: duckdb.DuckDBPyConnection, store: Store, name: str) -> None:
        _load(
            db,
            name,
            self.columns,
            [dict(row) for row in store.rows(f"SELECT {', '.join(self.columns)} FROM {self.source}")],
        )


@dataclass(frozen=True)
class _ObjectView:
    table: str
    stored: Mapping[str, str]  # the objects' columns
    select: str  # over `stored` and `parts`, which has a row for each object

    def create(self, db: duckdb.DuckDBPyConnection, store: Store, name: str) -> None:
        parts = self._parts(store)
        columns = _columns(
            "case_id VARCHAR; filename VARCHAR; first_frame BIGINT; offset_s DOUBLE; thresholds MAP(VARCHAR, DOUBLE)"
        )
        _load(db, f"internal.{name}", columns, parts)
        if parts:
            files = ", ".join(_literal(str(part["filename"])) for part in parts)
            stored = f"read_parquet([{files}], filename = true, hive_partitioning = false)"
        else:
            nulls = ", ".join(f"NULL::{kind} AS {column}" for column, kind in self.stored.items())
            stored = f"(SELECT {nulls}, '' AS filename)"
        db.execute(f"CREATE VIEW {name} AS {self.select.format(f'{stored} JOIN internal.{name} USING (filename)')}")

    def _parts(self, store: Store) -> list[dict[str, object]]:
        if self.table != "detections":
            return [
                {"case_id": case_id, "filename": str(store.objects.path(keys.timeline(key, self.table)))}
                for case_id, key in store.rows(f"SELECT case_id, timeline FROM {_CURRENT} ORDER BY case_id")
            ]
        rows = store.rows(
            """SELECT case_id, first_frame, offset_s, recording, analysis,
                      (SELECT json_group_object(class_name, threshold) FROM run_thresholds WHERE run = cases.run)
               FROM cases JOIN run_parts USING (run) JOIN analyses ON analyses.key = analysis
               ORDER BY case_id, first_frame"""
        )
        return [
            {
                "case_id": case_id,
                "filename": str(store.objects.path(keys.analysed(recording, analysis, self.table))),
                "first_frame": first_frame,
                "offset_s": offset_s,
                "thresholds": json.loads(thresholds),
            }
            for case_id, first_frame, offset_s, recording, analysis, thresholds in rows
        ]


_BOUTS = _columns("label VARCHAR; start_s DOUBLE; end_s DOUBLE; swapped_from VARCHAR; gap_s DOUBLE")

VIEWS: dict[str, _CatalogView | _ObjectView] = {
    "cases": _CatalogView(
        _columns(
            """case_id VARCHAR; status VARCHAR; error VARCHAR; duration_s DOUBLE; missing_s DOUBLE; frame_count BIGINT;
               width BIGINT; height BIGINT"""
        ),
        """(SELECT case_id, cases.status, cases.error, missing_s, frame_count, width, height,
                   coalesce(runs.duration_s, sum(recordings.duration_s)) AS duration_s,
                   min(iif(width IS NULL, 1e9, position))  -- so that width and height are the first recording's
            FROM cases LEFT JOIN runs ON runs.id = cases.run
            JOIN recordings ON recordings.case_key = cases.key AND position NOT NULL
            GROUP BY case_id ORDER BY case_id)""",
    ),
    "recordings": _CatalogView(
        _columns(
            """case_id VARCHAR; position BIGINT; name VARCHAR; recording_id VARCHAR; size_bytes BIGINT;
               start_s DOUBLE; duration_s DOUBLE; started_at TIMESTAMP; error VARCHAR"""
        ),
        """(SELECT case_id, position + 1 AS position, name, id AS recording_id, size AS size_bytes, offset_s AS start_s,
                   duration_s, datetime(started_at, 'unixepoch') AS started_at, recordings.error
            FROM cases JOIN recordings ON case_key = key LEFT JOIN run_parts USING (run, analysis)
            WHERE position NOT NULL ORDER BY case_id, position)""",
    ),
    "frames": _ObjectView(
        "frames",
        _columns(
            "frame_index BIGINT; time_s DOUBLE; inferred BOOL; raw_label VARCHAR; label VARCHAR; confidence DOUBLE"
        ),
        "SELECT case_id, frame_index, time_s, inferred, raw_label, label, confidence FROM {}",
    ),
    "detections": _ObjectView(
        "detections",
        _columns(
            """frame_index BIGINT; time_s DOUBLE; class_name VARCHAR; confidence DOUBLE; x1 DOUBLE; y1 DOUBLE;
               x2 DOUBLE; y2 DOUBLE; keypoints STRUCT(x DOUBLE, y DOUBLE, confidence DOUBLE)[]"""
        ),
        f"""SELECT case_id, '{defaults.MAIN_CAMERA}' AS camera, frame_index + first_frame AS frame_index,
                   round_even((time_s + offset_s) * 1e6, 0) / 1e6 AS time_s, class_name, confidence,
                   confidence >= thresholds[class_name] AS counted, x1, y1, x2, y2, keypoints
            FROM {{}}""",
    ),
    "bouts": _ObjectView("bouts", _BOUTS, "SELECT case_id, label, start_s, end_s FROM {}"),
    "swaps": _ObjectView(
        "bouts",
        _BOUTS,
        """SELECT case_id, start_s AS time_s, swapped_from AS from_label, label AS to_label, gap_s
           FROM {} WHERE swapped_from NOT NULL""",
    ),
    "case_metrics": _CatalogView(
        _columns("case_id VARCHAR; model VARCHAR; profile VARCHAR; duration_s DOUBLE") | _columns_of(CaseMetrics),
        f"(SELECT case_id, runs.* FROM {_CURRENT} WHERE cases.status = 'done' ORDER BY case_id)",
    ),
    "instrument_metrics": _CatalogView(
        {"case_id": "VARCHAR"} | _columns_of(InstrumentMetrics),
        "cases JOIN run_instruments USING (run) WHERE status = 'done' ORDER BY case_id, class_name",
    ),
    "runs": _CatalogView(
        _columns(
            """case_id VARCHAR; run_id BIGINT; is_current BOOL; finished_at TIMESTAMP; status VARCHAR; error VARCHAR;
               model VARCHAR; model_id VARCHAR; profile VARCHAR; profile_settings VARCHAR; versions VARCHAR;
               imgsz BIGINT; every_frame BOOL; device VARCHAR; precision VARCHAR; precision_check VARCHAR;
               detect_s DOUBLE; smooth_s DOUBLE; duration_s DOUBLE; missing_s DOUBLE; frame_count BIGINT;
               inferred_count BIGINT"""
        )
        | _columns_of(CaseMetrics),
        """(SELECT case_id, id AS run_id, id IS run AS is_current, runs.*
            FROM runs JOIN cases ON key = case_key ORDER BY id)""",
    ),
}


def create_views(db: duckdb.DuckDBPyConnection, store: Store, query: str) -> None:
    """The views that `query` names, or all if it names none, from one state of the catalog."""
    words = set(re.findall(r"\w+", query.lower()))
    db.execute("CREATE SCHEMA internal")
    with store.transaction(write=False):
        for name in [name for name in VIEWS if name in words] or VIEWS:
            VIEWS[name].create(db, store, name)


def _load(db: duckdb.DuckDBPyConnection, name: str, columns: Mapping[str, str], rows: list[dict[str, object]]) -> None:
    """Rows travel as JSON. Arrow would double a small query's time, just to be imported."""
    select = "SELECT row.* FROM (SELECT unnest(from_json_strict(?, {})) AS row)"
    rows = [dict.fromkeys(columns) | row for row in rows]
    db.execute(f"CREATE TABLE {name} AS {select.format(_literal(json.dumps([columns])))}", [json.dumps(rows)])


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
