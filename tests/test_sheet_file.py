"""Case sheets as departments keep them."""

import csv
import datetime as dt
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from casereel.cases import cells
from casereel.cases.sheet_file import Reading, read_sheet
from casereel.schema import spans
from casereel.schema.errors import CasereelError, clock_text
from casereel.schema.spans import Span

CLEAN = "case_id,surgeon,date,bmi\n007,Zoë,2026-03-25,22.5\n012,Lee,2026-04-01,31\n"
CELLS = {
    "007": {"surgeon": "Zoë", "date": "2026-03-25", "bmi": "22.5"},
    "012": {"surgeon": "Lee", "date": "2026-04-01", "bmi": "31"},
}


def read(content, **options):
    return read_sheet(content.encode() if isinstance(content, str) else content, "s.csv", Reading(**options), set())


def cells_of(content, **options):
    return {name: row.cells for name, row in read(content, **options).rows.items()}


def column(*values, **options):
    text = "case_id;x\n" + "".join(f"{number};{value}\n" for number, value in enumerate(values))
    stored = [row["x"] for row in cells_of(text, **options).values()]
    return stored, cells.kind_of("x", list(filter(None, stored)))


def saved(book):
    book.save(out := io.BytesIO())
    return out.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        "sep=;\nCase ID;Surgeon;DATE;BMI\n007;Zoë;25.03.2026;22,5\n012;Lee;1.4.26;31\n",
        'Cases, 2026\n\n Case-ID , Surgeon, Date, BMI,,\n\n"007", Zoë ,3/25/2026,22.5,,\n,,,\n012,Lee,4/1/2026,31\n',
        'case_id,surgeon,date,bmi\n007,Zoë,"Wed, March 25th, 2026",22.5\n'
        "case_id,surgeon,date,bmi\n012,Lee,01-Apr-26,31",
        CLEAN + "012,Lee,,\n",
        "case_id,surgeon,date,bmi\n,,,kg/m2\n007,Zoë,46106,22.5 kg/m²\n012,Lee,46113,\uff13\uff11\n,,Mean,26.75",
    ],
)
def test_a_sheet_as_people_save_it(text):
    assert cells_of(text) == CELLS


@pytest.mark.parametrize(
    ("values", "stored", "kind"),
    [
        (["007", "12"], ["007", "12"], "VARCHAR"),
        (["1234567890123456789"], ["1234567890123456789"], "VARCHAR"),
        (["3", "n/a", "", "-4"], ["3", None, None, "-4"], "BIGINT"),
        (["1.234,5", "2"], ["1234.5", "2"], "DOUBLE"),
        (["1,234.5", ".5"], ["1234.5", "0.5"], "DOUBLE"),
        (["lee", "Lee", "Lee", "LEE."], ["Lee"] * 4, "VARCHAR"),
        (["5 ml", "#DIV/0!", "7ML", "8"], ["5", None, "7", "8"], "BIGINT"),
        (["5 ml", "7 l"], ["5 ml", "7 l"], "VARCHAR"),
        (["1,250", "2.5"], ["1250", "2.5"], "DOUBLE"),
        (["Yes", "NO"], ["true", "false"], "BOOL"),
        (["13/02/2026", "01/03/2026"], ["2026-02-13", "2026-03-01"], "DATE"),
        (["2026/2/3 2:05 PM", "2026-02-04"], ["2026-02-03 14:05:00", "2026-02-04"], "TIMESTAMP"),
        (["25 Dec 58"], ["1958-12-25"], "DATE"),
        (["2026-02-30"], ["2026-02-30"], "VARCHAR"),
        (["NA", "Lee", "=1+1"], ["NA", "Lee", "=1+1"], "VARCHAR"),
    ],
)
def test_a_column_has_one_type(values, stored, kind):
    assert column(*values) == (stored, kind)


def test_what_is_ambiguous_is_asked():
    with pytest.raises(CasereelError, match=r"s.csv: x: '01/02/2026' could be 2026-02-01 or 2026-01-02.*--dates"):
        column("01/02/2026")
    with pytest.raises(CasereelError, match="--decimal"):
        column("1,234")
    assert column("01/02/2026", dates="month-first")[0] == ["2026-01-02"]
    assert cells_of("case_id;ml;bmi\na;1.250;22,5")["a"] == {"ml": "1250", "bmi": "22.5"}
    assert column("1,234", decimal="comma")[0] == ["1.234"]
    assert "'abuot 40' is not a number" in read("case_id,age\na,3\nb,4\nc,abuot 40").notes[0]


def test_a_workbook_reads_as_it_looks():
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    tab = book.create_sheet("March")
    tab.append(["Theatre list"])
    tab.append(["Case ID", "Surgeon", "Date", "Dose", "Window start"])
    tab.append([7, "=1+1", dt.datetime(2026, 2, 1), 1.234, dt.time(0, 4, 10)])
    tab.append([12.0, None, dt.date(2026, 2, 2), 2, None])
    tab["A3"].number_format = "000"
    tab.merge_cells("B3:B4")
    tab["XFD1000000"].number_format = "0.0"
    book.create_sheet("April").append(["case_id"])
    book["April"].append(["late"])
    rows = read(saved(book)).rows
    assert {name: list(row.cells.values()) for name, row in rows.items()} == {
        "007": ["=1+1", "2026-02-01", "1.234"],
        "12": ["=1+1", "2026-02-02", "2"],
        "late": [],
    }
    assert rows["007"].window == Span(250, None)


def test_files_windows_and_segments():
    text = (
        'case_id,Files,window_end,segments,status\na,"x 1.MP4, y.ts; z",1:00:00,left 1:00-2:00; right side=2:00-end,ok'
    )
    (row,) = read(text).rows.values()
    assert (row.files, row.window, row.cells) == (["x 1.MP4", "y.ts", "z"], Span(None, 3600), {"sheet_status": "ok"})
    assert row.segments == {"left": Span(60, 120), "right side": Span(120, None)}


def test_a_bad_row_is_named_and_the_others_are_kept():
    found = read("case_id,surgeon,window_start\na,Lee\n,Kim\na,Kim\nb,Kim,soon\nc,Kim")
    assert list(found.rows) == ["c"]
    assert [problem.split(":")[0] for problem in found.problems] == [f"s.csv, row {number}" for number in (4, 5)]
    assert "for want of a case_id: row 3" in found.notes[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"name,surgeon\na,b", "no header with a case_id"),
        ("case_id\nZoë".encode("cp1252"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"PK\x03\x04 cut short", "damaged"),
        (b"\xd0\xcf\x11\xe0", "Save it as XLSX"),
        (b"case_id,Date,date\n", "two columns"),
        (b"case_id,surgeon\na,Lee, Ann", "row 2: it has more cells"),
        (b'case_id,surgeon\na,"Lee\nb,Kim\n', "never closed"),
    ],
)
def test_a_bad_sheet_is_refused_with_its_cause(content, cause):
    with pytest.raises(CasereelError, match=f"^s.csv.*{cause}"):
        read(content)


@given(st.lists(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"])), max_size=5), st.sampled_from(",;\t"))
def test_any_text_comes_back(texts, separator):
    texts = [f"x{number} {text}x" for number, text in enumerate(texts)]
    csv.writer(out := io.StringIO(), delimiter=separator).writerows([("case_id", "note"), *enumerate(texts)])
    assert [row["note"] for row in cells_of(out.getvalue()).values()] == texts


@given(st.text('case_id,;"\n01./-:x', max_size=60))
def test_nothing_crashes_the_reader(text):
    try:
        assert all(read(f"case_id,x,window_start,segments\n{text}").rows)
    except CasereelError as error:
        assert str(error).startswith("s.csv")  # noqa: PT017


@given(st.integers(0, 10**5))
def test_a_time_reads_back(seconds):
    assert spans.seconds(clock_text(seconds)) == spans.seconds(str(seconds)) == seconds
