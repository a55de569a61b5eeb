"""One result's bouts, and the colour of each label."""

from collections import defaultdict
from typing import Any

from casereel.schema import defaults
from casereel.store import keys
from casereel.store.parquet import get_table
from casereel.store.store import Store

# Okabe and Ito's palette, then the colours of Paul Tol's that are furthest from it. Both are made for colour-blind
# readers. A name always stands beside a colour, since no palette keeps a dozen apart for everyone.
_PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#f0e442"),
    *("#332288", "#882255", "#999933", "#44aa99", "#663333", "#aa4499", "#225555"),
)
_GREYS = {defaults.TRANSITION: "#7d8590", defaults.UNLABELLED: "#d5d9de"}


def colours(store: Store) -> dict[str, str]:
    """A label keeps its colour for as long as the store lasts."""
    names = (row[0] for row in store.rows("SELECT name FROM labels ORDER BY place"))
    own = {name: _PALETTE[place % len(_PALETTE)] for place, name in enumerate(names)}
    return defaultdict(lambda: _GREYS[defaults.TRANSITION], own | _GREYS)


def table_of(store: Store, run: int, name: str) -> list[dict[str, Any]]:
    """`bouts` or `heat`."""
    ((folder,),) = store.rows("SELECT timeline FROM runs WHERE id = ?", run)
    return get_table(store.objects, keys.timeline(folder, name)).to_pylist()


def phases_of(store: Store, run: int, level: str) -> list[dict[str, Any]]:
    """With the unlabelled stretches between them."""
    return list(
        map(dict, store.rows("SELECT * FROM run_phases WHERE (run, level) = (?, ?) ORDER BY start_s", run, level))
    )
