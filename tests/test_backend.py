"""How `auto` picks a precision and a device."""

import json
import os
import platform
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import av
import numpy as np
import pytest
import torch

from casereel.demo.operation import MODEL
from casereel.detect import gpu, nvidia
from casereel.detect.decode import KEPT_LOGIT, Detector, unpack
from casereel.detect.letterbox import Letterbox
from casereel.detect.network import load_network
from casereel.pipeline import trials, worker
from casereel.pipeline.analyser import Request
from casereel.pipeline.backend import Chooser, Wish
from casereel.pipeline.listener import Listener
from casereel.pipeline.local import LocalPool
from casereel.pipeline.method import Backend, GpuTrial, Method
from casereel.pipeline.models import add_model, model_file
from casereel.pipeline.run import run
from casereel.schema import defaults
from casereel.schema.errors import Fault
from casereel.store.objects import Folder
from casereel.store.store import Store
from casereel.video import nvdec
from casereel.video.probe import probe
from casereel.video.reader import Reader
from films import act, scene

ON_A_CARD = Method(model_id="m", imgsz=640, backend=Backend(engine="torch", device="cuda"))
NEEDS_A_CARD = pytest.mark.skipif(not nvidia.first_card(), reason="needs an NVIDIA card and its driver")
RUNS = "SELECT case_id, precision, precision_check FROM runs"


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    script = [("hook", 10), ("scissors", 10), (None, 2), ("clipper", 10)]
    long = act(folder / "long.mp4", script, codec="h264 without B", options={"g": "2"})
    return long, *(act(folder / f"short{seed}.mp4", [("hook", 2)], seed=seed) for seed in (1, 2))


def analyse(casereel, *paths, every_frame=False, **wish):
    listener = Listener()
    with Store(casereel.store, create=True) as store, LocalPool(2) as pool:
        model = add_model(store, model_file(MODEL), listener)
        run(store, paths, Request(model=model, every_frame=every_frame, wish=Wish(**wish)), pool, listener)
    assert listener.problems == []
    return [(case, precision, check and json.loads(check)) for case, precision, check in casereel.rows(RUNS)]


@pytest.fixture
def without_bf16(monkeypatch):
    """A CPU like most laptops'. INT8 runs, if not always quickly, on any."""
    monkeypatch.setattr(Chooser, "_cpu_precisions", ["fp32", "int8"])


@pytest.mark.usefixtures("without_bf16")
def test_precision_is_settled_once_there_are_enough_boxes(casereel, videos):
    long, short, other = videos
    analyse(casereel, short), analyse(casereel, long)
    few, checked, later, begun = analyse(casereel, other, short) + analyse(casereel, short, every_frame=True)[3:]
    assert few[1] == "fp32"
    assert few[2]["passed"] is None
    assert checked[1] == "int8"
    assert checked[2]["boxes"] >= 200
    assert checked[2]["agreement"] >= 0.99
    assert later == ("short2", *checked[1:])
    assert begun[:2] == ("short1", "fp32")
    assert casereel.bouts("long") == ["hook", "scissors", "unlabelled", "clipper"]


def test_a_failed_check_settles_fp32(casereel, videos, monkeypatch):
    monkeypatch.setattr(Chooser, "_cpu_precisions", ["fp32", "bf16"])
    monkeypatch.setitem(defaults.CHECK_AGREEMENT, "bf16", 1.01)
    analyse(casereel, videos[0])
    monkeypatch.setitem(defaults.CHECK_AGREEMENT, "bf16", 0)
    first, second = analyse(casereel, videos[1])
    assert first[1:] == second[1:]
    assert (first[1], first[2]["passed"]) == ("fp32", False)


def agrees_with_openvino(new_store, **wish):
    boxes = "SELECT frame_index, class_name, confidence, x1, y2, keypoints[1].x FROM detections WHERE confidence > 0.5"
    cpu, card = new_store("cpu"), new_store("gpu")
    # Twelve seconds make several chunks, whose threads share batches.
    video = act(cpu.store.parent / "slow.mp4", [("hook", 1.2), ("scissors", 1.2)], codec="h264 without B", rate=5)
    analyse(cpu, video, every_frame=True, precision="fp32", device="cpu")
    analyse(card, video, every_frame=True, precision="fp32", **wish)
    assert "torch" in json.loads(card.column("SELECT versions FROM runs")[0])
    assert len(cpu.rows(boxes)) == 60
    assert card.rows(boxes) == [pytest.approx(row, abs=0.05) for row in cpu.rows(boxes)]


def test_the_gpus_code_on_the_cpu(new_store):
    agrees_with_openvino(new_store, gpu="cpu")


@pytest.mark.gpu
@NEEDS_A_CARD
def test_a_real_gpu(new_store):
    agrees_with_openvino(new_store, device="cuda")


@pytest.mark.gpu
@NEEDS_A_CARD
def test_a_real_gpu_gives_the_same_rows_whatever_shares_a_batch(new_store, videos):
    alone, together = new_store("alone"), new_store("together")
    alone.run(videos[0], "--device", "cuda", "--precision", "fp16", "--workers", "1")
    together.run(*videos, "--device", "cuda", "--precision", "fp16", "--workers", "8")
    boxes = "FROM detections WHERE case_id = 'long' ORDER BY frame_index, confidence"
    assert alone.rows(boxes) == together.rows(boxes)
    assert alone.bouts("long") == ["hook", "scissors", "unlabelled", "clipper"]


@pytest.mark.parametrize("card", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, NEEDS_A_CARD])])
def test_suppression_on_the_device_leaves_just_the_boxes_that_the_cpu_keeps(card):
    pictures = [scene(name)[:352:2, ::2][:160].copy() for name in ("hook", "hook", "clipper", None)]
    network, letterbox = load_network(MODEL.read_bytes(), "demo"), Letterbox.fit(320, 160, imgsz=320, stride=32)
    plain, early = (gpu.GpuEngine(network, card, "fp32", suppresses=own) for own in (False, True))
    expected = [Detector(engine=plain, card=network.card, letterbox=letterbox).detect(own) for own in pictures]
    found = [unpack(own, network.card) for own in early._infer(pictures, KEPT_LOGIT)]  # one batch
    assert [sorted(own.confidence) for own in found] == [pytest.approx(sorted(own.confidence)) for own in expected]
    assert 0 < len(found[0].confidence) < len(unpack(plain.candidates(pictures[0], KEPT_LOGIT), network.card).xyxy)


def test_running_out_of_memory_halves_the_batch(monkeypatch):
    def forward(modules, class_count, staged):
        sizes.append(len(staged))
        if len(staged) > room:
            raise torch.OutOfMemoryError
        return real(modules, class_count, staged)

    real, sizes, canvas = gpu._forward, [], scene("hook")[:352:2, ::2][:160].copy()
    engines = [gpu.GpuEngine(load_network(MODEL.read_bytes(), "demo"), "cpu", "fp32") for _ in range(3)]
    expected, room = engines[0].candidates(canvas, -3), 2
    monkeypatch.setattr(gpu, "_forward", forward)
    with ThreadPoolExecutor(5) as threads:
        for found in threads.map(engines[1].candidates, [canvas] * 5, [-3] * 5):
            assert [own.cells.tolist() for own in found] == [own.cells.tolist() for own in expected] != []
    assert list(dict.fromkeys(sizes)) == [8, 4, 2]
    room = 0
    with pytest.raises(Fault, match="no memory for even one"):
        engines[2].candidates(canvas, -3)


@pytest.mark.parametrize("card", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, NEEDS_A_CARD])])
def test_workers_share_a_card_that_makes_their_pictures(casereel, videos, monkeypatch, card):
    monkeypatch.setenv("CASEREEL_NVDEC", "0.5")
    monkeypatch.setenv("CASEREEL_GPU_WORKERS", "2")
    analyse(casereel, *videos[1:], precision="fp32", gpu=card)
    with casereel.opened() as store:
        assert [row[0] for row in store.rows("SELECT engine FROM analyses")] == ["nvdec"] * 2
    assert casereel.bouts("short1") == casereel.bouts("short2") == ["hook"]


@pytest.mark.parametrize("card", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, NEEDS_A_CARD])])
def test_pictures_made_on_the_device_are_near_the_cpus_whoever_decodes(videos, card):
    index, hardware = probe(videos[1]), nvdec.hardware() if card == "cuda" else None
    assert hardware or card == "cpu"
    painter = nvdec.DevicePainter(index.display, 320, 180, card)
    exact, found = (
        dict(Reader(videos[1], index, (320, 180), **options).pictures(range(len(index))))
        for options in ({}, {"painter": painter, "hardware": hardware})
    )
    assert max(np.abs(found[at].astype(int) - exact[at]).mean() for at in exact) < 2
    with av.open(videos[1]) as container:
        frame = next(container.decode(video=0))
    assert np.array_equal(painter.paint(frame), found[0])
    assert np.array_equal(painter.paint(frame.reformat(format="nv12")), found[0])


def test_a_trial_that_passed_holds_until_the_driver_changes(tmp_path, monkeypatch):
    outcomes = [GpuTrial(obstacle="differs"), GpuTrial(fp16_is_faster=True), GpuTrial()]
    cards = (nvidia.Card(name="L4", capability=8.9, driver=driver) for driver in ("580", "580", "580", "590"))
    monkeypatch.setattr(worker, "usable_gpu", cards.__next__)
    monkeypatch.setattr(trials, "_beside_the_cpu", Mock(side_effect=outcomes))
    sample = Mock(source=Mock(objects=Folder(tmp_path)))
    assert [trials.try_gpu(sample, ON_A_CARD) for _ in range(4)] == [outcomes[number] for number in (0, 1, 1, 2)]


def test_a_worker_without_the_gpu_that_it_was_given_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(Fault, match="was given a GPU, but"):
        worker.detector(Folder(tmp_path), ON_A_CARD, None)


def test_the_install_line_fits_the_card():
    pypi = ["sm_75", "sm_80", "sm_90a", "sm_120", "compute_120"]
    assert nvidia.obstacle(nvidia.Card(name="RTX 4090", capability=8.9), pypi) is None
    assert nvidia.obstacle(nvidia.Card(name="GTX 1060", capability=6.1), ["sm_50", "sm_60", "sm_90"]) is None
    assert nvidia.obstacle(nvidia.Card(name="GTX 1060", capability=6.1), pypi).endswith("/whl/cu126")
    assert nvidia.obstacle(nvidia.Card(name="RTX 5090", capability=12.0), []).endswith("/whl/cu130")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a shell script to stand in for nvidia-smi")
def test_a_card_that_torch_cannot_use_gets_the_install_line(casereel, videos, tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'NVIDIA GeForce GTX 1060 6GB, 6.1, 580.1'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    env = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    assert "whl/cu126" in casereel.run(videos[1], "--device", "cuda", env=env, status=2).stderr
    said = f"Using the CPU: on {platform.node()}, the installed torch cannot use the NVIDIA GeForce GTX 1060"
    assert said in casereel.run(videos[1], env=env).stderr
    assert casereel.rows("SELECT device, status FROM runs") == [("cpu", "done")]
