"""The main job: recordings in, finished cases out."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from casereel.cases import catalog, regroup
from casereel.cases.chapters import recording_order
from casereel.cases.files import RECORDING_SUFFIXES, File, find_files
from casereel.pipeline import phase_models, phasing, sheets, viewing
from casereel.pipeline.analyser import Analyser, Request
from casereel.pipeline.executor import Executor
from casereel.pipeline.intake import take_in
from casereel.pipeline.listener import Listener
from casereel.schema.errors import CasereelError
from casereel.store import garbage
from casereel.store.store import Store


def run(
    store: Store,
    paths: Sequence[Path],
    request: Request,
    executor: Executor,
    listener: Listener,
    *,
    case_per_folder: bool = False,
    once_grouped: Callable[[], None] = lambda: None,
) -> list[str]:
    """Returns the keys of the cases that the paths belong to. An input that fails goes to `listener.problem`."""
    if request.phasing and request.phasing.model and request.model:
        facts = phase_models.require(store, "phases", request.phasing.model)
        phasing.require_instruments(facts, request.model.card.classes)
    if request.profile and (model := request.model):
        request.profile.require_classes(model.card.classes, model.name)
        request.profile.rules(model.card.classes)
        viewing.require_fitted(store, request.profile)
    keys = add(store, paths, executor, listener, case_per_folder=case_per_folder, once_grouped=once_grouped)
    try:
        Analyser(store, request, executor, listener).analyse(keys)
    finally:
        with suppress(CasereelError):
            own = "key IN (SELECT value FROM json_each(?))"
            store.rows(f"UPDATE cases SET status = 'queued' WHERE status = 'running' AND {own}", json.dumps(keys))
    return keys


def add(
    store: Store,
    paths: Sequence[Path],
    executor: Executor,
    listener: Listener,
    *,
    case_per_folder: bool = False,
    once_grouped: Callable[[], None] = lambda: None,
) -> list[str]:
    """Make cases of the paths, and analyse nothing."""
    garbage.sweep(store, timeout_s=-1)  # or it could later remove what this writes
    recordings = take_in(store, _files(store, paths, executor, listener), executor, listener)
    if case_per_folder:
        _join_by_folder(store, recordings, listener)
    for file, recording_id in recordings.items():
        if note := catalog.namesake_note(store, recording_id, file.name, file.path):
            listener.note(note)
    once_grouped()
    sheets.apply_waiting(store, listener.problem)
    keys = list(dict.fromkeys(catalog.case_of_recording(store, own)["key"] for own in recordings.values()))
    for sentence in regroup.neighbours(store, set(keys)):
        listener.note(sentence)
    return keys


def _files(store: Store, paths: Sequence[Path], executor: Executor, listener: Listener) -> list[File]:
    found = find_files(paths, RECORDING_SUFFIXES)
    unreachable = executor.unreachable(store.objects, found.files)
    for problem in [*found.problems, *unreachable.values()]:
        listener.problem(problem)
    for note in found.notes:
        listener.note(note)
    return [file for file in found.files if file not in unreachable]


def _join_by_folder(store: Store, recordings: dict[File, str], listener: Listener) -> None:
    folders: dict[Path, list[str]] = {}
    placed = set()
    for file in sorted(recordings, key=lambda file: recording_order(file.name)):
        # A copy of one recording in two folders must not chain them into one case.
        if recordings[file] not in placed:
            placed.add(recordings[file])
            folders.setdefault(file.path.parent, []).append(recordings[file])
    for own in folders.values():
        for sentence in regroup.join_recordings(store, own):
            listener.note(sentence)
