"""`run` and `resmooth`, and what they do with bad input."""

import json
import os
import shutil
import subprocess
import sys
import wave

import av
import pytest

from casereel.demo.operation import MODEL
from films import act, cut
from servers import free_port

SCRIPT = [(None, 1.6), ("hook", 4), (None, 0.2), ("hook", 3), ("grasper", 2), ("scissors", 3), (None, 2)]
BOUTS = ["unlabelled", "hook", "grasper", "scissors", "unlabelled"]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return act(tmp_path_factory.mktemp("video") / "op.mp4", SCRIPT)


def profile(tmp_path, text):
    (tmp_path / "ward.toml").write_text(text)
    return tmp_path / "ward.toml"


def test_skipping_frames_finds_the_same_bouts(casereel, video):
    done = casereel.run(video)
    assert "instrument: hook, scissors, clipper; assisting: grasper" in done.stderr
    assert done.stdout.splitlines()[2].split()[:4] == ["op", "done", "1", "15.8"]
    assert casereel.column("SELECT avg(inferred::INT) FROM frames")[0] < 0.2
    assert casereel.rows("FROM detections JOIN frames USING (frame_index) WHERE NOT inferred") == []
    assert casereel.rows("SELECT raw_coverage_pct, raw_swap_count FROM case_metrics") == [(None, None)]
    sparse = casereel.rows("SELECT label, start_s FROM bouts")

    casereel.run(video, "--every-frame")
    dense = casereel.rows("SELECT label, start_s FROM bouts")
    assert dense == list(zip(BOUTS, [0, 1.6, 8.8, 10.8, 13.8], strict=True))
    assert sparse == [(label, pytest.approx(start_s, abs=0.1)) for label, start_s in dense]
    assert casereel.rows("SELECT time_s, from_label, to_label, gap_s FROM swaps") == [(10.8, "hook", "scissors", 2)]
    assert casereel.column("SELECT every_frame FROM runs") == [False, True]


def test_resmooth_gives_what_a_fresh_run_would(new_store, video, tmp_path):
    ward = profile(
        tmp_path, "[classes.grasper]\nrole = 'instrument'\n[classes.hook]\nthreshold = 0.9\nlabel = 'cautery'"
    )
    fresh, later = new_store("fresh"), new_store("later")
    fresh.run(video, "--profile", ward)
    later.run(copy := shutil.copy(video, tmp_path))
    os.unlink(copy)  # noqa: PTH108
    later.ok("resmooth", "--profile", ward)
    for view in ("frames", "detections", "bouts", "swaps", "case_metrics", "instrument_metrics"):
        assert later.rows(f"FROM {view}") == fresh.rows(f"FROM {view}") != []

    ward.unlink()
    later.ok("resmooth", "op"), later.run(video)
    assert later.column("SELECT profile FROM runs") == ["default", "ward"]


def test_imgsz_needs_the_video(casereel, video, tmp_path):
    casereel.run(video)
    larger = profile(tmp_path, "[detect]\nimgsz = 320")
    assert "use `run`" in casereel.call("resmooth", "--profile", larger, status=2).stderr
    casereel.run(video, "--profile", larger)
    assert casereel.column("SELECT imgsz FROM runs") == [256, 320]
    assert casereel.bouts("op") == BOUTS


def test_a_finished_run_opens_no_recording_and_loads_no_torch(casereel, video):
    def imported(*arguments):
        done = casereel.ok(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
        return {line.split("|")[-1].strip() for line in done.stderr.splitlines()}

    first, again = (imported("run", video, "--model", MODEL, "--precision", "fp32") for _ in range(2))
    assert {"av", "openvino"} <= first
    assert not first & {"torch", "ray"}
    assert not again & {"av", "openvino", "torch"}
    assert not imported("sql", "FROM frames") & {"torch", "pyarrow", "av"}


def test_each_bad_file_gets_one_line_and_the_rest_finish(casereel, video, tmp_path):
    folder = tmp_path / "in"
    folder.mkdir()
    shutil.copy(video, folder / "good [red]\udcff.mp4" if sys.platform == "linux" else folder / "good.mp4")
    (folder / "empty.mp4").touch(), (folder / "empty too.mov").touch()
    (folder / "text.avi").write_text("Dear colleague,\n" * 500)
    (folder / "list.mp4").write_text(f"#EXTM3U\n#EXTINF:2,\n{video}\n")
    cut(act(folder / "no index.mp4", [("hook", 2)], muxer={"movflags": "0"}), 0.7)
    with wave.open(str(folder / "wave.mp4"), "w") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", "")), sound.writeframes(bytes(16000))
    with av.open(folder / "wave.mp4") as source, av.open(folder / "sound.mov", "w") as out:
        stream = out.add_stream("aac", 8000, layout="mono")
        for frame in [*source.decode(audio=0), None]:
            out.mux(stream.encode(frame))
    causes = {
        **{"empty.mp4": "is empty", "empty too.mov": "is empty", "text.avi": "not a video", "list.mp4": "a playlist"},
        **{
            "no index.mp4": "cut off",
            "wave.mp4": "only sound",
            "sound.mov": "only sound",
            "absent.mp4": "No such file",
        },
    }
    for _ in range(2):
        lines = casereel.run(folder, tmp_path / "absent.mp4", status=1).stderr.splitlines()
        for name, cause in causes.items():
            (line,) = [line for line in lines if f"{name}:" in line]
            assert cause in line
        assert casereel.rows("SELECT status, count(*), count(error) FROM cases GROUP BY 1 ORDER BY 1") == [
            ("done", 1, 0),
            ("failed", 7, 7),
        ]


def test_a_wrong_call_is_one_line_and_status_2(casereel, video, tmp_path):
    (tmp_path / "notes.pt").write_text("not a model")
    for arguments, cause in [
        (["--model", tmp_path / "yolov8n.pt"], "yolov8n.pt: No such file"),
        (["--model", tmp_path / "notes.pt"], "notes.pt: not an Ultralytics YOLO model"),
        (["--profile", profile(tmp_path, "[classes.drill]")], "ward.toml: drawn-pose has no class 'drill'"),
        (["--profile", tmp_path / "none.toml"], "none.toml: No such file"),
        (["--device", "cuda"], "no NVIDIA card"),
        (["--ray", f"127.0.0.1:{free_port()}"], "nothing listens there"),
    ]:
        done = casereel.run(video, *arguments, status=2, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""})
        assert cause in done.stderr.splitlines()[-1]
        assert done.stdout == ""


def test_a_full_disk_is_one_line_and_the_run_resumes(casereel, video, tmp_path):
    """A real one: a small tmpfs, in a mount namespace of its own."""
    private = ["unshare", "--map-root-user", "--mount"]
    (disk := tmp_path / "disk").mkdir()
    mount = f"mount -t tmpfs -o size=12m tmpfs {disk}"
    if not shutil.which("unshare") or subprocess.run([*private, *mount.split()], capture_output=True).returncode:
        pytest.skip("needs Linux, with unshare allowed to make user namespaces")
    run = (
        f"{sys.executable} -m casereel_cli run {video} --model {MODEL} --precision fp32 --store {disk}/s --format json"
    )
    script = f"""{mount}; cp -r {casereel.store} {disk}/s; {run} >/dev/null 2>&1
        cat /dev/zero > {disk}/full 2>/dev/null; truncate -s -40K {disk}/full
        {run} --every-frame >/dev/null; echo $?; rm {disk}/full; {run} --every-frame 2>/dev/null"""
    done = subprocess.run([*private, "sh", "-c", script], capture_output=True, text=True)
    status, table = done.stdout.split("\n", 1)
    (line,) = [line for line in done.stderr.splitlines() if not line.startswith(("Roles", "Detecting"))]
    assert status == "1"
    assert "op" in line
    assert "No space left" in line or "disk is full" in line
    assert json.loads(table)[0]["status"] == "done"


def test_the_demo_matches_its_truth(casereel):
    done = casereel.ok("demo", "--format", "json")
    assert "synthetic" in done.stderr
    for row in (rows := json.loads(done.stdout)):
        assert row["measured"] == pytest.approx(row["truth"], abs=0.6)
    assert {row["metric"]: row["truth"] for row in rows}["swap_count"] == 3
