import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from casereel.cases.detections_csv import read_detections
from casereel.schema.errors import CasereelError

HEADER = "time_s,class_name,confidence,x1,y1,x2,y2\n"
CLEAN = HEADER + "0,,,,,,\n0.5,hook,0.9,1.5,2,30,40\n0.5,nav suction,0.3,5,6,7,8\n1,hook,0.8,1,2,3,4\n1.5,,,,,,\n"


def read(folder, content):
    (folder / "op.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    found = read_detections(folder / "op.csv")
    boxes = zip(found.frame.tolist(), found.class_index, found.confidence.tolist(), found.xyxy.tolist(), strict=True)
    return (
        found.start_s.tolist(),
        found.end_s.tolist(),
        [(frame, found.classes[kind], *rest) for frame, kind, *rest in boxes],
    )


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "sep=,\nTheatre 4, March\n\n" + CLEAN.replace("\n1,", "\n\n,,,,,,\n1,") + "\n\n",
        CLEAN.replace(HEADER, "Time (s),Class Name,CONFIDENCE,X1,Y1,X2,Y2\n"),
        CLEAN.replace(",,,,,,", ""),
        CLEAN.replace(",,,,,,", ",NA,NaN,NaN,NaN,NaN,NaN"),
        CLEAN.replace("\n1,hook", f"\n{HEADER}1,Hook"),
        "".join(f"note,{line},\n" for line in CLEAN.splitlines()),
        HEADER + "".join(sorted(CLEAN.splitlines(True)[1:], key=lambda line: -float(line.split(",")[0]))),
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    boxes = [(1, "hook", 0.9, [1.5, 2, 30, 40]), (1, "nav suction", 0.3, [5, 6, 7, 8]), (2, "hook", 0.8, [1, 2, 3, 4])]
    assert read(tmp_path, text) == ([0, 0.5, 1, 1.5], [0.5, 1, 1.5, 2], boxes)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header"),
        (HEADER, "it has 0"),
        (CLEAN.replace("confidence", "score"), "no header with confidence"),
        (CLEAN.replace("0.9", "90").replace("0.3", "30").replace("0.8", "80"), "confidence is '90' in data row 2"),
        (CLEAN.replace("0.9", "high"), "it must be a number"),
        (CLEAN.replace("\n1,", "\n,"), "a box needs a time"),
        (CLEAN.replace("1,hook", "1,"), "a box needs a class"),
        (CLEAN.replace(",3,4", ",,"), "x2 is ''"),
        (CLEAN.replace("\n1,", '\n"1,5",'), "a number with a decimal point"),
        (CLEAN.replace("0.8", "0,8"), "Expected 7 columns, got 8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_wrong_file_is_named_with_its_fault(tmp_path, text, cause):
    with pytest.raises(CasereelError, match=r"op\.csv") as error:
        read(tmp_path, text)
    assert cause in str(error.value)


def test_absent_rows_are_lost_time_but_a_slower_rate_is_not(tmp_path):
    times = [*(n / 10 for n in range(100)), *range(10, 30, 2), *range(60, 80, 2)]
    start_s, end_s, _ = read(tmp_path, HEADER + "".join(f"{time}\n" for time in times))
    assert [(end, start) for end, start in zip(end_s, start_s[1:], strict=False) if end != start] == [(30, 60)]


names = st.text("abc é,;\"'", min_size=1, max_size=5).map(lambda name: f"x{name}{len(name)}")


@given(
    st.lists(st.tuples(names, st.floats(0, 1).map(lambda value: round(value, 4))), min_size=2, max_size=8),
    st.sampled_from(",;\t"),
)
def test_what_csv_writes_is_read_back(tmp_path_factory, boxes, separator):
    text = io.StringIO()
    rows = [(time, f"{name}{time}", level, 1, 2, 3, 4) for time, (name, level) in enumerate(boxes)]
    csv.writer(text, delimiter=separator).writerows([HEADER.strip().split(","), *rows])
    assert read(tmp_path_factory.getbasetemp(), text.getvalue())[2] == [(*row[:3], [1, 2, 3, 4]) for row in rows]


@given(st.text('01.,;"\n\r -eh\0', max_size=60))
def test_any_text_is_read_or_refused(tmp_path_factory, text):
    try:
        start_s, end_s, _ = read(tmp_path_factory.getbasetemp(), CLEAN + text)
    except CasereelError as error:
        start_s, end_s = [0], ["op.csv: " in str(error)]
    assert all(start < end for start, end in zip(start_s, end_s, strict=True))


def test_real_detections_at_a_frame_a_second(shared, bare):
    assert "a confidence over 1" in bare.ok("import", "detections", shared / "data" / "detections").stderr
    assert bare.column("SELECT max(confidence) FROM detections") == [1]
    assert bare.rows("SELECT count(DISTINCT case_id), count(*) FROM frames") == [(5, 12543)]
    for coverage, raw_coverage, swaps, raw_swaps in bare.rows(
        "SELECT coverage_pct, raw_coverage_pct, swap_count, raw_swap_count FROM case_metrics"
    ):
        assert coverage > raw_coverage
        assert 0 < swaps < raw_swaps / 2


def test_one_bad_file_does_not_stop_the_others(bare, tmp_path):
    (tmp_path / "good.csv").write_text(CLEAN), (tmp_path / "bad.csv").write_text("time\n1\n")
    (tmp_path / "empty field.csv").write_text(HEADER + "0\n1\n2\n")
    (tmp_path / "p.toml").write_text("[classes.drill]\n[classes.Nav_Suction]\nthreshold = 0.35")
    for _ in range(2):
        stderr = bare.call("import", "detections", tmp_path, "--profile", tmp_path / "p.toml", status=1).stderr
        assert "bad.csv: no header" in stderr
        assert "no class 'drill'" in stderr
    assert bare.rows("SELECT case_id, coverage_pct FROM runs") == [("empty field", 0), ("good", 50)]
    assert bare.column("SELECT counted FROM detections") == [True, False, True]


@pytest.mark.parametrize("row", ["{},{};hook;0.9;1;2;3;4", "{}.{};hook;0,9;1;2;3;4", "{}\u00a0{};hook\0;0,9;1;2;3;4"])
def test_thousands_are_not_decimals(tmp_path, row):
    rows = (row.format(1, f"{second:03}") for second in (22, 23, 24))
    (path := tmp_path / "a.csv").write_text("\n".join(["time_s;class_name;confidence;x1;y1;x2;y2", *rows]))
    found = read_detections(path)
    assert (found.start_s.tolist(), found.classes) == ([0, 1, 2], ["hook"])
