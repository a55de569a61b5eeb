"""Bringing cases up to date with a model: what `run` does for its files, and the coordinator for its queue."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace

from casereel.cases import catalog
from casereel.pipeline import features, finish, phase_models, phasing, viewing
from casereel.pipeline.analysis import is_published, publish_bare
from casereel.pipeline.backend import Chooser, Wish, backbone_device
from casereel.pipeline.detection import Job, detect
from casereel.pipeline.executor import Executor
from casereel.pipeline.features import Extractor
from casereel.pipeline.listener import Listener
from casereel.pipeline.method import Backend, Method
from casereel.pipeline.models import Model
from casereel.pipeline.source import Source
from casereel.schema.errors import CasereelError, UsageError, about
from casereel.schema.profile import Profile
from casereel.schema.workflow import Phasing
from casereel.store.store import Store


@dataclass(frozen=True, kw_only=True)
class Request:
    model: Model | None = None  # without one, recordings keep any detections that they have
    profile: Profile | None = None
    phasing: Phasing | None = None  # without one, a case keeps its last
    every_frame: bool = False
    wish: Wish = field(default_factory=Wish)


@dataclass(kw_only=True, eq=False)
class _Case:
    row: sqlite3.Row
    method: Method | None = None
    analyses: dict[str, str] = field(default_factory=dict)  # by recording
    undetected: dict[Source, float] = field(default_factory=dict)  # recordings, and their durations
    backbone: str = ""
    undescribed: list[Source] = field(default_factory=list)  # those that lack its features
    jobs: set[Job] = field(default_factory=set)
    failed: bool = False


@dataclass(frozen=True)
class Analyser:
    store: Store
    request: Request
    executor: Executor
    listener: Listener

    def analyse(self, keys: Sequence[str]) -> None:
        cases = [case for key in keys if (case := self._survey(key))]
        self._tell_roles(cases)
        footage_s = {source: duration_s for case in cases for source, duration_s in case.undetected.items()}
        case_of: dict[Job, _Case] = {}
        chooser = None
        for case in cases:
            jobs = {}
            if case.undetected and case.method:
                chooser = chooser or Chooser(
                    store=self.store,
                    executor=self.executor,
                    listener=self.listener,
                    wish=self.request.wish,
                    method=case.method,
                    footage_s=footage_s,
                )
                jobs = {job.source: job for job in self._begin(case, case.method, chooser)}
            for source in case.undescribed:
                extractor = Extractor(backbone=case.backbone, device=backbone_device(self.executor, self.request.wish))
                jobs.setdefault(source, Job(source=source)).extractor = extractor
            case.jobs = set(jobs.values())
            case_of |= dict.fromkeys(jobs.values(), case)
            if jobs:
                change = "UPDATE cases SET status = 'running' WHERE key = ? AND status IN ('queued', 'failed')"
                self.store.rows(change, case.row["key"])
            else:
                self._finish(case)
        for job in detect(self.store, list(case_of), self.executor, self.listener) if case_of else ():
            (case := case_of[job]).jobs.remove(job)
            if job.error:
                case.failed = True
                self._fail(case.row, about(job.source.file.path, job.error), job.error)
            if not case.jobs and not case.failed:
                self._finish(case)

    def _survey(self, key: str) -> _Case | None:
        """Which of a case's recordings have the parts that are asked for, and which wait for them."""
        if not (row := catalog.case(self.store, key)):
            return None
        case, members = _Case(row=row), catalog.members(self.store, key)
        try:
            self._survey_detections(case, members)
            self._survey_features(case, members)
        except CasereelError as error:
            self._fail(row, about(row["case_id"], error), error)
            return None
        return case

    def _survey_detections(self, case: _Case, members: Sequence[sqlite3.Row]) -> None:
        model, profile = self.request.model, viewing.profile_of(case.row, self.request.profile)
        if not model:
            for member in (own for own in members if not own["error"]):
                case.analyses[member["id"]] = member["analysis"] or publish_bare(
                    self.store, Source.of(self.store, member)
                )
            return
        try:
            profile.require_classes(model.card.classes, model.name)
            viewing.require_fitted(self.store, profile)
        except UsageError as error:
            raise UsageError(f"{error} Case {case.row['case_id']} last used that profile: give --profile.") from None
        case.method = replace(model.method(profile), every_frame=self.request.every_frame)
        for member in members:
            if self._suits(member, case.method):
                case.analyses[member["id"]] = member["analysis"]
            elif not member["error"]:
                case.undetected[Source.of(self.store, member)] = member["duration_s"]

    def _survey_features(self, case: _Case, members: Sequence[sqlite3.Row]) -> None:
        if not (name := (self.request.phasing or phasing.of_case(case.row)).model):
            return
        model, detector = phase_models.require(self.store, "phases", name), self.request.model
        kept = viewing.classes_of(viewing.analyses_of(self.store, members, {}).values())
        phasing.require_instruments(model, detector.card.classes if detector else kept)
        case.backbone = model["backbone"]
        case.undescribed = [
            Source.of(self.store, own) for own in features.lacking(self.store.objects, members, case.backbone)
        ]

    def _suits(self, member: sqlite3.Row, method: Method) -> bool:
        last = self.store.row("SELECT * FROM analyses WHERE key = ?", member["analysis"])
        if not last or not last["model_id"]:
            return False
        backend = Backend(engine=last["engine"], device=last["device"], precision=last["precision"])
        return self.request.wish.allows(backend) and replace(method, backend=backend).key(member["id"]) == last["key"]

    def _begin(self, case: _Case, method: Method, chooser: Chooser) -> list[Job]:
        model = self.request.model
        assert model
        begun = json.loads(case.row["begun"] or "{}")
        backend, check = chooser.choose(Backend(**begun["backend"]) if begun.get("model_id") == model.id else None)
        method = replace(method, backend=backend)
        self.store.rows("UPDATE cases SET begun = ? WHERE key = ?", json.dumps(asdict(method)), case.row["key"])
        facts: dict[str, object] = {
            "model": model.name,
            "classes": json.dumps(model.card.classes),
            "precision_check": check,
        }
        case.analyses |= {source.recording_id: method.key(source.recording_id) for source in case.undetected}
        waiting = (own for own in case.undetected if not is_published(self.store, case.analyses[own.recording_id]))
        return [Job(source=source, method=method, facts=facts) for source in waiting]

    def _finish(self, case: _Case) -> None:
        try:
            if model := self.request.model:
                for key in case.analyses.values():  # the same weights may have come under another name
                    self.store.rows("UPDATE analyses SET model = ?1 WHERE key = ?2 AND model != ?1", model.name, key)
            if self.request.phasing:
                phasing.keep(self.store, case.row["key"], self.request.phasing, self.listener.note)
            finish.finish_case(self.store, case.row["key"], self.request.profile, case.analyses)
        except CasereelError as error:
            self._fail(case.row, about(case.row["case_id"], error), error)
        else:
            finish.tell_losses(self.store, case.row["key"], self.listener)

    def _fail(self, row: sqlite3.Row, message: str, cause: CasereelError) -> None:
        self.listener.case_failed(message, cause)
        with suppress(CasereelError):  # the store itself may be what failed
            finish.fail_case(self.store, row["key"], message)

    def _tell_roles(self, cases: Sequence[_Case]) -> None:
        profiles = {(profile := viewing.profile_of(case.row, self.request.profile)).name: profile for case in cases}
        if model := self.request.model:
            for profile in profiles.values():
                self.listener.note(profile.describe_roles(model.card.classes))
