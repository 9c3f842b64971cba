"""The forms that a numeric parameter can take, and the numbers that each stands for."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..compiler.expr import Array, Shape
from ..compiler.sparse import Pattern
from ..errors import DiagramError, suggest
from .readers import read_array


@dataclass(frozen=True, eq=False)
class Sparse:
    pattern: Pattern
    entries: Array

    @property
    def shape(self) -> Shape:
        return self.pattern.shape


@dataclass(frozen=True)
class FromFile:
    path: Path


# A string is an expression over the diagram's parameters.
Value = float | str | Array | Sparse | FromFile


def as_path(value: Any) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise DiagramError(f"must be the path of a file, not {value!r}")
    return Path(os.path.abspath(value))


def frozen_value(value: Any) -> Value:
    """A checked copy of what a user gave, which later changes to the original do not reach."""
    if isinstance(value, float | str | Sparse | FromFile):
        return value
    if isinstance(value, Mapping):
        return _from_mapping(value)
    if hasattr(value, "tocsr"):
        return _from_scipy(value)
    array = real_array(value)
    array.flags.writeable = False
    return array if array.shape else float(array)


def real_array(value: Any) -> Array:
    try:
        array = np.asarray(value)
        if array.dtype.kind == "O" and all(isinstance(item, int | float) for item in array.flat):
            array = array.astype(float)
    except DiagramError:
        raise
    except (ValueError, OverflowError):
        raise DiagramError("must be a number, or a nested list whose rows have equal lengths") from None
    if array.dtype.kind not in "biuf":
        raise DiagramError(f"must hold real numbers, not {str(value)[:60]}")
    if not array.size:
        raise DiagramError("is empty. Give at least one number")
    return np.array(array, float, order="C")


def _from_mapping(value: Mapping[str, Any]) -> Value:
    if value.keys() == {"file"}:
        return FromFile(as_path(value["file"]))
    if value.keys() == {"shape", "rows", "columns", "entries"}:
        from scipy.sparse import coo_array

        try:
            return _from_scipy(
                coo_array((value["entries"], (value["rows"], value["columns"])), tuple(value["shape"]))
            )
        except (ValueError, TypeError) as error:
            raise DiagramError(f"is not a sparse matrix: {error}") from None
    wrong = next(iter(value), "")
    raise DiagramError(f"cannot be an object with the key '{wrong}'. {suggest(wrong, ['file'])}")


def _from_scipy(matrix: Any) -> Sparse:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
        raise DiagramError("a sparse matrix must have two axes and real entries")
    rows = matrix.astype(float).tocsr(copy=True)
    rows.sum_duplicates()
    return Sparse(Pattern(rows.shape, rows.indptr, rows.indices), rows.data)


def numbers_of(value: Value) -> Array | Sparse:
    """The numbers behind any value but an expression."""
    if isinstance(value, FromFile):
        value = frozen_value(read_array(value.path))
    return value if isinstance(value, Sparse) else np.asarray(value, float)


def as_json(value: Any, folder: Path | None) -> Any:
    """A value or option as a diagram's file in `folder` holds it."""
    match value:
        case FromFile():
            return {"file": as_json(value.path, folder)}
        case Path():
            same_drive = folder is not None and folder.anchor == value.anchor
            return Path(os.path.relpath(value, folder) if same_drive else value).as_posix()
        case Sparse(pattern=pattern):
            parts = {
                "shape": value.shape,
                "rows": pattern.rows,
                "columns": pattern.columns,
                "entries": value.entries,
            }
            return as_json(parts, folder)
        case np.ndarray() | np.generic():
            return (
                as_json(value.tolist(), folder)
                if value.dtype.kind == "f" and np.isinf(value).any()
                else value.tolist()
            )
        case float() if np.isinf(value):
            return str(value)
        case Mapping():
            return {key: as_json(item, folder) for key, item in value.items()}
        case list() | tuple():
            items = [as_json(item, folder) for item in value]
            # JSON has no infinity, so a list that holds one is written as an expression.
            has_infinity = any(
                isinstance(new, str) and not isinstance(old, str)
                for new, old in zip(items, value, strict=True)
            )
            return (
                f"[{', '.join(map(str, items))}]"
                if has_infinity and not any(isinstance(v, Path) for v in value)
                else items
            )
    return value
