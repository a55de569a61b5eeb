"""Rendering templates. Everything in them is escaped, unless a plot made it."""

import json
from datetime import date
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from casereel import __version__
from casereel.cohort.motion import CAVEAT
from casereel.report import plots
from casereel.schema import defaults
from casereel.schema.errors import clock_text

STYLE = Path(__file__).with_name("report.css")
_TITLES = {
    "duration_s": "Duration",
    "coverage_pct": "Coverage, %",
    "instrument_pct": "Instrument time, %",
    "unlabelled_pct": "Unlabelled, %",
    "unlabelled_s": "Unlabelled time",
    "transition_pct": "Transitions, %",
    "overlap_pct": "Two instruments, %",
    "idle_pct": "Idle, %",
    "idle_s": "Idle time",
    "lead_in_s": "Before the first instrument",
    "lead_out_s": "After the last instrument",
    "swap_count": "Swaps",
    "swaps_per_hour": "Swaps an hour",
    "raw_swap_count": "Swaps before smoothing",
    "raw_coverage_pct": "Coverage before smoothing, %",
}
_NOTHING = "–"


def _number(value: float | None, digits: int = 1) -> str:
    return _NOTHING if value is None or value != value else f"{value:z,.{digits}f}".replace("-", "−")


def _lasting(seconds: float | None) -> str:
    return _NOTHING if seconds is None or seconds != seconds else plots.lasting(seconds)


def _title(variable: str) -> str:
    label, _, measure = variable.rpartition(".")
    return f"Time with {label}" if label and measure == "active_s" else _TITLES.get(variable, variable)


def _cell(value: Any) -> str:
    return _NOTHING if value is None else ("no", "yes")[value] if isinstance(value, bool) else str(value)


@cache
def environment(*folders: Path) -> jinja2.Environment:
    """`folders` hold more templates."""
    loader = jinja2.FileSystemLoader([*folders, Path(__file__).with_name("templates")])
    found = jinja2.Environment(
        loader=loader,
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    found.filters |= {
        "number": _number,
        "lasting": _lasting,
        "clock": clock_text,
        "cell": _cell,
        "from_json": json.loads,
        "array": lambda values: np.array(list(values), float),
        "figure": lambda value, name: _lasting(value) if name.endswith("_s") else _number(value),
        "named": _title,
        "p": lambda p: _NOTHING if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}",
        "counted": lambda count, noun: f"{count:,} {noun}{'s' * (count != 1)}",
    }
    found.globals |= {
        "plots": plots,
        "defaults": defaults,
        "version": __version__,
        "caveat": CAVEAT,
        "today": date.today,
    }
    return found
