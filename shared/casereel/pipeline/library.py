"""The service's models, by name, each with its profile."""

import json
from typing import Any

from casereel.cases import queue
from casereel.cases.files import File
from casereel.pipeline import phase_models, phasing
from casereel.pipeline.analyser import Request
from casereel.pipeline.backend import Wish
from casereel.pipeline.listener import Listener
from casereel.pipeline.models import Model, add_model, stored_model
from casereel.pipeline.viewing import require_fitted
from casereel.schema.errors import UsageError
from casereel.schema.names import require_name
from casereel.schema.profile import Profile
from casereel.schema.workflow import Phasing
from casereel.store import audit
from casereel.store.store import Store


def add(
    store: Store,
    file: File | None,
    name: str,
    profile: Profile | None,
    *,
    phases: Phasing | None = None,
    default: bool,
    who: str,
) -> None:
    """It replaces any model of that name. The first model is the default."""
    require_name(name, "model")
    if not file and not (phases and phases.workflow):
        raise UsageError("Give a detector, phases, or both.")
    model, profile = add_model(store, file, Listener()) if file else None, profile or Profile()
    profile.require_classes(classes := model.card.classes if model else (), name)
    profile.rules(classes)
    if phases and phases.model:
        phasing.require_instruments(phase_models.require(store, "phases", phases.model), classes)
    require_fitted(store, profile)
    with store.transaction():
        default = default or not store.row("SELECT 1 FROM models WHERE is_default AND name != ?", name)
        store.rows("UPDATE models SET is_default = 0 WHERE ?", default)
        row = {
            "name": name,
            "model_id": model.id if model else "",
            "classes": json.dumps(classes),
            "is_default": default,
        }
        settings = {"profile": profile.model_dump_json(), "phasing": phases and phases.model_dump_json()}
        store.insert("models", row | settings, on_conflict="REPLACE")
        audit.record(store, who, "add model", detail=name)


def make_default(store: Store, name: str, who: str) -> None:
    with store.transaction():
        queue.require_model(store, name)
        store.rows("UPDATE models SET is_default = name = ?", name)
        audit.record(store, who, "choose model", detail=name)


def remove(store: Store, name: str, who: str) -> None:
    """Its results stay."""
    with store.transaction():
        queue.require_model(store, name)
        store.rows("DELETE FROM models WHERE name = ?", name)
        audit.record(store, who, "remove model", detail=name)


def request(store: Store, name: str, order: queue.Order) -> Request:
    queue.require_model(store, name)
    (row,) = store.rows("SELECT * FROM models WHERE name = ?", name)
    return Request(
        model=stored_model(store, row["model_id"], name) if row["model_id"] else None,
        profile=Profile.model_validate_json(row["profile"]) if row["model_id"] else None,
        phasing=Phasing.model_validate_json(row["phasing"]) if row["phasing"] else None,
        every_frame=order.every_frame,
        wish=Wish(precision=order.precision),
    )


def detector(store: Store, name: str) -> Model:
    if not (model := request(store, name, queue.Order()).model):
        raise UsageError(f"{name}: this model has phases, and no detector.")
    return model


def listing(store: Store) -> list[dict[str, Any]]:
    """Those that were trained here come with their labels, settings and scores."""
    rows = store.rows(
        """SELECT models.name, is_default, profile ->> 'name' AS profile, model_id, classes,
                  phasing ->> 'model' AS phases,
                  label_set, version AS labels_version, settings, scores, scores ->> 'ap50' AS ap50
           FROM models LEFT JOIN trainings USING (model_id) GROUP BY models.name ORDER BY models.name"""
    )
    documents = ("classes", "settings", "scores")
    return [
        dict(row)
        | {"is_default": bool(row["is_default"])}
        | {name: json.loads(row[name] or "null") for name in documents}
        for row in rows
    ]
