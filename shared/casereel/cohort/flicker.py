"""Are the swaps real? Bout lengths, the count under other rules, and the pairs that flicker."""

from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from casereel.cohort.details import Table
from casereel.cohort.selection import Grouping, Heading, groups
from casereel.cohort.snapshot import Snapshot
from casereel.schema import defaults
from casereel.schema.boxes import Ints

_FLICKER_SHARE, _FLICKER_SWAPS = 0.25, 4
_LEVELS_S, _EDGES_S = defaults.MIN_BOUT_LEVELS_S, defaults.BOUT_LENGTH_EDGES_S
_COUNTS = Table(
    source="run_flicker",
    keys=(),
    figures=(
        *(f"swap_counts ->> {at}" for at in range(len(_LEVELS_S))),
        *(f"bout_counts ->> {at}" for at in range(len(_EDGES_S) + 1)),
    ),
)
_PAIRS = Table(source="run_swap_pairs", keys=("from_label", "to_label"), figures=("swap_count", "undone_count"))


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
    undone_count: int = Field(description=f"Those less than {defaults.UNDONE_S:g} s from the swap back")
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
    return [SwapCheck(**group.heading(), **evidence(cases, cases.runs[group.rows])) for group in groups(cases, wanted)]


def evidence(cases: Snapshot, runs: Ints) -> dict[str, Any]:
    """It takes runs and not rows, because a partial case's page has a run that the snapshot leaves out."""
    counts, pairs = (cases.details.lines(cases.store, table, runs) for table in (_COUNTS, _PAIRS))
    swaps, bouts = (own.tolist() for own in np.split(counts.figures.sum(axis=1).astype(int), [len(_LEVELS_S)]))
    every, undone = (np.bincount(pairs.code, own, len(pairs.keys)).astype(int).tolist() for own in pairs.figures)
    swapped = sorted(zip(pairs.keys, every, undone, strict=True), key=lambda own: (-own[1], own[0]))
    return {
        "levels": [
            Level(min_bout_s=level_s, swap_count=count, swaps_per_case=count / len(runs))
            for level_s, count in zip(_LEVELS_S, swaps, strict=True)
        ],
        "bout_lengths": [
            Lengths(from_s=low_s, below_s=high_s, bout_count=count, share_pct=100 * count / (sum(bouts) or 1))
            for low_s, high_s, count in zip((0, *_EDGES_S), (*_EDGES_S, None), bouts, strict=True)
        ],
        "pairs": [
            SwapPair(
                from_label=pair[0],
                to_label=pair[1],
                swap_count=count,
                undone_count=undone_count,
                flickers=undone_count >= max(_FLICKER_SHARE * count, _FLICKER_SWAPS),
            )
            for pair, count, undone_count in swapped
            if count
        ],
    }
