"""Dense and sparse arrays from users, as checked float64 copies."""

import reprlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compiler.expr import Array, Shape
from ..compiler.routines.sparse import Pattern
from ..errors import DiagramError
from .memory import check_fits, may_not_fit, too_large

MOST_AXES = 16
LONGEST_SPARSE_AXIS = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Sparse:
    pattern: Pattern
    entries: Array

    @property
    def shape(self) -> Shape:
        return self.pattern.shape


def real_array(value: Any, *, is_ours: bool = False) -> Array:
    """A copy, unless the value `is_ours` alone and needs no converting."""
    # np.ma takes a while to import, so a plain array does without it.
    if isinstance(value, np.ndarray) and hasattr(value, "mask") and np.ma.is_masked(value):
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
    if is_ours and array.dtype == float and array.flags.c_contiguous:
        return array
    if may_not_fit(8 * array.size):
        raise too_large(f"an array of shape {array.shape}", 8 * array.size, "Make it smaller")
    return np.array(array, float, order="C")


def check_sparse_shape(shape: Shape) -> None:
    if len(shape) != 2 or not all(0 < length <= LONGEST_SPARSE_AXIS for length in shape):
        raise DiagramError(
            f"a sparse matrix has two axes, each 1 to {LONGEST_SPARSE_AXIS} long, not the shape {shape}"
        )
    check_fits(f"a sparse matrix of shape {shape}", 40 * max(shape), "Make it smaller")


def _listed(numbers: Any) -> Array:
    if isinstance(numbers, np.ndarray) and numbers.dtype.kind == "i":
        return numbers
    return real_array(numbers) if not hasattr(numbers, "__len__") or len(numbers) else np.zeros(0)


def _indices(numbers: Array, length: float, fault: str) -> Array:
    """`fault` words a number that is not a whole one from 0 to below `length`."""
    is_right = (numbers >= 0) & (numbers < length)
    if numbers.dtype.kind == "f":
        is_right &= numbers == np.floor(numbers)
    if not is_right.all():
        raise DiagramError(fault.format(f"{numbers[~is_right][0]:.15g}"))
    return numbers.astype(int, copy=False)


def _sparse_shape(given: Any) -> Shape:
    lengths, fault = _listed(given), "the shape of a sparse matrix is two whole numbers"
    if lengths.ndim != 1:
        raise DiagramError(fault)
    check_sparse_shape(shape := tuple(_indices(lengths, 2**62, fault).tolist()))
    return shape


def sparse_from_entries(shape: Any, rows: Any, columns: Any, entries: Any) -> Sparse:
    """Entries may come in any order, and those at one place are added."""
    shape = _sparse_shape(shape)
    rows, columns, entries = _listed(rows), _listed(columns), _listed(entries).astype(float, copy=False)
    if rows.ndim != 1 or not rows.shape == columns.shape == entries.shape:
        raise DiagramError("the rows, columns and entries of a sparse matrix are lists of one length")
    rows, columns = (
        _indices(indices, length, f"a sparse matrix of shape {shape} has no {axis} {{}}. They count from 0")
        for axis, indices, length in zip(("row", "column"), (rows, columns), shape, strict=True)
    )
    places = rows * shape[1] + columns
    if (places[1:] > places[:-1]).all():
        return Sparse(Pattern(shape, np.searchsorted(rows, np.arange(shape[0] + 1)), columns), entries)
    from scipy.sparse import coo_array

    matrix = coo_array((entries, (rows, columns)), shape).tocsr()
    return Sparse(Pattern(shape, matrix.indptr, matrix.indices), matrix.data)


def _check_offsets(starts: Array, count: int) -> None:
    if starts.dtype.kind not in "iu" or (np.diff(starts.astype(int), prepend=0, append=count) < 0).any():
        raise DiagramError("the row or column offsets of this sparse matrix are damaged")


def sparse_from_rows(shape: Any, starts: Array, columns: Array, entries: Array) -> Sparse:
    """From SciPy's compressed rows, where row i has the entries from starts[i] to before starts[i + 1]."""
    _check_offsets(starts, len(columns))
    shape = _sparse_shape(shape)
    if len(starts) != shape[0] + 1 or starts[0]:
        raise DiagramError("the row offsets of this sparse matrix are damaged")
    rows = np.repeat(np.arange(shape[0]), np.diff(starts.astype(int)))
    return sparse_from_entries(shape, rows, columns[: len(rows)], entries[: len(rows)])


def sparse_from_scipy(matrix: Any) -> Sparse:
    check_sparse_shape(matrix.shape)
    # SciPy's conversions trust these offsets, and would read past their arrays.
    if hasattr(matrix, "indptr"):
        _check_offsets(matrix.indptr, len(matrix.indices))
    try:
        listed = matrix.tocoo()
    except ValueError as error:
        raise DiagramError(f"a sparse matrix of shape {matrix.shape} has an entry outside: {error}") from None
    return sparse_from_entries(listed.shape, listed.row, listed.col, listed.data)
