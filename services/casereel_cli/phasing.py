"""Commands that learn phases on this machine: backbones, training and the study."""

import re
import shlex
import tempfile
from argparse import Namespace
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from casereel.pipeline import phase_models
from casereel.schema import defaults
from casereel.schema.errors import UsageError
from casereel.store.drafts import drafting
from casereel.store.store import Store
from casereel_cli.places import LOCAL_USER, executor_of, given, out_of, show, show_one, store_of, workflow_of
from casereel_cli.terminal import Terminal

if TYPE_CHECKING:
    from casereel.phases.recipe import Recipe
    from casereel.pipeline.executor import Executor
    from casereel.study.data import Data


def fetch_backbone(arguments: Namespace) -> int:
    from casereel.training import backbones, weights

    with store_of(arguments, create=True) as store:
        with Terminal() as terminal, tempfile.TemporaryDirectory() as folder:
            if not phase_models.find(store, "backbone", defaults.BACKBONE):
                weights.fetch_backbone(arguments.mirror, Path(folder), terminal)
                backbones.add(store, Path(folder), defaults.BACKBONE, terminal, LOCAL_USER)
        return _show_backbones(arguments, store)


def add_backbone(arguments: Namespace) -> int:
    from casereel.training import backbones

    stem = arguments.name or re.sub(r"[^a-z0-9]+", "-", arguments.folder.resolve().name.lower()).strip("-")[:80]
    with store_of(arguments, create=True) as store:
        with Terminal() as terminal:
            backbones.add(store, arguments.folder, stem or "backbone", terminal, LOCAL_USER)
        return _show_backbones(arguments, store)


def list_backbones(arguments: Namespace) -> int:
    with store_of(arguments) as store:
        return _show_backbones(arguments, store)


def tune_backbone(arguments: Namespace) -> int:
    from casereel.pipeline.reviewed import Reviewed
    from casereel.training import backbones

    settings = {name: getattr(arguments, name) for name in ("frames", "epochs", "blocks", "seed")}
    with store_of(arguments) as store:
        reviewed = Reviewed.of(store, _named(arguments), workflow_of(arguments))
        start = phase_models.backbone(store, arguments.backbone)
        with Terminal() as terminal, executor_of(arguments, terminal) as executor:
            backbones.tune(reviewed, start, executor, terminal, settings=settings, **_learning(arguments))
        return _show_backbones(arguments, store)


def train(arguments: Namespace) -> int:
    from casereel.pipeline.reviewed import Reviewed
    from casereel.training import phase_training

    with store_of(arguments) as store:
        reviewed = Reviewed.of(store, _named(arguments), workflow_of(arguments))
        backbone = phase_models.backbone(store, arguments.backbone)
        recipe = _recipe(arguments, steps_by_procedure=arguments.steps_by_procedure)
        with Terminal() as terminal, executor_of(arguments, terminal) as executor:
            found = phase_training.train(
                reviewed,
                backbone,
                recipe,
                executor,
                terminal,
                uses_instruments=arguments.instruments,
                **_learning(arguments),
            )
    unscored = " No case was held out, so it has no score." * (not found["scores"])
    terminal.note(f"The model is {found['name']}.{unscored} Use it with `run --phases {arguments.name}`.")
    if arguments.format == "json":
        return show_one(found)
    return show(arguments, ("level", "by", "cases", *phase_training.FIGURES), found["scores"]) if found["scores"] else 0


def study(arguments: Namespace) -> int:
    from casereel.study import document, findings, running
    from casereel.study.design import Design

    out_of(arguments, ".html", ".htm")
    has_features = arguments.features or arguments.simulate is not None
    if arguments.cases and not arguments.labels:
        raise UsageError("--cases goes with --labels. For the store's cases, use `casereel import cases` first.")
    if bool(arguments.labels) != bool(has_features):
        raise UsageError("--labels goes with --features or --simulate, and those go with --labels.")
    if arguments.labels and (arguments.backbone or arguments.instruments):
        raise UsageError("--backbone and --instruments are for a store's cases, and not for --labels.")
    recipe = _recipe(arguments, step_s=arguments.every)
    with drafting(arguments.out) as draft, Terminal() as terminal, ExitStack() as stack:
        data = _data_of_files(arguments, terminal) if arguments.labels else None
        store = stack.enter_context(store_of(arguments, create=bool(data)))

        @cache
        def cluster() -> Executor:
            executor = stack.enter_context(executor_of(arguments, terminal))
            executor.unreachable(store.objects, [])
            return executor

        design = Design.of(data or _data_of_store(arguments, store, cluster, terminal), arguments.folds, arguments.seed)
        predictions = running.run(
            store.objects, design, recipe, cluster, terminal, is_shuffled=arguments.shuffle_labels
        )
        found = findings.findings(design, predictions)
        text = document.render(design, recipe, found, is_shuffled=arguments.shuffle_labels, command=_command(arguments))
        draft.write_text(text, "utf-8")
    is_simulated = design.data.shift is not None
    terminal.note(f"Wrote {arguments.out}.{' Its features are simulated.' * is_simulated}")
    if arguments.format == "json":
        return show_one({"simulated": is_simulated} | found)
    rows = findings.headlines(found)
    return show(arguments, list(rows[0]), rows)


def _data_of_files(arguments: Namespace, terminal: Terminal) -> Data:
    from casereel.study import data

    return data.of_files(
        arguments.labels,
        arguments.features or arguments.simulate,
        sheet=arguments.cases,
        workflow=workflow_of(arguments),
        fps=arguments.fps,
        step_s=arguments.every,
        seed=arguments.seed,
        note=terminal.note,
    )


def _data_of_store(arguments: Namespace, store: Store, cluster: Callable[[], Executor], terminal: Terminal) -> Data:
    from casereel.pipeline.backend import Wish
    from casereel.pipeline.reviewed import Reviewed
    from casereel.study import data

    reviewed, backbone = (
        Reviewed.of(store, [], workflow_of(arguments)),
        phase_models.backbone(store, arguments.backbone),
    )
    instruments = reviewed.instruments() if arguments.instruments else []
    data.require_untuned(reviewed, backbone)
    videos = reviewed.videos(backbone["name"], instruments, cluster(), Wish(device=arguments.device), terminal)
    source = f"the backbone {backbone['name']}{' and the detected instruments' * bool(instruments)}"
    return data.of_store(reviewed, videos, source, arguments.every)


def _command(arguments: Namespace) -> str:
    """Folders go by their names alone, since a report is passed on."""
    names = "labels", "features", "simulate", "cases", "workflow", "backbone", "instruments", "causal", "shuffle_labels"
    words = ["casereel", "study", "--out", "study.html"]
    for name, value in given(arguments, *names, "fps", "every", "folds", "updates", "seed").items():
        shown = value.resolve().name if isinstance(value, Path) else str(value)
        words += [f"--{name.replace('_', '-')}", *[shown] * (value is not True)]
    return shlex.join(words)


def _named(arguments: Namespace) -> list[str]:
    if both := [name for name in arguments.cases if name in (arguments.test or ())]:
        raise UsageError(f"{both[0]}: it is among the cases to learn from, and those to test on. Keep it on one side.")
    return arguments.cases and [*arguments.cases, *(arguments.test or ())]


def _learning(arguments: Namespace) -> dict[str, Any]:
    from casereel.pipeline.backend import Wish

    return {"stem": arguments.name, "tested": arguments.test, "wish": Wish(device=arguments.device), "who": LOCAL_USER}


def _recipe(arguments: Namespace, **more: Any) -> Recipe:
    from casereel.phases.recipe import Recipe

    return Recipe(is_causal=arguments.causal, updates=arguments.updates, seed=arguments.seed, **more)


def _show_backbones(arguments: Namespace, store: Store) -> int:
    rows = [own | {"tuned_on": own["cases"]} for own in phase_models.listing(store, "backbone")]
    return show(arguments, ("name", "width", "tuned_on"), rows)
