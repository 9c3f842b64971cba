"""Where a simulation stands, and how `set` changes that."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from ..compiler.expr import walk
from ..compiler.tracing.surroundings import Surroundings
from ..errors import DiagramError, within
from ..graph.addresses import Address
from ..graph.assembly.flatten import flatten
from ..graph.block import Block
from ..graph.declarations import Option, State
from ..graph.diagram import Diagram
from ..graph.netlist import Netlist
from ..graph.registry import is_ours
from ..graph.subsystem import Subsystem
from ..graph.values import frozen_value
from ..scope.parameters import value_of
from .cache import blueprint_for
from .identity import text_of
from .lowering import calls_python
from .recording import Recording
from .runner import Runner
from .settings import Settings
from .states import carry_over, set_state, state_named, why_not_settable


class Course:
    """All that changes in a Simulation. `changes` are the parameters that were set."""

    netlist: Netlist
    runner: Runner

    def __init__(self, diagram: Diagram, settings: Settings) -> None:
        self.diagram = diagram
        # Until it has started, each change rebuilds the first state, and states that were set go on top.
        self.has_started = False
        self.first_states: list[tuple[Address, Any]] = []
        # Recordings of events that came between stretches, which the next one reports.
        self.unreported: list[Recording] = []
        self.prepare(settings, {})

    def prepare(self, settings: Settings, changes: dict[str, Any]) -> None:
        """Move to the program for these settings and changes. If they are refused, nothing changes."""
        netlist = flatten(self.diagram, settings.dt, changes)
        runner = Runner.of(blueprint_for(netlist, settings), settings, netlist.numbers())
        if self.has_started:
            carry_over(self.runner, self.netlist, runner, netlist)
            self.unreported.append(Recording(self.runner.blueprint, 1, 0))
            self.unreported[-1].take_events(self.runner.lanes)
        else:
            self._start_afresh(runner)
        self.netlist, self.runner, self.settings, self.changes = netlist, runner, settings, changes
        self._look_around()

    def _look_around(self) -> None:
        blocks = (part.block for part in self.netlist.parts.values())
        self._surroundings = Surroundings(*(code for block in blocks for code in _users_code(block)))
        formulas = self.runner.blueprint.whole.formulas if self._surroundings.places else []
        self._looked_at, self._calls_python = self.netlist, calls_python(walk(formulas))

    def may_be_stale(self) -> bool:
        """Whether a user's code may now compute something else than when it was traced."""
        seen = self._surroundings
        is_current = self._looked_at is self.netlist and seen.is_transparent and not seen.changed()
        return not is_current and not self.runner.has_failed

    def follow_users_code(self) -> None:
        """Take up what has changed among the variables and files that a user's code reads."""
        has_changed, blueprint = bool(self._surroundings.changed()), self.runner.blueprint
        if blueprint.loads_from_python or not blueprint.is_current(self.netlist):
            self.prepare(self.settings, self.changes)
        elif has_changed or self._looked_at is not self.netlist:
            self._look_around()
        # A function that is not traced shows nothing in the program.
        if (has_changed and self._calls_python) or self.runner.blueprint is not blueprint:
            self._unsettle()

    def ignore_own_writes(self) -> None:
        """What changed during a stretch is a function's own log or cache."""
        if self._calls_python:
            self._surroundings.forget_changes()

    def _unsettle(self) -> None:
        """A change counts as a jump, which solvers land on again as it comes out of a delay."""
        self.runner.lanes.tiled(self.runner.timeline.is_settled)[...] = False

    def rewind(self) -> None:
        self.runner.reset()
        self.has_started = False
        self._start_afresh(self.runner)

    def _start_afresh(self, runner: Runner) -> None:
        for address, value in self.first_states:
            if (state := state_named(runner, address, self.diagram)) is not None:
                set_state(runner, state, address, value)
        self.unreported = []

    def set(self, name: str, value: Any) -> None:
        old = self.netlist.values.get(name)
        if name not in self.netlist.settable:
            differs = self._set_state(Address.parse(name), value)
        elif self._set_number(name, value):
            differs = bool(np.any(old != self.netlist.values[name]))
        else:
            differs = self._set_anything(name, value)
        if differs:
            self._unsettle()

    def _set_state(self, address: Address, value: Any) -> bool:
        """Returns whether anything changed."""
        state = state_named(self.runner, address, self.diagram)
        if state is None:
            raise DiagramError(why_not_settable(self.runner, self.netlist, self.diagram, address))
        differs = set_state(self.runner, state, address, value)
        if not self.has_started:
            self.first_states.append((address, np.array(value, float)))
            self.rewind()
        return differs

    def _set_number(self, name: str, value: Any) -> bool:
        """The quick way, for a value that only replaces another of its shape. Returns whether it is one."""
        netlist = self.netlist
        if not netlist.is_plain_number(name) or value is None:
            return False
        with within(name):
            new = frozen_value(value)
        if not isinstance(new, float | np.ndarray) or np.shape(new) != netlist.values[name].shape:
            return False
        self.runner.change({name: np.asarray(new)})
        # Results hold on to the earlier changes.
        netlist.values[name], self.changes = np.asarray(new), {**self.changes, name: new}
        if not self.has_started:
            self.rewind()
        return True

    def _set_anything(self, name: str, value: Any) -> bool:
        """The slow way, which flattens the diagram again. Returns whether anything changed."""
        netlist, blueprint, changes = self.netlist, self.runner.blueprint, self.changes
        # Later changes to the caller's list or array must not reach the simulation.
        self.prepare(self.settings, {**changes, name: value if callable(value) else copy.deepcopy(value)})
        old, new = netlist.numbers(), self.netlist.numbers()
        if not all(np.array_equal(old[key], new[key]) for key in old.keys() & new.keys()):
            return True
        if self.runner.blueprint is blueprint:
            return False
        # The program is another, but a number may only have taken the place of the expression that gave it.
        before = self._spelled_out(name, changes)
        return before is None or before != self._spelled_out(name, self.changes)

    def _spelled_out(self, name: str, changes: dict[str, Any]) -> str | None:
        """A parameter's numbers as text, if they are known before the run."""
        if _may_follow_a_wire(self.diagram, name):
            return None
        try:
            value = value_of(self.diagram.with_parameters(changes), name, self.settings.dt)
            return None if isinstance(value, str) else text_of(frozen_value(value))
        except (DiagramError, KeyError):
            return None


def _users_code(block: Block) -> list[object]:
    """A user's own type of block with its options, or the functions that one of ours is given."""
    if is_ours(type(block)):
        return list(filter(callable, block.given.values()))
    options = [block.scope[name] for name, d in block.declared.items() if isinstance(d, Option)]
    starts = [d.initial for d in block.declared.values() if isinstance(d, State) and callable(d.initial)]
    return [type(block), *options, *starts]


def _may_follow_a_wire(diagram: Diagram, name: str) -> bool:
    """Whether a subsystem around a parameter has a parameter of its own wired."""
    first, _, rest = name.partition(".")
    block = diagram.blocks.get(first)
    return isinstance(block, Subsystem) and (
        any(f"{first}.{key}" in diagram.wires for key in block.inner.parameters)
        or _may_follow_a_wire(block.inner, rest)
    )
