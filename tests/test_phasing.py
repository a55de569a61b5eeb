"""Phases in the product: from labels and video to the views, statistics, clips and the page."""

import json
import shutil

import av
import numpy as np
import pyarrow.parquet as pq
import pytest
import torch
import transformers
from playwright.sync_api import expect

from casereel.phases.backbone import Backbone
from casereel.schema.errors import CasereelError
from command import Casereel
from films import act, film
from scripts import cases
from servers import Service

TINTS = {"access": (200, 40, 40), "dissection": (40, 200, 40), "s<b>": (40, 40, 200)}
WORKFLOW = 'phases = ["access", "dissection", "s<b>"]\nsteps = ["a", "b"]\noutside = ["s<b>"]\n'
NAMES = list(TINTS)
TINY = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 32, "image_size": 224}


def operation(path, lengths_s, seed=0):
    random = np.random.default_rng(seed)
    tints = [tint for tint, seconds in zip(TINTS.values(), lengths_s, strict=True) for _ in range(5 * seconds)]
    return film(path, ((random.integers(0, 50, (48, 64, 3)) + tint).astype(np.uint8) for tint in tints), rate=5)


def label(path, lengths_s):
    ends = np.cumsum([0, *lengths_s])
    rows = (f"{ends[at]},{ends[at + 1]},{name},{'ab'[at > 0]}\n" for at, name in enumerate(NAMES))
    path.write_text("Start,End,Phase,Step\n" + "".join(rows))
    return path


def stretches(casereel, case_id):
    where = f"WHERE case_id = '{case_id}' AND level = 'phase' ORDER BY start_s"
    return casereel.rows(f"SELECT label, start_s, end_s, reviewed FROM phases {where}")


@pytest.fixture(scope="module")
def made(tmp_path_factory, converted):
    """A store with five reviewed cases, and a model of their phases on a tiny DINOv3 with random weights."""
    folder = tmp_path_factory.mktemp("phases")
    casereel = Casereel(shutil.copytree(converted, folder / "store"))
    torch.manual_seed(0)
    config = transformers.DINOv3ViTConfig(**TINY, intermediate_size=64)
    transformers.AutoModel.from_config(config).save_pretrained(folder / "Dino v3")
    (folder / "w.toml").write_text(WORKFLOW)
    for seed in range(5):
        operation(folder / "videos" / f"op{seed}.mp4", lengths_s := (8 + seed, 14 - seed, 9), seed)
        label(folder / "videos" / f"OP{seed}-phases.csv", lengths_s)
    casereel.here("backbone", "add", folder / "Dino v3")
    casereel.here("run", folder / "videos", "--phases", folder / "w.toml")
    casereel.here("import", "phases", folder / "videos", "--workflow", folder / "w.toml")
    found, _ = casereel.here("phases", "train", "--updates", 80, "--name", "mine")
    casereel.here("run", operation(folder / "new.mp4", (10, 12, 8), 9), "--phases", "mine")
    return folder, found


@pytest.fixture
def casereel(made, tmp_path):
    return Casereel(shutil.copytree(made[0] / "store", tmp_path / "store"))


PROPOSED = [("access", 0, 10, False), ("dissection", 10, 22, False), ("s<b>", 22, 30, False)]


def test_a_model_learns_from_reviews_and_proposes_without_a_detector(made, casereel):
    model, majority = (row for row in made[1]["scores"] if row["level"] == "phase")
    assert (made[1]["cases"], model["cases"]) == (4, 1)
    assert model["macro_f1"] > 0.9 > 0.3 > majority["macro_f1"]
    assert stretches(casereel, "new") == PROPOSED
    query = "SELECT phase_dissection_s, phases_reviewed, swap_count, coverage_pct FROM case_metrics WHERE case_id"
    assert casereel.rows(f"{query} IN ('new', 'op0') ORDER BY case_id") == [
        (12, False, None, None),
        (14, True, None, None),
    ]
    casereel.here("resmooth", "new", "--phases", "off")
    assert stretches(casereel, "new") == []
    casereel.here("resmooth", "--phases", made[1]["name"])
    assert stretches(casereel, "new") == PROPOSED
    assert stretches(casereel, "op0")[0] == ("access", 0, 8, True)


def test_statistics_and_reports_keep_reviewed_durations_apart(made, casereel, tmp_path):
    rows = [row for row in casereel.here("stats", "phases")[0] if row["label"] == "access"]
    assert [(row["source"], row["n"], row["mean"]) for row in rows] == [("reviewed", 5, 10), (made[1]["name"], 1, 10)]
    assert [row["n"] for row in casereel.here("stats", "summary", "reviewed.access", "proposed.access")[0]] == [5, 1]
    assert casereel.here("correlate", "reviewed.access", "reviewed.dissection")[0]["r"] == pytest.approx(-1)
    # One stretch that nobody has looked at could hold more of any phase.
    casereel.here("cases", "review", "new", "0-25", "--level", "phase")
    assert casereel.column("SELECT DISTINCT reviewed FROM phase_metrics WHERE case_id = 'new'") == [False]
    assert [row[3] for row in stretches(casereel, "new")] == [True, True, False]
    for question in ("summary", "instruments", "standing", "flicker", "motion"):
        casereel.here("stats", question)
    for subject, words in (([], "as people reviewed them"), (["new"], "<b>proposal</b>")):
        casereel.ok("report", *subject, "--out", out := tmp_path / "r.html")
        assert words in out.read_text()
        assert "s<b>" not in out.read_text()


def test_features_are_the_same_with_a_detector_and_as_torch_gives_them(made, casereel, tmp_path):
    def features(store):
        paths = set(store.glob("objects/recordings/*/dino-v3-*/features.parquet"))
        (path,) = (own for own in paths if not (made[0] / "store" / own.relative_to(store)).exists())
        return pq.read_table(path).to_pydict()

    video, other = act(tmp_path / "a.mp4", [("hook", 3), ("scissors", 3)]), Casereel(tmp_path / "other")
    shutil.copytree(casereel.store, other.store)
    casereel.run(video, "--phases", "mine")
    other.here("run", video, "--phases", "mine")
    assert (found := features(casereel.store)) == features(other.store)
    assert found["time_s"] == [0, 1, 2, 3, 4, 5]
    with av.open(video) as container:
        picture = next(container.decode(video=0)).to_ndarray(width=224, height=224, format="rgb24")
    backbone = Backbone(
        *((made[0] / "Dino v3" / name).read_bytes() for name in ("config.json", "model.safetensors")), ""
    )
    assert found["values"][0] == pytest.approx(backbone(torch.from_numpy(picture)[None])[0].numpy(), abs=0.01)
    assert not list(casereel.store.rglob("chunks"))
    casereel.here("run", video, "--phases", "mine")
    assert casereel.bouts("a") == ["hook", "scissors"]


def test_swaps_and_instrument_time_are_had_for_each_phase(bare, tmp_path):
    cases(bare, {"one": [("hook", 10), ("scissors", 10), ("hook", 5), (None, 5)]})
    (tmp_path / "w.toml").write_text(WORKFLOW)
    line = "import", "phases", label(tmp_path / "one.csv", (15, 12, 3)), "--workflow", tmp_path / "w.toml"
    for _ in range(2):
        bare.here(*line)
    assert bare.column("SELECT count(*) FROM runs") == [2]
    query = "SELECT duration_s, swap_count, instrument_s FROM phase_metrics WHERE level = 'phase'"
    assert bare.rows(query) == [(15, 1, 15), (12, 1, 10), (3, 0, 0)]
    used = bare.rows("SELECT class_name, active_s FROM phase_instruments WHERE label = 'access'")
    assert used == [("hook", 10), ("scissors", 5)]
    bare.here("cases", "window", "one", "12-end")
    assert bare.rows(query)[0] == (3, 0, 3)
    label(tmp_path / "one.csv", (15, 12, 30))
    assert "one.csv: its labels run from 0:00.0 to 0:57, and one lasts 0:30" in bare.call(*line, status=1).stderr
    label(tmp_path / "one.csv", (3, 3, 3)).rename(tmp_path / "two.csv")
    assert (
        "two.csv: no case is named two"
        in bare.call("import", "phases", tmp_path / "two.csv", *line[3:], status=1).stderr
    )


def test_a_file_that_stops_early_does_not_vouch_for_the_rest(casereel, tmp_path):
    line = "import", "phases", label(tmp_path / "new.csv", (3, 3, 3))
    assert "add --partial" in casereel.call(*line, status=1).stderr
    casereel.here(*line, "--partial")
    assert stretches(casereel, "new")[2:4] == [("s<b>", 6, 9, True), ("access", 9, 10, False)]
    assert casereel.column("SELECT phases_reviewed FROM case_metrics WHERE case_id = 'new'") == [False]


def test_a_sheet_of_several_cases_is_checked_against_their_workflows(casereel, tmp_path):
    rows = "op0;0:00;0:20;Access\n;0:20;0:31;S<b>\nOP1;0;31;disection\n"
    (sheet := tmp_path / "all.csv").write_text(f"Case;Start;End;Phase\n{rows}")
    assert (
        "all.csv: row 4: 'disection' is none of the case's phases"
        in casereel.call("import", "phases", sheet, status=1).stderr
    )
    assert stretches(casereel, "op0") == [("access", 0, 20, True), ("s<b>", 20, 31, True)]
    assert stretches(casereel, "op1")[1] == ("dissection", 9, 22, True)
    sheet.write_text("start,phase\n0,access\n20,dissection\n")
    with pytest.raises(CasereelError, match="It has 'start,phase'"):
        casereel.here("import", "phases", sheet)


def test_a_review_of_another_workflow_rests_and_comes_back(made, casereel, tmp_path):
    before = stretches(casereel, "op0")
    assert "are kept" in casereel.here("resmooth", "op0", "--phases", "colorectal")[1]
    assert stretches(casereel, "op0") == []
    assert {row["n"] for row in casereel.here("stats", "phases")[0] if row["source"] == "reviewed"} == {4}
    line = "clip", "op0", "--blank-outside", "--out", tmp_path / "c.mp4"
    assert "nobody has reviewed" in casereel.call(*line, status=2).stderr
    casereel.here("resmooth", "op0", "--phases", made[0] / "w.toml")
    assert stretches(casereel, "op0") == before


def test_phases_follow_a_join_and_go_with_an_erasure(casereel):
    casereel.here("cases", "join", "new", "op0")
    assert stretches(casereel, "new")[-3:] == [
        ("access", 30, 38, True),
        ("dissection", 38, 52, True),
        ("s<b>", 52, 61, True),
    ]
    casereel.here("cases", "split", "new")
    assert stretches(casereel, "new") == PROPOSED
    proposals = len(list(casereel.store.rglob("phases.parquet")))
    casereel.here("cases", "erase", "op0", "--yes")
    assert (proposals, len(list(casereel.store.rglob("phases.parquet")))) == (3, 1)


def test_a_clip_blanks_the_outside_only_on_a_person_s_word(casereel, tmp_path):
    line = "clip", "new", "--from", 20, "--to", 24, "--blank-outside", "--out", tmp_path / "c.mp4"
    assert "nobody has reviewed" in casereel.call(*line, status=2).stderr
    casereel.here("cases", "review", "new", "start-end", "--level", "phase")
    casereel.here("cases", "relabel", "new", "20-21", "outside the body", "--level", "outside")
    casereel.ok(*line)
    with av.open(tmp_path / "c.mp4") as clip:
        is_black = [frame.to_ndarray(format="rgb24").max() < 30 for frame in clip.decode(video=0)]
    assert is_black == [True] * 11 + [False] * 9 + [True] * 20  # with a frame to spare


def test_a_tuned_backbone_gives_other_features_and_is_never_tested_on_what_it_saw(casereel, tmp_path):
    found, _ = casereel.here("backbone", "tune", "--frames", 40, "--epochs", 2, "--test", "op4", "--workers", 1)
    assert [row["tuned_on"] for row in found] == [0, 4]
    assert len({path.read_bytes() for path in casereel.store.glob("objects/models/*/openvino.zip")}) == 2
    for line in (("phases", "train", "--test", "op1"), ("study", "--out", tmp_path / "s.html")):
        with pytest.raises(CasereelError, match=r"op\d: tuned-.* both sides"):
            casereel.here(*line)


def test_instruments_can_be_features_and_then_take_their_detector(made, casereel, tmp_path):
    script = [("hook", 3), ("scissors", 3), ("clipper", 3)]
    for name in "ab":
        casereel.run(act(tmp_path / f"{name}.mp4", script, options={"crf": str(ord(name) - 80)}))
        label(tmp_path / f"{name}.csv", (3, 3, 3))
    casereel.here("import", "phases", tmp_path / "a.csv", tmp_path / "b.csv", "--workflow", made[0] / "w.toml")
    line = "phases", "train", "a", "--test", "b", "--instruments", "--causal", "--updates", 60, "--name", "tools"
    assert (found := casereel.here(*line)[0])["scores"][0]["accuracy"] > 0.85
    assert "hook" in found["instruments"]
    with pytest.raises(CasereelError, match="takes a detector with the class"):
        casereel.here("resmooth", "new", "--phases", "tools")


def test_what_is_no_backbone_is_refused(made, bare, tmp_path):
    folder = shutil.copytree(made[0] / "Dino v3", tmp_path / "b")
    with pytest.raises(CasereelError, match=r"it has no config\.json"):
        bare.here("backbone", "add", tmp_path)
    config = json.loads((folder / "config.json").read_text())
    for change, cause in (({"model_type": "bert"}, "a bert model"), ({"num_hidden_layers": 3}, "lacks")):
        with pytest.raises(CasereelError, match=cause):
            Backbone(json.dumps(config | change).encode(), (folder / "model.safetensors").read_bytes(), "b")
    with pytest.raises(CasereelError, match=r"b: its config\.json or model\.safetensors is damaged"):
        Backbone(json.dumps(config).encode(), b"text", "b")


def test_the_service_proposes_and_a_person_corrects_on_the_page(casereel, visit, tmp_path):
    with Service(casereel.store, model=None) as service:
        service.call("model", "add", "--phases", "mine")
        service.upload(operation(tmp_path / "sent.mp4", (10, 12, 8), 10))
        assert stretches(casereel, "sent") == PROPOSED
        visitor = visit(service)
        page = visitor.sign_in(service.token, "/cases/sent#t=12")
        expect(page.locator("#label")).to_have_text("dissection · b")
        expect(page.locator("#figures")).to_contain_text("proposal")
        page.get_by_text("Correct the timeline").click()
        page.keyboard.press("e")
        expect(page.locator(".phase.corrected")).to_have_text("access")
        page.get_by_role("button", name="Mark all as reviewed").click()
        expect(page.locator("#figures")).to_contain_text("A person has reviewed them all")
        visitor.check()
        assert stretches(casereel, "sent")[0] == ("access", 0, pytest.approx(12, abs=0.21), True)
        assert 0 < service.get("/v1/cases/sent")["metrics"]["phase_review_s"] < 120
        assert service.http.get("/cohort").is_success
        assert service.http.get("/").is_success
    assert casereel.here("phases", "train", "--no-test", "--updates", 1)[0]["cases"] == 6
