"""Cases whose phases people have reviewed, as videos to learn from."""

import sqlite3
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from casereel.cases import catalog, corrections
from casereel.phases.model import Video
from casereel.pipeline import features, phasing, viewing
from casereel.pipeline.backend import Wish, backbone_device
from casereel.pipeline.detection import Job, detect
from casereel.pipeline.executor import Executor
from casereel.pipeline.listener import Listener
from casereel.pipeline.source import Source
from casereel.schema import defaults
from casereel.schema.boxes import Floats, Ints
from casereel.schema.errors import CasereelError, UsageError, about
from casereel.schema.names import content_key
from casereel.schema.workflow import LEVELS, Level, Workflow
from casereel.store.store import Store
from casereel.timeline.clock import Clock
from casereel.timeline.phases import Track


@dataclass(frozen=True, kw_only=True)
class Reviewed:
    store: Store
    workflow: Workflow
    cases: list[sqlite3.Row]

    @classmethod
    def of(cls, store: Store, case_ids: Sequence[str], workflow: Workflow | None) -> Reviewed:
        """Those named, or all that have this workflow's phases."""
        cases = store.rows(
            """SELECT DISTINCT cases.* FROM corrections JOIN recordings ON recordings.id = recording
               JOIN cases ON key = case_key WHERE is_reviewed AND NOT is_undone AND level = 'phase' AND label != ?
               AND phasing NOT NULL AND status != 'camera' ORDER BY case_id""",
            defaults.UNLABELLED,
        )
        own = {case["key"]: phasing.of_case(case).workflow or Workflow(phases=["none"]) for case in cases}
        own = {key: one for key, one in own.items() if corrections.of_case(store, key, "phase", one.phases)}
        if workflow:
            own = {key: one for key, one in own.items() if one.kind == workflow.kind}
        named = {catalog.case_named(store, name)["key"]: name for name in case_ids}
        if bare := [name for key, name in named.items() if key not in own]:
            raise UsageError(f"{bare[0]}: it has no reviewed phase{' of that workflow' * bool(workflow)}.")
        if not (cases := [case for case in cases if case["key"] in (named or own)]):
            raise UsageError("No case has reviewed phases to learn from. Use `import phases`, or the case page.")
        if len(kinds := {own[case["key"]].kind: case["case_id"] for case in cases}) > 1:
            raise UsageError(f"{' and '.join(list(kinds.values())[:2])} have different phases. Give --workflow.")
        fullest = max((own[case["key"]] for case in cases), key=lambda one: (len(one.steps), len(one.procedures)))
        return cls(store=store, workflow=workflow or fullest, cases=cases)

    def marks_of(self, case: sqlite3.Row) -> set[str]:
        """By which a model remembers what it has seen. They outlast regrouping, and name nothing once it is erased."""
        return {
            content_key(self.store.setting("secret"), own["id"]) for own in catalog.members(self.store, case["key"])
        }

    def held_out(self, case_ids: Sequence[str] | None, seen: Collection[str], model: str) -> list[sqlite3.Row]:
        """Those named, or a fifth. None of them is one that `model` has `seen`."""
        unseen = [case for case in self.cases if self.marks_of(case).isdisjoint(seen)]
        if case_ids is None:
            unseen.sort(key=lambda case: min(own["id"] for own in catalog.members(self.store, case["key"])))
            return unseen[: round(defaults.HELD_OUT_SHARE * len(self.cases))]
        named = [catalog.case_named(self.store, name) for name in dict.fromkeys(case_ids)]
        for case in named:
            if case not in self.cases:
                raise UsageError(f"{case['case_id']}: it has no reviewed phases to test on.")
            if case not in unseen:
                raise UsageError(
                    f"{case['case_id']}: {model} was tuned on it, so it would be on both sides of the split."
                )
        return named

    def labels_at(self, case: sqlite3.Row, level: Level, times_s: Floats) -> Ints:
        """-1 where nobody has vouched for one of the workflow's."""
        names = self.workflow.names(level)
        clock = Clock(start_s=times_s, end_s=times_s, after_loss=np.zeros(len(times_s), bool))
        found = Track(
            names=names, corrections=corrections.of_case(self.store, case["key"], level, names) if names else ()
        ).on(clock)
        return np.where(found.is_reviewed, found.labels, -1)

    def instruments(self) -> list[str]:
        """The classes of the detector that analysed them all."""
        models = {}
        for case in self.cases:
            members = catalog.members(self.store, case["key"])
            analyses = viewing.analyses_of(self.store, members, {})
            if len(analyses) < sum(not own["error"] for own in members) or not viewing.classes_of(analyses.values()):
                raise UsageError(
                    f"{case['case_id']}: it has no detections. Use `run --model`, or leave out --instruments."
                )
            models[next(iter(analyses.values()))["model_id"]] = case["case_id"]
        if len(models) > 1:
            raise UsageError(f"{' and '.join(list(models.values())[:2])} were analysed with different detectors.")
        return viewing.classes_of(analyses.values())

    def videos(
        self, backbone: str, instruments: Sequence[str], executor: Executor, wish: Wish, listener: Listener
    ) -> list[Video]:
        """Features that are missing are computed, and kept."""
        store, videos = self.store, []
        members = [catalog.members(store, case["key"]) for case in self.cases]
        if lacking := [
            Source.of(store, row) for own in members for row in features.lacking(store.objects, own, backbone)
        ]:
            extractor = features.Extractor(backbone=backbone, device=backbone_device(executor, wish))
            for job in detect(store, [Job(source=own, extractor=extractor) for own in lacking], executor, listener):
                if job.error:
                    raise CasereelError(about(job.source.file.path, job.error))
        for case, own in zip(self.cases, members, strict=True):
            video = phasing.video_of(store, case, viewing.analyses_of(store, own, {}), backbone, instruments)
            times_s = np.arange(len(video.features), dtype=float) + 0.001
            labels = {level: self.labels_at(case, level, times_s) for level in LEVELS}
            if labels["phase"].max(initial=-1) < 0:
                raise CasereelError(f"{case['case_id']}: no second of it has both a picture and a reviewed phase.")
            videos.append(replace(video, labels={level: one for level, one in labels.items() if one.max() >= 0}))
        return videos
