"""NumPy's arithmetic, reductions and products, in terms of the few operations of the graph."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from .. import arithmetic, movement
from ..arithmetic import SMOOTH, apply, cast, dot, is_finite, logical_not, maximum, minimum, where
from ..expr import OVERLOADS, Expr, Operand, TraceError, as_expr, constant
from ..routines import dense, sorting
from . import indexing
from .shapes import Axes, concatenate, diag, moveaxis, overloads, pad

Bound: TypeAlias = "Operand | None"


@overloads(np.power, np.float_power)
def _power(base: Operand, exponent: Operand) -> Expr:
    base, exponent = cast(base, float), cast(exponent, float)
    if exponent.op != "constant" or exponent.shape:
        return apply("power", base, exponent)
    power = float(exponent.attr)
    if power == 0.5:
        return apply("sqrt", base)
    if not power.is_integer() or not 1 <= abs(power) <= 16:
        return apply("power", base, exponent)
    result = base
    for bit in f"{abs(int(power)):b}"[1:]:
        result = result * result * base if bit == "1" else result * result
    return result if power > 0 else 1 / result


@overloads(np.clip)
def _clip(
    a: Operand, a_min: Bound = None, a_max: Bound = None, *, min: Bound = None, max: Bound = None
) -> Expr:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    return arithmetic.clip(a, -np.inf if low is None else low, np.inf if high is None else high)


@overloads(np.round, np.around)
def _round(a: Expr, decimals: int = 0) -> Expr:
    scale = 10.0 ** abs(operator.index(decimals))
    return apply("rint", a * scale) / scale if decimals >= 0 else apply("rint", a / scale) * scale


@overloads(np.floor_divide)
def _floor_divide(dividend: Operand, divisor: Operand) -> Expr:
    a, b = cast(dividend, float), cast(divisor, float)
    rest = apply("remainder", a, b)
    quotient = apply("rint", (a - rest) / b)
    if b.op == "constant" and np.isfinite(b.attr).all() and b.attr.all():
        return quotient
    # The remainder is NaN for a divisor of 0, and infinite for an infinite one of the other sign.
    by_zero, is_beyond = (apply("equal", *pair, attr=SMOOTH) for pair in ((b, 0), (abs(rest), np.inf)))
    return where(by_zero, a / b, where(is_beyond, -1, quotient))


@overloads(np.astype)
def _astype(x: Expr, dtype: DTypeLike, *, copy: bool = True) -> Expr:
    wanted = np.dtype(dtype)
    if wanted.kind not in "biu" and wanted != np.dtype(float):
        raise TraceError(f"a signal cannot become {wanted}. Use float, int or bool")
    return cast(x, {"b": bool, "f": float}.get(wanted.kind, int))


@overloads(np.logaddexp)
def _logaddexp(first: Operand, second: Operand) -> Expr:
    a, b = cast(first, float), cast(second, float)
    # Equal infinities have no difference. At a tie, both extremes take the slope that they have for a > b.
    gap = where((a == b) & ~is_finite(a), 0, minimum(b - a, a - b))
    return maximum(a, b) + apply("log1p", apply("exp", gap))


@overloads(np.select)
def _select(conditions: Sequence[Operand], choices: Sequence[Operand], default: Operand = 0) -> Operand:
    for condition, choice in reversed(list(zip(conditions, choices, strict=True))):
        default = where(condition, choice, default)
    return default


@overloads(np.polyval)
def _polyval(p: Operand, x: Operand) -> Expr:
    result = movement.broadcast_to(constant(0), as_expr(x).shape)
    for coefficient in as_expr(p):
        result = result * x + coefficient
    return result


def _reduction(op: str, kind: type) -> Callable[..., Expr]:
    def reduced(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Expr:
        result = whole = cast(a, kind)
        axes = range(whole.ndim) if axis is None else normalize_axis_tuple(axis, whole.ndim)
        for one in sorted(axes, reverse=True):
            result = arithmetic.reduce(op, result, one)
        kept = tuple(1 if i in axes else n for i, n in enumerate(whole.shape))
        return movement.reshape(result, kept) if keepdims else result

    return reduced


@overloads(np.mean)
def _mean(a: Expr, axis: Axes = None, *, keepdims: bool = False) -> Expr:
    total = a.sum(axis, keepdims=keepdims)
    return total / (a.size // total.size)


@overloads(np.var)
def _var(a: Expr, axis: Axes = None, *, ddof: int = 0, keepdims: bool = False) -> Expr:
    total = ((a - _mean(a, axis, keepdims=True)) ** 2).sum(axis, keepdims=keepdims)
    variance: Expr = total / max(a.size // total.size - ddof, 0)
    return variance


def _position_of(extreme: Callable[..., Expr], a: Expr, axis: int | None = None) -> Expr:
    if axis is None:
        a, axis = a.ravel(), 0
    axis = normalize_axis_index(axis, a.ndim)
    positions = movement.spread(constant(np.arange(a.shape[axis])), a.shape, [axis])
    return where((a == extreme(a, axis, keepdims=True)) | (a != a), positions, np.inf).min(axis)


@overloads(np.cumsum)
def _cumsum(a: Expr, axis: int | None = None) -> Expr:
    if axis is None:
        a, axis = a.ravel(), 0
    total = cast(moveaxis(a, axis, 0), float)
    for bit in range((len(total) - 1).bit_length()):
        total = concatenate([total[: 2**bit], total[2**bit :] + total[: -(2**bit)]])
    return moveaxis(total, 0, axis)


@overloads(np.matmul)
def _matmul(left: Operand, right: Operand) -> Expr:
    """As in NumPy, except that a scalar stands for a vector of that value."""
    a, b = as_expr(left), as_expr(right)
    if not a.shape and not b.shape:
        return a * b
    inner = b.shape[max(b.ndim - 2, 0)] if b.shape else a.shape[-1]
    if a.shape and a.shape[-1] != inner:
        raise ValueError(f"shapes {a.shape} and {b.shape} do not fit a matrix product")
    if b.ndim < 2:
        return dot(a, b, -1)
    if a.ndim < 2:
        return dot(a[..., None], b, -2)
    return dot(a[..., None], b[..., None, :, :], -2)


@overloads(np.dot)
def _dot(left: Operand, right: Operand) -> Expr:
    a, b = as_expr(left), as_expr(right)
    if b.ndim > 2:
        raise TraceError("np.dot is traced for vectors and matrices. Use @ or np.tensordot")
    return a @ b if a.shape and b.shape else a * b


@overloads(np.tensordot)
def _tensordot(left: Operand, right: Operand, axes: int = 2) -> Expr:
    a, b = as_expr(left), as_expr(right)
    if a.shape[a.ndim - axes :] != b.shape[:axes]:
        raise ValueError(f"shapes {a.shape} and {b.shape} do not share {axes} axes")
    padded = a[(..., *[None] * (b.ndim - axes))]
    if not axes:
        return padded * b
    return dot(padded, b, a.ndim - 1).sum(tuple(range(a.ndim - axes, a.ndim - 1)))


@overloads(np.cross)
def _cross(left: Operand, right: Operand) -> Expr:
    a, b = as_expr(left), as_expr(right)
    if not a.shape[-1:] == b.shape[-1:] == (3,):
        raise ValueError(f"a cross product needs vectors of 3, not shapes {a.shape} and {b.shape}")
    return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]


@overloads(np.linalg.norm)
def _norm(x: Expr, ord: float | None = None, axis: int | None = None, keepdims: bool = False) -> Expr:
    x = cast(x, float)
    if ord is not None and x.ndim > 1 and not isinstance(axis, int):
        raise TraceError("of the norms of a matrix, only the default can be traced")
    if ord in (None, 2):
        return apply("sqrt", (x * x).sum(axis, keepdims=keepdims))
    if ord not in (1, np.inf):
        raise TraceError("only the norms 1, 2 and inf can be traced")
    return (Expr.sum if ord == 1 else Expr.max)(abs(x), axis, keepdims=keepdims)


@overloads(np.convolve)
def _convolve(a: Operand, v: Operand, mode: str = "full") -> Expr:
    short, long = sorted((as_expr(a).ravel(), as_expr(v).ravel()), key=len)
    extra = len(short) - 1
    first, length = {
        "full": (0, len(long) + extra),
        "same": (extra // 2, len(long)),
        "valid": (extra, len(long) - extra),
    }[mode]
    windows = movement.view(pad(long, extra), movement.Map((first,), ((1, 1),)), (length, len(short)))
    return windows @ short[::-1]


@overloads(np.median)
def _median(a: Expr, axis: int | None = None) -> Expr:
    ordered = sorting.sort(a.ravel() if axis is None else moveaxis(a, axis, -1))
    length, last = ordered.shape[-1], ordered[..., -1]
    middle = ordered[..., length // 2]
    return where(last != last, last, middle if length % 2 else (middle + ordered[..., length // 2 - 1]) / 2)


@overloads(np.trace)
def _trace(a: Expr) -> Expr:
    if a.ndim != 2:
        raise TraceError("np.trace is traced for one matrix")
    return diag(a).sum()


def _filled(a: Expr, fill_value: Operand) -> Expr:
    return movement.broadcast_to(cast(fill_value, float), a.shape)


def _on_bools(op: str) -> Callable[[Operand, Operand], Expr]:
    return lambda a, b: apply(op, cast(a, bool), cast(b, bool))


for _name in (*arithmetic.COMPARISONS, *arithmetic.ALSO_FOR_INTS, *arithmetic.LOGIC):
    OVERLOADS[getattr(np, _name)] = partial(apply, _name)
for _name in arithmetic.FLOAT_FUNCTIONS:
    OVERLOADS.setdefault(getattr(np, _name), partial(apply, _name))

OVERLOADS.update(
    {
        np.greater: lambda a, b: apply("less", b, a),
        np.greater_equal: lambda a, b: apply("less_equal", b, a),
        np.logical_and: _on_bools("bitwise_and"),
        np.logical_or: _on_bools("bitwise_or"),
        np.logical_xor: _on_bools("bitwise_xor"),
        np.logical_not: logical_not,
        np.invert: lambda x: logical_not(x) if x.kind is bool else x ^ -1,
        np.where: where,
        np.isfinite: is_finite,
        np.isnan: lambda x: x != x,
        np.isinf: lambda x: abs(x) == np.inf,
        np.positive: as_expr,
        np.copy: as_expr,
        np.fabs: abs,
        np.square: lambda x: x * x,
        np.reciprocal: lambda x: 1 / x,
        np.exp2: lambda x: apply("power", 2, x),
        np.deg2rad: lambda x: x * (np.pi / 180),
        np.rad2deg: lambda x: x * (180 / np.pi),
        np.sign: lambda x: where(x > 0, 1, where(x < 0, -1, x - x)),
        np.heaviside: lambda x, middle: where(x > 0, 1, where(x < 0, 0, where(x != x, x, middle))),
        np.fmax: lambda a, b: where(a != a, b, where(b != b, a, maximum(a, b))),
        np.fmin: lambda a, b: where(a != a, b, where(b != b, a, minimum(a, b))),
        np.sinc: lambda x: where(x == 0, 1, apply("sin", np.pi * x) / (np.pi * x)),
        np.sum: _reduction("add", float),
        np.prod: _reduction("multiply", float),
        np.max: _reduction("maximum", float),
        np.min: _reduction("minimum", float),
        np.any: _reduction("bitwise_or", bool),
        np.all: _reduction("bitwise_and", bool),
        np.std: lambda *args, **keywords: apply("sqrt", _var(*args, **keywords)),
        np.argmax: partial(_position_of, Expr.max),
        np.argmin: partial(_position_of, Expr.min),
        np.linalg.solve: dense.solve,
        np.linalg.inv: lambda a: dense.solve(a, np.eye(a.shape[-1])),
        np.sort: lambda a, axis=-1: moveaxis(sorting.sort(moveaxis(a, axis, -1)), -1, axis),
        np.outer: lambda a, b: as_expr(a).ravel()[:, None] * as_expr(b).ravel(),
        np.vecdot: lambda a, b: dot(as_expr(a), as_expr(b), -1),
        np.ptp: lambda a, axis=None: a.max(axis) - a.min(axis),
        np.interp: indexing.interp,
        np.searchsorted: indexing.position_among,
        np.zeros_like: lambda a: _filled(a, 0),
        np.ones_like: lambda a: _filled(a, 1),
        np.full_like: _filled,
    }
)
OVERLOADS[np.amax], OVERLOADS[np.amin] = OVERLOADS[np.max], OVERLOADS[np.min]
