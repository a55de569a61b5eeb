"""Giving a case another camera, or a fallback for some classes."""

import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from sqlite3 import Row

import numpy as np
from pydantic import Field

from casereel.cases import cameras, catalog
from casereel.pipeline import finish, viewing
from casereel.pipeline.beside import detect_beside
from casereel.pipeline.executor import Executor
from casereel.pipeline.joined import read_places
from casereel.pipeline.listener import Listener
from casereel.pipeline.models import Model
from casereel.pipeline.source import Source
from casereel.schema import defaults
from casereel.schema.boxes import Singles
from casereel.schema.errors import CasereelError, UsageError, clock_text
from casereel.schema.names import mirrored, plain, require_name
from casereel.schema.profile import Profile
from casereel.schema.requests import Strict
from casereel.store import audit
from casereel.store.store import Store
from casereel.timeline.evidence import counted

_FEWEST_SIGHTINGS, _SAME_MOMENT_S = 10, 0.1


class Attachment(Strict):
    other: str | None = Field(default=None, description="The case that becomes a camera of this one")
    name: str | None = Field(default=None, max_length=1000)
    offset_s: float | None = Field(
        default=None, ge=-1e6, le=1e6, description="Where it starts, on this case's clock. By default, its sound tells."
    )
    fallback_for: list[str] = Field(default=[], description="Use it only for these classes, where they are not found")
    swap_sides: bool = Field(default=False, description="Its left is our right")


def attach(store: Store, case_id: str, wish: Attachment, listener: Listener, who: str) -> str:
    case = _finished(store, case_id)
    if wish.other is None or (other := _finished(store, wish.other))["key"] == case["key"]:
        raise UsageError("Name another case as the camera.")
    if cameras.of_case(store, other["key"]):
        raise UsageError(f"{wish.other}: it has cameras of its own.")
    offset_s, rate = wish.offset_s or 0, 1.0
    if wish.offset_s is None and not wish.fallback_for:
        offset_s, rate = _by_sound(store, case, other, listener)
    ours_s, theirs_s = (
        store.rows("SELECT recorded_s FROM runs WHERE id = ?", own["run"])[0][0] for own in (case, other)
    )
    if not -theirs_s < offset_s < ours_s:
        raise UsageError(f"At that offset, {wish.other} and {case_id} have no moment in common.")
    with store.transaction():
        _add(store, case, wish, {"case_key": other["key"], "offset_s": offset_s, "rate": rate}, who)
        finish.finish_case(store, other["key"])
    return case["key"]


def attach_model(
    store: Store,
    case_id: str,
    wish: Attachment,
    model: Model,
    profile: Profile,
    executor: Executor,
    listener: Listener,
    who: str,
) -> str:
    """A second model, on the case's own recordings."""
    case = _finished(store, case_id)
    profile.require_classes(model.card.classes, model.name)
    _require_classes(wish.fallback_for, [rule.label for rule in profile.rules(model.card.classes)], model.name)
    method = detect_beside(store, model, model.method(profile), [case["key"]], executor, listener)
    with store.transaction():
        row = {"method": json.dumps(asdict(method)), "profile": profile.model_dump_json(), "offset_s": 0, "rate": 1}
        _add(store, case, wish.model_copy(update={"name": wish.name or model.name}), row, who)
        finish.finish_case(store, case["key"])
    return case["key"]


def detach(store: Store, case_id: str, name: str, who: str) -> list[str]:
    """A camera is a case again."""
    with store.transaction():
        key = catalog.case_named(store, case_id)["key"]
        named = {own.name: own for own in cameras.of_case(store, key)}
        sources = {own["source"]: named[own["camera"]] for own in cameras.listing(store, case_id)}
        if not (camera := (sources | named).get(name)):
            raise UsageError(f"{case_id}: it has no camera {name!r}. `casereel cameras list` shows them.")
        store.rows("DELETE FROM cameras WHERE id = ?", camera.id)
        store.rows("UPDATE cases SET status = 'queued' WHERE key = ?", camera.case_key)
        for own in (keys := list(filter(None, (key, camera.case_key)))):
            finish.finish_or_queue(store, own)
        audit.record(store, who, "remove camera", case_key=key)
    return keys


def _finished(store: Store, case_id: str) -> Row:
    cameras.require_free(store, (case := catalog.case_named(store, case_id))["key"])
    if case["status"] not in ("done", "partial"):
        raise UsageError(f"{case_id}: it is {case['status']}. Analyse each camera first, with its own model.")
    return case


def _add(store: Store, case: Row, wish: Attachment, row: dict[str, object], who: str) -> None:
    taken = [defaults.MAIN_CAMERA, *(own.name for own in cameras.of_case(store, case["key"]))]
    usual, first = ("fallback", 1) if wish.fallback_for else ("camera", 2)
    name = require_name(
        wish.name or next(own for count in range(first, 99) if (own := f"{usual} {count}") not in taken), "camera"
    )
    if name in taken or len(taken) >= defaults.MAX_CAMERAS:
        raise UsageError(
            f"{case['case_id']}: it has the cameras {', '.join(taken)}, of {defaults.MAX_CAMERAS} at most."
        )
    row |= {"recording": catalog.members(store, case["key"])[0]["id"], "name": name}
    store.insert("cameras", row | {"classes": json.dumps(wish.fallback_for), "swaps_sides": wish.swap_sides})
    if wish.fallback_for:
        makings = viewing.makings_of(store, case, viewing.profile_of(case, None))
        _require_classes(wish.fallback_for, [rule.label for rule in makings.others[-1][1].rules], wish.other or name)
        _require_same_sides(store, makings, wish)
    audit.record(store, who, "add camera", case_key=case["key"])


def _require_classes(wanted: Sequence[str], labels: Sequence[str], source: str) -> None:
    if absent := [name for name in wanted if plain(name) not in map(plain, labels)]:
        raise UsageError(f"{source}: it has no class {absent[0]!r}. It has {', '.join(dict.fromkeys(labels))}.")


def _require_same_sides(store: Store, makings: viewing.Makings, wish: Attachment) -> None:
    """Where both see a hand at one moment, the nearest of ours should have the same side as theirs."""
    camera, theirs = makings.others[-1]
    sides = {one: other for one, other in mirrored(rule.label for rule in makings.rules).items() if one != other}
    found = []
    for own, offset_s in ((replace(makings, others=[]), 0), (theirs, camera.offset_s)):
        joined, labels = viewing.load(store, own).joined, np.array([rule.label for rule in own.rules])
        seen = joined.sightings
        kept = counted(seen, own.rules) & np.isin(labels, list(sides))[seen.class_index]
        places = read_places(store.objects, own.members, own.analyses).points[kept, 0]
        found.append((joined.clock.start_s[seen.frame[kept]] + offset_s, labels[seen.class_index[kept]], places))
    (times_s, labels, places), votes = found[0], []
    for time_s, label, place in list(zip(*found[1], strict=True))[:: max(len(found[1][0]) // 2000, 1)]:
        near = slice(*times_s.searchsorted([time_s - _SAME_MOMENT_S, time_s + _SAME_MOMENT_S]))
        if {label, sides[label]} <= set(labels[near]):
            votes.append(labels[near][np.abs(places[near] - place).argmin()] == sides[label])
    if len(votes) >= _FEWEST_SIGHTINGS and np.mean(votes) > 0.5:
        advice = "Leave out --swap-sides." if wish.swap_sides else "If the main model is right, add --swap-sides."
        raise UsageError(
            f"{wish.other or camera.name}: its left is our right in {np.mean(votes):.0%} of {len(votes)} sightings. "
            f"{advice}"
        )


def _by_sound(store: Store, case: Row, other: Row, listener: Listener) -> tuple[float, float]:
    from casereel.video import sound

    def heard(key: str) -> Singles:
        parts = []
        for member in (own for own in catalog.members(store, key) if not own["error"]):
            if not member["width"]:
                raise CasereelError(f"{member['name']}: imported detections have no sound. Give --offset.")
            source = Source.of(store, member)
            with source.file.reading():
                parts.append(sound.onsets(source.file.path, source.load_index().stream, member["duration_s"]))
        return np.hstack(parts)

    listener.begin("Listening to both")
    if not (found := sound.align(heard(case["key"]), heard(other["key"]))):
        raise CasereelError(
            f"{other['case_id']}: its sound does not show where it lies in {case['case_id']}. They may not overlap, "
            "be silent, or hold only a steady beep. Find a moment in both, and give --offset."
        )
    side = "after" if found.offset_s >= 0 else "before"
    listener.note(
        f"{other['case_id']} starts {clock_text(abs(found.offset_s))} {side} {case['case_id']}. "
        f"{found.agreeing} of {found.pieces} pieces of sound agree."
    )
    return found.offset_s, found.rate
