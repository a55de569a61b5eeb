"""A report as one file that needs nothing else, fit to print."""

import numpy as np
from pydantic import Field

from casereel.cases import catalog
from casereel.cohort.ledger import Ledger
from casereel.cohort.snapshot import Snapshot
from casereel.query.pseudonyms import Scope, pseudonyms, scoped
from casereel.query.relations import sheet_columns
from casereel.report import html
from casereel.report.contents import Cohorts, Survey, case_contents
from casereel.schema.errors import UsageError
from casereel.store.store import Store


class Request(Survey):
    case: str | None = Field(
        default=None, description="Report on this case. By default, on the cohort that the filter picks."
    )
    columns: list[str] = Field(
        default=[], description="Of the case sheet. No others are shown, except to group or order by."
    )
    pseudonyms: bool = False
    title: str | None = Field(default=None, max_length=200)


def render(store: Store, cases: Snapshot, wanted: Request) -> str:
    survey = wanted.model_dump(include=set(Survey.model_fields), exclude_defaults=True)
    if wanted.case is not None and survey:
        raise UsageError("A report on one case takes no filter or grouping.")
    case_id = None if wanted.case is None else catalog.case_named(store, wanted.case)["case_id"]
    picked = wanted.picks(cases)
    if not case_id and not (picked & cases.is_done).any():
        raise UsageError("No finished case fits. `casereel cases list` shows the cases.")
    named = [
        *wanted.columns,
        *wanted.group_by,
        *filter(None, [wanted.order_by]),
        *cases.sheet.keys() & [wanted.curve_of],
    ]
    aliases = pseudonyms(store) if wanted.pseudonyms else {}
    # The filter has had the real names. What follows cannot see them, nor any other column.
    with scoped(store, Scope(pseudonyms=wanted.pseudonyms, columns=tuple(named))):
        shown = Ledger().current(store) if wanted.pseudonyms else cases.with_columns(sheet_columns(store))
        if case_id:
            contents = case_contents(store, shown, aliases.get(case_id, case_id))
        else:
            names = [aliases.get(name, name) for name in cases.names(np.flatnonzero(picked))]
            rest = wanted.model_dump(include={"group_by", "pool", "order_by", "curve_of"})
            contents = Cohorts(store, shown, Survey(case_id=names, **rest)).contents()
    template = html.environment().get_template("case_report.html" if case_id else "cohort_report.html")
    conditions = [] if wanted.pseudonyms else wanted.where
    return template.render(contents, style=html.STYLE.read_text("utf-8"), title=wanted.title, conditions=conditions)
