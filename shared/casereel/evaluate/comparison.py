"""Several sources on the same frames, and a scorecard for each."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from casereel.evaluate.detections import Scored
from casereel.evaluate.resampling import FEW_CASES, figure, interval
from casereel.labels.dataset import Dataset, Image
from casereel.labels.naming import conform, match_images
from casereel.labels.schema import Kind, Schema
from casereel.schema import defaults
from casereel.schema.boxes import Floats
from casereel.schema.errors import CasereelError
from casereel.schema.names import plain
from casereel.schema.profile import Profile

_EXCHANGED_GAIN = 1.5


@dataclass(frozen=True, kw_only=True)
class Unseen:
    """A model on whole cases that it was never trained on. It needs no labels."""

    cases: list[str]
    duration_s: float
    coverage_pct: float
    instrument_pct: float
    swap_count: int
    detection_rates: dict[str, float]  # the share of evenly sampled frames in which each class is found


def compare(
    truth: Dataset,
    sources: Sequence[Dataset],
    profile: Profile,
    renamed: Mapping[str, str],
    note: Callable[[str], None],
) -> list[Scored]:
    """On the frames that all of them have been run on."""
    if not truth.lists_classes:  # then a class that it has no box of is one that is never in view
        known = set(map(plain, truth.schema.classes)) | set(map(plain, renamed))
        others = {plain(name): name for own in sources for name in own.schema.classes if plain(name) not in known}
        truth = replace(truth, schema=Schema(classes=truth.schema.classes | dict.fromkeys(others.values(), Kind())))
    sources = [_conformed(source, truth, renamed, note) for source in sources]
    answers = [_answers(source, truth) for source in sources]
    shared = [at for at, own in enumerate(zip(*answers, strict=True)) if all(own)]
    if not shared:
        raise CasereelError(
            f"{truth.origin}: none of its images is in all of {', '.join(own.origin for own in sources)}."
        )
    if left := len(truth.images) - len(shared):
        note(f"{truth.origin}: {left:,} of its {len(truth.images):,} images are left out, since a source lacks them.")
    # Equal confidences go by the images' ids, as in COCO's own tools.
    shared.sort(key=lambda at: (truth.images[at].id or "").zfill(30))
    truth, rules = replace(truth, images=[truth.images[at] for at in shared]), profile.rules(list(truth.schema.classes))
    scored = [
        Scored(truth, replace(source, images=[own[at] or truth.images[at] for at in shared]), rules)
        for source, own in zip(sources, answers, strict=True)
    ]
    for one in scored:
        if _has_sides_exchanged(one):
            note(f"{one.predicted.origin}: left and right seem exchanged. If so, give --rename for both sides.")
    return scored


def on_intervals(truth: Dataset) -> str | None:
    if (cases := len({image.case for image in truth.images})) >= FEW_CASES:
        return None
    why = f"there are only {cases}, so they are rough" if cases > 1 else "there is only one, so there are none"
    why = why if truth.images[0].case else "without --pattern there are none"
    return f"Intervals come from resampling cases, and {why}."


def summary(scored: Sequence[Scored], unseen: Sequence[Unseen | None]) -> dict[str, Any]:
    """One source's figures. For several, theirs and each one's difference from the first."""
    sources = [
        one.summary() | {"unseen": own and vars(own), "scorecard": list(_scorecard(one, own))}
        for one, own in zip(scored, unseen, strict=True)
    ]
    first = scored[0].overall
    differences = [
        {"source": one.predicted.origin, "figure": name, "difference": figure(gain), "interval": interval(gain)}
        for one in scored[1:]
        for name, values in one.overall.items()
        if name in first
        for gain in [values - first[name]]
    ]
    return sources[0] if len(sources) == 1 else {"sources": sources, "differences": differences}


def _conformed(source: Dataset, truth: Dataset, renamed: Mapping[str, str], note: Callable[[str], None]) -> Dataset:
    own = set(map(plain, source.schema.classes))
    result = conform(
        source, truth.schema, {old: new for old, new in renamed.items() if plain(old) in own}, is_strict=False
    )
    if not result.schema.classes and source.schema.classes:
        raise CasereelError(
            f"{source.origin}: its classes are {', '.join(source.schema.classes)[:300]}, and those of {truth.origin} "
            f"are {', '.join(truth.schema.classes)[:300]}. Match them with --rename OLD=NEW."
        )
    known = {*map(plain, truth.schema.classes), *map(plain, renamed)}
    if strangers := [name for name in source.schema.classes if plain(name) not in known]:
        note(f"{source.origin}: the truth has no class {', '.join(strangers)[:300]}, so that is not scored.")
    if source.lists_classes and (
        absent := [name for name in truth.schema.classes if name not in result.schema.classes]
    ):
        note(f"{source.origin}: it has no class {', '.join(absent)[:300]}, which is missed unless you --ignore it.")
    return result


def _answers(source: Dataset, truth: Dataset) -> list[Image | None]:
    is_aligned = [image.name for image in source.images] == [image.name for image in truth.images]
    found = source.images if is_aligned else match_images(source.images, truth.images, source.origin)
    if not any(found):
        raise CasereelError(
            f"{source.origin}: it is for other images. It has {source.images[0].name}, "
            f"and {truth.origin} has {truth.images[0].name}. --truth names other labels."
        )
    answers: list[Image | None] = []
    for image, wanted in zip(found, truth.images, strict=True):
        if image and image.width and abs(image.width * wanted.height / (image.height * wanted.width) - 1) > 0.02:
            raise CasereelError(
                f"{source.origin}: its {image.name} is {image.width}×{image.height}, "
                f"and the truth's is {wanted.width}×{wanted.height}."
            )
        blank = None if source.is_partial else Image(name=wanted.name)
        answers.append(image.resized(wanted.width, wanted.height) if image else blank)
    return answers


def _has_sides_exchanged(scored: Scored) -> bool:
    mirrors = scored.truth.schema.mirrors()
    sided = [(scored.classes.index(one), scored.classes.index(other)) for one, other in mirrors.items() if one != other]
    counts = scored.confusion() if sided else np.zeros(0)
    return sum(counts[pair] for pair in sided) > max(_EXCHANGED_GAIN * sum(counts[own, own] for own, _ in sided), 2)


def _scorecard(scored: Scored, unseen: Unseen | None) -> Iterator[dict[str, Any]]:
    """By frame, over the classes that can be a frame's label."""

    def row(name: str, values: Floats | float | None, basis: str) -> dict[str, Any]:
        values = np.atleast_1d(np.nan if values is None else values)
        value, (side, target) = figure(values), defaults.SCORECARD.get(name, (None, None))
        is_met = None if value is None or target is None else value > target if side == "over" else value < target
        facts = {"figure": name, "value": value, "interval": interval(values), "side": side, "target": target}
        return facts | {"is_met": is_met, "basis": basis}

    labelling = np.array([rule.role != "context" for rule in scored.rules])
    overall = scored.of_classes(labelling if labelling.any() else ~labelling)
    for name in ("precision", "recall", "f1"):
        yield row(name, overall[f"frame_{name}"], "by frame, not by box")
    recalls = scored.by_class["frame_recall"]
    weakest = int(np.argmin(np.nan_to_num(recalls[0], nan=2)))
    yield row("lowest class recall", recalls[:, weakest], scored.classes[weakest])
    coverage: Floats | float = unseen.coverage_pct / 100 if unseen else scored.share_of_frames_with(labelling)
    basis = "unseen cases, smoothed" if unseen else "labelled frames, not smoothed"
    yield row("unlabelled", 1 - coverage, basis)
    yield row("coverage", coverage, basis)
    yield row(
        "swaps a case", unseen.swap_count / len(unseen.cases) if unseen else None, basis if unseen else "needs --unseen"
    )
