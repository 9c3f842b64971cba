"""Holds a small difference of two large states, such as the twist of a turning shaft, to its own size."""

from collections.abc import Collection

from ...compiler.arithmetic import maximum, where
from ...compiler.expr import Expr, Role, Variable, dependents, walk
from ...solvers import Vector
from .fits import packed
from .step import Step
from .system import System

# A difference counts as no smaller than this share of its terms.
LEAST_SHARE = 1e-6


class Differences:
    """Those that the rates read. Were one a state itself, it would be held to `rtol` too."""

    def __init__(self, system: System) -> None:
        self.system, moving = system, dependents(system.rates, [system.model.t, *system.x])
        plain = _plain_states(system, moving)
        found = [e for e in walk(system.rates) if e.op == "subtract" and plain.issuperset(e.args)]
        differences = packed(found)
        self.peaks = differences.variables("largest difference", Role.STATE)
        self._values, self._terms = system.function(differences.pieces), system.term_sizes(differences.pieces)
        self.on_acceptance: dict[Variable, Expr] = {}

    def error(self, step: Step, error: Vector) -> Expr:
        """The states' `error`, in the differences, as a share of what is allowed."""
        time, end = step.at(1)
        values, moved = (Vector(self._values(time, x)) for x in (end, end + error))
        peaks = self.peaks.map(maximum, abs(values)).kept()
        self.on_acceptance = self.peaks.becomes(peaks)
        judged_by = peaks + Vector(self._terms(time, end)) * LEAST_SHARE
        shares = abs(moved - values) / (judged_by * self.system.rtol + self.system.atol)
        return shares.map(lambda share: where(share > 0, share, 0)).largest()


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
