"""What a user's code holds in place of an array."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

import numpy as np

from ..arithmetic import cast, where
from ..expr import TRACER, Array, Expr, Operand, TraceError, as_expr, tracing
from ..movement import broadcast_to


class Formatted(TraceError):
    """It does no harm on a path that raises."""


class Window(NamedTuple):
    """How a view is cut from its base. `cut` takes arrays and formulas alike."""

    base: Traced
    cut: Callable[[Any], Any]


def _in_place(name: str) -> Callable[[Traced, Operand], Expr]:
    def method(self: Traced, other: Operand) -> Expr:
        result: Expr = getattr(self, f"__{name}__")(other)
        # NumPy's scalars never change. Where it would refuse, the name is given a new value, as for them.
        fits = result.shape == self.shape and np.can_cast(result.dtype, self.dtype, "same_kind")
        if not (self.shape and fits and self.is_writable):
            return result
        self[...] = result
        return self

    return method


class Traced(Expr):
    """A formula, with what NumPy knows of an array and formulas do not: its dtype, and its memory.

    It shows the fields of the formula that it holds at present. Small integers are held as floats.
    One that `is_python` stands for a number of Python's own, as `math` returns, for which True + True is 2.
    """

    __slots__ = ("_dtype", "_formula", "_seen", "is_python", "is_writable", "layout", "window")

    def __init__(
        self, formula: Expr, dtype: np.dtype[Any] | None = None, *, is_writable: bool = True
    ) -> None:
        self._hold(formula)
        self._dtype = formula.dtype if dtype is None else dtype
        self.origin, self.is_python, self.is_writable = None, False, is_writable
        # For a view: an array with its strides, which tells whether NumPy would copy it to reshape it.
        self.layout: Array | None = None
        self.window: Window | None = None
        self._seen: Expr | None = None

    def _hold(self, formula: Expr) -> None:
        self._formula = formula
        self.op, self.args, self.attr = formula.op, formula.args, formula.attr
        self.shape, self.kind = formula.shape, formula.kind

    def look_through(self, window: Window, layout: Array) -> None:
        self.window, self.layout, self._seen = window, layout, window.base.formula
        self.is_writable = window.base.is_writable and layout.flags.writeable

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._dtype

    @property
    def formula(self) -> Expr:
        if self.window and (whole := self.window.base.formula) is not self._seen:
            self._seen = whole
            with tracing(None):
                self._hold(self.window.cut(whole))
        return self._formula

    def __setitem__(self, index: Any, value: Operand) -> None:
        if not (self.shape and self.is_writable):
            raise TraceError(
                "an input, parameter or state cannot be changed in place. Change a .copy() of it"
            )
        if self.dtype.kind != "f":
            value = as_expr(value).astype(self.dtype)
        with tracing(None):
            new = as_expr(value)
            if isinstance(index, Expr) and index.kind is bool and index.shape == self.shape and not new.shape:
                self._write(where(index, new, self.formula))
            else:
                self._write(_scattered(self.formula, np.asarray(_positions(self)[index]), new))

    def _write(self, new: Expr) -> None:
        if self.window is None:
            self._hold(new)
        else:
            base, cut = self.window
            base._write(_scattered(base.formula, cut(_positions(base)), new))

    def __hash__(self) -> NoReturn:
        raise TraceError("a signal cannot be a key of a dict, or be looked for in a set. Compare it with ==")

    def __index__(self) -> NoReturn:
        raise TraceError("a signal cannot count or index in Python. Index an array of signals with it")

    def __int__(self) -> NoReturn:
        raise TraceError("a signal has no single value yet. Use .astype(int)")

    def __round__(self, digits: int | None = None) -> Expr:
        rounded: Any = np.round(self, digits or 0)
        if digits is not None and self.is_python:
            raise TraceError("Python rounds its own floats in decimal. Use np.round")
        return as_python(rounded, int) if digits is None else Traced(rounded.formula, rounded.dtype)

    def __divmod__(self, other: Operand) -> tuple[Expr, Expr]:
        return self // other, self % other

    def __format__(self, specification: str) -> str:
        if specification and (tracer := TRACER.get()):
            tracer.refuse(Formatted("a signal has no digits yet, except in the message of an error"))
        return "..."

    def __copy__(self) -> Expr:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Expr:
        return self.copy()

    __trunc__ = __int__
    __iadd__, __isub__, __imul__ = _in_place("add"), _in_place("sub"), _in_place("mul")
    __itruediv__, __ifloordiv__, __imod__ = _in_place("truediv"), _in_place("floordiv"), _in_place("mod")
    __iand__, __ior__, __ixor__ = _in_place("and"), _in_place("or"), _in_place("xor")
    __ipow__, __imatmul__ = _in_place("pow"), _in_place("matmul")


def as_python(value: Operand, kind: type) -> Traced:
    """A scalar signal, whose value is already of this kind, as one of Python's own numbers."""
    formula = as_expr(value)
    if formula.shape:
        raise TraceError(f"a signal of shape {formula.shape} is not one number. Use NumPy's functions")
    number = Traced(cast(formula, float) if kind is float else formula, np.dtype(kind))
    number.is_python = True
    return number


def _positions(array: Expr) -> Array:
    return np.arange(array.size).reshape(array.shape)


def _scattered(whole: Expr, positions: Array, values: Expr) -> Expr:
    """`whole`, with `values` at these flat positions."""
    sources = np.full(whole.shape, -1)
    sources.flat[positions.ravel()] = np.arange(positions.size)
    if values.shape:
        values = broadcast_to(values, positions.shape)
        if positions.shape == whole.shape and np.array_equal(sources, _positions(whole)):
            return values
        values = values.ravel()[np.maximum(sources, 0)]
    return broadcast_to(values, whole.shape) if sources.min() >= 0 else where(sources >= 0, values, whole)
