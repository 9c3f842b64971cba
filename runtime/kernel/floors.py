"""Floors under a state's tolerance, for when its error stays large beside its size however short the step.

Each is worked out for one attempt at a step. What it has learnt takes effect only once that attempt is
accepted or rejected, since one that the recorder has no room for is made again.
"""

from typing import NamedTuple

import numpy as np

from ...compiler.arithmetic import is_elementwise, minimum, where
from ...compiler.derivative import or_zero, tangents
from ...compiler.expr import Expr, Role, Variable, constant, walk
from ...compiler.program import assign, if_, let, while_
from ...compiler.rounding import EPSILON
from ...graph.rules import Kind
from ...solvers import Vector
from ...solvers.vector import combination
from .step import Step
from .system import System

# A state that is far below a size that it is judged by is held to `rtol` of this share of that size.
SHARE = 1e-3
# A bound on rounding is multiplied by this. A state within `ONLY_NOISE` times the result is only noise.
ROUNDINGS, ONLY_NOISE = 8, 100
# Noise is followed through this many states, and looked for once in this many rejections.
MOST_NOISY_LINKS, REJECTIONS_BETWEEN_LOOKS = 4, 8
# A state that grows by this factor in one step, with no speed of its own at first, starts from nothing.
BIRTH = 1e6
# Its error is excused in steps that are this share of what the other states and the operations allow.
BIRTH_STEP, BIRTH_COARSENESS = 0.01, 0.05
# An array of this many elements is taken to be in one unit.
FIELD = 32
# The states of different blocks are taken to be in units that differ by less than this.
UNITS_APART = 1e30


class Standing(NamedTuple):
    """How an attempt fares with whatever else limits a step."""

    passes: Expr
    # Its length, as a share of what its nonlinear operations allow.
    coarseness: Expr
    is_shortest: Expr
    # Whether it passes corners, of so many that steps do not aim at them.
    is_rough: Expr


def starts_from_nothing(step: Step) -> Vector:
    def is_newborn(end: Expr, start: Expr, change: Expr) -> Expr:
        return (abs(start) * BIRTH <= abs(end)) & (abs(change) <= abs(start))

    return step.proposal.end.map(is_newborn, step.x, step.slope * step.h)


class Noise:
    """What rounding in its rate adds to a state. One that is only that passes it on to those that read it."""

    def __init__(self, system: System) -> None:
        self.system, self.wait = system, Variable("rejections until noise is sought", role=Role.STATE)

    def floor(self, step: Step, size: Vector) -> Vector:
        """It costs as much as several stages, and seldom matters, so it is 0 until rejections call for it."""
        system, floor, self.matters = self.system, (size * 0).kept(), let(False)
        with if_(self.wait <= 0):
            noise, links, spreads = floor.kept(), let(0.0), let(True)
            with while_(spreads & (links < MOST_NOISY_LINKS)):
                floor.assign(system.damped(system.rounding(step.start, step.x, noise) * (step.h * ROUNDINGS)))
                found = size.map(lambda s, f: where(s <= ONLY_NOISE * f, s, 0), floor).kept()
                assign(noise.becomes(found) | {links: links + 1, spreads: (found - noise).largest() > 0})
            assign({self.matters: is_telling(floor, size * system.rtol)})
        return floor

    def next_wait(self, matters: Expr, *, is_rejected: bool) -> dict[Variable, Expr]:
        later = where(self.wait <= 0, REJECTIONS_BETWEEN_LOOKS, self.wait - is_rejected)
        return {self.wait: where(matters, 0, later)}


def is_telling(floor: Vector, tolerance: Vector) -> Expr:
    """Whether a floor adds much to the tolerance of any state that is not 0."""
    return floor.map(lambda f, t: (f > 0.1 * t) & (t > 0), tolerance).total() > 0


class Births:
    """A state that starts from nothing, as far down a chain, grows as a high power of time.

    So its relative error is the same in any step. But one that is far shorter than all else calls for leaves
    an error that is tiny beside what the state is about to become.
    """

    def __init__(self) -> None:
        # The longest such step, or 0, and the time by which the birth must have begun.
        self.length, self.until = (Variable(n, role=Role.STATE) for n in ("birth step", "birth until"))

    def leniency(self, step: Step, is_newborn: Vector, standing: Standing) -> Vector:
        """How many times its tolerance each state gains, by how fast it grows."""
        end, curve = step.proposal.end, step.proposal.curve or []
        end_rate = combination(range(1, len(curve) + 1), curve)
        is_short = (step.h <= self.length) & (standing.coarseness < BIRTH_COARSENESS)

        def gain(is_newborn: Expr, start: Expr, end: Expr, end_rate: Expr) -> Expr:
            # An unstable step also makes states grow, but it leaves some with a rate that points back.
            is_rising = (np.sign(end) * end_rate >= 0) & is_short
            growth = where(is_newborn, BIRTH**6, minimum(abs(end / start), BIRTH**6))
            return where((is_rising | (is_newborn & standing.is_shortest)) & (growth > 1), growth**8 - 1, 0)

        return is_newborn.map(gain, step.x, end, end_rate)

    def on_rejection(self, step: Step, only_newborn_fail: Expr) -> dict[Variable, Expr]:
        begins = only_newborn_fail & (self.length == 0)
        return {
            self.length: where(begins, step.h * BIRTH_STEP, self.length),
            self.until: where(begins, step.end_time, self.until),
        }

    def on_acceptance(self, step: Step, was_lenient: Expr) -> dict[Variable, Expr]:
        return {self.length: where(was_lenient | (step.end_time < self.until), self.length, 0)}


def field_sizes(system: System, x: Vector, end: Vector) -> Vector:
    """For each element of a large array, the size of the largest. Ahead of a wave, there is no other guide.

    It is 0 for elements that would grow by themselves, since their errors would grow with them.
    """
    rates, sizes = {rule.target: rule.value for rule in system.model.of(Kind.DERIVATIVE)}, []
    for i, piece in enumerate(end):
        if piece.size < FIELD:
            sizes.append(constant(0))
        elif i == len(system.apart):
            sizes.append(abs(piece).max() / UNITS_APART)
        else:
            slope = _own_slope(system.switches.in_step(rates[system.apart[i]]), system.apart[i])
            sizes.append(where(system.function([slope])(system.model.now, x)[0] > 0, 0, abs(piece).max()))
    return Vector(sizes).kept()


def _own_slope(rate: Expr, state: Variable) -> Expr:
    """The Jacobian's diagonal, but for what passes through sums, shifts and products of arrays."""
    mixing = {expr: constant(0) for expr in walk([rate]) if expr.args and not is_elementwise(expr)}
    return or_zero(tangents([rate], mixing | {state: constant(1)})[0], rate)


def lost_in_time(step: Step) -> Vector:
    """Time is rounded too. That tells only where a state runs out in a finite time, as a tank does."""
    return abs(step.slope) * (step.start * ROUNDINGS * EPSILON)
