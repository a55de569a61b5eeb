"""An analyst's query, start to finish. It runs in a process of its own, which the caller kills at the time limit."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from casereel.query.formats import WRITERS
from casereel.schema import defaults
from casereel.schema.errors import CasereelError, Outage, UsageError, naming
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

    from casereel.query import guard, scan, sql  # noqa: F401

    pa.set_cpu_count(_threads())
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(ValueError, OSError):  # macOS refuses some values
            resource.setrlimit(resource.RLIMIT_DATA, (limits.memory_mb << 20,) * 2)


def answer(folder: Path, text: str, form: str, out: Path, limits: Limits) -> None:
    """Write the whole result to `out`, or raise. Nothing is cut short."""
    from casereel.query import sql

    # Without room to spill, a query cannot fill the disk either.
    settings = {"memory_limit": f"{limits.memory_mb // 2}MiB", "threads": _threads(), "temp_directory": ""}
    try:
        with Store(folder) as store, sql.prepared(store, text, confined=settings) as db, naming("a result", Outage):
            if form in WRITERS:
                result = sql.fetched(db, text)
                with out.open("w", encoding="utf-8", newline="") as file:
                    WRITERS[form](result.columns, _counted(result.rows, out, limits), file)
            else:
                _write_arrow(db.sql(text).to_arrow_reader(1 << 16), form, out, limits)
    except MemoryError:
        raise limits.passed("memory") from None
    _require_size(out, limits)


def _write_arrow(reader: Any, form: str, out: Path, limits: Limits) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    from casereel.query.sql import explained

    try:
        opened = pq.ParquetWriter if form == "parquet" else pa.ipc.new_stream
        with opened(str(out), reader.schema) as writer:
            count = 0
            for batch in reader:
                if (count := count + len(batch)) > limits.rows:
                    raise limits.passed("row")
                writer.write_batch(batch)
                _require_size(out, limits)
    except pa.ArrowNotImplementedError as error:
        raise UsageError(f"This result cannot be written as {form}: {error}") from None
    except (OSError, pa.ArrowInvalid) as error:  # Arrow passes DuckDB's errors on as its own
        raise explained(error) from None


def _counted(rows: Iterator[tuple[Any, ...]], out: Path, limits: Limits) -> Iterator[tuple[Any, ...]]:
    for count, row in enumerate(rows, 1):
        if count > limits.rows:
            raise limits.passed("row")
        if not count % 1000:
            _require_size(out, limits)
        yield row


def _require_size(out: Path, limits: Limits) -> None:
    if out.stat().st_size > defaults.MAX_RESULT_BYTES:
        raise limits.passed("size")


def _threads() -> int:
    return min(os.process_cpu_count() or 1, 8)
