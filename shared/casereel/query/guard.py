"""What an analyst's SQL may hold. DuckDB's own locks stand behind this, and the limits of a process behind those."""

import json
from collections.abc import Iterator
from typing import Any

import duckdb

from casereel.query.views import VIEWS
from casereel.schema.errors import UsageError

_NODES = {"SELECT_NODE", "SET_OPERATION_NODE", "CTE_NODE", "RECURSIVE_CTE_NODE"}
_TABLE_FUNCTIONS = {"range", "generate_series", "unnest", "json_each", "json_tree"}
_PRYING = {"current_setting", "getenv", "getvariable", "write_log", "json_serialize_plan", "which_secret"}
_SYSTEM = ("pg_", "duckdb_", "sqlite_", "pragma_")
_ONLY = f"Give one SELECT over the views: {', '.join(VIEWS)}."


def check(db: duckdb.DuckDBPyConnection, text: str) -> None:
    ((serialised,),) = db.execute("SELECT json_serialize_sql(?)", [text]).fetchall()
    try:
        tree = json.loads(serialised)
    except RecursionError:
        raise UsageError("The query is nested too deeply.") from None
    if tree["error"]:
        raise UsageError(f"{_ONLY} A PIVOT must list its values, as in ON label IN ('hook', 'scissors').")
    nodes = list(_nodes(tree))
    own = {entry["key"].lower() for node in nodes for entry in node.get("cte_map", {}).get("map", [])}
    # A name of the query's own holds only inside its scope, so it must not be one that means something outside.
    allowed = VIEWS.keys() | {name for name in own if not name.startswith(_SYSTEM) and name.replace("_", "a").isalnum()}
    for node in nodes:
        kind = str(node.get("type"))
        if kind.endswith("_NODE") and kind not in _NODES:
            raise UsageError(f"Queries cannot write. {_ONLY}")
        if kind == "BASE_TABLE" and (name := ".".join(node["qualified_name"]["path"])).lower() not in allowed:
            raise UsageError(f"{name[:100]}: there is no such view. {_ONLY}")
        if (
            kind == "SHOW_REF"
            and not node.get("query")
            and node["table_name"].strip('"').lower() not in {*VIEWS, "tables"}
        ):
            raise UsageError(_ONLY)
        if (
            kind == "TABLE_FUNCTION"
            and (name := str(node["function"].get("function_name"))).lower() not in _TABLE_FUNCTIONS
        ):
            raise UsageError(f"{name[:100]}: queries cannot read files, addresses or settings. {_ONLY}")
        if (name := str(node.get("function_name")).lower()) in _PRYING or name.startswith(_SYSTEM):
            raise UsageError(f"{name[:100]}: queries cannot read or change settings.")


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    waiting = [tree]
    while waiting:
        if isinstance(item := waiting.pop(), dict):
            yield item
            waiting += item.values()
        elif isinstance(item, list):
            waiting += item
