"""One step of a solver, as events, delays and the recorder see it."""

from dataclasses import dataclass, field

from ...compiler.arithmetic import where
from ...compiler.expr import Expr, constant
from ...solvers import Proposal, Vector
from ...solvers.vector import horner


@dataclass
class Step:
    """It runs from `start` for a time `h`, but is taken only as far as the fraction `taken`."""

    start: Expr
    h: Expr
    end_time: Expr
    x: Vector
    slope: Vector
    proposal: Proposal
    taken: Expr = field(default_factory=lambda: constant(1))
    # Whether signals may jump at its end.
    ends_in_break: Expr = field(default_factory=lambda: constant(False))

    def at(self, fraction: Expr | float) -> tuple[Expr, Vector]:
        """The time and state at a fraction of the step. The ends are exact."""
        if not isinstance(fraction, Expr):
            fraction = constant(fraction)
        if fraction is constant(0):
            return self.start, self.x
        inside, whole = horner([self.x, *(self.proposal.curve or [])], fraction), fraction >= 1
        state = self.proposal.end.map(lambda end, between: where(whole, end, between), inside)
        return where(whole, self.end_time, self.start + fraction * self.h), state

    @property
    def stop_time(self) -> Expr:
        return where(self.taken >= 1, self.end_time, self.start + self.taken * self.h)
