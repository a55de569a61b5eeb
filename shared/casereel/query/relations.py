"""How a view reaches DuckDB: as rows of the catalog, or as the Parquet objects that the catalog names."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, get_args

from casereel.schema import defaults
from casereel.schema.cells import typed
from casereel.store import keys
from casereel.store.objects import Folder
from casereel.store.store import Store

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SQL_TYPES = {bool: "BOOL", float: "DOUBLE", int: "BIGINT", str: "VARCHAR"}
CURRENT = "cases JOIN runs ON runs.id = cases.run"


def parse_columns(text: str) -> dict[str, str]:
    return dict(column.strip().split(" ", 1) for column in text.split(";"))


def columns_of(metrics: type) -> dict[str, str]:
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
class ObjectView:
    table: str
    select: str  # over the objects' columns and `case_id`; for detections, also over `_PLACING`

    def create(self, db: DuckDBPyConnection, store: Store, name: str, *, through_arrow: bool) -> None:
        parts, objects = self._parts(store), store.objects
        # Loading Arrow would double the time of a small query from the command line.
        if parts and isinstance(objects, Folder) and not through_arrow:
            # A join on the file's name lets a filter on `case_id` open only that case's files.
            parts = [part | {"file": f"{objects.root}/{part['key']}"} for part in parts]
            files = json.dumps(list(dict.fromkeys(part["file"] for part in parts)))
            db.execute(f"SET VARIABLE {name} = from_json(?, '[\"VARCHAR\"]')", [files])
            source = f"read_parquet(getvariable('{name}'), hive_partitioning = false)"
            stored, joined_on = f"(SELECT *, filename AS file FROM {source})", "file"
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
                for case_id, folder in store.rows(f"SELECT case_id, timeline FROM {CURRENT} ORDER BY case_id")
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


_PLACING = parse_columns(
    """part BIGINT; case_id VARCHAR; source VARCHAR; file VARCHAR; first_frame BIGINT; offset_s DOUBLE; rate DOUBLE;
       thresholds MAP(VARCHAR, DOUBLE)"""
)


def _load(db: DuckDBPyConnection, name: str, columns: Mapping[str, str], rows: list[dict[str, object]]) -> None:
    """Columns travel as JSON. Arrow would double a small query's time, just to be imported."""
    select = ", ".join(
        f'unnest(from_json_strict(?, {literal(json.dumps([kind]))})) AS "{column.replace('"', '""')}"'
        for column, kind in columns.items()
    )
    db.execute(
        f"CREATE TABLE {name} AS SELECT {select}", [json.dumps([row.get(one) for row in rows]) for one in columns]
    )


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
