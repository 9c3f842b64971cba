"""Arrays in memory as machine code sees them, and whole small arrays as single vectors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..expr import Shape
from ..layout import round_up
from ..movement import Map, positions
from ..program import Append
from .code import Pointer, Value, power_of_two


@dataclass(frozen=True)
class Place:
    """Whole vectors may be written along a `padded` axis, even at its end."""

    pointer: Pointer
    strides: tuple[int, ...]
    padded: int | None = None

    def part(self, part: Map, ndim: int) -> Place:
        offset, strides = part.locate(self.strides, ndim)
        return Place(self.pointer + offset, strides)

    def at_row(self, axis: int, row: Value, length: int) -> Place:
        """Moved along an axis. Clamping here keeps every computed index inside its array."""
        code = row.code
        row = code.intrinsic("smin", code.intrinsic("smax", row, 0), length - 1)
        return Place(self.pointer + row * self.strides[axis], self.strides)

    def as_words(self) -> Place:
        return Place(self.pointer.of("i64"), self.strides, self.padded)

    def without(self, axis: int) -> Place:
        return Place(self.pointer, self.strides[:axis] + self.strides[axis + 1 :])

    def load(self, shape: Shape) -> Value:
        """A small array, flattened."""
        if not shape:
            return self.pointer.load()
        offsets = positions(shape, 0, self.strides).ravel()
        first, span = int(offsets.min()), int(np.ptp(offsets)) + 1
        if self.pointer.address.lanes == 1 and span <= 2 * offsets.size:
            # LLVM would load an odd length in scraps, and the slack after every array allows whole vectors.
            return (self.pointer + first).load(_whole_vectors(span, self.pointer)).shuffle(offsets - first)
        return (self.pointer + self.pointer.address.code.table(offsets, "i64")).load()

    def store(self, shape: Shape, value: Value, mask: Value | None = None) -> None:
        if not shape:
            return self.pointer.store(value, mask)
        offsets = positions(shape, 0, self.strides).ravel()
        value = value.spread(offsets.size)
        if self.pointer.address.lanes == 1 and np.ptp(offsets) + 1 == offsets.size:
            order = np.argsort(offsets)
            mask = mask.shuffle(order) if mask and mask.lanes > 1 else mask
            return (self.pointer + int(offsets.min())).store(value.shuffle(order), mask)
        return (self.pointer + value.code.table(offsets, "i64")).store(value, mask)


def _whole_vectors(length: int, pointer: Pointer) -> int:
    return min(power_of_two(length), round_up(length, pointer.address.code.width))


def append(effect: Append, targets: list[Place], mask: Value, entries: list[Value]) -> None:
    """Add the chosen lanes of `entries` to the log whose count and columns are `targets`."""
    code = mask.code
    count, *columns = (target.pointer for target in targets)
    with code.if_(mask.across("or")):
        copies = [code.spilled(entry.spread(mask.lanes)) for entry in entries]
        left = code.cell(mask.as_bits(), "i64")
        with code.while_(lambda: left.get().differs(0), at_least_once=True):
            bits, row = left.get(), count.load()
            lane = code.call("llvm.cttz.i64", "i64", 1, bits, code.constant(True, "i1"))
            with code.if_(row < effect.positions.size):
                for column, copy in zip(columns, copies, strict=True):
                    column[row] = copy[lane]
            count.store(row + 1)
            left.set(bits & (bits - 1))
