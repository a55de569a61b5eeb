"""Reports and exports: what leaves the store, and what must not."""

import csv
import datetime as dt
import json
import re
import subprocess
import sys
from pathlib import Path

import duckdb
import openpyxl
import pandas as pd
import pytest

from casereel.query import dictionary
from casereel.query.pseudonyms import without_names
from casereel.query.views import VIEWS
from casereel.store.store import Store
from command import Casereel
from scripts import cases, sheet
from servers import Service

SCRIPT = "<script>alert(1)</script>"
NAMES = [f"Quixote {number}" for number in range(12)]


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    scripts = {
        name: [("hook", 9 + n), (None, 3 + n % 4), *[(SCRIPT, 4), ("hook", 3)] * (n % 5)]
        for n, name in enumerate(NAMES)
    }
    casereel = cases(Casereel(tmp_path_factory.mktemp("sharing") / "store"), scripts)
    rows = (
        f"{name},{('=1+1', SCRIPT)[n % 2]},2026-03-{n + 1:02},Sancho,see {name}.csv,left 0-5"
        for n, name in enumerate(NAMES)
    )
    sheet(casereel, "\n".join(["case_id,surgeon,date,patient,note,segments", *rows]))
    return casereel


@pytest.fixture(scope="module")
def service(filled):
    with Service(filled.store, model=None) as running:
        yield running


@pytest.fixture(params=["store", "service"])
def call(request, filled):
    return filled.ok if request.param == "store" else request.getfixturevalue("service").call


def test_each_format_has_the_rows_and_a_dictionary_and_text_stays_text(call, tmp_path):
    for form in ("csv", "xlsx", "parquet", "duckdb"):
        call("export", "--out", tmp_path / f"cases.{form}")
    with (tmp_path / "cases.csv").open() as file:
        assert next(csv.DictReader(file))["surgeon"] == "'=1+1"
    book = openpyxl.load_workbook(tmp_path / "cases.xlsx")
    header, first, *_ = book["case_metrics"].rows
    cells = {name.value: cell for name, cell in zip(header, first, strict=True)}
    assert (cells["surgeon"].value, cells["surgeon"].data_type, cells["date"].value) == (
        "=1+1",
        "s",
        dt.datetime(2026, 3, 1),
    )
    with duckdb.connect(tmp_path / "cases.duckdb") as db:
        assert db.sql("FROM case_metrics").fetchall() == db.sql(f"FROM '{tmp_path}/cases.parquet'").fetchall()
        meanings = db.sql("FROM data_dictionary").fetchall()
    assert (
        meanings
        == list(book["data dictionary"].values)[1:]
        == list(pd.read_csv(tmp_path / "cases.dictionary.csv").itertuples(False))
    )
    assert [name for name, *_ in meanings] == list(cells)
    assert len(list(tmp_path.iterdir())) == 5


def test_every_column_has_a_meaning(filled):
    with Store(filled.store) as store:
        columns = [column for view in dictionary.schema(store) for column in view["columns"]]
    assert [column for column in columns if column["meaning"].startswith("Computed")] == []


def test_no_view_or_expression_gets_past_a_pseudonym(service):
    def exported(text, **options):
        return json.dumps(service.post("/v1/sql", sql=text, pseudonyms=True, **options))

    service.give_phases(NAMES[0])
    for view in VIEWS:
        assert not re.search("quixote|sancho|[0-9a-f]{64}", text := exported(f"FROM {view}"), re.IGNORECASE)
        assert "case-" in text
    assert "QUIXOTE" not in exported("SELECT upper(case_id), upper(note) FROM cases", columns=["note"])
    assert "Sancho" not in exported("SELECT case_id AS patient, * FROM cases -- a row for each patient")
    assert "=1+1" in exported("FROM cases", columns=["surgeon"])
    assert service.rows("SELECT count(patient) FROM cases WHERE case_id LIKE 'Quixote%'") == [(12,)]


def test_pseudonyms_outlast_a_rename_and_differ_between_stores(bare, filled, tmp_path):
    def pseudonym(casereel, name):
        casereel.ok("export", "bouts", "--case", name, "--pseudonyms", "--out", out := tmp_path / "bouts.csv")
        (found,) = set(pd.read_csv(out).case_id)
        return found

    first = pseudonym(cases(bare, {NAMES[0]: [("hook", 5)]}), NAMES[0])
    bare.ok("cases", "rename", NAMES[0], "other")
    assert first == pseudonym(bare, "other") != pseudonym(filled, NAMES[0])
    assert first in bare.ok("cases", "pseudonyms").stdout


@pytest.mark.parametrize("subject", [[NAMES[3]], ["--by", "surgeon", "--order-by", "date"]])
def test_a_report_is_one_file_with_only_the_columns_named(call, subject, tmp_path):
    call("report", *subject, "--columns", "surgeon", "--out", out := tmp_path / "r.html")
    text = out.read_text()
    assert NAMES[3] in text
    assert "&lt;script&gt;" in text
    assert not re.search(r"<script|Sancho|http|src=|url\(|&amp;lt", text.replace("http-equiv", ""))
    call("report", *subject, "--columns", "note", "--pseudonyms", "--out", out)
    assert not re.search("Quixote|Sancho", out.read_text())
    assert "see case-" in out.read_text()


def test_a_failed_export_leaves_the_earlier_file(filled, tmp_path):
    (out := tmp_path / "x.xlsx").write_text("earlier")
    assert "32,767 characters" in filled.call("export", "SELECT repeat('x', 40000)", "--out", out, status=1).stderr
    assert "The views are" in filled.call("export", "case_metrcs", "--out", out, status=2).stderr
    assert "must end in" in filled.call("export", "--out", tmp_path / "x.xls", status=2).stderr
    assert "No such file" in filled.call("report", "--out", tmp_path / "no" / "x.html", status=1).stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


def test_the_pandas_recipes_in_the_manual(filled, service, tmp_path):
    recipes = re.findall(
        r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs" / "sharing.md").read_text(), re.DOTALL
    )
    filled.ok("export", "--out", tmp_path / "cases.parquet")
    env = {"CASEREEL_URL": service.url, "CASEREEL_TOKEN": service.token}
    printed = [
        subprocess.check_output([sys.executable, "-c", text], cwd=tmp_path, env=env, text=True) for text in recipes
    ]
    assert len(printed) == 2
    assert printed[0] == printed[1]
    assert re.search(r"=1\+1 +3.333", printed[0])


@pytest.mark.parametrize(
    ("name", "cell", "shown"),
    [
        ("007", "see 007, not 10070", "see case-1, not 10070"),
        ("Ng", "Mrs NG: bleeding", "Mrs case-1: bleeding"),
        ("Doe_Jane", "doe, jane or DoeJane2", "case-1 or case-12"),
        ("Mu\u0308ller", "Herr MÜLLER", "Herr case-1"),
        ("1", "1.mp4", "case-1"),
        ("c07", "uneventful", "uneventful"),
    ],
)
def test_a_cell_loses_its_cases_name_however_short_or_spelt(name, cell, shown):
    assert without_names(cell, {name, f"{name}.mp4"}, "case-1") == shown
