"""Keeps the rounding of time out of comparisons and whole numbers.

3 * 0.3 is 0.8999..., which is the same instant as 0.9. So there t >= 0.9 holds, and floor(t / 0.3) is 3.
"""

from operator import add
from typing import NamedTuple

from ...compiler.arithmetic import COMPARISONS, SMOOTH, apply, is_finite, where
from ...compiler.expr import Expr, constant, is_constant, walk
from ...compiler.movement import broadcast_to
from ...compiler.rewrite import Rewriter, remake
from ..model import Model
from ..primitives import ROUNDING

_KEEP_SLACK = ("add", "subtract", "negative", "absolute", "maximum", "minimum")
_REMAINDERS = {"remainder": "floor", "fmod": "trunc"}
_JUMPING = (*COMPARISONS, *_REMAINDERS, "floor", "ceil", "trunc")


def with_rounding_forgiven(model: Model) -> Model:
    slacks = slacks_of(model)
    jumping = {
        expr
        for expr in walk(model.formulas)
        if expr.op in _JUMPING and expr.attr is None and any(arg in slacks for arg in expr.args)
    }
    if not jumping:
        return model

    def visit(old: Expr, new: Expr) -> Expr:
        if old not in jumping or new.op != old.op:
            return new
        side = 0 if old.args[0] in slacks else 1
        slack = slacks[old.args[side]]
        if new.op in COMPARISONS:
            return _compared(new, side, slack.at(model.t))
        if new.op in _REMAINDERS:
            return _remainder(new, slack, model.t) if old in slacks else new
        return _rounded(new.op, new.args[0], slack.at(model.t))

    return model.rewritten(Rewriter(visit=visit))


class _Slack(NamedTuple):
    """How far rounding may have moved a node. Its two parts are mostly known before the run."""

    per_time: Expr
    fixed: Expr

    def at(self, t: Expr) -> Expr:
        return t * self.per_time + self.fixed

    def times(self, factor: Expr) -> "_Slack":
        return _Slack(*(part if is_constant(part, 0) else part * abs(_finite(factor)) for part in self))


def slacks_of(model: Model) -> dict[Expr, _Slack]:
    """Of each node that is piecewise linear in time alone."""
    formulas = model.formulas
    varying = model.varying_within_steps(formulas)
    slacks: dict[Expr, _Slack] = {model.t: _Slack(constant(ROUNDING), constant(0))}
    for expr in walk(formulas):
        timed = [arg for arg in expr.args if arg in varying]
        if not timed or not all(arg in slacks for arg in timed):
            continue
        first, last, own = expr.args[0], expr.args[-1], slacks[timed[0]]
        other = last if first in varying else first
        if expr.op in ("add", "subtract") and len(timed) == 1:
            slacks[expr] = _Slack(own.per_time, own.fixed + ROUNDING * abs(_finite(other)))
        elif expr.op in _KEEP_SLACK:
            slacks[expr] = own if len(timed) == 1 else _Slack(*map(add, own, slacks[last]))
        elif expr.op == "view":
            slacks[expr] = _Slack(
                *(remake(expr, [broadcast_to(p, first.shape)]) if p.shape else p for p in own)
            )
        elif expr.op == "multiply" and len(timed) == 1:
            slacks[expr] = own.times(other)
        elif expr.op == "divide" and last not in varying:
            slacks[expr] = own.times(1 / last)
        elif expr.op in _REMAINDERS and last not in varying:
            slacks[expr] = own
    return slacks


def _finite(x: Expr) -> Expr:
    return where(is_finite(x), x, 0)


def _compared(comparison: Expr, side: int, slack: Expr) -> Expr:
    """Sides within `slack` of each other count as equal. `side` is the one that reads time."""
    low, high = comparison.args
    if comparison.op in ("equal", "not_equal"):
        same = (low == high) | apply("less", abs(low - high), slack, attr=SMOOTH)
        return same if comparison.op == "equal" else ~same
    if comparison.op == "less":
        return low < high - slack if side else low + slack < high
    return low <= high + slack if side else low - slack <= high


def _rounded(op: str, x: Expr, slack: Expr) -> Expr:
    return apply(
        op, x - slack if op == "ceil" else x + (slack if op == "floor" else apply("copysign", slack, x))
    )


def _remainder(remainder: Expr, slack: _Slack, t: Expr) -> Expr:
    a, b = remainder.args
    left = a - _finite(b) * _rounded(_REMAINDERS[remainder.op], a / b, slack.times(1 / b).at(t))
    return where(apply("less", abs(left), slack.times(constant(2)).at(t), attr=SMOOTH), 0, left)
