"""The expression graph: immutable formulas over variables, which NumPy code builds as it runs."""

from __future__ import annotations

import enum
import hashlib
import math
import operator
import weakref
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Shape: TypeAlias = tuple[int, ...]
Array: TypeAlias = NDArray[Any]
Operand: TypeAlias = "Expr | Array | float"

MAX_ELEMENTS = 2**40

# What each NumPy function means for an expression. The modules that define operations fill it.
OVERLOADS: dict[Any, Callable[..., Any]] = {}


class TraceError(TypeError):
    """Code did something with a signal that has no traced form."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        if tracer := TRACER.get():
            tracer.refuse(self)


class Tracer(Protocol):
    """Hears all that a user's code does with signals. Our own code runs without one."""

    def call(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        keywords: Mapping[str, Any],
        *,
        is_operator: bool,
    ) -> Any: ...

    def decide(self, signal: Expr) -> bool: ...

    def require(self, message: str, condition: Expr) -> None: ...

    def refuse(self, error: TraceError) -> None: ...


TRACER: ContextVar[Tracer | None] = ContextVar("tracer", default=None)


class tracing:
    def __init__(self, tracer: Tracer | None) -> None:
        self.tracer = tracer

    def __enter__(self) -> None:
        self.token = TRACER.set(self.tracer)

    def __exit__(self, *_: object) -> None:
        TRACER.reset(self.token)


def _call(function: Any, args: Any, keywords: Any, *, is_operator: bool = False) -> Any:
    if tracer := TRACER.get():
        return tracer.call(function, args, keywords, is_operator=is_operator)
    return overloaded(function, args, keywords)


def overloaded(function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    traced = OVERLOADS[function]
    try:
        return traced(*args, **keywords)
    except TraceError:
        raise
    except TypeError as error:
        raise TraceError(f"np.{function.__name__} cannot be traced with these arguments") from error


def _operator(function: Any, *, swapped: bool = False) -> Callable[[Expr, Any], Expr]:
    def method(self: Expr, other: Any) -> Any:
        if getattr(other, "__array_ufunc__", True) is None:
            return NotImplemented
        args = (other, self) if swapped else (self, other)
        if tracer := TRACER.get():
            return tracer.call(function, args, {}, is_operator=True)
        return OVERLOADS[function](*args)

    return method


def _method(function: Any, *, is_operator: bool = False) -> Callable[..., Expr]:
    return lambda *args, **keywords: _call(function, args, keywords, is_operator=is_operator)


class Expr:
    """One operation on arrays of float, int or bool. Equal formulas are the same object.

    `origin` is an opaque label that says where the operation came from.
    """

    __slots__ = ("__weakref__", "args", "attr", "kind", "op", "origin", "shape")

    def __init__(self, op: str, args: tuple[Expr, ...], attr: Any, shape: Shape, kind: type) -> None:
        if shape and math.prod(shape) > MAX_ELEMENTS:
            raise ValueError(f"an array of shape {shape} cannot fit in memory")
        self.op, self.args, self.attr, self.shape, self.kind = op, args, attr, shape, kind
        self.origin: str | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.kind)

    @property
    def formula(self) -> Expr:
        """Itself, but for what a user's code holds, which may change."""
        return self

    def __repr__(self) -> str:
        return f"<{self.op} {self.kind.__name__}{list(self.shape)}>"

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        if method not in ("__call__", "outer") or keywords:
            raise TraceError(f"np.{ufunc.__name__} can be traced only as a plain call, without options")
        if method == "outer":
            args = np.reshape(args[0], np.shape(args[0]) + (1,) * np.ndim(args[1])), args[1]
        return self.__array_function__(ufunc, (), args, {})

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if function not in OVERLOADS:
            raise TraceError(f"{function.__name__} is not among the NumPy functions that can be traced")
        return _call(function, args, keywords)

    def __bool__(self) -> bool:
        if tracer := TRACER.get():
            return tracer.decide(self)
        raise TraceError(
            "Python's if, and, or, min and max cannot look at a signal. "
            "Use np.where(condition, a, b), &, |, np.minimum or np.maximum"
        )

    def __float__(self) -> float:
        raise TraceError("a signal has no single value yet. Use NumPy's functions, such as np.sin")

    def __array__(self, *args: Any, **keywords: Any) -> Array:
        raise TraceError("a signal cannot become a plain array. Use np.stack to gather signals")

    def __setitem__(self, index: Any, value: Any) -> None:
        raise TraceError("a signal cannot be changed in place. Use np.where or np.concatenate")

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar signal has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Expr]:
        return (self[i] for i in range(len(self)))

    def __neg__(self) -> Expr:
        return _method(np.negative, is_operator=True)(self)

    def __pos__(self) -> Expr:
        return _method(np.positive, is_operator=True)(self)

    def __abs__(self) -> Expr:
        return _method(np.absolute, is_operator=True)(self)

    def __invert__(self) -> Expr:
        return _method(np.invert, is_operator=True)(self)

    @property
    def T(self) -> Expr:
        return _method(np.transpose)(self)

    def reshape(self, *shape: Any, **keywords: Any) -> Expr:
        return _method(np.reshape)(self, shape[0] if len(shape) == 1 else shape, **keywords)

    def transpose(self, *axes: Any) -> Expr:
        return _method(np.transpose)(self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self) -> Expr:
        return self.copy().ravel()

    __hash__ = object.__hash__
    __getitem__ = _operator(operator.getitem)
    __add__, __radd__ = _operator(np.add), _operator(np.add, swapped=True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, swapped=True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, swapped=True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, swapped=True)
    __floordiv__, __rfloordiv__ = _operator(np.floor_divide), _operator(np.floor_divide, swapped=True)
    __mod__, __rmod__ = _operator(np.remainder), _operator(np.remainder, swapped=True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, swapped=True)
    __matmul__, __rmatmul__ = _operator(np.matmul), _operator(np.matmul, swapped=True)
    __and__ = __rand__ = _operator(np.bitwise_and)
    __or__ = __ror__ = _operator(np.bitwise_or)
    __xor__ = __rxor__ = _operator(np.bitwise_xor)
    __lt__, __gt__ = _operator(np.less), _operator(np.greater)
    __le__, __ge__ = _operator(np.less_equal), _operator(np.greater_equal)
    __eq__, __ne__ = _operator(np.equal), _operator(np.not_equal)  # type: ignore[assignment]
    sum, prod, mean, std, var = map(_method, (np.sum, np.prod, np.mean, np.std, np.var))
    max, min, any, all = map(_method, (np.max, np.min, np.any, np.all))
    argmax, argmin, cumsum, clip, dot = map(_method, (np.argmax, np.argmin, np.cumsum, np.clip, np.dot))
    ravel, squeeze, copy, astype, round = map(_method, (np.ravel, np.squeeze, np.copy, np.astype, np.round))


class Role(enum.Enum):
    PARAMETER = "set by the host, and only read by programs"
    STATE = "kept from one call of a program to the next"
    BUFFER = "filled by programs and emptied by the host"
    CACHE = "kept while a program runs, across the bodies that it calls"
    LOCAL = "meaningless once its program or called body returns"


class Variable(Expr):
    """A named array. A formula reads the value that it has when the formula's statement runs.

    `row_axis` is the axis, if any, that programs address one row at a time.
    """

    __slots__ = ("name", "role", "row_axis")

    def __init__(
        self,
        name: str,
        shape: Shape = (),
        kind: type = float,
        role: Role = Role.LOCAL,
        row_axis: int | None = None,
    ) -> None:
        super().__init__("variable", (), None, shape, kind)
        self.name, self.role, self.row_axis = name, role, row_axis

    def __repr__(self) -> str:
        return f"<{self.name} {self.kind.__name__}{list(self.shape)}>"

    def reshaped(self, shape: Shape) -> Variable:
        """A new variable like this one, with leading axes added or dropped."""
        row_axis = None if self.row_axis is None else self.row_axis + len(shape) - self.ndim
        variable = Variable(self.name, shape, self.kind, self.role, row_axis)
        variable.origin = self.origin
        return variable


_interned: weakref.WeakValueDictionary[Hashable, Expr] = weakref.WeakValueDictionary()


def node(op: str, args: tuple[Expr, ...], attr: Hashable, shape: Shape, kind: type) -> Expr:
    if TRACER.get():
        args = tuple(arg.formula for arg in args)
    key = (op, attr, shape, *map(id, args))
    found = _interned.get(key)
    if found is None:
        found = _interned[key] = Expr(op, args, attr, shape, kind)
    return found


def constant(value: Any, kind: type | None = None) -> Expr:
    """Numbers are floats unless `kind` says otherwise, as signals are."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise TraceError(f"a signal must be real, not {type(value).__name__}")
    kind = kind or (bool if array.dtype == bool else float)
    array = np.array(array, kind, order="C")
    array.flags.writeable = False
    key = (kind, array.shape, array.tobytes() if array.size < 9 else hashlib.blake2b(array.data).digest())
    found = _interned.get(key)
    if found is None:
        found = _interned[key] = Expr("constant", (), array, array.shape, kind)
    return found


def as_expr(value: Any) -> Expr:
    if isinstance(value, Expr):
        return value.formula
    if isinstance(value, list | tuple):
        with tracing(None):
            try:
                return constant(value)
            except TraceError:
                return _method(np.stack)(value)
    return constant(value)


def is_constant(expr: Expr, value: float) -> bool:
    return expr.op == "constant" and not expr.shape and bool(expr.attr == value)


def walk(roots: Iterable[Expr], known: Container[Expr] = ()) -> list[Expr]:
    """Every node under `roots`, operands first, stopping short of the `known` ones."""
    order: dict[Expr, None] = {}
    # Each node on the way down, with the operands that it has left. No recursion: formulas can be deep.
    stack: list[tuple[Any, Iterator[Expr]]] = []
    parent, left = None, iter(roots)
    while True:
        for expr in left:
            if expr not in order and expr not in known:
                if expr.args:
                    stack.append((parent, left))
                    parent, left = expr, iter(expr.args)
                    break
                order[expr] = None
        else:
            if parent is None:
                return list(order)
            order[parent] = None
            parent, left = stack.pop()


def variables_in(roots: Iterable[Expr]) -> list[Variable]:
    return [expr for expr in walk(roots) if isinstance(expr, Variable)]


def dependents(roots: Iterable[Expr], sources: Iterable[Expr]) -> set[Expr]:
    """`sources`, and the nodes under `roots` that read any of them."""
    found = set(sources)
    for expr in walk(roots):
        if not found.isdisjoint(expr.args):
            found.add(expr)
    return found
