"""Files of phases or steps: a row for each frame as in Cholec80, MultiBypass140's JSON, or a sheet of intervals."""

import csv
import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from casereel.cases.grids import SEPARATORS, TITLE_LINES, read_grids
from casereel.cases.timeline_file import cell_seconds, interval_columns
from casereel.schema import defaults
from casereel.schema.boxes import Floats, Ints
from casereel.schema.errors import CasereelError, UsageError
from casereel.schema.names import plain
from casereel.schema.readable import read_within
from casereel.schema.workflow import Level

SUFFIXES = frozenset({".txt", ".json", ".csv", ".tsv", ".xlsx"})
_TIMED = r"(?i)\bstart.*\bend|^\W*(start|begin|from|time|sec|min)(?!.*frame).*[\t,;|]"  # of a header
_VIDEO_HEADINGS = ("case", "caseid", "video", "videoid", "videoname", "file", "filename")
_ROW = re.compile(r"""[ \t"]*(\d{1,9})(?:\.0)?"?([\t ]*[,;|][\t ]*|[\t ]+)"?(\w[^\t,;|"]*?)(?:\.0)?[\s,;"]*""")


@dataclass(frozen=True, kw_only=True)
class PhaseFile:
    """Stretches as the file has them, by their start. They may overlap."""

    path: Path
    start_s: Floats
    end_s: Floats
    labels: list[str]
    places: list[str]  # of each stretch in the file, for messages
    level: Level
    frames: Ints | None = None  # if it has a row for each sample
    fps: float = defaults.PHASE_FILE_FPS
    heading: str = ""
    separator: str = ","
    has_steps: bool = False  # beside its phases
    video: str = ""  # if its sheet has several

    @property
    def step_s(self) -> float:
        return 1.0 if self.frames is None else _usual_step(self.frames) / self.fps

    @property
    def times_s(self) -> Floats:
        """Its samples. Intervals get one in the middle of each second."""
        return np.arange(self.start_s[0] + 0.5, self.end_s.max()) if self.frames is None else self.frames / self.fps


class _Interval(BaseModel):
    start: float = Field(ge=0, allow_inf_nan=False)
    end: float = Field(allow_inf_nan=False)
    label_name: str


def read_phases(path: Path, level: Level, fps: float) -> list[PhaseFile]:
    """One for each video that it holds."""
    content = read_within(path, defaults.MAX_SHEET_BYTES)
    if path.suffix.lower() == ".json":
        found = [_from_json(path, content, level)]
    else:
        found = _from_sheet(path, content, level, fps) or [_from_frames(path, content, level, fps)]
    if max(own.end_s.max() for own in found) > defaults.MAX_PHASE_HOURS * 3600:
        raise CasereelError(f"{path}: it ends past the limit of {defaults.MAX_PHASE_HOURS} hours.")
    if not all(len(own.times_s) for own in found):
        raise CasereelError(f"{path}: it covers less than a second.")
    return found


def rewritten(file: PhaseFile, labels: Sequence[str], numbers: dict[str, int]) -> bytes:
    """The file in its own form, with this label for each of its samples. `numbers` are the JSON's ids."""
    if file.frames is not None:
        rows = (f"{frame}{file.separator}{label}\n" for frame, label in zip(file.frames.tolist(), labels, strict=True))
        return (file.heading + "".join(rows)).encode()
    first = [at for at, label in enumerate(labels) if not at or label != labels[at - 1]]
    edges_s = [*(file.times_s[first] - 0.5).round(3).tolist(), float(file.end_s.max())]
    stretches = [(edges_s[at], edges_s[at + 1], labels[own]) for at, own in enumerate(first)]
    if file.path.suffix.lower() == ".json":
        listed = [
            {
                "start": round(1000 * start_s),
                "end": round(1000 * end_s),
                "label_name": label,
                "label_id": numbers[label],
            }
            for start_s, end_s, label in stretches
        ]
        return json.dumps({f"{file.level}s": listed}).encode()
    header = "start_s", "end_s", file.level
    if file.path.suffix.lower() == ".xlsx":
        import xlsxwriter

        with xlsxwriter.Workbook(content := io.BytesIO(), {"strings_to_formulas": False, "in_memory": True}) as book:
            tab = book.add_worksheet()
            for at, row in enumerate([header, *stretches]):
                tab.write_row(at, 0, row)
        return content.getvalue()
    csv.writer(text := io.StringIO(), delimiter=file.separator, lineterminator="\n").writerows([header, *stretches])
    return text.getvalue().encode()


def _of_intervals(path: Path, level: Level, rows: list[tuple[float, float, str, str]]) -> PhaseFile:
    for start_s, end_s, label, place in rows:
        if end_s <= start_s:
            raise CasereelError(f"{path}, {place}: it must end after it starts.")
        if not label[:1].isalnum() or not label.isprintable() or len(label) > defaults.MAX_NAME_LENGTH:
            raise CasereelError(f"{path}, {place}: it needs the name or number of a {level}.")
    if not rows:
        raise CasereelError(f"{path}: it has no {level}s.")
    starts_s, ends_s, labels, places = map(list, zip(*sorted(rows), strict=True))
    return PhaseFile(
        path=path, start_s=np.array(starts_s), end_s=np.array(ends_s), labels=labels, places=places, level=level
    )


def _from_json(path: Path, content: bytes, level: Level) -> PhaseFile:
    try:
        listed = TypeAdapter(list[_Interval]).validate_python((whole := json.loads(content))[f"{level}s"])
    except ValidationError as error:
        fault = error.errors()[0]
        raise CasereelError(f"{path}, {'.'.join(map(str, (f'{level}s', *fault['loc'])))}: {fault['msg']}.") from None
    except (ValueError, RecursionError) as error:
        raise CasereelError(f"{path}: not valid JSON: {error}.") from None
    except KeyError, TypeError:
        raise CasereelError(f'{path}: it has no list "{level}s", of start, end and label_name.') from None
    rows = [(own.start / 1000, own.end / 1000, own.label_name, f"{level}s.{at}") for at, own in enumerate(listed)]
    return replace(_of_intervals(path, level, rows), has_steps=level == "phase" and bool(whole.get("steps")))


def _from_sheet(path: Path, content: bytes, level: Level, fps: float) -> list[PhaseFile]:
    """A phase can be named once above its steps, or on each of their rows."""
    names = (level, f"{level}name", "label")
    head = content if content.startswith(b"PK") else b"\n".join(content.split(b"\n", TITLE_LINES)[:TITLE_LINES])
    if not read_grids(head, str(path), lambda cells: bool(interval_columns(cells, names))):
        return []
    grid, *others = read_grids(content, str(path), lambda cells: bool(interval_columns(cells, names)))
    if others:
        raise CasereelError(f"{path}: several of its tabs have {level}s. Give each video a file of its own.")
    columns, header = interval_columns(grid.header, names), list(map(plain, grid.header))
    unit_s = 1 / fps if header[columns[0]].endswith("frame") else 1
    rows, with_steps, video, label = dict[str, list[tuple[float, float, str, str]]](), set(), "", ""
    for place, cells in grid.rows:
        start, end, named = ([*cells, *[""] * max(columns)][at] for at in columns)
        by_heading = dict(zip(header, cells, strict=False))
        if (own := next(filter(None, map(by_heading.get, _VIDEO_HEADINGS)), video)) != video:
            video, label = own, ""
        label = named or label * (level == "phase" and "step" in header)
        try:
            start_s, end_s = (cell_seconds(text, grid.separator) * unit_s for text in (start, end))
        except UsageError as error:
            raise CasereelError(f"{path}, {place}: {error}") from None
        rows.setdefault(video, []).extend([(start_s, end_s, label, place)] if label or level == "phase" else [])
        with_steps |= {video} if level == "phase" and by_heading.get("step") else set()
    if "" in rows and len(rows) > 1:
        raise CasereelError(f"{path}, {grid.rows[0][0]}: it needs its video's name, as later rows have.")
    return [
        replace(
            _of_intervals(path, level, own),
            separator=grid.separator,
            has_steps=name in with_steps,
            video=name * (len(rows) > 1),
        )
        for name, own in (rows or {"": []}).items()
        if own or not any(rows.values())
    ]


def _from_frames(path: Path, content: bytes, level: Level, fps: float) -> PhaseFile:
    lines = _two_columns(content.decode("utf-8-sig", "replace").splitlines(), level)
    rows = [(at, _ROW.fullmatch(line)) for at, line in enumerate(lines) if line.strip(" \t,;")]
    top = next((place for place, (_, match) in enumerate(rows[:TITLE_LINES]) if match), None)
    if top is None or (top and re.search(_TIMED, lines[rows[top - 1][0]])):
        raise CasereelError(
            f"{path}: it needs rows of a frame and its {level}, or a header of start, end and {level}. "
            f"It has {lines[rows[top - 1 if top else 0][0]][:80] if rows else ''!r}."
        )
    said = {match[3] for _, match in rows[top:] if match}
    above = lines[rows[top - 1][0]] if top else ""
    is_a_row = re.match(r"\d+[\t,;]", above) or re.split(r"[\t,;]", above)[-1] in said  # and not a title
    for at, match in rows[top - bool(is_a_row) :]:
        if not match:
            raise CasereelError(f"{path}, line {at + 1}: {lines[at][:40]!r} is not a frame's number and a {level}.")
    matches = sorted((int(match[1]), match[3], at, match[2]) for at, match in rows[top:] if match)
    frames, labels = np.array([own[0] for own in matches]), np.array([own[1] for own in matches], object)
    step = _usual_step(np.unique(frames))
    # A row lasts until the next, unless rows are missing.
    is_gap = np.diff(frames) > 1.5 * step
    ends = np.append(np.where(is_gap | (np.diff(frames) == 0), frames[:-1] + step, frames[1:]), frames[-1] + step)
    first = np.flatnonzero(np.append(True, (labels[1:] != labels[:-1]) | is_gap))
    return PhaseFile(
        path=path,
        start_s=frames[first] / fps,
        end_s=ends[np.append(first[1:], len(frames)) - 1] / fps,
        labels=labels[first].tolist(),
        places=[f"line {matches[at][2] + 1}" for at in first.tolist()],
        level=level,
        frames=np.unique(frames),
        fps=fps,
        heading="".join(f"{line}\n" for line in lines[: rows[top][0]]),
        separator=matches[0][3],
    )


def _two_columns(lines: list[str], level: Level) -> list[str]:
    """If a header puts the frame and the label elsewhere than first and last of two, only those columns."""
    for at, line in enumerate(lines[:TITLE_LINES]):
        for separator in SEPARATORS:
            header = [plain(cell) for cell in line.split(separator) if cell]
            if {"frame", level} <= set(header) and header != ["frame", level]:
                columns = [list(map(plain, line.split(separator))).index(name) for name in ("frame", level)]
                rows = csv.reader(lines[at:], delimiter=separator, quoting=csv.QUOTE_NONE)
                return lines[:at] + [separator.join(row[own] for own in columns if own < len(row)) for row in rows]
    return lines


def _usual_step(frames: Ints) -> float:
    return float(np.median(np.diff(frames))) if len(frames) > 1 else 1.0
