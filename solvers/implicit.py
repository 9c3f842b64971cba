"""Methods for stiff systems."""

from dataclasses import dataclass

from ..compiler.arithmetic import maximum, where
from ..compiler.expr import Expr
from ..compiler.program import assign, let, while_
from .stepper import Proposal, Stepper, System
from .vector import Vector, combination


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
            step = system.linear_solver(t + h, end, 1 / h)(residual)
            scale = abs(end).map(maximum, abs(x)) * system.rtol + system.atol
            size, done = let(abs(residual).largest()), let((abs(step) / scale).largest() < 1e-3)
            better = let(done | (size < lowest))
            onward = (end + step).map(lambda ahead, back: where(better, ahead, back), (end + best) / 2)
            assign(
                end.becomes(onward)
                | best.becomes(end.map(lambda new, old: where(better, new, old), best))
                | {lowest: where(better, size, lowest), converged: done, count: count + 1}
            )
        return Proposal(end, curve=[end - x], converged=converged)


@dataclass(frozen=True)
class Rosenbrock(Stepper):
    """Hairer and Wanner's RODAS: order 4, L-stable and stiffly accurate, with one factorisation a step."""

    name = "rosenbrock"
    order, error_order, curve_order = 4, 3, 3

    GAMMA = 0.25
    NODES = (0.386, 0.21, 0.63, 1, 1)
    TIME_WEIGHTS = (0.25, -0.1043, 0.1035, -0.0362, 0, 0)
    A = (
        (1.544,),
        (0.9466785280815826, 0.2557011698983284),
        (3.314825187068521, 2.896124015972201, 0.9986419139977817),
        (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950),
        (1.221224509226641, 6.019134481288629, 12.53708332932087, -0.6878860361058950, 1),
    )
    C = (
        (-5.6688,),
        (-2.430093356833875, -0.2063599157091915),
        (-0.1073529058151375, -9.594562251023355, -20.47028614809616),
        (7.496443313967647, -10.24680431464352, -33.99990352819905, 11.70890893206160),
        (8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054),
    )
    DENSE = (
        (10.12623508344586, -7.487995877610167, -34.80091861555747, -7.992771707568823, 1.025137723295662),
        (-0.6762803392801253, 6.087714651680015, 16.43084320892478, 24.76722511418386, -6.594389125716872),
    )

    def propose(self, system: System, t: Expr, x: Vector, slope: Vector, h: Expr) -> Proposal:
        per_h = let(1 / h)
        solve = system.linear_solver(t, x, per_h / self.GAMMA)
        drift = system.time_derivative(t, x)

        def with_drift(rate: Vector, weight: float) -> Vector:
            return rate + drift * (h * weight) if drift and weight else rate

        stages, point = [solve(with_drift(slope, self.TIME_WEIGHTS[0]))], x
        for node, a, c, weight in zip(self.NODES, self.A, self.C, self.TIME_WEIGHTS[1:], strict=True):
            point = (x + combination(a, stages)).kept()
            rate = system.derivative(t + node * h, point) + combination(c, stages) * per_h
            stages.append(solve(with_drift(rate, weight)))
        end = (point + stages[-1]).kept()
        bend, twist = (combination(row, stages).kept() for row in self.DENSE)

        # A stiffly accurate method can end a long step well and be far off inside it, where events
        # are found and values recorded. So the defect at the middle limits the step too.
        middle = (x + end) / 2 + bend / 4 + twist / 8
        defect = solve(system.derivative(t + h / 2, middle) - (end - x + twist / 4) * per_h)
        error = abs(stages[-1]).map(maximum, abs(defect) / 2)
        return Proposal(end, error, [end - x + bend, twist - bend, -twist])
