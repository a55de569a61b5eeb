"""Models that were trained here: on which labels, how, and how well they did."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from casereel.labels.sets import Frame, LabelSet
from casereel.pipeline import library
from casereel.pipeline.listener import Listener
from casereel.pipeline.models import Model, add_model, model_file, stored_model
from casereel.schema.profile import SHIPPED, Profile, parse_profile
from casereel.store import audit
from casereel.store.store import Store


def resolve(store: Store, given: Path, listener: Listener) -> Model:
    """A file, or else a model that the store has by that name."""
    if not given.exists() and store.row("SELECT 1 FROM models WHERE name = ?", str(given)):
        return library.detector(store, str(given))
    return add_model(store, model_file(given), listener)


def latest(store: Store, label_set: str) -> Model | None:
    row = store.row("SELECT model_id, name FROM trainings WHERE label_set = ? ORDER BY id DESC", label_set)
    return stored_model(store, *row) if row else None


def profile_of(labels: LabelSet) -> Profile:
    """The one that came with its schema, for the classes that it still has."""
    if not labels.profile:
        return Profile()
    profile = parse_profile((SHIPPED / f"{labels.profile}.toml").read_bytes(), Path(labels.profile))
    lost = profile.unknown_classes(list(labels.schema.classes))
    return profile.model_copy(
        update={"classes": {name: own for name, own in profile.classes.items() if name not in lost}}
    )


def free_name(store: Store, wanted: str) -> str:
    names = (wanted, *(f"{wanted}-{number}" for number in range(2, 10_000)))
    query = "SELECT 1 FROM models WHERE name = ?1 UNION SELECT 1 FROM trainings WHERE name = ?1"
    return next(name for name in names if not store.row(query, name))


def register(
    store: Store, model: Model, labels: LabelSet, frames: Sequence[Frame], facts: Mapping[str, Any], who: str
) -> None:
    """It does not become the service's default. That is a person's decision."""
    with store.transaction():
        row = {"name": model.name, "model_id": model.id}
        details = {name: json.dumps(value) if isinstance(value, dict) else value for name, value in facts.items()}
        store.insert(
            "trainings", row | {"label_set": labels.name, "version": labels.version} | details, on_conflict="REPLACE"
        )
        row |= {"classes": json.dumps(model.card.classes), "profile": profile_of(labels).model_dump_json()}
        store.insert("models", row | {"is_default": False}, on_conflict="IGNORE")
        store.rows(
            """INSERT OR IGNORE INTO trained_frames SELECT ?, id FROM label_frames
               WHERE id IN (SELECT value FROM json_each(?)
                            UNION SELECT frame FROM trained_frames WHERE model_id = ?)""",
            *(model.id, json.dumps([frame.id for frame in frames]), facts["start_id"]),
        )
        audit.record(store, who, "train model", detail=model.name)


def seen_by(store: Store, model_id: str) -> tuple[set[str], set[str]]:
    """The cases that it was trained on, and its frames' names, here and in the datasets that they came with."""
    rows = store.rows(
        """SELECT ifnull(case_id, outside), own.name, origin FROM trained_frames
           JOIN label_frames AS own ON own.id = trained_frames.frame
           LEFT JOIN recordings ON recordings.id = recording LEFT JOIN cases ON key = case_key WHERE model_id = ?""",
        model_id,
    )
    return {row[0] for row in rows}, {name for row in rows for name in row[1:] if name}
