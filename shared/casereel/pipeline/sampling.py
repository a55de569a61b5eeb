"""Which frames the detector sees. It depends on the file and the model, and never on the profile.

A grid of about a frame a second is always inferred, on keyframes where it can be. Between two inferred frames that
leave some class in doubt, the one halfway is inferred too, and so on. Nothing is decoded between keyframes that
leave no doubt. The constants were fitted on the real clips and on five composed cases.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from casereel.schema.boxes import Flags, Floats, Singles
from casereel.video.index import VideoIndex

CHUNK_S = 10.0
_GRID_S = 1.1  # a second, and the few frames by which a keyframe may be late
_COARSE_S, _FINE_S = 0.095, 0.03

_HIT = 0.25
_BRIDGED_S = 0.52  # hits this close are one appearance, whatever lies between
_STEADY = 0.30  # a class this confident at both ends of a step stayed in view
_ABSENT_OVER_S, _ABSENT = (0.1, 0.5), (0.20, 0.12)  # one this faint at both ends, with no hit near, stayed out of it
_HOLDS = 0.42  # an instrument this confident at both ends has the label, so another's flicker does not matter
_CHANGE_S = 0.3  # but another's clear coming or going is still found to within this


def chunk_bounds(index: VideoIndex) -> list[tuple[int, int]]:
    """Runs of whole groups. Every frame lies in exactly one."""
    start_s = index.start_s[index.group_starts]
    # The last ones are shorter, so that the workers finish together.
    bucket = (start_s + 1.5 * np.maximum(start_s - max(index.end_s[-1] - 1.2 * CHUNK_S, 0), 0)) // CHUNK_S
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
    infer: Callable[[int], Singles]  # each class's confidence in a frame
    _seen: dict[int, Singles] = field(default_factory=dict)

    def candidates(self, left: int, right: int) -> list[int]:
        """The frames that may be needed between two neighbours of the grid. Single frames matter to a flicker."""
        # Only a keyframe can be seen without first decoding what lies before it.
        low, high = self._ends(left, right if self.index.is_keyframe(right) else left)
        flickers = ((low < _HIT) & (high > 0)).any()
        frames = self.plan.fine if flickers and not (low[self.instruments] >= _HIT).any() else self.plan.coarse
        return frames[bisect_left(frames, left) : bisect_left(frames, right) + 1]

    def refine(self, frames: list[int]) -> None:
        """Halve the steps that are in doubt, the widest first."""
        time_s = self.index.start_s
        self._look(frames[-1])
        steps = deque([frames])
        while steps:
            step = steps.popleft()
            if len(step) > 2 and self._in_doubt(step[0], step[-1]):
                halfway_s = (time_s[step[0]] + time_s[step[-1]]) / 2
                middle = 1 + int(np.abs(time_s[step[1:-1]] - halfway_s).round(4).argmin())
                self._look(step[middle])
                steps += step[: middle + 1], step[middle:]

    def _in_doubt(self, left: int, right: int) -> bool:
        time_s = self.index.start_s
        span_s = time_s[right] - time_s[left]
        low, high = self._ends(left, right)
        if (low[self.instruments] >= _HOLDS).any():
            return bool(span_s > _CHANGE_S and ((high >= _HOLDS) & (low < _HIT)).any())
        since_s, until_s = self._wait_for_hit_s(left, -1), self._wait_for_hit_s(right, 1)
        bridged = since_s + span_s + until_s < _BRIDGED_S
        # Where hits end is worth every look: one more can turn a flicker into a bout.
        absent = (high < np.interp(span_s, _ABSENT_OVER_S, _ABSENT)) & np.isinf(np.minimum(since_s, until_s))
        return not (bridged | absent | (low >= _STEADY)).all()

    def _wait_for_hit_s(self, start: int, direction: int) -> Floats:
        """For each class, how far it is from `start` to a known hit. Infinite if that is too far to be bridged."""
        time_s = self.index.start_s
        wait_s = np.full(len(self.instruments), np.inf)
        for frame in range(start, len(time_s) if direction > 0 else -1, direction):
            if (distance_s := abs(time_s[frame] - time_s[start])) >= _BRIDGED_S - _FINE_S:
                break
            if frame in self._seen:
                np.minimum(wait_s, distance_s, out=wait_s, where=self._seen[frame] >= _HIT)
        return wait_s

    def _ends(self, left: int, right: int) -> tuple[Singles, Singles]:
        ends = self._look(left), self._look(right)
        return np.minimum(*ends), np.maximum(*ends)

    def _look(self, frame: int) -> Singles:
        if frame not in self._seen:
            self._seen[frame] = self.infer(frame)
        return self._seen[frame]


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
