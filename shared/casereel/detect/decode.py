"""From the network's raw numbers to boxes. Both engines end here, so they cannot disagree on the arithmetic."""

from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from casereel.detect.card import ModelCard
from casereel.detect.letterbox import Letterbox
from casereel.schema import defaults
from casereel.schema.boxes import Boxes, Ints, Picture, Singles

# Ultralytics' defaults.
OVERLAP = 0.7
_MAX_BOXES = 300

KEPT_LOGIT = float(np.log(defaults.KEPT_CONFIDENCE / (1 - defaults.KEPT_CONFIDENCE)))


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """The cells of one level of the head in which some class scores high enough."""

    level: int
    cells: Ints  # candidates × (row, column)
    logits: Singles  # candidates × classes
    geometry: Singles  # candidates × (box sides, then keypoints)


class Engine(Protocol):
    def candidates(self, canvas: Picture, min_logit: float) -> list[Candidates]: ...


@dataclass(frozen=True, kw_only=True)
class Detector:
    engine: Engine
    card: ModelCard
    letterbox: Letterbox
    preprocess: str = ""

    def detect(self, picture: Picture) -> Boxes:
        """`picture` has the letterbox's scaled size. Boxes are in displayed pixels."""
        return self.look(picture)[0]

    def look(self, picture: Picture) -> tuple[Boxes, Picture]:
        """With the picture as the network saw it."""
        if not self.preprocess:
            return self._detect(picture), picture
        from casereel.detect.prepare import preparer  # with pydantic, which is a quarter of a worker's start

        steps = preparer(self.preprocess, self.letterbox.scaled, self.letterbox.displayed)
        return steps.restored(self._detect(picture := steps.apply(picture))), picture

    def _detect(self, picture: Picture) -> Boxes:
        found = unpack(self.engine.candidates(self.letterbox.pad(picture), KEPT_LOGIT), self.card)
        keep = np.argsort(-found.confidence, kind="stable")
        if self.card.suppresses and len(keep) > 1:
            xywh = np.hstack([found.xyxy[:, :2], found.xyxy[:, 2:] - found.xyxy[:, :2]])
            survivors = cv2.dnn.NMSBoxesBatched(
                xywh.tolist(), found.confidence.tolist(), found.class_index.tolist(), 0, OVERLAP
            )
            keep = keep[np.isin(keep, survivors)]
        keep = keep[:_MAX_BOXES]
        keypoints = found.keypoints[keep]
        keypoints[..., :2] = self.letterbox.to_displayed(keypoints[..., :2])
        return Boxes(
            class_index=found.class_index[keep],
            confidence=found.confidence[keep],
            xyxy=self.letterbox.to_displayed(found.xyxy[keep].reshape(-1, 2, 2)).reshape(-1, 4),
            keypoints=keypoints,
        )


def unpack(levels: list[Candidates], card: ModelCard) -> Boxes:
    """A box for each candidate, on the canvas."""
    box_values = 4 * card.side_bins
    widths = (2, len(card.classes), box_values + card.keypoint_count * card.keypoint_values)
    cell, logits, geometry = (
        np.concatenate([np.empty((0, width)), *(getattr(level, name) for level in levels)], dtype=np.float32)
        for name, width in zip(("cells", "logits", "geometry"), widths, strict=True)
    )
    cell, count = cell[:, ::-1], len(cell)
    stride = np.repeat([card.strides[level.level] for level in levels], [len(level.cells) for level in levels])
    stride = stride.astype(np.float32)[:, None]

    sides = geometry[:, :box_values].reshape(count, 4, card.side_bins)
    if card.side_bins > 1:
        weights = np.exp(sides - sides.max(axis=2, keepdims=True))
        distance = weights @ np.arange(card.side_bins, dtype=np.float32) / weights.sum(axis=2)
    else:
        distance = sides[..., 0]

    raw = geometry[:, box_values:].reshape(count, card.keypoint_count, card.keypoint_values)
    keypoints = np.ones((count, card.keypoint_count, 3), np.float32)
    keypoints[..., :2] = (raw[..., :2] * card.keypoint_gain + cell[:, None] + card.keypoint_origin) * stride[:, None]
    if card.keypoint_values == 3:
        keypoints[..., 2] = _sigmoid(raw[..., 2])
    return Boxes(
        class_index=logits.argmax(axis=1),
        confidence=_sigmoid(logits.max(axis=1)),
        xyxy=np.hstack([cell + 0.5 - distance[:, :2], cell + 0.5 + distance[:, 2:]]) * stride,
        keypoints=keypoints,
    )


def _sigmoid(logits: Singles) -> Singles:
    return (0.5 + 0.5 * np.tanh(logits / 2)).astype(np.float32)
