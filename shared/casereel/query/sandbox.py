"""An analyst's query, start to finish. It runs in a process of its own, which the caller kills at the time limit."""

import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from casereel.query.pseudonyms import Scope
from casereel.schema import defaults
from casereel.schema.errors import CasereelError, Outage, naming
from casereel.store.store import Store

_ADVICE = "Ask for less: filter by case_id, or aggregate."


@dataclass(frozen=True, kw_only=True)
class Limits:
    seconds: int = defaults.SQL_SECONDS
    memory_mb: int = defaults.SQL_MEMORY_MB
    rows: int = defaults.SQL_ROWS

    def passed(self, limit: str) -> CasereelError:
        amount = {"time": f"{self.seconds} s", "memory": f"{self.memory_mb} MB", "row": f"{self.rows:,} rows"}
        size = f"{defaults.MAX_RESULT_BYTES >> 20} MB"
        return CasereelError(f"The query passed the {limit} limit of {amount.get(limit, size)}. {_ADVICE}")


def confine(limits: Limits) -> None:
    """Call first. DuckDB's own memory limit is no hard cap, so the system enforces one."""
    for stream in (1, 2):  # what a library prints could quote the query, and must not reach the log
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    os.environ["ARROW_DEFAULT_MEMORY_POOL"] = "system"  # the others reserve a gigabyte at once
    import pyarrow as pa

    from casereel.query import export, guard, scan, sql  # noqa: F401

    pa.set_cpu_count(_threads())
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OSError):  # macOS refuses some values
            resource.setrlimit(resource.RLIMIT_DATA, (limits.memory_mb << 20,) * 2)


def answer(folder: Path, text: str, form: str, scope: Scope, out: Path, limits: Limits) -> None:
    """Write the whole result to `out`, or raise. Nothing is cut short."""
    from casereel.query import export, sql

    written = 0

    def count(rows: int) -> None:
        nonlocal written
        if (written := written + rows) > limits.rows:
            raise limits.passed("row")
        if sum(path.stat().st_size for path in out.parent.iterdir()) > defaults.MAX_RESULT_BYTES:
            raise limits.passed("size")

    # Without room to spill, a query cannot fill the disk either.
    settings = {"memory_limit": f"{limits.memory_mb // 2}MiB", "threads": _threads(), "temp_directory": ""}
    try:
        with (
            Store(folder) as store,
            sql.prepared(store, text, scope=scope, confined=settings) as db,
            naming("a result", Outage),
        ):
            export.write(store, db, text, form, out, count)
    except MemoryError:
        raise limits.passed("memory") from None
    count(0)


def _threads() -> int:
    return min(os.process_cpu_count() or 1, 8)
