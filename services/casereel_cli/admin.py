"""An admin's commands: models, tokens, retention and the audit log."""

import json
from argparse import Namespace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from casereel.access import tokens
from casereel.schema.errors import UsageError, naming
from casereel.store import audit
from casereel.store.store import Store
from casereel_cli.places import LOCAL_USER, ask, client_of, phasing_of, profile_of, show, show_one, store_of

_MODEL = ("name", "is_default", "profile", "phases", "label_set", "labels_version", "ap50", "classes")


def add_model(arguments: Namespace) -> int:
    from casereel.pipeline import library
    from casereel.pipeline.models import model_file

    if not arguments.model and not arguments.phases:
        raise UsageError("Give a detector, phases with --phases, or both.")
    profile, file = profile_of(arguments), arguments.model and model_file(arguments.model)
    name = Path(arguments.model or arguments.phases).stem if arguments.name is None else arguments.name
    if client := client_of(arguments):
        from urllib3 import encode_multipart_formdata

        from casereel_cli.client import step

        fields: dict[str, Any] = {"default": str(arguments.default)}
        is_file = (arguments.phases or "").lower().endswith(".toml")
        fields |= {"phases": arguments.phases} if arguments.phases and not is_file else {}
        workflow = is_file and Path(arguments.phases)
        for field, path in (("weights", arguments.model), ("profile", arguments.profile), ("workflow", workflow)):
            if path:
                with naming(path):
                    fields[field] = (path.name, path.read_bytes())
        body, kind = encode_multipart_formdata(fields)
        with client.request("PUT", f"/v1/models/{step(name)}", {"Content-Type": kind}, body) as answer:
            models = json.loads(answer.read())
        return show(arguments, _MODEL, models)
    with store_of(arguments, create=True) as store:
        library.add(
            store, file, name, profile, phases=phasing_of(arguments, store), default=arguments.default, who=LOCAL_USER
        )
        return show(arguments, _MODEL, library.listing(store))


def list_models(arguments: Namespace) -> int:
    from casereel.pipeline import library

    columns = (*_MODEL, "settings", "scores") if arguments.format == "json" else _MODEL
    return show(arguments, columns, ask(arguments, library.listing, "GET", "/v1/models"))


def change_model(arguments: Namespace) -> int:
    """Remove one, or make it the default."""
    from casereel.pipeline import library

    def local(store: Store) -> list[dict[str, Any]]:
        (library.remove if arguments.action == "remove" else library.make_default)(store, arguments.name, LOCAL_USER)
        return library.listing(store)

    method, rest = ("DELETE", ()) if arguments.action == "remove" else ("PUT", ("default",))
    return show(arguments, _MODEL, ask(arguments, local, method, "/v1/models", arguments.name, *rest))


def create_token(arguments: Namespace) -> int:
    wish = {"name": arguments.name, "roles": arguments.role, "expires_in_days": arguments.expires_in}

    def local(store: Store) -> dict[str, str]:
        return {"token": tokens.create(store, **wish, who=LOCAL_USER)}

    made = ask(arguments, local, "POST", "/v1/tokens", body=wish, create=True)
    print(json.dumps(made) if arguments.format == "json" else made["token"])
    return 0


def list_tokens(arguments: Namespace) -> int:
    columns = ("name", "roles", "state", "created_at", "expires_at")
    return show(arguments, columns, ask(arguments, tokens.listing, "GET", "/v1/tokens"))


def revoke_token(arguments: Namespace) -> int:
    ask(arguments, partial(tokens.revoke, name=arguments.name, who=LOCAL_USER), "DELETE", "/v1/tokens", arguments.name)
    return 0


def retention(arguments: Namespace) -> int:
    from casereel.cases import erasure

    is_change = arguments.days is not None
    wish = {"days": arguments.days or None}

    def local(store: Store) -> dict[str, int | None]:
        if is_change:
            erasure.set_retention(store, wish["days"], LOCAL_USER)
        return {"days": store.setting("retention_days")}

    rule = ask(arguments, local, "PUT" if is_change else "GET", "/v1/retention", body=wish if is_change else None)
    if arguments.format == "json":
        return show_one(rule)
    span = f"{rule['days']} day{'s' * (rule['days'] != 1)}"
    print(f"Video is dropped {span} after its upload." if rule["days"] else "Video is kept for ever.")
    return 0


def read_audit(arguments: Namespace) -> int:
    wanted = {name: getattr(arguments, name) for name in ("who", "action", "limit", "offset")}
    query = urlencode({name: value for name, value in wanted.items() if value is not None}, errors="replace")
    entries = ask(arguments, partial(audit.entries, **wanted), "GET", f"/v1/audit?{query}")
    return show(arguments, ("at", "who", "action", "case_id", "case_key", "detail"), entries)
