"""The fixed-step method for stiff systems."""

from dataclasses import dataclass

from ..compiler.arithmetic import maximum, minimum, where
from ..compiler.expr import Expr
from ..compiler.program import assign, if_, let, while_
from .stepper import Proposal, Stepper, System
from .vector import Vector


@dataclass(frozen=True)
class BackwardEuler(Stepper):
    """Solved by Newton's method, which halves its step whenever the residual grows."""

    name = "backward-euler"
    order = 1

    def propose(self, system: System, t: Expr, x: Vector, slope: Vector, h: Expr) -> Proposal:
        end, best = x.kept(), x.kept()
        lowest, count, converged = let(float("inf")), let(0.0), let(False)
        with while_(~converged & (count < 100)):
            residual = (system.derivative(t + h, end) - (end - x) / h).kept()
            # Newton's method forgives a slightly wrong matrix, and round numbers then give no zero pivot.
            step = system.linear_solver(t + h, end, (1 + 2**-24) / h)(residual)
            scale = (abs(end).map(maximum, abs(x)) * system.rtol + system.atol) * 1e-3
            size, done = let(abs(residual).largest()), let((abs(step) / scale).largest() < 1)
            # A state that is only rounding never settles beside its own size.
            with if_(~done & (count >= 3)):
                misses = (abs(residual) / (system.rounding(t + h, end) * 8 + scale / h)).map(
                    minimum, abs(step) / scale
                )
                assign({done: misses.largest() < 1})
            better = let(done | (size < lowest))
            onward = (end + step).map(lambda ahead, back: where(better, ahead, back), (end + best) / 2)
            assign(
                end.becomes(onward)
                | best.becomes(end.map(lambda new, old: where(better, new, old), best))
                | {lowest: where(better, size, lowest), converged: done, count: count + 1}
            )
        return Proposal(end, curve=[end - x], converged=converged)
