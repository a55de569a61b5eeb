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
    corrected_pct: float
    reviewed_pct: float


@dataclass(frozen=True, kw_only=True)
class InstrumentMetrics:
    class_name: str
    role: str
    active_s: float
    active_pct: float
    raw_active_s: float | None
    visible_s: float
    bout_count: int


@dataclass(frozen=True, kw_only=True)
class PhaseMetrics:
    level: str
    label: str
    reviewed: bool  # the whole level is. Any stretch that is not may hide more of this phase.
    duration_s: float
    segment_count: int
    swap_count: int | None  # these two are None without a detector
    instrument_s: float | None


@dataclass(frozen=True, kw_only=True)
class Motion:
    class_name: str
    point: str  # `box` for its centre, or `keypoint 1` and so on
    sample_hz: float
    picture: str | None  # its size, which imported detections do not give
    tracked_s: float
    path_px: float
    speed_px_s: float
    still_s: float


@dataclass(frozen=True, kw_only=True)
class Flicker:
    swap_counts: list[int]  # at each of MIN_BOUT_LEVELS_S
    bout_counts: list[int]  # instruments' bouts, by length: below, between and above BOUT_LENGTH_EDGES_S
    pairs: list[tuple[str, str, int, int]]  # from, to, swaps, and how many of them undo or are undone
