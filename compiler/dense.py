"""Routines on dense arrays: sorting, and solving linear systems."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .arithmetic import cast
from .expr import Array, Expr, Operand, Shape
from .movement import take_rows
from .routine import Routine

if TYPE_CHECKING:
    from .native.code import Code, Pointer, Value

# Beyond this many unknowns LAPACK's blocked code outweighs the cost of a call to the host.
LARGEST_NATIVE_SOLVE = 100


@dataclass(frozen=True)
class SortOrder(Routine):
    """The positions that sort a vector, NaN last, by heapsort."""

    shape: Shape
    ranks = (1,)

    def evaluate(self, *arrays: Array) -> Any:
        return np.argsort(arrays[0], kind="stable")

    def tangent(self, result: Expr, tangents: Sequence[Expr | None]) -> None:
        return None

    def emit(self, code: Code, out: Pointer, *operands: Pointer) -> None:
        (values,), (length,) = operands, self.shape

        def before(i: Value, j: Value) -> Value:
            a, b = values[out[i].to("i64")], values[out[j].to("i64")]
            tied = a.equals(b) | (a.is_nan() & b.is_nan())
            return code.select(tied, out[i] < out[j], (a < b) | b.is_nan())

        def swap(i: Value | int, j: Value) -> None:
            out[i], out[j] = out[j], out[i]

        def sift(start: Value | int, end: Value | int) -> None:
            parent = code.cell(start, "i64")
            with code.while_(lambda: parent.get() * 2 + 1 < end):
                here = parent.get()
                left = here * 2 + 1
                right = code.select(left + 1 < end, left + 1, left)
                child = code.select(before(left, right), right, left)
                parent.set(end)
                with code.if_(before(here, child)):
                    swap(here, child)
                    parent.set(child)

        with code.range(length) as i:
            out[i] = i.to("double")
        with code.range(length // 2) as i:
            sift(length // 2 - 1 - i, length)
        with code.range(length - 1) as i:
            swap(0, length - 1 - i)
            sift(0, length - 1 - i)


def sort(values: Expr) -> Expr:
    values = cast(values, float)
    order = cast(SortOrder(values.shape[-1:])(values), int)
    return take_rows(values, order, values.ndim - 1, shared=values.ndim - 1)


@dataclass(frozen=True)
class Solve(Routine):
    """X in A X = B, by elimination with row pivoting. A singular A gives no finite X."""

    shape: Shape
    ranks = (2, 2)

    @property
    def on_host(self) -> bool:  # type: ignore[override]
        return self.shape[0] > LARGEST_NATIVE_SOLVE

    def evaluate(self, *arrays: Array) -> Any:
        try:
            return np.linalg.solve(*arrays)
        except np.linalg.LinAlgError:
            return np.nan

    def tangent(self, result: Expr, tangents: Sequence[Expr | None]) -> Expr:
        of_matrix, of_right = tangents
        change = result * 0 if of_right is None else of_right
        return self(result.args[0], change if of_matrix is None else change - of_matrix @ result)

    def emit(self, code: Code, out: Pointer, *operands: Pointer) -> None:
        n, columns = self.shape
        matrix = code.workspace(n * n)
        both = ((matrix, n), (out, columns))
        for (target, width), source in zip(both, operands, strict=True):
            with code.range(n * width) as i:
                target[i] = source[i]
        with code.range(n) as k:
            pivot = code.cell(k, "i64")
            with (
                code.range(k + 1, n) as row,
                code.if_(abs(matrix[row * n + k]) > abs(matrix[pivot.get() * n + k])),
            ):
                pivot.set(row)
            for target, width in both:
                upper, lower = target + k * width, target + pivot.get() * width
                with code.range(width) as j:
                    upper[j], lower[j] = lower[j], upper[j]
            with code.range(k + 1, n) as row:
                factor = matrix[row * n + k] / matrix[k * n + k]
                for target, width in both:
                    with code.range(k if target is matrix else 0, width) as j:
                        target[row * width + j] -= factor * target[k * width + j]
        with code.range(n) as up, code.range(columns) as j:
            row = n - 1 - up
            with code.range(row + 1, n) as k:
                out[row * columns + j] -= matrix[row * n + k] * out[k * columns + j]
            out[row * columns + j] /= matrix[row * n + row]


def solve(matrix: Operand, right: Operand) -> Expr:
    a, b = cast(matrix, float), cast(right, float)
    if b.ndim == 1:
        return solve(a, b[:, None])[..., 0]
    if a.ndim < 2 or b.ndim < 2 or a.shape[-2:] != (b.shape[-2],) * 2:
        raise ValueError(f"shapes {a.shape} and {b.shape} do not make a square linear system")
    return b / a if a.shape[-1] == 1 else Solve(b.shape[-2:])(a, b)
