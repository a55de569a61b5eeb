"""Which frames the detector sees. It depends on the file and the model, and never on the profile.

A grid of about a frame a second is always inferred, on keyframes where it can be. Between two inferred frames that
leave some class in doubt, the one halfway is inferred too, and so on. Nothing is decoded between keyframes that
leave no doubt. The constants were fitted on composed cases other than those of `benchmarks/fidelity.py`.
"""

from bisect import bisect_left, insort
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from casereel.schema.boxes import Flags, Floats, Singles
from casereel.video.index import VideoIndex

CHUNK_S = 10.0
_GRID_S = 1.1  # a second, and the few frames by which a keyframe may be late
_COARSE_S, _FINE_S = 0.095, 0.03

_HIT = 0.25
_BRIDGED_S = 0.52  # hits this close are one appearance, whatever lies between
_STEADY = 0.35  # a class this confident at both ends of a grid step stayed in view
_HOLDS = 0.40  # an instrument this confident at both ends has the label, so others' flicker does not matter
_ABSENT_OVER_S, _ABSENT = (0, 1), (0.17, 0.08)  # the longer the step, the fainter a class must be at its ends
_HOVERING = (0.14, 0.5)
_CHANGE_S = 0.3


def chunk_bounds(index: VideoIndex) -> list[tuple[int, int]]:
    """Runs of whole groups. Every frame lies in exactly one."""
    bucket = index.start_s[index.group_starts] // CHUNK_S
    firsts = index.group_starts[np.append(True, np.diff(bucket) > 0)]
    return list(pairwise([*firsts.tolist(), len(index)]))


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The frames that a chunk may infer. Each list ends on the next chunk's first frame, or the recording's last."""

    grid: list[int]
    coarse: list[int]  # the grid, and I and P frames about a tenth of a second apart: most B frames can be skipped
    fine: list[int]  # those, and others up to about 30 a second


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
    coarse = _subdivide(grid, lambda a, b: _spaced(time_s, a, b, _COARSE_S, anchors))
    coarse = _subdivide(coarse, lambda a, b: _even(time_s, a, b, 2.2 * _COARSE_S, anchors))
    fine = _subdivide(coarse, lambda a, b: _spaced(time_s, a, b, _FINE_S, np.ones_like(anchors)))
    grid, coarse, fine = ([first + frame for frame in frames] for frames in (grid, coarse, fine))
    return Plan(grid=grid, coarse=coarse, fine=fine)


@dataclass(frozen=True, kw_only=True)
class Sampler:
    index: VideoIndex
    plan: Plan
    instruments: Flags  # for each class, by the default roles
    look: Callable[[int], Singles]  # each class's confidence in a frame. It is asked again about frames it has seen.

    def candidates(self, left: int, right: int) -> list[int]:
        """The frames that may be needed between two neighbours of the grid. Single frames matter to a flicker."""
        # Only a keyframe can be seen without first decoding what lies before it.
        ends = self.look(left), self.look(right if self.index.is_keyframe(right) else left)
        low, high = np.minimum(*ends), np.maximum(*ends)
        flickers = ((low < _HIT) & (high >= _HOVERING[0]) & (high < _HOVERING[1])).any()
        frames = self.plan.fine if flickers and not (low[self.instruments] >= _HIT).any() else self.plan.coarse
        return frames[bisect_left(frames, left) : bisect_left(frames, right) + 1]

    def refine(self, frames: list[int]) -> None:
        """Halve the steps that are in doubt, the widest first."""
        time_s = self.index.start_s
        seen = [frames[0], frames[-1]]
        self.look(frames[-1])
        steps = deque([frames])
        while steps:
            step = steps.popleft()
            if len(step) > 2 and self._in_doubt(step[0], step[-1], seen):
                halfway_s = (time_s[step[0]] + time_s[step[-1]]) / 2
                middle = 1 + int(np.abs(time_s[step[1:-1]] - halfway_s).round(4).argmin())
                self.look(step[middle])
                insort(seen, step[middle])
                steps += step[: middle + 1], step[middle:]

    def _in_doubt(self, left: int, right: int, seen: list[int]) -> bool:
        time_s = self.index.start_s
        span_s = time_s[right] - time_s[left]
        low, high = np.minimum(self.look(left), self.look(right)), np.maximum(self.look(left), self.look(right))
        if (low[self.instruments] >= _HOLDS).any():
            return bool(span_s > _CHANGE_S and ((high >= _HOLDS) & (low < _HIT)).any())
        hit_s = np.where(np.array([self.look(frame) for frame in seen]) >= _HIT, time_s[seen, None], np.nan)
        cut = seen.index(right)
        bridged = np.fmin.reduce(hit_s[cut:]) - np.fmax.reduce(hit_s[:cut]) < _BRIDGED_S
        return not (bridged | (low >= _STEADY) | (high < np.interp(span_s, _ABSENT_OVER_S, _ABSENT))).all()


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


def _spaced(time_s: Floats, a: int, b: int, step_s: float, allowed: Flags) -> list[int]:
    """The allowed frames, thinned until they are `step_s` apart."""
    chosen = [a]
    for frame in (a + 1 + np.flatnonzero(allowed[a + 1 : b])).tolist():
        if min(time_s[frame] - time_s[chosen[-1]], 2 * (time_s[b] - time_s[frame])) >= step_s:
            chosen.append(frame)
    return chosen
