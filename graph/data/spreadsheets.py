"""Reads numbers from a table of text, as any spreadsheet, instrument or simulator saves one."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ...compiler.expr import Array
from ...errors import DiagramError
from ..memory import fitting
from .headings import SAY_SKIP, Layout, Unnamed, Wanted
from .numerals import SAY_WHICH, is_number, numbers_in, rules_out
from .options import Dialect
from .rows import TOP_ROWS, Row, lines_of, rows_in, separator_of
from .time_axis import refuse_sample_numbers

__all__ = ["Dialect", "Table", "Unnamed", "read_table"]

_UNSTATED = Dialect()


class Table(NamedTuple):
    """`lines` has the line in the file of each row of `numbers`."""

    numbers: Array
    lines: Array


@functools.lru_cache(maxsize=4)
@fitting("reading it")
def read_table(content: bytes, columns: tuple[Wanted, ...] = (), dialect: Dialect = _UNSTATED) -> Table:
    """The columns with these headings or positions, or else all."""
    sheet = _Sheet(content, columns or (Unnamed.OTHERS,), dialect)
    table = sheet.in_bulk() or sheet.cell_by_cell(itertools.chain(sheet.layout.data, sheet.rest))[0]
    if sheet.layout.width == 1:
        sheet.refuse_gaps(table.lines)
    if Unnamed.FIRST in columns:
        refuse_sample_numbers(table.numbers[:, 0], *sheet.layout.label_of_first_column())
    table.numbers.flags.writeable = False
    return table


class _Sheet:
    """A file whose `top` rows have shown its layout. The `rest` are not yet read."""

    def __init__(self, content: bytes, columns: tuple[Wanted, ...], dialect: Dialect) -> None:
        self.lines, self.skipped = lines_of(content, dialect.encoding), dialect.skip or 0
        kept = self.lines[self.skipped :]
        self.separator, self.decimal = separator_of(kept, dialect.decimal), dialect.decimal
        self.rest = rows_in(kept, self.separator, self.skipped)
        self.top = list(itertools.islice(self.rest, TOP_ROWS))
        self.layout = Layout(self.top, columns, self.separator)
        self.places = self.layout.places
        self.usual_mark = self._usual_mark()
        if not self.layout.header and self.separator == "," and self.decimal != ".":
            self._refuse_lone_decimal_commas()

    def _usual_mark(self) -> str | None:
        """The decimal mark that goes with the separator, unless a column that is not read has the other."""
        usual, read = "," if self.separator == ";" else ".", set(self.places)
        unread = (cell for row in self.layout.data for i, cell in enumerate(row.cells) if i not in read)
        return None if any(rules_out(cell, usual) for cell in itertools.islice(unread, TOP_ROWS)) else usual

    def cell_by_cell(self, rows: Iterable[Row]) -> tuple[Table, str]:
        """The numbers in these rows, and their decimal mark. This reads any spelling, and words any fault."""
        places, width, cells, lines = self.places, self.layout.width, list[str](), list[int]()
        for row in rows:
            if row.is_comment:
                continue
            if len(row.cells) > width:
                raise DiagramError(
                    f"line {row.line} has {len(row.cells)} cells, but the table has {width} columns. "
                    "With decimal commas, separate the cells by semicolons"
                )
            if len(row.cells) < width and self.separator == " ":
                raise DiagramError(
                    f"line {row.line} has only {len(row.cells)} of {width} cells, and spaces do not show "
                    "which are empty. Fill them in, or remove the row"
                )
            if not lines or row.line > lines[-1] + 1:
                self._refuse_swallowed_rows(row)
            cells += [row.cells[place] if place < len(row.cells) else "" for place in places]
            lines.append(row.line)

        def where(index: int) -> str:
            row, column = index // len(places), places[index % len(places)]
            heading = self.layout.headings[column]
            return f"line {lines[row]}, column {repr(heading) if heading else f'{column} (from 0)'}"

        self._refuse_what_is_no_table(cells, where)
        numbers, mark = numbers_in(cells, self.decimal, self.usual_mark, where, len(places))
        return Table(numbers.reshape(len(lines), -1), np.array(lines)), mark

    def _refuse_what_is_no_table(self, cells: list[str], where: Callable[[int], str]) -> None:
        """A fault in the first row is seldom a typing error, so the advice is on what to read instead."""
        count = len(self.places)
        for index, cell in enumerate(cells[:count]):
            if not is_number(cell) and len(cells) > count:
                if not any(map(is_number, cells[index::count])):
                    fault = "holds no numbers, here or below"
                    raise DiagramError(f"{where(index)} {fault}. Choose others, by heading or by position")
                if not any(map(is_number, cells[count : 2 * count])):
                    raise DiagramError(f"{where(index)} is {cell[:40]!r}, which is not a number. {SAY_SKIP}")

    def in_bulk(self) -> Table | None:
        """The whole table at NumPy's speed, if all below its top are full rows of plain numbers."""
        start = self.top[-1].line
        below = self.lines[start:]
        while below and not below[-1].strip(f"{self.separator} "):
            below.pop()
        if not below or not (self.decimal or self.usual_mark):
            return None
        try:
            top, mark = self.cell_by_cell(self.layout.data)
            numbers = self._plain_numbers(below, mark)
        except ValueError:
            return None
        # NumPy skips empty lines, and joins those that a quote spans.
        filled = np.arange(len(below)) if len(below) == len(numbers) else np.flatnonzero([*map(len, below)])
        if len(filled) != len(numbers) or np.isnan(numbers).any():
            return None
        return Table(np.vstack([top.numbers, numbers]), np.append(top.lines, start + 1 + filled))

    def _plain_numbers(self, lines: list[str], mark: str) -> Array:
        """Raises ValueError for anything else."""
        separator, width = self.separator, self.layout.width
        if mark == ",":
            swap = str.maketrans(",.", ".,")
            lines, separator = "\n".join(lines).translate(swap).split("\n"), separator.translate(swap)
        # Many programs end each row with a separator.
        has_spare = separator != " " and lines[-1].endswith(separator) and lines[-1].count(separator) == width
        wanted = set(self.places)
        kinds = np.dtype([("", float if place in wanted else "U1") for place in range(width + has_spare)])
        delimiter = None if separator == " " else separator
        rows = np.loadtxt(lines, kinds, comments=None, delimiter=delimiter, quotechar='"', ndmin=1)
        may_hide_comment = 0 not in wanted and np.isin(rows["f0"], ("#", " ")).any()
        if may_hide_comment or (has_spare and (rows[f"f{width}"] != "").any()):
            raise ValueError("a row may be a comment, or too long")
        return np.column_stack([rows[f"f{place}"] for place in self.places])

    def refuse_gaps(self, lines: Array) -> None:
        """In a single column, an empty row is also how an empty cell is saved."""
        above = self.layout.above
        lines = np.append(above[-1].line if above else self.skipped, lines)
        steps = np.diff(lines)
        # Some programs leave an empty line after every row.
        usual = 2 if len(steps) > 1 and steps[1:].min() > 1 else 1
        for at in np.flatnonzero(steps > usual):
            between = range(lines[at], lines[at + 1] - 1)
            if len(empty := [i for i in between if not self.lines[i].lstrip(' "').startswith("#")]) >= usual:
                raise DiagramError(
                    f"line {empty[0] + 1} may be a missing value. Fill it in, or remove the row"
                )

    def _refuse_swallowed_rows(self, row: Row) -> None:
        """A stray quote makes one cell of all the lines up to the next."""
        inside = [line.split(self.separator) for cell in row.cells for line in cell.split("\n")[1:]]
        if any(len(cells) > max(self.places) and is_number(cells[self.places[0]]) for cells in inside):
            raise DiagramError(f"a quote before line {row.line} is not closed on its own line. Remove it")

    def _refuse_lone_decimal_commas(self) -> None:
        """One column of numbers such as 1,5 is also two columns of whole numbers."""
        above, data = self.layout.above, self.layout.data
        written = [",".join(row.cells) for row in data]
        has_one_heading = bool(above) and len(above[-1].cells) == 1
        if all(re.fullmatch(r"-?\d+(,\d+)?", row) for row in written) and (
            has_one_heading or any(re.search(r"^-0,|,0\d", row) for row in written)
        ):
            raise DiagramError(
                f"line {data[0].line} may be two columns, or one with a decimal comma. {SAY_WHICH}"
            )
