"""Finds the first time inside a step at which a switch flips.

Each switch's margin is fitted by a polynomial over the step. A poor fit shortens the step, as a
large error would, so no brief crossing can hide between the samples.
"""

import numpy as np

from ...compiler.arithmetic import apply, maximum, minimum, where
from ...compiler.expr import Array, Expr, Role, Variable, constant
from ...compiler.program import assign, if_, let, while_
from ...solvers import Vector
from ...solvers.control import UNDERFLOW
from ...solvers.sampling import nodes
from ...solvers.vector import combination, horner
from .fits import Fit, largest_share, packed
from .step import Step
from .system import System

DEGREE = 6
# A fraction of a step across which nothing worth finding can happen and be undone.
NEGLIGIBLE = 1e-9
# A step's error may move a margin by this many times `rtol` of its distance from 0.
CREEP = 1000

_CHEBYSHEV = [np.polynomial.Chebyshev.basis(k, domain=(0, 1)) for k in range(1, DEGREE + 1)]


def _derivative_weights(order: int) -> Array:
    """From the coefficients of T1, T2, ... to those of a derivative, in powers of 2 s - 1."""
    powers = (np.polynomial.chebyshev.cheb2poly(T.deriv(order).coef) for T in _CHEBYSHEV)
    return np.array([np.pad(row, (0, DEGREE))[: DEGREE + 1 - order] for row in powers]).T


class Crossings:
    def __init__(self, system: System) -> None:
        self.system = system
        margins = packed(system.switches.margins())
        self._probe = system.function([system.switches.flipped(), *margins])
        self._sizes = system.term_sizes(margins.pieces)
        # How far past zero the last crossing went, and how many crossings in a row have been idle.
        self.overshoot, self.idle = (Variable(n, role=Role.STATE) for n in ("overshoot", "idle crossings"))
        self.widest = margins.variables("widest swing", Role.STATE)

    def _at(self, step: Step, fraction: Expr | float) -> tuple[Expr, Vector]:
        flipped, *margins = self._probe(*step.at(fraction))
        return flipped, Vector(margins)

    def survey(self, step: Step) -> Expr:
        """Fit the margins, and return the fit's error as a share of what it is allowed."""
        flips, samples = zip(*(self._at(step, fraction) for fraction in nodes(DEGREE)), strict=True)
        self.first, self.last = samples[0], samples[-1]
        self.flipped_at_end, self.fit = flips[-1], Fit(samples)
        clearance = (self.fit.mean - self.fit.swing).kept()
        # A margin that is infinite or NaN fails every comparison here, and is judged by the step's end alone.
        self.near = let((self.fit.error * 2 - clearance).map(lambda excess: excess >= 0).total() > 0)
        self.sizes = Vector(self._sizes(*step.at(0)))
        self.noise = self.sizes * 1e-12 + UNDERFLOW
        return largest_share(
            self.fit.error / (clearance.map(maximum, 0) / 4 + self.fit.swing * 1e-4 + self.noise)
        )

    def creep(self, step: Step, error: Vector) -> Expr:
        """The states' `error` as a share of what is allowed where a margin creeps up on 0.

        There, an error that is small beside the states could still flip the switch, or move its time far.
        """
        _, *moved = self._probe(step.end_time, step.proposal.end + error)
        distance = abs(self.first).map(maximum, abs(self.last))
        allowed = distance * minimum(CREEP * self.system.rtol, 0.1) + self.noise
        return largest_share(abs(Vector(moved) - self.last) / allowed)

    def locate(self, step: Step) -> tuple[Expr, Expr]:
        """The fraction of the step just past the first crossing, or 1, and the number of that switch, or 0.

        The search only ever advances by as much as the margins cannot be used up in, so it finds the
        first crossing of several. That converges as Newton's method does.
        """
        high, flipped = let(1.0), let(self.flipped_at_end)
        with if_(self.near | (flipped > 0)):
            self._search(step, high, flipped)
        return high, flipped

    def _search(self, step: Step, high: Variable, flipped: Variable) -> None:
        # A margin that moves only by rounding has no shape worth following.
        moves = self.fit.swing.map(lambda swing, size: swing > 1e-14 * size, self.sizes)
        terms = [(term * moves).kept() for term in self.fit.terms]
        slopes, bends = ([combination(row, terms).kept() for row in _derivative_weights(n)] for n in (1, 2))
        # Each derivative of a Chebyshev polynomial is largest at the end.
        twist = combination([T.deriv(3)(1) for T in _CHEBYSHEV], list(map(abs, terms))).kept()
        tolerance = let(maximum(4e-16 * step.end_time / step.h, 1e-15))
        margins, least = self.first.kept(), let(tolerance / 2)
        low, reach, count, overshot = let(0.0), let(1.0), let(0.0), let(False)
        with while_(where(flipped > 0, high - low > tolerance, low < 1)):
            curvature = abs(horner(bends, 2 * low - 1)) + twist * reach
            safe = -margins.map(_minus_safe_advance, horner(slopes, 2 * low - 1), curvature).largest()
            advance = let(maximum(minimum(0.999 * safe, reach), least))
            halve = (flipped > 0) & (overshot | ~(low + advance < high))
            trial = let(where(halve, (low + high) / 2, minimum(low + advance, 1)))
            found, there = self._at(step, trial)
            past = found > 0
            # A margin that only grazes zero would hold the search up for ever.
            hurry = count > where(least < NEGLIGIBLE, 16, 200)
            assign(
                margins.becomes(margins.map(lambda old, new: where(past, old, new), there))
                | {low: where(past, low, trial), high: where(past, trial, high)}
                | {flipped: where(past, found, flipped), overshot: past, count: count + 1}
                | {least: where(hurry, 2 * least, least), reach: minimum(8 * advance, 1)}
            )

    def pile_up(self, step: Step, crossed: Expr) -> Expr:
        """Count the crossings in a row that get nowhere, and return whether there are too many.

        One gets nowhere if it takes next to no time, or if its margin only undoes the last overshoot,
        as that of a sliding switch does. So does a quick one whose margin has all but ceased to swing, as
        when a relay closes in on its set point and switches ever faster.
        """
        idle, self.is_stuck = let(0.0), let(False)
        with if_(crossed > 0):
            middle, end = (self._at(step, step.taken * part)[1] for part in (0.5, 1))
            slides = middle.map(
                lambda mid, last, size: (
                    (last <= 0) & (last < mid) & (mid <= 4 * self.overshoot + 1e-14 * size)
                ),
                end,
                self.sizes,
            )
            at_once = step.taken * step.h < 1e-12 * maximum(step.start, step.h)
            is_quick = step.taken * step.h < 1e-6 * step.start
            swing = abs(self.first).map(maximum, abs(middle)).kept()
            has_faded = end.map(
                lambda last, now, widest: (last <= 0) & (now < 1e-9 * widest), swing, self.widest
            )
            self.widest.assign(self.widest.map(lambda old, new: where(new > old, new, old), swing))
            overshoot = end.map(lambda last: where((last < 0) & (last > -np.inf), -last, 0)).largest()
            assign({self.is_stuck: at_once | (slides.total() > 0)})
            is_idle = self.is_stuck | (is_quick & (has_faded.total() > 0))
            assign({idle: where(is_idle, self.idle + 1, 0), self.overshoot: overshoot})
        assign({self.idle: idle})
        return self.idle > 200 + 4 * self.system.switches.size


def _minus_safe_advance(margin: Expr, slope: Expr, curvature: Expr) -> Expr:
    """Minus the first root of margin + slope s - curvature s² / 2."""
    margin = maximum(margin, 0)
    root = apply("sqrt", slope * slope + 2 * curvature * margin)
    advance = where(slope >= 0, slope + root, 2 * margin) / where(slope >= 0, curvature, root - slope)
    return -where(advance < 2, advance, constant(2))
