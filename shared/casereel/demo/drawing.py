"""Draws instruments on tissue. The demo's video and its model's training images both come from here."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

WIDTH, HEIGHT = 640, 360
KEYPOINTS = ("tip", "hinge", "shaft")

# Each head is a colour and some strokes. The hinge is the origin, the tip lies at x = 1, and the shaft runs to -x.
type _Stroke = list[tuple[float, float]]
_HEADS: dict[str, tuple[tuple[int, int, int], list[_Stroke]]] = {
    "grasper": ((205, 205, 215), [[(0, 0), (0.5, 0.3), (1, 0.12)], [(0, 0), (0.5, -0.3), (1, -0.12)]]),
    "hook": ((250, 225, 90), [[(0, 0), (1, 0), (1, 0.4), (0.75, 0.45)]]),
    "scissors": ((110, 200, 250), [[(-0.2, -0.1), (1, 0.35)], [(-0.2, 0.1), (1, -0.35)]]),
    "clipper": ((120, 230, 150), [[(1, 0.25), (0.1, 0.25), (0.1, -0.25), (1, -0.25)]]),
}
CLASSES = tuple(_HEADS)


@dataclass(frozen=True, kw_only=True)
class Tool:
    name: str
    hinge_px: tuple[float, float]
    angle_rad: float
    length_px: float

    def place(self, points: Iterable[tuple[float, float]]) -> NDArray[np.float64]:
        """Turn points of the tool's own frame into pixels."""
        cos, sin = np.cos(self.angle_rad), np.sin(self.angle_rad)
        return np.array(list(points)) @ np.array([[cos, sin], [-sin, cos]]) * self.length_px + np.array(self.hinge_px)

    @property
    def keypoints_px(self) -> NDArray[np.float64]:
        return self.place([(1, 0), (0, 0), (-0.6, 0)])

    @property
    def box_px(self) -> NDArray[np.float64]:
        corners = self.place([(1.05, 0.45), (1.05, -0.45), (-0.6, 0.2), (-0.6, -0.2)])
        return np.concatenate([corners.min(axis=0), corners.max(axis=0)])


def tissue(rng: np.random.Generator) -> NDArray[np.uint8]:
    """A mottled red background, in RGB."""
    blotches = rng.normal((150, 62, 60), (10, 12, 6), (6, 10, 3)) * rng.uniform(0.6, 1.25, (6, 10, 1))
    smooth = cv2.resize(blotches, (WIDTH, HEIGHT), interpolation=cv2.INTER_CUBIC)
    return np.clip(smooth, 0, 255).astype(np.uint8)


def draw(background: NDArray[np.uint8], tools: Iterable[Tool]) -> NDArray[np.uint8]:
    picture = background.copy()
    for tool in tools:
        colour, strokes = _HEADS[tool.name]
        shaft: _Stroke = [(0, 0), (-12, 0)]
        parts = [(shaft, (45, 45, 52), 0.3), *((stroke, colour, 0.14) for stroke in strokes)]
        for points, paint, thickness in parts:
            line = tool.place(points).round().astype(np.int32)
            cv2.polylines(picture, [line], False, paint, round(thickness * tool.length_px), cv2.LINE_AA)
    return picture
