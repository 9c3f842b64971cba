"""Taking steps, of fixed length or of one that adapts."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...compiler.arithmetic import maximum, minimum, where
from ...compiler.expr import Expr, Role, Variable, as_expr, constant, is_constant
from ...compiler.movement import take_rows
from ...compiler.program import assign, if_, let
from ...graph.primitives import ROUNDING, is_due
from ...solvers import Proposal, Stepper, Vector
from ...solvers.control import UNDERFLOW, first_step, step_factor
from ...solvers.stepper import proposed
from .corners import OVERSHOOT
from .crossings import Crossings
from .delays import Delays
from .differences import Differences
from .events import pile_up
from .faults import COLLAPSED, Faults
from .floors import Standing
from .resolution import Resolution
from .step import Step
from .system import System
from .tolerance import OwnTolerance

DIVERGED = "the solver's Newton iteration failed at t = {t}"
# A step that could not be this many times longer is strained.
STRAINED = 2.25
# A step that is this share of the time is no longer held to fits, since none can follow a jump or a pole.
SHORTEST = 1e-12
# A run has stalled if so many attempts that resolve nothing, or cannot move the time, add less than this
# share to it. An upswing needs far fewer to reach its reset, even from 1 to overflow.
MOST_STALLS, LEAST_PROGRESS = 20_000, 1e-7


def _counter(name: str) -> Variable:
    return Variable(name, role=Role.STATE)


def bring_forward(instant: Variable, time: Expr) -> None:
    """Move `instant` to `time` if that is earlier by more than rounding.

    It seldom is, so a branch lets the processor go on with the step while it still works out `time`.
    """
    if not is_constant(time, np.inf):
        with if_(~is_due(instant, time)):
            assign({instant: time})


class Stepping:
    def __init__(self, stepper: Stepper, system: System, delays: Delays, faults: Faults) -> None:
        self.stepper, self.system, self.delays, self.faults = stepper, system, delays, faults
        self.now = system.model.now
        self.counts = {name: _counter(name) for name in ("steps", "rejections", "crossings")}
        self.tallies: list[Any] = list(self.counts.values())
        # Each state's errors, summed over the steps. The largest belongs to the state that limited them.
        self.strain = system.x.variables("strain", Role.STATE)
        # What to assign when something other than the solver has changed the state or the equations.
        self.on_disturbance: dict[Variable, bool] = {}

    def forget(self) -> None:
        """The host has changed something, so the sizes of the past are no guide."""

    def _propose(self, x: Vector, slope: Vector, h: Expr) -> Proposal:
        if not x.pieces:
            return Proposal(x, x, [x])
        return proposed(self.stepper, self.system, self.now, x, slope, h)

    def _give_up(self, condition: Expr, code: int, x: Vector, slope: Vector) -> None:
        """Note a fault, and put all the strain on the state that changes fastest for its size."""
        with if_(condition & self.faults.none):
            haste = abs(slope) / (abs(x) * self.system.rtol + self.system.atol)
            assign(self.strain.becomes(haste) | {self.faults.code: code})

    def _arrive(self, step: Step) -> dict[Variable, Expr]:
        time, x = step.at(step.taken)
        states = dict(zip(self.system.states, self.system.scattered(x), strict=True))
        return states | {self.now: time, self.counts["steps"]: self.counts["steps"] + 1}


class FixedStepping(Stepping):
    """Every step ends at the next instant."""

    def __init__(self, stepper: Stepper, system: System, delays: Delays, faults: Faults, dt: Expr) -> None:
        super().__init__(stepper, system, delays, faults)
        self.dt = dt

    @contextmanager
    def step(self, goal: Expr) -> Iterator[Step]:
        goal = let(goal)
        bring_forward(
            goal, self.now + self.delays.longest_step(self.dt) if self.delays.lines else constant(np.inf)
        )
        # A whole step is exactly dt, whatever the rounding of its two ends.
        h = let(where(abs(goal - self.now - self.dt) <= goal * ROUNDING, self.dt, goal - self.now))
        self.system.switches.hold()
        x = self.system.present()
        slope = self.system.derivative(self.now, x)
        step = Step(self.now, h, goal, x, slope, self._propose(x, slope, h))
        if step.proposal.converged is not True:
            self._give_up(~as_expr(step.proposal.converged), self.faults.number(DIVERGED), x, slope)
        self.delays.sample(self.system, step)
        yield step

    def take(self, step: Step) -> None:
        assign(self._arrive(step))


class AdaptiveStepping(Stepping):
    """Each pass makes one attempt, so that lanes with different steps can run side by side.

    `span` is the length of the whole run, and `max_step` the user's limit or else infinite.
    """

    def __init__(
        self,
        stepper: Stepper,
        system: System,
        delays: Delays,
        faults: Faults,
        resolution: Resolution,
        span: Expr,
        max_step: Expr,
    ) -> None:
        super().__init__(stepper, system, delays, faults)
        self.span, self.crossings = span, Crossings(system) if system.switches.held else None
        self.resolution, self.next_h = resolution, _counter("next step")
        self.differences = Differences(system) if isinstance(system.tolerance, OwnTolerance) else None
        # The length to which a corner has cut the next attempt, or 0.
        self.cut = _counter("cut step")
        self.stalls, self.stalled_at = _counter("stalled attempts"), _counter("stalled at")
        self.slope = system.x.variables("slope", Role.STATE)
        self.knows_slope, self.is_unbroken, self.was_rejected = (
            Variable(name, (), bool, Role.STATE) for name in ("knows slope", "is unbroken", "was rejected")
        )
        self.on_disturbance = {self.knows_slope: False, self.is_unbroken: False}
        self.tallies.extend(self.strain)
        self.longest = minimum(max_step, delays.longest_step(span * 1e-4))

    @contextmanager
    def step(self, goal: Expr) -> Iterator[Step]:
        """The body runs only if the attempt is accepted."""
        system, now = self.system, self.now
        system.switches.hold()
        x = system.present()
        with if_(~self.knows_slope):
            assign(self.slope.becomes(system.derivative(now, x)) | {self.knows_slope: True})
        with if_(self.next_h == 0):
            assign({self.next_h: first_step(system, x, self.slope, self.span)})
        assign(
            {system.goal: goal, system.longest: self.longest, system.is_unbroken: self.is_unbroken}
            | {system.has_solver: False},
            fresh=True,
        )
        # Stretching a little saves a sliver of a step before the goal.
        longest = where(self.cut > 0, minimum(self.cut, system.longest), system.longest)
        lands = now + minimum(1.05 * self.next_h, longest) >= system.goal * (1 - ROUNDING)
        h: Expr = let(where(lands, system.goal - now, minimum(self.next_h, longest)))
        proposal = self._propose(x, self.slope, h)
        if proposal.length is not None:
            h = proposal.length
        lands = let(now + h >= system.goal * (1 - ROUNDING))
        step = Step(now, h, let(where(lands, system.goal, now + h)), x, self.slope, proposal)

        error, aim = self._judge(step)
        self.factor = let(step_factor(error, self.stepper.error_order or 1))
        is_accepted = let((error <= 1) & (aim == 1))
        with if_(is_accepted):
            self.crossed = constant(0, int)
            if self.crossings:
                step.taken, self.crossed = self.crossings.locate(step)
            step.ends_in_break = lands | (self.crossed > 0)
            yield step
        with if_(~is_accepted):
            self._reject(step, aim)
        self._give_up(self._has_collapsed(step), COLLAPSED, x, self.slope)

    def forget(self) -> None:
        self.system.tolerance.forget()
        assign(dict.fromkeys([*self.delays.peaks, *(self.differences.peaks if self.differences else ())], 0))

    def _has_collapsed(self, step: Step) -> Expr:
        """A step that is too short to move the time can still take the states on, as far as a crossing."""
        has_moved = self.now > self.stalled_at * (1 + LEAST_PROGRESS)
        is_stalled = self.is_unresolved | (step.h < self.now * 2 * ROUNDING)
        stalls, since = (
            where(has_moved, 0, self.stalls + is_stalled),
            where(has_moved, self.now, self.stalled_at),
        )
        assign({self.stalls: stalls, self.stalled_at: since})
        least = UNDERFLOW if self.crossings else maximum(self.now * 2 * ROUNDING, UNDERFLOW)
        return (self.next_h < least) | (self.stalls > MOST_STALLS + 4 * self.system.switches.size)

    def _judge(self, step: Step) -> tuple[Expr, Expr]:
        """The error as a share of what is allowed, and the fraction at which corners should end the step."""
        proposal, order = step.proposal, (self.stepper.error_order or 1) + 1
        assert proposal.error is not None
        is_shortest = let(step.h <= SHORTEST * maximum(step.start, 1e-7 * self.span))
        too_long, corners = self.resolution.survey(step.at)
        self.corners = corners
        self.is_unresolved = let(is_shortest & ((too_long > 1) | (minimum(corners.most, corners.first) < 1)))
        too_long = let(where(is_shortest, 0, too_long))
        misfit = too_long**order
        self.delays.sample(self.system, step)
        if self.delays.lines:
            misfit = maximum(misfit, self.delays.error(self.system, step))
        if self.crossings:
            misfit = maximum(misfit, self.crossings.survey(step))
        misfit = let(where(is_shortest, 0 * misfit, misfit))
        # A state that starts from nothing at a corner does not grow as a power of time.
        coarseness = where((corners.most == 1) & (corners.first == 1) & ~corners.is_rough, too_long, np.inf)
        self.errors, counted = self.system.tolerance.judge(
            step,
            proposal.error,
            Standing((coarseness <= 1) & (misfit <= 1), coarseness, is_shortest, corners.is_rough),
        )
        if self.crossings:
            misfit = maximum(misfit, where(is_shortest, 0, self.crossings.creep(step, counted)))
        if self.differences:
            misfit = maximum(misfit, where(is_shortest, 0, self.differences.error(step, counted)))
        error = let(where(proposal.converged, maximum(self.errors.largest(), misfit), np.inf))
        # If even so small an overshoot is too much, the next attempt stays short of the corner.
        is_there = corners.first > 1 - 3 * OVERSHOOT
        beside = corners.first * where(is_there, 1 - OVERSHOOT, 1 + OVERSHOOT)
        at_corner = where((corners.first == 1) | (is_there & (error <= 1)), 1, beside)
        aim = minimum(corners.most, at_corner)
        # The samples of a step that is far too long say nothing of its corners.
        return error, let(where(is_shortest | (too_long > 1) | ~(error < np.inf), 1, aim))

    def _reject(self, step: Step, aim: Expr) -> None:
        """A corner says nothing against the length that was planned."""
        cut, next_h = (
            where(aim < 1, maximum(step.h * aim, step.start * (SHORTEST / 2)), 0),
            where(aim < 1, self.next_h, step.h * self.factor),
        )
        rejections = self.counts["rejections"]
        changes = {self.next_h: next_h, self.cut: cut, self.was_rejected: True, rejections: rejections + 1}
        assign(changes)
        self.system.tolerance.note_rejection(step)

    def take(self, step: Step) -> None:
        proposal, crossed = step.proposal, self.crossed > 0
        factor = where(self.was_rejected, minimum(self.factor, 1), self.factor)
        # A step that was cut short says nothing against the length that was planned.
        next_h = where(
            (step.h < self.next_h) & (factor >= 1), maximum(self.next_h, step.h * factor), step.h * factor
        )
        if self.crossings:
            messages = (pile_up(switch.origin) for switch in self.system.switches.held)
            codes = constant([0, *map(self.faults.number, messages)], int)
            self.faults.note(self.crossings.pile_up(step, self.crossed), take_rows(codes, self.crossed))
            # The interpolant is less accurate than the end, which tells if only slivers of steps are kept.
            in_proportion = step.h * maximum(4 * step.taken, 0.25)
            longest = where(self.crossings.is_stuck, maximum(step.h, self.next_h), in_proportion)
            next_h = where(crossed, minimum(next_h, longest), next_h)
        unbroken = ~step.ends_in_break
        changes: dict[Variable, Expr | bool] = {
            self.next_h: next_h,
            self.cut: constant(0),
            self.was_rejected: False,
            self.is_unbroken: unbroken,
            self.knows_slope: unbroken & proposal.has_end_slope if proposal.end_slope else False,
            self.counts["crossings"]: self.counts["crossings"] + crossed,
            **self.strain.becomes(self.strain + self.errors),
            **self.slope.becomes(proposal.end_slope or self.slope),
            **proposal.on_acceptance,
            **self.corners.on_acceptance,
            **self.system.tolerance.on_acceptance,
            **self.delays.on_acceptance,
            **(self.differences.on_acceptance if self.differences else {}),
            self.system.was_strained: self.was_rejected | (self.factor < STRAINED),
        }
        assign(self._arrive(step) | changes)
