"""Commands that analyse on this machine. Each imports what it needs when called, so that the others start quickly."""

import shlex
import sys
from argparse import Namespace
from collections.abc import Sequence

from casereel.query import summary
from casereel.query.formats import WRITERS
from casereel.schema.errors import UsageError, naming
from casereel.store.store import Store
from casereel_cli import sheet
from casereel_cli.places import executor_of, phasing_of, profile_of, show, store_of
from casereel_cli.terminal import Terminal


def run(arguments: Namespace) -> int:
    from casereel.pipeline import run as pipeline
    from casereel.pipeline.analyser import Request
    from casereel.pipeline.backend import Wish
    from casereel.pipeline.models import add_model, model_file

    if not arguments.model and not arguments.phases:
        raise UsageError("Give a detector with --model, phases with --phases, or both.")
    if not arguments.model and (arguments.profile or arguments.every_frame):
        raise UsageError("--profile and --every-frame are for a detector. Give one with --model.")
    profile, checkpoint = profile_of(arguments), arguments.model and model_file(arguments.model)
    sheet.require_sheet_for_options(arguments)
    with store_of(arguments, create=True) as store:
        with Terminal() as terminal:
            import_sheet = arguments.sheet and sheet.prepared(arguments, store)
            request = Request(
                phasing=phasing_of(arguments, store),
                model=add_model(store, checkpoint, terminal) if checkpoint else None,
                profile=profile,
                every_frame=arguments.every_frame,
                wish=Wish(device=arguments.device, precision=arguments.precision),
            )
            with executor_of(arguments, terminal) as executor:
                cases = pipeline.run(
                    store,
                    arguments.paths,
                    request,
                    executor,
                    terminal,
                    case_per_folder=arguments.case_per_folder,
                    once_grouped=lambda: sheet.tell(import_sheet(), terminal) if import_sheet else None,
                )
        return _show(arguments, store, cases, terminal.problems)


def add(arguments: Namespace) -> int:
    from casereel.pipeline import run as pipeline
    from casereel.pipeline.local import LocalPool

    with store_of(arguments, create=True) as store:
        with Terminal() as terminal, LocalPool() as pool:
            cases = pipeline.add(store, arguments.paths, pool, terminal, case_per_folder=arguments.case_per_folder)
        return _show(arguments, store, cases, terminal.problems)


def demo(arguments: Namespace) -> int:
    from casereel.demo import comparison, operation
    from casereel.pipeline import run as pipeline
    from casereel.pipeline.analyser import Request
    from casereel.pipeline.local import LocalPool
    from casereel.pipeline.models import add_model, model_file
    from casereel.store.drafts import drafting
    from casereel_cli.sharing import write_report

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
        title = "A drawn operation (synthetic video)"
        with drafting(report := store.folder / "report.html") as draft:
            write_report(store, {"case": summary.summarise(store, cases)[0]["case_id"], "title": title}, draft)
        command = shlex.quote(sys.argv[0]) if sys.argv[0].endswith("casereel") else "casereel"
        where = f"--store {shlex.quote(str(arguments.store or arguments.outer_store or arguments.usual_store))}"
        for line in (
            f"The synthetic video is {video}, and its report is {report}.",
            "To open the web pages, make a token, start the service, and sign in at http://127.0.0.1:8000:",
            f"  {command} token create me --role admin {where}",
            f"  {command} serve {where}",
        ):
            terminal.note(line)
    return 0


def import_detections(arguments: Namespace) -> int:
    from casereel.pipeline import imports

    profile = profile_of(arguments)
    with store_of(arguments, create=True) as store:
        with Terminal() as terminal:
            cases = imports.import_detections(store, arguments.paths, profile, terminal, arguments.model)
        return _show(arguments, store, cases, terminal.problems)


def resmooth(arguments: Namespace) -> int:
    from casereel.pipeline.resmooth import resmooth as rebuild

    profile = profile_of(arguments)
    with store_of(arguments) as store:
        with Terminal() as terminal:
            cases = rebuild(
                store, arguments.cases, profile, terminal, phasing_of(arguments, store), left_out=arguments.left_out
            )
        return _show(arguments, store, cases, terminal.problems)


def _show(arguments: Namespace, store: Store, cases: Sequence[str], problems: Sequence[str]) -> int:
    if cases or arguments.format != "table":
        show(arguments, summary.COLUMNS, summary.summarise(store, cases))
    return 1 if problems else 0
