"""Two models or profiles on the same cases, from the results that each case has had."""

import sqlite3
from collections.abc import Sequence

import numpy as np
from pydantic import BaseModel, Field

from casereel.cohort import estimates
from casereel.cohort.ledger import METHOD
from casereel.cohort.selection import Filter
from casereel.cohort.snapshot import MEASURES, Snapshot
from casereel.schema.errors import UsageError
from casereel.store.store import Store

_USUAL = ("coverage_pct", "instrument_pct", "swap_count")
_SIDE = "A model, a profile, or `model/profile`"
# Only results of the same recordings, window and corrections as the current one can be compared.
_COMPARABLE = f"""
    SELECT case_id, model, runs.profile, {METHOD} AS method, {{}} FROM (
        SELECT case_id, key, now.recorded_s AS whole_s, now.window_start_s AS from_s, now.window_end_s AS to_s,
               now.corrections AS said
        FROM cases JOIN runs AS now ON now.id = run
    ) JOIN runs ON case_key = key
    WHERE runs.status = 'done' AND (recorded_s, window_start_s, window_end_s) IS (whole_s, from_s, to_s)
      AND corrections = said ORDER BY id"""


class Pairing(Filter):
    a: str = Field(description=_SIDE)
    b: str = Field(description=_SIDE)
    variable: list[str] = Field(
        default=[], max_length=100, description=f"Case metrics. By default {', '.join(_USUAL)}."
    )
    pool: bool = Field(default=False, description="Allow one side to hold several models or profiles")


class Pair(BaseModel):
    case_id: str
    a: float
    b: float


class Comparison(BaseModel):
    variable: str
    n: int
    left_out: int = Field(description="Cases that lack one of the two results, or the value")
    mean_a: float | None = None
    mean_b: float | None = None
    difference: float | None = Field(default=None, description="The mean of b − a")
    ci_low: float | None = None
    ci_high: float | None = None
    p: float | None = Field(default=None, description="Of a paired t-test")
    reason: str | None = None
    pairs: list[Pair] = []


def choices(store: Store) -> list[str]:
    return [row[0] for row in store.rows("SELECT DISTINCT model || '/' || profile FROM runs ORDER BY 1")]


def compare(cases: Snapshot, wanted: Pairing) -> list[Comparison]:
    """Each side is a case's latest result by that name."""
    if unknown := [name for name in wanted.variable if name not in MEASURES]:
        raise UsageError(f"{unknown[0][:40]!r} is not one of {', '.join(MEASURES)}.")
    names, known = cases.names(np.flatnonzero(wanted.picks(cases))), choices(cases.store)
    runs = cases.store.rows(_COMPARABLE.format(", ".join(wanted.variable or _USUAL)))
    a, b = (_side(known, runs, name) for name in (wanted.a, wanted.b))
    both = [name for name in names if name in a and name in b and a[name]["method"] != b[name]["method"]]
    mixed = [name for name, side in ((wanted.a, a), (wanted.b, b)) if len({side[one]["method"] for one in both}) > 1]
    found = []
    for variable in wanted.variable or _USUAL:
        if mixed and not wanted.pool:
            reason = f"{mixed[0]} stands for several models or profiles. Name both, as model/profile, or pool them."
            found.append(Comparison(variable=variable, n=0, left_out=len(names), reason=reason))
            continue
        values = ((name, a[name][variable], b[name][variable]) for name in both)
        pairs = [Pair(case_id=name, a=one, b=other) for name, one, other in values if None not in (one, other)]
        sides = np.array([(pair.a, pair.b) for pair in pairs]).reshape(-1, 2)
        change = estimates.summary((sides[:, 1] - sides[:, 0]).round(6))
        found.append(
            Comparison(
                variable=variable,
                n=len(pairs),
                left_out=len(names) - len(pairs),
                mean_a=sides[:, 0].mean() if pairs else None,
                mean_b=sides[:, 1].mean() if pairs else None,
                difference=change.get("mean"),
                ci_low=change.get("ci_low"),
                ci_high=change.get("ci_high"),
                p=estimates.differs_from_zero(change),
                reason=change.get("reason") if pairs else "No case has a value from both.",
                pairs=pairs,
            )
        )
    return found


def _side(known: Sequence[str], runs: Sequence[sqlite3.Row], name: str) -> dict[str, sqlite3.Row]:
    if not any(name in (one, *one.split("/")) for one in known):
        raise UsageError(
            f"{name[:60]!r}: no result is by this model or profile. There are: {', '.join(known) or 'none'}."
        )
    return {
        run["case_id"]: run
        for run in runs
        if name in (run["model"], run["profile"], f"{run['model']}/{run['profile']}")
    }
