"""Shows states within their bounds to whatever could tell that a step has taken them past.

A step runs on smoothly past a bound, and is then cut where it met it, or the state is put back.
"""

from ...compiler.arithmetic import clip
from ...compiler.expr import Expr
from ...compiler.movement import unspread
from ...compiler.rewrite import Rewriter, inherit_origin, remake
from ...graph.model import Model
from ...graph.rules import Kind, Rule
from .switches import PARTIAL


def _clipping(bounds: list[Rule]) -> Rewriter:
    clipped = (clip(rule.target, *map(unspread, rule.operands[1:])) for rule in bounds)
    return Rewriter(
        {r.target: inherit_origin(c, r.target.origin) for r, c in zip(bounds, clipped, strict=True)}
    )


def keep_in_domains(model: Model) -> Model:
    """So that the root of a level with a floor of 0 is finite at every stage."""
    if not (bounds := model.of(Kind.BOUNDS)):
        return model
    clipped = _clipping(bounds)

    def visit(old: Expr, new: Expr) -> Expr:
        return remake(old, list(map(clipped, new.args))) if new.op == old.op and old.op in PARTIAL else new

    return model.rewritten(Rewriter(visit=visit))


class StillBounds:
    """Those that hold still through a step. A state follows any other only to within its error."""

    def __init__(self, model: Model) -> None:
        bounds = model.of(Kind.BOUNDS)
        moving = model.varying_within_steps(limit for rule in bounds for limit in rule.operands[1:])
        bounds = [rule for rule in bounds if moving.isdisjoint(rule.operands[1:])]
        self.owners, self.clipped = {rule.owner for rule in bounds}, _clipping(bounds)

    def seen_by(self, rule: Rule) -> Rule:
        """A block with bounds must see that its state has strayed. No other may take that for an event."""
        return rule.map(self.clipped) if self.owners and rule.owner not in self.owners else rule
