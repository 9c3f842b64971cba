"""The default solver: explicit while that is cheaper, and implicit while the system is stiff."""

import math
from dataclasses import dataclass

from ..compiler.arithmetic import clip, maximum, where
from ..compiler.expr import Expr, Role, Variable
from ..compiler.program import assign, if_, let
from .rosenbrock import Rosenbrock
from .stepper import Proposal, Stepper, System
from .tableau import DOPRI5
from .vector import Vector

# A step's stiffness is its length in units of the fastest time constant. dopri5 is stable up to 3.3.
NEAR_THE_LIMIT = 1.8
# To follow the fastest motion takes a stiffness of about 4 rtol ** (1 / 5). Far above that, it has died out.
DIED_OUT = 16
# This many steps must call for the other method before it is tried.
PATIENCE = 15


@dataclass(frozen=True)
class Auto(Stepper):
    name = "auto"
    order, error_order, curve_order = 5, 4, 4


class Switching(Auto):
    """`Auto` as one program runs it. Most systems never turn stiff, so the implicit half is left out
    until `is_stiff` asks for it."""

    def __init__(self, with_implicit: bool) -> None:
        self.with_implicit = with_implicit
        self.is_stiff = Variable("is stiff", (), bool, Role.STATE)
        names = ("votes to switch", "switches back", "explicit stiffness", "stiff steps")
        self.votes, self.returns, self.explicit_stiffness, self.stiff_steps = (
            Variable(name, role=Role.STATE) for name in names
        )

    def propose(self, system: System, t: Expr, x: Vector, slope: Vector, h: Expr) -> Proposal:
        stiff, cost = self.is_stiff, system.solve_cost() if self.with_implicit else 0
        if self.with_implicit and cost < math.inf:
            proposal = self._either(system, t, x, slope, h)
        else:
            proposal = DOPRI5.propose(system, t, x, slope, h)
        stiffness = proposal.stiffness
        assert stiffness is not None
        tight = (stiffness * (1 / DIED_OUT)) ** 5 > system.rtol
        # An implicit step pays only if it is longer than an explicit one by the ratio of their costs.
        wasteful = stiffness < min(1.5 + cost / 6, 1e6) * self.explicit_stiffness
        # A step with hardly any error is not held back by stiffness, and its estimate is only rounding.
        # Only an implicit step can tell how little the far edge of a wave matters.
        is_held_back = tight | (stiffness > NEAR_THE_LIMIT) | system.follows_wave
        vote = where(stiff, wasteful & ~system.follows_wave, system.was_strained & is_held_back)
        votes = where(vote, self.votes + 1, maximum(self.votes - where(stiff, 1, 0.25), 0))
        # Each return doubles the patience, so that trying the other method stays a small share of the work.
        switch = votes >= PATIENCE * (1 + self.returns * where(stiff, 0.25, 1))
        proposal.on_acceptance |= {
            stiff: (stiff ^ switch) & (cost < math.inf),
            self.votes: where(switch, 0, votes),
            self.returns: where(switch & stiff, 2 * self.returns + 1, self.returns),
            self.explicit_stiffness: where(stiff, self.explicit_stiffness, clip(stiffness, 0.5, 3.3)),
            self.stiff_steps: self.stiff_steps + (stiff if cost < math.inf else 0),
        }
        return proposal

    def _either(self, system: System, t: Expr, x: Vector, slope: Vector, h: Expr) -> Proposal:
        end, error, end_slope, *curve = (x.kept() for _ in range(7))
        stiffness, fastest = let(0.0), x.variables("fastest motion", Role.STATE)
        direction = fastest.kept()

        def adopt(own: Proposal) -> None:
            assert own.error is not None
            for whole, part in zip(
                (end, error, *curve), (own.end, own.error, *(own.curve or ())), strict=True
            ):
                whole.assign(part)

        with if_(~self.is_stiff):
            explicit = DOPRI5.propose(system, t, x, slope, h)
            adopt(explicit)
            assert explicit.end_slope is not None
            assign(end_slope.becomes(explicit.end_slope) | {stiffness: explicit.stiffness})
        with if_(self.is_stiff):
            adopt(Rosenbrock().propose(system, t, x, slope, h))
            # One round of the power method a step keeps track of the fastest rate. Errors seed it.
            units = system.tolerance.units(x, end).kept()
            start = (fastest + _unit(error / units)[0] * 1e-3).kept()
            turned, rate = _unit(system.jacobian_times(t, x, (_unit(start)[0] * units).kept()) / units)
            assign(direction.becomes(turned) | {stiffness: h * rate})
        proposal = Proposal(end, error, curve, end_slope, let(~self.is_stiff), stiffness=stiffness)
        proposal.on_acceptance = fastest.becomes(direction)
        return proposal


def _unit(vector: Vector) -> tuple[Vector, Expr]:
    """The vector scaled to a largest element of 1, and that element's size."""
    size = let(abs(vector).largest())
    return vector * (1 / maximum(size, 1e-300)), size
