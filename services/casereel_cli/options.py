"""Options that several commands share."""

import os
from argparse import ArgumentParser, ArgumentTypeError, _SubParsersAction
from collections.abc import Callable
from pathlib import Path

from casereel.query.formats import WRITERS
from casereel.schema import defaults, spans
from casereel.schema.errors import UsageError

type Commands = _SubParsersAction[ArgumentParser]

_MAX_WORKERS, _MAX_PORT = 1024, 65535


def add_group(commands: Commands, name: str, summary: str) -> Commands:
    return commands.add_parser(name, help=summary, description=summary).add_subparsers(required=True, metavar="COMMAND")


def add_command(commands: Commands, name: str, summary: str, function: str, *, store: str = "") -> ArgumentParser:
    command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
    usual = store or os.environ.get("CASEREEL_STORE") or defaults.STORE
    command.set_defaults(command=function, usual_store=as_path(usual), store=None)
    place = command.add_mutually_exclusive_group()
    if name != "upload":
        where = f"./{store}" if store else f"$CASEREEL_STORE, or ./{defaults.STORE}"
        place.add_argument("--store", type=as_path, metavar="FOLDER", help=f"default: {where}")
    if function.startswith(
        ("desk.", "admin.", "sheet.", "statistics.", "sharing.", "labelling.", "reviewing.", "phases_desk.")
    ):
        place.add_argument("--url", help="the service, with a token in $CASEREEL_TOKEN; default: $CASEREEL_URL")
    if not function.endswith((".serve", ".coordinator", ".report", "sharing.export", ".clip")):
        command.add_argument("--format", type=str.lower, choices=WRITERS, default="table", help="default: table")
    return command


def add_recordings(command: ArgumentParser) -> None:
    command.add_argument("paths", nargs="+", type=as_path, metavar="PATH", help="recordings, or folders of them")
    command.add_argument("--case-per-folder", action="store_true", help="make one case of each folder's recordings")


def add_effort(command: ArgumentParser) -> None:
    command.add_argument("--every-frame", action="store_true", help="infer all frames, not only those that matter")
    choices = ("auto", *defaults.PRECISIONS)
    command.add_argument("--precision", type=str.lower, choices=choices, default="auto", help="default: auto")


def add_order(command: ArgumentParser) -> None:
    command.add_argument("--model", metavar="NAME", help="default: the service's default model")
    add_effort(command)


def add_workers(command: ArgumentParser) -> None:
    command.add_argument(
        "--workers", type=as_number(1, _MAX_WORKERS), metavar="N", help="on this machine; default: one for each core"
    )


def add_cluster(command: ArgumentParser) -> None:
    command.add_argument(
        "--device", type=str.lower, choices=("auto", "cpu", "cuda"), default="auto", help="default: auto"
    )
    command.add_argument("--ray", metavar="ADDRESS|local", help="run on a Ray cluster, from one of its nodes")
    add_workers(command)


def add_address(command: ArgumentParser, port: int) -> None:
    command.add_argument("--host", default=defaults.HOST, help=f"where to listen; default: {defaults.HOST}")
    command.add_argument("--port", type=as_number(0, _MAX_PORT), default=port, metavar="N", help=f"default: {port}")


def add_profile(command: ArgumentParser) -> None:
    command.add_argument("--profile", type=as_path, metavar="FILE.toml", help="default: each case's last profile")


def as_path(text: str) -> Path:
    if not text:  # an unset shell variable would otherwise mean the current folder
        raise ArgumentTypeError("the path is empty")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's raises on an unknown user)


def as_number(low: int, high: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or not low <= int(text) <= high:
            raise ArgumentTypeError(f"{text!r} is not a number from {low} to {high}")
        return int(text)

    return number


def as_days_or_off(text: str) -> int:
    return 0 if text.lower() == "off" else as_number(1, defaults.MAX_DAYS)(text)


def add_sheet(command: ArgumentParser, *, beside_recordings: bool = False) -> None:
    if beside_recordings:
        command.add_argument("--cases", dest="sheet", type=as_path, metavar="SHEET", help="a case sheet to import too")
    else:
        command.add_argument("sheet", type=as_path, metavar="SHEET", help="CSV or XLSX, with a case_id column")
        command.add_argument("--dry-run", action="store_true", help="list its columns, and change nothing")
    add_names(command, "--omit", "columns of the sheet to leave out, now and in later imports")
    add_names(command, "--include", "columns that an earlier import left out")
    command.add_argument("--dates", choices=("day-first", "month-first"), help="if the sheet does not tell")
    command.add_argument("--decimal", choices=("point", "comma"), help="if the sheet does not tell")


def add_names(
    command: ArgumentParser, option: str, meaning: str, metavar: str = "COLUMN", dest: str | None = None
) -> None:
    """Several, with commas between them or with the option repeated."""

    def names(text: str) -> list[str]:
        return [name.strip() for name in text.split(",") if name.strip()]

    command.add_argument(option, type=names, action="extend", metavar=f"{metavar},…", help=meaning, dest=dest)


def as_span(text: str) -> spans.Span:
    try:
        return spans.span(text)
    except UsageError as error:
        raise ArgumentTypeError(error) from None


def as_span_or_off(text: str) -> spans.Span | None:
    return None if text.lower() == "off" else as_span(text)


def as_seconds(text: str) -> float:
    try:
        return spans.seconds(text)
    except UsageError as error:
        raise ArgumentTypeError(error) from None


def add_set(command: ArgumentParser) -> None:
    command.add_argument(
        "--set", default=defaults.LABEL_SET, metavar="NAME", help="if the store has several label sets"
    )


def add_seed(command: ArgumentParser) -> None:
    command.add_argument("--seed", type=as_number(0, (1 << 31) - 1), default=0, metavar="N")


def add_pattern(command: ArgumentParser) -> None:
    command.add_argument("--pattern", help="maps images' names to cases, such as '{case}_{frame}' or '{case}/*'")


def add_renaming(command: ArgumentParser) -> None:
    add_names(command, "--rename", "classes that have another name here", "OLD=NEW")
    add_names(command, "--ignore", "classes to leave out", "CLASS")
