"""The error that a step may leave in each state. Unless `atol` is given, it needs no knowledge of units."""

from collections.abc import Collection

import numpy as np

from ...compiler.arithmetic import maximum, minimum, where
from ...compiler.expr import Expr, Role, Variable, constant
from ...compiler.movement import broadcast_to
from ...compiler.program import assign, if_, let
from ...compiler.rounding import EPSILON
from ...solvers import Vector
from . import floors
from .floors import FIELD, ROUNDINGS, SHARE, Births, Noise, Standing
from .step import Step
from .system import System

# A state on an offset, such as kelvins, counts as no larger than this many times its range so far.
RANGES = 10
# Smooth motion errs at every step, but a corner only once. So one of many may err this many times more.
AT_A_CORNER = 30


class Tolerance:
    """atol + rtol |x|, with the `atol` that the user gave."""

    def __init__(self, system: System) -> None:
        self.system = system
        # What to assign once an attempt is accepted, and once it is rejected.
        self.on_acceptance: dict[Variable, Expr] = {}
        self.on_rejection: dict[Variable, Expr] = {}

    def forget(self) -> None:
        """The host has changed something, so the past is no guide."""

    def allowed(self, x: Vector, end: Vector) -> Vector:
        return _larger(x, end) * self.system.rtol + self.system.atol

    def units(self, x: Vector, end: Vector) -> Vector:
        return self.allowed(x, end)

    def absolute(self, x: Vector, slope: Vector, h: Expr) -> Vector:
        """For a solver that takes one `atol` for each state, and keeps it."""
        return x * 0 + self.system.atol

    def judge(self, step: Step, error: Vector, standing: Standing) -> tuple[Vector, Vector]:
        """Each state's error as a share of what it is allowed, and the errors that no floor excuses.

        An end that is not finite gives NaN.
        """
        end = step.proposal.end
        shares = (abs(error) / self.allowed(step.x, end) + end * 0).kept()
        return shares, (abs(error) - self.system.atol).map(maximum, 0)


class OwnTolerance(Tolerance):
    """Each state is held to `rtol` of its own size. Where no step could meet that, it has a floor."""

    def __init__(self, system: System, forgettable: Collection[Variable]) -> None:
        super().__init__(system)
        self.low, self.high = (system.x.variables(name, Role.STATE) for name in ("lowest", "highest"))
        self.peak = self.high.map(maximum, -self.low)
        self.is_forgettable = system.gathered(
            [broadcast_to(constant(float(state in forgettable)), state.shape) for state in system.states]
        )
        self.needs_floors = Variable("needs floors", (), bool, Role.STATE)
        self.noise, self.births = Noise(system), Births()

    def forget(self) -> None:
        x = self.system.gathered(self.system.states)
        assign(self.low.becomes(x) | self.high.becomes(x))

    def allowed(self, x: Vector, end: Vector) -> Vector:
        size, (low, high) = _larger(x, end), self._range(x, end)
        covered = ((high - low) * RANGES).map(maximum, size * SHARE**2)
        judged_by = size.map(minimum, covered)
        judged_by += (self.peak * SHARE - size).map(maximum, 0) * self.is_forgettable
        return judged_by * self.system.rtol + (size * (ROUNDINGS * EPSILON) + self.system.atol)

    def units(self, x: Vector, end: Vector) -> Vector:
        """Beside their own sizes, the elements ahead of a wave would look like the fastest of all."""
        units, apart = self.allowed(x, end), len(self.system.apart)
        return Vector(
            u + SHARE * u.max() if u.size >= FIELD and i < apart else u for i, u in enumerate(units)
        )

    def absolute(self, x: Vector, slope: Vector, h: Expr) -> Vector:
        """A state that has never moved can only be judged by the smallest that has."""
        sizes = self.peak.map(maximum, abs(slope) * h).kept()
        least = -sizes.map(lambda size: where(size > 0, -size, -np.inf)).largest()
        unit = let(where(least < np.inf, maximum(least, sizes.largest() * 1e-21), SHARE**2))
        own = sizes * (self.is_forgettable + SHARE**4)
        unit_of = own.map(lambda size: where(size > 0, size, unit)) + floors.field_sizes(self.system, x, x)
        rounding = self.system.rounding(self.system.model.now, x) * (h * ROUNDINGS)
        return unit_of * (SHARE * self.system.rtol) + rounding + self.system.atol

    def _range(self, x: Vector, end: Vector) -> tuple[Vector, Vector]:
        return self.low.map(minimum, x.map(minimum, end)), self.high.map(maximum, x.map(maximum, end))

    def judge(self, step: Step, error: Vector, standing: Standing) -> tuple[Vector, Vector]:
        x, end, error = step.x, step.proposal.end, abs(error).kept()
        allowed = self.allowed(x, end).kept()
        shares, counted = (error / allowed + end * 0).kept(), error.kept()
        has_floors, has_noise, is_lenient, only_newborn_fail = (let(False) for _ in range(4))
        # Floors cost more than a step's own arithmetic, and most steps pass without them.
        with if_(self.needs_floors | (shares.largest() > 1)):
            is_newborn, size = floors.starts_from_nothing(step).kept(), _larger(x, end).kept()
            floor = (self.noise.floor(step, size) + self._floor_from_sizes(step, is_newborn)).kept()
            strict = (error / (allowed + floor)).kept()
            leniency = self.births.leniency(step, is_newborn, standing).kept()
            floor = (floor + allowed * leniency).kept()
            counted.assign(error.map(lambda e, f: where(e <= f, 0, e), floor))
            shares.assign(error / (allowed + floor) + end * 0)
            others_pass = standing.passes & (is_newborn.map(where, 0, strict).largest() <= 1)
            assign(
                {
                    has_floors: floors.is_telling(floor, size * self.system.rtol),
                    has_noise: self.noise.matters,
                    is_lenient: (strict * leniency.map(minimum, 1)).largest() > 0.01,
                    only_newborn_fail: others_pass & (shares.largest() > 1),
                }
            )
        low, high = self._range(x, x)
        self.on_acceptance = {
            **self.low.becomes(low),
            **self.high.becomes(high),
            **self.noise.next_wait(has_noise, is_rejected=False),
            **self.births.on_acceptance(step, is_lenient),
            self.needs_floors: has_floors,
        }
        self.on_rejection = {
            **self.noise.next_wait(has_noise, is_rejected=True),
            **self.births.on_rejection(step, only_newborn_fail),
            self.needs_floors: constant(True),
        }
        return shares.map(_among_corners, standing.is_rough).kept(), counted

    def _floor_from_sizes(self, step: Step, is_newborn: Vector) -> Vector:
        def if_waking(largest: Expr, is_newborn: Expr, low: Expr, high: Expr, peak: Expr) -> Expr:
            return where(is_newborn | ((low <= 0) & (high >= 0) & (peak < SHARE * largest)), largest, 0)

        least = SHARE * self.system.rtol
        sizes = floors.field_sizes(self.system, step.x, step.proposal.end)
        waking = sizes.map(if_waking, is_newborn, self.low, self.high, self.peak)
        return waking * least + floors.lost_in_time(step).map(minimum, self.peak * least)


def _larger(x: Vector, end: Vector) -> Vector:
    return abs(x).map(maximum, abs(end))


def _among_corners(shares: Expr, is_rough: Expr) -> Expr:
    """In a large array that passes many corners, it is the typical error that has to meet the tolerance."""
    if shares.size < FIELD:
        return shares
    typical = np.sqrt((shares * shares).mean())
    return where(is_rough, minimum(shares, maximum(shares / AT_A_CORNER, typical)), shares)
