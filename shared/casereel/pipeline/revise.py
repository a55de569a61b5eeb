"""Changes to a case that need no video: its name, its window, or the grouping of its recordings."""

from collections.abc import Sequence

from casereel.cases import catalog, marks, regroup
from casereel.cases.marks import MarksChange
from casereel.pipeline import finish, sheets
from casereel.schema.errors import CasereelError, Outage, UsageError, about
from casereel.store.store import Store


def join(store: Store, case_ids: Sequence[str], name: str | None) -> list[str]:
    with store.transaction():
        cases = list(dict.fromkeys(catalog.case_named(store, case_id)["key"] for case_id in case_ids))
        if len(cases) < 2:
            raise UsageError("Name at least two different cases to join.")
        regroup.join(store, cases)
        if name is not None:
            catalog.rename(store, cases[0], name)
        try:
            finish.finish_or_queue(store, cases[0])
        except Outage:
            raise
        except CasereelError as error:
            raise UsageError(f"{about(case_ids[0], error)} Nothing was joined.") from None
    sheets.apply_waiting(store)
    return cases[:1]


def split(store: Store, case_id: str, at: Sequence[str]) -> list[str]:
    with store.transaction():
        cases = regroup.split(store, catalog.case_named(store, case_id), at)
        for key in cases:
            finish.finish_or_queue(store, key)
    sheets.apply_waiting(store)
    return cases


def rename(store: Store, case_id: str, name: str) -> list[str]:
    key = catalog.case_named(store, case_id)["key"]
    catalog.rename(store, key, name)
    sheets.apply_waiting(store)
    return [key]


def mark(store: Store, case_id: str, change: MarksChange) -> str:
    """Change a case's window or segments, and measure it again."""
    with store.transaction():
        case = catalog.case_named(store, case_id)
        try:
            marks.replace(store, case["key"], change.applied_to(marks.of_case(store, case["key"])))
        except UsageError as error:
            raise UsageError(f"{case_id}: {error}") from None
        if case["status"] in ("done", "partial"):
            finish.finish_case(store, case["key"])
    return case["key"]
