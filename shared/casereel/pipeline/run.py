"""The main job: recordings in, finished cases out."""

import json
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from casereel.cases import catalog, register, regroup
from casereel.cases.chapters import recording_order
from casereel.cases.files import RECORDING_SUFFIXES, File, find_files
from casereel.pipeline import finish
from casereel.pipeline.analysis import is_published
from casereel.pipeline.backend import Chooser, Wish
from casereel.pipeline.detection import Job, detect
from casereel.pipeline.executor import Executor
from casereel.pipeline.intake import take_in
from casereel.pipeline.listener import Listener
from casereel.pipeline.method import Backend, Method
from casereel.pipeline.models import Model
from casereel.pipeline.source import Source
from casereel.schema.errors import CasereelError, UsageError, about
from casereel.schema.profile import Profile
from casereel.store.store import Store


@dataclass(frozen=True, kw_only=True)
class Request:
    paths: Sequence[Path]
    model: Model
    profile: Profile | None = None
    case_per_folder: bool = False
    every_frame: bool = False
    wish: Wish = field(default_factory=Wish)


@dataclass(kw_only=True, eq=False)
class _Case:
    row: sqlite3.Row
    method: Method
    analyses: dict[str, str] = field(default_factory=dict)  # by recording
    waiting: dict[Source, float] = field(default_factory=dict)  # recordings to analyse, and their durations
    failed: bool = False


def run(store: Store, request: Request, executor: Executor, listener: Listener) -> list[str]:
    """Returns the keys of the cases that the paths belong to. An input that fails goes to `listener.problem`."""
    model = request.model
    if request.profile:
        request.profile.require_classes(model.card.classes, model.name)
        request.profile.rules(model.card.classes)
    recordings = take_in(store, _files(store, request.paths, executor, listener), executor, listener)
    if request.case_per_folder:
        _join_by_folder(store, recordings)
    keys = list(dict.fromkeys(catalog.case_of_recording(store, own)["key"] for own in recordings.values()))
    try:
        _Run(store, request, executor, listener).analyse(keys)
    finally:
        with suppress(CasereelError):
            own = "key IN (SELECT value FROM json_each(?))"
            store.rows(f"UPDATE cases SET status = 'queued' WHERE status = 'running' AND {own}", json.dumps(keys))
    for sentence in regroup.neighbours(store, set(keys)):
        listener.note(sentence)
    return keys


def _files(store: Store, paths: Sequence[Path], executor: Executor, listener: Listener) -> list[File]:
    found = find_files(paths, RECORDING_SUFFIXES)
    unreachable = executor.unreachable(store.objects, found.files)
    for problem in [*found.problems, *unreachable.values()]:
        listener.problem(problem)
    if found.passed_over:
        kinds = ", ".join(sorted({path.suffix.lower() or "no extension" for path in found.passed_over}))
        listener.note(f"Passed over {len(found.passed_over)} that are not recordings: {kinds}.")
    return [file for file in found.files if file not in unreachable]


def _join_by_folder(store: Store, recordings: dict[File, str]) -> None:
    folders: dict[Path, list[str]] = {}
    placed = set()
    for file in sorted(recordings, key=lambda file: recording_order(file.name)):
        # A copy of one recording in two folders must not chain them into one case.
        if recordings[file] not in placed:
            placed.add(recordings[file])
            folders.setdefault(file.path.parent, []).append(recordings[file])
    for own in folders.values():
        with store.transaction():
            keys = list(dict.fromkeys(catalog.case_of_recording(store, one)["key"] for one in own))
            if len(keys) > 1:
                members = [member for key in keys for member in catalog.members(store, key)]
                members.sort(key=lambda member: recording_order(member["name"]))
                regroup.join(store, keys, [member["id"] for member in members])


@dataclass(frozen=True)
class _Run:
    store: Store
    request: Request
    executor: Executor
    listener: Listener

    def analyse(self, keys: Sequence[str]) -> None:
        cases = [case for key in keys if (case := self._survey(key))]
        self._tell_roles(cases)
        waiting = {source: duration_s for case in cases for source, duration_s in case.waiting.items()}
        case_of: dict[Job, _Case] = {}
        chooser = None
        for case in cases:
            if case.waiting:
                chooser = chooser or Chooser(
                    store=self.store,
                    executor=self.executor,
                    listener=self.listener,
                    wish=self.request.wish,
                    method=case.method,
                    footage_s=waiting,
                )
                case_of |= dict.fromkeys(self._begin(case, chooser), case)
            if not case.waiting:
                self._finish(case)
        if not case_of:
            return
        for job in detect(self.store, list(case_of), self.executor, self.listener):
            case = case_of[job]
            del case.waiting[job.source]
            if job.error:
                case.failed = True
                self._fail(case.row, about(job.source.file.path, job.error))
            if not case.waiting and not case.failed:
                self._finish(case)

    def _survey(self, key: str) -> _Case | None:
        """Which of a case's recordings have the analysis that is asked for, and which wait for it."""
        if not (row := catalog.case(self.store, key)):
            return None
        model, profile = self.request.model, finish.profile_of(row, self.request.profile)
        imgsz = profile.detect.imgsz or model.card.imgsz
        case = _Case(row=row, method=Method(model_id=model.id, imgsz=imgsz, every_frame=self.request.every_frame))
        try:
            profile.require_classes(model.card.classes, model.name)
            for member in catalog.members(self.store, key):
                if self._suits(member, case.method):
                    case.analyses[member["id"]] = member["analysis"]
                elif not member["error"]:
                    file = register.last_seen(self.store, member)
                    source = Source(objects=self.store.objects, recording_id=member["id"], file=file)
                    case.waiting[source] = member["duration_s"]
        except UsageError as error:
            self._fail(row, f"{error} Case {row['case_id']} last used that profile: give --profile.")
        except CasereelError as error:
            self._fail(row, str(error))
        else:
            return case
        return None

    def _suits(self, member: sqlite3.Row, method: Method) -> bool:
        last = self.store.row("SELECT * FROM analyses WHERE key = ?", member["analysis"])
        if not last or not last["model_id"]:
            return False
        backend = Backend(engine=last["engine"], device=last["device"], precision=last["precision"])
        return self.request.wish.allows(backend) and replace(method, backend=backend).key(member["id"]) == last["key"]

    def _begin(self, case: _Case, chooser: Chooser) -> list[Job]:
        model = self.request.model
        begun = json.loads(case.row["begun"] or "{}")
        backend, check = chooser.choose(Backend(**begun["backend"]) if begun.get("model_id") == model.id else None)
        method = replace(case.method, backend=backend)
        self.store.rows(
            "UPDATE cases SET begun = ?, status = iif(status IN ('done', 'partial'), status, 'running') WHERE key = ?",
            *(json.dumps(asdict(method)), case.row["key"]),
        )
        facts: dict[str, object] = {
            "model": model.name,
            "classes": json.dumps(model.card.classes),
            "precision_check": check,
        }
        for source in list(case.waiting):
            case.analyses[source.recording_id] = method.key(source.recording_id)
            if is_published(self.store, case.analyses[source.recording_id]):
                del case.waiting[source]
        return [Job(source=source, method=method, facts=facts) for source in case.waiting]

    def _finish(self, case: _Case) -> None:
        try:
            finish.finish_case(self.store, case.row["key"], self.request.profile, case.analyses)
        except CasereelError as error:
            self._fail(case.row, about(case.row["case_id"], error))
        else:
            finish.tell_losses(self.store, case.row["key"], self.listener)

    def _fail(self, row: sqlite3.Row, message: str) -> None:
        self.listener.problem(message)
        with suppress(CasereelError):  # the store itself may be what failed
            finish.fail_case(self.store, row["key"], message)

    def _tell_roles(self, cases: Sequence[_Case]) -> None:
        profiles = {(profile := finish.profile_of(case.row, self.request.profile)).name: profile for case in cases}
        for profile in profiles.values():
            self.listener.note(profile.describe_roles(self.request.model.card.classes))
