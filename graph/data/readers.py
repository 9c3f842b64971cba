"""Reads arrays from the files that diagrams name. Nothing in them is ever unpickled."""

import io
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from ...compiler.expr import Array
from ...errors import DiagramError, suggest, within
from ..arrays import Sparse, real_array, sparse_from_rows, sparse_from_scipy
from ..memory import check_fits
from ..quiet import caught_warnings
from .options import Columns, Dialect
from .spreadsheets import read_table

# The bytes of memory that reading takes, at most, for a byte of a file.
TEXT_SWELL, _SOUND_SWELL = 30, 10
# A program that writes sound to a pipe cannot go back to fill in the length.
_UNKNOWN_LENGTH = b"RIFF\xff\xff\xff\xff"


class Data(NamedTuple):
    """`rate` is the number of rows to a second, if the file says."""

    numbers: Array | Sparse
    rate: int | None = None


@contextmanager
def _opened(path: Path, swell: int) -> Iterator[BinaryIO]:
    try:
        status = path.stat()
        # A pipe or a device could keep us waiting, or never end.
        if not stat.S_ISREG(status.st_mode):
            raise DiagramError("is not an ordinary file")
        check_fits("reading it", swell * status.st_size, "Split it, or keep long data in a .npy file")
        with path.open("rb") as file:
            yield file
    except DiagramError:
        raise
    except FileNotFoundError:
        beside = (
            other.name for other in path.parent.glob(f"*{path.suffix}" if path.suffix[1:].isalnum() else "*")
        )
        hint = suggest(path.name, beside)
        raise DiagramError(f"there is no such file. {hint if hint.endswith('?') else ''}".strip()) from None
    except (OSError, ValueError) as error:
        raise DiagramError(f"cannot be read: {getattr(error, 'strerror', error)}") from None


def content_of(path: Path, swell: int) -> bytes:
    with _opened(path, swell) as file:
        return file.read()


@contextmanager
def _reading_as(kind: str) -> Iterator[None]:
    """The readers of NumPy and SciPy raise errors of every type for a damaged file."""
    try:
        yield
    except DiagramError:
        raise
    except Exception as error:
        problem = "it holds Python objects, not numbers" if "pickle" in str(error) else error
        raise DiagramError(f"cannot be read as {kind}: {problem}") from None


def read_data(path: Path, column: Columns | None = None, array: str | None = None, **dialect: Any) -> Data:
    """`array` picks one from an .npz file. Any suffix but those of NumPy and WAV means a table of text."""
    suffix = path.suffix.lower()
    is_table = suffix not in (".wav", ".npz", ".npy")
    with within(path):
        if not is_table and (column is not None or dialect):
            raise DiagramError(f'"{next(iter(dialect), "column")}" is for tables of text, such as CSV files')
        if suffix != ".npz" and array:
            raise DiagramError('"array" is for .npz files')
        if is_table:
            columns = column if isinstance(column, tuple) else () if column is None else (column,)
            table = read_table(content_of(path, TEXT_SWELL), columns, Dialect(**dialect)).numbers
            return Data(table if isinstance(column, tuple) or table.shape[1] > 1 else table[:, 0])
        if suffix == ".wav":
            rate, samples = read_sound(path)
            return Data(samples, rate)
        if suffix == ".npz":
            with _opened(path, 1) as file, _reading_as("an .npz file"), np.lib.npyio.NpzFile(file) as archive:
                return Data(_unpacked(archive, array))
        with _opened(path, 1) as file, _reading_as("a NumPy array"):
            return Data(real_array(np.lib.format.read_array(file), is_ours=True))


def read_sound(path: Path) -> tuple[int, Array]:
    """The sampling rate, and a row for each sample. Integers are scaled so that full scale is 1."""
    from scipy.io import wavfile

    content = content_of(path, _SOUND_SWELL)
    with _reading_as("a WAV file"), caught_warnings() as complaints:
        rate, samples = wavfile.read(io.BytesIO(content))
    if not content.startswith(_UNKNOWN_LENGTH) and any("EOF" in str(each.message) for each in complaints):
        raise DiagramError("is cut short: it has fewer samples than its header says")
    if rate <= 0:
        raise DiagramError("has no sampling rate")
    numbers = real_array(samples)
    if samples.dtype.kind != "f":
        numbers *= 2.0 ** (1 - 8 * samples.dtype.itemsize)
    return rate, numbers - 1 if samples.dtype.kind == "u" else numbers


def _unpacked(archive: Any, name: str | None) -> Array | Sparse:
    size = sum(member.file_size for member in archive.zip.infolist())
    check_fits("unpacking it", 4 * size, "Make it smaller")
    if name is None and {"format", "shape", "data"} <= set(archive):
        return _sparse(dict(archive))
    if name is None and len(archive) != 1:
        raise DiagramError(f'holds {len(archive)} arrays. Name one with "array". {suggest("", archive)}')
    if name is not None and name not in archive:
        raise DiagramError(f"has no array '{name}'. {suggest(name, archive)}")
    return real_array(archive[name or archive.files[0]], is_ours=True)


def _sparse(members: dict[str, Any]) -> Sparse:
    """What scipy.sparse.save_npz wrote. Compressed rows are our own form, so they spare SciPy's import."""
    if members["format"].astype(str) == "csr":
        return sparse_from_rows(*(members[key] for key in ("shape", "indptr", "indices", "data")))
    from scipy.sparse import load_npz

    # SciPy takes only this machine's byte order.
    native = io.BytesIO()
    np.savez(native, **{key: part.astype(part.dtype.newbyteorder("=")) for key, part in members.items()})
    native.seek(0)
    return sparse_from_scipy(load_npz(native))
