"""The boxes to draw over a stretch of a case."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field

from casereel.schema import defaults
from casereel.schema.boxes import Floats
from casereel.schema.profile import Profile
from casereel.store import keys
from casereel.store.objects import Objects
from casereel.store.parquet import get_table
from casereel.store.store import Store

HOLD_S = 1.2  # a skipped frame shows the boxes of the last inferred one, which is never further back


class Box(BaseModel):
    label: str
    confidence: float
    xyxy: tuple[float, float, float, float] = Field(description="In its recording's displayed pixels")
    keypoints: list[tuple[float, float]] = Field(description="Those that are seen")


class Look(BaseModel):
    """An inferred frame."""

    time_s: float
    boxes: list[Box] = Field(description="Those that pass their threshold")


class Looks:
    """Of one result."""

    def __init__(self, store: Store, run: int) -> None:
        self._objects = store.objects
        query = "SELECT recording, analysis, offset_s, duration_s FROM run_parts JOIN analyses ON key = analysis"
        self._parts = store.rows(f"{query} WHERE run = ? ORDER BY offset_s", run)
        names = [row[0] for row in store.rows("SELECT class_name FROM run_thresholds WHERE run = ?", run)]
        ((settings,),) = store.rows("SELECT profile_settings FROM runs WHERE id = ?", run)
        self._rules = {rule.name: rule for rule in Profile.model_validate_json(settings).rules(names)}

    def between(self, start_s: float, end_s: float) -> list[Look]:
        """With those just before, whose boxes still hold."""
        found: list[Look] = []
        for recording, analysis, offset_s, duration_s in self._parts:
            if offset_s < end_s and start_s < offset_s + duration_s:
                looks_s, boxes_s, boxes = _analysis(self._objects, recording, analysis)
                span_s = [start_s - HOLD_S - offset_s, end_s - offset_s]
                own: Mapping[float, Look] = {
                    time_s: Look(time_s=round(time_s + offset_s, 6), boxes=[])
                    for time_s in looks_s[slice(*looks_s.searchsorted(span_s))].tolist()
                }
                for row in boxes[slice(*boxes_s.searchsorted(span_s).tolist())].to_pylist():
                    if row["confidence"] >= (rule := self._rules[row["class_name"]]).threshold:
                        seen = (one for one in row["keypoints"] or () if one["confidence"] >= defaults.SEEN_KEYPOINT)
                        corners = row["x1"], row["y1"], row["x2"], row["y2"]
                        points = [(one["x"], one["y"]) for one in seen]
                        box = Box(label=rule.label, confidence=row["confidence"], xyxy=corners, keypoints=points)
                        own[row["time_s"]].boxes.append(box)
                found += own.values()
        return found


@lru_cache(4)
def _analysis(objects: Objects, recording: str, analysis: str) -> tuple[Floats, Floats, pa.Table]:
    frames = get_table(objects, keys.analysed(recording, analysis, "frames"), ["start_s", "inferred"])
    boxes = get_table(objects, keys.analysed(recording, analysis, "detections"))
    return np.asarray(frames["start_s"])[np.asarray(frames["inferred"])], np.asarray(boxes["time_s"]), boxes
