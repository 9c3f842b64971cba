"""Delayed events, waiting in order of arrival."""

from collections.abc import Callable

import numpy as np

from ..compiler.arithmetic import maximum, where
from ..compiler.expr import Expr, Role, Variable
from ..compiler.movement import broadcast_leading, unspread
from ..compiler.program import assign, if_, let
from ..graph.primitives import is_due
from ..graph.rules import Rule
from .faults import Faults
from .rings import Rings


class Queue:
    """With one delay for all elements, an entry holds all the events of one instant. Else each element
    has its own queue."""

    def __init__(self, rule: Rule, now: Expr, rings: Rings) -> None:
        self.rule, self.now, self.pulse = rule, now, rule.target
        self.time = unspread(rule.operands[2])
        shape = self.time.shape
        self.ring = ring = rings.add(f"{rule.target.name} queue", 16 * self.pulse.size, shape)
        self.sizes, self.sent = ring.column("sizes", self.pulse.shape[len(shape) :]), ring.column("sent")
        self.head = Variable(f"{rule.target.name} head", shape, int, Role.STATE)
        # What has come in at this instant, at the size that it had when it came.
        self.waiting = Variable(f"{rule.target.name} waiting", self.pulse.shape, role=Role.STATE)
        ring.is_tight = (ring.count - self.head >= ring.capacity).any()

    @property
    def next_arrival(self) -> Expr:
        return where(self.head < self.ring.count, self.ring.read(self.ring.times, self.head), np.inf)

    @property
    def is_due(self) -> Expr:
        return is_due(self.next_arrival, self.now)

    def deliver(self) -> None:
        due, shape = self.is_due, self.pulse.shape
        # A restart forgets the events that were on their way.
        alive = broadcast_leading(due, shape) & (
            broadcast_leading(self.ring.read(self.sent, self.head), shape) >= self.rule.value
        )
        assign({self.pulse: where(alive, self.ring.read(self.sizes, self.head), 0)}, fresh=True)
        assign({self.head: self.head + due})

    def send(self, at_instant: Callable[[Expr], Expr], faults: Faults) -> None:
        """Events leave in the order in which they came, even if the delay has since shrunk."""
        ring, sizes, time = self.ring, self.waiting, at_instant(self.time)
        wanted = let(sizes != 0 if ring.shape else (sizes != 0).any())
        with if_(wanted.any()):
            too_soon = wanted & is_due(self.now + time, self.now)
            faults.note(
                too_soon,
                f"block '{self.rule.owner}': events need a positive delay, but at t = {{t}} it is not",
            )
            arrival = let(maximum(self.now + time, ring.read(ring.times, ring.count - 1)))
            ring.push({ring.times: arrival, self.sent: self.now, self.sizes: sizes}, wanted)
            assign({sizes: 0})
