"""The temporal model and the study, on made-up features."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import wilcoxon

from casereel.phases.fitting import fit
from casereel.phases.model import PhaseModel, Video
from casereel.phases.network import Network
from casereel.phases.recipe import Recipe
from casereel.schema.errors import CasereelError
from casereel.schema.workflow import Workflow, read_workflow
from casereel.study import data
from casereel.study.design import GLOBAL, Design, elsewhere

WORKFLOW = Workflow(
    phases=["open", "cut", "close"], steps=["a", "b", "c", "d"], procedures={"Left": ["a", "b"], "Right": ["c", "d"]}
)


@pytest.fixture(autouse=True)
def one_thread():
    torch.set_num_threads(1)


def video(seed, procedure="", noise=0.7):
    random = np.random.default_rng(seed)
    phases = np.repeat([0, 1, 2], random.integers(20, 40, 3))
    steps = (phases > 0) + 2 * (procedure == "right")
    features = np.eye(6)[phases] + random.normal(0, noise, (len(phases), 6))
    labels = {"phase": phases, "step": steps}
    return Video(name=str(seed), features=features.astype(np.float16), labels=labels, procedure=procedure)


@pytest.mark.parametrize("is_causal", [True, False])
def test_later_frames_change_nothing_in_a_causal_model_alone(is_causal):
    model = fit([video(0), video(1)], WORKFLOW, Recipe(is_causal=is_causal, updates=10))
    assert np.float32(1e-30) * np.float32(1e-10) > 0, "training must leave the thread's arithmetic as it was"
    whole = replace(one := video(2), features=np.tile(one.features, (30, 1)))
    changed = replace(whole, features=np.vstack([whole.features[:1500], -whole.features[1500:]]))
    before, after, cut = (
        model.propose(own) for own in (whole, changed, replace(whole, features=whole.features[:1500]))
    )
    for level in ("phase", "step"):
        assert np.array_equal(before[level].confidence[:1500], after[level].confidence[:1500]) == is_causal
        assert not np.array_equal(before[level].confidence[1500:], after[level].confidence[1500:])
        if is_causal:
            assert np.array_equal(before[level].labels[:1500], after[level].labels[:1500])
            assert cut[level].confidence == pytest.approx(before[level].confidence[:1500], abs=1e-5)


@given(st.integers(1, 70), st.booleans())
def test_numpy_and_torch_agree_at_any_length(count, is_causal):
    network = Network.fresh(5, [3, 4], 60, is_causal=is_causal, seed=count)
    values = np.random.default_rng(count).normal(size=(count, 5)).astype(np.float32)
    in_torch = replace(network, weights={name: torch.from_numpy(own) for name, own in network.weights.items()})
    for ours, theirs in zip(network(values)[-1], in_torch(torch.from_numpy(values), torch)[-1], strict=True):
        assert ours == pytest.approx(theirs.numpy(), abs=1e-4)
        assert np.exp(ours).sum(axis=1) == pytest.approx(1, abs=1e-4)


def test_time_helps_and_each_procedure_keeps_to_its_steps():
    videos = [video(seed, ("left", "right")[seed % 2]) for seed in range(12)]
    trained = fit(videos, WORKFLOW, Recipe(step_s=30, updates=100, steps_by_procedure=True))
    model, unseen = PhaseModel.from_bytes(trained.to_bytes()), [video(seed, "right") for seed in range(20, 25)]
    assert set(model.step_models) == {"left", "right"}
    assert np.mean([(one.features[:, :3].argmax(axis=1) == one.labels["phase"]).mean() for one in unseen]) < 0.8
    for level in ("phase", "step"):
        assert np.mean([(model.propose(one)[level].labels == one.labels[level]).mean() for one in unseen]) > 0.9
    pooled = replace(model, step_models={})
    for procedure, steps in (("LEFT", {0, 1}), ("right", {2, 3})):
        assert set(pooled.propose(replace(unseen[0], procedure=procedure))["step"].labels) == steps
    # A clip from the middle is not made into a whole operation.
    clip = replace(unseen[0], features=np.eye(6, dtype=np.float16)[[1] * 8])
    assert set(model.propose(clip)["phase"].labels) == {1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('steps = ["a"]\n[procedures]\nleft = ["b"]', "procedures.left has 'b', which is none of the steps"),
        ('outside = ["y"]', "outside has 'y'"),
        ('steps = ["Transition"]', "meaning of its own"),
    ],
)
def test_a_workflow_that_contradicts_itself_is_refused(tmp_path, text, cause):
    (path := tmp_path / "w.toml").write_text(f'phases = ["x"]\n{text}')
    with pytest.raises(CasereelError, match=f"w.toml: .*{cause}"):
        read_workflow(path)


@given(st.lists(st.tuples(st.sampled_from("ABC"), st.sampled_from("xy")), min_size=5, max_size=30), st.integers(2, 5))
def test_no_model_of_a_study_is_tested_on_what_it_learned_from(kinds, folds):
    videos = [replace(video(0), centre=centre, procedure=procedure) for centre, procedure in kinds]
    fits = Design.of(data.Data(videos=videos, workflow=WORKFLOW, step_s=1, labels="", features=""), folds, 0).fits()
    assert sorted(at for one in fits if one.arm == GLOBAL for at in one.tested) == list(range(len(videos)))
    for one in fits:
        assert not set(one.learned) & set(one.tested)
        if one.arm.startswith("other centres"):
            (centre,) = {videos[at].centre for at in one.tested}
            assert one.arm == elsewhere(sum(videos[at].centre == centre for at in one.learned))


@pytest.fixture
def labels(tmp_path):
    for seed in range(8):
        (folder := tmp_path / "labels" / ("north", "<b>south")[seed % 2]).mkdir(parents=True, exist_ok=True)
        a, b, c = np.random.default_rng(seed).integers(600, 1500, 3).cumsum()
        (folder / f"v{seed}.csv").write_text(f"start,end,phase\n0,{a},open\n{a},{b},cut\n{b},{c},close\n")
    return tmp_path / "labels"


def test_a_study_finds_a_shift_and_resumes(bare, labels, tmp_path):
    line = ["study", "--labels", labels, "--simulate", 1, "--every", 60, "--folds", 2, "--updates", 40]
    line += ["--out", out := tmp_path / "study.html", "--format", "json"]
    found = json.loads((first := bare.ok(*line)).stdout)["phase"]
    assert "Starting Ray" in first.stderr
    assert found["scores"]["global"]["macro_f1"]["mean"] > 0.8 > 0.3 > found["scores"]["majority"]["macro_f1"]["mean"]
    assert found["left_out"][-1]["retention"]["value"] < 0.7
    assert all(curve["points"][-1]["retention"]["value"] > 0.85 for curve in found["curves"])
    pairs = np.array([(own["other centres + 0"], own["global"]) for own in found["by_video"].values()])
    assert found["left_out"][-1]["p"] == wilcoxon(*pairs.T).pvalue < found["left_out"][-1]["p_holm"]
    assert "The features are simulated" in (text := out.read_text())
    assert "<b>south" not in text
    assert str(tmp_path) not in text
    next(bare.store.glob("objects/trainings/study-*/fits/*")).unlink()
    again = bare.ok(*line, "--ray", "")
    assert "Resuming" in again.stderr
    assert again.stdout == first.stdout


def test_bad_input_to_a_study_names_its_place(bare, labels, tmp_path):
    def refused(cause, *options):
        with pytest.raises(CasereelError, match=cause):
            bare.here("study", "--labels", labels, "--out", tmp_path / "s.html", *options)

    rows = "".join(f"v{seed},{'test' if seed < 2 else 'train'}\n" for seed in range(8))
    (sheet := tmp_path / "cases.csv").write_text(f"case_id,split\n{rows}v0,train\n")
    refused(r"cases.csv.*v0", "--simulate", 0, "--cases", sheet)
    (arrays := tmp_path / "arrays").mkdir()
    for seed in range(8):
        np.save(arrays / f"v{seed}.npy", np.full((4500, 2), seed % 7))
    refused("v0: it has the same features as v7, so one case could be on both sides", "--features", arrays)
    np.save(arrays / "v7.npy", np.ones((100, 2)))
    refused(r"v7.csv: it ends at .*v7.npy", "--features", arrays)
    (arrays / "v7.npy").write_text("1,2")
    refused("v7.npy: not an array", "--features", arrays)
    (labels / "north" / "V1.csv").write_text("start,end,phase\n0,9,open\n")
    refused("V1.csv: .* both sides of a split", "--simulate", 0)


def test_confidence_is_tempered_by_unseen_videos_and_labels_stay():
    model = fit([video(0, noise=0.1)], WORKFLOW, Recipe(step_s=100, updates=60, is_causal=True))
    tempered = PhaseModel.from_bytes(model.calibrated([video(seed, noise=2) for seed in (1, 2, 3)]).to_bytes())
    before, after = (own.propose(new := video(4, noise=2))["phase"] for own in (model, tempered))
    accuracy = (before.labels == new.labels["phase"]).mean()
    assert np.array_equal(before.labels, after.labels)
    assert abs(after.confidence.mean() - accuracy) < abs(before.confidence.mean() - accuracy) / 2
