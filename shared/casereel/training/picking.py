"""A round's new frames: a shortlist from each case, a look at each of those, and then the choice."""

import math
import sqlite3
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

import numpy as np

from casereel.labels import choosing, likeness
from casereel.labels.choosing import Evidence, Labelled, Shortlist
from casereel.labels.sets import LabelSet
from casereel.pipeline.executor import Executor, Task, remote
from casereel.pipeline.listener import Listener
from casereel.pipeline.models import Model
from casereel.pipeline.source import Source
from casereel.schema.boxes import Floats
from casereel.schema.errors import CasereelError, Outage, about
from casereel.schema.names import plain
from casereel.schema.profile import Profile
from casereel.schema.spans import Span
from casereel.store.store import Store
from casereel.training.candidates import Candidate, Footage, labelling

_SHORTLIST_TIMES, _SHORTLIST_LEAST = 3, 240
_FRAMES_A_TASK = 20
_GAP_S, _GAP_SHARE = 30, 0.05  # between a case's training frames and its held-out end


@dataclass(frozen=True, kw_only=True)
class Picker:
    store: Store
    labels: LabelSet
    model: Model | None
    profile: Profile
    rng: np.random.Generator
    executor: Executor
    listener: Listener

    def for_testing(self, cases: Sequence[sqlite3.Row], count: int) -> list[Candidate]:
        """At random, so that scores hold for the footage as it is."""
        held = self.labels.held_out
        return self._at_random(
            [(case, Span(held[case["case_id"]])) for case in cases if case["case_id"] in held], count
        )

    def for_training(self, cases: Sequence[sqlite3.Row], count: int, *, is_random: bool) -> list[tuple[Candidate, str]]:
        spans = []
        for case in cases:
            if (from_s := self.labels.held_out.get(case["case_id"], math.inf)) > 0:
                spans.append((case, Span(None, from_s - min(_GAP_S, _GAP_SHARE * from_s))))
        if not count or not spans:
            return []
        if is_random:
            return [(own, "random") for own in self._looked_at(self._at_random(spans, count))[0]]
        # Of many cases, those with fewest labels and least coverage are likeliest to be looked at.
        have = Counter(frame.image.case for frame in self.labels.frames)
        weights = [(case["unlabelled_pct"] or 25) / (1 + have[case["case_id"]]) ** 2 for case, _ in spans]
        spans = [spans[at] for at in choosing.drawn(np.array(weights), count, self.rng)]
        each = math.ceil(max(_SHORTLIST_TIMES * count, _SHORTLIST_LEAST) / len(spans))
        self.listener.begin("Searching the cases", len(spans))
        model_id = self.model.id if self.model else None
        listed = [own for footage in self._footage(spans) for own in footage.shortlist(each, self.rng, model_id)]
        seen, thumbnails, sharpness = self._looked_at(listed)
        names = [case["case_id"] for case, _ in spans]
        numbers = {name: place for place, name in enumerate(names)}
        of_case, evidence = np.array([numbers[own.case] for own in seen], np.int64), self._evidence(seen)
        # Where no stored result tells a case's coverage, the shortlist does.
        unlabelled = np.bincount(of_case, evidence.is_unlabelled if evidence else None, len(names))
        guessed = 100 * unlabelled / np.bincount(of_case, None, len(names)).clip(1)
        stored = np.array([own["unlabelled_pct"] for own, _ in spans], float)
        labelled = Labelled(
            looks=likeness.looks(frame.thumbnail for frame in self.labels.frames),
            by_case=np.array([have[name] for name in names]),
            by_class=self._examples(),
            unlabelled_pct=np.where(np.isnan(stored), guessed, stored),
        )
        pool = Shortlist(
            case=of_case, looks=likeness.looks(thumbnails), sharpness=np.array(sharpness), evidence=evidence
        )
        return [(seen[at], why) for at, why in choosing.choose(pool, labelled, count, self.rng)]

    def each(
        self, candidates: Sequence[Candidate], activity: str, task: Callable[[Source, Sequence[Candidate]], Task[Any]]
    ) -> Iterator[tuple[dict[int, Candidate], Any]]:
        """Run a task for each few candidates of a recording. Outcomes come in the candidates' order."""
        by_source = defaultdict[Source, list[Candidate]](list)
        for candidate in sorted(candidates, key=lambda own: (own.source.recording_id, own.frame)):
            by_source[candidate.source].append(candidate)
        parts = [part for own in by_source.values() for part in batched(own, _FRAMES_A_TASK, strict=False)]
        self.listener.begin(activity, len(candidates))
        outcomes = {}
        for at, outcome in self.executor.stream((at, task(part[0].source, part)) for at, part in enumerate(parts)):
            self.listener.advance(len(parts[at]))
            if isinstance(outcome, Outage):
                raise outcome
            if not isinstance(outcome, CasereelError):
                outcomes[at] = outcome
            elif (problem := about(parts[at][0].source.file.path, outcome)) not in self.listener.problems:
                self.listener.problem(problem)
        return (({own.frame: own for own in parts[at]}, outcomes[at]) for at in sorted(outcomes))

    def _at_random(self, spans: Sequence[tuple[sqlite3.Row, Span]], count: int) -> list[Candidate]:
        """Each case gives as many."""
        found: list[Candidate] = []
        for turn, at in enumerate(self.rng.permutation(len(spans))[:count].tolist()):
            wanted = len(range(turn, count, len(spans)))
            found += [own for footage in self._footage([spans[at]]) for own in footage.at_random(wanted, self.rng)]
        return found

    def _footage(self, spans: Sequence[tuple[sqlite3.Row, Span]]) -> Iterator[Footage]:
        for case, span in spans:
            try:
                yield Footage(self.store, case, self.labels, span)
            except Outage:
                raise
            except CasereelError as error:
                self.listener.problem(about(case["case_id"], error))
            self.listener.advance(1)

    def _looked_at(self, candidates: Sequence[Candidate]) -> tuple[list[Candidate], list[bytes], list[float]]:
        def task(source: Source, part: Sequence[Candidate]) -> Task[Any]:
            method = self.model.method(self.profile) if self.model and not all(own.boxes for own in part) else None
            return remote("casereel.training.tasks", "glance", source, [own.frame for own in part], method)

        seen, thumbnails, sharpnesses = [], [], []
        for part, glances in self.each(candidates, "Looking at frames", task):
            for frame, thumbnail, sharpness, boxes in glances:
                seen.append(replace(part[frame], boxes=boxes or part[frame].boxes))
                thumbnails.append(thumbnail)
                sharpnesses.append(sharpness)
        return seen, thumbnails, sharpnesses

    def _evidence(self, seen: Sequence[Candidate]) -> Evidence | None:
        if not self.model or not seen:
            return None
        boxes = [own.boxes for own in seen if own.boxes]
        frame = np.repeat(np.arange(len(seen)), [len(own.confidence) for own in boxes])
        label, confidence, xyxy = (
            np.concatenate([getattr(own, name) for own in boxes]) for name in ("class_index", "confidence", "xyxy")
        )
        ours = np.isfinite(self._examples())[label]
        thresholds = labelling(self.profile, self.model.card.classes)
        return Evidence.of(len(seen), frame[ours], label[ours], confidence[ours], xyxy[ours], thresholds)

    def _examples(self) -> Floats:
        """How many the set has to train on, of each of the model's classes."""
        frames = (frame for frame in self.labels.frames if not frame.is_held_out)
        counts = Counter(plain(shape.label) for frame in frames for shape in frame.image.shapes)
        ours = set(map(plain, self.labels.schema.classes))
        classes = map(plain, self.model.card.classes if self.model else ())
        return np.array([counts[name] if name in ours else np.inf for name in classes], float)
