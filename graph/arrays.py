"""Dense and sparse arrays from users, as checked float64 copies."""

import reprlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compiler.expr import Array, Shape
from ..compiler.sparse import Pattern
from ..errors import DiagramError
from .memory import check_fits

MOST_AXES = 16
LONGEST_SPARSE_AXIS = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Sparse:
    pattern: Pattern
    entries: Array

    @property
    def shape(self) -> Shape:
        return self.pattern.shape


def real_array(value: Any) -> Array:
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise DiagramError("has masked elements. Give them values, as with .filled(0)")
    try:
        array = np.asarray(value)
        # Integers too long for 64 bits arrive as objects.
        if array.dtype.kind == "O" and all(isinstance(item, int | float) for item in array.ravel()):
            array = array.astype(float)
    except OverflowError:
        raise DiagramError("holds a number that is too large") from None
    except ValueError:
        raise DiagramError("must be a number, or a nested list whose rows have equal lengths") from None
    if array.dtype.kind not in "biuf":
        shown = f"values of type {array.dtype}" if isinstance(value, np.ndarray) else reprlib.repr(value)
        advice = ". Wire a port instead, as in d.add(name, Gain(), k=port)" if "<port " in shown else ""
        raise DiagramError(f"must hold real numbers, not {shown}{advice}")
    if not array.size:
        raise DiagramError("is empty. Give at least one number")
    if array.ndim > MOST_AXES:
        raise DiagramError(f"may have up to {MOST_AXES} axes, not {array.ndim}")
    check_fits(f"an array of shape {array.shape}", 8 * array.size, "Make it smaller")
    return np.array(array, float, order="C")


def check_sparse_shape(shape: Shape) -> None:
    if len(shape) != 2 or not all(0 < length <= LONGEST_SPARSE_AXIS for length in shape):
        raise DiagramError(
            f"a sparse matrix has two axes, each 1 to {LONGEST_SPARSE_AXIS} long, not the shape {shape}"
        )
    check_fits(f"a sparse matrix of shape {shape}", 40 * max(shape), "Make it smaller")


def sparse_from_entries(shape: Any, rows: Any, columns: Any, entries: Any) -> Sparse:
    """Entries may come in any order, and those at one place are added."""
    lengths, rows, columns, entries = (
        real_array(part) if not hasattr(part, "__len__") or len(part) else np.zeros(0)
        for part in (shape, rows, columns, entries)
    )
    if lengths.ndim != 1 or not (np.isfinite(lengths) & (lengths == np.floor(lengths))).all():
        raise DiagramError("the shape of a sparse matrix is two whole numbers")
    check_sparse_shape(shape := tuple(map(int, lengths)))
    if rows.ndim != 1 or not rows.shape == columns.shape == entries.shape:
        raise DiagramError("the rows, columns and entries of a sparse matrix are lists of one length")
    for axis, indices, length in zip(("row", "column"), (rows, columns), shape, strict=True):
        if (wrong := ~((indices >= 0) & (indices < length) & (indices == np.floor(indices)))).any():
            raise DiagramError(
                f"a sparse matrix of shape {shape} has no {axis} {indices[wrong][0]:g}. They count from 0"
            )
    from scipy.sparse import coo_array

    matrix = coo_array((entries, (rows.astype(int), columns.astype(int))), shape).tocsr()
    return Sparse(Pattern(shape, matrix.indptr, matrix.indices), matrix.data)


def sparse_from_scipy(matrix: Any) -> Sparse:
    check_sparse_shape(matrix.shape)
    # SciPy's conversions trust these offsets, and would read past their arrays.
    if (
        hasattr(matrix, "indptr")
        and (np.diff(matrix.indptr, prepend=0, append=len(matrix.indices)) < 0).any()
    ):
        raise DiagramError("the row or column offsets of this sparse matrix are damaged")
    try:
        listed = matrix.tocoo()
    except ValueError as error:
        raise DiagramError(f"a sparse matrix of shape {matrix.shape} has an entry outside: {error}") from None
    return sparse_from_entries(listed.shape, listed.row, listed.col, listed.data)
