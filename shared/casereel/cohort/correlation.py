"""Correlations across cases."""

import numpy as np
from pydantic import Field

from casereel.cohort import estimates
from casereel.cohort.estimates import Association, Kind
from casereel.cohort.selection import Grouping, Heading, groups
from casereel.cohort.snapshot import Snapshot
from casereel.schema.boxes import Floats
from casereel.schema.names import plain

EACH = "instruments"


class Correlating(Grouping):
    x: str = Field(
        default=EACH, description=f"A case metric, a column, or a class for its time. `{EACH}` is each class in turn."
    )
    y: str = "swap_count"
    control: list[str] = Field(default=[], max_length=20, description="Held constant, for a partial correlation")
    method: Kind = "pearson"


class Correlation(Association, Heading):
    x: str
    y: str
    control: list[str]
    method: Kind


def correlate(cases: Snapshot, wanted: Correlating) -> list[Correlation]:
    texts = {plain(name): column for name, column in cases.sheet.items() if column.kind == "VARCHAR"}
    codes = [texts[plain(name)].codes for name in wanted.control if plain(name) in texts]
    categories: list[Floats] = [np.where(own < 0, np.nan, own) for own in codes]
    others = [wanted.y, *(name for name in wanted.control if plain(name) not in texts)]
    for name in [*others, wanted.x][: len(others) + (wanted.x != EACH)]:
        cases.variable(name)  # a wrong name is an error, with no case too
    asked = wanted.model_dump(include={"y", "control", "method"})
    found = []
    for group in groups(cases, wanted):
        rest = [(name, cases.variable(name)[group.rows]) for name in others]
        present = cases.classes.is_known.take(group.rows, axis=1).any(axis=1) & cases.classes.can_label
        for x in [cases.classes.names[row] for row in np.flatnonzero(present)] if wanted.x == EACH else [wanted.x]:
            values = cases.variable(f"{x}.active_s" if wanted.x == EACH else x)[group.rows]
            own = estimates.association([(x, values), *rest], wanted.method, [one[group.rows] for one in categories])
            found.append(Correlation(**group.heading(own["n"]), x=x, **asked, **own))
    return found
