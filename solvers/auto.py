"""The default solver: explicit while that is cheaper, and implicit while the system is stiff."""

from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from ..compiler.arithmetic import maximum, where
from ..compiler.expr import Expr, Role, Variable
from ..compiler.program import assign, if_, let
from .implicit import Rosenbrock
from .stepper import Proposal, Stepper, System
from .tableau import DOPRI5
from .vector import Vector

# dopri5 is stable up to about 3.3 times the fastest time constant. Past this, that limits its steps.
NEAR_THE_LIMIT = 1.8
PATIENCE = 15


@dataclass(frozen=True)
class Auto(Stepper):
    name = "auto"
    order, error_order, curve_order = 4, 4, 3


class Switching(Stepper):
    """`Auto` as one program runs it. Most systems never turn stiff, so the implicit half is left out
    until `is_stiff` asks for it."""

    error_order = 4

    def __init__(self, with_implicit: bool) -> None:
        self.with_implicit = with_implicit
        self.is_stiff = Variable("is stiff", (), bool, Role.STATE)
        names = ("votes to switch", "switches back", "stable step", "stiff steps")
        self.votes, self.returns, self.stable_step, self.stiff_steps = (
            Variable(n, role=Role.STATE) for n in names
        )

    def propose(self, system: System, t: Expr, x: Vector, slope: Vector, h: Expr) -> Proposal:
        stiff, cost = self.is_stiff, system.solve_cost() if self.with_implicit else 0
        if self.with_implicit and cost < float("inf"):
            proposal = self._either(system, t, x, slope, h)
        else:
            proposal = DOPRI5.propose(system, t, x, slope, h)
        assert proposal.stiffness is not None
        # An implicit step pays only if it is longer than a stable explicit one by the ratio of their costs.
        wasteful = h < min(1.5 + cost / 6, 1e6) * self.stable_step
        vote = where(stiff, wasteful, proposal.stiffness > NEAR_THE_LIMIT)
        votes = where(vote, self.votes + 1, maximum(self.votes - where(stiff, 1, 0.25), 0))
        # Each return doubles the patience, so that trying the other method stays a small share of the work.
        switch = votes >= PATIENCE * (1 + self.returns * where(stiff, 0.25, 1))
        proposal.on_acceptance = {
            stiff: (stiff ^ switch) & (cost < float("inf")),
            self.votes: where(switch, 0, votes),
            self.returns: where(switch & stiff, 2 * self.returns + 1, self.returns),
            self.stable_step: where(stiff, self.stable_step, h),
            self.stiff_steps: self.stiff_steps + stiff,
        }
        return proposal

    def _either(self, system: System, t: Expr, x: Vector, slope: Vector, h: Expr) -> Proposal:
        end, error, end_slope, *curve = (x.kept() for _ in range(7))
        stiffness = let(0.0)
        for stepper, chosen in ((DOPRI5, ~self.is_stiff), (Rosenbrock(), self.is_stiff)):
            with if_(chosen):
                own = stepper.propose(system, t, x, slope, h)
                assert own.error is not None
                assign(end.becomes(own.end) | error.becomes(own.error))
                for coefficient, value in zip_longest(curve, own.curve or (), fillvalue=x.map(np.zeros_like)):
                    coefficient.assign(value)
                if own.end_slope:
                    assign(end_slope.becomes(own.end_slope) | {stiffness: own.stiffness})
        return Proposal(end, error, curve, end_slope, let(~self.is_stiff), stiffness=stiffness)
