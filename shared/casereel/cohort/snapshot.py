"""Every case's figures and sheet cells, as arrays, and the variables that can be asked of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace
from typing import Any, cast

import numpy as np
import pyarrow as pa

from casereel.cohort.details import Details, Lines, Table
from casereel.schema.boxes import Flags, Floats, Ints
from casereel.schema.errors import UsageError
from casereel.schema.metrics import CaseMetrics
from casereel.schema.names import plain
from casereel.store.store import Store

MEASURES = ("duration_s", *(one.name for one in fields(CaseMetrics)))
CLASS_MEASURES = ("active_s", "visible_s", "bout_count")
_USES = Table(
    source="run_instruments", keys=("class_name",), figures=("role IN ('instrument', 'assisting')", *CLASS_MEASURES)
)
# Labels that are neither reviewed throughout nor a model's are unfinished, and their durations mean nothing.
PHASES = {
    level: Table(
        source="run_phase_metrics AS own JOIN runs ON id = run",
        keys=("iif(reviewed, 'reviewed', phase_model) AS source", "label"),
        figures=("place", "own.duration_s", "own.swap_count", "instrument_s"),
        where=f"level = '{level}' AND source NOT NULL",
    )
    for level in ("phase", "step")
}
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
class Classes:
    names: list[str]
    figures: Floats  # CLASS_MEASURES × classes × rows
    is_known: Flags  # classes × rows: its model could have seen it
    can_label: Flags  # classes: it is an instrument or assists

    @classmethod
    def of(cls, uses: Lines, method_of: Ints) -> Classes:
        present = sorted(np.flatnonzero(np.bincount(uses.code)).tolist(), key=uses.keys.__getitem__)
        class_of = np.zeros(len(uses.keys), np.int64)
        class_of[present] = np.arange(len(present))
        own, figures = class_of[uses.code], np.zeros((len(CLASS_MEASURES), len(present), len(method_of)))
        figures[:, own, uses.row] = uses.figures[1:]
        # Imported detections list only the classes that were seen. Their detector could see those of its other cases.
        of_method = np.zeros((len(present), method_of.max(initial=0) + 2), bool)
        of_method[own, method_of[uses.row]] = True
        return cls(
            names=[uses.keys[code][0] for code in present],
            figures=figures,
            is_known=of_method[:, method_of],
            can_label=np.bincount(own, uses.figures[0], len(present)) > 0,
        )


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
    sheet: dict[str, Column]
    orders: dict[str, Ints] = field(default_factory=dict)  # of all rows, as they have been asked for
    store: Store  # the asking thread's
    details: Details
    _variables: dict[str, Floats] = field(default_factory=dict)
    _derived: dict[object, Any] = field(default_factory=dict)

    @property
    def is_unfinished(self) -> Flags:
        """Another case's camera has no figures either, but none are missing."""
        return self._once("unfinished", lambda: ~self.is_done & (self.status != "camera"))

    def lines(self, table: Table) -> Lines:
        return self._once(table, lambda: self.details.lines(self.store, table, self.runs))

    @property
    def classes(self) -> Classes:
        return self._once("classes", lambda: Classes.of(self.lines(_USES), self.method_of))

    @property
    def phases(self) -> dict[str, Floats]:
        """Seconds, by `reviewed.LABEL` and `MODEL.LABEL`."""

        def spread() -> dict[str, Floats]:
            lines = self.lines(PHASES["phase"])
            seconds = np.full((len(lines.keys), len(self.runs)), np.nan)
            seconds[lines.code, lines.row] = lines.figures[1]
            return {".".join(key): own for key, own in zip(lines.keys, seconds, strict=True) if not np.isnan(own).all()}

        return self._once("phases", spread)

    def _once[T](self, key: object, make: Callable[[], T]) -> T:
        if key not in self._derived:
            self._derived[key] = make()
        return cast(T, self._derived[key])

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

    def amounts(self, name: str) -> Floats:
        """A variable whose values are shown, so not a date's count of days."""
        if _among(name, self.dates):
            raise UsageError(f"{name}: the column holds dates. Filter or order by it instead.")
        return self.variable(name)

    @property
    def dates(self) -> list[str]:
        return [name for name, column in self.sheet.items() if column.kind in ("DATE", "TIMESTAMP")]

    def _variable(self, name: str) -> Floats:
        if found := _among(name, list(self.measures)):
            return self.measures[found]
        if found := _among(name, list(self.phases)):
            return self.phases[found]
        if name.lower().startswith("proposed."):
            return self._proposed(name.partition(".")[2])
        label, measure, classes = name, "active_s", self.classes
        if name not in classes.names and name.rpartition(".")[2] in (*CLASS_MEASURES, "active_pct"):
            label, _, measure = name.rpartition(".")
        elif name not in classes.names and (found := _among(name, list(self.sheet))):
            if (numbers := self.sheet[found].numbers()) is None:
                raise UsageError(f"{found}: the column holds text. Group by it instead.")
            return numbers
        if not (found := _among(label, classes.names)):
            known = ", ".join([*self.measures, *classes.names, *self.phases, *self.sheet])
            raise UsageError(f"{name[:60]!r} is not one of {known}.")
        row = classes.names.index(found)
        values = classes.figures[CLASS_MEASURES.index(measure.replace("_pct", "_s")), row]
        values = 100 * values / self.measures["duration_s"] if measure == "active_pct" else values
        return np.where(classes.is_known[row], values, np.nan)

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
