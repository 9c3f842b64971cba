"""Decides which operations of an assignment share a loop.

Small arrays are computed in registers and need none. The rest is sorted into stages, each operation
as late as its users allow, and a stage has one loop for each shape. An array is written to memory
only if another loop reads it.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..expr import Expr, Shape
from ..layout import WIDEST_MARGIN
from ..movement import Map, unspread
from ..program import Assign, Effect

LEAVES = ("variable", "constant")


class Margins(NamedTuple):
    """An `array` in memory with a few numbers joined on along one `axis`, as a shift makes it.

    A loop can read that where it lies. `pieces` are all of them, by the index at which each starts.
    """

    axis: int
    array: Expr
    pieces: dict[int, Expr]


def margins_of(expr: Expr) -> Margins | None:
    if expr.op != "assemble" or not 2 <= len(expr.args) <= 3:
        return None
    arrays = [piece for piece in expr.args if piece.size > 1 and unspread(piece).shape]
    if len(arrays) != 1 or arrays[0].op not in ("view", *LEAVES) or arrays[0].ndim != expr.ndim:
        return None
    gaps = np.subtract(expr.shape, arrays[0].shape)
    axis, pieces = int(gaps.argmax()), {}
    for piece, place in zip(expr.args, expr.attr, strict=True):
        offsets = [offset * (a == axis) for a, offset in enumerate(place.offsets)]
        if place != Map.of_axes(range(expr.ndim), piece.ndim, offsets).trimmed(piece.shape):
            return None
        pieces[offsets[axis]] = piece
    return Margins(axis, arrays[0], dict(sorted(pieces.items()))) if gaps[axis] <= WIDEST_MARGIN else None


@dataclass
class Stage:
    """`singles` run first, in order. They are small operations and routines."""

    singles: list[Expr] = field(default_factory=list)
    loops: dict[Shape, list[Expr]] = field(default_factory=lambda: defaultdict(list))
    assemblies: list[Expr] = field(default_factory=list)


class Fusion:
    """Stages count down to 0, where large effects take place. Stage -1 finishes the small ones."""

    def __init__(self, statement: Assign, is_small: Callable[[Expr], bool]) -> None:
        self.is_small = is_small
        self.rank: dict[Expr, int] = {}
        self.in_memory: set[Expr] = set()
        # These are read at shifted positions while effects take place, so cannot be written in place.
        self.read_askew: set[Expr] = set()
        self._last_use: dict[Expr, int] = {}
        self._with_margins = {expr for expr in statement.nodes if margins_of(expr) and not is_small(expr)}

        for effect in statement.effects:
            large = self.is_large_effect(effect)
            for formula in effect.formulas:
                self._use(formula, 0 if large else -1, fused=large)
        order = statement.nodes
        for expr in reversed(order):
            self._place_operands(expr)

        self.stages: dict[int, Stage] = defaultdict(Stage)
        for expr in order:
            stage = self.stages[self.rank[expr]]
            if self._runs_in_loop(expr):
                stage.loops[expr.args[0].shape if expr.op in ("reduce", "dot") else expr.shape].append(expr)
            elif self._is_assembly(expr):
                stage.assemblies.append(expr)
            elif expr.op == "routine" or (is_small(expr) and expr.op not in LEAVES):
                stage.singles.append(expr)

    def is_large_effect(self, effect: Effect) -> bool:
        return not self.is_small(effect.formulas[0])

    def _runs_in_loop(self, expr: Expr) -> bool:
        if expr.op in ("reduce", "dot"):
            return not self.is_small(expr.args[0])
        if expr.op == "assemble":
            return expr in self._with_margins
        return expr.op not in (*LEAVES, "view", "routine") and not self.is_small(expr)

    def _is_assembly(self, expr: Expr) -> bool:
        """Whether it is put together in memory, by copying its pieces."""
        return expr.op == "assemble" and not self.is_small(expr) and expr not in self._with_margins

    def _use(self, expr: Expr, rank: int, *, fused: bool) -> None:
        """Note a use at `rank`, which if `fused` is at the same position of the same loop."""
        self._last_use[expr] = min(rank, self._last_use.get(expr, rank))
        needs_own_loop = self._runs_in_loop(expr) and (not fused or expr.op in ("reduce", "dot"))
        if needs_own_loop or self._is_assembly(expr):
            rank += 1
        self.rank[expr] = max(rank, self.rank.get(expr, rank))

    def _place_operands(self, expr: Expr) -> None:
        reads_memory = expr.op in ("view", "take") and not self.is_small(expr.args[0])
        if reads_memory or expr.op == "routine":
            self.rank[expr] = max(self.rank[expr], 0)
        rank, last_use = self.rank[expr], self._last_use[expr]
        if last_use < rank:
            self.in_memory.add(expr)
        has_margins = expr in self._with_margins
        if has_margins and rank <= 0:
            self.read_askew.update(expr.args)
        for position, arg in enumerate(expr.args):
            askew = expr.op == "routine" or has_margins or (expr.op in ("view", "take") and position == 0)
            self._use(arg, rank, fused=not askew)
        # A large view is not computed, but read afresh by each loop that uses it.
        if reads_memory and not self.is_small(expr) and (last_use if expr.op == "view" else rank) <= 0:
            self.read_askew.add(expr.args[0])
