"""A diagram's equations at one point, as functions with exact derivatives."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..compiler.derivative import or_zero, tangents
from ..compiler.executable import Executable
from ..compiler.expr import Array, Expr, Role, Variable, constant, variables_in
from ..compiler.machine import Machine
from ..compiler.movement import broadcast_to, join, unflatten
from ..compiler.program import assign, written
from ..compiler.rewrite import substitute
from ..errors import SimulationError
from ..graph.memory import check_fits
from ..graph.model import Model
from ..runtime.checkpoint import whole_states
from ..runtime.simulation import Simulation


class ConvergenceError(SimulationError):
    """A search ended without its answer. `result` is the best that it found."""


class Point:
    """A model, with a value for each of its parameters and states."""

    def __init__(self, simulation: Simulation) -> None:
        runner = simulation._runner
        runner.settle()
        if runner.has_failed:
            raise SimulationError("this simulation has failed, so it stands at no usable point")
        self.model: Model = runner.blueprint.whole
        self.netlist, self.states = simulation._netlist, whole_states(runner.lanes)
        self.parameters = dict(runner.inputs.values)
        self.states[self.model.now.name] = np.array(runner.time)

    @staticmethod
    def at_start(diagram: Any, settings: Mapping[str, Any]) -> Point:
        """At t = 0, with switches settled and algebraic loops solved. It takes no compiling."""
        unused: dict[str, Any] = {"record": [], "engine": "numpy", "solver": "dopri5", "stop": None}
        simulation = Simulation(diagram, **{**settings, **unused})
        simulation.run(0)
        return Point(simulation)

    def value(self, variable: Variable) -> Array:
        if variable in self.parameters:
            return np.asarray(self.parameters[variable])
        value = self.states.get(variable.name, np.zeros(variable.shape, variable.kind))
        # Copies that take their own steps each have their own value of what they share.
        return value[0, ...] if value.ndim > variable.ndim else value

    def between_events(self, formulas: Iterable[Expr]) -> list[Expr]:
        model = self.model
        silent = {pulse: broadcast_to(constant(0, pulse.kind), pulse.shape) for pulse in model.pulses}
        return substitute(formulas, {model.t: model.now, **silent})


def flat(arrays: Iterable[Any]) -> Array:
    return np.concatenate([np.empty(0), *map(np.ravel, arrays)])


def split(vector: Any, like: Sequence[Expr]) -> list[Any]:
    """The parts of a flat array or formula, in the shapes of `like`."""
    return unflatten(vector, (expr.shape for expr in like))


class Equations:
    """`formulas` as one flat function of `unknowns`. Every other variable keeps its value at `point`."""

    def __init__(self, point: Point, formulas: Sequence[Expr], unknowns: Sequence[Variable]) -> None:
        self.size = sum(unknown.size for unknown in unknowns)
        # No variable may be empty, so each vector has a spare last element.
        self._x, self._direction = (Variable(n, (self.size + 1,), role=Role.PARAMETER) for n in ("x", "dx"))
        moved = substitute(formulas, dict(zip(unknowns, split(self._x, unknowns), strict=True)))
        self._formula = join([*(formula.astype(float).ravel() for formula in moved), constant([0.0])], 0)
        self._result = Variable("result", self._formula.shape, role=Role.BUFFER)
        slope = or_zero(tangents([self._formula], {self._x: self._direction})[0], self._formula)
        self._point, self._programs = point, {}
        for name, formula in (("value", self._formula), ("slope", slope)):
            with written() as draft:
                assign({self._result: formula})
            self._programs[name] = draft.body
        self.prepare(compiled=False)

    def prepare(self, *, compiled: bool) -> None:
        """Compiling pays for a search, which calls the formulas thousands of times."""
        fixed = [v for v in variables_in([self._formula]) if v.role is not Role.LOCAL and v is not self._x]
        keep = [self._x, self._direction, *fixed]
        self._machine = Machine(Executable(self._programs, compiled=compiled, keep=keep))
        for variable in fixed:
            self._machine[variable][0] = self._point.value(variable)

    def _run(self, name: str, x: Array) -> Array:
        self._machine[self._x][0, :-1] = x
        self._machine.run(name)
        return self._machine[self._result][0, :-1].copy()

    def __call__(self, x: Array) -> Array:
        return self._run("value", x)

    @cached_property
    def _pattern(self) -> tuple[Array, Array, Array]:
        """The rows and columns of the entries that may not be zero, and a colour for each column."""
        from ..compiler.sparsity import TooDense, colouring, sparsity

        try:
            pattern = sparsity([self._formula], [self._x])
        except TooDense:
            rows, columns = np.indices((self._formula.size - 1, self.size)).reshape(2, -1)
            return rows, columns, np.arange(self.size + 1)
        entries = pattern.tocoo()
        real = (entries.row < self._formula.size - 1) & (entries.col < self.size)
        return entries.row[real], entries.col[real], colouring(pattern)

    @property
    def cost(self) -> int:
        """Of the Jacobian, in evaluations."""
        return int(self._pattern[2].max()) + 1

    def slopes(self, x: Array) -> tuple[Array, Array, Array]:
        """The Jacobian's rows, columns and entries. Columns that share no row are found together."""
        rows, columns, colours = self._pattern
        along = np.empty((self.cost, self._formula.size - 1))
        for colour in np.unique(colours[columns]):
            self._machine[self._direction][0] = colours == colour
            along[colour] = self._run("slope", x)
        return rows, columns, along[colours[columns], rows]

    def jacobian(self, x: Array) -> Array:
        shape = self._formula.size - 1, self.size
        check_fits(f"a Jacobian of shape {shape}", 16.0 * shape[0] * shape[1], "Make the diagram smaller")
        matrix, (rows, columns, entries) = np.zeros(shape), self.slopes(x)
        matrix[rows, columns] = entries
        return matrix
