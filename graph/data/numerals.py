"""Numbers as spreadsheets spell them, with a decimal point or a decimal comma."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from ...compiler.expr import Array
from ...errors import DiagramError

MARKS = (".", ",")
SAY_WHICH = 'Say which mark is decimal, with "decimal": "." or "decimal": ","'
# What stands in the text for bytes that the encoding has no letter for.
UNREADABLE = "\N{REPLACEMENT CHARACTER}"
SAY_ENCODING = 'The file is not in UTF-8, so give its code page, as in "encoding": "cp1252"'
_FULL_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_TIDY = _FULL_WIDTH | str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " ", "\N{NARROW NO-BREAK SPACE}": " ", "\u2019": "'"}
)


def _spelling(mark: str, other: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?P<gap>[{other} '])\d{{3}}(?:(?P=gap)\d{{3}})*"
    # Fortran writes D for the exponent of a double.
    return re.compile(
        rf"[-+]?(?:(?:\d+|{grouped})(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+|d[-+]\d+)?|[-+]?inf", re.I
    )


_SPELLINGS = {".": _spelling(".", ","), ",": _spelling(",", ".")}
_AS_PYTHON = {".": str.maketrans("dD", "ee", ", '"), ",": str.maketrans(",dD", ".ee", ". '")}


def _tidy(cell: str) -> str:
    return (cell if cell.isascii() else cell.translate(_TIDY)).strip()


def is_number(cell: str) -> bool:
    tidy = _tidy(cell)
    return bool(_SPELLINGS["."].fullmatch(tidy) or _SPELLINGS[","].fullmatch(tidy))


def rules_out(cell: str, mark: str) -> bool:
    """Whether a cell is a number, but only with the other mark."""
    return is_number(cell) and not _SPELLINGS[mark].fullmatch(_tidy(cell))


def numbers_in(
    cells: Sequence[str], mark: str | None, usual: str | None, place: Callable[[int], str], width: int
) -> tuple[Array, str]:
    """The numbers and their decimal mark, which the cells show if it is not given.

    The cells come in rows of `width`, and `place` says where one is, for messages. 1.234 and 1,234 can be
    read both ways, so they pass only if their mark is the `usual` one.
    """
    if (mark or usual) == "." and (plain := _plain(cells)) is not None:
        return plain, "."
    tidy = list(map(_tidy, cells))
    misfits = {m: _first_misfit(tidy, m) for m in (mark or MARKS)}
    fitting = [m for m, index in misfits.items() if index is None]
    if not fitting:
        index = max(index or 0 for index in misfits.values())
        raise DiagramError(f"{place(index)} {_problem(tidy[index])}")
    if len(fitting) > 1:
        index, cell = next(((i, c) for i, c in enumerate(tidy) if "." in c or "," in c), (0, ""))
        fitting = [usual or "."]
        # Beside 950, 1,200 looks like thousands, whatever the separator.
        is_mixed = "," in cell and not all("," in other for other in tidy[index % width :: width])
        if cell and (is_mixed or not (usual and usual in cell)):
            raise DiagramError(
                f"{place(index)} is '{cell}', whose mark may set off decimals or thousands. {SAY_WHICH}"
            )
    table = _AS_PYTHON[fitting[0]]
    return np.array([cell.translate(table) for cell in tidy], float), fitting[0]


def _plain(cells: Sequence[str]) -> Array | None:
    """The quick way, for cells that are all as Python spells numbers."""
    try:
        numbers = np.array(cells, float)
    except ValueError:
        return None
    return None if np.isnan(numbers).any() or "_" in "".join(cells) else numbers


def _first_misfit(cells: Sequence[str], mark: str) -> int | None:
    fits = _SPELLINGS[mark].fullmatch
    return next((index for index, cell in enumerate(cells) if not fits(cell)), None)


def _problem(cell: str) -> str:
    if not cell:
        return "is empty. Fill it in, or remove the row"
    if is_number(cell):
        return f"is '{cell}', but the decimal mark of this table is the other one. Use one mark throughout"
    return f"is {cell[:40]!r}, which is not a number{f'. {SAY_ENCODING}' * (UNREADABLE in cell)}"
