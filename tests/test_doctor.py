"""`casereel doctor`."""

import json

from casereel.demo.operation import MODEL
from films import act


def checks(done):
    return {row["check"]: (row["state"], row["found"]) for row in json.loads(done.stdout)["checks"]}


def test_it_times_a_recording_and_leaves_nothing(casereel, tmp_path):
    casereel.here("add", video := act(tmp_path / "a.mp4", [("hook", 4)]))
    before = {path for path in casereel.store.rglob("*") if path.is_file() and "locks" not in path.parts}
    done = casereel.ok("doctor", video, "--model", MODEL, "--format", "json")
    assert {name: state for name, (state, _) in checks(done).items()} == dict.fromkeys(
        ("decoders", "encoder", "store", "workers", "service", "GPU", "speed"), "ok"
    )
    timing = json.loads(done.stdout)["timing"]
    assert timing["hours_a_day"] > 0
    assert (timing["is_estimate"], timing["video"]) == (False, "640×360 at 25 frames a second")
    assert {path for path in casereel.store.rglob("*") if path.is_file() and "locks" not in path.parts} == before


def test_without_a_video_or_a_model_it_says_that_it_estimates(bare):
    assert "with a YOLOv8n in FP32" in (said := bare.ok("doctor", "--workers", 1).stdout)
    assert "estimated from made-up video" in said
    assert not bare.store.exists()


def test_what_is_broken_is_named_and_the_rest_is_checked(bare):
    bare.store.mkdir()
    (bare.store / "catalog.sqlite").write_text("not a catalog" * 100)
    found = checks(bare.call("doctor", "--ray", "127.0.0.1:1", "--format", "json", status=1))
    assert [found[name][0] for name in ("decoders", "store", "workers")] == ["ok", "failed", "failed"]
    assert "catalog.sqlite" in found["store"][1]
    assert "nothing listens" in found["workers"][1]
