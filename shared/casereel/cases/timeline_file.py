"""Reading a timeline that a person has labelled: a row for each stretch, in time or in frames."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from casereel.cases.cells import number
from casereel.cases.grids import read_grids
from casereel.schema import defaults, spans
from casereel.schema.boxes import Floats
from casereel.schema.errors import CasereelError, UsageError, clock_text
from casereel.schema.names import plain
from casereel.schema.readable import read_within
from casereel.schema.spans import Correction

SUFFIXES = frozenset({".csv", ".tsv", ".xlsx"})
_FORMS = (("starts", "ends"), ("start", "end"), ("starttime", "endtime"), ("from", "to"), ("startframe", "endframe"))
_LABELS = ("label", "instrument", "tool", "classname")


def read_timeline(path: Path, edges_s: Floats, labels: Sequence[str], gaps: str | None) -> list[Correction]:
    """`edges_s` has each frame's start, and then the case's end. Unless `gaps` labels them, they are not truth."""
    content = read_within(path, defaults.MAX_SHEET_BYTES)
    if len(grids := read_grids(content, str(path), lambda cells: bool(interval_columns(cells)))) != 1:
        raise CasereelError(
            f"{path}: it needs one header with start_s, end_s and label, or start_frame, end_frame and label."
        )
    columns, rows = interval_columns(grids[0].header), []
    in_frames = plain(grids[0].header[columns[0]]).endswith("frame")
    known = {plain(name): name for name in (*labels, defaults.TRANSITION, defaults.UNLABELLED)}
    for where, cells in grids[0].rows:
        *times, label = ([*cells, *[""] * max(columns)][at] for at in columns)
        try:
            start_s, end_s = (
                _frame_s(text, edges_s) if in_frames else cell_seconds(text, grids[0].separator) for text in times
            )
            spans.Span(start_s, end_s)
            if end_s > edges_s[-1] + 1:
                raise UsageError(f"it ends at {clock_text(end_s)}, and the case at {clock_text(edges_s[-1])}.")
            if not label or not label.isprintable() or len(label) > defaults.MAX_NAME_LENGTH:
                raise UsageError("it needs a label.")
        except UsageError as error:
            raise CasereelError(f"{path}, {where}: {error}") from None
        rows.append((Correction(start_s, end_s, known.setdefault(plain(label), label), True), where))
    rows.sort(key=lambda row: row[0].start_s)
    for (before, one), (after, other) in pairwise(rows):
        if after.start_s < before.end_s - 0.001 and after.label != before.label:
            raise CasereelError(f"{path}: {one} and {other} overlap, with different labels.")
    if not rows:
        raise CasereelError(f"{path}: it has no rows.")
    whole = [Correction(0, float(edges_s[-1]), known.get(plain(gaps), gaps), True)] if gaps else []
    return whole + [row for row, _ in rows]


def interval_columns(cells: Sequence[str], labels: Sequence[str] = _LABELS) -> list[int]:
    """The places of the start, the end and the label, if this is such a header."""
    header = [plain(re.sub(r"(?i)\((sec|seconds)\)|seconds$|(?<=_)sec$", "s", cell)) for cell in cells]
    forms = ((*times, label) for times in _FORMS for label in labels)
    return next(([header.index(name) for name in form] for form in forms if set(form) <= set(header)), [])


def cell_seconds(text: str, separator: str) -> float:
    if separator == "," and re.fullmatch(r"\d{1,3},\d{3}", text):
        raise UsageError(f"{text!r} could be thousands or a fraction. Write it with a decimal point.")
    text = text.removesuffix("s").strip()
    # With one mark, it is the decimal one: nobody groups thousands of seconds and leaves out the fraction.
    plainly = number(text, "comma" if text.rfind(",") > text.rfind(".") else "point")
    return spans.seconds(f"{float(plainly):.6f}" if plainly else text)


def _frame_s(text: str, edges_s: Floats) -> float:
    """A stretch ends before its `end_frame`."""
    if not (digits := re.sub(r"[.,]0{1,2}$|[,.\s'](?=\d{3}\b)", "", text)).isdecimal() or len(digits) > 9:
        raise UsageError(f"{text[:40]!r} is not a frame's number.")
    if int(digits) >= len(edges_s):
        raise UsageError(f"it names frame {int(digits)}, and the case has {len(edges_s) - 1}.")
    return float(edges_s[int(digits)])
