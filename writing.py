"""Writes files whole or not at all."""

import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import DiagramError


def _refusal(code: int) -> OSError:
    return OSError(code, os.strerror(code))


@contextmanager
def _beside(path: str | os.PathLike[str]) -> Iterator[tuple[Path, Path]]:
    """The file that `path` leads to, and a new, empty one in its folder that is gone afterwards."""
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".{secrets.token_hex(6)}{Path(path).suffix}"
    try:
        exists = target.exists()
        if target.is_dir() or os.fspath(path).endswith(("/", os.sep)):
            raise _refusal(errno.EISDIR)
        if exists and not target.is_file():
            raise OSError("it is not an ordinary file")
        if exists and not os.access(target, os.W_OK):
            raise _refusal(errno.EACCES)
        if not target.parent.exists():
            raise OSError(f"there is no folder {Path(path).parent}. Make it first")
        # What replaces a private file is private from its first byte.
        temporary.touch(0o600 if exists else 0o666, exist_ok=False)
        yield target, temporary
    except OSError as error:
        raise DiagramError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()


def check_writable(path: str | os.PathLike[str]) -> None:
    """Raise now what writing to `path` would raise after a long run. Nothing is left behind."""
    with _beside(path):
        pass


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty temporary file, with the same suffix, that replaces `path` if the block ends without error."""
    with _beside(path) as (target, temporary):
        yield temporary
        # A full disk may not show until the data are flushed.
        with temporary.open("r+b") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        os.replace(temporary, target)
