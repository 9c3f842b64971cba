"""Keeps the rounding of time out of comparisons and whole numbers.

3 * 0.3 is 0.8999..., which is the same instant as 0.9. So there t >= 0.9 holds, and floor(t / 0.3) is 3.
"""

from functools import reduce
from operator import add

from ...compiler.arithmetic import COMPARISONS, SMOOTH, apply, is_finite, where
from ...compiler.expr import Expr, walk
from ...compiler.movement import broadcast_to
from ...compiler.rewrite import Rewriter, remake
from ..model import Model
from ..primitives import ROUNDING

_KEEP_SLACK = ("add", "subtract", "negative", "absolute", "maximum", "minimum")
_REMAINDERS = {"remainder": "floor", "fmod": "trunc"}
_JUMPING = (*COMPARISONS, *_REMAINDERS, "floor", "ceil", "trunc")


def with_rounding_forgiven(model: Model) -> Model:
    slacks = _slacks(model)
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
            return _compared(new, side, slack)
        if new.op in _REMAINDERS:
            return _remainder(new, slack) if old in slacks else new
        return _rounded(new.op, new.args[0], slack)

    return model.rewritten(Rewriter(visit=visit))


def _slacks(model: Model) -> dict[Expr, Expr]:
    """How far rounding may have moved each node that is piecewise linear in time alone."""
    formulas = model.formulas
    varying, slacks = model.varying_within_steps(formulas), {model.t: model.t * ROUNDING}
    for expr in walk(formulas):
        timed = [arg for arg in expr.args if arg in varying]
        if not timed or not all(arg in slacks for arg in timed):
            continue
        first, last = expr.args[0], expr.args[-1]
        other = last if first in varying else first
        if expr.op in ("add", "subtract") and len(timed) == 1:
            slacks[expr] = slacks[timed[0]] + ROUNDING * abs(_finite(other))
        elif expr.op in _KEEP_SLACK:
            slacks[expr] = reduce(add, (slacks[arg] for arg in timed))
        elif expr.op == "view":
            slack = slacks[first]
            slacks[expr] = remake(expr, [broadcast_to(slack, first.shape)]) if slack.shape else slack
        elif expr.op == "multiply" and len(timed) == 1:
            slacks[expr] = slacks[timed[0]] * abs(_finite(other))
        elif expr.op == "divide" and last not in varying:
            slacks[expr] = slacks[first] * abs(_finite(1 / last))
        elif expr.op in _REMAINDERS and last not in varying:
            slacks[expr] = slacks[first]
    return slacks


def _finite(x: Expr) -> Expr:
    return where(is_finite(x), x, 0)


def _compared(comparison: Expr, side: int, slack: Expr) -> Expr:
    """Sides within `slack` of each other count as equal. `side` is the one that reads time."""
    low, high = comparison.args
    if comparison.op in ("equal", "not_equal"):
        same = (low == high) | apply("less", abs(low - high), slack, attr=SMOOTH)
        return same if comparison.op == "equal" else ~same
    nudge = slack if comparison.op == "less" else -slack
    return apply(comparison.op, *((low, high - nudge) if side else (low + nudge, high)))


def _rounded(op: str, x: Expr, slack: Expr) -> Expr:
    nudge = slack if op == "floor" else -slack if op == "ceil" else apply("copysign", slack, x)
    return apply(op, x + nudge)


def _remainder(remainder: Expr, slack: Expr) -> Expr:
    a, b = remainder.args
    left = a - _finite(b) * _rounded(_REMAINDERS[remainder.op], a / b, slack / abs(b))
    return where(apply("less", abs(left), 2 * slack, attr=SMOOTH), 0, left)
