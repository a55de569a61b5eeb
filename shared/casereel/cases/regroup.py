"""Joining and splitting cases in the catalog, and spotting cases that may belong together."""

import shlex
import sqlite3
from bisect import bisect
from collections.abc import Collection, Sequence
from itertools import groupby, pairwise
from pathlib import Path

from casereel.cases import cameras, catalog, marks
from casereel.cases.chapters import Chapter, chapter_of, recording_order
from casereel.schema import defaults
from casereel.schema.errors import UsageError, clock_text
from casereel.store.store import Store

_CLOCK_SLACK_S = 2  # recorders stamp whole seconds


def join(store: Store, keys: Sequence[str], order: Sequence[str] | None = None) -> None:
    """The first case takes the others' recordings, in the cases' order unless `order` gives one."""
    survivor, *others = keys
    with store.transaction():
        order = order or [member["id"] for key in keys for member in catalog.members(store, key)]
        for key in keys:
            cameras.require_free(store, key)
            marks.anchor(store, key, even_if_unfinished=True)
        for key in others:
            catalog.remember_name(store, key)
            for table in ("recordings", "runs", "marks"):
                store.rows(f"UPDATE {table} SET case_key = ? WHERE case_key = ?", survivor, key)
            (gone,) = store.rows("DELETE FROM cases WHERE key = ? RETURNING *", key)
            store.rows(
                """UPDATE cases SET profile = ifnull(profile, ?), last_order = ifnull(last_order, ?),
                                    phasing = ifnull(phasing, ?), sheet = json_patch(?, sheet) WHERE key = ?""",
                *(gone["profile"], gone["last_order"], gone["phasing"], gone["sheet"], survivor),
            )
        _regrouped(store, survivor, order)


def join_recordings(store: Store, recording_ids: Sequence[str]) -> list[str]:
    """Make one case of the cases that these are in, with its recordings in the order of their names.

    Cases that a person has split stay apart. Returns a sentence for each finished case that became part of another.
    """
    groups: list[list[sqlite3.Row]] = [[]]
    sentences, has_parted = [], False
    with store.transaction():
        for case in dict.fromkeys(catalog.case_of_recording(store, one) for one in recording_ids):
            if cameras.main_of(store, case["key"]):
                continue
            is_parted = _is_parted(store, case["key"])
            if is_parted and has_parted:
                groups.append([])
            has_parted |= is_parted
            groups[-1].append(case)
        for first, *others in (group for group in groups if len(group) > 1):
            keys = [case["key"] for case in (first, *others)]
            members = [member for key in keys for member in catalog.members(store, key)]
            members.sort(key=lambda member: recording_order(member["name"]))
            join(store, keys, [member["id"] for member in members])
            sentences += [f"{one['case_id']} is now part of case {first['case_id']}." for one in others if one["run"]]
    return sentences


def split(store: Store, case: sqlite3.Row, at: Sequence[str]) -> list[str]:
    """Start a new case at each recording named or numbered in `at`, or at every recording. Returns all the cases."""
    with store.transaction():
        members = catalog.members(store, case["key"])
        cameras.require_free(store, case["key"])
        if len(members) < 2:
            raise UsageError(f"{case['case_id']}: the case has one recording, so it cannot be split.")
        cuts = sorted({_position(members, name, case["case_id"]) for name in at} or range(1, len(members)))
        gaps = missing_chapters(store, members)
        marks.anchor(store, case["key"], even_if_unfinished=True)
        store.rows("UPDATE recordings SET is_parted = 1 WHERE case_key = ?", case["key"])
        for position in set(range(len(members))) - gaps.keys():
            store.rows("UPDATE recordings SET was_in_order = 1 WHERE id = ?", members[position]["id"])
        keys = []
        for first, stop in pairwise([0, *cuts, len(members)]):
            name = Path(members[first]["name"]).stem
            keys.append(catalog.new_case(store, name, like=case) if first else case["key"])
            _regrouped(store, keys[-1], [member["id"] for member in members[first:stop]])
        return keys


def missing_chapters(store: Store, members: Sequence[sqlite3.Row]) -> dict[int, str]:
    """For each position that a chapter is missing before, a sentence that says so."""
    gaps = {}
    chapters = [chapter_of(member["name"]) for member in members]
    for position, (member, chapter) in enumerate(zip(members, chapters, strict=True)):
        if chapter and chapter.number > 1 and not member["was_in_order"]:
            wanted = Chapter(chapter.video, chapter.number - 1)
            # A chapter that a person has split off into another case is not missing.
            query = """SELECT near.name FROM files JOIN files AS near USING (folder) WHERE files.recording = ?"""
            beside = (chapter_of(row[0].decode(errors="replace")) for row in store.rows(query, member["id"]))
            if wanted not in chapters and not (wanted in beside and _is_parted(store, member["case_key"])):
                gaps[position] = f"{member['name']}: the chapter before it is missing. Copy it into the same folder."
    return gaps


def neighbours(store: Store, keys: Collection[str]) -> list[str]:
    """A sentence for each case that starts soon after another ends, if either is one of `keys`."""
    spans = []
    stamped = store.rows(
        """SELECT key, case_id, started_at, duration_s FROM cases JOIN recordings ON case_key = key
           WHERE position NOT NULL AND started_at NOT NULL ORDER BY key, position"""
    )
    for (key, case_id), members in groupby(stamped, lambda row: row[:2]):
        start = end = None
        for member in members:
            # Some GoPros stamp every chapter with the first one's start.
            end = max(member["started_at"], end or 0) + member["duration_s"]
            start = start or member["started_at"]
        if start and end:
            spans.append((start, end, key, case_id))
    spans.sort()
    starts = [start for start, *_ in spans]
    sentences = []
    for began, end, earlier, earlier_id in spans:
        following = bisect(starts, max(began, end - _CLOCK_SLACK_S))
        for start, _, later, later_id in spans[following : following + 1]:
            if start - end <= defaults.NEIGHBOUR_S and (earlier in keys or later in keys):
                sentences.append(
                    f"{later_id} starts {clock_text(max(start - end, 0))} after {earlier_id} ends. "
                    f"If they are one operation, run: casereel cases join {shlex.join([earlier_id, later_id])}"
                )
    return sentences


def _is_parted(store: Store, key: str) -> bool:
    return bool(store.row("SELECT 1 FROM recordings WHERE case_key = ? AND is_parted", key))


def _regrouped(store: Store, key: str, order: Sequence[str]) -> None:
    catalog.arrange(store, key, order)
    store.rows("UPDATE cases SET run = NULL WHERE key = ?", key)


def _position(members: Sequence[sqlite3.Row], name: str, case_id: str) -> int:
    names = [member["name"] for member in members]
    wanted = Path(name).name.casefold()
    matches = [place for place, own in enumerate(names) if wanted in (own.casefold(), Path(own).stem.casefold())]
    if not matches and name.isdecimal() and 1 <= int(name) <= len(names):
        matches = [int(name) - 1]
    if len(matches) != 1 or matches == [0]:
        choices = ", ".join(f"{place + 1} ({own})" for place, own in enumerate(names) if place)
        raise UsageError(f"{name}: a new case can start at one of these recordings of {case_id}: {choices}.")
    return matches[0]
