"""Arrays that grow on disk, as a folder of .npy files."""

from __future__ import annotations

import io
import math
import struct
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from ..compiler.expr import Array, Shape
from ..writing import replacing
from .progress import progress_bar

ALIGNMENT, COPY_BYTES = 64, 2**22
# A zip entry's header has this many bytes besides its name: the fixed part, zip64's, and the padding's own.
ENTRY_BYTES = 30 + 20 + 4
# Zip readers skip an extra field that they do not know. This is the one that zipalign pads with.
PADDING_FIELD = 0xD935


@dataclass
class _Column:
    file_name: str
    dtype: np.dtype[Any]
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def header(self) -> bytes:
        """NumPy leaves room in it for the first axis to grow, so its length never changes."""
        header = io.BytesIO()
        description = {"descr": self.dtype.str, "fortran_order": False, "shape": self.shape}
        np.lib.format.write_array_header_1_0(header, description)
        return header.getvalue()


class Spool:
    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self.folder = folder
        self._columns: dict[str, _Column] = {}
        self._taken: set[str] = set()

    @property
    def size(self) -> int:
        return sum(column.size for column in self._columns.values())

    def append(self, arrays: Mapping[str, Array]) -> None:
        """All rows are written before any header counts them, so a full disk leaves the files in step."""
        for name, array in arrays.items():
            if name not in self._columns:
                self._columns[name] = new = _Column(self._file_name(name), array.dtype, (0, *array.shape[1:]))
                (self.folder / new.file_name).write_bytes(new.header())
            column = self._columns[name]
            with (self.folder / column.file_name).open("r+b") as file:
                file.seek(len(column.header()) + column.size)
                file.write(np.ascontiguousarray(array, column.dtype).reshape(-1).data)
        for name, array in arrays.items():
            column = self._columns[name]
            column.shape = (column.shape[0] + len(array), *column.shape[1:])
            with (self.folder / column.file_name).open("r+b") as file:
                file.write(column.header())

    def _file_name(self, name: str) -> str:
        """Some file systems forbid the colon of a slice, and some take `k.a` and `k.A` for one name."""
        stem = name.replace(":", "~")
        while stem.casefold() in self._taken:
            stem += "+"
        self._taken.add(stem.casefold())
        return f"{stem}.npy"

    def mapped(self) -> dict[str, Array]:
        """Small arrays are read instead, because each map holds a file open."""
        return {
            name: np.asarray(np.load(self.folder / column.file_name, "r" if column.size > 2**20 else None))
            for name, column in self._columns.items()
        }

    def packed(self, path: Path) -> dict[str, Array]:
        """Copy the arrays into an .npz file, and map them from there."""
        ends, copied = {}, 0
        with (
            replacing(path) as temporary,
            temporary.open("wb") as file,
            progress_bar(self.size) as advance_to,
            zipfile.ZipFile(file, "w") as archive,
        ):
            for name, column in self._columns.items():
                entry = zipfile.ZipInfo(f"{name}.npy")
                # NumPy would copy a whole array that is not aligned, just to search it.
                padding = -(file.tell() + ENTRY_BYTES + len(entry.filename.encode())) % ALIGNMENT
                entry.extra = struct.pack("<HH", PADDING_FIELD, padding) + bytes(padding)
                with (
                    (self.folder / column.file_name).open("rb") as source,
                    archive.open(entry, "w", force_zip64=True) as target,
                ):
                    while chunk := source.read(COPY_BYTES):
                        advance_to(copied := copied + target.write(chunk))
                ends[name] = file.tell()
        whole = np.memmap(path, np.uint8, "r")
        return {
            name: np.ndarray(column.shape, column.dtype, whole, ends[name] - column.size)
            for name, column in self._columns.items()
        }
