"""`casereel doctor`."""

import os
import tempfile
from argparse import Namespace
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

from casereel.cases.files import File
from casereel.doctor import checks, timing
from casereel.pipeline import library
from casereel.pipeline.backend import Wish
from casereel.pipeline.executor import Executor
from casereel.schema.errors import UsageError
from casereel.store.store import Store
from casereel.training.registry import resolve
from casereel_cli.places import executor_of, show, show_one, store_of
from casereel_cli.terminal import Terminal


def examine(arguments: Namespace) -> int:
    """A check that fails does not stop the others."""
    if arguments.quick and (arguments.video or arguments.model):
        raise UsageError("--quick times nothing, so it takes no video or model.")
    video = File.at(arguments.video) if arguments.video else None
    findings = [checks.attempt("decoders", checks.decoders), checks.attempt("encoder", checks.encoder)]
    measured: list[timing.Timing] = []
    with ExitStack() as stack:
        terminal, stores, executors = stack.enter_context(Terminal()), list[Store](), list[Executor]()
        folder = arguments.store or arguments.outer_store or arguments.usual_store

        def open_store() -> str:
            if not (folder / "catalog.sqlite").exists():
                return checks.place_for(folder)
            found = checks.storage(store := stack.enter_context(store_of(arguments)))
            stores.append(store)
            return found

        def start_workers() -> str:
            executors.append(stack.enter_context(executor_of(arguments, terminal)))
            return checks.processor(executors[0])

        findings += [checks.attempt("store", open_store), checks.attempt("workers", start_workers)]
        findings += [checks.attempt("service", lambda: checks.service(stores[0])) for _ in stores]
        if not stores and os.environ.get("CASEREEL_URL"):
            advice = "CASEREEL_URL is not asked. Run doctor on the service's machine, with its --store."
            findings.append(checks.Finding(check="service", state="skipped", found=advice))
        store = stores[0] if stores else stack.enter_context(_scratch_store(stack))
        if executors:
            findings.append(card := checks.attempt("GPU", lambda: checks.card(executors[0], arguments.device)))
            if arguments.ray:
                findings.append(checks.attempt("cluster", lambda: checks.cluster(store, executors[0])))

            def speed() -> str:
                measured.append(_timed(arguments, video, store, executors[0], terminal))
                return _verdict(measured[0])

            lacks_card = arguments.device == "cuda" and card.state == "failed"
            if not (arguments.quick or lacks_card):
                findings.append(checks.attempt("speed", speed))
    rows = list(map(asdict, findings))
    if arguments.format == "json":
        show_one({"checks": rows, "timing": asdict(measured[0]) if measured else None})
    else:
        show(arguments, list(rows[0]), rows)
    return int(any(one.state == "failed" for one in findings))


def _scratch_store(stack: ExitStack) -> Store:
    return Store(Path(stack.enter_context(tempfile.TemporaryDirectory())), create=True, in_folder=True)


def _timed(
    arguments: Namespace, video: File | None, store: Store, executor: Executor, terminal: Terminal
) -> timing.Timing:
    default = store.row("SELECT name FROM models WHERE is_default AND model_id != ''")
    if video and not (arguments.model or default):
        raise UsageError("Timing your own video takes your own model. Give --model.")
    if arguments.model:
        model = resolve(store, arguments.model, terminal)
    else:
        model = library.detector(store, default[0]) if default else timing.stand_in(store, terminal)
    return timing.time_run(store, video, model, executor, Wish(device=arguments.device), terminal)


def _verdict(found: timing.Timing) -> str:
    basis = "estimated from made-up video; name one of yours to measure it" if found.is_estimate else "measured"
    return (
        f"about {float(f'{found.hours_a_day:.2g}'):,g} hours of video in 24, for {found.video}, "
        f"with {found.model} in {found.precision.upper()} on the {'CPU' if found.device == 'cpu' else 'GPU'} ({basis})"
    )
