"""Cases whose timeline is known, from reviewed stretches or from files."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from sqlite3 import Row

import numpy as np

from casereel.cases import catalog, corrections, marks
from casereel.cases.files import find_files
from casereel.cases.timeline_file import SUFFIXES, read_timeline
from casereel.evaluate import timelines
from casereel.evaluate.timelines import Tally
from casereel.pipeline import viewing
from casereel.pipeline.resmooth import require_fit
from casereel.pipeline.viewing import Makings
from casereel.schema import defaults
from casereel.schema.boxes import Flags, Ints
from casereel.schema.errors import CasereelError, UsageError
from casereel.schema.names import plain
from casereel.schema.profile import Profile
from casereel.schema.roles import default_role
from casereel.schema.spans import Correction, Span
from casereel.store.store import Store
from casereel.timeline.corrections import overlay
from casereel.timeline.decide import Decision, View

_MOST_FOLDS = 4


@dataclass(frozen=True, kw_only=True)
class Wanted:
    cases: Sequence[str] = ()  # by default, all that have truth
    files: Sequence[Path] = ()  # by default, reviewed stretches are the truth
    gaps: str | None = None
    profile: Profile | None = None


@dataclass(frozen=True, kw_only=True)
class Known:
    case: Row
    makings: Makings
    view: View
    names: list[str]
    true: Ints  # a place in `names`, for each frame
    is_scored: Flags

    def tally(self, decision: Decision, *, segments: bool = True) -> Tally:
        names = list(dict.fromkeys([*self.names, *decision.evidence.names]))
        theirs = [*decision.evidence.names, defaults.TRANSITION, defaults.UNLABELLED]
        found = np.array(list(map(names.index, theirs)))[decision.labels]
        role_of = {rule.label: rule.role for rule in self.view.rules}
        instruments = {name for name in names if role_of.get(name, default_role(name)) == "instrument"} - {
            defaults.UNLABELLED
        }
        return timelines.tally(self.view.clock, names, self.true, found, self.is_scored, instruments, segments=segments)


def load(store: Store, wanted: Wanted, note: Callable[[str], None]) -> list[Known]:
    files = dict(files_by_case(store, wanted.files))
    query = """SELECT DISTINCT cases.* FROM corrections JOIN recordings ON recordings.id = recording
               JOIN cases ON key = case_key WHERE is_reviewed AND NOT is_undone AND run
               AND level = 'instrument' ORDER BY case_id"""
    cases = [catalog.case_named(store, name) for name in dict.fromkeys(wanted.cases or files)] or store.rows(query)
    if not cases:
        raise UsageError("No case has a reviewed stretch. Review some on the case page, or give files of truth.")
    found = []
    for case in cases:
        makings = viewing.makings_of(store, case, viewing.profile_of(case, wanted.profile))
        if wanted.profile:
            require_fit(store, case, list(makings.analyses.values()), wanted.profile)
        view = viewing.load(store, makings).view
        if files and case["case_id"] not in files:
            raise UsageError(f"{case['case_id']}: none of the files of truth is named after it.")
        said = (
            from_file(files[case["case_id"]], view, wanted.gaps, note)
            if files
            else corrections.of_case(store, case["key"])
        )
        found.append(_known(store, case, makings, view, said))
    return found


def files_by_case(store: Store, paths: Sequence[Path]) -> Iterator[tuple[str, Path]]:
    """`NAME.csv`, or `NAME.truth.csv`."""
    found = find_files(paths, SUFFIXES)
    for problem in found.problems:
        raise CasereelError(problem)
    seen: dict[str, Path] = {}
    for file in found.files:
        stems = Path(file.name).stem, Path(Path(file.name).stem).stem
        if not (
            row := store.row("SELECT case_id FROM cases WHERE case_id IN (?, ?) ORDER BY length(case_id) DESC", *stems)
        ):
            raise CasereelError(f"{file.path}: the store has no case {stems[0]}. Name the file after its case.")
        if seen.setdefault(row[0], file.path) != file.path:
            raise CasereelError(f"{file.path}: {seen[row[0]].name} is for that case too.")
        yield row[0], file.path


def from_file(path: Path, view: View, gaps: str | None, note: Callable[[str], None]) -> list[Correction]:
    known = {name: rule.label for rule in view.rules for name in (rule.name, rule.label)}
    said = read_timeline(path, np.append(view.clock.start_s, view.clock.end_s[-1]), list(known), gaps)
    if strangers := sorted({own.label for own in said} - {*known, defaults.TRANSITION, defaults.UNLABELLED}):
        note(f"{path}: the detector has no class {', '.join(strangers)[:300]}.")
    return said


def folds(cases: Sequence[Known]) -> list[tuple[list[Known], list[Known]]]:
    """What to fit on, and what to score on: by case or, with one, by stretches of its truth."""
    if len(cases) > 1:
        count = min(len(cases), _MOST_FOLDS)
        return [
            ([own for at, own in enumerate(cases) if at % count != fold], list(cases[fold::count]))
            for fold in range(count)
        ]
    (one,) = cases
    part = (np.cumsum(one.is_scored) - 1) * _MOST_FOLDS // one.is_scored.sum()
    sides = ((one.is_scored & (part != fold), one.is_scored & (part == fold)) for fold in range(_MOST_FOLDS))
    return [
        ([replace(one, is_scored=fit)], [replace(one, is_scored=held)])
        for fit, held in sides
        if fit.any() and held.any()
    ]


def _known(store: Store, case: Row, makings: Makings, view: View, said: Sequence[Correction]) -> Known:
    """A person who leaves a stretch unlabelled says that it shows no instrument, which is what a transition is."""
    labels = {plain(name): rule for rule in view.rules for name in (rule.name, rule.label)}

    def meant(label: str) -> str:
        rule = labels.get(plain(label))
        is_idle = label == defaults.UNLABELLED or (rule and rule.role in ("transition", "context"))
        return defaults.TRANSITION if is_idle else rule.label if rule else label

    said = [replace(own, label=meant(own.label)) for own in said]
    names = [*sorted({own.label for own in said} - {defaults.TRANSITION}), defaults.TRANSITION, defaults.UNLABELLED]
    true, is_reviewed = overlay(view.clock, np.full(len(view.clock), -1), names[:-2], said)
    is_scored = np.zeros_like(is_reviewed)
    window = view.clock.frames_in(marks.of_case(store, case["key"]).window or Span())
    is_scored[window] = is_reviewed[window]
    if not is_scored.any():
        raise UsageError(f"{case['case_id']}: no stretch of it is reviewed, within its window.")
    return Known(case=case, makings=makings, view=view, names=names, true=true % len(names), is_scored=is_scored)
