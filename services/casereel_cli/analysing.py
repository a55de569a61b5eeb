"""Commands that analyse on this machine. Each imports what it needs when called, so that the others start quickly."""

import sys
from argparse import Namespace
from collections.abc import Sequence
from typing import TYPE_CHECKING

from casereel.query import summary
from casereel.query.formats import WRITERS
from casereel.schema.errors import naming
from casereel.store.store import Store
from casereel_cli.places import profile_of, show, store_of
from casereel_cli.terminal import Terminal

if TYPE_CHECKING:
    from casereel.pipeline.executor import Executor


def run(arguments: Namespace) -> int:
    from casereel.pipeline import run as pipeline
    from casereel.pipeline.analyser import Request
    from casereel.pipeline.backend import Wish
    from casereel.pipeline.models import add_model, model_file

    profile, checkpoint = profile_of(arguments), model_file(arguments.model)
    with store_of(arguments, create=True) as store:
        with Terminal() as terminal:
            request = Request(
                model=add_model(store, checkpoint, terminal),
                profile=profile,
                every_frame=arguments.every_frame,
                wish=Wish(device=arguments.device, precision=arguments.precision),
            )
            with _executor(arguments, terminal) as executor:
                cases = pipeline.run(
                    store, arguments.paths, request, executor, terminal, case_per_folder=arguments.case_per_folder
                )
        return _show(arguments, store, cases, terminal.problems)


def demo(arguments: Namespace) -> int:
    from casereel.demo import comparison, operation
    from casereel.pipeline import run as pipeline
    from casereel.pipeline.analyser import Request
    from casereel.pipeline.local import LocalPool
    from casereel.pipeline.models import add_model, model_file

    with store_of(arguments, create=True) as store:
        video = store.folder / "drawn-operation.mp4"
        with Terminal() as terminal, LocalPool() as pool:
            terminal.note("This video is synthetic: a drawn operation, analysed by a small model trained on drawings.")
            if not video.exists():
                terminal.begin("Drawing the operation")
                with naming(video):
                    operation.write_video(video)
            model = add_model(store, model_file(operation.MODEL), terminal)
            cases = pipeline.run(store, [video], Request(model=model), pool, terminal)
        if terminal.problems:
            return 1
        WRITERS[arguments.format](comparison.COLUMNS, comparison.compare(store, cases[0]), sys.stdout)
        sys.stdout.flush()
        terminal.note(f'The synthetic video is {video}. Next, try: casereel sql --store "{store.folder}" "FROM bouts"')
    return 0


def import_detections(arguments: Namespace) -> int:
    from casereel.pipeline import imports

    profile = profile_of(arguments)
    with store_of(arguments, create=True) as store:
        with Terminal() as terminal:
            cases = imports.import_detections(store, arguments.paths, profile, terminal)
        return _show(arguments, store, cases, terminal.problems)


def resmooth(arguments: Namespace) -> int:
    from casereel.pipeline import revise

    profile = profile_of(arguments)
    with store_of(arguments) as store:
        with Terminal() as terminal:
            cases = revise.resmooth(store, arguments.cases, profile, terminal)
        return _show(arguments, store, cases, terminal.problems)


def _executor(arguments: Namespace, terminal: Terminal) -> Executor:
    if arguments.ray:
        from casereel.pipeline.cluster import RayCluster

        terminal.begin("Starting Ray" if arguments.ray == "local" else "Joining Ray")
        return RayCluster(arguments.ray, arguments.workers)

    from casereel.pipeline.local import LocalPool

    return LocalPool(arguments.workers)


def _show(arguments: Namespace, store: Store, cases: Sequence[str], problems: Sequence[str]) -> int:
    if cases or arguments.format != "table":
        show(arguments, summary.COLUMNS, summary.summarise(store, cases))
    return 1 if problems else 0
