"""A study's videos: a store's reviewed cases, or files of labels with features from files or simulated."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from casereel.cases.phase_files import SUFFIXES
from casereel.cases.phase_pairs import Names, Videos, by_level, implied_workflow, read_videos, video_name
from casereel.cases.sheet_file import Reading, read_sheet
from casereel.phases.model import Video
from casereel.pipeline import phasing
from casereel.pipeline.reviewed import Reviewed
from casereel.schema import defaults
from casereel.schema.cells import as_meant
from casereel.schema.errors import CasereelError, UsageError, clock_text, naming
from casereel.schema.names import plain
from casereel.schema.readable import read_within
from casereel.schema.workflow import Workflow
from casereel.study import simulation

type Cells = Mapping[str, str | None]
_SIDES = {"train": False, "training": False, "val": False, "validation": False, "test": True, "testing": True}
_SLACK_S, _MOST_FEATURES = 2, 8192


@dataclass(frozen=True, kw_only=True)
class Data:
    videos: list[Video]
    workflow: Workflow
    step_s: int
    labels: str  # where they come from, in words, as for the features
    features: str
    shift: float | None = None  # None unless the features are simulated
    tested: list[int] | None = None  # if a sheet gives the split

    def checked(self, cells: Sequence[Cells]) -> Data:
        """With the sheet's split, and one spelling for each centre and procedure."""
        spelt: dict[str, str] = {}
        contents: dict[int, str] = {}
        for video in self.videos:
            if (other := contents.setdefault(hash(video.features.tobytes()), video.name)) != video.name:
                raise CasereelError(
                    f"{video.name}: it has the same features as {other}, so one case could be on both sides of a split."
                )
        videos = [
            replace(
                one,
                centre=spelt.setdefault(as_meant(one.centre), one.centre),
                procedure=spelt.setdefault(as_meant(one.procedure), one.procedure),
            )
            for one in self.videos
        ]
        for kind in ("centre", "procedure"):
            if 0 < len(bare := [one.name for one in videos if not getattr(one, kind)]) < len(videos):
                raise CasereelError(f"{bare[0]}: it has no {kind}, and other cases have. Add it to the case sheet.")
        sides = [_SIDES.get(plain(own.get("split") or "")) for own in cells]
        if not any(own.get("split") for own in cells):
            return replace(self, videos=videos)
        if None in sides:
            raise CasereelError(f"{videos[sides.index(None)].name}: its split must be train, validation or test.")
        if len(set(sides)) < 2:
            raise CasereelError("The sheet's split needs cases to train on and cases to test on.")
        return replace(self, videos=videos, tested=[at for at, side in enumerate(sides) if side])


def require_untuned(reviewed: Reviewed, backbone: Mapping[str, Any]) -> None:
    """Even where it was not tuned on the tested cases, it has seen the centre that is to be left out."""
    for case in reviewed.cases:
        if not reviewed.marks_of(case).isdisjoint(backbone["seen"]):
            raise UsageError(
                f"{case['case_id']}: {backbone['name']} was tuned on it, so it would be on both sides of a split. "
                "Give another --backbone."
            )


def of_store(reviewed: Reviewed, videos: Sequence[Video], source: str, step_s: int) -> Data:
    thinned = [
        replace(
            one, features=one.features[::step_s], labels={level: own[::step_s] for level, own in one.labels.items()}
        )
        for one in videos
    ]
    data = Data(
        videos=[_labelled(one) for one in thinned],
        workflow=reviewed.workflow,
        step_s=step_s,
        labels="the store's reviewed phases",
        features=source,
    )
    return data.checked([json.loads(case["sheet"]) for case in reviewed.cases])


def of_files(
    folder: Path,
    features: Path | float,
    *,
    sheet: Path | None,
    workflow: Workflow | None,
    fps: float,
    step_s: int,
    seed: int,
    note: Callable[[str], None],
) -> Data:
    """`features` is a folder of arrays, or the shift between centres of simulated ones."""
    files, centres = _label_files(folder, fps, note)
    levels, rows = by_level(files, fps), _rows(sheet, list(files))
    workflow = workflow or implied_workflow(levels)
    names = {level: Names.of(list(own.values()), [], workflow) for level, own in levels.items()}
    arrays = {video_name(path.stem): path for path in features.rglob("*.npy")} if isinstance(features, Path) else {}
    videos: list[Video] = []
    for name, file in files.items():
        times_s, values = np.arange(0, file.end_s.max(), step_s), np.zeros((0, 0), np.float16)
        if isinstance(features, Path):
            if name not in arrays:
                raise CasereelError(f"{file.path}: {features} has no {name}.npy.")
            if file.end_s.max() > len(values := _array(arrays[name], videos)) + _SLACK_S:
                raise CasereelError(
                    f"{file.path}: it ends at {clock_text(file.end_s.max())}, and {arrays[name]}, with a row for each "
                    f"second, at {clock_text(len(values))}."
                )
            times_s, values = np.arange(0.0, len(values), step_s), values[::step_s].copy()
        labels = {level: names[level].at(own[name], times_s) for level, own in levels.items() if name in own}
        centre, procedure = phasing.centre_and_procedure(rows[name])
        video = Video(name=name, features=values, labels=labels, centre=centre or centres[name], procedure=procedure)
        videos.append(_labelled(video))
    data = Data(
        videos=videos, workflow=workflow, step_s=step_s, labels=f"the files in {folder.resolve().name}", features=""
    )
    if isinstance(features, Path):
        data = replace(data, features=f"the arrays in {features.resolve().name}")
    else:
        simulated = simulation.with_features(videos, workflow, step_s, features, seed)
        data = replace(data, videos=simulated, features="a simulation", shift=features)
    return data.checked(list(rows.values()))


def _labelled(video: Video) -> Video:
    if video.labels["phase"].max() < 0:
        raise CasereelError(f"{video.name}: none of its samples has a phase. Give a smaller --every.")
    return replace(video, labels={level: own for level, own in video.labels.items() if own.max() >= 0})


def _label_files(folder: Path, fps: float, note: Callable[[str], None]) -> tuple[Videos, dict[str, str]]:
    """With each video's centre: the folder inside `folder` that it lies in."""
    with naming(folder, UsageError):
        inner = sorted(own for own in folder.iterdir() if own.is_dir() and not own.name.startswith("."))
        inner = [own for own in inner if any(path.suffix.lower() in SUFFIXES for path in own.rglob("*"))]
        if inner and (loose := sorted(own.name for own in folder.iterdir() if own.suffix.lower() in SUFFIXES)):
            note(f"{folder}: its folders are the centres. Passed over, as they lie in none: {', '.join(loose)[:200]}.")
    files: Videos = {}
    centres = {}
    for own in inner or [folder]:
        for name, file in read_videos([own], "phase", fps).items():
            if name in files:
                raise CasereelError(
                    f"{file.path}: {files[name].path} has that name too, so one case could be on both sides of a split."
                )
            files[name], centres[name] = file, own.name if inner else ""
    return files, centres


def _rows(path: Path | None, videos: Sequence[str]) -> dict[str, Cells]:
    if not path:
        return {name: {} for name in videos}
    sheet = read_sheet(read_within(path, defaults.MAX_SHEET_BYTES), str(path), Reading(), set())
    for problem in sheet.problems:
        raise CasereelError(problem)
    rows: dict[str, Cells] = {}
    for case_id, row in sheet.rows.items():
        if rows.setdefault(video_name(case_id), row.cells) != row.cells:
            raise CasereelError(f"{path}: {case_id} has two rows that differ. A case lies on one side of a split.")
    if absent := [name for name in videos if name not in rows]:
        raise CasereelError(f"{path}: it has no row for {absent[0]}.")
    return {name: rows[name] for name in videos}


def _array(path: Path, earlier: Sequence[Video]) -> NDArray[np.float16]:
    try:
        with naming(path):
            values = np.load(path, mmap_mode="r")
        if values.ndim != 2 or not values.size or values.dtype.kind not in "fiub":
            raise ValueError("it needs a row of numbers for each second")
        if values.shape[1] > _MOST_FEATURES or len(values) > 3600 * defaults.MAX_PHASE_HOURS:
            raise ValueError(f"it is past the limit of {_MOST_FEATURES:,} columns or {defaults.MAX_PHASE_HOURS} hours")
        if earlier and values.shape[1] != (width := earlier[0].features.shape[1]):
            raise ValueError(f"it has {values.shape[1]} columns, and {earlier[0].name} has {width}")
        if not (np.abs(values) < np.finfo(np.float16).max).all():
            raise ValueError("some of its numbers are missing, or over 65,000")
    except (ValueError, EOFError, AttributeError) as error:
        raise CasereelError(f"{path}: not an array of features: {str(error).partition('. ')[0]}.") from None
    return np.array(values, np.float16)
