"""A case's phases: what its model proposes from the stored features, and what people have said. Nothing is decoded."""

import json
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from casereel.cases import catalog, corrections
from casereel.phases.model import PhaseModel, Video
from casereel.pipeline import features, phase_models
from casereel.schema import defaults
from casereel.schema.boxes import Floats
from casereel.schema.errors import UsageError
from casereel.schema.names import content_key, plain
from casereel.schema.spans import Correction
from casereel.schema.workflow import LEVELS, Layer, Phasing, Workflow
from casereel.store import keys
from casereel.store.objects import Objects
from casereel.store.parquet import get_table, put_table
from casereel.store.store import Store
from casereel.timeline.phases import Track

_CENTRE = ("centre", "center", "hospital", "site")
_VERSION = 1  # raise it when the same model would propose something else


def of_case(case: sqlite3.Row) -> Phasing:
    return Phasing.model_validate_json(case["phasing"] or "{}")


def keep(store: Store, key: str, phasing: Phasing, note: Callable[[str], None] = lambda text: None) -> None:
    """Turning a model off leaves the workflow, and so what people have said."""
    if not (case := catalog.case(store, key)) or phasing == (last := of_case(case)):
        return
    phasing = phasing if phasing.workflow else Phasing(workflow=last.workflow)
    store.rows("UPDATE cases SET phasing = ? WHERE key = ?", phasing.workflow and phasing.model_dump_json(), key)
    if last.workflow and phasing.workflow:
        before, after = (
            corrections.of_case(store, key, "phase", own.phases) for own in (last.workflow, phasing.workflow)
        )
        if len(after) < len(before):
            note(f"{case['case_id']}: its reviewed phases are of another workflow. They are kept, and return with it.")


def names_of(workflow: Workflow | None) -> dict[Layer, list[str]]:
    if not workflow:
        return {}
    return {level: workflow.names(level) for level in LEVELS if workflow.names(level)} | {"outside": [defaults.OUTSIDE]}


def centre_and_procedure(cells: Mapping[str, str | None]) -> tuple[str, str]:
    return next(filter(None, map(cells.get, _CENTRE)), ""), cells.get("procedure") or ""


def require_instruments(model: Mapping[str, Any], classes: Sequence[str]) -> None:
    if absent := [name for name in model["instruments"] if plain(name) not in map(plain, classes)]:
        raise UsageError(f"{model['name']} takes a detector with the class {absent[0]!r}. Give that with --model.")


def lacks_features(store: Store, case: sqlite3.Row) -> bool:
    model = (name := of_case(case).model) and phase_models.require(store, "phases", name)
    return bool(model and features.lacking(store.objects, catalog.members(store, case["key"]), model["backbone"]))


def video_of(
    store: Store, case: sqlite3.Row, analyses: Mapping[int, sqlite3.Row], backbone: str, instruments: Sequence[str]
) -> Video:
    """Each instrument adds its confidence on the frames that the backbone saw."""
    members = catalog.members(store, case["key"])
    times_s, values = features.read(store.objects, members, backbone)
    if instruments and len(times_s):
        values = np.hstack([values, _confidences(store.objects, analyses, times_s, instruments)], dtype=np.float16)
    centre, procedure = centre_and_procedure(json.loads(case["sheet"]))
    return Video(name=case["case_id"], features=values, centre=centre, procedure=procedure)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """All that decides a case's phases."""

    names: dict[Layer, list[str]]
    said: dict[Layer, list[Correction]]
    model: str | None = None  # None, too, while a recording that was joined on lacks its features
    proposal: str | None = None  # a folder of objects

    @classmethod
    def of(cls, store: Store, key: str, analyses: Mapping[int, sqlite3.Row]) -> Plan:
        (case,) = store.rows("SELECT * FROM cases WHERE key = ?", key)
        names = names_of((phasing := of_case(case)).workflow)
        said = {level: corrections.of_case(store, key, level, own) for level, own in names.items()}
        if not phasing.model or lacks_features(store, case):
            return cls(names=names, said=said)
        column = "key" if phase_models.require(store, "phases", phasing.model)["instruments"] else "recording"
        procedure = centre_and_procedure(json.loads(case["sheet"]))[1]
        content = content_key(_VERSION, phasing.model, plain(procedure), [row[column] for row in analyses.values()])
        folder = keys.timeline_folder(next(iter(analyses.values()))["recording"], content)
        return cls(names=names, said=said, model=phasing.model, proposal=folder)

    @property
    def facts(self) -> list[object]:
        """For a key."""
        return [self.names, self.proposal, {level: list(map(astuple, own)) for level, own in self.said.items()}]

    def tracks(self, store: Store, case: sqlite3.Row, analyses: Mapping[int, sqlite3.Row]) -> dict[Layer, Track]:
        proposed = self._proposed(store, case, analyses)
        return {
            level: Track(
                names=names,
                corrections=self.said[level],
                proposed=proposed[level].to_numpy() if level in proposed.column_names else None,
                confidence=proposed[f"{level}_confidence"].to_numpy() if level in proposed.column_names else None,
            )
            for level, names in self.names.items()
        }

    def _proposed(self, store: Store, case: sqlite3.Row, analyses: Mapping[int, sqlite3.Row]) -> pa.Table:
        """A row for each second. It is kept, so that a correction does not run the model again."""
        if not (self.model and self.proposal):
            return pa.table({})
        if store.objects.exists(key := keys.timeline(self.proposal, "phases")):
            return get_table(store.objects, key)
        facts = phase_models.require(store, "phases", self.model)
        video, columns = video_of(store, case, analyses, facts["backbone"], facts["instruments"]), dict[str, Any]()
        for level, own in _model(store.objects, self.model).propose(video).items() if len(video.features) else ():
            columns |= {level: own.labels, f"{level}_confidence": own.confidence}
        put_table(store.objects, key, table := pa.table(columns))
        return table


@lru_cache(4)
def _model(objects: Objects, name: str) -> PhaseModel:
    return PhaseModel.from_bytes(objects.get(keys.fitted(name)))


def _confidences(
    objects: Objects, analyses: Mapping[int, sqlite3.Row], times_s: Floats, instruments: Sequence[str]
) -> Floats:
    moments_s, moment_of = np.unique(times_s, return_inverse=True)
    found, places = (
        np.zeros((len(moments_s), len(instruments) + 1)),
        {plain(name): at for at, name in enumerate(instruments)},
    )
    offsets_s = accumulate((row["duration_s"] for row in analyses.values()), initial=0)
    for row, offset_s in zip(analyses.values(), offsets_s, strict=False):
        key = keys.analysed(row["recording"], row["key"], "detections")
        boxes = get_table(objects, key, ["time_s", "class_name", "confidence"])
        names, own_s = boxes["class_name"].combine_chunks(), boxes["time_s"].to_numpy() + offset_s
        columns = np.array([places.get(plain(name), -1) for name in names.dictionary.to_pylist()], np.int64)
        moments = moments_s.searchsorted(own_s - 1e-4).clip(max=len(moments_s) - 1)
        is_seen = np.abs(moments_s[moments] - own_s) < 1e-4
        np.maximum.at(found, (moments, columns[names.indices.to_numpy()]), boxes["confidence"].to_numpy() * is_seen)
    return found[moment_of, :-1]
