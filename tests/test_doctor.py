"""`casereel doctor`."""

import json
import shutil
import time

import pytest

from casereel.demo.operation import MODEL
from casereel.doctor.checks import place_for, service
from casereel.schema.errors import CasereelError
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
    assert "with YOLOv8n in FP32" in (said := bare.ok("doctor", "--workers", 1).stdout)
    assert "estimated from made-up video" in said
    assert not bare.store.exists()


def test_what_is_broken_is_named_and_the_rest_is_checked(bare):
    bare.store.mkdir()
    (bare.store / "catalog.sqlite").write_text("not a catalog" * 100)
    found = checks(bare.call("doctor", "--ray", "127.0.0.1:1", "--format", "json", status=1))
    assert [found[name][0] for name in ("decoders", "store", "workers")] == ["ok", "failed", "failed"]
    assert "catalog.sqlite" in found["store"][1]
    assert "nothing listens" in found["workers"][1]


def test_a_store_that_cannot_be_made_or_has_lost_results_fails(casereel, tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    casereel.run(act(tmp_path / "a.mp4", [("hook", 1)]))
    shutil.rmtree(casereel.store / "objects" / "recordings")
    found = checks(casereel.call("doctor", "--quick", "--device", "cuda", "--format", "json", status=1))
    assert (found["store"][0], found["GPU"][0]) == ("failed", "failed")
    assert "results of a are missing" in found["store"][1]
    with pytest.raises(CasereelError, match="from a backup"):
        casereel.rows("FROM frames")
    with pytest.raises(CasereelError, match=r"a\.mp4"):
        place_for(tmp_path / "a.mp4")


def test_a_queue_that_waits_for_a_model_fails(casereel, tmp_path):
    casereel.here("add", act(tmp_path / "a.mp4", [("hook", 1)]))
    casereel.here("model", "add", MODEL, "--name", "other")
    with casereel.opened() as store:
        store.rows("UPDATE models SET is_default = 0")
        store.remember("coordinator", {"at": time.time(), "workers": 1, "outage": None})
        assert "0 cases" in service(store)
        casereel.here("cases", "reanalyse", "a")
        with pytest.raises(CasereelError, match="a: It waits for a default model"):
            service(store)
