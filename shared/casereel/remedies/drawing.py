"""Drawing frames of the unlabelled time, for people to sort."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from sqlite3 import Row
from typing import Any

import numpy as np
from pydantic import Field

from casereel.cases import catalog, register
from casereel.cases.indexes import index_of
from casereel.labels import sets
from casereel.labels.choosing import drawn
from casereel.pipeline import viewing
from casereel.pipeline.executor import Executor, remote
from casereel.pipeline.listener import Listener
from casereel.schema import defaults
from casereel.schema.boxes import Flags, Floats
from casereel.schema.errors import CasereelError, Outage, UsageError, about
from casereel.schema.requests import Strict
from casereel.store import audit, keys
from casereel.store.parquet import get_table
from casereel.store.store import Store
from casereel.timeline.smooth import rows_of

_MIX = {"unlabelled": 0.5, "doubtful": 0.2, "clean": 0.3}
_CASES_A_DRAW = 60
_REVIEW = "(its reviewed timeline)"


@dataclass(frozen=True)
class _Pick:
    member: Row
    time_s: float
    why: str
    kind: str | None


class Draw(Strict):
    count: int | None = Field(default=None, ge=1, le=defaults.MAX_ROUND_FRAMES)
    training: bool = Field(default=False, description="For the second stage. Otherwise it is a survey, at random.")
    cases: list[str] = []
    seed: int = Field(default=0, ge=0, le=2**31)


@dataclass(frozen=True, kw_only=True)
class _Grid:
    """A case's grid frames in its window that have not been drawn. They lie about evenly in time."""

    members: list[Row]
    time_s: Floats  # on the recording's clock
    weight_s: Floats
    pools: dict[str, Flags]
    kinds: list[str | None]  # where a reviewed stretch has the answer


def draw(store: Store, wish: Draw, executor: Executor, listener: Listener, who: str) -> int:
    """Returns how many were drawn."""
    count = wish.count or (defaults.TRAINING_FRAMES if wish.training else defaults.SURVEY_FRAMES)
    with sets.changing(store):
        ((number,),) = store.rows("SELECT ifnull(max(draw), 0) + 1 FROM sorted_frames")
        rng = np.random.default_rng([wish.seed, number])
        picks = list(_picks(store, _cases(store, wish.cases), count, wish.training, rng, listener))
        rows = list(_kept(store, picks, executor, listener))
        if not rows:
            raise UsageError("Those cases have no unlabelled frame left to draw.")
        with store.transaction():
            for at in rng.permutation(len(rows)).tolist():  # or each case's frames would come in a run
                if store.row("SELECT 1 FROM recordings WHERE id = ?", rows[at]["recording"]):
                    _insert(store, rows[at] | {"draw": number})
            audit.record(store, who, "draw frames", detail=f"{len(rows)} frames")
    return len(rows)


def _insert(store: Store, row: dict[str, Any]) -> None:
    """A survey must be free to draw any moment. One that training has drawn keeps a person's answer, and no other."""
    place = row["recording"], row["frame"]
    if row["why"] == "survey":
        store.rows("DELETE FROM sorted_frames WHERE (recording, frame, author) = (?, ?, ?)", *place, _REVIEW)
        store.rows("UPDATE sorted_frames SET why = 'survey' WHERE (recording, frame) = (?, ?)", *place)
    store.insert("sorted_frames", row, on_conflict="IGNORE")


def _cases(store: Store, names: Sequence[str]) -> list[Row]:
    wanted = {catalog.case_named(store, name)["key"] for name in names}
    rows = store.rows(
        """SELECT cases.*, timeline, unlabelled_pct, corrected_pct, duration_s, window_start_s, window_end_s FROM cases
           JOIN runs ON runs.id = run WHERE cases.status IN ('done', 'partial') AND model_id NOT NULL
           ORDER BY case_id"""
    )
    if not (rows := [row for row in rows if not wanted or row["key"] in wanted]):
        raise UsageError("No such case has been analysed from video. Use `run` first.")
    return rows


def _picks(
    store: Store, cases: Sequence[Row], count: int, is_training: bool, rng: np.random.Generator, listener: Listener
) -> Iterator[_Pick]:
    """A survey takes every unlabelled moment alike. Training favours the worst cases, and for clean frames the best."""
    lost = np.array([_lost(store, case) for case in cases])
    seconds = np.array([case["duration_s"] for case in cases])
    weights = {"survey": lost * seconds}
    if is_training:
        weights = {
            "unlabelled": lost**2 * seconds**0.5,
            "doubtful": (lost + 0.01) * seconds**0.5,
            "clean": (1.01 - lost) ** 4 * seconds**0.5,
        }
    among = drawn(np.ones(len(cases)), _CASES_A_DRAW if is_training else len(cases), rng)
    wanted = defaultdict[int, dict[str, int]](dict)
    for why, own in weights.items():
        if own[among].any():
            for at, number in zip(
                among.tolist(),
                rng.multinomial(round(count * _MIX.get(why, 1)), own[among] / own[among].sum()),
                strict=True,
            ):
                wanted[at] |= {why: number} if number else {}
    listener.begin("Drawing frames", len(wanted))
    for at, numbers in wanted.items():
        if numbers:
            grid = _grid(store, cases[at], is_training)
            for why, number in numbers.items():
                pool = np.flatnonzero(grid.pools[why])
                yield from (
                    _Pick(grid.members[own], float(grid.time_s[own]), why, grid.kinds[own] if is_training else None)
                    for own in pool[drawn(grid.weight_s[pool], number, rng)]
                )
        listener.advance(1)


def _lost(store: Store, case: Row) -> float:
    """The share that the machine left unlabelled, whatever people have made of it since."""
    if not case["corrected_pct"]:
        return case["unlabelled_pct"] / 100
    frames = get_table(store.objects, keys.timeline(case["timeline"], "frames"), ["time_s", "uncorrected_label"])
    is_lost = frames["uncorrected_label"].to_numpy() == defaults.UNLABELLED
    return float(is_lost[_in_window(case, frames["time_s"].to_numpy())].mean())


def _in_window(case: Row, times_s: Floats) -> Flags:
    return (times_s >= (case["window_start_s"] or 0)) & (times_s < (case["window_end_s"] or np.inf))


def _grid(store: Store, case: Row, is_training: bool) -> _Grid:
    makings = viewing.makings_of(store, case, viewing.profile_of(case, None))
    loaded = viewing.load(store, makings)
    clock, seen, parts = loaded.joined.clock, loaded.view.seen, loaded.joined.parts
    frames = np.flatnonzero(loaded.joined.on_grid)
    weight_s = np.gradient(clock.start_s[frames]).clip(max=2) if len(frames) > 1 else np.ones(1)
    part = np.searchsorted([own["first_frame"] for own in parts], frames, "right") - 1
    time_s = (clock.start_s[frames] - np.array([own["offset_s"] for own in parts])[part]).round(6)
    members = [makings.members[position] for position in makings.analyses]
    query = "SELECT recording, time_s FROM sorted_frames WHERE ? OR why = 'survey'"
    taken = {(row[0], round(row[1], 3)) for row in store.rows(query, is_training)}
    is_free = np.array(
        [
            (members[at]["id"], round(own, 3)) not in taken
            for at, own in zip(part.tolist(), time_s.tolist(), strict=True)
        ]
    )
    is_free &= _in_window(case, clock.start_s[frames])
    columns = ["uncorrected_label", "label", "reviewed"]
    table = get_table(store.objects, keys.timeline(case["timeline"], "frames"), columns).take(frames)
    label, said, is_reviewed = (np.array(table[name].to_pylist()) for name in columns)
    is_idle = np.isin(said, (defaults.UNLABELLED, defaults.TRANSITION))
    best = seen.confidence[rows_of(seen.roles, "instrument", "assisting")][:, frames].max(axis=0, initial=0)
    is_unlabelled, is_working = (
        label == defaults.UNLABELLED,
        ~np.isin(label, (defaults.UNLABELLED, defaults.TRANSITION)),
    )
    pools = {
        "survey": is_unlabelled,
        "unlabelled": is_unlabelled,
        "clean": is_working & ~is_idle & (best > defaults.SURE),
    }
    pools["doubtful"] = ~is_unlabelled & ~pools["clean"]
    return _Grid(
        members=[members[at] for at in part.tolist()],
        time_s=time_s,
        weight_s=weight_s,
        pools={why: own & is_free for why, own in pools.items()},
        kinds=[
            ("empty field" if idle else defaults.IDLE_KINDS[-1]) if known else None
            for idle, known in zip(is_idle, is_reviewed, strict=True)
        ],
    )


def _kept(store: Store, picks: Sequence[_Pick], executor: Executor, listener: Listener) -> Iterator[dict[str, Any]]:
    """Clean frames need no sorting: the detector's word stands for a person's."""
    by_member = defaultdict[Row, list[_Pick]](list)
    for pick in picks:
        by_member[pick.member].append(pick)
    tasks = []
    for member, own_picks in by_member.items():
        starts_s = index_of(store.objects, member["id"]).start_s
        rows: dict[int, dict[str, Any]] = {
            int(starts_s.searchsorted(own.time_s - 1e-4)): {
                "time_s": own.time_s,
                "why": own.why,
                "kind": own.kind,
                "author": own.kind and _REVIEW,
            }
            for own in own_picks
        }
        for frame, row in rows.items():
            row |= {"recording": member["id"], "frame": frame}
            if row["why"] == "clean":
                yield row | {"kind": defaults.IDLE_KINDS[-1], "author": "(the detector)"}
        try:
            file = register.last_seen(store, member)
        except CasereelError as error:
            listener.problem(str(error))
            continue
        for part in batched(sorted(frame for frame, row in rows.items() if row["why"] != "clean"), 20, strict=False):
            tasks.append(
                ((rows, file), remote("casereel.labels.stills", "keep", store.objects, member["id"], file, part))
            )
    listener.begin("Saving frames", len(tasks))
    for (rows, file), outcome in executor.stream(tasks):
        listener.advance(1)
        if isinstance(outcome, Outage):
            raise outcome
        if isinstance(outcome, CasereelError):
            listener.problem(about(file.path, outcome))
        else:
            yield from (rows[frame] for frame in outcome)
