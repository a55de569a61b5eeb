"""People's corrections of a timeline. They lie on the recordings' clocks, so they outlast reanalysis and regrouping."""

from collections.abc import Sequence

from casereel.cases import cameras, catalog
from casereel.schema.defaults import UNLABELLED
from casereel.schema.errors import UsageError
from casereel.schema.names import plain
from casereel.schema.spans import Correction
from casereel.schema.workflow import Layer
from casereel.store.store import Store

_OF_CASE = "FROM corrections JOIN recordings ON recordings.id = recording WHERE (case_key, level) = (?, ?)"


def of_case(store: Store, key: str, level: Layer = "instrument", names: Sequence[str] = ()) -> list[Correction]:
    """On the case's clock, oldest first. An edit with a label that `names` lacks is another workflow's."""
    query = f"SELECT ifnull(copy_of, recording), start_s, end_s, label, is_reviewed, edit {_OF_CASE} AND NOT is_undone"
    rows = store.rows(f"{query} ORDER BY corrections.id", key, level)
    known = set(map(plain, (*names, UNLABELLED)))
    resting = {row["edit"] for row in rows if names and plain(row["label"]) not in known}
    offsets_s = catalog.offsets_s(store, key) if rows else {}
    return [
        Correction(
            round(offsets_s[recording] + start_s, 6), round(offsets_s[recording] + end_s, 6), label, bool(is_reviewed)
        )
        for recording, start_s, end_s, label, is_reviewed, edit in rows
        if recording in offsets_s and edit not in resting
    ]


def with_cameras(store: Store, key: str) -> list[Correction]:
    """Its other cameras' lie under its own. They vouch only for what that camera showed, so they are not reviews."""
    theirs = [
        Correction(max(camera.offset_s + camera.rate * one.start_s, 0), end_s, one.label)
        for camera in cameras.of_case(store, key)
        if camera.case_key and not camera.classes
        for one in of_case(store, camera.case_key)
        if (end_s := camera.offset_s + camera.rate * one.end_s) > 0
    ]
    return theirs + of_case(store, key)


def add(store: Store, key: str, corrections: Sequence[Correction], author: str, level: Layer = "instrument") -> None:
    """As one edit. What was undone can then no longer be redone."""
    offsets_s = catalog.offsets_s(store, key)
    with store.transaction():
        store.rows(f"DELETE FROM corrections WHERE id IN (SELECT corrections.id {_OF_CASE} AND is_undone)", key, level)
        ((edit,),) = store.rows("SELECT ifnull(max(edit), 0) + 1 FROM corrections")
        for member in catalog.members(store, key):
            for one in corrections:
                start_s = max(one.start_s - offsets_s[member["id"]], 0)
                end_s = min(one.end_s - offsets_s[member["id"]], member["duration_s"] or 0)
                if end_s - start_s > 0.0005:
                    row = {"level": level, "edit": edit, "recording": member["id"], "start_s": start_s, "end_s": end_s}
                    store.insert(
                        "corrections", row | {"label": one.label, "is_reviewed": one.is_reviewed, "author": author}
                    )


def add_unless_last(
    store: Store, key: str, corrections: Sequence[Correction], author: str, level: Layer = "instrument"
) -> None:
    """Importing a file again changes nothing."""
    if of_case(store, key, level)[-len(corrections) :] != list(corrections):
        add(store, key, corrections, author, level)


def step(store: Store, key: str, level: Layer, *, back: bool) -> None:
    """Undo the case's last edit, or redo the last that was undone."""
    if (edit := _next_edit(store, key, level, back=back)) is None:
        raise UsageError(f"There is no correction to {'undo' if back else 'redo'}.")
    query = f"UPDATE corrections SET is_undone = ? WHERE edit = ? AND id IN (SELECT corrections.id {_OF_CASE})"
    store.rows(query, back, edit, key, level)


def can_step(store: Store, key: str, level: Layer) -> dict[str, bool]:
    return {name: _next_edit(store, key, level, back=name == "undo") is not None for name in ("undo", "redo")}


def _next_edit(store: Store, key: str, level: Layer, *, back: bool) -> int | None:
    return store.rows(f"SELECT {'max' if back else 'min'}(edit) {_OF_CASE} AND is_undone = ?", key, level, not back)[0][
        0
    ]
