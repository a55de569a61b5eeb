"""Estimates with 95% intervals, from plain arrays. `scipy.stats` gives the same, but takes twenty times as long."""

from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import scipy  # `scipy.special` loads when it is first used
from pydantic import BaseModel, Field

from casereel.schema.boxes import Floats

type Kind = Literal["pearson", "spearman"]
FEWEST_CASES = 4


class Summary(BaseModel):
    n: int
    mean: float | None = None
    ci_low: float | None = Field(default=None, description="Of the mean's 95% interval, by Student's t")
    ci_high: float | None = None
    sd: float | None = None
    median: float | None = None
    min: float | None = None
    max: float | None = None
    reason: str | None = Field(default=None, description="Why a number is missing")


class Association(BaseModel):
    n: int
    r: float | None = None
    p: float | None = None
    ci_low: float | None = Field(default=None, description="Of Fisher's 95% interval")
    ci_high: float | None = None
    reason: str | None = Field(default=None, description="Why there is no number")


def summary(values: Floats) -> dict[str, Any]:
    values = np.sort(values)
    values = values[: values.searchsorted(np.nan)]
    if not (n := len(values)):
        return {"n": 0, "reason": "No case has a value."}
    mean, median = float(values.mean()), float(values[n // 2] + values[(n - 1) // 2]) / 2
    found = {"n": n, "mean": mean, "median": median, "min": float(values[0]), "max": float(values[-1])}
    if n == 1:
        return found | {"reason": "An interval takes at least 2 cases."}
    if values[0] == values[-1]:
        return found | {"sd": 0.0, "reason": "It is the same in every case, so there is no interval."}
    sd = float(values.std(ddof=1))
    half = float(scipy.special.stdtrit(n - 1, 0.975)) * sd / n**0.5
    return found | {"sd": sd, "ci_low": mean - half, "ci_high": mean + half}


def differs_from_zero(found: dict[str, Any]) -> float | None:
    """The p of a t-test on a summary."""
    return (
        float(2 * scipy.special.stdtr(found["n"] - 1, -abs(found["mean"]) * found["n"] ** 0.5 / found["sd"]))
        if found.get("sd")
        else None
    )


def association(
    named: Sequence[tuple[str, Floats]], kind: Kind = "pearson", categories: Sequence[Floats] = ()
) -> dict[str, Any]:
    """Of the first two variables, with the others and any categories held constant."""
    whole = ~np.isnan(sum([*(values for _, values in named), *categories], np.zeros(1)))
    columns, n = [values[whole] for _, values in named], int(np.count_nonzero(whole))
    if n < FEWEST_CASES:
        return _too_few(n, FEWEST_CASES)
    for (name, _), values in zip(named, columns[:2], strict=False):
        if values.min() == values.max():
            return {"n": n, "reason": f"{name} is the same in every case."}
    if kind == "spearman":
        columns = list(map(ranks, columns))
    x, y, *controls = (values - values.mean() for values in columns)
    for codes in categories:
        levels = np.unique(codes[whole])
        if len(levels) + FEWEST_CASES - 1 > n or len(levels) > 100:
            return {"n": n, "reason": f"A control has {len(levels)} values, which is too many for {n} cases."}
        controls += [flags - flags.mean() for flags in (levels[1:, None] == codes[whole])]
    held = 0
    if controls := [values / size for values in controls if (size := np.linalg.norm(values))]:
        design, pair = np.column_stack(controls), np.column_stack([x, y])
        weights, _, rank, _ = np.linalg.lstsq(design, pair, rcond=1e-10)
        if n < FEWEST_CASES + (held := int(rank)):
            return _too_few(n, FEWEST_CASES + held)
        rest = pair - design @ weights
        for (name, _), share in zip(named, np.linalg.norm(rest, axis=0) / np.linalg.norm(pair, axis=0), strict=False):
            if share < 1e-7:
                return {"n": n, "reason": f"The controls leave nothing of {name}."}
        x, y = rest.T
    r, free = float(np.clip(x @ y / np.sqrt((x @ x) * (y @ y)), -1, 1)), n - held
    with np.errstate(divide="ignore"):
        low, high = np.tanh(np.arctanh(r) + scipy.special.ndtri([0.025, 0.975]) / np.sqrt(free - 3)).tolist()
    return {
        "n": n,
        "r": r,
        "p": float(scipy.special.betainc(free / 2 - 1, 0.5, 1 - r * r)),
        "ci_low": low,
        "ci_high": high,
    }


def ranks(values: Floats) -> Floats:
    """From 1. Equal values share the mean of theirs."""
    ordered = np.sort(values)
    return (ordered.searchsorted(values) + ordered.searchsorted(values, "right") + 1) / 2


def _too_few(n: int, needed: int) -> dict[str, Any]:
    return {"n": n, "reason": f"It takes at least {needed} cases that have the values, and there are {n}."}
