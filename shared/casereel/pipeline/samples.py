"""Frames spread evenly over some footage, for calibrating and checking a back end."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import batched

import numpy as np

from casereel.pipeline.source import Source

type Seen = list[list[int]]  # for each frame, the class of each box that counts

_CLOSEST_S = 0.1  # frames nearer than this are near copies, and prove nothing more
_FRAMES_A_TASK = 40


@dataclass(frozen=True, kw_only=True)
class Sample:
    source: Source
    frames: tuple[int, ...]


def spread(durations_s: Mapping[Source, float], count: int, *, phase: float = 0.5) -> list[Sample]:
    """At most `count` frames. Keyframes are taken where one is near, because they need no other frame decoded."""
    total_s = sum(durations_s.values())
    step_s = max(total_s / count, min(_CLOSEST_S, total_s))
    moments_s = (np.arange(max(int(total_s / step_s + 1e-6), 1)) + phase) * step_s
    samples, offset_s = [], 0.0
    for source, duration_s in durations_s.items():
        own_s = moments_s[(moments_s >= offset_s) & (moments_s < offset_s + duration_s)] - offset_s
        offset_s += duration_s
        if len(own_s):
            index = source.load_index()
            frames = np.maximum(index.start_s.searchsorted(own_s, "right") - 1, 0)
            keyframes = index.group_starts[index.group_starts.searchsorted(frames, "right") - 1]
            chosen = np.unique(np.where(own_s - index.start_s[keyframes] < step_s, keyframes, frames)).tolist()
            samples += [Sample(source=source, frames=part) for part in batched(chosen, _FRAMES_A_TASK, strict=False)]
    return samples
