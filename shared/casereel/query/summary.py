"""The table of cases that a command ends with."""

import json
from collections.abc import Sequence
from typing import Any

from casereel.store.store import Store

COLUMNS = ("case_id", "status", "recordings", "duration_s", "coverage_pct", "instrument_pct", "swap_count")
WITH_ERROR = (*COLUMNS, "error")


def summarise(store: Store, case_keys: Sequence[str] | None = None) -> list[dict[str, Any]]:
    rows = store.rows(
        """SELECT case_id, cases.status,
                  (SELECT count(position) FROM recordings WHERE recordings.case_key = cases.key),
                  round(duration_s, 1), round(coverage_pct, 1), round(instrument_pct, 1), swap_count, cases.error
           FROM cases LEFT JOIN runs ON runs.id = cases.run AND cases.status IN ('done', 'partial')
           WHERE ? OR key IN (SELECT value FROM json_each(?)) ORDER BY case_id""",
        case_keys is None,
        json.dumps(case_keys),
    )
    return [dict(zip(WITH_ERROR, row, strict=True)) for row in rows]
