"""When each frame is shown, from timestamps that may jump, repeat or be absent."""

from itertools import pairwise

import numpy as np

from casereel.schema.boxes import Flags, Floats, Ints

_JUMP_S = 10.0  # as in players: a broadcast clock that leaps further than this was reset
_JUMP_AFTER_DAMAGE_S = 3600.0
_REORDER_PACKETS = 16
_UNSTEADY_SHARE, _DROPOUT_S = 0.02, 0.5


def near(flags: Flags) -> Flags:
    """Widen marks on packets by as far as frames can be reordered."""
    spread = np.convolve(flags, np.ones(2 * _REORDER_PACKETS + 1))
    return spread[_REORDER_PACKETS:-_REORDER_PACKETS] > 0


def usual_interval_s(times_s: Floats, fallback_s: float) -> float:
    steps = np.diff(np.sort(times_s))
    return float(np.median(steps[steps > 0])) if (steps > 0).any() else fallback_s


def spliced(pts_s: Floats, dts_s: Floats, damaged: Flags, interval_s: float) -> Floats:
    """Continue the clock where a transport or program stream resets it, as joined or paused recordings do."""
    known = np.flatnonzero(~np.isnan(dts_s) & ~np.isnan(pts_s))
    steps = np.diff(dts_s[known])
    limit_s = np.where(damaged[known[1:]], _JUMP_AFTER_DAMAGE_S, max(_JUMP_S, 10 * interval_s))
    pieces = np.split(pts_s.copy(), known[1:][(steps < -2 * interval_s) | (steps > limit_s)])
    for earlier, piece in pairwise(pieces):
        piece += np.nanmax(earlier) + interval_s - np.nanmin(piece)
    return np.concatenate(pieces)


def after_dropout(times_s: Floats, interval_s: float) -> Flags:
    """The packets that follow a long wait in a stream whose rate is otherwise steady."""
    order = np.argsort(times_s)[: np.count_nonzero(~np.isnan(times_s))]
    steps_s = np.diff(times_s[order])
    flags = np.zeros(len(times_s), bool)
    if np.count_nonzero(steps_s > 1.5 * interval_s) <= _UNSTEADY_SHARE * len(steps_s):
        flags[order[1:]] = steps_s > max(_DROPOUT_S, 3 * interval_s)
    return flags


def filled(times_s: Floats, interval_s: float) -> Floats:
    """Times in display order, with absent ones placed between their neighbours, and never running backwards."""
    steady = np.arange(len(times_s)) * interval_s
    known = np.flatnonzero(~np.isnan(times_s))
    if len(known) < len(times_s):
        # Where several frames share a packet, its time now and then lands on the wrong one. A median outvotes that.
        drifts = np.pad(times_s[known] - steady[known], 3, "reflect") if len(known) else np.zeros(7)
        drift = np.median(np.lib.stride_tricks.sliding_window_view(drifts, 7), axis=1)
        times_s = steady + np.interp(np.arange(len(times_s)), known if len(known) else [0], drift)
    return np.sort(times_s)


def ends_s(start_s: Floats, order: Ints, damaged: Flags, interval_s: float, last_s: float) -> Floats:
    """A frame is shown until the next, unless damage explains the wait: then that time is lost."""
    end_s = np.append(start_s[1:], start_s[-1] + last_s)
    hole = (end_s - start_s > 1.5 * interval_s) & (damaged[order] | damaged[np.append(order[1:], order[-1])])
    return np.where(hole, start_s + interval_s, end_s)
