"""The views. Small ones are read from the catalog; frames, boxes and bouts from the Parquet objects that it names."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, get_args

from casereel.schema import defaults
from casereel.schema.cells import typed
from casereel.schema.metrics import CaseMetrics, InstrumentMetrics, Motion, PhaseMetrics
from casereel.store import keys
from casereel.store.objects import Folder
from casereel.store.store import Store

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SQL_TYPES = {bool: "BOOL", float: "DOUBLE", int: "BIGINT", str: "VARCHAR"}
_CURRENT = "cases JOIN runs ON runs.id = cases.run"


def _columns(text: str) -> dict[str, str]:
    return dict(column.strip().split(" ", 1) for column in text.split(";"))


def _columns_of(metrics: type) -> dict[str, str]:
    return {field.name: _SQL_TYPES[(get_args(field.type) or (field.type,))[0]] for field in fields(metrics)}


def sheet_columns(store: Store) -> dict[str, str]:
    """Their SQL types, by name."""
    return store.setting("sheet_columns") or {}


def phase_columns(store: Store) -> dict[str, str]:
    """For each phase that some case has, the column of `case_metrics` that holds its seconds."""
    return {label: f"phase_{'_'.join(re.findall(r'\w+', label.lower()))}_s" for label in store.setting("phases") or ()}


@dataclass(frozen=True)
class CatalogView:
    columns: Mapping[str, str]
    source: str  # what follows FROM, in SQLite
    has_sheet: bool = False  # the source has a column `sheet`, whose cells follow the others
    has_phases: bool = False  # and a column `phase_seconds`

    def all_columns(self, store: Store) -> Mapping[str, str]:
        phases = dict.fromkeys(phase_columns(store).values() if self.has_phases else (), "DOUBLE")
        return {**self.columns, **phases, **(sheet_columns(store) if self.has_sheet else {})}

    def rows(self, store: Store, rest: str = "", *values: object) -> list[dict[str, Any]]:
        """`rest` is SQLite's WHERE, LIMIT and so on."""
        kinds = sheet_columns(store) if self.has_sheet else {}
        phases = phase_columns(store) if self.has_phases else {}
        select = ", ".join([*self.columns, *["phase_seconds"] * bool(phases), *["sheet"] * bool(kinds)])
        rows = list(map(dict, store.rows(f"SELECT {select} FROM {self.source} {rest}", *values)))
        for row in rows if phases else ():
            seconds = json.loads(row.pop("phase_seconds"))
            row |= dict.fromkeys(phases.values()) | {phases[label]: value for label, value in seconds.items()}
        for row in rows if kinds else ():
            cells = json.loads(row.pop("sheet"))
            row |= {name: typed(kind, cells[name]) if name in cells else None for name, kind in kinds.items()}
        return rows

    def create(self, db: DuckDBPyConnection, store: Store, name: str, *, through_arrow: bool) -> None:
        _load(db, name, self.all_columns(store), self.rows(store))

    def create_empty(self, db: DuckDBPyConnection, store: Store, name: str) -> None:
        _load(db, name, self.all_columns(store), [])


@dataclass(frozen=True)
class _ObjectView:
    table: str
    select: str  # over the objects' columns and `case_id`; for detections, also over `_PLACING`

    def create(self, db: DuckDBPyConnection, store: Store, name: str, *, through_arrow: bool) -> None:
        parts, objects = self._parts(store), store.objects
        # Loading Arrow would double the time of a small query from the command line.
        if parts and isinstance(objects, Folder) and not through_arrow:
            files = ", ".join(literal(str(objects.root / part["key"])) for part in parts)
            stored = f"(SELECT *, file_index AS part FROM read_parquet([{files}], hive_partitioning = false))"
            joined_on = "part"
        else:
            from casereel.query.scan import dataset

            places = tuple((part["case_id"], part["key"]) for part in parts)
            db.register(stored := f"stored_{name}", dataset(objects, self.table, places))
            joined_on = "part, case_id" if self.table == "detections" else ""
        if joined_on:
            _load(db, f"internal.{name}", _PLACING, [part | {"part": number} for number, part in enumerate(parts)])
            stored += f" JOIN internal.{name} USING ({joined_on})"
        db.execute(f"CREATE VIEW {name} AS {self.select.format(stored)}")

    def create_empty(self, db: DuckDBPyConnection, store: Store, name: str) -> None:
        from casereel.query.scan import schema

        db.register("stored", schema(self.table).empty_table())
        _load(db, f"internal.{name}", _PLACING, [])
        db.execute(f"CREATE TABLE {name} AS {self.select.format(f'stored NATURAL JOIN internal.{name}')}")
        db.unregister("stored")

    def _parts(self, store: Store) -> list[dict[str, Any]]:
        if self.table != "detections":
            return [
                {"case_id": case_id, "key": keys.timeline(folder, self.table)}
                for case_id, folder in store.rows(f"SELECT case_id, timeline FROM {_CURRENT} ORDER BY case_id")
            ]
        rows = store.rows(
            """SELECT case_id, ? AS camera, first_frame, offset_s, 1.0, recording, analysis,
                      (SELECT json_group_object(class_name, threshold) FROM run_thresholds WHERE run = cases.run)
               FROM cases JOIN run_parts USING (run) JOIN analyses ON analyses.key = analysis
               UNION ALL SELECT case_id, camera, first_frame, offset_s, rate, recording, analysis, thresholds
               FROM cases JOIN run_cameras USING (run) JOIN analyses ON analyses.key = analysis
               ORDER BY case_id, camera, first_frame""",
            defaults.MAIN_CAMERA,
        )
        return [
            {
                "case_id": case_id,
                "key": keys.analysed(recording, analysis, self.table),
                "first_frame": first_frame,
                "offset_s": offset_s,
                "source": camera,
                "rate": rate,
                "thresholds": json.loads(thresholds),
            }
            for case_id, camera, first_frame, offset_s, rate, recording, analysis, thresholds in rows
        ]


_PLACING = _columns(
    """part BIGINT; case_id VARCHAR; source VARCHAR; key VARCHAR; first_frame BIGINT; offset_s DOUBLE; rate DOUBLE;
       thresholds MAP(VARCHAR, DOUBLE)"""
)

_OWN = "FROM recordings WHERE case_key = key AND position NOT NULL"
_START = f"""(SELECT total(duration_s) {_OWN} AND position < (
                  SELECT position FROM recordings WHERE id = ifnull(own.copy_of, own.id)))"""

_PHASES = "FROM run_phase_metrics WHERE (run, level) = (runs.id, 'phase')"
CASES = CatalogView(
    _columns(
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
    _columns(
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
    _columns("case_id VARCHAR; model VARCHAR; profile VARCHAR; duration_s DOUBLE")
    | _columns_of(CaseMetrics)
    | _columns("phase_model VARCHAR; phases_reviewed BOOL; phase_review_s DOUBLE"),
    f"""(SELECT case_id, sheet, runs.*, (SELECT reviewed {_PHASES}) AS phases_reviewed,
                (SELECT json_group_object(label, duration_s) {_PHASES}) AS phase_seconds,
                (SELECT sum(review_s) FROM recordings WHERE case_key = key) AS phase_review_s
         FROM {_CURRENT} WHERE cases.status = 'done' ORDER BY case_id)""",
    has_sheet=True,
    has_phases=True,
)
PHASES = CatalogView(
    _columns(
        "case_id VARCHAR; level VARCHAR; label VARCHAR; start_s DOUBLE; end_s DOUBLE; reviewed BOOL; confidence DOUBLE"
    ),
    f"""(SELECT * FROM cases JOIN run_phases USING (run) WHERE level != 'outside' AND label != '{defaults.UNLABELLED}'
         ORDER BY case_id, level, start_s)""",
)
PHASE_METRICS = CatalogView(
    {"case_id": "VARCHAR", "phase_model": "VARCHAR"} | _columns_of(PhaseMetrics),
    f"""(SELECT case_id, phase_model, own.* FROM {_CURRENT} JOIN run_phase_metrics AS own USING (run)
         WHERE cases.status = 'done' ORDER BY case_id, level, place)""",
)
SEGMENT_METRICS = CatalogView(
    _columns("case_id VARCHAR; segment VARCHAR; start_s DOUBLE; end_s DOUBLE; duration_s DOUBLE")
    | _columns_of(CaseMetrics),
    f"""(SELECT *, round(end_s - start_s, 6) AS duration_s,
                {", ".join(f"metrics ->> '{name}' AS {name}" for name in _columns_of(CaseMetrics))}
         FROM cases JOIN run_segments USING (run) WHERE status = 'done' ORDER BY case_id, start_s)""",
    has_sheet=True,
)
MOTION = CatalogView(
    {"case_id": "VARCHAR"} | _columns_of(Motion),
    """(SELECT * FROM cases JOIN run_motion USING (run) WHERE status = 'done'
        ORDER BY case_id, class_name, length(point), point)""",
)
INSTRUMENT_METRICS = CatalogView(
    {"case_id": "VARCHAR"} | _columns_of(InstrumentMetrics),
    "(SELECT * FROM cases JOIN run_instruments USING (run) WHERE status = 'done' ORDER BY case_id, class_name)",
)

VIEWS: dict[str, CatalogView | _ObjectView] = {
    "cases": CASES,
    "recordings": RECORDINGS,
    "frames": _ObjectView(
        "frames",
        """SELECT case_id, frame_index, time_s, inferred, raw_label, label, confidence,
                  camera, uncorrected_label, reviewed FROM {}""",
    ),
    "detections": _ObjectView(
        "detections",
        """SELECT case_id, source AS camera, frame_index + first_frame AS frame_index,
                   round_even((time_s * rate + offset_s) * 1e6, 0) / 1e6 AS time_s, class_name, confidence,
                   confidence >= thresholds[class_name] AS counted, x1, y1, x2, y2, keypoints
            FROM {}""",
    ),
    "bouts": _ObjectView("bouts", "SELECT case_id, label, start_s, end_s, camera, corrected, reviewed FROM {}"),
    "swaps": _ObjectView(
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
        _columns("case_id VARCHAR; level VARCHAR; label VARCHAR; reviewed BOOL; class_name VARCHAR; active_s DOUBLE"),
        """(SELECT case_id, level, label, reviewed, used.key AS class_name, value AS active_s
            FROM cases JOIN run_phase_metrics USING (run), json_each(instruments) AS used
            WHERE status = 'done' ORDER BY case_id, level, place, class_name)""",
    ),
    "corrections": CatalogView(
        _columns(
            """case_id VARCHAR; recording_id VARCHAR; start_s DOUBLE; end_s DOUBLE; label VARCHAR; reviewed BOOL;
               level VARCHAR; author VARCHAR; made_at TIMESTAMP"""
        ),
        f"""(SELECT case_id, recording AS recording_id, level, label, is_reviewed AS reviewed, author, at AS made_at,
                    round(start_s + {_START}, 6) AS start_s, round(end_s + {_START}, 6) AS end_s
             FROM corrections JOIN recordings AS own ON own.id = recording JOIN cases ON key = case_key
             WHERE NOT is_undone ORDER BY corrections.id)""",
    ),
    "runs": CatalogView(
        _columns(
            """case_id VARCHAR; run_id BIGINT; is_current BOOL; finished_at TIMESTAMP; status VARCHAR; error VARCHAR;
               model VARCHAR; model_id VARCHAR; profile VARCHAR; profile_settings VARCHAR; versions VARCHAR;
               imgsz BIGINT; every_frame BOOL; device VARCHAR; precision VARCHAR; precision_check VARCHAR;
               detect_s DOUBLE; smooth_s DOUBLE; window_start_s DOUBLE; window_end_s DOUBLE;
               duration_s DOUBLE; missing_s DOUBLE; frame_count BIGINT;
               inferred_count BIGINT; phase_model VARCHAR"""
        )
        | _columns_of(CaseMetrics),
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


def _load(db: DuckDBPyConnection, name: str, columns: Mapping[str, str], rows: list[dict[str, object]]) -> None:
    """Rows travel as JSON. Arrow would double a small query's time, just to be imported."""
    select = "SELECT row.* FROM (SELECT unnest(from_json_strict(?, {})) AS row)"
    rows = [dict.fromkeys(columns) | row for row in rows]
    db.execute(f"CREATE TABLE {name} AS {select.format(literal(json.dumps([columns])))}", [json.dumps(rows)])


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def cases_named(store: Store, names: list[str]) -> list[dict[str, Any]]:
    """Rows of `cases`, in that order."""
    rows = CASES.rows(store, "WHERE case_id IN (SELECT value FROM json_each(?))", json.dumps(names))
    found = {row["case_id"]: row for row in rows}
    return [found[name] for name in names if name in found]
