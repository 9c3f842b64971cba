"""A twin of a function, which finds stand-ins that take signals in place of `math`, `max` and the like.

The twin has the same code, with other globals. Nothing of the user's or of Python's is changed.
"""

from __future__ import annotations

import builtins
import dis
import inspect
import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, reduce
from itertools import pairwise
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from ..expr import TRACER, Expr, as_expr, constant
from .surroundings import code_in, is_users
from .values import Traced, as_python

Function = Callable[..., Any]

# Larger arrays that code fills in a loop are better left to Python.
LARGEST_FILLED = 256
_CACHED = type(cache(abs))


def _holds_signals(value: object) -> bool:
    return isinstance(value, Expr) or (isinstance(value, list | tuple) and any(map(_holds_signals, value)))


def _on_signals(original: Function, traced: Function) -> Function:
    def stand_in(*args: Any, **keywords: Any) -> Any:
        return (traced if _holds_signals(args) else original)(*args, **keywords)

    return stand_in


def _of_math(name: str, kind: type) -> Function:
    traced, has_domain = _NUMPYS.get(name) or getattr(np, name), name in _WITH_DOMAINS.split()

    def stand_in(*args: Any) -> Expr:
        numbers = [as_python(x, float) for x in args]
        result = as_python(traced(*numbers), kind)
        if has_domain and (tracer := TRACER.get()):
            was_finite = reduce(np.logical_and, map(np.isfinite, numbers))
            tracer.require(
                f"math.{name} is given a number outside its domain",
                as_expr(np.isfinite(result) | ~was_finite),
            )
        return result

    return _on_signals(getattr(math, name), stand_in)


# The functions of `math` that NumPy has under another name.
_NUMPYS: dict[str, Function] = {
    "asin": np.arcsin,
    "acos": np.arccos,
    "atan": np.arctan,
    "atan2": np.arctan2,
    "asinh": np.arcsinh,
    "acosh": np.arccosh,
    "atanh": np.arctanh,
    "degrees": np.rad2deg,
    "radians": np.deg2rad,
    "hypot": lambda *sides: reduce(np.hypot, sides[1:], abs(sides[0])),
    "log": lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
}
_ANYWHERE = (
    "sin cos tan sinh cosh tanh atan atan2 asinh exp exp2 expm1 cbrt fabs copysign hypot degrees radians"
)
_WITH_DOMAINS = "sqrt pow fmod log log2 log10 log1p asin acos acosh atanh"
_KINDS = {f"{_ANYWHERE} {_WITH_DOMAINS}": float, "floor ceil trunc": int, "isnan isinf isfinite": bool}


def _extreme(original: Function, numpys: np.ufunc) -> Function:
    """A corner rather than a branch. Python keeps the earlier of two values if either is NaN."""

    def of_two(a: Any, b: Any) -> Any:
        if not _holds_signals((a, b)) or np.ndim(a) or np.ndim(b):
            return original(a, b)
        result: Any = np.where(b != b, a, numpys(a, b))
        result.is_python = all(getattr(x, "is_python", type(x) in (bool, int, float)) for x in (a, b))
        return result

    def stand_in(*args: Any, **keywords: Any) -> Any:
        if keywords:
            return original(*args, **keywords)
        values = list(args[0] if len(args) == 1 else args)
        is_plain = not _holds_signals(values) or any(isinstance(x, list | tuple) for x in values)
        return original(values) if is_plain else reduce(of_two, values)

    return stand_in


class _Conversion:
    """`float` or `int`, which code also names as a dtype and in isinstance."""

    def __init__(self, kind: type) -> None:
        self.kind, self.dtype = kind, np.dtype(kind)

    def __call__(self, *args: Any) -> Any:
        if not args or not isinstance(args[0], Expr):
            return self.kind(*args)
        return as_python(args[0].astype(self.kind), self.kind)

    def __instancecheck__(self, value: object) -> bool:
        if not isinstance(value, Traced):
            return isinstance(value, self.kind)
        return not value.shape and value.dtype == self.dtype and (value.is_python or self.kind is float)

    def __eq__(self, other: object) -> bool:
        return other is self or other == self.kind

    def __hash__(self) -> int:
        return hash(self.kind)


def _array(value: Any, dtype: Any = None) -> Any:
    if isinstance(value, Expr) or not _holds_signals(value):
        array = np.copy(value)
    else:
        array = np.stack([_array(item) for item in value])
    return array if dtype is None else array.astype(dtype)


def _asarray(value: Any, dtype: Any = None) -> Any:
    is_ready = isinstance(value, Traced) and not value.is_python and (dtype is None or value.dtype == dtype)
    return value if is_ready else _array(value, dtype)


def _fillable(original: Function) -> Function:
    def stand_in(*args: Any, **keywords: Any) -> Any:
        array = original(*args, **keywords)
        return Traced(constant(array)) if array.dtype.char == "d" and array.size <= LARGEST_FILLED else array

    return stand_in


_BUILTINS = {"max": _extreme(max, np.maximum), "min": _extreme(min, np.minimum)} | {
    kind.__name__: _Conversion(kind) for kind in (float, int)
}
# By id, since a global need not be hashable.
_STAND_INS = {
    id(original): stand_in
    for original, stand_in in [
        *((getattr(math, f), _of_math(f, kind)) for names, kind in _KINDS.items() for f in names.split()),
        (np.array, _on_signals(np.array, _array)),
        (np.asarray, _on_signals(np.asarray, _asarray)),
        (np.zeros, _fillable(np.zeros)),
        (np.empty, _fillable(np.zeros)),
        (np.ones, _fillable(np.ones)),
    ]
}


def twin(value: Any) -> Any:
    """What a twin sees in place of `value`: a stand-in, another twin, or mostly the value itself."""
    if id(value) in _STAND_INS:
        return _STAND_INS[id(value)]
    if isinstance(value, ModuleType):
        return _Proxy(value) if value in (math, np) or is_users(value.__name__) else value
    if isinstance(value, FunctionType):
        has_twin = is_users(value.__globals__.get("__name__")) and _can_have_twin(value.__code__)
        return partial(_call_twin, value) if has_twin else value
    if isinstance(value, MethodType) and isinstance(value.__func__, FunctionType):
        function = twin(value.__func__)
        return value if function is value.__func__ else partial(function, _Proxy(value.__self__))
    if isinstance(value, partial) and (function := twin(value.func)) is not value.func:
        return partial(function, *map(twin, value.args), **{k: twin(v) for k, v in value.keywords.items()})
    if isinstance(value, _CACHED):
        return _on_signals(value, twin(inspect.unwrap(value)))
    if callable(value) and not isinstance(value, type) and is_users(type(value).__module__):
        return _Proxy(value)
    return value


@cache
def _can_have_twin(code: CodeType) -> bool:
    """A stand-in never raises what an `except` waits for, nor gives what `is True` looks for.

    And a twin would set a global of its own.
    """
    parts = list(code_in(code))
    steps = [step for part in parts for step in dis.get_instructions(part)]
    if any(isinstance(a.argval, bool) and b.opname == "IS_OP" for a, b in pairwise(steps)):
        return False
    counts = Counter(step.opname for step in steps)
    catches = counts["PUSH_EXC_INFO"] > counts["WITH_EXCEPT_START"] or any(
        "suppress" in p.co_names for p in parts
    )
    return not catches and not counts["STORE_GLOBAL"]


def _call_twin(function: FunctionType, /, *args: Any, **keywords: Any) -> Any:
    closure = tuple(map(_cell, function.__closure__ or ()))
    defaults = tuple(map(twin, function.__defaults__ or ()))
    made = FunctionType(
        function.__code__, _Globals(function.__globals__), function.__name__, defaults, closure
    )
    made.__kwdefaults__ = {name: twin(value) for name, value in (function.__kwdefaults__ or {}).items()}
    return made(*args, **keywords)


def _cell(cell: CellType) -> CellType:
    with suppress(ValueError):  # It is still empty.
        if (seen := twin(cell.cell_contents)) is not cell.cell_contents:
            return CellType(seen)
    return cell


def _import(*args: Any, **keywords: Any) -> Any:
    return twin(builtins.__import__(*args, **keywords))


class _Globals(dict[str, Any]):
    def __init__(self, real: dict[str, Any]) -> None:
        super().__init__({name: real.get(name) for name in ("__name__", "__package__", "__spec__")})
        self["__builtins__"] = vars(builtins) | _BUILTINS | {"__import__": _import}
        self.real = real

    def __missing__(self, name: str) -> Any:
        return twin(self.real[name])


class _Proxy:
    """A module, or the `self` of a method, whose attributes read as a twin sees them."""

    def __init__(self, real: Any) -> None:
        object.__setattr__(self, "real", real)

    def __getattribute__(self, name: str) -> Any:
        return twin(getattr(_real(self), name)) if name != "__class__" else type(_real(self))

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(_real(self), name, value)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return twin(_real(self).__call__)(*args, **keywords)

    def __bool__(self) -> bool:
        return bool(_real(self))

    def __eq__(self, other: object) -> Any:
        return _real(self) == other

    def __hash__(self) -> int:
        return hash(_real(self))


def _real(proxy: _Proxy) -> Any:
    return object.__getattribute__(proxy, "real")
