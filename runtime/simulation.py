"""A diagram in the course of a run."""

from __future__ import annotations

import math
import os
from typing import Any

import numpy as np

from ..compiler.expr import Role, Variable
from ..errors import DiagramError, SimulationError, within
from ..graph.declarations import Parameter
from ..graph.diagram import Diagram
from ..graph.flatten import flatten
from ..graph.netlist import Netlist
from ..graph.primitives import ROUNDING
from ..graph.values import frozen_value, real_array
from ..scope.progress import progress_bar
from ..scope.result import Result
from .blueprint import blueprint_for
from .diagnosis import diagnose
from .probing import present_value
from .recording import Recording, Times
from .runner import Runner
from .settings import Settings, as_time
from .statistics import statistics


def simulate(diagram: Diagram, /, **settings: Any) -> Result:
    """Run a diagram once. The settings override those in its `run`."""
    return Simulation(diagram, **settings).run()


class Simulation:
    """A compiled diagram and its state, to run in stretches, inspect, change and rerun."""

    def __init__(self, diagram: Diagram, /, **settings: Any) -> None:
        if not isinstance(diagram, Diagram):
            raise DiagramError(f"expected a Diagram, not {diagram!r}. Read a file with blockwire.load")
        self.diagram = diagram.snapshot()
        self._changes: dict[str, Any] = {}
        # Whether the states have left their initial values, by running or by being set.
        self._has_started = False
        self._has_changed = False
        with within(diagram.source):
            self.settings = Settings.of(diagram.run, settings)
            self._prepare(self._changes)

    def _prepare(self, changes: dict[str, Any]) -> None:
        netlist = flatten(self.diagram, self.settings.dt, changes)
        runner = Runner(blueprint_for(netlist, self.settings), self.settings, netlist.numbers())
        if self._has_started:
            self._carry_over(netlist, runner)
        self._netlist, self._runner, self._changes = netlist, runner, changes

    @property
    def t(self) -> float:
        """The time that the simulation stands at."""
        return self._runner.time

    def run(self, until: float | None = None) -> Result:
        """Go on to `until`, by default the setting of that name, and return that stretch."""
        runner, start = self._runner, self.t
        with within(self.diagram.source):
            times = Times(self.settings, runner.blueprint, start, self._end(start, until))
            recording = Recording(runner.blueprint, 1, times.count)
        if runner.faults.any():
            raise SimulationError(
                "this simulation has failed. Call reset() or restore() before running it again"
            )
        self._has_started = True
        try:
            with progress_bar(times.until - start) as advance_to:
                runner.run(times, recording, lambda t: advance_to(t - start))
        except KeyboardInterrupt as interrupt:
            runner.salvage(recording)
            interrupt.result = self._result(recording)  # type: ignore[attr-defined]
            raise
        if runner.faults.any():
            message, time = diagnose(runner)
            runner.salvage(recording)
            place = f"{self.diagram.source}: " if self.diagram.source else ""
            raise SimulationError(place + message, time, self._result(recording, time))
        return self._result(recording)

    def _end(self, start: float, until: float | None) -> float:
        if until is None and self.settings.until is None:
            raise DiagramError("say how long to run, with `until`")
        with within("until"):
            end = as_time(self.settings.until if until is None else until, may_be_zero=True)
            if end < start * (1 - ROUNDING):
                raise DiagramError(
                    f"the simulation is already at t = {start:g}. Give a later time, or call reset()"
                )
        return end

    def _result(self, recording: Recording, until: float = math.inf) -> Result:
        channels, signals = recording.blueprint.channels, recording.signals(until)
        return Result(
            signals.pop("t"),
            {name: rows[:, 0] for name, rows in signals.items()},
            {channel.name: recording.events(channel, until) for channel in channels if channel.is_event},
            statistics=statistics(self._runner.lanes),
            held=frozenset(channel.name for channel in channels if channel.is_held),
            diagram=self.diagram,
        )

    def reset(self) -> None:
        """Go back to t = 0. Parameters keep what was set, and the same noise is replayed."""
        self._runner.reset(changed=self._has_changed)
        self._has_started = self._has_changed = False

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a checkpoint, from which `restore` goes on bit for bit."""
        from .checkpoint import save

        save(self, path)

    def restore(self, path: str | os.PathLike[str]) -> None:
        from .checkpoint import restore

        restore(self, path)

    def get(self, name: Any) -> Any:
        """The present value of a port or a parameter."""
        with within(self.diagram.source):
            return present_value(self._runner, self._netlist, str(name))

    def set(self, name: Any, value: Any) -> None:
        """Change a parameter or a state. Only a change of shape or clock compiles anything."""
        name, runner = str(name), self._runner
        with within(self.diagram.source):
            states = {v.name: v for v in runner.lanes.variables if v.role is Role.STATE and v.origin}
            if name in states and name not in self._netlist.settable:
                self._set_state(name, states[name], value)
            elif not self._set_number(name, value):
                self._prepare({**self._changes, name: value})
        lanes = self._runner.lanes
        lanes.tiled(lanes.build.timeline.is_settled)[...] = False

    def _set_state(self, name: str, state: Variable, value: Any) -> None:
        runner = self._runner
        shape = runner.blueprint.dealing.get(state, (state,))[0].shape
        with within(name):
            array = real_array(value)
            Parameter().check(array)
            try:
                runner.lanes.write_whole(state, np.broadcast_to(array, shape)[None])
            except ValueError:
                raise DiagramError(
                    f"has shape {shape}, which a value of shape {array.shape} does not fit"
                ) from None
        self._has_started = True

    def _set_number(self, name: str, value: Any) -> bool:
        """The quick way, for a value that only replaces another of its shape."""
        netlist, runner = self._netlist, self._runner
        old = netlist.values.get(name)
        if (
            not isinstance(old, np.ndarray)
            or name in netlist.structural
            or name not in netlist.settable
            or value is None
        ):
            return False
        with within(name):
            new = frozen_value(value)
        if not isinstance(new, float | np.ndarray) or np.shape(new) != old.shape:
            return False
        leaf = runner.blueprint.whole.parameters[name]
        runner.inputs.values[leaf] = np.asarray(new)
        try:
            runner.inputs.check(leaf)
        except DiagramError:
            runner.inputs.values[leaf] = old
            raise
        netlist.values[name], self._changes[name], self._has_changed = np.asarray(new), new, True
        runner.lanes.load(runner.inputs, Role.PARAMETER, leaf)
        if not self._has_started:
            self.reset()
        return True

    def _carry_over(self, netlist: Netlist, runner: Runner) -> None:
        """Move the state into a rebuilt diagram. A clock that is new starts at its next tick."""
        old = self._runner
        states = old.lanes.states()
        counts = {
            timing: states.pop(f"clock {number} ticks") for timing, number in self._netlist.clocks.items()
        }
        for (period, start), number in netlist.clocks.items():
            upcoming = max(math.ceil((self.t * (1 - ROUNDING) - start) / period), 0)
            states[f"clock {number} ticks"] = counts.get((period, start), np.array([upcoming]))
        runner.resume(states, old.lanes.build.needs)
