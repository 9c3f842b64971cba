"""What it means for a diagram to be at rest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..compiler.arithmetic import ROUNDINGS, where
from ..compiler.expr import Array, Expr, Role, Variable, constant, dependents, variables_in, walk
from ..compiler.interpreter import Formulas
from ..compiler.movement import broadcast_to
from ..compiler.rewrite import Rewriter
from ..errors import DiagramError
from ..graph.model import Model, is_static
from ..graph.netlist import SEED, SOURCES_TIME, Netlist
from ..graph.rules import HELD, Kind, Rule, block_origin
from ..runtime.kernel.history import timing_of
from ..scope.names import element_names
from .equations import Equations, between_events, flat, split
from .levels import cut_by_rounding, through_quantisers
from .point import Point

# The time at which sources have their final values. At infinity, t exp(-t) would be NaN.
FAR_FUTURE = 1e30
DIED_AWAY = 1e-12
_CYCLIC = {*ROUNDINGS, "sin", "cos", "tan", "remainder", "fmod"}
_TIMED = "keeps changing with time. To hold the sources at one time, give `t`"
_UNHELD = "keeps changing with time. It notes when events come, so `t` cannot hold it: move the source out"


class Rest:
    """Rates are 0, a tick changes nothing, and a delay gives what it is given. It depends on structure alone.

    `triggers` are the latches and the events that reach a state, each with its condition.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.rules = model, model.of(Kind.DERIVATIVE, Kind.NEXT, Kind.HOLD, Kind.DELAY)
        delayed: dict[Expr, Variable] = {
            r.target: Variable(r.target.name, r.target.shape, role=Role.STATE) for r in model.of(Kind.DELAY)
        }

        def without_past(_: Expr, expr: Expr) -> Expr:
            if expr.op == "history slope":
                return broadcast_to(constant(0), expr.shape)
            return delayed[expr.args[0]] if expr.op == "history" else expr

        undelayed = Rewriter(visit=without_past)
        self.unknowns = [delayed.get(rule.target, rule.target) for rule in self.rules]
        self.is_continuous, self.is_delayed = (
            flat(np.full(rule.target.size, rule.kind is kind) for rule in self.rules) > 0
            for kind in (Kind.DERIVATIVE, Kind.DELAY)
        )

        def at_rest(formulas: Sequence[Expr]) -> list[Expr]:
            return between_events(model, map(undelayed, formulas))

        rates = at_rest(list(map(_rate, self.rules, self.unknowns)))
        triggers = _triggers(model)
        self.triggers, conditions = list(triggers), at_rest(list(triggers.values()))
        self.is_latch = flat(np.full(c.size, r.kind is Kind.LATCH) for r, c in triggers.items()) > 0
        names = [name for name in model.ports if name not in model.events]
        self.ports = dict(zip(names, at_rest([model.ports[name] for name in names]), strict=True))
        self.rates, self.conditions, self.outputs = (
            Equations(formulas, self.unknowns) for formulas in (rates, conditions, [*self.ports.values()])
        )
        sloped = through_quantisers(model, rates)
        is_quantised = any(new is not old for new, old in zip(sloped, rates, strict=True))
        # These slopes decide stability, unless a formula of the user's rounds a signal.
        self.sloped_rates = Equations(sloped, self.unknowns) if is_quantised else self.rates
        self.has_slopes = not cut_by_rounding(model, rates, self.unknowns)
        delays = at_rest([rule.timing.time.max() for rule in model.of(Kind.DELAY)])
        self.delays = Equations(delays, self.unknowns)

        self._watched = [*rates, *conditions]
        self._nodes = walk([*self._watched, *self.ports.values()])
        self._reaching_states = set(walk(self._watched))
        # What lies inside an algebraic loop has a value only in the search for its solution.
        searched = dependents(self._nodes, (v for v in variables_in(self._nodes) if v.role is Role.LOCAL))
        timed = dependents(self._nodes, [model.now]) - searched
        self._timed = Formulas([node for node in self._nodes if node in timed])
        stored = [v for v in variables_in(self._nodes) if v.role is not Role.PARAMETER and v is not model.now]
        self._reading_states = dependents(self._nodes, stored)

    def names(self) -> list[str]:
        """Of each unknown element. What a block keeps to itself goes by the block's name."""
        names = []
        for rule in self.rules:
            name, shape = rule.target.name.replace(f".{HELD}", "."), rule.target.shape
            names += element_names(name, shape) if name in self.ports else [rule.owner] * rule.target.size
        return names

    def start(self, point: Point) -> Array:
        """The unknowns at t = 0, with each delay giving what it is given."""
        x = flat(map(point.value, self.unknowns))
        for _ in range(self.delays.shape[0]):
            if not (gaps := self.rates.value(point, x)[self.is_delayed]).any():
                break
            x[self.is_delayed] += gaps
        return x

    def by_name(self, x: Array) -> dict[str, Array]:
        return {
            unknown.name: part for unknown, part in zip(self.unknowns, split(x, self.unknowns), strict=True)
        }

    def is_triggered(self, point: Point, x: Array, later_point: Point, later_x: Array) -> bool:
        """Whether a latch flips or an event fires on the way from one to the other."""
        if not self.triggers:
            return False
        before, after = self.conditions.value(point, x), self.conditions.value(later_point, later_x)
        return bool(np.where(self.is_latch, after != before, after > before).any())

    def _timed_values(self, point: Point, x: Array, time: float) -> dict[Expr, Any]:
        known = dict(zip(self.unknowns, split(x, self.unknowns), strict=True)) | {self.model.now: time}
        values = {v: np.asarray(known[v]) if v in known else point.value(v) for v in self._timed.variables}
        return self._timed.every_node(values)

    def _limits(self, point: Point, x: Array) -> tuple[dict[Expr, Any], dict[Expr, Array]]:
        """The final value of each node that reads time, and which of its elements grow without end."""
        sooner, last = (self._timed_values(point, x, time) for time in (FAR_FUTURE**0.5, FAR_FUTURE))
        return last, {
            node: ~np.isfinite(last[node]) | (abs(last[node] * 1.0) > 1.5 * abs(sooner[node] * 1.0))
            for node in self._timed.roots
        }

    def restless(self, point: Point, netlist: Netlist, x: Array) -> dict[Expr, str]:
        """The nodes that never come to rest, each with the reason."""
        model, (last, is_endless) = self.model, self._limits(point, x)
        found: dict[Expr, str] = {clock.count: "changes from tick to tick" for clock in model.clocks}
        timed = _UNHELD if SOURCES_TIME in model.parameters else _TIMED
        found[model.parameters[SEED]] = "is random. Take the noise out"
        for rule in model.of(Kind.NEXT):
            block = netlist.parts[rule.owner].block
            if rule.value is rule.target + 1 or block.steps_on_for_ever():
                found[rule.value] = "steps on at every tick. Replace it by a Constant"

        def is_silenced(factor: Expr) -> bool:
            if factor in found or factor in self._reading_states:
                return False
            if is_static(factor):
                return not np.any(Formulas([factor])(point.parameters)[0])
            return factor in last and not np.any(last[factor])

        for node in self._nodes:
            if causes := [found[arg] for arg in node.args if arg in found]:
                if node.op != "multiply" or not any(map(is_silenced, node.args)):
                    found[node] = causes[0]
            elif node.op in _CYCLIC and np.any(is_endless.get(node.args[0])):
                found[node] = timed
        endless = (f for f in (*self._watched, *self.ports.values()) if np.any(is_endless.get(f)))
        return dict.fromkeys(endless, timed) | found

    def check_may_rest(self, restless: dict[Expr, str]) -> None:
        for rule, formula in zip([*self.rules, *self.triggers], self._watched, strict=True):
            if formula in restless:
                origins = (node.origin for node in walk([formula]) if node in restless and node.origin)
                origin = next(origins, block_origin(rule.owner))
                raise DiagramError(f"there is no steady state, because {origin} {restless[formula]}")

    def have_sources_settled(self, point: Point, x: Array, restless: dict[Expr, str]) -> bool:
        """A pulse that is yet to come shows in its parts: in t > 5, or in the sign of t - 5."""
        (last, is_endless), now = self._limits(point, x), float(point.value(self.model.now))
        watched = [node for node in is_endless if node in self._reaching_states and node not in restless]
        present = self._timed_values(point, x, now)
        if any(
            (is_endless[n] & (np.sign(present[n] * 1.0) != np.sign(last[n] * 1.0))).any() for n in watched
        ):
            return False
        gaps = {
            node: np.where(is_endless[node], 0, abs(present[node] * 1.0 - last[node])) for node in watched
        }
        # A source has died away once it is tiny beside what it was at some time before.
        for time in now * 0.1 ** np.arange(25):
            then = self._timed_values(point, x, time)
            gaps = {n: np.where(gap <= DIED_AWAY * abs(then[n] * 1.0), 0, gap) for n, gap in gaps.items()}
            if not any(gap.any() for gap in gaps.values()):
                return True
        return False


def _rate(rule: Rule, unknown: Variable) -> Expr:
    if rule.kind is Kind.DERIVATIVE:
        return rule.value
    if rule.kind is Kind.DELAY:
        return where(timing_of(rule).runs, rule.input - unknown, 0)
    change: Expr = rule.value - unknown
    return change


def _triggers(model: Model) -> dict[Rule, Expr]:
    read = set(variables_in(r.operands[1] for r in model.of(Kind.RESET, Kind.QUEUE, Kind.HOLD, Kind.NEXT)))
    for rule in model.of(Kind.EMIT):
        if rule.target in read:
            raise DiagramError(f"there is no steady state, because block '{rule.owner}' keeps sending events")
    latches = {r: r.operands[1] | (r.target & ~r.operands[2]) for r in model.of(Kind.LATCH)}
    return latches | {rule: rule.value for rule in model.of(Kind.WHEN) if rule.target in read}
