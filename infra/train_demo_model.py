"""Train the demo's pose model from scratch on drawings: `python infra/train_demo_model.py`. It needs no GPU."""

import os
import shutil
import tempfile
from pathlib import Path

import cv2
import matplotlib
import numpy as np
import yaml

from casereel.demo import drawing

OUT = Path(drawing.__file__).with_name("drawn-pose.pt")
SIZE = np.array([drawing.WIDTH, drawing.HEIGHT])


def write_drawings(folder: Path, split: str, count: int, rng: np.random.Generator) -> None:
    for kind in ("images", "labels"):
        (folder / kind / split).mkdir(parents=True)
    for number in range(count):
        tools = [
            drawing.Tool(
                name=str(rng.choice(drawing.CLASSES)),
                hinge_px=(rng.uniform(*side), rng.uniform(95, 265)),
                angle_rad=facing + rng.uniform(-1.1, 1.1),
                length_px=rng.uniform(55, 85),
            )
            for side, facing in (((95, 280), 0), ((360, 545), np.pi))
            if rng.random() < 0.85
        ]
        picture = cv2.cvtColor(drawing.draw(drawing.tissue(rng), tools), cv2.COLOR_RGB2BGR)
        cv2.imwrite(str(folder / "images" / split / f"{number}.jpg"), picture)
        lines = []
        for tool in tools:
            low, high = np.clip(tool.box_px.reshape(2, 2) / SIZE, 0, 1)
            visible = np.column_stack([tool.keypoints_px / SIZE, np.full(len(drawing.KEYPOINTS), 2)])
            values = [drawing.CLASSES.index(tool.name), *(low + high) / 2, *(high - low), *visible.ravel()]
            lines.append(" ".join(f"{value:.5g}" for value in values))
        (folder / "labels" / split / f"{number}.txt").write_text("\n".join(lines))


def train(folder: Path) -> None:
    # Ultralytics downloads a font unless it finds one here.
    os.environ["YOLO_CONFIG_DIR"] = str(folder)
    (folder / "Ultralytics").mkdir()
    shutil.copy(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), folder / "Ultralytics/Arial.ttf")
    import torch
    from ultralytics import YOLO
    from ultralytics.nn.tasks import yaml_model_load

    rng = np.random.default_rng(0)
    write_drawings(folder, "train", 1600, rng)
    write_drawings(folder, "val", 64, rng)
    shape = {"kpt_shape": [len(drawing.KEYPOINTS), 3]}
    data = {"path": str(folder), "train": "images/train", "val": "images/val", "names": list(drawing.CLASSES)}
    (folder / "data.yaml").write_text(yaml.safe_dump(data | shape))
    half_of_nano = yaml_model_load("yolov8n-pose.yaml") | shape | {"scales": {"n": [0.33, 0.125, 512]}}
    (folder / "drawn-yolov8n-pose.yaml").write_text(yaml.safe_dump(half_of_nano))

    YOLO(folder / "drawn-yolov8n-pose.yaml").train(
        data=folder / "data.yaml", project=folder, name="run", imgsz=256, rect=True, epochs=24, batch=16, nbs=16,
        optimizer="AdamW", lr0=0.004, warmup_epochs=1, warmup_bias_lr=0, mosaic=0, scale=0.15, translate=0.05,
        hsv_s=0.2, hsv_v=0.2, cache=True, workers=0, amp=False, plots=False, val=False, device="cpu", seed=0,
    )  # fmt: skip

    # Keep the weights and the training size. The rest of a checkpoint holds the trainer's paths.
    model = torch.load(folder / "run/weights/last.pt", weights_only=False)["model"]
    model.args = {"imgsz": 256, "task": "pose"}
    model.yaml.pop("yaml_file", None)
    torch.save({"model": model, "train_args": model.args}, OUT)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        train(Path(scratch))
