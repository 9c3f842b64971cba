"""Solving dense linear systems."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .arithmetic import cast
from .expr import Array, Expr, Operand, Shape
from .routine import Routine

if TYPE_CHECKING:
    from .native.code import Code, Pointer

# Beyond this many unknowns LAPACK's blocked code outweighs the cost of a call to the host.
LARGEST_NATIVE_SOLVE = 100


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
