"""Keeps a ball from falling through the floor.

An event fires only as its condition turns true. When a reset turns the motion round but it cannot
get back out, because the bounce is too small for the step or for rounding, the event would never
fire again. That is events piling up, and is reported as such.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..compiler.arithmetic import maximum, where
from ..compiler.derivative import tangents
from ..compiler.expr import Expr, Role, Variable, constant, variables_in
from ..compiler.program import assign, let
from ..graph.model import Model
from ..graph.rules import Kind, Rule


class _Watch(NamedTuple):
    """`depth` is how far the condition is past turning true, and `mark` the depth of the last rebound."""

    rule: Rule
    depth: Expr
    rate: Expr
    mark: Variable


class Rebounds:
    def __init__(self, model: Model, whens: list[Rule], at_now: Callable[[Expr], Expr]) -> None:
        self.watches: list[_Watch] = []
        motion = {model.t: constant(1)} | {rule.target: rule.value for rule in model.of(Kind.DERIVATIVE)}
        resets: dict[Variable, set[Variable]] = {}
        for reset in model.of(Kind.RESET):
            for pulse in variables_in([reset.operands[1]]) if reset.name != "restart" else ():
                resets.setdefault(pulse, set()).add(reset.target)
        for rule in whens:
            changed = resets.get(rule.target, set())
            if (
                changed
                and rule.value.op in ("less", "less_equal")
                and changed.isdisjoint(variables_in([rule.value]))
            ):
                depth = rule.value.args[1] - rule.value.args[0]
                (rate,) = tangents([depth], {v: motion[v] for v in variables_in([depth]) if v in motion})
                if rate is not None and not changed.isdisjoint(variables_in([rate])):
                    mark = Variable(f"{rule.target.name} rebound", depth.shape, role=Role.STATE)
                    self.watches.append(_Watch(rule, at_now(depth), at_now(rate), mark))

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Around the resets of one round."""
        before = [let(watch.rate) for watch in self.watches]
        yield
        for watch, rate in zip(self.watches, before, strict=True):
            turned = watch.rule.target & (rate > 0) & (watch.rate <= 0)
            # A later reset that sends the motion onward is the model's own choice.
            undisturbed = where(watch.rate == rate, watch.mark, 0)
            assign({watch.mark: where(turned, maximum(watch.depth, 1e-300), undisturbed)})

    def sinking(self) -> Iterator[tuple[Expr, str | None]]:
        for rule, depth, rate, mark in self.watches:
            yield (mark > 0) & (depth > mark) & (rate > 0), rule.target.origin
            assign({mark: where(depth >= 0, mark, 0)})
