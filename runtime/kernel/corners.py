"""The corners that a step passes: where `maximum`, `abs` and their kin change from one formula to another.

Unlike a switch, a corner is not held through a step, so `sqrt(maximum(x, 0))` is always finite. Instead, a
step that passes one is taken again, to end there. Where it passes many, each element may pass one in plain
view. Two could enclose a whole pulse, and so could one and a switch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise

import numpy as np

from ...compiler.arithmetic import clip, maximum, minimum, where
from ...compiler.expr import Expr, Role, Shape, Variable, constant
from ...compiler.movement import join
from ...compiler.program import assign, if_, let
from ...solvers import Vector
from ...solvers.control import UNDERFLOW
from ...solvers.sampling import to_bernstein, to_powers
from ...solvers.vector import combination, horner
from .fits import Fit, range_of
from .system import System

# That of the solvers' interpolants, so the fit of a sum of states is exact.
DEGREE = 4
# A step aims at a corner if there are few, or it passes few. A network of rectifiers would never get on.
FEW, FEW_PASSED = 32, 2
# A step that aims at a corner goes past it by this share of its length, so that the next is clear of it.
OVERSHOOT = 1e-4
# The tip of a V that hides between samples leaves a fitting error of at least a quarter of its clearance.
CLEARANCE = 8
# Margins that move by less than this share of their terms show only rounding.
NOISE = 1e-13


@dataclass
class Passage:
    """Fractions of a step: the most that may be taken, and the first corner to end it at. Else 1."""

    most: Expr = field(default_factory=lambda: constant(1))
    first: Expr = field(default_factory=lambda: constant(1))
    # Whether it passes some, and aims at none.
    is_rough: Expr = field(default_factory=lambda: constant(False))
    on_acceptance: dict[Variable, Expr] = field(default_factory=dict)


class Corners:
    """Each is where one of `margins` passes 0. Those that may combine lie along the first axis of a piece."""

    def __init__(self, system: System, margins: Sequence[Expr], name: str) -> None:
        self.system, self.are_few = system, sum(margin.size for margin in margins) <= FEW
        alike: dict[Shape, list[Expr]] = {}
        for margin in margins:
            alike.setdefault(margin.shape, []).append(margin[None])
        if margins and self.are_few:
            self.margins = Vector([Vector(margins).flat()])
        else:
            self.margins = Vector(join(group, 0) for group in alike.values())
        # Those that the last step passed, whose margins are therefore near 0.
        self.was_passed = self.margins.variables(f"{name} corner passed", Role.STATE)
        self._sizes = system.term_sizes(self.margins.pieces, system.tolerance.negligible * (10 / NOISE))

    def passage(self, samples: list[Vector], along: Callable[[float], tuple[Expr, Vector]]) -> Passage:
        if not self.margins.pieces:
            return Passage()
        fit, start, end = Fit(samples), samples[0], samples[-1]
        # A polynomial lies within its Bernstein coefficients, and only rises if they only rise.
        hull = [start, *((start + combination(row, fit.changes)).kept() for row in to_bernstein(DEGREE))]
        low, high = range_of(hull)
        is_near = low.map(lambda a, b, error: maximum(a, -b) < CLEARANCE * error, high, fit.error).kept()
        most, first, count = let(1.0), let(1.0), let(0.0)
        passed = (self.was_passed * 0).kept()
        aims = (count <= FEW_PASSED) | ~self.system.is_unbroken | self.are_few
        with if_(is_near.total() > 0):
            may_hide = is_near.map(_may_hide, self.was_passed, fit.error, fit.swing, *samples, *hull[1:-1])
            may_hide = may_hide.kept()
            crosses = start.map(lambda a, b, hides: (np.sign(a) * b < 0) & ~hides, end, may_hide).kept()
            assign(passed.becomes(crosses) | {count: crosses.total()})
            powers = [start, *(combination(row, fit.changes) for row in to_powers(DEGREE))]
            fractions = end.map(_root, *powers).kept()

            def limits(noise: Vector) -> dict[Variable, Expr]:
                doubt = noise / fit.swing
                earliest = crosses.map(lambda c, f, d: where(c & (f > d), f, 1).min(), fractions, doubt)
                return {
                    most: reduce(minimum, may_hide.map(_most, crosses, fractions, doubt)),
                    first: where(aims, reduce(minimum, earliest), 1),
                }

            # Only then is it worth asking how much of each margin is rounding.
            with if_(minimum(*limits(start * 0).values()) < 1):
                assign(limits(Vector(self._sizes(*along(1))) * NOISE + UNDERFLOW))
        return Passage(most, first, ~aims, self.was_passed.becomes(passed))


def _may_hide(is_near: Expr, was_passed: Expr, error: Expr, swing: Expr, *points: Expr) -> Expr:
    """Whether a margin may pass 0 more often than its ends show. `points` are its samples and inner hull."""
    start, early, _, late, end, *inner = points
    direction = where(end > start, 1, -1)
    least_rise = reduce(minimum, ((b - a) * direction for a, b in pairwise([start, *inner, end])))
    # One that starts from rest has no slope there, and its fit may dip a little.
    is_plain = (least_rise >= where(start == 0, -minimum(error, 0.01 * swing), 0)) & (error <= 0.1 * swing)
    # One that has just passed 0 should be leaving it. To be back at once, it must have turned out of sight.
    is_fresh = (was_passed > 0) & (abs(start) < 10 * OVERSHOOT * swing)
    reaches = (np.sign(start) * end <= 0) ^ is_fresh
    # One that rests on 0 for a while is the result of another corner, which is watched itself.
    return is_near & ~(reaches & is_plain) & (early != 0) & (late != 0)


def _root(end: Expr, *powers: Expr) -> Expr:
    """Of a polynomial that passes 0 once: the chord's, improved by Newton's method."""
    slopes = [k * power for k, power in enumerate(powers)][1:]
    fraction = let(powers[0] / (powers[0] - end))
    for _ in range(2):
        better = fraction - horner(powers, fraction) / horner(slopes, fraction)
        fraction = let(where((better > 0) & (better < 1), better, fraction))
    return fraction


def _most(may_hide: Expr, crosses: Expr, fraction: Expr, doubt: Expr) -> Expr:
    """Half of a step in which a corner may hide, or else as far as half way between two that it passes."""
    first = where(crosses, fraction + doubt, np.inf).min(0)
    last = where(crosses, fraction - doubt, -np.inf).max(0)
    between = where(first < last, clip((first + last) / 2, 0.01, 0.99), 1).min()
    return minimum(between, where((may_hide & (doubt < 1)).any(), 0.5, 1))
