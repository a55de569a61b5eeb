"""How confidently each label is seen on each frame, skipped frames included."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from casereel.schema import defaults
from casereel.schema.boxes import Flags, Floats, Ints, Singles
from casereel.schema.profile import ClassRule
from casereel.schema.roles import Role
from casereel.timeline.clock import Clock

_CLOSE_S = 0.17


@dataclass(frozen=True, kw_only=True)
class Sightings:
    """Detections without their boxes."""

    frame: Ints
    class_index: Ints
    confidence: Floats


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """Only labels that are ever seen have a row, so that a model with many classes costs no more."""

    names: list[str]
    roles: list[Role]
    thresholds: Singles
    confidence: Singles  # labels × frames, with 0 where nothing passes its threshold

    @classmethod
    def of(cls, clock: Clock, inferred: Flags, sightings: Sightings, rules: Sequence[ClassRule]) -> Evidence:
        seen = np.flatnonzero(np.bincount(sightings.class_index[counted(sightings, rules)])).tolist()
        role_of = {rules[index].label: rules[index].role for index in seen}
        names = list(role_of)
        return cls(
            names=names,
            roles=list(role_of.values()),
            thresholds=np.array(
                [min(own.threshold for own in rules if own.label == name) for name in names], np.float32
            ),
            confidence=confidence_by_label(sightings, clock.start_s, inferred, rules, names),
        )

    def widened(self, role_of: Mapping[str, Role]) -> Evidence:
        """With an empty row for each of these that it lacks."""
        if not (new := [name for name in role_of if name not in self.names]):
            return self
        return Evidence(
            names=[*self.names, *new],
            roles=[*self.roles, *(role_of[name] for name in new)],
            thresholds=np.append(self.thresholds, np.full(len(new), defaults.THRESHOLD, np.float32)),
            confidence=np.pad(self.confidence, ((0, len(new)), (0, 0))),
        )

    def at(self, frames: Ints) -> Evidence:
        """On another clock, whose frames are these of ours, or -1 where we have none."""
        return replace(self, confidence=self.confidence[:, frames] * (frames >= 0))

    def backed_by(self, other: Evidence) -> Evidence:
        """Where we do not see one of its labels, and it does."""
        merged = self.widened(dict(zip(other.names, other.roles, strict=True)))
        confidence = merged.confidence.copy()
        for name, theirs in zip(other.names, other.confidence, strict=True):
            np.copyto(ours := confidence[merged.names.index(name)], theirs, where=ours == 0)
        return replace(merged, confidence=confidence)


def confidence_by_label(
    sightings: Sightings, time_s: Floats, inferred: Flags, rules: Sequence[ClassRule], labels: Sequence[str]
) -> Singles:
    """Labels × frames, with 0 where nothing passes its threshold. `labels` has every label that does pass."""
    if not labels:
        return np.zeros((0, len(time_s)), np.float32)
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
