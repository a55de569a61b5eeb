"""The command line. Each command names the module and the function that carry it out."""

from argparse import ArgumentParser

from casereel import __version__
from casereel.schema import defaults
from casereel_cli import cohort_arguments, label_arguments, phase_arguments, remedy_arguments
from casereel_cli.options import (
    Commands,
    add_address,
    add_cluster,
    add_command,
    add_effort,
    add_group,
    add_order,
    add_profile,
    add_recordings,
    add_sheet,
    add_workers,
    as_days_or_off,
    as_number,
    as_path,
    as_span_or_off,
)

_RAY_PORT = 6379


def parser() -> ArgumentParser:
    top = ArgumentParser(prog="casereel", description="Operating-room recordings in; timelines and case metrics out.")
    top.add_argument("--version", action="version", version=f"casereel {__version__}")
    top.add_argument(
        "--store", type=as_path, metavar="FOLDER", dest="outer_store", help="the store; it can also follow a command"
    )
    top.add_argument("--url", dest="outer_url", metavar="URL", help="the service; it can also follow a command")
    commands = top.add_subparsers(required=True, metavar="COMMAND")
    for add in (
        _analysing,
        _desk,
        _cases,
        cohort_arguments.add,
        label_arguments.add,
        remedy_arguments.add,
        phase_arguments.add,
        _admin,
        _serving,
    ):
        add(commands)
    return top


def _analysing(commands: Commands) -> None:
    summary = "draw a short operation, analyse it, and compare with the truth"
    add_command(commands, "demo", summary, "analysing.demo", store="casereel-demo")

    run = add_command(commands, "run", "analyse recordings on this machine", "analysing.run")
    add_recordings(run)
    run.add_argument("--model", type=as_path, metavar="M.pt", help="a YOLO detect or pose model; --phases needs none")
    phase_arguments.add_phases(run)
    add_profile(run)
    add_effort(run)
    add_cluster(run)
    add_sheet(run, beside_recordings=True)

    doctor = add_command(commands, "doctor", "check this machine, and time how much video it handles", "doctor.examine")
    doctor.add_argument("video", nargs="?", type=as_path, metavar="VIDEO", help="to time on; default: a made-up one")
    doctor.add_argument("--model", type=as_path, metavar="M.pt|NAME", help="default: the store's, or a YOLOv8n")
    doctor.add_argument("--quick", action="store_true", help="time nothing")
    add_cluster(doctor)

    add_recordings(add_command(commands, "add", "make cases of recordings, and analyse nothing", "analysing.add"))

    imports = add_group(commands, "import", "bring in results from elsewhere")
    summary = "another detector's output, a case for each file"
    detections = add_command(imports, "detections", summary, "analysing.import_detections")
    detections.add_argument("paths", nargs="+", type=as_path, metavar="FILE", help="CSV files, or folders of them")
    detections.add_argument("--model", metavar="NAME", help="the detector that made them; default: imported")
    add_profile(detections)
    remedy_arguments.add_import(imports)
    phase_arguments.add_import(imports)
    add_sheet(add_command(imports, "cases", "a case sheet: surgeon, date and so on", "sheet.import_cases"))

    resmooth = add_command(commands, "resmooth", "rebuild timelines from the stored boxes", "analysing.resmooth")
    resmooth.add_argument("cases", nargs="*", metavar="CASE", help="default: all")
    resmooth.add_argument(
        "--except", dest="left_out", action="append", default=[], metavar="CASE", help="not this one; repeat it"
    )
    add_profile(resmooth)
    phase_arguments.add_phases(resmooth)


def _desk(commands: Commands) -> None:
    sql = add_command(commands, "sql", "query the views", "desk.sql")
    sql.add_argument("query", metavar="QUERY", help='a SELECT in DuckDB\'s SQL; "show tables" lists the views')

    upload = add_command(commands, "upload", "send recordings to the service; the same command resumes", "desk.upload")
    add_recordings(upload)
    add_order(upload)
    add_sheet(upload, beside_recordings=True)
    upload.add_argument("--wait", action="store_true", help="until they are analysed, and then print their cases")

    add_command(commands, "status", "what the service is doing, and why anything waits", "desk.status")


def _cases(commands: Commands) -> None:
    cases = add_group(commands, "cases", "list, regroup, rename, mark, correct, reanalyse and erase cases")
    add_command(cases, "list", "all cases", "desk.list_cases")
    join = add_command(cases, "join", "make one case of several, in the order given", "desk.join")
    join.add_argument("cases", nargs="+", metavar="CASE")
    join.add_argument("--name", help="default: the first case's")
    split = add_command(cases, "split", "cut a case between its recordings", "desk.split")
    split.add_argument("case", metavar="CASE")
    split.add_argument(
        "at", nargs="*", metavar="RECORDING", help="file name or position that starts a new case; default: each"
    )
    rename = add_command(cases, "rename", "change a case's name", "desk.rename")
    rename.add_argument("case", metavar="CASE")
    rename.add_argument("name", metavar="NAME")
    window = add_command(cases, "window", "set the stretch of a case that its metrics cover", "sheet.mark")
    segment = add_command(cases, "segment", "name a stretch of a case, such as its left side", "sheet.mark")
    for command in (window, segment):
        command.add_argument("case", metavar="CASE")
        if command is segment:
            command.add_argument("segment", metavar="NAME")
        meaning = "such as 4:10-1:58:00; `start` and `end` are the case's own"
        command.add_argument("span", type=as_span_or_off, metavar="FROM-TO|off", help=meaning)
    remedy_arguments.add_corrections(cases)
    add_command(cases, "waiting", "rows of the case sheet that apply to no case, and why", "sheet.list_waiting")
    add_command(cases, "pseudonyms", "each case's pseudonym in reports and exports", "sharing.list_pseudonyms")
    for action, summary, every in (
        ("cancel", "take cases out of the service's queue", "that is queued"),
        ("retry", "queue cases again as they were last ordered", "that failed or was cancelled"),
        ("reanalyse", "queue cases for another model or profile", "that was uploaded"),
    ):
        command = add_command(cases, action, summary, "desk.steer")
        command.add_argument("cases", nargs="*", metavar="CASE")
        command.add_argument("--all", action="store_true", help=f"every case {every}")
        command.set_defaults(action=action)
    add_order(command)
    erase = add_command(cases, "erase", "remove a case, its video and all that came from it", "desk.erase")
    erase.add_argument("case", metavar="CASE")
    erase.add_argument("--yes", action="store_true", help="do not ask")


def _admin(commands: Commands) -> None:
    models = add_group(commands, "model", "the store's models")
    add = add_command(models, "add", "add a model, or replace the one of its name", "admin.add_model")
    add.add_argument("model", nargs="?", type=as_path, metavar="M.pt", help="--phases needs none")
    phase_arguments.add_phases(add, "none")
    add.add_argument("--name", help="default: the file's")
    add.add_argument("--profile", type=as_path, metavar="FILE.toml")
    add.add_argument("--default", action="store_true", help="use it where no model is named, as the first one is")
    label_arguments.add_fetch(models)
    add_command(models, "list", "all models", "admin.list_models")
    for action, summary in (("default", "use a model where none is named"), ("remove", "remove one; its results stay")):
        command = add_command(models, action, summary, "admin.change_model")
        command.add_argument("name", metavar="NAME")
        command.set_defaults(action=action)

    tokens = add_group(commands, "token", "who may use the service")
    create = add_command(tokens, "create", "print a new token", "admin.create_token")
    create.add_argument("name", metavar="NAME")
    create.add_argument("--role", required=True, nargs="+", action="extend", type=str.lower, choices=defaults.ROLES)
    create.add_argument("--expires-in", type=as_number(1, defaults.MAX_DAYS), metavar="DAYS", help="default: never")
    add_command(tokens, "list", "all tokens, without their secrets", "admin.list_tokens")
    add_command(tokens, "revoke", "end a token at once", "admin.revoke_token").add_argument("name", metavar="NAME")

    retention = add_command(commands, "retention", "show or set how long the service keeps video", "admin.retention")
    retention.add_argument("days", nargs="?", type=as_days_or_off, metavar="DAYS|off")

    audit = add_command(
        commands, "audit", "who uploaded, asked, watched and erased what, newest first", "admin.read_audit"
    )
    audit.add_argument("--who", metavar="NAME")
    audit.add_argument("--action", help="such as upload, query, 'watch video' or erase")
    audit.add_argument(
        "--limit", type=as_number(0, defaults.MAX_PAGE_ROWS), default=100, metavar="N", help="default: 100"
    )
    audit.add_argument("--offset", type=as_number(0, 1 << 53), default=0, metavar="N")


def _serving(commands: Commands) -> None:
    serve = add_command(commands, "serve", "run the whole service on this machine", "serving.serve")
    add_address(serve, defaults.PORT)
    serve.add_argument("--tls-cert", type=as_path, metavar="FILE.pem")
    serve.add_argument("--tls-key", type=as_path, metavar="FILE.pem")
    add_workers(serve)
    serve.add_argument("--api-only", action="store_true", help="leave analysis to `casereel coordinator`")
    for name, low, usual in (
        ("seconds", 1, defaults.SQL_SECONDS),
        ("memory-mb", 512, defaults.SQL_MEMORY_MB),
        ("rows", 1, defaults.SQL_ROWS),
    ):
        meaning = f"limit for a query; default: {usual}"
        serve.add_argument(f"--sql-{name}", type=as_number(low, 10**9), default=usual, metavar="N", help=meaning)

    add_address(
        add_command(commands, "coordinator", "run Ray's head, and give it the queue", "serving.coordinator"), _RAY_PORT
    )
    worker = commands.add_parser("worker", help="join a coordinator's cluster")
    worker.set_defaults(command="serving.worker")
    worker.add_argument("coordinator", metavar="HOST:PORT")
    worker.add_argument("--host", help="this machine's address; default: the one that reaches the coordinator")
    add_workers(worker)

    for action, summary in (
        ("backup", "copy the store into a folder"),
        ("restore", "fill an empty store from a backup"),
    ):
        command = add_command(commands, action, summary, "serving.copy_store")
        command.add_argument("folder", type=as_path, metavar="FOLDER")
        command.set_defaults(action=action)
