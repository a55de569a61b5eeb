"""Commands for the case sheet, windows and segments."""

import json
from argparse import Namespace
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from casereel.pipeline.listener import Listener
from casereel.schema import defaults
from casereel.schema.errors import UsageError
from casereel.schema.readable import read_within
from casereel.store.store import Store
from casereel_cli.places import LOCAL_USER, ask, checked, client_of, given, show, show_one, store_of
from casereel_cli.terminal import Terminal

if TYPE_CHECKING:
    from casereel_cli.client import Client

type Import = Callable[[], Mapping[str, Any]]
_OPTIONS = ("omit", "include", "dates", "decimal", "dry_run")
_MOST_LINES = 20


def import_cases(arguments: Namespace) -> int:
    with Terminal() as terminal:
        if client := client_of(arguments):
            found = sent(arguments, client)
        else:
            with store_of(arguments, create=True) as store:
                found = prepared(arguments, store)()
        tell(found, terminal, with_columns=False, is_dry=arguments.dry_run)
    if arguments.format == "json":
        show_one(found)
    elif found["columns"] or arguments.format == "csv":
        show(arguments, ("column", "heading", "type", "seen_by_analysts"), found["columns"])
    return 1 if terminal.problems else 0


def prepared(arguments: Namespace, store: Store) -> Import:
    """Reads the sheet now, so that a bad one stops a command before its long work."""
    from casereel.cases.sheet_file import Reading
    from casereel.pipeline import sheets

    reading = checked(Reading, given(arguments, *_OPTIONS))
    sheet = sheets.read(store, read_within(arguments.sheet, defaults.MAX_SHEET_BYTES), str(arguments.sheet), reading)
    return lambda: sheets.import_sheet(store, sheet, reading, LOCAL_USER).model_dump()


def sent(arguments: Namespace, client: Client, **more: object) -> Any:
    query = urlencode(given(arguments, *_OPTIONS) | {"name": str(arguments.sheet)} | more, doseq=True, errors="replace")
    with client.request(
        "POST", f"/v1/sheet?{query}", {}, read_within(arguments.sheet, defaults.MAX_SHEET_BYTES)
    ) as answer:
        return json.loads(answer.read())


def require_sheet_for_options(arguments: Namespace) -> None:
    if not arguments.sheet and (options := given(arguments, *_OPTIONS)):
        raise UsageError(f"--{min(options)} is for a case sheet. Give one with --cases.")


def tell(found: Mapping[str, Any], listener: Listener, *, with_columns: bool = True, is_dry: bool = False) -> None:
    for problem in found["problems"]:
        listener.problem(problem)
    lines = [*found["notes"], *(f"{row['case_id']} waits. {row['why']}" for row in found["waiting"][:_MOST_LINES])]
    if more := len(found["waiting"][_MOST_LINES:]):
        lines.append(f"{more} more wait. `casereel cases waiting` lists them.")
    lines.append(f"Rows {'that would be ' * is_dry}applied: {found['applied']}. Waiting: {len(found['waiting'])}.")
    if seen := [column["column"] for column in found["columns"] if column["seen_by_analysts"]]:
        columns = ", ".join(seen) if with_columns else "the columns below"
        lines.append(f"Analysts will see {columns}. --omit leaves out any that identify a patient.")
    for line in lines:
        listener.note(line)


def list_waiting(arguments: Namespace) -> int:
    def local(store: Store) -> Any:
        from casereel.pipeline import sheets

        return sheets.list_waiting(store)

    return show(arguments, ("case_id", "why"), ask(arguments, local, "GET", "/v1/sheet/waiting"))


def mark(arguments: Namespace) -> int:
    span = arguments.span and asdict(arguments.span)
    change = {"segments": {arguments.segment: span}} if "segment" in arguments else {"window": span}

    def local(store: Store) -> dict[str, Any]:
        from casereel.cases import marks
        from casereel.pipeline import revise

        return asdict(marks.of_case(store, revise.mark(store, arguments.case, checked(marks.MarksChange, change))))

    now = ask(arguments, local, "PATCH", "/v1/cases", arguments.case, "marks", body=change)
    rows = [{"kind": "window", "name": None} | now["window"]] if now["window"] else []
    rows += [{"kind": "segment", "name": name} | own for name, own in now["segments"].items()]
    return show(arguments, ("kind", "name", "start_s", "end_s"), rows)
