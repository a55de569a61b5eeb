"""From one camera's sightings, and whatever helps them, to a label for each frame."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from casereel.schema import defaults
from casereel.schema.boxes import Flags, Floats, Ints, Singles
from casereel.schema.profile import ClassRule, Settings
from casereel.schema.roles import Role
from casereel.timeline import stage
from casereel.timeline.clock import Clock
from casereel.timeline.evidence import Evidence, Sightings
from casereel.timeline.fusion import fuse
from casereel.timeline.learned import Learned, Steps
from casereel.timeline.smooth import TRANSITION, UNLABELLED, Smoother, raw_labels


@dataclass(frozen=True, kw_only=True)
class Other:
    """Another source on the same case."""

    name: str
    view: View
    time_s: Floats  # on its clock, for each frame of the case
    classes: Sequence[str] = ()  # labels that it backs up. Without any it is a camera, with a timeline of its own.


@dataclass(frozen=True, kw_only=True)
class Decision:
    evidence: Evidence
    labels: Ints  # a row of the evidence, or one of the two negative labels
    camera: Ints | None = None  # 0 for our own, and then each other camera. -1 where there is no label.

    def among(self, role_of: Mapping[str, Role]) -> Decision:
        """With these labels as its rows."""
        wide = self.evidence.widened(role_of)
        rows = [wide.names.index(name) for name in role_of]
        places = np.array([*(list(role_of).index(name) for name in self.evidence.names), TRANSITION, UNLABELLED])
        ordered = Evidence(
            names=list(role_of),
            roles=list(role_of.values()),
            thresholds=wide.thresholds[rows],
            confidence=wide.confidence[rows],
        )
        return replace(self, evidence=ordered, labels=places[self.labels])


@dataclass(frozen=True, kw_only=True)
class View:
    """All that decides a timeline. A remedy is tried by replacing one of its fields."""

    clock: Clock
    inferred: Flags
    sightings: Sightings
    rules: Sequence[ClassRule]
    settings: Settings = field(default_factory=Settings)
    idle: Singles | None = None  # the second stage's probability of a transition, on each frame
    learned: Learned | None = None
    others: Sequence[Other] = ()

    @cached_property
    def smoother(self) -> Smoother:
        max_gap_s, min_bout_s = self.settings.timeline.durations_s(self.clock.interval_s)
        return Smoother(clock=self.clock, max_gap_s=max_gap_s, min_bout_s=min_bout_s)

    @cached_property
    def seen(self) -> Evidence:
        """By the detectors alone."""
        return self._backed(Evidence.of(self.clock, self.inferred, self.sightings, self.rules))

    @cached_property
    def evidence(self) -> Evidence:
        return self.seen if self.idle is None else stage.overruled(self.seen, self.idle, self.settings.transition)

    @cached_property
    def tracks(self) -> Flags:
        return self.smoother.tracks(self.evidence.confidence)

    @cached_property
    def faint(self) -> Evidence:
        """With every box that was kept. Its first rows are those of `evidence`."""
        rules = [replace(rule, threshold=defaults.KEPT_CONFIDENCE) for rule in self.rules]
        faint = self._backed(Evidence.of(self.clock, self.inferred, self.sightings, rules))
        role_of = dict(zip(self.evidence.names + faint.names, self.evidence.roles + faint.roles, strict=True))
        return Decision(evidence=faint, labels=np.zeros(0, np.int64)).among(role_of).evidence

    @cached_property
    def steps(self) -> Steps:
        return Steps.of(self.clock, self.faint, self.idle)

    def with_durations(self, settings: Settings) -> View:
        """By the rules. The evidence does not depend on durations, so it is not gathered again."""
        view = replace(self, settings=settings, learned=None)
        vars(view).update(seen=self.seen, evidence=self.evidence)
        return view

    def unsmoothed(self) -> Decision:
        return Decision(evidence=self.seen, labels=raw_labels(self.seen.confidence, self.seen.roles))

    def alone(self) -> Decision:
        if self.learned:
            return self.learned_by(self.learned, self.learned.log_odds(self.steps))
        evidence = self.evidence
        labels = self.smoother.labels(evidence.confidence, evidence.thresholds, self.tracks, evidence.roles)
        return Decision(evidence=evidence, labels=labels)

    def learned_by(self, model: Learned, log_odds: Singles) -> Decision:
        evidence = self.evidence.widened(dict(zip(self.faint.names, self.faint.roles, strict=True)))
        return Decision(evidence=evidence, labels=model.labels(self.steps, log_odds))

    def decide(self) -> Decision:
        decisions = [self.alone()]
        for other in (own for own in self.others if not own.classes):
            theirs, frames = other.view.alone(), other.view.clock.frames_at(other.time_s)
            decisions.append(
                Decision(
                    evidence=theirs.evidence.at(frames), labels=np.where(frames < 0, UNLABELLED, theirs.labels[frames])
                )
            )
        if len(decisions) == 1:
            return decisions[0]
        role_of: dict[str, Role] = {}
        for own in decisions:
            for name, role in zip(own.evidence.names, own.evidence.roles, strict=True):
                role_of.setdefault(name, role)
        decisions = [own.among(role_of) for own in decisions]
        confidence = [own.evidence.confidence for own in decisions]
        labels, camera = fuse(self.smoother, [own.labels for own in decisions], confidence, list(role_of.values()))
        return Decision(
            evidence=replace(decisions[0].evidence, confidence=np.max(confidence, axis=0)), labels=labels, camera=camera
        )

    def _backed(self, evidence: Evidence) -> Evidence:
        for other in (own for own in self.others if own.classes):
            theirs = other.view.seen.at(other.view.clock.frames_at(other.time_s))
            rows = [row for row, name in enumerate(theirs.names) if name in other.classes]
            names, roles = [theirs.names[row] for row in rows], [theirs.roles[row] for row in rows]
            evidence = evidence.backed_by(replace(theirs, names=names, roles=roles, confidence=theirs.confidence[rows]))
        return evidence
