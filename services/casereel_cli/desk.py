"""Commands that work alike on a store's folder and through the service."""

import sys
from argparse import Namespace
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from casereel.query import summary
from casereel.query.formats import WRITERS, printable
from casereel.schema.errors import UsageError, size_text
from casereel.store.store import Store
from casereel_cli.places import LOCAL_USER, ask, client_of, show, show_one, store_of

_PROGRESS = ("case_id", "status", "in_queue", "done_pct", "why")


def sql(arguments: Namespace) -> int:
    if client := client_of(arguments):
        client.copy("POST", "/v1/sql", {"sql": arguments.query, "format": arguments.format}, sys.stdout.buffer)
        return 0
    from casereel.query.sql import query

    with store_of(arguments) as store, query(store, arguments.query) as result:
        WRITERS[arguments.format](result.columns, result.rows, sys.stdout)
    return 0


def status(arguments: Namespace) -> int:
    from casereel.cases.status import status

    now = ask(arguments, status, "GET", "/v1/status")
    if arguments.format == "json":
        return show_one(now)
    if arguments.format == "table":
        print("Cases:", ", ".join(f"{count} {name}" for name, count in now["counts"].items()))
        print(f"Uploads: {now['files_uploading']} unfinished, with {size_text(now['bytes_to_come'])} to come", end="")
        print(f"; {now['files_arrived']} arrived and in no case yet" * bool(now["files_arrived"]))
        print(f"Workers: {now['workers']}, at {now['frames_per_s']:.0f} frames a second")
        if now["obstacle"]:
            print(printable(now["obstacle"]))
        if now["cases"]:
            print()
    return show(arguments, _PROGRESS, now["cases"]) if now["cases"] or arguments.format == "csv" else 0


def list_cases(arguments: Namespace) -> int:
    return show(arguments, summary.WITH_ERROR, ask(arguments, summary.summarise, "GET", "/v1/summary"))


def join(arguments: Namespace) -> int:
    local = _revision("join", arguments.cases, arguments.name)
    body = {"cases": arguments.cases, "name": arguments.name}
    return show(arguments, summary.WITH_ERROR, ask(arguments, local, "POST", "/v1/joins", body=body))


def split(arguments: Namespace) -> int:
    local, path = _revision("split", arguments.case, arguments.at), ("/v1/cases", arguments.case, "split")
    return show(arguments, summary.WITH_ERROR, ask(arguments, local, "POST", *path, body={"at": arguments.at}))


def rename(arguments: Namespace) -> int:
    local, body = _revision("rename", arguments.case, arguments.name), {"name": arguments.name}
    return show(arguments, summary.WITH_ERROR, ask(arguments, local, "PATCH", "/v1/cases", arguments.case, body=body))


def erase(arguments: Namespace) -> int:
    from casereel.cases import erasure

    if not arguments.yes:
        if not sys.stdin.isatty():
            raise UsageError(f"{arguments.case}: erasing a case cannot be undone. Add --yes.")
        print("Erasing a case cannot be undone. Type its name to go on: ", end="", file=sys.stderr, flush=True)
        if sys.stdin.readline().strip() != arguments.case:
            raise UsageError("Nothing was erased.")

    def local(store: Store) -> dict[str, Any]:
        return asdict(erasure.erase(store, arguments.case, LOCAL_USER))

    erased = ask(arguments, local, "DELETE", "/v1/cases", arguments.case)
    if arguments.format == "json":
        show_one(erased)
    else:
        lines = [f"Erased {erased['case_id']}: {', '.join(erased['recordings'])}, and all results.", "Out of reach:"]
        print(*map(printable, [*lines, *(f"- {thing}" for thing in erased["out_of_reach"])]), sep="\n")
    if erased["pending"]:
        print(f"Its objects are not gone yet: {erased['pending']} The service will remove them.", file=sys.stderr)
    return 1 if erased["pending"] else 0


def steer(arguments: Namespace) -> int:
    """Cancel, retry or reanalyse."""
    from casereel.cases import queue
    from casereel.cases.status import progress

    if bool(arguments.cases) == arguments.all:
        raise UsageError("Name the cases, or give --all.")
    cases = arguments.cases or None
    order = {name: getattr(arguments, name) for name in ("model", "every_frame", "precision") if name in arguments}

    def local(store: Store) -> list[dict[str, Any]]:
        if arguments.action == "reanalyse":
            return progress(store, queue.reanalyse(store, cases, queue.Order(**order), LOCAL_USER))
        return progress(
            store, (queue.retry if arguments.action == "retry" else queue.cancel_cases)(store, cases, LOCAL_USER)
        )

    return show(
        arguments,
        _PROGRESS,
        ask(arguments, local, "POST", f"/v1/queue/{arguments.action}", body={"cases": cases} | order),
    )


def upload(arguments: Namespace) -> int:
    from casereel.cases.files import RECORDING_SUFFIXES, find_files
    from casereel_cli import sheet
    from casereel_cli.terminal import Terminal
    from casereel_cli.upload import Sender

    if not (client := client_of(arguments)):
        raise UsageError("Give the service's address with --url, or in CASEREEL_URL.")
    sheet.require_sheet_for_options(arguments)
    options = {name: getattr(arguments, name) for name in ("model", "case_per_folder", "every_frame", "precision")}
    with Terminal() as terminal:
        found, sender = find_files(arguments.paths, RECORDING_SUFFIXES), Sender(client, terminal)
        for problem in found.problems:
            terminal.problem(problem)
        if arguments.sheet:  # a bad one stops the command before its long work
            sheet.sent(arguments, client, dry_run=True)
        for note in found.notes:
            terminal.note(note)
        if not (batch_id := sender.upload(found.files, options)):
            return 1
        if arguments.sheet and arguments.wait:  # so that it holds even if the wait is broken off
            sheet.sent(arguments, client)
        batch = sender.follow(batch_id, wait=arguments.wait)
        if arguments.sheet:
            sheet.tell(sheet.sent(arguments, client), terminal)
        for case in batch["cases"] if arguments.wait else ():
            if case["why"]:
                terminal.problem(case["why"] if case["case_id"] in case["why"] else f"{case['case_id']}: {case['why']}")
    if arguments.wait:
        show(arguments, summary.COLUMNS, batch["cases"])
    else:
        show(arguments, ("name", "size", "received"), batch["files"])
    return 1 if terminal.problems else 0


def _revision(function: str, *values: object) -> Callable[[Store], list[dict[str, Any]]]:
    def local(store: Store) -> list[dict[str, Any]]:
        from casereel.pipeline import revise

        return summary.summarise(store, getattr(revise, function)(store, *values))

    return local
