"""What a study found. Every comparison is of macro F1 on the same videos, with an interval and a test."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy.stats import wilcoxon

from casereel.evaluate import phases, resampling
from casereel.schema.boxes import Floats
from casereel.schema.workflow import Level
from casereel.study.design import GLOBAL, MAJORITY, OWN, SEPARATE, Design, elsewhere
from casereel.study.running import Predictions

type Row = dict[str, Any]
ENOUGH = 0.95


def findings(design: Design, predictions: Predictions) -> dict[str, Any]:
    levels: Row = {
        level: _Level(design, predictions, level).found() for level in design.levels if (GLOBAL, level) in predictions
    }
    _adjust([row for own in levels.values() for row in _comparisons(own)])
    return levels


def headlines(found: Mapping[str, Row]) -> list[Row]:
    """Macro F1, for each level and centre."""
    rows = []
    for level, own in found.items():
        (whole,), enough = own["baseline"], {curve["centre"]: curve["enough"] for curve in own["curves"]}
        for row in own["left_out"] or [whole]:
            left_out = {"left_out": row["arm"]["value"], "retention": row["retention"]["value"]}
            figures = left_out | {"local_videos_needed": enough.get(row["group"])} if own["left_out"] else {}
            rows.append(
                {"level": level, "centre": row["group"], "videos": row["videos"], "global": row["global"]["value"]}
                | figures
            )
    return [{name: row.get(name) for name in rows[0]} for row in rows]


class _Level:
    def __init__(self, design: Design, predictions: Predictions, level: Level) -> None:
        self._design, data = design, design.data
        self._scored = {
            arm: phases.evaluate(
                {str(at): (data.videos[at].labels[level], labels, data.step_s) for at, labels in sorted(own.items())},
                data.workflow.names(level),
            )
            for (arm, one), own in predictions.items()
            if one == level
        }
        self._f1 = {
            arm: {int(row["video"]): row["macro_f1"] for row in own["by_video"]} for arm, own in self._scored.items()
        }
        self._names = data.workflow.names(level)

    def found(self) -> Row:
        everyone, whole = list(self._f1[GLOBAL]), self._scored[GLOBAL]
        seen = {own["class_name"] for own in whole["classes"]}
        return {
            "scores": {arm: {key: self._scored[arm][key] for key in phases.FIGURES} for arm in (GLOBAL, MAJORITY)},
            "videos": whole["videos"],
            "chance": float(np.mean([1 / len(row["classes"]) for row in whole["by_video"]])),
            "classes": whole["classes"],
            "absent": [name for name in self._names if name not in seen],
            "baseline": self._compared(MAJORITY, {"all": everyone}),
            "heads": self._compared(SEPARATE, {"all": everyone}),
            **{kind: self._compared(arm, self._groups(kind)) for kind, arm in OWN.items()},
            "left_out": self._compared(elsewhere(), self._groups("centre")),
            "curves": [self._curve(centre, own) for centre, own in self._design.groups("centre").items()],
            "by_video": {
                self._design.data.videos[at].name: {arm: own[at] for arm, own in self._f1.items() if at in own}
                for at in everyone
            },
        }

    def _groups(self, kind: str) -> dict[str, list[int]]:
        own = self._design.groups(kind)
        return own and own | {f"all {kind}s": list(self._f1[GLOBAL])}

    def _compared(self, arm: str, groups: Mapping[str, Sequence[int]]) -> list[Row]:
        """The arm against the global model."""
        rows, theirs, ours = [], self._f1.get(arm, {}), self._f1[GLOBAL]
        for name, videos in groups.items():
            if both := [at for at in videos if at in theirs and at in ours]:
                rows.append({"group": name} | _paired(*(np.array([own[at] for at in both]) for own in (theirs, ours))))
        return rows

    def _curve(self, centre: str, videos: Sequence[int]) -> Row:
        counts = [0, *self._design.local_counts(centre)]
        points: list[Row] = [
            row | {"local": count} for count in counts for row in self._compared(elsewhere(count), {centre: videos})
        ]
        short = [at for at, row in enumerate(points) if (row["retention"]["value"] or 0) < ENOUGH]
        reached = points[short[-1] + 1 :] if short else points
        return {"centre": centre, "points": points, "enough": reached[0]["local"] if reached else None}


def _paired(theirs: Floats, ours: Floats) -> Row:
    weights = resampling.draws([f"{at:09}" for at in range(len(ours))])[1] / len(ours)
    means = weights @ theirs, weights @ ours
    figures = {
        "arm": means[0],
        "global": means[1],
        "difference": means[0] - means[1],
        "retention": resampling.share(*means),
    }
    p = float(wilcoxon(theirs, ours).pvalue) if len(ours) > 1 and (theirs != ours).any() else 1.0
    found = {
        name: {"value": resampling.figure(own), "interval": resampling.interval(own)} for name, own in figures.items()
    }
    return found | {"videos": len(ours), "p": p}


def _comparisons(level: Row) -> Iterator[Row]:
    for key in ("baseline", "heads", *OWN, "left_out"):
        yield from level[key]
    for curve in level["curves"]:
        yield from curve["points"]


def _adjust(rows: Sequence[Row]) -> None:
    """Holm's, over every comparison of the study."""
    worst = 0.0
    for rank, row in enumerate(sorted(rows, key=lambda own: own["p"])):
        row["p_holm"] = worst = max(worst, min(row["p"] * (len(rows) - rank), 1.0))
