"""The figures of a case. These fields are the columns of the catalog and of the views."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class CaseMetrics:
    coverage_pct: float
    instrument_pct: float
    unlabelled_pct: float
    transition_pct: float
    overlap_pct: float
    lead_in_s: float | None  # None without an instrument's bout
    lead_out_s: float | None
    swap_count: int
    swaps_per_hour: float
    raw_coverage_pct: float | None  # None where frames were skipped
    raw_swap_count: int | None


@dataclass(frozen=True, kw_only=True)
class InstrumentMetrics:
    class_name: str
    role: str
    active_s: float
    active_pct: float
    raw_active_s: float | None
    visible_s: float
    bout_count: int
