"""Evaluating models and files of predictions: gathering what is to be compared, and keeping the test fair."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from casereel.cases import catalog, marks
from casereel.cases.detections_csv import read_detections
from casereel.evaluate.comparison import Unseen
from casereel.labels.dataset import Dataset, Image, Shape
from casereel.labels.schema import Kind, Schema
from casereel.pipeline import viewing
from casereel.pipeline.beside import detect_beside
from casereel.pipeline.executor import Executor
from casereel.pipeline.listener import Listener
from casereel.pipeline.models import Model
from casereel.schema.errors import CasereelError, UsageError
from casereel.schema.profile import Profile
from casereel.schema.spans import Span
from casereel.store.store import Store
from casereel.timeline.build import build_timeline
from casereel.timeline.evidence import counted
from casereel.training import registry


def tell_if_trained_on(store: Store, model: Model, truth: Dataset, note: Callable[[str], None]) -> None:
    cases, names = registry.seen_by(store, model.id)
    if count := sum(image.name in names for image in truth.images):
        note(f"{model.name} was trained on {count} of these {len(truth.images)} images, so its scores flatter it.")
    elif shared := sorted(cases & {image.case or "" for image in truth.images}):
        note(f"{model.name} was trained on other frames of {', '.join(shared)}. A new case will score lower.")


def from_timed_rows(path: Path, truth: Dataset) -> Dataset:
    """Detections in CSV, for the case that the file is named after. A frame gets the nearest row's, if that is near."""
    timed = [image for image in truth.images if image.time_s is not None]
    cases = {image.case for image in timed}
    own = [image for image in timed if len(cases) == 1 or image.case == path.stem]
    if not own:
        raise CasereelError(f"{path}: its rows go by time, so it must be named after a case of the label set's frames.")
    read, images = read_detections(path), []
    for image in own:
        at = int(np.abs(read.start_s + read.first_s - (image.time_s or 0)).argmin())
        if abs(read.start_s[at] + read.first_s - (image.time_s or 0)) <= min(
            (read.end_s[at] - read.start_s[at]) / 2, 0.1
        ):
            rows = range(*read.frame.searchsorted([at, at + 1]))
            shapes = [
                Shape(
                    label=read.classes[read.class_index[row]],
                    box=tuple(read.xyxy[row].tolist()),
                    confidence=read.confidence[row],
                )
                for row in rows
            ]
            images.append(Image(name=image.name, width=image.width, height=image.height, shapes=shapes))
    if not images:
        raise CasereelError(f"{path}: it has no row within 0.1 s of a labelled frame.")
    schema = Schema(classes=dict.fromkeys(read.classes, Kind()))
    return Dataset(origin=str(path), schema=schema, images=images, lists_classes=False, is_partial=True)


def on_unseen(
    store: Store, model: Model, profile: Profile, case_ids: Sequence[str], executor: Executor, listener: Listener
) -> Unseen:
    """The cases keep their current results. The detections are stored, so `run` with this model would reuse them."""
    cases = [catalog.case_named(store, name) for name in dict.fromkeys(case_ids)]
    if seen := [case["case_id"] for case in cases if case["case_id"] in registry.seen_by(store, model.id)[0]]:
        raise UsageError(f"--unseen {seen[0]}: {model.name} was trained on that case.")
    method = detect_beside(store, model, model.method(profile), [case["key"] for case in cases], executor, listener)
    rules, totals = profile.rules(model.card.classes), Counter[str]()
    found = np.zeros(len(rules))
    for case in cases:
        makings = viewing.makings_of(
            store, case, profile, viewing.analyses_by(store, catalog.members(store, case["key"]), method)
        )
        joined = (loaded := viewing.load(store, replace(makings, others=[]))).joined
        window = joined.clock.frames_in(marks.of_case(store, case["key"]).window or Span())
        window = window if window.start < window.stop else slice(0, len(joined.clock))
        metrics = build_timeline(loaded.view, window).metrics
        seen_s, sightings = float(joined.clock.length_s[window].sum()), joined.sightings
        is_there = np.zeros((len(joined.clock), len(rules)), bool)
        is_there[sightings.frame[kept := counted(sightings, rules)], sightings.class_index[kept]] = True
        found += is_there[window][joined.on_grid[window]].sum(axis=0)
        totals.update(looks=int(joined.on_grid[window].sum()), swaps=metrics.swap_count, ms=round(1000 * seen_s))
        totals.update(
            covered=round(10 * seen_s * metrics.coverage_pct), working=round(10 * seen_s * metrics.instrument_pct)
        )
    return Unseen(
        cases=[case["case_id"] for case in cases],
        duration_s=totals["ms"] / 1000,
        coverage_pct=100 * totals["covered"] / totals["ms"],
        instrument_pct=100 * totals["working"] / totals["ms"],
        swap_count=totals["swaps"],
        detection_rates=dict(zip(model.card.classes, (found / max(totals["looks"], 1)).round(6).tolist(), strict=True)),
    )
