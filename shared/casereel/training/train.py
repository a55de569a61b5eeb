"""Training a label set's next model: check, split, fit, score and register."""

import json
import tempfile
from concurrent.futures import wait
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from casereel.cases.files import File
from casereel.evaluate import comparison
from casereel.labels import checks
from casereel.labels.schema import Schema
from casereel.labels.sets import LabelSet
from casereel.labels.splits import Split, split
from casereel.pipeline.backend import has_gpu
from casereel.pipeline.executor import Executor, remote
from casereel.pipeline.listener import Listener
from casereel.pipeline.models import Model, add_model, stored_model
from casereel.schema import defaults
from casereel.schema.errors import CasereelError, UsageError, about, naming
from casereel.schema.names import plain, require_name
from casereel.schema.profile import Profile
from casereel.store import garbage, keys
from casereel.store.store import Store
from casereel.training import registry
from casereel.training.plan import Plan, Settings, make_plan, one_sided
from casereel.training.predicting import predict
from casereel.training.progress import epochs_done, result_key

_FINDINGS_SHOWN = 8
_REFINING_FRAMES = 500


@dataclass(frozen=True, kw_only=True)
class Request:
    """What is not given is as in the set's last training."""

    start: Model | None = None
    scratch: str | None = None  # an architecture
    name: str | None = None
    task: str | None = None
    imgsz: int | None = None
    epochs: int | None = None
    batch: int | None = None
    seed: int = 0
    validation_share: float | None = None
    device: str = "auto"
    profile: Profile | None = None  # for its preprocessing


def train(
    store: Store, labels: LabelSet, request: Request, executor: Executor, listener: Listener, who: str
) -> tuple[Model, dict[str, Any]]:
    """The same labels and settings resume their training, or give its model again."""
    settings = _settings(store, labels, request)
    parts = split(labels, keypoints=settings.task == "pose", seed=request.seed, share=request.validation_share)
    start = stored_model(store, settings.start_id, settings.start) if settings.start_id else None
    knows_all = bool(start and _knows_all(start, labels.schema, settings.task))
    settings = replace(settings, is_refining=knows_all and len(parts.train) < _REFINING_FRAMES)
    _tell(store, labels, parts, settings, listener)
    plan = make_plan(settings, labels.schema, parts.train)
    folder = keys.training(plan.key)
    with store.lock(f"train-{plan.key}", timeout_s=0, busy="The same training is running already."):
        garbage.sweep(store, timeout_s=-1)
        if done := store.row("SELECT model_id, name FROM trainings WHERE key = ?", plan.key):
            listener.note(f"{done['name']} was trained on these labels with these settings.")
            model = stored_model(store, *done)
        else:
            name = registry.free_name(store, require_name(request.name or f"{labels.name}-v{labels.version}", "model"))
            _fit(store, plan, request.device, executor, listener)
            with tempfile.TemporaryDirectory() as scratch, naming("a temporary file"):
                (path := Path(scratch, f"{name}.pt")).write_bytes(store.objects.get(result_key(folder)))
                model = replace(add_model(store, File.at(path), listener), name=name)
        scores = _scores(store, model, labels, parts, executor, listener)
        if start and knows_all and scores["scored_on"]:
            scores["start_ap50"] = _scores(store, start, labels, parts, executor, listener)["ap50"]
            if (scores["ap50"] or 0) < (scores["start_ap50"] or 0):
                listener.note(
                    f"{start.name} itself has the higher AP50: {scores['start_ap50']:.3f}. Label more frames."
                )
        details = asdict(settings) | {"train_frames": len(parts.train), "flips": bool(plan.mirrors)}
        facts = {"key": plan.key, "start_id": settings.start_id, "settings": details, "scores": scores}
        registry.register(store, model, labels, parts.train, facts, who)
        store.objects.remove_folder(folder)
    return model, {"model": model.name, "labels_version": labels.version, "train_frames": len(parts.train)} | scores


def _knows_all(start: Model, schema: Schema, task: str) -> bool:
    has_points = task == "detect" or start.card.keypoint_count == schema.keypoint_count
    return has_points and set(map(plain, schema.classes)) <= set(map(plain, start.card.classes))


def _settings(store: Store, labels: LabelSet, request: Request) -> Settings:
    row = store.row("SELECT settings FROM trainings WHERE label_set = ? ORDER BY id DESC", labels.name)
    last = json.loads(row[0]) if row else {}
    if request.start or request.scratch:
        start, start_id = (request.start.name, request.start.id) if request.start else (request.scratch, None)
    elif last:
        start, start_id = last["start"], last["start_id"]
    else:
        weights = "yolov8n-pose" if labels.has_keypoints else "yolov8n"
        raise UsageError(
            f"Give weights to start from: `casereel model fetch {weights}`, and then --from {weights}.pt. "
            "--scratch starts from nothing, which takes thousands of labelled frames."
        )
    if request.task == "pose" and not labels.has_keypoints:
        raise UsageError(f"--task pose: the label set {labels.name} has no keypoints.")
    return Settings(
        task=request.task or ("pose" if labels.has_keypoints else "detect"),
        start=str(start),
        start_id=start_id,
        imgsz=-(-(request.imgsz or last.get("imgsz", defaults.IMGSZ)) // 32) * 32,
        epochs=request.epochs or last.get("epochs", defaults.EPOCHS),
        batch=request.batch or last.get("batch", defaults.BATCH),
        seed=request.seed,
        preprocess=request.profile.preprocess.over("") if request.profile else last.get("preprocess", ""),
    )


def _tell(store: Store, labels: LabelSet, parts: Split, settings: Settings, listener: Listener) -> None:
    waiting = sum(not frame.is_unused for frame in labels.frames) - len(labels.ready(keypoints=settings.task == "pose"))
    advice = f"{waiting} frames are not checked for every class, and are left out. `casereel labels next` exports them."
    if not any(frame.image.shapes for frame in parts.train):
        raise UsageError(f"{labels.name}: there is no checked label to train on. {advice * bool(waiting)}".strip())
    if waiting:
        listener.note(advice)
    findings = checks.of_set(labels, parts)
    for finding in findings[:_FINDINGS_SHOWN]:
        listener.note(f"Check, {finding.check}: {finding.where}: {finding.what}")
    if len(findings) > _FINDINGS_SHOWN:
        listener.note(f"`casereel labels check` lists all {len(findings)} findings.")
    if lonely := one_sided(labels.schema):
        listener.note(f"Pictures are not flipped, since {lonely[0]} has no partner on the other side.")
    seen = registry.seen_by(store, settings.start_id or "")[1]
    if leaked := [frame for frame in parts.validation + parts.test if frame.image.name in seen]:
        raise UsageError(
            f"{settings.start} was trained on {leaked[0].image.place}, which would now be scored on. "
            "Start from the weights that it started from, or give --validation 0."
        )


def _fit(store: Store, plan: Plan, device: str, executor: Executor, listener: Listener) -> None:
    uses_gpu = has_gpu(executor, device)
    folder, settings = keys.training(plan.key), plan.settings
    if store.objects.exists(result_key(folder)):
        return
    if done := epochs_done(store.objects, folder):
        listener.note(f"Resuming after epoch {done} of {settings.epochs}.")
    place = "the GPU" if uses_gpu else "the CPU"
    listener.note(f"Training on {len(plan.examples)} frames for {settings.epochs} epochs, on {place}.")
    listener.begin("Training", settings.epochs - done)
    future = executor.submit_wide(remote("casereel.training.fit", "fit", store.objects, plan, uses_gpu), gpu=uses_gpu)
    while not wait([future], timeout=1).done:
        if (now := epochs_done(store.objects, folder)) > done:
            listener.advance(now - done)
            done = now
    if isinstance(outcome := future.result(), CasereelError):
        raise CasereelError(about("Training", outcome) + " --device cpu trains without the GPU." * uses_gpu)


def _scores(
    store: Store, model: Model, labels: LabelSet, parts: Split, executor: Executor, listener: Listener
) -> dict[str, Any]:
    if not (frames := parts.test or parts.validation):
        listener.note("There are no test or validation frames, so the model has no scores.")
        return {"scored_on": None}
    truth, profile = labels.dataset(frames), registry.profile_of(labels)
    found = predict(store, model, profile, truth, executor, listener)
    (scored,) = comparison.compare(truth, [found], profile, {}, lambda _: None)
    return {"scored_on": "test" if parts.test else "validation"} | scored.summary()
