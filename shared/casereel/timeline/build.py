"""A case's timeline. All of it is smoothed, and then its window is measured."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from casereel.schema import defaults, tables
from casereel.schema.boxes import Flags, Ints, Singles
from casereel.schema.metrics import CaseMetrics, Flicker, InstrumentMetrics
from casereel.schema.names import plain
from casereel.schema.roles import Role, default_role
from casereel.schema.spans import Correction
from casereel.timeline.corrections import overlay
from casereel.timeline.decide import View
from casereel.timeline.measure import Labelled, swaps
from casereel.timeline.smooth import TRANSITION, UNLABELLED, rows_of

RULES_VERSION = 2  # part of a timeline's key: raise it when the same detections would give another result
_ALL = slice(0, None)


@dataclass(frozen=True, kw_only=True)
class Timeline:
    frames: pa.Table
    bouts: pa.Table
    metrics: CaseMetrics
    instruments: list[InstrumentMetrics]
    flicker: Flicker
    labelled: Labelled  # for measuring segments


def build_timeline(view: View, window: slice = _ALL, corrections: Sequence[Correction] = ()) -> Timeline:
    clock, inferred, smoother, seen = view.clock, view.inferred, view.smoother, view.seen
    of_working = seen.confidence[working := rows_of(seen.roles, "instrument")]

    def swap_count(level_s: float) -> int:
        """By the rules alone. Other roles never displace an instrument, so they can be left out."""
        instruments: list[Role] = ["instrument"] * len(working)
        if not working:
            return 0
        labels = replace(smoother, min_bout_s=level_s).held(of_working, seen.thresholds[working])
        return len(swaps(clock.within(window).stretches(labels[window]), instruments)[0])

    is_plain = view.idle is None and not (view.learned or view.others or corrections)
    levels_s = [level for level in defaults.MIN_BOUT_LEVELS_S if level != smoother.min_bout_s or not is_plain]
    with ThreadPoolExecutor(2) as pool:
        counts = {level: pool.submit(swap_count, level) for level in levels_s}
        decided, raw = view.decide(), view.unsmoothed().labels
    role_of = {rule.label: rule.role for own in (*(other.view for other in view.others), view) for rule in own.rules}
    spelt = {plain(name): name for name in role_of}  # another model or camera may have spelt a label otherwise
    corrections = [replace(one, label=spelt.get(plain(one.label), one.label)) for one in corrections]
    said = {one.label for one in corrections} - {defaults.TRANSITION, defaults.UNLABELLED}
    role_of |= {name: default_role(name) for name in sorted(said - role_of.keys())}
    evidence = decided.evidence.widened({name: role_of[name] for name in sorted(said)})
    names, roles, confidence = evidence.names, evidence.roles, evidence.confidence
    labels, is_reviewed = overlay(clock, decided.labels, names, corrections)
    tracks = view.tracks if evidence is view.evidence else smoother.tracks(confidence)
    whole = Labelled(
        clock=clock,
        names=names,
        roles=roles,
        labels=labels,
        raw=raw if inferred.all() else None,
        tracks=tracks,
        overlap=smoother.track((of_working > 0).sum(axis=0, dtype=np.int16) > 1),
        is_corrected=labels != decided.labels,
        is_reviewed=is_reviewed,
    )
    measured = whole.within(window)
    metrics, own = measured.metrics(), _own_confidence(confidence, labels, roles)
    cameras = [defaults.MAIN_CAMERA, *(other.name for other in view.others if not other.classes)]
    camera = np.zeros(len(clock), np.int32) if decided.camera is None else decided.camera.clip(0).astype(np.int32)
    frames = [
        np.arange(len(clock)),
        clock.start_s,
        inferred,
        _named(raw, names, absent=~inferred),
        _named(labels, names),
        pa.array(own.astype(np.float64).round(4), mask=~inferred | (own == 0)),
        pa.DictionaryArray.from_arrays(pa.array(camera, mask=whole.is_corrected | (labels == UNLABELLED)), cameras),
        _named(decided.labels, names),
        is_reviewed,
    ]
    return Timeline(
        frames=pa.table(frames, schema=tables.FRAMES),
        bouts=_bouts_table(whole, measured, window.start, camera, cameras),
        metrics=metrics,
        instruments=measured.instruments(role_of),
        flicker=measured.flicker(
            [counts[level].result() if level in counts else metrics.swap_count for level in defaults.MIN_BOUT_LEVELS_S]
        ),
        labelled=whole,
    )


def _bouts_table(
    whole: Labelled, measured: Labelled, first_frame: int, camera: np.typing.NDArray[np.int32], cameras: list[str]
) -> pa.Table:
    """All the bouts. Only those that count in the window are marked as swaps."""
    bouts = whole.bouts
    first_bout = bouts.first.searchsorted(first_frame, "right") - 1
    after, before = swaps(measured.bouts, measured.roles)
    previous = np.full(len(bouts.value), -1)
    previous[after + first_bout] = before + first_bout
    votes = [
        np.add.reduceat((camera == at) & ~whole.is_corrected, bouts.first, dtype=np.int64) for at in range(len(cameras))
    ]
    columns = [
        _named(bouts.value, whole.names),
        bouts.start_s,
        bouts.end_s,
        _named(bouts.value[previous], whole.names, absent=previous < 0),
        pa.array((bouts.start_s - bouts.end_s[previous]).round(6), mask=previous < 0),
        pa.DictionaryArray.from_arrays(
            pa.array(
                np.argmax(votes, axis=0).astype(np.int32), mask=~np.any(votes, axis=0) | (bouts.value == UNLABELLED)
            ),
            cameras,
        ),
        np.logical_or.reduceat(whole.is_corrected, bouts.first),
        np.logical_and.reduceat(whole.is_reviewed, bouts.first),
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
