"""A progress bar for long runs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(total: float, unit: str = "") -> Iterator[Callable[[float], None]]:
    """Yields a function to call with how much of `total` is done."""
    yield lambda done: None
