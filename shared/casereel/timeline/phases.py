"""Phases on a case's frames: a model's proposal under people's corrections, and the figures of each phase."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from casereel.schema import defaults
from casereel.schema.boxes import Flags, Floats, Ints, Singles
from casereel.schema.metrics import PhaseMetrics
from casereel.schema.names import plain
from casereel.schema.spans import Correction
from casereel.timeline.clock import Clock
from casereel.timeline.corrections import overlay
from casereel.timeline.measure import Labelled, swaps
from casereel.timeline.smooth import UNLABELLED

_ONE_DOUBT_S = 10  # doubts that are closer than this are looked at together


@dataclass(frozen=True, kw_only=True)
class Track:
    """One level's makings. A proposal has a label for each second."""

    names: Sequence[str]
    corrections: Sequence[Correction]
    proposed: Ints | None = None
    confidence: Singles | None = None

    def on(self, clock: Clock) -> Phased:
        spelt = {plain(name): name for name in (*self.names, defaults.UNLABELLED)}
        said = [replace(one, label=spelt[plain(one.label)]) for one in self.corrections]
        proposed, confidence = np.full(len(clock), UNLABELLED), np.full(len(clock), np.nan)
        if self.proposed is not None and self.confidence is not None:
            seconds = (clock.start_s + 0.0005).astype(np.int64).clip(max=len(self.proposed) - 1)
            proposed, confidence = self.proposed[seconds], self.confidence[seconds].astype(float)
        labels, is_reviewed = overlay(clock, proposed, self.names, said)
        return Phased(
            clock=clock,
            names=self.names,
            labels=labels,
            is_reviewed=is_reviewed,
            is_corrected=labels != proposed,
            confidence=confidence,
        )


@dataclass(frozen=True, kw_only=True)
class Phased:
    clock: Clock
    names: Sequence[str]
    labels: Ints
    is_reviewed: Flags
    is_corrected: Flags
    confidence: Floats  # NaN without a model

    def segments(self) -> list[dict[str, Any]]:
        found, names = self.clock.stretches(self.labels), [*self.names, defaults.UNLABELLED]
        is_corrected = np.logical_or.reduceat(self.is_corrected, found.first)
        confidence = np.add.reduceat(self.confidence, found.first) / (found.stop - found.first)
        columns = {
            "label": [names[at] for at in found.value.tolist()],
            "start_s": found.start_s.tolist(),
            "end_s": found.end_s.tolist(),
            "reviewed": np.logical_and.reduceat(self.is_reviewed, found.first).tolist(),
            "corrected": is_corrected.tolist(),
            "confidence": np.where(is_corrected, np.nan, confidence.round(4)).tolist(),  # SQLite takes NaN for NULL
        }
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def doubts(self) -> list[tuple[float, float]]:
        """Where the model is unsure, and nobody has looked."""
        is_open = ~self.is_reviewed & ~self.is_corrected
        found = self.clock.stretches(is_open & (self.confidence < defaults.DOUBTFUL))
        is_near = found.frames(found.value | (found.enclosed & found.shorter_than(_ONE_DOUBT_S)))
        found = self.clock.stretches(is_near & is_open)
        return list(zip(found.start_s[found.value].tolist(), found.end_s[found.value].tolist(), strict=True))

    def metrics(
        self, level: str, window: slice, instruments: Labelled | None
    ) -> Iterator[tuple[PhaseMetrics, dict[str, float]]]:
        """For each name, with each instrument's seconds. A swap belongs to the phase in which it ends."""
        clock, rows, count = self.clock.within(window), self.labels[window] + 1, len(self.names) + 1
        if not rows.any():
            return
        seconds = np.bincount(rows, clock.length_s, count).round(6).tolist()
        segments = np.bincount(clock.stretches(rows).value, minlength=count).tolist()
        if instruments:
            own, width = instruments.within(window), len(instruments.names) + 2
            swapped = np.bincount(rows[own.bouts.first[swaps(own.bouts, own.roles)[0]]], minlength=count)
            active_s = np.bincount(rows * width + own.labels + 2, clock.length_s, count * width).reshape(count, -1)[
                :, 2:
            ]
        is_reviewed = bool(self.is_reviewed[window].all())
        for row, name in enumerate(self.names, 1):
            used = dict(zip(own.names, active_s[row].round(6).tolist(), strict=True)) if instruments else {}
            figures = PhaseMetrics(
                level=level,
                label=name,
                reviewed=is_reviewed,
                duration_s=seconds[row],
                segment_count=segments[row],
                swap_count=int(swapped[row]) if instruments else None,
                instrument_s=round(sum(used.values()), 6) if instruments else None,
            )
            yield figures, {name: value for name, value in used.items() if value}
