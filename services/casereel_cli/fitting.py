"""Commands that fit a profile, or score one."""

from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from casereel.cases import catalog
from casereel.query import summary
from casereel.schema.errors import CasereelError, UsageError
from casereel.schema.profile import Profile
from casereel.store.drafts import drafting
from casereel.store.store import Store
from casereel_cli.places import LOCAL_USER, out_of, profile_of, show, show_one, show_result, store_of
from casereel_cli.terminal import Terminal

if TYPE_CHECKING:
    from casereel.remedies.truths import Known


def tune(arguments: Namespace) -> int:
    from casereel.evaluate.timelines import FIGURES
    from casereel.remedies import tuning
    from casereel_cli.evaluating import scored_model

    result: dict[str, Any] = {}
    with (
        writing_profile(arguments) as written,
        store_of(arguments, create=bool(arguments.truth)) as store,
        Terminal() as terminal,
    ):
        reviews = "SELECT 1 FROM corrections WHERE is_reviewed AND NOT is_undone AND level = 'instrument'"
        has_timelines = arguments.files or store.row(reviews)
        has_images = arguments.truth or arguments.model or store.row("SELECT 1 FROM label_frames WHERE is_test")
        wants_durations = arguments.only == "durations" or (has_timelines and not arguments.only)
        profile = _start(arguments, store)
        if arguments.only == "thresholds" or (not arguments.only and (has_images or not has_timelines)):
            scored, profile = scored_model(arguments, store, profile, terminal)
            profile, result = tuning.tune_thresholds(scored, profile, arguments.floor, terminal.note)
        if wants_durations:
            profile, result["durations"] = tuning.tune_durations(
                _truths(arguments, store, profile, terminal), profile, terminal.note
            )
        written.append(profile)
    if arguments.format == "json":
        return show_one(result)
    if "threshold" in result:
        names = {
            "default": "default",
            "fitted": "tuned",
            "held_out": f"tuned, on each {result['held_out_by']} held out",
        }
        show(
            arguments,
            ("thresholds", "precision", "recall", "f1"),
            [result[own] | {"thresholds": names[own]} for own in names],
        )
    if "durations" in result:
        print(end="\n" * ("threshold" in result))
        names = {"before": "as they were", "held_out": "tuned, on truth held out"}
        show(
            arguments,
            ("durations", *FIGURES),
            _tidy([result["durations"][own] | {"durations": names[own]} for own in names]),
        )
    return 0


def second_stage(arguments: Namespace) -> int:
    from casereel.remedies import second_stage

    with writing_profile(arguments) as written, store_of(arguments) as store, Terminal() as terminal:
        profile, scores = second_stage.learn(store, arguments.cases or (), _start(arguments, store), terminal)
        written.append(profile)
    scores |= {"model": profile.transition.model}
    return show_result(arguments, scores, ("model", *second_stage.COLUMNS))


def timeline(arguments: Namespace) -> int:
    from casereel.evaluate.timelines import FIGURES
    from casereel.remedies import temporal

    with writing_profile(arguments) as written, store_of(arguments) as store, Terminal() as terminal:
        profile = _start(arguments, store).changed("timeline", model=None)
        profile, rows = temporal.learn(store, _truths(arguments, store, profile, terminal), profile, terminal)
        written.append(profile)
    return show(arguments, ("timeline", *FIGURES), rows if arguments.format == "json" else _tidy(rows))


def evaluate(arguments: Namespace) -> int:
    from casereel.evaluate.timelines import FIGURES
    from casereel.remedies import worth

    with store_of(arguments) as store, Terminal() as terminal:
        cases = _truths(arguments, store, profile_of(arguments), terminal)
        found = worth.evaluate(store, cases, terminal.note, with_remedies=arguments.remedies)
    if arguments.format == "json":
        return show_one(found)
    ends = [
        dict.fromkeys(("remedy", "case_id"), name) | {key: own and own[end] for key, own in found["intervals"].items()}
        for end, name in enumerate(("(95% from)", "(to)") if found["intervals"] else ())
    ]
    if arguments.remedies:
        return show(arguments, ("remedy", *FIGURES), _tidy([*found["remedies"], *ends]))
    show(arguments, ("case_id", *FIGURES), _tidy([*found["by_case"], found | {"case_id": "(all)"}, *ends]))
    if arguments.format == "table":
        print()
        show(arguments, ("class_name", "true_s", "precision", "recall", "f1"), found["classes"])
    return 0


def review(arguments: Namespace) -> int:
    from casereel.pipeline import correcting, viewing
    from casereel.remedies import truths

    with store_of(arguments) as store, Terminal() as terminal:
        keys = []
        for case_id, path in dict(truths.files_by_case(store, arguments.files)).items():
            try:
                case = catalog.case_named(store, case_id)
                view = viewing.load(store, viewing.makings_of(store, case, viewing.profile_of(case, None))).view
                said = truths.from_file(path, view, arguments.gaps, terminal.note)
                keys.append(correcting.review(store, case_id, said, LOCAL_USER))
            except CasereelError as error:
                terminal.problem(str(error))
        rows = summary.summarise(store, keys)
    return show(arguments, summary.COLUMNS, rows) or int(bool(terminal.problems))


@contextmanager
def writing_profile(arguments: Namespace) -> Iterator[list[Profile]]:
    """The profile that the block adds goes to --out. A place that cannot be written stops it before the work."""
    out_of(arguments, ".toml")
    if not arguments.profile and arguments.out.is_file():  # or its other settings would be lost
        arguments.profile = arguments.out
    with drafting(arguments.out) as draft:
        yield (written := list[Profile]())
        draft.write_text(written[0].to_toml(), "utf-8")
    Terminal().note(f"Wrote {arguments.out}.")


def _start(arguments: Namespace, store: Store) -> Profile:
    """Without --profile, the one that the cases share."""
    if profile := profile_of(arguments):
        return profile
    keys = [catalog.case_named(store, name)["key"] for name in arguments.cases or ()]
    rows = store.rows("SELECT key, profile FROM cases WHERE status IN ('done', 'partial')")
    found = {
        own.to_toml(): own
        for key, text in rows
        if not keys or key in keys
        for own in [Profile.model_validate_json(text)]
    }
    if len(found) > 1:
        raise UsageError("The cases have different profiles. Give --profile, to start from.")
    return next(iter(found.values()), Profile())


def _truths(arguments: Namespace, store: Store, profile: Profile | None, terminal: Terminal) -> list[Known]:
    from casereel.remedies import truths

    wanted = truths.Wanted(cases=arguments.cases or (), files=arguments.files, gaps=arguments.gaps, profile=profile)
    return truths.load(store, wanted, terminal.note)


def _tidy(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    return [
        {name: round(value, 1) if isinstance(value, float) else value for name, value in row.items()} for row in rows
    ]
