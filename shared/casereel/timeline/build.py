"""A case's timeline and metrics. Each metric's definition stands here."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from casereel.schema import defaults, tables
from casereel.schema.boxes import Flags, Floats, Ints, Singles
from casereel.schema.metrics import CaseMetrics, InstrumentMetrics
from casereel.schema.profile import ClassRule, Role, TimelineSection
from casereel.timeline.clock import Clock, Stretches
from casereel.timeline.evidence import Sightings, confidence_by_label, counted
from casereel.timeline.smooth import TRANSITION, UNLABELLED, Smoother, raw_labels, rows_of

RULES_VERSION = 1  # part of a timeline's key: raise it when the same detections would give another result


@dataclass(frozen=True, kw_only=True)
class Timeline:
    frames: pa.Table
    bouts: pa.Table
    metrics: CaseMetrics
    instruments: list[InstrumentMetrics]


def build_timeline(
    clock: Clock, inferred: Flags, sightings: Sightings, rules: Sequence[ClassRule], settings: TimelineSection
) -> Timeline:
    # Only labels that are ever seen get a row, so that a model with many classes costs no more.
    seen_classes = np.flatnonzero(np.bincount(sightings.class_index[counted(sightings, rules)])).tolist()
    role_of = {rules[index].label: rules[index].role for index in seen_classes}
    names, roles = list(role_of), list(role_of.values())
    confidence = confidence_by_label(sightings, clock.start_s, inferred, rules, names)

    max_gap_s, min_bout_s = settings.durations_s(clock.interval_s)
    smoother = Smoother(clock=clock, max_gap_s=max_gap_s, min_bout_s=min_bout_s)
    tracks = np.array([smoother.track(row > 0) for row in confidence], bool).reshape(confidence.shape)
    thresholds = np.array([min(rule.threshold for rule in rules if rule.label == name) for name in names], np.float32)
    labels, raw = smoother.labels(confidence, thresholds, tracks, roles), raw_labels(confidence, roles)
    bouts = clock.stretches(labels)
    whole = bool(inferred.all())

    total_s = float(clock.length_s.sum())
    active_s, raw_active_s = (_seconds_by_label(clock, values, len(names)) for values in (labels, raw))
    working = np.flatnonzero(np.isin(bouts.value, rows_of(roles, "instrument")))
    swaps, _ = _swaps(bouts, roles)
    two_in_view = (confidence[rows_of(roles, "instrument")] > 0).sum(axis=0, dtype=np.int16) > 1

    def pct(seconds: float) -> float:
        return _tidy(100 * seconds / total_s)

    metrics = CaseMetrics(
        coverage_pct=pct(total_s - active_s[UNLABELLED]),
        instrument_pct=pct(total_s - active_s[UNLABELLED] - active_s[TRANSITION]),
        unlabelled_pct=pct(active_s[UNLABELLED]),
        transition_pct=pct(active_s[TRANSITION]),
        overlap_pct=pct(clock.total_s(smoother.track(two_in_view))),
        lead_in_s=_tidy(bouts.start_s[working[0]]) if len(working) else None,
        lead_out_s=_tidy(clock.end_s[-1] - bouts.end_s[working[-1]]) if len(working) else None,
        swap_count=len(swaps),
        swaps_per_hour=_tidy(3600 * len(swaps) / total_s),
        raw_coverage_pct=pct(total_s - raw_active_s[UNLABELLED]) if whole else None,
        raw_swap_count=len(_swaps(clock.stretches(raw), roles)[0]) if whole else None,
    )
    instruments = []
    for label, role in {rule.label: rule.role for rule in rules}.items():
        row = names.index(label) if label in names else None
        instruments.append(
            InstrumentMetrics(
                class_name=label,
                role=role,
                active_s=0 if row is None else _tidy(active_s[row]),
                active_pct=0 if row is None else pct(active_s[row]),
                raw_active_s=None if not whole else 0 if row is None else _tidy(raw_active_s[row]),
                visible_s=0 if row is None else _tidy(clock.total_s(tracks[row] | (labels == row))),
                bout_count=int((bouts.value == row).sum()),
            )
        )
    own = _own_confidence(confidence, labels, roles)
    frames = [
        np.arange(len(clock)),
        clock.start_s,
        inferred,
        _named(raw, names, absent=~inferred),
        _named(labels, names),
        pa.array(own.astype(np.float64).round(4), mask=~inferred | (own == 0)),
    ]
    return Timeline(
        frames=pa.table(frames, schema=tables.FRAMES),
        bouts=_bouts_table(bouts, names, roles),
        metrics=metrics,
        instruments=instruments,
    )


def _swaps(bouts: Stretches[np.int64], roles: Sequence[Role]) -> tuple[Ints, Ints]:
    """The bouts that are swaps, and the instrument's bout before each."""
    working = np.flatnonzero(np.isin(bouts.value, rows_of(roles, "instrument")))
    differs = bouts.value[working[1:]] != bouts.value[working[:-1]]
    return working[1:][differs], working[:-1][differs]


def _bouts_table(bouts: Stretches[np.int64], names: list[str], roles: Sequence[Role]) -> pa.Table:
    swaps, before = _swaps(bouts, roles)
    previous = np.full(len(bouts.value), -1)
    previous[swaps] = before
    columns = [
        _named(bouts.value, names),
        bouts.start_s,
        bouts.end_s,
        _named(bouts.value[previous], names, absent=previous < 0),
        pa.array((bouts.start_s - bouts.end_s[previous]).round(6), mask=previous < 0),
    ]
    return pa.table(columns, schema=tables.BOUTS)


def _seconds_by_label(clock: Clock, labels: Ints, count: int) -> Floats:
    """Indexed by label, the two negative ones too."""
    return np.roll(np.bincount(labels + 2, clock.length_s, count + 2), -2).astype(np.float64)


def _own_confidence(confidence: Singles, labels: Ints, roles: Sequence[Role]) -> Singles:
    own = np.zeros(len(labels), np.float32)
    for row, role in enumerate(roles):
        np.maximum(own, confidence[row], out=own, where=labels == (TRANSITION if role == "transition" else row))
    return own


def _named(labels: Ints, names: list[str], absent: Flags | None = None) -> pa.Array:
    words = list(dict.fromkeys([defaults.TRANSITION, defaults.UNLABELLED, *names]))
    codes = np.array([*map(words.index, names), 0, 1], np.int32)
    return pa.DictionaryArray.from_arrays(pa.array(codes[labels], mask=absent), words)


def _tidy(value: float) -> float:
    return round(float(value), 6) + 0.0
