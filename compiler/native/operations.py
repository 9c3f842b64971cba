"""Each elementwise operation and reduction in machine code, with NumPy's meaning."""

import operator
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ..arithmetic import FLOAT_FUNCTIONS, IDENTITIES
from ..expr import Array, Expr
from . import maths
from .code import Value, power_of_two


def _extreme(wins: Callable[[Value, Value], Value], a: Value, b: Value, a_is_number: bool = False) -> Value:
    """One instruction on x86, which hands on a NaN in `b`. A NaN in `a` takes two more."""
    result = a.code.select(wins(a, b), a, b)
    return result if a_is_number or a.element != "double" else a.code.select(a.is_nan(), a, result)


def _remainder(a: Value, b: Value) -> Value:
    code, rest = a.code, maths.fmod(a, b)
    wrapped = code.select((rest < 0) ^ (b < 0), rest + b, rest)
    return code.select(rest.equals(0), code.intrinsic("copysign", 0.0, b), wrapped)


def _intrinsic(name: str) -> Callable[..., Value]:
    return lambda *operands: operands[0].code.intrinsic(name, *operands)


OPERATIONS: dict[str, Callable[..., Value]] = {
    **{
        op: partial(maths.each_lane, {"power": "pow"}.get(op, op.replace("arc", "a")))
        for op in FLOAT_FUNCTIONS
    },
    **{op: _intrinsic(op) for op in ("sqrt", "floor", "ceil", "rint", "trunc", "copysign")},
    **maths.FUNCTIONS,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "multiply_add": _intrinsic("fmuladd"),
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": abs,
    "remainder": _remainder,
    "maximum": partial(_extreme, operator.gt),
    "minimum": partial(_extreme, operator.lt),
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": Value.equals,
    "not_equal": Value.differs,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "logical_not": operator.invert,
    "shift_right": operator.rshift,
    "where": lambda condition, yes, no: condition.code.select(condition, yes, no),
    "to_float": lambda x: x.to("double"),
    "to_int": lambda x: x.to("i64"),
}


def operate(expr: Expr, operands: Sequence[Value]) -> Value:
    if expr.op in ("maximum", "minimum"):
        for i, arg in enumerate(expr.args):
            if arg.op == "constant" and not np.isnan(arg.attr).any():
                return OPERATIONS[expr.op](operands[i], operands[1 - i], a_is_number=True)
    return OPERATIONS[expr.op](*operands)


def combine(op: str, vector: Value, groups: Array) -> Value:
    """Reduce, as a tree, the elements of `vector` that each column of `groups` lists."""
    if vector.element == "i1" and groups.shape[1] == 1:
        return vector.across(op.removeprefix("bitwise_"))
    rows = power_of_two(len(groups))
    picks = np.full((rows, groups.shape[1]), vector.lanes)
    picks[: len(groups)] = groups
    vector = vector.shuffle(picks.flat, vector.code.constant(IDENTITIES[op], vector.element, vector.lanes))
    while vector.lanes > groups.shape[1]:
        half = vector.lanes // 2
        vector = OPERATIONS[op](vector.shuffle(range(half)), vector.shuffle(range(half, 2 * half)))
    return vector
