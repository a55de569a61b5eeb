"""The command line for statistics, reports, exports and clips. An option has the name of its field in the API."""

from argparse import ArgumentParser, ArgumentTypeError

from casereel.schema import defaults
from casereel_cli.options import Commands, add_command, add_group, add_names, as_number, as_path, as_seconds, as_span

_VARIABLE = "a case metric, a column of the sheet, or a class for its time"


def add(commands: Commands) -> None:
    correlate = _question(commands, "correlate", "correlate two variables across cases", "correlations")
    correlate.add_argument("x", metavar="X", help=f"{_VARIABLE}; `instruments` is each class in turn")
    correlate.add_argument("y", metavar="Y")
    add_names(correlate, "--control", "hold these constant, for a partial correlation", "Z")
    correlate.add_argument("--method", type=str.lower, choices=("pearson", "spearman"), help="default: pearson")
    _statistics(add_group(commands, "stats", "summaries, learning curves, flicker and motion over cases"))
    _sharing(commands)


def _statistics(stats: Commands) -> None:
    summary = _question(stats, "summary", "means with confidence intervals")
    summary.add_argument("variable", nargs="*", metavar="VARIABLE", help=f"{_VARIABLE}; default: the main metrics")
    _question(stats, "instruments", "each class's time and bouts")
    learning = _question(stats, "learning", "learning curves with CUSUM", parts=("points",))
    learning.add_argument("variable", nargs="?", metavar="VARIABLE", help="default: duration_s")
    learning.add_argument("--order-by", metavar="COLUMN", help="default: the sheet's date")
    learning.add_argument("--target", type=float, metavar="VALUE", help="what the CUSUM counts from; default: the mean")
    _question(stats, "standing", "each case's idle time and swaps against its cohort")
    paired = _question(stats, "paired", "two models or profiles, case by case", parts=("pairs",), has_groups=False)
    for side in "ab":
        paired.add_argument(side, metavar=side.upper(), help="a model, a profile, or model/profile")
    paired.add_argument("variable", nargs="*", metavar="METRIC", help="default: coverage, instrument time and swaps")
    _question(stats, "flicker", "are the swaps real?", parts=("levels", "bout_lengths", "pairs"))
    phases = _question(stats, "phases", "how long each phase lasts, with reviewed and proposed ones apart")
    phases.add_argument("--level", type=str.lower, choices=("phase", "step"), help="default: phase")
    _question(stats, "motion", "path length, speed and time still")


def _sharing(commands: Commands) -> None:
    report = add_command(commands, "report", "write one HTML file on a case or a cohort", "sharing.report")
    report.add_argument("case", nargs="?", metavar="CASE", help="default: all cases that the filters pick")
    _out(report, "FILE.html", "the sheet's columns to show; default: none")
    report.add_argument("--title")
    _filters(report, has_groups=True)
    report.add_argument("--order-by", metavar="COLUMN", help="such as the date: adds learning curves")
    report.add_argument("--curve-of", metavar="VARIABLE", help="default: duration_s")

    export = add_command(commands, "export", "write a view or a query, with a data dictionary", "sharing.export")
    export.add_argument("query", nargs="?", default="case_metrics", metavar="VIEW|QUERY", help="default: case_metrics")
    _out(
        export, "FILE.csv|xlsx|parquet|duckdb", "the sheet's columns to keep; default: all, but none with --pseudonyms"
    )
    export.add_argument("--case", dest="case_id", action="append", metavar="CASE", help="this case only; repeat it")

    clip = add_command(commands, "clip", "write part of a case as video, with its metadata removed", "sharing.clip")
    clip.add_argument("case", metavar="CASE")
    clip.add_argument("--out", required=True, type=as_path, metavar="FILE.mp4")
    clip.add_argument(
        "--from", dest="start_s", type=as_seconds, metavar="TIME", help="such as 4:10; default: the start"
    )
    clip.add_argument("--to", dest="end_s", type=as_seconds, metavar="TIME", help="default: the end")
    for name in ("bout", "swap"):
        clip.add_argument(f"--{name}", type=as_number(1, 10**9), metavar="N", help=f"the case's Nth {name}, from 1")
    clip.add_argument("--overlay", action="store_true", help="draw the boxes and keypoints")
    meaning = "black out a region, in the picture's pixels; repeat it"
    clip.add_argument("--mask", dest="masks", action="append", type=_region, metavar="X1,Y1,X2,Y2", help=meaning)
    meaning = "black out a stretch, in the case's time; repeat it"
    clip.add_argument("--blank", action="append", type=as_span, default=[], metavar="FROM-TO", help=meaning)
    clip.add_argument("--blank-outside", action="store_true", help="black out what is reviewed as outside the body")
    meaning = f"the most on its shorter side; default: {defaults.CLIP_HEIGHT}"
    clip.add_argument("--lines", type=as_number(64, 4320), metavar="N", help=meaning)


def _question(
    commands: Commands,
    name: str,
    summary: str,
    route: str = "",
    parts: tuple[str, ...] = (),
    *,
    has_groups: bool = True,
) -> ArgumentParser:
    command = add_command(commands, name, summary, "statistics.answer")
    command.set_defaults(question=route or name, part=None)
    _filters(command, has_groups=has_groups)
    if parts:
        command.add_argument("--part", choices=parts, help="print only this table")
    return command


def _filters(command: ArgumentParser, *, has_groups: bool) -> None:
    meaning = "such as surgeon=Lee or 'date>=2026-01-01'; repeat it"
    command.add_argument("--where", action="append", metavar="CONDITION", help=meaning)
    command.add_argument("--case", dest="case_id", action="append", metavar="CASE", help="this case; repeat it")
    command.add_argument("--search", metavar="TEXT", help="cases with this in their name")
    for name in ("model", "profile"):
        command.add_argument(f"--{name}", metavar="NAME", help=f"cases analysed with this {name}")
    if has_groups:
        add_names(command, "--by", "group by columns of the sheet", dest="group_by")
    command.add_argument("--pool", action="store_true", help="pool cases of different models or profiles")


def _out(command: ArgumentParser, metavar: str, columns: str) -> None:
    command.add_argument("--out", required=True, type=as_path, metavar=metavar)
    add_names(command, "--columns", columns)
    command.add_argument("--pseudonyms", action="store_true", help="in place of the cases' names")


def _region(text: str) -> list[int]:
    if len(corners := text.replace(" ", "").split(",")) != 4 or not all(map(str.isdecimal, corners)):
        raise ArgumentTypeError(f"{text!r} is not a left, top, right and bottom in pixels, such as 0,0,300,80")
    return list(map(int, corners))
