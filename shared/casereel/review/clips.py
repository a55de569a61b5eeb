"""Clips to share, with their metadata removed. Faces and burnt-in text stay, unless they are masked."""

import math
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from itertools import batched
from pathlib import Path

import cv2

from casereel.cases import catalog, corrections
from casereel.query import timelines
from casereel.review.boxes import HOLD_S, Box, Looks
from casereel.review.cut import Cut
from casereel.review.reel import Reel, fitted
from casereel.schema import defaults
from casereel.schema.boxes import Floats, Picture
from casereel.schema.errors import UsageError, clock_text
from casereel.schema.spans import Span
from casereel.schema.workflow import Layer, Phasing
from casereel.store import audit
from casereel.store.store import Store

_FONT = cv2.FontFace("sans")


def write_clip(store: Store, case_id: str, cut: Cut, out: Path, advance: Callable[[float], None], *, who: str) -> None:
    """`advance` gets each frame's share, and may raise."""
    case = catalog.case_named(store, case_id)
    try:
        span = _write(store, case, cut, out, advance)
    except UsageError as error:
        raise type(error)(f"{case_id}: {error}") from None
    audit.record(store, who, "clip", case_key=case["key"], detail=f"{span.low:.1f} s to {span.high:.1f} s")


def _write(store: Store, case: sqlite3.Row, cut: Cut, out: Path, advance: Callable[[float], None]) -> Span:
    reel, span = Reel.of(store, case["key"]), _span(store, case, cut)
    size, times_s = reel.size(cut.lines), reel.times_s(span.low, span.high)
    masks = [_mask(reel, size, corners) for corners in cut.masks]
    # A frame that is on show during any part of a blanked stretch is blanked.
    step_s = 1 / float(reel.rate)
    blanks = [Span(*edges) for edges in cut.blanks]
    if outside := [one for one in blanks if one.high <= span.low or one.low >= times_s[-1] + step_s]:
        raise UsageError(
            f"The stretch to blank from {clock_text(outside[0].low)} lies outside the clip. "
            "Give its times from the case's start."
        )
    if cut.blank_outside:
        blanks += _outside(store, case, Span(span.low, float(times_s[-1]) + step_s))
    boxes = _held_boxes(Looks(store, _run(case)), times_s) if cut.overlay else iter(list, None)
    colours = timelines.colours(store)

    def edit(time_s: float, picture: Picture) -> None:
        own = next(boxes)
        for region in masks:
            picture[region] = 0
        if any(one.low - step_s + 0.001 < time_s < one.high + step_s - 0.001 for one in blanks):
            picture[:] = 0
        elif own:
            display = next(part for part in reel.parts[::-1] if part.offset_s <= time_s + 0.001).index.display
            _draw(picture, own, fitted(display.width, display.height, size)[0] / display.width, colours)

    is_edited = masks or blanks or cut.overlay
    list(reel.encoded(times_s, size, out, edit=edit if is_edited else None, advance=lambda: advance(1 / len(times_s))))
    return Span(span.low, float(times_s[-1]) + step_s)


def _run(case: sqlite3.Row) -> int:
    if case["status"] not in ("done", "partial"):
        raise UsageError(f"The case is {case['status']}, and has no timeline yet.")
    return case["run"]


def _span(store: Store, case: sqlite3.Row, cut: Cut) -> Span:
    span = Span(cut.start_s, cut.end_s)
    if (span != Span()) + bool(cut.bout) + bool(cut.swap) > 1:
        raise UsageError("Give one of a time range, a bout and a swap.")
    if not (number := cut.bout or cut.swap):
        return span
    bouts = [bout for bout in timelines.table_of(store, _run(case), "bouts") if cut.bout or bout["swapped_from"]]
    if number > len(bouts):
        raise UsageError(f"The case has {len(bouts)} {'bouts' if cut.bout else 'swaps'}.")
    bout, margin_s = bouts[number - 1], defaults.SWAP_CLIP_MARGIN_S
    if cut.bout:
        return Span(bout["start_s"], bout["end_s"])
    return Span(max(bout["start_s"] - bout["gap_s"] - margin_s, 0), bout["start_s"] + margin_s)


def _outside(store: Store, case: sqlite3.Row, span: Span) -> list[Span]:
    """A model's word is not enough here, as what it misses can show faces. Nor is a gap between phases."""
    if not (workflow := Phasing.model_validate_json(case["phasing"] or "{}").workflow):
        raise UsageError("It has no workflow, so nothing is marked as outside the body. Give the stretches to blank.")
    phases, marks = (timelines.phases_of(store, _run(case), level) for level in ("phase", "outside"))
    level: Layer = "phase" if any(map(workflow.is_outside, workflow.phases)) else "outside"
    reached_s, names = span.low, workflow.phases if level == "phase" else ()
    for one in sorted(corrections.of_case(store, case["key"], level, names), key=lambda own: own.start_s):
        if one.is_reviewed and one.start_s <= reached_s + 0.002:
            reached_s = max(reached_s, one.end_s)
    if reached_s < min(span.high, phases[-1]["end_s"]) - 0.002:
        raise UsageError(
            f"From {clock_text(reached_s)}, nobody has reviewed what lies outside the body. "
            f"Review the case with --level {level}, or on its page."
        )
    blanked = [own for own in marks if own["label"] == defaults.OUTSIDE]
    if level == "phase":
        blanked += [own for own in phases if workflow.is_outside(own["label"]) or own["label"] == defaults.UNLABELLED]
    return [Span(own["start_s"], own["end_s"]) for own in blanked]


def _mask(reel: Reel, size: tuple[int, int], corners: tuple[float, float, float, float]) -> tuple[slice, slice]:
    """With a margin, since scaling smears a pixel into its neighbours."""
    display, (x1, y1, x2, y2) = reel.parts[0].index.display, corners
    if not (0 <= x1 < min(x2, display.width) and 0 <= y1 < min(y2, display.height)) or min(x2 - x1, y2 - y1) < 2:
        raise UsageError(
            f"The mask {x1:g},{y1:g},{x2:g},{y2:g} is not a region of the {display.width}×{display.height} picture. "
            "Give its left, top, right and bottom in pixels."
        )
    rows, columns = (
        slice(max(math.floor(low * scale) - 2, 0), math.ceil(min(high, 1e6) * scale) + 2)
        for low, high, scale in ((y1, y2, size[1] / display.height), (x1, x2, size[0] / display.width))
    )
    return rows, columns


def _held_boxes(looks: Looks, times_s: Floats) -> Iterator[list[Box]]:
    for own_s in batched((times_s + 0.001).tolist(), 1000, strict=False):
        waiting, last = looks.between(own_s[0], own_s[-1] + 0.001)[::-1], None
        for time_s in own_s:
            while waiting and waiting[-1].time_s <= time_s:
                last = waiting.pop()
            yield last.boxes if last and time_s - last.time_s < HOLD_S else []


def _draw(picture: Picture, boxes: list[Box], scale: float, colours: Mapping[str, str]) -> None:
    line, text = max(round(len(picture) / 300), 3), max(round(len(picture) / 30), 12)
    for box in boxes:
        colour, (x1, y1, x2, y2) = (
            tuple(bytes.fromhex(colours[box.label][1:])),
            (round(one * scale) for one in box.xyxy),
        )
        for shade, width in (((255, 255, 255), line + 2), (colour, line)):
            cv2.rectangle(picture, (x1, y1), (x2, y2), shade, width)
            for x, y in box.keypoints:
                cv2.circle(picture, (round(x * scale), round(y * scale)), line + width, shade, -1, cv2.LINE_AA)
        corner = x1 + 3, max(y1 - text // 3, text)
        left, top, width, height = cv2.getTextSize(picture.shape[1::-1], box.label, corner, _FONT, text)
        cv2.rectangle(picture, (left - 3, top - 2), (left + width + 3, top + height + 2), (0, 0, 0), -1)
        cv2.putText(picture, box.label, corner, (255, 255, 255), _FONT, text)
