"""What a run recorded."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from ..compiler.expr import Array, Shape
from ..graph.diagram import Diagram
from ..graph.pickling import portable
from .events import Events, picked
from .names import NotRecorded, located, not_recorded

__all__ = ["Events", "RecordedEvents", "Result", "Statistics"]


@dataclass(frozen=True)
class Statistics:
    """What the solver did. `events` counts the crossings that it located.

    `stiff_steps` are those for which `auto` chose its implicit method, and `limited_by` is the state
    whose error most often set the step. A run `is_event_bound` if most steps of a large system ended at
    a crossing.
    """

    solver: str
    steps: int
    rejections: int
    events: int
    stiff_steps: int
    limited_by: str | None
    is_event_bound: bool = field(default=False, repr=False, compare=False)


class RecordedEvents(Mapping[str, Events]):
    """A mapping from "block.port" to its events. A block's name alone will do, if it has one such port."""

    def __init__(self, events: Mapping[str, Events], diagram: Diagram, signals: Mapping[str, Array]) -> None:
        self._events, self._diagram, self._signals = events, diagram, signals

    def __getitem__(self, port: Any) -> Events:
        if found := located(self._diagram, port, self._events):
            try:
                return self._events[found[0]].picked(found[1])
            except IndexError as error:
                raise NotRecorded(f"{port}: {error}") from None
        own = [name for name in self._events if name.rpartition(".")[0] == str(port)]
        if len(own) == 1:
            return self._events[own[0]]
        if not own and located(self._diagram, port, self._signals):
            raise NotRecorded(f"'{port}' is a signal, not an event. Find it as result['{port}']")
        if own:
            raise NotRecorded(f"'{port}' has several events. Name one of: {', '.join(own)}")
        raise not_recorded(self._diagram, port, self._events)

    def __iter__(self) -> Iterator[str]:
        return iter(self._events)

    def __len__(self) -> int:
        return len(self._events)

    def __repr__(self) -> str:
        return f"<events: {', '.join(f'{len(e):,} of {name}' for name, e in self.items()) or 'none'}>"

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each event."""
        from .frames import events_to_pandas

        return events_to_pandas(self)


class Result(Mapping[str, Array]):
    """A mapping from "block.port" to an array with time first. Signals in `held` change only in jumps.

    `members` marks a sweep: each varied name, with its value in each member. Arrays then have members first.
    `changes` are the parameters that were set, and `overrides` the settings given beside the diagram's own.
    `events` may be a function, called at first use, so that a short stretch costs little.
    """

    # Where a run with `out` left its recording.
    path: Path | None = None

    def __init__(
        self,
        t: Array,
        signals: dict[str, Array],
        events: Mapping[str, Events] | Callable[[], Mapping[str, Events]],
        statistics: Statistics,
        held: frozenset[str],
        diagram: Diagram,
        members: Mapping[str, Array] | None = None,
        changes: Mapping[str, Any] | None = None,
        overrides: Mapping[str, Any] | None = None,
    ) -> None:
        self.t, self._signals, self._events = t, signals, events
        self.statistics, self.held, self.members = statistics, held, members
        self._diagram, self._changes, self.overrides = diagram, changes or {}, overrides or {}

    @cached_property
    def events(self) -> RecordedEvents:
        if callable(self._events):
            self._events = self._events()
        return RecordedEvents(self._events, self._diagram, self._signals)

    def __getstate__(self) -> dict[str, Any]:
        changes = portable(self._changes, has_code=any(map(callable, self._changes.values())))
        return vars(self) | {"_events": dict(self.events), "_changes": changes}

    def __copy__(self) -> Result:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    @cached_property
    def diagram(self) -> Diagram:
        """The diagram that ran, with the values that were set."""
        return self._diagram.with_parameters(self._changes)

    @property
    def member_count(self) -> int | None:
        """How many members a sweep has."""
        if self.members is None:
            return None
        return next(map(len, (*self._signals.values(), *self.members.values())), 1)

    def shape_of(self, port: Any) -> Shape:
        """A signal's shape at one time, in one member."""
        return self[port].shape[1 if self.members is None else 2 :]

    def is_held(self, port: Any) -> bool:
        """Whether a signal changes only in jumps."""
        return located(self._diagram, port, self.held) is not None

    def __getitem__(self, port: Any) -> Array:
        if (signal := self._signals.get(str(port))) is not None:
            return signal
        if found := located(self._diagram, port, self._signals):
            try:
                return picked(self._signals[found[0]], found[1], 1 if self.members is None else 2)
            except IndexError:
                raise NotRecorded(f"{port} is outside the shape {self.shape_of(found[0])}") from None
        if located(self._diagram, port, set(self.events)):
            raise NotRecorded(f"'{port}' is an event. Find it as result.events['{port}']")
        raise not_recorded(self._diagram, port, self._signals)

    def __iter__(self) -> Iterator[str]:
        return iter(self._signals)

    def __len__(self) -> int:
        return len(self._signals)

    # Arrays have no one answer to ==, so a mapping's comparison would only raise.
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __repr__(self) -> str:
        from .summary import one_line

        return f"<Result of {one_line(self)}>"

    def summary(self) -> str:
        """A short table of what was recorded, and what the solver did."""
        from .summary import summary

        return summary(self)

    def plot(self, *panels: Any, ax: Any = None, **options: Any) -> Any:
        """Plot with matplotlib, and return the axes: one, or an array of them.

        Each panel is a port, a list of ports, or a mapping as in a diagram's "plot". `options` are the keys
        of "plot", or keys for every panel, such as `log=True` or `x=port`. `ax` is where to draw.
        """
        from .plots import plot

        return plot(self, panels, options, ax)

    def save_plot(self, path: str | os.PathLike[str], *panels: Any, **options: Any) -> None:
        """Write what `plot` would show, as PNG, SVG or PDF. It needs no display."""
        from .plots import save_plot

        save_plot(self, path, panels, options)

    def report(self, path: str | os.PathLike[str], *panels: Any, **options: Any) -> None:
        """Write one HTML page with the drawing, plots that zoom, parameters and statistics."""
        from .report import write_report

        write_report(self, path, panels, options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write .npz or .csv, or the only signal as .npy or .wav. `r.events.csv` has `r.csv`'s events."""
        from .export import save

        save(self, path)

    def to_pandas(self) -> Any:
        """A DataFrame with a row for each time, and a column for each element of each signal."""
        from .frames import to_pandas

        return to_pandas(self)

    def to_xarray(self) -> Any:
        """A Dataset of the signals and the events."""
        from .frames import to_xarray

        return to_xarray(self)
