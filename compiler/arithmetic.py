"""Elementwise operations and reductions, simplified as they are built."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from .expr import Array, Expr, Operand, Shape, TraceError, as_expr, constant, is_constant, node
from .movement import broadcast_to, unspread

COMPARISONS = ("less", "less_equal", "equal", "not_equal")
ROUNDINGS = ("floor", "ceil", "rint", "trunc")
ALSO_FOR_INTS = ("add", "subtract", "multiply", "negative", "maximum", "minimum")
LOGIC = ("bitwise_and", "bitwise_or", "bitwise_xor")
FLOAT_FUNCTIONS = (
    *("divide", "absolute", "sqrt", "cbrt", "power", "remainder", "fmod", "hypot", "copysign"),
    *("exp", "expm1", "log", "log1p", "log2", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh"),
    *("arcsin", "arccos", "arctan", "arctan2", "arcsinh", "arccosh", "arctanh", *ROUNDINGS),
)

# How NumPy computes each elementwise operation.
ELEMENTWISE: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in (*COMPARISONS, *ALSO_FOR_INTS, *LOGIC, *FLOAT_FUNCTIONS)},
    "logical_not": np.logical_not,
    "where": np.where,
    "multiply_add": lambda a, b, c: a * b + c,
    "to_float": lambda x: np.asarray(x, float),
    "to_int": lambda x: np.asarray(x).astype(int),
    "shift_right": lambda x, bits: (np.asarray(x).view(np.uint64) >> np.uint64(bits)).view(int),
}
STRUCTURAL = frozenset(("variable", "constant", "view", "take", "assemble", "reduce", "dot", "routine"))

# Marks a comparison across which the result is continuous, so that solvers need not stop for it.
SMOOTH = "smooth"
# Marks one between two pieces of a continuous function. Only a variable step stops there.
CORNER = "corner"
# Marks an operation that must not be simplified, since that could change its rounding or the sign of a zero.
AS_WRITTEN = "as written"


def is_elementwise(expr: Expr) -> bool:
    """True also for markers: elementwise nodes that a later pass gives a meaning."""
    return expr.op not in STRUCTURAL


def common_shape(*shapes: Shape) -> Shape:
    distinct = set(shapes) - {()}
    if len(distinct) < 2:
        return distinct.pop() if distinct else ()
    try:
        return np.broadcast_shapes(*distinct)
    except ValueError:
        listed = " and ".join(map(str, dict.fromkeys(filter(None, shapes))))
        raise ValueError(f"shapes {listed} do not broadcast together") from None


def elementwise(op: str, args: Sequence[Expr], kind: type, attr: Hashable = None) -> Expr:
    """A node whose operands are scalars or have its own shape."""
    shape = common_shape(*(arg.shape for arg in args))
    if 0 in shape:
        return constant(np.zeros(shape), kind)
    if shape:
        args = [unspread(broadcast_to(arg, shape)) if arg.shape else arg for arg in args]
    result = None if attr is AS_WRITTEN else _simplified(op, args, kind)
    if result is None:
        result = node(op, tuple(args), attr, shape if any(arg.shape for arg in args) else (), kind)
    return broadcast_to(result, shape)


def _simplified(op: str, args: Sequence[Expr], kind: type) -> Expr | None:
    """Only identities that also hold for NaN and the infinities."""
    if op in ELEMENTWISE and all(arg.op == "constant" for arg in args):
        with np.errstate(all="ignore"):
            return constant(ELEMENTWISE[op](*(arg.attr for arg in args)), kind)
    first, last = args[0], args[-1]
    if op == "where":
        if first.op == "constant" and not first.shape:
            return args[1] if first.attr else last
        return last if args[1] is last else None
    if op in ("negative", "logical_not") and first.op == op:
        return first.args[0]
    if op == "multiply_add" and first.op == "multiply" and first.shape and not args[1].shape:
        # Two scalar factors, such as a gain and a step, need only meet the array once.
        for factor, array in (first.args, first.args[::-1]):
            if not factor.shape:
                return multiply_add(array, factor * args[1], last)
    if op in ("subtract", "divide"):
        return first if is_constant(last, op == "divide") else None
    for one, other in ((first, last), (last, first)):
        if op in _NEUTRAL and is_constant(one, _NEUTRAL[op]) and (kind is bool or op not in LOGIC):
            return other
        if op in ("bitwise_and", "bitwise_or") and kind is bool and is_constant(one, op == "bitwise_or"):
            return one
    return None


_NEUTRAL = {"add": 0, "multiply": 1, "bitwise_and": 1, "bitwise_or": 0, "minimum": np.inf, "maximum": -np.inf}


def cast(value: Operand, kind: type) -> Expr:
    if not isinstance(value, Expr | list | tuple):
        return constant(value, kind)
    expr = as_expr(value)
    if expr.kind is kind:
        return expr
    if kind is bool:
        was_bool = expr.op == "to_float" and expr.args[0].kind is bool
        return expr.args[0] if was_bool else apply("not_equal", expr, 0)
    return elementwise("to_float" if kind is float else "to_int", [expr], kind)


def _kind_of(number: Array | float) -> type:
    return (
        {"b": bool, "i": int, "u": int}.get(np.asarray(number).dtype.kind, float)
        if hasattr(number, "dtype")
        else type(number)
    )


def common_kind(values: Sequence[Operand]) -> type:
    """Ints stay ints among themselves and whole numbers. All other arithmetic is in floats."""
    kinds = {value.kind if isinstance(value, Expr) else _kind_of(value) for value in values}
    if kinds == {bool}:
        return bool
    return int if kinds <= {int, bool} and any(getattr(v, "kind", None) is int for v in values) else float


def apply(op: str, *values: Operand, attr: Hashable = None) -> Expr:
    """The NumPy function named `op`, with its operands brought to a common kind."""
    kind = common_kind(values)
    if op in LOGIC:
        if kind is float:
            raise TraceError(
                "&, |, ^ and ~ take conditions, as in (x > 0) & (y > 0), or signals after .astype(int)"
            )
    elif op in FLOAT_FUNCTIONS or kind is bool:
        kind = float
    return elementwise(op, [cast(value, kind) for value in values], bool if op in COMPARISONS else kind, attr)


def where(condition: Operand, yes: Operand, no: Operand) -> Expr:
    kind = common_kind((yes, no))
    return elementwise("where", [cast(condition, bool), cast(yes, kind), cast(no, kind)], kind)


def multiply_add(a: Operand, b: Operand, c: Operand) -> Expr:
    """a * b + c, which machine code rounds once. A plain product and sum are never fused."""
    return elementwise("multiply_add", [cast(value, float) for value in (a, b, c)], float)


def logical_not(value: Operand) -> Expr:
    return elementwise("logical_not", [cast(value, bool)], bool)


def maximum(a: Operand, b: Operand) -> Expr:
    return apply("maximum", a, b)


def minimum(a: Operand, b: Operand) -> Expr:
    return apply("minimum", a, b)


def clip(value: Operand, low: Operand, high: Operand) -> Expr:
    return minimum(maximum(value, low), high)


def is_finite(value: Operand) -> Expr:
    return apply("less", apply("absolute", value), np.inf, attr=SMOOTH)


def shift_right(value: Expr, bits: int) -> Expr:
    return elementwise("shift_right", [value, constant(bits, int)], int)


def in_any_lane(flag: Expr) -> Expr:
    """`flag` itself. In a batched program, whether it holds for any of the copies run together."""
    return flag if flag.op == "constant" else elementwise("in_any_lane", [flag], bool)


IDENTITIES = {
    "add": 0.0,
    "multiply": 1.0,
    "maximum": -np.inf,
    "minimum": np.inf,
    "bitwise_or": False,
    "bitwise_and": True,
}


def without(shape: Shape, axis: int) -> Shape:
    return shape[:axis] + shape[axis + 1 :]


def reduce(op: str, expr: Expr, axis: int) -> Expr:
    """Combine floats or bools along one axis."""
    shape = without(expr.shape, axis)
    if expr.op == "constant":
        return constant(reduce_array(op, expr.attr, axis))
    if expr.shape[axis] == 1:
        return expr.reshape(shape)
    if op in ("maximum", "minimum", *LOGIC) and not unspread(expr).shape:
        return broadcast_to(unspread(expr), shape)
    return node("reduce", (expr,), (op, axis), shape, expr.kind)


def reduce_array(op: str, array: Array, axis: int) -> Any:
    return getattr(np, op).reduce(array, axis, initial=IDENTITIES[op])


def dot(a: Expr, b: Expr, axis: int) -> Expr:
    """The sum of a * b along an axis of their common shape."""
    shape = common_shape(a.shape, b.shape)
    axis %= len(shape)
    if shape[axis] <= 1:
        return reduce("add", a * b, axis)
    args = broadcast_to(cast(a, float), shape), broadcast_to(cast(b, float), shape)
    return node("dot", args, ("add", axis), without(shape, axis), float)
