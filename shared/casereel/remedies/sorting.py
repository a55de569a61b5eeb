"""What the unlabelled time is: the frames that were drawn of it, and what people say that they show."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from casereel.cases import catalog
from casereel.cases.grids import read_grids
from casereel.cases.timeline_file import cell_seconds
from casereel.schema import defaults
from casereel.schema.errors import CasereelError, NotFound, UsageError
from casereel.schema.names import plain
from casereel.schema.readable import read_within
from casereel.store import keys
from casereel.store.store import Store

COLUMNS = ("id", "case_id", "time_s", "why", "kind", "author")
SHARES = ("kind", "frames", "share_pct", "ci_low", "ci_high")
_Z = 1.96


def listing(store: Store) -> list[dict[str, Any]]:
    rows = store.rows(
        """SELECT own.*, case_id, key, ifnull(copy_of, recording) AS member FROM sorted_frames AS own
           JOIN recordings ON recordings.id = recording JOIN cases ON key = case_key ORDER BY own.id"""
    )
    offsets_s = {key: catalog.offsets_s(store, key) for key in {row["key"] for row in rows}}
    return [
        {name: row[name] for name in COLUMNS}
        | {"time_s": round(row["time_s"] + offsets_s[row["key"]].get(row["member"], 0), 3)}
        for row in rows
    ]


def picture(store: Store, number: int) -> tuple[bytes, str]:
    """With its case's key."""
    from casereel.labels.stills import name_of

    query = "SELECT recording, frame, case_key FROM sorted_frames AS own JOIN recordings ON recordings.id = recording"
    if not (row := store.row(f"{query} WHERE own.id = ?", number)):
        raise NotFound(f"No frame has the id {number}.")
    return store.objects.get(keys.still(keys.recording(row[0]), name_of(row[0], row[1]))), row[2]


def sort(store: Store, kinds: Mapping[int, str | None], who: str) -> None:
    """None takes a frame's kind back."""
    with store.transaction():
        for number, kind in kinds.items():
            if not store.rows(
                "UPDATE sorted_frames SET kind = ?, author = ? WHERE id = ? RETURNING id", kind, kind and who, number
            ):
                raise NotFound(f"No frame has the id {number}.")


def read_kinds(path: Path, frames: Sequence[Mapping[str, Any]]) -> dict[int, str | None]:
    """A sheet with `id` and `kind`, of the `listing` in `frames`. A kind can be its number, from 1.

    Every store has the same ids, so a row's time must fit too, if it has one. Its case may have been renamed.
    """
    times_s = {own["id"]: own["time_s"] for own in frames}
    content = read_within(path, defaults.MAX_SHEET_BYTES)
    if not (grids := read_grids(content, str(path), lambda cells: {"id", "kind"} <= set(map(plain, cells)))):
        raise CasereelError(f"{path}: no header with id and kind.")
    known = {key: name for at, name in enumerate(defaults.IDLE_KINDS, 1) for key in (plain(name), str(at))}
    header, kinds = list(map(plain, grids[0].header)), dict[int, str | None]()
    for where, cells in grids[0].rows:
        number, kind = ([*cells, *[""] * len(header)][header.index(name)].removesuffix(".0") for name in ("id", "kind"))
        if not number.isdecimal() or len(number) > 15 or (kind and plain(kind) not in known):
            raise CasereelError(f"{path}, {where}: it needs a frame's id, and one of {', '.join(defaults.IDLE_KINDS)}.")
        time = dict(zip(header, cells, strict=False)).get("times")
        if time and not _is_at(time, times_s.get(int(number))):
            raise CasereelError(
                f"{path}, {where}: this store has no frame {number} at {time[:20]} s. "
                "The list is another store's, or the case has been joined or split since."
            )
        if kind and kinds.setdefault(int(number), known[plain(kind)]) != known[plain(kind)]:
            raise CasereelError(f"{path}, {where}: an earlier row gives frame {number} another kind.")
    return kinds


def _is_at(text: str, time_s: float | None) -> bool:
    try:
        return time_s is not None and abs(cell_seconds(text, "") - time_s) <= 0.5
    except UsageError:
        return False


def shares(store: Store) -> list[dict[str, Any]]:
    """Of the surveys' frames, which were drawn at random, with Wilson's 95% intervals. They hold for those cases."""
    counts = Counter(
        kind for (kind,) in store.rows("SELECT kind FROM sorted_frames WHERE why = 'survey' AND kind NOT NULL")
    )
    total, rows = counts.total(), []
    for kind in defaults.IDLE_KINDS if total else ():
        middle = (counts[kind] + _Z**2 / 2) / (total + _Z**2)
        half = _Z * (counts[kind] * (1 - counts[kind] / total) + _Z**2 / 4) ** 0.5 / (total + _Z**2)
        figures = (round(100 * value, 1) + 0.0 for value in (counts[kind] / total, middle - half, middle + half))
        rows.append(dict(zip(SHARES, (kind, counts[kind], *figures), strict=True)))
    return rows
