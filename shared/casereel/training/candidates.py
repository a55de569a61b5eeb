"""The frames that a round may take, and a shortlist of them, from indexes and stored results alone."""

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from casereel.cases import catalog, marks
from casereel.labels import choosing
from casereel.labels.choosing import Evidence
from casereel.labels.sets import LabelSet
from casereel.pipeline.source import Source
from casereel.pipeline.viewing import classes_of, profile_of
from casereel.schema.boxes import Boxes, Flags, Floats, Ints
from casereel.schema.profile import Profile
from casereel.schema.spans import Span
from casereel.store import keys
from casereel.store.parquet import get_table
from casereel.store.store import Store
from casereel.video.index import VideoIndex

_PLENTY = 3  # keyframes need no other frame decoded, so they are preferred while there are so many times enough


@dataclass(frozen=True, kw_only=True)
class Candidate:
    case: str
    source: Source
    size: tuple[int, int]
    frame: int
    time_s: float  # on its recording's clock
    boxes: Boxes | None = None  # stored ones of the round's model


@dataclass(frozen=True, kw_only=True)
class _Part:
    member: sqlite3.Row
    source: Source
    index: VideoIndex
    is_open: Flags


class Footage:
    """The frames of a case that are in its window and in `span`, and not yet in the label set."""

    def __init__(self, store: Store, case: sqlite3.Row, labels: LabelSet, span: Span) -> None:
        self._store, self._case, self._parts = store, case, []
        window, offsets_s = marks.of_case(store, case["key"]).window or Span(), catalog.offsets_s(store, case["key"])
        for member in catalog.members(store, case["key"]):
            if member["width"] and not member["error"]:
                source = Source.of(store, member)
                time_s = (index := source.load_index()).start_s + offsets_s[member["id"]]
                is_open = (time_s >= max(window.low, span.low)) & (time_s < min(window.high, span.high))
                known = (
                    own.image for own in labels.frames if own.recording == member["id"] and own.image.time_s is not None
                )
                is_open[[image.frame or 0 for image in known]] = False
                self._parts.append(_Part(member=member, source=source, index=index, is_open=is_open))

    def at_random(self, count: int, rng: np.random.Generator) -> list[Candidate]:
        """Each moment is as likely."""
        frames = [np.flatnonzero(part.is_open) for part in self._parts]
        lengths_s = [
            (part.index.end_s - part.index.start_s)[own] for part, own in zip(self._parts, frames, strict=True)
        ]
        return [self._candidate(part, frame) for part, frame in self._drawn(frames, lengths_s, count, rng, is_any=True)]

    def shortlist(self, count: int, rng: np.random.Generator, model_id: str | None) -> list[Candidate]:
        """Stored results, of whatever model, say which frames are promising."""
        analyses = [
            self._store.row("SELECT * FROM analyses WHERE key = ?", part.member["analysis"]) for part in self._parts
        ]
        if not model_id or not all(analyses):
            frames = [np.flatnonzero(part.is_open) for part in self._parts]
            return [
                self._candidate(*own) for own in self._drawn(frames, [np.ones(len(own)) for own in frames], count, rng)
            ]
        profile = profile_of(self._case, None)
        stored = {
            id(part): _Stored(self._store, part, row, profile)
            for part, row in zip(self._parts, analyses, strict=True)
            if row
        }
        drawn = self._drawn(
            [own.frames for own in stored.values()], [own.promise for own in stored.values()], count, rng
        )
        return [
            self._candidate(part, frame, own.boxes(frame) if (own := stored[id(part)]).model_id == model_id else None)
            for part, frame in drawn
        ]

    def _drawn(
        self,
        frames: Sequence[Ints],
        weights: Sequence[Floats],
        count: int,
        rng: np.random.Generator,
        *,
        is_any: bool = False,
    ) -> Iterator[tuple[_Part, int]]:
        if not frames:
            return
        owner = np.repeat(np.arange(len(frames)), list(map(len, frames)))
        is_cheap = np.concatenate(
            [np.isin(own, part.index.group_starts) for part, own in zip(self._parts, frames, strict=True)]
        )
        among = np.flatnonzero(is_cheap | is_any | (is_cheap.sum() < _PLENTY * count))
        chosen = among[choosing.drawn(np.concatenate(weights)[among], count, rng)]
        for at, frame in zip(owner[chosen].tolist(), np.concatenate(frames)[chosen].tolist(), strict=True):
            yield self._parts[at], frame

    def _candidate(self, part: _Part, frame: int, boxes: Boxes | None = None) -> Candidate:
        size, time_s = (part.member["width"], part.member["height"]), float(part.index.start_s[frame])
        return Candidate(
            case=self._case["case_id"], source=part.source, size=size, frame=frame, time_s=time_s, boxes=boxes
        )


def labelling(profile: Profile, classes: Sequence[str]) -> Floats:
    """The confidence from which each class gives a frame a label."""
    return np.array([np.inf if rule.role == "context" else rule.threshold for rule in profile.rules(classes)])


class _Stored:
    """A recording's detections on its even grid. The other inferred frames crowd around changes."""

    def __init__(self, store: Store, part: _Part, analysis: sqlite3.Row, profile: Profile) -> None:
        self.model_id, self._index, classes = analysis["model_id"], part.index, classes_of([analysis])
        frames, boxes = (
            get_table(store.objects, keys.analysed(analysis["recording"], analysis["key"], name))
            for name in ("frames", "detections")
        )
        between_s = (part.index.start_s[1:] + part.index.start_s[:-1]) / 2  # stored times are rounded
        grid = between_s.searchsorted(frames["start_s"].to_numpy()[frames["on_grid"].to_numpy()])
        self.frames = grid[part.is_open[grid]]
        frame = between_s.searchsorted(boxes["time_s"].to_numpy())
        self._table = boxes = boxes.filter(pa.array(is_kept := np.isin(frame, self.frames)))
        self._frame, names = frame[is_kept], boxes["class_name"].combine_chunks()
        self._class = np.array([classes.index(name) for name in names.dictionary.to_pylist()], np.int64)[
            names.indices.to_numpy()
        ]
        self._confidence = boxes["confidence"].to_numpy()
        self._xyxy = np.column_stack([boxes[name].to_numpy() for name in ("x1", "y1", "x2", "y2")])
        at = self.frames.searchsorted(self._frame)
        evidence = Evidence.of(
            len(self.frames), at, self._class, self._confidence, self._xyxy, labelling(profile, classes)
        )
        self.promise = evidence.promise() * len(self.frames)

    def boxes(self, frame: int) -> Boxes:
        rows = slice(*self._frame.searchsorted([frame, frame + 1]).tolist())
        points = [[list(point.values()) for point in own or ()] for own in self._table["keypoints"][rows].to_pylist()]
        return Boxes(
            class_index=self._class[rows],
            confidence=self._confidence[rows].astype(np.float32),
            xyxy=self._xyxy[rows].astype(np.float32),
            keypoints=np.array(points, np.float32),
        )
