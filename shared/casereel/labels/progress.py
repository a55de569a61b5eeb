"""Where a label set stands: its rounds, its classes and its versions."""

from collections import Counter
from typing import Any

from casereel.labels.corrections import OUTCOMES, outcomes
from casereel.labels.sets import Frame, LabelSet
from casereel.store.store import Store

ROUND = ("round", "frames", "test", "checked", "waiting", "unused", "boxes", *OUTCOMES, "corrected_pct")
CASE = ("case_id", "frames", "test", "held_out_from_s", "has_video")
VERSION = ("version", "at", "who", "change")


def rounds(labels: LabelSet) -> list[dict[str, Any]]:
    """`corrected_pct` is the share of objects that a person had to touch, on frames that had been pre-labelled."""
    waiting = {frame.id for frame in labels.waiting()}
    tallies: dict[int, Counter[str]] = {}
    for frame in labels.frames:
        tally = tallies.setdefault(frame.image.round or 0, Counter())
        is_waiting, is_skipped = frame.id in waiting, frame.is_unused
        tally.update(frames=1, test=frame.is_test, waiting=is_waiting, checked=not is_waiting and not is_skipped)
        tally.update(unused=is_skipped, boxes=0 if is_skipped else len(frame.image.shapes))
        if frame.offered is not None and frame.checked and not is_skipped:
            tally.update(outcome for _, outcome in outcomes(frame.offered, frame.image.shapes))
    rows = []
    for number, tally in sorted(tallies.items()):
        total = sum(tally[outcome] for outcome in OUTCOMES)
        row: dict[str, Any] = {name: int(tally[name]) if total or name not in OUTCOMES else None for name in ROUND}
        rows.append(
            row | {"round": number, "corrected_pct": round(100 - 100 * tally["kept"] / total, 1) if total else None}
        )
    return rows


def cases(labels: LabelSet) -> list[dict[str, Any]]:
    by_case: dict[str, list[Frame]] = {}
    for frame in labels.frames:
        by_case.setdefault(frame.image.case or "", []).append(frame)
    rows = []
    for name, own in sorted(by_case.items()):
        tests, has_video = sum(one.is_test for one in own), any(one.recording for one in own)
        rows.append(dict(zip(CASE, (name, len(own), tests, labels.held_out.get(name), has_video), strict=True)))
    return rows


def history(store: Store, name: str) -> list[dict[str, Any]]:
    return list(map(dict, store.rows(f"SELECT {', '.join(VERSION)} FROM label_versions WHERE label_set = ?", name)))


def sentence(row: dict[str, Any]) -> str:
    start = f"Round {row['round']}: {row['checked']} of {row['frames']} frames are checked"
    if row["corrected_pct"] is None:
        return f"{start}."
    counts = ", ".join(f"{row[own]} {own}" for own in OUTCOMES)
    return f"{start}. On those that had pre-labels, {row['corrected_pct']:g}% was corrected ({counts})."
