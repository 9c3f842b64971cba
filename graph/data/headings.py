"""Finds where the titles of a table end, which row heads its columns, and which columns are meant."""

import enum
import itertools
import re
from collections.abc import Sequence

from ...errors import DiagramError, suggest
from .numerals import SAY_ENCODING, UNREADABLE, is_number
from .rows import TOP_ROWS, Row, folded, is_missing

SAY_SKIP = 'Leave out the lines above the table with "skip"'
# What starts a comment in NumPy, MATLAB, COMSOL, Fortran, SPICE and C.
_COMMENT_MARKS = "#%!*;/"
_DATE_OR_TIME = re.compile(r"\d+[-:/.]\d")


class Unnamed(enum.Enum):
    """In a list of columns: the first, taken for the times, and all those that the list does not name."""

    FIRST = enum.auto()
    OTHERS = enum.auto()


Wanted = str | int | Unnamed


class Layout:
    """Of the rows at the `top` of a file, some lie `above` the `data`. Those hold any `header` and units."""

    header: Row | None

    def __init__(self, top: list[Row], columns: Sequence[Wanted], separator: str) -> None:
        self._is_spaced = separator == " "
        if names := [column for column in columns if isinstance(column, str)]:
            self.header, first = _under_names(top, names)
        else:
            self.header, first = _unnamed(top, [column for column in columns if isinstance(column, int)])
        self.above, self.data = top[:first], [row for row in top[first:] if not row.is_comment]
        if not self.data:
            raise DiagramError("has no rows of numbers")
        self.headings = self._headings(names, _width(self.data))
        self.width = len(self.headings)
        self.places = self._places(columns)
        self._refuse_title_among_data(has_names=bool(names))

    def _headings(self, names: list[str], width: int) -> list[str]:
        # A comment's mark may also head a column of its own, as `#` does over the numbers of the rows.
        fewest = 0 if self._is_spaced else min(len(row.cells) for row in self.data)
        headings = _headings(self.header, fewest) if self.header else []
        # Between spaces, a heading such as `Time (s)` is two cells, and moves all those after it.
        if self.header and self._is_spaced and len(headings) != width:
            if names:
                raise DiagramError(
                    f"line {self.header.line} has {len(headings)} words over {width} columns, so it is "
                    "not clear which heads which. Give the columns' positions, counted from 0"
                )
            self.header = None
        return headings if self.header else [""] * width

    def _places(self, columns: Sequence[Wanted]) -> list[int]:
        has_labels = self._has_row_labels()
        if has_labels and Unnamed.FIRST in columns and self.width > 2:
            raise DiagramError(
                "its first column has no heading, and only labels the rows. "
                'Name the column of times with "time", or give the first a heading'
            )
        chosen = [None if column is Unnamed.OTHERS else self._place_of(column) for column in columns]
        others = [place for place in range(has_labels, self.width) if place not in chosen]
        return [place for one in chosen for place in (others if one is None else [one])]

    def _place_of(self, wanted: Wanted) -> int:
        if not isinstance(wanted, str):
            place = wanted if isinstance(wanted, int) else 0
            if place >= self.width:
                raise DiagramError(f"has no column {place}. Its columns count from 0 to {self.width - 1}")
            return place
        assert self.header
        line, headings = self.header.line, self.headings
        places = [i for i, heading in enumerate(headings) if folded(heading) == folded(wanted)]
        # Spelling decides between headings such as t and T.
        places = [i for i in places if headings[i] == wanted] or places
        if len(places) > 1:
            raise DiagramError(
                f"line {line} has {len(places)} columns headed '{wanted}'. "
                f"Give the position of one: {', '.join(map(str, places))}"
            )
        if not places:
            advice = SAY_ENCODING if UNREADABLE in "".join(headings) else suggest(wanted, headings)
            raise DiagramError(f"line {line} has no column '{wanted}'. {advice}")
        return places[0]

    def _has_row_labels(self) -> bool:
        """pandas and R write the numbers or names of the rows as a first column without a heading."""
        if not self.header or self.headings[:1] != [""] or self.width < 2:
            return False
        labels = [row.cells[0] for row in self.data]
        return _counts(labels, 0) or _counts(labels, 1) or not any(map(is_number, labels))

    def _refuse_title_among_data(self, *, has_names: bool) -> None:
        """`Rate,1000`, the units `s,1` or a count of the rows would pass for data in some of the columns."""
        first, *below = self.data
        rest = list(itertools.dropwhile(_is_word, (row.cells[0] for row in self.data)))
        is_titled = 0 < len(rest) < len(self.data) and all(map(_is_figure, rest))
        is_short = not self.header and all(len(row.cells) > len(first.cells) for row in below)
        if below and (is_short or (is_titled and 0 not in self.places)):
            positions = ", and give the columns' positions" * has_names
            raise DiagramError(f"line {first.line} may be data or a title. {SAY_SKIP}{positions}")

    def label_of_first_column(self) -> tuple[str, str]:
        """Its heading and its unit. Either may be empty."""
        rows = [row for row in self.above if not _is_rule(row)]
        if not self.header:
            # Headings that are set apart otherwise than the numbers are one cell.
            words = " ".join(rows[-1].cells).lstrip(_COMMENT_MARKS).split() if rows else []
            return "".join(words[:1]), ""
        # Where no heading was named, the header is only the lowest row of words, which may be the units.
        under = [row for row in rows if row.line > self.header.line]
        pair = [self.header, under[0]] if under else rows[-2:]
        is_pair = len(pair) == 2 and pair[1].line == pair[0].line + 1
        if is_pair and not any(row.is_comment or len(row.cells) < len(self.data[0].cells) for row in pair):
            return pair[0].cells[0].strip(), pair[1].cells[0].strip()
        return self.headings[0], ""


def _width(rows: list[Row]) -> int:
    return max((len(row.cells) for row in rows if not row.is_comment), default=0)


def _counts(cells: list[str], start: int) -> bool:
    return all(cell == str(number) for number, cell in enumerate(cells, start))


def _is_word(cell: str) -> bool:
    return bool(re.match(r"\W*[^\W\d]", cell)) and not is_missing(cell) and not is_number(cell)


def _is_figure(cell: str) -> bool:
    return is_number(cell) or bool(_DATE_OR_TIME.match(cell.strip()))


def _is_rule(row: Row) -> bool:
    return bool(re.fullmatch(r"[-=\s]{4,}", "".join(row.cells)))


def _headings(row: Row, width: int) -> list[str]:
    """Without the mark of a comment, if that makes more of them than `width`."""
    cells = [cell.strip() for cell in row.cells]
    return cells[1:] if cells[0] and not cells[0].strip(_COMMENT_MARKS) and len(cells) > width else cells


def _under_names(top: list[Row], names: list[str]) -> tuple[Row, int]:
    """The header, which has the most of `names`, and the first row of data."""
    wanted = set(map(folded, names))
    matches = [len(wanted.intersection(map(folded, row.cells))) for row in top]
    # Numbers can head columns, but not from among the data.
    for at in [i for i, row in enumerate(top) if all(map(is_number, row.cells))][1:]:
        matches[at] = 0
    at = matches.index(max(matches)) if any(matches) else _first_of_numbers(top) - 1
    if at < 0:
        raise DiagramError(
            f"has no row of headings, so no column '{names[0]}'. Give its position, counted from 0"
        )
    first = at + 1
    while first < len(top) and _is_units(top[first], top[first + 1 :]):
        first += 1
    return top[at], first


def _unnamed(top: list[Row], places: list[int]) -> tuple[Row | None, int]:
    """The same, where no heading is known. The header is then the row above the numbers."""
    first = _first_of_numbers(top)
    width = _width(top[first:])
    if _numbers_the_columns(top[first], top[first + 1 :]):
        return top[first], first + 1
    for at in (at for at in reversed(range(first)) if not top[at].is_comment):
        is_past_comment = at < first - 1
        if not (
            _is_figure(top[at].cells[0]) if is_past_comment else _is_flawed(top[: at + 1], width, places)
        ):
            break
        first = at
    header = top[first - 1] if first else None
    count = len(_headings(header, width)) if header else 0
    # A comment is taken for headings only if it has one for each column.
    return header if count == width or (header and count > width and not header.is_comment) else None, first


def _first_of_numbers(top: list[Row]) -> int:
    """Where the titles and headings end."""
    rows = [i for i, row in enumerate(top) if not row.is_comment]
    for test in (all, any):
        for i in rows:
            if test(is_number(cell) for cell in top[i].cells if cell.strip()):
                return i
    among = f" among its first {TOP_ROWS}. {SAY_SKIP}" * (len(top) == TOP_ROWS)
    raise DiagramError(f"has no rows of numbers{among}")


def _numbers_the_columns(row: Row, below: list[Row]) -> bool:
    """pandas heads the columns of an array 0, 1, 2, and leaves a gap above the numbers of its rows."""
    has_whole_numbers = (cell.lstrip("-").isdigit() for other in below for cell in other.cells)
    if len(row.cells) > 2 and below and _counts(row.cells, 0) and not any(has_whole_numbers):
        raise DiagramError(
            f'line {row.line} may be headings or numbers. Leave it out with "skip", '
            "or write its first number as 0.0"
        )
    return not row.cells[0] and _counts(row.cells[1:], 0) and bool(below) and below[0].cells[0] == "0"


def _is_units(row: Row, below: list[Row]) -> bool:
    """Only cells over the data count. An oscilloscope may write its time base beside the units."""
    data = next((other for other in below if not other.is_comment and any(map(is_number, other.cells))), None)
    if data is None or _is_rule(row):
        return data is not None
    cells = [cell.strip() for cell in row.cells[: _width(below)]]
    # Under a column of names, a row with a name is data, whatever else it holds.
    if any(map(_is_figure, cells)) or (_is_word(cells[0]) and _is_word(data.cells[0])):
        return False
    has_unit = any(re.fullmatch(r"\D*[^\W\d]\D*|-+", cell) and not is_missing(cell) for cell in cells)
    return has_unit and (len(row.cells) > 1 or cells[0][0] in "([")


def _is_flawed(above: list[Row], width: int, places: list[int]) -> bool:
    """Whether the last of the rows above the numbers is one of them, which must not pass for a title."""
    row = above[-1]
    if len(row.cells) != width:
        # A note may stand beside a row of data, and its last cells may be empty.
        read = [row.cells[place] if place < len(row.cells) else "" for place in places]
        return is_number(row.cells[0]) or (bool(read) and all(map(is_number, read)))
    if width == 1:
        # A heading may have a number in it, as "channel 2" has, but seldom starts with one or has decimals.
        has_heading = len(above) > 1 and above[-2].line == row.line - 1
        if re.search(r"\b\d" if has_heading else r"^\W*\d|\d[.,]\d", row.cells[0]):
            return True
    # In a code page, the space between thousands is unreadable.
    return any(is_number(cell.replace(UNREADABLE, "", 1)) or is_missing(cell) for cell in row.cells)
