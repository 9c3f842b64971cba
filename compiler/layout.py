"""Where each variable lives in memory, and in what order its elements lie."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass

from .expr import Expr, Role, Shape, Variable
from .movement import dense_strides
from .native.threads import MAILBOX_WORDS

# Bytes in every element. Even a boolean takes a word, since packing lanes into bytes slows a loop by a fifth.
WORD = 8
ALIGNMENT = 64
# Vector loads may run past an array's last element, by less than this many bytes.
SLACK = 4 * ALIGNMENT
# They may also start this many elements before its first.
WIDEST_MARGIN = 8
# Arrays of up to this many vectors are handled in registers, without loops.
VECTORS_IN_REGISTERS = 8

# Variables that are the same memory as whole[..., *index], each with its whole and its index.
Parts = dict[Variable, tuple[Variable, Shape]]


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


@dataclass(frozen=True)
class Slot:
    """`offset` is in bytes and `strides` in elements. A `padded` axis holds whole vectors."""

    region: str
    offset: int
    strides: tuple[int, ...]
    padded: int | None


class Layout:
    """Three regions: each tile's `own`, the `shared` parameters, and each thread's `scratch`.

    `rows` gives axes that are read a row at a time.
    """

    def __init__(
        self,
        variables: Iterable[Variable],
        per_tile: Collection[Variable],
        width: int,
        parts: Parts,
        rows: Mapping[Expr, int],
    ) -> None:
        self.width, self.rows = width, rows
        self.sizes = {
            "own": WIDEST_MARGIN * WORD,
            "shared": WIDEST_MARGIN * WORD,
            "scratch": MAILBOX_WORDS * WORD,
        }
        self.slots: dict[Expr, Slot] = {}
        by_role: dict[Role, list[Variable]] = {role: [] for role in Role}
        for variable in dict.fromkeys([*variables, *(whole for whole, _ in parts.values())]):
            if variable not in parts:
                by_role[variable.role].append(variable)
        for variable in by_role[Role.STATE]:
            self.add(variable, "own")
        self.state_bytes = self.sizes["own"]
        for variable in by_role[Role.PARAMETER]:
            self.add(variable, "own" if variable in per_tile else "shared")
        for variable in by_role[Role.BUFFER]:
            self.add(variable, "own")
        for variable in by_role[Role.CACHE] + by_role[Role.LOCAL]:
            self.add(variable, "scratch")
        self.slots |= {part: self._within(whole, index) for part, (whole, index) in parts.items()}

    def is_small(self, expr: Expr) -> bool:
        return expr.size <= VECTORS_IN_REGISTERS * self.width

    def lane_axis(self, shape: Shape, avoid: int | None = None) -> int:
        """The axis that vectors run along: the last if it is long, or else whichever fills them best."""
        axes = [axis for axis in range(len(shape)) if axis != avoid and shape[axis] > 1] or [avoid or 0]
        filled = {axis: shape[axis] / round_up(shape[axis], self.width) for axis in axes}
        if shape[axes[-1]] >= 4 * self.width:
            return axes[-1]
        return max(axes, key=lambda axis: (filled[axis], shape[axis]))

    def arrange(self, shape: Shape, lane: int | None, row: int | None = None) -> tuple[tuple[int, ...], int]:
        """The strides and length of an array with rows outermost and lanes, if any, innermost."""
        order = sorted(range(len(shape)), key=lambda axis: (axis == lane) - (axis == row != lane))
        lengths = tuple(round_up(shape[a], self.width) if a == lane else shape[a] for a in order)
        length, *strides = dense_strides((1, *lengths))
        return tuple(strides[order.index(axis)] for axis in range(len(shape))), length

    def add(self, expr: Expr, region: str) -> Slot:
        row = getattr(expr, "row_axis", None)
        row = self.rows.get(expr) if row is None else row
        lane = None if self.is_small(expr) else self.lane_axis(expr.shape, row)
        strides, length = self.arrange(expr.shape, lane, None if lane is None else row)
        offset = round_up(self.sizes[region], ALIGNMENT if length >= self.width else WORD)
        self.sizes[region] = offset + length * WORD
        self.slots[expr] = slot = Slot(region, offset, strides, lane)
        return slot

    def _within(self, whole: Variable, index: Shape) -> Slot:
        slot, kept = self.slots[whole], whole.ndim - len(index)
        offset = sum(i * stride for i, stride in zip(index, slot.strides[kept:], strict=True))
        padded = slot.padded if slot.padded in range(kept) else None
        return Slot(slot.region, slot.offset + offset * WORD, slot.strides[:kept], padded)

    def bytes_in(self, region: str) -> int:
        return round_up(self.sizes[region], ALIGNMENT) + SLACK
