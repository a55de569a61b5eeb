"""How confidently each label is seen on each frame, skipped frames included."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from casereel.schema.boxes import Flags, Floats, Ints, Singles
from casereel.schema.profile import ClassRule

_CLOSE_S = 0.17


@dataclass(frozen=True, kw_only=True)
class Sightings:
    """Detections without their boxes."""

    frame: Ints
    class_index: Ints
    confidence: Floats


def confidence_by_label(
    sightings: Sightings, time_s: Floats, inferred: Flags, rules: Sequence[ClassRule], labels: Sequence[str]
) -> Singles:
    """Labels × frames, with 0 where nothing passes its threshold. `labels` has every label that does pass."""
    rows = np.array([labels.index(rule.label) if rule.label in labels else -1 for rule in rules], np.int64)
    counts = counted(sightings, rules)
    looks_so_far = np.cumsum(inferred)
    at_looks = np.zeros((len(labels), looks_so_far[-1]), np.float32)
    where = rows[sightings.class_index[counts]] * at_looks.shape[1] + looks_so_far[sightings.frame[counts]] - 1
    np.maximum.at(at_looks.reshape(-1), where, sightings.confidence[counts].astype(np.float32))
    if inferred.all():
        return at_looks
    # Between close looks, a frame is like the nearer. Between distant ones it gets the stronger, since a flickering
    # class would have bridged the gap if every frame had been seen.
    before = np.maximum(looks_so_far - 1, 0)
    after = np.minimum(looks_so_far - inferred, at_looks.shape[1] - 1)
    looks_s = time_s[inferred]
    since_s, until_s = time_s - looks_s[before], looks_s[after] - time_s
    nearer = np.where(since_s <= until_s + 1e-4, before, after)
    before, after = (np.where(since_s + until_s < _CLOSE_S, nearer, side) for side in (before, after))
    return np.maximum(at_looks.take(before, axis=1), at_looks.take(after, axis=1))


def counted(sightings: Sightings, rules: Sequence[ClassRule]) -> Flags:
    return sightings.confidence >= np.array([rule.threshold for rule in rules])[sightings.class_index]
