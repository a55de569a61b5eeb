"""Where a command works, on a store or through the service, and how it prints what comes back."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from casereel.query.formats import WRITERS
from casereel.schema.errors import UsageError
from casereel.store.store import Store
from casereel_cli.options import as_path

if TYPE_CHECKING:
    from pydantic import BaseModel

    from casereel.pipeline.executor import Executor
    from casereel.pipeline.listener import Listener
    from casereel.schema.profile import Profile
    from casereel.schema.workflow import Phasing, Workflow
    from casereel_cli.client import Client

_LOCAL_ONLY = ("analysing.", "training.", "evaluating.", "fitting.", "phasing.", "doctor.", "optics.")
LOCAL_USER = "(command line)"  # in the audit log, for someone who has the store's folder


def store_of(arguments: Namespace, *, create: bool = False) -> Store:
    named = arguments.store or arguments.outer_store
    if not named and os.environ.get("CASEREEL_URL") and arguments.command.startswith(_LOCAL_ONLY):
        print(f"This works on the store in {arguments.usual_store}, and not through CASEREEL_URL.", file=sys.stderr)
    return Store(named or arguments.usual_store, create=create)


def client_of(arguments: Namespace) -> Client | None:
    """`--store` overrides the environment's address."""
    names_store = arguments.store or arguments.outer_store
    if not (url := arguments.url or arguments.outer_url or (not names_store and os.environ.get("CASEREEL_URL"))):
        return None
    from casereel_cli.client import Client

    return Client(url)


def executor_of(arguments: Namespace, terminal: Listener) -> Executor:
    if arguments.ray:
        from casereel.pipeline.cluster import RayCluster

        terminal.begin("Starting Ray" if arguments.ray == "local" else "Joining Ray")
        return RayCluster(arguments.ray, arguments.workers)

    from casereel.pipeline.local import LocalPool

    return LocalPool(arguments.workers)


def ask(
    arguments: Namespace,
    local: Callable[[Store], Any],
    method: str,
    *path: str,
    body: object = None,
    create: bool = False,
) -> Any:
    """The service's answer on a route, or that of the function behind the route. Every other step is users' text."""
    if client := client_of(arguments):
        from casereel_cli.client import step

        return client.call(method, "/".join(step(part) if place % 2 else part for place, part in enumerate(path)), body)
    with store_of(arguments, create=create) as store:
        return local(store)


def given(arguments: Namespace, *names: str) -> dict[str, Any]:
    """Those of these options that the call has."""
    values = {name: getattr(arguments, name, None) for name in names}
    return {name: value for name, value in values.items() if value is not None and value is not False and value != []}


def checked[T: BaseModel](kind: type[T], options: Mapping[str, Any]) -> T:
    from pydantic import ValidationError

    try:
        return kind.model_validate(options)
    except ValidationError as error:
        raise UsageError(f"{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}.") from None


def profile_of(arguments: Namespace) -> Profile | None:
    from casereel.schema.profile import read_profile

    return read_profile(arguments.profile) if arguments.profile else None


def workflow_of(arguments: Namespace) -> Workflow | None:
    from casereel.schema.workflow import read_workflow

    return read_workflow(arguments.workflow) if arguments.workflow else None


def phasing_of(arguments: Namespace, store: Store) -> Phasing | None:
    if arguments.phases is None:
        return None
    from casereel.pipeline import phase_models
    from casereel.schema.workflow import Phasing, read_workflow

    if arguments.phases.lower().endswith(".toml"):
        return Phasing(workflow=read_workflow(as_path(arguments.phases)))
    return phase_models.phasing(store, arguments.phases)


def show(arguments: Namespace, columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> int:
    def cell(value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list) and arguments.format != "json" else value

    WRITERS[arguments.format](columns, [[cell(row[name]) for name in columns] for row in rows], sys.stdout)
    return 0


def show_one(result: Mapping[str, Any]) -> int:
    print(json.dumps(result))
    return 0


def show_result(arguments: Namespace, result: Mapping[str, Any], columns: Sequence[str] = ()) -> int:
    """One object in JSON, and otherwise one row."""
    return show_one(result) if arguments.format == "json" else show(arguments, columns or list(result), [result])


def out_of(arguments: Namespace, *suffixes: str) -> Path:
    if arguments.out.suffix.lower() not in suffixes:
        raise UsageError(f"{arguments.out}: its name must end in {' or '.join(suffixes)}.")
    return arguments.out
