"""Reads the text of an Equations block into signals, state equations and event handlers."""

from __future__ import annotations

import functools
import graphlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ...errors import DiagramError, within
from .expressions import Expression, canonical, parse, pointing

# Letters of many scripts carry marks that are not \w.
_NAME = r"(?!\d)(?:\w|[^\x00-\x7f\s])+"
_ASSIGNMENT = re.compile(rf"\s*(?:(?P<verb>d\s*/\s*dt|next)\s+)?(?P<name>{_NAME})\s*=(?!=)")
_EVENT = re.compile(r"\s*(?P<verb>when|on)\b(?!\s*=[^=])")


class Formula(NamedTuple):
    line: int
    expression: Expression


@dataclass
class Handler:
    """`trigger` is a condition, or the name of an event."""

    verb: str
    trigger: Formula
    resets: dict[str, Formula] = field(default_factory=dict)


@dataclass
class Program:
    signals: dict[str, Formula] = field(default_factory=dict)
    # By "d/dt" or "next", and then by state.
    changes: dict[str, dict[str, Formula]] = field(default_factory=dict)
    handlers: list[Handler] = field(default_factory=list)
    # Every name that the text defines, in the order of appearance.
    defined: dict[str, None] = field(default_factory=dict)

    # The names that d/dt, next or an event changes.
    states: set[str] = field(default_factory=set)

    @property
    def formulas(self) -> list[Formula]:
        tables = [self.signals, *self.changes.values(), *(handler.resets for handler in self.handlers)]
        return [
            *(formula for table in tables for formula in table.values()),
            *(h.trigger for h in self.handlers),
        ]

    @functools.cached_property
    def order(self) -> list[str]:
        """The signals, each after those that it reads. A switch may read itself, and so has memory."""
        spelling = {canonical(name): name for name in self.signals}
        reads = {
            name: [
                s
                for m in expression.mentions
                if (s := spelling.get(m)) and (s != name or not expression.is_switch)
            ]
            for name, (_, expression) in self.signals.items()
        }
        try:
            return list(graphlib.TopologicalSorter(reads).static_order())
        except graphlib.CycleError as error:
            ring = error.args[1][::-1]
        line, expression = self.signals[ring[0]]
        problem = (
            f"{' -> '.join(ring[:20])} is defined in a circle. "
            "For memory, use `next`, or latch(on, off) with conditions that do not read its result. "
            "To have it solved, take it through an input and wire that back"
        )
        raise DiagramError(
            f"line {line}: {expression.error(expression.mentions[canonical(ring[1])], problem)}"
        )


def _outside_brackets(line: str, mark: str, start: int) -> Iterator[int]:
    depth = 0
    for position in range(start, len(line)):
        depth += (line[position] in "([") - (line[position] in ")]")
        if line[position] == mark and depth <= 0:
            yield position


def _assignments(number: int, line: str, start: int) -> Iterator[tuple[str, str, Formula]]:
    """The verb, name and formula of each assignment from `start` on. Semicolons separate them."""
    for stop in (*_outside_brackets(line, ";", start), len(line)):
        if line[start:stop].strip():
            found = _ASSIGNMENT.match(line, start, stop)
            if not found:
                forms = "'y = ...', 'd/dt y = ...', 'next y = ...', 'when ...: y = ...' or 'on x: y = ...'"
                raise pointing(line, stop - len(line[start:stop].lstrip()), f"expected {forms}")
            verb = "".join((found["verb"] or "").split())
            yield verb, found["name"], Formula(number, parse(line, found.end(), stop))
        start = stop + 1


def _read_line(program: Program, number: int, line: str) -> None:
    handler, start = None, 0
    if event := _EVENT.match(line):
        colon = next(_outside_brackets(line, ":", 0), None)
        if colon is None:
            raise pointing(line, len(line), f"'{event['verb']}' needs a colon, and then what to assign")
        handler, start = Handler(event["verb"], Formula(number, parse(line, event.end(), colon))), colon + 1
        program.handlers.append(handler)
    for verb, name, formula in _assignments(number, line, start):
        table = (
            handler.resets if handler else program.changes.setdefault(verb, {}) if verb else program.signals
        )
        column = line.rindex(name, 0, formula.expression.start)
        if handler and verb:
            raise pointing(line, column, "an event assigns a value at once, so leave out d/dt and next")
        if name in table or name in program.signals or (table is program.signals and name in program.states):
            raise pointing(
                line,
                column,
                f"'{name}' is already defined. A signal has one equation, and only states are reset",
            )
        if len(program.changes) > 1:
            raise pointing(line, column, "one block cannot have both d/dt and next. Split it in two")
        table[name], program.defined[name] = formula, None
        if table is not program.signals:
            program.states.add(name)
    if handler and not handler.resets:
        raise pointing(line, len(line), "say on this line what to assign, as in 'when h < 0: v = -v'")


@functools.lru_cache(maxsize=256)
def read_program(lines: tuple[str, ...]) -> Program:
    program = Program()
    for number, line in enumerate(lines, start=1):
        with within(f"line {number}"):
            _read_line(program, number, line.partition("#")[0].rstrip())
    return program
