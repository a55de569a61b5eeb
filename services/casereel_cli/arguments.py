"""The command line. Each command names the module and the function that carry it out."""

import os
from argparse import ArgumentParser, ArgumentTypeError, _SubParsersAction
from collections.abc import Callable
from pathlib import Path

from casereel import __version__
from casereel.query.formats import WRITERS
from casereel.schema import defaults

type Commands = _SubParsersAction[ArgumentParser]

_MAX_WORKERS, _MAX_PORT, _RAY_PORT = 1024, 65535, 6379


def parser() -> ArgumentParser:
    top = ArgumentParser(prog="casereel", description="Operating-room recordings in; timelines and case metrics out.")
    top.add_argument("--version", action="version", version=f"casereel {__version__}")
    top.add_argument(
        "--store", type=_path, metavar="FOLDER", dest="outer_store", help="the store; it can also follow a command"
    )
    top.add_argument("--url", dest="outer_url", metavar="URL", help="the service; it can also follow a command")
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    for add in (_analysing, _desk, _cases, _admin, _serving):
        add(commands)
    return top


def _analysing(commands: Commands) -> None:
    summary = "draw a short operation, analyse it, and compare with the truth"
    _command(commands, "demo", summary, "analysing.demo", store="casereel-demo")

    run = _command(commands, "run", "analyse recordings on this machine", "analysing.run")
    _recordings(run)
    run.add_argument("--model", required=True, type=_path, metavar="M.pt", help="a YOLO detect or pose model")
    _profile(run)
    _effort(run)
    run.add_argument("--device", type=str.lower, choices=("auto", "cpu", "cuda"), default="auto", help="default: auto")
    run.add_argument("--ray", metavar="ADDRESS|local", help="run on a Ray cluster, from one of its nodes")
    _workers(run)

    imports = _group(commands, "import", "bring in results from elsewhere")
    summary = "another detector's output, a case for each file"
    detections = _command(imports, "detections", summary, "analysing.import_detections")
    detections.add_argument("paths", nargs="+", type=_path, metavar="FILE", help="CSV files, or folders of them")
    _profile(detections)

    resmooth = _command(commands, "resmooth", "rebuild timelines from the stored boxes", "analysing.resmooth")
    resmooth.add_argument("cases", nargs="*", metavar="CASE", help="default: all")
    _profile(resmooth)


def _desk(commands: Commands) -> None:
    sql = _command(commands, "sql", "query the views", "desk.sql")
    sql.add_argument("query", metavar="QUERY", help='a SELECT in DuckDB\'s SQL; "show tables" lists the views')

    upload = _command(commands, "upload", "send recordings to the service; the same command resumes", "desk.upload")
    _recordings(upload)
    _order(upload)
    upload.add_argument("--wait", action="store_true", help="until they are analysed, and then print their cases")

    _command(commands, "status", "what the service is doing, and why anything waits", "desk.status")


def _cases(commands: Commands) -> None:
    cases = _group(commands, "cases", "list, regroup, rename, reanalyse and erase cases")
    _command(cases, "list", "all cases", "desk.list_cases")
    join = _command(cases, "join", "make one case of several, in the order given", "desk.join")
    join.add_argument("cases", nargs="+", metavar="CASE")
    join.add_argument("--name", help="default: the first case's")
    split = _command(cases, "split", "cut a case between its recordings", "desk.split")
    split.add_argument("case", metavar="CASE")
    split.add_argument(
        "at", nargs="*", metavar="RECORDING", help="file name or position that starts a new case; default: each"
    )
    rename = _command(cases, "rename", "change a case's name", "desk.rename")
    rename.add_argument("case", metavar="CASE")
    rename.add_argument("name", metavar="NAME")
    for action, summary, every in (
        ("cancel", "take cases out of the service's queue", "that is queued"),
        ("retry", "queue cases again as they were last ordered", "that failed or was cancelled"),
        ("reanalyse", "queue cases for another model or profile", "that was uploaded"),
    ):
        command = _command(cases, action, summary, "desk.steer")
        command.add_argument("cases", nargs="*", metavar="CASE")
        command.add_argument("--all", action="store_true", help=f"every case {every}")
        command.set_defaults(action=action)
    _order(command)
    erase = _command(cases, "erase", "remove a case, its video and all that came from it", "desk.erase")
    erase.add_argument("case", metavar="CASE")
    erase.add_argument("--yes", action="store_true", help="do not ask")


def _admin(commands: Commands) -> None:
    models = _group(commands, "model", "the service's models")
    add = _command(models, "add", "add a model, or replace the one of its name", "admin.add_model")
    add.add_argument("model", type=_path, metavar="M.pt")
    add.add_argument("--name", help="default: the file's")
    add.add_argument("--profile", type=_path, metavar="FILE.toml")
    add.add_argument("--default", action="store_true", help="use it where no model is named, as the first one is")
    _command(models, "list", "all models", "admin.list_models")
    _command(models, "remove", "remove a model; its results stay", "admin.remove_model").add_argument(
        "name", metavar="NAME"
    )

    tokens = _group(commands, "token", "who may use the service")
    create = _command(tokens, "create", "print a new token", "admin.create_token")
    create.add_argument("name", metavar="NAME")
    create.add_argument("--role", required=True, nargs="+", action="extend", type=str.lower, choices=defaults.ROLES)
    create.add_argument("--expires-in", type=_number(1, defaults.MAX_DAYS), metavar="DAYS", help="default: never")
    _command(tokens, "list", "all tokens, without their secrets", "admin.list_tokens")
    _command(tokens, "revoke", "end a token at once", "admin.revoke_token").add_argument("name", metavar="NAME")

    retention = _command(commands, "retention", "show or set how long the service keeps video", "admin.retention")
    retention.add_argument("days", nargs="?", type=_days_or_off, metavar="DAYS|off")

    audit = _command(
        commands, "audit", "who uploaded, asked, watched and erased what, newest first", "admin.read_audit"
    )
    audit.add_argument("--who", metavar="NAME")
    audit.add_argument("--action", help="such as upload, query, 'watch video' or erase")
    audit.add_argument(
        "--limit", type=_number(0, defaults.MAX_PAGE_ROWS), default=100, metavar="N", help="default: 100"
    )
    audit.add_argument("--offset", type=_number(0, 1 << 53), default=0, metavar="N")


def _serving(commands: Commands) -> None:
    serve = _command(commands, "serve", "run the whole service on this machine", "serving.serve")
    _address(serve, defaults.PORT)
    serve.add_argument("--tls-cert", type=_path, metavar="FILE.pem")
    serve.add_argument("--tls-key", type=_path, metavar="FILE.pem")
    _workers(serve)
    serve.add_argument("--api-only", action="store_true", help="leave analysis to `casereel coordinator`")
    for name, low, usual in (
        ("seconds", 1, defaults.SQL_SECONDS),
        ("memory-mb", 512, defaults.SQL_MEMORY_MB),
        ("rows", 1, defaults.SQL_ROWS),
    ):
        meaning = f"limit for a query; default: {usual}"
        serve.add_argument(f"--sql-{name}", type=_number(low, 10**9), default=usual, metavar="N", help=meaning)

    _address(
        _command(commands, "coordinator", "run Ray's head, and give it the queue", "serving.coordinator"), _RAY_PORT
    )
    worker = commands.add_parser("worker", help="join a coordinator's cluster")
    worker.set_defaults(command="serving.worker")
    worker.add_argument("coordinator", metavar="HOST:PORT")
    worker.add_argument("--host", help="this machine's address; default: the one that reaches the coordinator")
    _workers(worker)

    for action, summary in (
        ("backup", "copy the store into a folder"),
        ("restore", "fill an empty store from a backup"),
    ):
        command = _command(commands, action, summary, "serving.copy_store")
        command.add_argument("folder", type=_path, metavar="FOLDER")
        command.set_defaults(action=action)


def _group(commands: Commands, name: str, summary: str) -> Commands:
    return commands.add_parser(name, help=summary, description=summary).add_subparsers(required=True, metavar="COMMAND")


def _command(commands: Commands, name: str, summary: str, function: str, *, store: str = "") -> ArgumentParser:
    command = commands.add_parser(name, help=summary, description=summary)
    usual = store or os.environ.get("CASEREEL_STORE") or defaults.STORE
    command.set_defaults(command=function, usual_store=_path(usual), store=None)
    place = command.add_mutually_exclusive_group()
    if name != "upload":
        where = f"./{store}" if store else f"$CASEREEL_STORE, or ./{defaults.STORE}"
        place.add_argument("--store", type=_path, metavar="FOLDER", help=f"default: {where}")
    if function.startswith(("desk.", "admin.")):
        place.add_argument("--url", help="the service, with a token in $CASEREEL_TOKEN; default: $CASEREEL_URL")
    if name not in ("serve", "coordinator"):
        command.add_argument("--format", type=str.lower, choices=WRITERS, default="table", help="default: table")
    return command


def _recordings(command: ArgumentParser) -> None:
    command.add_argument("paths", nargs="+", type=_path, metavar="PATH", help="recordings, or folders of them")
    command.add_argument("--case-per-folder", action="store_true", help="make one case of each folder's recordings")


def _effort(command: ArgumentParser) -> None:
    command.add_argument("--every-frame", action="store_true", help="infer all frames, not only those that matter")
    choices = ("auto", *defaults.PRECISIONS)
    command.add_argument("--precision", type=str.lower, choices=choices, default="auto", help="default: auto")


def _order(command: ArgumentParser) -> None:
    command.add_argument("--model", metavar="NAME", help="default: the service's default model")
    _effort(command)


def _workers(command: ArgumentParser) -> None:
    command.add_argument(
        "--workers", type=_number(1, _MAX_WORKERS), metavar="N", help="on this machine; default: one for each core"
    )


def _address(command: ArgumentParser, port: int) -> None:
    command.add_argument("--host", default=defaults.HOST, help=f"where to listen; default: {defaults.HOST}")
    command.add_argument("--port", type=_number(0, _MAX_PORT), default=port, metavar="N", help=f"default: {port}")


def _profile(command: ArgumentParser) -> None:
    command.add_argument("--profile", type=_path, metavar="FILE.toml", help="default: each case's last profile")


def _path(text: str) -> Path:
    if not text:  # an unset shell variable would otherwise mean the current folder
        raise ArgumentTypeError("the path is empty")
    return Path(os.path.expanduser(text))  # noqa: PTH111 (Path's raises on an unknown user)


def _number(low: int, high: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or not low <= int(text) <= high:
            raise ArgumentTypeError(f"{text!r} is not a number from {low} to {high}")
        return int(text)

    return number


def _days_or_off(text: str) -> int:
    return 0 if text.lower() == "off" else _number(1, defaults.MAX_DAYS)(text)
