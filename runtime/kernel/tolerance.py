"""The error that a step may leave in each state. Unless `atol` is given, it needs no knowledge of units."""

from collections.abc import Mapping

import numpy as np

from ...compiler.arithmetic import is_elementwise, is_finite, maximum, minimum, where
from ...compiler.expr import Expr, Role, Variable, constant, dependents
from ...compiler.movement import broadcast_to
from ...compiler.program import assign, if_, let
from ...compiler.rounding import EPSILON
from ...graph.rules import Kind
from ...solvers import Vector
from . import floors
from .decay import Decay
from .floors import FIELD, ROUNDINGS, Births, Noise, Standing
from .occasionally import Occasionally
from .step import Step
from .system import System

# A state on an offset, such as kelvins, counts as no larger than this many times its range so far,
# and as no smaller than this share of its size.
RANGES, LEAST_RANGE = 10, 1e-6
# Below these shares of its peak, a state that fades, or that runs out, no longer counts by its own size.
FADED, RUN_OUT = 1e-9, 1e-3
# A state that is waking is held to `rtol` of this share of what others could bring it to.
WAKING = 1e-3
# Smooth motion errs at every step, but a corner only once. So one of many may err this many times more.
AT_A_CORNER = 30


class Tolerance:
    """atol + rtol |x|, with the `atol` that the user gave."""

    def __init__(self, system: System) -> None:
        self.system = system
        # What to assign once an attempt is accepted, and once it is rejected.
        self.on_acceptance: dict[Variable, Expr] = {}
        self.on_rejection: dict[Variable, Expr] = {}
        # Below this, a state is whatever the solver has left of it.
        self.negligible = system.x.map(lambda _: system.atol)

    def forget(self) -> None:
        """The host has changed something, so the past is no guide."""

    def note_rejection(self, step: Step) -> None:
        assign(self.on_rejection)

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
        return shares, error.map(lambda e: where(abs(e) > self.system.atol, e, 0))


class OwnTolerance(Tolerance):
    """Each state is held to `rtol` of its own size. Where no step could meet that, it has a floor."""

    def __init__(self, system: System, decays: Mapping[Variable, Decay]) -> None:
        super().__init__(system)
        self.low, self.high = (system.x.variables(name, Role.STATE) for name in ("lowest", "highest"))
        self.peak = self.high.map(maximum, -self.low)
        self.kinds = set(decays.values())
        fades, self.is_alone, self.runs_out = (
            system.gathered([broadcast_to(constant(decays[s] is kind), s.shape) for s in system.states])
            for kind in (Decay.FADES, Decay.ALONE, Decay.RUNS_OUT)
        )
        self.has_died_out = Variable("has died out", (), bool, Role.STATE)
        is_let_go = fades.map(lambda fades, alone: fades | (alone & self.has_died_out), self.is_alone)
        # The far cells of a column may never hold anything, so cells that run out share their array's peak.
        columns = (
            len(system.apart) if _mixes(system, [s for s in decays if decays[s] is Decay.RUNS_OUT]) else 0
        )
        shared = Vector(peak.max() if i < columns else peak for i, peak in enumerate(self.peak))
        self.least_size = self.runs_out.map(
            where, shared * RUN_OUT, is_let_go.map(where, self.peak * FADED, 0)
        )
        self.looks = Occasionally("steps until a look at the whole")
        self.needs_floors = Variable("needs floors", (), bool, Role.STATE)
        self.noise, self.births = Noise(system), Births()
        self.negligible += self.least_size * system.rtol + self.noise.level

    def forget(self) -> None:
        x = self.system.gathered(self.system.states)
        assign(
            self.low.becomes(x)
            | self.high.becomes(x)
            | dict.fromkeys([*self.noise.level, self.has_died_out], 0)
        )

    def allowed(self, x: Vector, end: Vector) -> Vector:
        size, (low, high) = _larger(x, end), self._range(x, end)
        judged_by = size.map(minimum, ((high - low) * RANGES).map(maximum, size * LEAST_RANGE))
        judged_by += (self.least_size - size).map(maximum, 0)
        return judged_by * self.system.rtol + (size * (ROUNDINGS * EPSILON) + self.system.atol)

    def units(self, x: Vector, end: Vector) -> Vector:
        """Beside their own sizes, the states ahead of a wave would look like the fastest of all."""
        return self.allowed(x, end) * end.map(floors.dilution, self.peak.map(maximum, abs(x)))

    def absolute(self, x: Vector, slope: Vector, h: Expr) -> Vector:
        """A state at 0 can only be judged by the smallest state that has moved."""
        system, sizes = self.system, abs(x).map(maximum, abs(slope) * h).kept()
        least = -sizes.map(lambda size: where(size > 0, -size, -np.inf)).largest()
        unit = let(where(least < np.inf, least, 1e-6))
        own = sizes.map(lambda size: where(size > 0, size * 1e-9, unit * WAKING))
        judged_by = own + self.least_size
        return judged_by * system.rtol + self.noise.lasting_floor(x, slope) + system.atol

    def _range(self, x: Vector, end: Vector) -> tuple[Vector, Vector]:
        return self.low.map(minimum, x.map(minimum, end)), self.high.map(maximum, x.map(maximum, end))

    def judge(self, step: Step, error: Vector, standing: Standing) -> tuple[Vector, Vector]:
        x, end, counted, error = step.x, step.proposal.end, error.kept(), abs(error).kept()
        allowed = self.allowed(x, end).kept()
        shares = (error / allowed + end * 0).kept()
        has_floors, has_noise, is_lenient, only_newborn_fail = (let(False) for _ in range(4))
        noise = (x * 0).kept()
        # Floors cost more than a step's own arithmetic, and most steps pass without them.
        with if_(self.needs_floors | self.system.follows_wave | (shares.largest() > 1)):
            is_newborn, size = floors.starts_from_nothing(step).kept(), _larger(x, end).kept()
            floor = self.noise.floor(step, size, standing)
            floor = (floor + self._while_waking(step, allowed, is_newborn, standing)).kept()
            noise.assign(self.noise.found)
            strict = (error / (allowed + floor)).kept()
            leniency = self.births.leniency(step, is_newborn, standing).kept()
            floor = (floor + allowed * leniency).kept()
            counted.assign(counted.map(lambda e, f: where(abs(e) <= f, 0, e), floor))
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
        levels = self.noise.level.becomes(self.noise.level.map(maximum, noise))
        self.on_acceptance = levels | {
            **self.low.becomes(low),
            **self.high.becomes(high),
            **self.noise.next_wait(has_noise, is_rejected=False),
            **self.births.on_acceptance(step, is_lenient),
            self.needs_floors: has_floors,
            **self._look_at_the_whole(abs(end), shares, standing),
        }
        self.on_rejection = levels | {
            **self.noise.next_wait(has_noise, is_rejected=True),
            **self.births.on_rejection(step, only_newborn_fail),
            self.needs_floors: constant(True),
        }
        return shares.map(_among_corners, standing.is_rough).kept(), counted

    def _look_at_the_whole(self, size: Vector, shares: Vector, standing: Standing) -> dict[Variable, Expr]:
        """Whether the far edge of a wave limits the step, and whether loops that are alone have died out."""
        system, follows_wave, has_died_out = self.system, let(False), let(False)
        with if_(self.looks.is_due):
            # An implicit step hardly feels such an edge, and is needed for as long as there is one.
            felt = shares.map(lambda share: where(system.has_solver, 1, share))
            assign(
                {
                    follows_wave: (felt.map(_ahead_of_wave, size, self.peak).largest() > 0.05)
                    & ~standing.is_rough
                }
            )
            if Decay.ALONE in self.kinds:
                alive = self.is_alone.map(lambda alone, x, peak: alone & (x > FADED * peak), size, self.peak)
                assign({has_died_out: (alive.total() == 0) & system.is_last_stretch})
        changes: dict[Variable, Expr] = {system.follows_wave: follows_wave, self.has_died_out: has_died_out}
        return changes | self.looks.after(follows_wave | has_died_out)

    def note_rejection(self, step: Step) -> None:
        """A state that can run out needs a floor before it has a peak. Its inflow shows its size."""

        def sized(high: Expr, peak: Expr, runs_out: Expr, rate: Expr) -> Expr:
            return where(runs_out & (peak == 0) & is_finite(rate), abs(rate) * (step.h * WAKING), high)

        if Decay.RUNS_OUT in self.kinds:
            rates = self.system.derivative(step.end_time, step.x)
            self.high.assign(self.high.map(sized, self.peak, self.runs_out, rates))
        super().note_rejection(step)

    def _while_waking(self, step: Step, allowed: Vector, is_newborn: Vector, standing: Standing) -> Vector:
        """Only large systems have this floor. A small one follows its waves from their very start."""
        x, end, rises = step.x, step.proposal.end, floors.is_rising(step)
        if x.size < FIELD:
            return x.map(lambda _: constant(0))

        def inherits(error: Expr, peak: Expr, gained: Expr) -> Expr:
            # In a high-order filter, errors grow on their way, so a state that is not tiny inherits much.
            return where(error > peak, error, minimum(error, gained))

        gained = allowed * rises.map(floors.gain, is_newborn, end, self.peak.map(maximum, abs(x)))
        floor = floors.inherited(self.system, step, allowed).map(inherits, self.peak, gained)
        # No step resolves the moment at which a rectifier wakes, and in a network they wake all the time.
        wakes = rises.map(lambda up, new: up & new & (standing.coarseness == np.inf), is_newborn)
        return floor + wakes.map(where, self._largest_in_array(end) * (WAKING * self.system.rtol), 0)

    def _largest_in_array(self, x: Vector) -> Vector:
        """Or 0, for the states of a small one."""
        apart = len(self.system.apart)
        return Vector(abs(p).max() if p.size >= FIELD and i < apart else constant(0) for i, p in enumerate(x))


def _mixes(system: System, states: list[Variable]) -> bool:
    """Whether the elements of these states read each other, unlike copies."""
    rates = [rule.value for rule in system.model.of(Kind.DERIVATIVE)]
    return any(expr.args and not is_elementwise(expr) for expr in dependents(rates, states))


def _larger(x: Vector, end: Vector) -> Vector:
    return abs(x).map(maximum, abs(end))


def _ahead_of_wave(shares: Expr, size: Expr, peak: Expr) -> Expr:
    is_ahead = (size > peak) & (size < 1e-9 * size.max())
    return where(is_ahead, shares, 0) if size.size >= FIELD else constant(0)


def _among_corners(shares: Expr, is_rough: Expr) -> Expr:
    """In a large array that passes many corners, it is the typical error that has to meet the tolerance."""
    if shares.size < FIELD:
        return shares
    typical = np.sqrt((shares * shares).mean())
    return where(is_rough, minimum(shares, maximum(shares / AT_A_CORNER, typical)), shares)
