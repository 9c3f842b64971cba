"""A block whose equations are text."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import networkx as nx

from ..compiler.expr import as_expr
from ..errors import DiagramError, suggest, within
from ..graph.block import Block, Declarations, Rules, SampledBlock
from ..graph.declarations import Count, Input, Option, Output, Parameter, State
from ..graph.equation_text import Formula, Program, read_program
from ..graph.expressions import canonical
from ..graph.primitives import when
from ..graph.values import frozen_value


@dataclass(eq=False)
class Lines(Option):
    def convert(self, value: Any) -> Any:
        parts = super().convert([value] if isinstance(value, str) else value)
        return tuple(line for part in parts for line in part.splitlines() or [""])


@dataclass(eq=False)
class Numbers(Option):
    def convert(self, value: Any) -> Any:
        converted = {}
        for name, number in super().convert(value).items():
            with within(name):
                converted[name] = frozen_value(number)
        return converted


class Equations(Block):
    """Equations as text, in any order. Every name that they define is an output.

    A = kr * m * f - dr * r          a signal
    d/dt r = A                       a continuous state
    next x = x + mu * (u - x)        a sampled state
    when h < 0: v = -e * v           a reset, as a condition turns true
    on spike: g = g + spike          a reset, as an event arrives
    """

    whole = True
    equations = Lines("The equations, as a list of lines or as one text.", kind=tuple[str, ...])
    inputs = Option("The names of the inputs.", (), kind=tuple[str, ...])
    parameters = Numbers("Each parameter's name and value.", {}, kind=dict[str, Any])
    initial = Numbers("Each state's value at t = 0, if that is not 0.", {}, kind=dict[str, Any])

    @cached_property
    def program(self) -> Program:
        return read_program(self.given["equations"])

    @property
    def sampled(self) -> bool:
        """With `next`, or with a period but no d/dt."""
        return "next" in self.program.changes or ("period" in self.given and not self.program.changes)

    def more_declarations(self) -> Declarations:
        program, parameters, initial = self.program, self.parameters, self.initial
        timing = {name: SampledBlock.class_declarations[name] for name in ("period", "start")}
        own = [*self.inputs, *parameters, *program.defined]
        for name in own:
            if name in ("t", "type", *self.class_declarations) or (
                name in timing and "next" in program.changes
            ):
                raise DiagramError(f"'{name}' is reserved in Equations. Choose another name")
            if not name.isidentifier() or own.count(name) > 1:
                raise DiagramError(
                    f"'{name}' must be a plain name, of just one input, parameter, signal or state"
                )
        states = [name for name in program.defined if name not in program.signals]
        for name in initial:
            if name not in states:
                raise DiagramError(f"initial: there is no state '{name}'. {suggest(name, states)}")
        for line, expression in program.formulas:
            with within(f"line {line}"):
                expression.names_among([*own, "t", *(["period"] if "next" in program.changes else [])])
        self.order()

        shaping = {name for formula in program.formulas for name in formula.expression.whole_names}
        declared: Declarations = (
            {} if "d/dt" in program.changes or not timing.keys().isdisjoint(own) else dict(timing)
        )
        declared |= {name: Input() for name in self.inputs}
        for name, value in parameters.items():
            is_count = name in shaping
            declared[name] = (
                Count("", value, at_least=-(2**62))
                if is_count
                else Parameter("", value, may_be_sparse=True, may_be_infinite=True)
            )
        declared |= {f"initial.{name}": Parameter("", initial.get(name, 0.0), fixed=True) for name in states}
        return declared | {n: State("", f"initial.{n}") if n in states else Output() for n in program.defined}

    def order(self) -> list[str]:
        """The signals, each after those that it reads."""
        signals = self.program.signals
        graph = nx.DiGraph()
        graph.add_nodes_from(signals)
        spelling = {canonical(name): name for name in signals}
        graph.add_edges_from(
            (spelling[m], n) for n, f in signals.items() for m in f.expression.mentions if m in spelling
        )
        if nx.is_directed_acyclic_graph(graph):
            return list(nx.topological_sort(graph))
        ring = [edge[0] for edge in nx.find_cycle(graph)]
        raise DiagramError(
            f"line {signals[ring[0]].line}: {' -> '.join([*ring, ring[0]])} is defined in a circle. "
            "Use `next` or latch() for memory. To have it solved, take it through an input and wire that back"
        )

    def rules(self) -> Rules:
        known = {name: self.scope[name] for name in (*self.inputs, *self.parameters)} | {"t": self.t}
        known |= {name: self.scope[name] for name in (*self.program.defined, "period") if name in self.scope}
        values = {
            canonical(name): as_expr(v) if isinstance(v, int | float) else v for name, v in known.items()
        }

        def value(formula: Formula) -> Any:
            with within(f"line {formula.line}"):
                return formula.expression.evaluate(values)

        rules: Rules = {}
        for name in self.order():
            rules[name] = values[canonical(name)] = value(self.program.signals[name])
        for verb, table in self.program.changes.items():
            rules |= {f"{verb} {name}": value(formula) for name, formula in table.items()}
        rules["on"] = [
            (
                f"line {handler.trigger.line}" if handler.verb == "when" else handler.trigger.expression.text,
                when(value(handler.trigger)) if handler.verb == "when" else value(handler.trigger),
                {name: value(formula) for name, formula in handler.resets.items()},
            )
            for handler in self.program.handlers
        ]
        return rules
