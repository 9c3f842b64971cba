"""A diagram as a linear state-space model about one point."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..compiler.expr import Array, Expr, Variable, variables_in
from ..compiler.rewrite import Rewriter
from ..errors import DiagramError, within
from ..graph.addresses import Address
from ..graph.assembly.flatten import flatten
from ..graph.diagram import Diagram, snapshot_of
from ..graph.feeds import part_of
from ..graph.memory import check_fits
from ..graph.netlist import Netlist
from ..graph.ports import Port
from ..graph.rules import Kind
from ..graph.standalone import with_inputs_at_zero
from ..runtime.settings import Settings
from ..runtime.simulation import Simulation, course_of
from ..scope.names import element_names
from .contacts import check_contacts
from .equations import between_events, equations_of, flat
from .inlets import Inlets
from .levels import cut_by_rounding, through_quantisers
from .point import Point, states_named
from .steady import SteadyState


@dataclass(frozen=True, eq=False)
class Linearization:
    """x' = A x + B u and y = C x + D u, for small departures. With a `dt`, x' is the state at the next tick.

    `states`, `inputs` and `outputs` name the elements of x, u and y.
    """

    A: Array
    B: Array
    C: Array
    D: Array
    states: list[str]
    inputs: list[str]
    outputs: list[str]
    dt: float | None = None

    @property
    def eigenvalues(self) -> Array:
        return np.linalg.eigvals(self.A)

    def to_scipy(self) -> Any:
        """As a scipy.signal.StateSpace."""
        from scipy.signal import StateSpace

        if not self.inputs or not self.outputs:
            raise DiagramError("a StateSpace needs inputs and outputs. Name some when you linearize")
        return StateSpace(self.A, self.B, self.C, self.D, **({"dt": self.dt} if self.dt else {}))


def linearize(
    diagram: Diagram,
    /,
    inputs: Iterable[Any] | None = None,
    outputs: Iterable[Any] | None = None,
    *,
    at: Mapping[Any, Any] | Simulation | None = None,
    **settings: Any,
) -> Linearization:
    """Exact derivatives at the initial state, or `at` a steady state, a Simulation's state or given states.

    An input is a parameter, a port to add a signal to, or an input of the diagram. Both lists default to
    the diagram's own.
    """
    diagram = snapshot_of(diagram)
    ins = _listed("inputs", diagram.inputs if inputs is None else inputs)
    outs = _listed("outputs", diagram.outputs if outputs is None else outputs)
    ports, diagram = {name: diagram.outputs.get(name, name) for name in outs}, with_inputs_at_zero(diagram)
    if isinstance(at, Simulation):
        with course_of(at) as course:
            diagram, settings = diagram.with_parameters(course.changes), {"dt": at.settings.dt, **settings}
            place: Any = Point(course.runner)
    else:
        place = at
    with within(diagram.source):
        chosen = Settings.of(diagram.run, {**settings, "solver": None})
        netlist = flatten(diagram, chosen.dt)
        unchanged = _point(netlist, chosen, place)

        def opened(names: list[str]) -> Inlets:
            with within("inputs"):
                return Inlets(diagram, netlist, unchanged.model, names)

        def through(inlets: Inlets) -> Linearization:
            point = (
                _point(flatten(inlets.diagram, chosen.dt), chosen, place) if inlets.is_changed else unchanged
            )
            with within("outputs"):
                shown = {name: _output(point, inlets.renamed, port) for name, port in ports.items()}
            return _linearized(point, inlets, [(name, shown[name]) for name in outs])

        together = opened(ins)
        if not together.replaces_expression:
            return through(together)
        # Another input may act through that expression, so each is taken alone.
        models = [through(opened([name])) for name in ins]
        b, d = np.hstack([model.B for model in models]), np.hstack([model.D for model in models])
        return replace(models[0], B=b, D=d, inputs=together.names)


def _listed(what: str, names: Any) -> list[str]:
    if not isinstance(names, Port | Iterable):
        raise DiagramError(f"{what}: must be a name or a list of names, not {names!r:.60}")
    return [str(name) for name in ([names] if isinstance(names, str | Port) else names)]


def _point(netlist: Netlist, settings: Settings, at: Any) -> Point:
    point = Point.at_start(netlist, settings)
    if at is None:
        return point
    with within("at"):
        if not isinstance(at, SteadyState | Point):
            # Latches and algebraic loops must settle on these states.
            return Point.at_start(netlist, settings, states_named(point.model, at))
        states = at.states
        for state in (rule.target for rule in point.model.of(Kind.DERIVATIVE, Kind.NEXT)):
            if state.name not in states or states[state.name].shape[::-1][: state.ndim] != state.shape[::-1]:
                raise DiagramError(
                    f"is of another diagram: it has no state {state.name} of shape {state.shape}"
                )
        return point.moved(states)


def _output(point: Point, renamed: Mapping[str, str], name: str) -> Expr:
    address: Address = point.model.address(name)
    if address.path in point.model.events:
        raise DiagramError(f"{address.path} is an event, which has no derivative")
    formula = point.model.ports[renamed.get(address.path, address.path)]
    try:
        return part_of(formula, address.keys)
    except (IndexError, ValueError) as error:
        raise DiagramError(f"{address}: {error}") from None


def _linearized(point: Point, inlets: Inlets, shown: list[tuple[str, Expr]]) -> Linearization:
    model, dt, outputs = point.model, None, [formula for _, formula in shown]
    output_names = [element for name, formula in shown for element in element_names(name, formula.shape)]
    rules, knobs = model.of(Kind.DERIVATIVE), [model.parameters[name] for name in inlets.parameters]
    formulas = [*(rule.value for rule in rules), *outputs]
    clocks = {rule.clock for rule in model.of(Kind.NEXT, Kind.HOLD) if rule.clock is not None}
    if not rules and len(clocks) > 1:
        raise DiagramError("it has several clocks and no continuous state, so no one time base for a model")
    if not rules and clocks:
        # With one clock and nothing continuous, the model goes from tick to tick.
        clock, rules, at_tick = model.clocks[clocks.pop()], model.of(Kind.NEXT), Rewriter()
        for rule in model.of(Kind.HOLD):
            at_tick.done[rule.target] = at_tick(rule.value)
        formulas, dt = (
            [*(at_tick(r.value) for r in rules), *map(at_tick, outputs)],
            float(point.value(clock.period)),
        )
        tick = point.value(clock.start) + point.value(clock.count) * dt
        point = point.moved({model.now.name: np.maximum(point.value(model.now), tick)})
    states = [rule.target for rule in rules]
    _check_no_memory_between(point, formulas, [*states, *knobs])
    check_contacts(point, states, knobs)
    if origin := cut_by_rounding(model, formulas, [*states, *knobs]):
        raise DiagramError(
            f"{origin} rounds a signal, which has no slope, so the model would lose that path. "
            "Use a Quantiser, whose slope counts as 1. To wrap an angle use %, and to choose a value an index"
        )
    formulas = through_quantisers(model, formulas)

    names = [name for state in states for name in element_names(state.name, state.shape)]
    n = len(names)
    equations = equations_of(tuple(between_events(model, formulas)), (*states, *knobs))
    x = flat(map(point.value, [*states, *knobs]))
    slopes = equations.jacobian(point, x)
    if not isinstance(slopes, np.ndarray):
        check_fits(f"a model of {n:,} states", 8.0 * slopes.shape[0] * slopes.shape[1], "Make it smaller")
        slopes = slopes.toarray()
    if not np.array_equal(inlets.columns, np.arange(len(x) - n)):
        slopes = slopes[:, np.concatenate([np.arange(n), n + inlets.columns])]
    if not (is_finite := np.isfinite(slopes) & np.isfinite(equations.value(point, x))[:, None]).all():
        row, column = np.argwhere(~is_finite)[0]
        raise DiagramError(
            f"{[*(f'the change of {name}' for name in names), *output_names][row]} has no finite derivative "
            f"by {[*names, *inlets.names][column]} at this point. Choose another with `at`"
        )
    return Linearization(
        slopes[:n, :n], slopes[:n, n:], slopes[n:, :n], slopes[n:, n:], names, inlets.names, output_names, dt
    )


def _check_no_memory_between(point: Point, formulas: Sequence[Expr], unknowns: Sequence[Variable]) -> None:
    """A sampled block may be a source, held at its value. A signal that passes through one would be lost."""
    moving = set(unknowns)
    memories = {
        r.target: r for r in point.model.of(Kind.HOLD, Kind.NEXT, Kind.DELAY) if r.target not in moving
    }
    pending = variables_in(formulas)
    while pending:
        if rule := memories.pop(pending.pop(), None):
            if rule.kind is Kind.DELAY:
                raise DiagramError(
                    f"block '{rule.owner}' is a delay, which no finite set of states describes. "
                    "Replace it with a TransferFunction that approximates it"
                )
            read = variables_in([rule.value])
            if not moving.isdisjoint(read):
                raise DiagramError(
                    f"block '{rule.owner}' is sampled, and signals on another time base pass through it, "
                    "which A, B, C and D cannot describe. Make it all continuous, or all on one clock"
                )
            pending += read
