"""Which frames the detector sees. It depends on the file and the model, and never on the profile.

A grid of about a frame a second is always inferred, on keyframes where it can be. Between two inferred frames that
disagree or are doubtful, the one halfway is inferred too, and so on down to a lattice of about ten frames a second.
The lattice is made of I and P frames, so B frames are never decoded, nor is anything between keyframes that agree.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from casereel.schema.boxes import Flags, Floats, Singles
from casereel.video.index import VideoIndex

CHUNK_S = 10.0
_GRID_S = 1.1  # a second, and the few frames by which a keyframe may be late
_LATTICE_S = 0.095
_SURELY_PRESENT, _SURELY_ABSENT = 0.25, 0.15


def chunk_bounds(index: VideoIndex) -> list[tuple[int, int]]:
    """Runs of whole groups. Every frame lies in exactly one."""
    bucket = index.start_s[index.group_starts] // CHUNK_S
    firsts = index.group_starts[np.append(True, np.diff(bucket) > 0)]
    return list(pairwise([*firsts.tolist(), len(index)]))


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The frames that a chunk may infer. Both lists end on the next chunk's first frame, or the recording's last."""

    grid: list[int]
    lattice: list[int]  # with the grid


def plan(index: VideoIndex, first: int, stop: int) -> Plan:
    end = min(stop + 1, len(index))
    time_s = index.start_s[first:end]
    keyframes = np.zeros(end - first, bool)
    keyframes[index.group_starts[index.group_of(first) : index.group_of(end - 1) + 1] - first] = True
    anchors = index.anchors(first, end)
    # Nothing is carried across lost time, so the frames on both sides of it are seen.
    before_loss = np.flatnonzero(index.end_s[first : end - 1] < time_s[1:])
    fixed = sorted({0, *before_loss.tolist(), *(before_loss + 1).tolist(), end - first - 1})

    grid = _subdivide(fixed, lambda a, b: _hops(time_s, a, b, keyframes))
    grid = _subdivide(grid, lambda a, b: _even(time_s, a, b, _GRID_S, anchors))
    lattice = _subdivide(grid, lambda a, b: _spaced(time_s, a, b, keyframes, anchors))
    return Plan(grid=[first + frame for frame in grid], lattice=[first + frame for frame in lattice])


def refine(lattice: list[int], time_s: Floats, look: Callable[[int], Singles]) -> None:
    """Look between two neighbours of the grid, the ends of `lattice`, for as long as it could change the answer."""
    left, right = look(lattice[0]), look(lattice[-1])
    if len(lattice) > 2 and not settled(left, right, time_s[lattice[-1]] - time_s[lattice[0]]):
        halfway_s = (time_s[lattice[0]] + time_s[lattice[-1]]) / 2
        middle = 1 + int(np.abs(time_s[lattice[1:-1]] - halfway_s).round(4).argmin())
        refine(lattice[: middle + 1], time_s, look)
        refine(lattice[middle:], time_s, look)


def settled(left: Singles, right: Singles, span_s: float) -> bool:
    low, high = np.minimum(left, right), np.maximum(left, right)
    return bool(((low > _SURELY_PRESENT) | (high < _SURELY_ABSENT)).all())


def _subdivide(frames: list[int], between: Callable[[int, int], list[int]]) -> list[int]:
    return sorted({*frames, *(frame for a, b in pairwise(frames) for frame in between(a, b))})


def _hops(time_s: Floats, a: int, b: int, keyframes: Flags) -> list[int]:
    """From keyframe to keyframe, each as far as the grid allows."""
    stops = [*(a + 1 + np.flatnonzero(keyframes[a + 1 : b])).tolist(), b]
    chosen = [a]
    for frame, following in pairwise(stops):
        if time_s[following] - time_s[chosen[-1]] > _GRID_S:
            chosen.append(frame)
    return chosen


def _even(time_s: Floats, a: int, b: int, step_s: float, preferred: Flags) -> list[int]:
    """Frames that cut `a` to `b` evenly, so that no step is over `step_s` unless one frame is."""
    chosen = [a]
    while (left_s := time_s[b] - time_s[chosen[-1]]) > step_s and chosen[-1] + 1 < b:
        here = chosen[-1]
        options = np.arange(here + 1, max(time_s.searchsorted(time_s[here] + step_s, "right"), here + 2))
        miss_s = np.abs(time_s[options] - time_s[here] - left_s / np.ceil(left_s / step_s))
        chosen.append(int(options[(miss_s + 0.2 * step_s * ~preferred[options]).argmin()]))
    return chosen


def _spaced(time_s: Floats, a: int, b: int, keyframes: Flags, anchors: Flags) -> list[int]:
    """The anchors, no closer than the lattice's step, and other frames where anchors are far apart."""
    chosen = [a]
    for frame in (a + 1 + np.flatnonzero(anchors[a + 1 : b])).tolist():
        room_s = min(time_s[frame] - time_s[chosen[-1]], 2 * (time_s[b] - time_s[frame]))
        if room_s >= _LATTICE_S * (0.5 if keyframes[frame] else 1):
            chosen.append(frame)
    return _subdivide([*chosen, b], lambda c, d: _even(time_s, c, d, 2.2 * _LATTICE_S, anchors))
