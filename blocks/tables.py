"""Blocks that read their signal from a file."""

from collections.abc import Mapping

import numpy as np

from ..compiler.expr import Array
from ..errors import DiagramError, within
from ..graph.block import Block, Rules
from ..graph.data.numerals import MARKS
from ..graph.data.options import Column, Columns, Dialect, Position
from ..graph.data.readers import TEXT_SWELL, content_of, read_sound
from ..graph.data.spreadsheets import Unnamed, read_table
from ..graph.declarations import File, Loaded, Option, Output
from ..graph.primitives import reached
from .lookup import row_of, times_passed

__all__ = ["TimeSeries"]


class TimeSeries(Block):
    """y = a file's values at its times, linear in between, and held before the first and after the last

    Every solver lands on each of the times, so it misses no feature, however narrow.
    A time that is repeated is a jump, to the last of its rows. A WAV file's times are in seconds.
    """

    file = File("A table of text, such as CSV, with a column of times in order, or a WAV file.")
    time = Option("The heading of the times, or their position from 0. It defaults to 0.", None, kind=Column)
    column = Option(
        "The heading or position of the values, or a list of them. It defaults to all the other columns.",
        None,
        kind=Columns,
    )
    decimal = Option("The decimal mark, where the file leaves it in doubt.", None, choices=MARKS)
    skip = Option("How many lines to leave out at the top.", None, kind=Position)
    encoding = Option("The code page, such as cp1252, if the file is not Unicode.", None)
    times = Loaded()
    values = Loaded()
    y = Output()

    def load(self) -> Mapping[str, Array]:
        with within(self.file):
            times, values = self._sound() if self.file.suffix.lower() == ".wav" else self._table()
        return {"times": times, "values": values}

    def _sound(self) -> tuple[Array, Array]:
        if self.given.keys() - {"file", "n"}:
            raise DiagramError("a WAV file has no headings. Take one channel from the output, as in y[0]")
        rate, samples = read_sound(self.file)
        return np.arange(len(samples)) / rate, samples

    def _table(self) -> tuple[Array, Array]:
        is_list = isinstance(self.column, tuple)
        columns = self.column if is_list else (Unnamed.OTHERS if self.column is None else self.column,)
        numbers, lines = read_table(
            content_of(self.file, TEXT_SWELL),
            (Unnamed.FIRST if self.time is None else self.time, *columns),
            Dialect(self.skip, self.decimal, self.encoding),
        )
        times, values = numbers[:, 0], numbers[:, 1:]
        if not values.size:
            raise DiagramError("has only one column. It needs one of times and one of values")
        if not (is_finite := np.isfinite(numbers).all(axis=1)).all():
            raise DiagramError(f"line {lines[is_finite.argmin()]} has a number that is not finite")
        if (late := np.flatnonzero(times[1:] < times[:-1]) + 1).size:
            row = late[0]
            raise DiagramError(
                f"line {lines[row]}: the times must rise, but {times[row]:.15g} follows {times[row - 1]:.15g}"
            )
        return times, values if is_list or values.shape[1] > 1 else values[:, 0]

    def equations(self) -> Rules:
        # The segment is chosen at each instant, so that within a step the output is one straight line.
        passed, following = times_passed(self.times, self.now)
        start, end, first, last = (
            row_of(a, i) for a in (self.times, self.values) for i in (passed - 1, passed)
        )
        share = (self.t - start) / np.where(reached(start) & (end > start), end - start, np.inf)
        return {"y": first + share * (last - first), "lands on": following}
