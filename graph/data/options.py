"""What a user can say about a data file. Checks and the schema both read these types."""

from typing import Annotated, Literal, NamedTuple

import msgspec

Position = Annotated[int, msgspec.Meta(ge=0)]
# A heading, or a position counted from 0.
Column = str | Position
Columns = Column | Annotated[tuple[Column, ...], msgspec.Meta(min_length=1)]

# The keys that may stand beside "file" in a value.
FILE_OPTIONS: dict[str, object] = {
    "column": Columns,
    "skip": Position,
    "decimal": Literal[".", ","],
    "encoding": str,
    "array": str,
}


class Dialect(NamedTuple):
    """How a table is written, where the file cannot show it. `skip` counts lines at its top."""

    skip: int | None = None
    decimal: str | None = None
    encoding: str | None = None
