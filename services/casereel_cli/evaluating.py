"""Commands that score predictions."""

from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

from casereel.evaluate import comparison
from casereel.evaluate.detections import Scored
from casereel.labels.dataset import Dataset
from casereel.labels.naming import conform, renamings
from casereel.labels.reading import read_labels, read_truth
from casereel.labels.schema import Schema
from casereel.schema.errors import CasereelError, UsageError
from casereel.schema.names import plain
from casereel.schema.profile import Profile
from casereel.store.drafts import drafting
from casereel.store.store import Store
from casereel_cli.places import out_of, profile_of, show, show_one, store_of
from casereel_cli.terminal import Terminal

type Note = Callable[[str], None]
_FIGURES = ("ap", "ap50", "ap75", "precision", "recall", "f1", "frame_precision", "frame_recall", "frame_f1")


def detections(arguments: Namespace) -> int:
    if arguments.out:
        out_of(arguments, ".html", ".htm")
    with ExitStack() as stack:
        draft = arguments.out and stack.enter_context(drafting(arguments.out))
        terminal = stack.enter_context(Terminal())
        caveats: list[str] = []

        def caveat(text: str) -> None:
            caveats.append(text)
            terminal.note(text)

        store = cache(lambda: stack.enter_context(store_of(arguments, create=bool(arguments.truth))))
        truth, profile = _truth(arguments, store, caveat)
        wanted = arguments.sources or [("model", None)]
        found = [_source(arguments, kind, path, truth, profile, store, terminal, caveat) for kind, path in wanted]
        sources, unseen = zip(*found, strict=True)
        scored = _compared(arguments, truth, sources, profile, caveat)
        if remark := comparison.on_intervals(scored[0].truth):
            caveat(remark)
        summary = comparison.summary(scored, unseen) | {"notes": caveats}
        if draft:
            from casereel.report import audit

            draft.write_text(audit.render(scored, summary, caveats), "utf-8")
    if arguments.out:
        terminal.note(f"Wrote {arguments.out}. It can hold patients' pictures.")
    return show_one(summary) if arguments.format == "json" else _show(arguments, summary)


def scored_model(arguments: Namespace, store: Store, start: Profile, terminal: Terminal) -> tuple[Scored, Profile]:
    """The options' model on the options' truth. If `start` sets nothing, the label set's profile stands in."""
    truth, profile = _truth(arguments, lambda: store, terminal.note)
    profile = start if start.to_toml() else profile
    found, _ = _source(arguments, "model", arguments.model, truth, profile, lambda: store, terminal, terminal.note)
    return _compared(arguments, truth, [found], profile, terminal.note)[0], profile


def _compared(
    arguments: Namespace, truth: Dataset, sources: Sequence[Dataset], profile: Profile, note: Note
) -> list[Scored]:
    ignored = set(map(plain, arguments.ignore or ()))
    kept = {name: kind for name, kind in truth.schema.classes.items() if plain(name) not in ignored}
    if not kept:
        raise CasereelError(f"{truth.origin}: it has no class to score.")
    truth = conform(truth, Schema(classes=kept), is_strict=False) if ignored else truth
    renamed = renamings(arguments.rename or (), arguments.ignore or ())
    return comparison.compare(truth, sources, profile, renamed, note)


def _truth(arguments: Namespace, store: Callable[[], Store], note: Note) -> tuple[Dataset, Profile]:
    if arguments.truth:
        truth = read_truth(arguments.truth, arguments.pattern, note)
        return truth, profile_of(arguments) or Profile()
    from casereel.labels import sets
    from casereel.labels.splits import split
    from casereel.training import registry

    labels = sets.load(store(), arguments.set)
    parts = split(labels, keypoints=False)
    if not parts.test:
        raise UsageError(
            f"{labels.name}: it has no checked test frame. `casereel labels next --test N` draws some, or give --truth."
        )
    return labels.dataset(parts.test), profile_of(arguments) or registry.profile_of(labels)


def _source(
    arguments: Namespace,
    kind: str,
    path: Path | None,
    truth: Dataset,
    profile: Profile,
    store: Callable[[], Store],
    terminal: Terminal,
    note: Note,
) -> tuple[Dataset, comparison.Unseen | None]:
    if kind == "predicted" and path and path.suffix.lower() not in (".csv", ".tsv"):
        found = read_labels(path, truth=truth)
        for text in found.notes:
            note(text)
        return found, None
    from casereel.pipeline.local import LocalPool
    from casereel.training import audit, registry
    from casereel.training.predicting import predict

    if kind == "predicted" and path:
        return audit.from_timed_rows(path, truth), None
    if not (model := registry.resolve(store(), path, terminal) if path else registry.latest(store(), arguments.set)):
        raise UsageError("Give --model or --predicted. The label set has no model yet.")
    audit.tell_if_trained_on(store(), model, truth, note)
    with LocalPool() as pool:
        unseen = (
            audit.on_unseen(store(), model, profile, arguments.unseen, pool, terminal)
            if getattr(arguments, "unseen", None)
            else None
        )
        return predict(store(), model, profile, truth, pool, terminal), unseen


def _show(arguments: Namespace, summary: Mapping[str, Any]) -> int:
    sources = summary.get("sources", [summary])
    rows = [
        {"source": one["source"]} | row for one in sources for row in (one | {"class_name": "(all)"}, *one["classes"])
    ]
    show(arguments, ("source", "class_name", "boxes", *_FIGURES), rows)
    if arguments.format == "table":
        for columns, own in (
            (
                ("class_name", "keypoint", "count", "accuracy", "median_error_px"),
                [(one, one["keypoints"]) for one in sources],
            ),
            (("class_name", "detection_rate"), [(one, _rates(one)) for one in sources]),
            (
                ("figure", "value", "low", "high", "side", "target", "is_met", "basis"),
                [(one, one["scorecard"]) for one in sources],
            ),
            (("figure", "difference", "low", "high"), [(sources[0], summary.get("differences", []))]),
        ):
            if rows := [{"source": one["source"]} | row | _ends(row) for one, listed in own for row in listed]:
                print()
                show(arguments, ("source", *columns), rows)
    return 0


def _rates(source: Mapping[str, Any]) -> list[dict[str, Any]]:
    rates = source["unseen"]["detection_rates"] if source["unseen"] else {}
    return [{"class_name": name, "detection_rate": rate} for name, rate in rates.items()]


def _ends(row: Mapping[str, Any]) -> dict[str, float | None]:
    return dict(zip(("low", "high"), row.get("interval") or (None, None), strict=True))
