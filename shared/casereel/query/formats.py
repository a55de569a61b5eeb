"""Rows as text. Whatever a user typed stays text: it can steer neither a terminal nor a spreadsheet."""

import csv
import json
import math
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any, TextIO

type Rows = Iterable[Sequence[Any]]
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def write_table(columns: Sequence[str], rows: Rows, out: TextIO) -> None:
    numeric, lines = [False] * len(columns), [list(map(printable, columns))]
    for row in rows:
        numeric = [was or type(value) in (int, float, Decimal) for was, value in zip(numeric, row, strict=True)]
        lines.append([printable(as_text(_rounded(value) if type(value) is float else value)) for value in row])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    pattern = "  ".join(f"{{:{'>' if right else '<'}{width}}}" for right, width in zip(numeric, widths, strict=True))
    out.writelines(pattern.format(*line).rstrip() + "\n" for line in lines)


def write_csv(columns: Sequence[str], rows: Rows, out: TextIO) -> None:
    def cell(value: Any) -> Any:
        if type(value) is str:
            return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
        return value if type(value) in (int, float) else as_text(value)

    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(cell, columns))
    writer.writerows(map(cell, row) for row in rows)


def write_json(columns: Sequence[str], rows: Rows, out: TextIO) -> None:
    names: list[str] = []
    for name in columns:
        while name in names:  # an object cannot hold one name twice
            name += "_"
        names.append(name)
    out.write("[")
    for number, row in enumerate(rows):
        out.write((",\n " if number else "") + _json(dict(zip(names, row, strict=True))))
    out.write("]\n")


WRITERS: dict[str, Callable[[Sequence[str], Rows, TextIO], None]] = {
    "table": write_table,
    "csv": write_csv,
    "json": write_json,
}


def _rounded(value: float) -> float:
    """A small p is not 0."""
    return round(value, 4) if abs(value) >= 0.001 else float(f"{value:.2g}")


def as_text(value: Any) -> str:
    if value is None:
        return ""
    return _json(value) if isinstance(value, bool | list | dict) else str(value)


_ENCODER = json.JSONEncoder(
    allow_nan=False, default=lambda value: float(value) if type(value) is Decimal else str(value)
)


def _json(value: Any) -> str:
    try:
        return _ENCODER.encode(value)
    except ValueError, TypeError:
        return _ENCODER.encode(_encodable(value))


def _encodable(value: Any) -> Any:
    """JSON has no NaN or infinity, and only text for keys."""
    match value:
        case dict():
            return {str(key): _encodable(item) for key, item in value.items()}
        case list() | tuple():
            return list(map(_encodable, value))
        case float() if not math.isfinite(value):
            return None
    return value
