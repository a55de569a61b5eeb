"""Opening a round: new frames, and those that still wait, with pre-labels for a person to correct."""

import sqlite3
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from casereel.cases import catalog, marks
from casereel.labels import sets, stills
from casereel.labels.dataset import Dataset, Image, Shape, overlap
from casereel.labels.naming import conform
from casereel.labels.sets import Frame, LabelSet
from casereel.labels.splits import set_aside
from casereel.pipeline.executor import Executor, Task, remote
from casereel.pipeline.listener import Listener
from casereel.pipeline.models import Model
from casereel.pipeline.source import Source
from casereel.schema import defaults
from casereel.schema.errors import UsageError, clock_text
from casereel.schema.names import plain
from casereel.schema.profile import Profile
from casereel.schema.requests import Strict
from casereel.schema.spans import Span
from casereel.store import audit, keys
from casereel.store.store import Store
from casereel.training import registry
from casereel.training.candidates import Candidate
from casereel.training.picking import Picker
from casereel.training.predicting import predict, schema_of, shapes_of

_SAME_OBJECT_IOU = 0.6


class Wish(Strict):
    count: int = Field(
        default=defaults.ROUND_FRAMES, ge=0, le=defaults.MAX_ROUND_FRAMES, description="Frames to train on"
    )
    test: int | None = Field(
        default=None,
        ge=0,
        le=defaults.MAX_ROUND_FRAMES,
        description="Test frames in all. By default, the first round's count.",
    )
    cases: list[str] = Field(default=[], description="Take training frames only from these")
    hold_out: list[str] = Field(default=[], description="Cases to test on, and never to train on")
    random: bool = Field(default=False, description="Choose at random, as a baseline")
    seed: int = Field(default=0, ge=0, le=2**31)


def open_round(
    store: Store, name: str, wish: Wish, model: Model | None, executor: Executor, listener: Listener, who: str
) -> Dataset:
    """Frames that are not back yet count towards `wish.count`, so asking twice gives the same round."""
    with sets.changing(store):
        labels = sets.load(store, name)
        model, profile = _useful(model or registry.latest(store, name), labels, listener), registry.profile_of(labels)
        cases = store.rows(
            """SELECT cases.*, unlabelled_pct FROM cases LEFT JOIN runs ON runs.id = run WHERE key IN (
                   SELECT case_key FROM recordings WHERE width AND error IS NULL AND (path NOT NULL OR id IN (
                       SELECT recording FROM uploads WHERE is_kept))) ORDER BY case_id"""
        )
        if not cases and not labels.waiting():
            raise UsageError("The store has no video to take frames from. `casereel add FOLDER` adds some.")
        chosen = {catalog.case_named(store, own)["key"] for own in wish.cases}
        have = sum(frame.is_test for frame in labels.frames)
        tests = max((wish.count * (not have) if wish.test is None else wish.test) - have, 0)
        _hold_out(store, labels, cases, wish, tests, listener)
        labels = sets.load(store, name)
        rng = np.random.default_rng([wish.seed, labels.last_round])
        picker = Picker(
            store=store, labels=labels, model=model, profile=profile, rng=rng, executor=executor, listener=listener
        )

        count = max(wish.count - sum(not frame.checked and not frame.is_test for frame in labels.waiting()), 0)
        picks = [(own, "test") for own in picker.for_testing(cases, tests)]
        new = picker.for_training(
            [own for own in cases if not chosen or own["key"] in chosen], count, is_random=wish.random
        )
        if len(new) < count and not listener.problems:
            listener.note(
                f"Only {len(new)} of {count} frames were taken. The others were near copies, blank or held out."
            )
        _add(picker, picks + new)
        fresh = {stills.name_of(own.source.recording_id, own.frame) for own, _ in new}
        labels = sets.load(store, name)
        if not (waiting := labels.waiting()):
            raise UsageError(f"{name}: no frame could be taken.{' Add more cases.' * (not listener.problems)}")
        images = _prelabelled(picker, labels, waiting, fresh)
        audit.record(store, who, "export frames", detail=f"{name}, {len(images)} frames")
    whys = Counter("back for a new class or keypoints" if frame.checked else frame.why for frame in waiting)
    listener.note(f"Round {labels.last_round}: {', '.join(f'{count} {why}' for why, count in whys.most_common())}.")
    return Dataset(origin=name, schema=labels.schema, images=images)


def _useful(model: Model | None, labels: LabelSet, listener: Listener) -> Model | None:
    if model and not set(map(plain, model.card.classes)) & set(map(plain, labels.schema.classes)):
        listener.note(f"{model.name} knows none of the schema's classes, so frames are chosen without it.")
        return None
    return model


def _hold_out(
    store: Store, labels: LabelSet, cases: Sequence[sqlite3.Row], wish: Wish, tests: int, listener: Listener
) -> None:
    """Those that are named. Otherwise a fifth of the cases without labels, or the end of the only case."""
    names, from_s = [catalog.case_named(store, own)["case_id"] for own in wish.hold_out], 0.0
    used = {frame.image.case for frame in labels.frames} | set(wish.cases)
    if tests and not names and not labels.held_out:
        free = [case for case in cases if case["case_id"] not in used]
        if free and len(used | {case["case_id"] for case in cases}) > 1:
            share = min(defaults.HELD_OUT_SHARE * len(cases) / len(free), 1)
            aside = set_aside([Image(name="", case=case["case_id"]) for case in free], share, wish.seed)
            names = [case["case_id"] for case, flag in zip(free, aside, strict=True) if flag or len(free) == 1]
        elif len(cases) == 1 and not labels.frames:
            window = marks.of_case(store, cases[0]["key"]).window or Span()
            end_s = min(window.high, catalog.duration_s(store, cases[0]["key"]))
            names, from_s = [cases[0]["case_id"]], end_s - defaults.HELD_OUT_SHARE * (end_s - window.low)
        else:
            listener.note("There are no test frames, since every case has training frames. Add a case to get some.")
    with store.transaction():
        for name in (names := [own for own in dict.fromkeys(names) if own not in labels.held_out]):
            sets.hold_out(store, labels, name, from_s)
    if names:
        listener.note(f"Held out for testing: {', '.join(names)}{f', from {clock_text(from_s)}' * bool(from_s)}.")


def _add(picker: Picker, picks: Sequence[tuple[Candidate, str]]) -> None:
    def task(source: Source, part: Sequence[Candidate]) -> Task[Any]:
        frames = [own.frame for own in part]
        return remote("casereel.labels.stills", "keep", source.objects, source.recording_id, source.file, frames)

    store, labels, model = picker.store, picker.labels, picker.model
    whys = {id(own): why for own, why in picks}
    is_open = any(not frame.checked and frame.image.round == labels.last_round for frame in labels.waiting())
    kept = picker.each([own for own, _ in picks], "Saving frames", task)
    with store.transaction():
        for own, thumbnail in ((part[frame], found[frame]) for part, found in kept for frame in found):
            name, offered = stills.name_of(own.source.recording_id, own.frame), None
            if model and own.boxes:
                seen = Image(name=name, shapes=shapes_of(own.boxes, schema_of(model.card)))
                (offered,) = _offers(
                    Dataset(origin=model.name, schema=schema_of(model.card), images=[seen]), labels, picker.profile
                )
            row = {"label_set": labels.name, "name": name, "recording": own.source.recording_id, "frame": own.frame}
            row |= {"time_s": own.time_s, "width": own.size[0], "height": own.size[1], "thumbnail": thumbnail}
            row |= {"picture": keys.still(keys.recording(own.source.recording_id), name), "why": whys[id(own)]}
            row |= {"round": labels.last_round + (not is_open), "is_test": row["why"] == "test"}
            sets.add_frame(store, row | {"offered": None if offered is None else sets.shapes_json(offered)})


def _prelabelled(picker: Picker, labels: LabelSet, waiting: Sequence[Frame], fresh: set[str]) -> list[Image]:
    """A test frame gets no pre-label, which would draw its truth towards the model's opinion."""
    offers = {frame.id: frame.offered or [] for frame in waiting if not frame.checked}
    stale = [frame for frame in waiting if not frame.is_test and frame.image.name not in fresh]
    if picker.model and stale:
        found = predict(
            picker.store, picker.model, picker.profile, labels.dataset(stale), picker.executor, picker.listener
        )
        for frame, offered in zip(stale, _offers(found, labels, picker.profile), strict=True):
            offers[frame.id] = [shape for shape in offered if plain(shape.label) not in frame.checked]
            if not frame.checked:
                picker.store.rows(
                    "UPDATE label_frames SET offered = ? WHERE id = ?", sets.shapes_json(offered), frame.id
                )
    return [replace(frame.image, shapes=frame.image.shapes + offers.get(frame.id, [])) for frame in waiting]


def _offers(found: Dataset, labels: LabelSet, profile: Profile) -> list[list[Shape]]:
    """Of rival boxes on one object, only the likeliest: changing its label is quicker than finding one beneath."""
    thresholds = {rule.name: rule.threshold for rule in profile.rules(list(labels.schema.classes))}
    offers = []
    for image in conform(found, labels.schema, is_strict=False).images:
        offers.append(kept := list[Shape]())
        for shape in image.shapes:
            is_new = all(overlap(shape.corners, other.corners) < _SAME_OBJECT_IOU for other in kept)
            if is_new and (shape.confidence or 0) >= thresholds[shape.label]:
                kept.append(shape)
    return offers
