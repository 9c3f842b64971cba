"""A short cut for sampled diagrams, through the ticks of the grid at which nothing else happens."""

from collections.abc import Iterable
from functools import reduce

import numpy as np

from ...compiler.arithmetic import minimum, where
from ...compiler.expr import Expr, Role, Variable, variables_in
from ...compiler.program import assign, if_, let, while_
from ...graph.model import Model
from ...graph.primitives import ROUNDING, is_due
from ...graph.rules import Kind
from .recorder import Recorder
from .sampling import Sampling

_PLAIN = (Kind.OUTPUT, Kind.HOLD, Kind.NEXT, Kind.CHECK, Kind.JUMP)
# A sprint is a second copy of the code of a tick, which a larger model would take too long to compile.
MOST_RULES = 1000


def can_sprint(model: Model) -> bool:
    """Whether there are only sampled states, and no jump that they can move."""
    jumps_read = variables_in(rule.value for rule in model.of(Kind.JUMP))
    return (
        len(model.of(*_PLAIN)) == len(model.rules) <= MOST_RULES
        and any(rule.clock == 0 for rule in model.rules)
        and all(v.role is Role.PARAMETER or v is model.t or v is model.now for v in jumps_read)
    )


class Sprint:
    """Its loop has no branch, so outputs and updates fuse, and held outputs need not be stored.

    It either `records` every tick, or stops short of the next time to record. A fault does not stop it: the
    host finds the step that failed by going back, and a single pass never sprints.
    """

    def __init__(self, sampling: Sampling, recorder: Recorder, steps: Variable, *, records: bool) -> None:
        self.sampling, self.recorder, self.steps, self.records = sampling, recorder, steps, records
        self.model, self.grid = sampling.model, sampling.model.clocks[0]

    def run(self, limits: Iterable[Expr], passes: Variable) -> None:
        """From the start of an instant to the start of a later one, before all `limits`."""
        grid, now, sampling = self.grid, self.model.now, self.sampling
        first, last = let(grid.count), let(self._last_tick(limits, passes))
        holds = [r for r in self.model.of(Kind.HOLD) if r.clock == 0]
        holds = [rule for rule in holds if self.records or rule not in sampling.deferred]
        with if_(grid.ticks(now) & (first < last)):
            broken = {rule: let(False) for rule in sampling.checks if rule.clock in (0, None)}
            with while_(grid.count < last):
                assign({now: grid.next_time})
                for rule in holds:
                    assign({rule.target: sampling.at_instant(rule.value)})
                assign({flag: flag | ~sampling.at_instant(r.value).all() for r, flag in broken.items()})
                if self.records:
                    self.recorder.at_listed_time(sampling.at_instant, sampling.faults)
                sampling.commit_clock(0)
            for rule, flag in broken.items():
                sampling.note_broken(rule, flag)
            ticks = last - first
            assign({now: grid.next_time, self.steps: self.steps + ticks, passes: passes - ticks})
            # This tells the compiler that the next instant computes them anew, unless `enable` holds them.
            assign({rule.target: 0 for rule in holds if rule.target not in set(variables_in([rule.value]))})

    def _last_tick(self, limits: Iterable[Expr], passes: Expr) -> Expr:
        grid, recorder = self.grid, self.recorder
        times = [*limits, *(self.model.clocks[n].next_time for n in self.sampling.used if n)]
        if self.records:
            rows_left = recorder.capacity - recorder.row
            passes = where(is_due(recorder.next_time, self.model.now), minimum(passes, rows_left), 0)
        else:
            times.append(recorder.next_time)
        horizon = reduce(minimum, times) * (1 - 4 * ROUNDING)
        return minimum(np.ceil((horizon - grid.start) / grid.period), grid.count + passes) - 1
