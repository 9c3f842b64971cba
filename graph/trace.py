"""Runs one block's equations on placeholders, and writes down what they say as rules."""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from ..compiler.arithmetic import cast, common_shape, elementwise, where
from ..compiler.expr import (
    Expr,
    Role,
    Shape,
    Variable,
    constant,
    dependents,
    variables_in,
    walk,
)
from ..compiler.movement import broadcast_to
from ..compiler.rewrite import Rewriter, substitute
from ..compiler.sparse import Pattern, SparseMatrix
from ..errors import DiagramError, suggest
from .block import Block
from .controls import fitted_to, frozen_unless
from .declarations import Input, Parameter, State
from .primitives import is_due
from .rules import AT_START, Kind, Rule

# The shape that one copy sees of each input and parameter that it has.
Signature = Mapping[str, Shape | Pattern]

_placeholders: weakref.WeakValueDictionary[Hashable, Variable] = weakref.WeakValueDictionary()


def placeholder(name: str, shape: Shape = (), kind: type = float, role: Role = Role.LOCAL) -> Variable:
    """The same object each time, so that tracing the same equations gives the same graph."""
    key = name, shape, kind, role
    found = _placeholders.get(key)
    if found is None:
        found = _placeholders[key] = Variable(name, shape, kind, role)
    return found


TIME, NOW, TICK, PERIOD, START = (placeholder(f" {name}") for name in ("t", "now", "tick", "period", "start"))


@dataclass
class Trace:
    """One copy of a block. `own` are its states and pulses, and `keys` its sources of randomness."""

    given: dict[str, Variable]
    own: list[Variable]
    keys: list[Variable]
    outputs: dict[str, Expr]
    # The outputs that are computed at ticks only, with the variable that holds each.
    held: dict[str, Variable]
    rules: list[Rule]

    @cached_property
    def feedthrough(self) -> dict[str, list[str]]:
        """For each output, what it reads at the same instant."""
        reads: dict[Expr, frozenset[str]] = {v: frozenset([name]) for name, v in self.given.items()}
        for expr in walk(self.outputs.values(), set(reads)):
            reads[expr] = frozenset().union(*(reads[arg] for arg in expr.args))
        return {port: sorted(reads[formula]) for port, formula in self.outputs.items()}

    @property
    def constants(self) -> set[Expr]:
        formulas = [*self.outputs.values(), *(operand for rule in self.rules for operand in rule.operands)]
        return {expr for expr in walk(formulas) if expr.op == "constant"}

    @property
    def fingerprint(self) -> list[Any]:
        rules = [(rule.kind, rule.name, *map(id, rule.operands)) for rule in self.rules]
        return [*((name, id(formula)) for name, formula in self.outputs.items()), *rules]


def trace(block: Block, signature: Signature) -> Trace:
    """States take their shapes from their equations, so those are traced until the shapes settle."""
    shapes: dict[str, Shape] = {}
    try:
        for _ in range(8):
            tracer = _Tracer(block, signature, shapes)
            if tracer.wanted_shapes() == tracer.shapes:
                return tracer.finish()
            shapes = tracer.wanted_shapes()
    except DiagramError:
        raise
    except (TypeError, ValueError, IndexError) as error:
        raise DiagramError(str(error)) from error
    raise DiagramError("a state grows each time that its equation is applied. Make the shapes agree")


class _Tracer:
    def __init__(self, block: Block, signature: Signature, shapes: Mapping[str, Shape]) -> None:
        self.block, self.rules, self.keys = block, list[Rule](), list[Variable]()
        self.given = {
            name: placeholder(name, shape.columns.shape if isinstance(shape, Pattern) else shape)
            for name, shape in signature.items()
        }
        self.signals: dict[str, Any] = {
            n: None for n, d in block.declared.items() if isinstance(d, Input | Parameter)
        }
        for name, shape in signature.items():
            self.signals[name] = (
                SparseMatrix(shape, self.given[name]) if isinstance(shape, Pattern) else self.given[name]
            )
        self.signals |= {" t": TIME, " now": NOW, " tick": TICK, " new key": self._new_key}
        if block.sampled:
            self.signals |= {"period": PERIOD, "start": START}

        declared = {name: d for name, d in block.declared.items() if isinstance(d, State)}
        self.initial = {name: self._initial(d.initial) for name, d in declared.items()}
        self.shapes = {name: shapes.get(name, value.shape) for name, value in self.initial.items()}
        self.states = {
            name: placeholder(name, shape, float, Role.STATE) for name, shape in self.shapes.items()
        }
        self.own = list(self.states.values())
        self.outputs: dict[str, Expr] = {
            name: self.states[name] for name in block.output_names if name in declared
        }
        self._read(block.seeing(self.signals | self.states).rules())

    def _new_key(self, shape: Shape) -> Variable:
        self.keys.append(placeholder(f" key {len(self.keys)}", shape, int))
        return self.keys[-1]

    def _initial(self, initial: Any) -> Expr:
        if isinstance(initial, str):
            return cast(self.signals[initial], float)
        return cast(initial(self.block.seeing(self.signals)) if callable(initial) else initial, float)

    def _read(self, equations: Mapping[str, Any]) -> None:
        if not isinstance(equations, Mapping):
            raise DiagramError('equations() must return a dict, such as {"d/dt y": self.x}')
        handlers = []
        for key, value in equations.items():
            word, _, name = key.partition(" ")
            if word in ("d/dt", "next"):
                if (word == "next") != self.block.sampled:
                    kind = "SampledBlock" if word == "next" else "Block that is not sampled"
                    raise DiagramError(f"'{key}' belongs in a {kind}")
                self._add(
                    Kind.NEXT if word == "next" else Kind.DERIVATIVE,
                    name,
                    self._state(name),
                    cast(value, float),
                )
            elif key == "on":
                for label, event, resets in value:
                    self._add_resets(label, cast(event, float), resets)
            elif word == "on":
                handlers.append((name, value))
            elif key == "lands on":
                self._add(Kind.JUMP, key, cast(value, float))
            elif key == "requires":
                for message, condition in value.items():
                    self._add(Kind.CHECK, message, cast(condition, bool))
            elif key in self.block.output_names and key not in self.states:
                self.outputs[key] = cast(value, float)
            else:
                choices = [f"{'next' if self.block.sampled else 'd/dt'} {state}" for state in self.states]
                choices += [port for port in self.block.output_names if port not in self.states]
                raise DiagramError(
                    f"equations() returns '{key}', which is not declared. {suggest(key, choices)}"
                )
        for port in self.block.output_names:
            if port not in self.outputs:
                raise DiagramError(f"equations() returns no value for the output '{port}'")
        for event, resets in handlers:
            self._add_handler(event, resets)

    def _add_handler(self, event: str, resets: Mapping[str, Any]) -> None:
        sources = self.outputs | self.given
        if event not in sources:
            if isinstance(self.block.declared.get(event), Input):
                return  # An optional input that is not wired brings no events.
            raise DiagramError(f"'on {event}' names no input or output. {suggest(event, sources)}")
        self._add_resets(event, sources[event], resets)

    def _add_resets(self, label: str, event: Expr, resets: Mapping[str, Any]) -> None:
        for name, value in resets.items():
            self._add(Kind.RESET, label, self._state(name), event, cast(value, float))

    def _state(self, name: str) -> Variable:
        if name not in self.states:
            raise DiagramError(f"'{name}' is not declared as a State. {suggest(name, self.states)}")
        return self.states[name]

    def _add(self, kind: Kind, name: str, *operands: Expr) -> None:
        self.rules.append(Rule(kind, name, operands))

    def wanted_shapes(self) -> dict[str, Shape]:
        controls = [self.given[name].shape for name in ("restart", "enable") if name in self.given]
        shapes = {name: common_shape(shape, *controls) for name, shape in self.shapes.items()}
        for rule in self.rules:
            if rule.kind in (Kind.DERIVATIVE, Kind.NEXT, Kind.RESET):
                name = rule.target.name
                try:
                    shapes[name] = common_shape(shapes[name], *(operand.shape for operand in rule.operands))
                except ValueError as error:
                    raise ValueError(f"the state '{name}' does not fit its equation: {error}") from None
        return shapes

    def finish(self) -> Trace:
        self.starts = {
            state: broadcast_to(self.initial[name], state.shape) for name, state in self.states.items()
        }
        self.pulses: list[Variable] = []
        rewrite = Rewriter(visit=lambda _, expr: getattr(self, f"_expand_{expr.op}", lambda e: e)(expr))
        stated, self.rules = self.rules, []
        outputs = {port: rewrite(formula) for port, formula in self.outputs.items()}
        self.rules = [*(rule.map(rewrite) for rule in stated), *self.rules]
        self._add_controls()

        held = {}
        if self.block.sampled:
            events = dependents(outputs.values(), self.pulses)
            held = {port: self._holder(f"held {port}", f) for port, f in outputs.items() if f not in events}
        for state, value in self.starts.items():
            self._add(Kind.INITIAL, state.name, state, value)
        return Trace(
            self.given, self.own, self.keys, outputs, held, [self._fitted(rule) for rule in self.rules]
        )

    def _fitted(self, rule: Rule) -> Rule:
        if rule.kind not in (Kind.DERIVATIVE, Kind.NEXT, Kind.RESET, Kind.INITIAL):
            return rule
        return rule.map(lambda operand: broadcast_to(operand, rule.target.shape))

    def _variable(self, name: str, shape: Shape, kind: type, role: Role = Role.STATE) -> Variable:
        count = sum(variable.name.startswith(f"{name} ") for variable in self.own)
        self.own.append(placeholder(f"{name} {count + 1}", shape, kind, role))
        return self.own[-1]

    def _holder(self, name: str, formula: Expr) -> Variable:
        """Before its first tick an output shows the initial state, if it merely passes that on."""
        self.own.append(holder := placeholder(name, formula.shape, formula.kind, Role.STATE))
        if all(expr.op in ("variable", "constant", "view", "assemble") for expr in walk([formula])):
            zeros = {v: broadcast_to(constant(0), v.shape) for v in variables_in([formula])}
            self._add(Kind.INITIAL, name, holder, *substitute([formula], zeros | self.starts))
        return holder

    def _expand_latch(self, expr: Expr) -> Expr:
        on, off = (broadcast_to(arg, expr.shape) for arg in expr.args)
        memory = self._variable("latch", expr.shape, bool)
        self.starts[memory] = constant(False)
        if not self.block.sampled:
            self._add(Kind.LATCH, memory.name, memory, on, off)
            return memory
        self._add(Kind.NEXT, memory.name, memory, value := on | (memory & ~off))
        return value

    def _expand_when(self, expr: Expr) -> Expr:
        condition = expr.args[0]
        memory = self._variable("condition", expr.shape, bool)
        if self.block.sampled:
            self._add(
                Kind.HOLD, memory.name, held := self._variable("held condition", expr.shape, bool), condition
            )
            condition = held
        elif expr.attr:
            self.starts[memory] = constant(False)
        self.pulses.append(pulse := self._variable("event", expr.shape, bool, Role.LOCAL))
        self._add(Kind.WHEN, AT_START if expr.attr else "", pulse, memory, condition)
        return pulse

    def _expand_at_each_tick(self, expr: Expr) -> Expr:
        if not self.block.sampled:
            raise DiagramError("at_each_tick() belongs in a SampledBlock")
        self.pulses.append(pulse := self._variable("event", expr.shape, float, Role.LOCAL))
        self._add(Kind.EMIT, "", pulse, self._variable("sent", (), bool), expr.args[0])
        return pulse

    def _expand_delayed(self, expr: Expr) -> Expr:
        x, time, initial, longest = expr.args
        slot, since = (
            self._variable("delay", expr.shape, float, Role.LOCAL),
            self._variable("restarted", (), float),
        )
        self._add(Kind.DELAY, slot.name, slot, broadcast_to(x, expr.shape), time, longest, since)
        if "restart" in self.given:
            self._add(Kind.RESET, "restart", since, self.given["restart"].any(), NOW)
        return elementwise("history", [slot, time, initial, since], float)

    def _expand_reached(self, expr: Expr) -> Expr:
        self._add(Kind.JUMP, "", expr.args[0])
        return is_due(expr.args[0], NOW)

    def _add_controls(self) -> None:
        if "enable" in self.given:
            self.rules = [frozen_unless(self.given["enable"] > 0, rule, self.starts) for rule in self.rules]
        if "restart" not in self.given:
            return
        restart = self.given["restart"]
        for state, value in self.starts.items():
            self._add(Kind.RESET, "restart", state, fitted_to(state, restart), value)
        if self.block.sampled:
            # A restart that follows the tick's outputs must not be stepped past by that tick.
            is_late = self._variable("held restart", restart.shape, bool)
            self.rules = [
                replace(r, operands=(r.target, where(fitted_to(r.target, is_late), r.target, r.value)))
                if r.kind is Kind.NEXT
                else r
                for r in self.rules
            ]
            self._add(Kind.RESET, "restart", is_late, restart, constant(True))
            self._add(Kind.HOLD, is_late.name, is_late, broadcast_to(constant(False), is_late.shape))
