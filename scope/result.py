"""What a run recorded."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from ..compiler.expr import Array, Shape
from ..errors import suggest
from ..graph.diagram import Diagram


@dataclass(frozen=True, eq=False)
class Events:
    """When events came, at which flat `index` of a port of `shape`, and how large each was.

    In a sweep, `member` says whose each one was.
    """

    t: Array
    index: Array
    size: Array
    shape: Shape
    member: Array | None = None

    def __len__(self) -> int:
        return len(self.t)


@dataclass(frozen=True)
class Statistics:
    """What the solver did. `events` counts the crossings that it located.

    `stiff_steps` are those for which `auto` chose its implicit method, and `limited_by` is the state
    whose error most often set the step.
    """

    solver: str
    steps: int
    rejections: int
    events: int
    stiff_steps: int
    limited_by: str | None


class Result(Mapping[str, Array]):
    """A mapping from "block.port" to an array with time first. Signals in `held` change only in jumps."""

    def __init__(
        self,
        t: Array,
        signals: dict[str, Array],
        events: dict[str, Events],
        *,
        statistics: Statistics,
        held: frozenset[str],
        diagram: Diagram,
        members: Mapping[str, Array] | None = None,
    ) -> None:
        # In a sweep, each varied name with its value in each member. Arrays then have members first.
        self.members = members
        self.t, self._signals, self.events = t, signals, events
        self.statistics, self.held, self.diagram = statistics, held, diagram

    def __getitem__(self, port: Any) -> Array:
        name = str(port).replace(" ", "")
        for candidate in (name, f"{name}.y"):
            if candidate in self._signals:
                return self._signals[candidate]
        if name in self.events:
            raise KeyError(f"{name} is an event. Find it in result.events")
        raise KeyError(f"{name} was not recorded. {suggest(name, self._signals)}")

    def __iter__(self) -> Iterator[str]:
        return iter(self._signals)

    def __len__(self) -> int:
        return len(self._signals)
