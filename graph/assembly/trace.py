"""Runs one block's equations on placeholders, and writes down what they say as rules."""

from __future__ import annotations

from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from types import EllipsisType
from typing import Any

from ...compiler.arithmetic import cast, common_shape, is_elementwise
from ...compiler.expr import (
    Expr,
    Role,
    Shape,
    Variable,
    as_expr,
    dependents,
    walk,
)
from ...compiler.movement import broadcast_to
from ...compiler.routines.sparse import Pattern, SparseMatrix
from ...errors import DiagramError, suggest
from ..block import Block
from ..declarations import Event, Input, Parameter, State
from ..registry import is_ours
from ..rules import RESTART, Kind, Rule
from ..users_equations import traced_on
from .expansion import Expansion
from .placeholders import NOW, PERIOD, START, TICK, TIME, placeholder

# The shape that one copy sees of each input and parameter that it has.
Signature = Mapping[str, Shape | Pattern]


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
    try:
        return _settled(block, signature).finish()
    except DiagramError:
        raise
    except MemoryError:
        raise DiagramError("its equations need more memory than there is. Make it smaller") from None
    except (TypeError, ValueError, IndexError) as error:
        raise DiagramError(str(error)) from error


def sketch(block: Block, signature: Signature, unknown: Container[str]) -> dict[str, Shape] | None:
    """A guess at the shapes of the outputs, where the scalars among `unknown` may turn out to be arrays."""
    with suppress(TypeError, ValueError, IndexError, MemoryError):
        return {port: y.shape for port, y in _settled(block, signature, unknown).outputs.items()}
    with suppress(TypeError, ValueError, IndexError, MemoryError):
        # Without its equations, an output is most likely of the shape that the states start with.
        shapes = _Tracer(block, signature, {}, unknown).shapes
        return {port: shapes.get(port, max(shapes.values(), key=len)) for port in block.output_names}
    return None


def _settled(block: Block, signature: Signature, unknown: Container[str] = ()) -> _Tracer:
    """States take their shapes from their equations, so those are traced until the shapes settle."""
    shapes: dict[str, Shape] = {}
    for _ in range(8):
        tracer = _Tracer(block, signature, shapes, unknown)
        tracer.read(block.seeing(tracer.signals | tracer.states).rules())
        if (shapes := tracer.wanted_shapes()) == tracer.shapes:
            return tracer
    raise DiagramError("a state grows each time that its equation is applied. Make the shapes agree")


class _Unshaped(Variable):
    """An input whose shape is not known yet. It takes any index."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Expr:
        parts = key if isinstance(key, tuple) else (key,)
        arrays = (as_expr(part) for part in parts if not isinstance(part, slice | EllipsisType | None))
        return broadcast_to(self, common_shape(*(array.shape for array in arrays)))


class _Tracer:
    def __init__(
        self, block: Block, signature: Signature, shapes: Mapping[str, Shape], unknown: Container[str]
    ) -> None:
        self.block, self.rules, self.keys = block, list[Rule](), list[Variable]()
        self.given = {
            name: placeholder(name, shape.columns.shape if isinstance(shape, Pattern) else shape)
            for name, shape in signature.items()
        }
        self.given |= {name: _Unshaped(name) for name in signature if name in unknown and not signature[name]}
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
        self.outputs: dict[str, Expr] = {
            name: self.states[name] for name in block.output_names if name in declared
        }

    def _new_key(self, shape: Shape) -> Variable:
        self.keys.append(placeholder(f" key {len(self.keys)}", shape, int))
        return self.keys[-1]

    def _initial(self, initial: Any) -> Expr:
        if isinstance(initial, str):
            if initial not in self.signals:
                raise DiagramError(
                    f"a state starts from '{initial}', which is no parameter. {suggest(initial, self.given)}"
                )
            return cast(self.signals[initial], float)
        if callable(initial):
            block = self.block.seeing(self.signals)
            initial = initial(block) if is_ours(type(block)) else traced_on(block, initial)
        return cast(initial, float)

    def read(self, equations: Mapping[str, Any]) -> None:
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
            elif key == "on" and isinstance(value, list):
                for label, event, resets in value:
                    if label == RESTART:
                        raise DiagramError(f"'{label}' is the name of an input. Label the event otherwise")
                    self._add_resets(label, cast(event, float), resets)
            elif word == "on":
                handlers.append((name, value))
            elif word == "bounds":
                self._add(Kind.BOUNDS, name, self._state(name), *(cast(limit, float) for limit in value))
            elif key == "lands on":
                self._add(Kind.JUMP, key, cast(value, float))
            elif key == "requires":
                if not isinstance(value, Mapping):
                    raise DiagramError('"requires" takes a dict from a message to a condition')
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
            value = cast(value, float)
            self._add(Kind.RESET, label, self._state(name), _reach_of(event, value), value)

    def _state(self, name: str) -> Variable:
        if name not in self.states:
            raise DiagramError(f"'{name}' is not declared as a State. {suggest(name, self.states)}")
        return self.states[name]

    def _add(self, kind: Kind, name: str, *operands: Expr) -> None:
        self.rules.append(Rule(kind, name, operands))

    def wanted_shapes(self) -> dict[str, Shape]:
        controls = [self.given[name].shape for name in ("restart", "enable") if name in self.given]
        for name, shape in self.shapes.items():
            if any(0 < len(control) < len(shape) for control in controls):
                raise ValueError(f"restart and enable must be scalars, or have the shape {shape} of '{name}'")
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
        starts = {state: broadcast_to(self.initial[name], state.shape) for name, state in self.states.items()}
        whole = Expansion(self.given, starts, self.outputs, self.rules, sampled=self.block.sampled)
        inputs = (variable for name, variable in self.given.items() if name in self.block.input_names)
        eventful = dependents(whole.outputs.values(), [*whole.pulses, *inputs])
        for port, formula in whole.outputs.items():
            if not formula.size:
                raise DiagramError(f"the output '{port}' is empty")
            if isinstance(self.block.declared[port], Event) and formula not in eventful:
                raise DiagramError(f"'{port}' is declared as an Event. Give it when(condition), not a signal")
        return Trace(self.given, whole.own, self.keys, whole.outputs, whole.held, whole.rules)


def _reach_of(event: Expr, value: Expr) -> Expr:
    """Where a reset applies: at each element that has an event, or everywhere if its value mixes them."""
    if not event.shape:
        return event
    source = cast(event, bool)
    touched = dependents([value], [event, source, *(source.args if source.op == "when" else ())])

    def mixes(expr: Expr) -> bool:
        is_broadcast = expr.op == "view" and expr.attr.only_broadcasts(expr.args[0].shape, expr.shape)
        return not is_elementwise(expr) and not is_broadcast and not touched.isdisjoint(expr.args)

    return event.any() if any(map(mixes, walk([value]))) else event
