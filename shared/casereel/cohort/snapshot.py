"""Every case's figures and sheet cells, as arrays, and the variables that can be asked of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa

from casereel.schema.boxes import Flags, Floats, Ints
from casereel.schema.errors import UsageError
from casereel.schema.metrics import CaseMetrics
from casereel.schema.names import plain

MEASURES = ("duration_s", *(one.name for one in fields(CaseMetrics)))
CLASS_MEASURES = ("active_s", "visible_s", "bout_count")
_DAY_S = 24 * 3600


@dataclass(frozen=True, kw_only=True)
class Column:
    """One of the sheet's."""

    kind: str
    levels: list[Any]  # its values, in rising order
    codes: Ints  # for each case, a place in `levels`, or -1

    def numbers(self) -> Floats | None:
        """Dates are days since 1970. None for text."""
        if self.kind == "VARCHAR":
            return None
        is_time = self.kind in ("DATE", "TIMESTAMP")
        levels = np.array(self.levels, "datetime64[s]").astype(float) / _DAY_S if is_time else self.levels
        return np.append(np.array(levels, float), np.nan)[self.codes]

    def values(self, rows: Ints) -> list[Any]:
        return [self.levels[code] if code >= 0 else None for code in self.codes[rows].tolist()]


@dataclass(frozen=True, kw_only=True)
class Method:
    """How some cases were analysed. Another model would pass for another surgeon."""

    model: str
    profile: str


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """A row for each case, in the order of their names. Only `done` cases have figures."""

    case_ids: pa.Array
    folded_ids: pa.Array
    runs: Ints
    status: np.typing.NDArray[np.str_]
    is_done: Flags
    is_shown: Flags | bool = True
    finished_at: Floats
    measures: dict[str, Floats]  # NaN for NULL
    methods: list[Method]
    method_of: Ints  # -1 unless it is done
    classes: list[str]
    by_class: Floats  # CLASS_MEASURES × classes × rows
    has_class: Flags  # classes × rows: its model could have seen it
    can_label: Flags  # classes: it is an instrument or assists
    phases: dict[str, Floats]  # seconds, by `reviewed.LABEL` and `MODEL.LABEL`
    sheet: dict[str, Column]
    orders: dict[str, Ints] = field(default_factory=dict)  # of all rows, as they have been asked for
    _variables: dict[str, Floats] = field(default_factory=dict)

    def only(self, rows: Ints) -> Snapshot:
        """The same rows, of which no filter picks any but these."""
        return replace(self, is_shown=np.isin(np.arange(len(self.runs)), rows))

    def with_columns(self, names: Iterable[str]) -> Snapshot:
        """The rest of the sheet is gone."""
        return replace(
            self, sheet={name: self.sheet[name] for name in names if name in self.sheet}, orders={}, _variables={}
        )

    def names(self, rows: Ints) -> list[str]:
        return self.case_ids.take(rows).to_pylist()

    def column(self, name: str) -> Column:
        return self.sheet[self.column_name(name)]

    def column_name(self, name: str) -> str:
        if found := _among(name, list(self.sheet)):
            return found
        known = f"It has {', '.join(self.sheet)}." if self.sheet else "`casereel import cases` brings one in."
        raise UsageError(f"{name[:60]!r}: the case sheet has no such column. {known}")

    def variable(self, name: str) -> Floats:
        """A case metric, a column of numbers or dates, a class for its `active_s`, `class.measure`, or a phase."""
        if (values := self._variables.get(name)) is None:
            values = self._variable(name)
            if len(self._variables) < 200:
                self._variables[name] = values
        return values

    def _variable(self, name: str) -> Floats:
        if found := _among(name, list(self.measures)):
            return self.measures[found]
        if found := _among(name, list(self.phases)):
            return self.phases[found]
        if name.lower().startswith("proposed."):
            return self._proposed(name.partition(".")[2])
        label, measure = name, "active_s"
        if name not in self.classes and name.rpartition(".")[2] in (*CLASS_MEASURES, "active_pct"):
            label, _, measure = name.rpartition(".")
        elif name not in self.classes and (found := _among(name, list(self.sheet))):
            if (numbers := self.sheet[found].numbers()) is None:
                raise UsageError(f"{found}: the column holds text. Group by it instead.")
            return numbers
        if not (found := _among(label, self.classes)):
            known = ", ".join([*self.measures, *self.classes, *self.phases, *self.sheet])
            raise UsageError(f"{name[:60]!r} is not one of {known}.")
        row = self.classes.index(found)
        values = self.by_class[CLASS_MEASURES.index(measure.replace("_pct", "_s")), row]
        values = 100 * values / self.measures["duration_s"] if measure == "active_pct" else values
        return np.where(self.has_class[row], values, np.nan)

    def _proposed(self, label: str) -> Floats:
        fitting = [
            own
            for own in self.phases
            if not own.startswith("reviewed.") and plain(own.partition(".")[2]) == plain(label)
        ]
        if len(fitting) != 1:
            raise UsageError(f"proposed.{label[:60]}: name one of {', '.join(fitting or self.phases) or 'no phases'}.")
        return self.phases[fitting[0]]


def _among(name: str, names: list[str]) -> str | None:
    return name if name in names else next((one for one in names if plain(one) == plain(name)), None)
