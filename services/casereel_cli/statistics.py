"""`correlate` and `stats`: a question of the API, asked of a store or of the service, and its answer as tables."""

import json
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import urlencode

from casereel.query.formats import printable
from casereel_cli.places import checked, client_of, given, show, show_one, store_of

FILTERS = ("where", "case_id", "search", "model", "profile", "group_by", "pool")
_OTHERS = ("x", "y", "control", "method", "variable", "order_by", "target", "a", "b", "level")
_NUMBERS = ("r", "p", "ci_low", "ci_high")


def answer(arguments: Namespace) -> int:
    options = given(arguments, *FILTERS, *_OTHERS)
    if client := client_of(arguments):
        found = client.call("GET", f"/v1/metrics/{arguments.question}?{urlencode(options, doseq=True)}")
    else:
        from casereel.cohort.ledger import Ledger
        from casereel.cohort.questions import QUESTIONS

        question = QUESTIONS[arguments.question]
        with store_of(arguments) as store:
            found = question.ask(Ledger().current(store), checked(question.options, options))
        found["items"] = [item.model_dump(mode="json") for item in found["items"]]
    items = found["items"]
    _tell(**found)
    if arguments.format == "json" and not arguments.part:
        if arguments.question == "correlations" and arguments.x != "instruments" and not arguments.group_by:
            return show_one(_single(items, found["unfinished"]))
        print(json.dumps(items))
        return 0
    tables = _tables(items, arguments.part, is_for_people=arguments.format == "table")
    for number, rows in enumerate(tables if arguments.format == "table" else tables[:1]):
        print(end="\n" * bool(number))
        show(arguments, list(rows[0]) if rows else [], rows)
    return 0


def _tell(items: Sequence[Mapping[str, Any]], unfinished: int, hint: str | None) -> None:
    lines = [] if items else [f"No finished case matches the filter and has these figures. {hint or ''}".strip()]
    lines += [f"Left out, as partial, failed or not yet analysed: {unfinished}."] * bool(unfinished)
    if len({(item.get("model"), item.get("profile")) for item in items}) > 1:
        lines.append("Cases of different models or profiles are kept apart. --pool pools them.")
    for line in [*lines, *{item["caveat"] for item in items if "caveat" in item}]:
        print(printable(line), file=sys.stderr)


def _single(items: list[dict[str, Any]], unfinished: int) -> dict[str, Any]:
    """One question has one answer. For cases that were analysed differently, that is a reason."""
    if len(items) == 1:
        return items[0]
    reason = "The cases have different models or profiles. Pick one with --model or --profile, or add --pool."
    left_out = unfinished + sum(item["cases"] for item in items)
    nothing = {"n": 0, **dict.fromkeys(_NUMBERS), "left_out": left_out}
    return nothing | {"reason": reason if items else "No finished case fits.", "apart": items}


def _tables(items: list[dict[str, Any]], part: str | None, *, is_for_people: bool) -> list[list[dict[str, Any]]]:
    """One of the items, and one for each list of rows inside them."""
    main: list[dict[str, Any]] = []
    inner: dict[str, list[dict[str, Any]]] = {}
    for item in items:
        cells = {f"{name}_" if name in item else name: value for name, value in item.get("group", {}).items()}
        whose = {name: item[name] for name in ("model", "profile") if name in item} | cells
        main.append(
            row := whose
            | {
                name: item[name]
                for name in ("case_id", "class_name", "source", "label", "variable", "x", "y")
                if name in item
            }
        )
        for name, value in item.items():
            if name in ("points", "pairs", "levels", "bout_lengths"):
                inner.setdefault(name, []).extend(whose | {"variable": item.get("variable")} | one for one in value)
            elif isinstance(value, dict) and name != "group":
                row |= {"n": value["n"], name: value["mean"]}
            elif name not in ("group", "caveat"):
                row[name] = value
    tables = [inner.get(part, [])] if part else [main, *filter(None, inner.values())]
    for rows in tables:
        empty = [name for name in (rows[0] if rows else ()) if all(row[name] in (None, []) for row in rows)]
        for row in rows:
            for name in empty if is_for_people else {"variable"} & {*empty}:
                del row[name]
    return [rows for rows in tables if rows or not is_for_people]
