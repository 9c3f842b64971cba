"""Lets the lambdas and local functions in a diagram pass to other processes, which pickle alone refuses."""

import copy
import pickle
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

_is_by_value: ContextVar[bool] = ContextVar("is_by_value", default=False)


def dumps(thing: object) -> bytes:
    """A pickle that brings along the classes and functions from a script or a notebook."""
    import cloudpickle

    token = _is_by_value.set(True)
    try:
        return bytes(cloudpickle.dumps(thing))
    finally:
        _is_by_value.reset(token)


class _ByValue:
    """Stands in a pickle for `thing`, and comes out as it."""

    def __init__(self, thing: object) -> None:
        self.thing = thing

    def __reduce__(self) -> tuple[Callable[[bytes], object], tuple[bytes]]:
        return pickle.loads, (dumps(self.thing),)

    def __deepcopy__(self, memo: dict[int, Any]) -> object:
        return copy.deepcopy(self.thing, memo)


def portable(state: Mapping[str, object], *, has_code: bool) -> object:
    """What `__getstate__` should return. Inside `dumps` a function may lead back to its own diagram."""
    return _ByValue(state) if has_code and not _is_by_value.get() else state
