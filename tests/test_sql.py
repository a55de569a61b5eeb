import csv
import json
import sqlite3
from contextlib import closing

import pytest

from casereel.store.store import Store
from command import Casereel

CONTRACT = {
    "cases": "case_id status error duration_s missing_s frame_count width height",
    "frames": "case_id frame_index time_s inferred raw_label label confidence",
    "detections": "case_id camera frame_index time_s class_name confidence counted x1 y1 x2 y2 keypoints",
    "bouts": "case_id label start_s end_s",
    "swaps": "case_id time_s from_label to_label gap_s",
    "case_metrics": """case_id model profile duration_s coverage_pct instrument_pct unlabelled_pct transition_pct
        overlap_pct lead_in_s lead_out_s swap_count swaps_per_hour raw_coverage_pct raw_swap_count""",
    "instrument_metrics": "case_id class_name active_s active_pct raw_active_s visible_s bout_count",
    "segment_metrics": "case_id segment start_s end_s duration_s coverage_pct swap_count",
    "runs": "case_id model profile versions device precision detect_s coverage_pct swap_count",
}
LABEL = "=HYPERLINK(1)\x1b[2J'"


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sql")
    rows = "".join(f"{second},{LABEL},0.9,1,2,3,4\n" for second in range(5))
    (folder / "007.csv").write_text(f"time_s,class_name,confidence,x1,y1,x2,y2\n{rows}")
    casereel = Casereel(folder / "a [b]'s" / "case_id=x")
    casereel.ok("import", "detections", folder / "007.csv")
    return casereel


@pytest.mark.parametrize("view", CONTRACT)
def test_views_have_the_same_columns_whether_empty_or_not(filled, bare, view):
    with Store(bare.store, create=True):
        columns = bare.rows(f"DESCRIBE {view}")
    assert set(CONTRACT[view].split()) <= {name for name, *_ in columns}
    assert columns == filled.rows(f"DESCRIBE {view}")
    assert bare.rows(f"FROM {view}") == []


def test_text_stays_text(filled):
    table, sheet, objects = (
        filled.ok("sql", "SELECT case_id, label, -end_s AS n FROM bouts", "--format", form).stdout
        for form in ("table", "csv", "json")
    )
    assert "\x1b" not in table
    assert list(csv.reader(sheet.splitlines()))[1] == ["007", f"'{LABEL}", "-5.0"]
    assert json.loads(objects) == [{"case_id": "007", "label": LABEL, "n": -5}]


def test_json_holds_any_value(filled):
    query = "SELECT 'nan'::DOUBLE AS a, 1.50 AS a, DATE '2026-01-02' AS d, [{'x': NULL}] AS l, MAP {1: 2} AS m"
    expected = {"a": None, "a_": 1.5, "d": "2026-01-02", "l": [{"x": None}], "m": {"1": 2}}
    assert json.loads(filled.ok("sql", query, "--format", "json").stdout) == [expected]


def test_a_pivot_is_a_query(filled):
    assert filled.rows("PIVOT (SELECT case_id, label, end_s FROM bouts) ON label USING sum(end_s)") == [("007", 5)]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("FROM nowhere", "The views are cases"),
        ("SELECT colour FROM cases", "colour"),
        ("SELEC 1", "syntax error"),
        ("DELETE FROM cases", "Give one SELECT"),
        ("", "Give one SELECT"),
        ("FROM 'http://127.0.0.1:9/a.csv'", "httpfs"),
    ],
)
def test_a_wrong_query_is_one_line(filled, query, cause):
    (line,) = filled.call("sql", query, status=2).stderr.splitlines()
    assert cause in line


def test_a_missing_damaged_or_newer_store_is_named(bare):
    assert "there is no store here" in bare.call("sql", "FROM cases", status=2).stderr
    assert not bare.store.exists()
    with Store(bare.store, create=True), closing(sqlite3.connect(bare.store / "catalog.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    assert "its format is 99" in bare.call("sql", "FROM cases", status=2).stderr
    (bare.store / "catalog.sqlite").write_bytes(b"rubbish" * 1000)
    assert "catalog.sqlite: file is not a database" in bare.call("sql", "FROM cases", status=1).stderr
