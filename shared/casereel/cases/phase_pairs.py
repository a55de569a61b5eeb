"""Files of true and predicted phases, paired by video, with one list of names and on the same samples."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import ValidationError

from casereel.cases.files import find_files
from casereel.cases.phase_files import SUFFIXES, PhaseFile, read_phases
from casereel.schema import defaults
from casereel.schema.boxes import Floats, Ints
from casereel.schema.errors import CasereelError, UsageError, clock_text
from casereel.schema.names import natural_order, plain
from casereel.schema.workflow import Level, Workflow, shipped_with

type Videos = dict[str, PhaseFile]


@dataclass(frozen=True, kw_only=True)
class Names:
    names: list[str]
    places: dict[str, int]  # by plain spelling. An overlay is -1.

    @classmethod
    def of(cls, truth: Sequence[PhaseFile], others: Sequence[PhaseFile], workflow: Workflow | None) -> Self:
        """Without a workflow, and unless the truth's names are those of a shipped one, the files' own labels."""
        level, true = truth[0].level, dict.fromkeys(label for file in truth for label in file.labels)
        if workflow := workflow or shipped_with(true, level):
            if not (names := workflow.names(level)):
                raise UsageError(f"The workflow has no {level}s. Add yours to a copy of it.")
            return cls(
                names=names,
                places={key: names.index(name) if name else -1 for key, name in workflow.spellings(level).items()},
            )
        kinds = {label.isdecimal() for label in true}
        more = (label for file in others for label in file.labels if label.isdecimal() in kinds)
        names = sorted({plain(label): label for label in [*more, *true]}.values(), key=natural_order)
        if len(names) > defaults.MAX_PHASES:
            raise CasereelError(f"{truth[0].path.parent}: past the limit of {defaults.MAX_PHASES} different {level}s.")
        return cls(names=names, places={plain(name): at for at, name in enumerate(names)})

    def at(self, file: PhaseFile, times_s: Floats) -> Ints:
        """-1 where the file has no label."""
        found, latest = np.full(len(times_s), -1), (0.0, -1, "")
        for start_s, end_s, label, place in zip(file.start_s, file.end_s, file.labels, file.places, strict=True):
            if (number := self.places.get(plain(label))) is None:
                raise CasereelError(
                    f"{file.path}, {place}: {label[:60]!r} is none of the {file.level}s "
                    f"{', '.join(self.names)[:300]}. Correct it, or give a --workflow that has it."
                )
            if number >= 0:
                if start_s < latest[0] - 1e-3 and number != latest[1]:
                    raise CasereelError(
                        f"{file.path}: {latest[2]} and {place} overlap, with different {file.level}s. "
                        "A mark that lies over them belongs in a workflow's overlays."
                    )
                found[slice(*times_s.searchsorted([start_s - 1e-6, end_s - 1e-6]))] = number
                latest = max(latest, (end_s, number, place))
        return found

    def stretches(self, file: PhaseFile, workflow: Workflow) -> list[dict[str, Any]]:
        """Checked, and in the workflow's spelling. Of its overlays, only those outside the body are kept."""
        self.at(file, np.zeros(0))
        found = []
        for start_s, end_s, label, place in zip(file.start_s, file.end_s, file.labels, file.places, strict=True):
            where = {"start_s": float(start_s), "end_s": float(end_s), "place": place}
            if (number := self.places[plain(label)]) >= 0:
                found.append(where | {"level": file.level, "label": self.names[number]})
            elif workflow.is_outside(label):
                found.append(where | {"level": "outside", "label": defaults.OUTSIDE})
        return found

    def both(self, true: PhaseFile, found: PhaseFile) -> tuple[Ints, Ints, float]:
        """On the samples of the sparser file, with the seconds between them. Intervals may leave out a video's ends."""
        ends_s = true.end_s.max(), found.end_s.max()
        slack_s = max(true.step_s, found.step_s) + 1e-6
        if true.frames is not None and found.frames is not None and true.step_s == found.step_s:
            if not np.array_equal(true.frames, found.frames):
                raise CasereelError(
                    f"{found.path}: it has {len(found.frames):,} frames and {true.path} has {len(true.frames):,}. "
                    f"Frame {np.setxor1d(true.frames, found.frames)[0]} is in only one."
                )
        elif (found.frames is not None and ends_s[0] > ends_s[1] + slack_s) or (
            true.frames is not None and abs(ends_s[1] - ends_s[0]) > slack_s
        ):
            raise CasereelError(
                f"{found.path}: it ends at {clock_text(ends_s[1])}, and {true.path} at {clock_text(ends_s[0])}. "
                "If they are of one video, check --fps."
            )
        sparser = max((true, found), key=lambda own: own.step_s)
        if (labels := self.at(true, sparser.times_s)).max() < 0:
            raise CasereelError(f"{true.path}: it has no {true.level} at any time that {found.path} has.")
        return labels, self.at(found, sparser.times_s), sparser.step_s


def video_name(stem: str) -> str:
    """Without suffixes: `video01-phase` and `Video01.mp4` are the same video."""
    endings = r"([-_. ](phases?|steps?|truth|pred(icted|ictions?)?|features|mp4|mov|mkv|avi))+$"
    return re.sub(endings, "", unicodedata.normalize("NFC", stem).casefold())


def by_level(videos: Videos, fps: float) -> dict[Level, Videos]:
    """With the steps of those files that have them too."""
    paths = dict.fromkeys(file.path for file in videos.values() if file.has_steps)
    steps = read_videos(list(paths), "step", fps)
    found: dict[Level, Videos] = {"step": steps} if steps else {}
    return {next(iter(videos.values())).level: videos} | found


def implied_workflow(levels: Mapping[Level, Videos]) -> Workflow:
    """The shipped one that has their names, or else their own labels."""
    labels = {level: [label for file in own.values() for label in file.labels] for level, own in levels.items()}
    shipped = shipped_with(set(labels[first := next(iter(levels))]), first)
    if shipped and (shipped.steps or "step" not in levels):
        return shipped
    if first == "step":
        raise UsageError("Steps alone do not tell their workflow. Give --workflow.")
    names = {f"{level}s": Names.of(list(own.values()), [], None).names for level, own in levels.items()}
    try:
        return Workflow.model_validate((shipped.model_dump() if shipped else {}) | names)
    except ValidationError as error:
        raise CasereelError(f"{next(iter(levels[first].values())).path.parent}: {error.errors()[0]['msg']}.") from None


def read_videos(paths: Sequence[Path], level: Level, fps: float) -> Videos:
    found, videos = find_files(paths, SUFFIXES), dict[str, PhaseFile]()
    for problem in found.problems:
        raise CasereelError(problem)
    for file in (own for one in found.files for own in read_phases(one.path, level, fps)):
        if other := videos.get(name := video_name(file.video or file.path.stem)):
            raise CasereelError(f"{file.path}: {other.path} is of the video {name} too.")
        videos[name] = file
    return videos


def paired(truth: Videos, predicted: Videos) -> dict[str, tuple[PhaseFile, PhaseFile]]:
    """The truth may have more videos. Two single files are a pair whatever their names."""
    if len(truth) == len(predicted) == 1:
        predicted = dict(zip(truth, predicted.values(), strict=True))
    for name, file in predicted.items():
        if name not in truth:
            raise CasereelError(f"{file.path}: the truth has no file for {name}.")
    return {name: (truth[name], file) for name, file in predicted.items()}
