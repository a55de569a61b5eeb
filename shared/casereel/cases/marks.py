"""A case's window and segments. Each edge is kept on its recording's clock, and so follows it through regrouping."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from casereel.cases import catalog
from casereel.schema import defaults
from casereel.schema.errors import UsageError, clock_text
from casereel.schema.names import require_name
from casereel.schema.requests import Strict
from casereel.schema.spans import Span
from casereel.store.store import Store

_WINDOW = ""


@dataclass(frozen=True, kw_only=True)
class Marks:
    window: Span | None = None
    segments: Mapping[str, Span] = field(default_factory=dict)


class MarksChange(Strict):
    window: Span | None = None
    segments: dict[str, Span | None] = {}

    def applied_to(self, old: Marks) -> Marks:
        """What it does not name stays, and None removes."""
        if absent := [name for name, span in self.segments.items() if not span and name not in old.segments]:
            raise UsageError(f"it has no segment {absent[0][:60]!r}.")
        return Marks(
            window=self.window if "window" in self.model_fields_set else old.window,
            segments={name: span for name, span in {**old.segments, **self.segments}.items() if span},
        )


def of_case(store: Store, key: str) -> Marks:
    """Where joined cases each had a window, or the same segment, it reaches from the first start to the last end."""
    rows = store.rows("SELECT * FROM marks WHERE case_key = ?", key)
    offsets_s = catalog.offsets_s(store, key) if rows else {}
    edges: dict[str, tuple[list[float], list[float]]] = {}
    for row in rows:
        at_s = round(offsets_s.get(row["recording"], 0) + row["at_s"], 6)
        edges.setdefault(row["segment"], ([], []))[row["is_end"]].append(at_s)
    spans = {}
    for name, (starts, ends) in edges.items():
        # An edge that a join has left on the wrong side of the other is in the middle of the operation.
        start_s, end_s = min(starts, default=None), max(ends, default=None)
        if end_s is None or (start_s or 0) < end_s:
            spans[name] = Span(start_s or None, end_s)
    window = spans.pop(_WINDOW, None)
    return Marks(
        window=None if window == Span() else window, segments=dict(sorted(spans.items(), key=lambda one: one[1].low))
    )


def replace(store: Store, key: str, marks: Marks) -> None:
    """On the case's clock. The caller then finishes the case."""
    if len(marks.segments) > defaults.MAX_SEGMENTS:
        raise UsageError(f"a case can have up to {defaults.MAX_SEGMENTS} segments.")
    spans = {require_name(name.strip(), "segment"): span for name, span in marks.segments.items()}
    spans |= {_WINDOW: marks.window} if marks.window else {}
    whole = store.row("SELECT recorded_s FROM cases JOIN runs ON id = run WHERE key = ? AND cases.status = 'done'", key)
    for name, span in spans.items():
        if whole and span.low >= whole[0]:
            what = f"the segment {name}" if name else "the window"
            raise UsageError(f"{what} starts at {clock_text(span.low)}, and the case ends at {clock_text(whole[0])}.")
    with store.transaction():
        store.rows("DELETE FROM marks WHERE case_key = ?", key)
        for name, span in spans.items():
            for is_end, at_s in enumerate((span.low, span.end_s)):
                if at_s is not None:
                    store.insert("marks", {"case_key": key, "segment": name, "is_end": is_end, "at_s": at_s})
        anchor(store, key)


def anchor(store: Store, key: str, *, even_if_unfinished: bool = False) -> None:
    """Until a case is whole, a late chapter may shift its recordings, and times stay on the case's clock."""
    query = """SELECT marks.rowid, at_s, is_end FROM marks JOIN cases ON key = case_key
               WHERE key = ? AND recording IS NULL AND (status = 'done' OR ?)"""
    for number, at_s, is_end in store.rows(query, key, even_if_unfinished):
        offsets_s = catalog.offsets_s(store, key)
        holder = [one for one, start_s in offsets_s.items() if start_s < at_s or (start_s == at_s and not is_end)][-1]
        store.rows("UPDATE marks SET recording = ?, at_s = ? WHERE rowid = ?", holder, at_s - offsets_s[holder], number)
