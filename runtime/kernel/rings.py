"""Ring buffers for the past. The host enlarges one that is about to lose what is still needed."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from ...compiler.arithmetic import SMOOTH, apply, maximum, shift_right, where
from ...compiler.expr import Expr, Operand, Role, Shape, Variable, constant
from ...compiler.movement import take_rows, transpose
from ...compiler.overloads.indexing import bisect
from ...compiler.program import assign, if_, let, put, while_

# A ring of more numbers than this grows only when it must.
MOST_GROWN_ALONG = 2**17


class Ring:
    """Entry i is in row i % capacity. With a `shape`, each element has a ring of its own."""

    def __init__(self, name: str, capacity: int, row_size: int, shape: Shape = ()) -> None:
        self.name, self.capacity, self.row_size, self.shape = name, capacity, row_size, shape
        self.count = Variable(f"{name} count", shape, int, Role.STATE)
        # The first entry that has not been overwritten. Growing does not bring the earlier ones back.
        self.oldest = Variable(f"{name} oldest", shape, int, Role.STATE)
        self.times = self.column("times")
        # Its owner says when the next entry would overwrite one that is needed.
        self.is_tight = constant(False)
        self.was_tight = Variable(f"{name} was tight", (), bool, Role.BUFFER)

    def column(self, name: str, shape: Shape = ()) -> Variable:
        whole = (*self.shape, self.capacity, *shape)
        return Variable(f"{self.name} {name}", whole, float, Role.STATE, row_axis=len(self.shape))

    def read(self, column: Variable, entry: Expr, *, elementwise: bool = False) -> Expr:
        """With `elementwise`, `entry` has the shape of a row, and gives an entry for each element of it."""
        row = entry & (self.capacity - 1)
        if elementwise and row.shape and not self.shape:
            rows_last = transpose(column, [*range(1, column.ndim), 0])
            return take_rows(rows_last, row, row.ndim, shared=row.ndim)
        return take_rows(column, row, len(self.shape), shared=len(self.shape))

    def entries_until(self, time: Expr) -> Expr:
        """The number of the first entry that is later than `time`."""
        return self.entries_near(time, self.oldest, self.capacity)

    def entries_near(self, time: Expr, first: Expr, reach: int) -> Expr:
        """The same, if it is known to lie from `first` to `first + reach`."""
        return first + bisect(lambda offset: self._has_come(first + offset, time), reach)

    def seek(self, cursor: Variable, time: Expr, reach: int) -> None:
        """Move `cursor` to the first entry that is later than `time`. It is quick up to `reach` onward."""
        assign({cursor: self.entries_near(time, cursor, reach)})
        is_past = (cursor == self.oldest) | ((cursor > self.oldest) & self._has_come(cursor - 1, time))
        with if_((~is_past | self._has_come(cursor, time)).any()):
            # As a loop, this rare search is far less code than `entries_until` written out.
            stride = let(constant(self.capacity, int))
            assign({cursor: self.oldest})
            with while_(stride > 0):
                onward = where(self._has_come(cursor + stride - 1, time), stride, 0)
                assign({cursor: cursor + onward, stride: shift_right(stride, 1)})

    def _has_come(self, entry: Expr, time: Expr) -> Expr:
        return (entry < self.count) & apply("less_equal", self.read(self.times, entry), time, attr=SMOOTH)

    def time_of(self, entry: Expr) -> Expr:
        """Minus infinity for an entry that is forgotten, and infinity for one that is yet to come."""
        time = self.read(self.times, entry)
        return where(entry < self.oldest, -np.inf, where(entry < self.count, time, np.inf))

    def push(self, values: Mapping[Variable, Operand], wanted: Operand = True) -> None:
        for column, value in values.items():
            put(column, self.count & (self.capacity - 1), value, wanted)
        count = self.count + wanted
        assign({self.count: count, self.oldest: maximum(self.oldest, count - self.capacity)})


@dataclass
class Rings:
    """`capacities` are those that earlier runs found they needed."""

    capacities: Mapping[str, int]
    all: list[Ring] = field(default_factory=list)

    def add(self, name: str, row_size: int, shape: Shape = ()) -> Ring:
        modest = 1 << min(max(17 - row_size.bit_length(), 3), 12)
        self.all.append(Ring(name, self.capacities.get(name, modest), row_size, shape))
        return self.all[-1]

    def enlarged(self, tight: Collection[Ring]) -> dict[str, int]:
        """New capacities. Each change means compiling again, so small rings grow with the tight ones."""
        size = min(max((ring.capacity * ring.row_size for ring in tight), default=0), MOST_GROWN_ALONG)
        growing = (ring for ring in self.all if ring in tight or ring.capacity * ring.row_size <= size)
        return {ring.name: 4 * ring.capacity for ring in growing}
