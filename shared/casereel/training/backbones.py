"""Bringing a backbone into the store, and fine-tuning one on reviewed phases."""

import io
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np

from casereel.cases import catalog
from casereel.pipeline import phase_models
from casereel.pipeline.backend import Wish, backbone_device
from casereel.pipeline.executor import Executor, remote
from casereel.pipeline.listener import Listener
from casereel.pipeline.local import LocalPool
from casereel.pipeline.reviewed import Reviewed
from casereel.pipeline.source import Source
from casereel.schema import defaults
from casereel.schema.errors import CasereelError, UsageError, about
from casereel.schema.names import content_key
from casereel.schema.readable import read_within
from casereel.store import keys
from casereel.store.store import Store
from casereel.training.progress import epoch_folder, epochs_done

_FILES = ("config.json", "model.safetensors")
_FRAMES_A_TASK = 50
_task = partial(remote, "casereel.training.backbone_tasks")


def add(store: Store, folder: Path, stem: str, listener: Listener, who: str) -> str:
    """`folder` is as Hugging Face has it."""
    contents: list[bytes] = []
    for path in (folder / name for name in _FILES):
        if not path.is_file():
            raise UsageError(f"{folder}: it has no {path.name}. Give a folder with {' and '.join(_FILES)}.")
        contents.append(
            read_within(path, defaults.MAX_MODEL_BYTES if contents else defaults.MAX_PROFILE_BYTES, UsageError)
        )
    with LocalPool(1) as pool:  # a process of its own, so that torch does not stay in memory
        return _keep(store, stem, contents, {"seen": [], "cases": 0}, str(folder), pool, listener, who)


def tune(
    reviewed: Reviewed,
    start: Mapping[str, Any],
    executor: Executor,
    listener: Listener,
    *,
    stem: str,
    tested: Sequence[str] | None,
    settings: Mapping[str, int],
    wish: Wish,
    who: str,
) -> str:
    """Its last blocks learn to tell phases apart in single frames. The same call resumes after its last epoch."""
    store, objects = reviewed.store, reviewed.store.objects
    phase_models.require_stem(stem)
    held = reviewed.held_out(tested, start["seen"], start["name"])
    if not (cases := [case for case in reviewed.cases if case not in held]):
        raise UsageError("Every reviewed case is held out, so none is left to learn from.")
    listener.note(
        f"Held out, so that a phase model can be scored: {', '.join(own['case_id'] for own in held) or 'none'}."
    )
    drawn, device = _draw(reviewed, cases, settings), backbone_device(executor, wish)
    folder = keys.training(content_key(start["name"], settings, {one.recording_id: own for one, own in drawn.items()}))
    if not objects.exists(key := f"{folder}/frames"):
        objects.put(key, _pictures(drawn, executor, listener))
    listener.begin(f"Fine-tuning on {'the CPU' if device == 'cpu' else 'the GPU'}", settings["epochs"])
    listener.advance(done := epochs_done(objects, folder))
    for epoch in range(done, settings["epochs"]):
        task = _task("learn_epoch", objects, folder, start["name"], epoch, dict(settings), device)
        if isinstance(loss := executor.submit_wide(task, gpu=device != "cpu").result(), CasereelError):
            raise CasereelError(about("Fine-tuning", loss))
        listener.note(f"Epoch {epoch + 1} of {settings['epochs']}: loss {loss:.3f}.")
        listener.advance(1)
    last = f"{epoch_folder(folder, settings['epochs'])}/state.pt"
    contents = [
        objects.get(keys.backbone(start["name"], _FILES[0])),
        executor.call(_task("tuned", objects, start["name"], last)),
    ]
    seen = sorted({*start["seen"], *(mark for case in cases for mark in reviewed.marks_of(case))})
    name = _keep(store, stem, contents, {"seen": seen, "cases": len(cases)}, stem, executor, listener, who)
    objects.remove_folder(folder)
    return name


def _keep(
    store: Store,
    stem: str,
    contents: Sequence[bytes],
    facts: Mapping[str, Any],
    shown: str,
    executor: Executor,
    listener: Listener,
    who: str,
) -> str:
    name = phase_models.name_for(stem, b"".join(contents))
    with store.lock(name):
        if not phase_models.find(store, "backbone", name):
            listener.begin(f"Converting {stem}, once for this store")
            try:
                for file, content in zip(_FILES, contents, strict=True):
                    store.objects.put(keys.backbone(name, file), content)
                facts = {**facts, "width": executor.call(_task("convert", store.objects, name, shown))}
            except CasereelError as error:
                store.objects.remove_folder(keys.model(name))
                raise type(error)(about(shown, error)) from None
            phase_models.register(store, name, "backbone", facts, who)
    return name


def _draw(reviewed: Reviewed, cases: Sequence[Any], settings: Mapping[str, int]) -> dict[Source, dict[int, int]]:
    """Frames and their phases, no two in one second. Short phases get more than their share."""
    sources, rows = list[Source](), []
    for case in cases:
        offsets_s = catalog.offsets_s(reviewed.store, case["key"])
        for member in (own for own in catalog.members(reviewed.store, case["key"]) if not own["error"]):
            index = (source := Source.of(reviewed.store, member)).load_index()
            frames = np.unique(index.start_s.astype(int), return_index=True)[1]
            labels = reviewed.labels_at(case, "phase", index.start_s[frames] + offsets_s[member["id"]])
            rows.append(np.column_stack([np.full(len(frames), len(sources)), frames, labels])[labels >= 0])
            sources.append(source)
    table = np.vstack(rows)
    if len(np.unique(table[:, 2])) < 2:
        raise UsageError("Fine-tuning takes reviewed stretches of at least two phases.")
    odds = np.bincount(table[:, 2])[table[:, 2]] ** -0.5
    random = np.random.default_rng(settings["seed"])
    chosen = random.choice(len(table), min(settings["frames"], len(table)), replace=False, p=odds / odds.sum())
    drawn: dict[Source, dict[int, int]] = {}
    for source_at, frame, label in table[np.sort(chosen)].tolist():
        drawn.setdefault(sources[source_at], {})[frame] = label
    return drawn


def _pictures(drawn: Mapping[Source, Mapping[int, int]], executor: Executor, listener: Listener) -> bytes:
    parts = [(source, frames) for source, own in drawn.items() for frames in batched(own, _FRAMES_A_TASK, strict=False)]
    listener.begin("Reading frames", len(parts))
    found: dict[int, list[tuple[int, bytes]]] = {}
    for at, outcome in executor.stream((at, _task("pictures", *part)) for at, part in enumerate(parts)):
        if isinstance(outcome, CasereelError):
            raise CasereelError(about(parts[at][0].file.path, outcome))
        found[at] = [(drawn[parts[at][0]][frame], content) for frame, content in outcome]
        listener.advance(1)
    labels, contents = zip(*(pair for at in sorted(found) for pair in found[at]), strict=True)
    ends = np.cumsum(list(map(len, contents)))
    np.savez(packed := io.BytesIO(), labels=labels, ends=ends, jpegs=np.frombuffer(b"".join(contents), np.uint8))
    return packed.getvalue()
