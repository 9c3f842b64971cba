"""Holds a small difference of two large states, such as the twist of a turning shaft, to its own size."""

from collections.abc import Collection

from ...compiler.arithmetic import maximum, where
from ...compiler.expr import Expr, Role, Variable, constant, dependents, walk
from ...compiler.program import assign, if_, let
from ...solvers import Vector
from .fits import largest_share, packed
from .occasionally import Occasionally
from .step import Step
from .system import System

# A difference counts as no smaller than this share of its terms.
LEAST_SHARE = 1e-6
# One that has been more than this share of them is served by their own tolerances.
SMALL = 0.01


class Differences:
    """Those that the rates read. Were one a state itself, it would be held to `rtol` too."""

    def __init__(self, system: System) -> None:
        self.system, moving = system, dependents(system.rates, [system.model.t, *system.x])
        plain = _plain_states(system, moving)
        found = [e for e in walk(system.rates) if e.op == "subtract" and plain.issuperset(e.args)]
        differences = packed(found)
        self.peaks = differences.variables("largest difference", Role.STATE)
        self._values, self._terms = system.function(differences.pieces), system.term_sizes(differences.pieces)
        self.looks = Occasionally("steps until a look at differences")
        self.on_acceptance: dict[Variable, Expr] = {}

    def error(self, step: Step, error: Vector) -> Expr:
        """The states' `error`, in the differences, as a share of what is allowed."""
        if not self.peaks.pieces:
            return constant(0)
        (time, end), peaks, share, are_small = step.at(1), self.peaks.kept(), let(0.0), let(False)
        with if_(self.looks.is_due):
            values, moved = (Vector(self._values(time, x)) for x in (end, end + error))
            peaks.assign(peaks.map(maximum, abs(values)))
            terms = Vector(self._terms(time, end))
            shares = abs(moved - values) / (
                (peaks + terms * LEAST_SHARE) * self.system.rtol + self.system.atol
            )
            assign({share: largest_share(shares)})
            assign(
                {
                    are_small: (terms * SMALL - peaks)
                    .map(lambda gap, s: (gap > 0) & (s > 1e-3), shares)
                    .total()
                    > 0
                }
            )
        self.on_acceptance = self.peaks.becomes(peaks) | self.looks.after(are_small)
        return where(are_small, share, 0)


def _plain_states(system: System, moving: Collection[Expr]) -> set[Expr]:
    """The nodes that are states, or parts of them, but for a constant factor or offset."""
    plain = set(system.x)
    for expr in walk(system.rates):
        args = [arg for arg in expr.args if arg in moving]
        is_scaled = expr.op in ("multiply", "add", "subtract") or (
            expr.op == "divide" and expr.args[1] not in moving
        )
        if (
            args
            and plain.issuperset(args)
            and (expr.op in ("view", "assemble") or (is_scaled and len(args) == 1))
        ):
            plain.add(expr)
    return plain
