"""Cuts the bytes of a text file into rows of cells, whatever its separator."""

import csv
import itertools
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...errors import DiagramError
from .numerals import is_number

# How far into a file its titles, headings and style are looked for.
TOP_ROWS, _TOP_CHARACTERS = 500, 100_000
# In order of preference: where a comma and another both fit, the commas are decimal.
_SEPARATORS = "\t;|, "
# What a spreadsheet shows for a failed formula, or in too narrow a column. In every language it is one word
# that ends in ! or ?, as #¡DIV/0! does, or else a translation of #N/A.
_ERROR_VALUE = re.compile(
    r"#(?:[^\sa-z#][^\sa-z]*[!?]|\S/\S(?: N/A)?|N[AV]|YOK|HI.NYZIK|NEDOSTUPN.|NEN._K_DISPOZICI|GETTING_DATA"
    r"|#{3,12})\s*$"
)


class Row(NamedTuple):
    line: int
    cells: list[str]

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#") and not _ERROR_VALUE.match(self.cells[0])


def is_missing(cell: str) -> bool:
    return cell.strip().casefold() in ("na", "n/a", "nan", "null", "none") or bool(_ERROR_VALUE.match(cell))


def folded(heading: str) -> str:
    """Equal for headings that differ only in case, spacing, quotes and the mark of a comment."""
    plain = re.sub(r"[\s_\-\ufeff]+", "", unicodedata.normalize("NFKC", heading).casefold())
    return re.sub(r"^[#%](?=.)", "", plain).strip("\"'\u2018\u2019\u201c\u201d")


def lines_of(content: bytes, encoding: str | None) -> list[str]:
    """Unicode by default, as for a diagram's file. Numbers read alike in all code pages."""
    try:
        text = content.decode(encoding or json.detect_encoding(content), "replace")
    except (LookupError, ValueError):
        raise DiagramError(f"cannot be read in {encoding!r}. Name an encoding such as cp1252") from None
    if "\0" in text[:_TOP_CHARACTERS]:
        raise DiagramError("is not text. Save it as CSV in UTF-8, or as .npy, .npz or .wav")
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text.removeprefix("\ufeff").rstrip("\n").split("\n")


def rows_in(lines: Iterable[str], separator: str, skipped: int = 0) -> Iterator[Row]:
    """The rows that hold anything, without their empty cells at the end. `skipped` lines came before."""
    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            while cells and not cells[-1].strip():
                cells.pop()
            if cells:
                yield Row(skipped + reader.line_num, cells)
    except csv.Error as error:
        raise DiagramError(f"line {skipped + reader.line_num} is not CSV: {error}") from None


def separator_of(lines: list[str], decimal: str | None) -> str:
    """The one that sets the most numbers apart."""
    top = "\n".join(lines[: 4 * TOP_ROWS])[:_TOP_CHARACTERS]
    lines = top.split("\n")

    def merit(separator: str) -> tuple[int, bool]:
        rows = itertools.islice(rows_in(lines, separator), TOP_ROWS)
        found = [list(map(is_number, row.cells)) for row in rows]
        # Spaces also part the words of a title, so they count only in rows of nothing but numbers.
        count = sum(sum(row) for row in found if separator != " " or all(row))
        return count, separator != " " and separator in present

    # With decimal commas, a comma can only separate cells that are in quotes.
    unlikely = "," if decimal == "," and '"' not in top else ""
    present = [s for s in _SEPARATORS if s in top and s != unlikely]
    return max(["\t", *present], key=merit)
