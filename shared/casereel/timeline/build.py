"""A case's timeline. All of it is smoothed, and then its window is measured."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from casereel.schema import defaults, tables
from casereel.schema.boxes import Flags, Ints, Singles
from casereel.schema.metrics import CaseMetrics, Flicker, InstrumentMetrics
from casereel.schema.profile import ClassRule, Role, TimelineSection
from casereel.timeline.clock import Clock
from casereel.timeline.evidence import Sightings, confidence_by_label, counted
from casereel.timeline.measure import Labelled, swaps
from casereel.timeline.smooth import TRANSITION, Smoother, raw_labels, rows_of

RULES_VERSION = 1  # part of a timeline's key: raise it when the same detections would give another result
_ALL = slice(0, None)


@dataclass(frozen=True, kw_only=True)
class Timeline:
    frames: pa.Table
    bouts: pa.Table
    metrics: CaseMetrics
    instruments: list[InstrumentMetrics]
    flicker: Flicker
    labelled: Labelled  # for measuring segments


def build_timeline(
    clock: Clock,
    inferred: Flags,
    sightings: Sightings,
    rules: Sequence[ClassRule],
    settings: TimelineSection,
    window: slice = _ALL,
) -> Timeline:
    # Only labels that are ever seen get a row, so that a model with many classes costs no more.
    seen_classes = np.flatnonzero(np.bincount(sightings.class_index[counted(sightings, rules)])).tolist()
    role_of = {rules[index].label: rules[index].role for index in seen_classes}
    names, roles = list(role_of), list(role_of.values())
    confidence = confidence_by_label(sightings, clock.start_s, inferred, rules, names)
    thresholds = np.array([min(rule.threshold for rule in rules if rule.label == name) for name in names], np.float32)
    max_gap_s, min_bout_s = settings.durations_s(clock.interval_s)
    smoother = Smoother(clock=clock, max_gap_s=max_gap_s, min_bout_s=min_bout_s)
    of_working = confidence[working := rows_of(roles, "instrument")]

    def swap_count(level_s: float) -> int:
        """Other roles never displace an instrument, so they can be left out."""
        instruments: list[Role] = ["instrument"] * len(working)
        if not working:
            return 0
        labels = replace(smoother, min_bout_s=level_s).held(of_working, thresholds[working])
        return len(swaps(clock.within(window).stretches(labels[window]), instruments)[0])

    with ThreadPoolExecutor(2) as pool:
        counts = {level: pool.submit(swap_count, level) for level in defaults.MIN_BOUT_LEVELS_S if level != min_bout_s}
        tracks = smoother.tracks(confidence)
        labels, raw = smoother.labels(confidence, thresholds, tracks, roles), raw_labels(confidence, roles)
    whole = Labelled(
        clock=clock,
        names=names,
        roles=roles,
        labels=labels,
        raw=raw if inferred.all() else None,
        tracks=tracks,
        overlap=smoother.track((of_working > 0).sum(axis=0, dtype=np.int16) > 1),
    )
    measured = whole.within(window)
    metrics, own = measured.metrics(), _own_confidence(confidence, labels, roles)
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
        bouts=_bouts_table(whole, measured, window.start),
        metrics=metrics,
        instruments=measured.instruments({rule.label: rule.role for rule in rules}),
        flicker=measured.flicker(
            [counts[level].result() if level in counts else metrics.swap_count for level in defaults.MIN_BOUT_LEVELS_S]
        ),
        labelled=whole,
    )


def _bouts_table(whole: Labelled, measured: Labelled, first_frame: int) -> pa.Table:
    """All the bouts. Only those that count in the window are marked as swaps."""
    bouts = whole.bouts
    first_bout = bouts.first.searchsorted(first_frame, "right") - 1
    after, before = swaps(measured.bouts, measured.roles)
    previous = np.full(len(bouts.value), -1)
    previous[after + first_bout] = before + first_bout
    columns = [
        _named(bouts.value, whole.names),
        bouts.start_s,
        bouts.end_s,
        _named(bouts.value[previous], whole.names, absent=previous < 0),
        pa.array((bouts.start_s - bouts.end_s[previous]).round(6), mask=previous < 0),
    ]
    return pa.table(columns, schema=tables.BOUTS)


def _own_confidence(confidence: Singles, labels: Ints, roles: Sequence[Role]) -> Singles:
    own = np.zeros(len(labels), np.float32)
    for row, role in enumerate(roles):
        np.maximum(own, confidence[row], out=own, where=labels == (TRANSITION if role == "transition" else row))
    return own


def _named(labels: Ints, names: Sequence[str], absent: Flags | None = None) -> pa.Array:
    words = list(dict.fromkeys([defaults.TRANSITION, defaults.UNLABELLED, *names]))
    codes = np.array([*map(words.index, names), 0, 1], np.int32)
    return pa.DictionaryArray.from_arrays(pa.array(codes[labels], mask=absent), words)
