"""Training a phase model on a store's reviewed cases, and scoring it on some that it has not seen."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from casereel.evaluate import phases
from casereel.phases import shipping
from casereel.phases.model import PhaseModel, Video
from casereel.phases.recipe import Recipe
from casereel.pipeline import phase_models
from casereel.pipeline.backend import Wish
from casereel.pipeline.executor import Executor, remote
from casereel.pipeline.listener import Listener
from casereel.pipeline.reviewed import Reviewed
from casereel.schema.errors import CasereelError, UsageError, about
from casereel.schema.names import content_key
from casereel.store import keys

FIGURES = ("accuracy", "balanced_accuracy", "macro_f1", "duration_error_s")


def train(
    reviewed: Reviewed,
    backbone: Mapping[str, Any],
    recipe: Recipe,
    executor: Executor,
    listener: Listener,
    *,
    stem: str,
    tested: Sequence[str] | None,
    uses_instruments: bool,
    wish: Wish,
    who: str,
) -> dict[str, Any]:
    store, workflow = reviewed.store, reviewed.workflow
    phase_models.require_stem(stem)
    held = {case["case_id"] for case in reviewed.held_out(tested, backbone["seen"], backbone["name"])}
    if len(held) == len(reviewed.cases):
        raise UsageError("Every reviewed case is among those to test on, so none is left to learn from.")
    instruments = reviewed.instruments() if uses_instruments else []
    videos = reviewed.videos(backbone["name"], instruments, executor, wish, listener)
    learned, unseen = ([one for one in videos if (one.name in held) == side] for side in (False, True))
    if recipe.steps_by_procedure and not any(one.procedure and "step" in one.labels for one in learned):
        raise UsageError("--steps-by-procedure takes reviewed steps, and a column `procedure` in the case sheet.")
    listener.begin(f"Learning from {len(learned)} cases, with {', '.join(sorted(held)) or 'none'} held out")
    folder = keys.training(content_key(backbone["name"], asdict(recipe), [one.name for one in learned], stem))
    try:
        store.objects.put(key := f"{folder}/videos.npz", shipping.pack(learned))
        task = remote("casereel.pipeline.phase_tasks", "learn", store.objects, key, workflow, recipe)
        if isinstance(content := executor.submit_wide(task, gpu=False).result(), CasereelError):
            raise CasereelError(about("Training", content))
    finally:
        store.objects.remove_folder(folder)
    model = PhaseModel.from_bytes(content).calibrated(unseen)
    name = phase_models.name_for(stem, content := model.to_bytes())
    facts = {"backbone": backbone["name"], "instruments": instruments, "workflow": workflow.model_dump()}
    facts |= {"recipe": asdict(recipe), "cases": len(learned), "scores": _scores(model, learned, unseen)}
    store.objects.put(keys.fitted(name), content)
    phase_models.register(store, name, "phases", facts, who)
    return {"name": name} | facts


def _scores(model: PhaseModel, learned: Sequence[Video], unseen: Sequence[Video]) -> list[dict[str, Any]]:
    proposed, rows = {one.name: model.propose(one) for one in unseen}, []
    for level in model.levels:
        lessons = [one.labels[level] for one in learned if level in one.labels]
        truths = {one.name: one.labels[level] for one in unseen if level in one.labels}
        for source in ("model", "majority") if truths else ():
            pairs = {
                name: (
                    true,
                    proposed[name][level].labels if source == "model" else phases.majority(lessons, len(true)),
                    1.0,
                )
                for name, true in truths.items()
            }
            found = phases.evaluate(pairs, model.workflow.names(level))
            rows.append(
                {"level": level, "by": source, "cases": len(pairs)} | {key: found[key]["mean"] for key in FIGURES}
            )
    return rows
