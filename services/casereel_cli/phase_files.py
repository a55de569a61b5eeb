"""Commands on files of phases. They need no store."""

from argparse import Namespace
from pathlib import Path

from casereel.cases.phase_pairs import Names, Videos, paired, read_videos
from casereel_cli.places import show, show_one, workflow_of
from casereel_cli.terminal import Terminal


def evaluate(arguments: Namespace) -> int:
    from casereel.evaluate import phases

    truth, predicted = _read(arguments, arguments.truth, arguments.predicted)
    names = Names.of(list(truth.values()), list(predicted.values()), workflow_of(arguments))
    pairs = paired(truth, predicted)
    found = phases.evaluate({video: names.both(*pair) for video, pair in pairs.items()}, names.names)
    found["unpredicted"] = [video for video in truth if video not in pairs]
    if left := found["unpredicted"]:
        Terminal().note(
            f"{len(left)} of the truth's videos have no predictions, and are not scored, such as {left[0]}."
        )
    if few := [own["class_name"] for own in found["classes"] if own["few_videos"]]:
        Terminal().note(f"Seen in fewer than {phases.FEW_VIDEOS} videos, so their scores say little: {', '.join(few)}.")
    if arguments.format == "json":
        return show_one(found)
    if arguments.by == "video":
        return show(arguments, ("video", *phases.FIGURES, "segments", "true_segments"), found["by_video"])
    if arguments.by == "class":
        rows = [own | {key: own[key]["mean"] for key in phases.CLASS_FIGURES} for own in found["classes"]]
        return show(arguments, ("class_name", "videos", "few_videos", *phases.CLASS_FIGURES), rows)
    Terminal().note(
        f"{found['videos']} videos, with {found['segments']:,} segments where {found['true_segments']:,} are true."
    )
    return show(arguments, ("figure", *found["accuracy"]), [{"figure": key} | found[key] for key in phases.FIGURES])


def smooth(arguments: Namespace) -> int:
    from casereel.training import phase_smoothing

    videos, truth, predicted = _read(arguments, arguments.predicted, arguments.fit_truth, arguments.fit_predicted)
    rows = phase_smoothing.smooth(
        videos, paired(truth, predicted), workflow_of(arguments), arguments.out, Terminal().note
    )
    return show(arguments, list(rows[0]), rows)


def _read(arguments: Namespace, *folders: Path) -> list[Videos]:
    return [read_videos([folder], arguments.level, arguments.fps) for folder in folders]
