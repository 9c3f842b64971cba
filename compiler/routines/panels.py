"""Products of a vector with a dense matrix that does not change during a run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..expr import Array, Expr, Shape, constant
from ..layout import round_up
from ..movement import Map, assemble, broadcast_to
from ..native.code import Code, Pointer, Value
from ..native.threads import for_each
from .sparse import Product, matrix_and_vector

# A panel's sums stay in registers, even in the sixteen of AVX2.
MOST_ROWS = 56
# A smaller matrix is multiplied in registers.
FEWEST_ROWS, FEWEST_ENTRIES = 9, 65


@dataclass(frozen=True)
class PanelProduct(Product):
    """The matrix comes in panels of `rows` rows and a last one of the rest, each stored column by column.

    So it is read straight through, and no sum has to be gathered across the lanes of a vector.
    """

    shape: Shape
    rows: int
    columns: int
    ranks = (1, 1)

    def evaluate(self, *arrays: Array) -> Any:
        flat, x = arrays
        panels = np.split(flat, range(self.rows * self.columns, flat.size, self.rows * self.columns))
        return np.concatenate([x @ panel.reshape(self.columns, -1) for panel in panels])

    def emit(self, code: Code, out: Pointer, *operands: Pointer) -> None:
        (size,) = self.shape
        for_each(code, -(-size // self.rows), size * self.columns, (out, *operands), self._multiply_panel)

    def _multiply_panel(self, code: Code, number: Value, pointers: Sequence[Pointer]) -> None:
        (out, matrix, x), (full, rest) = pointers, divmod(self.shape[0], self.rows)
        panel = matrix + number * (self.rows * self.columns)

        def multiply(rows: int) -> None:
            total = code.cell(0.0, "double", rows)
            with code.range(self.columns) as j:
                total.set(code.intrinsic("fmuladd", (panel + j * rows).load(rows), x[j], total.get()))
            (out + number * self.rows).store(total.get())

        with code.if_(number < full):
            multiply(self.rows)
        if rest:
            with code.if_(number.equals(full)):
                multiply(rest)


def panel_product(product: Expr, is_fixed: Callable[[Expr], bool]) -> Expr:
    """`product` in panels, if it is a fixed matrix of some size times a vector."""
    operands = matrix_and_vector(product)
    if operands is None:
        return product
    matrix, x = operands
    if product.size < FEWEST_ROWS or matrix.size < FEWEST_ENTRIES or not is_fixed(matrix) or is_fixed(x):
        return product
    # An even number of panels shares out well between threads.
    panels = round_up(-(-product.size // MOST_ROWS), 2) if product.size > MOST_ROWS else 1
    rows, size = round_up(-(-product.size // panels), 8), round_up(product.size, 8)
    return PanelProduct((size,), rows, x.size)(_in_panels(matrix, rows, size), x)[: product.size]


def _in_panels(matrix: Expr, rows: int, size: int) -> Expr:
    """Flat, with zeros below it up to `size` rows. It is one step, so a large matrix is copied only once."""
    (length, columns), full = matrix.shape, (size - 1) // rows
    cut = full * rows
    pieces = [
        matrix[:cut].reshape(full, rows, columns),
        matrix[cut:],
        broadcast_to(constant(0), (size - length, columns)),
    ]
    places = [
        Map((0,), ((rows * columns, 1, rows),)),
        Map((cut * columns,), ((1, size - cut),)),
        Map((cut * columns + length - cut,), ((1, size - cut),)),
    ]
    return assemble(pieces, places, (size * columns,))
