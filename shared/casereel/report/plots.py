"""Plots as inline SVG: sharp in print, readable by a screen reader, and made in a millisecond."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup

from casereel.schema import defaults
from casereel.schema.boxes import Floats

_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 460, 290, 58, 16, 12, 44
_CLOCK_STEPS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 18000, 36000, 72000, 180000)
_STRIP_UNITS = 4000


def _tag(pattern: str, *values: object) -> Markup:
    """Text is escaped, and numbers are cut to a tenth."""
    return Markup(pattern).format(*(round(value, 1) if isinstance(value, float) else value for value in values))


def _svg(title: str, width: float, height: float, parts: Sequence[Markup], kind: str = "plot") -> Markup:
    stretch = "none" if kind in ("strip", "heat") else "xMinYMid"
    frame = '<svg class="{}" viewBox="0 0 {} {}" preserveAspectRatio="{}" role="img" aria-label="{}">{}</svg>'
    return _tag(frame, kind, width, height, stretch, title, Markup().join(parts))


@dataclass(frozen=True)
class _Axis:
    ticks: list[float]
    start: float
    end: float
    show: Callable[[float], str]

    @classmethod
    def over(cls, values: Floats, start: float, end: float, *, is_clock: bool = False, is_count: bool = False) -> _Axis:
        low, high = float(values.min()), float(values.max())
        low, high = (low - 1, high + 1) if low == high else (low, high)
        rough = max((high - low) / 5, is_count)
        steps = [size * 10.0 ** math.floor(math.log10(rough)) for size in (1, 2, 5, 10)]
        rough = max(rough, 60 if max(-low, high) >= 3600 else 1) if is_clock else rough
        step = next(size for size in (*(_CLOCK_STEPS_S if is_clock else ()), *steps) if size >= rough)
        ticks = [step * count for count in range(math.floor(low / step), math.ceil(high / step) + 1)]
        return cls(ticks, start, end, lasting if is_clock else "{:,.10g}".format)

    def at(self, value: Any) -> Any:
        return self.start + (value - self.ticks[0]) * (self.end - self.start) / (self.ticks[-1] - self.ticks[0])


def lasting(seconds: float) -> str:
    """With units, since an operation of 3:28 could be hours or minutes."""
    whole = round(abs(seconds))
    parts = (
        zip(divmod(whole, 60), "ms", strict=True)
        if whole < 3600
        else zip(divmod(round(whole / 60), 60), "hm", strict=True)
    )
    return ("−" if seconds < -0.5 else "") + (" ".join(f"{count}{unit}" for count, unit in parts if count) or "0s")


def _x_axis(axis: _Axis, title: str, height: float) -> list[Markup]:
    line = '<path class="grid" d="M{0} {1}V{2}"/><text x="{0}" y="{3}" text-anchor="middle">{4}</text>'
    base = height - _BOTTOM
    parts = [_tag(line, axis.at(tick), _TOP, base, base + 16, axis.show(tick)) for tick in axis.ticks]
    middle = (axis.start + axis.end) / 2
    return [*parts, _tag('<text class="title" x="{}" y="{}" text-anchor="middle">{}</text>', middle, height - 6, title)]


def _frame(across: _Axis, up: _Axis, x_title: str, y_title: str) -> list[Markup]:
    line = '<path class="grid" d="M{0} {1}H{2}"/><text x="{3}" y="{1}" dy="4" text-anchor="end">{4}</text>'
    parts = _x_axis(across, x_title, _HEIGHT)
    parts += [_tag(line, _LEFT, up.at(tick), across.end, _LEFT - 6, up.show(tick)) for tick in up.ticks]
    title = '<text class="title" transform="rotate(-90)" x="{}" y="2" text-anchor="middle">{}</text>'
    return [*parts, _tag(title, -(_HEIGHT - _BOTTOM + _TOP) / 2, y_title)]


def _framed(title: str, parts: Sequence[Markup]) -> Markup:
    return _svg(title, _WIDTH + 12, _HEIGHT, [_tag('<g transform="translate(12)">{}</g>', Markup().join(parts))])


def scatter(
    x: Floats, y: Floats, x_title: str, y_title: str, *, clocks: str = "", joined: bool = False, peak: int | None = None
) -> Markup:
    """`clocks` names the axes that hold seconds. `joined` points are a series, in order from 1."""
    whole = ~np.isnan(x + y)
    if not len(x := x[whole]):
        return Markup()
    y = y[whole]
    across = _Axis.over(x, _LEFT, _WIDTH - _RIGHT - 8, is_clock="x" in clocks, is_count=joined)
    up = _Axis.over(y, _HEIGHT - _BOTTOM, _TOP, is_clock="y" in clocks)
    parts = _frame(across, up, x_title, y_title)
    places = [f"{a:.0f} {b:.0f}" for a, b in zip(across.at(x).tolist(), up.at(y).tolist(), strict=True)]
    if joined:
        parts.append(_tag('<path class="series" d="M{}"/>', "L".join(places)))
    if peak:
        parts.append(_tag('<path class="peak" d="M{} {}V{}"/>', across.at(peak), _TOP, _HEIGHT - _BOTTOM))
    dots = "".join(f"M{place}h0" for place in dict.fromkeys(places))
    parts.append(
        _tag('<path class="dots" stroke-width="{}" d="{}"/>', 8 if len(x) < 60 else 5 if len(x) < 600 else 3, dots)
    )
    return _framed(f"{y_title} against {x_title}, for {len(x)} cases", parts)


def curve(
    points: Sequence[tuple[int, float, Sequence[float] | None]], goal: float, x_title: str, y_title: str
) -> Markup:
    """Evenly spaced (count, share, interval), under a dashed line at the share `goal`."""
    counts = [str(count) for count, *_ in points]
    across = _Axis(list(range(max(len(points), 2))), _LEFT + 12, _WIDTH - _RIGHT - 8, lambda at: [*counts, ""][int(at)])
    shares = [goal, *(value for _, share, interval in points for value in (share, *(interval or ())))]
    up = _Axis.over(100 * np.array(shares), _HEIGHT - _BOTTOM, _TOP)
    parts = _frame(across, up, x_title, y_title)
    parts.append(_tag('<path class="peak" d="M{} {}H{}"/>', _LEFT, up.at(100 * goal), across.end))
    places = [f"{across.at(at):.1f} {up.at(100 * share):.1f}" for at, (_, share, _) in enumerate(points)]
    bars = (
        f"M{across.at(at):.1f} {up.at(100 * own[0]):.1f}V{up.at(100 * own[1]):.1f}"
        for at, (*_, own) in enumerate(points)
        if own
    )
    parts.append(_tag('<path class="series" d="M{}{}"/>', "L".join(places), "".join(bars)))
    parts.append(_tag('<path class="dots" stroke-width="8" d="{}"/>', "".join(f"M{place}h0" for place in places)))
    return _framed(f"{y_title} against {x_title}", parts)


def intervals(
    rows: Sequence[tuple[str, float, float | None, float | None]],
    title: str,
    *,
    span: Sequence[float] = (),
    is_clock: bool = False,
) -> Markup:
    """A dot and its interval for each (name, value, low, high). The axis covers `span` too."""
    if not rows:
        return Markup()
    values = np.array([*span, *(value for _, *own in rows for value in own if value is not None)])
    height, axis = _TOP + 26 * len(rows) + _BOTTOM, _Axis.over(values, 140, _WIDTH - _RIGHT - 8, is_clock=is_clock)
    parts = _x_axis(axis, title, height)
    for number, (name, value, low, high) in enumerate(rows):
        y, short = _TOP + 26 * number + 13, name if len(name) < 21 else f"{name[:19]}…"
        parts.append(_tag('<text class="title" x="130" y="{}" dy="4" text-anchor="end">{}</text>', y, short))
        if low is not None and high is not None:
            parts.append(_tag('<path class="series" d="M{} {}H{}"/>', axis.at(low), y, axis.at(high)))
        parts.append(_tag('<path class="dots" stroke-width="9" d="M{} {}h0"/>', axis.at(value), y))
    return _svg(f"{title}, with 95% intervals", _WIDTH, height, parts)


def strip(
    bouts: Sequence[Mapping[str, Any]], whole_s: float, colours: Mapping[str, str], title: str, run: Mapping[str, Any]
) -> Markup:
    """Bouts along a line that stands for `whole_s`. Outside the window of their `run`, they are a thin line."""
    paths: dict[str, list[str]] = {}
    for bout in bouts:
        start, end = (bout[edge] * _STRIP_UNITS / whole_s for edge in ("start_s", "end_s"))
        paths.setdefault(bout["label"], []).append(f"M{start:.1f} 0H{end:.1f}V1H{start:.1f}z")
    shape = '<path fill="{}" d="{}"><title>{}</title></path>'
    parts = [_tag(shape, colours[name], "".join(own), name) for name, own in paths.items()]
    if run["window_start_s"] is not None:
        start, end = (run[edge] * _STRIP_UNITS / whole_s for edge in ("window_start_s", "window_end_s"))
        cover = "".join(
            f"M{a:.1f} {y}H{b:.1f}v.6H{a:.1f}z" for a, b in ((0, start), (end, _STRIP_UNITS)) for y in (-0.2, 0.6)
        )
        parts.append(_tag('<path fill="#fff" d="{}"><title>outside the window</title></path>', cover))
    return _svg(title, _STRIP_UNITS, 1, parts, "strip")


def ruler(whole_s: float) -> list[tuple[float, str]]:
    """Ticks for a strip: their places in percent, and their times."""
    axis = _Axis.over(np.array([0, whole_s]), 0, 1, is_clock=True)
    return [(round(100 * tick / whole_s, 2), axis.show(tick)) for tick in axis.ticks if tick < 0.97 * whole_s]


def heat(cells: Sequence[int], colour: str, title: str) -> Markup:
    cell, most = '<rect x="{}" y="{}" width="1" height="1" opacity="{}"/>', max(cells)
    squares = (
        _tag(cell, place % defaults.HEAT_COLUMNS, place // defaults.HEAT_COLUMNS, f"{math.sqrt(count / most):.2f}")
        for place, count in enumerate(cells)
        if count
    )
    group = _tag('<g fill="{}" shape-rendering="crispEdges">{}</g>', colour, Markup().join(squares))
    return _svg(title, defaults.HEAT_COLUMNS, defaults.HEAT_ROWS, [group], "heat")
