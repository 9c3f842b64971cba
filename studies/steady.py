"""Where a diagram comes to rest."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from .. import blocks
from ..compiler.arithmetic import ROUNDINGS
from ..compiler.expr import Array, Expr, Role, Variable, dependents, variables_in, walk
from ..compiler.interpreter import evaluate
from ..compiler.rewrite import Rewriter
from ..errors import DiagramError, suggest, within
from ..graph.addresses import as_index
from ..graph.diagram import Diagram
from ..graph.rules import Kind, Rule
from ..graph.values import real_array
from ..runtime.settings import Settings, as_time
from .equations import ConvergenceError, Equations, Point, flat, split
from .settling import Search
from .sweeping import snapshot_of

# An Integrator's limits, by the names of the resets that keep it within them.
_LIMITS = {"low": np.maximum, "high": np.minimum}


class SteadyState(Mapping[str, Any]):
    """A mapping from each port to its value at rest. Events are left out, as are sources that never rest."""

    def __init__(self, rest: _Rest, x: Array) -> None:
        self._rest, self._x, point = rest, x, rest.point
        ports = {n: rest.at_rest(f) for n, f in point.model.ports.items() if n not in point.model.events}
        restless = dependents(ports.values(), rest.restless(list(ports.values())))
        ports = {name: formula for name, formula in ports.items() if formula not in restless}
        values = split(Equations(point, list(ports.values()), rest.unknowns)(x), list(ports.values()))
        self._values = {
            name: value[()] for name, value in zip(ports, values, strict=True) if np.isfinite(value).all()
        }
        # Every state by name, the hidden ones too, and the time at which the sources were read.
        self.states = point.states | {
            u.name: v for u, v in zip(rest.unknowns, split(x, rest.unknowns), strict=True)
        }

    @cached_property
    def is_stable(self) -> bool | None:
        """Whether no small disturbance grows exponentially. None where there are sampled parts or delays."""
        if not self._rest.is_continuous.all():
            return None
        slopes = self._rest.rates.jacobian(self._x)
        if not np.isfinite(slopes).all():
            return None
        return bool((np.linalg.eigvals(slopes).real <= 1e-12 * abs(slopes).max(initial=0)).all())

    def __getitem__(self, port: Any) -> Any:
        try:
            address = self._rest.point.model.address(port)
            if address.path not in self._values:
                raise DiagramError(f"{address.path} has no steady value")
            value = self._values[address.path]
            for key in address.keys:
                value = value[as_index(key)]
        except (DiagramError, IndexError) as error:
            raise KeyError(str(error)) from None
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"SteadyState({ {name: np.asarray(value).tolist() for name, value in self.items()} })"[:2000]


def steady_state(
    diagram: Diagram, /, guess: Mapping[Any, Any] | None = None, *, t: float | None = None, **settings: Any
) -> SteadyState:
    """The values at which nothing changes any more.

    The search follows the diagram from its initial state. With a `guess` for some states it goes to the
    nearest steady state instead, stable or not. Sources have their final values, or those at the time `t`.
    """
    diagram = snapshot_of(diagram)
    point = Point.at_start(diagram, settings)
    with within(diagram.source), np.errstate(all="ignore"):
        with within("t"):
            time = np.inf if t is None else as_time(t, may_be_zero=True)
        chosen = Settings.of(diagram.run, settings)
        with within("guess"):
            set_states(point, {} if guess is None else guess)
        rest = _Rest(point, time, chosen.atol / chosen.rtol)
        x = rest.search(is_guessed=bool(guess), is_compiled=chosen.engine == "compiled")
        rest.check_events(x)
        return SteadyState(rest, x)


def set_states(point: Point, values: Mapping[Any, Any]) -> None:
    model = point.model
    states = {rule.target.name: rule.target for rule in model.of(Kind.DERIVATIVE, Kind.NEXT, Kind.RESET)}
    if isinstance(values, SteadyState):
        values = {name: value for name, value in values.states.items() if name in states}
    if not isinstance(values, Mapping):
        raise DiagramError(f"must be a steady state or a mapping from state to value, not {values!r:.60}")
    by_formula: dict[Expr, Variable] = {state: state for state in states.values()}
    for port, value in values.items():
        path = model.main_ports.get(str(port), str(port))
        state = states.get(path, by_formula.get(model.ports.get(path, model.t)))
        if state is None:
            raise DiagramError(f"there is no state '{port}'. {suggest(port, states)}")
        with within(path):
            array = real_array(value)
            try:
                point.states[state.name] = np.broadcast_to(array, state.shape)
            except ValueError:
                raise DiagramError(f"has shape {state.shape}, not {array.shape}") from None


class _Rest:
    """The equations of rest. Rates are 0, a tick changes nothing, and a delay gives what it is given."""

    def __init__(self, point: Point, time: float, floor: float) -> None:
        self.point, self.floor, model = point, floor, point.model
        outputs = {
            r.target: Variable(r.target.name, r.target.shape, role=Role.STATE) for r in model.of(Kind.DELAY)
        }
        self._undelayed = Rewriter(visit=lambda _, e: outputs[e.args[0]] if e.op == "history" else e)  # type: ignore[index]
        self.rules = model.of(Kind.DERIVATIVE, Kind.NEXT, Kind.HOLD, Kind.DELAY)
        self.unknowns = [outputs.get(rule.target, rule.target) for rule in self.rules]
        rates = [
            self.at_rest(rule.operands[1]) - (0 if rule.kind is Kind.DERIVATIVE else unknown)
            for rule, unknown in zip(self.rules, self.unknowns, strict=True)
        ]
        self.start = flat(map(point.value, self.unknowns))
        self.is_continuous = flat(np.full(r.target.size, r.kind is Kind.DERIVATIVE) for r in self.rules) > 0
        self.limits = [
            r for r in model.of(Kind.RESET) if r.name in _LIMITS and self._is_of(r, blocks.Integrator)
        ]
        self.triggers = self._triggers()
        conditions = [self.at_rest(condition) for _, condition in self.triggers]
        self.conditions_at_start = Equations(point, conditions, self.unknowns)(self.start)

        point.states[model.now.name] = np.array(time)
        watched = [*rates, *conditions]
        for node, why in self.restless(watched, set(watched)).items():
            moved = dependents(watched, [node])
            rules = zip([*self.rules, *(rule for rule, _ in self.triggers)], watched, strict=True)
            origins = [expr.origin for expr in walk(watched) if expr in moved and expr.origin]
            origins += [f"block '{rule.owner}'" for rule, formula in rules if formula in moved]
            raise DiagramError(f"there is no steady state, because {origins[0]} {why}")
        self.rates, self.conditions = (Equations(point, f, self.unknowns) for f in (rates, conditions))

        within_limits: dict[Expr, Any] = {unknown: unknown for unknown in self.unknowns}
        for rule in self.limits:
            within_limits[rule.target] = _LIMITS[rule.name](
                within_limits[rule.target], self.at_rest(rule.value)
            )
        self._confined = Equations(point, list(within_limits.values()), self.unknowns)
        self.start = self._confine(self.start)
        # The search holds the sources at their final values, so it misses what they did before.
        timed = dependents(watched, [model.now]) if np.isinf(time) else set()
        self.is_driven = (
            flat(np.full(u.size, f in timed) for u, f in zip(self.unknowns, rates, strict=True)) > 0
        )
        for (rule, _), condition in zip(self.triggers, conditions, strict=True):
            if condition in timed:
                raise DiagramError(
                    f"block '{rule.owner}' may flip a latch or fire an event as the sources change, and the "
                    "search cannot follow that. Simulate the diagram, or give `t` to hold the sources"
                )

    def _is_of(self, rule: Rule, block_type: type) -> bool:
        part = self.point.netlist.parts.get(rule.owner)
        return part is not None and isinstance(part.block, block_type)

    def _confine(self, x: Array) -> Array:
        return self._confined(x) if self.limits else x

    def at_rest(self, formula: Expr) -> Expr:
        return self.point.between_events([self._undelayed(formula)])[0]

    def _triggers(self) -> list[tuple[Rule, Expr]]:
        """What must not change on the way: latches, and the conditions of events that reach a state."""
        model = self.point.model
        readers = set(model.of(Kind.RESET, Kind.QUEUE, Kind.HOLD, Kind.NEXT)) - set(self.limits)
        read = set(variables_in(rule.operands[1] for rule in readers))
        latches = [(r, r.operands[1] | (r.target & ~r.operands[2])) for r in model.of(Kind.LATCH)]
        for rule in model.of(Kind.EMIT):
            if rule.target in read:
                raise DiagramError(
                    f"there is no steady state, because block '{rule.owner}' keeps sending events"
                )
        return latches + [(rule, rule.value) for rule in model.of(Kind.WHEN) if rule.target in read]

    def restless(self, formulas: Sequence[Expr], finite: Collection[Expr] = ()) -> dict[Expr, str]:
        """The nodes that never come to rest, each with the reason. Those in `finite` must stay so."""
        model, nodes = self.point.model, walk(formulas)
        found: dict[Expr, str] = dict.fromkeys(
            (clock.count for clock in model.clocks), "changes from tick to tick"
        )
        for rule in model.of(Kind.NEXT):
            if rule.value is rule.target + 1 or self._is_of(rule, blocks.Sequence):
                found[rule.value] = "steps on at every tick. Replace it by a Constant"
        if model.parameters[" seed"] in set(nodes):
            found = dict.fromkeys([model.parameters[" seed"], *found], "is random. Take the noise out")
        if np.isinf(self.point.value(model.now)):
            # What has a limit gives a number at t = inf, but what goes round in cycles does not.
            searched = dependents(
                formulas, (e for e in nodes if isinstance(e, Variable) and e.role is Role.LOCAL)
            )
            timed = dependents(formulas, [model.now]) - searched
            watched = [node for node in nodes if node in timed and node.kind is float]
            values = evaluate(watched, {v: self.point.value(v) for v in variables_in(watched)})
            for node, value in zip(watched, values, strict=True):
                is_endless = node.op in ROUNDINGS or node in finite
                if (~np.isfinite(value) if is_endless else np.isnan(value)).any():
                    found[node] = "keeps changing with time. To hold the sources at one time, give `t`"
        return {node: found[node] for node in nodes if node in found}

    def _named(self, position: int) -> str:
        return [u.name + str(list(i) or "") for u in self.unknowns for i in np.ndindex(u.shape)][position]

    def search(self, *, is_guessed: bool, is_compiled: bool) -> Array:
        if not self.start.size:
            return self.start
        if not (is_finite := np.isfinite(self.rates(self.start))).all():
            raise DiagramError(
                f"the rate of {self._named(int(is_finite.argmin()))} is not finite where the search starts. "
                "Give another `guess`"
            )
        self.rates.prepare(compiled=is_compiled)
        self._confined.prepare(compiled=is_compiled and bool(self.limits))
        self.conditions.prepare(compiled=is_compiled and bool(self.triggers))
        search = Search(self.rates, self.start, self.floor, np.ones(self.start.size), self._confine)
        if is_guessed and search.newton():
            return search.best
        seen = [self.conditions_at_start]

        def note_conditions(x: Array) -> None:
            if not np.array_equal(now := self.conditions(x), seen[-1]):
                seen.append(now)

        if search.follow(0.01, note_conditions if self.triggers else None):
            for before, after in pairwise(seen):
                self._check_change(before, after)
            self._check_path_is_irrelevant(search.best)
            self._check_past_is_forgotten(search.best)
        elif not search.newton():
            rates = self.rates(search.best)
            worst = int(abs(rates).argmax())
            raise ConvergenceError(
                f"the search for a steady state did not converge: at best, {self._named(worst)} changes "
                f"at a rate of {rates[worst]:.3g}. There may be none, or it may take a `guess` to find it",
                result=dict(
                    zip((u.name for u in self.unknowns), split(search.best, self.unknowns), strict=True)
                ),
            )
        return search.best

    def _check_path_is_irrelevant(self, x: Array) -> None:
        """A search keeps neither the exact path nor the timing of ticks and delays, so try another way."""
        other = Search(self.rates, self.start, self.floor, np.where(self.is_continuous, 1, 3), self._confine)
        gaps = abs(other.best - x) if other.follow(0.003) else 0 * x
        gaps = gaps / (np.maximum(abs(x), abs(self.start)) + self.floor)
        if gaps.max() > 1e-5:
            raise DiagramError(
                f"there are many steady states, and where {self._named(int(gaps.argmax()))} ends depends on "
                "the exact way there. Simulate the diagram until it rests"
            )

    def _check_past_is_forgotten(self, x: Array) -> None:
        """An integrator keeps what a pulse gave it. So nudge what sources drive, and see if it returns."""
        if not self.is_driven.any():
            return
        size = np.maximum(abs(x), abs(self.start)) + self.floor
        # Uneven shares, so that no difference between two states is left as it was.
        nudge = 1e-3 * size * self.is_driven * np.linspace(1, 2, len(x))
        for start in (self._confine(x + nudge), self._confine(x - nudge)):
            other = Search(self.rates, start, self.floor, np.ones(len(x)), self._confine)
            if other.follow(0.1) and (gaps := abs(other.best - x) / size).max() > 1e-4:
                raise DiagramError(
                    f"there are many steady states, and where {self._named(int(gaps.argmax()))} ends depends "
                    "on what the sources did before they settled. Simulate it, or give `t` to hold them"
                )

    def check_events(self, x: Array) -> None:
        self._check_change(self.conditions_at_start, self.conditions(x))

    def _check_change(self, earlier: Array, later: Array) -> None:
        like = [condition for _, condition in self.triggers]
        pairs = zip(split(earlier, like), split(later, like), strict=True)
        for (rule, _), (before, after) in zip(self.triggers, pairs, strict=True):
            if (before != after if rule.kind is Kind.LATCH else after > before).any():
                what = "flips a latch" if rule.kind is Kind.LATCH else "fires an event"
                raise DiagramError(
                    f"block '{rule.owner}' {what} before the diagram can come to rest, and the search cannot "
                    "follow that. Simulate the diagram instead"
                )
