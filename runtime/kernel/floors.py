"""Floors under a state's tolerance, for when its error stays large beside its size however short the step.

Each is worked out for one attempt at a step. What it has learnt takes effect only once that attempt is
accepted or rejected, since one that the recorder has no room for is made again.
"""

from typing import NamedTuple

import numpy as np

from ...compiler.arithmetic import maximum, where
from ...compiler.expr import Expr, Role, Variable
from ...compiler.program import assign, if_, let, while_
from ...solvers import Vector
from ...solvers.vector import combination
from .step import Step
from .system import System

# A bound on rounding is multiplied by this. A state within `ONLY_NOISE` times the result is only noise.
ROUNDINGS, ONLY_NOISE = 8, 100
# Noise is followed through this many states, and looked for once in this many rejections.
MOST_NOISY_LINKS, BETWEEN_LOOKS = 4, 8
# A state that grows by this factor in one step, with no speed of its own at first, starts from nothing.
BIRTH = 1e6
# Its error is excused in steps that are this share of what the other states and the operations allow.
BIRTH_STEP, BIRTH_COARSENESS = 0.01, 0.05
# With this many states, it would cost too many steps to follow each wave from its very start.
FIELD = 32
# A waking state may err by what it inherits in this many steps.
INHERITING_STEPS = 8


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


def is_rising(step: Step) -> Vector:
    """Whether each state set off gently, and is still moving away from 0.

    An unstable step also makes states grow, but it leaves some with a rate that points back.
    """
    curve = step.proposal.curve or []

    def rises(start: Expr, change: Expr, end: Expr, end_change: Expr) -> Expr:
        return (where(end < 0, -end_change, where(end > 0, end_change, 0)) >= 0) & (
            abs(change) <= 10 * abs(start)
        )

    return step.x.map(
        rises, step.slope * step.h, step.proposal.end, combination(range(1, len(curve) + 1), curve)
    )


def dilution(end: Expr, earlier: Expr) -> Expr:
    """How much a state that grows from the size `earlier` in one step will have grown a dozen steps on."""
    growth = where(abs(end) < BIRTH * earlier, maximum(abs(end) / earlier, 1), BIRTH)
    diluted: Expr = growth**12
    return diluted


def gain(is_excused: Expr, is_newborn: Expr, end: Expr, earlier: Expr) -> Expr:
    """How many times its tolerance a growing state may add to that."""
    return where(is_excused, where(is_newborn, np.inf, dilution(end, earlier) - 1), 0)


class Noise:
    """What rounding in its rate adds to a state. One that is only that passes it on to those that read it."""

    def __init__(self, system: System) -> None:
        self.system, self.wait = system, Variable("rejections until noise is sought", role=Role.STATE)
        # The largest that each state has been while it was only noise.
        self.level = system.x.variables("noise level", Role.STATE)

    def floor(self, step: Step, size: Vector, standing: Standing) -> Vector:
        """It costs as much as several stages, and seldom matters, so it is 0 until rejections call for it."""
        system, floor, self.matters = self.system, (size * 0).kept(), let(False)
        self.found = noise = floor.kept()
        with if_((self.wait <= 0) | standing.is_shortest):
            links, spreads = let(0.0), let(True)
            with while_(spreads & (links < MOST_NOISY_LINKS)):
                floor.assign(system.damped(system.rounding(step.start, step.x, noise) * (step.h * ROUNDINGS)))
                found = size.map(lambda s, f: where(s <= ONLY_NOISE * f, s, 0), floor).kept()
                assign(noise.becomes(found) | {links: links + 1, spreads: (found - noise).largest() > 0})
            assign({self.matters: is_telling(floor, size * system.rtol)})
        return floor

    def lasting_floor(self, x: Vector, slope: Vector) -> Vector:
        """For a solver that keeps its `atol`. LSODA never turns implicit while that is near rounding."""
        system = self.system
        horizon = system.goal * (ROUNDINGS * 1e-3)

        def level(old: Expr, x: Expr, slope: Expr, rounding: Expr) -> Expr:
            is_noise = maximum(abs(x) / horizon, abs(slope)) < ONLY_NOISE * rounding
            return where(is_noise, maximum(old, rounding * horizon), old)

        self.level.assign(self.level.map(level, x, slope, system.rounding(system.model.now, x)))
        return self.level * 1e5

    def next_wait(self, matters: Expr, *, is_rejected: bool) -> dict[Variable, Expr]:
        """Below 0, it counts the attempts for which noise that has mattered is still looked for."""
        later = where(
            self.wait < 0, self.wait + 1, where(self.wait == 0, BETWEEN_LOOKS, self.wait - is_rejected)
        )
        return {self.wait: where(matters, -4 * BETWEEN_LOOKS, later)}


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
        is_short = (step.h <= self.length) & (standing.coarseness < BIRTH_COARSENESS)

        is_excused = is_rising(step).map(
            lambda up, new: (up & is_short) | (new & standing.is_shortest), is_newborn
        )
        return is_excused.map(gain, is_newborn, step.proposal.end, abs(step.x))

    def on_rejection(self, step: Step, only_newborn_fail: Expr) -> dict[Variable, Expr]:
        begins = only_newborn_fail & (self.length == 0)
        return {
            self.length: where(begins, step.h * BIRTH_STEP, self.length),
            self.until: where(begins, step.end_time, self.until),
        }

    def on_acceptance(self, step: Step, was_lenient: Expr) -> dict[Variable, Expr]:
        return {self.length: where(was_lenient | (step.end_time < self.until), self.length, 0)}


def inherited(system: System, step: Step, allowed: Vector) -> Vector:
    """What the errors of others bring a state to within a few implicit steps.

    Such a step spreads its errors over the whole system at once, far beyond the solution.
    """
    floor = (allowed * 0).kept()
    if system.latest_solver:
        with if_(system.has_solver):
            shift = let(1 / (INHERITING_STEPS * step.h))
            spread = abs(system.jacobian.solver(step.start, step.x, shift)(allowed * shift))
            floor.assign(spread.map(lambda error: where(error < np.inf, error, 0)))
    return floor
