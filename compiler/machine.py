"""The memory that an executable runs on, split into tiles that threads share out."""

from __future__ import annotations

import ctypes
import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from .executable import Executable
from .expr import Array, Expr, Variable
from .layout import ALIGNMENT, WORD


def thread_count() -> int:
    """The cores that this process may use. BLOCKWIRE_THREADS overrides it."""
    wanted = os.environ.get("BLOCKWIRE_THREADS", "")
    if wanted.isdigit():
        return max(int(wanted), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def allocate(size: int) -> Array:
    """Zeroed bytes that start on a cache line. Pages that are never touched cost nothing."""
    raw = np.zeros(size + ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % ALIGNMENT
    return raw[start : start + size]


class Machine:
    def __init__(self, executable: Executable, tiles: int = 1) -> None:
        self.executable, self.tiles = executable, tiles
        self.layout = layout = executable.layout
        self.stride = layout.bytes_in("own")
        self.memory = {
            "own": allocate(tiles * self.stride),
            "shared": allocate(layout.bytes_in("shared")),
            "scratch": allocate(layout.bytes_in("scratch")),
        }
        self.addresses = tuple(region.ctypes.data for region in self.memory.values())
        self.state = self.memory["own"].reshape(tiles, -1)[:, : layout.state_bytes]
        self._views: dict[Expr, Array] = {}
        self._frames: dict[int, Frame] = {}
        self._more_scratch: list[Array] = []
        for leaf in layout.slots:
            if leaf.op == "constant":
                self[leaf][...] = leaf.attr

    def __getitem__(self, leaf: Expr) -> Array:
        """A variable's memory, with a first axis for tiles. That has length 1 if they share it."""
        if leaf not in self._views:
            slot = self.layout.slots[leaf]
            shape = (self.tiles if slot.region == "own" else 1, *leaf.shape)
            strides = (self.stride, *(stride * WORD for stride in slot.strides))
            self._views[leaf] = np.ndarray(shape, leaf.dtype, self.memory[slot.region], slot.offset, strides)
        return self._views[leaf]

    def frame(self, tile: int) -> Frame:
        if tile not in self._frames:
            self._frames[tile] = Frame(self, tile)
        return self._frames[tile]

    def forget_notes(self) -> None:
        for frame in self._frames.values():
            frame.notes.clear()

    def run(self, name: str, *, in_parallel: bool = False) -> None:
        """Run a program on every tile."""
        library, entry = self.executable.library, self.executable.addresses.get(name)
        if library is None or entry is None:
            with np.errstate(all="ignore"):
                for tile in range(self.tiles):
                    self.frame(tile).run(name)
            return
        own, shared, scratch = self.addresses
        next_tile = ctypes.c_int64(0)

        def work(scratch: int) -> None:
            library.drive(entry, own, self.stride, self.tiles, ctypes.addressof(next_tile), shared, scratch)

        helpers = min(thread_count(), self.tiles) - 1 if in_parallel else 0
        if helpers:
            self._share(work, helpers)
        else:
            work(scratch)

    def _share(self, work: Callable[[int], None], helpers: int) -> None:
        while len(self._more_scratch) < helpers:
            self._more_scratch.append(allocate(self.layout.bytes_in("scratch")))
        threads = [threading.Thread(target=work, args=[s.ctypes.data]) for s in self._more_scratch[:helpers]]
        try:
            for thread in threads:
                thread.start()
            work(self.addresses[2])
        finally:
            # Even after Ctrl-C, nothing may touch the tiles until the other threads have left them.
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join()


class Frame(dict[Variable, Array]):
    """One tile's variables, for the interpreter. Host calls keep what they like in `notes`."""

    def __init__(self, machine: Machine, tile: int) -> None:
        own, shared, scratch = machine.addresses
        self.machine, self.tile = machine, tile
        self.addresses = own + tile * machine.stride, shared, scratch
        self.notes: dict[Any, Any] = {}

    def __missing__(self, variable: Variable) -> Array:
        tiles = self.machine[variable]
        self[variable] = array = tiles[self.tile % len(tiles), ...]
        return array

    def run(self, name: str) -> None:
        self.machine.executable.runnables[name](self)
