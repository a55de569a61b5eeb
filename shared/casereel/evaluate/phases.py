"""Phases against their truth. Each video is scored alone, over the classes in its truth, with exact boundaries."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from casereel.evaluate import resampling
from casereel.evaluate.timelines import SEGMENT_OVERLAPS, edit_score, segment_counts
from casereel.schema.boxes import Floats, Ints

FEW_VIDEOS = 3
CLASS_FIGURES = ("precision", "recall", "f1", "jaccard", "duration_error_s")
_MEANS = ("macro_precision", "macro_recall", "macro_f1", "jaccard", "duration_error_s")
FIGURES = (
    *("accuracy", "balanced_accuracy", *_MEANS, "kappa", "edit_score"),
    *(f"segment_f1_{pct}" for pct in SEGMENT_OVERLAPS),
)


def evaluate(videos: Mapping[str, tuple[Ints, Ints, float]], names: Sequence[str]) -> dict[str, Any]:
    """A video has its true and predicted places in `names`, with -1 for none, and the seconds between samples."""
    rows, by_class = zip(*(_video(*own, len(names)) for own in videos.values()), strict=True)
    weights = resampling.draws([f"{at:09}" for at in range(len(rows))])[1]
    classes = []
    for name, values in zip(names, np.transpose(by_class), strict=True):
        if count := int(np.isfinite(values[0]).sum()):
            figures = {key: _spread(own, weights) for key, own in zip(CLASS_FIGURES, values, strict=True)}
            classes.append({"class_name": name, "videos": count, "few_videos": count < FEW_VIDEOS} | figures)
    return (
        {"videos": len(rows)}
        | {key: _spread(np.array([row[key] for row in rows]), weights) for key in FIGURES}
        | {key: sum(row[key] for row in rows) for key in ("segments", "true_segments")}
        | {"classes": classes}
        | {
            "by_video": [
                {"video": video}
                | {key: round(value, 6) for key, value in row.items()}
                | {
                    "classes": {
                        name: dict(zip(CLASS_FIGURES, values.round(6).tolist(), strict=True))
                        for name, values in zip(names, own.T, strict=True)
                        if np.isfinite(values[0])
                    }
                }
                for video, row, own in zip(videos, rows, by_class, strict=True)
            ]
        }
    )


def _video(true: Ints, found: Ints, step_s: float, count: int) -> tuple[dict[str, float], Floats]:
    """With figures × classes, which are NaN for a class that its truth lacks."""
    true, found = true[true >= 0], found[true >= 0]
    hits, said, shown = (
        np.bincount(own, minlength=count).astype(float) for own in (true[true == found], found[found >= 0], true)
    )
    rates = [np.nan_to_num(own) for own in resampling.rates(hits, said, shown).values()]
    by_class = np.array([*rates, resampling.share(hits, said + shown - hits), np.abs(said - shown) * step_s])
    by_class[:, shown == 0] = np.nan
    row = dict(zip(_MEANS, np.nanmean(by_class, axis=1).tolist(), strict=True))
    accuracy, chance = float(hits.sum()) / len(true), float(said @ shown) / len(true) ** 2
    segments = _segments(true), _segments(found)
    counts = segment_counts(*segments)
    return row | {
        "accuracy": accuracy,
        "balanced_accuracy": row["macro_recall"],
        "kappa": (accuracy - chance) / (1 - chance) if chance < 1 else 1.0,
        "edit_score": edit_score(segments[0][0], segments[1][0]),
        **{f"segment_f1_{pct}": 200 * counts[f"hits_{pct}"] / counts["segments"] for pct in SEGMENT_OVERLAPS},
        "true_segments": len(segments[0][0]),
        "segments": len(segments[1][0]),
    }, by_class


def _segments(labels: Ints) -> tuple[Ints, Floats, Floats]:
    edges = np.append(np.flatnonzero(np.diff(labels, prepend=-2)), len(labels))
    is_labelled = labels[edges[:-1]] >= 0
    return labels[edges[:-1]][is_labelled], edges[:-1][is_labelled] * 1.0, edges[1:][is_labelled] * 1.0


def _spread(values: Floats, weights: Floats) -> dict[str, float | None]:
    """Over the videos that have the figure."""
    has = np.isfinite(values)
    means = resampling.share(weights[:, has] @ values[has], weights[:, has].sum(axis=1))
    low, high = (has.sum() > 1 and resampling.interval(means)) or (None, None)
    sd = round(float(values[has].std(ddof=1)), 6) if has.sum() > 1 else None
    return {"mean": resampling.figure(means), "sd": sd, "ci_low": low, "ci_high": high}


def majority(learned: Sequence[Ints], count: int) -> Ints:
    """The baseline: the commonest label of the videos learned from, for each of `count` samples."""
    labels = np.concatenate(learned)
    return np.full(count, np.bincount(labels[labels >= 0]).argmax())
