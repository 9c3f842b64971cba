"""The method for stiff systems: one factorisation a step, and no iteration."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyder, polyval

from ..compiler.arithmetic import where
from ..compiler.expr import Expr
from ..compiler.program import let
from .stepper import Proposal, Stepper, System
from .vector import Vector, combination

# Steinebach's Rodas5P. Stage i solves (I / (GAMMA h) - J) k = f(t + NODES[i] h, x + A[i] . k)
# + C[i] . k / h + DRIFTS[i] h df/dt, where the first stage has no row in NODES, A or C.
GAMMA = 0.21193756319429014
NODES = (0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1, 1, 1)
DRIFTS = (GAMMA, -0.42387512638858027, -0.3384627126235924, 1.8046452872882734, 2.325825639765069, 0, 0, 0)
# fmt: off
# Each of the last two stages, and then the end, only adds the latest k to the point before it.
A = (
    (3.0,),
    (2.849394379747939, 0.45842242204463923),
    (-6.954028509809101, 2.489845061869568, -10.358996098473584),
    (2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641),
    (-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256, 0.030198172008377946),
)
C = (
    (-14.155112264123755,),
    (-17.97296035885952, -2.859693295451294),
    (147.12150275711716, -1.41221402718213, 71.68940251302358),
    (165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306),
    (24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125, -0.6610691825249471),
    (30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783, -19.097331116725623,
     -28.087943162872662),
    (37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047, -40.06618937091002,
     -54.66780262877968, -9.48861652309627),
)
# The interpolant is the chord plus these weights times s (1 - s), s² (1 - s) and s³ (1 - s).
BULGES = (
    (25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204, 0.524948541321073,
     1.1241088310450404, 0.4272876194431874, -0.17202221070155493),
    (-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796, 20.176138334709044,
     15.98066361424651, -6.789040303419874, -6.710236069923372),
    (11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643, -52.072871366152654,
     -59.78993625266729, -0.15582684282751913, 4.883087185713722),
)
# fmt: on
# The same, as the weights of the stages for s, s², s³ and s⁴.
CURVE = np.diff([-np.array([*A[-1], 1, 1, 1]), *BULGES, np.zeros(len(DRIFTS))], axis=0)

# The fraction of the step at which the interpolant is checked. Its error tends to vanish at the middle.
CHECKED = 0.25
_POWERS = np.pad(CURVE, [(1, 0), (0, 0)])
_VALUE_THERE, _SLOPE_THERE = (np.asarray(polyval(CHECKED, p)) for p in (_POWERS, polyder(_POWERS)))


@dataclass(frozen=True)
class Rosenbrock(Stepper):
    """Order 5, L-stable and stiffly accurate."""

    name = "rosenbrock"
    order, error_order, curve_order = 5, 4, 4

    def propose(self, system: System, t: Expr, x: Vector, slope: Vector, h: Expr) -> Proposal:
        per_h = let(1 / h)
        solve = system.linear_solver(t, x, per_h * (1 / GAMMA))
        drift = system.time_derivative(t, x)

        def stage(rate: Vector, weight: float) -> Vector:
            return solve(rate + drift * (h * weight) if drift and weight else rate)

        stages, point = [stage(slope, DRIFTS[0])], x
        for i, (node, c, weight) in enumerate(zip(NODES, C, DRIFTS[1:], strict=True)):
            point = (combination(A[i], stages, x) if i < len(A) else point + stages[-1]).kept()
            stages.append(
                stage(system.derivative(t + node * h, point) + combination(c, stages) * per_h, weight)
            )

        # A stiffly accurate method can end a long step well and be far off inside it, where events
        # are found and values recorded. So the interpolant's defect limits the step too.
        rate = system.derivative(t + CHECKED * h, combination(_VALUE_THERE, stages, x).kept())
        defect = solve(rate - combination(_SLOPE_THERE, stages) * per_h)
        error = stages[-1].map(lambda a, b: where(abs(b) > abs(a), b, a), defect * 0.5)
        return Proposal(point + stages[-1], error, [combination(row, stages) for row in CURVE])
