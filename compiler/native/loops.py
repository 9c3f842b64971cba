"""One fused loop over large arrays, a vector at a time."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np

from ..arithmetic import IDENTITIES
from ..expr import Expr, Shape
from ..movement import dense_strides, unspread
from .code import TYPES, Code, Pointer, Value
from .flags import choose, word_of
from .fusion import Margins, margins_of
from .maths import FUNCTIONS
from .operations import OPERATIONS, combine, operate
from .places import Place

WAYS = 4
# In operations: a light loop gains by longer turns, and a heavy one has enough to do with one vector.
MOST_IN_LIGHT, FEWEST_IN_HEAVY = 24, 150
# In vectors: the lengths from which a loop gains by pairs, by parts of a sum, and by WAYS at a turn.
FEWEST_PAIRED, FEWEST_SUMMED_APART, FEWEST_WITH_FUNCTIONS, FEWEST_LIGHT = 8, 16, 32, 48


class Surroundings(Protocol):
    """Where a loop finds what was computed before it."""

    code: Code
    # Whether it runs many times in one call.
    is_repeated: bool

    def value(self, expr: Expr) -> Value: ...
    def place(self, expr: Expr) -> Place: ...


@dataclass
class Cursor:
    """A position in a loop. `tail` marks the lanes that are inside the array, if some may not be."""

    surroundings: Surroundings
    lane: int
    index: dict[int, Value]
    tail: Value | None
    values: dict[Expr, Value]
    # The booleans that were loaded, as they were in memory.
    words: dict[Expr, Value] = field(default_factory=dict)

    def offset(self, strides: Sequence[int]) -> Value:
        code = self.surroundings.code
        terms = [i if strides[a] == 1 else i * strides[a] for a, i in self.index.items() if strides[a]]
        return sum(terms[1:], terms[0]) if terms else code.constant(0, "i64")

    def lane_offsets(self, stride: int) -> Value:
        code = self.surroundings.code
        return code.table(range(0, code.width * stride, stride) if stride else [0], "i64")

    def positions(self, shape: Shape) -> Value:
        strides = dense_strides(shape)
        return self.offset(strides) + self.lane_offsets(strides[self.lane])

    def pointer(self, place: Place) -> Pointer:
        stride, pointer = place.strides[self.lane], place.pointer + self.offset(place.strides)
        consecutive = stride == 1 and pointer.address.lanes == 1
        return pointer if consecutive or not stride else pointer + self.lane_offsets(stride)

    def load(self, place: Place) -> Value:
        return self.pointer(place).load(
            self.surroundings.code.width if place.strides[self.lane] else 1, self.tail
        )

    def store(self, place: Place, value: Value, mask: Value | None = None) -> None:
        if place.padded != self.lane:
            mask = self.inside(mask)
        self.pointer(place).store(value.spread(self.surroundings.code.width), mask)

    def assign(self, place: Place, expr: Expr) -> None:
        if (word := word_of(expr, self.words, self.get)) is None:
            self.store(place, self.get(expr))
        else:
            self.store(place.as_words(), word)

    def inside(self, mask: Value | None) -> Value | None:
        return mask & self.tail if mask and self.tail else mask or self.tail

    def get(self, expr: Expr) -> Value:
        if expr not in self.values:
            around = self.surroundings
            scalar = unspread(expr)
            self.values[expr] = self.load(around.place(expr)) if scalar.shape else around.value(scalar)
            if scalar.shape and expr.kind is bool:
                self.words[expr] = self.load(around.place(expr).as_words())
        return self.values[expr]


Sink = Callable[[Cursor], None]


def write_loop(
    around: Surroundings,
    shape: Shape,
    lane: int,
    members: Sequence[Expr],
    sinks: Sequence[Sink],
    inputs: Sequence[Expr],
) -> None:
    """Compute `members` and hand them to `sinks`. Reductions among them go to their own places.

    All `inputs` are read before any sink runs, so a sink may overwrite them.
    """
    code, length = around.code, shape[lane]
    reductions = [expr for expr in members if expr.op in ("reduce", "dot")]
    with ExitStack() as outer:
        index = {a: outer.enter_context(code.range(n)) for a, n in enumerate(shape) if a != lane and n > 1}
        along = [expr for expr in reductions if expr.attr[1] == lane]
        vector_count = -(-length // code.width)
        ways, together = _turn_for(members, vector_count, code.width) if around.is_repeated else _Turn()
        # A sum must round the same in whatever loop it is part of, so its parts follow the length alone.
        parts = WAYS if vector_count >= FEWEST_SUMMED_APART else 1
        totals = {expr: _Total(code, expr, parts if expr.kind is float else ways) for expr in along}

        def vectors(start: Value, count: int, *, may_be_last: bool) -> None:
            cursors = []
            for first in (start + i * code.width if i else start for i in range(count)):
                is_ragged = may_be_last and length % code.width
                tail = code.table(range(code.width), "i64") < length - first if is_ragged else None
                cursors.append(Cursor(around, lane, {**index, lane: first}, tail, {}))
            for expr in members:
                for cursor in cursors:
                    if expr.op in ("reduce", "dot"):
                        _accumulate(cursor, expr, totals.get(expr))
                    else:
                        cursor.values[expr] = _compute(cursor, expr)
            for cursor in cursors:
                for expr in inputs:
                    cursor.get(expr)
                for sink in sinks:
                    sink(cursor)

        unrolled = length - length % (ways * code.width) if ways > 1 else 0
        if unrolled:
            with code.range(unrolled, step=ways * code.width) as start:
                for way in range(0, ways, together):
                    vectors(start + way * code.width, together, may_be_last=False)
        if unrolled < length:
            with code.range(unrolled, length, step=code.width) as start:
                vectors(start, 1, may_be_last=True)
        for expr in along:
            place = _spread_over(around.place(expr), lane)
            offset = Cursor(around, lane, index, None, {}).offset(place.strides)
            (place.pointer + offset).store(totals[expr].result())


class _Turn(NamedTuple):
    """The `vectors` in one turn of a loop, and how many of them take each operation `together`."""

    vectors: int = 1
    together: int = 1


def _turn_for(members: Sequence[Expr], vectors: int, width: int) -> _Turn:
    """Longer turns keep the processor busy, but take longer to compile."""
    # Only the widest processors have the registers to interleave plain arithmetic.
    plain = 2 if width == 8 else 1
    if len(members) >= FEWEST_IN_HEAVY or vectors < FEWEST_PAIRED:
        return _Turn()
    if any(expr.op in FUNCTIONS or (expr.op == "take" and expr.args[1].shape) for expr in members):
        return _Turn(WAYS, WAYS) if vectors >= FEWEST_WITH_FUNCTIONS else _Turn(2, 2)
    if len(members) > MOST_IN_LIGHT:
        return _Turn(plain, plain)
    is_only_sum = len(members) <= 4 and any(expr.op in ("reduce", "dot") for expr in members)
    is_long = vectors >= (FEWEST_SUMMED_APART if is_only_sum else FEWEST_LIGHT)
    return _Turn(WAYS, plain) if is_long else _Turn()


class _Total:
    """A reduction along the lanes. Vectors take turns at its `parts`, so that none waits for the last."""

    def __init__(self, code: Code, expr: Expr, parts: int) -> None:
        self.op = expr.attr[0]
        self.cells = [code.cell(IDENTITIES[self.op], TYPES[expr.kind], code.width) for _ in range(parts)]

    def update(self, change: Callable[[Value], Value]) -> None:
        """Change the first part, and send it to the back. So the turns need no counter."""
        first, *others = (cell.get() for cell in self.cells)
        for cell, value in zip(self.cells, (*others, change(first)), strict=True):
            cell.set(value)

    def result(self) -> Value:
        total = reduce(OPERATIONS[self.op], (cell.get() for cell in self.cells))
        return combine(self.op, total, np.arange(total.lanes)[:, None])


def _compute(cursor: Cursor, expr: Expr) -> Value:
    if margins := margins_of(expr):
        return _read_with_margins(cursor, margins)
    if expr.op != "take":
        operands = [cursor.get(arg) for arg in expr.args]
        if expr.op == "where" and expr.kind is float and expr.args[0] in cursor.words:
            return choose(cursor.words[expr.args[0]], *operands[1:])
        return operate(expr, operands)
    (source, row), (part, axis) = expr.args, expr.attr
    moved = cursor.surroundings.place(source).at_row(axis, cursor.get(row), source.shape[axis])
    return cursor.load(moved.part(part, expr.ndim))


def _read_with_margins(cursor: Cursor, margins: Margins) -> Value:
    around, (axis, array, pieces) = cursor.surroundings, margins
    first = next(start for start, piece in pieces.items() if piece is array)
    place, position = around.place(array), cursor.index[axis]
    if axis == cursor.lane:
        position += cursor.lane_offsets(1)
        # Consecutive lanes may read the slack around an array. A gather must not.
        inside = (position >= first) & (position < first + array.shape[axis])
        shifted = Place(place.pointer + -first * place.strides[axis], place.strides)
        read = replace(cursor, tail=inside).load(shifted)
    else:
        row = place.at_row(axis, position - first, array.shape[axis])
        read = cursor.load(_spread_over(row.without(axis), axis))
    values = {at: read if piece is array else around.value(unspread(piece)) for at, piece in pieces.items()}
    value = values.pop(0)
    for start, later in values.items():
        value = around.code.select(position >= start, later, value)
    return value


def _spread_over(place: Place, axis: int) -> Place:
    """A reduction's result, seen from the loop that still has the reduced axis."""
    padded = None if place.padded is None else place.padded + (place.padded >= axis)
    return Place(place.pointer, (*place.strides[:axis], 0, *place.strides[axis:]), padded)


def _accumulate(cursor: Cursor, expr: Expr, total: _Total | None) -> None:
    code, (op, axis) = cursor.surroundings.code, expr.attr
    terms = [cursor.get(arg) for arg in expr.args]

    def grown(before: Value) -> Value:
        return (
            code.intrinsic("fmuladd", *terms, before) if expr.op == "dot" else OPERATIONS[op](before, *terms)
        )

    if total:
        tail = cursor.tail
        total.update(lambda before: code.select(tail, grown(before), before) if tail else grown(before))
    else:
        place = _spread_over(cursor.surroundings.place(expr), axis)
        cursor.store(
            place, grown(code.select(cursor.index[axis].equals(0), IDENTITIES[op], cursor.load(place)))
        )
