"""The demo's measured figures beside the script's."""

from collections import Counter
from itertools import pairwise

from casereel.cases import catalog
from casereel.demo import drawing, operation
from casereel.store.store import Store

COLUMNS = ("metric", "measured", "truth")


def compare(store: Store, case_key: str) -> list[tuple[str, float, float]]:
    case = catalog.case(store, case_key)
    (run,) = store.rows("SELECT * FROM runs WHERE id = ?", case and case["run"])
    active_s = dict(map(tuple, store.rows("SELECT class_name, active_s FROM run_instruments WHERE run = ?", run["id"])))

    labels = [operation.true_label(second) for second in range(operation.DURATION_S)]
    true_s = Counter(labels)
    working = [label for label in labels if label not in (None, "grasper")]
    rows = [
        ("duration_s", run["duration_s"], float(len(labels))),
        ("coverage_pct", run["coverage_pct"], 100 - 100 * true_s[None] / len(labels)),
        ("instrument_pct", run["instrument_pct"], 100 - 100 * true_s[None] / len(labels)),
        ("swap_count", run["swap_count"], sum(one != other for one, other in pairwise(working))),
        *((f"{name} active_s", active_s[name], float(true_s[name])) for name in drawing.CLASSES),
    ]
    return [(metric, round(measured, 1), round(truth, 1)) for metric, measured, truth in rows]
