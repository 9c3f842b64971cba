"""Completes what a block's equations say, with the hidden states and rules that its primitives need."""

from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace

from ...compiler.arithmetic import elementwise, where
from ...compiler.expr import Expr, Role, Shape, Variable, constant, dependents, variables_in, walk
from ...compiler.movement import broadcast_to
from ...compiler.rewrite import Rewriter, substitute
from ...errors import DiagramError
from ..primitives import is_due
from ..rules import AT_START, HELD, RESTART, Kind, Rule
from .controls import fitted_to, frozen_unless, stopwatch
from .placeholders import NOW, placeholder

_ASSIGNMENTS = (Kind.DERIVATIVE, Kind.BOUNDS, Kind.NEXT, Kind.RESET, Kind.INITIAL)


class Expansion:
    """`starts` are the states with their initial values. `own` gains the hidden states and the pulses."""

    def __init__(
        self,
        given: Mapping[str, Variable],
        starts: Mapping[Variable, Expr],
        outputs: Mapping[str, Expr],
        stated: list[Rule],
        *,
        sampled: bool,
    ) -> None:
        self.given, self.starts, self.sampled = given, dict(starts), sampled
        self.own, self.pulses, self.rules = list(starts), list[Variable](), list[Rule]()
        self._made = Counter[str]()
        self._stopwatches: list[Rule] = []
        primitives: dict[str, Callable[[Expr], Expr]] = {
            "latch": self._latch,
            "when": self._when,
            "at_each_tick": self._at_each_tick,
            "delayed": self._delayed,
            "reached": self._reached,
        }
        expand = Rewriter(visit=lambda _, expr: primitives[expr.op](expr) if expr.op in primitives else expr)
        self.outputs = {port: expand(formula) for port, formula in outputs.items()}
        stated = [rule.map(expand) for rule in stated]
        # A block's own reset follows what arrives with it, or a spike could hide that the condition fell.
        own_events = dependents((rule.event for rule in stated if rule.kind is Kind.RESET), self.pulses)
        stated.sort(key=lambda rule: rule.kind is Kind.RESET and rule.event in own_events)
        self.rules = stated + self.rules
        self._rearm_conditions()
        if "enable" in given:
            self.rules = frozen_unless(given["enable"] > 0, self.rules, self.starts, self.outputs.values())
            self.rules += self._stopwatches
        if "restart" in given:
            self._add_restart(given["restart"])
        self.held = self._hold_outputs() if sampled else {}
        for state, value in self.starts.items():
            self._add(Kind.INITIAL, state.name, state, value)
        self.rules = [_fitted(rule) if rule.kind in _ASSIGNMENTS else rule for rule in self.rules]

    def _add(self, kind: Kind, name: str, *operands: Expr) -> None:
        self.rules.append(Rule(kind, name, operands))

    def _variable(self, name: str, shape: Shape, kind: type, role: Role = Role.STATE) -> Variable:
        self._made[name] += 1
        self.own.append(placeholder(f"{name} {self._made[name]}", shape, kind, role))
        return self.own[-1]

    def _latch(self, expr: Expr) -> Expr:
        on, off = (broadcast_to(arg, expr.shape) for arg in expr.args)
        memory = self._variable("latch", expr.shape, bool)
        self.starts[memory] = constant(False)
        if not self.sampled:
            self._add(Kind.LATCH, memory.name, memory, on, off)
            return memory
        self._add(Kind.NEXT, memory.name, memory, value := on | (memory & ~off))
        return value

    def _when(self, expr: Expr) -> Expr:
        condition, memory = expr.args[0], self._variable("condition", expr.shape, bool)
        if self.sampled:
            held = self._variable(f"{HELD}condition", expr.shape, bool)
            self._add(Kind.HOLD, memory.name, held, condition)
            condition = held
        elif expr.attr:
            self.starts[memory] = constant(False)
        self.pulses.append(pulse := self._variable("event", expr.shape, bool, Role.LOCAL))
        self._add(Kind.WHEN, AT_START if expr.attr else "", pulse, memory, condition)
        return pulse

    def _at_each_tick(self, expr: Expr) -> Expr:
        if not self.sampled:
            raise DiagramError("at_each_tick() belongs in a SampledBlock")
        self.pulses.append(pulse := self._variable("event", expr.shape, float, Role.LOCAL))
        self._add(Kind.EMIT, "", pulse, self._variable("sent", (), bool), expr.args[0])
        return pulse

    def _delayed(self, expr: Expr) -> Expr:
        x, time, initial, longest = expr.args
        x = self._as_shown(x) if self.sampled else x
        slot = self._variable("delay", expr.shape, float, Role.LOCAL)
        runs, lost = constant(True), constant(0)
        if "enable" in self.given:
            runs, lost, rules = stopwatch(fitted_to(slot, self.given["enable"] > 0), self._variable)
            self._stopwatches += rules
        since = self._variable("restarted", lost.shape, float)
        self._add(Kind.DELAY, slot.name, slot, broadcast_to(x, expr.shape), time, longest, runs, lost, since)
        if "restart" in self.given:
            self._add(Kind.RESET, RESTART, since, self.given["restart"].any(), NOW - lost)
        return elementwise("history", [slot, time, initial, since], float)

    def _as_shown(self, formula: Expr) -> Expr:
        """Between ticks a sampled state already has its next value, which must not enter a history yet."""
        shown = {}
        for state in variables_in([formula]):
            if state in self.starts and state.kind is float:
                shown[state] = held = self._variable(f"{HELD}state", state.shape, float)
                self._add(Kind.HOLD, held.name, held, state)
                self._add(Kind.INITIAL, held.name, held, self.starts[state])
        return substitute([formula], shown)[0]

    def _reached(self, expr: Expr) -> Expr:
        self._add(Kind.JUMP, "", expr.args[0])
        return is_due(expr.args[0], NOW)

    def _rearm_conditions(self) -> None:
        """A sampled condition that a reset makes false can turn true again at the very next tick."""
        resets: dict[Expr, dict[Variable, Expr]] = {}
        for rule in self.rules:
            if rule.kind is Kind.RESET:
                resets.setdefault(rule.event, {})[rule.target] = _fitted(rule).value
        for hold in [rule for rule in self.rules if rule.kind is Kind.HOLD and rule.target.kind is bool]:
            for event, values in resets.items():
                if (after := substitute([hold.value], values)[0]) is not hold.value:
                    self._add(Kind.RESET, "", hold.target, fitted_to(hold.target, event), hold.target & after)

    def _add_restart(self, restart: Expr) -> None:
        for state, value in self.starts.items():
            self._add(Kind.RESET, RESTART, state, fitted_to(state, restart), value)
        if not self.sampled or not self.starts:
            return
        # A restart that follows the tick's outputs must not be stepped past by that tick.
        is_late = self._variable(f"{HELD}restart", restart.shape, bool)
        for i, rule in enumerate(self.rules):
            if rule.kind is Kind.NEXT:
                value = where(fitted_to(rule.target, is_late), rule.target, rule.value)
                self.rules[i] = replace(rule, operands=(rule.target, value))
        self._add(Kind.RESET, RESTART, is_late, restart, constant(True))
        self._add(Kind.HOLD, is_late.name, is_late, broadcast_to(constant(False), is_late.shape))

    def _hold_outputs(self) -> dict[str, Variable]:
        events, held = dependents(self.outputs.values(), self.pulses), {}
        for port, formula in self.outputs.items():
            if formula in events:
                continue
            held[port] = holder = placeholder(HELD + port, formula.shape, formula.kind, Role.STATE)
            self.own.append(holder)
            # Before its first tick an output shows the initial state, if it merely passes that on.
            if all(expr.op in ("variable", "constant", "view", "assemble") for expr in walk([formula])):
                zeros = {v: broadcast_to(constant(0), v.shape) for v in variables_in([formula])}
                self._add(Kind.INITIAL, holder.name, holder, *substitute([formula], zeros | self.starts))
            # With no other state to freeze, `enable` makes a block hold its outputs.
            if "enable" in self.given and not self.starts:
                self.outputs[port] = where(fitted_to(holder, self.given["enable"] > 0), formula, holder)
        return held


def _fitted(rule: Rule) -> Rule:
    return rule.map(lambda operand: broadcast_to(operand, rule.target.shape))
