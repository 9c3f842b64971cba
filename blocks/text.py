"""A block whose equations are text."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..compiler.expr import as_expr
from ..errors import DiagramError, suggest, within
from ..graph.block import Block, Declarations, Rules, SampledBlock
from ..graph.checks import check_name
from ..graph.declarations import Count, Input, Option, Output, Parameter, State
from ..graph.language.equation_text import Formula, Program, read_program
from ..graph.language.expressions import KEYWORDS, canonical, spellings
from ..graph.primitives import latch, when
from ..graph.values import frozen_value

_TIMING = {name: SampledBlock.class_declarations[name] for name in ("period", "start")}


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

    def key(self, value: Any) -> tuple[str, ...]:
        """The numbers are parameters, so only their names count."""
        return tuple(value)


@dataclass(eq=False)
class Size(Count):
    """A parameter that the text uses to fix a shape, so that it is needed before tracing."""

    def convert(self, value: Any) -> Any:
        number = frozen_value(value)
        if not isinstance(number, float | str):
            raise DiagramError("fixes a shape in these equations, so it must be one number")
        return number


class Equations(Block):
    """Equations as text, in any order. Every name that they define is an output.

    A = kr * m * f - dr * r          a signal
    d/dt r = A                       a continuous state
    next x = x + mu * (u - x)        a sampled state
    when h < 0: v = -e * v           a reset, as a condition turns true
    on spike: g = g + spike          a reset, as an event arrives
    """

    whole = has_users_formulas = True
    equations = Lines("The equations, as a list of lines or as one text.", kind=tuple[str, ...])
    inputs = Option("The names of the inputs.", (), kind=tuple[str, ...])
    parameters = Numbers("Each parameter's name and value.", {}, kind=dict[str, Any])
    initial = Numbers("Each state's value at t = 0, if that is not 0.", {}, kind=dict[str, Any])

    def __init__(self, /, *ordered: Any, **given: Any) -> None:
        super().__init__(*ordered, **given)
        if "n" in self.given and "n" in self.program.defined:
            raise DiagramError("the text defines 'n', so that name cannot also ask for copies. Rename it")
        vars(self)["scope"].setdefault("n", None)

    @cached_property
    def program(self) -> Program:
        return read_program(self.given["equations"])

    @property
    def sampled(self) -> bool:
        """With `next`, or with a period but no d/dt."""
        return "next" in self.program.changes or (self._has_clock and "period" in self.given)

    @cached_property
    def _own_names(self) -> list[str]:
        return [*self.inputs, *self.parameters, *self.program.defined]

    @cached_property
    def _has_clock(self) -> bool:
        """Where there can be no clock, `period` and `start` are free as names."""
        changes = self.program.changes
        return "next" in changes or (not changes and _TIMING.keys().isdisjoint(self._own_names))

    def more_declarations(self) -> Declarations:
        self._check_names()
        declared: Declarations = dict(_TIMING) if self._has_clock else {}
        declared |= {name: Input() for name in self.inputs}
        shaping = self._shaping_names()
        for name, value in self.parameters.items():
            if canonical(name) in shaping:
                with within(name):
                    declared[name] = Size("", Size().convert(value))
            else:
                declared[name] = Parameter("", value, may_be_sparse=True, may_be_infinite=True)
        for name in self.program.defined:
            if name in self.program.states:
                declared[f"initial.{name}"] = Parameter("", self.initial.get(name, 0.0), fixed=True)
            declared[name] = State("", f"initial.{name}") if name in self.program.states else Output()
        return declared

    def _check_names(self) -> None:
        program = self.program
        reserved = {"t", "type", "on", "requires", *KEYWORDS, *self.class_declarations}
        reserved |= _TIMING.keys() if self._has_clock else set()
        for name, count in Counter(self._own_names).items():
            # The text may define n, as Hodgkin and Huxley do. The block then cannot be given `n`.
            if name in reserved and not (name == "n" and name in program.defined):
                raise DiagramError(f"'{name}' is reserved in Equations. Choose another name")
            check_name(name, "an input, parameter, signal or state")
            if count > 1:
                raise DiagramError(f"'{name}' names more than one input, parameter, signal or state")
        for name in self.initial:
            if name not in program.states:
                raise DiagramError(
                    f"initial: there is no state '{name}'. {suggest(name, sorted(program.states))}"
                )
        known = spellings([*self._own_names, "t", *(["period"] if self._has_clock else [])])
        for line, expression in program.formulas:
            with within(f"line {line}"):
                expression.names_in(known)

    def _shaping_names(self) -> set[str]:
        """The names that fix a shape, themselves or through signals."""
        shaping = {name for formula in self.program.formulas for name in formula.expression.whole_names}
        for name in reversed(self.program.order):
            if canonical(name) in shaping:
                shaping |= self.program.signals[name].expression.needed_names
        return shaping

    def rules(self) -> Rules:
        program = self.program
        names = [*self.inputs, *self.parameters, *program.states, *(["period"] if self._has_clock else [])]
        known = {name: self.scope[name] for name in names} | {"t": self.t}
        values = {canonical(name): as_expr(v) if isinstance(v, float) else v for name, v in known.items()}

        def value(formula: Formula) -> Any:
            with within(f"line {formula.line}"):
                return formula.expression.evaluate(values)

        rules: Rules = {"requires": {}}
        for name in program.order:
            formula, key = program.signals[name], canonical(name)
            if key in formula.expression.mentions:
                values[key] = as_expr(0)
                turns_on = value(formula) > 0
                values[key] = as_expr(1)
                turns_off = ~(value(formula) > 0)
                rules["requires"][f"line {formula.line}: {name} flips without end"] = ~(turns_on & turns_off)
                values[key] = latch(turns_on, turns_off)
            else:
                values[key] = value(formula)
            rules[name] = values[key]
        for verb, table in program.changes.items():
            rules |= {f"{verb} {name}": value(formula) for name, formula in table.items()}
        rules["on"] = [
            (
                f"line {handler.trigger.line}" if handler.verb == "when" else handler.trigger.expression.text,
                when(value(handler.trigger)) if handler.verb == "when" else value(handler.trigger),
                {name: value(formula) for name, formula in handler.resets.items()},
            )
            for handler in program.handlers
        ]
        return rules
