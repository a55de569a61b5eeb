"""How confidently each label is seen on each frame, skipped frames included."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from casereel.schema.boxes import Flags, Floats, Ints, Singles
from casereel.schema.profile import ClassRule


@dataclass(frozen=True, kw_only=True)
class Sightings:
    """Detections without their boxes."""

    frame: Ints
    class_index: Ints
    confidence: Floats


def confidence_by_label(
    sightings: Sightings, inferred: Flags, rules: Sequence[ClassRule], labels: Sequence[str]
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
    # A flickering class bridges gaps when every frame is seen. Taking the stronger neighbour keeps that coverage.
    before = np.maximum(looks_so_far - 1, 0)
    after = np.minimum(looks_so_far - inferred, at_looks.shape[1] - 1)
    return np.maximum(at_looks.take(before, axis=1), at_looks.take(after, axis=1))


def counted(sightings: Sightings, rules: Sequence[ClassRule]) -> Flags:
    return sightings.confidence >= np.array([rule.threshold for rule in rules])[sightings.class_index]
