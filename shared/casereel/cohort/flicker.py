"""Are the swaps real? Bout lengths, the count under other rules, and the pairs that flicker."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from casereel.cohort.selection import Grouping, Heading, groups
from casereel.cohort.snapshot import Snapshot
from casereel.schema import defaults
from casereel.store.store import Store

_FLICKER_SHARE, _FLICKER_SWAPS = 0.25, 4


class Level(BaseModel):
    min_bout_s: float
    swap_count: int
    swaps_per_case: float


class Lengths(BaseModel):
    from_s: float
    below_s: float | None
    bout_count: int
    share_pct: float


class SwapPair(BaseModel):
    from_label: str
    to_label: str
    swap_count: int
    undone_count: int = Field(description=f"Those within {defaults.UNDONE_S:g} s of the swap back")
    flickers: bool = Field(
        description=f"At least {_FLICKER_SHARE:.0%} of them are undone, and at least {_FLICKER_SWAPS}"
    )


class Evidence(BaseModel):
    levels: list[Level]
    bout_lengths: list[Lengths]
    pairs: list[SwapPair]


class SwapCheck(Evidence, Heading):
    pass


def check_swaps(cases: Snapshot, wanted: Grouping) -> list[SwapCheck]:
    return [
        SwapCheck(**group.heading(), **evidence(cases.store, cases.runs[group.rows].tolist()))
        for group in groups(cases, wanted)
    ]


def evidence(store: Store, runs: Sequence[int]) -> dict[str, Any]:
    lists = ", ".join(
        f"'[' || ifnull(group_concat({name}), '') || ']'" for name in ("swap_counts", "bout_counts", "pairs")
    )
    query = f"SELECT {lists} FROM run_flicker WHERE run IN (SELECT value FROM json_each(?))"
    swap_counts, bout_counts, pairs = map(json.loads, store.rows(query, json.dumps(runs))[0])
    every, undone = Counter[tuple[str, str]](), Counter[tuple[str, str]]()
    for own in pairs:
        for source, to, count, undone_count in own:
            every[source, to] += count
            undone[source, to] += undone_count
    edges_s, levels_s = defaults.BOUT_LENGTH_EDGES_S, defaults.MIN_BOUT_LEVELS_S
    swaps = np.reshape(swap_counts, (-1, len(levels_s))).sum(axis=0).tolist()
    bouts = np.reshape(bout_counts, (-1, len(edges_s) + 1)).sum(axis=0).tolist()
    return {
        "levels": [
            Level(min_bout_s=level_s, swap_count=count, swaps_per_case=count / len(runs))
            for level_s, count in zip(levels_s, swaps, strict=True)
        ],
        "bout_lengths": [
            Lengths(from_s=low_s, below_s=high_s, bout_count=count, share_pct=100 * count / (sum(bouts) or 1))
            for low_s, high_s, count in zip((0, *edges_s), (*edges_s, None), bouts, strict=True)
        ],
        "pairs": [
            SwapPair(
                from_label=pair[0],
                to_label=pair[1],
                swap_count=count,
                undone_count=undone[pair],
                flickers=undone[pair] >= max(_FLICKER_SHARE * count, _FLICKER_SWAPS),
            )
            for pair, count in sorted(every.items(), key=lambda item: (-item[1], item[0]))
        ],
    }
