"""A function for each command. Each imports what it needs when called, so that `sql` starts quickly."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from casereel.query import summary
from casereel.query.formats import WRITERS
from casereel.schema.errors import naming
from casereel.store.store import Store
from casereel_cli.terminal import Terminal

if TYPE_CHECKING:
    from casereel.pipeline.executor import Executor
    from casereel.schema.profile import Profile


def run(arguments: Namespace) -> int:
    from casereel.pipeline import run as pipeline
    from casereel.pipeline.backend import Wish
    from casereel.pipeline.models import add_model, model_file

    profile, checkpoint = _profile(arguments), model_file(arguments.model)
    with _store(arguments, create=True) as store:
        with Terminal() as terminal:
            request = pipeline.Request(
                paths=arguments.paths,
                model=add_model(store, checkpoint, terminal),
                profile=profile,
                case_per_folder=arguments.case_per_folder,
                every_frame=arguments.every_frame,
                wish=Wish(device=arguments.device, precision=arguments.precision),
            )
            with _executor(arguments, terminal) as executor:
                cases = pipeline.run(store, request, executor, terminal)
        return _show(arguments, store, cases, terminal.problems)


def demo(arguments: Namespace) -> int:
    from casereel.demo import comparison, operation
    from casereel.pipeline import run as pipeline
    from casereel.pipeline.local import LocalPool
    from casereel.pipeline.models import add_model, model_file

    with _store(arguments, create=True) as store:
        video = store.folder / "drawn-operation.mp4"
        with Terminal() as terminal, LocalPool() as pool:
            terminal.note("This video is synthetic: a drawn operation, analysed by a small model trained on drawings.")
            if not video.exists():
                terminal.begin("Drawing the operation")
                with naming(video):
                    operation.write_video(video)
            model = add_model(store, model_file(operation.MODEL), terminal)
            cases = pipeline.run(store, pipeline.Request(paths=[video], model=model), pool, terminal)
        if terminal.problems:
            return 1
        WRITERS[arguments.format](comparison.COLUMNS, comparison.compare(store, cases[0]), sys.stdout)
        sys.stdout.flush()
        terminal.note(f'The synthetic video is {video}. Next, try: casereel sql --store "{store.folder}" "FROM bouts"')
    return 0


def import_detections(arguments: Namespace) -> int:
    from casereel.pipeline import imports

    profile = _profile(arguments)
    with _store(arguments, create=True) as store:
        with Terminal() as terminal:
            cases = imports.import_detections(store, arguments.paths, profile, terminal)
        return _show(arguments, store, cases, terminal.problems)


def resmooth(arguments: Namespace) -> int:
    from casereel.pipeline import revise

    profile = _profile(arguments)
    with _store(arguments) as store:
        with Terminal() as terminal:
            cases = revise.resmooth(store, arguments.cases, profile, terminal)
        return _show(arguments, store, cases, terminal.problems)


def sql(arguments: Namespace) -> int:
    from casereel.query.sql import query

    with _store(arguments) as store, query(store, arguments.query) as result:
        WRITERS[arguments.format](result.columns, result.rows, sys.stdout)
    return 0


def list_cases(arguments: Namespace) -> int:
    with _store(arguments) as store:
        return _show(arguments, store, None)


def join(arguments: Namespace) -> int:
    from casereel.pipeline import revise

    with _store(arguments) as store:
        return _show(arguments, store, revise.join(store, arguments.cases, arguments.name))


def split(arguments: Namespace) -> int:
    from casereel.pipeline import revise

    with _store(arguments) as store:
        return _show(arguments, store, revise.split(store, arguments.case, arguments.at))


def rename(arguments: Namespace) -> int:
    from casereel.cases import catalog

    with _store(arguments) as store:
        key = catalog.case_named(store, arguments.case)["key"]
        catalog.rename(store, key, arguments.name)
        return _show(arguments, store, [key])


def _store(arguments: Namespace, *, create: bool = False) -> Store:
    return Store(arguments.store or arguments.outer_store or arguments.usual_store, create=create)


def _profile(arguments: Namespace) -> Profile | None:
    from casereel.schema.profile import read_profile

    return read_profile(arguments.profile) if arguments.profile else None


def _executor(arguments: Namespace, terminal: Terminal) -> Executor:
    if arguments.ray:
        from casereel.pipeline.cluster import RayCluster

        terminal.begin("Starting Ray" if arguments.ray == "local" else "Joining Ray")
        return RayCluster(arguments.ray, arguments.workers)

    from casereel.pipeline.local import LocalPool

    return LocalPool(arguments.workers)


def _show(arguments: Namespace, store: Store, cases: Sequence[str] | None, problems: Sequence[str] = ()) -> int:
    WRITERS[arguments.format](summary.COLUMNS, summary.summarise(store, cases), sys.stdout)
    return 1 if problems else 0
