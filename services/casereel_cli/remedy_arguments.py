"""The command line of the remedies for unlabelled time."""

import re
from argparse import ArgumentParser, ArgumentTypeError

from casereel.schema import defaults
from casereel_cli.options import (
    Commands,
    add_command,
    add_group,
    add_names,
    add_pattern,
    add_profile,
    add_renaming,
    add_seed,
    add_set,
    as_number,
    as_path,
    as_seconds,
    as_span,
)


def add(commands: Commands) -> None:
    tune = add_command(commands, "tune", "fit thresholds and durations, and write a profile", "fitting.tune")
    tune.add_argument("--model", type=as_path, metavar="M.pt|NAME", help="default: the label set's latest")
    tune.add_argument(
        "--truth", type=as_path, metavar="LABELS", help="labelled images; default: the label set's test frames"
    )
    tune.add_argument(
        "--precision-floor", dest="floor", type=_as_share, default=defaults.PRECISION_FLOOR, metavar="0.9"
    )
    tune.add_argument("--only", type=str.lower, choices=("thresholds", "durations"), help="default: all that has truth")
    for option in (add_set, add_pattern, add_renaming, _add_profiles):
        option(tune)
    _add_truth(tune, "--timelines")

    learn = add_group(commands, "learn", "train a small model on what people have said, and write a profile")
    stage = add_command(learn, "transition", "the second stage, from sorted frames", "fitting.second_stage")
    add_names(stage, "--cases", "default: all with sorted frames", "CASE")
    temporal = add_command(learn, "timeline", "a timeline in the rules' place, from reviewed ones", "fitting.timeline")
    _add_truth(temporal, "--truth")
    for command in (stage, temporal):
        _add_profiles(command)

    unlabelled = add_group(commands, "unlabelled", "find out what the unlabelled time is")
    draw = add_command(unlabelled, "draw", "draw frames to sort on the page /sort", "reviewing.draw")
    usual = f"default: {defaults.SURVEY_FRAMES}, or {defaults.TRAINING_FRAMES} for training"
    draw.add_argument("--count", type=as_number(1, defaults.MAX_ROUND_FRAMES), metavar="N", help=usual)
    draw.add_argument("--training", action="store_true", help="for the second stage, and not for the shares")
    add_names(draw, "--cases", "default: all", "CASE")
    add_seed(draw)
    add_command(unlabelled, "shares", "what the surveyed frames show, with intervals", "reviewing.shares")
    add_command(unlabelled, "list", "the frames that were drawn", "reviewing.list_drawn")
    sort = add_command(unlabelled, "sort", "sort frames from a sheet, without the page", "reviewing.sort")
    sort.add_argument("sheet", type=as_path, metavar="SHEET", help="CSV or XLSX, with id and kind")

    _cameras(add_group(commands, "cameras", "give a case other cameras, and fallbacks"))
    calibrate = add_command(commands, "calibrate", "measure a lens from a film of a checkerboard", "optics.calibrate")
    calibrate.add_argument("video", type=as_path, metavar="VIDEO")
    calibrate.add_argument("--board", type=_as_board, default=(9, 6), metavar="9x6", help="its inner corners")
    _add_profiles(calibrate)
    preview = add_command(commands, "preview", "a frame before and after a profile's preprocessing", "optics.preview")
    preview.add_argument("video", type=as_path, metavar="VIDEO|CASE")
    preview.add_argument("--profile", required=True, type=as_path, metavar="FILE.toml")
    preview.add_argument("--at", type=as_seconds, metavar="TIME", help="default: the middle")
    preview.add_argument("--out", required=True, type=as_path, metavar="FILE.jpg")


def add_evaluation(evaluate: Commands) -> None:
    timeline = add_command(evaluate, "timeline", "score timelines against reviewed ones", "fitting.evaluate")
    _add_truth(timeline, "--truth")
    add_profile(timeline)
    timeline.add_argument("--remedies", action="store_true", help="the table of what each remedy adds")


def add_import(imports: Commands) -> None:
    timeline = add_command(imports, "timeline", "timelines that people have labelled, as reviewed", "fitting.review")
    timeline.add_argument("files", nargs="+", type=as_path, metavar="FILE", help="named after their cases")
    _add_gaps(timeline)


def add_corrections(cases: Commands) -> None:
    for action, summary in (
        ("relabel", "correct a stretch of a case's timeline"),
        ("review", "mark a stretch as reviewed, which makes it truth"),
        ("undo", "take back a case's last correction"),
        ("redo", "make it again"),
    ):
        command = add_command(cases, action, summary, "reviewing.correct")
        command.set_defaults(action=action)
        command.add_argument("case", metavar="CASE")
        if action in ("relabel", "review"):
            command.add_argument("span", type=as_span, metavar="FROM-TO", help="such as 4:10-4:25, or start-end")
        levels = "instrument", "phase", "step", "outside"
        command.add_argument("--level", type=str.lower, choices=levels, default=levels[0], help=f"default: {levels[0]}")
        if action == "relabel":
            command.add_argument("label", metavar="LABEL")


def _cameras(cameras: Commands) -> None:
    add = add_command(
        cameras, "add", "make one case another's camera, and fuse their timelines", "reviewing.add_camera"
    )
    fallback = add_command(cameras, "fallback", "back some classes with another source", "reviewing.add_camera")
    for command in (add, fallback):
        command.add_argument("case", metavar="CASE")
        command.add_argument(
            "other", metavar="OTHER", nargs="?" if command is fallback else None, help="a finished case"
        )
        command.add_argument("--name", help="in the views' `camera` column")
        usual = "its sound tells" if command is add else "0"
        meaning = f"where it starts in CASE; --offset=-0:12 if earlier; default: {usual}"
        command.add_argument("--offset", dest="offset_s", type=_as_offset, metavar="TIME", help=meaning)
        command.add_argument("--swap-sides", action="store_true", help="its left is our right")
    add_names(fallback, "--for", "the classes", "CLASS", "fallback_for")
    fallback.add_argument("--model", type=as_path, metavar="M.pt|NAME", help="a second model, in OTHER's place")
    fallback.add_argument("--profile", type=as_path, metavar="FILE.toml", help="that model's")
    add_command(cameras, "list", "a case's cameras", "reviewing.list_cameras").add_argument("case", metavar="CASE")
    remove = add_command(cameras, "remove", "take one away; a camera is a case again", "reviewing.remove_camera")
    remove.add_argument("case", metavar="CASE")
    remove.add_argument("name", metavar="NAME")


def _add_profiles(command: ArgumentParser) -> None:
    command.add_argument(
        "--profile",
        type=as_path,
        metavar="FILE.toml",
        help="the profile to start from; default: --out if that exists, or the cases'",
    )
    command.add_argument("--out", required=True, type=as_path, metavar="PROFILE.toml")


def _add_truth(command: ArgumentParser, option: str) -> None:
    meaning = "timelines named after their cases; default: reviewed stretches"
    command.add_argument(option, dest="files", nargs="+", type=as_path, default=[], metavar="FILE", help=meaning)
    add_names(command, "--cases", "default: all that have truth", "CASE")
    _add_gaps(command)


def _add_gaps(command: ArgumentParser) -> None:
    command.add_argument(
        "--gaps", metavar="LABEL", help="of time that no row covers, such as transition; default: unknown"
    )


def _as_share(text: str) -> float:
    if (
        not (match := re.fullmatch(r"(\d*[.,]?\d+) ?(%?)", text))
        or not 0 < (value := float(match[1].replace(",", "."))) <= 100
    ):
        raise ArgumentTypeError(f"{text!r} is not a share, such as 0.9 or 90%")
    return value / 100 if match[2] or value > 1 else value


def _as_board(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([3-9]|[1-4]\d) ?[xX×] ?([3-9]|[1-4]\d)", text)):
        raise ArgumentTypeError(f"{text!r} is not a board's inner corners, such as 9x6")
    return int(match[1]), int(match[2])


def _as_offset(text: str) -> float:
    return as_seconds(text.lstrip("+-−")) * (-1 if text.startswith(("-", "−")) else 1)
