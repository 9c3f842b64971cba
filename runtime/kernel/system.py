"""A model's continuous states and their derivatives, as solvers see them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...compiler.expr import Array, Expr, Role, Variable
from ...compiler.program import Body, Function, assign, if_, let, written
from ...compiler.rewrite import Rewriter
from ...compiler.rounding import EPSILON, term_sizes
from ...graph.model import Model
from ...graph.rules import Kind
from ...solvers import Vector
from .jacobian import SmallJacobian, SparseJacobian, jacobian_of
from .switches import Switches

if TYPE_CHECKING:
    from .tolerance import Tolerance

# With more small states than this, solvers work on one array of them, so that their code stays short.
MOST_PIECES, LARGE = 12, 64


def _as_numbered(state: Variable) -> str:
    """Puts lag9 before lag10, so that blocks which a user wired in a row lie side by side."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(9), state.name)


class System:
    # The timeline sets it, since a tolerance is made from its system.
    tolerance: Tolerance

    def __init__(self, model: Model, switches: Switches) -> None:
        self.model, self.switches = model, switches
        rates = {rule.target: rule.value for rule in model.of(Kind.DERIVATIVE)}
        small = sorted((state for state in rates if state.size < LARGE), key=_as_numbered)
        self.packed = Vector(small if len(small) > MOST_PIECES else [])
        self.apart = [state for state in rates if len(small) <= MOST_PIECES or state.size >= LARGE]
        self.states: list[Variable] = [*self.apart, *(small if self.packed.pieces else [])]
        # These stand for the state at any point of a step.
        self.x = self.gathered(self.states).variables("x")
        self._at_x = Rewriter(dict(zip(self.states, self.scattered(self.x), strict=True)))
        self.rates = self.gathered([self.in_step(rates[state]) for state in self.states])
        self._derivative = Function([model.t, *self.x], self.rates.pieces)

        self.rtol, self.atol = (Variable(name, role=Role.PARAMETER) for name in ("rtol", "atol"))
        # If not, the host may yet change a parameter, and bring back what has died out.
        self.is_last_stretch = Variable("is the last stretch", (), bool, Role.PARAMETER)
        self.goal, self.longest, self.is_unbroken = (
            Variable("goal"),
            Variable("longest"),
            Variable("is unbroken", (), bool),
        )
        self.was_strained, self.follows_wave = (
            Variable(n, (), bool, Role.STATE) for n in ("was strained", "follows a wave")
        )
        # Whether this attempt at a step has made a linear solver.
        self.has_solver = Variable("has a solver", (), bool)
        self.latest_solver: tuple[Callable[[Vector], Vector], Expr] | None = None
        # What solvers on the host call, and the variables through which they do.
        self.programs: dict[str, Body] = {}
        self.interface: list[Variable] = []

    def gathered(self, values: Sequence[Expr]) -> Vector:
        """From a value for each of `states`."""
        apart, packed = values[: len(self.apart)], values[len(self.apart) :]
        return Vector([*apart, Vector(packed).flat()] if packed else apart)

    def scattered(self, x: Vector) -> list[Expr]:
        """The value of each of `states`."""
        return [
            *x.pieces[: len(self.apart)],
            *(self.packed.unflatten(x.pieces[-1]) if self.packed.pieces else ()),
        ]

    def present(self) -> Vector:
        return Vector(
            piece if isinstance(piece, Variable) else let(piece) for piece in self.gathered(self.states)
        )

    def in_step(self, formula: Expr) -> Expr:
        return self._at_x(self.switches.in_step(formula))

    def function(self, formulas: Sequence[Expr]) -> Callable[[Expr, Vector], list[Variable]]:
        """Evaluates `formulas` at a time and state inside a step."""
        function = Function([self.model.t, *self.x], [self.in_step(formula) for formula in formulas])
        return lambda t, x: function(t, *x)

    def term_sizes(
        self, formulas: Sequence[Expr], least: Vector | None = None
    ) -> Callable[[Expr, Vector], list[Variable]]:
        """Evaluates the size of the terms that each formula is made of, which bounds its rounding.

        Each state counts as larger by its part of `least`.
        """
        sizes = abs(self.x) + least if least else abs(self.x)
        leaves: dict[Expr, Expr] = {self.model.t: abs(self.model.t), **self.x.becomes(sizes)}
        function = Function([self.model.t, *self.x], term_sizes(list(map(self.in_step, formulas)), leaves))
        return lambda t, x: function(t, *x)

    def rounding(self, t: Expr, x: Vector, noise: Vector | None = None) -> Vector:
        own = abs(x) + noise * (1 / EPSILON) if noise else abs(x)
        leaves: dict[Expr, Expr] = {self.model.t: t, **self.x.becomes(own)}
        sizes = Function([self.model.t, *self.x], term_sizes(self.rates.pieces, leaves))
        return Vector(sizes(t, *x)) * EPSILON

    def derivative(self, t: Expr, x: Vector) -> Vector:
        return Vector(self._derivative(t, *x))

    @cached_property
    def jacobian(self) -> SmallJacobian | SparseJacobian:
        return jacobian_of(self.rates, self.model.t, self.x)

    def time_derivative(self, t: Expr, x: Vector) -> Vector | None:
        return self.jacobian.time_derivative(t, x)

    def jacobian_times(self, t: Expr, x: Vector, v: Vector) -> Vector:
        return self.jacobian.times(t, x, v)

    def linear_solver(self, t: Expr, x: Vector, shift: Expr) -> Callable[[Vector], Vector]:
        solve = self.jacobian.solver(t, x, shift)
        self.latest_solver = solve, let(shift)
        assign({self.has_solver: True})
        return solve

    def damped(self, change: Vector) -> Vector:
        """What a step makes of a change in its stages. A stiff state under an implicit step forgets it."""
        result = change.kept()
        if self.latest_solver:
            solve, shift = self.latest_solver
            with if_(self.has_solver):
                result.assign(abs(solve(result * shift)))
        return result

    def solve_cost(self) -> float:
        return self.jacobian.cost

    def on_host(self) -> HostSystem:
        return HostSystem(self)


class HostSystem:
    """The right-hand side and Jacobian as programs of their own, for solvers written in Python."""

    def __init__(self, system: System) -> None:
        self.system = system
        self.t, self.x = (
            Variable("host t", role=Role.BUFFER),
            Variable("host x", (system.x.size,), role=Role.BUFFER),
        )
        system.interface += [self.t, self.x]
        self.needs = tuple(system.switches.held.values())
        self.rates = self._publish("derivative", lambda x: system.derivative(self.t, x).flat())

    def _publish(self, name: str, compute: Callable[[Vector], Expr]) -> Variable:
        with written() as draft:
            value = compute(self.system.x.unflatten(self.x))
            result = Variable(f"host {name}", value.shape, role=Role.BUFFER)
            assign({result: value})
        self.system.programs[name] = draft.body
        return result

    def with_jacobian(self) -> bool:
        jacobian = self.system.jacobian
        if jacobian.cost < float("inf"):
            self.entries = self._publish("jacobian", lambda x: jacobian.entries(self.t, x))
        return jacobian.cost < float("inf")

    def band(self) -> tuple[int, int] | None:
        """How far the Jacobian reaches below its diagonal and above, if that is a small part of it."""
        jacobian = self.system.jacobian
        if not isinstance(jacobian, SparseJacobian) or jacobian.cost == math.inf:
            return None
        rows, columns = jacobian.pattern.tocoo().coords
        below, above = int((rows - columns).max()), int((columns - rows).max())
        return (below, above) if 8 * (below + above) < self.x.size else None

    def _call(self, name: str, frame: Any, t: float, x: Array) -> None:
        frame[self.t][...], frame[self.x][...] = t, x
        frame.run(name)

    def derivative(self, frame: Any, t: float, x: Array) -> Array:
        self._call("derivative", frame, t, x)
        rates: Array = frame[self.rates].copy()
        if not math.isfinite(rates.sum()):
            frame.notes["trouble"] = {self.t: t, self.x: x.copy()}
        return rates

    def jacobian(self, frame: Any, t: float, x: Array) -> Any:
        self._call("jacobian", frame, t, x)
        return self.system.jacobian.matrix(frame[self.entries].copy())
