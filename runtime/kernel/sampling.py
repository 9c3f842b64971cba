"""Sampled blocks: their outputs at each tick, and their next states."""

from collections.abc import Callable
from functools import reduce
from itertools import groupby

import numpy as np

from ...compiler.arithmetic import minimum
from ...compiler.expr import Expr, Variable, constant, dependents, variables_in
from ...compiler.program import assign, if_
from ...compiler.rewrite import Rewriter
from ...graph.model import Model, is_static
from ...graph.primitives import is_due
from ...graph.rules import Kind, Rule
from .faults import Faults, keeps_non_finite
from .pulses import any_of


class Sampling:
    """With `keeps_grid`, clock 0 ticks even if no block uses it: it is a fixed-step solver's grid."""

    def __init__(
        self,
        model: Model,
        at_instant: Callable[[Expr], Expr],
        faults: Faults,
        *,
        keeps_grid: bool,
        may_defer: bool,
    ) -> None:
        self.model, self.at_instant, self.faults = model, at_instant, faults
        self.used = sorted({rule.clock for rule in model.rules if rule.clock is not None})
        self.running = sorted({*self.used, *([0] if keeps_grid else [])})
        self.any_tick = any_of(map(self._ticks, self.used))
        self.next_tick = reduce(minimum, (model.clocks[n].next_time for n in self.running), constant(np.inf))
        self.checks = [rule for rule in model.of(Kind.CHECK) if not is_static(rule.value)]
        self.deferred = _only_shown(model) if may_defer else []

    def _ticks(self, clock: int | None) -> Expr:
        return constant(True) if clock is None else self.model.clocks[clock].ticks(self.model.now)

    def compute_outputs(self, holds: list[Rule], *, some_tick: bool) -> None:
        """`some_tick` says that some clock is known to tick."""
        holds = [rule for rule in holds if rule not in self.deferred]
        for clock, rules in groupby(_by_clock(holds), lambda rule: rule.clock):
            with if_(True if some_tick and len(self.used) == 1 else self._ticks(clock)):
                for rule in rules:
                    assign({rule.target: self.at_instant(rule.value)})

    def catch_up(self, wanted: Expr | bool = True) -> None:
        """Copy the deferred outputs, if this instant is their tick."""
        with if_(self._ticks(0) & wanted if self.deferred else False):
            assign({rule.target: rule.value for rule in self.deferred})

    def _may_stop_between_ticks(self, until: Expr) -> Expr:
        """Whether some instant comes before the next tick of the grid."""
        following = [
            clock.next_time + clock.period * clock.ticks(self.model.now) for clock in self.model.clocks
        ]
        return ~is_due(following[0], reduce(minimum, (following[n] for n in self.running), until))

    def check(self) -> None:
        """Test what blocks require, and remember the solution of each algebraic loop."""
        for rule in self.checks:
            self.note_broken(rule, self._ticks(rule.clock) & ~self.at_instant(rule.value))
        for rule in self.model.of(Kind.GUESS):
            with if_(self._ticks(rule.clock)):
                assign({rule.target: self.at_instant(rule.value)})
                self.faults.unless_finite([rule.target])

    def note_broken(self, check: Rule, is_broken: Expr) -> None:
        self.faults.note(is_broken, f"block '{check.owner}' at t = {{t}}: {check.name}")

    def commit(self, until: Expr) -> None:
        """States that tick take their next values together. A second commit of one instant does nothing."""
        if self.deferred:
            self.catch_up(self._may_stop_between_ticks(until))
        for clock in self.running:
            with if_(self._ticks(clock)):
                self.commit_clock(clock)

    def commit_clock(self, clock: int) -> None:
        reuse, count = self._reusing_outputs(clock), self.model.clocks[clock].count
        rules = (rule for rule in self.model.of(Kind.NEXT) if rule.clock == clock)
        values = {rule.target: self.at_instant(reuse(rule.value)) for rule in rules}
        assign(values | {count: count + 1})
        self.faults.unless_finite(state for state, new in values.items() if not keeps_non_finite(state, new))

    def _reusing_outputs(self, clock: int) -> Rewriter:
        """Reads from the held outputs what this tick has computed, unless an event may change it."""
        holds = [rule for rule in self.model.of(Kind.HOLD) if rule.clock == clock and rule.value.args]
        changing = [*self.model.pulses, *(rule.target for rule in self.model.of(Kind.RESET, Kind.LATCH))]
        stale = dependents([rule.value for rule in holds], changing)
        return Rewriter({rule.value: rule.target for rule in holds if rule.value not in stale})


def _only_shown(model: Model) -> list[Rule]:
    """Outputs on the grid that show a large state, such as a layer's weights, and that no block reads.

    Copying one at every tick would cost as much as updating it, so that waits until somebody may look.
    """
    if model.of(Kind.JUMP, Kind.DELAY, Kind.QUEUE):
        return []
    others = (rule for rule in model.rules if rule.kind is not Kind.OUTPUT)
    read = set(
        variables_in(operand for rule in others for operand in rule.operands[rule.kind is Kind.HOLD :])
    )
    stepped = {rule.target for rule in model.of(Kind.NEXT)} - {rule.target for rule in model.of(Kind.RESET)}
    holds = (rule for rule in model.of(Kind.HOLD) if rule.clock == 0 and rule.target not in read)
    return [rule for rule in holds if rule.value in stepped and rule.value.size > 64]


def _by_clock(holds: list[Rule]) -> list[Rule]:
    """The same order of dependence, with as few changes of clock as it allows."""
    if len({rule.clock for rule in holds}) < 2:
        return holds
    stages: dict[Variable, tuple[int, int]] = {}
    for rule in holds:
        read = [stages[v] for v in variables_in([rule.value]) if v in stages]
        clock = rule.clock or 0
        stages[rule.target] = max((stage + (other != clock) for stage, other in read), default=0), clock
    return sorted(holds, key=lambda rule: stages[rule.target])
