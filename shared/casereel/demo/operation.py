"""The demo's operation: a script with a known timeline, and the video that acts it out."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np

from casereel.demo import drawing
from casereel.schema.boxes import Picture

MODEL = Path(__file__).with_name("drawn-pose.pt")
FRAME_RATE = 25
DURATION_S = 60

# (tool, from second, to second). The grasper assists from the left; the others work from the right.
SCRIPT = (
    ("grasper", 3, 31),
    ("hook", 6, 18),
    ("clipper", 21, 28),
    ("scissors", 35, 42),
    ("hook", 42, 56),
)
# Moments when smoke hides every tool. They are too short to be real pauses, and smoothing should bridge them.
SMOKE_S = ((9, 9.3), (13.5, 13.8), (24, 24.2), (38, 38.3), (47, 47.3), (51.5, 51.7))


def true_label(time_s: float) -> str | None:
    in_view = [name for name, start_s, end_s in SCRIPT if start_s <= time_s < end_s]
    return in_view[-1] if in_view else None


def tools_at(time_s: float) -> list[drawing.Tool]:
    if any(start_s <= time_s < end_s for start_s, end_s in SMOKE_S):
        return []
    sway_x, sway_y, turn = 45 * np.sin(0.9 * time_s), 50 * np.sin(0.6 * time_s + 1), 0.5 * np.sin(0.4 * time_s)
    return [
        drawing.Tool(name=name, hinge_px=(170 - sway_x, 180 - sway_y), angle_rad=turn, length_px=66)
        if name == "grasper"
        else drawing.Tool(name=name, hinge_px=(460 + sway_x, 180 + sway_y), angle_rad=np.pi + turn, length_px=72)
        for name, start_s, end_s in SCRIPT
        if start_s <= time_s < end_s
    ]


def pictures() -> Iterator[Picture]:
    background = drawing.tissue(np.random.default_rng(7))
    for number in range(DURATION_S * FRAME_RATE):
        yield drawing.draw(background, tools_at(number / FRAME_RATE))


def write_video(path: Path) -> None:
    draft = path.with_name(f".{path.name}")
    with av.open(draft, "w") as container:
        options = {"preset": "veryfast", "crf": "20", "g": str(FRAME_RATE), "threads": "1"}
        stream = container.add_stream("libx264", FRAME_RATE, options, width=drawing.WIDTH, height=drawing.HEIGHT)
        for picture in pictures():
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
    draft.replace(path)
