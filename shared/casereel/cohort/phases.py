"""How long phases last. Reviewed durations and each model's proposals are never pooled."""

from typing import Literal

import numpy as np
from pydantic import Field

from casereel.cohort import estimates
from casereel.cohort.selection import Grouping, Heading, groups
from casereel.cohort.snapshot import PHASES, Snapshot


class ByPhase(Grouping):
    level: Literal["phase", "step"] = "phase"


class PhaseSummary(estimates.Summary, Heading):
    """Of its seconds in a case. A case that lacks the phase counts with 0."""

    source: str = Field(description="`reviewed`, or the model that proposed it")
    label: str
    cases_with: int
    swaps_per_hour: float | None = Field(description="Over all its time")
    instrument_pct: float | None


def summarise_phases(cases: Snapshot, wanted: ByPhase) -> list[PhaseSummary]:
    found = []
    for group in groups(cases, wanted):
        phases = cases.lines(PHASES[wanted.level]).by_key(group.rows)
        in_order = sorted(phases, key=lambda own: (own[0][0] != "reviewed", own[0][0], own[1][0].min()))
        for (source, label), (_, seconds, swaps, instrument_s) in in_order:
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
