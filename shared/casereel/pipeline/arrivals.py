"""From uploaded files to queued cases."""

import sqlite3
from functools import partial

from casereel.cases import batches, catalog, queue, register, regroup
from casereel.cases.batches import Bundle
from casereel.cases.chapters import recording_order
from casereel.cases.files import Uploaded, head_id
from casereel.cases.queue import Order
from casereel.cases.register import Arrival
from casereel.pipeline import finish, intake, sheets
from casereel.pipeline.executor import Executor, Outcome
from casereel.schema.errors import CasereelError, Outage
from casereel.store import garbage, keys
from casereel.store.blocks import Blocks
from casereel.store.store import Store


def take_in(store: Store, bundle: Bundle, executor: Executor) -> None:
    """Each step can be repeated, so a bundle that was interrupted is just taken in again."""
    rows = sorted(batches.files_of(store, bundle), key=lambda row: recording_order(row["name"]))
    if all(row["is_abandoned"] for row in rows):
        batches.mark_taken(store, bundle, {})
        return
    if any(garbage.is_listed(store, keys.recording(row["recording"])) for row in rows):
        raise Outage("an erased copy of a recording is still being removed.")
    files = {row["position"]: _file(store, row) for row in rows}
    unread = (row["position"] for row in rows if not row["is_abandoned"] and not _is_sound(store, row))
    probed = dict(executor.stream((position, partial(intake.probe, files[position])) for position in unread))

    notes, is_news = {}, bool(probed)
    for row in rows:
        position = row["position"]
        if row["is_abandoned"] or position in probed or _is_sound(store, row):  # else it was erased meanwhile
            arrival = _arrival(store, row, files[position], probed.get(position))
            notes[position] = register.register(store, arrival)

    with store.transaction():
        left = sorted(batches.files_of(store, bundle), key=lambda row: recording_order(row["name"]))
        recordings = [row["recording"] for row in left]
        if rows[0]["case_per_folder"] and (joined := regroup.join_recordings(store, recordings)):
            notes[left[0]["position"]] = " ".join(joined)
        for row in left:
            namesake = catalog.namesake_note(store, row["recording"], row["name"], row["name"])
            notes[row["position"]] = notes.get(row["position"]) or namesake
        order = Order.from_json(rows[0]["case_order"])
        for key in dict.fromkeys(catalog.case_of_recording(store, one)["key"] for one in recordings):
            _queue(store, key, order, is_news=is_news)
        batches.mark_taken(store, bundle, notes)
        sheets.apply_waiting(store)


def _file(store: Store, row: sqlite3.Row) -> Uploaded:
    absent = Uploaded(Blocks(objects=store.objects, upload="", size=0, name=row["name"]), row["folder"])
    return register.uploaded(store, row["recording"], row["name"], row["folder"]) or absent


def _is_sound(store: Store, row: sqlite3.Row) -> bool:
    return bool(store.row("SELECT 1 FROM recordings WHERE id = ? AND error IS NULL", row["recording"]))


def _arrival(store: Store, row: sqlite3.Row, file: Uploaded, outcome: Outcome[bytes] | None) -> Arrival:
    if row["is_abandoned"]:
        outcome = CasereelError(f"{file.name}: its upload was never finished. Upload it again.")
    if outcome is None:
        return Arrival(file=file, id=row["recording"])
    with file.reading():
        head = head_id(file.path) if file.size else None
    return intake.arrival(store, file, row["recording"], head, outcome)


def _queue(store: Store, key: str, order: Order, *, is_news: bool) -> None:
    """Sending a folder again leaves its cases as they are, unless it asks for something else, or for what failed."""
    if all(member["error"] for member in catalog.members(store, key)):
        finish.finish_case(store, key)
        return
    settled = (
        "SELECT 1 FROM cases WHERE key = ?1 AND (status IN ('done', 'partial') OR key IN (SELECT case_key FROM queue))"
    )
    has_failed = store.row("SELECT 1 FROM cases WHERE key = ? AND failure NOT NULL", key)
    asks_for_more = has_failed if order == queue.last_order(store, key) else order != Order()
    if is_news or asks_for_more or not store.row(settled, key):
        queue.add(store, key, order)
