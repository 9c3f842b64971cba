"""The rows that a default recording adds inside steps, so that it shows what its signals do."""

from collections.abc import Collection, Sequence

from ...compiler.arithmetic import clip, maximum, minimum, where
from ...compiler.expr import Expr, Role, Variable
from ...compiler.program import assign, if_, let, while_
from ...solvers import Vector
from .resolution import Resolution
from .step import Step
from .system import System

# Rows are this many times closer than steps must be, which gives a sine about 20 to a cycle.
FINENESS = 8
# No interval resolves a jump, so corners and jumps are followed only down to this share of the run.
SHARPEST = 1e-7
# The share of an interval by which a row stays clear of a corner.
BESIDE = 1e-4


class Detail:
    """`shown` is the time up to which the rows resolve `signals`. Nothing here has a say in the steps."""

    def __init__(
        self, system: System, signals: Sequence[Expr], histories: Collection[Expr], span: Expr
    ) -> None:
        self.resolution, self.span = Resolution(system, signals, histories, "rows", FINENESS), span
        self.shown, self.spacing = (Variable(n, role=Role.STATE) for n in ("shown until", "row spacing"))

    def advance(self, step: Step, goal: Expr) -> Expr:
        """Move `shown` as far towards `goal` as one row may go. Returns whether it falls short."""
        start, sharpest = let(maximum(self.shown, step.start)), self.span * SHARPEST
        is_spaced = (self.spacing > 0) & (start + 1.1 * self.spacing < goal)
        end, goes_on = let(where(is_spaced, start + self.spacing, goal)), let(True)

        def along(fraction: float) -> tuple[Expr, Vector]:
            return step.at(clip((start - step.start + fraction * (end - start)) / step.h, 0, step.taken))

        with while_(goes_on):
            too_long, corners = self.resolution.survey(along)
            length, factor = end - start, clip(0.9 / too_long, 0.1, 4)
            # A corner may be a jump, so it gets a row just before it, and then one just after.
            before = where(corners.first < 1, corners.first * (1 - BESIDE), 1)
            aim = maximum(length * minimum(corners.most, before), sharpest)
            # A signal that no row can resolve, as at a pole, must still move the time on.
            is_too_long = (too_long > 1) & (length > goal * 1e-12)
            again = let(is_too_long | (aim < length * (1 - BESIDE / 2)))
            with if_(~again):
                assign(corners.on_acceptance)
            assign(
                {
                    end: where(again, start + where(is_too_long, length * factor, aim), end),
                    self.spacing: where(factor < 4, maximum(length * factor, goal * 1e-12), 0),
                    goes_on: again,
                }
            )
        assign({self.shown: end})
        return end < goal
