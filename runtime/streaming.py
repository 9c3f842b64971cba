"""A recording that goes to disk as it is made, so that it may be larger than memory.

It grows in a folder beside its target, as one .npy file for each array. Those are whole after each
write, so whatever ends the run, they stay readable. The target itself changes only once the run is done.
"""

from __future__ import annotations

import itertools
import math
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from ..compiler.expr import Array
from ..errors import DiagramError, SimulationError
from ..scope.columns import event_arrays
from ..scope.events import Events
from ..scope.export import check_target
from ..scope.result import Result
from ..scope.spool import Spool
from ..writing import check_writable
from .blueprint import Blueprint
from .interrupts import HeldInterrupts, orderly_termination
from .lanes import Lanes
from .recording import ADVICE, Recording
from .times import Times

# Rows and events wait in memory until there are this many bytes of them.
BUFFER_BYTES = 2**25
# What can be converted in the moment after Ctrl-C. Anything larger stays a folder.
QUICK_BYTES = {".npz": 2e8, ".csv": 4e6, ".npy": 0, ".wav": 0, "": 0}
# The room on disk for each byte recorded, at the worst: in the folder and then in the target.
DISK_FACTORS = {".npz": 2, ".csv": 4, ".npy": 2, ".wav": 2, "": 1}
# A time that no row or event comes before.
BEFORE_ALL = -math.inf


class Stream(Recording):
    """`path` is as for `Result.save`, or with no suffix names a new folder of .npy files."""

    def __init__(self, blueprint: Blueprint, times: Times, path: str | os.PathLike[str]) -> None:
        self.path, self.suffix = Path(os.path.abspath(path)), Path(path).suffix.lower()
        if self.suffix:
            t = None if blueprint.manner.records_steps else times.between(0, 4096)
            check_target(path, [c.name for c in blueprint.signals], has_events=bool(blueprint.events), t=t)
        elif os.path.lexists(path):
            raise DiagramError(
                f"{path} already exists. Name a new folder, or a file ending in .npz, .csv, .npy or .wav"
            )
        else:
            check_writable(Path(path))
        super().__init__(blueprint, 1, 0)
        needed, free = times.count * self.row_bytes * DISK_FACTORS[self.suffix], self._free_bytes()
        if needed > free:
            raise DiagramError(
                f"writing {path} needs {min(needed, 1e300) / 1e9:,.3g} GB of disk, "
                f"but {free / 1e9:,.3g} GB is free. {ADVICE}"
            )
        self.arrays = self._allocate(min(times.count, BUFFER_BYTES // self.row_bytes))
        self.spool: Spool | None = None

    def _free_bytes(self) -> int:
        return shutil.disk_usage(self.path.parent).free

    def reserve(self, count: int) -> dict[str, Array]:
        if (self.rows + count) * self.row_bytes > BUFFER_BYTES and self.rows > 1:
            # The last row waits, because a later one may have the same time and replace it.
            last = self.rows - 1
            self._write(self._rows_before(self.arrays["t"][last]))
            self._write_events_before(self.arrays["t"][last])
            for array in self.arrays.values():
                array[0] = array[last]
            self.rows = 1
        return super().reserve(count)

    def take_events(self, lanes: Lanes) -> None:
        super().take_events(lanes)
        if self.logged_bytes > BUFFER_BYTES:
            # Copies that take their own steps stand at different times, and events are written in order.
            self._write_events_before(float(lanes.tiled(self.blueprint.model.now).min()))

    def _write_events_before(self, time: float) -> None:
        self._write(event_arrays(self.all_events(math.nextafter(time, -math.inf))))
        self.forget_events_before(time)

    def _rows_before(self, until: float) -> dict[str, Array]:
        return {name: rows if name == "t" else rows[:, 0] for name, rows in self.signals(until).items()}

    def _write(self, arrays: dict[str, Array]) -> None:
        with self._explained():
            if self.spool is None:
                self.spool = Spool(self._unused(""))
                # Every array gets its file at once, with no rows, so that the folder is always whole.
                self.spool.append(self._rows_before(BEFORE_ALL) | event_arrays(self.all_events(BEFORE_ALL)))
            self.spool.append(arrays)

    def _unused(self, suffix: str) -> Path:
        """A name for what an unfinished run leaves, which no earlier run has taken."""
        marks = (f"partial-{number}" if number > 1 else "partial" for number in itertools.count(1))
        names = (self.path.with_name(f"{self.path.stem}.{mark}{suffix}") for mark in marks)
        return next(name for name in names if not os.path.lexists(name))

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, DiagramError, KeyboardInterrupt) as error:
            kept = f"What was recorded is in {self.spool.folder}" if self.spool else ""
            if isinstance(error, KeyboardInterrupt):
                error.add_note(kept)
                raise
            problem = f"cannot write {self.path}: {error.strerror}" if isinstance(error, OSError) else error
            raise StreamError(f"{problem}. {kept}".strip()) from None

    def result(self, describe: Callable[..., Result], until: float = math.inf, *, is_whole: bool) -> Result:
        is_quick = self.rows * self.row_bytes + self.logged_bytes < QUICK_BYTES[self.suffix]
        if self.spool is None and self.suffix and (is_whole or is_quick):
            result = super().result(describe, until, is_whole=is_whole)
            result.path = self.path if is_whole else self._unused(self.path.suffix)
            try:
                # The only copy is in memory until this is done.
                with HeldInterrupts() as interrupts:
                    result.save(result.path)
            except DiagramError as error:
                result.path = None
                raise StreamError(str(error), result=result) from None
            if interrupts.is_pending and is_whole:
                raise carrying(KeyboardInterrupt(), result)
            return result
        with HeldInterrupts() as interrupts:
            self._write(self._rows_before(until) | event_arrays(self.all_events(until)))
        assert self.spool is not None
        # The folder has everything by now, and converting a whole run may take long.
        with self._explained(), orderly_termination() if is_whole else nullcontext():
            if interrupts.is_pending and is_whole:
                raise KeyboardInterrupt
            return self._converted(self.spool, describe, is_whole)

    def _converted(self, spool: Spool, describe: Callable[..., Result], is_whole: bool) -> Result:
        suffix = self.suffix if is_whole or spool.size < QUICK_BYTES[self.suffix] else ""
        path = self.path if is_whole else self._unused(self.path.suffix) if suffix else spool.folder
        if is_whole and not suffix:
            spool.folder = spool.folder.rename(path)
        arrays = spool.packed(path) if suffix == ".npz" else spool.mapped()
        events = {
            channel.name: Events(
                shape=channel.shape, **{p: arrays.pop(f"{channel.name}.{p}") for p in Events.PARTS}
            )
            for channel in self.blueprint.events
        }
        result = describe(arrays.pop("t"), arrays, events)
        if suffix not in ("", ".npz"):
            result.save(path)
        if suffix:
            shutil.rmtree(spool.folder, ignore_errors=True)
        result.path = path
        return result


def carrying(error: BaseException, result: Result) -> BaseException:
    vars(error)["result"] = result
    if result.path:
        error.add_note(f"What was recorded is in {result.path}")
    return error


class StreamError(SimulationError):
    """The disk failed the recording."""
