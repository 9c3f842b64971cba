"""What a solver has to provide: a proposal for one step. Everything else is shared."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from ..compiler.expr import Expr, Variable
from ..errors import DiagramError
from .vector import Vector

if TYPE_CHECKING:
    from .external import HostSystem


class Tolerance(Protocol):
    def units(self, x: Vector, end: Vector) -> Vector:
        """About the error that each state may have after a step from x to `end`, so that states compare."""

    def absolute(self, x: Vector, slope: Vector, h: Expr) -> Vector:
        """An `atol` for each state, for a solver that has its own control and starts from x."""


class System(Protocol):
    """dx/dt = f(t, x), with switches and sampled outputs held. Its methods return traced values."""

    rtol: Variable
    # Next to nothing, unless the user gave it.
    atol: Variable
    # The next instant, the longest step allowed, and whether f is the same as in the last step.
    goal: Variable
    longest: Variable
    is_unbroken: Variable
    # Whether the last step was about as long as it could be, and whether that was for the far edge of a wave.
    was_strained: Variable
    follows_wave: Variable

    @property
    def tolerance(self) -> Tolerance: ...

    def derivative(self, t: Expr, x: Vector) -> Vector: ...

    def rounding(self, t: Expr, x: Vector) -> Vector:
        """About how much of f is rounding."""

    def time_derivative(self, t: Expr, x: Vector) -> Vector | None:
        """df/dt at fixed x, or None if f does not read t."""

    def jacobian_times(self, t: Expr, x: Vector, v: Vector) -> Vector:
        """df/dx times v, without forming the matrix."""

    def linear_solver(self, t: Expr, x: Vector, shift: Expr) -> Callable[[Vector], Vector]:
        """A function that solves (shift I - df/dx) v = b for v."""

    def solve_cost(self) -> float:
        """About how many evaluations of f it costs to make a linear solver. Infinite if it cannot be made."""

    def on_host(self) -> HostSystem: ...


@dataclass
class Proposal:
    """A step of length h from x.

    The state at a fraction s of the step is x + curve[0] s + curve[1] s² + ... With no curve, it is
    the cubic through both ends and their slopes. A stepper with no `error` takes fixed steps.
    """

    end: Vector
    error: Vector | None = None
    curve: Sequence[Vector] | None = None
    # The derivative at the end, if the stepper has it anyway, and whether it really does.
    end_slope: Vector | None = None
    has_end_slope: Expr | bool = True
    # False where an implicit method found no solution.
    converged: Expr | bool = True
    # For a stepper that took a shorter step than it was asked to.
    length: Expr | None = None
    # The step times an estimate of the fastest rate of decay, for noticing stiffness.
    stiffness: Expr | None = None
    # The stepper's own variables, to assign if the step is accepted.
    on_acceptance: dict[Variable, Any] = field(default_factory=dict)


class Stepper:
    """A one-step method. Its `propose` is traced once, as a block's equations are.

    `order` is that of the method. An adaptive one also has the `error_order` of its estimate, which
    shrinks as h ** (error_order + 1).
    """

    name: str
    order: int
    error_order: int | None = None
    # The order of the curve, where it is not the method's.
    curve_order: int | None = None

    def propose(self, system: System, t: Expr, x: Vector, slope: Vector, h: Expr) -> Proposal:
        """`slope` is the derivative at (t, x)."""
        raise NotImplementedError


def hermite(x: Vector, slope: Vector, end: Vector, end_slope: Vector, h: Expr) -> list[Vector]:
    change, first, last = end - x, slope * h, end_slope * h
    return [first, change * 3 - first * 2 - last, first + last - change * 2]


def proposed(stepper: Stepper, system: System, t: Expr, x: Vector, slope: Vector, h: Expr) -> Proposal:
    """A stepper's proposal, with a curve, and with every part computed once."""
    proposal = stepper.propose(system, t, x, slope, h)
    if not isinstance(proposal, Proposal) or not isinstance(proposal.end, Vector):
        raise DiagramError(f"the solver '{stepper.name}' must return a Proposal whose end is a Vector")
    if stepper.error_order is not None and proposal.error is None:
        raise DiagramError(f"the solver '{stepper.name}' has an error_order, so its Proposal needs an error")
    proposal.end = proposal.end.kept()
    if proposal.curve is None:
        proposal.end_slope = proposal.end_slope or system.derivative(t + h, proposal.end)
        proposal.curve = hermite(x, slope, proposal.end, proposal.end_slope, h)
    proposal.curve = [coefficient.kept() for coefficient in proposal.curve]
    return proposal
