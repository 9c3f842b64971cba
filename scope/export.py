"""A result as NPZ, CSV, pandas and xarray."""

from __future__ import annotations

import csv
import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..compiler.expr import Array
from ..errors import DiagramError
from ..writing import replacing
from .events import Events
from .names import element_names

if TYPE_CHECKING:
    from .result import Result

# A CSV file is written this many numbers at a time, so that a recording on disk is never read whole.
CHUNK = 100_000


def check_format(path: str | os.PathLike[str]) -> None:
    if Path(path).suffix.lower() not in _WRITERS:
        raise DiagramError(f"cannot tell the format of {path}. End its name with .npz or .csv")


def save(result: Result, path: str | os.PathLike[str]) -> None:
    check_format(path)
    _WRITERS[Path(path).suffix.lower()](result, Path(path))


def event_arrays(events: Mapping[str, Events]) -> dict[str, Array]:
    """The columns of each port's events, under names such as `soma.fired.t`."""
    return {f"{name}.{part}": column for name in events for part, column in events[name].columns.items()}


def _varied(result: Result) -> dict[str, Array]:
    """Each member's values, as numbers or else as text. A prefix keeps them apart from ports."""
    varied = {}
    for name, values in (result.members or {}).items():
        is_plain = isinstance(values, np.ndarray) and values.dtype.kind != "O"
        is_plain = is_plain or all(isinstance(value, int | float | np.number) for value in values)
        is_taken = name in ("t", "member") or name in set(result)
        varied[f"member.{name}" if is_taken else name] = np.asarray(
            values if is_plain else [*map(str, values)]
        )
    return varied


def _write_npz(result: Result, path: Path) -> None:
    arrays: dict[str, Any] = {"t": result.t, **result, **event_arrays(result.events)}
    arrays |= {f"member.{name.removeprefix('member.')}": values for name, values in _varied(result).items()}
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, **arrays)


def _signal_headings(result: Result) -> list[str]:
    return [heading for name in result for heading in element_names(name, result.shape_of(name))]


def _as_text(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip()[:1] in ("=", "+", "-", "@")
    return f"'{cell}" if is_formula else cell


def _signal_rows(result: Result) -> Iterator[Sequence[Any]]:
    varied, headings, is_sweep = _varied(result), _signal_headings(result), result.members is not None
    labels = [heading for name, values in varied.items() for heading in element_names(name, values.shape[1:])]
    yield [*(["member"] if is_sweep else []), *map(_as_text, labels), "t", *headings]
    step = max(CHUNK // (len(headings) + 1), 1)
    for member in range(result.member_count or 1):
        own = [_as_text(cell) for values in varied.values() for cell in np.ravel(values[member]).tolist()]
        arrays = [result.t, *(array[member] if is_sweep else array for array in result.values())]
        for first in range(0, len(result.t), step):
            parts = [array[first : first + step] for array in arrays]
            rows = np.hstack([part.reshape(len(part), -1) for part in parts]).tolist()
            yield from ([member, *own, *row] for row in rows) if is_sweep else rows


def _event_rows(events: Mapping[str, Events]) -> Iterator[Sequence[Any]]:
    yield ["event", *next(iter(events.values())).columns]
    for name, own in events.items():
        for first in range(0, len(own), CHUNK):
            columns = (column[first : first + CHUNK].tolist() for column in own.columns.values())
            yield from ((name, *row) for row in zip(*columns, strict=True))


def _write_csv(result: Result, path: Path) -> None:
    tables: dict[Path, Iterable[Sequence[Any]]] = {path: _signal_rows(result)}
    if result.events:
        tables[path.with_suffix(f".events{path.suffix}")] = _event_rows(result.events)
    # Neither file is replaced until both are written.
    with ExitStack() as pending:
        for target, rows in tables.items():
            with pending.enter_context(replacing(target)).open("w", encoding="utf-8", newline="") as file:
                csv.writer(file, lineterminator="\n").writerows(rows)


_WRITERS = {".npz": _write_npz, ".csv": _write_csv}


def _extra(name: str) -> Any:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        error.add_note(f"Install it with: pip install 'blockwire[{name}]'")
        raise


def to_pandas(result: Result) -> Any:
    pandas, members = _extra("pandas"), result.member_count
    index = pandas.Index(result.t, name="t")
    if members is not None:
        index = pandas.MultiIndex.from_product([range(members), result.t], names=["member", "t"])
    columns = [result[name].reshape(len(index), math.prod(result.shape_of(name))) for name in result]
    frame = pandas.DataFrame(
        np.hstack([np.empty((len(index), 0)), *columns]), index, _signal_headings(result)
    )
    labels = {
        heading: np.repeat(column, len(result.t))
        for name, values in _varied(result).items()
        for heading, column in zip(
            element_names(name, values.shape[1:]), values.reshape(len(values), -1).T, strict=True
        )
    }
    return pandas.concat([pandas.DataFrame(labels, index), frame], axis=1) if labels else frame


def events_to_pandas(events: Mapping[str, Events]) -> Any:
    pandas = _extra("pandas")
    frames = [pandas.DataFrame({"event": name, **own.columns}) for name, own in events.items()]
    if not frames:
        return pandas.DataFrame(columns=["event", "t", "index", "size"])
    return pandas.concat(frames, ignore_index=True)


def to_xarray(result: Result) -> Any:
    def labelled(name: str, array: Array, leading: list[str]) -> tuple[list[str], Array]:
        return [*leading, *(f"{name}_axis{axis}" for axis in range(array.ndim - len(leading)))], array

    leading = ["t"] if result.members is None else ["member", "t"]
    variables = {name: labelled(name, array, leading) for name, array in result.items()}
    for name, column in event_arrays(result.events).items():
        variables[name] = [f"{name.rpartition('.')[0]}_event"], column
    coordinates: dict[str, Any] = {name: labelled(name, v, ["member"]) for name, v in _varied(result).items()}
    coordinates["t"] = result.t
    if result.member_count is not None:
        coordinates["member"] = np.arange(result.member_count)
    return _extra("xarray").Dataset(variables, coordinates, {"name": result.diagram.name})
