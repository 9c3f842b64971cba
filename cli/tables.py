"""Columns of text for a terminal."""

from collections.abc import Sequence


def aligned(rows: Sequence[Sequence[str]], indent: str = "") -> str:
    """A column with nothing in it takes no room."""
    columns = [column for column in zip(*rows, strict=True) if any(column)]
    padded = [
        [cell.ljust(width) for cell in column] for column in columns for width in [max(map(len, column))]
    ]
    return "\n".join((indent + "  ".join(row)).rstrip() for row in zip(*padded, strict=True))
