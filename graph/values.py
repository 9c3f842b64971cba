"""The forms that a numeric parameter can take, and the numbers that each stands for."""

import functools
import math
import os
import re
import reprlib
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeGuard

import msgspec
import numpy as np

from ..compiler.expr import Array
from ..errors import DiagramError, suggest
from .arrays import MOST_AXES, Sparse, real_array, sparse_from_entries, sparse_from_scipy
from .data.options import FILE_OPTIONS
from .data.readers import Data, read_data
from .distributions import Random
from .language.expressions import parse

__all__ = [
    "FromFile",
    "Random",
    "SavedSound",
    "Sparse",
    "Value",
    "as_json",
    "as_path",
    "as_time",
    "frozen_value",
    "numbers_of",
    "paths_from",
    "real_array",
    "users_copy",
]

FILE_KEYS = ("file", *FILE_OPTIONS)
SPARSE_KEYS = ("shape", "rows", "columns", "entries")
# JSON has only finite numbers, so files spell the others as text.
_NOT_FINITE = {"inf": math.inf, "-inf": -math.inf, "nan": math.nan}


@dataclass(frozen=True)
class FromFile:
    path: Path
    options: tuple[tuple[str, Any], ...] = ()

    def read(self) -> Data:
        return read_data(self.path, **dict(self.options))


@dataclass(frozen=True)
class SavedSound(FromFile):
    """The samples and the rate of a sound, as a checkpoint kept them. Its own file may have gone."""

    samples: Any = field(default=None, compare=False)
    rate: int = 0

    def read(self) -> Data:
        return Data(real_array(self.samples), rate=self.rate)


# A string is an expression over the diagram's parameters.
Value = float | str | Array | Sparse | FromFile | Random


# The copies made here. Nobody else can change them, so each run need not copy them again.
_frozen: weakref.WeakValueDictionary[int, Array] = weakref.WeakValueDictionary()
_folder: ContextVar[Path | None] = ContextVar("folder", default=None)


@contextmanager
def paths_from(folder: Path) -> Iterator[None]:
    """Inside, relative paths start at `folder`, as those in a diagram's file do."""
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


def as_path(value: Any) -> Path:
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise DiagramError(f"must be the path of a file, not {reprlib.repr(value)}")
    folder = _folder.get()
    # A file that was written on Windows must open elsewhere too.
    return Path(os.path.abspath(folder / os.fspath(value).replace("\\", "/") if folder else value))


def frozen_value(value: Any) -> Value:
    """A checked copy of what a user gave, which later changes to the original do not reach."""
    if isinstance(value, (float, Sparse, FromFile, Random)):
        return value
    if type(value) is int and abs(value) < 2**63:
        return float(value)
    if isinstance(value, str):
        return _NOT_FINITE.get(value, value)
    if _is_frozen(value):
        return value
    if hasattr(value, "tocoo"):
        return sparse_from_scipy(value)
    if isinstance(value, Mapping):
        return _from_mapping(value)
    if isinstance(value, list | tuple):
        value = _from_list(value)
        if isinstance(value, str):
            return value
    array = real_array(value)
    array.flags.writeable = False
    _frozen[id(array)] = array
    return array if array.shape else float(array)


def _is_frozen(value: Any) -> TypeGuard[Array]:
    return type(value) is np.ndarray and _frozen.get(id(value)) is value


def _from_list(items: Any, depth: int = 0) -> Any:
    """A list with an expression in it becomes one expression."""
    if isinstance(items, str):
        return _NOT_FINITE.get(items) or re.sub("#.*", "", parse(items).text)
    if not isinstance(items, list | tuple) or depth > MOST_AXES or {*map(type, items)} <= {int, float}:
        return items
    read = [_from_list(item, depth + 1) for item in items]
    if not any(isinstance(item, str) for item in read):
        return read
    return f"[{', '.join(i if isinstance(i, str) else str(real_array(i).tolist()) for i in read)}]"


def _from_mapping(value: Mapping[str, Any]) -> Value:
    if "random" in value:
        return Random(value)
    keys = FILE_KEYS if "file" in value else SPARSE_KEYS
    for key in value:
        if key not in keys:
            choices = keys if "file" in value else ("file", "random", *keys)
            raise DiagramError(f"cannot be an object with the key '{key}'. {suggest(key, choices)}")
    if "file" in value:
        options = tuple((key, _file_option(key, value[key])) for key in value if key != "file")
        return FromFile(as_path(value["file"]), options)
    if len(value) < len(keys):
        raise DiagramError(
            f'an object needs "file", "random", or for a sparse matrix all of: {", ".join(keys)}'
        )
    return sparse_from_entries(*(_from_list(value[key]) for key in keys))


def _file_option(key: str, given: object) -> object:
    try:
        return msgspec.convert(given, FILE_OPTIONS[key])
    except msgspec.ValidationError as error:
        advice = "Give a point or a comma" if key == "decimal" else error
        raise DiagramError(f"{key}: cannot be {reprlib.repr(given)}. {advice}") from None


def _constant(value: Any) -> Array:
    return parse(value).number({}) if isinstance(value, str) else real_array(value)


@functools.lru_cache(maxsize=4096)
def _scalar(spelling: str) -> Array:
    """One array for each number, so that a second run can tell at a glance which numbers have changed."""
    array = np.array(float.fromhex(spelling))
    array.flags.writeable = False
    return array


def numbers_of(value: Value, known: Callable[[Any], Array] = _constant) -> Array | Sparse:
    """The numbers behind a value. `known` works out expressions, which by default can name nothing."""
    if isinstance(value, float):
        return _scalar(value.hex())
    if isinstance(value, FromFile):
        return value.read().numbers
    if isinstance(value, Random):
        return value.numbers(lambda number: known(frozen_value(number)))
    if isinstance(value, str):
        return known(value)
    return value if isinstance(value, Sparse) else np.asarray(value, float)


def as_time(value: Any, *, may_be_zero: bool = False) -> float:
    """Text is an expression with no names, such as "1 / 44100"."""
    if isinstance(value, str):
        value = np.asarray(numbers_of(value)).tolist()
    is_number = isinstance(value, int | float | np.integer | np.floating) and not isinstance(value, bool)
    if not is_number or not 0 <= value < 1e300 or (value == 0 and not may_be_zero):
        raise DiagramError(
            f"must be a {'number from 0 up' if may_be_zero else 'positive number'}, not {value!r}"
        )
    return float(value)


def users_copy(numbers: Array | Sparse) -> Any:
    """A number, an array or a SciPy matrix that shares nothing with the diagram, not even its indices."""
    if isinstance(numbers, Sparse):
        return numbers.pattern.filled(numbers.entries).copy()
    return numbers.copy()[()]


def as_json(value: Any, folder: Path | None) -> Any:
    """A value or option as a diagram's file in `folder` holds it."""
    match value:
        case str() | int() | None:
            return value
        case FromFile():
            return as_json({"file": value.path, **dict(value.options)}, folder)
        case os.PathLike():
            same_drive = folder is not None and folder.anchor == Path(value).anchor
            return Path(os.path.relpath(value, folder) if same_drive else value).as_posix()
        case Random():
            return as_json(value.written, folder)
        case Sparse(pattern=pattern):
            parts = value.shape, pattern.rows, pattern.columns, value.entries
            return as_json(dict(zip(SPARSE_KEYS, parts, strict=True)), folder)
        case np.ndarray() | np.generic():
            is_plain = value.dtype.kind != "f" or np.isfinite(value).all()
            return value.tolist() if is_plain else as_json(value.tolist(), folder)
        case float() if not math.isfinite(value):
            return str(value)
        case float() if value.is_integer() and abs(value) < 2**53 and str(value) != "-0.0":
            return int(value)
        case Mapping():
            return {key: as_json(item, folder) for key, item in value.items()}
        case list() | tuple() | range():
            return [as_json(item, folder) for item in value]
    return value
