"""A sheet's rows meeting their cases; windows and segments."""

import datetime as dt
import json

from films import act
from scripts import cases, detections, sheet
from servers import traces

PLAIN = [("hook", 10)]
SIDES = [(None, 20), ("hook", 10), ("scissors", 10), (None, 10), ("hook", 20), ("scissors", 10), (None, 20)]


def test_columns_join_the_views_typed_and_follow_the_case(bare):
    cases(bare, {"007": PLAIN, "7": PLAIN, "Op 3": PLAIN})
    done = sheet(bare, "Case ID,Surgeon,Date,Age,Room\n007,Lee,2026-03-25,61,01\nop 3.csv,Kim,,n/a,2\nlater,Ng,,40,3")
    assert "later waits" in done.stderr
    assert [line.split()[0] for line in done.stdout.splitlines()[2:]] == ["surgeon", "date", "age", "room"]
    bare.ok("cases", "rename", "007", "renamed")
    bare.ok("import", "detections", detections(bare.store.parent / "later.csv", PLAIN))
    sheet(bare, "case_id,age,centre\nlater,40.5,North")
    for view in ("cases", "case_metrics"):
        assert bare.rows(f"SELECT case_id, surgeon, date, age, room, centre FROM {view}") == [
            ("7", None, None, None, None, None),
            ("Op 3", "Kim", None, None, "2", None),
            ("later", "Ng", None, 40.5, "3", "North"),
            ("renamed", "Lee", dt.date(2026, 3, 25), 61, "01", None),
        ]


def test_a_row_that_fits_two_applies_to_neither(bare, tmp_path):
    bare.ok("import", "detections", *(detections(tmp_path / card / "op.csv", PLAIN) for card in "ab"))
    assert "fits op and op-2, so the row applies to neither" in sheet(bare, "case_id,surgeon\nop,Lee", status=1).stderr
    assert bare.column("SELECT surgeon FROM cases") == [None, None]
    assert "op-2" in bare.ok("cases", "waiting").stdout
    bare.ok("cases", "rename", "op-2", "other")
    assert bare.rows("SELECT case_id, surgeon FROM cases") == [("op", "Lee"), ("other", None)]


def test_an_omitted_column_and_an_erased_case_leave_no_trace(bare):
    text = "case_id,surgeon,patient\na,Lee,Quixote\nb,Zhivago,Quixote\nwaits,Lee,Quixote"
    sheet(cases(bare, {"a": PLAIN, "b": PLAIN}), text, "--dry-run")
    assert not traces(bare.store, "Quixote", "Zhivago")
    sheet(bare, text)
    sheet(bare, text, "--omit", "Patient")
    sheet(bare, text)
    bare.ok("cases", "erase", "b", "--yes")
    assert not traces(bare.store, "Quixote", "Zhivago")
    assert "no column 'pateint'" in sheet(bare, text, "--omit", "pateint", status=2).stderr
    sheet(bare, text, "--include", "patient")
    assert bare.column("SELECT patient FROM cases") == ["Quixote"]


def test_files_make_a_case_in_their_order_during_run(casereel, tmp_path):
    for seed, (name, tool) in enumerate({"b.mp4": "hook", "a.mp4": "scissors", "c.mp4": "hook"}.items()):
        act(tmp_path / "in" / name, [(tool, 2)], seed=seed)
    (path := tmp_path / "s.csv").write_text("case_id,files,surgeon,window_start\nop,B.MP4; a,Lee,1\nc,,Kim,")
    casereel.run(tmp_path / "in", "--cases", path)
    casereel.run(tmp_path / "in", "--cases", path)
    assert casereel.rows("SELECT case_id, surgeon, duration_s FROM case_metrics") == [("c", "Kim", 2), ("op", "Lee", 3)]
    assert casereel.bouts("op") == ["hook", "scissors"]


def test_a_sheet_by_upload_waits_for_both_namesakes(service, tmp_path):
    for seed, name in enumerate(("one/op.mp4", "two/op.mp4", "two/other.mp4")):
        act(tmp_path / "in" / name, [("hook", 2)], seed=seed)
    (path := tmp_path / "s.csv").write_text("case_id,surgeon,window_end\nop,Lee\nother,Kim,1")
    service.call("import", "cases", path)
    service.upload(tmp_path / "in")
    assert service.rows("SELECT surgeon, duration_s FROM case_metrics") == [(None, 2), (None, 2), ("Kim", 1)]
    assert "applies to neither" in service.get("/v1/sheet/waiting")[0]["why"]


def test_metrics_use_the_window_and_segments_have_their_own(bare):
    sheet(
        cases(bare, {"a": SIDES}), "case_id,window_start,window_end,segments\na,0:35,1:20,left 0:20-0:50; right 50-end"
    )
    assert bare.rows("SELECT duration_s, window_start_s, window_end_s FROM cases") == [(100, 35, 80)]
    assert bare.rows("SELECT duration_s, round(coverage_pct, 1), swap_count, lead_in_s FROM case_metrics") == [
        (45, 77.8, 2, 0)
    ]
    assert bare.column("SELECT time_s FROM swaps") == [50, 70]
    assert bare.column("SELECT active_s FROM instrument_metrics") == [20, 15]
    assert bare.rows("SELECT segment, duration_s, swap_count, lead_out_s FROM segment_metrics") == [
        ("left", 30, 1, 10),
        ("right", 50, 1, 20),
    ]
    assert bare.column("SELECT count(*) FROM frames") == [100]

    assert "the case ends at 1:40" in bare.call("cases", "window", "a", "2:00-3:00", status=2).stderr
    assert "must end after it starts" in bare.call("cases", "window", "a", "50-40", status=2).stderr
    bare.ok("cases", "segment", "a", "left", "off")
    left = json.loads(bare.ok("cases", "window", "a", "off", "--format", "json").stdout)
    assert [row["name"] for row in left] == ["right"]
    assert bare.rows("SELECT duration_s, swap_count FROM case_metrics") == [(100, 3)]


def test_marks_follow_their_recordings(bare):
    cases(bare, {"a": SIDES, "b": SIDES})
    bare.ok("cases", "window", "a", "20-end")
    bare.ok("cases", "window", "b", "start-80")
    bare.ok("cases", "segment", "b", "right", "50-80")
    bare.ok("cases", "join", "a", "b")
    assert bare.rows("SELECT window_start_s, window_end_s FROM cases") == [(20, 180)]
    assert bare.rows("SELECT start_s, end_s FROM segment_metrics") == [(150, 180)]
    bare.ok("cases", "split", "a")
    assert bare.rows("SELECT window_start_s, window_end_s FROM cases") == [(20, 100), (0, 80)]
    assert bare.rows("SELECT case_id, start_s FROM segment_metrics") == [("b", 50)]


def test_times_and_units_that_could_mean_two_things_are_refused(bare):
    cases(bare, {"a": [("hook", 4400)], "b": [("hook", 4300)], "007": PLAIN})
    done = sheet(bare, "Case No.,window_start,window_end,loss\na,0:05,1:10,5 ml\nb,4:10,58:00,7 ml\n7,,,", status=1)
    assert "a: In a case of 1:13:20, its times could be hours and minutes" in done.stderr
    assert "There is a case 007" in done.stderr
    assert bare.column("SELECT duration_s FROM case_metrics") == [10, 4400, 3230]
    sheet(bare, "case_id,window_start,window_end\na,0:00:05,0:01:10")
    sheet(bare, "case_id,window_start_s,window_end_s\nb,5,60")
    assert "an earlier sheet had it in ml" in sheet(bare, "case_id,loss\na,1.2 l", status=1).stderr
    assert bare.rows("SELECT duration_s, loss FROM case_metrics") == [(10, None), (65, 5), (55, 7)]
