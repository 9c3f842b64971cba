"""The block types that files may name."""

from __future__ import annotations

import functools
import warnings
from typing import TYPE_CHECKING

from ..errors import DiagramError, suggest

if TYPE_CHECKING:
    from .block import Block

ENTRY_POINTS = "blockwire.blocks"

_types: dict[str, type[Block]] = {}


def is_ours(block_type: type) -> bool:
    return block_type.__module__.startswith("blockwire.")


def register(block_type: type[Block]) -> None:
    """The latest definition of a name wins, as a notebook needs, but never over the library's."""
    earlier = _types.get(block_type.__name__)
    if earlier is None or not is_ours(earlier):
        _types[block_type.__name__] = block_type


@functools.cache
def _load_installed() -> None:
    # Searching the installed packages is slow, so it waits until a name is missing.
    from importlib.metadata import entry_points

    for entry in entry_points(group=ENTRY_POINTS):
        try:
            entry.load()
        except Exception as error:
            # One broken package must not take the others' types with it.
            warnings.warn(f"the blocks of '{entry.value}' could not be loaded: {error}", stacklevel=1)


def block_types() -> dict[str, type[Block]]:
    """Every type by name, with those that installed packages offer."""
    _load_installed()
    return dict(_types)


def block_type(name: str) -> type[Block]:
    found = _types.get(name) or block_types().get(name)
    if found is None:
        raise DiagramError(f"there is no block type '{name}'. {suggest(name, sorted(_types))}")
    return found
