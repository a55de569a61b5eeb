"""Rebuilding timelines with another profile or phase model, from the boxes and features that are stored."""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress

from casereel.cases import catalog
from casereel.pipeline import features, finish, phase_models, phasing, viewing
from casereel.pipeline.listener import Listener
from casereel.pipeline.models import stored_model
from casereel.schema.errors import CasereelError, UsageError, about
from casereel.schema.profile import Profile
from casereel.schema.workflow import Phasing
from casereel.store.store import Store


def resmooth(
    store: Store,
    case_ids: Sequence[str],
    profile: Profile | None,
    listener: Listener,
    phases: Phasing | None = None,
    *,
    left_out: Sequence[str] = (),
) -> list[str]:
    """The cases named, or every analysed one. The profile is checked against them all before any is changed."""
    everything = "SELECT * FROM cases WHERE key IN (SELECT case_key FROM recordings WHERE analysis NOT NULL)"
    everything += " AND status != 'camera'"  # another camera has a profile of its own
    cases = [catalog.case_named(store, name) for name in dict.fromkeys(case_ids)] or store.rows(everything)
    spared = {catalog.case_named(store, name)["key"] for name in left_out}
    cases = [case for case in cases if case["key"] not in spared]
    analyses = {case["key"]: viewing.analyses_of(store, catalog.members(store, case["key"]), {}) for case in cases}
    if profile:
        viewing.require_fitted(store, profile)
        for case in cases:
            try:
                require_fit(store, case, list(analyses[case["key"]].values()), profile)
            except UsageError as error:
                raise UsageError(
                    f"{error}{' No case was changed. --except leaves one out.' * (len(cases) > 1)}"
                ) from None
        imported = {row["key"]: row for own in analyses.values() for row in own.values() if not row["model_id"]}
        if imported:
            note_unseen_classes(profile, viewing.classes_of(imported.values()), listener)
        if classes := viewing.classes_of(row for own in analyses.values() for row in own.values()):
            with suppress(UsageError):  # classes of different cases need not fit together
                listener.note(profile.describe_roles(classes))

    if phases and phases.model:
        model = phase_models.require(store, "phases", phases.model)
        for case in cases:
            phasing.require_instruments(model, viewing.classes_of(analyses[case["key"]].values()))
            if features.lacking(store.objects, catalog.members(store, case["key"]), model["backbone"]):
                raise UsageError(
                    f"{case['case_id']}: it has no features from {model['backbone']}. That needs the video: use `run`."
                )
    listener.begin("Smoothing", len(cases))
    for case in cases:
        try:
            if phases:
                phasing.keep(store, case["key"], phases, listener.note)
            if not analyses[case["key"]] or not finish.finish_case(store, case["key"], profile):
                listener.problem(f"{case['case_id']}: not all of it has been analysed. Use `run`.")
        except CasereelError as error:
            listener.problem(about(case["case_id"], error))
        listener.advance(1)
    return [case["key"] for case in cases]


def note_unseen_classes(profile: Profile, classes: Sequence[str], listener: Listener) -> None:
    """Imported detections have no model to say what classes exist: a class may simply not have been in view."""
    for name in profile.unknown_classes(classes):
        listener.note(f"{profile.file}: these detections have no class {name!r}. They have {', '.join(classes)}.")


def require_fit(store: Store, case: sqlite3.Row, analyses: Sequence[sqlite3.Row], profile: Profile) -> None:
    for row in analyses:
        classes = viewing.classes_of([row])
        profile.rules(classes)
        if row["model_id"]:
            profile.require_classes(classes, row["model"])
            method = stored_model(store, row["model_id"], row["model"]).method(profile)
            if method.preprocess != row["preprocess"]:
                raise UsageError(
                    f"{profile.file}: {case['case_id']} was detected with other preprocessing. "
                    "That needs the video: use `run`."
                )
            if (imgsz := method.imgsz) != row["imgsz"]:
                raise UsageError(
                    f"{profile.file}: it means imgsz {imgsz}, and {case['case_id']} was detected at {row['imgsz']}. "
                    "That needs the video: use `run`."
                )
