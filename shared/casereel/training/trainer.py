"""Ultralytics' trainers, fed from the store. No picture is written to a disk, and no dataset file is read."""

import math
from collections.abc import Callable
from copy import deepcopy
from functools import lru_cache
from typing import Any

import cv2
import numpy as np
import torch
from ultralytics.data.augment import RandomPerspective
from ultralytics.data.dataset import YOLODataset
from ultralytics.models.yolo.detect import DetectionTrainer
from ultralytics.models.yolo.pose import PoseTrainer
from ultralytics.utils import callbacks

from casereel.detect.prepare import preparer
from casereel.labels import stills
from casereel.schema.names import plain
from casereel.store.objects import Objects
from casereel.training.augment import Flip, blur_and_relight
from casereel.training.plan import Plan

_SHORTEST_EPOCH = 64  # pictures. A small set is gone through several times.
_KEPT_PICTURES = 1500

# These send runs to experiment trackers that happen to be installed.
callbacks.add_integration_callbacks = lambda _: None


class Examples(YOLODataset):  # type: ignore[misc]
    def __init__(self, objects: Objects, plan: Plan, **options: Any) -> None:
        self.objects, self.plan = objects, plan
        # Each example has its share of an epoch, and at least one turn.
        weights = np.array([example.weight for example in plan.examples])
        turns = np.diff(np.round(np.append(0, weights.cumsum()) * max(_SHORTEST_EPOCH / weights.sum(), 1))).astype(int)
        self.turns = [example for example, count in zip(plan.examples, turns, strict=True) for _ in range(count)]
        super().__init__(img_path="", **options)
        self.buffer = range(len(self.turns))  # where a mosaic takes its other pictures from

    def get_img_files(self, _: str) -> list[str]:
        return [example.picture for example in self.turns]

    def get_labels(self) -> list[dict[str, Any]]:
        count, labels = self.plan.keypoint_count, list[dict[str, Any]]()
        for example in self.turns:
            rows = np.array(example.rows, np.float32).reshape(-1, 5 + 3 * count)
            label = {
                "im_file": example.picture,
                "shape": example.size[::-1],
                "cls": rows[:, :1],
                "bboxes": rows[:, 1:5],
            }
            points = rows[:, 5:].reshape(-1, count, 3) if count else None
            labels.append(label | {"keypoints": points, "segments": [], "normalized": True, "bbox_format": "xywh"})
        return labels

    def load_image(self, at: int, *_: object, **__: object) -> tuple[Any, ...]:
        picture = _scaled(self.objects, self.turns[at].picture, self.plan.settings.imgsz, self.plan.settings.preprocess)
        return picture.copy(), self.turns[at].size[::-1], picture.shape[:2]

    def build_transforms(self, hyp: Any) -> Any:
        transforms = super().build_transforms(hyp)
        # The canvas has the footage's shape, as it has in inference. A square would be nearly half padding.
        sides = np.max([np.array(own.size) / max(own.size) for own in self.plan.examples], axis=0) * self.imgsz
        for step in transforms[0].transforms if self.augment else ():
            if isinstance(step, RandomPerspective):
                step.size = tuple(max(math.ceil(side / self.stride - 1e-6), 2) * self.stride for side in sides)
        for step in (blur_and_relight, Flip(self.plan.mirrors)) if self.augment else ():
            transforms.insert(-1, step)
        return transforms


def trainer(objects: Objects, plan: Plan, options: dict[str, Any], on_epoch: Callable[[int, bytes], None]) -> Any:
    """The last epoch is the model, since a few frames cannot pick a best. Our own evaluation scores it afterwards."""
    base: Any = PoseTrainer if plan.keypoint_count else DetectionTrainer

    class Trainer(base):  # type: ignore[misc]
        def get_dataset(self) -> dict[str, Any]:
            data = {
                "train": "",
                "val": "",
                "names": dict(enumerate(plan.keypoints)),
                "nc": len(plan.keypoints),
                "channels": 3,
            }
            points = {"kpt_shape": [plan.keypoint_count, 3], "kpt_names": dict(enumerate(plan.keypoints.values()))}
            return data | (points if plan.keypoint_count else {})

        def build_dataset(self, _: str, mode: str, batch: int) -> Examples:
            common = {"data": self.data, "task": self.args.task, "imgsz": self.args.imgsz, "hyp": self.args}
            return Examples(objects, plan, batch_size=batch, augment=mode == "train", pad=0, **common)

        def get_dataloader(self, path: str, batch_size: int, rank: int, mode: str) -> Any:
            return super().get_dataloader(path, batch_size, rank, mode) if mode == "train" else self.train_loader

        def get_model(self, cfg: Any = None, weights: Any = None, verbose: bool = False) -> Any:
            if weights:  # a class's weights carry over by its name, which Ultralytics wants spelt alike
                ours = {plain(name): name for name in plan.keypoints}
                weights.names = {at: ours.get(plain(name), name) for at, name in weights.names.items()}
            return super().get_model(
                _with_head(cfg, plan.keypoint_count) if isinstance(cfg, dict) else cfg, weights, False
            )

        def set_model_attributes(self) -> None:
            super().set_model_attributes()
            if self.device.type == "cpu":  # a fifth quicker. Ultralytics does this only for CUDA.
                self.model.to(memory_format=torch.channels_last)

        def _model_train(self) -> None:
            super()._model_train()
            for layer in self.model.modules() if plan.settings.is_refining else ():
                if isinstance(layer, torch.nn.BatchNorm2d):  # or it would take on the statistics of these few frames
                    layer.eval()

        def validate(self) -> tuple[Any, float]:
            return self.metrics, 0.0

        def save_model(self) -> bool:
            super().save_model()
            on_epoch(self.epoch + 1, self.last.read_bytes())
            return True

        def final_eval(self) -> None:
            pass

    return Trainer(overrides=options)


@lru_cache(_KEPT_PICTURES)
def _scaled(objects: Objects, key: str, imgsz: int, preprocess: str) -> Any:
    """In BGR, and scaled and prepared as for inference."""
    picture = stills.decode(objects.get(key), key)
    size = [min(math.ceil(side * imgsz / max(picture.shape[:2])), imgsz) for side in picture.shape[1::-1]]
    scaled: Any = cv2.resize(picture, size, interpolation=cv2.INTER_LINEAR)
    if preprocess:
        scaled = preparer(preprocess, (size[0], size[1]), (picture.shape[1], picture.shape[0])).apply(scaled)
    return cv2.cvtColor(scaled, cv2.COLOR_RGB2BGR)


def _with_head(layers: dict[str, Any], keypoint_count: int) -> dict[str, Any]:
    """A detect model can start a pose model, and the reverse. All but the keypoints' branch carries over."""
    layers = deepcopy(layers)
    head = layers["head"][-1]
    if keypoint_count and not head[2].startswith("Pose"):
        head[2:] = "Pose26" if layers.get("reg_max") == 1 else "Pose", ["nc", "kpt_shape"]
        layers["kpt_shape"] = [keypoint_count, 3]
    elif not keypoint_count and head[2].startswith("Pose"):
        head[2:] = "Detect", ["nc"]
        layers.pop("kpt_shape", None)
    return layers
