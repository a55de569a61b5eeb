"""The service's log: a JSON object a line, on standard error. It gets keys and counts, never tokens or names."""

import json
import sys
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import PurePath


def log(event: str, **facts: object) -> None:
    line = json.dumps({"time": datetime.now(UTC).isoformat(timespec="milliseconds"), "event": event} | facts)
    with suppress(OSError):  # the log's disk may be full
        sys.stderr.write(line + "\n")
        sys.stderr.flush()


def log_bug(error: BaseException, **facts: object) -> None:
    """Where it happened, without its message, which could quote anything."""
    frames = traceback.extract_tb(error.__traceback__)[-8:]
    where = [f"{PurePath(frame.filename).name}:{frame.lineno} {frame.name}" for frame in frames]
    log("unexpected error", kind=type(error).__name__, where=where, **facts)
