"""A short cut for sampled diagrams, through the ticks of the grid at which nothing else happens."""

from functools import reduce

import numpy as np

from ...compiler.arithmetic import minimum, where
from ...compiler.expr import Expr, Role, Variable, is_constant, variables_in, walk
from ...compiler.program import assign, discard, if_, let, while_
from ...graph.model import Model
from ...graph.primitives import ROUNDING, is_due
from ...graph.rules import Kind, Rule
from .recorder import Recorder
from .sampling import Sampling

_PLAIN = (Kind.OUTPUT, Kind.HOLD, Kind.NEXT, Kind.CHECK, Kind.JUMP)
# A sprint is a second copy of a tick's code. A larger one would take long to compile, and gain little.
MOST_OPERATIONS = 120


def can_sprint(model: Model) -> bool:
    """Whether a model is small, and has only sampled states and no jump that they can move."""
    if len(model.of(*_PLAIN)) < len(model.rules) or all(rule.clock != 0 for rule in model.rules):
        return False
    rules = model.of(Kind.HOLD, Kind.NEXT)
    computed = [expr for expr in walk(rule.value for rule in rules) if expr.args and expr.op != "view"]
    jumps_read = {
        v for v in variables_in(r.value for r in model.of(Kind.JUMP)) if v.role is not Role.PARAMETER
    }
    return len(rules) + len(computed) < MOST_OPERATIONS and jumps_read <= {model.t, model.now}


class Sprint:
    """The same outputs, checks and commits as ever, but with no branch between them, so that they fuse.

    It either `records` every tick, or stops short of the next time to record. A fault does not stop it: the
    host finds the step that failed by going back, and a single pass never sprints.
    """

    def __init__(self, sampling: Sampling, recorder: Recorder, steps: Variable, *, records: bool) -> None:
        self.sampling, self.recorder, self.steps, self.records = sampling, recorder, steps, records
        self.model, self.grid = sampling.model, sampling.model.clocks[0]
        holds = (rule for rule in self.model.of(Kind.HOLD) if rule.clock == 0)
        self.holds = [rule for rule in holds if records or rule not in sampling.deferred]

    def run(self, until: Expr, next_jump: Expr, passes: Variable) -> None:
        """From the start of an instant to the start of a later one, for one of the `passes` a tick."""
        grid, now, sampling = self.grid, self.model.now, self.sampling
        first, last = let(grid.count), let(self._last_tick(until, passes))
        goes_on = grid.count < last
        if not is_constant(next_jump, np.inf):
            goes_on &= is_due(grid.start + (grid.count + 1) * grid.period, next_jump)
        with if_(grid.ticks(now) & goes_on):
            broken = {rule: let(False) for rule in sampling.checks if rule.clock in (0, None)}
            with while_(goes_on):
                self._tick(broken)
            for rule, flag in broken.items():
                sampling.note_broken(rule, flag)
            ticks = grid.count - first
            assign({self.steps: self.steps + ticks, passes: passes - ticks})
            # The next instant computes the outputs anew, except those that `enable` may hold.
            discard(rule.target for rule in self.holds if rule.target not in set(variables_in([rule.value])))

    def _tick(self, broken: dict[Rule, Variable]) -> None:
        sampling = self.sampling
        for rule in self.holds:
            assign({rule.target: sampling.at_instant(rule.value)})
        assign({flag: flag | ~sampling.at_instant(rule.value).all() for rule, flag in broken.items()})
        if self.records:
            self.recorder.at_listed_time(sampling.at_instant, sampling.faults)
        sampling.commit_clock(0)
        assign({self.model.now: self.grid.next_time})

    def _last_tick(self, until: Expr, passes: Expr) -> Expr:
        """It is earlier than anything else by more than rounding, so ordinary steps decide what coincides."""
        grid, recorder = self.grid, self.recorder
        others = [until, *(self.model.clocks[n].next_time for n in self.sampling.used if n != 0)]
        if self.records:
            rows_left = recorder.capacity - recorder.row
            passes = where(is_due(recorder.next_time, self.model.now), minimum(passes, rows_left), 0)
        else:
            others.append(recorder.next_time)
        horizon = reduce(minimum, others) * (1 - 4 * ROUNDING)
        first_beyond = minimum(np.ceil((horizon - grid.start) / grid.period), grid.count + passes)
        return first_beyond - 1
