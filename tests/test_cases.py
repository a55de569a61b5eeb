"""Which recordings make a case."""

import json
import shutil

import pytest

from casereel.cases.chapters import recording_order
from casereel.cases.files import content_id
from films import act, cut, overwrite

MEMBERS = "SELECT case_id, string_agg(name, ' ' ORDER BY position) FROM recordings GROUP BY 1 ORDER BY 1"


def hook(path, seed, seconds=2, **options):
    return act(path, [("hook", seconds)], seed=seed, **options)


def test_a_recording_is_known_by_the_hash_of_its_blocks_hashes(tmp_path):
    from hashlib import sha256

    content = bytes(range(256)) * (70 << 10)
    (tmp_path / "a").write_bytes(content)
    blocks = sha256(content[: 16 << 20]).digest() + sha256(content[16 << 20 :]).digest()
    assert content_id(tmp_path / "a", len(content)) == sha256(blocks).hexdigest()


def test_order():
    names = ["GOPR0041.MP4", "GP010041.MP4", "GH010042.MP4", "gh020042.mp4", "GH010043.MP4", "part2.mov", "Part10.mov"]
    assert sorted(sorted(names), key=recording_order) == names


def test_chapters_of_one_folder_are_one_case_on_one_clock(casereel, tmp_path):
    card = tmp_path / "card"
    act(card / "GH010042.MP4", [("hook", 3), ("scissors", 0.6)])
    act(card / "GH020042.MP4", [("scissors", 0.6), ("clipper", 2)], seed=1)
    for seed, name in enumerate(["GH010043.MP4", "GOPR0007.MP4", "GP010007.MP4", "other/GH020043.MP4"], 2):
        hook(card / name, seed)
    for name in ("GL010042.LRV", "GH010042.THM", "._GH010042.MP4", "notes.txt"):
        (card / name).write_bytes(b"not a recording")
    done = casereel.run(card, "--every-frame", status=1)

    assert casereel.rows(MEMBERS) == [
        ("GH010042", "GH010042.MP4 GH020042.MP4"),
        ("GH010043", "GH010043.MP4"),
        ("GH020043", "GH020043.MP4"),
        ("GOPR0007", "GOPR0007.MP4 GP010007.MP4"),
    ]
    assert casereel.column("SELECT case_id FROM cases WHERE status = 'partial'") == ["GH020043"]
    assert "GH020043.MP4: the chapter before it is missing" in done.stderr
    assert casereel.bouts("GH010042") == ["hook", "scissors", "clipper"]
    frames = casereel.rows("SELECT frame_index, time_s FROM frames WHERE case_id = 'GH010042'")
    assert frames == [(number, pytest.approx(number / 25)) for number in range(155)]
    assert casereel.rows("FROM detections ANTI JOIN frames USING (case_id, frame_index, time_s)") == []


def test_a_late_chapter_revises_its_case(casereel, tmp_path):
    hook(tmp_path / "card/GX010042.MP4", 1), hook(tmp_path / "card/GX030042.MP4", 3)
    casereel.run(tmp_path / "card", status=1)
    assert casereel.bouts("GX010042") == ["hook", "hook"]
    assert casereel.rows("FROM case_metrics") == []

    assert "revises case GX010042" in casereel.run(hook(tmp_path / "card/GX020042.MP4", 2)).stderr
    assert casereel.rows(MEMBERS) == [("GX010042", "GX010042.MP4 GX020042.MP4 GX030042.MP4")]
    assert casereel.bouts("GX010042") == ["hook"]
    assert casereel.rows("SELECT status, duration_s, is_current FROM runs") == [
        ("partial", 4, False),
        ("done", 6, True),
    ]


def test_a_card_that_is_used_again_makes_a_new_case(casereel, tmp_path):
    for use, chapters in enumerate((2, 3)):
        for chapter in range(1, chapters + 1):
            hook(tmp_path / f"card/GH0{chapter}0001.MP4", 10 * use + chapter)
        casereel.run(tmp_path / "card")
    assert casereel.rows("SELECT case_id, duration_s FROM case_metrics") == [("GH010001", 4), ("GH010001-2", 6)]


def test_a_fuller_copy_revises_its_case_whichever_comes_first(new_store, tmp_path):
    whole = hook(tmp_path / "card/op.mp4", 0, seconds=8)
    short = cut(whole, 0.5, tmp_path / "copy/op.mp4")
    first, second = new_store("first"), new_store("second")

    assert "op.mp4: the file ends at 0:0" in first.run(short, status=1).stderr
    ((status, duration_s, missing_s),) = first.rows("SELECT status, duration_s, missing_s FROM cases")
    assert (status, duration_s, missing_s) == ("partial", 8, pytest.approx(4.5, abs=1))
    assert first.column("SELECT sum(end_s - start_s) FROM bouts") == [pytest.approx(8 - missing_s)]
    first.run(whole), second.run(whole), second.run(short)
    for store in (first, second):
        assert store.rows("SELECT case_id, status, missing_s, frame_count FROM cases") == [("op", "done", 0, 200)]


def test_an_empty_chapter_is_missing_until_it_is_copied_again(casereel, tmp_path):
    hook(tmp_path / "card/GH010042.MP4", 1)
    (tmp_path / "card/GH020042.MP4").touch()
    assert casereel.run(tmp_path / "card", status=1).stderr.count("the file is empty") == 1
    assert casereel.column("SELECT status FROM cases") == ["partial"]
    hook(tmp_path / "card/GH020042.MP4", 2)
    casereel.run(tmp_path / "card")
    assert casereel.rows("SELECT status, duration_s FROM cases") == [("done", 4)]


def test_damage_is_the_same_lost_time_whether_or_not_frames_are_skipped(casereel, tmp_path):
    video = overwrite(hook(tmp_path / "op.mp4", 0, seconds=20), 0.4, 0.6)
    results = []
    for options in ([], ["--every-frame"]):
        assert "op.mp4: 0:0" in casereel.run(video, *options, status=1).stderr
        results.append(casereel.rows("SELECT status, missing_s, frame_count FROM cases"))
        assert casereel.column("SELECT count(*) - max(frame_index) FROM frames") == [1]
        assert casereel.column("SELECT label FROM bouts WHERE end_s - start_s > 1") == ["hook", "hook"]
    assert results[0] == results[1] == [("partial", pytest.approx(4.5, abs=1), pytest.approx(390, abs=25))]


def test_the_same_content_is_one_recording_and_a_name_is_never_overwritten(casereel, tmp_path):
    shutil.copy(hook(tmp_path / "in/a/op.mp4", 1), tmp_path / "in/copy.mp4")
    hook(tmp_path / "in/b/op.mp4", 2), hook(tmp_path / "in/c/op.mp4", 3)
    stderr = casereel.run(tmp_path / "in").stderr
    assert "the same recording as copy.mp4" in stderr
    assert f"{tmp_path / 'in/c/op.mp4'}: the name op was taken, so its case is op-2" in stderr
    assert casereel.column("SELECT case_id FROM case_metrics") == ["copy", "op", "op-2"]


def test_regrouping_needs_no_video(casereel, tmp_path):
    for seed, (name, minute) in enumerate((("hook", 0), ("scissors", 9), ("clipper", 30))):
        act(
            tmp_path / f"in/{name}.mp4",
            [(name, 2)],
            seed=seed,
            metadata={"creation_time": f"2026-03-02T08:{minute:02}:00Z"},
        )
    stderr = casereel.run(tmp_path / "in").stderr
    assert "scissors starts 8:58 after hook ends" in stderr
    assert "clipper starts" not in stderr
    before = casereel.rows("FROM frames ORDER BY ALL")
    shutil.rmtree(tmp_path / "in")

    name = "Dr O'Neil; --"
    done = casereel.ok("cases", "join", "hook", "scissors", "clipper", "--name", name, "--format", "json")
    assert [(row["case_id"], row["duration_s"], row["swap_count"]) for row in json.loads(done.stdout)] == [(name, 6, 2)]
    assert "can start at one of these" in casereel.call("cases", "split", name, "hook.mp4", status=2).stderr
    casereel.ok("cases", "split", name, "clipper.mp4")
    assert casereel.rows(MEMBERS) == [(name, "hook.mp4 scissors.mp4"), ("clipper", "clipper.mp4")]
    casereel.ok("cases", "split", name)
    assert "another case has this name" in casereel.call("cases", "rename", name, "clipper", status=2).stderr
    casereel.ok("cases", "rename", name, "hook")
    assert casereel.rows("FROM frames ORDER BY ALL") == before


def test_a_case_for_each_folder_detects_nothing_again(casereel, tmp_path):
    for seed, name in enumerate(["a/GH010042.MP4", "a/GH010043.MP4", "a/GH020042.MP4", "b/part10.mp4", "b/part2.mp4"]):
        hook(tmp_path / "in" / name, seed)
    casereel.run(tmp_path / "in")

    def detections():
        found = casereel.store.glob("objects/recordings/**/*.parquet")
        return {path: path.stat().st_mtime_ns for path in found if not path.parent.name.startswith("timeline")}

    analysed = detections()
    casereel.run(tmp_path / "in", "--case-per-folder")
    assert casereel.rows(MEMBERS) == [
        ("GH010042", "GH010042.MP4 GH020042.MP4 GH010043.MP4"),
        ("part2", "part2.mp4 part10.mp4"),
    ]
    assert casereel.column("SELECT duration_s FROM case_metrics") == [6, 4]
    assert detections() == analysed != {}


def test_a_case_for_each_folder_respects_a_split_and_tells_of_a_join(casereel, tmp_path):
    hook(tmp_path / "in/a.mp4", 1), hook(tmp_path / "in/b.mp4", 2)
    casereel.run(tmp_path / "in")
    assert "b is now part of case a" in casereel.run(tmp_path / "in", "--case-per-folder").stderr
    casereel.ok("cases", "split", "a")
    hook(tmp_path / "in/c.mp4", 3)
    casereel.run(tmp_path / "in", "--case-per-folder")
    assert casereel.rows(MEMBERS) == [("a", "a.mp4"), ("b", "b.mp4 c.mp4")]


def test_only_a_split_excuses_an_absent_chapter(casereel, tmp_path):
    hook(tmp_path / "card/GH010001.MP4", 1), hook(tmp_path / "card/GH020001.MP4", 2)
    casereel.run(tmp_path / "card")
    casereel.run(hook(tmp_path / "card/GH020001.MP4", 3), status=1)  # the card was used again
    casereel.ok("cases", "split", "GH010001")
    assert casereel.rows("SELECT case_id, status FROM cases") == [
        ("GH010001", "done"),
        ("GH020001", "partial"),
        ("GH020001-2", "done"),
    ]
    assert "the chapter before it is missing" in casereel.ok("cases", "list").stdout


def test_a_stream_that_breaks_off_is_partial(casereel, tmp_path):
    whole = hook(tmp_path / "whole.ts", 0, seconds=4).read_bytes()
    (tmp_path / "cut.ts").write_bytes(whole[: len(whole) // 376 * 188 + 101])
    assert "breaks off" in casereel.run(tmp_path / "cut.ts", status=1).stderr
    assert casereel.column("SELECT status FROM cases") == ["partial"]


def test_a_moved_file_is_named_when_it_is_needed(casereel, tmp_path):
    hook(tmp_path / "card/GH010042.MP4", 1), hook(tmp_path / "card/GH020042.MP4", 2)
    casereel.run(tmp_path / "card")
    (tmp_path / "card/GH020042.MP4").rename(tmp_path / "elsewhere.mp4")
    assert "GH020042.MP4: the file has moved" in casereel.run(tmp_path / "card", "--every-frame", status=1).stderr
    assert casereel.column("SELECT duration_s FROM case_metrics") == [4]
    casereel.run(tmp_path / "elsewhere.mp4", "--every-frame")
    assert casereel.column("SELECT raw_coverage_pct FROM case_metrics") == [100]
