"""A reviewer's commands: corrections, cameras and sorting. They work on a store's folder or through the service."""

from argparse import Namespace
from dataclasses import asdict
from typing import Any

from casereel.cases import cameras
from casereel.query import summary
from casereel.schema import defaults
from casereel.schema.errors import UsageError
from casereel.store.store import Store
from casereel_cli.places import LOCAL_USER, ask, checked, client_of, given, profile_of, show, store_of
from casereel_cli.terminal import Terminal


def correct(arguments: Namespace) -> int:
    wish = given(arguments, "action", "label", "level") | (
        {"span": asdict(arguments.span)} if "span" in arguments else {}
    )

    def local(store: Store) -> dict[str, Any]:
        from casereel.pipeline import correcting

        return correcting.state(
            store, correcting.edit(store, arguments.case, checked(correcting.Edit, wish), LOCAL_USER)
        )

    found = ask(arguments, local, "POST", "/v1/cases", arguments.case, "corrections", body=wish)
    if arguments.level == "instrument":
        return show(arguments, ("case_id", "corrected_pct", "reviewed_pct"), [found | {"case_id": arguments.case}])
    stretches = found["levels"].get(arguments.level, {"bouts": []})["bouts"]
    return show(arguments, ("label", "start_s", "end_s", "corrected", "reviewed"), stretches)


def add_camera(arguments: Namespace) -> int:
    from casereel.pipeline import attaching

    wish, model = (
        given(arguments, "other", "name", "offset_s", "fallback_for", "swap_sides"),
        getattr(arguments, "model", None),
    )
    if "fallback_for" in arguments and (not arguments.fallback_for or bool(model) == bool(arguments.other)):
        raise UsageError("A fallback takes --for CLASS, and either another case or --model.")
    if not model and (client := client_of(arguments)):
        from casereel_cli.client import step

        return show(arguments, cameras.COLUMNS, client.call("POST", f"/v1/cases/{step(arguments.case)}/cameras", wish))
    if client_of(arguments):
        raise UsageError("--model runs where the store is. With the stack, use `make casereel`.")
    with store_of(arguments) as store, Terminal() as terminal:
        attachment = checked(attaching.Attachment, wish)
        if model:
            from casereel.pipeline.local import LocalPool
            from casereel.schema.profile import Profile
            from casereel.training.registry import resolve

            with LocalPool() as pool:
                second = resolve(store, model, terminal), profile_of(arguments) or Profile()
                attaching.attach_model(store, arguments.case, attachment, *second, pool, terminal, LOCAL_USER)
        else:
            attaching.attach(store, arguments.case, attachment, terminal, LOCAL_USER)
        rows = cameras.listing(store, arguments.case)
    return show(arguments, cameras.COLUMNS, rows)


def list_cameras(arguments: Namespace) -> int:
    rows = ask(
        arguments, lambda store: cameras.listing(store, arguments.case), "GET", "/v1/cases", arguments.case, "cameras"
    )
    return show(arguments, cameras.COLUMNS, rows)


def remove_camera(arguments: Namespace) -> int:
    def local(store: Store) -> list[dict[str, Any]]:
        from casereel.pipeline import attaching

        return summary.summarise(store, attaching.detach(store, arguments.case, arguments.name, LOCAL_USER))

    path = "/v1/cases", arguments.case, "cameras", arguments.name
    return show(arguments, summary.WITH_ERROR, ask(arguments, local, "DELETE", *path))


def draw(arguments: Namespace) -> int:
    wish = given(arguments, "count", "training", "cases", "seed")

    def local(store: Store) -> dict[str, Any]:
        from casereel.pipeline.local import LocalPool
        from casereel.remedies import drawing

        with LocalPool() as pool:
            return {
                "frames": drawing.draw(store, checked(drawing.Draw, wish), pool, terminal, LOCAL_USER),
                "problems": [],
            }

    with Terminal() as terminal:
        found = ask(arguments, local, "POST", "/v1/unlabelled/draws", body=wish)
    for problem in found["problems"]:
        terminal.problem(problem)
    wanted = arguments.count or (defaults.TRAINING_FRAMES if arguments.training else defaults.SURVEY_FRAMES)
    if found["frames"] < 0.95 * wanted:
        terminal.note(
            f"There are fewer than {wanted} to draw. A case offers about a frame a second, and each only once."
        )
    terminal.note(f"Drew {found['frames']} frames. Sort them on the page /sort of `casereel serve`.")
    return int(bool(terminal.problems))


def shares(arguments: Namespace) -> int:
    from casereel.remedies import sorting

    if not (rows := ask(arguments, sorting.shares, "GET", "/v1/unlabelled/shares")):
        raise UsageError("No frame of a survey is sorted yet. Use `casereel unlabelled draw`, and the page /sort.")
    return show(arguments, sorting.SHARES, rows)


def list_drawn(arguments: Namespace) -> int:
    from casereel.remedies import sorting

    return show(arguments, sorting.COLUMNS, ask(arguments, sorting.listing, "GET", "/v1/unlabelled/frames"))


def sort(arguments: Namespace) -> int:
    from casereel.remedies import sorting

    kinds = sorting.read_kinds(arguments.sheet, ask(arguments, sorting.listing, "GET", "/v1/unlabelled/frames"))
    ask(arguments, lambda store: sorting.sort(store, kinds, LOCAL_USER), "PATCH", "/v1/unlabelled/frames", body=kinds)
    Terminal().note(f"Sorted {len(kinds)} frames.")
    return 0
