"""Commands that write a file to take away: a report, an export or a clip."""

import sys
from argparse import Namespace
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from casereel.query import pseudonyms
from casereel.query.formats import printable
from casereel.query.views import VIEWS
from casereel.schema.errors import UsageError
from casereel.store.drafts import drafting
from casereel.store.store import Store
from casereel_cli.places import LOCAL_USER, ask, checked, client_of, given, out_of, show, store_of
from casereel_cli.statistics import FILTERS
from casereel_cli.terminal import Terminal

if TYPE_CHECKING:
    from casereel_cli.client import Client

_CLIP_PATIENCE_S = 24 * 3600


def report(arguments: Namespace) -> int:
    options = given(arguments, *FILTERS, "case", "columns", "pseudonyms", "title", "order_by", "curve_of")
    with drafting(out_of(arguments, ".html", ".htm")) as draft:
        if client := client_of(arguments):
            _download(client, "/v1/report", options, draft)
        else:
            with store_of(arguments) as store:
                write_report(store, options, draft)
    return _wrote(arguments.out)


def write_report(store: Store, options: Mapping[str, Any], out: Path) -> None:
    from casereel.cohort.ledger import Ledger
    from casereel.report import document

    out.write_text(document.render(store, Ledger().current(store), checked(document.Request, options)), "utf-8")


def export(arguments: Namespace) -> int:
    out = out_of(arguments, ".csv", ".xlsx", ".parquet", ".duckdb")
    text, form = arguments.query.strip(), out.suffix[1:].lower()
    text = f"FROM {text.lower()}" if text.lower() in VIEWS or text.isidentifier() else text
    paths = {form: out} | ({} if form in ("xlsx", "duckdb") else {"dictionary": out.with_suffix(".dictionary.csv")})
    with ExitStack() as stack:
        drafts = {own: stack.enter_context(drafting(path)) for own, path in paths.items()}
        if client := client_of(arguments):
            options = given(arguments, "case_id", "columns", "pseudonyms") | {"sql": text}
            for own, draft in drafts.items():
                _download(client, "/v1/sql", options | {"format": own}, draft)
        else:
            from casereel.query import export, sql

            columns = arguments.columns and tuple(arguments.columns)
            scope = pseudonyms.Scope(
                case_ids=tuple(arguments.case_id or ()), pseudonyms=arguments.pseudonyms, columns=columns
            )
            with store_of(arguments) as store, sql.owned(store, text, scope) as db:
                for own, draft in drafts.items():
                    export.write(store, db, text, own, draft)
    note = f" Columns of the case sheet: {', '.join(arguments.columns or ['none'])}. --columns adds them."
    return _wrote(*paths.values(), note=note * arguments.pseudonyms)


def clip(arguments: Namespace) -> int:
    options = given(arguments, "start_s", "end_s", "bout", "swap", "overlay", "masks", "lines", "blank_outside")
    options["blanks"] = [(span.low, span.end_s) for span in arguments.blank]
    with drafting(out := out_of(arguments, ".mp4")) as draft, Terminal() as terminal:
        if client := client_of(arguments):
            from casereel_cli.client import step

            terminal.begin("The service is making the clip")
            _download(client, f"/v1/cases/{step(arguments.case)}/clip", options, draft, silence_s=_CLIP_PATIENCE_S)
        else:
            from casereel.review import clips
            from casereel.review.cut import Cut

            with store_of(arguments) as store:
                if store.row(
                    "SELECT 1 FROM files WHERE folder = ? AND name = ?",
                    bytes(out.parent.resolve()),
                    bytes(Path(out.name)),
                ):
                    raise UsageError(f"{out}: this is one of the recordings. Give the clip another name.")
                terminal.begin("Making the clip", 1)
                clips.write_clip(store, arguments.case, checked(Cut, options), draft, terminal.advance, who=LOCAL_USER)
    return _wrote(out, note=" Metadata removed. Faces and burnt-in text stay unless they are masked.")


def list_pseudonyms(arguments: Namespace) -> int:
    return show(arguments, ("case_id", "pseudonym"), ask(arguments, pseudonyms.listing, "GET", "/v1/pseudonyms"))


def _download(client: Client, path: str, body: object, out: Path, **options: float) -> None:
    with out.open("wb") as file:
        client.copy("POST", path, body, file, **options)


def _wrote(*paths: Path, note: str = "") -> int:
    print(printable(f"Wrote {' and '.join(map(str, paths))}.{note}"), file=sys.stderr)
    return 0
