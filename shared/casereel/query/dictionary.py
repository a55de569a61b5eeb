"""What each view and column means."""

from collections.abc import Iterable
from typing import Any

import duckdb

from casereel.query.relations import phase_columns, sheet_columns
from casereel.query.views import VIEWS
from casereel.store.store import Store

HEADER = ("column", "type", "meaning")
ROW_OF = {
    "cases": "case",
    "recordings": "file of a case",
    "frames": "frame that a player shows",
    "detections": "box",
    "bouts": "stretch with one label",
    "swaps": "change of instrument",
    "case_metrics": "finished case",
    "instrument_metrics": "finished case and class",
    "segment_metrics": "segment of a finished case",
    "motion": "finished case, class and point",
    "phases": "stretch with one phase or step",
    "phase_metrics": "finished case, and phase or step of its workflow",
    "phase_instruments": "finished case, phase or step, and instrument that is used in it",
    "corrections": "stretch that a person has labelled or reviewed; later ones lie over earlier ones",
    "runs": "result of a case, earlier ones too",
}
_FROM_START = "in seconds from the case's start"
MEANINGS = {
    "case_id": "The case's name, or its pseudonym",
    "status": "queued, running, done, partial or failed; camera for one that is now another case's camera",
    "error": "Why it is partial or failed",
    "duration_s": "Length in seconds. Beside metrics, that of the window, segment or phase which they cover.",
    "missing_s": "Seconds of the recordings that could not be read",
    "frame_count": "Frames that could be read",
    "width": "Of the picture as a player shows it, in pixels",
    "height": "Of the picture as a player shows it, in pixels",
    "window_start_s": f"Where its metrics begin, {_FROM_START}. Empty without a window.",
    "window_end_s": f"Where its metrics end, {_FROM_START}. Empty without a window.",
    "position": "The recording's place in its case, from 1",
    "name": "The file's name",
    "recording_id": "A digest of the file's content",
    "size_bytes": "The file's size",
    "started_at": "When it began, by the camera's clock",
    "has_video": "An upload of it is in the store",
    "start_s": f"Where it starts, {_FROM_START}",
    "end_s": f"Where it ends, {_FROM_START}",
    "time_s": f"When, {_FROM_START}",
    "frame_index": "The frame's number in its case, from 0",
    "inferred": "The detector saw this frame",
    "raw_label": "The label before smoothing. Empty on a skipped frame.",
    "label": "A class's name, transition or unlabelled. Beside a level, that of a phase or step.",
    "confidence": "The detector's, or the phase model's, from 0 to 1",
    "camera": "The camera that saw it, or that decided the label",
    "uncorrected_label": "The label before any person's correction",
    "corrected": "A person changed some of it",
    "reviewed": "A person has marked all of it as reviewed. Beside a duration: all of its level in that case.",
    "level": "phase or step. For a correction, also instrument or outside.",
    "phase_model": "The model that proposed the phases",
    "phases_reviewed": "A person has reviewed all its phases. Otherwise their durations are a proposal.",
    "phase_review_s": "Seconds that people have spent correcting its phases on the case page",
    "segment_count": "Stretches that it consists of",
    "instrument_s": "Seconds of it in which an instrument is the label",
    "corrected_pct": "Percentage of the time whose label a person has changed",
    "reviewed_pct": "Percentage of the time that is marked as reviewed",
    "author": "Who made it",
    "made_at": "When, in UTC",
    "class_name": "The detector's class. Beside metrics, its label in the profile.",
    "counted": "The box passes its class's threshold",
    "x1": "The box's left edge, in pixels",
    "y1": "The box's top edge, in pixels",
    "x2": "The box's right edge, in pixels",
    "y2": "The box's bottom edge, in pixels",
    "keypoints": "A list of x, y and confidence. Empty for a model without them.",
    "from_label": "The instrument before",
    "to_label": "The instrument after",
    "gap_s": "Seconds between the two instruments",
    "model": "The detector's name",
    "profile": "The name of the thresholds and roles that were used",
    "coverage_pct": "Percentage of the time that is not unlabelled",
    "instrument_pct": "Percentage of the time that is neither unlabelled nor a transition. The rest is idle.",
    "unlabelled_pct": "Percentage of the time with no label",
    "transition_pct": "Percentage of the time that is a transition",
    "overlap_pct": "Percentage of the time with two instruments in view",
    "lead_in_s": "Seconds before the first instrument",
    "lead_out_s": "Seconds after the last instrument",
    "swap_count": "Changes from one instrument to another",
    "swaps_per_hour": "Swaps for each hour that could be read",
    "raw_coverage_pct": "Coverage before smoothing. Empty where frames were skipped.",
    "raw_swap_count": "Swaps before smoothing. Empty where frames were skipped.",
    "role": "instrument, assisting, transition or context",
    "active_s": "Seconds for which it is the label",
    "active_pct": "Percentage of the time for which it is the label",
    "raw_active_s": "active_s before smoothing. Empty where frames were skipped.",
    "visible_s": "Seconds for which it is in view",
    "bout_count": "Stretches in which it is the label",
    "segment": "The segment's name",
    "point": "box for the box's centre, or a keypoint",
    "sample_hz": "Frames a second that motion was measured on. Compare only cases that are alike in it.",
    "picture": "The picture's size. Compare only cases that are alike in it.",
    "tracked_s": "Seconds for which the point was followed",
    "path_px": "Pixels that the point moved. A moving camera adds to it.",
    "speed_px_s": "path_px divided by tracked_s",
    "still_s": "Seconds in which it moved less than 2% of the picture's diagonal a second",
    "run_id": "The result's number",
    "is_current": "The other views show this result",
    "finished_at": "When it was made, in UTC",
    "model_id": "A digest of the model's file",
    "profile_settings": "The profile, as JSON",
    "versions": "Of casereel and its libraries, as JSON",
    "imgsz": "The size that the detector saw",
    "every_frame": "No frame was skipped",
    "device": "cpu or cuda",
    "precision": "fp32, bf16, fp16 or int8",
    "precision_check": "The check behind that precision, as JSON",
    "detect_s": "Seconds spent detecting, summed over workers",
    "smooth_s": "Seconds spent on the timeline",
    "inferred_count": "Frames that the detector saw",
}


def describe(store: Store, columns: Iterable[tuple[str, object]]) -> list[tuple[str, str, str]]:
    """`columns` are names and types. A query's own column can bear a view's name, and then gets that one's meaning."""
    phases = {column: f"Seconds in the phase {label}" for label, column in phase_columns(store).items()}
    meanings = MEANINGS | phases | dict.fromkeys(sheet_columns(store), "From the case sheet")
    return [(name, str(kind), meanings.get(name, "Computed by the query")) for name, kind in columns]


def schema(store: Store) -> list[dict[str, Any]]:
    """Every view, with its columns."""
    with duckdb.connect() as db:
        db.execute("CREATE SCHEMA internal")
        found = []
        for name, view in VIEWS.items():
            view.create_empty(db, store, name)
            columns = describe(store, zip(db.table(name).columns, db.table(name).types, strict=True))
            rows = [dict(zip(HEADER, column, strict=True)) for column in columns]
            found.append({"view": name, "row": ROW_OF[name], "columns": rows})
    return found
