"""Turning what has arrived into a label set's next version, and refusing what nobody checked or would undo work."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

from pydantic import Field

from casereel.labels import sets
from casereel.labels.corrections import is_untouched
from casereel.labels.dataset import Dataset, Image, Shape, paired
from casereel.labels.schema import Schema
from casereel.labels.sets import Checked, Frame, LabelSet
from casereel.schema import defaults
from casereel.schema.errors import CasereelError
from casereel.schema.names import plain
from casereel.schema.requests import Strict
from casereel.store.store import Store

_UNLIKELY = 0.01
_FEWEST_UNTOUCHED = 5
_ROUNDING_PX = 0.011


class Options(Strict):
    case: str | None = Field(default=None, description="The case that all of it is from")
    pattern: str | None = Field(default=None, description="Maps images' names to cases, such as {case}_{frame}")
    test: list[str] = Field(default=[], description="Cases whose frames are for testing, and never for training")
    rename: list[str] = Field(default=[], description="Classes, each as OLD=NEW")
    ignore: list[str] = Field(default=[], description="Classes to leave out")
    interval_s: float = Field(
        default=defaults.TRACK_INTERVAL_S, ge=0, description="Between a video's interpolated frames"
    )
    all_checked: bool = Field(default=False, description="Take frames that seem untouched as checked")
    replace: bool = Field(default=False, description="Even if that undoes earlier work")
    as_stored: bool = Field(default=False, description="CVAT showed an upside-down video upside down")


@dataclass(kw_only=True)
class Arrival:
    image: Image
    known: Frame | None = None
    row: dict[str, Any] = field(default_factory=dict)  # of a new frame


def finished(returned: list[Arrival], dataset: Dataset, options: Options, notes: list[str]) -> list[Arrival]:
    """CVAT does not say which frames were looked at. A long untouched run, among many corrections, was not."""
    fresh = [(own, own.known) for own in returned if own.known and not own.known.checked]
    same = [is_untouched(frame.offered or (), own.image.shapes) and not own.image.is_skipped for own, frame in fresh]
    if options.all_checked or not fresh:
        return returned
    if all(same) and len(fresh) == len(returned) and (not dataset.is_from_cvat or len(same) >= _FEWEST_UNTOUCHED):
        raise CasereelError(
            f"{dataset.origin}: nothing in it was changed, so it seems unchecked. Export it from CVAT after saving. "
            "If the pre-labels were all right, add --all-checked."
        )
    runs = [
        [own for (own, _), _ in run] for flag, run in groupby(zip(fresh, same, strict=True), lambda own: own[1]) if flag
    ]
    runs = [run for run in runs if len(run) >= _FEWEST_UNTOUCHED]
    in_runs, left = sum(map(len, runs)), set[int]()
    untouched_share = (sum(same) - in_runs + 1) / (len(returned) - in_runs + 2)
    for run in (run for run in runs if len(same) * untouched_share ** len(run) < _UNLIKELY):
        left.update(map(id, run))
        notes.append(
            f"{dataset.origin}: {len(run)} frames in a row, from {run[0].image.name}, are untouched, so they stay "
            "unchecked. If they were checked, import it again with --all-checked."
        )
    return [own for own in returned if id(own) not in left]


def publish(
    store: Store, labels: LabelSet, arrivals: list[Arrival], dataset: Dataset, options: Options, who: str
) -> str | None:
    """Returns the change, or None if nothing is new."""
    shapes = [shape for arrival in arrivals for shape in arrival.image.shapes]
    has_points = any(shape.points for shape in shapes)
    has_boxes = any(shape.box for shape in shapes) or not has_points
    answers, undone, removed = [], [], 0
    for arrival in arrivals:
        image, known = arrival.image, arrival.known
        stored, was_checked = (known.stored, known.checked) if known else ([], {})
        merged, checked = _merged(
            stored, was_checked, image, dataset.schema, has_boxes=has_boxes, has_points=has_points
        )
        is_changed = not is_untouched(stored, merged, _ROUNDING_PX)
        if not known or is_changed or (checked, image.is_skipped) != (was_checked, known.image.is_skipped):
            answers.append((arrival, merged, checked))
            removed += max(len(stored) - len(merged), 0)
        if known and was_checked and is_changed and not image.is_skipped:
            undone += [image.name] * (not image.shapes or is_untouched(known.offered or (), image.shapes))
    if len(undone) > 1 and not options.replace:
        raise CasereelError(
            f"{dataset.origin}: it would empty {len(undone)} checked frames, or put their pre-labels back, first "
            f"{undone[0]}. It seems older than what the label set has. If it is right, add --replace."
        )
    with store.transaction():
        if not sets.exists(store, labels.name):
            sets.set_schema(store, labels.name, labels.schema, who)
        for case in options.test:
            sets.hold_out(store, labels, case, as_test=True)
        changes = [f"{len(answers)} frames labelled"] * bool(answers) + [f"{removed} objects removed"] * bool(removed)
        changes += ["test cases added"] * bool(set(options.test) - labels.held_out.keys())
        if not changes:
            return None
        version, ids = sets.new_version(store, labels.name, ", ".join(changes), who), dict[str, int]()
        for arrival, merged, checked in answers:
            image = arrival.image
            if not arrival.known and arrival.row["name"] not in ids:
                facts = {"label_set": labels.name, "width": image.width, "height": image.height, "why": "imported"}
                facts |= {"round": labels.last_round + 1, "is_test": image.case in options.test}
                ids[arrival.row["name"]] = sets.add_frame(store, arrival.row | facts)
            frame = arrival.known.id if arrival.known else ids[arrival.row["name"]]
            if store.row("SELECT 1 FROM label_frames WHERE id = ?", frame):  # or it was erased meanwhile
                answer = {
                    "shapes": sets.shapes_json(merged),
                    "checked": json.dumps(checked),
                    "is_skipped": image.is_skipped,
                }
                store.insert("label_answers", answer | {"frame": frame, "version": version}, on_conflict="REPLACE")
    return f"Version {version}: {', '.join(changes)}."


def _merged(
    stored: Sequence[Shape], checked: Checked, image: Image, covered: Schema, *, has_boxes: bool, has_points: bool
) -> tuple[list[Shape], Checked]:
    """A pass replaces what it is about: its classes' boxes, their keypoints, or both. The rest stays."""
    kinds = {plain(name): kind for name, kind in covered.classes.items() if name not in image.unread}
    boxed = set(kinds) if has_boxes else set[str]()
    pointed = {name for name, kind in kinds.items() if has_points and kind.keypoints}
    spelling = {plain(name): name for name in covered.classes}
    kept = [
        replace(
            shape,
            label=spelling.get(plain(shape.label), shape.label),
            box=None if plain(shape.label) in boxed else shape.box,
            points={} if plain(shape.label) in pointed else shape.points,
        )
        for shape in stored
    ]
    new = [replace(shape, confidence=None) for shape in image.shapes if plain(shape.label) in kinds]
    shapes = paired([shape for shape in kept if shape.box or shape.points] + new)
    # Keypoints whose box has gone were of an object that is not there.
    orphans = [own for own, was in zip(kept, stored, strict=True) if was.box and not own.box]
    shapes = [replace(shape, group=None) for shape in shapes if not any(shape is own for own in orphans)]
    now = {name: checked.get(name, []) for name in boxed}
    return shapes, checked | now | {name: list(map(plain, kinds[name].keypoints)) for name in pointed}
