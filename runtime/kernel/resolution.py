"""Keeps a step short enough to resolve every nonlinear operation, so that nothing hides between its stages.

Error control sees only the points that a solver evaluates. A brief pulse may fall between them, but its
argument does not: the exponent of a Gaussian is a parabola, which announces it from afar. So each argument is
sampled along the step, and held to the limit for its kind of operation. Sums and products have no limit,
since they cannot make anything much narrower than their operands.
"""

import enum
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from ...compiler.arithmetic import SMOOTH, apply, maximum, minimum, where
from ...compiler.expr import Expr, Variable, constant, walk
from ...compiler.movement import broadcast_to
from ...compiler.program import assign, if_, let
from ...compiler.rewrite import substitute
from ...compiler.routines.sorting import Sort
from ...solvers import Vector
from ...solvers.control import UNDERFLOW
from ...solvers.sampling import nodes
from .corners import CLEARANCE, DEGREE, NOISE, Corners, Passage
from .fits import Fit, packed, range_of
from .system import System

# How far the argument of a sine or an exponential may move in a step.
LEEWAY = 3
# Far from 0, an exponential's may also cover this share of its distance from 0.
APPROACH = 0.75
# How far a divisor's logarithm may bend away from a straight line. A dip between two samples bends it more.
MOST_BEND = 0.6
# A power p sharpens each peak of its base by sqrt(p). The base may bend by this share of its size, over p.
MOST_SHARPENING = 8
# A sort has a corner for each pair of elements. In a longer one, the errors of so many show themselves.
LONGEST_SORTED = 64

# The time and the state at a fraction of a step.
Along = Callable[[float], tuple[Expr, Vector]]


class Limit(enum.Enum):
    PERIODIC = "it repeats every few units of its argument"
    LOCAL = "it does all that it does within a few units of 0"
    POLE = "it grows without bound as its argument nears 0, in whatever units"
    PEAKS = "it sharpens the peaks of its argument"
    CORNER = "it changes from one formula to another as its argument passes 0"


def _arguments(expr: Expr, moving: Collection[Expr]) -> Iterator[tuple[Limit, Expr]]:
    """What to sample for one operation."""
    a, b = expr.args[0], expr.args[-1]
    match expr.op:
        case "sin" | "cos" | "tan":
            yield Limit.PERIODIC, a
        case "remainder" | "fmod":
            yield Limit.PERIODIC, a / b * (2 * np.pi)
        case "exp" | "expm1" | "sinh" | "cosh" | "tanh" | "arctan" | "arcsinh":
            yield Limit.LOCAL, a
        case "divide" | "log" | "log2" | "log10" if b in moving:
            yield Limit.POLE, b
        case "log1p":
            yield Limit.POLE, 1 + a
        case "arctanh":
            yield Limit.POLE, 1 - a * a
        case "arctan2":
            yield from ((Limit.POLE, a * a + b * b), (Limit.CORNER, a))
        case "power" if b in moving:
            yield Limit.LOCAL, b * apply("log", a)
        case "power":
            if b.op != "constant" or (b.attr < 0).any():
                yield Limit.POLE, where(b < 0, a, 1)
            if b.op != "constant" or (b.attr > MOST_SHARPENING / 2).any():
                yield Limit.PEAKS, expr
        case "absolute":
            yield Limit.CORNER, a
        case "sqrt" if a.op == "multiply" and a.args[0] is a.args[1]:
            yield Limit.CORNER, a.args[0]
        case "sqrt" if a.op in ("add", "multiply_add", "reduce", "dot"):
            # The root of a sum of squares has a rounded corner where that comes near 0.
            yield Limit.POLE, a
        case "hypot":
            yield Limit.POLE, a * a + b * b
        case "copysign":
            yield from ((Limit.CORNER, arg) for arg in expr.args if arg in moving)
        case "maximum" | "minimum":
            yield Limit.CORNER, a - b
        case "less" | "less_equal" if a.kind is float and expr.attr != SMOOTH:
            # One that no solver holds as a switch, as inside an algebraic loop.
            yield Limit.CORNER, a - b
        case "routine" if isinstance(expr.attr, Sort) and 1 < a.shape[-1] <= LONGEST_SORTED:
            i, j = np.triu_indices(a.shape[-1], 1)
            yield Limit.CORNER, a[..., i] - a[..., j]
        case "reduce" if expr.attr[0] in ("maximum", "minimum"):
            yield Limit.CORNER, _lead(a if expr.attr[0] == "maximum" else -a, expr.attr[1])


def _lead(rivals: Expr, axis: int) -> Expr:
    """How far each is ahead of the greatest of the others."""
    first = rivals.max(axis, keepdims=True)
    second = where(rivals == first, -np.inf, rivals).max(axis, keepdims=True)
    return rivals - where(rivals == first, second, first)


def _operations(system: System, formulas: Sequence[Expr], histories: Collection[Expr]) -> dict[Expr, None]:
    """The nodes that move within a step, in order. What comes out of a delay was resolved as it went in."""
    varying = system.model.varying_within_steps(formulas)
    loops = {expr for expr in walk(formulas) if expr.op == "root"}
    moving, leaves = dict.fromkeys([*histories, *(loops & varying)]), {*histories, *loops}
    # At the solution, a loop's own equations are formulas like any other.
    solved = [substitute([loop.args[0]], {loop.args[3]: loop})[0] for loop in walk(formulas) if loop in loops]
    for expr in walk([*formulas, *solved], leaves):
        moves = expr in varying if isinstance(expr, Variable) else any(arg in moving for arg in expr.args)
        if moves and expr not in system.switches.held:
            moving[expr] = None
    return moving


class Resolution:
    """Of the operations in `formulas`. With a `fineness` above 1, limits are that many times tighter."""

    def __init__(
        self,
        system: System,
        formulas: Sequence[Expr],
        histories: Collection[Expr],
        name: str,
        fineness: float = 1,
    ) -> None:
        self.fineness, moving = fineness, _operations(system, formulas, histories)
        found: dict[Limit, dict[Expr, None]] = {limit: {} for limit in Limit}
        for expr in moving:
            if expr.args and expr not in histories:
                for limit, argument in _arguments(expr, moving):
                    found[limit][argument] = None
        self.corners = Corners(system, list(found[Limit.CORNER]), name)
        powers = found[Limit.PEAKS]
        self.exponents = packed([system.in_step(broadcast_to(p.args[1], p.shape)) for p in powers])
        self.arguments = {limit: packed(list(arguments)) for limit, arguments in found.items()}
        self.arguments[Limit.PEAKS] = packed([broadcast_to(p.args[0], p.shape) for p in powers])
        self.arguments[Limit.CORNER] = self.corners.margins
        self._divisor_sizes = system.term_sizes(self.arguments[Limit.POLE].pieces)
        self.is_needed = any(found.values())
        self._sample = system.function([piece for vector in self.arguments.values() for piece in vector])

    def survey(self, along: Along) -> tuple[Expr, Passage]:
        """How many times too long a step is, and the corners that it passes."""
        if not self.is_needed:
            return constant(0), Passage()
        needs_fit = self.arguments[Limit.POLE].pieces or self.corners.margins.pieces
        samples: dict[Limit, list[Vector]] = {limit: [] for limit in self.arguments}
        for fraction in nodes(DEGREE if needs_fit else 2):
            values = iter(self._sample(*along(fraction)))
            for limit, arguments in self.arguments.items():
                samples[limit].append(Vector(next(values) for _ in arguments))
        leeway = LEEWAY / self.fineness
        low, high = range_of(samples[Limit.PERIODIC])
        shares = [*((high - low) * (1 / leeway))]
        low, high = range_of(samples[Limit.LOCAL])
        shares.extend((high - low) / (low.map(maximum, -high).map(maximum, 0) * APPROACH + leeway))
        shares.extend(self._sharpening(samples[Limit.PEAKS]))
        # An argument that is infinite or NaN has no shape to resolve.
        share = Vector(where(share < np.inf, share, 0) for share in shares).largest()
        share = maximum(share, self._bend(samples[Limit.POLE], along))
        return share, self.corners.passage(samples[Limit.CORNER], along)

    def _sharpening(self, bases: list[Vector]) -> Vector:
        bend = abs(bases[0] - bases[len(bases) // 2] * 2 + bases[-1]) / range_of(list(map(abs, bases)))[1]
        return (bend * self.exponents * (self.fineness**2 / MOST_SHARPENING)).map(np.sqrt)

    def _bend(self, divisors: list[Vector], along: Along) -> Expr:
        """One that passes 0, or is only rounding, makes a pole that error control sees, or a smooth 0 / 0."""
        if not divisors[0].pieces:
            return constant(0)
        fit, (low, high) = Fit(divisors), range_of(divisors)
        least, most_bend = abs(low).map(minimum, abs(high)).kept(), MOST_BEND / self.fineness
        # Logarithms are costly. Those of like numbers cannot bend far, and a straight line hides no dip.
        is_wide = low.map(lambda a, b, c: (np.sign(a) * b > 0) & (b - a > most_bend * c), high, least)
        is_straight = least.map(
            lambda c, e, a, b: (CLEARANCE * e < c) & (abs(b) < 0.1 * abs(a)), fit.error, *fit.terms[:2]
        )
        share, may_dip = let(0.0), is_wide.map(lambda wide, straight: wide & ~straight, is_straight).kept()
        with if_(may_dip.total() > 0):
            logs = Fit([abs(divisor).map(np.log).kept() for divisor in divisors])
            clear = least - Vector(self._divisor_sizes(*along(1))) * NOISE - UNDERFLOW
            bend = logs.swing - abs(logs.terms[0])
            bend = bend.map(lambda b, dips, c: where(dips & (c > 0) & (b < np.inf), b, 0), may_dip, clear)
            assign({share: apply("sqrt", bend.largest() / most_bend)})
        return share
