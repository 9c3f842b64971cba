"""Which elements of a formula depend on which unknowns, read off the graph."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp

from .arithmetic import without
from .derivative import is_flat
from .expr import Array, Expr, Shape, walk

MOST_ENTRIES = 50_000_000


class TooDense(Exception):
    """The Jacobian has too many entries to work with."""


def sparsity(formulas: Sequence[Expr], unknowns: Sequence[Expr]) -> Any:
    """A boolean matrix, with a row for each element of the formulas and a column for each unknown."""
    size = sum(unknown.size for unknown in unknowns)
    reach: dict[Expr, Any] = {}
    start = 0
    for unknown in unknowns:
        reach[unknown] = sp.eye_array(unknown.size, size, k=start, dtype=bool, format="csr")
        start += unknown.size
    for expr in walk(formulas, set(reach)):
        if not is_flat(expr):
            parts = [_moved(expr, i, reach[arg]) for i, arg in enumerate(expr.args) if arg in reach]
            if parts:
                reach[expr] = sum(parts[1:], parts[0])
    rows = [reach[f] if f in reach else sp.csr_array((f.size, size), dtype=bool) for f in formulas]
    return sp.vstack(rows, format="csr")


def _picked(reach: Any, rows: Array) -> Any:
    if np.diff(reach.indptr)[rows].sum() > MOST_ENTRIES:
        raise TooDense
    return reach[rows.ravel()]


def _merged(reach: Any, groups: Array, count: int) -> Any:
    """Row i of `reach` joins row groups[i] of the result."""
    members = np.arange(groups.size)
    return sp.csr_array((np.ones(groups.size, bool), (groups.ravel(), members)), (count, groups.size)) @ reach


def _along(shape: Shape, axis: int) -> Array:
    """For each element, its position once `axis` is dropped."""
    rest = without(shape, axis)
    return np.broadcast_to(np.expand_dims(np.arange(math.prod(rest)).reshape(rest), axis), shape)


def _moved(expr: Expr, position: int, reach: Any) -> Any:
    """What one operand adds to the reach of a node."""
    arg = expr.args[position]
    match expr.op:
        case "view":
            return _picked(reach, expr.attr.positions(arg.shape, expr.shape))
        case "take":
            part, axis = expr.attr
            groups = _along(arg.shape, axis)
            if expr.args[1].op == "constant":
                shift = np.clip(expr.args[1].attr, 0, arg.shape[axis] - 1) * math.prod(arg.shape[axis + 1 :])
                return _picked(reach, part.positions(arg.shape, expr.shape) + shift)
            return _picked(
                _merged(reach, groups, arg.size), groups.flat[part.positions(arg.shape, expr.shape)]
            )
        case "assemble":
            return _merged(reach, expr.attr[position].positions(expr.shape, arg.shape), expr.size)
        case "reduce" | "dot":
            return _merged(reach, _along(arg.shape, expr.attr[1]), expr.size)
        case "routine":
            copies = math.prod(expr.attr.copies(expr))
            shared = arg.ndim == expr.attr.ranks[position]
            if (known := expr.attr.reach(position)) is not None:
                each = np.ones((copies, 1), bool) if shared else sp.eye_array(copies, dtype=bool)
                return sp.kron(each, known, format="csr") @ reach
            return _within_groups(reach, 1 if shared else copies, expr.size)
        case "root":
            systems = expr.size // expr.shape[-1] if expr.shape else 1
            return _within_groups(reach, systems if arg.shape else 1, expr.size)
    return reach if arg.shape == expr.shape else _picked(reach, np.zeros(expr.size, int))


def _within_groups(reach: Any, groups: int, size: int) -> Any:
    """Every result of a group depends on every operand of that group."""
    merged = _merged(reach, np.arange(reach.shape[0]) // (reach.shape[0] // groups), groups)
    return _picked(merged, np.arange(size) // (size // groups))


def colouring(pattern: Any) -> Array:
    """A colour for each column, such that no row has two columns of one colour."""
    size, most = pattern.shape[1], int(np.diff(pattern.indptr).max(initial=1))
    entries = pattern.tocoo()
    band = int(np.ptp(entries.col - entries.row)) + 1 if entries.nnz else 1
    if min(band, size) <= 2 * most:
        return np.arange(size) % band
    by_column = pattern.tocsc()
    rows, starts = by_column.indices.tolist(), by_column.indptr.tolist()
    taken, colours = [0] * pattern.shape[0], []
    for column in range(size):
        own, used = rows[starts[column] : starts[column + 1]], 0
        for row in own:
            used |= taken[row]
        lowest_free = ~used & (used + 1)
        colours.append(lowest_free.bit_length() - 1)
        for row in own:
            taken[row] |= lowest_free
    return np.array(colours)
