"""The figures of a labelled stretch: a case, its window or a segment. Each metric's definition stands here."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from casereel.schema import defaults
from casereel.schema.boxes import Flags, Floats, Ints
from casereel.schema.metrics import CaseMetrics, Flicker, InstrumentMetrics
from casereel.schema.roles import Role
from casereel.timeline.clock import Clock, Stretches
from casereel.timeline.smooth import TRANSITION, UNLABELLED, rows_of


@dataclass(frozen=True, kw_only=True)
class Labelled:
    """A label is a place in `names` and `roles`, or one of the two negative ones."""

    clock: Clock
    names: Sequence[str]
    roles: Sequence[Role]
    labels: Ints
    raw: Ints | None  # None where frames were skipped
    tracks: Flags  # labels × frames: it is in view
    overlap: Flags
    is_corrected: Flags
    is_reviewed: Flags

    def within(self, frames: slice) -> Labelled:
        return replace(
            self,
            clock=self.clock.within(frames),
            labels=self.labels[frames],
            raw=None if self.raw is None else self.raw[frames],
            tracks=self.tracks[:, frames],
            overlap=self.overlap[frames],
            is_corrected=self.is_corrected[frames],
            is_reviewed=self.is_reviewed[frames],
        )

    @cached_property
    def bouts(self) -> Stretches[np.int64]:
        return self.clock.stretches(self.labels)

    def metrics(self) -> CaseMetrics:
        clock, bouts, raw, total_s, active_s = self.clock, self.bouts, self.raw, self._total_s, self._active_s
        working, swap_count = _working(bouts, self.roles), len(swaps(bouts, self.roles)[0])
        return CaseMetrics(
            coverage_pct=self._pct(total_s - active_s[UNLABELLED]),
            instrument_pct=self._pct(total_s - active_s[UNLABELLED] - active_s[TRANSITION]),
            unlabelled_pct=self._pct(active_s[UNLABELLED]),
            transition_pct=self._pct(active_s[TRANSITION]),
            overlap_pct=self._pct(clock.total_s(self.overlap)),
            lead_in_s=_tidy(bouts.start_s[working[0]] - clock.start_s[0]) if len(working) else None,
            lead_out_s=_tidy(clock.end_s[-1] - bouts.end_s[working[-1]]) if len(working) else None,
            swap_count=swap_count,
            swaps_per_hour=_tidy(3600 * swap_count / total_s),
            raw_coverage_pct=None if raw is None else self._pct(clock.total_s(raw != UNLABELLED)),
            raw_swap_count=None if raw is None else len(swaps(clock.stretches(raw), self.roles)[0]),
            corrected_pct=self._pct(clock.total_s(self.is_corrected)),
            reviewed_pct=self._pct(clock.total_s(self.is_reviewed)),
        )

    def instruments(self, role_of: Mapping[str, Role]) -> list[InstrumentMetrics]:
        """A row for each label, seen or not."""
        raw_s = None if self.raw is None else self._seconds_by_label(self.raw)
        found = []
        for label, role in role_of.items():
            row = self.names.index(label) if label in self.names else None
            found.append(
                InstrumentMetrics(
                    class_name=label,
                    role=role,
                    active_s=0 if row is None else _tidy(self._active_s[row]),
                    active_pct=0 if row is None else self._pct(self._active_s[row]),
                    raw_active_s=None if raw_s is None else 0 if row is None else _tidy(raw_s[row]),
                    visible_s=0 if row is None else _tidy(self.clock.total_s(self.tracks[row] | (self.labels == row))),
                    bout_count=int((self.bouts.value == row).sum()),
                )
            )
        return found

    def flicker(self, swap_counts: list[int]) -> Flicker:
        bouts = self.bouts
        lengths_s = (bouts.end_s - bouts.start_s)[_working(bouts, self.roles)].round(3)
        bins = np.searchsorted(defaults.BOUT_LENGTH_EDGES_S, lengths_s, "right")
        after, before = swaps(bouts, self.roles)
        to, source = bouts.value[after], bouts.value[before]
        undoes = (to[1:] == source[:-1]) & (np.diff(bouts.start_s[after]).round(3) < defaults.UNDONE_S)
        is_flicker = (np.append(undoes, False) | np.append(False, undoes))[: len(to)]
        every, flickering = (
            Counter(zip(source[own].tolist(), to[own].tolist(), strict=True)) for own in (slice(None), is_flicker)
        )
        return Flicker(
            swap_counts=swap_counts,
            bout_counts=np.bincount(bins, minlength=len(defaults.BOUT_LENGTH_EDGES_S) + 1).tolist(),
            pairs=[(self.names[a], self.names[b], count, flickering[a, b]) for (a, b), count in every.items()],
        )

    @cached_property
    def _total_s(self) -> float:
        return float(self.clock.length_s.sum())

    @cached_property
    def _active_s(self) -> Floats:
        return self._seconds_by_label(self.labels)

    def _pct(self, seconds: float) -> float:
        return _tidy(100 * seconds / self._total_s)

    def _seconds_by_label(self, labels: Ints) -> Floats:
        """Indexed by label, the two negative ones too."""
        return np.roll(np.bincount(labels + 2, self.clock.length_s, len(self.names) + 2), -2).astype(np.float64)


def swaps(bouts: Stretches[np.int64], roles: Sequence[Role]) -> tuple[Ints, Ints]:
    """The bouts that are swaps, and the instrument's bout before each."""
    working = _working(bouts, roles)
    differs = bouts.value[working[1:]] != bouts.value[working[:-1]]
    return working[1:][differs], working[:-1][differs]


def _working(bouts: Stretches[np.int64], roles: Sequence[Role]) -> Ints:
    return np.flatnonzero(np.isin(bouts.value, rows_of(roles, "instrument")))


def _tidy(value: float) -> float:
    return round(float(value), 6) + 0.0
