"""Every statistic by name, so that the command line and the API ask in the same way."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

from casereel.cohort import correlation, flicker, metrics, motion, paired, phases, progress
from casereel.cohort.selection import Filter, Grouping
from casereel.cohort.snapshot import Snapshot


@dataclass(frozen=True)
class Question:
    summary: str
    options: type[Filter]
    item: type[BaseModel]
    answer: Callable[[Snapshot, Any], Sequence[BaseModel]]

    def ask(self, cases: Snapshot, wanted: Filter) -> dict[str, Any]:
        unfinished = 0 if cases.is_done.all() else int((wanted.picks(cases) & cases.is_unfinished).sum())
        items = self.answer(cases, wanted)
        return {"items": items, "unfinished": unfinished, "hint": None if items else wanted.hint(cases)}


QUESTIONS = {
    "summary": Question("Means with 95% intervals", metrics.Summarising, metrics.VariableSummary, metrics.summarise),
    "instruments": Question("Each class, summed over the cases", Grouping, metrics.Instrument, metrics.instruments),
    "correlations": Question(
        "Pearson's, Spearman's or a partial correlation across cases",
        correlation.Correlating,
        correlation.Correlation,
        correlation.correlate,
    ),
    "learning": Question("Learning curves with CUSUM", progress.Learning, progress.Curve, progress.learn),
    "standing": Question(
        "Each case's idle time and swaps against its cohort",
        Grouping,
        progress.Standing,
        progress.standings,
    ),
    "paired": Question("Two models or profiles, case by case", paired.Pairing, paired.Comparison, paired.compare),
    "flicker": Question("Are the swaps real?", Grouping, flicker.SwapCheck, flicker.check_swaps),
    "phases": Question("How long each phase lasts", phases.ByPhase, phases.PhaseSummary, phases.summarise_phases),
    "motion": Question("Path length, speed and time still", Grouping, motion.MotionSummary, motion.summarise_motion),
}
