"""NumPy's functions that rearrange arrays, in terms of the few operations of the graph."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .. import arithmetic, movement
from ..arithmetic import cast, where
from ..expr import OVERLOADS, Expr, Operand, Shape, TraceError, as_expr
from . import indexing

Traced = TypeVar("Traced", bound=Callable[..., Any])
Axes = int | Sequence[int] | None


def overloads(*functions: Any) -> Callable[[Traced], Traced]:
    def register(traced: Traced) -> Traced:
        OVERLOADS.update(dict.fromkeys(functions, traced))
        return traced

    return register


def _shape(shape: Any) -> Shape:
    return tuple(map(int, shape)) if np.iterable(shape) else (int(shape),)


@overloads(np.reshape)
def _reshape(a: Expr, shape: Any) -> Expr:
    lengths = _shape(shape)
    known = math.prod(n for n in lengths if n != -1)
    return movement.reshape(a, tuple(a.size // max(known, 1) if n == -1 else n for n in lengths))


@overloads(np.transpose)
def _transpose(a: Expr, axes: Sequence[int] | None = None) -> Expr:
    return movement.transpose(a, range(a.ndim)[::-1] if axes is None else normalize_axis_tuple(axes, a.ndim))


@overloads(np.moveaxis)
def moveaxis(a: Expr, source: int, destination: int) -> Expr:
    axes = list(range(a.ndim))
    axes.insert(normalize_axis_index(destination, a.ndim), axes.pop(source))
    return movement.transpose(a, axes)


@overloads(np.concatenate)
def concatenate(arrays: Sequence[Operand], axis: int = 0) -> Expr:
    """As in NumPy, except that scalars may stand among vectors."""
    pieces = [cast(array, arithmetic.common_kind(arrays)) for array in arrays]
    ranks = {max(piece.ndim, 1) for piece in pieces}
    if len(ranks) != 1:
        raise ValueError(f"shapes {', '.join(str(piece.shape) for piece in pieces)} cannot be joined")
    return movement.join(pieces, normalize_axis_index(axis, ranks.pop()))


@overloads(np.stack)
def _stack(arrays: Sequence[Operand], axis: int = 0) -> Expr:
    pieces = [cast(array, arithmetic.common_kind(arrays)) for array in arrays]
    shape = arithmetic.common_shape(*(piece.shape for piece in pieces))
    axis = normalize_axis_index(axis, len(shape) + 1)
    slot = (*[slice(None)] * axis, None) if shape else ()
    return movement.join([movement.broadcast_to(piece, shape)[slot] for piece in pieces], axis)


def _along(a: Expr, axis: int, index: Any) -> Expr:
    return a[(*[slice(None)] * normalize_axis_index(axis, a.ndim), index)]


@overloads(np.roll)
def _roll(a: Expr, shift: int, axis: int | None = None) -> Expr:
    if axis is None:
        return movement.reshape(_roll(a.ravel(), shift, 0), a.shape)
    cut = -operator.index(shift) % a.shape[axis]
    return concatenate([_along(a, axis, slice(cut, None)), _along(a, axis, slice(cut))], axis)


@overloads(np.flip)
def _flip(m: Expr, axis: Axes = None) -> Expr:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim))]


@overloads(np.repeat)
def _repeat(a: Expr, repeats: int, axis: int | None = None) -> Expr:
    if axis is None:
        a, axis = a.ravel(), 0
    after = normalize_axis_index(axis, a.ndim) + 1
    spread = (*a.shape[:after], operator.index(repeats), *a.shape[after:])
    copies = movement.spread(a, spread, [i + (i >= after) for i in range(a.ndim)])
    return copies.reshape(*a.shape[: after - 1], -1, *a.shape[after:])


@overloads(np.expand_dims)
def _expand_dims(a: Expr, axis: int) -> Expr:
    return a[(*[slice(None)] * normalize_axis_index(axis, a.ndim + 1), None)]


@overloads(np.diag)
def diag(v: Expr) -> Expr:
    if v.ndim == 1:
        return where(np.eye(len(v), dtype=bool), v, 0)
    if v.ndim != 2:
        raise ValueError("diag takes a vector or a matrix")
    return movement.view(v, movement.Map((0, 0), ((1,), (1,))), (min(v.shape),))


@overloads(np.diff)
def _diff(a: Expr, n: int = 1, axis: int = -1) -> Expr:
    for _ in range(n):
        a = _along(a, axis, slice(1, None)) - _along(a, axis, slice(-1))
    return a


@overloads(np.pad)
def pad(array: Expr, pad_width: Any, mode: str = "constant", *, constant_values: Operand = 0) -> Expr:
    if mode != "constant":
        raise TraceError("np.pad is traced for constant values. Use np.concatenate")
    values = movement.broadcast_to(as_expr(constant_values), (array.ndim, 2))
    for axis, widths in enumerate(np.broadcast_to(pad_width, (array.ndim, 2)).tolist()):
        shapes = ((*array.shape[:axis], width, *array.shape[axis + 1 :]) for width in widths)
        before, after = map(movement.broadcast_to, values[axis], shapes)
        array = concatenate([before, array, after], axis)
    return array


@overloads(np.tile)
def _tile(a: Expr, reps: Any) -> Expr:
    counts = (1,) * (a.ndim - len(_shape(reps))) + _shape(reps)
    a = a[(None,) * (len(counts) - a.ndim)]
    pairs = list(zip(counts, a.shape, strict=True))
    copies = movement.spread(a, tuple(n for pair in pairs for n in pair), range(1, 2 * a.ndim, 2))
    return movement.reshape(copies, tuple(count * length for count, length in pairs))


@overloads(np.take)
def _take(a: Expr, indices: Operand, axis: int | None = None) -> Expr:
    """Unlike an index, True and False count as 1 and 0."""
    index = cast(indices, float)
    return a.ravel()[index] if axis is None else _along(a, axis, index)


def _rows(a: Operand) -> Expr:
    return as_expr(a)[(None,) * max(2 - as_expr(a).ndim, 0)]


OVERLOADS.update(
    {
        operator.getitem: indexing.getitem,
        np.hstack: lambda arrays: concatenate(arrays, int(as_expr(arrays[0]).ndim > 1)),
        np.vstack: lambda arrays: concatenate(list(map(_rows, arrays))),
        np.append: lambda a, values: concatenate([as_expr(a).ravel(), as_expr(values).ravel()]),
        np.ravel: lambda a: movement.reshape(a, (a.size,)),
        np.squeeze: lambda a: movement.reshape(a, tuple(n for n in a.shape if n != 1)),
        np.atleast_1d: lambda a: a if a.shape else a[None],
        np.atleast_2d: _rows,
        np.broadcast_to: lambda a, shape: movement.broadcast_to(a, _shape(shape)),
        np.shape: lambda a: a.shape,
        np.ndim: lambda a: a.ndim,
        np.size: lambda a: a.size,
    }
)
