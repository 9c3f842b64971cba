"""Functions given as tables."""

import numpy as np

from ..compiler.movement import take_rows
from ..compiler.overloads.indexing import searchsorted, through_points
from ..graph.block import Block, Rules, Signal
from ..graph.declarations import Input, Output, Parameter
from ..graph.primitives import ROUNDING

__all__ = ["Lookup", "Lookup2D"]


def rising(**tables: Signal) -> Rules:
    """A point that is repeated makes a jump."""
    return {
        f"{name} must rise, or repeat for a jump": np.all(table[1:] >= table[:-1])
        for name, table in tables.items()
        if table.size > 1
    }


def row_of(table: Signal, index: Signal) -> Signal:
    """table[index], or the row at the nearer end if there is no such row."""
    return take_rows(table, index.astype(int))


def times_passed(times: Signal, now: Signal) -> tuple[Signal, Signal]:
    """How many of the rising `times` have come, and which comes next."""
    count = np.searchsorted(times, now * (1 + ROUNDING), side="right")
    return count, np.where(count < len(times), row_of(times, count), np.inf)


class Lookup(Block):
    """y = values at x, linear between the points and constant beyond the ends"""

    x = Input()
    points = Parameter("Values of x, rising. One that is repeated is a jump, to its last value.", rank=1)
    values = Parameter("y at each point.", rank=1)
    y = Output()

    def equations(self) -> Rules:
        points, values = np.atleast_1d(self.points), np.atleast_1d(self.values)
        if len(points) != len(values):
            raise ValueError(f"there are {len(points)} points but {len(values)} values. Give one for each")
        return {
            "y": through_points(self.x, points, values, is_finite=True),
            "requires": rising(points=points),
        }


def _cell(points: Signal, x: Signal) -> tuple[Signal, Signal]:
    """The index of the point before x, and how far x is from there to the next."""
    # The cell that np.interp uses. np.searchsorted would hold it through a fixed step that leaves it.
    i = searchsorted(points[1:-1], x, "right", smooth=True)
    return i, through_points(x, points, np.arange(len(points)), is_finite=True) - i


class Lookup2D(Block):
    """y = values at (x1, x2), bilinear between the points and constant beyond the edges"""

    x1 = Input("Chooses the row.")
    x2 = Input("Chooses the column.")
    rows = Parameter("Two or more values of x1, rising.", rank=1)
    columns = Parameter("Two or more values of x2, rising.", rank=1)
    values = Parameter("y at each row and column.", rank=2)
    y = Output()

    def equations(self) -> Rules:
        values: Signal = self.values
        shape = self.rows.size, self.columns.size
        if min(shape) < 2:
            raise ValueError("rows and columns need two points each. For one dimension, use Lookup")
        if values.shape != shape:
            raise ValueError(f"values has the shape {values.shape}, but rows and columns make {shape}")
        (i, down), (j, across) = _cell(self.rows, self.x1), _cell(self.columns, self.x2)

        def along(row: Signal) -> Signal:
            left, right = (row_of(values.ravel(), row * shape[1] + column) for column in (j, j + 1))
            return (1 - across) * left + across * right

        return {
            "y": (1 - down) * along(i) + down * along(i + 1),
            "requires": rising(rows=self.rows, columns=self.columns),
        }
