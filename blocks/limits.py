"""Keeps a continuous state within limits, which may move."""

import numpy as np

from ..graph.block import Rules, Signal
from ..graph.primitives import when
from ..graph.rates import RTOL, rate_of

# Differences below these shares of a value are rounding: of one operation or a few, and of a run's worth.
ROUNDING, PILED_UP = 1e-12, 1e-11
# Moving limits that are nearer to each other than this share of their size have met.
MET = 1e-9
# The error of following a limit, in units of rtol: for each unit of its size, and of the push times the time.
# The second keeps some thickness where the limit passes through 0.
FOLLOWING, PUSHING = 20, 1e-2
# A looser rtol makes a limit no thicker, and neither limit fills more than this share of the gap.
LOOSEST, SHARE_OF_GAP = 1e-5, 1e-3
# Rounding near a limit of 0 comes from numbers of unknown size: 1, or this many times the limits' if less.
HEADROOM = 1e6


def in_order(low: Signal, high: Signal) -> Rules:
    return {"low must not exceed high": low <= high}


def kept_between(low: Signal, high: Signal, y: Signal, rate: Signal, t: Signal, initial: Signal) -> Rules:
    """The rules of a state named y that moves at `rate` between its limits. A limit may be None."""
    stops, gap = [], np.inf
    if low is not None and high is not None:
        # Limits that all but meet count as one, or each would keep pulling y off the other.
        are_moving = (rate_of(low) != 0) | (rate_of(high) != 0)
        high = np.where(are_moving & (high - low < MET * abs(low) + ROUNDING * abs(rate) * t), low, high)
        gap = high - low
    for name, limit, side in (("low", low, -1), ("high", high, 1)):
        if limit is not None:
            rate, strays = _limited(y, rate, limit, side, t, gap, initial)
            stops.append((name, strays, {"y": limit}))
    rules: Rules = {"d/dt y": rate, "on": stops}
    if stops:
        rules["bounds y"] = -np.inf if low is None else low, np.inf if high is None else high
    return rules


def _limited(
    y: Signal, rate: Signal, limit: Signal, side: int, t: Signal, gap: Signal, initial: Signal
) -> tuple[Signal, Signal]:
    """The rate of a state that goes along with the limit while it presses on it, and the event at which to
    put it back there. `side` is 1 for an upper limit and -1 for a lower one, and `gap` parts the two."""
    drift = rate_of(limit)
    excess, push, moves = side * (y - limit), side * (rate - drift), drift != 0
    # A solver follows a moving limit only to within its error, so that one has a little thickness.
    # Only motion brings error, so a limit far from 0 counts for no more than y has travelled to reach it.
    size = np.minimum(abs(limit), abs(y - initial))
    error = np.minimum(RTOL, LOOSEST) * (FOLLOWING * size + PUSHING * abs(push) * t)
    # Far from 0 that would fill a narrow gap, such as the play in a shaft that has turned many times.
    room = np.where(gap == 0, np.inf, SHARE_OF_GAP * gap)
    thickness = np.where(moves, np.minimum(error, room) + PILED_UP * abs(limit), 0)
    # The sign of the push is a switch only at the limit, so elsewhere solvers do not stop for it.
    presses = np.where(excess >= -thickness, push, -1) > 0
    strays = presses & (np.where(moves, abs(excess), excess) > thickness / 2)
    # An overshoot is taken back, but not the rounding that a solver leaves as y moves off.
    # Reading y, which is near the limit wherever this matters, keeps solvers from stopping at its corners.
    unit = np.minimum(HEADROOM * np.where(limit == 0, gap, abs(limit) + abs(y)), 1)
    is_through = excess > thickness + ROUNDING * (unit + abs(limit))
    return np.where(presses, drift, rate), when(strays | is_through, at_start=True)
