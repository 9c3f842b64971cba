"""Exact derivatives of formulas, in forward mode. A tangent of None is zero."""

import enum
import operator
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from .arithmetic import ROUNDINGS, SMOOTH, apply, dot, is_finite, where
from .batch import Batcher
from .expr import Expr, Variable, constant, walk
from .movement import broadcast_to, transpose
from .rewrite import inherit_origin, remake, substitute

# For each operand, its partial derivative as a function of the result and the operands.
_PARTIALS: dict[str, tuple[Callable[..., Any], ...]] = {
    "add": (lambda y, a, b: 1, lambda y, a, b: 1),
    "subtract": (lambda y, a, b: 1, lambda y, a, b: -1),
    "multiply": (lambda y, a, b: b, lambda y, a, b: a),
    "multiply_add": (lambda y, a, b, c: b, lambda y, a, b, c: a, lambda y, a, b, c: 1),
    "divide": (lambda y, a, b: 1 / b, lambda y, a, b: -y / b),
    "negative": (lambda y, x: -1,),
    "absolute": (lambda y, x: np.copysign(1, x),),
    "sqrt": (lambda y, x: 0.5 / y,),
    "cbrt": (lambda y, x: 1 / (3 * y * y),),
    "power": (
        lambda y, a, b: where(b == 0, 0, b * a ** (b - 1)),
        lambda y, a, b: where(a == 0, 0, y * np.log(a)),
    ),
    "remainder": (lambda y, a, b: 1, lambda y, a, b: (y - a) / b),
    "fmod": (lambda y, a, b: 1, lambda y, a, b: (y - a) / b),
    # At the tip of the cone the slope is taken as 0, as it comes out for the root of a sum of squares.
    "hypot": (lambda y, a, b: where(y == 0, 0, a / y), lambda y, a, b: where(y == 0, 0, b / y)),
    "copysign": (lambda y, a, b: np.copysign(1, a) * np.copysign(1, b), lambda y, a, b: 0),
    "exp": (lambda y, x: y,),
    "expm1": (lambda y, x: y + 1,),
    "log": (lambda y, x: 1 / x,),
    "log1p": (lambda y, x: 1 / (1 + x),),
    "log2": (lambda y, x: 1 / (x * np.log(2)),),
    "log10": (lambda y, x: 1 / (x * np.log(10)),),
    "sin": (lambda y, x: np.cos(x),),
    "cos": (lambda y, x: -np.sin(x),),
    "tan": (lambda y, x: 1 + y * y,),
    "sinh": (lambda y, x: np.cosh(x),),
    "cosh": (lambda y, x: np.sinh(x),),
    "tanh": (lambda y, x: 1 - y * y,),
    "arcsin": (lambda y, x: 1 / np.sqrt(1 - x * x),),
    "arccos": (lambda y, x: -1 / np.sqrt(1 - x * x),),
    "arctan": (lambda y, x: 1 / (1 + x * x),),
    "arctan2": (lambda y, a, b: b / (a * a + b * b), lambda y, a, b: -a / (a * a + b * b)),
    "arcsinh": (lambda y, x: 1 / np.sqrt(x * x + 1),),
    "arccosh": (lambda y, x: 1 / np.sqrt(x * x - 1),),
    "arctanh": (lambda y, x: 1 / (1 - x * x),),
}
# These have no finite slope at some points where they are finite, which must not spoil a zero tangent.
_STEEP = ("sqrt", "cbrt", "power", "arctan2", "arcsin", "arccos", "arccosh")
_PRODUCTS = ("multiply", "multiply_add", "divide", "dot")


class _Rough(enum.Flag):
    """What may happen to a formula as the seeds move."""

    STEEP = enum.auto()
    KINK = enum.auto()
    JUMP = enum.auto()
    # It has no limit, as an angle has none at the origin.
    SPIN = enum.auto()


_SMOOTH = _Rough(0)
_ROUGHNESS = {
    **dict.fromkeys(_STEEP, _Rough.STEEP | _Rough.KINK),
    **dict.fromkeys(("hypot", "absolute"), _Rough.KINK),
    **dict.fromkeys(("copysign", "remainder", "fmod"), _Rough.JUMP),
    "arctan2": _Rough.STEEP | _Rough.SPIN,
}


def is_flat(expr: Expr) -> bool:
    """Whether a node is constant between its jumps."""
    return expr.kind is not float or expr.op in ROUNDINGS or expr.op == "to_float"


def tangents(roots: Sequence[Expr], seeds: Mapping[Any, Expr]) -> list[Expr | None]:
    """How fast each root changes when each seeded node changes at its given rate."""
    rates: dict[Expr, Expr | None] = {leaf: broadcast_to(seed, leaf.shape) for leaf, seed in seeds.items()}
    rough = dict.fromkeys(seeds, _SMOOTH)
    for expr in walk(roots, rates):
        given = [rates[arg] for arg in expr.args]
        if moving := [rough[arg] for arg in expr.args if arg in rough]:
            own = _Rough.JUMP if is_flat(expr) else _ROUGHNESS.get(expr.op, _SMOOTH)
            rough[expr] = reduce(operator.or_, moving, own)
            if expr.op in _PRODUCTS and _Rough.STEEP in rough[expr]:
                given[:2] = (_rate_of_factor(expr, i, given, rough) for i in range(2))
        rate = None if is_flat(expr) or all(g is None for g in given) else _tangent(expr, given)
        rates[expr] = None if rate is None else inherit_origin(broadcast_to(rate, expr.shape), expr.origin)
    return [rates[root] for root in roots]


def _rate_of_factor(
    product: Expr, i: int, given: Sequence[Expr | None], rough: Mapping[Expr, _Rough]
) -> Expr | None:
    """A factor's infinite slope counts for nothing where the other factor is 0, as in x sqrt(|x|).

    That other must get to 0 with a finite slope. It does not in sqrt(x) sqrt(x) or sign(x) sqrt(|x|).
    """
    rate, other = given[i], product.args[1 - i]
    own, others = (rough.get(factor, _SMOOTH) for factor in (product.args[i], other))
    is_numerator = product.op == "divide" and i == 0
    if rate is None or _Rough.STEEP not in own or _Rough.JUMP in others or is_numerator:
        return rate
    # r cos(angle) has the slope of x, which neither factor shows. r**2 cos(angle) has none.
    is_hidden = _Rough.SPIN in own and _Rough.KINK in others
    vanishes = _vanishes_twice(other) if is_hidden else other == 0
    return where(vanishes & is_finite(or_zero(given[1 - i], other)), 0, rate)


def _vanishes_twice(formula: Expr) -> Expr:
    """Whether it is a product with two factors that are 0."""
    zeros, pending = constant(0), [formula]
    while pending:
        factor = pending.pop()
        if factor.op in ("multiply", "negative"):
            pending += factor.args
        else:
            zeros += factor == 0
    return apply("less", 1, zeros, attr=SMOOTH)


def or_zero(tangent: Expr | None, like: Expr) -> Expr:
    return broadcast_to(constant(0), like.shape) if tangent is None else tangent


def _total(terms: Sequence[Expr]) -> Expr:
    return sum(terms[1:], terms[0])


def _tangent(expr: Expr, given: list[Expr | None]) -> Expr | None:
    args = expr.args
    filled = [or_zero(rate, arg) for rate, arg in zip(given, args, strict=True)]
    match expr.op:
        case "view" | "assemble":
            return remake(expr, filled)
        case "take":
            return remake(expr, [filled[0], args[1]])
        case "where":
            return where(args[0], filled[1], filled[2])
        case "maximum" | "minimum":
            return where(expr == args[0], filled[0], filled[1])
        case "dot":
            return _total([dot(g, args[1 - i], expr.attr[1]) for i, g in enumerate(given) if g is not None])
        case "reduce":
            return _reduction_tangent(expr, filled[0])
        case "routine":
            result: Expr | None = expr.attr.tangent(expr, given)
            return result
        case "root":
            # At a root, the solution moves exactly as Newton's step does.
            return None if given[1] is None else substitute([given[1]], {args[3]: expr})[0]
    terms = []
    for partial, rate in zip(_PARTIALS[expr.op], given, strict=True):
        if rate is not None:
            term = rate * partial(expr, *args)
            terms.append(where(rate == 0, 0, term) if expr.op in _STEEP else term)
    return _total(terms)


def _reduction_tangent(expr: Expr, rate: Expr) -> Expr:
    (op, axis), (operand,) = expr.attr, expr.args
    if op == "add":
        return rate.sum(axis)
    kept = (*[slice(None)] * axis, None)
    if op == "multiply":
        zero = operand == 0
        safe = where(zero, 1, operand)
        others_zero = apply("less", 0, zero.sum(axis)[kept] - zero, attr=SMOOTH)
        return where(others_zero, 0, rate * safe.prod(axis)[kept] / safe).sum(axis)
    chosen = operand == expr[kept]
    return where(chosen, rate, 0).sum(axis) / chosen.sum(axis)


def jacobian(formula: Expr, unknown: Variable) -> Expr:
    """d formula[..., i] / d unknown[..., j] at [..., i, j], for formulas that keep leading axes apart."""
    size = unknown.shape[-1]
    direction = Variable("direction", (size,))
    rate = or_zero(tangents([formula], {unknown: direction})[0], formula)
    columns = Batcher((size,), {direction: constant(np.eye(size))}).whole(rate)
    return transpose(columns, [*range(1, columns.ndim), 0])
