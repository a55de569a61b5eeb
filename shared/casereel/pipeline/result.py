"""Computing one result of a case: its objects, and its rows for the catalog."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, astuple

import numpy as np

from casereel.cases.marks import Marks
from casereel.pipeline.joined import Joined, read_places
from casereel.pipeline.viewing import Makings, load
from casereel.schema import defaults
from casereel.schema.errors import clock_text
from casereel.schema.names import content_key
from casereel.schema.spans import Correction, Span
from casereel.schema.workflow import Layer
from casereel.store import keys
from casereel.store.parquet import put_table
from casereel.store.store import Store
from casereel.timeline.build import build_timeline
from casereel.timeline.clock import Clock
from casereel.timeline.measure import Labelled
from casereel.timeline.motion import measure_motion
from casereel.timeline.phases import Track

type Row = dict[str, object]


def compute(
    store: Store,
    timeline_key: str,
    makings: Makings,
    marks: Marks,
    corrections: Sequence[Correction],
    tracks: Mapping[Layer, Track],
) -> dict[str, list[Row]]:
    """Write the timeline's objects, and return the catalog's rows for it, by table."""
    started, profile, rules, analyses = time.perf_counter(), makings.profile, makings.rules, makings.analyses.values()
    objects = store.objects
    with ThreadPoolExecutor(1) as reader:
        placing = reader.submit(read_places, objects, makings.members, makings.analyses)
        joined = (loaded := load(store, makings)).joined
    clock, span, faults = joined.clock, marks.window, list(makings.holes.values())
    if span and (window := clock.frames_in(span)).start == window.stop:
        faults.append(f"Its window, from {clock_text(span.low)}, holds no frame. Change it with `cases window`.")
        span = None
    window = clock.frames_in(span or Span())
    start_s, end_s = _edges_s(joined, span or Span())
    on_grid = np.zeros(len(clock), bool)
    on_grid[window] = joined.on_grid[window]

    with ThreadPoolExecutor(3) as pool:
        moving = pool.submit(measure_motion, clock, on_grid, joined.sightings, placing.result(), rules)
        timeline = build_timeline(loaded.view, window, corrections)
        motions, heat = moving.result()
        written = {"frames": timeline.frames, "bouts": timeline.bouts, "heat": heat}
        list(pool.map(lambda name: put_table(objects, keys.timeline(timeline_key, name), written[name]), written))

    def shared(column: str) -> object:
        values = list(dict.fromkeys(row[column] for row in analyses if row[column] is not None))
        return "+".join(values) if len(values) > 1 and column in ("device", "precision") else next(iter(values), None)

    missing_s = max(round(joined.duration_s - float(clock.length_s.sum()), 3), 0.0) + 0.0
    is_partial = bool(faults) or joined.breaks_off or missing_s > defaults.PARTIAL_MISSING_SHARE * joined.duration_s
    run: Row = {
        "timeline": timeline_key,
        "status": "partial" if is_partial else "done",
        "error": " ".join([*faults, *joined.losses]) if is_partial else None,
        "losses": json.dumps([*faults, *joined.losses]),
        "corrections": content_key(list(map(astuple, corrections))),
        "profile": profile.name,
        "profile_settings": profile.model_dump_json(exclude={"name", "file"}, exclude_none=True),
        **{name: shared(name) for name in ("model", "model_id", "versions", "imgsz")},
        **{name: shared(name) for name in ("device", "precision", "precision_check")},
        "every_frame": all(row["every_frame"] for row in analyses),
        "detect_s": sum(row["detect_s"] or 0 for row in analyses) or None,
        "smooth_s": round(time.perf_counter() - started, 3),
        "recorded_s": joined.duration_s,
        "window_start_s": start_s if span else None,
        "window_end_s": end_s if span else None,
        "duration_s": round(end_s - start_s, 6),
        "missing_s": missing_s,
        "frame_count": len(clock),
        "inferred_count": int(joined.inferred.sum()),
    }
    has_detector = shared("model") != defaults.NO_DETECTOR
    return _phases(tracks, clock, window, timeline.labelled if has_detector else None) | {
        "runs": [run | (asdict(timeline.metrics) if has_detector else {})],
        "run_parts": joined.parts,
        "run_cameras": [
            part
            | {"camera": camera.name, "offset_s": camera.offset_s + part["offset_s"] * camera.rate, "rate": camera.rate}
            | {"thresholds": json.dumps({rule.name: rule.threshold for rule in own.rules})}
            for (camera, own), theirs in zip(makings.others, loaded.others, strict=True)
            for part in theirs.parts
        ],
        "run_thresholds": [{"class_name": rule.name, "threshold": rule.threshold} for rule in rules],
        "run_instruments": [asdict(instrument) for instrument in timeline.instruments],
        "run_segments": list(_segments(joined, timeline.labelled if has_detector else None, marks.segments)),
        "run_motion": [asdict(motion) for motion in motions],
        "run_flicker": [{name: json.dumps(getattr(timeline.flicker, name)) for name in ("swap_counts", "bout_counts")}],
        "run_swap_pairs": [
            dict(zip(("from_label", "to_label", "swap_count", "undone_count"), pair, strict=True))
            for pair in timeline.flicker.pairs
        ],
    }


def _edges_s(joined: Joined, span: Span) -> tuple[float, float]:
    """Moved to the frames that it holds."""
    frames = joined.clock.frames_in(span)
    start_s = float(joined.clock.start_s[frames.start]) if span.start_s else 0.0
    return start_s, joined.duration_s if span.high >= joined.duration_s else float(joined.clock.end_s[frames.stop - 1])


def _segments(joined: Joined, labelled: Labelled | None, segments: Mapping[str, Span]) -> Iterator[Row]:
    for name, span in segments.items():
        if (frames := joined.clock.frames_in(span)).start < frames.stop:
            start_s, end_s = _edges_s(joined, span)
            metrics = json.dumps(asdict(labelled.within(frames).metrics()) if labelled else {})
            yield {"segment": name, "start_s": start_s, "end_s": end_s, "metrics": metrics}


def _phases(
    tracks: Mapping[Layer, Track], clock: Clock, window: slice, instruments: Labelled | None
) -> dict[str, list[Row]]:
    rows: dict[str, list[Row]] = {"run_phases": [], "run_doubts": [], "run_phase_metrics": []}
    for level, track in tracks.items():
        phased = track.on(clock)
        rows["run_phases"] += [own | {"level": level} for own in phased.segments()]
        rows["run_doubts"] += [{"level": level, "start_s": low, "end_s": high} for low, high in phased.doubts()]
        for place, (figures, used) in enumerate(
            phased.metrics(level, window, instruments) if level != "outside" else ()
        ):
            rows["run_phase_metrics"].append(asdict(figures) | {"place": place, "instruments": json.dumps(used)})
    return rows
