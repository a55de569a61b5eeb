"""Our boxes against Ultralytics' own."""

import os
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

from casereel.demo.operation import MODEL
from casereel.detect.convert import convert
from casereel.detect.cpu import CpuEngine
from casereel.detect.decode import Detector
from casereel.detect.gpu import GpuEngine
from casereel.detect.letterbox import Letterbox
from casereel.detect.network import load_network
from casereel.schema.errors import UsageError
from films import act, scene, start_of

PICTURES = (scene("hook"), np.ascontiguousarray(scene("clipper")[:, 300:570]))


@pytest.fixture(scope="module")
def ultralytics(tmp_path_factory):
    os.environ["YOLO_CONFIG_DIR"] = str(tmp_path_factory.mktemp("yolo"))
    import ultralytics

    return ultralytics


def matched(ours, theirs):
    """Rows are (frame, class, confidence, x1, y1, x2, y2). For each of ours over 0.3, whether theirs has its like."""
    ours, theirs = torch.tensor(ours, dtype=torch.float64), torch.tensor(theirs, dtype=torch.float64)
    ours = ours[ours[:, 2] > 0.3]
    alike = (ours[:, None, :2] == theirs[None, :, :2]).all(dim=2)
    return ((box_iou(ours[:, 3:7], theirs[:, 3:7]) >= 0.9) & alike).any(dim=1).numpy()


def both_sides(ultralytics, casereel, video, model):
    casereel.run(video, "--every-frame", "--model", model)
    yolo = ultralytics.YOLO(model)
    index = {name: number for number, name in yolo.names.items()}
    select = f"SELECT * EXCLUDE (case_id, camera, time_s, counted) FROM detections WHERE case_id = '{video.stem}'"
    ours = [(frame, index[name], *rest) for frame, name, *rest in casereel.rows(select)]
    theirs = []
    for frame, result in enumerate(yolo.predict(video, stream=True, conf=0.05, device="cpu", verbose=False)):
        for number, (*xyxy, confidence, kind) in enumerate(result.boxes.data.tolist()):
            theirs.append((frame, kind, confidence, *xyxy, result.keypoints and result.keypoints.data[number].tolist()))
    return ours, theirs


def test_boxes_match_on_a_real_clip(shared, ultralytics, real, tmp_path):
    model, casereel = real
    clip = start_of(sorted((shared / "data" / "clips").glob("*.mp4"))[1], tmp_path / "clip.mp4", 260)
    ours, theirs = ([row[:7] for row in side] for side in both_sides(ultralytics, casereel, clip, model))
    for one, other in ((ours, theirs), (theirs, ours)):
        assert len(found := matched(one, other)) >= 200
        assert found.mean() >= 0.98


def test_keypoints_match(ultralytics, casereel, tmp_path):
    video = act(tmp_path / "a.mp4", [("hook", 1), ("scissors", 1), ("clipper", 1)])
    ours, theirs = ([row for row in side if row[2] > 0.5] for side in both_sides(ultralytics, casereel, video, MODEL))
    assert len(ours) == len(theirs) == 75
    assert matched([row[:7] for row in ours], [row[:7] for row in theirs]).all()
    points = np.array([[list(point.values()) for point in row[7]] for row in ours])
    assert (np.abs(points - [row[7] for row in theirs]).max(axis=(0, 1)) < (1, 1, 0.01)).all()


def untrained(ultralytics, folder, config, *, one_head=False):
    """Random weights, with statistics that keep the signal alive to the head, and biases that let some cells score."""
    torch.manual_seed(0)
    model = ultralytics.YOLO(config).model.train()
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
    canvases = []
    for picture in PICTURES:
        fitted = Letterbox.fit(*picture.shape[1::-1], imgsz=320, stride=32)
        canvases.append(replace(fitted, padded=(320, 320)).pad(cv2.resize(picture, fitted.scaled)))
    with torch.no_grad():
        model(torch.from_numpy(np.stack(canvases)).permute(0, 3, 1, 2) / 255)
        for name, branch in model.model[-1].named_children():
            if name.endswith("cv3"):
                for level in branch:
                    level[-1].weight.mul_(0.3)  # scores that saturate would tie
                    level[-1].bias.fill_(-3)
    model.eval()
    if one_head:
        model.model[-1].end2end = True
        model.fuse(verbose=False)
    torch.save({"model": model, "train_args": {"imgsz": 320}}, folder / "model.pt")
    return folder / "model.pt"


@pytest.mark.parametrize(
    ("config", "one_head"),
    [
        ("yolov8n.yaml", False),
        ("yolo11n.yaml", False),
        ("yolo11n-pose.yaml", False),
        ("yolo26n.yaml", False),
        ("yolo26n-pose.yaml", False),
        ("yolo26n-pose.yaml", True),
    ],
)
def test_every_family_on_both_engines(ultralytics, tmp_path, config, one_head):
    path = untrained(ultralytics, tmp_path, config, one_head=one_head)
    card, converted = convert(path.read_bytes(), config)
    engines = [CpuEngine(converted, "fp32", card.reach)]
    for device in ("cpu", "cuda") if torch.cuda.is_available() else ("cpu",):
        engines.append(GpuEngine(load_network(path.read_bytes(), config), device, "fp32", suppresses=True))
    yolo = ultralytics.YOLO(path)
    for picture in PICTURES:
        (result,) = yolo.predict(picture[..., ::-1], conf=0.05, device="cpu", verbose=False)
        letterbox = Letterbox.fit(*picture.shape[1::-1], imgsz=card.imgsz, stride=32)
        assert len(result.boxes) >= 3
        for engine in engines:
            boxes = Detector(engine=engine, card=card, letterbox=letterbox).detect(
                cv2.resize(picture, letterbox.scaled)
            )
            assert boxes.class_index[:3].tolist() == result.boxes.cls[:3].tolist()
            assert boxes.confidence[:3] == pytest.approx(result.boxes.conf[:3].numpy(), abs=2e-3)
            assert boxes.xyxy[:3] == pytest.approx(result.boxes.xyxy[:3].numpy(), abs=0.6)
            if "pose" in config:
                assert boxes.keypoints[:3] == pytest.approx(result.keypoints.data[:3].numpy(), abs=0.6)


@pytest.mark.parametrize(("config", "kind"), [("yolo11n-seg.yaml", "Segment"), ("yolo11n-cls.yaml", "Classify")])
def test_other_tasks_are_refused(ultralytics, tmp_path, config, kind):
    torch.save({"model": ultralytics.YOLO(config).model, "train_args": {}}, tmp_path / "model.pt")
    with pytest.raises(UsageError, match=f"other.pt: this is a {kind} model"):
        load_network((tmp_path / "model.pt").read_bytes(), "other.pt")


def test_a_checkpoint_cannot_run_code(ultralytics, tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": Trap()}, tmp_path / "model.pt")
    with pytest.raises(UsageError, match="not an Ultralytics YOLO model"):
        load_network((tmp_path / "model.pt").read_bytes(), "model.pt")
    assert not (tmp_path / "ran").exists()
