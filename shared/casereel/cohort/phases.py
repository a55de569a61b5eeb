"""How long phases last. Reviewed durations and each model's proposals are never pooled."""

import json
from typing import Literal

import numpy as np
from pydantic import Field

from casereel.cohort import estimates
from casereel.cohort.selection import Grouping, Heading, groups
from casereel.cohort.snapshot import Snapshot
from casereel.store.store import Store

# Labels that are neither reviewed throughout nor a model's are unfinished, and their durations mean nothing.
SOURCE = "iif(reviewed, 'reviewed', phase_model)"
_QUERY = f"""SELECT {SOURCE} AS source, label,
                    json_group_array(json_array(own.duration_s, own.swap_count, instrument_s))
             FROM run_phase_metrics AS own JOIN runs ON id = run
             WHERE run IN (SELECT value FROM json_each(?)) AND level = ? AND source NOT NULL
             GROUP BY source, label ORDER BY source != 'reviewed', source, min(place)"""


class ByPhase(Grouping):
    level: Literal["phase", "step"] = "phase"


class PhaseSummary(estimates.Summary, Heading):
    """Of its seconds in a case. A case that lacks the phase counts with 0."""

    source: str = Field(description="`reviewed`, or the model that proposed it")
    label: str
    cases_with: int
    swaps_per_hour: float | None = Field(description="Over all its time")
    instrument_pct: float | None


def summarise_phases(store: Store, cases: Snapshot, wanted: ByPhase) -> list[PhaseSummary]:
    found = []
    for group in groups(cases, wanted):
        for source, label, listed in store.rows(_QUERY, json.dumps(cases.runs[group.rows].tolist()), wanted.level):
            seconds, swaps, instrument_s = np.array(json.loads(listed), float).T
            seen_s = seconds[~np.isnan(swaps)].sum()
            found.append(
                PhaseSummary(
                    **group.heading(len(seconds)),
                    **estimates.summary(seconds),
                    source=source,
                    label=label,
                    cases_with=int(np.count_nonzero(seconds)),
                    swaps_per_hour=3600 * np.nansum(swaps) / seen_s if seen_s else None,
                    instrument_pct=100 * np.nansum(instrument_s) / seen_s if seen_s else None,
                )
            )
    return found
