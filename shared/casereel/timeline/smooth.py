"""One label for each frame, from flickering detections.

1. Each label gets a track: the frames it is seen on, with short gaps closed and short appearances dropped.
2. Instruments come before assisting classes, and those before transition classes. Within a role, the label that has
   the frame keeps it until its track ends, or another is seen half as much again. A sighting that barely passes its
   threshold counts for less, since the frames around it are as likely to miss.
3. What lies between two bouts, and is never empty for `max_gap_s`, joins them if they are alike. Otherwise it is a
   transition.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from casereel.schema.boxes import Flags, Floats, Ints, Singles
from casereel.schema.roles import Role
from casereel.timeline.clock import Clock

UNLABELLED, TRANSITION = -1, -2  # other labels are rows of the confidence matrix
_RISING_RANK: tuple[Role, ...] = ("transition", "assisting", "instrument")
_TAKEOVER_RATIO = 1.5
_FAINT_WEIGHT, _FIRM_MARGIN = 0.3, 0.08  # a sighting's weight at its threshold, and how far above that it reaches 1


@dataclass(frozen=True, kw_only=True)
class Smoother:
    clock: Clock
    max_gap_s: float
    min_bout_s: float

    def track(self, seen: Flags) -> Flags:
        runs = self.clock.stretches(self._close_gaps(seen))
        return runs.frames(runs.value & ~runs.shorter_than(self.min_bout_s))

    def tracks(self, confidence: Singles) -> Flags:
        return np.array([self.track(row > 0) for row in confidence], bool).reshape(confidence.shape)

    def labels(self, confidence: Singles, thresholds: Singles, tracks: Flags, roles: Sequence[Role]) -> Ints:
        """`confidence` and `tracks` are labels × frames. A confidence that does not count is 0."""
        labels = np.full(len(self.clock), UNLABELLED)
        for role in _RISING_RANK:
            rows = np.array([row for row in rows_of(roles, role) if tracks[row].any()], np.int64)
            if role == "transition":
                labels[self.track(confidence[rows_of(roles, role)].any(axis=0))] = TRANSITION
            elif len(rows):
                holder = self._holders(confidence[rows], thresholds[rows], tracks[rows])
                labels = np.where(holder >= 0, rows[holder], labels)
        bouts = self.clock.stretches(labels)
        labels = bouts.frames(np.where(bouts.shorter_than(self.min_bout_s), UNLABELLED, bouts.value))
        return self.bridge(labels, confidence[rows_of(roles, *_RISING_RANK)].any(axis=0))

    def held(self, confidence: Singles, thresholds: Singles) -> Ints:
        """For instruments alone, the labels before bridging, which adds no swap and removes none."""
        tracks = self.tracks(confidence)
        bouts = self.clock.stretches(self._holders(confidence, thresholds, tracks))
        return bouts.frames(np.where(bouts.shorter_than(self.min_bout_s), UNLABELLED, bouts.value))

    def _close_gaps(self, seen: Flags) -> Flags:
        runs = self.clock.stretches(seen)
        return runs.frames(runs.value | (runs.enclosed & runs.shorter_than(self.max_gap_s)))

    def bridge(self, labels: Ints, anything_seen: Flags) -> Ints:
        bouts = self.clock.stretches(labels)
        occupied = self._close_gaps(anything_seen | (labels != UNLABELLED))
        bridged = (bouts.value == UNLABELLED) & np.logical_and.reduceat(occupied, bouts.first)
        bridged &= bouts.enclosed | bouts.shorter_than(self.min_bout_s)
        # At the edge of a case, a moment's flicker goes with the one bout that it touches.
        before = np.where(bouts.follows, np.roll(bouts.value, 1), UNLABELLED)
        after = np.where(bouts.precedes, np.roll(bouts.value, -1), before)
        before = np.where(bouts.follows, before, after)
        return bouts.frames(np.where(bridged, np.where(before == after, before, TRANSITION), bouts.value))

    def _holders(self, confidence: Singles, thresholds: Singles, tracks: Flags) -> Ints:
        """Which row has each frame, or -1. The loop turns once a bout, not once a frame."""
        clock, count = self.clock, len(self.clock)
        window_s = max(self.min_bout_s, self.max_gap_s)
        seen = np.subtract(confidence, thresholds[:, None], dtype=np.float32)
        seen *= (1 - _FAINT_WEIGHT) / _FIRM_MARGIN
        seen += _FAINT_WEIGHT
        np.minimum(seen, 1, out=seen)
        seen *= (confidence > 0) & tracks
        outseen = self._outseen(seen, tracks, window_s)
        lost = ~tracks | outseen
        lost[:, 1:] &= ~lost[:, :-1]
        ends = [np.append(np.flatnonzero(row | clock.after_loss), count) for row in lost]
        tracked = tracks.any(axis=0)
        starts = np.append(np.flatnonzero(tracked[1:] & ~tracked[:-1]) + 1, count)

        holders = np.full(count, -1)
        frame = 0
        while frame < count:
            if not tracked[frame]:
                frame = starts[starts.searchsorted(frame)]
                continue
            ahead = slice(frame, clock.start_s.searchsorted(clock.start_s[frame] + window_s, "right"))
            row = np.where(tracks[:, frame] & ~outseen[:, frame], confidence[:, ahead].sum(axis=1), -1).argmax()
            stop = ends[row][ends[row].searchsorted(frame, "right")]
            holders[frame:stop] = row
            if frame and (loser := holders[frame - 1]) >= 0 and outseen[loser, frame] and not clock.after_loss[frame]:
                # A takeover shows only once the window has filled. Date it from where the lead began.
                back = np.arange(frame - 1, clock.start_s.searchsorted(clock.start_s[frame] - window_s) - 1, -1)
                contested = (holders[back] == loser) & tracks[row, back] & ~clock.after_loss[back + 1]
                back = back[np.logical_and.accumulate(contested)]
                lead = np.cumsum(np.append(0, seen[row, back] - seen[loser, back]))
                holders[frame - lead.argmax() : frame] = row
            frame = stop
        return holders

    def _outseen(self, seen: Singles, tracks: Flags, window_s: float) -> Flags:
        """Where another row is seen on much more of its track, within `window_s` to either side."""
        clock = self.clock
        frames = np.flatnonzero(tracks.sum(axis=0, dtype=np.int16) > 1)
        low = clock.start_s.searchsorted(clock.start_s[frames] - window_s)
        high = clock.start_s.searchsorted(clock.start_s[frames] + window_s, "right")

        # Most frames are near no contest, and need not be summed.
        starts = np.flatnonzero(np.append(True, low[1:] > high[:-1])[: len(frames)])
        lengths = high[np.append(starts[1:], len(frames))[: len(starts)] - 1] - low[starts]
        skipped = low[starts] - (np.cumsum(lengths) - lengths)
        near = np.arange(lengths.sum()) + np.repeat(skipped, lengths)
        low, high = (edge - np.repeat(skipped, np.diff(starts, append=len(frames))) for edge in (low, high))

        def count(weights: Singles | Flags) -> Floats:
            so_far = np.cumsum(np.append(False, weights[near]), dtype=np.float64)
            return so_far[high] - so_far[low]

        share = np.array([count(own) / np.maximum(count(track), 1) for own, track in zip(seen, tracks, strict=True)])
        share *= tracks[:, frames]
        outseen = np.zeros_like(tracks)
        outseen[:, frames] = tracks[:, frames] & (share * _TAKEOVER_RATIO + 1e-6 < share.max(axis=0))
        return outseen


def raw_labels(confidence: Singles, roles: Sequence[Role]) -> Ints:
    """Each frame on its own: the most confident label of the highest role in view."""
    labels = np.full(confidence.shape[1], UNLABELLED)
    for role in _RISING_RANK:
        best = np.zeros(len(labels), np.float32)
        for row in rows_of(roles, role):
            np.copyto(labels, TRANSITION if role == "transition" else row, where=confidence[row] > best)
            np.maximum(best, confidence[row], out=best)
    return labels


def rows_of(roles: Sequence[Role], *wanted: Role) -> list[int]:
    return [row for row, role in enumerate(roles) if role in wanted]
