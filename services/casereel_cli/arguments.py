"""The command line."""

import os
from argparse import ArgumentParser, ArgumentTypeError, _SubParsersAction
from pathlib import Path

from casereel import __version__
from casereel.query.formats import WRITERS
from casereel.schema import defaults

_MAX_WORKERS = 1024


def parser() -> ArgumentParser:
    top = ArgumentParser(prog="casereel", description="Operating-room recordings in; timelines and case metrics out.")
    top.add_argument("--version", action="version", version=f"casereel {__version__}")
    top.add_argument("--store", type=_path, metavar="FOLDER", dest="outer_store", help="as after a command")
    commands = top.add_subparsers(required=True, metavar="COMMAND")

    _command(commands, "demo", "draw a short operation, analyse it, and compare with the truth", store="casereel-demo")

    run = _command(commands, "run", "analyse recordings")
    run.add_argument("paths", nargs="+", type=_path, metavar="PATH", help="recordings, or folders of them")
    run.add_argument("--model", required=True, type=_path, metavar="M.pt", help="a YOLO detect or pose model")
    _profile(run)
    run.add_argument("--case-per-folder", action="store_true", help="make one case of each folder's recordings")
    run.add_argument("--every-frame", action="store_true", help="infer all frames, not only those that matter")
    for name, choices in (("--precision", defaults.PRECISIONS), ("--device", ("cpu", "cuda"))):
        run.add_argument(name, type=str.lower, choices=("auto", *choices), default="auto", help="default: auto")
    run.add_argument("--ray", metavar="ADDRESS|local", help="run on a Ray cluster, from one of its nodes")
    run.add_argument("--workers", type=_workers, metavar="N", help="on this machine; default: one for each core")

    imports = _group(commands, "import", "bring in results from elsewhere")
    detections = _command(imports, "detections", "another detector's output, a case for each file", "import_detections")
    detections.add_argument("paths", nargs="+", type=_path, metavar="FILE", help="CSV files, or folders of them")
    _profile(detections)

    resmooth = _command(commands, "resmooth", "rebuild timelines from the stored boxes")
    resmooth.add_argument("cases", nargs="*", metavar="CASE", help="default: all")
    _profile(resmooth)

    sql = _command(commands, "sql", "query the views")
    sql.add_argument("query", metavar="QUERY", help='a SELECT in DuckDB\'s SQL; "show tables" lists the views')

    cases = _group(commands, "cases", "list, regroup and rename cases, without detecting again")
    _command(cases, "list", "all cases", "list_cases")
    join = _command(cases, "join", "make one case of several, in the order given")
    join.add_argument("cases", nargs="+", metavar="CASE")
    join.add_argument("--name", help="default: the first case's")
    split = _command(cases, "split", "cut a case between its recordings")
    split.add_argument("case", metavar="CASE")
    split.add_argument(
        "at", nargs="*", metavar="RECORDING", help="file name or position that starts a new case; default: each"
    )
    rename = _command(cases, "rename", "change a case's name")
    rename.add_argument("case", metavar="CASE")
    rename.add_argument("name", metavar="NAME")
    return top


def _group(commands: _SubParsersAction[ArgumentParser], name: str, summary: str) -> _SubParsersAction[ArgumentParser]:
    return commands.add_parser(name, help=summary, description=summary).add_subparsers(required=True, metavar="COMMAND")


def _command(
    commands: _SubParsersAction[ArgumentParser], name: str, summary: str, function: str = "", *, store: str = ""
) -> ArgumentParser:
    command = commands.add_parser(name, help=summary, description=summary)
    usual = store or os.environ.get("CASEREEL_STORE") or defaults.STORE
    command.set_defaults(command=function or name, usual_store=_path(usual))
    where = f"./{store}" if store else f"$CASEREEL_STORE, or ./{defaults.STORE}"
    command.add_argument("--store", type=_path, metavar="FOLDER", help=f"default: {where}")
    command.add_argument("--format", type=str.lower, choices=WRITERS, default="table", help="default: table")
    return command


def _profile(command: ArgumentParser) -> None:
    command.add_argument("--profile", type=_path, metavar="FILE.toml", help="default: each case's last profile")


def _path(text: str) -> Path:
    if not text:  # an unset shell variable would otherwise mean the current folder
        raise ArgumentTypeError("the path is empty")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's raises on an unknown user)


def _workers(text: str) -> int:
    if not text.isdecimal() or not 1 <= int(text) <= _MAX_WORKERS:
        raise ArgumentTypeError(f"{text!r} is not a number from 1 to {_MAX_WORKERS}")
    return int(text)
