"""How much rounding a formula's value carries: a running error bound, to first order."""

from collections.abc import Mapping, Sequence

from .arithmetic import dot, is_elementwise, is_finite, where
from .derivative import is_flat, or_zero, tangents
from .expr import Expr, Variable, walk
from .movement import broadcast_to
from .rewrite import remake, substitute
from .roots import TOLERANCE
from .routines.sparse import Product

EPSILON = 2.0**-52


def term_sizes(roots: Sequence[Expr], leaves: Mapping[Expr, Expr]) -> list[Expr]:
    """For each root, the size of the terms that it is made of. Its rounding is about EPSILON times that.

    `leaves` gives the sizes of what varies. The rounding of anything else is a constant bias, and no noise.
    """
    sizes = dict(leaves)
    for expr in walk(roots, leaves):
        given = [sizes.get(arg) for arg in expr.args]
        if not is_flat(expr) and any(size is not None for size in given):
            sizes[expr] = broadcast_to(_size(expr, given), expr.shape)
    found = (or_zero(sizes.get(root), root) for root in roots)
    return [where(is_finite(size), size, 0) for size in found]


def _size(expr: Expr, given: list[Expr | None]) -> Expr:
    args = expr.args
    sizes = [or_zero(size, arg) for size, arg in zip(given, args, strict=True)]
    match expr.op:
        case "negative" | "absolute":
            return sizes[0]
        case "add" | "subtract":
            return sizes[0] + sizes[1] + abs(expr)
        case "multiply" | "multiply_add":
            terms = (size * abs(args[1 - i]) for i, size in enumerate(given[:2]) if size is not None)
            return sum(terms, sizes[2] + abs(expr)) if len(args) > 2 else sum(terms, or_zero(None, expr))
        case "view" | "assemble":
            return remake(expr, sizes)
        case "take":
            return remake(expr, [sizes[0], args[1]])
        case "where":
            return where(args[0], sizes[1], sizes[2])
        case "maximum" | "minimum":
            return where(expr == args[0], sizes[0], sizes[1])
        case "reduce" if expr.attr[0] == "add":
            return remake(expr, sizes)
        case "dot":
            return dot(*_magnitudes(args, given), expr.attr[1])
        case "routine" if isinstance(expr.attr, Product):
            return remake(expr, [*_magnitudes(args, given), *args[2:]])
        case "root":
            return abs(expr) * (TOLERANCE / EPSILON)
    return sum(_passed_on(expr, given), abs(expr)) if is_elementwise(expr) else abs(expr)


def _magnitudes(args: Sequence[Expr], given: list[Expr | None]) -> tuple[Expr, Expr]:
    """Of the two factors of a product of arrays."""
    a, b = (abs(arg) if size is None else size for arg, size in zip(args[:2], given, strict=False))
    return a, b


def _passed_on(expr: Expr, given: list[Expr | None]) -> list[Expr]:
    """Each operand's size, times the function's slope in that operand."""
    # Stand-ins keep the derivative from walking all that lies under the operands.
    operands = {Variable("operand", arg.shape, arg.kind): arg for arg in expr.args}
    function = remake(expr, list(operands))
    pairs = zip(operands, given, strict=True)
    stand_ins = {Variable("size", size.shape): (v, size) for v, size in pairs if size is not None}
    slopes = [or_zero(tangents([function], {v: s})[0], expr) for s, (v, _) in stand_ins.items()]
    return [abs(s) for s in substitute(slopes, operands | {s: size for s, (_, size) in stand_ins.items()})]
