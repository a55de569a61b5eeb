"""How each class moves in the picture. Only grid frames count, since the others are inferred where things change."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from casereel.schema import defaults, tables
from casereel.schema.boxes import Flags, Floats, Ints
from casereel.schema.metrics import Motion
from casereel.schema.profile import ClassRule
from casereel.timeline.clock import Clock
from casereel.timeline.evidence import Sightings, counted


@dataclass(frozen=True, kw_only=True)
class Places:
    """Where the sightings are, as x + iy."""

    points: np.typing.NDArray[np.complex64]  # sightings × (the box's centre, then keypoints); NaN for an unseen one
    size: tuple[float, float]
    is_size_known: bool


def measure_motion(
    clock: Clock, on_grid: Flags, sightings: Sightings, places: Places, rules: Sequence[ClassRule]
) -> tuple[list[Motion], pa.Table]:
    """The figures, and the heat maps. `on_grid` is false outside the window."""
    grid = np.flatnonzero(on_grid)
    steps_s = np.diff(clock.start_s[grid])
    is_unbroken = np.diff(np.cumsum(clock.after_loss)[grid]) == 0
    rate_hz = float(f"{is_unbroken.sum() / steps_s[is_unbroken].sum():.2g}") if steps_s[is_unbroken].any() else 0
    look_of, usable = np.cumsum(on_grid) - 1, counted(sightings, rules) & on_grid[sightings.frame]
    labels = list(dict.fromkeys(rule.label for rule in rules))
    label_of = np.array([labels.index(rule.label) for rule in rules], np.int16)[sightings.class_index]
    still_px_s = defaults.STILL_DIAGONALS_PER_S * np.hypot(*places.size)

    motions, heat = [], {}
    for label in np.flatnonzero(np.bincount(label_of[usable])).tolist():
        boxes = np.flatnonzero(usable & (label_of == label))
        look, points = look_of[sightings.frame[boxes]], places.points[boxes]
        leads = _best_of_each(look, sightings.confidence[boxes])
        heat[labels[label]] = _heat(points[leads, 0], places.size)
        start, end = _steps(look, leads, points[:, 0])
        for point in range(points.shape[1]):
            lengths_px = np.abs(points[end, point] - points[start, point]).astype(np.float64)
            seen = is_unbroken[look[start]] & ~np.isnan(lengths_px)
            lengths_px, took_s = lengths_px[seen], steps_s[look[start[seen]]]
            if took_s.any():
                motions.append(
                    Motion(
                        class_name=labels[label],
                        point=f"keypoint {point}" if point else "box",
                        sample_hz=rate_hz,
                        picture="{:.0f}×{:.0f}".format(*places.size) if places.is_size_known else None,
                        tracked_s=round(took_s.sum(), 3),
                        path_px=round(lengths_px.sum(), 1),
                        speed_px_s=round(lengths_px.sum() / took_s.sum(), 2),
                        still_s=round(took_s[lengths_px < still_px_s * took_s].sum(), 3),
                    )
                )
    return motions, pa.table([list(heat), list(heat.values())], schema=tables.HEAT)


def _steps(look: Ints, leads: Ints, centres: np.typing.NDArray[np.complex64]) -> tuple[Ints, Ints]:
    """From each look's most confident box to the nearest in the next, so that two graspers are not one that leaps."""
    lead_before = np.full(look[-1] + 2, -1)
    lead_before[look[leads] + 1] = leads
    follows = np.flatnonzero(lead_before[look] >= 0)
    end = follows[_best_of_each(look[follows], -np.abs(centres[follows] - centres[lead_before[look[follows]]]))]
    return lead_before[look[end]], end


def _best_of_each(groups: Ints, scores: Floats) -> Ints:
    """`groups` never falls."""
    if not len(groups):
        return groups
    firsts = np.flatnonzero(np.diff(groups, prepend=-1))
    best = np.flatnonzero(scores == np.repeat(np.maximum.reduceat(scores, firsts), np.diff(firsts, append=len(groups))))
    return best[np.diff(groups[best], prepend=-1) > 0]


def _heat(centres: np.typing.NDArray[np.complex64], size: tuple[float, float]) -> Ints:
    column, row = (
        (along * (count / extent)).clip(0, count - 1).astype(np.int64)
        for along, count, extent in zip(
            (centres.real, centres.imag), (defaults.HEAT_COLUMNS, defaults.HEAT_ROWS), size, strict=True
        )
    )
    return np.bincount(row * defaults.HEAT_COLUMNS + column, minlength=defaults.HEAT_COLUMNS * defaults.HEAT_ROWS)
