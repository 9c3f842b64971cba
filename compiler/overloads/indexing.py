"""NumPy's indexing and searching, for expressions."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arithmetic import CORNER, SMOOTH, apply, cast, where
from ..expr import Expr, Operand, TraceError, as_expr, constant
from ..movement import Map, broadcast_to, reshape, take_rows, transpose, view


def getitem(source: Expr, key: Any) -> Expr:
    parts = list(key) if isinstance(key, tuple) else [key]
    parts = [list(part) if isinstance(part, tuple | range) else part for part in parts]
    if any(isinstance(part, bool | np.bool_) for part in parts):
        raise TraceError("True or False as an index would give a signal of varying shape. Use np.where")
    # An ellipsis parts the indices on either side of it, even where it stands for no axis.
    written = [i for i, part in enumerate(parts) if _is_index(part)]
    used = sum(part is not None and part is not ... for part in parts)
    if used > source.ndim:
        raise IndexError(f"a signal of shape {source.shape} has too few axes for this index")
    rest = next((i for i, part in enumerate(parts) if part is ...), len(parts))
    parts[rest : rest + 1] = [slice(None)] * (source.ndim - used)

    computed = [i for i, part in enumerate(parts) if isinstance(part, Expr | list | np.ndarray)]
    if not computed:
        return _slice(source, parts)
    # NumPy counts plain integers among the index arrays once there is one.
    indices = [i for i, part in enumerate(parts) if _is_index(part)]
    kept = _slice(source, [slice(None) if i in indices else part for i, part in enumerate(parts)])
    axis = indices[0] if written[-1] - written[0] == len(written) - 1 else 0
    others = [i for i in range(kept.ndim) if i not in indices]
    kept = transpose(kept, others[:axis] + indices + others[axis:])
    return _gather(kept, axis, [parts[i] for i in indices])


def _is_index(part: object) -> bool:
    return part is not None and part is not ... and not isinstance(part, slice)


def _slice(source: Expr, parts: list[Any]) -> Expr:
    shape: list[int] = []
    offsets: list[int] = []
    strides = []
    for part in parts:
        if part is None:
            shape.append(1)
            continue
        length = source.shape[len(offsets)]
        if isinstance(part, slice):
            chosen = range(length)[part]
            offsets.append(chosen.start)
            strides.append({len(shape): chosen.step})
            shape.append(len(chosen))
        else:
            offsets.append(int(_checked(np.asarray(operator.index(part)), length)))
            strides.append({})
    steps = tuple(tuple(stride.get(axis, 0) for axis in range(len(shape))) for stride in strides)
    return view(source, Map(tuple(offsets), steps), tuple(shape))


def _checked(index: Any, length: int) -> Any:
    wrong = index[(index < -length) | (index >= length) | (index != np.floor(index))]
    if wrong.size:
        raise IndexError(f"index {wrong.flat[0]:g} is outside an axis of length {length}")
    return index % length


def _gather(source: Expr, axis: int, indices: list[Any]) -> Expr:
    """Index consecutive axes with arrays. A computed index that is out of range gives NaN."""
    lengths = source.shape[axis : axis + len(indices)]
    flat, valid = constant(0), constant(True)
    for given, length in zip(indices, lengths, strict=True):
        index = as_expr(given)
        if index.kind is bool:
            if index.op != "constant" or index.shape != (length,):
                raise TraceError("a mask would give a signal of varying shape. Use np.where")
            index = constant(np.flatnonzero(index.attr))
        if index.op == "constant":
            index = constant(_checked(index.attr, length))
        else:
            index = apply("floor", index)
            valid = valid & (index >= -length) & (index < length)
            index = where(index < 0, index + length, index)
        flat = flat * length + index
    after = source.shape[axis + len(indices) :]
    merged = reshape(source, (*source.shape[:axis], math.prod(lengths), *after))
    taken = take_rows(merged, cast(flat, int), axis)
    if valid.op == "constant":
        return taken
    return where(reshape(valid, valid.shape + (1,) * len(after)), taken, np.nan)


def bisect(holds: Callable[[Expr], Expr], length: int) -> Expr:
    """How many of the positions 0 to length - 1 satisfy `holds`, given that those come first."""
    count = constant(0, int)
    for bit in reversed(range(length.bit_length())):
        further = count + 2**bit
        count = where((further <= length) & holds(further - 1), further, count)
    return count


def searchsorted(table: Operand, value: Operand, side: str = "left", *, smooth: bool = False) -> Expr:
    entries, op = as_expr(table), "less" if side == "left" else "less_equal"
    mark = CORNER if smooth else None
    return bisect(lambda i: apply(op, take_rows(entries, i), value, attr=mark), len(entries))


def position_among(a: Operand, v: Operand, side: str = "left") -> Expr:
    """np.searchsorted, for which NaN comes after every number."""
    entries, value = as_expr(a), as_expr(v)
    if entries.ndim != 1 or side not in ("left", "right"):
        raise ValueError('searchsorted needs a vector to search, and the side "left" or "right"')
    of_nan = len(entries) if side == "right" else cast((entries == entries).sum(), int)
    return where(value != value, of_nan, searchsorted(entries, v, side))


def interp(
    x: Operand, xp: Operand, fp: Operand, left: Operand | None = None, right: Operand | None = None
) -> Expr:
    x, xp, fp = cast(x, float), cast(xp, float), cast(fp, float)
    is_finite = all(table.op == "constant" and np.isfinite(table.attr).all() for table in (xp, fp))
    y = through_points(x, xp, fp, is_finite=is_finite)
    y = y if left is None else where(x < xp[0], left, y)
    return y if right is None else where(x > xp[-1], right, y)


def through_points(at: Operand, points: Operand, values: Operand, *, is_finite: bool) -> Expr:
    """Linear between the points, and constant beyond them. A repeated point is a jump, to its last value.

    It is quicker for tables that are known to be finite.
    """
    x, xp, fp = cast(at, float), cast(points, float), cast(values, float)
    if xp.ndim != 1 or xp.shape != fp.shape:
        raise ValueError(f"interp needs two tables of one length, not shapes {xp.shape} and {fp.shape}")
    if len(xp) == 1:
        return broadcast_to(fp[0], x.shape)
    left = searchsorted(xp[1:-1], x, "right", smooth=True)
    x0, x1, f0, f1 = (take_rows(table, i) for table in (xp, fp) for i in (left, left + 1))
    slope = (f1 - f0) / (x1 - x0)
    inside = f0 + slope * (x - x0)
    if not is_finite:
        # NumPy's second thoughts, where an infinity makes that NaN.
        from_right = f1 + slope * (x - x1)
        is_level = (from_right != from_right) & (x == x) & apply("equal", f0, f1, attr=SMOOTH)
        mended = where(is_level | apply("equal", x, x0, attr=SMOOTH), f0, from_right)
        inside = where(inside != inside, mended, inside)
    before, after = apply("less", x, x0, attr=CORNER), apply("less_equal", x1, x, attr=CORNER)
    return where(after, f1, where(before, f0, inside))
