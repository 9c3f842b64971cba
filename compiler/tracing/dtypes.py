"""Gives an operation the meaning that NumPy's types give it.

Formulas compute in floats, so that True + True is 2, which suits signals. A user's code expects what
NumPy does. So NumPy is asked for the type of each result, on zeros, and the formula is made to fit it.
"""

import operator
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from ..arithmetic import AS_WRITTEN, apply, cast, elementwise, where
from ..expr import Array, Expr, TraceError, as_expr, constant, overloaded
from .values import Traced, Window

Function = Callable[..., Any]

_BITWISE = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert)
_ON_BOOLS = {np.add: np.bitwise_or, np.multiply: np.bitwise_and}
# Their results may share memory with their first argument.
_VIEWS = (
    *(operator.getitem, np.reshape, np.ravel, np.transpose, np.moveaxis, np.squeeze, np.expand_dims),
    *(np.flip, np.atleast_1d, np.atleast_2d, np.broadcast_to),
)
# They cut off the fraction of a number that goes into an array of integers.
_TRUNCATING = (np.astype, np.full_like, np.pad)


def as_numpy(
    function: Function, args: Sequence[Any], keywords: Mapping[str, Any], *, is_operator: bool
) -> Any:
    if function in (np.shape, np.ndim, np.size):
        return overloaded(function, args, keywords)
    operands = list(_leaves([*args, *keywords.values()]))
    if any(isinstance(x, np.ndarray) and type(x).__mul__ is not np.ndarray.__mul__ for x in operands):
        raise TraceError("a matrix or a masked array has arithmetic of its own. Use np.asarray")
    is_python = is_operator and all(map(_is_python, operands))
    if is_python and (function is np.invert or function not in _BITWISE):
        args = _mapped(_counted, args)
    signals = [x for x in _leaves([*args, *keywords.values()]) if isinstance(x, Expr)]
    is_plain = isinstance(function, np.ufunc) and all(x.dtype.kind == "f" for x in signals)
    dtype = None if is_plain else _result_type(function, args, keywords)
    formula = _fitted(function, args, {key: _mapped(_formula, x) for key, x in keywords.items()}, dtype)
    result = Traced(formula, None if dtype is None or dtype.kind == "f" else dtype)
    result.is_python = is_python
    if function in _VIEWS and result.shape and isinstance(args[0], Traced) and len(signals) == 1:
        _share_memory(result, Window(args[0], lambda whole: function(whole, *args[1:], **keywords)))
    return result


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, list | tuple):
        for item in value:
            yield from _leaves(item)
    else:
        yield value


def _mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_mapped(change, item) for item in value)
    return change(value)


def _formula(value: object) -> object:
    return value.formula if isinstance(value, Expr) else value


def _is_python(value: object) -> bool:
    return value.is_python if isinstance(value, Traced) else type(value) in (bool, int, float)


def _counted(value: Traced | float) -> Traced | float:
    """Python's True and False are integers."""
    if isinstance(value, Traced):
        return Traced(cast(value, float), np.dtype(int)) if value.dtype.kind == "b" else value
    return +value


def _share_memory(view: Traced, window: Window) -> None:
    base = window.base
    layout = np.empty(base.shape, bool) if base.layout is None else base.layout
    with suppress(IndexError, TypeError, ValueError):
        if np.may_share_memory(part := window.cut(layout), layout):
            view.look_through(window, part)


def _stand_in(value: object, longest: int | None) -> object:
    if isinstance(value, Traced) and value.is_python:
        return value.dtype.type().item()
    if isinstance(value, Expr):
        value = np.broadcast_to(np.zeros((), value.dtype), value.shape)
    return value[(slice(longest),) * value.ndim] if isinstance(value, np.ndarray) else value


def _result_type(
    function: Function, args: Sequence[Any], keywords: Mapping[str, Any]
) -> np.dtype[Any] | None:
    """None where NumPy refuses what formulas allow, such as True - False, or a scalar among vectors."""
    # Short arrays spare the work of a large product, but do not fit every index or shape.
    for longest in (2, None):
        values, named = _mapped(partial(_stand_in, longest=longest), (args, list(keywords.values())))
        with suppress(Exception), np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            result: Array = np.asarray(function(*values, **dict(zip(keywords, named, strict=True))))
            return result.dtype
    return None


def _fitted(
    function: Function, args: Sequence[Any], keywords: dict[str, Any], dtype: np.dtype[Any] | None
) -> Expr:
    plain = _mapped(_formula, args)
    if dtype is None or dtype.kind == "f":
        if dtype == np.float16:
            raise TraceError(f"np.{function.__name__} would work in float16 here. Use .astype(float) first")
        result = _applied(function, plain, keywords)
        if function is np.add and any(result is x for x in plain):
            # Adding 0 was simplified away, but it turns -0 into 0.
            return _plus_zero(result) if all(map(_is_no_negative_zero, plain)) else result
        return result if dtype is None else cast(result, float)
    if dtype.kind == "b":
        return _boolean(function, plain, keywords)
    return _integer(function, plain, keywords, dtype)


def _applied(function: Function, args: list[Any], keywords: dict[str, Any]) -> Expr:
    # A placeholder of unknown shape has its own way to be indexed.
    return as_expr(args[0][args[1]] if function is operator.getitem else overloaded(function, args, keywords))


def _is_no_negative_zero(value: Any) -> bool:
    number = value.attr if isinstance(value, Expr) and value.op == "constant" else value
    return isinstance(number, Expr) or not np.signbit(number).any()


def _plus_zero(value: Expr) -> Expr:
    """Turns -0 into 0. Division and arctan2 can tell them apart."""
    if value.kind is not float or value.op == "constant":
        return value
    return elementwise("add", [value, constant(0)], float, AS_WRITTEN)


def _boolean(function: Function, args: list[Any], keywords: dict[str, Any]) -> Expr:
    function = _ON_BOOLS.get(function, function)  # type: ignore[call-overload]
    if function in _BITWISE:
        args = [cast(x, bool) for x in args]
    result = _applied(function, args, keywords)
    # An index that is out of range must show as NaN.
    if function in (operator.getitem, np.take):
        return result
    return cast(result % 2 if function is np.diff else result, bool)


def _integer(function: Function, args: list[Any], keywords: dict[str, Any], dtype: np.dtype[Any]) -> Expr:
    if function is np.reciprocal or dtype == np.uint64:
        raise TraceError(f"np.{function.__name__} would work in {dtype} here. Use .astype(float) first")
    if function is np.astype and args[0].kind is float:
        # A cast jumps, and solvers look for the jumps of a rounding.
        args = [apply("trunc", args[0]), *args[1:]]
    # What .astype(int) made may need all 64 bits.
    is_wide = any(isinstance(x, Expr) and x.kind is int for x in args)
    if function in _BITWISE or (is_wide and isinstance(function, np.ufunc)):
        args = [cast(x, int) for x in args]
    if is_wide and function in (np.floor_divide, np.remainder):
        result = _divided(*args)[function is np.remainder]
    else:
        result = _applied(function, args, keywords)
    if function in (np.floor_divide, np.remainder, np.fmod):
        result = where(apply("equal", args[1], 0), 0, result)
    if result.kind is float and function in _TRUNCATING:
        result = apply("trunc", result)
    if dtype.itemsize < 8 and function is not operator.getitem:
        lowest = int(np.iinfo(dtype).min)
        return as_expr(((cast(result, int) - lowest) & (256**dtype.itemsize - 1)) + lowest)
    result = cast(result, float) if result.kind is bool else result
    # Integers have no -0, which a product of floats may give.
    return result if function in (np.where, np.sum, *_VIEWS) else _plus_zero(result)


def _divided(a: Expr, b: Expr) -> tuple[Expr, Expr]:
    """The exact quotient and remainder of 64-bit integers. A division in floats finds 50 bits at a time."""
    quotient, rest = constant(0, int), a
    for _ in range(2):
        step = cast(apply("trunc", rest / b), int)
        quotient, rest = quotient + step, rest - step * b
    is_over = (rest != 0) & ((rest < 0) ^ (b < 0))
    return quotient - is_over, where(is_over, rest + b, rest)
