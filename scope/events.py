"""The events that one port gave."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ..compiler.expr import Array, Shape
from ..graph.addresses import Keys, as_index


def picked(array: Array, keys: Keys, leading: int = 0) -> Array:
    """The part that a tap or slice names, where `leading` axes come before the port's own."""
    for key in keys:
        array = array[(*[slice(None)] * leading, *as_index(key))]
    return array


@dataclass(frozen=True, eq=False)
class Events:
    """When events came, at which flat `index` of a port of `shape`, and how large each was.

    In a sweep, `member` says whose each one was.
    """

    PARTS: ClassVar = ("t", "index", "size")

    t: Array
    index: Array
    size: Array
    shape: Shape
    member: Array | None = None

    def __len__(self) -> int:
        return len(self.t)

    @property
    def columns(self) -> dict[str, Array]:
        own = {part: getattr(self, part) for part in self.PARTS}
        return own if self.member is None else {"member": self.member} | own

    def where(self, rows: Array) -> Events:
        """The events that a mask or a list of positions chooses."""
        return Events(shape=self.shape, **{name: column[rows] for name, column in self.columns.items()})

    def in_order(self) -> Events:
        """By member, then time, then index."""
        if len(self) < 2 or self._is_in_order():
            return self
        # Events come as a few runs that are each in order, which one stable sort merges quickly.
        merged = self.where(np.argsort(self.t if self.member is None else self.member, kind="stable"))
        return merged if merged._is_in_order() else self.where(np.lexsort(self._sort_keys))

    @property
    def _sort_keys(self) -> tuple[Array, ...]:
        return (self.index, self.t) if self.member is None else (self.index, self.t, self.member)

    def _is_in_order(self) -> bool:
        rises: Any = True
        for key in self._sort_keys:
            rises = (key[1:] > key[:-1]) | ((key[1:] == key[:-1]) & rises)
        return bool(rises.all())

    def picked(self, keys: Keys) -> Events:
        """The events of a tap or slice, with indices that count within it."""
        if not keys:
            return self
        numbers = np.full(math.prod(self.shape), -1)
        chosen = picked(np.arange(len(numbers)).reshape(self.shape), keys)
        numbers[np.ravel(chosen)] = np.arange(np.size(chosen))
        index = numbers[self.index]
        return Events(self.t, index, self.size, np.shape(chosen), self.member).where(index >= 0).in_order()
