"""Commands on phases that work alike on a store's folder and through the service."""

from argparse import Namespace
from typing import Any

from casereel.schema.errors import CasereelError, Outage
from casereel.store.store import Store
from casereel_cli.places import LOCAL_USER, ask, checked, show, workflow_of
from casereel_cli.terminal import Terminal


def list_models(arguments: Namespace) -> int:
    from casereel.pipeline import phase_models

    rows = ask(arguments, phase_models.summaries, "GET", "/v1/phase-models")
    return show(arguments, phase_models.COLUMNS, rows)


def import_phases(arguments: Namespace) -> int:
    """Every file is read before any case changes."""
    from casereel.cases.phase_pairs import Names, by_level, implied_workflow, read_videos
    from casereel.pipeline import phase_imports

    files = read_videos(arguments.paths, arguments.level, arguments.fps)
    levels, terminal, rows = by_level(files, arguments.fps), Terminal(), []
    workflow = workflow_of(arguments) or implied_workflow(levels)
    stretches: dict[str, list[dict[str, Any]]] = {name: [] for name in files}
    for own in levels.values():
        names = Names.of(list(own.values()), [], workflow)
        for name, file in own.items():
            stretches[name] += names.stretches(file, workflow)
    for name, own_stretches in stretches.items():
        body: dict[str, Any] = {"video": name, "workflow": workflow.model_dump(), "stretches": own_stretches}
        body |= {"is_workflow_guessed": not arguments.workflow, "is_partial": arguments.partial}

        def local(store: Store, body: dict[str, Any] = body) -> dict[str, Any]:
            return phase_imports.import_labels(store, checked(phase_imports.Labels, body), LOCAL_USER)

        try:
            rows.append(ask(arguments, local, "POST", "/v1/phase-labels", body=body))
        except Outage:
            raise
        except CasereelError as error:
            terminal.problem(f"{files[name].path}: {error}")
    if waiting := [row["case_id"] for row in rows if row["status"] not in ("done", "partial")]:
        terminal.note(f"{len(waiting)} of the cases, such as {waiting[0]}, will show their phases once they are run.")
    if rows:
        show(arguments, list(rows[0]), rows)
    return int(bool(terminal.problems))
