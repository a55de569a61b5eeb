"""Setting frames aside for scoring. Neighbouring frames are near copies, so frames are never split one by one."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from casereel.labels.dataset import Image
from casereel.labels.sets import Frame, LabelSet
from casereel.schema import defaults
from casereel.schema.names import content_key, natural_order

_STRETCHES = 10


@dataclass(frozen=True, kw_only=True)
class Split:
    train: list[Frame]
    validation: list[Frame]
    test: list[Frame]


def split(labels: LabelSet, *, keypoints: bool, seed: int = 0, share: float | None = None) -> Split:
    """Without a `share`, frames are set aside for validation only if there is no test frame to score on."""
    ready = labels.ready(keypoints=keypoints)
    test, rest = [own for own in ready if own.is_test], [own for own in ready if not own.is_test]
    share = (0 if test else defaults.HELD_OUT_SHARE) if share is None else share
    aside = set_aside([frame.image for frame in rest], share, seed)
    train, validation = ([own for own, flag in zip(rest, aside, strict=True) if flag == side] for side in (False, True))
    return Split(train=train, validation=validation, test=test)


def groups(images: Sequence[Image]) -> list[str]:
    """Each image's case or, where all are of one, its stretch of that case."""
    if len({image.case for image in images}) > 1:
        return [image.case or "" for image in images]
    order = sorted(
        range(len(images)),
        key=lambda at: (
            images[at].time_s or 0,
            images[at].frame or 0,
            natural_order(images[at].origin or images[at].name),
        ),
    )
    stretch = {at: place * _STRETCHES // len(images) for place, at in enumerate(order)}
    return [f"stretch {stretch[at] + 1}" for at in range(len(images))]


def set_aside(images: Sequence[Image], share: float, seed: int) -> list[bool]:
    """Whole groups, as near to `share` as they come. A group's turn does not depend on the others."""
    own = groups(images)
    sizes, aside, count = Counter(own), set[str](), 0
    order = sorted(sizes, key=lambda group: content_key(seed, group))
    wanted = share * len(images)
    for group in order if share else ():
        if abs(count + sizes[group] - wanted) < abs(count - wanted) and len(aside) + 1 < len(sizes):
            aside.add(group)
            count += sizes[group]
    if share and not aside and len(sizes) > 1:
        aside.add(min(order, key=sizes.__getitem__))
    return [group in aside for group in own]
