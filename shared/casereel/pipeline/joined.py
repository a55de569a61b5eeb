"""A case's analyses, end to end on one clock."""

import sqlite3
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from casereel.schema import defaults, tables
from casereel.schema.boxes import Flags, Floats
from casereel.schema.errors import clock_text
from casereel.store import keys
from casereel.store.objects import Objects
from casereel.store.parquet import get_table
from casereel.store.store import Store
from casereel.timeline.clock import Clock
from casereel.timeline.evidence import Sightings
from casereel.timeline.motion import Places
from casereel.timeline.stage import Described


@dataclass(frozen=True, kw_only=True)
class Joined:
    clock: Clock
    inferred: Flags
    on_grid: Flags
    sightings: Sightings
    parts: list[dict[str, Any]]
    duration_s: float
    losses: list[str]
    breaks_off: bool  # a recording is cut short, and does not say by how much


def join(
    store: Store,
    members: Sequence[sqlite3.Row],
    analyses: Mapping[int, sqlite3.Row],
    holes: Mapping[int, str],
    classes: list[str],
) -> Joined:
    frame_columns, box_columns, parts, losses = [], [], [], []
    first_frame, offset_s, breaks_off = 0, 0.0, False
    for position, analysis in analyses.items():
        member = members[position]
        frames = get_table(store.objects, keys.analysed(analysis["recording"], analysis["key"], "frames"))
        start_s, end_s, *flags = (frames[name].to_numpy() for name in ("start_s", "end_s", "inferred", "on_grid"))
        after_hole = (np.arange(len(frames)) == 0) & (position in holes or position - 1 in holes.keys() - analyses)
        frame_columns.append([(start_s + offset_s).round(6), (end_s + offset_s).round(6), *flags, after_hole])

        key = keys.analysed(analysis["recording"], analysis["key"], "detections")
        boxes = get_table(store.objects, key, ["frame_index", "class_name", "confidence"])
        names = boxes["class_name"].combine_chunks()
        class_index = np.array([classes.index(name) for name in names.dictionary.to_pylist()], np.int64)
        frame = boxes["frame_index"].to_numpy() + first_frame
        box_columns.append([frame, class_index[names.indices.to_numpy()], boxes["confidence"].to_numpy()])

        losses += [f"{member['name']}: {loss}" for loss in _losses(analysis, start_s, end_s)]
        breaks_off |= bool(analysis["damage"] and analysis["duration_s"] - end_s[-1] < 1e-5)
        parts.append({"analysis": analysis["key"], "first_frame": first_frame, "offset_s": offset_s})
        first_frame, offset_s = first_frame + len(frames), round(offset_s + analysis["duration_s"], 6)

    start_s, end_s, inferred, on_grid, after_loss = map(_end_to_end, zip(*frame_columns, strict=True))
    after_loss[1:] |= start_s[1:] - end_s[:-1] > 1e-5
    frame, class_index, confidence = map(_end_to_end, zip(*box_columns, strict=True))
    return Joined(
        clock=Clock(start_s=start_s, end_s=end_s, after_loss=after_loss),
        inferred=inferred,
        on_grid=on_grid,
        sightings=Sightings(frame=frame, class_index=class_index, confidence=confidence),
        parts=parts,
        duration_s=offset_s,
        losses=losses,
        breaks_off=breaks_off,
    )


def read_places(objects: Objects, members: Sequence[sqlite3.Row], analyses: Mapping[int, sqlite3.Row]) -> Places:
    """Of the joined sightings, in the first recording's pixels. Only motion needs them."""
    first, points, corners = members[min(analyses)], [], []
    for position, analysis in analyses.items():
        columns = ["x1", "y1", "x2", "y2", *["keypoints"] * bool(analysis["model_id"])]
        boxes = get_table(objects, keys.analysed(analysis["recording"], analysis["key"], "detections"), columns)
        points.append(_points(boxes))
        if (width := members[position]["width"]) != first["width"]:
            points[-1] *= first["width"] / width
        corners.append([boxes[name].to_numpy().max(initial=1) for name in ("x2", "y2")])
    width, height = (first["width"], first["height"]) if first["width"] else np.max(corners, axis=0)
    points = [own for own in points if len(own)] or points[:1]  # with no box, there are no keypoints either
    return Places(points=_end_to_end(points), size=(width, height), is_size_known=bool(first["width"]))


def read_features(objects: Objects, analyses: Mapping[int, sqlite3.Row], joined: Joined) -> Described:
    """Imported detections have none."""
    frames, values = [np.zeros(0, np.int64)], []
    for row, part in zip(analyses.values(), joined.parts, strict=True):
        if row["model_id"] and len(
            table := get_table(objects, keys.analysed(row["recording"], row["key"], "features"))
        ):
            frames.append(table["frame_index"].to_numpy() + part["first_frame"])
            values.append(table["values"].combine_chunks().flatten().to_numpy().reshape(len(table), -1))
    return Described(
        frame=np.concatenate(frames), values=np.concatenate(values or [np.zeros((0, 0))], dtype=np.float32)
    )


def _end_to_end(parts: Sequence[Any]) -> Any:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _points(boxes: pa.Table) -> np.typing.NDArray[np.complex64]:
    x1, y1, x2, y2 = (boxes[name].to_numpy() for name in ("x1", "y1", "x2", "y2"))
    has_keypoints = "keypoints" in boxes.column_names
    keypoints = boxes["keypoints"].combine_chunks().flatten() if has_keypoints else pa.array([], tables.KEYPOINT)
    count = len(keypoints) // max(len(boxes), 1)
    x, y, confidence = (own.to_numpy().reshape(len(boxes), count) for own in keypoints.flatten())
    points = np.empty((len(boxes), 1 + count), np.complex64)
    np.add(x1, x2, out=points.real[:, 0])
    np.add(y1, y2, out=points.imag[:, 0])
    points[:, 0] *= 0.5
    points[:, 1:] = np.where(confidence >= defaults.SEEN_KEYPOINT, x + 1j * y, np.nan)
    return points


def _losses(analysis: sqlite3.Row, start_s: Floats, end_s: Floats) -> list[str]:
    """One sentence on what a recording lacks, or none."""
    gaps_s = start_s - np.append(0, end_s[:-1])
    causes = [analysis["damage"]] if analysis["damage"] else []
    is_video = analysis["model_id"] or analysis["model"] == defaults.NO_DETECTOR
    if (lost_s := gaps_s.sum() + (0 if causes else analysis["duration_s"] - end_s[-1])) > 0.001:
        first_s = np.append(0, end_s)[np.append(gaps_s > 1e-5, True).argmax()]
        fate = "cannot be read" if is_video else "has no rows"
        causes.insert(0, f"{clock_text(lost_s)} of it {fate}, first at {clock_text(first_s)}")
    advice = "Copy it from the camera again." if is_video else "An empty frame needs a row with its time."
    return [f"{', and '.join(causes)}. {advice}"] if causes else []
