"""Keeps Ctrl-C from landing halfway through the host's bookkeeping, and lets SIGTERM stop work as it does."""

from __future__ import annotations

# `signal` wraps these same functions in enums, which would cost a short run a third of its time.
import _signal as signal  # type: ignore[import-not-found]
import os
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from traceback import walk_stack
from types import FrameType
from typing import ClassVar, NoReturn

from ..compiler.machine import Frame

# How a scheduler, a container or a closed terminal asks a process to end.
_TERMINATING: list[int] = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


class HeldInterrupts:
    """Within this context, Ctrl-C sets `is_pending`, for the caller to raise when all is in order.

    It is raised at once when it is pressed again, and in the interpreter, where a user's Python may take
    any time. The runner then takes that slice back.
    """

    # The one that the main thread is in.
    innermost: ClassVar[HeldInterrupts | None] = None
    is_pending, heard_at = False, 0.0

    def __enter__(self) -> HeldInterrupts:
        self._is_main = threading.current_thread() is threading.main_thread()
        self._is_holding = self._is_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        if self._is_holding:
            signal.signal(signal.SIGINT, self.hear)
        if self._is_main:
            self._outer, HeldInterrupts.innermost = HeldInterrupts.innermost, self
            if _termination.number:
                self.is_pending, self.heard_at = True, time.monotonic()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_main:
            HeldInterrupts.innermost = self._outer
        if self._is_holding:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def hear(self, number: int, frame: FrameType | None) -> None:
        was_pending, self.is_pending, self.heard_at = self.is_pending, True, time.monotonic()
        if was_pending or any(f.f_code is Frame.run.__code__ for f, _ in walk_stack(frame)):
            raise KeyboardInterrupt


class _Termination:
    """`number` is the signal that came, if one has."""

    number, is_deferred = 0, False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        # `timeout` and systemd send two signals at once, and the second must not cut the saving short.
        if self.number:
            return
        self.number, held = number, HeldInterrupts.innermost
        if held is None and not self.is_deferred:
            raise KeyboardInterrupt
        if held is not None and not held.is_pending:
            held.hear(number, frame)

    def uninstall(self) -> None:
        for number in _TERMINATING:
            if signal.getsignal(number) is self:
                signal.signal(number, signal.SIG_DFL)

    def forget(self) -> None:
        """A forked worker has nothing of its parent's to save, and must die when it is told to."""
        self.uninstall()
        self.number, HeldInterrupts.innermost = 0, None

    def end_process(self, notes: Sequence[str]) -> NoReturn:
        # After SIGHUP there may be no terminal to write to.
        with suppress(OSError, ValueError):
            for note in notes:
                print(note, file=sys.stderr, flush=True)
        signal.raise_signal(self.number)
        # The first process of a container survives its own signal. This is what a shell would report.
        os._exit(128 + self.number)


_termination = _Termination()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_termination.forget)


@contextmanager
def orderly_termination(*, is_deferred: bool = False) -> Iterator[None]:
    """Inside, SIGTERM and SIGHUP act as Ctrl-C does. The outermost of these then ends the process by them.

    If `is_deferred`, only HeldInterrupts hears them before the end. A signal that the user handles or
    ignores is left alone.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    taken = [number for number in _TERMINATING if signal.getsignal(number) == signal.SIG_DFL]
    was_deferred, notes = _termination.is_deferred, list[str]()
    try:
        _termination.is_deferred = is_deferred
        for number in taken:
            signal.signal(number, _termination)
        if _termination.number and not is_deferred:
            raise KeyboardInterrupt
        yield
    except BaseException as error:
        notes = [*filter(None, [str(error)]), *getattr(error, "__notes__", ())] if _termination.number else []
        raise
    finally:
        _termination.is_deferred = was_deferred or bool(taken)
        if taken:
            _termination.uninstall()
            if _termination.number:
                _termination.end_process(notes)
        _termination.is_deferred = was_deferred
    if _termination.number and not was_deferred:
        raise KeyboardInterrupt
